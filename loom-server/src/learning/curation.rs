//! Confirms and forgets lessons, for the person whose they are or for an operator.

use loom_schemas::{FoundBy, Lesson, LessonChange, LessonState, TakeBack, TurnId};
use loom_store::until_current;

use super::{Learner, draft::Draft};
use crate::{
    Error, Result,
    access::Caller,
    lessons::{Kept, What},
};

impl Learner {
    pub(crate) fn confirm(&self, caller: &Caller, change: &LessonChange) -> Result<Lesson> {
        let _alone = self.progress.lock();
        until_current(|| {
            let mut draft = Draft::begin(self)?;
            let lesson = self.curated(caller, &change.turn_id, "confirm")?;
            let id = TurnId::short(lesson.seq());
            let refusal = match lesson.state {
                LessonState::Forgotten => {
                    format!("{id} is forgotten; `loom forget --undo {id}` brings it back")
                }
                LessonState::Replaced => {
                    format!("{id} has been replaced; forget the lesson that replaced it")
                }
                _ if change.undo && lesson.standing.found_by == FoundBy::Person => {
                    format!(
                        "{id} was written by a person, and so is confirmed; `loom forget {id}` removes it"
                    )
                }
                _ => {
                    let confirmed = What::Confirmed { by_operator: caller.is_operator() };
                    draft.change(&lesson, if change.undo { What::Unconfirmed } else { confirmed });
                    if lesson.state == LessonState::Suggested && !change.undo {
                        draft.mark_conflicts(&lesson);
                    }
                    return Ok(draft.store(None)?.then_some(()));
                }
            };
            Err(Error::Invalid(refusal))
        })?;
        self.as_it_stands(caller, &change.turn_id)
    }

    /// To forget a lesson is to retract its entry, which tells those who were shown it, and brings back what it replaced.
    pub(crate) fn forget(&self, caller: &Caller, change: &LessonChange) -> Result<Lesson> {
        let lesson = self.curated(caller, &change.turn_id, "forget")?;
        let reason = if change.undo {
            "The lesson holds again."
        } else {
            "A person has had this lesson forgotten."
        };
        // An earlier wording of the same lesson must not come back in its place.
        let all = self.lessons.read(&caller.readable())?;
        let mut ids = vec![lesson.entry.turn_id.clone()];
        let mut last = &lesson;
        while let Some(earlier) = all.iter().find(|it| last.restates(it)) {
            ids.push(earlier.entry.turn_id.clone());
            last = earlier;
        }
        let mut request = TakeBack::default().with_turn_ids(ids).with_reason(reason.to_owned());
        request.undo = change.undo;
        // Its entry may be under another entity of the same owner.
        self.take_back.retract(&Caller::server(), &request)?;
        self.as_it_stands(caller, &change.turn_id)
    }

    pub(super) fn require_curator(
        &self,
        caller: &Caller,
        lesson: &Kept,
        action: &str,
    ) -> Result<()> {
        caller.require_write(&format!("{action} a lesson"))?;
        let id = TurnId::short(lesson.seq());
        if lesson.standing.by_operator && !caller.is_operator() {
            Err(Error::Forbidden(format!(
                "an operator has confirmed {id}, and only an operator may {action} it"
            )))
        } else if self.access.is_owner_of(caller, &lesson.entry.source) {
            Ok(())
        } else {
            Err(Error::Forbidden(format!(
                "{id} is another person's; only its owner or an operator may {action} it"
            )))
        }
    }

    fn curated(&self, caller: &Caller, id: &TurnId, action: &str) -> Result<Kept> {
        let lesson = self.lessons.find(id, &self.lessons.read(&caller.readable())?)?.clone();
        self.require_curator(caller, &lesson, action).map(|()| lesson)
    }

    fn as_it_stands(&self, caller: &Caller, id: &TurnId) -> Result<Lesson> {
        let all = self.lessons.read(&caller.readable())?;
        self.lessons.describe(caller, self.lessons.find(id, &all)?, &all, &self.store.view())
    }
}
