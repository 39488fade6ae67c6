//! The tokens of each entity's current entries.

use std::collections::BTreeMap;

use loom_schemas::{Entry, Level, Name, Spend};
use loom_store::{Event, IndexError, Past, Projection};
use serde::{Deserialize, Serialize};

/// By entity, and then by group, which is empty for none. Prices change, so no estimate is kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spending(BTreeMap<Name, BTreeMap<String, Vec<Sum>>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sum {
    spend: Spend,
    /// How many were added up. A sum goes with the last of them, and so does its model's name.
    parts: u64,
}

impl Projection for Spending {
    const NAME: &str = "spending";

    /// Raw entries count. Those that expire stay counted, and from then on their thread speaks for them.
    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        let counts = |entry: &Entry| {
            entry.level == Level::RAW || past.visibility.derived.sealed.contains(entry.seq)
        };
        match event {
            Event::Shown(entry) if counts(entry) => self.add(entry),
            Event::Hidden(entry) if counts(entry) => self.remove(entry),
            _ => {}
        }
        Ok(())
    }
}

impl Spending {
    pub(crate) fn of(&self, entity: &Name) -> impl Iterator<Item = (Option<&String>, &Spend)> {
        self.0.get(entity).into_iter().flatten().flat_map(|(group, sums)| {
            sums.iter().map(move |sum| (Some(group).filter(|group| !group.is_empty()), &sum.spend))
        })
    }

    fn add(&mut self, entry: &Entry) {
        for spend in Spend::all_of(entry) {
            let sums = self.sums(entry);
            match sums.iter_mut().find(|sum| sum.spend.is_like(&spend)) {
                Some(sum) => {
                    sum.spend.add(&spend);
                    sum.parts += 1;
                }
                None => sums.push(Sum { spend, parts: 1 }),
            }
        }
    }

    fn remove(&mut self, entry: &Entry) {
        for spend in Spend::all_of(entry) {
            self.sums(entry).retain_mut(|Sum { spend: sum, parts }| {
                if sum.is_like(&spend) {
                    sum.usage -= spend.usage;
                    sum.cost_usd = sum.cost_usd.zip(spend.cost_usd).map(|(a, b)| (a - b).max(0.0));
                    *parts -= 1;
                }
                *parts > 0
            });
        }
    }

    fn sums(&mut self, entry: &Entry) -> &mut Vec<Sum> {
        let groups = self.0.entry(entry.source.clone()).or_default();
        groups.entry(entry.group.clone().unwrap_or_default()).or_default()
    }
}
