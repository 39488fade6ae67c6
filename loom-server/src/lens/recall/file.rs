//! Recall at a file: a note that names it, or else the reason for a change to it.
//!
//! That other sessions touched a file tells an agent nothing, so without either there is silence.

use loom_schemas::{GIT_RUNTIME, event_type, limits::RECALLED_FILES};
use loom_store::{Field, Predicate, Sort};
use loom_weave::Card;

use super::Recall;
use crate::{
    Result,
    lens::{
        candidates::{Candidate, is_work},
        tick::Scene,
    },
};

/// So many of the newest memories of a file are looked at.
const MEMORIES: usize = 8;
/// Many files of one project have each of these names.
const USUAL_NAMES: [&str; 9] =
    ["__init__", "cargo", "index", "lib", "main", "mod", "package", "page", "readme"];

impl Scene<'_> {
    pub(super) fn recall_files(&self, paths: &[String], recall: &mut Recall) -> Result<()> {
        for path in paths.iter().take(RECALLED_FILES) {
            let found = match self.note_on(path)? {
                Some(note) => Some(note),
                None => self.reason_for(path)?,
            };
            match found {
                Some(found) if found.quotes().all(|seq| self.session.seen.contains(seq)) => {
                    recall.pass_over(Some(found.entry.seq), "the session has been shown it");
                }
                Some(found) => {
                    let is_told = recall.candidates().any(|told| told.entry.seq == found.entry.seq);
                    recall.on_files.extend((!is_told).then(|| (path.clone(), found)));
                }
                None => recall.pass_over(
                    None,
                    format!("no note names {path}, and no change to it has a reason"),
                ),
            }
        }
        Ok(())
    }

    fn note_on(&self, path: &str) -> Result<Option<Candidate>> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let notes = (self.filter.memories(self.session))
            .and(!Field::EventType.is(event_type::THREAD))
            .and(!Field::Runtime.is(GIT_RUNTIME))
            .and(Predicate::Mentions(name.to_owned()));
        let mut notes = self.view.entries(notes, Sort::NewestFirst, MEMORIES)?.into_iter();
        let fit = |text: &str| f32::from(names(text, path));
        let note =
            notes.find(|note| !is_work(note) && note.gist().is_some_and(|text| names(&text, path)));
        Ok(note.and_then(|note| self.excerpt(note, "names the file", fit)))
    }

    fn reason_for(&self, path: &str) -> Result<Option<Candidate>> {
        let threads = (self.filter.memories(self.session))
            .and(Field::EventType.is(event_type::THREAD))
            .and(Field::File.is(path));
        let threads = self.view.entries(threads, Sort::NewestFirst, MEMORIES)?;
        for thread in threads.into_iter().filter(|thread| self.filter.is_of_project(thread)) {
            // A later task that was all about the file may have undone whatever an earlier one said.
            let is_last_word = thread.files().len() <= 2;
            let choose = |lines: &[_], keep: &dyn Fn(&_) -> bool| Card::of_file(lines, keep, path);
            let card = self.card(thread, "says why the file was changed", choose)?;
            if card.is_some() || is_last_word {
                return Ok(card);
            }
        }
        Ok(None)
    }
}

/// Whether a text has a path, or an end of it such as the file's name. A name with no ending may be any word.
fn names(text: &str, path: &str) -> bool {
    let is_in_path = |c: char| c.is_alphanumeric() || "/._-[]@+".contains(c);
    let mut chunks =
        text.split(|c| !is_in_path(c)).map(|it| it.trim_end_matches('.').trim_start_matches("./"));
    chunks.any(|chunk| {
        let is_end = path.strip_suffix(chunk).is_some_and(|rest| rest.ends_with('/'));
        let stem = chunk.split('.').next().unwrap_or_default().to_lowercase();
        let is_plain_name = chunk.contains('.') && !USUAL_NAMES.contains(&&*stem);
        chunk == path || (is_end && (chunk.contains('/') || is_plain_name))
    }) || (path.contains(|c| !is_in_path(c)) && text.contains(path))
}
