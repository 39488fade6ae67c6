//! The arguments of `loom project` and `loom report`.

use clap::{Args, Subcommand, ValueEnum};

use super::Filters;

#[derive(Args)]
pub(crate) struct Project {
    #[command(subcommand)]
    pub(crate) command: Option<ProjectCommand>,
}

#[derive(Subcommand)]
pub(crate) enum ProjectCommand {
    /// List the projects, with their other names and counts; the default
    List,
    /// Make two projects one. No entry is rewritten, and either name then stands for both
    Merge {
        /// The name that becomes another name of the second
        from: String,
        /// The name that the project is listed under
        into: String,
        /// Part them again
        #[arg(long)]
        undo: bool,
    },
}

#[derive(Args)]
pub(crate) struct Report {
    /// How to print it
    #[arg(long, default_value = "text")]
    pub(crate) format: ReportFormat,
    /// The same as --format markdown
    #[arg(long, conflicts_with = "format")]
    pub(crate) markdown: bool,
    /// The zone in which days are counted, such as Europe/Oslo [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(crate) time_zone: Option<String>,
    /// The most tasks to list for each project; JSON has the last 1,000 in all
    #[arg(long, default_value_t = 10, value_name = "N")]
    pub(crate) tasks: usize,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}
