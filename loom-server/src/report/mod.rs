//! What was done in a period, and what it cost.

mod totals;

use std::{cmp::Reverse, sync::Arc};

use jiff::{SignedDuration, Timestamp, fmt::temporal::DateTimeParser};
use loom_schemas::{
    Filter, Lesson, LessonKind, LessonQuery, Level, QueryError, Report, ReportQuery,
};
use loom_store::{Field, Predicate, Sort, Store, is_erased};

use self::totals::Reporter;
use crate::{
    Error, Result, access::Caller, cost::PriceTable, lessons::LessonBook, options::Options,
    projects::ProjectIndex, readers::Readers,
};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Reports {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) lessons: Arc<LessonBook>,
}

impl Reports {
    pub(crate) fn report(&self, caller: &Caller, query: &ReportQuery) -> Result<Report> {
        self.store.despite_damage(|| self.try_report(caller, query))
    }

    fn try_report(&self, caller: &Caller, query: &ReportQuery) -> Result<Report> {
        let zone_name = query.time_zone.clone().unwrap_or("UTC".into());
        let zone = DateTimeParser::new().parse_time_zone(&zone_name).map_err(|_| {
            QueryError::new(
                "time_zone",
                "is not known here; give a name such as Europe/Oslo, or an offset such as -05:00",
            )
        })?;
        if query.filter.history {
            return Err(Error::parameter(
                "history",
                "cannot be had in a report, which counts each thing once",
            ));
        }
        let (prices, names) = (PriceTable::load(&self.options.home)?, self.projects.names()?);
        let (view, mut filter) = (self.store.view(), query.filter.clone());
        let until = filter.until.take().unwrap_or_else(|| self.store.now());
        let since = *filter.since.get_or_insert(until.checked_sub(WEEK).unwrap_or(Timestamp::MIN));
        if since >= until {
            return Err(Error::parameter("since", "must be before until, and in the past"));
        }
        // An entry that is dated ahead counts from when it arrived.
        let arrived = self.store.last_arrived_before(view.head, until)?;
        // Sums that left end users' work out would be wrong.
        if filter.user_id.is_empty() && caller.is_operator() {
            filter.user_id.push(Filter::ANY_USER.into());
        }
        let wanted =
            (names.passing(&filter).and(caller.readable_for(&self.store, &filter.user_id)?))
                .and(!Predicate::Since(until).and(Predicate::After(arrived)))
                .and(Field::Level.among([Level::RAW, Level::THREAD]))
                .and(!Predicate::bookkeeping());
        let is_counted = |seq| !self.store.visibility().derived.live.contains(seq);
        let mut reporter = Reporter::new(&prices, &names, zone);
        for position in
            view.positions(&wanted.into(), Sort::OldestFirst, usize::MAX, |it| is_counted(it.seq))?
        {
            if self.store.stopping().is_cancelled() {
                return Err(Error::Unavailable("the server is stopping".into()));
            }
            match self.store.entry_once(position.seq)? {
                entry if is_erased(&entry) || !(since..until).contains(&entry.happened_utc()) => {}
                entry if entry.level == Level::RAW => reporter.add_entry(&entry),
                entry if entry.sources_expired => reporter.add_thread(&entry),
                _ => {}
            }
        }
        let (report, quoted) = reporter.finish(since..until, zone_name);
        self.readers.note(caller, view.head, self.store.places(&quoted)?);
        Ok(Report { lessons: self.lessons_told(caller, &filter.project)?, ..report })
    }

    fn lessons_told(&self, caller: &Caller, projects: &[String]) -> Result<Vec<Lesson>> {
        let query = LessonQuery::default().with_kind([LessonKind::Rule, LessonKind::Pitfall]);
        let names = self.projects.names()?;
        let is_asked =
            |own: &String| projects.iter().any(|it| it == "*" || names.main_name(it) == own);
        let mut lessons = self.lessons.list(caller, &query)?.lessons;
        lessons.retain(|it| {
            it.told > 0 && (projects.is_empty() || it.project.as_ref().is_none_or(is_asked))
        });
        lessons.sort_by_key(|it| Reverse((it.is_failing(), it.repeats, it.told)));
        Ok(lessons)
    }
}
