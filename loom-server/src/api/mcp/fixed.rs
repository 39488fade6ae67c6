//! Arguments that are settled for a model, by the address or the command that gives it the tools.

use std::sync::Arc;

use loom_schemas::{Filter, Name};
use rmcp::model::{JsonObject, Tool};
use serde_json::json;

/// What no call can choose.
#[derive(Clone, Debug, Default)]
pub struct Fixed {
    /// The entity that writes, and whose lens and anchor are read.
    pub entity: Option<Name>,
    /// The project that is written to. Reads give it, and what has no project.
    pub project: Option<String>,
    /// The end user whose entries are written. Reads give theirs, and what has no user.
    pub user_id: Option<String>,
}

impl Fixed {
    /// Refuses a value that would settle nothing, as an empty variable in an address gives.
    pub fn check(&self) -> Result<(), String> {
        for (name, value) in [("project", &self.project), ("user_id", &self.user_id)] {
            if value.as_ref().is_some_and(|it| ["", "*", "-"].contains(&it.trim())) {
                return Err(format!("{name}: must name one, and cannot be empty, * or -"));
            }
        }
        Ok(())
    }

    /// The tool without the arguments that are fixed.
    pub(super) fn offer(&self, mut tool: Tool) -> Tool {
        let hidden = self.arguments_of(&tool.name);
        let schema = Arc::make_mut(&mut tool.input_schema);
        if let Some(properties) = schema.get_mut("properties").and_then(|it| it.as_object_mut()) {
            properties.retain(|name, _| !hidden.contains(&&**name));
        }
        tool
    }

    /// Puts them in place of whatever a call gives. The entity and the project then come from the defaults.
    pub(super) fn apply(&self, tool: &str, given: &mut JsonObject) {
        let hidden = self.arguments_of(tool);
        given.retain(|name, _| !hidden.contains(&&**name));
        let user = self.user_id.as_ref().and_then(|user| match tool {
            "loom_query" | "loom_search" => Some(json!([user, Filter::NO_USER])),
            "loom_append" | "loom_get" | "loom_lens" | "loom_learn" => Some(json!(user)),
            _ => None,
        });
        given.extend(user.map(|user| ("user_id".to_owned(), user)));
    }

    fn arguments_of(&self, tool: &str) -> Vec<&'static str> {
        let all = [
            ("entity", self.entity.is_some()),
            // Elsewhere it is a filter.
            ("source", self.entity.is_some() && tool == "loom_append"),
            ("project", self.project.is_some()),
            ("user_id", self.user_id.is_some()),
            // A heartbeat is the entity's, and every user's session can read it.
            ("task", self.user_id.is_some()),
        ];
        all.into_iter().filter(|(_, is_fixed)| *is_fixed).map(|(name, _)| name).collect()
    }
}
