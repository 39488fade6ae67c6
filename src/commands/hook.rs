//! `loom hook`. Whatever goes wrong, it ends in time, with code 0.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::CommandFactory;
use loom_client::Given;
use loom_runtimes::{
    Runtime,
    hook::{ErrorLog, Handover, Hook},
};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
};
use tokio::runtime::Builder;

use super::Context;
use crate::{
    cli::{self, Cli},
    exit::Exit,
};

/// How long a fault may take to be written down.
const LAST_WORDS: Duration = Duration::from_millis(50);
const LONGEST_RECORDING: Duration = Duration::from_mins(2);
const INPUT_BYTES: usize = 256 << 20;

pub(crate) fn run(arguments: cli::Hook, given: Given) -> Exit {
    let (runtime, deadline) = (arguments.runtime, arguments.deadline.unsigned_abs());
    let (began, is_detached) = (Instant::now(), arguments.catch_up || arguments.record);
    let input: Arc<[u8]> =
        match read_input(began + if is_detached { LONGEST_RECORDING } else { deadline }) {
            Ok(input) => input.into(),
            Err(error) => {
                return note(
                    given,
                    Some(runtime),
                    vec![format!("its input cannot be read: {error}")],
                );
            }
        };
    if env::var_os(loom_schemas::NO_CAPTURE_VARIABLE).is_some() {
        return Exit::Done;
    }
    let limit = match (arguments.catch_up, arguments.record) {
        (true, _) => Duration::MAX,
        (_, true) => LONGEST_RECORDING,
        _ => deadline,
    };
    // The rest of the time is for the queue.
    let until = began + deadline * 2 / 3;
    let (home, told, handover) = (given.clone(), Arc::clone(&input), Handover::default());
    let shared = handover.clone();
    let work = move || work(&arguments, given, &told, until, shared);
    let errors = match within(limit.saturating_sub(began.elapsed()), work) {
        Ok(Ok(errors)) => errors,
        Ok(Err(error)) => vec![format!("{error:#}")],
        Err(RecvTimeoutError::Timeout) => {
            let is_handed_over =
                !is_detached && handover.take() && detach("--record", &input).is_ok();
            let rest = if is_handed_over { "; another process stores its event" } else { "" };
            vec![format!("it was stopped after {limit:?}, on a busy machine or a slow disk{rest}")]
        }
        Err(RecvTimeoutError::Disconnected) => vec!["it crashed; please report this".into()],
    };
    note(home, Some(runtime), errors)
}

/// What has been sent is read even if a busy machine lets the time run out first.
fn read_input(until: Instant) -> io::Result<Vec<u8>> {
    let (stdin, mut input) = (io::stdin(), Vec::new());
    while input.len() <= INPUT_BYTES {
        let left = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
        if retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], left.as_ref()))? == 0 {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it did not end in time"));
        }
        input.reserve(64 << 10);
        if retry_on_intr(|| rustix::io::read(&stdin, spare_capacity(&mut input)))? == 0 {
            return Ok(input);
        }
    }
    Err(io::Error::other("it is over 256 MiB"))
}

/// Whether a command line that cannot be parsed was meant for this command.
pub(crate) fn is_meant() -> bool {
    let cli = Cli::command();
    env::args_os()
        .skip(1)
        .find(|word| cli.find_subcommand(word).is_some())
        .is_some_and(|word| word == "hook")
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
fn work(
    arguments: &cli::Hook,
    given: Given,
    input: &[u8],
    until: Instant,
    handover: Handover,
) -> Result<Vec<String>> {
    let hook = hook(arguments.runtime, given).inspect_err(|error| {
        Hook::offline_message(arguments.runtime, input, &error.to_string())
            .map(|answer| writeln!(io::stdout(), "{answer}"));
    })?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    if arguments.catch_up {
        return Ok(runtime.block_on(hook.catch_up(input)).err().into_iter().collect());
    }
    let outcome = if arguments.record {
        runtime.block_on(hook.record(input))
    } else {
        let wait_limit = until.saturating_duration_since(Instant::now());
        runtime.block_on(hook.with_handover(handover).handle(input, wait_limit))
    };
    // A thread may still be looking up the server's name.
    runtime.shutdown_background();
    if let Some(answer) = &outcome.answer {
        writeln!(io::stdout(), "{answer}")?;
    }
    outcome.backlog.map(|backlog| detach("--catch-up", backlog.text().as_bytes())).transpose()?;
    Ok(outcome.errors)
}

fn hook(runtime: Runtime, given: Given) -> Result<Hook> {
    let context = Context::new(given, false)?;
    let entity = context.settings.entity().cloned().unwrap_or_else(|| runtime.entity());
    let client = context.client_for(&entity)?;
    Ok(Hook::new(runtime, entity, client))
}

/// Leaves work to a process for which the runtime does not wait.
fn detach(flag: &str, input: &[u8]) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg(flag).process_group(0);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    child.stdin.map_or(Ok(()), |mut pipe| pipe.write_all(input))
}

fn note(mut given: Given, runtime: Option<Runtime>, errors: Vec<String>) -> Exit {
    if !errors.is_empty() {
        // The other variables may be the very fault.
        let in_environment = env::var_os("LOOM_HOME").filter(|home| !home.is_empty());
        given.home = given.home.or(in_environment.map(Into::into));
        let _ = within(LAST_WORDS, move || {
            for error in errors {
                given.home().iter().for_each(|home| ErrorLog::at(home).note(runtime, &error));
                warning!("loom hook: {error}");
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
