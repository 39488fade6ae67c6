//! Scheduled jobs: what one says, and the record of its runs.

mod when;

use derive_more::Display;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::when::When;
use crate::{Entry, Hash, Json, Name, TurnId, event_type, text::printable, time::format_exactly};

/// The runtime of all of a schedule's entries.
pub const RUNTIME: &str = "schedule";
/// A person must be able to read all of a prompt or a command before they approve it.
pub const TEXT_BYTES: usize = 16 << 10;
/// So many failures in a row are an alert.
const FAILURES: u32 = 3;

/// What a job does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobAction")]
pub enum Action {
    /// Has the agent do this.
    Prompt(String),
    /// Runs this line with bash.
    Command(String),
    /// Has the agent do the job's discipline.
    Discipline,
    /// Runs `loom weave`.
    Weave,
    /// Runs `loom dream`.
    Dream,
    /// Runs `loom decide review`.
    Review,
}

impl Action {
    /// Whether it can change files, and so is contained in its folder.
    pub fn is_contained(&self) -> bool {
        matches!(self, Self::Prompt(_) | Self::Command(_) | Self::Discipline)
    }

    fn uses_a_model(&self) -> bool {
        !matches!(self, Self::Command(_) | Self::Weave)
    }
}

/// An entry's `context.job`: all that decides what is run.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSpec {
    /// What people call it.
    pub name: Name,
    /// When it fires.
    pub when: When,
    /// What it does.
    pub action: Action,
    /// The folder that it runs in, as a whole path.
    pub folder: String,
    /// The discipline that it keeps up.
    pub discipline: Option<Name>,
    /// A row or an alias of the runner's routing table.
    pub model: Option<String>,
    /// The most that one run may spend, in US dollars.
    pub budget: Option<f64>,
    /// When a run is ended.
    pub timeout_seconds: u32,
}

impl JobSpec {
    /// That of an entry which adds a job.
    pub fn read(entry: &Entry) -> Option<Self> {
        (entry.event_type == event_type::JOB).then(|| entry.context.get("job"))?
    }

    /// Says which field is wrong, if one is. [`When::next_after`] checks the time.
    pub fn check(&self) -> Result<(), String> {
        let text = match &self.action {
            Action::Prompt(text) => Some(("prompt", text)),
            Action::Command(text) => Some(("command", text)),
            _ => None,
        };
        let model = self.model.as_ref().map(|model| ("model", model));
        for (field, text) in [text, model, Some(("folder", &self.folder))].into_iter().flatten() {
            let problem = match text {
                _ if text.trim().is_empty() => "is empty",
                _ if text.len() > TEXT_BYTES => "is over 16 KiB",
                _ if printable(text) != *text => "has control characters, which nobody could see",
                _ => continue,
            };
            return Err(format!("{field}: {problem}"));
        }
        let has_terms = self.budget.is_some() || self.model.is_some();
        let problem = match (&self.action, &self.discipline) {
            _ if !self.folder.starts_with('/') => "folder: give its whole path",
            _ if self.timeout_seconds == 0 => "timeout: give at least 1s",
            _ if self.budget.is_some_and(|it| it < 0.0) => "budget: give an amount such as 0.50",
            (action, _) if has_terms && !action.uses_a_model() => {
                "budget and model: this job uses no model"
            }
            (Action::Discipline, None) => "discipline: is missing",
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    /// What it does, in words.
    pub fn what(&self) -> String {
        match &self.action {
            Action::Prompt(text) => format!("prompt: {text}"),
            Action::Command(text) => format!("command: {text}"),
            Action::Discipline => "its discipline".into(),
            Action::Weave => "the weave".into(),
            Action::Dream => "the dream".into(),
            Action::Review => "the review of decisions".into(),
        }
    }
}

/// How a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    /// Its runner holds the job.
    Running,
    /// It ended well.
    Succeeded,
    /// It did not.
    Failed,
    /// How it ended is not known, as when its runner's lease has lapsed.
    Lost,
}

/// An entry's `context.run`. Each supersedes the job's last, so one entry says how a job stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "JobRun")]
pub struct Run {
    /// The job's entry.
    pub job: TurnId,
    /// Which of the job's records this is, from 1.
    pub step: u64,
    /// The firing that it is for.
    #[schemars(with = "String")]
    pub due_utc: Timestamp,
    /// The runner's machine.
    pub host: String,
    /// How it stands.
    pub state: RunState,
    /// How long the runner holds the job after this record, while it is running.
    pub lease_seconds: u32,
    /// How many runs in a row have failed or been lost.
    pub failures: u32,
}

impl Run {
    /// The id of a record. The loom keeps the first write of an id, so only one runner gets each step.
    pub fn id(job: &TurnId, step: u64) -> TurnId {
        TurnId::derive(&[RUNTIME, job, &step.to_string()])
    }

    /// `None` unless the entry has the id that its step had to win, or is the masked copy of one that had.
    pub fn read(entry: &Entry) -> Option<Self> {
        let run: Self =
            (entry.event_type == event_type::JOB_RUN).then(|| entry.context.get("run"))??;
        entry.stands_for(&Self::id(&run.job, run.step)).then_some(run)
    }
}

/// A job as it stands.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// Its entry.
    pub turn_id: TurnId,
    /// Who added it, and so whose policy and memory it runs with.
    pub entity: Name,
    /// Whether that was with their own token.
    pub verified: bool,
    /// Its project.
    pub project: Option<String>,
    /// What it says.
    pub spec: JobSpec,
    /// Why it can never fire, if it cannot.
    pub problem: Option<String>,
    /// The first firing that has not been had, if a runner may start it now. Its run stands for any later ones too.
    #[schemars(with = "Option<String>")]
    pub due_utc: Option<Timestamp>,
    /// The next firing that is still to come.
    #[schemars(with = "Option<String>")]
    pub next_utc: Option<Timestamp>,
    /// Its latest run.
    pub run: Option<Run>,
    /// That run's entry, whose `raw.output` is what it printed.
    pub run_id: Option<TurnId>,
    /// How many of the ids of its records are taken.
    pub steps: u64,
}

impl Job {
    /// What a person approves. It holds the entry's id, so that a job which is added again is a new one.
    pub fn digest(&self) -> Hash {
        let terms = Json::of(&(&self.turn_id, &self.entity, &self.project, &self.spec));
        Hash::of(&[terms.text().as_bytes()])
    }

    /// Whether it keeps failing, or has had its only firing with no success.
    pub fn is_failing(&self) -> bool {
        self.run.as_ref().is_some_and(|run| match self.spec.when {
            When::At(_) => matches!(run.state, RunState::Failed | RunState::Lost),
            _ => run.failures >= FAILURES,
        })
    }

    /// All that a person must read before they approve it.
    pub fn description(&self) -> String {
        let JobSpec { name, when, folder, discipline, model, budget, .. } = &self.spec;
        let trust = if self.verified { "verified" } else { "unverified" };
        let lines = [
            Some(format!("Job {name}, of {} ({trust})", self.entity)),
            Some(format!("when: {when}")),
            Some(format!("folder: {folder}")),
            Some(format!("timeout: {}", spelt(self.spec.timeout_seconds))),
            discipline.as_ref().map(|name| format!("discipline: {name}")),
            model.as_ref().map(|name| format!("model: {name}")),
            budget.map(|usd| format!("budget: {usd} US dollars a run")),
            (budget.is_none() && self.spec.action.uses_a_model()).then(|| "budget: none".into()),
            Some(self.spec.what()),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// When it runs next, in words.
    pub fn next_line(&self) -> String {
        let time = |time: Timestamp| time.strftime("%F %TZ").to_string();
        match (self.due_utc, self.next_utc) {
            _ if self.problem.is_some() => "never".into(),
            (Some(due), _) => format!("due since {}", time(due)),
            (None, Some(next)) => time(next),
            (None, None) => "never again".into(),
        }
    }

    /// How its latest run went, as in `failed on atlas, 3 in a row`.
    pub fn run_line(&self) -> String {
        match &self.run {
            None => "none yet".into(),
            Some(Run { state, host, failures: failures @ 2.., .. }) => {
                format!("{state} on {host}, {failures} failures in a row")
            }
            Some(Run { state, host, .. }) => format!("{state} on {host}"),
        }
    }
}

/// Every job at one moment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Jobs {
    /// In the order in which they were added.
    pub jobs: Vec<Job>,
    /// The server's time, by which jobs fire and leases lapse.
    #[schemars(with = "String")]
    pub now_utc: Timestamp,
}

fn spelt(seconds: u32) -> String {
    format_exactly(SignedDuration::from_secs(seconds.into()))
}
