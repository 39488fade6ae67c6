//! Puts the features together over one store. Each is given only those that it uses.

use std::{sync::Arc, time::Duration};

use loom_schemas::{Behind, Hash, Status, WeaveReport};
use loom_store::{IndexError, OpenError, Projections, Store, StoreOptions};
use parking_lot::{Mutex, RwLock};
use tokio::task::JoinSet;

use crate::{
    Error, Result,
    access::{Access, Caller, TokenTable, Waiting},
    board::{BoardChanges, Boards},
    cost::Spending,
    entity_files::EntityFiles,
    entries::Entries,
    fleet::{FleetMonitor, FleetState},
    jobs::{Jobs, call},
    learning::Learner,
    ledger::{Ledger, LedgerFile},
    lens::{Histories, Inboxes, Lens},
    lessons::{LessonBook, Standings},
    masking::Masking,
    options::Options,
    program::Program,
    projects::{ProjectIndex, ProjectRecords},
    readers::Readers,
    report::Reports,
    room::{Room, Rooms},
    schedule::{Schedule, ScheduleState},
    search::{Searcher, Semantic},
    take_back::Retractor,
    telemetry::Telemetry,
    tokens::TokenAdmin,
    weave::{Backlog, Pending, Turns, Weave},
};

/// How often a little more of the log is compressed, and checked.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Makes a feature from the features that it shares, before the semicolon, and its own fields.
macro_rules! wire {
    ($feature:ident { $($shared:ident),*; $($own:tt)* }) => {
        $feature { $($shared: Arc::clone(&$shared),)* $($own)* }
    };
}

/// The state that features keep in the catalog. A new projection is one more line here.
fn projections() -> Projections {
    Projections::default()
        .with::<TokenTable>()
        .with::<ProjectRecords>()
        .with::<Backlog>()
        .with::<Standings>()
        .with::<Spending>()
        .with::<FleetState>()
        .with::<BoardChanges>()
        .with::<ScheduleState>()
        .with::<Rooms>()
        .with::<Inboxes>()
        .with::<Waiting>()
}

/// Everything that the server can be asked to do. HTTP and MCP call these and nothing below them, so a
/// rule that a feature makes holds on every path.
pub(crate) struct App {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) access: Arc<Access>,
    pub(crate) tokens: TokenAdmin,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) entries: Arc<Entries>,
    pub(crate) search: Arc<Searcher>,
    pub(crate) weave: Arc<Weave>,
    pub(crate) lessons: Arc<LessonBook>,
    pub(crate) learner: Arc<Learner>,
    pub(crate) fleet: Arc<FleetMonitor>,
    pub(crate) lens: Lens,
    pub(crate) boards: Boards,
    pub(crate) schedule: Schedule,
    pub(crate) room: Room,
    pub(crate) reports: Reports,
    pub(crate) telemetry: Telemetry,
    pub(crate) take_back: Arc<Retractor>,
    readers: Arc<Readers>,
    ledger: Arc<Ledger>,
    program: Program,
}

impl App {
    /// Opens the store, recovering it if need be. It waits on the disk.
    pub(crate) fn open(options: Arc<Options>, operator_key: Hash) -> Result<Self, OpenError> {
        let ledger = LedgerFile::at(&options.home);
        let store = Arc::new(Store::open(StoreOptions {
            home: &options.home,
            database: options.database.as_ref(),
            waits_for_database: options.waits_for_database,
            last_known: ledger.last_seq(),
            clock: options.clock.clone(),
            projections,
        })?);
        let start = |model| Semantic::start(&store, model, options.home.join("models"));
        let semantic = options.semantic.clone().map(start).transpose()?;
        let files = Arc::new(EntityFiles::at(options.entities_dir.clone()));
        let access = Arc::new(wire!(Access { store, files; operator_key }));
        let ledger = Arc::new(Ledger::new(store.clone(), ledger));
        let masking = Arc::new(wire!(Masking { store; masker: options.masker.clone() }));
        let readers = Arc::new(Readers::new(store.clone()));
        let names = Mutex::default();
        let projects = Arc::new(wire!(ProjectIndex { store, options, masking; names }));
        let entries =
            Arc::new(wire!(Entries { store, options, access, masking, projects, readers; }));
        let search = Arc::new(wire!(Searcher { store, entries, readers; semantic }));
        let woven_at = Mutex::new(options.weave.then(|| store.now()));
        let weave = Arc::new(
            wire!(Weave { store; turns: Turns::default(), appending: RwLock::default(), woven_at }),
        );
        let fleet = Arc::new(wire!(FleetMonitor {
            store, options, files, access, masking, readers, entries, weave;
            failing_channels: Mutex::default()
        }));
        let lessons = Arc::new(
            wire!(LessonBook { store, access, projects, readers; wordings: Mutex::default() }),
        );
        let take_back = Arc::new(
            wire!(Retractor { store, options, masking, projects, readers, weave, ledger; }),
        );
        Ok(Self {
            tokens: wire!(TokenAdmin { store, access, ledger; }),
            lens: wire!(Lens {
                store, access, masking, projects, readers, entries, search, fleet, lessons;
                histories: Histories::default()
            }),
            boards: wire!(Boards { store, projects, readers; }),
            schedule: wire!(Schedule { store, readers; }),
            room: wire!(Room { store, masking; }),
            reports: wire!(Reports { store, options, projects, readers, lessons; }),
            telemetry: Telemetry::default(),
            program: Program::running(),
            learner: Arc::new(wire!(Learner {
                store, access, masking, projects, lessons, take_back;
                progress: Mutex::default()
            })),
            take_back,
            lessons,
            store,
            options,
            access,
            projects,
            entries,
            search,
            weave,
            fleet,
            readers,
            ledger,
        })
    }

    /// The tasks end when the store stops.
    pub(crate) fn start_jobs(&self) -> JoinSet<()> {
        let mut jobs = Jobs { store: Arc::clone(&self.store), tasks: JoinSet::new() };
        jobs.spawn(
            jobs.repeat("compression", UPKEEP_INTERVAL, &self.store, |store| Ok(store.compact()?)),
        );
        jobs.spawn(jobs.repeat("checking the log", UPKEEP_INTERVAL, &self.store, |store| {
            Ok(store.check_some()?)
        }));
        self.take_back.schedule(&mut jobs);
        if self.options.weave {
            self.weave.schedule(&mut jobs);
            self.learner.schedule(&mut jobs);
        }
        self.fleet.schedule(&mut jobs);
        self.readers.schedule(&mut jobs);
        jobs.tasks
    }

    /// Returns once this server knows all that was acknowledged by now, tokens included.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.store.catch_up().await?;
        if !self.ledger.has_recovered() {
            call(&self.ledger, Ledger::recover).await?;
        }
        // A start refuses this too, but may have been without the database, or on another history.
        if !self.options.listen.ip().is_loopback() && self.access.is_open() {
            return Err(Error::Unavailable(
                "this loom has no token, and so is served only on loopback; make one with `loom token add NAME`".into(),
            ));
        }
        Ok(())
    }

    /// Catches up, and returns once no redacted text is left in this server's files.
    pub(crate) async fn get_ready(&self) -> Result<()> {
        self.catch_up().await?;
        self.store.wait_until_settled().await?;
        Ok(self.store.wait_for_purge().await?)
    }

    /// Weaves all that waits, and then learns from all that is new.
    pub(crate) fn weave_all(&self, caller: &Caller) -> Result<WeaveReport> {
        let report = self.weave.weave_all(caller)?;
        self.learner.catch_up().map(|()| report)
    }

    /// The counts leave out what the caller may not read.
    pub(crate) fn status(&self, caller: &Caller) -> Status {
        let embeddings = self.search.still_to_embed(caller);
        let semantic = self.search.semantic.as_ref().map(Semantic::problem);
        let state = self.store.state();
        let waiting = state.projection::<Backlog>().stretches().map(|(_, pending)| pending);
        let waiting = waiting.filter(|pending| caller.may_read_group(pending.group.as_ref()));
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            needs_restart: Some(self.program.is_replaced()),
            entries: caller.readable_count(&state.counts),
            semantic: semantic.map_or("off".into(), |problem| problem.unwrap_or("on".into())),
            head: state.head,
            last_take_back: state.visibility.last_take_back,
            behind: Behind { weave: waiting.map(Pending::len).sum(), embeddings },
            telemetry: self.telemetry.sources(caller),
        }
    }

    /// A weave, an expiry or a pass for lessons that is under way ends first.
    pub(crate) fn close(&self) -> Result<(), IndexError> {
        let _learning = self.learner.progress.lock();
        // A pass that takes its turn after this sees that the server is stopping.
        self.weave.turns.wait_until_idle();
        let _alone = self.weave.appending.write();
        // Neither is worth failing a stop for: the next start makes the ledger good.
        let _ = (self.readers.record(), self.ledger.update());
        self.store.close()
    }

    /// Returns once no request uses its files any more.
    pub(crate) async fn release(self: Arc<Self>) {
        let store = Arc::downgrade(&self.store);
        drop(self);
        while store.strong_count() > 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
