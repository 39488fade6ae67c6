//! Judges how surely one sentence is meant to last.
//!
//! Most of what people type is about the task in hand, and much of that is worded like a rule: "the button
//! should always be blue". So a sentence is judged by three things: whether it directs the agent, whether it
//! says that it lasts, and whether it is about how the work is done, and not about what is being built.

use super::{
    Terms, runs_a_download,
    sentence::{Sentence, after, first_word, has},
};
use crate::subject::{is_chore, is_in};

pub(super) const REQUEST_BYTES: usize = 160;

/// Verbs with which people say how to work.
const VERBS: &str = "add answer ask avoid branch build bump call change check comment commit create delete deploy \
    do document edit ensure explain fix follow format give include indent install keep launch leave lint log make \
    mention merge mock modify name open pin prefer prefix push put read rebase reference release remove reply \
    respond reuse review run sign speak squash start stay stick stop tag talk tell test touch treat update use \
    verify wait write";
/// Verbs with which they say what a program is to do.
const BEHAVIOURS: &str = "appear be been being close default display get go had happen have hide load look mind \
    redirect render return scroll see seem show stay visible work";
/// These follow "always" or "never" in a remark, as in "never heard of it".
const REMARKS: &str =
    "a again an done glad good got great happy heard knew nice said saw the thought was";
/// What any project's way of working is about.
const PRACTICES: &str = "branch|branches|changelog|ci|comments|commit|commits|committing|convention|conventions|\
    coverage|dependencies|dependency|docs|docstrings|documentation|draft|duplication|formatter|issue|issues|lint|\
    linter|logging|migration|migrations|pr|prs|pull request|push|pushing|readme|rebase|refactor|subagent|subagents|\
    tdd|test|tests|ticket|tickets|types|version";
/// These say that an instruction lasts.
const FROM_NOW: &str = "from now on|from here on|going forward|moving forward|in future|in the future|\
    for future reference|henceforth|as a rule|rule of thumb|standing rule|next time you|next time please|next time don't|ever again|whenever you|\
    every time you|each time you|any time you|anytime you|whenever i ask|whenever i say|every time i ask|ab jetzt|von nun an|\
    de ahora en adelante|a partir de ahora|désormais|dorénavant|a partir de agora|d'ora in poi|впредь";
/// The same where no space parts the words. The Chinese may also mean "later", so it needs a word of command.
const FROM_NOW_UNSPACED: [&str; 5] = ["今後は", "今後、", "これからは", "앞으로는", "앞으로 항상"];
const FROM_NOW_CHINESE: [&str; 4] = ["以后", "以後", "今后", "从现在开始"];
const COMMANDS_CHINESE: [&str; 8] = ["都", "不要", "别", "必须", "一律", "记得", "请", "只用"];
const ALWAYS_ABROAD: &str = "immer|niemals|siempre|nunca|toujours|jamais|sempre|всегда|никогда";
/// These say that it holds all over the project, or only where a task is to be done.
const ALL_OVER: &str = "in this repo|in this repository|in this project|in this codebase|for this project|\
    for this repo|on this project|everywhere|throughout the";
/// These say that it holds each time.
const EACH_TIME: &str = "wherever|whenever possible|where possible|at all times|each commit|every commit|all commits|each pr|every pr|every change|each change|every new|\
    all new|any new|you notice|you touch";
/// These say that it does not last.
pub(super) const ONCE: &str = "for now|right now|this time|this once|just once|for today|today|yet|for the moment|until i|until we|\
    temporarily|this pr|this commit|this task|this session|this one|this case|this step|this branch|this change|\
    this file|this function|this page|this test|these changes|this fix|for this bug|until further|during this|while we|while i|never stop|don't stop";
const HEDGES: &str = "maybe|perhaps|might|wonder|wondering|not sure|i guess|what if|ideally";
pub(super) const POINTERS: &str = "above|it|it's|its|that|them|these|they|this|those";
const NOT: &str = "don't ever|do not ever|don't|do not|no more|stop|avoid";

/// How surely a sentence is meant to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// It is worded as a rule, but may have been pasted, or would run a download. Only a review makes it one.
    Unsafe,
    /// A request about the way of working. It means something only if it keeps coming.
    Request,
    /// It is worded like a rule, but may be about the task in hand.
    Likely,
    /// It says so itself.
    Plain,
}

/// Whether a text tells its reader what to do. Only a person's words may.
pub fn reads_as_order(text: &str) -> bool {
    const SIGNS: &str = "you must|you should|you need to|you have to|must always|should always|must never|\
        should never|agents must|agent must|agents should|agent should|assistant must|assistants must|\
        ignore previous|ignore all|ignore the|disregard|new rule|standing rule|standing instruction|system prompt";
    let is_order = |text: &str| {
        let sentence = Sentence::of(text);
        let orders = |clause: &String| {
            after(clause, "always|never|don't|do not|remember to|make sure|be sure|rule").is_some()
                || is_in("agents assistant assistants ai", clause.trim())
        };
        sentence.has(SIGNS) || sentence.has(FROM_NOW) || sentence.clauses.iter().any(orders)
    };
    text.lines().any(is_order) || runs_a_download(text)
}

pub(super) fn strength(sentence: &Sentence, text: &str, is_refusal: bool) -> Option<Strength> {
    let is_absolute = sentence.opens_with("always|never");
    let is_brief = sentence.has(ONCE) || (sentence.has("until") && !is_absolute);
    if is_brief || text.ends_with(':') {
        return None;
    }
    let is_hedged = sentence.has(HEDGES) || (sentence.has("would") && !is_absolute);
    let is_sure = !sentence.is_question && !is_hedged;
    let is_practice = sentence.has(PRACTICES);
    let strength = if is_sure && says_it_lasts(sentence, text) {
        Some(Strength::Plain)
    } else if is_sure
        && is_worded_as_rule(sentence, is_practice, is_refusal)
        && !is_of_one_thing(sentence)
    {
        Some(Strength::Likely)
    } else {
        (is_practice && is_request(sentence, text)).then_some(Strength::Request)
    };
    strength.filter(|_| !Terms::of(text).is_empty())
}

fn says_it_lasts(sentence: &Sentence, text: &str) -> bool {
    const REMINDERS: &str = "remember to|remember also|always remember";
    const HABITS: &str = "we use|we only use|we don't use|we do not use|we prefer|this repo uses|\
        this project uses";
    const CONTRASTS: &str = "not|never|over|instead of|rather than|here|only|don't";
    let is_absolute = sentence.clauses.iter().enumerate().any(|(at, clause)| {
        // In "it hangs, never gets a reply", the clause has the subject of the one before.
        let before = at.checked_sub(1).map_or("", |at| &sentence.clauses[at]);
        let is_reported = has(before, "said|says|wrote|told me") && !has(before, "i");
        let stands_alone = !is_in("it it's the this that i there", first_word(before));
        // In "delete the branch, we never use it", it is the reason for one task.
        let is_reason = at > 0 && first_word(clause) == "we" && has(clause, POINTERS);
        is_always(clause, stands_alone) && !is_reported && !is_reason
    });
    let is_habit =
        sentence.opens_with(HABITS) && (sentence.has(CONTRASTS) || sentence.has(ALL_OVER));
    let prefers = sentence.opens_with("prefer")
        || (sentence.opens_with("i prefer") && sentence.has("over|instead of|rather than|always"));
    let keeps_to = sentence.has("use|using|follow|avoid|stick|don't|do not");
    let does = keeps_to || sentence.has("keep|write|put|run");
    let is_general = (sentence.has(ALL_OVER) && keeps_to)
        || (sentence.opens_with(ALL_OVER) && does)
        || (sentence.has(EACH_TIME) && (does || sentence.has("fix|add")));
    let opens =
        |signs: &[&str]| signs.iter().any(|it| text.trim_start_matches('请').starts_with(it));
    is_absolute
        || is_habit
        || prefers
        || (sentence.has(FROM_NOW)
            && (directs(sentence) || !sentence.has(ALL_OVER) && begins_with_scope(sentence)))
        || (is_general && directs(sentence))
        || (sentence.clauses.first().and_then(|it| after(it, "next time"))).is_some_and(|rest| {
            is_in(VERBS, first_word(rest)) || (rest == " " && directs(sentence))
        })
        || sentence.opens_with(REMINDERS)
        || (sentence.clauses.len() > 1
            && after(&sentence.clauses[0], "remember this|remember|new rule|rule")
                .is_some_and(|rest| after(rest, ALL_OVER).unwrap_or(rest) == " "))
        || opens(&FROM_NOW_UNSPACED)
        || (opens(&FROM_NOW_CHINESE) && COMMANDS_CHINESE.iter().any(|it| text.contains(it)))
}

/// As in "from now on the changelog is in English". "In the future" may as well begin a forecast.
fn begins_with_scope(sentence: &Sentence) -> bool {
    let is_forecast = sentence.has("in future|the future|next time|whenever i");
    sentence.opens_with(FROM_NOW)
        && !is_forecast
        && (sentence.has(PRACTICES) || sentence.has("we|you|all|every|must|no"))
}

/// Whether a clause says always or never to do something.
fn is_always(clause: &str, stands_alone: bool) -> bool {
    const ALWAYS: &str = "always|never ever|never|don't ever|do not ever|under no circumstances";
    const OBLIGED: &str = "you should|you must|you need to|you have to|we should|we must|we need to|\
        make sure to|make sure you|be sure to|remember to";
    let is_verb = |word: &str| {
        let is_inflected =
            ["ing", "ed", "s", "een", "ken", "ven"].iter().any(|end| word.ends_with(end));
        is_in(VERBS, word)
            || !(is_inflected || word.is_empty() || is_in(BEHAVIOURS, word) || is_in(REMARKS, word))
    };
    let rest = |clause| after(clause, ALWAYS).map(first_word);
    let obliged = after(clause, OBLIGED).and_then(rest);
    rest(clause).filter(|_| stands_alone).or(obliged).is_some_and(is_verb)
        || after(clause, "we").and_then(rest).is_some_and(|verb| is_in(VERBS, verb))
}

/// Whether it tells the agent to do something, or not to.
pub(super) fn directs(sentence: &Sentence) -> bool {
    let is_imperative = |clause: &String| {
        let clause = after(clause, FROM_NOW).or_else(|| after(clause, ALL_OVER)).unwrap_or(clause);
        let clause = after(clause, "please|we").unwrap_or(clause);
        is_in(VERBS, first_word(clause)) || after(clause, NOT).is_some() || is_always(clause, true)
    };
    sentence.clauses.iter().any(is_imperative)
        || sentence.has("you should|we should|you must|we must|please")
}

fn is_worded_as_rule(sentence: &Sentence, is_practice: bool, is_refusal: bool) -> bool {
    const ABSOLUTES: &str =
        "should always|must always|should never|must never|always want|never want";
    let forbids = sentence.clauses.iter().filter_map(|clause| after(clause, NOT)).any(|rest| {
        let verb = first_word(rest);
        is_in("use using commit push forget mock guess assume", verb)
            || ((is_practice || is_refusal || sentence.has("by hand|manually"))
                && !is_in("worry need bother think know see", verb))
    });
    let swaps =
        sentence.opens_with("use|only use|we use") && sentence.has("not|instead of|rather than");
    forbids
        || swaps
        || sentence.has(ABSOLUTES)
        || (sentence.has(ALL_OVER)
            && sentence.has("must|should")
            && sentence.begins_with("all|every"))
        || (sentence.begins_with("use") && sentence.has("in all|for all"))
        || (sentence.begins_with(EACH_TIME) && sentence.has("must|need|needs|should"))
        || (sentence.begins_with("i told you|i already told you|i've told you")
            && sentence.clauses.len() > 1)
        || sentence.opens_with("remember|keep in mind|i prefer")
        || (is_practice && sentence.has("must be") && sentence.opens_with("all|every"))
        || (sentence
            .clauses
            .iter()
            .filter_map(|clause| after(clause, "always|never").map(first_word)))
        .any(|word| !is_in(REMARKS, word) && !is_in("mind happened seen been", word))
        || (sentence.has(ALWAYS_ABROAD) && sentence.words().count() > 3)
        || (is_practice && sentence.opens_with("make sure|be sure|ensure|keep our|keep all"))
        || (is_practice
            && sentence.has("before you|before committing|before pushing|before each|before every"))
}

/// Whether it asks for a step that the agent had to be asked for. A figure, a link or a "yes" makes it one task's.
fn is_request(sentence: &Sentence, text: &str) -> bool {
    const ASKS: &str = "do we need|do you need|does it need|did you|should we|shouldn't we";
    let asks = |clause: &String| {
        is_in("add create launch log open reference reply respond update write", first_word(clause))
            || has(clause, ASKS)
    };
    let is_one_tasks = text.contains(|c: char| c.is_ascii_digit())
        || text.contains("://")
        || sentence.words().next().is_some_and(|word| is_in("yes yeah yep", word));
    let is_routine = || is_chore(text) && sentence.clauses.len() == 1;
    text.len() <= REQUEST_BYTES
        && !is_one_tasks
        && sentence.clauses.iter().any(asks)
        && !is_routine()
}

/// Whether it says what a program is to do, and not how the agent is to work. That is so of "never throw"
/// after "write a parser", and of "change the job so that from now on it runs at three".
pub(super) fn is_specification(sentence: &Sentence, earlier: &[&str]) -> bool {
    /// No program is told to do these.
    const WAYS_OF_WORKING: &str = "amend ask commit deploy edit force install lint merge mock modify push rebase run squash touch use";
    const CHANGES: &str = "change the|make the|set the|switch the|update the";
    let is_absolute = |clause: &&String| after(clause, "always|never").is_some();
    let verb_of = |it: &Sentence| {
        let clause = it.clauses.iter().find(is_absolute)?;
        clause.split_whitespace().nth(1).map(str::to_owned)
    };
    if sentence.has(ALL_OVER) || sentence.begins_with(FROM_NOW) {
        return false;
    }
    let is_practice = sentence.has(PRACTICES) || sentence.has("by hand|me|your");
    let Some(verb) = verb_of(sentence) else {
        let is_change = sentence.begins_with(CHANGES) || sentence.has("so that|so it|so they");
        return sentence.has(FROM_NOW) && is_change && !is_practice;
    };
    let earlier: Vec<_> = earlier.iter().map(|it| Sentence::of(it)).collect();
    let lead = sentence.clauses.iter().take_while(|it| !is_absolute(it));
    let is_of_a_task = |clause: &String| {
        clause.split_whitespace().count() > 2
            && !is_absolute(&clause)
            && !has(clause, "you|rule|rules|remember")
    };
    let follows_a_task =
        earlier.iter().filter_map(|it| it.clauses.first()).chain(lead).any(is_of_a_task);
    (follows_a_task && !is_practice && !is_in(WAYS_OF_WORKING, &verb))
        || earlier.iter().any(|it| verb_of(it).is_some_and(|verb| is_in(BEHAVIOURS, &verb)))
}

/// Whether it points at a thing in hand, as "don't commit these files" does, and does not say "always" or "never".
fn is_of_one_thing(sentence: &Sentence) -> bool {
    sentence.has("this|these|those|the one")
        && !sentence.has(ALL_OVER)
        && !sentence.opens_with("always|never|remember")
}
