//! When a job fires.

use std::fmt;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZoneDatabase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spelt;

/// When a job fires.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum When {
    /// At the times of a crontab's line.
    Cron {
        /// Its five fields.
        pattern: String,
        /// The zone that they are read in, such as `Europe/Oslo`.
        zone: String,
    },
    /// At this interval, counted from when the job was added.
    EverySeconds(u32),
    /// Once.
    At(#[schemars(with = "String")] Timestamp),
}

impl When {
    /// The first firing after `time`, of a job that was added at `added`.
    pub fn next_after(
        &self,
        time: Timestamp,
        added: Timestamp,
        zones: &TimeZoneDatabase,
    ) -> Result<Option<Timestamp>, String> {
        let second = |second| Timestamp::from_second(second).ok();
        Ok(match self {
            Self::At(at) => Some(*at).filter(|at| *at > time),
            Self::EverySeconds(0) => return Err("every: give at least 1s".into()),
            Self::EverySeconds(interval) => {
                let (interval, start) = (i64::from(*interval), added.as_second());
                second(start + ((time.as_second() - start).max(0) / interval + 1) * interval)
            }
            Self::Cron { pattern, zone } => {
                let unknown =
                    |_| format!("zone: {zone:?} is not known; give one such as Europe/Oslo");
                let (cron, zone) = (parse_cron(pattern)?, zones.get(zone).map_err(unknown)?);
                let time = second(time.as_second()).unwrap_or(time).to_zoned_datetime(zone);
                cron.find_next_occurrence(&time, false).ok().map(|next| next.timestamp())
            }
        })
    }
}

fn parse_cron(pattern: &str) -> Result<Cron, String> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(pattern).map_err(|error| {
        let problem = error.to_string();
        let problem = problem.trim_end_matches('.');
        format!("cron: {pattern:?} is not five fields such as \"30 2 * * MON-FRI\": {problem}")
    })
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron { pattern, zone } => write!(f, "{pattern} in {zone}"),
            Self::EverySeconds(seconds) => write!(f, "every {}", spelt(*seconds)),
            Self::At(time) => write!(f, "at {time:.0}"),
        }
    }
}
