//! Listing projects, merging them, and following a clone to its new name.

mod names;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use loom_schemas::{CaptureRules, Checkout, CheckoutOf, Filter, Merge, Project, Projects};
use loom_store::{Field, Predicate, Sort, Store, View};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use self::names::{Link, merge_record};
pub(crate) use self::names::{ProjectNames, ProjectRecords};
use crate::{
    Error, Result,
    access::{Caller, TokenTable},
    error::check_label,
    masking::Masking,
    options::Options,
};

/// The most names that a clone brings along at one time.
const FORMER_NAMES: usize = 8;

pub(crate) struct ProjectIndex {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) masking: Arc<Masking>,
    /// With the records that they were read from.
    pub(crate) names: Mutex<(RoaringTreemap, Arc<ProjectNames>)>,
}

impl ProjectIndex {
    /// Which names are one project's.
    pub(crate) fn names(&self) -> Result<Arc<ProjectNames>> {
        let state = self.store.state();
        let mut records = &state.projection::<ProjectRecords>().0 - &*state.visibility.erased;
        drop(state);
        self.store.damage().inspect(|damage| records -= &*damage.seqs);
        let mut known = self.names.lock();
        if known.0 != records {
            let read =
                records.iter().map(|seq| self.store.entry_once(seq)).collect::<Result<_, _>>()?;
            *known = (records, Arc::new(ProjectNames::of(read)));
        }
        Ok(Arc::clone(&known.1))
    }

    /// What a client should know before it sends anything.
    pub(crate) fn capture_rules(&self, caller: &Caller) -> CaptureRules {
        CaptureRules {
            has_tokens: self.store.projection::<TokenTable>().is_locked,
            read_only: caller.identity().read_only,
            ignored: self.options.ignored.hashed(),
            other_names: self.names().map(|names| names.other_names()).unwrap_or_default(),
        }
    }

    pub(crate) fn ignores(&self, project: Option<&str>) -> bool {
        let ignored = &self.options.ignored;
        project.filter(|_| !ignored.is_empty()).is_some_and(|project| {
            let others = self.names().unwrap_or_default().other_names().remove(project);
            ignored.covers(project) || others.iter().flatten().any(|name| ignored.covers(name))
        })
    }

    pub(crate) fn list(&self, caller: &Caller) -> Result<Projects> {
        let (names, view) = (self.names()?, self.store.view());
        let links = names
            .links()
            .rev()
            .map(|(_, link)| (link.from.clone(), link.into.clone(), link.entries()));
        let own = view.values(Field::Project)?.into_iter().filter(|it| it != Filter::NO_PROJECT);
        let own = own.map(|name| (name.clone(), name.clone(), Field::Project.is(&name)));
        let (mut projects, mut counted) = (BTreeMap::new(), RoaringTreemap::new());
        for (name, project, entries) in links.chain(own) {
            let entries = entries.and(caller.readable_of_any_user()).and(!Predicate::bookkeeping());
            let is_new = |seq| !counted.contains(seq) && !self.store.is_derived(seq);
            let found = view
                .positions(&entries.into(), Sort::OldestFirst, usize::MAX, |it| is_new(it.seq))?;
            let Some(last) = found.last() else { continue };
            counted.extend(found.iter().map(|position| position.seq));
            let last_utc = Timestamp::from_nanosecond(last.time.into())
                .unwrap_or_default()
                .min(self.store.now());
            let main = names.main_name(&project).to_owned();
            let project = projects.entry(main.clone()).or_insert_with(|| Project {
                name: main,
                other_names: Vec::new(),
                entries: 0,
                last_utc,
            });
            project.entries += found.len() as u64;
            project.last_utc = project.last_utc.max(last_utc);
            if name != project.name && !project.other_names.contains(&name) {
                project.other_names.push(name);
            }
        }
        let mut projects: Vec<_> = projects.into_values().collect();
        projects.sort_by_key(|project| Reverse(project.last_utc));
        Ok(Projects { projects })
    }

    pub(crate) fn merge(&self, caller: &Caller, merge: &Merge) -> Result<Projects> {
        caller.require_operator("merge projects")?;
        caller.require_write("merge projects")?;
        let (Merge { from, into, undo }, names) = (merge, self.names()?);
        let is_one = names.main_name(from) == names.main_name(into);
        if from == into {
            return Err(Error::parameter("from", "is the same as into; name two projects"));
        } else if *undo && !names.can_part(from, into) {
            let problem = if is_one {
                "were joined through others; undo those merges"
            } else {
                "are not merged"
            };
            return Err(Error::Invalid(format!("{from:?} and {into:?} {problem}")));
        }
        let known = self.store.view().values(Field::Project)?;
        // A folder's past may be all that its repository has so far.
        let is_known = |name: &String| {
            (known.contains(name) || (name == into && from.starts_with('/') && name.contains('/')))
                && name != Filter::NO_PROJECT
        };
        if let Some(name) = [from, into].into_iter().find(|name| !*undo && !is_known(name)) {
            return Err(Error::NotFound(format!(
                "no project is named {name:?}; `loom project` lists them"
            )));
        }
        if *undo || !is_one {
            self.store.append(vec![merge_record(merge, self.store.now())]).wait()?;
        }
        let (names, mut projects) = (self.names()?, self.list(caller)?);
        projects
            .projects
            .retain(|it| [from, into].iter().any(|name| names.main_name(name) == it.name));
        Ok(projects)
    }

    /// A project's entries, with all that was done in this clone of it. If that is more than was known,
    /// and `is_noted`, it may be recorded for every other reader.
    pub(crate) fn entries_of(
        &self,
        project: &str,
        checkout: Option<&Checkout>,
        readable: &Predicate,
        is_noted: bool,
    ) -> Result<Predicate> {
        let names = self.names()?;
        let mut entries = vec![names.entries_of(project)];
        let Some(checkout) = checkout else { return Ok(Predicate::Any(entries)) };
        let view = self.store.view().without_waiting()?;
        let (now, mut records) = (self.store.now(), Vec::new());
        let mut strays = Link::work_in(checkout, now)
            .and(readable.clone())
            .and(!entries[0].clone())
            .and(!Field::Project.is(Filter::NO_PROJECT));
        for _ in 0..FORMER_NAMES {
            let stray = view.entries(strays.clone(), Sort::LastArrived, 1)?.pop();
            let Some(from) = stray.and_then(|entry| entry.project) else { break };
            strays = strays.and(!Field::Project.is(&from));
            if !names.are_parted(&from, project) {
                let mut checkout = checkout.clone();
                checkout.former_names.retain(|former| former.name == from);
                let link = Link { from, into: project.to_owned(), checkout, made_utc: now };
                entries.push(link.entries());
                if is_noted && view.lacking == 0 && is_safe_to_share(&link, &names, &view)? {
                    records.push(link.record());
                }
            }
        }
        if !records.is_empty() {
            self.store.append_best_effort(records)?;
        }
        Ok(Predicate::Any(entries))
    }

    /// Does what a briefing does for a clone that may have a new name.
    pub(crate) fn follow_checkout(&self, caller: &Caller, arrival: CheckoutOf) -> Result<()> {
        caller.require_write("name a clone's project")?;
        let project =
            check_label("project", Some(arrival.project))?.map(|name| self.masking.text(name));
        let Some(project) =
            project.filter(|project| !self.ignores(Some(project)) && project != Filter::NO_PROJECT)
        else {
            return Ok(());
        };
        let checkout = self.check_checkout(Some(arrival.checkout))?;
        self.entries_of(&project, checkout.as_ref(), &caller.readable_of_any_user(), true).map(drop)
    }

    pub(crate) fn check_checkout(&self, checkout: Option<Checkout>) -> Result<Option<Checkout>> {
        let Some(mut checkout) = checkout else { return Ok(None) };
        // With tokens there may be several machines, on each of which a path is another folder.
        if self.store.projection::<TokenTable>().is_locked {
            checkout.former_names.retain(|former| !former.name.starts_with('/'));
        }
        checkout.former_names.truncate(FORMER_NAMES);
        Ok(check_label("checkout", Some(checkout.id))?
            .map(|id| Checkout { id: self.masking.text(id), ..checkout }))
    }
}

/// Whether the new name is this clone's alone so far, or another clone has made the same move.
fn is_safe_to_share(link: &Link, names: &ProjectNames, view: &View) -> Result<bool> {
    let mut others = Field::Project
        .among(names.names_of(&link.into))
        .and(!Field::Checkout.is(&link.checkout.id))
        .and(!Predicate::bookkeeping());
    // What names no clone may be this one's, from before entries did. A clone that had another remote is later than that.
    if !link.checkout.former_names.is_empty() {
        others = others.and(Field::HasCheckout.is("yes"));
    }
    let is_same_move = |(_, it): &(u64, Link)| (&it.from, &it.into) == (&link.from, &link.into);
    Ok(names.links().any(is_same_move) || view.seqs(others, 1, |_| true)?.is_empty())
}
