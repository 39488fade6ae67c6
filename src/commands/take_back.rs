//! `loom retract` and `loom redact`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read},
};

use anyhow::{Result, bail};
use loom_client::{Client, Error};
use loom_schemas::{Leak, TakeBack, TakenBack, TurnId, encoding, text::count};
use serde::Serialize;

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
    /// Lines of the local queues that held the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue_lines: Option<u64>,
}

pub(super) async fn retract(
    context: &Context,
    Retract { undo, selection }: Retract,
) -> Result<Exit> {
    run(context, if undo { Verb::Restore } else { Verb::Retract }, selection, None).await
}

pub(super) async fn redact(context: &Context, Redact { text, selection }: Redact) -> Result<Exit> {
    let text = match text.as_deref() {
        Some("-") => Some(read_secret()?),
        Some(_) => {
            let advice = "--text takes only -, and reads standard input: a command line is kept in the shell's history";
            return Err(Error::Setting(advice.into()).into());
        }
        None => None,
    };
    run(context, Verb::Redact, selection, text).await
}

fn read_secret() -> Result<String> {
    if io::stdin().is_terminal() {
        output::note("Paste the leaked text, then press Enter and Ctrl-D.");
    }
    let mut text = String::new();
    encoding::as_utf8(io::stdin())?.read_to_string(&mut text)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

async fn run(
    context: &Context,
    verb: Verb,
    selection: Selection,
    text: Option<String>,
) -> Result<Exit> {
    let Selection { turn_ids, reason, dry_run, yes, filters } = selection;
    let leak = text
        .as_deref()
        .map(Leak::new)
        .transpose()
        .map_err(|problem| Error::Setting(format!("the text {problem}")))?;
    let mut request = TakeBack::of(filters.into());
    (request.turn_ids, request.reason, request.text, request.undo) =
        (turn_ids, reason, text, verb == Verb::Restore);
    let client = context.client()?;

    request.dry_run = true;
    let planned =
        if dry_run || yes { Ok(TakenBack::default()) } else { send(&client, verb, &request).await };
    if let Some(planned) =
        planned.as_ref().ok().filter(|it| it.turn_ids.len() + it.derived.len() > MANY)
    {
        confirm(verb, planned, leak.is_some())?;
    }
    // First, so that no line is on its way to the server while that is searched.
    let queues = context.settings.queues().all()?;
    let mask = |leak: &Leak| {
        queues.iter().map(|queue| queue.mask_leak(leak, dry_run)).sum::<Result<u64, _>>()
    };
    let queue_lines = leak.as_ref().map(mask).transpose()?;
    if let Some(lines @ 1..) = queue_lines {
        let masked = if dry_run { "Would mask" } else { "Masked" };
        output::note(format_args!(
            "{masked} the text in {} of this machine's offline queues.",
            count(lines, "line", "lines")
        ));
    }
    // The queue is cleaned even with the server away, but nothing goes unasked for want of a preview.
    planned?;
    request.dry_run = dry_run;
    let report = Report { reply: send(&client, verb, &request).await?, queue_lines };
    context.print(&report, || describe(verb, &report.reply).iter().try_for_each(output::line))
}

async fn send(client: &Client, verb: Verb, request: &TakeBack) -> Result<TakenBack, Error> {
    let _spinner = output::progress("{spinner} working", 0);
    if verb == Verb::Redact { client.redact(request).await } else { client.retract(request).await }
}

fn confirm(verb: Verb, planned: &TakenBack, input_is_spent: bool) -> Result<()> {
    describe(verb, planned).iter().for_each(output::note);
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
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    Ok(())
}

fn describe(verb: Verb, reply: &TakenBack) -> Vec<String> {
    let TakenBack { turn_ids, derived, flagged, shown_to, dry_run, copies, advice } = reply;
    let (plain, past) = match verb {
        Verb::Retract => ("retract", "Retracted"),
        Verb::Restore => ("restore", "Restored"),
        Verb::Redact => ("erase", "Erased"),
    };
    let tense =
        |would: &str, did: &str| if *dry_run { format!("Would {would}") } else { did.to_owned() };
    let entries = |ids: usize| count(ids, "entry", "entries");
    let list = |lead: String, ids: &[&TurnId]| {
        let named = ids
            .iter()
            .take(IDS_LISTED)
            .map(|id| format!("\n    {}", loom_schemas::text::one_line(id, usize::MAX)));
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
    let mut lines = vec![asked.unwrap_or_else(|| format!("There is no entry to {plain}."))];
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
            [] => "No lens or search has shown any of it to an entity.".to_owned(),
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
