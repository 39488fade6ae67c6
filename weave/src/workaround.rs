//! How a failed command was got round, read from the entries that followed it.
//!
//! The way round is a later command that does the same job and works, with whatever was done to make
//! it work. Mending the code that an error points at and running again is ordinary work, and gives none.

use std::collections::HashSet;

use loom_schemas::{
    Entry, event_type,
    text::one_line,
    turn::{Call, CallOutcome, Purpose},
};

use crate::{
    Signatures,
    lessons::{Pitfall, Remedy},
    prose, step,
    subject::{has_subject, is_in, words},
};

const FAILED_BYTES: usize = 90;
const ERROR_BYTES: usize = 110;
const REMARK_BYTES: usize = 150;
const PASSED_BYTES: usize = 220;
/// With more changes than this between a failure and a pass, nobody can say which one helped.
const FIXES: usize = 2;
/// A check that printed no more than this did not get as far as checking.
const USAGE_BYTES: usize = 600;
/// The endings of files that set a tool up, and are not the code that it checks.
const SETTINGS: &str = "cfg conf env ini json lock mod properties toml txt xml yaml yml";

/// A failure, and what then worked.
#[derive(Debug)]
pub struct Workaround<'a> {
    failed: Step<'a>,
    /// What the agent made of the failure.
    remark: Option<(&'a Entry, String)>,
    fixes: Vec<Step<'a>>,
    /// `None` if the agent said that the error can be left alone.
    passed: Option<Step<'a>>,
}

#[derive(Clone, Debug)]
struct Step<'a> {
    entry: &'a Entry,
    call: Call,
    /// `None` unless it runs a shell's command.
    purpose: Option<Purpose>,
    outcome: CallOutcome,
}

impl<'a> Workaround<'a> {
    /// How many entries after a failure are worth giving to [`Self::find`].
    pub const REACH: usize = 14;

    /// `later` are the entries of the failure's session that came after it, in order.
    pub fn find(failure: &'a Entry, later: &'a [Entry]) -> Option<Self> {
        let failed = Step::of(failure);
        Self::by_another_run(failed.clone(), later).or_else(|| Self::by_leaving_it(failed, later))
    }

    /// The agent's first words after the failure say that it was there before, or does no harm.
    fn by_leaving_it(failed: Step<'a>, later: &'a [Entry]) -> Option<Self> {
        const EXCUSES: [&str; 6] =
            ["pre-existing", "preexisting", "known issue", "flaky", "can be ignored", "harmless"];
        let first = later.first()?;
        let words = remark(first)?;
        let lower = words.to_lowercase();
        let is_denied = lower.ends_with('?')
            || crate::subject::words(&lower).any(|word| is_in("aren but isn no not", word));
        let is_excused =
            EXCUSES.iter().any(|it| lower.contains(it)) && !prose::is_hedged(&words) && !is_denied;
        is_excused.then(|| Self {
            failed,
            remark: Some((first, words)),
            fixes: Vec::new(),
            passed: None,
        })
    }

    fn by_another_run(failed: Step<'a>, later: &'a [Entry]) -> Option<Self> {
        let purpose = failed.purpose.clone()?;
        let calls = later.iter().filter(|entry| entry.event_type == event_type::TOOL_CALL);
        let steps: Vec<_> = calls.map(Step::of).filter(Step::has_worked).collect();
        let is_again = |step: &Step| step.purpose.as_ref().is_some_and(|it| it.includes(&purpose));
        let at = (steps.iter().position(is_again))
            .or_else(|| steps.iter().position(|step| step.stands_in_for(&failed)))?;
        let (passed, mut fixes) = (steps[at].clone(), steps[..at].to_vec());
        fixes.retain(Step::changes_something);

        if passed.repeats(&failed) {
            let mends = |fix: &Step| fix.entry.files().iter().any(|file| failed.is_mended_in(file));
            // A second try is a way round only if nothing else came between.
            let first_call = later.iter().find(|entry| entry.event_type == event_type::TOOL_CALL);
            let is_unexplained =
                fixes.is_empty() && first_call.is_some_and(|it| it.seq != passed.entry.seq);
            if is_unexplained
                || fixes.len() > FIXES
                || fixes.iter().any(mends)
                || passed.outcome != CallOutcome::Passed
            {
                return None;
            }
        } else if step::only_looks(&failed.command())
            || (purpose.checks && fixes.iter().any(Step::edits))
        {
            return None;
        } else if fixes.len() > FIXES || fixes.iter().any(Step::edits) {
            fixes.clear();
        }
        // Another day, that process id is another process's.
        if fixes
            .iter()
            .any(|fix| fix.command().starts_with("kill ") && !fix.command().contains('$'))
        {
            return None;
        }
        let before = later.iter().take_while(|entry| entry.seq != passed.entry.seq);
        let remark = before.filter_map(|entry| Some((entry, remark(entry)?))).last();
        Some(Self { failed, remark, fixes, passed: Some(passed) })
    }

    /// Whether something was done about the failure, as opposed to its passing at a second try.
    pub fn is_deliberate(&self) -> bool {
        !self.fixes.is_empty() || self.passed.as_ref().is_some_and(|it| !it.repeats(&self.failed))
    }

    /// Whether it could help with `command`. An error that is known only with a path left out may mean
    /// something else from another program.
    pub fn suits(&self, command: &str, error: &str) -> bool {
        let failed = self.failed.command();
        !error.contains('/')
            || words(command).any(|word| words(&failed).next() == Some(word))
            || self.likeness_to(command) >= 0.3
    }

    /// How much the command that failed is like another, from 0 to 1.
    pub fn likeness_to(&self, command: &str) -> f64 {
        overlap(&self.failed.command(), command)
    }

    /// The entries that it quotes.
    pub fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        let steps = [&self.failed].into_iter().chain(&self.fixes).chain(&self.passed);
        steps.map(|step| step.entry).chain(self.remark.as_ref().map(|(entry, _)| *entry))
    }

    /// Whether the agent found that the error can be left alone.
    pub fn is_excuse(&self) -> bool {
        self.passed.is_none()
    }

    /// What it comes to once all that was particular to its task is left out. `None` if nothing is left.
    pub fn pitfall(&self, error: &str) -> Option<Pitfall> {
        let fixes = self
            .fixes
            .iter()
            .map(|fix| step::command(&fix.summary(PASSED_BYTES)).to_owned())
            .collect();
        let remedy = match (&self.passed, &self.remark) {
            (Some(passed), _) if passed.repeats(&self.failed) => Remedy::Before(fixes),
            (Some(passed), _) => Remedy::Instead(fixes, passed.command()),
            (None, remark) => Remedy::LeaveIt(remark.as_ref()?.1.clone()),
        };
        Pitfall::of(&self.failed.command(), error, remedy)
    }

    /// In a few lines, of which `error` is the one by which the failure was known.
    pub fn text(&self, error: &str) -> String {
        let mut lines = vec![
            format!("Failed: {}", self.failed.summary(FAILED_BYTES)),
            format!("  → {}", one_line(error, ERROR_BYTES)),
        ];
        lines.extend(self.remark.iter().map(|(_, remark)| format!("Said: {remark}")));
        lines.extend(self.fixes.iter().map(|fix| format!("Then: {}", fix.summary(PASSED_BYTES))));
        lines.extend(self.passed.iter().map(|passed| match passed.outcome {
            _ if passed.repeats(&self.failed) => "The same command then passed.".into(),
            CallOutcome::Passed => format!("Then passed: {}", passed.summary(PASSED_BYTES)),
            _ => format!("Then ran without that error: {}", passed.summary(PASSED_BYTES)),
        }));
        lines.join("\n")
    }
}

impl<'a> Step<'a> {
    fn of(entry: &'a Entry) -> Self {
        let call = Call::of(entry);
        Self { entry, purpose: call.purpose(), outcome: CallOutcome::of(entry, &call), call }
    }

    /// Its command, less any document that is fed to it, and less what only trims its output.
    fn command(&self) -> String {
        let command = self.call.command().unwrap_or_default();
        step::command(command.split("<<").next().unwrap_or_default()).trim().to_owned()
    }

    fn summary(&self, bytes: usize) -> String {
        let summary = self.entry.gist().unwrap_or_default();
        let summary = summary
            .split_once(": ")
            .filter(|_| self.purpose.is_some())
            .map_or(&*summary, |it| it.1);
        one_line(summary, bytes)
    }

    /// A pipe hides how a command ended, so one that printed no error counts too.
    fn has_worked(&self) -> bool {
        let is_clean =
            |output: &str| Signatures::of_prompt(&one_line(output, ERROR_BYTES)).is_empty();
        match self.outcome {
            CallOutcome::Passed => true,
            CallOutcome::Failed => false,
            CallOutcome::Unknown => {
                !self.call.was_stopped() && self.call.output.as_deref().is_some_and(is_clean)
            }
        }
    }

    fn repeats(&self, other: &Self) -> bool {
        self.purpose == other.purpose && self.command() == other.command()
    }

    /// The program and the first argument of the last command in its chain.
    fn last_command(&self) -> Vec<String> {
        let command = self.call.command().unwrap_or_default();
        let last = step::command(command.rsplit("&&").next().unwrap_or_default());
        last.split_whitespace().take(2).map(Into::into).collect()
    }

    fn edits(&self) -> bool {
        !self.entry.files().is_empty()
    }

    fn changes_something(&self) -> bool {
        let command = self.command();
        let mut words = words(&command);
        let is_query = words.next().is_some_and(|program| is_in("docker gh git kubectl", program))
            && words.any(|word| is_in("describe diff get list log logs ps show status view", word));
        let only_reads = step::only_looks(&command) || is_query;
        self.edits() || self.purpose.as_ref().is_some_and(|purpose| purpose.acts || !only_reads)
    }

    /// Whether it is another way to do what a failed step tried to.
    fn stands_in_for(&self, failed: &Self) -> bool {
        let Some((own, other)) = self.purpose.as_ref().zip(failed.purpose.as_ref()) else {
            return false;
        };
        let ends_alike = self.last_command() == failed.last_command();
        let has_run = failed.call.output.as_ref().is_some_and(|output| output.len() > USAGE_BYTES);
        let (command, failed) = (self.command(), failed.command());
        let (own_words, other_words) = (command.split_whitespace(), failed.split_whitespace());
        let start = own_words.clone().zip(other_words.clone()).take_while(|(a, b)| a == b).count();
        let by_another_program = own_words.skip(1).eq(other_words.skip(1));
        let is_alike = match start {
            0 => by_another_program || overlap(&command, &failed) >= 0.5,
            1 => overlap(&command, &failed) >= 0.3 && words(&command).count() > 3,
            _ => overlap(&command, &failed) >= 0.3,
        };
        // That some other tests pass is no way round those that ran and failed.
        let checks_the_same = by_another_program || command.contains(&failed) || !has_run;
        let does_as_much = own.acts >= other.acts
            && !step::only_looks(&command)
            && (!other.checks || (own.checks && checks_the_same));
        // A part of the failed command that passes alone shows only where the failure was not.
        does_as_much && (is_alike || (ends_alike && own.acts)) && !other.includes(own)
    }

    /// Whether a change to this file after its failure is ordinary mending: its output names the
    /// file, or it is a check and the file is code.
    fn is_mended_in(&self, file: &str) -> bool {
        let name = file.rsplit('/').next().unwrap_or(file);
        let stem = name.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or(name);
        let is_setting = name.starts_with('.')
            || name.contains("config")
            || name.rsplit_once('.').is_none_or(|(_, ending)| is_in(SETTINGS, ending));
        let checks = self.purpose.as_ref().is_some_and(|purpose| purpose.checks);
        !is_setting
            && (checks || self.call.output.as_deref().is_some_and(|output| output.contains(stem)))
    }
}

/// What a reply says, if it says more than what it will do next.
fn remark(entry: &Entry) -> Option<String> {
    let text = entry.gist().filter(|_| entry.event_type == event_type::MODEL_RESPONSE)?;
    let line = prose::statement(&text, REMARK_BYTES).into_iter().next()?;
    let says_something =
        !entry.is_calls_only() && has_subject(&line.text) && !prose::is_chatter(&line.text);
    says_something.then(|| {
        if line.cut && !line.text.ends_with(['.', ':']) { line.text + "…" } else { line.text }
    })
}

/// The share of their words that two commands have in common.
#[expect(clippy::cast_precision_loss, reason = "a command has few words")]
pub(crate) fn overlap(one: &str, other: &str) -> f64 {
    let [one, other] = [one, other].map(|command| {
        words(command).filter(|it| it.contains(char::is_alphabetic)).collect::<HashSet<_>>()
    });
    one.intersection(&other).count() as f64 / one.len().max(other.len()).max(1) as f64
}
