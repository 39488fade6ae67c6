//! The tables, in Markdown.

use std::{fmt, time::Duration};

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    PerSecond,
    Seconds,
    Bytes,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::PerSecond if value < 10.0 => format!("{value:.1}/s"),
            Self::PerSecond => format!("{}/s", grouped(value as u64)),
            Self::Seconds => format!("{:.*} ms", if value < 0.01 { 2 } else { 0 }, value * 1e3),
            Self::Bytes => format!("{} MB", grouped((value / 1e6).round() as u64)),
        }
    }
}

/// What a ratio is held to.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// How many times better Loom is.
    AtLeast(f64),
    /// Loom's figure as a multiple of the other.
    AtMost(f64),
    Reported,
}

/// Loom's figure beside another, for each round.
pub(crate) struct Row {
    pub(crate) measure: String,
    pub(crate) against: String,
    pub(crate) unit: Unit,
    pub(crate) goal: Goal,
    pub(crate) rounds: Vec<(f64, f64)>,
}

pub(crate) const HEADING: &str =
    "| Measure | Loom | Against | | Ratio (range) | Goal |\n|---|---|---|---|---|---|";

impl Row {
    pub(crate) fn new(measure: &str, against: &str, unit: Unit, goal: Goal) -> Self {
        Self { measure: measure.into(), against: against.into(), unit, goal, rounds: Vec::new() }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { measure, against, unit, goal, rounds } = self;
        let is_speedup = matches!((unit, goal), (Unit::Seconds, Goal::AtLeast(_) | Goal::Reported));
        let ratios =
            rounds.iter().map(|(own, other)| if is_speedup { other / own } else { own / other });
        let [least, ratio, most] = [0.0, 0.5, 1.0].map(|share| quantile(ratios.clone(), share));
        let own = unit.show(quantile(rounds.iter().map(|round| round.0), 0.5));
        let other = unit.show(quantile(rounds.iter().map(|round| round.1), 0.5));
        let range =
            if rounds.len() > 1 { format!(" ({least:.2} to {most:.2})") } else { String::new() };
        let missed = |is_met: bool| if is_met { "" } else { ", **missed**" };
        let goal = match *goal {
            Goal::AtLeast(bar) => format!("At least {bar}×{}", missed(ratio >= bar)),
            Goal::AtMost(bar) => format!("At most {bar}×{}", missed(ratio <= bar)),
            Goal::Reported => String::new(),
        };
        write!(f, "| {measure} | {own} | {against} | {other} | {ratio:.2}×{range} | {goal} |")
    }
}

/// The value that this share of them do not pass.
pub(crate) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub(crate) fn seconds_at(times: &[Duration], share: f64) -> f64 {
    quantile(times.iter().map(Duration::as_secs_f64), share)
}

pub(crate) fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
