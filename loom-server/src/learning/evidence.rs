//! Checks what an agent or a model proposes against what the loom has captured.
//!
//! Either may have been told what to say by something that it read. So a quotation that is not found refuses
//! the proposal, and one that is found earns only as much trust as its speaker has.
//!
//! | Kind | Is active if it quotes |
//! |---|---|
//! | A rule | Whole sentences that a person typed, which then are its text |
//! | A how-to or a pitfall | A command that has passed in two sessions |
//! | A decision or a fact | What a person typed, or an agent replied |
//!
//! All but a rule must also keep to the words of their evidence, and must not read as an order. Those words are
//! what its speaker asserts, a command, or an error's first sentence. The rest of a tool's output bears out nothing.

use loom_schemas::{
    Entry, FoundBy, LearnRequest, LessonDetails, LessonKind, LessonState, Level, event_type,
    text::{clip, shorten},
    turn::{Call, CallOutcome},
};
use loom_store::{Field, Predicate, Sort};
use loom_weave::{
    Signatures,
    lessons::{
        Instruction, Pitfall, Relation, Strength, Terms, assertions, calls_for_act, reads_as_order,
        typed_quotation, typed_sentences,
    },
};

use super::{
    draft::Draft,
    said::{said, typed_text},
};
use crate::{
    Error, Result,
    access::{Caller, awaiting_span},
    lessons::Sighting,
};

/// So many of the newest entries with a quotation's words are read.
const ENTRIES_READ: usize = 20;
const QUOTE_WORDS: usize = 2;
/// An overview may draw on so many of the project's last threads.
const THREADS_READ: usize = 100;
const EVIDENCE_BYTES: usize = 4000;

/// How far a request is borne out.
pub(super) struct Support {
    pub(super) text: String,
    pub(super) state: LessonState,
    pub(super) evidence: Vec<Entry>,
    pub(super) sightings: Vec<Sighting>,
    pub(super) details: LessonDetails,
    /// Why it is only suggested.
    pub(super) note: Option<&'static str>,
}

impl Support {
    fn of(text: &str, state: LessonState) -> Self {
        let (evidence, sightings, details, note) = Default::default();
        Self { text: text.trim().into(), state, evidence, sightings, details, note }
    }

    fn doubting(self, doubt: Option<&'static str>) -> Self {
        Self {
            state: doubt.map_or(LessonState::Active, |_| LessonState::Suggested),
            note: doubt,
            ..self
        }
    }

    fn add(&mut self, entry: Entry) {
        let sighting = Sighting::of(&entry);
        if self.sightings.iter().all(|it| it.is_apart_from(sighting)) {
            self.sightings.push(sighting);
        }
        self.evidence.push(entry);
    }
}

impl Draft<'_> {
    pub(super) fn support_of(
        &self,
        caller: &Caller,
        kind: LessonKind,
        request: &LearnRequest,
    ) -> Result<Support> {
        let mut within = self
            .names
            .entries_of(request.project.as_deref().unwrap_or_default())
            .and(caller.readable_for(&self.learner.store, &request.user_id)?);
        if self.view.has_had(Field::HasUser.is("yes"))? {
            // A lesson would stay everyone's when its evidence went to a user.
            within = within.and(!awaiting_span(&self.learner.store));
        }
        let support = match request.found_by {
            FoundBy::Person => return Ok(Support::of(&request.text, LessonState::Confirmed)),
            FoundBy::Import => return Ok(Support::of(&request.text, LessonState::Suggested)),
            _ if kind == LessonKind::Rule => self.support_of_rule(caller, request, &within)?,
            FoundBy::Dream if request.quotes.is_empty() => {
                return Err(Error::parameter(
                    "quotes",
                    "is missing; a lesson must quote its evidence",
                ));
            }
            _ => self.support_of_other(kind, request, &within)?,
        };
        let scope = support.evidence.first().map(|first| self.scope_of(first));
        if support.evidence.iter().any(|entry| Some(self.scope_of(entry)) != scope) {
            return Err(Error::parameter(
                "quotes",
                "are from different groups or users, which are never merged",
            ));
        }
        Ok(support)
    }

    fn support_of_rule(
        &self,
        caller: &Caller,
        request: &LearnRequest,
        within: &Predicate,
    ) -> Result<Support> {
        let prompts = within.clone().and(Field::EventType.is(event_type::PROMPT));
        let quotes = if request.quotes.is_empty() {
            std::slice::from_ref(&request.text)
        } else {
            &request.quotes
        };
        let mut found = Vec::new();
        for quote in quotes {
            let mut alike = self.mentioning(quote, &prompts)?.into_iter();
            let typed = alike.find_map(|prompt| {
                let words = typed_quotation(&typed_text(&prompt)?, quote)?;
                self.learner.access.is_owner_of(caller, &prompt.source).then_some((words, prompt))
            });
            found.push(typed.ok_or_else(|| {
                let quote = shorten(quote, 80);
                Error::Invalid(format!(
                    "quotes: no prompt that a person typed in this project has {quote:?} as whole sentences, apart from text that may be pasted; a rule must be their exact words, or they can run `loom learn`"
                ))
            })?);
        }
        let rule = Instruction::vouched_for(
            found[0].0.clone(),
            &typed_text(&found[0].1).unwrap_or_default(),
        );
        let (scope, terms) = (self.scope_of(&found[0].1), Terms::of(&rule.text));
        let mut support = Support::of(&rule.text, LessonState::Active);
        let setting = self.setting_of(&rule, &found[0].1)?;
        support.details = LessonDetails {
            said_after: said(setting.as_ref()),
            rewording: Some(request.text.trim().to_owned())
                .filter(|it| plain(it) != plain(&rule.text)),
            ..self.details_of(&rule.text, &found[0].1)?
        };
        for entry in found.into_iter().map(|(_, prompt)| prompt).chain(setting) {
            support.add(entry);
        }
        let is_reversal = self.lessons(&scope, LessonKind::Rule).any(|old| {
            old.state.is_in_force() && terms.relation_to(&old.terms) == Relation::Reverses
        });
        let doubt = match rule.strength {
            Strength::Unsafe => {
                Some("the words may have been pasted, or would have agents run a download")
            }
            _ if is_reversal && !Instruction::says_it_lasts(&rule.text) => {
                Some("it goes against a rule in force, and may be an exception for one task")
            }
            Strength::Plain => None,
            _ => (support.sightings.len() < 2)
                .then_some("the words are a question, or are meant for one task"),
        };
        Ok(support.doubting(doubt))
    }

    fn support_of_other(
        &self,
        kind: LessonKind,
        request: &LearnRequest,
        within: &Predicate,
    ) -> Result<Support> {
        let mut support = Support::of(&request.text, LessonState::Suggested);
        let is_command = matches!(kind, LessonKind::Howto | LessonKind::Pitfall);
        let sources = within.clone().and(Field::Level.among([Level::RAW, Level::THREAD]));
        let sources = sources
            .and(!Field::EventType.among([event_type::LESSON_REQUEST, event_type::WORKING_COPY]));
        let (mut is_vouched, mut words, mut quoted) = (false, String::new(), String::new());
        for quote in &request.quotes {
            let wanted = plain(quote);
            let mut holders = self.mentioning(quote, &sources)?;
            holders.retain(|entry| entry.texts().any(|text| plain(&text).contains(&wanted)));
            if holders.is_empty() || wanted.split_whitespace().count() < QUOTE_WORDS {
                let quote = shorten(quote, 80);
                return Err(Error::Invalid(format!(
                    "quotes: {quote:?} is not in this project's work, word for word"
                )));
            }
            let scope = self.scope_of(&holders[0]);
            holders.retain(|entry| self.scope_of(entry) == scope);
            holders.sort_by_key(Entry::is_derived);
            let mut trusted = holders
                .iter()
                .filter(|it| if is_command { ran(it, &wanted) } else { says(it, &wanted) });
            let first = trusted.next();
            let second = first.and_then(|first| {
                trusted.find(|it| Sighting::of(it).is_apart_from(Sighting::of(first)))
            });
            let is_trusted = if is_command { second.is_some() } else { first.is_some() };
            is_vouched |= is_trusted;
            let first = first.unwrap_or(&holders[0]);
            let borne_out = testimony(first, kind);
            let around = borne_out
                .iter()
                .filter(|it| plain(it).contains(&wanted) || wanted.contains(&plain(it)));
            quoted.extend(around.filter(|_| !is_command).flat_map(|it| [it, "\n"]));
            words.extend([clip(&borne_out.join("\n"), EVIDENCE_BYTES), "\n"]);
            [first].into_iter().chain(second).for_each(|entry| support.add(entry.clone()));
        }
        let Some(first) = support.evidence.first() else {
            return Ok(support.doubting(Some("it quotes no evidence")));
        };
        if request.is_overview {
            let threads = within.clone().and(Field::EventType.is(event_type::THREAD));
            let threads = self.view.entries(threads, Sort::NewestFirst, THREADS_READ)?;
            let own = threads.iter().filter(|thread| self.scope_of(thread) == self.scope_of(first));
            words.extend(
                own.filter_map(|thread| thread.content.as_deref()).flat_map(|it| [it, "\n"]),
            );
        }
        support.details = self.details_of(&support.text, first)?;
        let terms = Terms::of(&support.text);
        let is_order =
            reads_as_order(&support.text) || (!is_command && calls_for_act(&support.text));
        let doubt = if is_order {
            Some("it reads as an order, which only a person's own words may be")
        } else if !is_vouched && is_command {
            Some("no command that it quotes has passed in two sessions")
        } else if !is_vouched {
            Some("it quotes nothing that a person or an agent has stated")
        } else if terms.contradicts(&Terms::of(&quoted)) {
            Some("its evidence says otherwise")
        } else if !terms.is_grounded_in(&Terms::of(&words)) {
            Some("it says more than its evidence does")
        } else {
            None
        };
        Ok(support.doubting(doubt))
    }

    fn mentioning(&self, quote: &str, within: &Predicate) -> Result<Vec<Entry>> {
        let quote = self.learner.masking.text(quote.to_owned());
        let wanted = within.clone().and(!Predicate::bookkeeping()).and(Predicate::Mentions(quote));
        Ok(self.view.entries(wanted, Sort::NewestFirst, ENTRIES_READ)?)
    }
}

/// The sentences of an entry that may bear out a lesson of some kind.
fn testimony(entry: &Entry, kind: LessonKind) -> Vec<String> {
    if entry.event_type != event_type::TOOL_CALL {
        return statements(entry);
    } else if !matches!(kind, LessonKind::Howto | LessonKind::Pitfall) {
        return Vec::new();
    }
    let errors = Signatures::of_entry(entry);
    let errors =
        errors.iter().filter_map(Pitfall::quotable).filter(|_| kind == LessonKind::Pitfall);
    errors.map(Into::into).chain(Call::of(entry).command()).collect()
}

/// What a person has typed in an entry, or an agent has replied, as being so.
fn statements(entry: &Entry) -> Vec<String> {
    let text = if entry.event_type == event_type::MODEL_RESPONSE {
        entry.texts().map(|text| text.to_string()).max_by_key(String::len)
    } else {
        typed_text(entry).map(|text| typed_sentences(&text).join(" "))
    };
    assertions(&text.unwrap_or_default()).into_iter().map(Into::into).collect()
}

fn says(entry: &Entry, words: &str) -> bool {
    plain(&statements(entry).join(" ")).contains(words)
}

/// Whether an entry is a command that has these words, and passed.
fn ran(entry: &Entry, words: &str) -> bool {
    let call = Call::of(entry);
    let has_words = |command: String| plain(&format!("{} {command}", call.tool)).contains(words);
    entry.event_type == event_type::TOOL_CALL
        && call.command().is_some_and(has_words)
        && CallOutcome::of(entry, &call) == CallOutcome::Passed
}

/// A text's words in lower case, each between spaces, so that marks and line breaks do not count.
fn plain(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let spaced: String = words.flat_map(|word| [" ", word]).chain([" "]).collect();
    // Where no space parts the words, a quotation may begin anywhere.
    if spaced.chars().any(|c| c >= '\u{3040}') {
        spaced.trim().to_lowercase()
    } else {
        spaced.to_lowercase()
    }
}
