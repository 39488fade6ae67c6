//! Cursor, on input in the shapes of public recordings.

use serde_json::{Value, json};

use super::{lines, story};
use crate::{
    harness::text_of,
    lessons::{Edge, NO_MODULE, PROJECT, RULE},
};

impl Edge {
    /// What the model is told.
    fn cursor(&self, session: &str, event: &str, mut input: Value) -> String {
        (input["hook_event_name"], input["conversation_id"]) = (event.into(), session.into());
        input["workspace_roots"] = json!([self.folder]);
        input["transcript_path"] = json!(self.loom.path(&self.cursor_file(session)));
        let ran = self.loom.pipe(&["hook", "cursor"], input.to_string());
        assert_eq!(ran.stderr, "");
        let answer: Value = serde_json::from_str(&ran.ok()).unwrap_or_default();
        answer.get("additional_context").map(text_of).unwrap_or_default()
    }

    fn cursor_shell(
        &self,
        session: &str,
        id: &str,
        command: &str,
        output: &str,
        code: u8,
    ) -> String {
        let output = json!({"output": output, "exitCode": code}).to_string();
        let input = json!({"command": command, "cwd": ""});
        let call = json!({"tool_name": "Shell", "tool_use_id": id, "tool_input": input, "tool_output": output, "cwd": ""});
        self.cursor(session, "postToolUse", call)
    }

    fn cursor_file(&self, session: &str) -> String {
        let words = self.folder.split(|c: char| !c.is_ascii_alphanumeric());
        let slug = words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("-");
        format!(".cursor/projects/{slug}/agent-transcripts/{session}/{session}.jsonl")
    }

    fn write_cursor_turn(&self, session: &str, prompt: &str) {
        let said = |role, text: &str| json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}});
        let time = "<timestamp>Thursday, Mar 5, 2026, 3:00 PM (UTC+5:30)</timestamp>";
        let records = [
            said("user", &format!("{time}\n<user_query>\n{prompt}\n</user_query>")),
            said("assistant", "I will look."),
            said("assistant", "Done."),
            json!({"type": "turn_ended", "status": "success"}),
        ];
        self.loom.write_file(&self.cursor_file(session), lines(&records));
    }
}

#[test]
fn a_session_is_captured_once_and_recalls_at_each_moment() {
    let edge = Edge::new();
    edge.cursor("one", "beforeSubmitPrompt", json!({"prompt": RULE}));
    edge.cursor_shell("one", "a", "python report.py", NO_MODULE, 1);
    edge.cursor_shell("one", "b", "pip install pyyaml", "installed", 0);
    edge.cursor_shell("one", "c", "python report.py", "written", 0);
    let reply = json!({"text": "I will look.Done.", "input_tokens": 90, "cache_read_tokens": 80, "output_tokens": 7});
    edge.cursor("one", "afterAgentResponse", reply);
    edge.cursor("one", "sessionEnd", json!({}));
    edge.write_cursor_turn("one", RULE);
    assert_eq!(edge.loom.run(&["import", "--yes", "--json"]).json()["stored"], 0);
    assert_eq!(story(&edge.loom).len(), 5);
    let tokens = &edge.loom.run(&["report", "--json"]).json()["total"]["tokens"];
    assert_eq!((&tokens["input"], &tokens["cache_read"]), (&json!(10), &json!(80)));

    // Resumed, with the same words again.
    edge.cursor("one", "beforeSubmitPrompt", json!({"prompt": RULE}));
    assert_eq!(edge.loom.list(&format!("event_type=prompt&project={PROJECT}")).len(), 2);

    edge.loom.weave();
    assert!(edge.cursor("two", "sessionStart", json!({})).contains(RULE));
    let failure = json!({"tool_name": "Shell", "tool_use_id": "a", "tool_input": {"command": "python report.py"}, "error_message": NO_MODULE});
    assert!(edge.cursor("two", "postToolUseFailure", failure).contains("pip install pyyaml"));
}

#[test]
fn a_headless_run_is_read_from_its_transcript_and_makes_no_rule() {
    let edge = Edge::new();
    edge.write_cursor_turn("one", RULE);
    edge.cursor("one", "sessionEnd", json!({}));
    edge.loom.run(&["import", "--yes"]).ok();
    assert_eq!(
        story(&edge.loom),
        [format!("prompt: {RULE}"), "model_response: I will look.\n\nDone.".into()]
    );
    assert_eq!(edge.loom.list("event_type=prompt")[0].get("by_person"), None);
}

#[test]
fn an_import_finds_the_folder_and_the_time() {
    let edge = Edge::new();
    edge.write_cursor_turn("one", "Reload nginx");
    assert_eq!(edge.loom.run(&["import", "--yes", "--json"]).json()["stored"], 2);
    let prompt = &edge.loom.list("event_type=prompt")[0];
    let place = ["project", "session_id", "ts_utc"].map(|key| text_of(&prompt[key]));
    assert_eq!(place, [PROJECT, "one", "2026-03-05T09:30:00Z"]);
}

#[test]
fn claude_codes_hook_which_cursor_also_runs_stores_nothing() {
    let edge = Edge::new();
    let input = json!({"prompt": RULE, "cursor_version": "3.20.17"});
    assert_eq!(edge.session("one").tell("beforeSubmitPrompt", &input), "");
    assert!(story(&edge.loom).is_empty());
}

#[test]
fn a_session_that_is_only_opened_again_keeps_its_prompts_as_the_persons() {
    let edge = Edge::new();
    edge.write_cursor_turn("one", RULE);
    edge.cursor("one", "sessionStart", json!({}));
    edge.cursor("one", "sessionEnd", json!({}));
    assert_eq!(edge.loom.list("event_type=prompt")[0]["by_person"], true);
}

#[test]
fn an_import_leaves_out_what_may_have_been_paused_or_ignored() {
    let edge = Edge::new();
    edge.write_cursor_turn("one", "Reload nginx");
    let pause = json!([{"since": "2026-03-05T09:30:20Z", "until": "2026-03-05T09:30:50Z"}]);
    edge.loom.write_file("home/paused.json", pause.to_string());
    assert_eq!(edge.loom.run(&["import", "--yes", "--json"]).json()["paused"], 2);

    edge.loom.write_file("home/paused.json", "[]");
    edge.loom.write_file("home/loom.toml", format!("ignore_projects = ['{}']", edge.folder));
    std::fs::remove_dir_all(&edge.folder).unwrap();
    assert_eq!(edge.loom.run(&["import", "--yes", "--json"]).json()["ignored"], 2);
}
