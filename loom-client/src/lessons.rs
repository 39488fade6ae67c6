//! Lessons: listing, adding, confirming and forgetting them.

use loom_schemas::{
    FoundBy, Json, LearnRequest, Learned, LensReply, Lesson, LessonChange, LessonQuery, Lessons,
    Level, Name, NewEntry, Query, TurnId, event_type, text::RECALL_CLOSE,
};

use crate::{Client, Result, client::READ_TIMEOUT};

impl Client {
    /// Lists lessons.
    pub async fn lessons(&self, query: &LessonQuery) -> Result<Lessons> {
        if query.project.is_some() {
            self.check_query().await?;
        }
        self.get_json(&format!("/v1/lessons?{}", query.encode())).await
    }

    /// Adds a lesson past the queue: if the server is away, this fails.
    pub async fn learn(&self, request: &LearnRequest) -> Result<Learned> {
        let request = self.outgoing_lesson(request).await?;
        self.json(self.post("/v1/lessons", &request).timeout(READ_TIMEOUT)).await
    }

    /// Adds a lesson. If the server is away, the request is queued and this returns `None`.
    pub async fn learn_or_queue(&self, request: &LearnRequest) -> Result<Option<Learned>> {
        match self.learn(request).await {
            Err(error) if error.is_outage() && !request.dry_run => {
                let mut entry = carrier(&self.outgoing_lesson(request).await?);
                if request.found_by == FoundBy::Person {
                    self.vouch(&mut entry);
                }
                self.append(entry).await.map(|_| None)
            }
            learned => learned.map(Some),
        }
    }

    /// Confirms a lesson, or undoes that.
    pub async fn confirm(&self, change: &LessonChange) -> Result<Lesson> {
        self.json(self.post("/v1/lessons/confirm", change).timeout(READ_TIMEOUT)).await
    }

    /// Forgets a lesson, or undoes that.
    pub async fn forget(&self, change: &LessonChange) -> Result<Lesson> {
        self.json(self.post("/v1/lessons/forget", change).timeout(READ_TIMEOUT)).await
    }

    /// A request as it may leave this machine, if it may.
    async fn outgoing_lesson(&self, request: &LearnRequest) -> Result<LearnRequest> {
        if let Some(why) = self.screen(&[carrier(request)]).await?.into_iter().flatten().next() {
            return Err(why.into());
        }
        let mut request = request.clone();
        for words in std::iter::once(&mut request.text).chain(&mut request.quotes) {
            *words = self.outgoing(words);
        }
        if request.group.is_none() && request.replaces.is_empty() {
            request.group = self.capture().await?.group().map(Into::into);
        }
        Ok(request)
    }

    /// Adds a line to a lens's text for each file that a lesson names and this checkout lacks. The server has
    /// left room for those.
    pub(crate) fn note_missing_files(&self, project: Option<&str>, reply: &mut LensReply) {
        let mut files = reply
            .entries
            .iter()
            .chain(&reply.recalled)
            .flat_map(|item| item.names_files.iter().map(|file| (item.seq, file)))
            .peekable();
        let Some(repository) = files.peek().and_then(|_| self.repository(project)) else { return };
        let missing = files.filter(|(_, file)| !repository.root.join(file).exists());
        let notes: String = missing.map(|(seq, file)| Lesson::note_of_missing(seq, file)).collect();
        if let Some(start) = reply.text.strip_suffix(RECALL_CLOSE) {
            reply.text = [start, &notes, RECALL_CLOSE].concat();
        }
    }
}

/// The entry in which a request waits in the queue. Above level 0, it is neither woven nor expired.
fn carrier(request: &LearnRequest) -> NewEntry {
    let source = request.source.clone().unwrap_or(Name::known("operator"));
    NewEntry::new(source, "a request for a lesson")
        .with_turn_id(TurnId::generate())
        .with_event_type(Name::known(event_type::LESSON_REQUEST))
        .with_level(Level::THREAD)
        .with_project(request.project.clone())
        .with_group(request.group.clone())
        .with_user_id(request.user_id.clone())
        .with_raw(Json::of(request))
}
