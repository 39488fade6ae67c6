//! Spans and logs as entries.
//!
//! Three vocabularies are in use: OpenTelemetry's conventions for generative AI (`gen_ai.*`), `OpenInference`'s
//! (`llm.*`, `tool.*`) and the Vercel AI SDK's (`ai.*`). Each fact is sought under its names in all of them.

use std::collections::HashMap;

use loom_schemas::{
    Json, Name, NewEntry, TurnId, Usage, event_type,
    text::count,
    turn::{
        Call, Origin,
        chat::{Message, Role, output_of, parsed, text},
        project_of_remote,
    },
};
use serde_json::Value;

use super::record::{Attributes, Kind, Record};

const RUNTIME: &str = "otel";
/// What frameworks call an agent that has no name. Every program would share it.
const UNNAMED: [&str; 2] = ["agent", "Strands Agents"];

const OPERATION: &[&str] =
    &["openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "ai.operationId"];
const SESSION: &[&str] =
    &["gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"];
const USER: &[&str] = &["user.id", "enduser.id", "ai.telemetry.metadata.userId"];
const MODEL: &[&str] = &["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"];
const PROVIDER: &[&str] = &["gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"];
const TOOL: &[&str] = &["gen_ai.tool.name", "tool.name", "ai.toolCall.name"];
const ARGUMENTS: &[&str] = &["gen_ai.tool.call.arguments", "ai.toolCall.args", "input.value"];
const RESULT: &[&str] = &["gen_ai.tool.call.result", "ai.toolCall.result", "output.value"];
const INPUT_TOKENS: &[&str] =
    &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"];
const OUTPUT_TOKENS: &[&str] =
    &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"];
const CACHE_READ_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
];
const CACHE_WRITE_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_creation.input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
];

enum Operation {
    Model,
    Tool,
}

/// What a record gives: nothing, unless it is of a model or a tool.
#[derive(Default)]
pub(super) struct Mapped {
    /// A reply is the last.
    pub(super) entries: Vec<NewEntry>,
    /// The reply's tokens by themselves, in case a log has brought its words first.
    pub(super) tokens: Option<NewEntry>,
}

pub(super) struct Reading<'a> {
    pub(super) resource: &'a Attributes,
    pub(super) record: &'a Record,
}

impl Reading<'_> {
    /// The entity that it names.
    pub(super) fn source(&self) -> Name {
        let named = |key| self.text(&[key]).filter(|it| key != "gen_ai.agent.name" || is_name(it));
        let keys = ["loom.entity", "gen_ai.agent.name", "service.name"];
        keys.into_iter().find_map(|key| named(key)?.parse().ok()).unwrap_or(Name::known(RUNTIME))
    }

    /// The program that sent it, which may have several agents.
    pub(super) fn service(&self) -> Name {
        let named = |key| self.resource.get(key)?.as_str()?.parse().ok();
        named("loom.entity").or_else(|| named("service.name")).unwrap_or(Name::known(RUNTIME))
    }

    pub(super) fn user(&self) -> Option<String> {
        self.text(USER)
    }

    pub(super) fn entries(&self, source: Name) -> Result<Mapped, &'static str> {
        let Some(operation) = self.operation() else { return Ok(Mapped::default()) };
        let (trace, span) = self.record.ids.as_ref().ok_or("it has no trace id or no span id")?;
        let mut origin = Origin::new(source, Name::known(RUNTIME), "opentelemetry");
        origin.session = self.text(SESSION).or(Some(trace.clone()));
        let remote = || project_of_remote(&self.text(&["vcs.repository.url.full"])?);
        origin.project = self.text(&["loom.project"]).or_else(remote);
        origin.model = self.text(MODEL);
        origin.time = self.record.start;
        let [id, tokens_id] = ids_of_span(trace, span);

        let mut mapped = Mapped::default();
        match operation {
            Operation::Tool => mapped.entries.extend(origin.called(id, &self.call())),
            Operation::Model => {
                let input = self.record.input();
                // A framework that traces its tools puts a span of its own round its model's.
                if self.record.kind == Kind::RootSpan {
                    mapped.entries.extend(calls_answered(&input, &origin, &id));
                }
                mapped.entries.extend(prompt(&input, &origin, trace));
                origin.time = self.record.end.or(origin.time);
                mapped.tokens = self.tokens(&origin, tokens_id);
                mapped.entries.extend(self.reply(&origin, id).or_else(|| mapped.tokens.take()));
            }
        }
        for entry in mapped.entries.iter_mut().chain(&mut mapped.tokens) {
            entry.provenance.set("trace_id", trace);
            entry.provenance.set("span_id", span);
        }
        Ok(mapped)
    }

    fn operation(&self) -> Option<Operation> {
        let record = self.record;
        let Some(name) = record.value(OPERATION).map(text) else {
            let has_messages = record.kind == Kind::Logs
                && record.name.starts_with("gen_ai.")
                && !(record.input().is_empty() && record.output().is_empty());
            return has_messages.then_some(Operation::Model);
        };
        match name.rsplit('.').next()? {
            "execute_tool" | "TOOL" | "toolCall" => Some(Operation::Tool),
            "chat" | "text_completion" | "generate_content" | "LLM" | "doGenerate" | "doStream" => {
                Some(Operation::Model)
            }
            _ => None,
        }
    }

    fn call(&self) -> Call {
        let record = self.record;
        let tool = self.text(TOOL).unwrap_or_else(|| record.name.clone());
        // Strands gives both as messages.
        let input = (record.value(ARGUMENTS).map(parsed))
            .or_else(|| record.event("gen_ai.tool.message")?.get("content").map(parsed))
            .or_else(|| Some(record.input().pop()?.calls.pop()?.arguments));
        let result = record.value(RESULT).or_else(|| record.event("gen_ai.choice")?.get("message"));
        // LangChain gives its whole message.
        let message = result.map(parsed).filter(|it| it["type"] == "tool").unwrap_or_default();
        let output = (message["data"].get("content").or(result).map(output_of))
            .or_else(|| Some(record.output().pop()?.results.pop()?.output));
        let failure = self.failure();
        let has_failed = failure.is_some()
            || message["data"]["status"] == "error"
            || record.value(&["gen_ai.tool.status"]).is_some_and(|status| status == "error");
        Call::new(tool, input.as_ref().map(Json::of))
            .answered(output.or(failure).unwrap_or_default(), has_failed)
    }

    /// `None` if it only calls tools, or if the instrumentation records no words.
    fn reply(&self, origin: &Origin, id: TurnId) -> Option<NewEntry> {
        let texts: Vec<_> = self.record.output().into_iter().map(|it| it.text).collect();
        let failure = self.failure();
        let model = origin.model.as_deref().unwrap_or("a model");
        let text = (Some(texts.join("\n")).filter(|text| !text.trim().is_empty()))
            .or_else(|| Some(format!("The request to {model} failed: {}", failure.as_ref()?)))?;
        let mut entry = origin.said(id, event_type::MODEL_RESPONSE, &text)?;
        failure.inspect(|_| entry.context.set("failed", &true));
        let reasons = self.record.value(&["gen_ai.response.finish_reasons"]);
        reasons.inspect(|reasons| entry.context.set("finish_reasons", reasons));
        self.account(&mut entry);
        Some(entry)
    }

    fn tokens(&self, origin: &Origin, id: TurnId) -> Option<NewEntry> {
        let mut entry = origin.entry(id, event_type::USAGE, &count(self.usage()?.total(), "token"));
        entry.context.set("calls_only", &true);
        self.account(&mut entry);
        Some(entry)
    }

    /// Notes whose model it was, and its tokens.
    fn account(&self, entry: &mut NewEntry) {
        self.text(PROVIDER).inspect(|provider| entry.provenance.set("provider", provider));
        let Some(usage) = self.usage() else { return };
        entry.context.set("input_tokens", &usage.prompt());
        entry.context.set("output_tokens", &usage.output);
        if usage.input != usage.prompt() {
            entry.context.set("usage", &usage);
        }
    }

    /// Only a span's, since a log repeats them.
    fn usage(&self) -> Option<Usage> {
        let [input, read, written, output] =
            [INPUT_TOKENS, CACHE_READ_TOKENS, CACHE_WRITE_TOKENS, OUTPUT_TOKENS]
                .map(|keys| self.text(keys).and_then(|it| it.parse().ok()).unwrap_or(0));
        Some(Usage::of_inclusive(input, read, written, output))
            .filter(|usage| usage.total() > 0 && self.record.kind != Kind::Logs)
    }

    fn failure(&self) -> Option<String> {
        let status = self.record.error.clone();
        status.clone().filter(|it| !it.is_empty()).or_else(|| self.text(&["error.type"])).or(status)
    }

    /// An attribute of the record, or else of its resource.
    fn text(&self, keys: &[&str]) -> Option<String> {
        let value = |key: &&str| self.record.value(&[key]).or_else(|| self.resource.get(*key));
        keys.iter().find_map(value).map(text)
    }
}

/// The id of its reply or its call, and that of its tokens when they stand alone.
pub(super) fn ids_of_span(trace: &str, span: &str) -> [TurnId; 2] {
    let id = TurnId::derive(&[RUNTIME, trace, span]);
    let tokens = TurnId::derive(&[id.as_str(), event_type::USAGE]);
    [id, tokens]
}

fn is_name(agent: &str) -> bool {
    !UNNAMED.contains(&agent)
}

/// Every request repeats the conversation so far. Only one that ends in a prompt brings it.
fn prompt(input: &[Message], origin: &Origin, trace: &str) -> Option<NewEntry> {
    let Message { text, .. } = input.last().filter(|it| it.role == Role::User)?;
    let id = TurnId::derive(&[RUNTIME, trace, &input.len().to_string(), text]);
    origin.said(id, event_type::PROMPT, text)
}

/// The calls whose results a request ends in.
fn calls_answered(input: &[Message], origin: &Origin, request: &TurnId) -> Vec<NewEntry> {
    let start = input.iter().rposition(|it| it.results.is_empty()).map_or(0, |at| at + 1);
    let (earlier, answers) = input.split_at(start);
    let calls = earlier.iter().rev().take_while(|it| it.role == Role::Assistant);
    let calls: HashMap<&Value, _> =
        calls.flat_map(|it| &it.calls).map(|call| (&call.id, call)).collect();
    let results = answers.iter().flat_map(|it| &it.results).enumerate();
    let entries = results.filter_map(|(nth, result)| {
        let asked = calls.get(&result.id)?;
        let call = Call::new(&asked.name, Some(Json::of(&asked.arguments)));
        let id = TurnId::derive(&[request.as_str(), &nth.to_string()]);
        origin.called(id, &call.answered(result.output.clone(), result.has_failed))
    });
    entries.collect()
}
