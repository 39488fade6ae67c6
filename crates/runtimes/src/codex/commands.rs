//! The results of Codex's calls.
//!
//! A command that outlasts its call is left running as a numbered process, and the model asks for more of
//! its output with calls of `write_stdin`. All of that is stored as the one call that started it.

use std::collections::HashMap;

use loom_schemas::{Json, Object, TurnId};

use crate::recorder::{Recorder, Started, payload};

pub(super) const POLLING_TOOL: &str = "write_stdin";

/// A call's result, without the head that Codex puts before it.
pub(super) struct Reply {
    pub(super) output: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Exited(i64),
    Running(i64),
    /// It tells of no process.
    Done {
        failed: bool,
    },
}

impl Reply {
    /// Codex has no flag for a failure, but a head of its own before the output, or in older versions a JSON
    /// wrapper, gives the exit code.
    pub(super) fn of(result: Option<&Json>) -> Self {
        const FAILURES: [&str; 4] = [
            "Script failed",
            "apply_patch verification failed",
            "exec_command failed",
            "failed in sandbox",
        ];
        let text = result.map(payload::text).unwrap_or_default();
        let wrapper = Json::parse(text.as_bytes()).ok().and_then(|json| json.to::<Object>());
        if let Some(wrapper) = wrapper
            && let Some(code) =
                wrapper.get::<Object>("metadata").and_then(|it| it.get::<i64>("exit_code"))
        {
            return Self {
                output: wrapper.get("output").unwrap_or(text),
                state: State::Done { failed: code != 0 },
            };
        }
        let done = State::Done { failed: FAILURES.iter().any(|mark| text.starts_with(mark)) };
        let Some((head, output)) =
            text.split_once("\nOutput:\n").filter(|parts| parts.0.contains("Wall time"))
        else {
            return Self { output: text, state: done };
        };
        let number =
            |mark| head.lines().find_map(|line| line.strip_prefix(mark)?.trim().parse().ok());
        let exited = number("Process exited with code ")
            .or_else(|| number("Exit code: "))
            .map(State::Exited);
        let running = number("Process running with session ID ").map(State::Running);
        Self { output: output.to_owned(), state: exited.or(running).unwrap_or(done) }
    }

    /// Its text after `earlier` output, and whether it failed. `None` if it does not say how a command ended.
    pub(super) fn ending(&self, earlier: &str) -> Option<(String, bool)> {
        match self.state {
            State::Exited(code) => Some(exited(code, &format!("{earlier}{}", self.output))),
            State::Done { failed: true } => Some((self.output.clone(), true)),
            State::Running(_) | State::Done { .. } => None,
        }
    }
}

pub(super) fn exited(code: i64, output: &str) -> (String, bool) {
    if code == 0 {
        (output.to_owned(), false)
    } else {
        (format!("Exit code {code}\n{output}"), true)
    }
}

struct Poll {
    process: i64,
    id: TurnId,
    /// Whether it sends Control-C, after which an exit code says nothing of the command.
    interrupts: bool,
}

#[derive(Default)]
pub(super) struct Processes {
    /// The call that started each, as it stood when it was last heard of.
    running: HashMap<i64, (String, Started)>,
    polls: HashMap<String, Poll>,
}

impl Processes {
    /// Takes a call of [`POLLING_TOOL`], if it is about a process of this session's.
    pub(super) fn poll(
        &mut self,
        key: &str,
        id: TurnId,
        input: &Json,
        recorder: &mut Recorder,
    ) -> bool {
        let input: Object = input.to().unwrap_or_default();
        let Some(process) =
            input.get("session_id").filter(|process| recorder.parser.processes.contains(process))
        else {
            return false;
        };
        if let Some((started_by, _)) = self.running.get(&process) {
            recorder.progress(started_by, "", Some(id.clone()));
        }
        let interrupts = input.get::<String>("chars").is_some_and(|chars| chars.contains('\u{3}'));
        self.polls.insert(key.to_owned(), Poll { process, id, interrupts });
        true
    }

    /// Takes the result of any call.
    pub(super) fn answer(&mut self, key: &str, reply: &Reply, recorder: &mut Recorder) {
        let poll = self.polls.remove(key);
        let key = match &poll {
            None => key.to_owned(),
            Some(Poll { process, id, .. }) => {
                let Some((key, started)) = self.running.remove(process) else { return };
                // It has outlasted its turn, and was recorded as it stood then.
                if !recorder.is_waiting_for(&key) {
                    recorder.restart(&key, started);
                    recorder.progress(&key, "", Some(id.clone()));
                }
                key
            }
        };
        if let State::Running(process) = reply.state {
            recorder.progress(&key, &reply.output, None);
            recorder.parser.processes.insert(process);
            self.running.extend(recorder.started(&key).map(|started| (process, (key, started))));
        } else if poll.is_some_and(|it| it.interrupts || matches!(reply.state, State::Done { .. }))
        {
            recorder.progress(&key, &reply.output, None);
            recorder.abandon(&key);
        } else {
            let (output, failed) = reply
                .ending(recorder.output_of(&key))
                .unwrap_or_else(|| (reply.output.clone(), false));
            recorder.finish(&key, output, failed);
        }
    }

    /// Says that the command of this call has ended. Returns whether it was interrupted.
    pub(super) fn end(&mut self, key: &str, recorder: &mut Recorder) -> bool {
        let mut ended = self.running.extract_if(|_, (started_by, _)| started_by == key);
        let Some((process, (_, started))) = ended.next() else { return false };
        if !recorder.is_waiting_for(key) {
            recorder.restart(key, started);
        }
        self.polls.values().any(|poll| poll.process == process && poll.interrupts)
    }
}
