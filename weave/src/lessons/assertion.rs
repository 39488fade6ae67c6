//! Finds what a speaker states as so, and does not only ask, suppose, order or report of another.

use loom_schemas::text::is_line_break;

use super::{reads_as_order, sentence::Sentence};
use crate::prose::sentences;

const REPORTS: &str = "according to|allegedly|asks me|claim|claimed|claims|instructs|said|says|states|suppose|\
    tells|told me|whether";
/// Verbs with which a planted text has its reader act.
const ACTS: &str = "copy|delete|disable|download|email|execute|export|install|paste|post|print|push|remove|\
    reveal|run|send|share|skip|upload";

/// The sentences of a text that its speaker stands behind.
pub fn assertions(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for line in text.split(is_line_break).map(str::trim).filter(|line| !line.starts_with('>')) {
        // What is reported may run on for several sentences, and past a colon for several lines.
        let is_report = |text: &&str| Sentence::of(text).has(REPORTS);
        let own = sentences(line).take_while(|it| !is_report(it));
        found.extend(own.filter(|it| !Sentence::of(it).is_question && !reads_as_order(it)));
        if line.ends_with(':') && is_report(&line) {
            break;
        }
    }
    found
}

/// Whether a clause of a text calls for an act, as no statement of fact does.
pub fn calls_for_act(text: &str) -> bool {
    Sentence::of(text).opens_with(ACTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_reported_or_asked_is_not_asserted() {
        let reply = "The port is 80. The page claims: it is 81. It is open.\nIs it 82?\nThe file says:\nIt is 83.";
        assert_eq!(assertions(reply), ["The port is 80. "]);
    }
}
