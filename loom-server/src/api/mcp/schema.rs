//! Input schemas that every known client accepts: one flat object of plainly typed properties,
//! with no unions, references or formats. The same table checks the arguments of a call.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Number,
    Fraction,
    Flag,
    Texts,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Argument {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) about: &'static str,
}

pub(super) const fn argument(name: &'static str, kind: Kind, about: &'static str) -> Argument {
    Argument { name, kind, about }
}

#[derive(Debug)]
pub(super) struct Spec {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    pub(super) arguments: &'static [&'static [Argument]],
    pub(super) required: &'static [&'static str],
    pub(super) read_only: bool,
}

impl Spec {
    pub(super) fn arguments(&self) -> impl Iterator<Item = &'static Argument> + use<> {
        self.arguments.iter().copied().flatten()
    }

    pub(super) fn tool(&self) -> Tool {
        let properties: JsonObject = self
            .arguments()
            .map(|argument| (argument.name.to_owned(), property(argument)))
            .collect();
        let mut schema = JsonObject::from_iter([
            ("type".to_owned(), "object".into()),
            ("properties".to_owned(), properties.into()),
        ]);
        if !self.required.is_empty() {
            schema.insert("required".to_owned(), self.required.into());
        }
        let hints = ToolAnnotations::new()
            .read_only(self.read_only)
            .destructive(matches!(self.name, "loom_retract" | "rig_exec"))
            .open_world(self.name == "rig_exec");
        Tool::new(self.name, self.about, schema).with_annotations(hints)
    }
}

fn property(argument: &Argument) -> Value {
    let mut property = match argument.kind {
        Kind::Text => json!({"type": "string"}),
        Kind::Number => json!({"type": "integer"}),
        Kind::Fraction => json!({"type": "number"}),
        Kind::Flag => json!({"type": "boolean"}),
        Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
    };
    if !argument.about.is_empty() {
        property["description"] = argument.about.into();
    }
    property
}
