//! `loom decide`.

use std::{
    collections::BTreeMap,
    env,
    fmt::Display,
    fs::{self, Permissions},
    io,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail, ensure};
use loom_agent::review::{Report, review};
use loom_client::{Client, Deliveries, Error, NewEntry};
use loom_decide::{
    Classifier, DEFAULT_ADDRESS, Decider, Decision, Item, Kind, Proposal, Question, Score,
    Training, Verdict, decisions,
};
use loom_schemas::text::{count, one_line};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::spawn_blocking};

use super::{Context, agent};
use crate::{
    cli::{self, Decide, DecideCommand},
    exit::Exit,
    input, output,
    signals::told_to_end,
};

const SHOWN_BYTES: usize = 60;

pub(super) async fn run(context: &Context, Decide { command }: Decide) -> Result<Exit> {
    match command.unwrap_or(DecideCommand::List) {
        DecideCommand::List => list(context).await,
        DecideCommand::Serve { listen } => serve(context, listen).await,
        DecideCommand::Ask(question) => ask(context, question_of(question)?).await,
        DecideCommand::Label(question) => label(context, question_of(question)?).await,
        DecideCommand::Review { budget, model } => {
            let (entity, mut report) = (context.caller_or_operator().await, Report::default());
            let (client, routing) = (client(context)?, agent::routing(&model)?);
            let ending = review(&client, &entity, routing, budget, &mut report).await;
            let Report { settled, agreed, waiting } = report;
            context.print(&report, || {
                say!("Settled {}, {agreed} as proposed.", count(settled, "item"))?;
                if waiting > 0 { say!("The model gave no answer for {waiting}.") } else { Ok(()) }
            })?;
            Ok(ending.map_or_else(agent::report, |()| Exit::failed_if(waiting > 0 && settled == 0)))
        }
        DecideCommand::Train { question, trainer, export } => {
            train(context, &question, trainer, export).await
        }
    }
}

fn client(context: &Context) -> Result<Client> {
    Ok(context.here(context.client()?)?)
}

fn setting(problem: impl Display) -> Error {
    Error::Setting(format!("{problem}"))
}

fn question_of(
    cli::Question { text, choice, level, .. }: cli::Question,
) -> Result<Question, Error> {
    let Some(text) = text else { return Ok(Question::risk()) };
    let (kind, options) = match () {
        () if !choice.is_empty() => (Kind::Choice, choice),
        () if !level.is_empty() => (Kind::Score, level),
        () => (Kind::YesNo, Vec::new()),
    };
    Question::new(&text, kind, &options).map_err(setting)
}

async fn classifier(context: &Context) -> Result<Classifier> {
    let (home, model) =
        (context.settings.home().to_owned(), context.settings.file().semantic_model.clone());
    Ok(spawn_blocking(move || Classifier::load(&home, model.as_deref())).await??)
}

async fn template(context: &Context) -> Result<NewEntry> {
    let project = loom_client::repository_of(&env::current_dir()?);
    Ok(NewEntry::new(context.caller_or_operator().await, "").with_project(project))
}

async fn store(context: &Context, entries: Vec<NewEntry>) -> Result<()> {
    match client(context)?.append_all(entries).await? {
        Deliveries::Queued(queued) => note!("That is queued: {}", queued.reason),
        Deliveries::Answered(receipt) => {
            let refusal = receipt.results.iter().find_map(|result| result.reason());
            ensure!(refusal.is_none(), "the loom refused that: {}", refusal.unwrap_or_default());
        }
    }
    Ok(())
}

#[derive(Default, Serialize)]
struct Tally {
    question: String,
    waiting: usize,
    settled: usize,
    /// Of those that are settled, how many had a proposal, and how many of those were right.
    proposed: usize,
    agreed: usize,
}

async fn list(context: &Context) -> Result<Exit> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for decision in decisions(&client(context)?).await? {
        let Proposal { question, items, .. } = &decision.proposal;
        let tally = tallies.entry(question.id()).or_default();
        tally.question.clone_from(&question.text);
        tally.waiting += if decision.settled.is_none() { items.len() } else { 0 };
        for (item, answer) in decision.answers() {
            tally.settled += 1;
            tally.proposed += usize::from(item.answer.is_some());
            tally.agreed += usize::from(item.answer.as_deref() == Some(answer));
        }
    }
    context.print(&json!({"questions": tallies}), || {
        if tallies.is_empty() {
            note!("Nothing has been proposed. `loom decide ask` or the agent's tool does that.");
            return Ok(());
        }
        let row = |(id, it): (&String, &Tally)| {
            let right = format!("{} of {}", it.agreed, it.proposed);
            let question = one_line(&it.question, SHOWN_BYTES);
            [id.clone(), it.waiting.to_string(), it.settled.to_string(), right, question]
        };
        let heads = ["ID", ">WAITING", ">SETTLED", ">PROPOSED RIGHT", "QUESTION"];
        output::table(heads, &tallies.iter().map(row).collect::<Vec<_>>())
    })
}

async fn serve(context: &Context, listen: SocketAddr) -> Result<Exit> {
    let classifier = classifier(context).await?;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    note!("Proposing decisions at http://{}", listener.local_addr()?);
    loom_decide::serve(listener, classifier, told_to_end()?).await?;
    Ok(Exit::Done)
}

async fn ask(context: &Context, question: Question) -> Result<Exit> {
    let (own, masker) = (format!("http://{DEFAULT_ADDRESS}"), context.settings.masker());
    let url = context.settings.file().decision_url.as_ref().unwrap_or(&own);
    let (decider, input) = (Decider::new(url, masker.clone()).map_err(setting)?, input::text()?);
    let input = masker.mask_words(&input);
    let items: Vec<_> = input.lines().filter(|line| !line.trim().is_empty()).collect();
    let proposal = decider.ask(&question, &items).await?;
    if let Err(error) = store(context, proposal.entries(&template(context).await?)).await {
        warning!("the proposals are not kept: {error}");
    }
    context.print(&proposal, || {
        note!("Proposed by {}", proposal.model.as_deref().unwrap_or_default());
        proposal.items.iter().try_for_each(|Item { text, answer, confidence }| {
            say!(
                "{}\t{:.2}\t{text}",
                answer.as_deref().unwrap_or_default(),
                confidence.unwrap_or_default()
            )
        })
    })
}

#[derive(Deserialize)]
struct Labelled {
    text: String,
    answer: Value,
}

async fn label(context: &Context, question: Question) -> Result<Exit> {
    let (mut items, mut answers) = (Vec::new(), Vec::new());
    for (number, line) in
        (1..).zip(input::text()?.lines()).filter(|(_, line)| !line.trim().is_empty())
    {
        let wrong =
            |problem: String| setting(format!("line {number}: {problem}; nothing was stored"));
        let Labelled { text, answer } =
            serde_json::from_str(line).map_err(|it| wrong(it.to_string()))?;
        let answer = match answer {
            Value::String(text) => text,
            Value::Bool(is_yes) => if is_yes { "yes" } else { "no" }.into(),
            other => other.to_string(),
        };
        let labels = || question.labels().collect::<Vec<_>>().join(", ");
        let label = question.label(&answer);
        let label =
            label.ok_or_else(|| wrong(format!("answer: {answer:?} is none of {}", labels())))?;
        answers.push(Some(label.to_owned()));
        items.push(Item::of(&text, context.settings.masker()));
    }
    let (id, total) = (question.id(), items.len());
    let (template, entity) = (template(context).await?, context.caller_or_operator().await);
    let (mut entries, mut answers) =
        (Proposal { question, model: None, items }.entries(&template), &*answers);
    for decision in entries.clone().into_iter().filter_map(Decision::of) {
        let own = answers.split_off(..decision.proposal.items.len()).unwrap_or_default();
        entries.push(decision.settlement(&entity, own));
    }
    store(context, entries).await?;
    let result = json!({"question": id, "settled": total});
    context.print(&result, || say!("Stored {} for question {id}.", count(total, "answer")))
}

async fn train(
    context: &Context,
    only: &[String],
    trainer: Option<PathBuf>,
    export: Option<PathBuf>,
) -> Result<Exit> {
    let mut all = decisions(&client(context)?).await?;
    if let Some(id) = only.iter().find(|id| all.iter().all(|it| it.proposal.question.id() != **id))
    {
        return Err(
            setting(format!("--question: none has the id {id}; `loom decide` lists them")).into()
        );
    }
    all.retain(|it| only.is_empty() || only.contains(&it.proposal.question.id()));
    // It holds the items' words, which no redaction would reach there.
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let folder = export.unwrap_or_else(|| scratch.path().into());
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    let (classifier, told_to_end) = (classifier(context).await?, told_to_end()?);
    let training = spawn_blocking(move || {
        Training { classifier: &classifier, trainer: trainer.as_deref(), folder: &folder }.run(&all)
    });
    let verdict = tokio::select! {
        verdict = training => verdict??,
        () = told_to_end => bail!("it was interrupted"),
    };
    if let Err(error) =
        store(context, vec![verdict.entry(context.caller_or_operator().await)]).await
    {
        warning!("the outcome is not recorded: {error}");
    }
    context.print(&verdict, || print_verdict(&verdict))
}

fn print_verdict(Verdict { promoted, scores, left_out }: &Verdict) -> io::Result<()> {
    let row = |it: &Score| {
        let [trained, held, candidate, incumbent, constant] =
            [it.trained_on, it.held_out, it.candidate, it.incumbent, it.constant]
                .map(|it| it.to_string());
        [
            it.id.clone(),
            trained,
            held,
            candidate,
            incumbent,
            constant,
            one_line(&it.question, SHOWN_BYTES),
        ]
    };
    let heads =
        ["ID", ">TRAINED ON", ">HELD OUT", ">CANDIDATE", ">INCUMBENT", ">CONSTANT", "QUESTION"];
    output::table(heads, &scores.iter().map(row).collect::<Vec<_>>())?;
    if !left_out.is_empty() {
        note!("Left out, with too few settled items: {}", left_out.join(", "));
    }
    let lost: Vec<_> = scores.iter().filter(|it| !it.is_won()).map(|it| &*it.id).collect();
    if *promoted {
        say!("The candidate is promoted.")
    } else {
        say!("The candidate is not promoted: on {} it does not beat both others.", lost.join(", "))
    }
}
