//! Times and durations as people type them.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    fmt::{rfc2822, strtime},
    tz::Offset,
};

use crate::name::shown;

/// Why a text is not a time or a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    /// The text could mean more than one time.
    #[error("{0:?} is ambiguous; write it year first with an offset, as in 2026-12-25T09:30:00Z")]
    Ambiguous(String),
    /// The text is no time at all.
    #[error("{0:?} is not a time; write it as in 2026-12-25T09:30:00Z, or as epoch seconds")]
    NotATime(String),
    /// The text is neither a time nor an age.
    #[error("{0:?} is not a time or an age; write it as in 2026-12-25T09:30:00Z, or as in 2h")]
    NotATimeOrAge(String),
    /// The text is no duration.
    #[error("{0:?} is not a duration; write a number and s, m, h or d, as in 2h")]
    NotADuration(String),
}

/// Reads ISO 8601, RFC 2822, the output of `date -u`, or an epoch number. No offset means UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    let parsed = if is_number(text) {
        from_number(text)
    } else {
        (text.parse().ok())
            .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
            .or_else(|| from_words(text))
    };
    // RFC 3339, in which times are returned, has no years before 0.
    let parsed = parsed.filter(|time| Offset::UTC.to_datetime(*time).year() >= 0);
    parsed.ok_or_else(|| {
        let error = if is_ambiguous(text) { TimeError::Ambiguous } else { TimeError::NotATime };
        error(shown(text))
    })
}

/// Reads a time, or an age such as `2h`, counted back from `now`.
pub fn parse_time_or_age(text: &str, now: Timestamp) -> Result<Timestamp, TimeError> {
    match parse_duration(text) {
        Ok(age) => Ok(now.checked_sub(age).unwrap_or(Timestamp::MIN).max(Timestamp::UNIX_EPOCH)),
        Err(_) => parse_time(text).map_err(|error| match error {
            TimeError::NotATime(text) => TimeError::NotATimeOrAge(text),
            other => other,
        }),
    }
}

/// Reads a duration in `s`, `m`, `h` and `d`, such as `90s`, `1.5h` or `1d12h`.
pub fn parse_duration(text: &str) -> Result<SignedDuration, TimeError> {
    let seconds = |part: &str| {
        let (number, unit) = part.split_at_checked(part.len() - 1)?;
        let (_, unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let number: f64 = is_number(number.trim()).then(|| number.trim().parse().ok())??;
        Some(number * f64::from(*unit))
    };
    let total: Option<f64> = text.trim().split_inclusive(char::is_alphabetic).map(seconds).sum();
    total
        .filter(|_| !text.trim().is_empty())
        .and_then(|total| SignedDuration::try_from_secs_f64(total).ok())
        .ok_or_else(|| TimeError::NotADuration(shown(text)))
}

/// Writes a duration in its largest whole unit, such as `3h`.
pub fn format_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let (name, unit) =
        UNITS.iter().find(|(_, unit)| seconds >= i64::from(*unit)).unwrap_or(&("s", 1));
    format!("{}{name}", seconds / i64::from(*unit))
}

/// Writes a duration in the largest unit that loses nothing, such as `90m`.
pub fn format_exactly(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let divides = |(_, unit): &&(&str, u32)| seconds > 0 && seconds % i64::from(*unit) == 0;
    let (name, unit) = UNITS.iter().find(divides).unwrap_or(&("s", 1));
    format!("{}{name}", seconds / i64::from(*unit))
}

/// Writes a duration in words, such as `3 hours`.
pub fn spell_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    // A second unit's worth, since "1 day" would be a poor word for 47 hours.
    let units = [("day", 86_400), ("hour", 3600), ("minute", 60)];
    let fits = |(_, unit): &(&str, i64)| seconds >= 2 * unit || seconds / (unit / 12) == 12;
    let (name, unit) = units.into_iter().find(fits).unwrap_or(("second", 1));
    crate::text::count(seconds / unit, name)
}

/// A length of time above zero, written as in `90m` or `1d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Period(#[schemars(with = "String")] SignedDuration);

impl Period {
    /// How long it is.
    pub fn duration(self) -> SignedDuration {
        self.0
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_duration(&text).map_err(|error| error.to_string())? {
            duration if duration.is_positive() => Ok(Self(duration)),
            _ => Err("give a time above zero, such as 6h".into()),
        }
    }
}

const UNITS: [(&str, u32); 4] = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];

fn is_number(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.splitn(2, '.').all(digits)
}

fn from_number(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_recent_year = whole.starts_with("19") || whole.starts_with("20");
    match whole.len() {
        4 | 12 if is_recent_year => return None,
        8 if is_recent_year => return utc(whole.parse::<Date>().ok()?.into()),
        14 => return utc(DateTime::strptime("%Y%m%d%H%M%S", whole).ok()?),
        _ => {}
    }
    // Seconds, milliseconds, microseconds and nanoseconds of any plausible date differ in length.
    let fraction_digits = match whole.len() {
        ..=11 => 9,
        12..=13 => 6,
        15..=16 => 3,
        18..=19 => 0,
        _ => return None,
    };
    let nanoseconds = format!("{whole}{fraction:0<fraction_digits$.fraction_digits$}");
    Timestamp::from_nanosecond(nanoseconds.parse().ok()?).ok()
}

fn utc(time: DateTime) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(time).ok()
}

/// Reads a date, a clock time and a zone that stand as words in any usual order.
fn from_words(text: &str) -> Option<Timestamp> {
    const DATES: [&str; 7] =
        ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y"];
    const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];

    if let Ok(time) = text.parse::<DateTime>()
        && !text.contains(['+', '[', 'Z', 'z'])
        && text.matches('-').count() <= 2
    {
        return utc(time);
    }
    let text = text.to_uppercase().replace(", ", " ");
    let (mut date, mut clock, mut offset) = (Vec::new(), String::new(), Offset::UTC);
    for word in text.split_whitespace() {
        let zone = word.strip_prefix("UTC").or_else(|| word.strip_prefix("GMT")).unwrap_or(word);
        if zone.is_empty() || zone == "Z" || WEEKDAYS.iter().any(|day| word.starts_with(day)) {
            continue;
        }
        if zone.starts_with(['+', '-']) {
            offset = parse_offset(zone)?;
        } else if matches!(word, "AM" | "PM") {
            clock.push_str(word);
        } else if word.contains(':') {
            let (day, rest) = word.split_once('T').unwrap_or(("", word));
            date.extend((!day.is_empty()).then_some(day));
            let (time, zone) = rest.split_at(rest.find(['+', '-', 'Z']).unwrap_or(rest.len()));
            if !matches!(zone, "" | "Z") {
                offset = parse_offset(zone)?;
            }
            clock.push_str(time);
        } else {
            date.push(word);
        }
    }
    let date = date.join(" ");
    let date = DATES.iter().find_map(|format| Date::strptime(format, &date).ok())?;
    let time = match clock.as_str() {
        "" => jiff::civil::Time::midnight(),
        clock => ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
            .iter()
            .find_map(|format| jiff::civil::Time::strptime(format, clock).ok())?,
    };
    // A short year could as well be a day.
    (date.year() >= 1000).then(|| offset.to_timestamp(date.to_datetime(time)).ok())?
}

fn parse_offset(text: &str) -> Option<Offset> {
    let padded = match text.len() {
        2 => format!("{}0{}00", text.get(..1)?, text.get(1..)?),
        3 => format!("{text}00"),
        _ => text.replace(':', ""),
    };
    strtime::parse("%z", padded).ok()?.offset()
}

/// Whether the text is a date that does not start with its year, or has a zone's local nickname.
fn is_ambiguous(text: &str) -> bool {
    let first = text.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<_> = first.split(['/', '-', '.']).collect();
    let day_or_month_first =
        parts.len() == 3 && parts[0].len() <= 2 && parts.iter().all(|part| is_number(part));
    let is_nickname =
        |word: &str| (3..=4).contains(&word.len()) && word.ends_with('T') && word != "GMT";
    day_or_month_first || (text.contains(':') && text.split(' ').any(is_nickname))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_in_many_spellings() {
        for text in [
            "2026-03-05T09:30:00Z",
            "2026-03-05t09:30:00z",
            "2026-03-05T09:30",
            "2026-03-05 09:30:00",
            "2026-03-05 09:30:00 UTC",
            "2026-03-05 09:30 Z",
            "2026-03-05T11:30:00+02:00",
            "2026-03-05T11:30:00+0200",
            "2026-03-05T04:30:00-05",
            "2026-03-05 11:30:00 +0200",
            "2026-03-05 11:30 UTC+2",
            "2026-03-05 09:30:00.000 +0000 UTC",
            "2026-3-5 9:30",
            "2026-3-5T4:30-05:00",
            "2026/03/05 09:30:00",
            "20260305T093000Z",
            "20260305T093000",
            "20260305T043000-0500",
            "20260305093000",
            "Thu, 05 Mar 2026 09:30:00 GMT",
            "Thu, 5 Mar 2026 04:30:00 -0500",
            "Thu Mar  5 09:30:00 UTC 2026",
            "Thu 05 Mar 2026 09:30:00 AM UTC",
            "March 5, 2026 9:30 am",
            "1772703000",
            "1772703000.0",
            "1772703000000",
            "1772703000000000000",
        ] {
            assert_eq!(
                parse_time(text).map(|time| time.to_string()).as_deref(),
                Ok("2026-03-05T09:30:00Z"),
                "{text}"
            );
        }
    }

    #[test]
    fn dates_and_fractions() {
        let parsed = |text| parse_time(text).unwrap().to_string();
        assert_eq!(parsed("2026-03-05"), "2026-03-05T00:00:00Z");
        assert_eq!(parsed("20260305"), "2026-03-05T00:00:00Z");
        assert_eq!(parsed("1772703000.25"), "2026-03-05T09:30:00.25Z");
        assert_eq!(parsed("1772703000250"), "2026-03-05T09:30:00.25Z");
        assert_eq!(parsed("2026-03-05T09:30:00,5Z"), "2026-03-05T09:30:00.5Z");
    }

    #[test]
    fn nothing_is_guessed() {
        for text in ["01/02/2026", "1.2.2026 10:00", "01-02-26", "Thu Mar 5 09:30:00 IST 2026"] {
            assert_eq!(parse_time(text), Err(TimeError::Ambiguous(text.into())));
        }
        for text in
            ["yesterday", "2026", "202603050930", "2026-02-30", "2026-03-05T25:00", "-5", "+é"]
        {
            assert_eq!(parse_time(text), Err(TimeError::NotATime(text.into())));
        }
    }

    #[test]
    fn durations() {
        let seconds = |text| parse_duration(text).map(|duration| duration.as_secs()).ok();
        assert_eq!(["90s", "1.5h", "1d12h", "2m"].map(seconds), [90, 5400, 129_600, 120].map(Some));
        assert_eq!(["", "5", "h", "-2h", "2w", "2é"].map(seconds), [None; 6]);
        assert_eq!(format_duration(SignedDuration::from_mins(150)), "2h");
    }
}
