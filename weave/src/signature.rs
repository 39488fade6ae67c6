//! What stays the same when an error comes again: its telling lines, less paths, numbers and hashes.

use loom_schemas::{
    Entry, event_type,
    text::clip,
    turn::{Call, is_failure_line, without_decoration},
};

use crate::{
    excerpt::{has_alarming_word, is_exit_code, worded_lines},
    subject::{is_telling, words},
};

/// So many lines are read at each end of an output.
const LINES: usize = 150;
/// So many signatures are kept from each end.
const KEPT: usize = 4;
const SIGNATURE_BYTES: usize = 120;
const KEY_BYTES: usize = 64;
/// An output of so few lines is all about its failure, whatever its words.
const SHORT_OUTPUT_LINES: usize = 3;

/// The signatures of one error, each with the line that it is from.
#[derive(Clone, Debug, Default)]
pub struct Signatures {
    lines: Vec<(String, String)>,
    /// Whether a person chose the lines, and so may have left some out.
    is_pasted: bool,
}

impl Signatures {
    /// Those of a failed call. Any other entry has none.
    pub fn of_entry(entry: &Entry) -> Self {
        let has_failed =
            entry.event_type == event_type::TOOL_CALL && entry.context.get("failed") == Some(true);
        let output = has_failed.then(|| Call::of(entry).output).flatten();
        Self::of_output(&output.unwrap_or_default())
    }

    /// Those of what a failed call printed.
    pub fn of_output(output: &str) -> Self {
        let lines = ends(output);
        let telling = Self::of_lines(lines.iter().map(String::as_str).filter(|it| tells(it)));
        if telling.is_empty() && lines.len() <= SHORT_OUTPUT_LINES {
            return Self::of_lines(lines.iter().map(String::as_str));
        }
        telling
    }

    /// Those of the errors in a prompt, which may follow typed words, as in "CI says: error: …".
    pub fn of_prompt(prompt: &str) -> Self {
        let lines = ends(prompt);
        let starts = lines.iter().flat_map(|line| {
            let later = line.match_indices(": ").take(2).map(|(at, _)| &line[at + 2..]);
            std::iter::once(line.as_str()).chain(later)
        });
        Self { is_pasted: true, ..Self::of_lines(starts.filter(|line| tells(line))) }
    }

    fn of_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut all: Vec<(String, String)> = Vec::new();
        for line in lines {
            let signature = blurred(line);
            if is_specific(&signature) && all.iter().all(|(known, _)| *known != signature) {
                all.push((signature, line.to_owned()));
            }
        }
        if all.len() > 2 * KEPT {
            all.drain(KEPT..all.len() - KEPT);
        }
        Self { lines: all, is_pasted: false }
    }

    /// Whether the error says nothing by which it could be known again.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The start of each, which is the same however much of a long line was kept.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|signature| &signature[..signature.floor_char_boundary(KEY_BYTES)])
    }

    /// Each signature.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(signature, _)| signature.as_str())
    }

    /// If `other` is the same error, the first line of this one that shows it. One line in common
    /// among many is not enough, since tools end different failures with the same words.
    pub fn line_shared_with(&self, other: &Self) -> Option<&str> {
        let shared: Vec<_> =
            self.lines.iter().filter(|(own, _)| other.iter().any(|it| it == own)).collect();
        let (own, others) = (self.lines.len(), other.lines.len());
        let is_same = other.is_pasted
            || shared.len() == own.min(others)
            || 2 * shared.len() >= own.max(others);
        shared.first().filter(|_| is_same).map(|(_, line)| line.as_str())
    }
}

fn ends(output: &str) -> Vec<String> {
    let mut lines: Vec<_> = worded_lines(output).filter(|line| !is_exit_code(line)).collect();
    if lines.len() > 2 * LINES {
        lines.drain(LINES..lines.len() - LINES);
    }
    lines.into_iter().map(without_decoration).collect()
}

fn tells(line: &str) -> bool {
    let is_aside =
        ["warning", "hint", "raise "].iter().any(|it| line.to_lowercase().starts_with(it));
    !is_aside && (has_alarming_word(line) || is_failure_line(line))
}

fn blurred(line: &str) -> String {
    let blurred = line.split_whitespace().map(|chunk| {
        if let Some((_, name)) = chunk.rsplit_once(['/', '\\']) {
            // What is in quotation marks is what the error is about, as a module that is missing.
            let is_quoted = chunk.starts_with(['\'', '"', '`']);
            return format!("/{}", words(name).next().filter(|_| is_quoted).unwrap_or_default());
        }
        let status = chunk.trim_matches(|c: char| c.is_ascii_punctuation());
        if status.parse().is_ok_and(|status: u16| (400..600).contains(&status)) {
            return status.to_owned();
        }
        let is_figure = |word: &str| {
            let is_hash = word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_hash || word.starts_with(|first: char| first.is_ascii_digit())
        };
        let kept = words(chunk).map(|word| if is_figure(word) { "0" } else { word });
        kept.collect::<Vec<_>>().join(" ")
    });
    let blurred: Vec<_> = blurred.filter(|chunk| !chunk.is_empty()).collect();
    clip(&blurred.join(" ").to_lowercase(), SIGNATURE_BYTES).to_owned()
}

/// Whether it says more than "2 tests failed" or "exited with code 1", and is not of a conflict in a merge.
/// Those have another cause each time.
fn is_specific(signature: &str) -> bool {
    const VERDICTS: [&str; 10] = [
        "exited with",
        "exit code",
        "exit status",
        "0 fail",
        "0 error",
        "traceback",
        "expect received",
        "merge conflict",
        "merge failed",
        "could not apply",
    ];
    let is_unspaced = signature.chars().filter(|c| *c >= '\u{3040}').count() > 5;
    (is_unspaced || words(signature).filter(|word| *word != "0").count() >= 3)
        && words(signature).any(is_telling)
        && !VERDICTS.iter().any(|verdict| signature.contains(verdict))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_known_again_by_its_words_alone() {
        let known =
            Signatures::of_output("Exit code 1\nfatal: unable to read 9f8c70cb1 in src/a.rs:12");
        let is_known = |other: Signatures| known.line_shared_with(&other).is_some();
        assert!(is_known(Signatures::of_output("fatal: unable to read 00ddba11a in lib/b.rs:7")));
        assert!(is_known(Signatures::of_prompt("It says: fatal: unable to read 1234567 in a/b")));
        assert!(!is_known(Signatures::of_output(
            "fatal: unable to write 9f8c70cb1 in src/a.rs:12"
        )));
        for (one, other) in [
            ("Error: Cannot find module '@acme/ui'", "Error: Cannot find module './routes'"),
            ("curl: the URL returned error: 401", "curl: the URL returned error: 503"),
        ] {
            assert!(
                Signatures::of_output(one)
                    .line_shared_with(&Signatures::of_output(other))
                    .is_none()
            );
        }
        assert!(
            Signatures::of_output("3 failed, 9 passed\nerror: script exited with code 1")
                .is_empty()
        );
    }
}
