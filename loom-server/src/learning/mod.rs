//! Finds lessons, and lets people correct them.
//!
//! | Module | Does |
//! |---|---|
//! | `pass` | Reads the entries that are new since the last pass, and hands each to a finder |
//! | `said` | Finds rules and decisions in prompts, and decisions in replies and commits |
//! | `done` | Finds how-tos and pitfalls in threads |
//! | `recent` | Remembers what has come up once, so that the second time is known |
//! | `request`, `evidence` | Takes a lesson from a person, or checks one that an agent or a model proposes |
//! | `curation` | Confirms and forgets |
//! | `draft` | Holds each new lesson against the others, and stores the changes together |
//!
//! # Invariants
//!
//! - A rule's words are whole sentences that a person typed, or else a person gave them to `learn`.
//! - Nothing but a person confirms a lesson, replaces a confirmed one, or makes one hold everywhere.
//! - A lesson has the project, the group and the end user of its evidence, and meets only others that do.
//! - A draft is stored only if no lesson has changed, and nothing was taken back, since it was begun. So several
//!   servers make each lesson once, and none quotes what has been erased.
//!
//! # Locks
//!
//! `Learner::progress` is held for one draft, so that this server's own drafts do not undo each other.

mod curation;
mod done;
mod draft;
mod evidence;
mod pass;
mod recent;
mod request;
mod said;

use std::{sync::Arc, time::Duration};

use loom_store::Store;
use parking_lot::Mutex;

pub(crate) use self::pass::Progress;
use crate::{
    access::Access, jobs::Jobs, lessons::LessonBook, masking::Masking, projects::ProjectIndex,
    take_back::Retractor,
};

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Learner {
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) lessons: Arc<LessonBook>,
    pub(crate) take_back: Arc<Retractor>,
    pub(crate) progress: Mutex<Progress>,
}

impl Learner {
    pub(crate) fn schedule(self: &Arc<Self>, jobs: &mut Jobs) {
        let work = jobs.repeat("learning", INTERVAL, self, Self::catch_up);
        jobs.spawn_as_leader("learning", "learning".into(), work, || ());
    }
}
