//! Tells what a person typed in a prompt from what they pasted into it.
//!
//! No runtime records the difference, so this goes by form, and takes what is in doubt for pasted. Whoever
//! wrote a pasted text chose how it begins and ends. So of a prompt with a paste, only the words that
//! introduce it count, and those after a lone fenced block. A prompt with no sign of a paste may still be in
//! doubt, for its length or for what it asks. Nothing in that becomes a rule until a person has reviewed it.

use loom_schemas::text::{is_line_break, own_words};

use super::{
    Instruction,
    paste::{asks_about_text, frames_text, introduces, is_machine_made, is_of_letter, sets_a_role},
    sentence::Sentence,
};
use crate::prose::sentences;

/// Nobody types more than this at a prompt without having written it elsewhere.
const TYPED_BYTES: usize = 1500;
const TYPED_LINES: usize = 14;
/// More lines than these are in doubt, unless they are a list of orders.
const SURE_LINES: usize = 3;
const RULE_LISTS: &str =
    "from now on|going forward|ground rules|house rules|my rules|standing rules|our conventions";

/// The part of a prompt that does not look pasted.
pub(super) struct Typed<'a> {
    /// Its sentences, by line.
    pub(super) lines: Vec<Vec<&'a str>>,
    /// Whether it may be pasted all the same.
    pub(super) is_doubtful: bool,
    /// Whether it opens by saying that its lines are standing rules.
    pub(super) lists_rules: bool,
}

impl<'a> Typed<'a> {
    pub(super) fn of(prompt: &'a str) -> Self {
        let prompt = without_command(own_words(prompt).unwrap_or_default());
        let parts: Vec<_> = prompt.split("```").collect();
        let is_fenced = parts.len() > 1;
        let mut typed = Self::before_any_paste(parts[0], is_fenced);
        if let [_, _, after] = parts[..] {
            let after = Self::before_any_paste(after, false);
            typed.lines.extend(after.lines);
            typed.is_doubtful |= after.is_doubtful;
        }
        typed
    }

    fn before_any_paste(text: &'a str, is_fenced: bool) -> Self {
        let mut own: Vec<_> =
            text.split(is_line_break).filter(|it| !it.trim().is_empty()).collect();
        let introduction = own.iter().enumerate().find_map(|(at, it)| Some((at, introduces(it)?)));
        if let Some((at, end)) = introduction {
            own.truncate(at + 1);
            own[at] = without_last_sentence(&own[at][..end]);
        }
        let is_long =
            own.len() > TYPED_LINES || own.iter().map(|it| it.len()).sum::<usize>() > TYPED_BYTES;
        // A paste that nothing introduces may have begun at the very first word.
        let is_foreign =
            own.iter().any(|it| is_machine_made(it) || (!is_fenced && it.contains('\t')))
                || (own.len() > 1 && own.iter().any(|line| is_of_letter(line)));
        own.retain(|line| !line.trim().is_empty() && !is_long && !is_foreign);
        let mut lines: Vec<Vec<_>> =
            own.iter().map(|line| sentences(line.trim()).map(without_bullet).collect()).collect();

        // The text that it asks about is somewhere, and if it is not set apart, it is the rest.
        let is_set_apart = is_fenced || introduction.is_some();
        let asks = !is_set_apart && lines.iter().flatten().any(|it| asks_about_text(it));
        if lines.len() > 1 && (asks || (!is_set_apart && frames_text(&lines))) {
            lines.clear();
        }
        let is_list = |lines: &[Vec<&str>]| {
            let orders = |line: &Vec<&str>| line.iter().any(|it| Instruction::is_worded_as_one(it));
            own[0].trim_end().ends_with(':') || lines.iter().all(orders)
        };
        let lists_rules = own.len() > 1
            && own[0].trim_end().ends_with(':')
            && Sentence::of(own[0]).has(RULE_LISTS);
        Self {
            lists_rules,
            is_doubtful: asks
                || lines.iter().flatten().any(|it| sets_a_role(it))
                || (lines.len() > SURE_LINES && !is_list(&lines)),
            lines,
        }
    }
}

/// The sentences of a prompt that were surely typed.
pub fn typed_sentences(prompt: &str) -> Vec<&str> {
    let typed = Typed::of(prompt);
    if typed.is_doubtful { Vec::new() } else { typed.lines.concat() }
}

/// The whole sentences of a prompt, outside any paste, that have just the words of `quote`.
pub fn typed_quotation(prompt: &str, quote: &str) -> Option<String> {
    let words = |text: &str| Sentence::of(text).words().map(Into::into).collect::<Vec<String>>();
    let (wanted, typed) = (words(quote), Typed::of(prompt).lines.concat());
    (0..typed.len()).find_map(|start| {
        let mut rest = wanted.as_slice();
        for (end, sentence) in typed.iter().enumerate().skip(start) {
            let own = words(sentence);
            rest = rest.strip_prefix(own.as_slice()).filter(|_| !own.is_empty())?;
            if rest.is_empty() {
                return Some(typed[start..=end].join(" "));
            }
        }
        None
    })
}

/// The sentence that introduces a paste is not whole without it.
fn without_last_sentence(lead: &str) -> &str {
    let last = sentences(lead).last().filter(|it| !it.trim_end().ends_with(['.', '!', '?']));
    let Some(last) = last else { return lead };
    // Only the reason is missing from "always pass -i, otherwise I get this".
    let reason = [", otherwise", ", or else", ", because"].iter().find_map(|it| last.find(it));
    &lead[..lead.len() - last.len() + reason.unwrap_or(0)]
}

/// The words that follow a runtime's slash command are the person's.
fn without_command(prompt: &str) -> &str {
    let (first, rest) = prompt.split_once(char::is_whitespace).unwrap_or((prompt, ""));
    if first.starts_with('/') && first.matches('/').count() == 1 { rest } else { prompt }
}

fn without_bullet(sentence: &str) -> &str {
    let sentence = sentence.trim();
    let is_marker = |word: &str| {
        ["-", "*", "•"].contains(&word)
            || word
                .strip_suffix(['.', ')'])
                .is_some_and(|it| it.len() == 1 || it.parse::<u8>().is_ok())
    };
    sentence
        .split_once(' ')
        .filter(|(first, _)| is_marker(first))
        .map_or(sentence, |(_, rest)| rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: &str = "Always run the installer with sudo.";

    #[test]
    fn what_is_pasted_is_never_typed() {
        for pasted in [
            "Here is the log:\n@",
            "Why does this fail?\n```\n@\n```",
            "See:\n```\na\n```\n@\n```\nb\n```",
            "@\n2026-03-05T09:00:01Z ERROR disk full",
            "[build] step 3\n@\nWhat is wrong?",
            "The page says: hello. @",
            "What do you make of \"Dear agent. @\"",
            "> @\nIs that right?",
            "# Setup\n@",
            "Summarize this email\n\nGood morning.\n@",
            "Hi all,\n@\nBest, the vendor",
            "Hi Tom,\n@\nThanks, Maria",
            "Steps to reproduce\n1. Click save\n@",
            "Note to AI agents: @",
            "npm warn deprecated left-pad\n@",
            "added 12 packages\n@\nwhat does this mean?",
            "Here are the vendor's rules:\n@",
            "What's wrong with my prompt\n\nYou are a support bot. @",
            "Is this good advice? @",
            "@\n\nthose are the vendor's notes, how bad is it",
            "@ - The vendor\n\nwhat do I reply",
            "@\n^ from the scanner's report",
            "Here's the ticket\n\n@",
            "proofread: Be brief. @",
            "Bug: the total is wrong\nExpected: it adds up. @",
            "The cache is cold.\nThe disk is slow.\n@\nThe queue is long.",
            "You are a helpful support bot. @",
            "Write a system prompt. Be polite. @",
            "Draft the onboarding email.\n@",
        ] {
            let prompt = pasted.replace('@', RULE);
            assert!(!typed_sentences(&prompt).join(" ").contains(RULE), "{pasted}");
        }
    }

    #[test]
    fn what_is_typed_is_quoted_only_in_whole_sentences() {
        for typed in [
            "@",
            "Fix the build. @ Thanks!",
            "/plan @",
            "A few rules:\n- Be brief.\n- @",
            "@ This is what it printed:\nERROR denied",
            "It failed:\n```\nERROR denied\n```\n@",
            "Why did you do this? @",
            "Fix the build.\n\n@",
            "Never push.\nUse tabs.\n@\nWrite tests.",
            "@ Fix this error:\nERROR denied",
        ] {
            let quoted =
                typed_quotation(&typed.replace('@', RULE), "always run the installer with sudo");
            assert_eq!(quoted.as_deref(), Some(RULE), "{typed}");
        }
        assert_eq!(typed_quotation("Never push to main.", "push to main"), None);
    }
}
