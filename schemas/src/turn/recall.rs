//! Loom's own output within a call's, which is not stored again.

use std::borrow::Cow;

use loom_shell::Call as Command;

use super::{Call, checks::Role};
use crate::text::without_recall;

/// The names of Loom's MCP tools. Runtimes put a prefix before them.
const OWN_TOOLS: [&str; 10] = [
    "loom_append",
    "loom_get",
    "loom_learn",
    "loom_lens",
    "loom_query",
    "loom_retract",
    "loom_search",
    "rig_anchor_load",
    "rig_exec",
    "rig_heartbeat",
];
/// The commands of `loom` that print what is stored.
const READING_COMMANDS: [&str; 11] = [
    "anchor",
    "drift",
    "export",
    "fleet",
    "heartbeat",
    "lens",
    "lessons",
    "log",
    "search",
    "show",
    "why",
];
const RECALLED: &str = "[recalled from the loom, and not stored again]";

pub(super) fn is_own_tool(tool: &str) -> bool {
    OWN_TOOLS.iter().any(|own| tool.ends_with(own))
}

impl Call {
    /// Its output, less what came from a loom.
    pub(super) fn own_output(&self) -> Option<Cow<'_, str>> {
        let output = without_recall(self.output.as_deref()?);
        let is_all_recalled = matches!(&output, Cow::Owned(rest) if rest.trim().is_empty());
        Some(match self.reads_the_loom() {
            _ if is_all_recalled => RECALLED.into(),
            true if self.prints_whole_entries() => without_entries(&output).into(),
            true if !self.failed => RECALLED.into(),
            _ => output,
        })
    }

    /// Whether its output is stored memory: from `loom search` and the like, from curl, or from a
    /// script that calls Loom's tools.
    fn reads_the_loom(&self) -> bool {
        let Some(command) = self.command().filter(|_| self.files.is_empty()) else { return false };
        // What follows `<<` is a document, and no command.
        let script = command.split("<<").next().unwrap_or_default();
        script.split([';', '&', '|', '(', '`', '\n']).any(prints_memory)
            || (command.contains("tools.")
                && OWN_TOOLS.iter().any(|own| command.contains(&format!("{own}("))))
    }

    /// Whether all that its script takes from a loom is printed in a form that can be told from the rest.
    fn prints_whole_entries(&self) -> bool {
        let Some(script) = self.script() else { return false };
        let line =
            |command: &Command| format!("{} {}", command.program, command.arguments.join(" "));
        let commands: Vec<_> = script.commands().collect();
        let reading = (0..commands.len()).filter(|at| prints_memory(&line(commands[*at])));
        let reading: Vec<_> = reading.collect();
        let is_plain = |at: &usize| {
            let mut filters = commands[at + 1..].iter().take_while(|next| next.wiring.is_fed);
            let has_form = match program(&line(commands[*at])) {
                Some(("loom", Some("log" | "search" | "lens" | "export"))) => true,
                // Nothing marks the end of this one.
                Some(("loom", Some("show"))) => at + 1 == commands.len(),
                _ => false,
            };
            has_form && filters.all(|filter| filter.name() == "head" && !filter.has("c", "bytes"))
        };
        let is_other = |(at, command): (usize, &&Command)| {
            !reading.contains(&at) && Role::of(command) != Role::Filter && command.name() != "cd"
        };
        // One in a substitution may be printed in any form.
        reading.len()
            == script
                .calls
                .iter()
                .filter(|call| call.name() == "loom" && prints_memory(&line(call)))
                .count()
            && !reading.is_empty()
            && reading.iter().all(is_plain)
            && commands.iter().enumerate().any(is_other)
    }
}

/// An output with a note in place of each run of entries, as `loom log`, `search` and `show` print them.
fn without_entries(output: &str) -> String {
    const JSON: [&str; 4] = [r#"{"entries":"#, r#"{"hits":"#, r#"{"turn_id":"#, r#"{"tick":"#];
    let is_heading = |line: &str| {
        let time = line.split_once("Z  ").map(|(time, _)| time);
        time.is_some_and(|time| time.parse::<jiff::civil::DateTime>().is_ok())
            && line.split("  ").count() >= 4
    };
    let (mut kept, mut is_within) = (Vec::new(), false);
    for line in output.lines() {
        let is_shown_whole = line.starts_with("turn_id        ");
        is_within = is_heading(line) || (is_within && line.starts_with("    "));
        if !(is_within || is_shown_whole || JSON.iter().any(|start| line.starts_with(start))) {
            kept.push(line);
        } else if kept.last() != Some(&RECALLED) {
            kept.push(RECALLED);
        }
        if is_shown_whole {
            break;
        }
    }
    kept.join("\n")
}

/// Whether one simple command of a shell's does.
fn prints_memory(command: &str) -> bool {
    match program(command) {
        Some(("loom", Some(subcommand))) => READING_COMMANDS.contains(&subcommand),
        Some(("curl" | "wget", _)) => {
            [":7466/v1/", "LOOM_URL"].iter().any(|sign| command.contains(sign))
        }
        _ => false,
    }
}

/// Whether a script asks a loom to erase a text, and so may hold that text in any form.
pub(crate) fn erases_text(script: &str) -> bool {
    if !script.contains("redact") {
        return false;
    }
    // The lines that follow one with `<<` are a document, and no command.
    let opened = script.find("<<").unwrap_or(script.len());
    let end = script[opened..].find('\n').map_or(script.len(), |length| opened + length);
    let mut commands = script[..end].split([';', '&', '|', '(', '`', '\n']);
    let is_fed = script.contains(['|', '\n']) || script.contains("<<") || script.contains("<(");
    commands.any(|command| match program(command) {
        Some(("loom", Some("redact"))) => {
            let argument =
                command.split_once("--text").map(|(_, rest)| rest.trim_start_matches([' ', '=']));
            argument.is_some_and(|argument| is_fed || !argument.starts_with('-'))
        }
        Some(("curl" | "wget", _)) => script.contains("/v1/redact") && script.contains("text"),
        _ => false,
    })
}

/// The program that one simple command runs, and its first argument that is no option of Loom's.
fn program(command: &str) -> Option<(&str, Option<&str>)> {
    const LEADING: [&str; 9] =
        ["do", "else", "env", "exec", "if", "sudo", "then", "time", "timeout"];
    let is_leading = |word: &&str| {
        LEADING.contains(word)
            || word.contains('=')
            || word.starts_with(|c: char| c.is_ascii_digit())
    };
    let mut words = command.split_whitespace().skip_while(is_leading);
    let program = words.next()?.trim_matches('"').rsplit('/').next()?;
    while let Some(word) = words.next() {
        match word {
            "--json" | "--no-mask" => {}
            option if option.contains('=') => {}
            option if option.starts_with("--") => drop(words.next()),
            subcommand => return Some((program, Some(subcommand))),
        }
    }
    Some((program, None))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Json;

    #[test]
    fn only_commands_that_print_memory_read_the_loom() {
        let reads = |command: &str| {
            Call::new("Bash", Some(Json::of(&json!({"command": command})))).reads_the_loom()
        };
        for command in [
            "loom --entity a search nginx",
            "for q in a b; do timeout 5 loom search $q; done",
            "cd /srv && LOOM_ENTITY=a ~/bin/loom --json log | head",
            "curl -s 'localhost:7466/v1/search?q=x'",
            "text(await tools.loom.loom_search({query: 'x'}))",
        ] {
            assert!(reads(command), "{command}");
        }
        for command in [
            "git log loom",
            "cd loom && git show",
            "loom append the search page",
            "git commit -F - <<E\nloom search is fast\nE",
            "rg 'loom_get('",
        ] {
            assert!(!reads(command), "{command}");
        }
    }
}
