//! A way round an error, cut down to what holds beyond its own task.

use loom_schemas::text::one_line;

use super::{reads_as_order, sentence::Sentence};
use crate::{step, subject::words, workaround::overlap};

const COMMAND_BYTES: usize = 140;
const ERROR_BYTES: usize = 100;
/// An error with one of these passes by itself, whatever is run next.
const PASSING_TROUBLES: &str = "eof|timed out|timeout|connection reset|temporarily|temporary failure|try again|\
    rate limit|502|503|504";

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
    pub(crate) fn of(failed: &str, error: &str, mut remedy: Remedy) -> Option<Self> {
        let parts = |command: &str| {
            command.split("&&").map(|part| part.trim().to_owned()).collect::<Vec<_>>()
        };
        let mut failed = failed.to_owned();
        match &mut remedy {
            Remedy::Before(fixes) if fixes.is_empty() => return None,
            // Of two chains of commands, only the link that differs tells anything.
            Remedy::Instead(_, passed) => {
                let (before, after) = (parts(&failed), parts(passed));
                let is_work = |part: &&String| {
                    !part.starts_with("cd ") && !part.split(' ').all(|it| it.contains('='))
                };
                if before.len() > 1 && after.len() > 1 {
                    failed =
                        before.iter().filter(is_work).find(|part| !after.contains(part))?.clone();
                    *passed =
                        after.iter().filter(is_work).find(|part| !before.contains(part))?.clone();
                }
                if one_line(&failed, COMMAND_BYTES) == one_line(passed, COMMAND_BYTES) {
                    return None;
                }
            }
            _ => {}
        }
        let pitfall = Self { failed, error: error.to_owned(), remedy };
        let is_fit = !Sentence::of(error).has(PASSING_TROUBLES)
            && !reads_as_order(error)
            && !reads_as_order(&pitfall.text());
        is_fit.then_some(pitfall)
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
        let last = step::command(command.rsplit("&&").next().unwrap_or_default());
        let operands = last.split_whitespace().filter(|word| !word.starts_with('-')).take(3);
        let form = operands.collect::<Vec<_>>().join(" ").replace(['"', '\''], "");
        form.split(|c: char| c.is_ascii_digit())
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("0")
    }

    /// Whether another session met it and got round it in much the same way.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_alike = |one: &String, other: &String| {
            words(one).next() == words(other).next() && overlap(one, other) >= 0.3
        };
        let are_alike = |own: &[String], others: &[String]| {
            own.len() == others.len()
                && own.iter().zip(others).all(|(one, other)| is_alike(one, other))
        };
        self.command() == other.command()
            && match (&self.remedy, &other.remedy) {
                (Remedy::Before(own), Remedy::Before(others)) => are_alike(own, others),
                (Remedy::Instead(own, one), Remedy::Instead(others, other)) => {
                    are_alike(own, others) && is_alike(one, other)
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
