//! The agent at a terminal.

use std::{io, pin::pin};

use anyhow::Result;
use loom_agent::{Agent, Error, Session};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::{signal::ctrl_c, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{report, screen::Screen, stopping_at};
use crate::{exit::Exit, output, signals::terminated};

const HELP: &str = "Type a task. Ctrl-C ends a turn, and Ctrl-D or /exit the session.";

/// Puts the terminal back, for when the program ends while a thread is still reading a line.
struct Modes(Option<Termios>);

impl Drop for Modes {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

pub(super) async fn converse(
    agent: &Agent,
    session: &mut Session,
    screen: &Screen,
) -> Result<Exit> {
    let _modes = Modes(tcgetattr(io::stdin()).ok());
    let mut editor = DefaultEditor::new()?;
    // The history is the entity's, and so follows it to any machine.
    for prompt in agent.past_prompts().await {
        editor.add_history_entry(loom_schemas::text::printable(&prompt))?;
    }
    output::note(HELP);
    let quit = CancellationToken::new();
    let conversation = async {
        loop {
            if session.is_unfinished() {
                note!("The last turn did not finish. An empty line goes on with it.");
            }
            let read = spawn_blocking(move || (editor.readline("> "), editor));
            let Some(read) = quit.run_until_cancelled(read).await else { return Ok(Exit::Done) };
            let line;
            (line, editor) = read?;
            let line = match line {
                Ok(line) if matches!(line.trim(), "/exit" | "/quit") => return Ok(Exit::Done),
                Ok(line) if line.trim() == "/help" => {
                    output::note(HELP);
                    continue;
                }
                Ok(line) if line.trim().is_empty() && !session.is_unfinished() => continue,
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(Exit::Done),
                Err(error) => return Err(error.into()),
            };
            editor.add_history_entry(&line)?;
            turn(session, &line, screen, quit.child_token()).await;
        }
    };
    stopping_at(terminated()?, &quit, pin!(conversation)).await
}

async fn turn(session: &mut Session, prompt: &str, screen: &Screen, stop: CancellationToken) {
    let interrupt = async {
        tokio::select! {
            Ok(()) = ctrl_c() => {}
            () = screen.interrupted() => {}
        }
    };
    let outcome = stopping_at(interrupt, &stop, session.turn(None, Some(prompt), &stop)).await;
    screen.end_line();
    match outcome {
        Ok(answer) if answer.trim().is_empty() => warning!("the model's answer is empty"),
        Ok(_) => {}
        Err(Error::Stopped) => note!("Interrupted."),
        Err(error) => drop(report(error)),
    }
}
