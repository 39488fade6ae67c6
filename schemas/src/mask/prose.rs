//! Secrets as people and reports give them: in a sentence, on a line of their own, or in a table.

use std::ops::Range;

use super::{
    names::{Certainty, Name},
    syntax::{LOOK_AHEAD, after, line_after, line_before, lines, quoted, run, skip_spaces},
    values::{is_expression, is_generated, is_identifier, is_password_like, is_placeholder},
};

type Found = Option<Range<usize>>;

/// `the password for staging is …`, and `password …` with nothing between.
pub(super) fn stated(text: &str, name: &Name, start: usize) -> Found {
    const VERBS: [&str; 6] = ["is", "is:", "was", "to", "now", "be"];
    const QUALIFIERS: [&str; 7] = ["for ", "of ", "on ", "to ", "I ", "we ", "is generated for "];
    let is_qualified = QUALIFIERS.iter().any(|word| text[start..].starts_with(word));
    let (mut at, mut is_next) = (start, true);
    for _ in 0..if is_qualified { 8 } else { 4 } {
        let (value, end) = spoken_word(text, at);
        let (said, word) = (&text[value.clone()], &text[at..end]);
        let is_phrase = word.starts_with(['"', '\'']) && said.contains('-') && is_password(name);
        if is_next && (is_secret(name, said) || (is_phrase && name.hides(said))) {
            return Some(value);
        }
        is_next = VERBS.contains(&word) || (is_qualified && word.ends_with(':'));
        if word.is_empty() || word.ends_with(['.', ',']) || !(is_next || is_qualified) {
            return None;
        }
        at = skip_spaces(text, end);
    }
    None
}

/// `use … as the token`, where the name starts at `start`.
pub(super) fn named_after(text: &str, name: &Name, start: usize) -> Found {
    let lead = line_before(text, start);
    let words = ["the ", "my ", "our ", "a ", "an ", ""];
    let before = words.iter().filter_map(|word| lead.trim_end_matches("API ").strip_suffix(word));
    let before = before
        .flat_map(|lead| [" as ", " is "].map(|verb| lead.strip_suffix(verb)))
        .flatten()
        .next()?;
    let word = before.rsplit(' ').next()?;
    let (value, _) = spoken_word(text, start - lead.len() + before.len() - word.len());
    is_secret(name, &text[value.clone()]).then_some(value)
}

/// `Use this token:`, and then the token alone on a line.
pub(super) fn on_next_line(text: &str, name: &Name, name_end: usize) -> Found {
    let rest = line_after(text, name_end).trim_end();
    if !rest.ends_with(':') || rest.len() > 60 {
        return None;
    }
    let mut next = lines(after(text, name_end)).skip(1);
    let (offset, line) =
        next.find(|(_, line)| !line.trim().is_empty() && !line.starts_with("```"))?;
    let (value, end) = spoken_word(text, skip_spaces(text, name_end + offset));
    let is_alone =
        end >= name_end + offset + line.trim_end().len() && !line.trim_end().ends_with([':', ',']);
    (is_alone && is_secret(name, &text[value.clone()])).then_some(value)
}

/// The cell after a name's, or else those of the column that it heads.
pub(super) fn in_table(
    text: &str,
    name: &Name,
    place: Range<usize>,
    found: &mut Vec<Range<usize>>,
) {
    const ROWS: usize = 50;
    let (lead, rest) = (line_before(text, place.start), line_after(text, place.end));
    let starts_cell = lead.contains('|') && lead.rsplit('|').next().is_some_and(|it| it.len() < 24);
    if !starts_cell
        || !(rest.trim().is_empty() || rest.trim_start_matches([' ', '*', '`']).starts_with('|'))
    {
        return;
    }
    let (start, column) = (place.start - lead.len(), lead.matches('|').count());
    let mut rows =
        lines(&text[start..text.floor_char_boundary(start + ROWS * LOOK_AHEAD)]).peekable();
    let mut cell = |(offset, row): (usize, &str), column: usize| {
        let (at, _) = row.match_indices('|').nth(column - 1)?;
        let (value, _) = spoken_word(text, skip_spaces(text, start + offset + at + 1));
        found.extend(is_secret(name, &text[value.clone()]).then_some(value));
        Some(())
    };
    let Some(first) = rows.next() else { return };
    if rows.next_if(|(_, row)| row.contains("---")).is_some() {
        rows.take(ROWS).map_while(|row| cell(row, column)).for_each(drop);
    } else {
        cell(first, column + 1);
    }
}

/// `log in with ann / …`, after a word that says what the pair is for.
pub(super) fn login_pair(text: &str, cue: Range<usize>) -> Found {
    let line = line_after(text, cue.end);
    let slash = line.find(" / ").filter(|at| *at < 80 && !line[..*at].contains(['(', '=']))?;
    let (value, _) = spoken_word(text, cue.end + slash + 3);
    let said = &text[value.clone()];
    (is_password_like(said) && !is_placeholder(said) && !is_expression(said, true)).then_some(value)
}

/// A word less the quotation marks and punctuation around it, and where all that ends.
fn spoken_word(text: &str, at: usize) -> (Range<usize>, usize) {
    let whole = run(text, at, LOOK_AHEAD, |byte| byte > b' ');
    let word = &text[whole.clone()];
    if let Some(string) = quoted(text, at).filter(|_| word.starts_with(['"', '\'', '`'])) {
        return (string.contents, whole.end.max(string.end));
    }
    let inner = word.trim_start_matches('*');
    let start = whole.end - inner.len();
    let plain = inner.trim_end_matches(['.', ',', ';', ':', ')', '*', '?', '"', '\'', '`']);
    (start..start + plain.len(), whole.end)
}

fn is_password(name: &Name) -> bool {
    name.stem == "pw" || (name.stem.starts_with("pass") && name.certainty == Certainty::Sure)
}

/// Any word may follow a name in a sentence, so the word itself must look the part.
fn is_secret(name: &Name, said: &str) -> bool {
    let is_code = is_expression(said, true)
        || said.contains(['(', '[', '<', '\\', '{'])
        || said.contains("://")
        || said.trim_end_matches('=').contains('=');
    let is_name = is_identifier(said) && said.contains('_');
    let looks_it = match name.certainty {
        _ if is_password(name) => !is_name,
        Certainty::Low => is_generated(said) && said.len() >= 24,
        _ => is_generated(said) && said.len() >= 12,
    };
    looks_it && !is_code && name.in_doubt().hides(said)
}
