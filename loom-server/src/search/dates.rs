//! Finds the dates that a question names, in English or as in `2026-03-05`.

use std::ops::Range;

use jiff::{Timestamp, ToSpan, ZonedDateTime, civil::Date};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// What happens is often told of a little later.
const DAYS_LATER: i64 = 3;
/// A date without a year is sought in this many.
const YEARS: i16 = 10;
const DATES: usize = 4;

/// The times at which an entry may tell of them, by the caller's clock.
pub(super) fn named_in(text: &str, now: &ZonedDateTime) -> Vec<Range<Timestamp>> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    let words: Vec<_> = words.filter(|word| !word.is_empty() && *word != "of").collect();
    let today = now.date();
    let dated = (0..words.len()).map(|at| dated(&words, at, today));
    let mut days: Vec<_> = dated.filter(|days| !days.is_empty()).take(DATES).flatten().collect();
    if days.is_empty() {
        let years = words.windows(2).filter(|pair| matches!(pair[0], "in" | "during"));
        days.extend(years.filter_map(|pair| span(year(pair[1])?, None, None)).take(DATES));
    }
    let start = |day: Date| now.time_zone().to_timestamp(day.at(0, 0, 0, 0)).ok();
    days.into_iter().filter_map(|days| Some(start(days.start)?..start(days.end)?)).collect()
}

/// The days of the date whose telling word is at this place.
fn dated(words: &[&str], at: usize, today: Date) -> Vec<Range<Date>> {
    let word = |offset| at.checked_add_signed(offset).and_then(|at| words.get(at)).copied();
    let since = |days: i64| vec![today.saturating_sub(days.days())..today.saturating_add(1.day())];
    match (word(-1), words[at]) {
        (_, "today") => return since(0),
        (_, "yesterday") => return vec![today.saturating_sub(1.day())..today],
        (Some("this"), "week") => return since(7),
        (Some("last"), "week") => return since(14),
        _ => {}
    }
    if let Some(date) = words[at].get(..10).and_then(|start| start.parse::<Date>().ok()) {
        return span(date.year(), Some(date.month()), Some(date.day())).into_iter().collect();
    }
    let is_named = |name: &&str| words[at].len() >= 3 && name.starts_with(words[at]);
    let Some((name, month)) = MONTHS.into_iter().zip(1..).find(|(name, _)| is_named(name)) else {
        return Vec::new();
    };
    let day = [1, -1].into_iter().find_map(|offset| {
        let digits = word(offset)?.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']);
        digits.parse().ok().filter(|day| (1..=31).contains(day))
    });
    let year = [1, 2].into_iter().find_map(|offset| year(word(offset)?));
    // By themselves, "may", "march" and "dec" are other words too.
    let is_plain =
        name == words[at] && matches!(word(-1), Some("in" | "during" | "last" | "since"));
    if day.is_none() && year.is_none() && !is_plain {
        return Vec::new();
    }
    let years = year.map_or(today.year() - YEARS..=today.year(), |year| year..=year);
    years.filter_map(|year| span(year, Some(month), day)).collect()
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1970..2200).contains(year))
}

fn span(year: i16, month: Option<i8>, day: Option<i8>) -> Option<Range<Date>> {
    let first = Date::new(year, month.unwrap_or(1), day.unwrap_or(1)).ok()?;
    let last = match (month, day) {
        (None, _) => first.last_of_year(),
        (_, None) => first.last_of_month(),
        _ => first,
    };
    Some(first..last.saturating_add((1 + DAYS_LATER).days()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_people_write_them() {
        let now = &"2026-03-10T12:00:00[UTC]".parse().unwrap();
        let last = |text| {
            let day = |time: Timestamp| time.strftime("%F").to_string();
            named_in(text, now).pop().map(|span| format!("{} {}", day(span.start), day(span.end)))
        };
        for text in ["on 5 March, 2026?", "Mar 5th", "the 5th of march", "at 2026-03-05T09:00"] {
            assert_eq!(last(text).unwrap(), "2026-03-05 2026-03-09", "{text}");
        }
        assert_eq!(last("in May 2025").unwrap(), "2025-05-01 2025-06-04");
        assert_eq!(last("during 2024").unwrap(), "2024-01-01 2025-01-04");
        assert_eq!(last("what broke yesterday").unwrap(), "2026-03-09 2026-03-10");
        assert_eq!(last("it may fail on port 2048"), None);
    }
}
