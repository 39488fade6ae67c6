//! Printing. Results go to standard output and everything else to standard error. Stored text
//! passes through `printable` on its way to either, so it never reaches a terminal as commands.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use loom_schemas::{
    Alert, AlertKind, Entry, Json, Object,
    text::{figure, is_control, one_line, printable},
    time::format_duration,
};
use serde::Serialize;

/// Prints a line of a result, formatted like `println!`.
macro_rules! say {
    ($($format:tt)*) => { $crate::output::line(format_args!($($format)*)) };
}

/// Prints a remark on standard error, formatted like `eprintln!`.
macro_rules! note {
    ($($format:tt)*) => { $crate::output::note(format_args!($($format)*)) };
}

/// Prints a warning on standard error, formatted like `eprintln!`.
macro_rules! warning {
    ($($format:tt)*) => { $crate::output::warning(format_args!($($format)*)) };
}

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();
const SUMMARY_BYTES: usize = 240;

pub(crate) fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

/// One line of JSON, with every control character escaped, not only those that JSON demands.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    let json = Json::of(value);
    let mut out = io::stdout().lock();
    for part in json.text().split_inclusive(is_control) {
        match part.char_indices().next_back().filter(|(_, last)| is_control(*last)) {
            Some((at, control)) => write!(out, "{}\\u{:04x}", &part[..at], u32::from(control))?,
            None => out.write_all(part.as_bytes())?,
        }
    }
    writeln!(out)
}

pub(crate) fn note(text: impl Display) {
    remark(Style::new(), "", text);
}

/// A note that matters less than what is around it.
pub(crate) fn aside(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{DIM}{}{DIM:#}", printable(&text.to_string()));
}

pub(crate) fn warning(text: impl Display) {
    remark(AnsiColor::Yellow.on_default().bold(), "warning: ", text);
}

pub(crate) fn error(text: impl Display) {
    remark(AnsiColor::Red.on_default().bold(), "error: ", text);
}

fn remark(style: Style, label: &str, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#}{}", printable(&text.to_string()));
}

/// Asks a question whose answer is no unless it is yes. `None` if there is nobody to ask.
pub(crate) fn ask(question: impl Display) -> io::Result<Option<bool>> {
    Ok(ask_for_text(format_args!("{question} [y/N]"))?.map(|answer| is_yes(&answer)))
}

/// Asks for a line of text. `None` if nobody is at a terminal.
pub(crate) fn ask_for_text(question: impl Display) -> io::Result<Option<String>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} ", printable(&question.to_string()))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(answer))
}

pub(crate) fn is_yes(answer: &str) -> bool {
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

pub(crate) fn ago(time: Timestamp) -> String {
    format_duration(Timestamp::now().duration_since(time))
}

/// An entry in a list: who and when, then a line of what it says.
pub(crate) fn summary(entry: &Entry, text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    let marks = [
        (entry.context.get("failed") == Some(true), " (failed)"),
        (entry.superseded_by.is_some(), " (superseded)"),
        (entry.retracted_utc.is_some(), " (retracted)"),
        (entry.flagged_utc.is_some(), " (flagged)"),
        (entry.sources_expired, " (its sources have expired)"),
    ];
    let marks: String =
        marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
    writeln!(
        out,
        "{}  {BOLD}{}{BOLD:#}  {}{marks}  {DIM}{}{DIM:#}",
        entry.ts_utc.strftime("%F %TZ"),
        printable(&entry.source),
        printable(&entry.event_type),
        one_line(&entry.turn_id, SUMMARY_BYTES),
    )?;
    if entry.is_derived() && entry.content.as_deref() == Some(text) {
        printable(text).lines().try_for_each(|line| writeln!(out, "    {line}"))
    } else {
        writeln!(out, "    {}", one_line(text, SUMMARY_BYTES))
    }
}

/// An entry in full: its fields, then its text, then its payload.
pub(crate) fn whole(entry: &Entry) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    let mut fields: Object = Json::of(entry).to().unwrap_or_default();
    let (content, raw) = (fields.take("content"), fields.take("raw"));
    if entry.is_derived() {
        // Its text says the same, and `--json` has every citation.
        fields.take("context");
        fields.set("refs", &loom_schemas::text::count(entry.refs.len(), "entry"));
    }
    for (name, value) in fields.iter() {
        let value = value.to::<String>().unwrap_or_else(|| value.text().to_owned());
        writeln!(
            out,
            "{DIM}{:<14}{DIM:#} {}",
            one_line(name, SUMMARY_BYTES),
            one_line(&value, usize::MAX)
        )?;
    }
    if let Some(content) = content {
        writeln!(out, "\n{}", printable(&readable(&content)))?;
    }
    let Some(raw) = raw else {
        return Ok(());
    };
    let Some(parts) = raw.to::<Object>() else {
        return writeln!(out, "\n{DIM}raw{DIM:#}\n{}", printable(&readable(&raw)));
    };
    parts.iter().try_for_each(|(name, part)| {
        writeln!(
            out,
            "\n{DIM}raw.{}{DIM:#}\n{}",
            one_line(name, SUMMARY_BYTES),
            printable(&readable(part))
        )
    })
}

/// A string as its text, and other JSON indented, with its numbers as they are.
pub(crate) fn readable(value: &Json) -> String {
    fn indented(value: &Json, indent: &str) -> String {
        let inner = format!("{indent}  ");
        let field = |(key, value): (&str, _)| {
            format!("{}: {}", Json::of(key).text(), indented(value, &inner))
        };
        let items = |list: Vec<Json>| list.iter().map(|item| indented(item, &inner)).collect();
        let (open, items, close): (_, Vec<_>, _) = match value.to::<Object>() {
            Some(object) => ('{', object.iter().map(field).collect(), '}'),
            None => ('[', value.to().map(items).unwrap_or_default(), ']'),
        };
        if items.is_empty() {
            return value.text().to_owned();
        }
        format!("{open}\n{inner}{}\n{indent}{close}", items.join(&format!(",\n{inner}")))
    }
    value.to().unwrap_or_else(|| indented(value, ""))
}

/// Columns under their heads. A head that starts with `>` has its column aligned to the right.
pub(crate) fn table<const N: usize>(heads: [&str; N], rows: &[[String; N]]) -> io::Result<()> {
    let width = |cell: &str| console::measure_text_width(cell);
    let titles = heads.map(|head| head.trim_start_matches('>').to_owned());
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|it| one_line(it, 256))).collect();
    let widths: [_; N] = std::array::from_fn(|at| {
        rows.iter().map(|row| width(&row[at])).fold(width(&titles[at]), usize::max)
    });
    let line = |row: &[String; N]| {
        let cells = (0..N).map(|at| {
            let (cell, pad) = (&row[at], " ".repeat(widths[at] - width(&row[at])));
            if heads[at].starts_with('>') { pad + cell } else { format!("{cell}{pad}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let mut out = anstream::stdout().lock();
    writeln!(out, "{DIM}{}{DIM:#}", line(&titles))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))
}

/// Whose alert it is and of what kind, then what to do.
pub(crate) fn alert(entity: &str, alert: &Alert) -> io::Result<()> {
    let colour = if alert.kind == AlertKind::Distress { AnsiColor::Red } else { AnsiColor::Yellow };
    let (style, mut out) = (colour.on_default().bold(), anstream::stdout().lock());
    writeln!(out, "{BOLD}{}{BOLD:#}  {style}{}{style:#}", printable(entity), alert.kind)?;
    if let Some(detail) = &alert.detail {
        writeln!(out, "    “{}”", one_line(detail, usize::MAX))?;
    }
    writeln!(out, "    {}", one_line(&alert.message, usize::MAX))
}

/// A bar on standard error, shown only if that is a terminal, and gone once it is dropped.
pub(crate) fn progress(template: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar =
        ProgressBar::new(length).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

/// The factors that are not 1, as in ` × priority 3.00`.
pub(crate) fn factors<'a>(factors: impl IntoIterator<Item = (&'a str, f64)>) -> String {
    let telling = factors.into_iter().filter(|(_, factor)| (factor - 1.0).abs() > 0.005);
    telling.flat_map(|(name, factor)| [format!(" × {name} {factor:.2}")]).collect()
}

/// The counts that are not zero, as in `3 stored, 1 rejected`.
pub(crate) fn tally<'a>(counts: impl IntoIterator<Item = (u64, &'a str)>) -> String {
    let counted = counts.into_iter().filter(|(number, _)| *number > 0);
    let parts: Vec<_> =
        counted.map(|(number, what)| format!("{} {what}", figure(number))).collect();
    if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
}
