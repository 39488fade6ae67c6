//! Tokens, and what they cost.

use std::{
    ops::{AddAssign, SubAssign},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Entry, Object};

const MILLION: f64 = 1e6;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: Price,
    output: Price,
    /// As `input`, unless given.
    cache_read: Option<Price>,
    cache_write: Option<Price>,
    /// As `cache_write`, unless given.
    cache_write_1h: Option<Price>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Price(f64);

impl TryFrom<f64> for Price {
    type Error = &'static str;

    fn try_from(price: f64) -> Result<Self, Self::Error> {
        if price.is_finite() && price >= 0.0 {
            Ok(Self(price))
        } else {
            Err("give a price from 0 up")
        }
    }
}

impl FromStr for Prices {
    type Err = &'static str;

    /// Reads `INPUT,OUTPUT`, which the prices of cache reads and cache writes may follow.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let prices = text.split(',').map(|price| price.trim().parse::<f64>().ok()?.try_into().ok());
        match prices.collect::<Option<Vec<Price>>>().as_deref() {
            Some(&[input, output, ref cache @ ..]) if cache.len() <= 2 => Ok(Self {
                input,
                output,
                cache_read: cache.first().copied(),
                cache_write: cache.get(1).copied(),
                cache_write_1h: None,
            }),
            _ => Err("give US dollars for a million tokens of input and of output, as in 3,15"),
        }
    }
}

impl Prices {
    /// What these tokens cost.
    pub fn of(&self, usage: &Usage) -> f64 {
        #[expect(clippy::cast_precision_loss, reason = "no count comes near 2^52")]
        let cost =
            |tokens: u64, price: Option<Price>| tokens as f64 * price.unwrap_or(self.input).0;
        let input = cost(usage.input, None)
            + cost(usage.cache_read, self.cache_read)
            + cost(usage.cache_write.saturating_sub(usage.cache_write_1h), self.cache_write)
            + cost(usage.cache_write_1h, self.cache_write_1h.or(self.cache_write));
        (input + cost(usage.output, Some(self.output))) / MILLION
    }

    /// The most that a prompt of this size can cost.
    #[expect(clippy::cast_precision_loss, reason = "no count comes near 2^52")]
    pub fn of_prompt(&self, tokens: u64) -> f64 {
        tokens as f64 * self.cache_write.map_or(0.0, |price| price.0).max(self.input.0) / MILLION
    }
}

/// Counts of tokens: an entry's `context.usage`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Of the prompt, with no part in a cache.
    pub input: u64,
    /// Of the prompt, read from the provider's cache.
    pub cache_read: u64,
    /// Of the prompt, written to that cache.
    pub cache_write: u64,
    /// Of the reply, with its reasoning.
    pub output: u64,
    /// Those of `cache_write` that were cached for an hour, which costs more.
    #[serde(skip_serializing_if = "crate::receipt::is_zero")]
    pub cache_write_1h: u64,
}

impl Usage {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    /// Those of the prompt.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// From counts in which `prompt` includes the cached tokens, as most providers' do.
    pub fn of_inclusive(prompt: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, cache_read, cache_write, output, cache_write_1h: 0 }
    }

    fn combine(&mut self, other: Self, operation: fn(u64, u64) -> u64) {
        self.input = operation(self.input, other.input);
        self.cache_read = operation(self.cache_read, other.cache_read);
        self.cache_write = operation(self.cache_write, other.cache_write);
        self.output = operation(self.output, other.output);
        self.cache_write_1h = operation(self.cache_write_1h, other.cache_write_1h);
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

impl SubAssign for Usage {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }
}

/// What one or more requests to one model took.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// The model, if it is known.
    pub model: Option<String>,
    /// The tokens.
    pub usage: Usage,
    /// What the runtime says that they cost.
    pub cost_usd: Option<f64>,
}

impl Spend {
    /// What an entry says was spent on it.
    pub fn of(entry: &Entry) -> Option<Self> {
        let context = &entry.context;
        let of_span = || {
            let (input, output) = (context.get("input_tokens"), context.get("output_tokens"));
            input.or(output)?;
            Some(Usage::of_inclusive(input.unwrap_or(0), 0, 0, output.unwrap_or(0)))
        };
        let usage: Usage = context.get("usage").or_else(of_span).unwrap_or_default();
        let cost_usd = context.get("cost_usd").filter(|cost| (0.0..MILLION).contains(cost));
        (usage.total() > 0 || cost_usd.is_some()).then(|| Self {
            model: entry.provenance.get("model"),
            usage,
            cost_usd,
        })
    }

    /// What was spent on an entry, or for a thread on its entries.
    pub fn all_of(entry: &Entry) -> Vec<Self> {
        match entry.thread() {
            Some(thread) => thread.spent,
            None => Self::of(entry).into_iter().collect(),
        }
    }

    /// Puts it in an entry's `context`.
    pub fn write(&self, context: &mut Object) {
        context.set("usage", &self.usage);
        self.cost_usd.inspect(|cost| context.set("cost_usd", cost));
    }

    /// Whether the two can be summed: they are of one model, and both have a cost or neither has.
    pub fn is_like(&self, other: &Self) -> bool {
        self.model == other.model && self.cost_usd.is_some() == other.cost_usd.is_some()
    }

    /// Adds one that [is like it](Self::is_like).
    pub fn add(&mut self, other: &Self) {
        self.usage += other.usage;
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(own, more)| own + more);
    }

    /// Adds it to the one in a list that is like it.
    pub fn add_to(self, list: &mut Vec<Self>) {
        match list.iter_mut().find(|spend| spend.is_like(&self)) {
            Some(like) => like.add(&self),
            None => list.push(self),
        }
    }
}

/// What some work cost, in US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// The sum of what runtimes reported. Null if they reported none.
    pub reported_usd: Option<f64>,
    /// An estimate of the rest, from the table of prices. Null if none was made.
    pub estimated_usd: Option<f64>,
    /// Tokens that are in neither, since their model has no price.
    pub unpriced_tokens: u64,
}

impl Cost {
    /// Adds what was spent, at its model's prices if it has no cost of its own.
    pub fn add(&mut self, spend: &Spend, prices: Option<&Prices>) {
        match (spend.cost_usd, prices) {
            (Some(cost), _) => *self.reported_usd.get_or_insert(0.0) += cost,
            (None, Some(prices)) => {
                *self.estimated_usd.get_or_insert(0.0) += prices.of(&spend.usage);
            }
            (None, None) => {
                self.unpriced_tokens = self.unpriced_tokens.saturating_add(spend.usage.total());
            }
        }
    }
}

/// As in `$1.20`, `~$1.20` for an estimate, and `~$1.20 + unknown`.
impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let known =
            [self.reported_usd, self.estimated_usd].into_iter().flatten().reduce(|a, b| a + b);
        let Some(known) = known else {
            return f.write_str(if self.unpriced_tokens > 0 { "unknown" } else { "-" });
        };
        let about = if self.estimated_usd.is_some() { "~" } else { "" };
        let more = if self.unpriced_tokens > 0 { " + unknown" } else { "" };
        if known > 0.0 && known < 0.005 {
            write!(f, "{about}<$0.01{more}")
        } else {
            write!(f, "{about}${known:.2}{more}")
        }
    }
}
