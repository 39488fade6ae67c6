//! Shows an agent's work.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use loom_agent::{Approval, Event, Frontend};
use loom_schemas::text::printable;
use rustix::termios::{QueueSelector, tcflush};
use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::{sync::Notify, task::spawn_blocking};

use crate::output;

pub(super) struct Screen {
    /// Whether a person is there, to read replies as they come and to be asked.
    is_attended: bool,
    is_in_line: AtomicBool,
    is_thinking: AtomicBool,
    interrupt: Notify,
}

impl Screen {
    pub(super) fn new(is_attended: bool) -> Self {
        Self {
            is_attended,
            is_in_line: false.into(),
            is_thinking: false.into(),
            interrupt: Notify::new(),
        }
    }

    /// Completes when a question is answered with Ctrl-C, which sends no signal.
    pub(super) async fn interrupted(&self) {
        self.interrupt.notified().await;
    }

    pub(super) fn end_line(&self) {
        self.is_thinking.store(false, Relaxed);
        if self.is_in_line.swap(false, Relaxed) {
            let _ = writeln!(io::stdout());
        }
    }
}

impl Frontend for Screen {
    fn show(&self, event: Event<'_>) {
        match event {
            Event::Text(text) if self.is_attended => {
                self.is_in_line.store(!text.ends_with('\n'), Relaxed);
                let mut out = io::stdout().lock();
                let _ = write!(out, "{}", printable(&text.replace('\r', "")))
                    .and_then(|()| out.flush());
            }
            Event::Thinking(_) if self.is_attended && !self.is_thinking.load(Relaxed) => {
                self.end_line();
                self.is_thinking.store(true, Relaxed);
                output::aside("thinking…");
            }
            Event::Text(_) | Event::Thinking(_) => {}
            _ => {
                self.end_line();
                match event {
                    Event::Remark(text) if !self.is_attended && !text.trim().is_empty() => {
                        output::note(text.trim());
                    }
                    Event::Call(call) => output::aside(format_args!("→ {call}")),
                    Event::CallFailed(why) => output::aside(format_args!("  failed: {why}")),
                    Event::Note(text) => output::note(text),
                    Event::Warning(text) => output::warning(text),
                    _ => {}
                }
            }
        }
    }

    fn approve<'a>(&'a self, action: String, command: &'a str) -> Approval<'a> {
        Box::pin(async move {
            if !self.is_attended {
                return None;
            }
            self.end_line();
            note!("This needs your approval, as {action}:\n\n{command}\n");
            // What was typed ahead is no answer to a question not yet seen.
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
            let answer =
                spawn_blocking(|| DefaultEditor::new()?.readline("Run it? [y/N] ")).await.ok()?;
            if matches!(answer, Err(ReadlineError::Interrupted)) {
                self.interrupt.notify_waiters();
            }
            Some(answer.is_ok_and(|answer| output::is_yes(&answer)))
        })
    }
}
