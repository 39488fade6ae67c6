//! The arguments of scheduled jobs.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use jiff::SignedDuration;
use loom_schemas::Name;

use super::{
    agent::{dollars, lease},
    contain::period,
};

#[derive(Args)]
pub(crate) struct Schedule {
    #[command(subcommand)]
    pub(crate) command: Option<ScheduleCommand>,
}

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// List the jobs; this is the default
    List,
    /// Add a job. If a person does, it is approved for this machine
    Add(Box<AddJob>),
    /// Show a job in full, with the output of its last run
    Show {
        /// The job's name, or the start of its digest
        job: String,
    },
    /// Read a job, and let this machine's runner start it
    Approve {
        /// The job's name, or the start of its digest
        job: String,
        /// Do not ask, if the job still has this digest, which show prints
        #[arg(long, value_name = "HEX")]
        digest: Option<String>,
        /// Withdraw the approval
        #[arg(long, conflicts_with = "digest")]
        undo: bool,
    },
    /// Remove a job, and end any run of it
    Remove {
        /// The job's name, or the start of its digest
        job: String,
    },
    /// Keep running, and start the jobs that are approved here as they fall due
    Run {
        /// How long a claim on a job outlives this runner
        #[arg(long, value_name = "TIME", default_value = "2m", value_parser = lease)]
        lease: SignedDuration,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true)))]
#[command(group(ArgGroup::new("action")))]
pub(crate) struct AddJob {
    /// A name for it
    pub(crate) name: Name,
    /// At the times of a crontab's five fields, as in '30 2 * * MON-FRI'
    #[arg(long, group = "when", value_name = "FIELDS")]
    pub(crate) cron: Option<String>,
    /// At this interval from now on, as in 6h
    #[arg(long, group = "when", value_name = "TIME")]
    pub(crate) every: Option<String>,
    /// Once: at a time such as '2030-05-17 09:30', or after a wait such as 2h
    #[arg(long, group = "when", value_name = "TIME")]
    pub(crate) at: Option<String>,
    /// The time zone of --cron or --at [default: this machine's]
    #[arg(long, value_name = "NAME")]
    pub(crate) zone: Option<String>,
    /// Have the agent do this
    #[arg(long, short, group = "action", value_name = "TASK", allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Run this line with bash
    #[arg(long, group = "action", value_name = "LINE")]
    pub(crate) command: Option<String>,
    /// Run the weave
    #[arg(long, group = "action")]
    pub(crate) weave: bool,
    /// Run the dream, for the folder's project
    #[arg(long, group = "action")]
    pub(crate) dream: bool,
    /// Have a model settle the proposed decisions
    #[arg(long, group = "action")]
    pub(crate) review: bool,
    /// The discipline that it keeps up. With nothing else to do, the agent does that
    #[arg(long, value_name = "NAME", required_unless_present = "action")]
    pub(crate) discipline: Option<Name>,
    /// The folder that it runs in, and the only one that it may change
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) folder: PathBuf,
    /// A row or an alias of the runner's routing table [default: the entity's]
    #[arg(long, value_name = "ID")]
    pub(crate) model: Option<String>,
    /// The most that one run may spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) budget: Option<f64>,
    /// When a run is ended [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub(crate) timeout: Option<SignedDuration>,
}
