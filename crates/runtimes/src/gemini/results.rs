//! A tool's result, without what Gemini CLI puts round it.

use loom_schemas::{Json, turn::Call};

use crate::recorder::{payload, without_context};

const SHELL: &str = "run_shell_command";
/// The lines that follow a command's output. The last is there only if it ran to its end.
const TRAILERS: [&str; 5] =
    ["Error: (none)", EXIT_CODE, SIGNAL, "Background PIDs: ", "Process Group PGID: "];
const EXIT_CODE: &str = "Exit Code: ";
const SIGNAL: &str = "Signal: ";

pub(super) fn answered(tool: String, input: Option<Json>, output: &str, has_failed: bool) -> Call {
    let mut call = Call::new(tool, input);
    if matches!(&*call.tool, "replace" | "write_file") {
        call.files = payload::edited_files(&call.input);
    }
    let output = without_context(output);
    let inner = output.strip_prefix("<untrusted_context>\n");
    let mut output =
        inner.and_then(|it| it.strip_suffix("\n</untrusted_context>")).unwrap_or(output);
    if call.tool != SHELL || has_failed {
        return call.answered(output.into(), has_failed);
    }
    let mut trailers = Vec::new();
    for label in TRAILERS.iter().rev() {
        if let Some((rest, line)) = output.rsplit_once('\n').filter(|(_, it)| it.starts_with(label))
        {
            trailers.push((*label, &line[label.len()..]));
            output = rest;
        }
    }
    let has_failed = trailers.iter().any(|(label, value)| {
        [EXIT_CODE, SIGNAL].contains(label) && !matches!(*value, "0" | "(none)")
    });
    let output = output.strip_prefix("Output: ").unwrap_or(output);
    let output = if output == "(empty)" { String::new() } else { output.into() };
    if trailers.is_empty() { call.unconfirmed(output) } else { call.answered(output, has_failed) }
}
