//! The state of the interface, and what each key and each event does to it.

use std::mem;

use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use futures_util::{future::LocalBoxFuture, stream::FuturesUnordered};
use loom_agent::{Agent, Error, Plugin, Session, SessionHandle};
use tokio::sync::oneshot;

use super::{
    editor::Editor,
    relay::Update,
    slash::{self, Effect},
    transcript::{Kind, Outcome, Transcript},
    work::{Ending, Errand, Work},
};
use crate::{commands::agent::advice_on, output::is_yes};

pub(super) enum State {
    Idle(Box<Session>),
    Busy(Work),
    /// Only while it goes from the one to the other.
    Changing,
}

/// What a yes is given to.
enum Subject {
    Call(oneshot::Sender<bool>),
    Plugin(Plugin),
}

pub(super) struct Question {
    subject: Subject,
    /// What the person was typing, which is no answer.
    draft: String,
}

pub(super) struct App {
    pub(super) agent: Agent,
    pub(super) state: State,
    pub(super) session: SessionHandle,
    pub(super) transcript: Transcript,
    pub(super) editor: Editor,
    pub(super) question: Option<Question>,
    /// Slash commands that wait for the loom.
    pub(super) inquiries: FuturesUnordered<LocalBoxFuture<'static, Result<String>>>,
    pub(super) is_leaving: bool,
}

impl App {
    pub(super) fn new(agent: Agent, session: Session, history: Vec<String>) -> Self {
        let (transcript, inquiries) = Default::default();
        let (handle, editor) = (session.handle(), Editor::new(history));
        let state = State::Idle(Box::new(session));
        let mut app = Self {
            agent,
            state,
            session: handle,
            transcript,
            editor,
            question: None,
            inquiries,
            is_leaving: false,
        };
        app.introduce_session();
        app
    }

    pub(super) fn is_unfinished(&self) -> bool {
        matches!(&self.state, State::Idle(session) if session.is_unfinished())
    }

    pub(super) fn update(&mut self, update: Update) {
        match update {
            Update::Add(kind, text) => self.transcript.add(kind, text),
            Update::Extend(kind, text) => self.transcript.extend(kind, &text),
            Update::Break => self.transcript.close(),
            Update::Call { id, summary } => self.transcript.add(Kind::Call(id), summary),
            Update::Result { id, output, failed, diff } => {
                self.transcript.conclude(id, Outcome { output, failed, diff });
            }
            // With the sender dropped, the answer is no.
            Update::Ask { .. } if matches!(&self.state, State::Busy(work) if work.stop.is_cancelled()) =>
                {}
            Update::Ask { action, command, answer } => {
                self.ask(
                    &format!("This needs your approval, as {action}:"),
                    &command,
                    Subject::Call(answer),
                );
            }
        }
    }

    pub(super) fn press(&mut self, key: KeyEvent) {
        let is_busy = matches!(self.state, State::Busy(_));
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Esc, _) | (KeyCode::Char('c'), true)
                if is_busy || self.question.is_some() =>
            {
                self.interrupt();
            }
            (KeyCode::Char('c'), true) => drop(self.editor.take()),
            (KeyCode::Char('d'), true) if self.editor.is_empty() => self.leave(),
            (KeyCode::Char('o'), true) => self.transcript.toggle_detail(),
            (KeyCode::PageUp, _) => self.transcript.scroll(-self.transcript.page()),
            (KeyCode::PageDown, _) => self.transcript.scroll(self.transcript.page()),
            (KeyCode::Tab, _) if let [name] = slash::completions(&self.editor.text())[..] => {
                self.editor.take();
                self.editor.insert(&format!("{name} "));
            }
            _ => {
                if let Some(text) = self.editor.press(key) {
                    self.submit(text.trim());
                }
            }
        }
    }

    pub(super) fn leave(&mut self) {
        self.interrupt();
        self.is_leaving = true;
    }

    /// Takes the session back from work that has ended.
    pub(super) fn finish(&mut self, session: Session, ending: &Result<Ending, Error>) {
        let waiting = self.session.take_waiting().join("\n\n");
        (self.session, self.state) = (session.handle(), State::Idle(Box::new(session)));
        self.transcript.close();
        match ending {
            Ok(Ending::Done(None)) => {}
            Ok(Ending::Done(Some(remark))) => self.transcript.add(Kind::Note, *remark),
            Ok(Ending::Switched) => {
                self.transcript = Transcript::default();
                self.introduce_session();
            }
            Err(Error::Stopped) => self.transcript.add(Kind::Note, "Interrupted."),
            Err(error) => self.transcript.add(Kind::Error, advice_on(error)),
        }
        // What was typed too late for the turn starts the next, unless the person should look first.
        if ending.is_ok() && !waiting.is_empty() && !self.is_leaving {
            self.prompt(&waiting);
        } else {
            self.give_back(&waiting);
        }
    }

    /// Starts a turn with the prompts that have come from the dashboard.
    pub(super) fn take_up_waiting(&mut self) {
        self.prompt(&self.session.take_waiting().join("\n\n"));
    }

    /// Takes a question back if the dashboard has answered it.
    pub(super) fn withdraw_if_answered(&mut self) {
        if matches!(&self.question, Some(Question { subject: Subject::Call(it), .. }) if it.is_closed())
        {
            self.answer(false);
        }
    }

    pub(super) fn tell(&mut self, said: Result<String>) {
        match said {
            Ok(text) => self.transcript.add(Kind::Listing, text),
            Err(error) => self.transcript.add(Kind::Error, format!("{error:#}")),
        }
    }

    fn introduce_session(&mut self) {
        let (id, entity, project) = (self.session.id(), self.agent.entity(), self.agent.project());
        self.transcript.add(
            Kind::Note,
            format!("Session {id} of {entity}, in {project}.\nType a task, or /help."),
        );
        if let State::Idle(session) = &self.state {
            session.retell();
        }
    }

    fn interrupt(&mut self) {
        self.answer(false);
        if let State::Busy(work) = &self.state {
            work.stop.cancel();
        }
    }

    fn submit(&mut self, text: &str) {
        // Nothing is approved until its end has been shown.
        if self.question.is_some()
            && self.transcript.is_scrolled()
            && (text.is_empty() || is_yes(text))
        {
            return self.transcript.scroll(self.transcript.page());
        }
        self.transcript.follow();
        if self.question.is_some() {
            self.answer(is_yes(text));
            // It may be the rest of a sentence that the question broke into.
            if !is_yes(text) && !["n", "no"].contains(&&*text.to_lowercase()) {
                self.editor.insert(text);
            }
            return;
        }
        if !text.is_empty() {
            self.editor.remember(text);
        }
        if slash::is_command(text) {
            self.transcript.add(Kind::Prompt, text);
            self.command(text);
        } else if !text.is_empty() || self.is_unfinished() {
            self.prompt(text);
        }
    }

    fn prompt(&mut self, text: &str) {
        if matches!(self.state, State::Busy(_)) {
            return self.session.steer(text);
        }
        if !text.is_empty() {
            self.transcript.add(Kind::Prompt, text);
        }
        self.start(Errand::Turn(text.into()));
    }

    fn command(&mut self, text: &str) {
        match slash::interpret(text, &self.agent, &self.session) {
            Ok(Effect::Say(text)) => self.tell(Ok(text)),
            Ok(Effect::Await(text)) => self.inquiries.push(text),
            Ok(Effect::Compact) => self.start(Errand::Compact),
            Ok(Effect::Switch(id)) => self.start(Errand::Switch(id)),
            Ok(Effect::Review(plugin)) => {
                let (lead, source) = (
                    format!("The agent could run this as the plugin {}:", plugin.name),
                    plugin.source.clone(),
                );
                self.ask(&lead, &source, Subject::Plugin(plugin));
            }
            Ok(Effect::Exit) => self.leave(),
            Err(error) => self.tell(Err(error)),
        }
    }

    fn start(&mut self, errand: Errand) {
        self.state = match mem::replace(&mut self.state, State::Changing) {
            State::Idle(session) => State::Busy(Work::start(errand, self.agent.clone(), *session)),
            busy => {
                self.transcript
                    .add(Kind::Error, "That must wait for the end of this turn. Esc ends it now.");
                busy
            }
        };
    }

    fn ask(&mut self, lead: &str, text: &str, subject: Subject) {
        // A yes that was being typed for one thing must not go to another.
        if self.question.is_some() {
            self.editor.take();
            self.answer(false);
        }
        self.transcript.add(Kind::Question, format!("{lead}\n\n{text}"));
        self.transcript.reveal_last();
        self.question = Some(Question { subject, draft: self.editor.take() });
    }

    fn answer(&mut self, is_yes: bool) {
        let Some(Question { subject, draft }) = self.question.take() else { return };
        self.transcript.withdraw_question();
        match subject {
            Subject::Call(answer) => drop(answer.send(is_yes)),
            Subject::Plugin(plugin) if is_yes => {
                let approved = self.agent.plugins().approve(&plugin);
                self.tell(
                    approved.map(|()| format!("{} is approved.", plugin.name)).map_err(Into::into),
                );
            }
            Subject::Plugin(plugin) => self.tell(Ok(format!("{} is still pending.", plugin.name))),
        }
        self.editor.take();
        self.editor.insert(&draft);
    }

    /// Puts text that was not sent before whatever is being typed.
    fn give_back(&mut self, text: &str) {
        if !text.is_empty() {
            let typed = self.editor.take();
            self.editor.insert([text, &typed].join("\n").trim_end());
        }
    }
}
