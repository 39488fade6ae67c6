use std::fmt::Write;

use loom_decide::{Item, Kind, Proposal, Question};
use loom_schemas::{
    encoding::text_of,
    text::{count, one_line, quotation},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{
    proposals,
    session_context::SessionContext,
    tool::{Context, Failure, Output, Tool, ToolResult, given},
};

/// Below this confidence, an item is shown so that the model can judge it.
const SURE: f32 = 0.6;
const UNSURE_SHOWN: usize = 20;
const SHOWN_BYTES: usize = 200;

/// Has a small model answer one question for many items, which you then need not read. It can be wrong.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide {
    question: String,
    #[serde(rename = "type")]
    kind: Kind,
    /// For a choice, each "label: meaning". For a score, each level from the lowest.
    options: Option<Vec<String>>,
    /// It has an item on each line.
    file: Option<String>,
    items: Option<Vec<String>>,
}

impl Tool for Decide {
    const NAME: &str = "decide";

    fn is_read_only(&self) -> bool {
        true
    }

    async fn run(self, context: &Context) -> ToolResult {
        let session = &context.session;
        let question = Question::new(&self.question, self.kind, &self.options.unwrap_or_default())?;
        let all = match (given(self.file.as_ref()), self.items.filter(|it| !it.is_empty())) {
            (Some(path), None) => lines_of(session, path).await?,
            (None, Some(items)) => items,
            _ => return Err("Give file or items.".into()),
        };
        let secrets = session.agent.secrets();
        let numbered = (1..).zip(&all).filter(|(_, item)| !item.trim().is_empty());
        let (numbers, items): (Vec<usize>, Vec<_>) =
            numbered.map(|(at, it)| (at, secrets.hide(it))).unzip();
        let decider = session.agent.decider().ok_or("There is no decision server.")?;
        let proposal =
            context.unless_stopped(async { Ok(decider.ask(&question, &items).await?) }).await?;
        Ok(Output {
            text: report(&proposal, &numbers),
            proposal: Some(proposal),
            ..Output::default()
        })
    }
}

async fn lines_of(session: &SessionContext, path: &str) -> Result<Vec<String>, Failure> {
    let bytes = session.read(path).await?;
    let text = text_of(&bytes);
    let read = proposals::masked(session, &json!({"input": {"path": path}, "output": text}));
    let lines: Vec<_> =
        read["output"].as_str().unwrap_or_default().lines().map(Into::into).collect();
    if lines.len() != text.lines().count() {
        return Err("file: it holds a secret that runs over several lines. Take that out.".into());
    }
    Ok(lines)
}

fn report(Proposal { question, model, items }: &Proposal, numbers: &[usize]) -> String {
    let is_sure = |item: &Item| item.confidence >= Some(SURE);
    let (sure, unsure): (Vec<_>, Vec<_>) = numbers.iter().zip(items).partition(|it| is_sure(it.1));
    let listed = |items: &mut dyn Iterator<Item = &(&usize, &Item)>| {
        let numbers: Vec<_> = items.map(|(number, _)| number.to_string()).collect();
        format!("{}: {}", count(numbers.len(), "item"), numbers.join(" "))
    };
    let mut text = format!(
        "Proposed by {}. Items are numbered from 1.\n",
        model.as_deref().unwrap_or_default()
    );
    for label in question.labels() {
        let mut own = sure.iter().filter(|(_, item)| item.answer.as_deref() == Some(label));
        let _ = writeln!(text, "{label}, {}", listed(&mut own).trim_end_matches([':', ' ']));
    }
    if !unsure.is_empty() {
        let _ = writeln!(text, "Unsure, for you to judge, {}", listed(&mut unsure.iter()));
    }
    for (number, item) in unsure.iter().take(UNSURE_SHOWN) {
        text.push_str(&quotation(&format!("{number}: {}", one_line(&item.text, SHOWN_BYTES))));
    }
    text
}
