//! A Python process in the sandbox. `kernel.py` is its other half.

use std::{io, path::PathBuf, pin::pin, time::Duration};

use loom_contain::{
    Sandbox,
    job::{self, Coprocess, Ending},
};
use loom_exec::Request;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines, Take},
    process::{ChildStderr, ChildStdin, ChildStdout},
    time::{Instant, sleep_until, timeout},
};

use crate::tool::{Context, Failure, Output, ToolResult};

const SCRIPT: &str = include_str!("kernel.py");
/// No file in the workspace may stand in for a module that the kernel imports.
const START: &str =
    "import sys; sys.path = [it for it in sys.path if it]; exec(sys.argv.pop(), {})";
/// How long code has to heed an interrupt.
const GRACE: Duration = Duration::from_secs(2);
/// What was printed before a reply is in its pipe by then.
const LAST_OUTPUT: Duration = Duration::from_millis(10);
const REPLY_BYTES: u64 = 4 << 20;
const NOT_FOUND: Ending = Ending::Exited(127);

#[derive(Serialize)]
#[serde(tag = "run", rename_all = "lowercase")]
pub(crate) enum Work<'a> {
    Cell {
        code: &'a str,
    },
    /// Whether a plugin defines all that it must, without running it.
    Check {
        name: &'a str,
        source: &'a str,
    },
    Describe {
        name: &'a str,
        source: &'a str,
        with_schema: bool,
    },
    Plugin {
        name: &'a str,
        source: &'a str,
        arguments: &'a Map<String, Value>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Said {
    Admit { command: Vec<String>, dir: PathBuf },
    Done { failed: bool },
}

pub(crate) struct Kernel {
    process: Coprocess,
    requests: ChildStdin,
    replies: Lines<Take<BufReader<ChildStdout>>>,
    printed: ChildStderr,
    sandbox: Option<Sandbox>,
    /// Those on which it was admitted.
    terms: String,
}

/// Does some work in the kernel that `slot` holds, or else in a new one. The kernel is put back only if it
/// is still sound, so one whose caller gives up is killed.
pub(crate) async fn run(
    slot: &mut Option<Kernel>,
    work: &Work<'_>,
    limit: Duration,
    context: &Context,
) -> ToolResult {
    let session = &context.session;
    let request =
        session.request(["python3", "-u", "-c", START, SCRIPT].map(Into::into).into(), limit);
    let job = session.admit(request, "python3").await?;
    let (mut remarks, terms) = (session.unheard(job.notes()), job.terms());
    if slot.take_if(|kernel| kernel.terms != terms).is_some() {
        remarks.push(
            "the policy has changed, so Python was started anew, without its variables".into(),
        );
    }
    let mut kernel = if let Some(kernel) = slot.take() {
        kernel
    } else {
        let (process, sandbox) = job.into_process();
        let (process, requests, replies, printed) =
            Coprocess::start(process).map_err(not_started)?;
        let replies = BufReader::new(replies).take(REPLY_BYTES).lines();
        Kernel { process, requests, replies, printed, sandbox, terms }
    };
    let mut printed = job::Output::of_at_most(context.output_bytes());
    let done = kernel.converse(work, limit, context, &mut printed, &mut remarks).await;
    let ending = if done.is_none() { Some(kernel.process.ending().await) } else { None };
    let _ = timeout(LAST_OUTPUT, printed.read(&mut kernel.printed)).await;
    kernel.sandbox.as_ref().map(Sandbox::tidy);
    let printed = printed.into_text();
    remarks.extend(session.explain_denial(&printed).await);
    match ending {
        None => *slot = Some(kernel),
        Some(NOT_FOUND) => return Err(not_started(io::ErrorKind::NotFound.into())),
        Some(Ending::TimedOut) => {
            remarks.push("Python did not respond and was ended, with its variables".into());
        }
        Some(ending) => {
            remarks.push(format!("Python has ended ({ending}), and its variables are gone"));
        }
    }
    Ok(Output { failed: done != Some(false), ..Output::with_remarks(printed, remarks) })
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn not_started(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::NotFound => {
            "python3 is not on the PATH. Ask for Python 3.8 or later to be installed.".into()
        }
        _ => format!("Python cannot be started: {error}.").into(),
    }
}

impl Kernel {
    /// Whether the work failed. `None` if the kernel has ended, hangs or talks nonsense.
    async fn converse(
        &mut self,
        work: &Work<'_>,
        limit: Duration,
        context: &Context,
        printed: &mut job::Output,
        remarks: &mut Vec<String>,
    ) -> Option<bool> {
        let Self { process, requests, replies, printed: pipe, .. } = self;
        let mut reading = pin!(async {
            printed.read(pipe).await;
            std::future::pending().await
        });
        let (mut deadline, mut is_interrupted) = (Instant::now() + limit, false);
        timeout(limit, requests.write_all(format!("{}\n", json!(work)).as_bytes()))
            .await
            .ok()?
            .ok()?;
        loop {
            replies.get_mut().set_limit(REPLY_BYTES);
            let line = tokio::select! {
                line = replies.next_line() => Some(line.ok()??),
                () = sleep_until(deadline) => None,
                () = context.stop.cancelled(), if !is_interrupted => None,
                never = &mut reading => never,
            };
            match line.map(|line| serde_json::from_str(&line)).transpose().ok()? {
                Some(Said::Done { failed }) => return Some(failed),
                Some(Said::Admit { command, dir }) => {
                    let asked_at = Instant::now();
                    let admitted = if is_interrupted {
                        Err("interrupted".into())
                    } else {
                        admit(command, dir, context).await
                    };
                    let refusal = admitted.map(|notes| remarks.extend(notes)).err().map(|it| it.0);
                    // A person's time to think is not the code's.
                    deadline += asked_at.elapsed();
                    let answer = format!("{}\n", json!({"refusal": refusal}));
                    timeout(GRACE, requests.write_all(answer.as_bytes())).await.ok()?.ok()?;
                }
                None if is_interrupted => return None,
                None => {
                    if !context.stop.is_cancelled() {
                        remarks.push(format!(
                            "interrupted at its time limit of {} s",
                            limit.as_secs()
                        ));
                    }
                    process.interrupt();
                    (deadline, is_interrupted) = (Instant::now() + GRACE / 2, true);
                }
            }
        }
    }
}

/// Puts a program that the code is about to start through the checks that a command passes.
async fn admit(
    command: Vec<String>,
    dir: PathBuf,
    Context { session, .. }: &Context,
) -> Result<Vec<String>, Failure> {
    let shown = command
        .iter()
        .map(|word| loom_schemas::text::shell_word(word))
        .collect::<Vec<_>>()
        .join(" ");
    let request = session.request(command.into_iter().map(Into::into).collect(), GRACE);
    let job = session.admit(Request { dir: Some(dir), ..request }, &shown).await?;
    Ok(session.unheard(job.notes()))
}
