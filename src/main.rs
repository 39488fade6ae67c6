//! The `loom` program: arguments, printing and wiring. The rules live in the libraries.

mod cli;
mod commands;
mod exit;
mod output;
#[cfg(test)]
mod reference;

use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Builder;

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    let cli = Cli::parse();
    // A client is done in milliseconds, and starting threads would be a fair part of that.
    let mut builder = match cli.command {
        Command::Serve(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let result = builder.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(commands::run(cli));
        // A thread may still be waiting on standard input.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| exit::report(&error)).into()
}
