//! The arguments of decisions.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Subcommand};

use super::agent::{Model, dollars};

#[derive(Args)]
pub(crate) struct Decide {
    #[command(subcommand)]
    pub(crate) command: Option<DecideCommand>,
}

#[derive(Subcommand)]
pub(crate) enum DecideCommand {
    /// Count each question's proposed and settled answers; this is the default
    List,
    /// Run the default decision server
    Serve {
        /// The address to listen on
        #[arg(long, value_name = "ADDRESS", default_value = loom_decide::DEFAULT_ADDRESS)]
        listen: SocketAddr,
    },
    /// Propose an answer for each line of standard input
    Ask(Question),
    /// Store right answers from standard input, a JSON line with a text and an answer for each
    Label(Question),
    /// Have a model settle the proposals that wait
    Review {
        /// The most that this run may spend, in US dollars
        #[arg(long, value_name = "USD", value_parser = dollars)]
        budget: Option<f64>,
        #[command(flatten)]
        model: Box<Model>,
    },
    /// Train a candidate on what is settled, and promote it if it is better on every question
    Train {
        /// Only the question with this id; repeatable
        #[arg(long, value_name = "ID")]
        question: Vec<String>,
        /// A Python file that trains, in place of Loom's own
        #[arg(long, value_name = "FILE")]
        trainer: Option<PathBuf>,
        /// Keep the examples, the trainer and the candidate in this folder
        #[arg(long, value_name = "DIR")]
        export: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(crate) struct Question {
    /// What is asked of each item. With no --choice or --level, the answer is yes or no
    #[arg(value_name = "QUESTION", required_unless_present = "risk")]
    pub(crate) text: Option<String>,
    /// A possible answer, as 'label: meaning'; repeatable
    #[arg(long, value_name = "OPTION")]
    pub(crate) choice: Vec<String>,
    /// What a level of a score means, from 1 up; repeatable
    #[arg(long, value_name = "MEANING", conflicts_with = "choice")]
    pub(crate) level: Vec<String>,
    /// The question that each shell command gets: safe, changes or dangerous
    #[arg(long, conflicts_with_all = ["text", "choice", "level"])]
    pub(crate) risk: bool,
}
