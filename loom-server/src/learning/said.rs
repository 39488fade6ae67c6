//! Finds the lessons in what was said: rules and decisions.

use loom_schemas::{
    Entry, Json, Lesson, LessonDetails,
    LessonKind::{Decision, Rule},
    LessonState::{Active, Suggested},
    LineKind, event_type,
    text::one_line,
};
use loom_store::{Field, Position, Sort};
use loom_weave::{
    lessons::{
        Instruction, Relation, Strength, Terms, decision_in, typed_decision, typed_sentences,
    },
    subject::is_trivial,
};

use super::{
    draft::{Draft, Finding},
    recent::Recent,
};
use crate::{Result, lessons::Sighting};

const SETTING_BYTES: usize = 120;
/// So many earlier prompts are passed over for one that says something.
const SETTINGS_TRIED: usize = 3;
const FILES: usize = 3;

/// A request about the way of working, which has been made once.
pub(super) struct Request {
    instruction: Instruction,
    terms: Terms,
    sighting: Sighting,
}

impl Request {
    pub(super) fn all_in(prompt: &Entry) -> impl Iterator<Item = Self> {
        let instructions = typed_text(prompt).map(|text| instructions_in(prompt, &text));
        let requests =
            instructions.into_iter().flatten().filter(|it| it.strength == Strength::Request);
        requests.map(|instruction| Self::of(instruction, prompt))
    }

    /// Whether it only comes again because a whole task was given once more.
    fn is_retried(&self, first: &Entry, prompt: &Entry) -> bool {
        let digest = |entry| typed_text(entry).map(|text| Lesson::digest_of(&text));
        digest(first) == digest(prompt)
            && digest(prompt) != Some(Lesson::digest_of(&self.instruction.text))
    }

    fn of(instruction: Instruction, prompt: &Entry) -> Self {
        Self { terms: Terms::of(&instruction.text), instruction, sighting: Sighting::of(prompt) }
    }
}

/// The whole of a prompt, if a person typed it to their own agent.
pub(super) fn typed_text(prompt: &Entry) -> Option<String> {
    let whole = || prompt.raw.as_ref().and_then(Json::to).or_else(|| prompt.content.clone());
    (prompt.by_person && prompt.user_id().is_none()).then(whole)?
}

fn instructions_in(prompt: &Entry, text: &str) -> Vec<Instruction> {
    Instruction::all_in(text, !prompt.refs.is_empty())
}

impl Draft<'_> {
    pub(super) fn read_prompt(&mut self, prompt: &Entry, recent: &mut Recent) -> Result<()> {
        let Some(text) = typed_text(prompt) else { return Ok(()) };
        let decision = typed_decision(&text);
        if let Some(decision) = decision {
            let details = self.details_of(decision, prompt)?;
            let finding =
                Finding::quoting(&[prompt], 0, (Decision, Active), decision.into(), &details, self);
            self.add(finding, Vec::new())?;
        }
        for (nth, instruction) in instructions_in(prompt, &text).into_iter().enumerate() {
            if Some(&*instruction.text) != decision || instruction.strength == Strength::Plain {
                self.read_instruction(Request::of(instruction, prompt), nth, prompt, recent)?;
            }
        }
        self.count_repeats(prompt, &text);
        Ok(())
    }

    fn read_instruction(
        &mut self,
        said: Request,
        nth: usize,
        prompt: &Entry,
        recent: &mut Recent,
    ) -> Result<()> {
        let scope = self.scope_of(prompt);
        let known = self.lessons(&scope, Rule).find(|rule| {
            rule.terms.is_like(&said.terms)
                && !matches!(said.terms.relation_to(&rule.terms), Relation::Reverses)
                && self.have_one_owner(&rule.entry, prompt)
        });
        let first = known.and_then(|it| it.standing.sightings.first());
        let first = first.map(|it| self.learner.store.entry(it.seq)).transpose()?;
        match (said.instruction.strength, known.cloned(), first) {
            (Strength::Plain, ..) => self.add_rule(&said.instruction, nth, &[prompt], true),
            (Strength::Unsafe, Some(_), _) => Ok(()),
            (.., Some(first)) if said.is_retried(&first, prompt) => Ok(()),
            // What is worded as a rule, and said again in another session, is one.
            (Strength::Likely, Some(known), Some(first))
                if known.state == Suggested
                    && said.terms.relation_to(&known.terms) == Relation::Repeats
                    && known.standing.is_new(said.sighting) =>
            {
                self.add_rule(&said.instruction, nth, &[prompt, &first], true)
            }
            (_, Some(known), _) => {
                self.sight(&known, said.sighting);
                Ok(())
            }
            (Strength::Likely | Strength::Unsafe, None, _) => {
                self.add_rule(&said.instruction, nth, &[prompt], false)
            }
            (Strength::Request, None, _) => self.read_request_again(said, nth, prompt, recent),
        }
    }

    fn read_request_again(
        &mut self,
        said: Request,
        nth: usize,
        prompt: &Entry,
        recent: &mut Recent,
    ) -> Result<()> {
        let is_same = |earlier: &&Request| {
            earlier.terms.is_like(&said.terms)
                && earlier.sighting.is_apart_from(said.sighting)
                && self.view.is_current(earlier.sighting.seq)
        };
        if let Some(earlier) = recent.requests.iter().find(is_same) {
            let first = self.learner.store.entry(earlier.sighting.seq)?;
            if self.have_one_owner(&first, prompt) && !said.is_retried(&first, prompt) {
                // The shorter has less of its own task in it.
                return if earlier.instruction.text.len() < said.instruction.text.len() {
                    self.add_rule(&earlier.instruction, nth, &[&first, prompt], false)
                } else {
                    self.add_rule(&said.instruction, nth, &[prompt, &first], false)
                };
            }
        }
        recent.note_request(said);
        Ok(())
    }

    fn add_rule(
        &mut self,
        rule: &Instruction,
        nth: usize,
        prompts: &[&Entry],
        is_active: bool,
    ) -> Result<()> {
        let setting = self.setting_of(rule, prompts[0])?;
        let details = LessonDetails {
            said_after: said(setting.as_ref()),
            ..self.details_of(&rule.text, prompts[0])?
        };
        let evidence: Vec<_> = prompts.iter().copied().chain(&setting).collect();
        let state = if is_active { Active } else { Suggested };
        let finding =
            Finding::quoting(&evidence, nth, (Rule, state), rule.text.clone(), &details, self);
        self.add(finding, Vec::new()).map(drop)
    }

    /// A person who has to say a rule again may do so in any form.
    fn count_repeats(&mut self, prompt: &Entry, text: &str) {
        let scope = self.scope_of(prompt);
        let rules: Vec<_> =
            self.lessons(&scope, Rule).filter(|rule| rule.state.is_in_force()).collect();
        let sentences = if rules.is_empty() { Vec::new() } else { typed_sentences(text) };
        let said: Vec<_> =
            sentences.into_iter().filter(|it| !it.ends_with('?')).map(Terms::of).collect();
        let is_repeated = |rule: &Terms| {
            said.iter().any(|it| {
                2 * it.shared_with(rule) >= rule.len() && it.relation_to(rule) == Relation::Repeats
            })
        };
        let repeated = rules
            .into_iter()
            .filter(|it| is_repeated(&it.terms) && self.have_one_owner(&it.entry, prompt));
        for rule in repeated.cloned().collect::<Vec<_>>() {
            self.sight(&rule, Sighting::of(prompt));
        }
    }

    /// The person's prompt that an instruction answers, if it needs one.
    pub(super) fn setting_of(
        &self,
        instruction: &Instruction,
        prompt: &Entry,
    ) -> Result<Option<Entry>> {
        if !instruction.needs_setting {
            return Ok(None);
        }
        let prompts = (Field::Session.among(&prompt.session_id))
            .and(Field::Source.is(&prompt.source))
            .and(Field::EventType.is(event_type::PROMPT));
        let is_earlier = |position| position < Position::of(prompt);
        for position in
            self.view.positions(&prompts.into(), Sort::NewestFirst, SETTINGS_TRIED, is_earlier)?
        {
            let earlier = self.learner.store.entry(position.seq)?;
            if self.scope_of(&earlier) == self.scope_of(prompt) && said(Some(&earlier)).is_some() {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    /// With the files that a text names, as far as the project's work has changed them.
    pub(super) fn details_of(&self, text: &str, evidence: &Entry) -> Result<LessonDetails> {
        let words = text.split(|c: char| c.is_whitespace() || "`'\",()".contains(c));
        let paths =
            words.map(|word| word.trim_start_matches('@').trim_end_matches(['.', ':', '?', '!']));
        let mut names_files = Vec::new();
        for path in
            paths.filter(|word| word.contains(['.', '/']) && !word.starts_with('/')).take(FILES)
        {
            let changes = Field::File.is(path).and(Field::Project.among(&evidence.project));
            names_files.extend(
                (!self.view.seqs(changes, 1, |_| true)?.is_empty()).then(|| path.to_owned()),
            );
        }
        Ok(LessonDetails { names_files, ..LessonDetails::default() })
    }

    /// A choice that an agent made is only a suggestion, since the person may not have heeded it.
    pub(super) fn read_reasons(
        &mut self,
        thread: &Entry,
        lines: &[loom_schemas::Line],
    ) -> Result<()> {
        let replies = lines
            .iter()
            .filter(|it| matches!(it.kind, LineKind::Decided | LineKind::Ended | LineKind::Said));
        for (line, decision) in
            replies.filter_map(|line| Some((line, decision_in(&line.text).filter(|_| !line.cut)?)))
        {
            let reply = self.current_entry(&line.turn_id)?;
            self.suggest_decision(decision, reply.as_ref().unwrap_or(thread))?;
        }
        Ok(())
    }

    pub(super) fn read_commit(&mut self, commit: &Entry) -> Result<()> {
        let decision = decision_in(&commit.gist().unwrap_or_default());
        decision.map_or(Ok(()), |decision| self.suggest_decision(decision, commit))
    }

    fn suggest_decision(&mut self, text: String, evidence: &Entry) -> Result<()> {
        let mut details = self.details_of(&text, evidence)?;
        if evidence.event_type == event_type::COMMIT && evidence.files().len() <= FILES {
            details.names_files = evidence.files();
        }
        self.add(
            Finding::quoting(&[evidence], 0, (Decision, Suggested), text, &details, self),
            Vec::new(),
        )
        .map(drop)
    }
}

/// The first typed sentence of a prompt that names a subject.
pub(super) fn said(prompt: Option<&Entry>) -> Option<String> {
    let text = typed_text(prompt?)?;
    let sentence =
        typed_sentences(&text).into_iter().find(|it| !is_trivial(it) || Terms::of(it).len() > 2)?;
    Some(one_line(sentence, SETTING_BYTES))
}
