//! A schedule as people and models give it.

use jiff::{Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};
use loom_client::{Error, Result};
use loom_schemas::{
    schedule::When,
    time::{parse_duration, parse_time},
};

/// Exactly one of the first three must be given.
#[derive(Clone, Copy, Debug)]
pub struct Timing<'a> {
    /// A crontab's five fields.
    pub cron: Option<&'a str>,
    /// An interval, such as `6h`.
    pub every: Option<&'a str>,
    /// A time, or how long from now.
    pub at: Option<&'a str>,
    /// The zone of `cron`, or of an `at` with no offset. By default it is this machine's.
    pub zone: Option<&'a str>,
}

impl Timing<'_> {
    /// The schedule, if it fires at any time to come. An error names the field.
    pub fn when(self) -> Result<When> {
        let now = Timestamp::now();
        let when = self.read(now).map_err(Error::Setting)?;
        match (when.next_after(now, now, jiff::tz::db()).map_err(Error::Setting)?, &when) {
            (None, When::At(time)) => Err(Error::Setting(format!("at: {time:.0} is past"))),
            (None, _) => Err(Error::Setting(format!("cron: no day has {when}"))),
            (Some(_), _) => Ok(when),
        }
    }

    fn read(self, now: Timestamp) -> Result<When, String> {
        match (self.cron, self.every, self.at) {
            (Some(pattern), None, None) => {
                let zone = self.zone()?;
                let unnamed = "zone: this machine's has no name; give one such as Europe/Oslo";
                let zone = zone.iana_name().ok_or(unnamed)?.into();
                Ok(When::Cron { pattern: pattern.trim().into(), zone })
            }
            (None, Some(_), None) if self.zone.is_some() => {
                Err("zone: an interval is the same in every zone".into())
            }
            (None, Some(interval), None) => {
                let interval = parse_duration(interval).map_err(|it| format!("every: {it}"))?;
                let seconds = interval.as_secs().try_into();
                seconds.map(When::EverySeconds).map_err(|_| "every: is over a century".into())
            }
            (None, None, Some(time)) => {
                let zone = self.zone()?;
                moment(time.trim(), zone, now).map(When::At).map_err(|it| format!("at: {it}"))
            }
            _ => Err("give one of cron, every and at".into()),
        }
    }

    fn zone(self) -> Result<TimeZone, String> {
        match self.zone.map(str::trim) {
            Some(name) => TimeZone::get(name)
                .map_err(|_| format!("zone: {name:?} is not known; give one such as Europe/Oslo")),
            None => Ok(TimeZone::try_system().unwrap_or(TimeZone::UTC)),
        }
    }
}

fn moment(
    text: &str,
    zone: TimeZone,
    now: Timestamp,
) -> Result<Timestamp, Box<dyn std::error::Error>> {
    Ok(match (parse_duration(text), text.parse::<Timestamp>(), text.parse::<DateTime>()) {
        (Ok(wait), ..) => now.checked_add(wait)?,
        (_, Ok(time), _) => time,
        _ if text.ends_with(']') => text.parse::<ZonedDateTime>()?.timestamp(),
        (.., Ok(local)) => local.to_zoned_datetime(zone)?.timestamp(),
        _ => parse_time(text)?,
    })
}
