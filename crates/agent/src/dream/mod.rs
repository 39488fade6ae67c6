//! The dream: an entity reads a project's new threads with a model, and proposes lessons.
//!
//! The threads go to the model in batches (`prompt`), beside the lessons that there are already. Each
//! proposal in its `reply` goes to the server by itself, which checks the quotations and decides how far to
//! trust it. So nothing here is trusted, and a bad proposal costs only itself. The `cursor` moves after each
//! batch, so a dream that is cut short goes on from there.

mod cursor;
mod prompt;
mod reader;
mod reply;

use loom_client::{
    Client, Entry, Error as LoomError, Filter, Learned, LessonQuery, ListQuery, Name,
};
use loom_schemas::{EntityConfig, LessonState, event_type, limits::BYTES_PER_TOKEN};
use serde::Serialize;

pub use self::reader::Source;
use self::{cursor::Cursor, prompt::Prompt, reader::Reader};
use crate::{Error, Result, transcript::estimate};

const THREADS_PER_PAGE: usize = 200;
/// Models read a longer text less well, whatever their window.
const BATCH_BYTES: usize = 48 << 10;

/// What to dream about, and with what.
#[derive(Clone, Debug)]
pub struct Options {
    /// The entity whose dream it is.
    pub entity: Name,
    /// The project.
    pub project: String,
    /// The model.
    pub source: Source,
    /// About the most tokens to send to it.
    pub max_tokens: u64,
    /// Ask the model, and keep nothing.
    pub dry_run: bool,
}

/// What a dream came to.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many threads it has read.
    pub threads: usize,
    /// About how many tokens it has sent.
    pub tokens: u64,
    /// The proposals that were kept, or that the loom had already.
    pub lessons: Vec<Learned>,
    /// Why each of the others was refused.
    pub refused: Vec<String>,
    /// Whether there are threads left for the next dream.
    pub is_unfinished: bool,
}

struct Dream<'a> {
    client: &'a Client,
    options: &'a Options,
    reader: Reader,
    anchor: Option<String>,
    /// Those whose threads the model may be sent.
    groups: Vec<String>,
    cursor: Cursor,
}

/// Dreams until the threads or the budget run out. `report` has what was done even if this fails.
pub async fn dream(client: &Client, options: &Options, report: &mut Report) -> Result<()> {
    let files = match client.entity(&options.entity).await {
        Err(LoomError::Refused { status: 404, .. }) => None,
        detail => Some(detail?.files),
    };
    let (anchor, config) = files.map(|files| (files.anchor, files.entity)).unwrap_or_default();
    let config =
        config.map(|file| EntityConfig::read(file.text().as_bytes()).0).unwrap_or_default();
    let reader = Reader::new(client, options, &config)?;
    let mut dream = Dream {
        client,
        options,
        anchor: anchor.map(|anchor| anchor.to().unwrap_or_else(|| anchor.text().to_owned())),
        // Only a routing table says which provider may have a group's work.
        groups: config
            .groups
            .filter(|_| matches!(options.source, Source::Routed { .. }))
            .unwrap_or_default(),
        reader,
        cursor: Cursor::load(client, options).await?,
    };
    report.is_unfinished = true;
    dream.run(report).await
}

impl Dream<'_> {
    async fn run(&mut self, report: &mut Report) -> Result<()> {
        loop {
            let filter = Filter::default()
                .with_project(&self.options.project)
                .with_event_type(event_type::THREAD);
            let query = ListQuery::newest(THREADS_PER_PAGE, filter).with_after(self.cursor.after);
            let mut threads = self.client.list(&query).await?.entries;
            let Some(last) = threads.last().cloned() else {
                report.is_unfinished = false;
                return Ok(());
            };
            threads.retain(|it| {
                it.is_derived() && it.group.as_ref().is_none_or(|group| self.groups.contains(group))
            });
            // A model that has read one group's work must word nothing for another.
            for mut rest in threads.chunk_by(|a, b| a.group == b.group) {
                while !rest.is_empty() {
                    let Some(read) = self.read_batch(rest, report).await? else { return Ok(()) };
                    rest = &rest[read..];
                }
            }
            self.cursor.pass(&last)?;
        }
    }

    /// Returns how many of the threads it has read, or `None` if the dream is to stop here.
    async fn read_batch(
        &mut self,
        threads: &[Entry],
        report: &mut Report,
    ) -> Result<Option<usize>> {
        let Options { entity, project, dry_run, max_tokens, .. } = self.options;
        let group = threads[0].group.as_ref();
        let states = [LessonState::Confirmed, LessonState::Active, LessonState::Suggested];
        let query = LessonQuery::default().with_project(project.clone()).with_state(states);
        let mut lessons = self.client.lessons(&query).await?.lessons;
        lessons.retain(|it| {
            it.project.is_some() && (it.group.is_none() || it.group.as_ref() == group)
        });

        let left = usize::try_from(max_tokens.saturating_sub(report.tokens)).unwrap_or(usize::MAX);
        let bytes = BATCH_BYTES.min(self.reader.room());
        let prompt = Prompt::of(
            self.anchor.as_deref(),
            &lessons,
            threads,
            bytes.min(left.saturating_mul(BYTES_PER_TOKEN)),
        );
        let Some(prompt) = prompt else {
            let is_too_small = report.tokens == 0;
            return if is_too_small {
                Err(Error::setting("one thread does not fit; raise --max-tokens or --window"))
            } else {
                Ok(None)
            };
        };
        let answer = match self.reader.ask(&prompt).await {
            Err(Error::Budget { .. }) if report.threads > 0 => return Ok(None),
            answer => answer?,
        };
        report.tokens += estimate(prompt.bytes());

        let proposals = reply::proposals(&answer);
        if proposals.is_empty() && !reply::is_nothing(&answer) {
            report.refused.push("the model's reply had no proposal that could be read".into());
            // The next dream tries these threads once more, and no poor batch holds up the rest for ever.
            if self.cursor.may_try_again()? {
                return Ok(None);
            }
        }
        for proposal in proposals {
            let request = proposal.map(|it| {
                it.with_project(project.clone())
                    .with_source(entity.clone())
                    .with_group(group.cloned())
                    .with_dry_run(*dry_run)
            });
            match request {
                Ok(request) => match self.client.learn(&request).await {
                    Ok(learned) => report.lessons.push(learned),
                    Err(LoomError::Refused { status: 400 | 404 | 413, detail, .. }) => {
                        report.refused.push(detail);
                    }
                    Err(error) => return Err(error.into()),
                },
                Err(problem) => report.refused.push(problem),
            }
        }
        report.threads += prompt.threads;
        self.cursor.pass(&threads[prompt.threads - 1])?;
        Ok(Some(prompt.threads))
    }
}
