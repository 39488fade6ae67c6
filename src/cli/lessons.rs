//! The arguments of the commands about lessons.

use std::path::PathBuf;

use clap::{
    Args, Subcommand,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};
use loom_schemas::{LessonKind, LessonState, TurnId};

use super::{
    agent::{Model, dollars},
    path_in_repository,
};

#[derive(Args)]
pub(crate) struct InProject {
    /// The project [default: the working folder's]
    #[arg(long = "project", global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: Option<String>,
}

#[derive(Args)]
pub(crate) struct Learn {
    /// What every agent should know, in words that stand alone
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    /// What it is [default: that of the lesson that it replaces, or else rule]
    #[arg(long, value_parser = one_of(LessonKind::ALL))]
    pub(crate) kind: Option<LessonKind>,
    /// Make it hold in every project
    #[arg(long, conflicts_with = "name")]
    pub(crate) everywhere: bool,
    /// Tell it only at these files or folders, in which * stands for any text; repeatable
    #[arg(long, value_name = "GLOB", value_parser = path_in_repository)]
    pub(crate) path: Vec<String>,
    /// Tell it only on this git branch, in which * stands for any text
    #[arg(long)]
    pub(crate) branch: Option<String>,
    /// Let only this group read it
    #[arg(long)]
    pub(crate) group: Option<String>,
    /// Tell it only to a lens that names this end user
    #[arg(long, alias = "user-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) user: Option<String>,
    /// A lesson that it overrules; repeatable
    #[arg(long, value_name = "ID", value_parser = lesson_id)]
    pub(crate) replaces: Vec<TurnId>,
    #[command(flatten)]
    pub(crate) project: InProject,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Lessons {
    #[command(subcommand)]
    pub(crate) command: Option<LessonsCommand>,
    /// Only those in this state; repeatable [default: active and confirmed]
    #[arg(long, value_parser = one_of(LessonState::ALL), value_delimiter = ',')]
    pub(crate) state: Vec<LessonState>,
    /// Only those of this kind; repeatable
    #[arg(long, value_parser = one_of(LessonKind::ALL), value_delimiter = ',')]
    pub(crate) kind: Vec<LessonKind>,
    /// Also those for this end user; * for all
    #[arg(long, alias = "user-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) user: Option<String>,
    /// Keep the confirmed ones in a marked block of this file, such as AGENTS.md
    #[arg(long, value_name = "FILE", conflicts_with = "state")]
    pub(crate) write: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) project: InProject,
}

#[derive(Subcommand)]
pub(crate) enum LessonsCommand {
    /// Go through the lessons that do not work, those that may disagree, and the suggestions
    Review,
}

#[derive(Args)]
pub(crate) struct Curate {
    /// The lessons, by their ids or short ids
    #[arg(required = true, value_name = "ID", value_parser = lesson_id)]
    pub(crate) ids: Vec<TurnId>,
    /// Undo it instead
    #[arg(long)]
    pub(crate) undo: bool,
    #[command(flatten)]
    pub(crate) project: InProject,
}

#[derive(Args)]
pub(crate) struct Why {
    /// A file, or a line of it
    #[arg(value_name = "PATH[:LINE]")]
    pub(crate) place: String,
    /// The most tasks and commits to list
    #[arg(long, short = 'n', default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=500))]
    pub(crate) limit: u16,
    #[command(flatten)]
    pub(crate) project: InProject,
}

#[derive(Args)]
pub(crate) struct Dream {
    /// A program that answers its standard input, such as "claude -p", in place of a provider
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["model_name", "base_url", "budget"])]
    pub(crate) command: Option<String>,
    /// About the most tokens to send in this run
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    pub(crate) max_tokens: u64,
    /// The most that this run may spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) budget: Option<f64>,
    /// Ask the model and say what would be kept, but keep nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    #[command(flatten)]
    pub(crate) project: InProject,
    #[command(flatten)]
    pub(crate) model: Model,
}

fn one_of<T: ToString + Clone + Send + Sync + 'static>(
    all: [T; 5],
) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(all.clone().map(|it| &*it.to_string().leak()));
    names.try_map(move |name| {
        all.iter().find(|it| it.to_string() == name).cloned().ok_or("is not listed")
    })
}

/// PowerShell reads `@` as its own, so a short id may be given without.
fn lesson_id(text: &str) -> Result<TurnId, String> {
    text.parse()
        .map(TurnId::short)
        .or_else(|_| text.parse::<TurnId>().map_err(|problem| problem.to_string()))
}
