//! A sentence as plain words, for finding phrases in it.

/// Words that open a clause and say nothing of it.
const LEADS: &str = "actually ah alright also and btw but cool fyi great hey hmm important just nah no nope note \
    now oh ok okay please pls plz so thanks then ugh well yeah yep yes";
/// What comes before the verb of a request.
const OPENERS: &str = "can you|can we|could you|could we|would you|will you|let's|lets|let us|i want you to|\
    i need you to|i'd like you to|i would like you to|try to";

pub(super) struct Sentence {
    /// In lower case, with one space before and after each word.
    spaced: String,
    /// The same for each clause, from its first word that says something.
    pub(super) clauses: Vec<String>,
    /// Whether it asks for an answer, and not politely for an act.
    pub(super) is_question: bool,
}

impl Sentence {
    pub(super) fn of(text: &str) -> Self {
        let lower = text.to_lowercase().replace('’', "'");
        let marked = [" - ", " -- ", " — ", " – ", ", ", "; ", ": ", " (", ") ", ". ", "! "]
            .iter()
            .filter(|mark| lower.contains(**mark))
            .fold(lower.clone(), |text, mark| text.replace(mark, "\n"));
        let parts: Vec<_> =
            marked.lines().map(|part| without_leads(&spaced(part)).to_owned()).collect();
        let is_polite = parts.iter().any(|part| after(part, OPENERS).is_some());
        let clauses = parts.iter().map(|part| after(part, OPENERS).map_or(&**part, without_leads));
        Self {
            spaced: spaced(&lower),
            clauses: clauses.filter(|it| !it.trim().is_empty()).map(Into::into).collect(),
            is_question: lower.trim_end().ends_with(['?', '？']) && !is_polite,
        }
    }

    /// Whether it has any of some phrases, which are parted by `|`.
    pub(super) fn has(&self, phrases: &str) -> bool {
        has(&self.spaced, phrases)
    }

    /// Whether a clause begins with one.
    pub(super) fn opens_with(&self, phrases: &str) -> bool {
        self.clauses.iter().any(|clause| after(clause, phrases).is_some())
    }

    /// Whether the first clause does.
    pub(super) fn begins_with(&self, phrases: &str) -> bool {
        self.clauses.first().is_some_and(|clause| after(clause, phrases).is_some())
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.spaced.split_whitespace()
    }
}

pub(super) fn has(spaced: &str, phrases: &str) -> bool {
    // Most phrases are absent, and `contains` shows that far sooner than a search for places.
    phrases.split(['|']).filter(|phrase| spaced.contains(phrase)).any(|phrase| {
        let mut places = spaced.match_indices(phrase).map(|(at, _)| at);
        places.any(|at| spaced[..at].ends_with(' ') && spaced[at + phrase.len()..].starts_with(' '))
    })
}

/// The rest of a clause that begins with one of some phrases.
pub(super) fn after<'a>(clause: &'a str, phrases: &str) -> Option<&'a str> {
    let clause = clause.strip_prefix(' ')?;
    phrases.split(['|']).find_map(|it| clause.strip_prefix(it).filter(|rest| rest.starts_with(' ')))
}

pub(super) fn first_word(clause: &str) -> &str {
    clause.split_whitespace().next().unwrap_or_default()
}

fn spaced(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let words = words.map(|word| word.trim_matches('\'')).filter(|word| !word.is_empty());
    let words = words.map(|word| if word == "dont" { "don't" } else { word });
    words.flat_map(|word| [" ", word]).chain([" "]).collect()
}

fn without_leads(mut clause: &str) -> &str {
    while let word = first_word(clause)
        && !word.is_empty()
        && (crate::subject::is_in(LEADS, word) || word.parse::<u8>().is_ok())
    {
        clause = &clause[1 + word.len()..];
    }
    clause
}
