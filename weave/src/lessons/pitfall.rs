//! A way round an error, cut down to what holds beyond its own task.

use loom_schemas::text::one_line;

use super::{calls_for_act, reads_as_order, sentence::Sentence};
use crate::{
    prose::sentences,
    step,
    subject::{is_in, words},
    workaround::overlap,
};

const COMMAND_BYTES: usize = 140;
const ERROR_BYTES: usize = 100;
/// An error with one of these passes by itself, whatever is run next.
const PASSING_TROUBLES: &str = "eof|timed out|timeout|connection reset|temporarily|temporary failure|try again|\
    rate limit|502|503|504";

const USAGE_ERRORS: &str = "unknown command|unknown flag|unknown option|unrecognized option|unrecognized arguments|\
    invalid option|no such option|no such command|unexpected argument|missing script|command not found|http 404";

/// What got round an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// These steps, and then the same command.
    Before(Vec<String>),
    /// These steps, and then another command.
    Instead(Vec<String>, String),
    /// Nothing, for the reason that the agent gave.
    LeaveIt(String),
}

/// An error and the way round it, from one session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pitfall {
    failed: String,
    error: String,
    remedy: Remedy,
}

impl Pitfall {
    pub(crate) fn of(failed: &str, error: &str, remedy: Remedy) -> Option<Self> {
        let (failed, remedy) = match remedy {
            Remedy::Before(fixes) if fixes.is_empty() => return None,
            Remedy::Instead(fixes, passed) => difference(failed, &passed, fixes)?,
            remedy => (whole_words(failed), remedy),
        };
        let pitfall = Self { failed, error: Self::quotable(error)?.to_owned(), remedy };
        let is_fit = !Sentence::of(error).has(PASSING_TROUBLES) && !reads_as_order(&pitfall.text());
        is_fit.then_some(pitfall)
    }

    /// As much of an error's line as may be passed on. Whoever made the error chose its words, so its advice is cut off.
    pub fn quotable(error: &str) -> Option<&str> {
        let first = sentences(error).next()?.trim_end();
        // As in "push rejected", a verb with one more word only names what failed.
        let advises = first
            .split([':', ',', ';'])
            .any(|it| calls_for_act(it) && it.split_whitespace().count() > 3);
        (!advises && !reads_as_order(error)).then_some(first)
    }

    /// The command that worked, if the one that failed was wrong as it stood, and so would fail any day.
    pub fn right_usage(&self) -> Option<&str> {
        // The error may be of some text that the command held, and what a variable held is not known.
        let is_its_own =
            (self.command().is_none() || self.error.contains("404")) && !self.failed.contains('$');
        match &self.remedy {
            Remedy::Instead(fixes, passed)
                if fixes.is_empty() && is_its_own && Self::is_of_usage(&self.error) =>
            {
                Some(passed)
            }
            _ => None,
        }
    }

    /// Whether an error says that a command was wrong as it stood.
    pub fn is_of_usage(error: &str) -> bool {
        Sentence::of(error).has(USAGE_ERRORS)
    }

    /// Whether another command uses a program just as this one does, but for its figures.
    pub fn is_same_usage(command: &str, other: &str) -> bool {
        let options = |it: &str| {
            whole_words(it)
                .split(' ')
                .filter(|word| word.starts_with("--"))
                .map(Into::into)
                .collect::<Vec<String>>()
        };
        let (own, others) = (options(command), options(other));
        Self::form_of(command) == Self::form_of(other)
            && own.iter().all(|option| others.contains(option))
    }

    /// The form of the command that failed, if its error could come from any. Then only that command has this pitfall.
    pub fn command(&self) -> Option<String> {
        let error = self.error.to_lowercase();
        let is_named =
            |word: &str| word.len() > 2 && words(&error).any(|it| it.eq_ignore_ascii_case(word));
        (!words(&self.failed).any(is_named)).then(|| Self::form_of(&self.failed))
    }

    /// A command's first words, less its options and figures.
    pub fn form_of(command: &str) -> String {
        let last = step::command(command).rsplit("&&").next().unwrap_or_default();
        let operands = last.split_whitespace().take_while(|word| !word.starts_with('-')).take(3);
        let form = operands.collect::<Vec<_>>().join(" ").replace(['"', '\''], "");
        form.split(|c: char| c.is_ascii_digit())
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("0")
    }

    /// Whether another session met it and got round it in much the same way.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_alike = |one: &str, other: &str| {
            words(one).take(2).eq(words(other).take(2)) && overlap(one, other) >= 0.3
        };
        let are_alike = |own: &[String], others: &[String]| {
            own.len() == others.len()
                && own.iter().zip(others).all(|(one, other)| is_alike(one, other))
        };
        // The very same steps show that the error has one cause, whichever command met it.
        let has_one_cure = matches!(self.remedy, Remedy::Before(_)) && self.remedy == other.remedy;
        (has_one_cure || self.command() == other.command())
            && match (&self.remedy, &other.remedy) {
                (Remedy::Before(own), Remedy::Before(others)) => are_alike(own, others),
                (Remedy::Instead(own, one), Remedy::Instead(others, another)) => {
                    let only_quotes = words(one).eq(words(&self.failed))
                        && words(another).eq(words(&other.failed));
                    are_alike(own, others) && (only_quotes || is_alike(one, another))
                }
                (Remedy::LeaveIt(_), Remedy::LeaveIt(_)) => true,
                _ => false,
            }
    }

    /// In a few lines.
    pub fn text(&self) -> String {
        let line = |label: &str, text: &str| format!("\n{label}{}", one_line(text, COMMAND_BYTES));
        let steps =
            |fixes: &[String]| fixes.iter().map(|fix| line("Then: ", fix)).collect::<String>();
        let remedy = match &self.remedy {
            Remedy::Before(fixes) => steps(fixes) + "\nThe same command then passed.",
            Remedy::Instead(fixes, passed) => steps(fixes) + &line("Worked instead: ", passed),
            Remedy::LeaveIt(remark) => line("Said: ", remark),
        };
        format!(
            "Failed: {}\n  → {}{remedy}",
            one_line(&self.failed, ERROR_BYTES),
            one_line(&self.error, ERROR_BYTES)
        )
    }
}

/// Of two chains of commands, only the links that differ tell anything.
fn difference(failed: &str, passed: &str, mut fixes: Vec<String>) -> Option<(String, Remedy)> {
    let links = |command: &str| {
        let is_work =
            |link: &String| !link.starts_with("cd ") && !link.split(' ').all(|it| it.contains('='));
        command.split("&&").map(whole_words).filter(is_work).collect::<Vec<_>>()
    };
    let (before, after) = (links(failed), links(passed));
    if let Some(added) = after.strip_suffix(&before[..]).filter(|added| !added.is_empty()) {
        fixes.extend_from_slice(added);
        return Some((before.join(" && "), Remedy::Before(fixes)));
    }
    let old = before.iter().find(|link| !after.contains(link))?;
    let new = after.iter().find(|link| !before.contains(link))?;
    // To look at something is no way round failing to change it.
    let writes = |command: &str| {
        command.split(' ').any(|word| is_in("post put patch delete -f --field --data", word))
    };
    let is_telling = one_line(old, COMMAND_BYTES) != one_line(new, COMMAND_BYTES)
        && writes(failed) <= writes(passed);
    is_telling.then(|| (old.clone(), Remedy::Instead(fixes, new.clone())))
}

/// A command on one line, and up to the argument in whose middle it was cut or that is a text of its own task.
fn whole_words(command: &str) -> String {
    let chunks: Vec<_> =
        step::command(command).split_whitespace().filter(|chunk| *chunk != "\\").collect();
    let is_open =
        |chunk: &&str| ['"', '\''].iter().any(|mark| chunk.matches(*mark).count() % 2 == 1);
    match chunks.iter().position(is_open) {
        Some(at) => format!("{} …", chunks[..at].join(" ")),
        None => chunks.join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_kept() {
        let text = |failed, error, passed: &str| {
            Pitfall::of(failed, error, Remedy::Instead(Vec::new(), passed.into()))
                .map(|it| it.text())
        };
        assert_eq!(
            text(
                "git add a[1] && git commit -m 'x y'",
                "no matches found",
                "git add 'a[1]' && git commit -m 'x y'"
            )
            .unwrap(),
            "Failed: git add a[1]\n  → no matches found\nWorked instead: git add 'a[1]'"
        );
        assert!(
            text("git push", "rejected", "git pull && git push")
                .unwrap()
                .contains("Then: git pull\nThe same")
        );
        assert_eq!(text("curl -X POST api/a", "404", "curl api/b"), None);
        assert_eq!(text("gh pr view", "read: connection reset by peer", "gh pr list"), None);
    }
}
