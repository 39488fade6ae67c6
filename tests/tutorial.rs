//! Follows the tutorial, and expects what it shows.

use std::path::Path;

use regex::Regex;

use crate::harness::{Loom, eventually, run};

const TUTORIAL: &str = include_str!("../docs/tutorial.md");

/// The text without what differs from run to run: times, ages, new ids and places in the log.
fn steady(text: &str) -> String {
    let varying = r#"\d{4}-\d\d-\d\d \S+Z|\d+s ago|[0-9a-f]{8}-[0-9a-f-]{27}|"seq":\d+|id @\d+"#;
    Regex::new(varying).unwrap().replace_all(text.trim(), "…").into()
}

/// Runs the commands of a `console` block. Returns what they print, and what the block says that they do.
fn replay(loom: &Loom, block: &str) -> (String, String) {
    let (mut script, mut shown, mut is_in_document) =
        ("exec 2>&1\n".to_owned(), String::new(), false);
    for line in block.replace("7466", loom.url("").rsplit(':').next().unwrap()).lines() {
        match line.strip_prefix("$ ").or(is_in_document.then_some(line)) {
            Some(command) => script.extend([command, "\n"]),
            None => shown.extend([line, "\n"]),
        }
        is_in_document = line.ends_with("<<'END'") || (is_in_document && line != "END");
    }
    let folder = Path::new(env!("CARGO_BIN_EXE_loom")).parent().unwrap();
    let mut shell = loom.isolated("bash");
    shell
        .env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
        .env("LOOM_WRITE_DEADLINE", "60s");
    (steady(&run(shell.args(["-ec", &script]), b"").ok()), steady(&shown))
}

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let (mut loom, mut blocks) = (Loom::stopped(), 0);
    for part in TUTORIAL.split("```") {
        if part == "sh\nloom serve\n" {
            loom.start();
            eventually("the queue is sent", || {
                loom.run(&["queue", "status"]).ok().contains("Nothing")
            });
        } else if part.contains("Stop the server with Ctrl-C") {
            loom.stop();
        } else if let Some(block) = part.strip_prefix("console\n") {
            let (printed, shown) = replay(&loom, block);
            assert_eq!(printed, shown);
            blocks += 1;
        }
    }
    assert_eq!(blocks, TUTORIAL.matches("```console").count());
}
