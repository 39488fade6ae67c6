//! A question for another entity, and its answer. Each reaches its recipient through the lens.

use crate::{Entry, Name, NewEntry, Rejection, TurnId, event_type};

/// Either must fit in a lens's tick beside all else.
pub const TEXT_BYTES: usize = 2000;

/// A question. It has no project, so it reaches its recipient wherever that works.
pub fn question(from: &Name, to: &Name, text: &str) -> Result<NewEntry, Rejection> {
    if to.is_bookkeeper() {
        return Err(Rejection::invalid("to", "is the server's bookkeeping, not an entity"));
    }
    message(event_type::QUESTION, from, to, text)
}

/// The answer of the entity that was asked. Only those who may read the question may read it.
pub fn answer(from: &Name, question: &Entry, text: &str) -> Result<NewEntry, Rejection> {
    match recipient(question).filter(|_| question.event_type == event_type::QUESTION) {
        None => return Err(Rejection::invalid("answers", "that entry is no question")),
        Some(asked) if asked != *from => {
            let problem = format_args!("that question is for {asked}, and not for {from}");
            return Err(Rejection::invalid("answers", problem));
        }
        Some(_) => {}
    }
    let mut entry = message(event_type::ANSWER, from, &question.source, text)?;
    entry.refs.push(question.turn_id.clone());
    (entry.project, entry.group) = (question.project.clone(), question.group.clone());
    Ok(entry.with_user_id(question.user_id()))
}

/// Whom a question or an answer is for.
pub fn recipient(entry: &Entry) -> Option<Name> {
    let is_message = [event_type::QUESTION, event_type::ANSWER].contains(&&*entry.event_type);
    is_message.then(|| entry.context.get("to"))?
}

/// Whether an entry is the answer of the entity that was asked.
pub fn answers(entry: &Entry, question: &Entry) -> bool {
    entry.event_type == event_type::ANSWER
        && question.event_type == event_type::QUESTION
        && entry.refs.iter().any(|id| question.stands_for(id))
        && recipient(question).as_ref() == Some(&entry.source)
}

fn message(kind: &'static str, from: &Name, to: &Name, text: &str) -> Result<NewEntry, Rejection> {
    match text.trim() {
        "" => Err(Rejection::invalid("text", "is empty")),
        text if text.len() > TEXT_BYTES => Err(Rejection::invalid(
            "text",
            "is over 2,000 bytes; append the detail as an entry, and name its id",
        )),
        text => {
            let mut entry = NewEntry::new(from.clone(), text).with_event_type(Name::known(kind));
            entry.context.set("to", to);
            Ok(entry.with_turn_id(TurnId::generate()))
        }
    }
}
