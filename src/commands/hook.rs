//! `loom hook`. Whatever goes wrong, it ends in time, with code 0.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::CommandFactory;
use loom_client::{
    Given, Json,
    hook::{Faults, Hook},
    runtime::Runtime,
};
use tokio::runtime::Builder;

use super::Context;
use crate::{
    cli::{self, Cli},
    exit::Exit,
    output,
};

/// How long a fault may take to be written down.
const LAST_WORDS: Duration = Duration::from_millis(50);

pub(crate) fn run(arguments: cli::Hook, given: Given) -> Exit {
    let (runtime, deadline) = (arguments.runtime, arguments.deadline.unsigned_abs());
    let limit = if arguments.catch_up { Duration::MAX } else { deadline };
    // The rest of the time is for the queue.
    let until = Instant::now() + deadline * 2 / 3;
    let home = given.clone();
    let faults = match within(limit, move || work(&arguments, given, until)) {
        Ok(Ok(faults)) => faults,
        Ok(Err(error)) => vec![format!("{error:#}")],
        Err(RecvTimeoutError::Timeout) => {
            vec![format!("it was stopped after {deadline:?}, waiting on its input or the disk")]
        }
        Err(RecvTimeoutError::Disconnected) => vec!["it crashed; please report this".into()],
    };
    note(home, Some(runtime), faults)
}

/// Whether a command line that cannot be parsed was meant for this command.
pub(crate) fn is_meant() -> bool {
    let cli = Cli::command();
    env::args_os()
        .skip(1)
        .find(|word| cli.find_subcommand(word).is_some())
        .is_some_and(|it| it == "hook")
}

pub(crate) fn misused(error: &clap::Error) -> Exit {
    let mut given = Given::default();
    given.home = env::args_os().skip_while(|word| word != "--home").nth(1).map(Into::into);
    let runtime = env::args_os().find_map(|word| word.to_str()?.parse().ok());
    let error = error.to_string();
    let problem = error.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    note(given, runtime, vec![format!("its command line is wrong: {problem}")])
}

/// Returns the faults.
fn work(arguments: &cli::Hook, given: Given, until: Instant) -> Result<Vec<String>> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let hook = hook(arguments.runtime, given).inspect_err(|error| {
        Hook::excuse(arguments.runtime, &input, &error.to_string()).map(|it| output::json(&it));
    })?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    if arguments.catch_up {
        return Ok(runtime.block_on(hook.catch_up(&input)).err().into_iter().collect());
    }
    let heard =
        runtime.block_on(hook.hear(&input, until.saturating_duration_since(Instant::now())));
    // A thread may still be looking up the server's name.
    runtime.shutdown_background();
    if let Some(answer) = &heard.answer {
        output::json(answer)?;
    }
    heard.backlog.as_ref().map(catch_up).transpose()?;
    Ok(heard.faults)
}

fn hook(runtime: Runtime, given: Given) -> Result<Hook> {
    let context = Context::new(given, false)?;
    let entity = context.settings.entity().cloned().unwrap_or_else(|| runtime.entity());
    let client = context.client_for(&entity)?;
    Ok(Hook::new(runtime, entity, client))
}

/// Leaves a backlog to a process for which the runtime does not wait.
fn catch_up(backlog: &Json) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg("--catch-up").process_group(0);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    child.stdin.map_or(Ok(()), |mut input| input.write_all(backlog.text().as_bytes()))
}

fn note(mut given: Given, runtime: Option<Runtime>, faults: Vec<String>) -> Exit {
    if !faults.is_empty() {
        // The other variables may be the very fault.
        let in_environment = env::var_os("LOOM_HOME").filter(|home| !home.is_empty());
        given.home = given.home.or(in_environment.map(Into::into));
        let _ = within(LAST_WORDS, move || {
            for fault in faults {
                given.home().iter().for_each(|home| Faults::at(home).note(runtime, &fault));
                output::warning(format_args!("loom hook: {fault}"));
            }
        });
    }
    Exit::Done
}

/// Work that overruns is left behind, and ends with the process.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RecvTimeoutError> {
    let (sender, receiver) = mpsc::channel();
    // If no thread can be started, the sender is dropped, as it is by a panic.
    let _ = thread::Builder::new().spawn(move || drop(sender.send(work())));
    receiver.recv_timeout(limit)
}
