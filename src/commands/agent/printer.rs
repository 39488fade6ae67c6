//! Shows an agent's work as lines on standard error.

use loom_agent::{Event, Frontend};
use loom_schemas::text::one_line;

use crate::output;

const LINE_BYTES: usize = 200;

pub(super) struct Printer;

impl Frontend for Printer {
    fn show(&self, event: Event<'_>) {
        match event {
            Event::Remark(text) if !text.trim().is_empty() => output::note(text.trim()),
            Event::Call { summary, .. } => output::aside(format_args!("→ {summary}")),
            Event::Result { output, failed: true, .. } => {
                let last_line = output.trim_end().lines().next_back().unwrap_or_default();
                output::aside(format_args!("  failed: {}", one_line(last_line, LINE_BYTES)));
            }
            Event::Note(text) => output::note(text),
            Event::Warning(text) => output::warning(text),
            _ => {}
        }
    }
}
