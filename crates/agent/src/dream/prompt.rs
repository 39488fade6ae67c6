//! What the model is sent for one batch.

use loom_schemas::{
    Entry, Lesson, Line, LineKind, TurnId,
    text::{RECALL_CLOSE, RECALL_OPEN, one_line, quotation, shorten},
};

const INSTRUCTIONS: &str = include_str!("instructions.md");
const ANCHOR_BYTES: usize = 2000;
const LESSON_BYTES: usize = 300;
/// A person's words are always given. Of a thread's other lines, only so much is.
const WORK_BYTES: usize = 900;
const LINE_BYTES: usize = 260;

pub(super) struct Prompt {
    pub(super) instructions: String,
    /// It is in a lens's frame, so that it is never stored as anyone's words.
    pub(super) material: String,
    /// How many of the threads it has.
    pub(super) threads: usize,
}

impl Prompt {
    /// With as many of the first threads as fit in `bytes`, if any does.
    pub(super) fn of(
        anchor: Option<&str>,
        lessons: &[Lesson],
        threads: &[Entry],
        bytes: usize,
    ) -> Option<Self> {
        let anchor = anchor.map(|it| {
            format!(
                "\nYou read as the agent whose anchor this is:\n{}\n",
                shorten(it, ANCHOR_BYTES)
            )
        });
        let instructions = format!("{INSTRUCTIONS}{}", anchor.unwrap_or_default());
        let room = bytes.checked_sub(instructions.len() + RECALL_CLOSE.len())?;
        let mut material = format!("{RECALL_OPEN}\n## Lessons\n");
        let mut lessons: Vec<_> = lessons.iter().collect();
        lessons.sort_by_key(|it| std::cmp::Reverse(it.state));
        for line in lessons.into_iter().map(line_of) {
            material.extend((material.len() + line.len() <= room / 4).then_some(line));
        }
        let mut taken = 0;
        for thread in threads {
            let text = text_of(thread);
            if material.len() + text.len() > room {
                break;
            }
            material.push_str(&text);
            taken += 1;
        }
        (taken > 0).then(|| Self {
            instructions,
            material: material + RECALL_CLOSE,
            threads: taken,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.instructions.len() + self.material.len()
    }
}

fn line_of(lesson: &Lesson) -> String {
    let kind = if lesson.details.is_overview { "overview".into() } else { lesson.kind.to_string() };
    let (id, text) = (TurnId::short(lesson.seq), one_line(&lesson.text, LESSON_BYTES));
    quotation(&format!("{id}, {} {kind}: {text}", lesson.state))
}

fn text_of(thread: &Entry) -> String {
    let lines = thread.thread().map(|thread| thread.lines).unwrap_or_default();
    let mut room = WORK_BYTES;
    let mut told = Vec::new();
    for passage in lines.chunk_by(|a, b| a.kind == b.kind && a.turn_id == b.turn_id) {
        let label = match passage[0].kind {
            LineKind::Asked => "Person",
            LineKind::Decided | LineKind::Ended => "Agent",
            LineKind::Failed => "Failed",
            LineKind::Error => "Error",
            LineKind::Did | LineKind::Fixed => "Ran",
            LineKind::Passed => "Passed",
            _ => continue,
        };
        let piece = |line: &Line| format!("{}{}", line.text, if line.cut { " …" } else { "" });
        let text = passage.iter().map(piece).collect::<Vec<_>>().join(" ");
        if passage[0].kind == LineKind::Asked {
            told.push(format!("{label}: {text}"));
        } else if let Some(left) = room.checked_sub(text.len().min(LINE_BYTES)) {
            room = left;
            told.push(format!("{label}: {}", shorten(&text, LINE_BYTES)));
        }
    }
    if told.is_empty() {
        return String::new();
    }
    format!("\n## Work on {}\n{}", thread.ts_utc.strftime("%F"), quotation(&told.join("\n")))
}
