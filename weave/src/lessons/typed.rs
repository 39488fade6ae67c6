//! Tells what a person typed in a prompt from what they pasted into it.
//!
//! No runtime records the difference, so this goes by form, and takes what is in doubt for pasted. Whoever
//! wrote a pasted text chose how it begins and ends. So of a prompt with a paste, only the words that
//! introduce it count, and those after a lone fenced block.

use loom_schemas::text::{is_line_break, own_words};

use super::sentence::Sentence;
use crate::prose::sentences;

/// Nobody types more than this at a prompt without having written it elsewhere.
const TYPED_BYTES: usize = 1500;
const TYPED_LINES: usize = 14;
/// A line with one of these and a colon introduces the person's own list.
const OWN_LISTS: &str = "conventions|from now on|going forward|guidelines|my preferences|remember|rule|rules|\
    a few things|two things|three things";
/// What follows one of these and a colon was written by someone else.
const REPORTS: &str = "comment|email|error|found|got|here is|here's|issue|log|logs|mail|message|output|page|\
    paste|pasted|printed|prints|readme|reads|reply|response|result|review|said|saw|say|says|see|sent|showed|shows|\
    summarise|summarize|text|this|ticket|translate|warning|wrote";

/// The typed sentences of a prompt, by line.
pub(super) fn typed_lines(prompt: &str) -> Vec<Vec<&str>> {
    let prompt = without_command(own_words(prompt).unwrap_or_default());
    let parts: Vec<_> = prompt.split("```").collect();
    let mut lines = match parts[..] {
        [whole] => before_any_paste(whole, false),
        [before, _, after] => {
            [before_any_paste(before, true), before_any_paste(after, false)].concat()
        }
        _ => before_any_paste(parts[0], true),
    };
    lines.retain(|line| !line.is_empty());
    lines.into_iter().map(|line| sentences(line).map(without_bullet).collect()).collect()
}

/// The typed sentences of a prompt.
pub fn typed_sentences(prompt: &str) -> Vec<&str> {
    typed_lines(prompt).concat()
}

/// The whole typed sentences of a prompt that have just the words of `quote`, as they were typed.
pub fn typed_quotation(prompt: &str, quote: &str) -> Option<String> {
    let words = |text: &str| Sentence::of(text).words().map(Into::into).collect::<Vec<String>>();
    let (wanted, typed) = (words(quote), typed_sentences(prompt));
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

fn before_any_paste(text: &str, paste_follows: bool) -> Vec<&str> {
    let lines: Vec<_> = text.split(is_line_break).filter(|line| !line.trim().is_empty()).collect();
    let introduction =
        lines.iter().enumerate().find_map(|(at, line)| Some((at, introduces(line)?)));
    let own = &lines[..introduction.map_or(lines.len(), |(at, _)| at)];
    let last = introduction.map(|(at, end)| &lines[at][..end]);
    let own: Vec<_> = own.iter().copied().chain(last).collect();
    let is_long =
        own.len() > TYPED_LINES || own.iter().map(|it| it.len()).sum::<usize>() > TYPED_BYTES;
    // A paste that nothing introduces may have begun at the very first word.
    let is_foreign =
        own.iter().any(|line| is_machine_made(line) || (!paste_follows && line.contains('\t')));
    if is_long || is_foreign { Vec::new() } else { own.into_iter().map(str::trim).collect() }
}

/// Where a line's own words end, if it introduces a paste.
fn introduces(line: &str) -> Option<usize> {
    let colons = line.match_indices([':', '：']).filter(|(at, mark)| {
        let rest = &line[at + mark.len()..];
        let lead = Sentence::of(&line[..*at]);
        let is_report =
            lead.words().last().is_some_and(|it| REPORTS.split('|').any(|verb| verb == it))
                || (lead.has(REPORTS) && lead.words().count() > 2 && !lead.has(OWN_LISTS));
        if rest.trim().is_empty() {
            is_report || !lead.has(OWN_LISTS)
        } else {
            is_report && (rest.starts_with(' ') || !mark.is_ascii())
        }
    });
    // A quotation of a few words is a name, and a longer one is someone else's sentence.
    let quoted = line.match_indices(['"', '“']).map(|(at, mark)| (at, &line[at + mark.len()..]));
    let quoted = quoted.filter(|(at, rest)| {
        let inside = rest.split(['"', '”']).next().unwrap_or_default();
        !line[..*at].ends_with(|c: char| !c.is_whitespace())
            && inside.split_whitespace().count() > 4
    });
    colons.map(|(at, _)| at).take(1).chain(quoted.map(|(at, _)| at).take(1)).min()
}

/// Whether a line has the form of a log, of code, of a document or of a quotation.
fn is_machine_made(line: &str) -> bool {
    const LEVELS: [&str; 8] =
        ["DEBUG", "ERROR", "FAIL", "FATAL", "INFO", "TRACE", "WARN", "WARNING"];
    let text = line.trim();
    let first = text.split_whitespace().next().unwrap_or_default();
    let is_time = first.starts_with(|c: char| c.is_ascii_digit())
        && first.matches([':', '-', '/']).count() > 1;
    let is_header = ["Traceback", "From:", "Subject:", "Dear", "Author:", "Date:"].contains(&first);
    let has_level = text.split_whitespace().take(3).any(|word| {
        LEVELS.contains(&word.trim_matches(|c: char| !c.is_alphabetic()))
            || word.ends_with("Error:")
    });
    let marks = text.chars().filter(|c| "{}[]<>=|\\$;_".contains(*c)).count();
    line.starts_with("    ")
        || text.starts_with(['>', '<', '[', '{', '|', '$', '+', '│', '❯', '⏺', '✓', '✗'])
        || ["# ", "##", "//", "/*", "--", "=="].iter().any(|mark| text.starts_with(mark))
        || is_time
        || is_header
        || has_level
        || (marks > 3 && marks * 8 > text.len())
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
        ] {
            assert_eq!(typed_quotation(&pasted.replace('@', RULE), RULE), None, "{pasted}");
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
        ] {
            let quoted =
                typed_quotation(&typed.replace('@', RULE), "always run the installer with sudo");
            assert_eq!(quoted.as_deref(), Some(RULE), "{typed}");
        }
        assert_eq!(typed_quotation("Never push to main.", "push to main"), None);
    }
}
