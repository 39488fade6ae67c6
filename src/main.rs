//! The `loom` program: arguments, printing and wiring. The rules live in the libraries.

#[macro_use]
mod output;

mod cli;
mod commands;
mod exit;
mod input;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(test)]
mod reference;
mod signals;

use std::{process::ExitCode, thread};

use clap::Parser;
use tokio::runtime::Builder;

use crate::{
    cli::{Cli, Command},
    commands::hook,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    loom_agent::become_helper_if_asked();
    let cli = match Cli::try_parse() {
        Ok(Cli { command: Command::Hook(arguments), global }) => {
            return hook::run(arguments, global.into()).into();
        }
        Ok(cli) => cli,
        // To a runtime, clap's exit code means that the user's prompt is to be blocked.
        Err(error) if error.use_stderr() && hook::is_meant() => {
            return hook::misused(&error).into();
        }
        Err(error) => error.exit(),
    };
    // A client is done in milliseconds, and starting threads would be a fair part of that.
    let mut builder = match cli.command {
        Command::Serve(_) => {
            #[cfg(target_os = "linux")]
            memory::limit_heap();
            server_runtime()
        }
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

/// Its threads only move bytes, and leave the work to others. Any that is idle is woken for nothing.
fn server_runtime() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(thread::available_parallelism().map_or(1, |it| it.get().div_ceil(2)));
    builder
}
