//! The command line. Its help texts are also the reference's.

#![allow(clippy::doc_markdown, reason = "the doc comments are plain-text help")]

mod agent;
mod contain;
mod decide;
mod fleet;
mod lessons;
mod projects;
mod runtimes;
mod schedule;
mod server;

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::{Args, Parser, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use jiff::{SignedDuration, Timestamp};
use loom_client::Given;
use loom_schemas::{Filter, Level, Name, TurnId, time};

pub(crate) use self::{
    agent::{
        Agent, Model, Plugin, PluginCommand, Room, RoomCommand, Swarm, Todo, TodoCommand, Verdict,
        Work,
    },
    contain::{Contain, Exec},
    decide::{Decide, DecideCommand, Question},
    fleet::{Answer, Ask, Drift, Entity, EntityAdd, Fleet, Heartbeat},
    lessons::{Curate, Dream, Learn, Lessons, LessonsCommand, Why},
    projects::{Project, ProjectCommand, Report, ReportFormat},
    runtimes::{
        Choice, Connect, Doctor, Hook, Import, Mcp, Pause, Setup, Uninstall, Upgrade, pattern,
    },
    schedule::{AddJob, Schedule, ScheduleCommand},
    server::{Backup, Restore, Serve, Token, Verify},
};
use crate::exit::Exit;

/// The shared memory of a fleet of AI agents
#[derive(Parser)]
#[command(name = "loom", version, after_help = after_help())]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) global: Global,
}

fn after_help() -> String {
    let codes: Vec<_> =
        Exit::table().map(|(code, meaning)| format!("  {code}  {meaning}")).collect();
    format!("Exit codes:\n{}", codes.join("\n"))
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Global {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// The server's address, or several with commas between [env: LOOM_URL] [default: http://127.0.0.1:7466]
    #[arg(long, global = true)]
    url: Option<String>,
    /// The token, or for login - to read it; the environment keeps it out of the process list [env: LOOM_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
    /// The calling entity [env: LOOM_ENTITY]
    #[arg(long, global = true, value_name = "NAME")]
    entity: Option<Name>,
    /// The folder for all of Loom's files [env: LOOM_HOME] [default: the user's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The folder of offline queues [env: LOOM_QUEUE_DIR] [default: queue in the home]
    #[arg(long, global = true, value_name = "DIR")]
    queue_dir: Option<PathBuf>,
    /// The certificate to trust for HTTPS: the server's own, or its authority's [env: LOOM_CA_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Leave credentials unmasked, on the server or in the queue [env: LOOM_NO_MASK]
    #[arg(long, global = true)]
    no_mask: bool,
    /// How long a write tries the server before it queues [env: LOOM_WRITE_DEADLINE] [default: 0.75s]
    #[arg(long, global = true, value_name = "TIME", value_parser = time::parse_duration)]
    write_deadline: Option<SignedDuration>,
}

impl From<Global> for Given {
    fn from(global: Global) -> Self {
        let mut given = Self::default();
        (given.url, given.token, given.entity) = (global.url, global.token, global.entity);
        (given.home, given.queue_dir) = (global.home, global.queue_dir);
        (given.ca_cert, given.no_mask) = (global.ca_cert, global.no_mask.then_some(true));
        given.write_deadline = global.write_deadline;
        given
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start the server as a service, connect your runtimes, and offer to import their history
    Setup(Setup),
    /// Replace a Loom that was installed from an archive with a newer one
    Upgrade(Upgrade),
    /// Disconnect your runtimes and remove the service. Your memory stays
    Uninstall(Uninstall),
    /// Register Loom's MCP server and hooks with an agent runtime
    Connect(Connect),
    /// Check the server, the token, the queue and each runtime, and say what goes where
    Doctor(Doctor),
    /// Stop capturing work on this machine, until `loom pause --off`
    Pause(Pause),
    /// Add a confirmed lesson, by default a rule that every agent in this project is to follow
    Learn(Learn),
    /// List the lessons that are in force here, review them, or write them to a file
    Lessons(Lessons),
    /// Stand behind a lesson, so that it is told first and never replaced by itself
    Confirm(Curate),
    /// Remove a lesson, and tell those who were shown it
    Forget(Curate),
    /// Show the asks, reasons, failures and commits behind a file or a line, the newest first
    Why(Why),
    /// Have a model read the project's new threads, and propose lessons
    Dream(Dream),
    /// Run the server
    Serve(Serve),
    /// Write an entry, or queue it if the server is away
    Append(Append),
    /// List entries, the newest first
    Log(Log),
    /// Show one entry in full
    Show {
        /// The entry's id
        turn_id: TurnId,
    },
    /// Search the text of entries
    Search(Search),
    /// Say what the agents did and what it cost, by default in the last seven days
    Report(Report),
    /// List projects, or merge two
    Project(Project),
    /// Say how many entries there are, how many are still to weave, and the versions
    Status,
    /// Distil all new entries into threads and lessons
    Weave,
    /// Take one tick of an entity's lens: what it should know now
    Lens(Lens),
    /// Load an entity's anchor, or the last copy if the server is away
    Anchor(Anchor),
    /// Put a question to another entity, through its lens
    Ask(Ask),
    /// Answer a question that the lens has shown
    Answer(Answer),
    /// Show every entity with its alerts
    Fleet(Fleet),
    /// Start an entity's files, or look at them
    #[command(subcommand)]
    Entity(Entity),
    /// Say that an entity is alive, with this machine's queue and vitals, and learn what needs doing
    Heartbeat(Heartbeat),
    /// List drifts across entities, each with the reanchor that followed it
    Drift(Drift),
    /// Hide entries and what was built on them, and tell those who were shown them
    Retract(Retract),
    /// Hide entries and what was built on them, and erase their text from every file of the server, for good
    Redact(Redact),
    /// Run a command that can change files only under one folder
    Contain(Contain),
    /// Run a command under an entity's policy, and record it
    Exec(Exec),
    /// Run a coding agent in the working folder, with the loom as its memory
    Agent(Agent),
    /// Work through the board with several agents, and merge what a reviewer accepts
    Swarm(Swarm),
    /// Run a prompt or a command at set times, on one of your machines
    Schedule(Schedule),
    /// Show who holds and who waits for each shared model, and each machine's vitals
    Room(Room),
    /// Have a small model propose answers for many items, settle them, and train it
    Decide(Decide),
    /// List the agent's plugins, or settle one that it has written
    Plugin(Plugin),
    /// Look at a project's board of tasks, or change it
    Todo(Todo),
    /// Make, list or revoke tokens
    #[command(subcommand)]
    Token(Token),
    /// Look at the offline queue, or send it
    #[command(subcommand)]
    Queue(Queue),
    /// Save an address, and a token if one is given, for the entity that --entity names
    Login {
        /// The server's address
        #[arg(value_name = "URL")]
        address: String,
    },
    /// Serve the MCP tools on standard input and output
    Mcp(Mcp),
    /// What a connected runtime runs at each event. It always exits 0, within a second
    Hook(Hook),
    /// Write entries as JSON Lines, in their order of arrival; superseded ones too, retracted ones never
    Export(Filters),
    /// Store runtimes' sessions, Loom's own JSON, or a repository's commits or notes; safe to run again
    Import(Import),
    /// Copy the log and the entities' files to a new folder, while the server runs
    Backup(Backup),
    /// Check every byte of a stopped server's home, of a backup, or of the database
    Verify(Verify),
    /// Fill an empty home or database from a backup, a home or a database, keeping seq and the chain
    Restore(Restore),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Retract {
    /// Reverse the retraction of these entries
    #[arg(long)]
    pub(crate) undo: bool,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

#[derive(Args)]
pub(crate) struct Redact {
    /// Read a leaked string from standard input, and mask it in every entry and local queue line
    #[arg(long, value_name = "-")]
    pub(crate) text: Option<String>,
    /// Find what today's rules would have masked, show where it is, and mask it after asking
    #[arg(long, conflicts_with = "text")]
    pub(crate) secrets: bool,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

#[derive(Args)]
pub(crate) struct Selection {
    /// The entries, or threads; or give --session, --source, --project or --user, with any other filters
    #[arg(value_name = "TURN_ID")]
    pub(crate) turn_ids: Vec<TurnId>,
    /// Why; those who were shown the entries are told this
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Do not ask first, as for a thread, a project, secrets, or more than ten entries
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

#[derive(Args)]
pub(crate) struct Append {
    /// What happened; or - to read JSON entries from standard input, for which the options are defaults
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    /// The entity that it comes from [default: the calling entity]
    #[arg(long, value_name = "NAME")]
    pub(crate) source: Option<Name>,
    /// The kind of event [default: note]
    #[arg(long = "type", alias = "event-type", value_name = "TYPE")]
    pub(crate) event_type: Option<Name>,
    /// The session
    #[arg(long, alias = "session-id", value_name = "ID")]
    pub(crate) session: Option<String>,
    /// The repository or workstream, or - for none [default: the repository of the working folder]
    #[arg(long)]
    pub(crate) project: Option<String>,
    /// 0 event, 2 group knowledge, 3 fleet knowledge, 4 knowledge base [default: 0]
    #[arg(long)]
    pub(crate) level: Option<Level>,
    /// The group; required at level 2
    #[arg(long)]
    pub(crate) group: Option<String>,
    /// The end user that it belongs to
    #[arg(long, alias = "user-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) user: Option<String>,
    /// The discipline that this marks done, or says why not
    #[arg(long, value_name = "NAME")]
    pub(crate) discipline: Option<Name>,
    /// An id of your own, so that running the command again adds nothing
    #[arg(long, alias = "turn-id")]
    pub(crate) id: Option<TurnId>,
    /// An entry that this one is built on; repeatable
    #[arg(long = "ref", value_name = "ID")]
    pub(crate) refs: Vec<TurnId>,
    /// An entry that this one corrects; repeatable
    #[arg(long, value_name = "ID")]
    pub(crate) supersedes: Vec<TurnId>,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filters {
    /// Only this entity; repeatable
    #[arg(long, value_name = "NAME")]
    source: Vec<Name>,
    /// Only this kind of event; repeatable
    #[arg(long = "type", alias = "event-type", value_name = "TYPE")]
    event_type: Vec<Name>,
    /// Only this runtime; repeatable
    #[arg(long)]
    runtime: Vec<Name>,
    /// Only this session; repeatable
    #[arg(long, alias = "session-id", value_name = "ID")]
    session: Vec<String>,
    /// Only this project, or - for entries with none; repeatable
    #[arg(long)]
    project: Vec<String>,
    /// Only this git branch, in which * stands for any text; repeatable
    #[arg(long)]
    branch: Vec<String>,
    /// Only what changed this file or folder, here or from the repository's top; * stands for any text; repeatable
    #[arg(long, value_name = "PATH", value_parser = path_in_repository)]
    file: Vec<String>,
    /// Only this group; repeatable
    #[arg(long)]
    group: Vec<String>,
    /// Only this end user, whose entries are otherwise left out; - for none, * for all; repeatable
    #[arg(long, alias = "user-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    user: Vec<String>,
    /// Only this level; repeatable
    #[arg(long)]
    level: Vec<Level>,
    /// From this time on, or this age, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    since: Option<Timestamp>,
    /// Before this time or age
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    until: Option<Timestamp>,
    /// Include superseded and retracted entries
    #[arg(long)]
    history: bool,
}

impl From<Filters> for Filter {
    fn from(given: Filters) -> Self {
        let mut filter = Self::default();
        filter.source = given.source;
        filter.event_type = given.event_type;
        filter.runtime = given.runtime;
        filter.session_id = given.session;
        filter.project = given.project;
        filter.branch = given.branch;
        filter.file = given.file;
        filter.group = given.group;
        filter.user_id = given.user;
        filter.level = given.level;
        filter.since = given.since;
        filter.until = given.until;
        filter.history = given.history;
        filter
    }
}

#[derive(Args)]
pub(crate) struct Log {
    /// The most entries to list
    #[arg(long, short = 'n', default_value_t = 20, value_name = "N")]
    pub(crate) limit: usize,
    /// The order, by time [default: desc]
    #[arg(long, conflicts_with_all = ["follow", "after"])]
    pub(crate) order: Option<Direction>,
    /// List in order of arrival, after this seq
    #[arg(long, value_name = "SEQ")]
    pub(crate) after: Option<u64>,
    /// List this entry amid those before and after it in its session
    #[arg(long, value_name = "TURN_ID", conflicts_with_all = ["follow", "after", "order"])]
    pub(crate) around: Option<TurnId>,
    /// Keep printing entries as they arrive; with --json, one a line
    #[arg(long, short)]
    pub(crate) follow: bool,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Direction {
    Asc,
    Desc,
}

#[derive(Args)]
pub(crate) struct Search {
    /// Any text: a question, words, a path, an id, a pasted error
    #[arg(required = true)]
    pub(crate) query: Vec<String>,
    /// Say why each hit ranks as it does
    #[arg(long)]
    pub(crate) explain: bool,
    /// The most hits to list
    #[arg(long, short = 'n', default_value_t = 10, value_name = "N")]
    pub(crate) limit: usize,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

#[derive(Args)]
pub(crate) struct Anchor {
    /// The entity [default: the calling entity]
    pub(crate) name: Option<Name>,
    /// The session, which keeps the anchor that it first loaded
    #[arg(long, alias = "session-id", value_name = "ID")]
    pub(crate) session: Option<String>,
}

#[derive(Args)]
pub(crate) struct Lens {
    /// The entity [default: the calling entity]
    pub(crate) name: Option<Name>,
    /// The session: its first tick is a briefing, and later ones give what is new. Without one, a briefing
    #[arg(long, alias = "session-id", value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Draw on this project, and on no other that the lens does not watch
    #[arg(long)]
    pub(crate) project: Option<String>,
    /// Draw on this end user's entries too
    #[arg(long, alias = "user-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) user: Option<String>,
    /// Text to be relevant to
    #[arg(long, value_name = "TEXT")]
    pub(crate) focus: Option<String>,
    /// Show only what this prompt recalls
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Show only how this error was got round before
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) error: Option<String>,
    /// Show only what was decided about this file, given from the project's top folder
    #[arg(long, value_name = "PATH")]
    pub(crate) file: Option<String>,
    /// The most tokens to take, at three bytes each [default: the lens's own]
    #[arg(long, alias = "budget-tokens", value_name = "TOKENS")]
    pub(crate) budget: Option<usize>,
    /// Look without marking anything as shown
    #[arg(long)]
    pub(crate) peek: bool,
    /// Also say why each entry is shown, why in that order, and why more was not recalled
    #[arg(long)]
    pub(crate) explain: bool,
    /// Take no tick: say what the last N showed, and why [default: 1]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1")]
    #[arg(conflicts_with_all = ["focus", "prompt", "error", "file", "budget", "peek"])]
    pub(crate) past: Option<usize>,
}

#[derive(Subcommand)]
pub(crate) enum Queue {
    /// Say what waits, what was set aside, and why
    Status(Named),
    /// Send what waits, now
    Flush {
        #[command(flatten)]
        named: Named,
        /// Keep running, and send whatever shell scripts append
        #[arg(long)]
        watch: bool,
    },
    /// Send the lines that were set aside again
    Retry(Named),
    /// The drainer that queueing starts. Its standard input is the lock that it holds.
    #[command(hide = true)]
    Drain { name: Name },
}

#[derive(Args)]
pub(crate) struct Named {
    /// One entity's queue [default: every queue]
    pub(crate) name: Option<Name>,
}

fn time_or_age(text: &str) -> Result<Timestamp, time::TimeError> {
    time::parse_time_or_age(text, Timestamp::now())
}

/// A path that is not here is taken as it is, since its file may be gone or on another machine.
fn path_in_repository(text: &str) -> io::Result<String> {
    let given = Path::new(text);
    if !given.is_absolute() && !given.exists() {
        return Ok(text.trim_start_matches("./").to_owned());
    }
    let path = given.canonicalize().or_else(|_| std::path::absolute(given))?;
    let whole = if path.is_dir() { path.join("*") } else { path };
    let within =
        whole.strip_prefix(loom_client::top_of(&whole)).ok().filter(|path| *path != Path::new(""));
    Ok(within.map_or(text.into(), Path::to_string_lossy).into_owned())
}
