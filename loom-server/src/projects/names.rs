//! Which names are one project's. No entry is rewritten: reads widen their filters by what is known here.
//!
//! A merge is a person's word that two names are one project, with all their entries. A link is what the
//! loom has seen for itself: a clone whose project now has another name. It brings along only what was
//! done in that very clone, since the old name may still be another repository's. And none is made into a
//! project that has other clones' work already, since a mistyped remote would then mix two clients.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use loom_schemas::{Checkout, Entry, Filter, Json, Merge, Name};
use loom_store::{Event, Field, IndexError, Past, Predicate, Projection, bookkeeping};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

const MERGE: &str = "project_merge";
const LINK: &str = "project_link";

/// The places of the records that [`ProjectNames`] is worked out from. The names are text, and stay in the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ProjectRecords(pub(super) RoaringTreemap);

impl Projection for ProjectRecords {
    const NAME: &str = "projects";

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        if let Event::Appended { entry, .. } = event
            && entry.source.is_bookkeeper()
            && [MERGE, LINK].contains(&entry.event_type.as_str())
        {
            self.0.insert(entry.seq);
        }
        Ok(())
    }
}

pub(crate) fn merge_record(merge: &Merge, now: Timestamp) -> Entry {
    let Merge { from, into, undo } = merge;
    let verb = if *undo { "was parted from" } else { "was merged into" };
    record(MERGE, format!("{from} {verb} {into}"), merge, now)
}

fn record(kind: &'static str, content: String, facts: &impl Serialize, now: Timestamp) -> Entry {
    Entry { raw: Some(Json::of(facts)), ..bookkeeping(kind, &Name::bookkeeper(), content, now) }
}

/// What one clone did under the name `from` belongs to the project `into`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) from: String,
    pub(crate) into: String,
    pub(crate) checkout: Checkout,
    pub(crate) made_utc: Timestamp,
}

impl Link {
    /// What was done in a clone under any name. An entry that names no clone is known by its name and its time.
    pub(crate) fn work_in(checkout: &Checkout, until: Timestamp) -> Predicate {
        let former = checkout.former_names.iter().map(|former| {
            Field::Project
                .is(&former.name)
                .and(!Field::HasCheckout.is("yes"))
                .and(Predicate::Since(former.since_utc.unwrap_or(Timestamp::MIN)))
                .and(!Predicate::Since(until))
        });
        Predicate::Any(former.chain([Field::Checkout.is(&checkout.id)]).collect())
    }

    pub(crate) fn entries(&self) -> Predicate {
        Self::work_in(&self.checkout, self.made_utc).and(Field::Project.is(&self.from))
    }

    pub(crate) fn record(&self) -> Entry {
        record(LINK, format!("a clone of {} is now {}", self.from, self.into), self, self.made_utc)
    }
}

#[derive(Debug, Default)]
pub(crate) struct ProjectNames {
    /// The merges in force, the oldest first.
    merges: Vec<Merge>,
    /// From each name that was merged to the one that its project is listed under.
    main_names: BTreeMap<String, String>,
    /// Each with the `seq` of its record, the oldest first.
    links: Vec<(u64, Link)>,
    /// Pairs that a person has parted, in both orders. They are never linked again.
    parted: BTreeSet<(String, String)>,
}

impl ProjectNames {
    pub(crate) fn of(mut records: Vec<Entry>) -> Self {
        // A masked copy comes later in the log than the record that it stands for.
        records.sort_by_key(|record| (record.ts_utc, record.seq));
        let mut names = Self::default();
        for record in records {
            let Some(facts) = record.raw else { continue };
            match facts.to::<Merge>().filter(|_| record.event_type == MERGE) {
                Some(Merge { from, into, undo: true }) => {
                    names.merges.retain(|merge| !joins(merge, &from, &into));
                    names.parted.extend([(from.clone(), into.clone()), (into, from)]);
                }
                Some(merge) => names.merges.push(merge),
                None => {
                    let Some(link) = facts.to::<Link>() else { continue };
                    // A clone belongs to one project at a time.
                    names.links.retain(|(_, other)| {
                        other.checkout.id != link.checkout.id || other.into == link.into
                    });
                    names.links.push((record.seq, link));
                }
            }
        }
        for Merge { from, into, .. } in names.merges.clone() {
            let [old, new] = [from, into].map(|name| names.main_name(&name).to_owned());
            for main in names.main_names.values_mut().filter(|main| **main == old) {
                main.clone_from(&new);
            }
            names.main_names.extend([(old, new.clone()), (new.clone(), new)]);
        }
        let mut links = std::mem::take(&mut names.links);
        links.retain(|(_, link)| !names.are_parted(&link.from, &link.into));
        Self { links, ..names }
    }

    pub(crate) fn main_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.main_names.get(name).map_or(name, String::as_str)
    }

    /// This name, and all that it is merged with.
    pub(crate) fn names_of(&self, name: &str) -> BTreeSet<String> {
        let main = self.main_name(name);
        let merged = self.main_names.iter().filter(|(_, other)| *other == main);
        merged.map(|(name, _)| name.clone()).chain([name.to_owned()]).collect()
    }

    /// For each name that has others: those that it is merged with, and the remotes that its clones had before.
    pub(crate) fn other_names(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut others: BTreeMap<_, _> =
            self.main_names.keys().map(|name| (name.clone(), self.names_of(name))).collect();
        for (_, link) in self.links().filter(|(_, link)| !link.from.starts_with('/')) {
            for name in self.names_of(&link.into) {
                others.entry(name).or_default().insert(link.from.clone());
            }
        }
        others
    }

    pub(crate) fn links(&self) -> impl DoubleEndedIterator<Item = &(u64, Link)> {
        self.links.iter()
    }

    /// Whether one record joins the two, so that one can part them.
    pub(crate) fn can_part(&self, one: &str, other: &str) -> bool {
        let is_linked = |from, into| {
            let is_it = |link: &Link| {
                link.from == from && self.main_name(&link.into) == self.main_name(into)
            };
            self.links().any(|(_, link)| is_it(link))
        };
        self.merges.iter().any(|merge| joins(merge, one, other))
            || is_linked(one, other)
            || is_linked(other, one)
    }

    pub(crate) fn are_parted(&self, name: &str, project: &str) -> bool {
        self.names_of(project).into_iter().any(|it| self.parted.contains(&(name.to_owned(), it)))
    }

    /// The entries of a project, under any of its names.
    pub(crate) fn entries_of(&self, project: &str) -> Predicate {
        let names = self.names_of(project);
        let links = self.links().filter(|(_, link)| names.contains(&link.into));
        let links: Vec<_> = links.map(|(_, link)| link.entries()).collect();
        Predicate::Any([vec![Field::Project.among(names)], links].concat())
    }

    /// Every name under which a project may have entries.
    pub(crate) fn names_in(&self, project: &str) -> BTreeSet<String> {
        let names = self.names_of(project);
        let links = self.links().filter(|(_, link)| names.contains(&link.into));
        links.map(|(_, link)| link.from.clone()).chain(names.clone()).collect()
    }

    /// What a filter asks for, with each project taken whole.
    pub(crate) fn passing(&self, filter: &Filter) -> Predicate {
        let mut rest = filter.clone();
        let projects = std::mem::take(&mut rest.project);
        if projects.is_empty() || projects.iter().any(|project| project == "*") {
            return Predicate::of(&rest);
        }
        Predicate::of(&rest)
            .and(Predicate::Any(projects.iter().map(|project| self.entries_of(project)).collect()))
    }

    /// The one project that an entry is counted under.
    pub(crate) fn project_of<'a>(&'a self, entry: &'a Entry) -> &'a str {
        let own = entry.project.as_deref().unwrap_or(Filter::NO_PROJECT);
        let link = self.links().rfind(|(_, link)| link.from == own && link.entries().holds(entry));
        self.main_name(link.map_or(own, |(_, link)| &link.into))
    }
}

fn joins(merge: &Merge, one: &str, other: &str) -> bool {
    [(one, other), (other, one)].contains(&(&merge.from, &merge.into))
}
