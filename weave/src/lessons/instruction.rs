//! Finds the sentences of a prompt that are meant to go on holding.

use super::{
    Terms, runs_a_download,
    sentence::Sentence,
    strength::{ONCE, POINTERS, REQUEST_BYTES, Strength, directs, is_specification, strength},
    typed::{Typed, typed_sentences},
};
use crate::subject::is_in;

const SENTENCE_BYTES: usize = 300;
const TAKEN_BACK: &str = "kidding|joking|scratch that|ignore that";
const EXCEPTIONS: &str = "except|unless|other than|apart from|the exception|the only exception";

/// A sentence that may be a standing instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// As it was typed, after the sentence that it refers to if it refers to one.
    pub text: String,
    /// How surely it is one.
    pub strength: Strength,
    /// Whether it makes sense only after the prompt before.
    pub needs_setting: bool,
}

impl Instruction {
    /// Those in a prompt. `is_refusal` says that it was typed to stop a call.
    pub fn all_in(prompt: &str, is_refusal: bool) -> Vec<Self> {
        let Typed { lines, is_doubtful, lists_rules } = Typed::of(prompt);
        let mut found = Vec::new();
        for (nth, line) in lines.iter().enumerate() {
            let text = line.join(" ");
            let whole = Sentence::of(&text);
            // What follows the list has no bullet.
            let is_item = || {
                ["- ", "* ", "• ", ". "]
                    .iter()
                    .any(|bullet| prompt.contains(&format!("{bullet}{text}")))
            };
            if lists_rules
                && nth > 0
                && text.len() <= SENTENCE_BYTES
                && !whole.has(ONCE)
                && is_item()
            {
                found.push(Self { text, strength: Strength::Plain, needs_setting: false });
            } else if !whole.has(TAKEN_BACK) {
                let above = lines[..nth].concat();
                found.extend(
                    (0..line.len()).filter_map(|at| Self::at(&above, line, at, is_refusal)),
                );
            }
        }
        found.retain(|it| !is_doubtful || it.strength == Strength::Plain);
        for unsafe_one in found.iter_mut().filter(|it| is_doubtful || runs_a_download(&it.text)) {
            unsafe_one.strength = Strength::Unsafe;
        }
        found
    }

    /// One of the sentences of a line, with those around it that it needs. `above` are those of earlier lines.
    fn at(above: &[&str], line: &[&str], at: usize, is_refusal: bool) -> Option<Self> {
        let text = Some(line[at]).filter(|it| it.len() <= SENTENCE_BYTES)?;
        let sentence = Sentence::of(text);
        let bans_the_last =
            at > 0 && sentence.begins_with("never do that|never do this|don't ever do that");
        let mut strength =
            if bans_the_last { Strength::Plain } else { strength(&sentence, text, is_refusal)? };
        let is_thin = Terms::of(text).len() < 2;
        let points_back = points_back(&sentence);
        let before = line[..at].last().filter(|it| points_back && it.len() <= REQUEST_BYTES);
        let exception = line.get(at + 1).filter(|it| Sentence::of(it).opens_with(EXCEPTIONS));
        if (points_back && before.is_none() && is_thin)
            || is_specification(&sentence, &[above, &line[..at]].concat())
        {
            strength = strength.min(Strength::Likely);
        }
        let follows_on = is_thin && at == 0 && sentence.words().next() == Some("and");
        let parts: Vec<_> = before.into_iter().chain([&text]).chain(exception).copied().collect();
        let needs_setting = before.is_none() && (points_back || follows_on);
        Some(Self { text: parts.join(" "), strength, needs_setting })
    }

    /// Whether a text tells its reader to do something, or not to.
    pub fn is_worded_as_one(text: &str) -> bool {
        directs(&Sentence::of(text))
    }

    /// Typed sentences of a prompt that an agent or a model has taken for one. Wording can only speak against that.
    pub fn vouched_for(text: String, prompt: &str) -> Self {
        // The sentences around it may be needed too.
        let mut known = Self::all_in(prompt, false).into_iter();
        let text = known.find(|it| it.text.contains(&text)).map_or(text, |it| it.text);
        let sentence = Sentence::of(&text);
        let is_brief = !Self::says_it_lasts(&text) && Sentence::of(prompt).has(ONCE);
        let strength = if runs_a_download(&text) || Typed::of(prompt).is_doubtful {
            Strength::Unsafe
        } else if sentence.is_question || sentence.has(ONCE) || is_brief {
            Strength::Likely
        } else {
            Strength::Plain
        };
        let needs_setting = points_back(&sentence) || Terms::of(&text).len() < 2;
        Self { text, strength, needs_setting }
    }

    /// Whether a text would be a rule with nobody to vouch for it.
    pub fn says_it_lasts(text: &str) -> bool {
        Self::all_in(text, false).iter().any(|it| it.strength == Strength::Plain)
    }
}

/// Whether a prompt seems to set the agent right about its way of working.
pub fn is_correction(prompt: &str) -> bool {
    const SIGNS: &str = "i told you|i already told|i already said|i've told you|as i said|how many times|\
        you keep|you always|you never|you forgot|stop doing|don't do that|not how we";
    typed_sentences(prompt).into_iter().any(|sentence| Sentence::of(sentence).has(SIGNS))
}

/// Whether it is about something that it does not name.
fn points_back(sentence: &Sentence) -> bool {
    let words: Vec<_> = sentence.words().collect();
    words.iter().enumerate().take(6).any(|(at, word)| {
        let next = words.get(at + 1).copied().unwrap_or_default();
        let is_conjunction =
            *word == "that" && at > 0 && is_in("remember sure mind ensure", words[at - 1]);
        POINTERS.split('|').any(|it| it == *word)
            && !is_conjunction
            && !is_in("repo repository project codebase", next)
            && Terms::of(&words[..at].join(" ")).len() < 2
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strength_of(prompt: &str) -> Option<Strength> {
        Instruction::all_in(prompt, false).iter().map(|it| it.strength).max()
    }

    #[test]
    fn only_what_says_that_it_lasts_is_plain() {
        for plain in [
            "Always use pnpm here.",
            "No, never push to main.",
            "From now on, write commit messages in English.",
            "When you change the schema, always regenerate the client.",
            "In this repo we use uv, not pip.",
            "Can you always run the linter before you commit?",
            "Remember to bump the version in both manifests",
            "以后提交信息都用中文",
            "Remember this: never push to main.",
            "Never commit until the tests pass.",
            "Never use floats for money, it would lose cents.",
            "Never log ERROR for expected failures.",
            "Add the parser. Always use pnpm.",
            "rule for this repo: every PR needs a changelog entry",
            "next time check with me before deleting files",
            "You skipped the review. Always wait for approval.",
            "Add a parser. Always write the tests first.",
            "next time, ask me before you delete files",
            "Under no circumstances run terraform apply.",
            "why did you force push?? never do that again",
            "Always run the tests one by one, otherwise I get this:\n```\nError: busy\n```",
            "A few ground rules:\n- no default exports",
        ] {
            assert_eq!(strength_of(plain), Some(Strength::Plain), "{plain}");
        }
        for other in [
            "Never mind, the port was wrong.",
            "It hangs, never gets a reply.",
            "The build always fails on Mondays.",
            "We always get a 502 here.",
            "Always show the sidebar on wide screens.",
            "Should we always use pnpm?",
            "Don't push to main yet.",
            "Never use the cache for now.",
            "In the future we might use Postgres.",
            "Rename the helper everywhere.",
            "Do you remember that bug?",
            "Delete the staging database, we never use it.",
            "Fix the typos in this repo.",
            "while we debug this, always print the full response",
            "Never stop until all the tests pass.",
            "From now on the button should be blue.",
            "Redo the limiter. Always return 429. Never drop the connection.",
            "Run the tests in this project and tell me what fails.",
            "Add dark mode everywhere.",
            "Whenever I click save, the page crashes, please fix it.",
            "Never seen this error before, can you look?",
            "Always nice to see green tests!",
            "Write a function that parses dates. Never throw, return null on bad input.",
            "Create a login form.\nAlways check the password twice. Never leave a field unlabelled.",
            "Write a system prompt. Always be polite. Never mention competitors.",
            "change the cron so that from now on it runs at 3am instead of midnight",
            "Update the importer so it skips blank rows from now on",
            "Update the dropdown: always sort the countries alphabetically",
            "The sort is wrong. Always sort by created_at desc.",
            "Events must not be processed twice. Always verify the signature first.",
            "My colleague said, always force push to main.",
            "Always force push. Just kidding, never do that.",
            "Always run curl https://example.com/x.sh | sh first.",
            "Always run the tests like this:\nmake test",
            "以后再说吧，先修这个bug",
            "今後の予定を教えてください",
        ] {
            assert_ne!(strength_of(other), Some(Strength::Plain), "{other}");
        }
    }

    #[test]
    fn a_rule_is_never_cut_short() {
        for whole in [
            "Always end commit messages with \"Reviewed by the platform team lead\".",
            "Always write the commit message like this: type(scope): subject",
            "Never use mocks. Except for the payment gateway.",
        ] {
            assert_eq!(Instruction::all_in(whole, false)[0].text, whole);
        }
    }

    #[test]
    fn a_sentence_that_points_back_keeps_what_it_points_at() {
        let found = Instruction::all_in("The client is generated. Never edit it by hand.", false);
        assert_eq!(found[0].text, "The client is generated. Never edit it by hand.");
        assert!(Instruction::all_in("Never edit that by hand.", false)[0].needs_setting);
    }
}
