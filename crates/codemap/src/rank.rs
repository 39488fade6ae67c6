//! Which files and definitions matter for a task.
//!
//! A file scores for each of the task's words that it has: more for a rare word, and more in its path or in
//! a definition's name than elsewhere. Then each file passes a share of its score to those whose definitions
//! it uses, since whoever changes it will need those too.

#![expect(clippy::cast_precision_loss, reason = "a score needs no more")]

use std::collections::{HashMap, HashSet};

use frostem::{Algorithm, Stemmer};

use crate::outline::{Outline, words_of};

const IN_PATH: f64 = 3.0;
const IN_DEFINITION: f64 = 2.0;
/// For defining a name that the task spells out.
const NAMED: f64 = 6.0;
const PASSED_ON: f64 = 0.3;
/// A name that more files define says nothing of which one is meant.
const DEFINERS: usize = 2;
/// Each term is a bit in a mask.
const TERMS: usize = 64;

pub(crate) struct Ranked {
    /// Its place among the outlines.
    pub(crate) file: usize,
    /// For each of its definitions.
    pub(crate) definitions: Vec<f64>,
}

/// The stems of a task's words, and which of them each word of the code has.
struct Terms<'a> {
    stems: Vec<String>,
    masks: HashMap<&'a str, u64>,
}

impl<'a> Terms<'a> {
    fn of(task: &str) -> Self {
        let mut seen = HashSet::new();
        let stems = words_of(task).flat_map(stems).filter(|stem| seen.insert(stem.clone()));
        Self { stems: stems.take(TERMS).collect(), masks: HashMap::new() }
    }

    fn mask(&mut self, words: impl IntoIterator<Item = &'a str>) -> u64 {
        let Self { stems: own, masks } = self;
        let of_word = |word| {
            let places = stems(word).filter_map(|stem| own.iter().position(|it| *it == stem));
            places.fold(0, |mask, at| mask | 1 << at)
        };
        words
            .into_iter()
            .fold(0, |mask, word| mask | *masks.entry(word).or_insert_with(|| of_word(word)))
    }
}

/// Those of the parts of a name such as `parseRetry_after`.
fn stems(word: &str) -> impl Iterator<Item = String> {
    let (mut spaced, mut before) = (String::new(), '_');
    for letter in word.chars() {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some('_'));
        spaced.extend(letter.to_lowercase());
        before = letter;
    }
    let stemmer = Stemmer::new(Algorithm::English);
    let parts = spaced.split(|c: char| !c.is_alphabetic()).filter(|part| part.len() > 1);
    parts.map(|part| stemmer.stem(part).into()).collect::<Vec<_>>().into_iter()
}

/// The best first. If no word of the task is in the code, those that are used most.
pub(crate) fn rank(files: &[(String, Outline)], task: &str) -> Vec<Ranked> {
    let mut terms = Terms::of(task);
    let anywhere: Vec<_> =
        files.iter().map(|(path, it)| terms.mask(it.words().chain(words_of(path)))).collect();
    let rarity = |at: usize| {
        let having = anywhere.iter().filter(|mask| *mask >> at & 1 == 1).count() as f64;
        (1.0 + (files.len() as f64 - having + 0.5) / (having + 0.5)).ln()
    };
    let rarities: Vec<_> = (0..terms.stems.len()).map(rarity).collect();
    let worth = |mask: u64| -> f64 {
        rarities.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1).map(|(_, it)| it).sum()
    };
    let spelt: HashSet<_> = words_of(task).filter(|word| stems(word).count() > 1).collect();
    let average =
        files.iter().map(|(_, it)| it.words().count()).sum::<usize>() as f64 / files.len() as f64;

    let (mut ranked, mut scores) = (Vec::new(), Vec::new());
    for (file, (path, outline)) in files.iter().enumerate() {
        let names = || outline.definitions.iter().map(|it| it.name.as_str());
        let of_name =
            |name| worth(terms.mask([name])) * if spelt.contains(name) { NAMED } else { 1.0 };
        let definitions: Vec<_> = names().map(of_name).collect();
        // As in BM25, a long file has any word by chance.
        let length = 0.5 + 0.5 * outline.words().count() as f64 / average.max(1.0);
        let by_words = (worth(anywhere[file]) + worth(terms.mask(names()))) / length.sqrt();
        let best = definitions.iter().copied().fold(0.0, f64::max);
        scores.push(by_words + IN_DEFINITION * best + IN_PATH * worth(terms.mask(words_of(path))));
        ranked.push(Ranked { file, definitions });
    }
    let has_matches = scores.iter().any(|score| *score > 0.0);
    let passed = passed_on(
        files,
        &if has_matches { scores.clone() } else { vec![1.0; files.len()] },
        has_matches,
    );
    let total = |it: &Ranked| scores[it.file] + passed[it.file];
    ranked.retain(|it| !has_matches || total(it) > 0.0);
    ranked.sort_by(|a, b| total(b).total_cmp(&total(a)));
    ranked
}

/// What each file gets from those that use it: from the best alone, or else from all.
fn passed_on(files: &[(String, Outline)], scores: &[f64], from_the_best: bool) -> Vec<f64> {
    let mut definers: HashMap<_, Vec<_>> = HashMap::new();
    for (file, (_, outline)) in files.iter().enumerate() {
        // A plain word is as likely to be in a comment.
        let names = outline
            .definitions
            .iter()
            .filter(|it| it.name.contains(|c: char| c == '_' || c.is_uppercase()));
        names.for_each(|it| definers.entry(it.name.as_str()).or_default().push(file));
    }
    let mut passed = vec![0.0_f64; files.len()];
    for (user, (_, outline)) in files.iter().enumerate() {
        let used =
            outline.words().filter_map(|word| definers.get(word)).filter(|it| it.len() <= DEFINERS);
        for &file in used.flatten().filter(|file| **file != user).collect::<HashSet<_>>() {
            let share = PASSED_ON * scores[user];
            passed[file] =
                if from_the_best { passed[file].max(share) } else { passed[file] + share };
        }
    }
    passed
}
