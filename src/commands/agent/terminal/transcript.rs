//! What has been said and done, as the person sees it.
//!
//! All text here may come from a model or a command, and is made printable as it is laid out.

use loom_schemas::text::{count, printable};
use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span, Text},
    widgets::{Paragraph, Wrap},
};

use super::markdown;

/// The columns on the left, in which an item has its mark.
const MARGIN: u16 = 2;
/// The lines that are shown until the person asks for all.
const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 24;
const THINKING_LINES: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::commands::agent) enum Kind {
    Prompt,
    Reply,
    Thinking,
    Note,
    /// The answer to a slash command.
    Listing,
    Warning,
    Error,
    /// What the person is asked to approve.
    Question,
    Call(u64),
}

pub(super) struct Outcome {
    pub(super) output: String,
    pub(super) failed: bool,
    pub(super) diff: String,
}

struct Item {
    kind: Kind,
    text: String,
    /// For a call that has ended.
    outcome: Option<Outcome>,
    /// With its height, until it or the width changes.
    laid_out: Option<(Paragraph<'static>, usize)>,
}

#[derive(Default)]
pub(super) struct Transcript {
    items: Vec<Item>,
    /// Whether the last item is still being streamed.
    is_open: bool,
    is_expanded: bool,
    /// The first row in view, if the person has scrolled away from the end.
    top: Option<usize>,
    /// Whether the view is to go to the start of the last item, once that has been laid out.
    seeks_last: bool,
    /// As it was last drawn: its area, and the first row of its last page.
    area: Rect,
    last_page: usize,
}

impl Transcript {
    pub(super) fn add(&mut self, kind: Kind, text: impl Into<String>) {
        self.items.push(Item { kind, text: text.into(), outcome: None, laid_out: None });
        self.is_open = false;
    }

    pub(super) fn extend(&mut self, kind: Kind, text: &str) {
        match self.items.last_mut().filter(|last| self.is_open && last.kind == kind) {
            Some(last) => {
                last.text.push_str(text);
                last.laid_out = None;
            }
            None if text.trim().is_empty() => return,
            None => self.add(kind, text),
        }
        self.is_open = true;
    }

    pub(super) fn close(&mut self) {
        self.is_open = false;
    }

    pub(super) fn conclude(&mut self, id: u64, outcome: Outcome) {
        if let Some(call) = self.items.iter_mut().rfind(|item| item.kind == Kind::Call(id)) {
            (call.outcome, call.laid_out) = (Some(outcome), None);
        }
    }

    /// Once a call's question is answered, the call itself says what came of that.
    pub(super) fn withdraw_question(&mut self) {
        self.items.retain(|item| item.kind != Kind::Question);
    }

    pub(super) fn last_reply(&self) -> Option<&str> {
        Some(&self.items.iter().rfind(|item| item.kind == Kind::Reply)?.text)
    }

    pub(super) fn toggle_detail(&mut self) {
        (self.is_expanded, self.top) = (!self.is_expanded, None);
        self.items.iter_mut().for_each(|item| item.laid_out = None);
    }

    /// The rows by which a page moves it.
    pub(super) fn page(&self) -> isize {
        isize::try_from(self.area.height.saturating_sub(2).max(1)).unwrap_or(1)
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        let top = self.top.unwrap_or(self.last_page).saturating_add_signed(rows);
        self.top = (top < self.last_page).then_some(top);
    }

    pub(super) fn follow(&mut self) {
        self.top = None;
    }

    /// Shows the last item from its first line, however long it is.
    pub(super) fn reveal_last(&mut self) {
        self.seeks_last = true;
    }

    /// Whether the end is out of view, or may be.
    pub(super) fn is_scrolled(&self) -> bool {
        self.top.is_some() || self.seeks_last
    }

    pub(super) fn render(&mut self, frame: &mut Frame, area: Rect) {
        let width = area.width.saturating_sub(MARGIN);
        let mut total = 0;
        for item in &mut self.items {
            if item.laid_out.is_none() || area.width != self.area.width {
                let paragraph =
                    Paragraph::new(item.lines(width, self.is_expanded)).wrap(Wrap { trim: false });
                let height = paragraph.line_count(width);
                item.laid_out = Some((paragraph, height));
            }
            total += item.laid_out.as_ref().map_or(0, |(_, height)| height + 1);
        }
        (self.area, self.last_page) = (area, total.saturating_sub(area.height.into()));
        if std::mem::take(&mut self.seeks_last) {
            let last = self.items.last().and_then(|item| item.laid_out.as_ref());
            self.top =
                last.map(|(_, height)| total - height - 1).filter(|top| *top < self.last_page);
        }
        let (mut skipped, mut rest) = (self.top.unwrap_or(usize::MAX).min(self.last_page), area);
        for item in &self.items {
            let Some((paragraph, height)) = item.laid_out.as_ref().filter(|_| rest.height > 0)
            else {
                break;
            };
            if skipped > *height {
                skipped -= height + 1;
                continue;
            }
            let rows = |count: usize| u16::try_from(count).unwrap_or(u16::MAX);
            if skipped == 0 {
                frame.render_widget(item.mark(), Rect { height: 1, ..rest });
            }
            let own = Rect {
                x: rest.x + MARGIN,
                width,
                height: rows(height - skipped).min(rest.height),
                ..rest
            };
            frame.render_widget(paragraph.clone().scroll((rows(skipped), 0)), own);
            let used = (own.height + 1).min(rest.height);
            (rest.y, rest.height, skipped) = (rest.y + used, rest.height - used, 0);
        }
    }
}

impl Item {
    fn mark(&self) -> Span<'static> {
        match (self.kind, &self.outcome) {
            (Kind::Prompt, _) => ">".cyan().bold(),
            (Kind::Call(_), None) => "→".yellow(),
            (Kind::Call(_), Some(Outcome { failed: false, .. })) => "✓".green(),
            (Kind::Call(_) | Kind::Error, _) => "✗".red(),
            (Kind::Warning, _) => "!".yellow().bold(),
            (Kind::Question, _) => "?".yellow().bold(),
            (Kind::Thinking, _) => "…".dim(),
            (Kind::Reply | Kind::Note | Kind::Listing, _) => Span::default(),
        }
    }

    fn lines(&self, width: u16, is_expanded: bool) -> Text<'static> {
        let (text, style) = (self.text.trim_matches('\n'), Style::new());
        let excerpt = |lines, most| if is_expanded { lines } else { shortened(lines, most, width) };
        let mut lines = match self.kind {
            Kind::Reply => return markdown::render(text, width),
            Kind::Thinking => excerpt(plain(text, style.dim().italic()), THINKING_LINES),
            Kind::Prompt => plain(text, style.cyan()),
            Kind::Note => plain(text, style.dim()),
            Kind::Warning => plain(text, style.yellow()),
            Kind::Error => plain(text, style.red()),
            Kind::Call(_) => plain(text, style.bold()),
            Kind::Listing | Kind::Question => plain(text, style),
        };
        lines.extend(match &self.outcome {
            None => Vec::new(),
            Some(Outcome { diff, .. }) if !diff.is_empty() => {
                let coloured = diff.lines().flat_map(|line| match line.chars().next() {
                    Some('+') => plain(line, style.green()),
                    Some('-') => plain(line, style.red()),
                    _ => plain(line, style.dim()),
                });
                excerpt(coloured.collect(), DIFF_LINES)
            }
            Some(Outcome { output, .. }) => excerpt(
                plain(&anstream::adapter::strip_str(output.trim_end()).to_string(), style.dim()),
                OUTPUT_LINES,
            ),
        });
        lines.into()
    }
}

pub(super) fn safe(text: &str) -> String {
    printable(text).replace('\t', "    ")
}

fn plain(text: &str, style: Style) -> Vec<Line<'static>> {
    safe(text).lines().map(|line| Line::styled(line.to_owned(), style)).collect()
}

/// The first and the last of too many lines, each within two rows.
fn shortened(mut lines: Vec<Line<'static>>, most: usize, width: u16) -> Vec<Line<'static>> {
    if lines.len() > most + 1 {
        let hidden = most.div_ceil(2)..lines.len() - most / 2;
        let gap = format!("… {} (Ctrl-O shows all)", count(hidden.len(), "more line"));
        lines.splice(hidden, [Line::from(gap).dim().italic()]);
    }
    let room = 2 * usize::from(width).max(40);
    let cut = |line: Line<'_>| {
        Line::styled(console::truncate_str(&line.to_string(), room, "…").into_owned(), line.style)
    };
    lines.into_iter().map(cut).collect()
}
