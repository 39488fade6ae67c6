//! `loom hook`. Whatever goes wrong, it ends in time, with code 0.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{
        Arc, OnceLock,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::CommandFactory;
use loom_client::{
    Given,
    hook::{Faults, Handover, Hook},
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
const LONGEST_RECORDING: Duration = Duration::from_mins(2);

/// How far the work has come, for when its time is up.
#[derive(Default)]
struct Progress {
    input: OnceLock<Vec<u8>>,
    handover: Handover,
}

pub(crate) fn run(arguments: cli::Hook, given: Given) -> Exit {
    let (runtime, deadline) = (arguments.runtime, arguments.deadline.unsigned_abs());
    let (is_detached, progress) =
        (arguments.catch_up || arguments.record, Arc::<Progress>::default());
    let limit = match (arguments.catch_up, arguments.record) {
        (true, _) => Duration::MAX,
        (_, true) => LONGEST_RECORDING,
        _ => deadline,
    };
    // The rest of the time is for the queue.
    let until = Instant::now() + deadline * 2 / 3;
    let (home, shared) = (given.clone(), Arc::clone(&progress));
    let faults = match within(limit, move || work(&arguments, given, until, &shared)) {
        Ok(Ok(faults)) => faults,
        Ok(Err(error)) => vec![format!("{error:#}")],
        Err(RecvTimeoutError::Timeout) => {
            let unstored =
                progress.input.get().filter(|_| !is_detached && progress.handover.take());
            let rest = match unstored.map(|input| detach("--record", input)) {
                Some(Ok(())) => "; a process in the background stores its event",
                _ => "",
            };
            vec![format!("it was stopped after {limit:?}, waiting on its input or the disk{rest}")]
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
fn work(
    arguments: &cli::Hook,
    given: Given,
    until: Instant,
    progress: &Progress,
) -> Result<Vec<String>> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let input = progress.input.get_or_init(|| input);
    let hook = hook(arguments.runtime, given).inspect_err(|error| {
        Hook::excuse(arguments.runtime, input, &error.to_string()).map(|it| output::json(&it));
    })?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    if arguments.catch_up {
        return Ok(runtime.block_on(hook.catch_up(input)).err().into_iter().collect());
    }
    let heard = if arguments.record {
        runtime.block_on(hook.record(input))
    } else {
        let patience = until.saturating_duration_since(Instant::now());
        runtime.block_on(hook.with_handover(progress.handover.clone()).hear(input, patience))
    };
    // A thread may still be looking up the server's name.
    runtime.shutdown_background();
    if let Some(answer) = &heard.answer {
        output::json(answer)?;
    }
    heard.backlog.map(|backlog| detach("--catch-up", backlog.text().as_bytes())).transpose()?;
    Ok(heard.faults)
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
