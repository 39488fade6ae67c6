//! Lessons: how they are found, told, changed and kept safe.

mod curating;
mod finding;
mod repository;
mod safety;

use serde_json::{Value, json};

use crate::{
    harness::{Loom, Ran, each, items, text_of},
    session::Session,
};

pub(crate) const PROJECT: &str = "example.com/acme/edge";
pub(crate) const RULE: &str = "Always use pnpm here, never npm.";
pub(crate) const NO_MODULE: &str = "Exit code 1\nModuleNotFoundError: No module named 'yaml'";

/// A loom, and a clone of one repository.
pub(crate) struct Edge {
    pub(crate) loom: Loom,
    pub(crate) folder: String,
}

impl Edge {
    pub(crate) fn new() -> Self {
        Self::of(Loom::running())
    }

    pub(crate) fn of(loom: Loom) -> Self {
        let folder = loom.repository("edge", "git@example.com:acme/edge.git");
        Self { loom, folder }
    }

    pub(crate) fn session(&self, id: &str) -> Session<'_> {
        Session::new(&self.loom, "claude-code", id, &self.folder)
    }

    /// A session of one turn, in which a person types this.
    pub(crate) fn say(&self, id: &str, prompt: &str) {
        let session = self.session(id);
        session.prompt(prompt);
        session.stop("Understood.");
        self.loom.weave();
    }

    /// What a new session of another runtime is told as it starts.
    pub(crate) fn briefing(&self, id: &str) -> String {
        Session::new(&self.loom, "codex", id, &self.folder).start("startup")
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        self.loom.run_in("edge", arguments)
    }

    /// Returns the new lesson's id.
    fn learn(&self, arguments: &[&str]) -> String {
        text_of(&self.run(&[&["learn", "--json"], arguments].concat()).json()["turn_id"])
    }

    pub(crate) fn lessons(&self, states: &str) -> Vec<Value> {
        items(&self.run(&["lessons", "--json", "--state", states]).json()["lessons"]).to_vec()
    }

    pub(crate) fn texts(&self, states: &str) -> Vec<String> {
        each(&self.lessons(states), "text")
    }

    /// A session in which `pip install` gets round a missing module, and the tests pass.
    fn meet_yaml(&self, id: &str) {
        let session = self.session(id);
        session.prompt("Generate the report");
        fail(&session, "python report.py", NO_MODULE);
        bash(&session, "pip install pyyaml", "Successfully installed pyyaml");
        bash(&session, "python report.py", "written");
        bash(&session, "cargo test", "test result: ok. 3 passed; 0 failed");
        session.stop("The report is in out/report.html.");
        self.loom.weave();
    }
}

/// Whether a text gives this as a rule to follow.
pub(crate) fn instructs(told: &str, rule: &str) -> bool {
    told.contains(&format!("\n- {rule} ("))
}

pub(crate) fn bash(session: &Session, command: &str, output: &str) {
    session.after(
        "PostToolUse",
        "Bash",
        &json!({"command": command}),
        json!({"tool_response": {"stdout": output}}),
    );
}

pub(crate) fn fail(session: &Session, command: &str, error: &str) -> String {
    session.after(
        "PostToolUseFailure",
        "Bash",
        &json!({"command": command}),
        json!({"error": error}),
    )
}
