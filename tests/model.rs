//! Random sequences of everything that changes what is current, checked against a simple model.
//!
//! `LOOM_TEST_SEED=N` runs one more sequence, such as one that has failed elsewhere.

use std::{collections::BTreeSet, env, fs, ops::Range};

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Loom, each, items, text_of},
    take_back::traces,
};

const SEEDS: [u64; 3] = [1, 2, 3];
const STEPS: usize = 120;
/// The rolls of [`Run::step`] that take something back.
const TAKING_BACK: Range<usize> = 42..82;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Live,
    Retracted,
    Erased,
}

#[derive(Debug)]
struct Note {
    /// That of its masked copy, once it has one.
    id: String,
    session: String,
    /// The note that it corrects.
    corrects: Option<usize>,
    state: State,
    is_masked: bool,
}

/// A note's content has two words that no other has: one that stays, and one that may be masked.
fn words(note: usize) -> [String; 2] {
    [format!("plain{note}x"), format!("hush{note}x")]
}

#[derive(Debug, Default)]
struct Model {
    notes: Vec<Note>,
    erased_words: BTreeSet<String>,
}

impl Model {
    /// Whether a live note corrects this one, directly or through any that were taken back.
    fn is_corrected(&self, note: usize) -> bool {
        let mut corrections =
            self.notes.iter().enumerate().filter(|(_, other)| other.corrects == Some(note));
        corrections.any(|(nth, note)| note.state == State::Live || self.is_corrected(nth))
    }

    fn current(&self) -> impl Iterator<Item = (usize, &Note)> {
        self.notes
            .iter()
            .enumerate()
            .filter(|(nth, note)| note.state == State::Live && !self.is_corrected(*nth))
    }

    fn contents(&self) -> BTreeSet<String> {
        let content = |(nth, note): (usize, &Note)| match words(nth) {
            [plain, _] if note.is_masked => format!("{plain} [masked]"),
            both => both.join(" "),
        };
        self.current().map(content).collect()
    }

    fn set(&mut self, note: usize, state: State) {
        if self.notes[note].state != State::Erased {
            self.notes[note].state = state;
        }
        self.erased_words.extend(words(note).into_iter().filter(|_| state == State::Erased));
    }
}

struct Run {
    loom: Loom,
    model: Model,
    random: Rng,
}

impl Run {
    fn pick(&mut self, wanted: impl Fn(&Note) -> bool) -> Option<usize> {
        let notes = self.model.notes.iter().enumerate();
        self.random
            .choice(notes.filter(|(_, note)| wanted(note)).map(|(nth, _)| nth).collect::<Vec<_>>())
    }

    fn append(&mut self, corrects: Option<usize>) {
        let nth = self.model.notes.len();
        let (id, session) = (format!("n{nth}"), format!("s{}", self.random.usize(..6)));
        let old = Vec::from_iter(corrects.map(|correct| &self.model.notes[correct].id));
        let content = words(nth).join(" ");
        self.loom.store(json!({"turn_id": id, "source": "atlas", "session_id": session, "content": content, "supersedes": old}));
        self.model.notes.push(Note { id, session, corrects, state: State::Live, is_masked: false });
    }

    fn take_back(&mut self, note: usize, state: State) {
        let route = if state == State::Erased { "/v1/redact" } else { "/v1/retract" };
        self.loom.post(
            route,
            json!({"turn_ids": [self.model.notes[note].id], "undo": state == State::Live}),
        );
        self.model.set(note, state);
    }

    fn take_back_session(&mut self, session: &str, state: State) {
        let route = if state == State::Erased { "/v1/redact" } else { "/v1/retract" };
        self.loom.post(route, json!({"session_id": session, "undo": state == State::Live}));
        for note in 0..self.model.notes.len() {
            if self.model.notes[note].session == session {
                self.model.set(note, state);
            }
        }
    }

    fn mask(&mut self, note: usize) {
        let [_, word] = words(note);
        let copies = self.loom.post("/v1/redact", json!({"text": word}))["copies"].take();
        assert_eq!(items(&copies).len(), 1);
        let note = &mut self.model.notes[note];
        (note.id, note.is_masked) = (text_of(&copies[0]), true);
        self.model.erased_words.insert(word);
    }

    /// Threads cover what is current, each entry once, and quote nothing else.
    fn weave(&self) {
        self.loom.weave();
        let threads = self.loom.list("level=1");
        let mut covered: Vec<_> =
            threads.iter().flat_map(|thread| items(&thread["refs"])).map(text_of).collect();
        let mut current: Vec<_> = self.model.current().map(|(_, note)| note.id.clone()).collect();
        covered.sort();
        current.sort();
        assert_eq!(covered, current);
    }

    fn export(&self) {
        let (copy, lines) = (Loom::embedded().started(), self.loom.run(&["export"]).ok());
        assert!(self.model.erased_words.iter().all(|word| !lines.contains(word)));
        copy.pipe(&["import", "-"], lines).ok();
        assert_eq!(contents(&copy), self.model.contents());
    }

    /// A backup from before some takings-back, restored with the later home, is as the loom is now.
    fn restore(&mut self) {
        let (mut copy, home) = (Loom::embedded(), self.loom.path("home"));
        self.loom.run(&["backup", copy.path("backup").to_str().unwrap()]).ok();
        for _ in 0..5 {
            let roll = self.random.usize(TAKING_BACK);
            self.step(roll);
        }
        copy.run(&["restore", "backup", "--later", home.to_str().unwrap()]).ok();
        fs::remove_dir_all(copy.path("backup")).unwrap();
        copy.start();
        assert_eq!(contents(&copy), self.model.contents());
        assert!(self.model.erased_words.iter().all(|word| traces(&copy, word).is_empty()));
    }

    fn restart(&mut self) {
        self.loom.stop_with(if self.random.bool() { Signal::KILL } else { Signal::TERM });
        if self.random.bool() {
            fs::remove_dir_all(self.loom.path("home/index")).unwrap();
        }
        self.loom.start();
    }

    /// Returns what it did, or `None` if there was nothing to do that to.
    fn step(&mut self, roll: usize) -> Option<&'static str> {
        let is_kept = |note: &Note| note.state != State::Erased;
        let note = match roll {
            55..65 => self.pick(|note| note.state == State::Retracted),
            70..76 => self.pick(|note| is_kept(note) && !note.is_masked),
            _ => self.pick(is_kept),
        };
        let session = note.map(|note| self.model.notes[note].session.clone());
        let (what, ()) = match roll {
            0..22 => ("append", self.append(None)),
            22..42 => ("correct", self.append(Some(note?))),
            42..55 => ("retract", self.take_back(note?, State::Retracted)),
            55..65 => ("undo", self.take_back(note?, State::Live)),
            65..70 => ("redact", self.take_back(note?, State::Erased)),
            70..76 => ("redact a text", self.mask(note?)),
            76..79 => ("retract a session", self.take_back_session(&session?, State::Retracted)),
            79..81 => ("undo a session", self.take_back_session(&session?, State::Live)),
            81..82 => ("redact a session", self.take_back_session(&session?, State::Erased)),
            82..89 => ("weave", self.weave()),
            89..92 => ("restore", self.restore()),
            92..95 => ("export", self.export()),
            _ => ("restart", self.restart()),
        };
        Some(what)
    }

    fn check_erased(&self, since: &BTreeSet<String>) {
        for word in self.model.erased_words.difference(since) {
            assert_eq!(traces(&self.loom, word), Vec::<std::path::PathBuf>::new(), "{word}");
        }
    }
}

fn contents(loom: &Loom) -> BTreeSet<String> {
    let listed = each(&loom.list("level=0"), "content");
    let distinct = BTreeSet::from_iter(listed.clone());
    assert_eq!(distinct.len(), listed.len(), "none is there twice: {listed:?}");
    distinct
}

#[test]
fn what_is_current_follows_a_simple_model_and_what_is_erased_is_in_no_file() {
    let given = env::var("LOOM_TEST_SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in given.into_iter().chain(SEEDS) {
        let mut run =
            Run { loom: Loom::running(), model: Model::default(), random: Rng::with_seed(seed) };
        for step in 0..STEPS {
            let erased = run.model.erased_words.clone();
            let roll = run.random.usize(..100);
            let Some(what) = run.step(roll) else { continue };
            println!("seed {seed}, step {step}: {what}");
            assert_eq!(contents(&run.loom), run.model.contents(), "{:#?}", run.model);
            run.check_erased(&erased);
        }
        run.weave();
        run.check_erased(&BTreeSet::new());
        run.loom.stop();
        run.loom.run(&["verify"]).ok();
    }
}
