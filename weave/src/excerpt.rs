//! Picks verbatim lines out of longer text.

use loom_schemas::{
    text::{clip, is_line_break},
    turn::{Commit, is_failure_line},
};

/// A part of one line of an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Excerpt {
    pub(crate) text: String,
    /// Whether the entry's text goes on.
    pub(crate) cut: bool,
}

impl Excerpt {
    pub(crate) fn of(line: &str, bytes: usize) -> Self {
        let text = clip(line, bytes);
        Self { text: text.to_owned(), cut: text.len() < line.len() }
    }
}

/// The lines that say something: not blank, a rule or a code fence.
pub(crate) fn worded_lines(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let lines = text.split(is_line_break).map(str::trim);
    lines.filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("```"))
}

/// The opening lines of `text`, up to about `bytes` in all.
pub(crate) fn opening(text: &str, bytes: usize) -> Vec<Excerpt> {
    let mut excerpts = first(worded_lines(text), bytes);
    if excerpts.is_empty() {
        // An emoji or a question mark can be a whole message.
        let line = text.split(is_line_break).map(str::trim).find(|line| !line.is_empty());
        excerpts.extend(line.map(|line| Excerpt::of(line, bytes)));
    }
    excerpts
}

/// The first of these lines, up to about `bytes` in all.
pub(crate) fn first<'a>(lines: impl Iterator<Item = &'a str>, bytes: usize) -> Vec<Excerpt> {
    /// A later line is not worth starting with less room than this.
    const SCRAP_BYTES: usize = 60;
    /// What a line costs beside its text, so that many short lines cannot swell a thread.
    const LINE_BYTES: usize = 20;

    let mut excerpts: Vec<Excerpt> = Vec::new();
    let mut room = bytes;
    for line in lines {
        if let Some(last) = excerpts.last_mut()
            && (last.cut || room < line.len().min(SCRAP_BYTES))
        {
            last.cut = true;
            break;
        }
        excerpts.push(Excerpt::of(line, room));
        room = room.saturating_sub(line.len() + LINE_BYTES);
    }
    excerpts
}

/// The line or two of a failed call's output that best say what went wrong.
pub(crate) fn error(output: &str, bytes: usize) -> Vec<Excerpt> {
    const LINES_READ: usize = 1000;
    const VERDICT_LINES: usize = 3;
    const SHORT_OUTPUT_LINES: usize = 5;
    let is_alarming = |line: &&str| has_alarming_word(clip(line, bytes));
    let lines =
        || worded_lines(output).filter(|line| !is_exit_code(line) && !line.starts_with("# "));

    let chosen: Vec<&str> = if lines().any(|line| line.starts_with("Traceback")) {
        lines().next_back().into_iter().collect()
    } else if let Some(at) = lines().take(LINES_READ).position(is_failure_line) {
        // A tool's verdict comes after its cause, and an error comes before its details.
        let cause = lines()
            .take(at)
            .filter(is_alarming)
            .last()
            .filter(|_| lines().count() <= at + VERDICT_LINES);
        let detail = lines().nth(at + 1).filter(|line| cause.is_none() && !line.contains("PASS"));
        cause.into_iter().chain(lines().nth(at)).chain(detail).collect()
    } else if lines().any(|line| is_alarming(&line)) {
        lines().skip_while(|line| !is_alarming(line)).take(2).collect()
    } else if (1..=SHORT_OUTPUT_LINES).contains(&lines().count()) {
        lines().take(2).collect()
    } else {
        worded_lines(output)
            .find(|line| is_exit_code(line))
            .or_else(|| lines().next_back())
            .into_iter()
            .collect()
    };
    chosen.into_iter().map(|line| Excerpt::of(line, bytes)).collect()
}

pub(crate) fn has_alarming_word(line: &str) -> bool {
    const SIGNS: [&str; 18] = [
        "error",
        "fail",
        "fatal",
        "panic",
        "exception",
        "denied",
        "not found",
        "cannot",
        "no such",
        "timed out",
        "unknown ",
        "unbound ",
        "conflict",
        "no matches found",
        "refused",
        "rejected",
        "unable to",
        "could not",
    ];
    let line = line.to_lowercase();
    SIGNS.iter().any(|sign| line.contains(sign))
}

/// Whether a line is only a runtime's note of how a command ended.
pub(crate) fn is_exit_code(line: &str) -> bool {
    line.len() < 32
        && ["exit code", "exited with"].iter().any(|words| line.to_lowercase().contains(words))
}

/// The line in which git or a forge confirms a commit or a pull request.
pub(crate) fn confirmation(output: &str, bytes: usize) -> Option<Excerpt> {
    let is_request = |line: &str| {
        line.starts_with("https://")
            && (line.contains("/pull/") || line.contains("/merge_requests/"))
    };
    let line =
        worded_lines(output).find(|line| Commit::of_line(line).is_some() || is_request(line))?;
    Some(Excerpt::of(line, bytes))
}
