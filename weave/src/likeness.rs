//! Decides when two entries say the same. The weave, the lens and search all fold repeats by it.

use std::borrow::Cow;

use loom_schemas::{Name, event_type};

/// A figure after one of these is a verdict.
const VERDICTS: [&str; 8] =
    ["code", "exit", "exited", "http", "rc", "returned", "signal", "status"];
/// So is a figure beside a word that begins with one of these.
const TROUBLES: [&str; 4] = ["error", "fail", "missing", "warn"];
/// A longer word with a digit is an id. A shorter one, such as `db2`, is a name.
const NAME_BYTES: usize = 6;

/// What is the same in all repeats of this text. For a scheduled job, that leaves out its times,
/// counters and ids; it keeps statuses, counts of errors, and the tens of a percentage.
pub fn likeness<'a>(kind: &Name, text: &'a str) -> Cow<'a, str> {
    if kind == event_type::CRON_TICK { pattern(text).into() } else { text.into() }
}

pub(crate) fn pattern(text: &str) -> String {
    let text = text.to_lowercase();
    let words = text.split(|c: char| c.is_whitespace() || "=,;()[]{}\"".contains(c));
    let words: Vec<_> =
        words.map(|word| word.trim_end_matches([':', '.'])).filter(|it| !it.is_empty()).collect();
    let mut pattern = String::new();
    for (at, word) in words.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| words[at]);
        let mut beside = before.iter().chain(words.get(at + 1));
        let is_verdict = word.parse::<i32>().is_ok()
            && (before.is_some_and(|it| VERDICTS.iter().any(|verdict| it.ends_with(verdict)))
                || beside.any(|line| TROUBLES.iter().any(|trouble| line.starts_with(trouble))));
        if is_verdict {
            pattern.push_str(word);
        } else if let Some(Ok(percent)) = word.strip_suffix('%').map(str::parse::<f32>) {
            pattern.push_str(&(percent / 10.0).floor().to_string());
        } else {
            pattern.extend(word.split_inclusive(|c: char| !c.is_alphanumeric()).map(steady));
        }
        pattern.push(' ');
    }
    pattern
}

/// For each of some texts of one pattern, the range that each of its figures lies in. A range ends where the
/// next larger figure at that place is several times its last, so counters stay in one and outliers do not.
pub(crate) fn ranges(texts: &[String]) -> Vec<Vec<usize>> {
    const LEAP: f64 = 5.0;
    let figures = |text: &String| -> Vec<f64> {
        let words = text.split(|c: char| c.is_whitespace() || "=;()[]{}\"".contains(c));
        let figure = |word: &str| {
            let unit = |c: char| c.is_alphabetic() || ".,:".contains(c);
            // An id may end in letters too, but no unit is so long.
            let number = Some(word.trim_end_matches(unit))
                .filter(|number| number.len() == word.len() || word.len() <= NAME_BYTES)?;
            number.replace(',', "").parse().ok().filter(|_| !number.contains(char::is_alphabetic))
        };
        words.filter_map(|word| figure(word.trim_end_matches(['.', ',', ':']))).collect()
    };
    let figures: Vec<_> = texts.iter().map(figures).collect();
    let places = figures
        .iter()
        .map(Vec::len)
        .min()
        .filter(|_| figures.iter().all(|figure| figure.len() == figures[0].len()));
    let starts = |place: usize| {
        let mut all: Vec<_> = figures.iter().map(|figure| figure[place].abs()).collect();
        all.sort_by(f64::total_cmp);
        all.windows(2).filter(|pair| pair[1] > LEAP * (pair[0] + 1.0)).map(|pair| pair[1]).collect()
    };
    let starts: Vec<Vec<f64>> = (0..places.unwrap_or(0)).map(starts).collect();
    let range = |(starts, figure): (&Vec<f64>, &f64)| {
        starts.partition_point(|start| *start <= figure.abs())
    };
    figures.iter().map(|own| starts.iter().zip(own).map(range).collect()).collect()
}

fn steady(part: &str) -> &str {
    let is_name = part.len() <= NAME_BYTES && part.starts_with(char::is_alphabetic);
    if is_name || !part.contains(|c: char| c.is_ascii_digit()) { part } else { "#" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_vary_among_repeats_and_verdicts_do_not() {
        for (one, other, is_repeat) in [
            (
                "backup 9 ok in 12ms at 2026-03-05T09:00:01Z",
                "backup 10 ok in 7ms at 2026-03-06T09:00:02Z",
                true,
            ),
            ("run a3f09c1e ok", "run 77b2d0aa ok", true),
            ("disk 41% full", "disk 43.5% full", true),
            ("disk 10% full", "disk 100% full", false),
            ("check returned 200", "check returned 503", false),
            ("exit_code=0", "exit_code=1", false),
            ("done, 0 errors", "done, 37 errors", false),
            ("backup db1 ok", "backup db2 ok", false),
        ] {
            assert_eq!(pattern(one) == pattern(other), is_repeat, "{one} | {other}");
        }
    }
}
