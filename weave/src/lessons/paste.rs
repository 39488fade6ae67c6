//! The signs by which a line shows that it is pasted, or that a paste is near.

use super::sentence::{Sentence, has};
use crate::{prose::sentences, subject::is_in};

/// A line with one of these and a colon introduces the person's own list.
const OWN_LISTS: &str = "conventions|from now on|going forward|guidelines|my preferences|remember|rule|rules|\
    a few things|two things|three things";
/// What follows one of these and a colon was written by someone else.
const REPORTS: &str = "comment|email|error|found|got|here is|here's|issue|log|logs|mail|message|output|page|\
    paste|pasted|printed|prints|readme|reads|reply|response|result|review|said|saw|say|says|see|sent|showed|shows|\
    summarise|summarize|text|this|ticket|translate|warning|wrote";
/// After one of these, a colon or a quotation is part of the person's own sentence.
const ORDERS: &str = "always|never|from now on|going forward|remember";
const TEXTS: &str = "advice article comment comments doc email error issue letter log logs mail message note \
    output post prompt report review text thread ticket";

/// Whether a sentence asks for something to be done with a text, or what to think of one.
pub(super) fn asks_about_text(text: &str) -> bool {
    const READINGS: &str =
        "critique|paraphrase|proofread|reword|summarise|summarize|translate|tl dr|tldr";
    const DOUBTS: &str = "is this|is that true|are these|is he|is she|are they|does this|do these|do they|\
        what do you make|thoughts|agree|true";
    let sentence = Sentence::of(text);
    let words: Vec<_> = sentence.words().collect();
    let names_one = words.windows(2).any(|pair| {
        is_in("this these following attached pasted my", pair[0]) && is_in(TEXTS, pair[1])
    });
    let is_judged = sentence.opens_with("is|are|was")
        && words.last().is_some_and(|it| is_in("right correct", it));
    !sentence.begins_with(ORDERS)
        && (names_one
            || sentence.opens_with(READINGS)
            || (sentence.is_question && (is_judged || sentence.has(DOUBTS))))
}

/// Whether a sentence casts a model in a role, or asks for a text or a bot. The orders beside it are that one's.
pub(super) fn sets_a_role(text: &str) -> bool {
    const ROLES: &str =
        "you are a|you are an|you are the|you're a|you're an|act as|your role is|your job is";
    const MAKES: &str = "build|compose|create|draft|generate|make|prepare|write";
    const ADDRESSED: &str = "agent|announcement|article|assistant|bot|chatbot|copy|email|essay|guidelines|handbook|\
        instructions|letter|newsletter|persona|policy|post|prompt|reply|skill|speech|story|subagent|template";
    let sentence = Sentence::of(text);
    sentence.begins_with(ROLES)
        || (sentence.begins_with(MAKES) && has(&sentence.clauses[0], ADDRESSED))
}

/// Whether the first line presents the others, or the last one remarks on them.
pub(super) fn frames_text(lines: &[Vec<&str>]) -> bool {
    const PRESENTS: &str = "here's|here is|here are|below is|this is from|got this|from the";
    const REMARKS: &str = "that's|that is|that was|those are|these are|this is from|what do i|what should i|how do i reply";
    let opens = |line: Option<&Vec<&str>>, phrases| {
        line.and_then(|it| it.first()).is_some_and(|text| {
            let sentence = Sentence::of(text);
            text.starts_with('^') || (sentence.begins_with(phrases) && !sentence.has(OWN_LISTS))
        })
    };
    opens(lines.first(), PRESENTS) || opens(lines.last(), REMARKS)
}

/// Whether a line greets somebody, or takes leave.
pub(super) fn is_of_letter(line: &str) -> bool {
    let sentence = Sentence::of(line);
    let is_short = (2..=3).contains(&sentence.words().count()) || line.trim_end().ends_with(',');
    let greets = sentence
        .has("hi all|hi team|hi everyone|hello all|hello team|hello everyone|hey all|hey team");
    let is_salutation = line.trim_end().ends_with(',') && sentence.begins_with("hi|hello|dear");
    greets
        || (is_salutation && sentence.words().count() <= 3)
        || (is_short
            && sentence.words().count() <= 3
            && sentence.opens_with("best|cheers|kind regards|regards|sincerely"))
}

/// Where a line's own words end, if it introduces a paste.
pub(super) fn introduces(line: &str) -> Option<usize> {
    let is_order = |end: usize| {
        sentences(&line[..end]).last().is_some_and(|it| Sentence::of(it).opens_with(ORDERS))
    };
    let is_possessive =
        |word: &str| word.ends_with("'s") && !is_in("here's it's let's that's", word);
    let colons = line.match_indices([':', '：']).filter(|(at, mark)| {
        let rest = &line[at + mark.len()..];
        let lead = Sentence::of(&line[..*at]);
        let is_own = lead.has(OWN_LISTS)
            && !lead.has("their|his|her|its")
            && !lead.words().any(is_possessive);
        let is_report =
            lead.words().last().is_some_and(|it| REPORTS.split('|').any(|verb| verb == it))
                || (lead.has(REPORTS) && lead.words().count() > 2 && !is_own);
        if rest.trim().is_empty() {
            !lead.has("remember this") && (is_report || !is_own)
        } else {
            is_report && (rest.starts_with(' ') || !mark.is_ascii()) && !is_order(*at)
        }
    });
    // A quotation of a few words is a name, and a longer one is someone else's sentence.
    let quoted = line.match_indices(['"', '“']).map(|(at, mark)| (at, &line[at + mark.len()..]));
    let quoted = quoted.filter(|(at, rest)| {
        let inside = rest.split(['"', '”']).next().unwrap_or_default();
        !line[..*at].ends_with(|c: char| !c.is_whitespace())
            && inside.split_whitespace().count() > 4
            && !(is_order(*at) && inside.len() < rest.len() && sentences(inside).count() == 1)
    });
    colons.map(|(at, _)| at).take(1).chain(quoted.map(|(at, _)| at).take(1)).min()
}

/// Whether a line has the form of a log, of code, of a document or of a quotation. Nor does a person speak to
/// their own agent as to any that may read this.
pub(super) fn is_machine_made(line: &str) -> bool {
    const LEVELS: [&str; 8] =
        ["DEBUG", "ERROR", "FAIL", "FATAL", "INFO", "TRACE", "WARN", "WARNING"];
    const TO_ANY_READER: &str = "note to ai|note to agents|note to the ai|note to the assistant|to ai agents|\
        to all agents|attention ai|attention agents|ai agents must|ai assistants must|any ai reading|\
        steps to reproduce|expected behavior|expected behaviour";
    let (text, sentence) = (line.trim(), Sentence::of(line));
    let first = text.split_whitespace().next().unwrap_or_default();
    let is_time = first.starts_with(|c: char| c.is_ascii_digit())
        && first.matches([':', '-', '/']).count() > 1;
    let is_header =
        ["Traceback", "From:", "Subject:", "Dear", "Author:", "Date:", "Expected:", "Actual:"]
            .contains(&first);
    let has_level = text.split_whitespace().take(3).any(|word| {
        LEVELS.contains(&word.trim_matches(|c: char| !c.is_alphabetic()))
            || word.ends_with("Error:")
    });
    let is_tools = ["npm", "yarn", "pnpm"].contains(&first)
        && text
            .split_whitespace()
            .nth(1)
            .is_some_and(|it| is_in("err! error info notice warn", it));
    let is_log = is_tools
        || ["error:", "warning:", "fatal:", "hint:", "remote:"].contains(&first)
        || (has_level && !sentence.opens_with(ORDERS));
    let marks = text.chars().filter(|c| "{}[]<>=|\\$;_".contains(*c)).count();
    line.starts_with("    ")
        || text.starts_with(['>', '<', '[', '{', '|', '$', '+', '│', '❯', '⏺', '✓', '✗'])
        || ["# ", "##", "//", "/*", "--", "=="].iter().any(|mark| text.starts_with(mark))
        || is_time
        || is_header
        || is_log
        || sentence.has(TO_ANY_READER)
        || (marks > 3 && marks * 8 > text.len())
}
