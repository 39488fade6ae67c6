//! Quotes the code that matters for a task, within a budget.

use std::{collections::BTreeSet, fmt::Write};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Map,
    outline::Definition,
    rank::{Ranked, rank},
};

const FILES: usize = 30;
/// How many of the best files have definitions quoted whole, and how many each.
const QUOTED_FILES: usize = 4;
const QUOTED_DEFINITIONS: usize = 3;
const QUOTED_LINES: usize = 60;
/// How many definitions of a file have their first lines shown.
const LISTED_DEFINITIONS: usize = 8;
const LINE_CHARACTERS: usize = 160;

/// What a task needs of the code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    /// Each file's path, and then lines of it with their numbers.
    pub text: String,
    /// The files in it, the best first.
    pub files: Vec<String>,
}

impl Map {
    /// What matters for `task` in at most `bytes`, as of the last update.
    pub fn pack(&self, task: &str, bytes: usize) -> Result<Pack, Error> {
        let (files, mut pack) = (self.outlines()?, Pack::default());
        for (place, Ranked { file, definitions: scores }) in
            rank(&files, task).iter().take(FILES).enumerate()
        {
            let (path, outline) = &files[*file];
            let mut best: Vec<_> = outline.definitions.iter().zip(scores).collect();
            best.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            best.truncate(LISTED_DEFINITIONS);
            let matching = best.iter().filter(|(_, score)| **score > 0.0).count();
            let best: Vec<_> = best.into_iter().map(|(definition, _)| definition).collect();
            let (source, left) = (self.source(path), bytes - pack.text.len());
            let most_quoted =
                if place < QUOTED_FILES { matching.min(QUOTED_DEFINITIONS) } else { 0 };
            // Bodies leave room for later files. The names alone may take all that is left.
            let with_bodies =
                (1..=most_quoted).rev().map(|quoted| excerpt(path, &source, &best, quoted));
            let names =
                (0..=best.len()).rev().map(|listed| excerpt(path, &source, &best[..listed], 0));
            let mut choices = with_bodies.filter(|it| it.len() <= left / 2).chain(names);
            let Some(excerpt) = choices.find(|it| it.len() <= left) else { break };
            pack.text.push_str(&excerpt);
            pack.files.push(path.clone());
        }
        Ok(pack)
    }
}

/// The first line of each definition, and the bodies of the first so many.
fn excerpt(path: &str, source: &str, definitions: &[&Definition], quoted: usize) -> String {
    let shown =
        definitions.iter().enumerate().flat_map(|(at, Definition { lines: (first, last), .. })| {
            *first..=if at < quoted { (*last).min(first + QUOTED_LINES) } else { *first }
        });
    let shown: BTreeSet<_> = shown.collect();
    let mut text = format!("{path}\n");
    for (number, line) in source.lines().enumerate().filter(|(number, _)| shown.contains(number)) {
        let line: String = line.chars().take(LINE_CHARACTERS).collect();
        let _ = writeln!(text, "{:>5} {}", number + 1, line.trim_end());
    }
    text
}
