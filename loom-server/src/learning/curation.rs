//! Confirms and forgets lessons, for the person whose they are or for an operator.

use loom_schemas::{Forgotten, FoundBy, Lesson, LessonChange, LessonState, TakeBack, TurnId};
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
                    return Ok((change.dry_run || draft.store(None)?).then_some(()));
                }
            };
            Err(Error::Invalid(refusal))
        })?;
        self.as_it_stands(caller, &change.turn_id)
    }

    /// To forget a lesson is to retract its entry, which tells those who were shown it, and brings back what it replaced.
    pub(crate) fn forget(&self, caller: &Caller, change: &LessonChange) -> Result<Forgotten> {
        let lesson = self.curated(caller, &change.turn_id, "forget")?;
        let reason = if change.undo {
            "The lesson holds again."
        } else {
            "A person has had this lesson forgotten."
        };
        // An earlier wording of the same lesson must not come back in its place.
        let all = self.lessons.read(&caller.readable_of_any_user())?;
        let mut ids = vec![lesson.entry.turn_id.clone()];
        let mut last = &lesson;
        while let Some(earlier) = all.iter().find(|it| last.restates(it)) {
            ids.push(earlier.entry.turn_id.clone());
            last = earlier;
        }
        let is_overruled = |it: &&Kept| {
            last.entry.supersedes.contains(&it.entry.turn_id)
                || (lesson.entry.supersedes.contains(&it.entry.turn_id)
                    && !ids.contains(&it.entry.turn_id))
        };
        let overruled =
            all.iter().filter(is_overruled).filter(|it| it.state != LessonState::Forgotten);
        let overruled = overruled
            .map(|it| self.as_it_stands(caller, &it.entry.turn_id))
            .collect::<Result<_>>()?;
        let mut request = TakeBack::default().with_turn_ids(ids).with_reason(reason.to_owned());
        (request.undo, request.dry_run) = (change.undo, change.dry_run);
        // Its entry may be under another entity of the same owner.
        let shown_to = self.take_back.retract(&Caller::server(), &request)?.shown_to;
        Ok(Forgotten { lesson: self.as_it_stands(caller, &change.turn_id)?, shown_to, overruled })
    }

    fn curated(&self, caller: &Caller, id: &TurnId, action: &str) -> Result<Kept> {
        let lesson =
            self.lessons.find(id, &self.lessons.read(&caller.readable_of_any_user())?)?.clone();
        self.lessons.require_curator(caller, &lesson, action).map(|()| lesson)
    }

    fn as_it_stands(&self, caller: &Caller, id: &TurnId) -> Result<Lesson> {
        let all = self.lessons.read(&caller.readable_of_any_user())?;
        self.lessons.describe(caller, self.lessons.find(id, &all)?, &all, &self.store.view())
    }
}
