//! `loom retract` and `loom redact`.

mod looms;
mod queued;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read},
};

use anyhow::{Result, bail};
use loom_client::{Client, Error};
use loom_schemas::{
    Leak, TakeBack, TakenBack, TurnId, encoding,
    text::{count, one_line},
};
use serde::Serialize;

use self::{looms::Looms, queued::Queued};
use super::Context;
use crate::{
    cli::{Redact, Retract, Selection},
    exit::Exit,
    output,
};

/// More than this many are taken back only after a yes.
const MANY: usize = 10;
const IDS_LISTED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Retract,
    Restore,
    Redact,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    reply: TakenBack,
    /// Lines of the local queues that were masked or erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue_lines: Option<u64>,
}

pub(super) async fn retract(
    context: &Context,
    Retract { undo, selection }: Retract,
) -> Result<Exit> {
    run(context, if undo { Verb::Restore } else { Verb::Retract }, selection, TakeBack::default())
        .await
}

pub(super) async fn redact(
    context: &Context,
    Redact { text, secrets, selection }: Redact,
) -> Result<Exit> {
    let text = match text.as_deref() {
        Some("-") => Some(read_secret()?),
        Some(_) => {
            let advice = "--text takes only -, and reads standard input: a command line is kept in the shell's history";
            anyhow::bail!(Error::Setting(advice.into()));
        }
        None => None,
    };
    let mut sought = TakeBack::default().with_text(text).with_secrets(secrets);
    if secrets {
        let file = context.settings.file();
        (sought.secret_patterns, sought.secret_files) =
            (file.secret_patterns.clone(), file.secret_files.clone());
    }
    run(context, Verb::Redact, selection, sought).await
}

fn read_secret() -> Result<String> {
    if io::stdin().is_terminal() {
        note!("Paste the leaked text, then press Enter and Ctrl-D.");
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    // A loom has such bytes as U+FFFD too.
    Ok(String::from_utf8_lossy(&encoding::json_of(&bytes)).into_owned())
}

/// `sought` has what a redaction of words is to look for.
async fn run(
    context: &Context,
    verb: Verb,
    selection: Selection,
    sought: TakeBack,
) -> Result<Exit> {
    let Selection { turn_ids, reason, dry_run, yes, filters } = selection;
    let leak = sought.text.as_deref().map(Leak::new).transpose();
    let leak = leak.map_err(|problem| Error::Setting(format!("the text {problem}")))?;
    if let Some(leak) = &leak {
        note!("Looking for:\n    {}", leak.describe().join("\n    "));
    }
    let mut request = TakeBack::of(filters.into())
        .with_turn_ids(turn_ids)
        .with_reason(reason)
        .with_undo(verb == Verb::Restore)
        .with_text(sought.text)
        .with_secrets(sought.secrets)
        .with_secret_patterns(sought.secret_patterns)
        .with_secret_files(sought.secret_files);
    let looms = Looms::choose(context, &request).await?;
    let client = &looms.meant;
    if request.reason.is_some() && !looms.takes_words(context).await? {
        request.reason = None;
        note!("The reason is left out, since nothing from this folder goes to that loom now.");
    }
    let queued = Queued::new(context, client, request.clone(), leak.as_ref()).await?;

    request.dry_run = true;
    if verb == Verb::Retract && !dry_run {
        queued.send_named().await?;
    }
    let waiting = if verb == Verb::Redact { queued.erase(true)? } else { 0 };
    let planned = send(client, verb, &request).await;
    // What is only in a queue is unknown to the server.
    let is_unsent = waiting > 0 && matches!(planned, Err(Error::Refused { status: 404, .. }));
    let planned = match planned {
        Err(error) if !error.is_outage() && !is_unsent && leak.is_none() => {
            return Err(error.into());
        }
        planned => planned,
    };
    if !(dry_run || yes) && needs_asking(&request, planned.as_ref().ok(), waiting) {
        planned.iter().flat_map(|plan| describe(verb, plan)).for_each(output::note);
        queued.tell(waiting, true);
        confirm(verb, leak.is_some())?;
    }
    // First, so that no line is on its way to the server while that is searched.
    let queue_lines = (verb == Verb::Redact).then(|| queued.erase(dry_run)).transpose()?;
    queued.tell(queue_lines.unwrap_or(0), dry_run);
    // The queue is cleaned even with the server away, but nothing goes unasked for want of a preview.
    let reply = match planned {
        Err(_) if is_unsent && dry_run => TakenBack { dry_run, ..TakenBack::default() },
        planned if dry_run => planned?,
        Err(error) if !is_unsent => {
            note!("Nothing was changed on the server. Run this again when it can be.");
            return Err(error.into());
        }
        _ => {
            queued.send_named().await?;
            request.dry_run = false;
            send(client, verb, &request).await?
        }
    };
    let report = Report { reply, queue_lines };
    context.print(&report, || describe(verb, &report.reply).iter().try_for_each(output::line))?;
    let is_left = looms.check_other(&request, async |other, it| send(other, verb, it).await).await;
    Ok(Exit::failed_if(is_left && !dry_run))
}

/// Whether the user may not have meant all that would go.
fn needs_asking(request: &TakeBack, planned: Option<&TakenBack>, waiting: u64) -> bool {
    let stored = planned.map_or(0, |plan| plan.turn_ids.len() + plan.derived.len());
    let waiting = usize::try_from(waiting).ok().filter(|_| request.text.is_none()).unwrap_or(0);
    let is_whole_project =
        !request.project.is_empty() && request.session_id.is_empty() && request.source.is_empty();
    let is_broad =
        request.secrets || is_whole_project || planned.is_some_and(|plan| !plan.threads.is_empty());
    stored + waiting > if is_broad { 0 } else { MANY }
}

async fn send(client: &Client, verb: Verb, request: &TakeBack) -> Result<TakenBack, Error> {
    let _spinner = output::progress("{spinner} working", 0);
    if verb == Verb::Redact { client.redact(request).await } else { client.retract(request).await }
}

fn confirm(verb: Verb, input_is_spent: bool) -> Result<()> {
    output::note(if verb == Verb::Redact {
        "This cannot be undone. Go ahead? [y/N]"
    } else {
        "Go ahead? [y/N]"
    });
    let mut answer = String::new();
    if !input_is_spent {
        io::stdin().read_line(&mut answer)?;
    } else if io::stderr().is_terminal() {
        BufReader::new(File::open("/dev/tty")?).read_line(&mut answer)?;
    }
    if !output::is_yes(&answer) {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    Ok(())
}

fn describe(verb: Verb, reply: &TakenBack) -> Vec<String> {
    let TakenBack {
        turn_ids,
        derived,
        flagged,
        shown_to,
        dry_run,
        copies,
        advice,
        threads,
        secrets,
    } = reply;
    let (plain, past) = match verb {
        Verb::Retract => ("retract", "Retracted"),
        Verb::Restore => ("restore", "Restored"),
        Verb::Redact => ("erase", "Erased"),
    };
    let tense =
        |would: &str, did: &str| if *dry_run { format!("Would {would}") } else { did.to_owned() };
    let entries = |ids: usize| count(ids, "entry");
    let list = |lead: String, ids: &[&TurnId]| {
        let named =
            ids.iter().take(IDS_LISTED).map(|id| format!("\n    {}", one_line(id, usize::MAX)));
        let more = (ids.len() > IDS_LISTED).then(|| "\n    …".to_owned());
        (!ids.is_empty()).then(|| format!("{lead}:{}", named.chain(more).collect::<String>()))
    };
    let with_them: Vec<_> = derived.iter().filter(|id| !flagged.contains(id)).collect();
    let flag = match verb {
        Verb::Restore => {
            format!("{} of {}", tense("clear the flag", "Cleared the flag"), entries(flagged.len()))
        }
        _ => format!(
            "{} {} of other authors, who get a notice",
            tense("flag", "Flagged"),
            entries(flagged.len())
        ),
    };
    let asked = list(
        format!("{} {}", tense(plain, past), entries(turn_ids.len())),
        &Vec::from_iter(turn_ids),
    );
    let mut lines: Vec<_> = threads
        .iter()
        .map(|id| format!("{id} is a thread, and stands for the entries that it covers."))
        .collect();
    lines.extend(secrets.first().map(|_| "Secrets were found here:".to_owned()));
    lines.extend(
        secrets
            .iter()
            .map(|secret| one_line(&format!("{}  {}", secret.turn_id, secret.excerpt), usize::MAX))
            .map(|line| format!("    {line}")),
    );
    lines.push(asked.unwrap_or_else(|| format!("There is no entry to {plain}.")));
    lines.extend(list(
        "Built on that, and affected with it (threads are woven again)".into(),
        &with_them,
    ));
    lines.extend(list(flag, &Vec::from_iter(flagged)));
    lines.extend(list(
        tense("store masked copies", "Stored masked copies"),
        &Vec::from_iter(copies),
    ));
    if !turn_ids.is_empty() {
        let names: Vec<_> = shown_to.iter().map(ToString::to_string).collect();
        lines.push(match names.as_slice() {
            [] => "No entity has been given any of it.".to_owned(),
            names => format!(
                "{} {}, who had been shown some of it.",
                tense("notify", "Left a notice for"),
                names.join(", ")
            ),
        });
    }
    lines.extend(advice.iter().filter(|_| !dry_run).cloned());
    lines
}
