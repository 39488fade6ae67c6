//! What a lesson is for and what it is against, and so whether two say the same or the opposite.

use std::{collections::BTreeSet, sync::LazyLock};

use frostem::{Algorithm, Stemmer};

use super::sentence::Sentence;
use crate::subject::{is_in, is_routine, is_telling};

/// Words that say nothing of what an instruction is about.
const FILLERS: &str = "a about again all also always an and any anymore are as at be because been but by can \
    choose chose could decided did do does ever every for forget forward from future going had has have here i i'd \
    if in into is it it's its just keep let's lets make me must my need now of ok okay on only or our please \
    prefer project remember repo repository right rule should so some sure switch switched switching than that the their \
    them then there these they think this those to too us use used uses using want was we we're well were what \
    when whenever which will with would yeah yes you your actually go \
    already said told";
/// What follows one of these in its clause is what the speaker is against.
const NEGATIONS: &str =
    "avoid don't doesn't never no not shouldn't mustn't stop without drop dropped dropping";
/// A project uses one of each of these at a time.
const ALTERNATIVES: [&str; 12] = [
    "npm pnpm yarn bun",
    "pip poetry uv pipenv conda",
    "tabs spaces",
    "jest vitest mocha",
    "pytest unittest",
    "rebase merge squash",
    "british american",
    "english german french spanish chinese japanese",
    "postgres postgresql mysql sqlite mongodb",
    "camelcase snake kebab",
    "maven gradle",
    "docker podman",
];

/// How a later lesson stands to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It says it again.
    Repeats,
    /// It says the opposite.
    Reverses,
    /// It may be an exception or a reversal, and only a person can tell.
    MayConflict,
    /// Both can hold.
    Unrelated,
}

type Stems = BTreeSet<String>;

/// The stems of the words that a text is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    wanted: Stems,
    unwanted: Stems,
    /// Those of both that could name a subject.
    telling: Stems,
    /// What follows its last "to", which tells "JSON to YAML" from "YAML to JSON".
    goal: Option<String>,
    links: BTreeSet<Link>,
}

/// A kind of word that joins the parts of a text, or joins it to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    /// It asks for more than one thing.
    And,
    /// It goes over from one thing to another.
    Switch,
    /// It adds to what holds already.
    Too,
    /// It holds only at times.
    When,
    /// What it forbids is allowed on a condition.
    Unless,
}

impl Terms {
    /// Those of a few sentences.
    pub fn of(text: &str) -> Self {
        let mut terms = Self::default();
        terms.links.extend(text.contains(" and ").then_some(Link::And));
        for clause in text.lines().flat_map(|line| Sentence::of(line).clauses) {
            let clause = [" don't forget ", " do not forget ", " never forget "]
                .iter()
                .fold(clause, |clause, it| clause.replace(it, " "));
            let is_choice = clause.contains(" prefer ") || clause.contains(" chose ");
            let (mut is_unwanted, mut last) = (false, "");
            for word in clause.split_whitespace() {
                terms.links.extend(match (last, word) {
                    (_, "switched" | "switching") | ("we", "moved") => Some(Link::Switch),
                    (_, "also") | ("as", "well") => Some(Link::Too),
                    (_, "too") if clause.ends_with(" too ") => Some(Link::Too),
                    (_, "after" | "before" | "if" | "when" | "whenever") => Some(Link::When),
                    (_, "except" | "unless" | "until" | "without") => Some(Link::Unless),
                    _ => None,
                });
                if last == "to" || last == "into" {
                    terms.goal = Some(stem(word));
                }
                match (std::mem::replace(&mut last, word), word) {
                    ("instead", "of") | ("rather", "than") => is_unwanted = true,
                    (verb, "from") if verb.starts_with("switch") || verb == "away" => {
                        is_unwanted = true;
                    }
                    (_, "over") if is_choice => is_unwanted = true,
                    (_, "to") if clause.contains(" switch") => is_unwanted = false,
                    (_, "but" | "always" | "because" | "since") | ("and", "use") => {
                        is_unwanted = false;
                    }
                    _ if is_in(NEGATIONS, word) => is_unwanted = true,
                    (_, "instead" | "rather" | "longer") => {}
                    _ => terms.add(word, is_unwanted),
                }
            }
        }
        terms
    }

    fn add(&mut self, word: &str, is_unwanted: bool) {
        let is_unspaced = word.chars().any(|c| c >= '\u{3040}');
        let letters: Vec<_> = word.chars().filter(|_| is_unspaced).collect();
        // Where no space parts the words, two characters in a row stand for one.
        let pairs = letters.windows(2).map(String::from_iter);
        let whole = (!is_unspaced && !is_in(FILLERS, word)).then(|| stem(word));
        for stem in pairs.chain(whole) {
            if is_telling(word) && !is_routine(word) {
                self.telling.insert(stem.clone());
            }
            if is_unwanted { &mut self.unwanted } else { &mut self.wanted }.insert(stem);
        }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.all().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.wanted.union(&self.unwanted)
    }

    fn has(&self, stem: &String) -> bool {
        self.wanted.contains(stem) || self.unwanted.contains(stem)
    }

    /// How many of them another text has too.
    pub fn shared_with(&self, other: &Self) -> usize {
        self.all().filter(|stem| other.has(stem)).count()
    }

    /// Whether a prompt with these terms is about a lesson's subject.
    pub fn bears_on(&self, lesson: &Self) -> bool {
        let (shared, telling) =
            (self.shared_with(lesson), self.telling.intersection(&lesson.telling).count());
        shared >= 2
            && (2 * shared >= lesson.len() || telling >= 2 && 4 * shared >= lesson.len().min(16))
    }

    /// Whether its evidence has most of its words, and nearly all that could name something.
    pub fn is_grounded_in(&self, evidence: &Self) -> bool {
        let named = self.telling.iter().filter(|stem| evidence.has(stem)).count();
        5 * named >= 4 * self.telling.len() && 2 * self.shared_with(evidence) >= self.len()
    }

    /// Whether it is for most of what another text is against, or the other way round.
    pub fn contradicts(&self, other: &Self) -> bool {
        let flipped = |one: &Self, other: &Self| {
            (&one.wanted - &one.unwanted).intersection(&(&other.unwanted - &other.wanted)).count()
        };
        2 * (flipped(self, other) + flipped(other, self)) > self.shared_with(other)
    }

    /// Whether it is plainly against running a program.
    pub fn is_against(&self, program: &str) -> bool {
        let program = stem(program);
        let prefers_another = alternatives().iter().any(|family| {
            family.contains(&program) && self.wanted.len() <= 3 && !self.wanted.is_disjoint(family)
        });
        !self.wanted.contains(&program)
            && (prefers_another || (self.unwanted.len() == 1 && self.unwanted.contains(&program)))
    }

    /// Whether two requests ask for much the same, in words that may differ a little.
    pub fn is_like(&self, other: &Self) -> bool {
        let shared = self.wanted.intersection(&other.wanted).count()
            + self.unwanted.intersection(&other.unwanted).count();
        shared >= 2 && {
            let (own, others) = (self.len(), other.len());
            3 * shared >= 2 * own.min(others) && 5 * shared >= 2 * own.max(others)
        }
    }

    /// How these, which came later, stand to `earlier`.
    pub fn relation_to(&self, earlier: &Self) -> Relation {
        let covers = |part: &Stems, whole: &Stems| {
            !part.is_empty() && part.is_subset(whole) && 2 * part.len() >= whole.len()
        };
        let lies_in = |part: &Stems, whole: &Stems| !part.is_empty() && part.is_subset(whole);
        let (added, dropped) = (&self.wanted - &earlier.wanted, &earlier.wanted - &self.wanted);
        let is_swap =
            alternatives().iter().any(|it| !it.is_disjoint(&added) && !it.is_disjoint(&dropped));
        let are_figures = |stems: &Stems| {
            !stems.is_empty()
                && stems.iter().all(|stem| stem.contains(|c: char| c.is_ascii_digit()))
        };
        let kept = self.wanted.len() - added.len();
        let differs_in_one = added.len() == 1 && dropped.len() == 1;
        // What both are for is their common setting, as "tests" in "use vitest for tests, not jest".
        let forbids = &self.unwanted - &earlier.unwanted;
        let allows = &earlier.unwanted - &self.unwanted;
        let (own, earliers) =
            (|link| self.links.contains(&link), |link| earlier.links.contains(&link));
        let is_narrower = [Link::When, Link::Unless].into_iter().any(|it| own(it) != earliers(it));
        let is_left =
            |stem: &String| !self.has(stem) && alternatives().iter().all(|it| !it.contains(stem));
        let is_partial = earliers(Link::And) && earlier.all().any(is_left);
        let has_other_goal =
            self.goal.as_ref().zip(earlier.goal.as_ref()).is_some_and(|(own, other)| own != other);

        // "Never commit without testing" is another way to say "always test before a commit".
        let is_addition = (own(Link::Too)
            && forbids.is_empty()
            && !added.is_empty()
            && allows.is_disjoint(&added))
            || (own(Link::Unless)
                && earlier.unwanted.is_empty()
                && !earlier.wanted.is_disjoint(&self.unwanted)
                && earliers(Link::When));
        if is_addition {
            Relation::Unrelated
        } else if covers(&forbids, &dropped)
            || (!allows.is_empty() && allows == added)
            || (is_swap && differs_in_one)
            || (kept > 0 && are_figures(&added) && are_figures(&dropped))
        {
            if is_narrower || is_partial { Relation::MayConflict } else { Relation::Reverses }
        } else if lies_in(&dropped, &forbids)
            || lies_in(&forbids, &dropped)
            || covers(&allows, &added)
            || (is_swap && (kept > 0 || added.len().min(dropped.len()) == 1))
            || (kept > 1 && differs_in_one)
            || (own(Link::Switch) && kept > 0 && !added.is_empty() && !dropped.is_empty())
        {
            Relation::MayConflict
        } else if added.is_empty()
            && forbids.is_empty()
            && 2 * self.len() >= earlier.len()
            && !self.is_empty()
            && !(is_narrower && self.len() < earlier.len())
        {
            if has_other_goal && self.len() == earlier.len() {
                Relation::MayConflict
            } else {
                Relation::Repeats
            }
        } else {
            Relation::Unrelated
        }
    }
}

fn stem(word: &str) -> String {
    Stemmer::new(Algorithm::English).stem(word).into()
}

fn alternatives() -> &'static [Stems] {
    static FAMILIES: LazyLock<Vec<Stems>> = LazyLock::new(|| {
        ALTERNATIVES.iter().map(|family| family.split(' ').map(stem).collect()).collect()
    });
    &FAMILIES
}

#[cfg(test)]
mod tests {
    use super::{Relation::*, *};

    #[test]
    fn a_later_lesson_repeats_reverses_or_leaves_an_earlier_one() {
        for (earlier, later, relation) in [
            ("Always use pnpm here.", "always use pnpm", Repeats),
            ("Always use pnpm, never npm.", "Use pnpm!", Repeats),
            ("Always use pnpm.", "From now on use yarn instead of pnpm.", Reverses),
            ("Always use pnpm.", "Always use yarn.", Reverses),
            ("Always use pnpm, never npm.", "From now on use npm, not pnpm.", Reverses),
            ("Always push to main.", "Never push to main.", Reverses),
            ("Never push to main.", "From now on, push to main.", Reverses),
            ("Always use Node 20.", "Always use Node 22.", Reverses),
            (
                "We chose Redis for the cache.",
                "We switched from Redis to Valkey for the cache.",
                Reverses,
            ),
            ("Always use pnpm.", "Never use pnpm inside the Docker image.", MayConflict),
            (
                "Always deploy to the Oslo region.",
                "Always deploy to the Paris region.",
                MayConflict,
            ),
            ("Always use pnpm.", "Always use TypeScript.", Unrelated),
            ("Never push to main.", "Always push to a feature branch, not to main.", Unrelated),
            (
                "Always run the tests before a commit.",
                "Never run the tests in parallel.",
                Unrelated,
            ),
            ("Always test on Python 3.11.", "Always test on Python 3.12 too.", Unrelated),
            ("Always use Docker.", "Always use Podman as well.", Unrelated),
            ("Always run the tests and the linter.", "Never run the linter.", MayConflict),
            (
                "Always run the tests before committing.",
                "Never commit without running the tests.",
                Unrelated,
            ),
            ("Always update the changelog.", "Never forget to update the changelog.", Repeats),
            ("Never push to main without asking me.", "Never push to main.", Unrelated),
            ("Always run the tests before a release.", "Always run the tests.", Unrelated),
            ("Always convert JSON to YAML.", "Always convert YAML to JSON.", MayConflict),
            (
                "Always use pnpm, and never commit to main.",
                "Use yarn instead of pnpm.",
                MayConflict,
            ),
            ("We chose Redis for the cache.", "We switched the cache to Memcached.", MayConflict),
            ("We chose REST.", "We decided to drop REST and use gRPC.", Reverses),
            ("Never commit secrets.", "Never commit generated files.", Unrelated),
        ] {
            assert_eq!(Terms::of(later).relation_to(&Terms::of(earlier)), relation, "{later}");
        }
    }
}
