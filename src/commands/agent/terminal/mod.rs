//! The agent at a terminal.
//!
//! One loop waits for a key, an event of the agent's, or the end of the work that has the session. `app` changes
//! the state for each, and `view` draws it.

mod app;
mod editor;
mod footer;
mod markdown;
mod relay;
mod screen;
mod slash;
mod transcript;
mod view;
mod work;

use std::{
    env,
    future::pending,
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use crossterm::event::{Event, EventStream, KeyCode, KeyModifiers, MouseEventKind};
use futures_util::{FutureExt, StreamExt};
use loom_agent::{Agent, Session};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep, sleep_until},
};

use self::{
    app::{App, State},
    relay::Update,
    screen::Screen,
};
pub(super) use self::{relay::Relay, slash::is_command};
use crate::{output, signals::told_to_end};

/// A stream of words or of keys is drawn no more often than this.
const FRAME: Duration = Duration::from_millis(30);
/// How often the time and the footer are brought up to date during work.
const TICK: Duration = Duration::from_millis(500);
const WHEEL_ROWS: isize = 3;

/// Whether a person is at a terminal that can show the interface.
pub(super) fn is_available() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// Returns the session that was open last, whatever has become of the terminal.
pub(super) async fn converse(
    agent: &Agent,
    session: Session,
    updates: UnboundedReceiver<Update>,
) -> (Session, Result<()>) {
    // The history is the entity's, and so follows it to any machine.
    let mut app = App::new(agent.clone(), session, agent.past_prompts().await);
    let outcome = attend(&mut app, updates).await;
    // It went with the screen.
    let _ = app.transcript.last_reply().map(|reply| output::line(reply.trim()));
    app.leave();
    let session = match app.state {
        State::Idle(session) => *session,
        State::Busy(work) => work.future.await.0,
        State::Changing => unreachable!("no change is left half done"),
    };
    (session, outcome)
}

async fn attend(app: &mut App, mut updates: UnboundedReceiver<Update>) -> Result<()> {
    let mut told_to_end = pin!(told_to_end()?.fuse());
    let (mut screen, mut input) = (Screen::take()?, EventStream::new());
    let (mut next_frame, mut is_stale) = (Instant::now(), true);
    while !app.is_leaving {
        let is_busy = matches!(app.state, State::Busy(_));
        let session = app.session.clone();
        let work = async {
            if let State::Busy(work) = &mut app.state {
                (&mut work.future).await
            } else {
                pending().await
            }
        };
        tokio::select! {
            biased;
            () = sleep_until(next_frame), if is_stale => {
                screen.draw(|frame| view::render(app, frame))?;
                (next_frame, is_stale) = (Instant::now() + FRAME, false);
                continue;
            }
            () = &mut told_to_end => app.leave(),
            Some(update) = updates.recv() => app.update(update),
            event = input.next() => match event {
                Some(Ok(event)) => take(event, app, &mut screen)?,
                // The terminal has gone.
                _ => app.leave(),
            },
            Some(said) = app.inquiries.next() => app.tell(said),
            (ended, ending) = work => {
                while let Ok(update) = updates.try_recv() {
                    app.update(update);
                }
                app.finish(ended, &ending);
            }
            () = session.prompted(), if !is_busy => app.take_up_waiting(),
            () = sleep(TICK), if is_busy => {}
        }
        app.withdraw_if_answered();
        is_stale = true;
    }
    Ok(())
}

fn take(event: Event, app: &mut App, screen: &mut Screen) -> io::Result<()> {
    match event {
        Event::Key(key) if key.is_press() => match (key.code, key.modifiers) {
            (KeyCode::Char('l'), KeyModifiers::CONTROL) => screen.forget()?,
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => screen.suspend()?,
            _ => app.press(key),
        },
        Event::Paste(text) => app.editor.insert(&text),
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => {
            app.transcript.scroll(-WHEEL_ROWS);
        }
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => {
            app.transcript.scroll(WHEEL_ROWS);
        }
        _ => {}
    }
    Ok(())
}
