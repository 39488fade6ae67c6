//! Lays the interface out: the transcript, a line that says what goes on, the editor and the footer.

use loom_schemas::text::one_line;
use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::{Style, Stylize},
    text::{Line, Span, Text},
    widgets::{Block, Borders},
};

use super::{
    app::{App, State},
    footer::footer,
    slash,
};

const WAITING_PROMPTS: usize = 3;

pub(super) fn render(app: &mut App, frame: &mut Frame) {
    let (area, waiting) = (frame.area(), app.session.waiting());
    let waiting = waiting.iter().take(WAITING_PROMPTS);
    let waiting: Vec<_> = waiting
        .map(|it| Line::from(format!("next: {}", one_line(it, area.width.into()))))
        .collect();
    let rows = |count: usize| Constraint::Length(u16::try_from(count).unwrap_or(u16::MAX));
    let typed = app.editor.height(area.width).min((area.height / 3).into()).max(1);
    let [transcript, next, editor, last] =
        Layout::vertical([Constraint::Fill(1), rows(waiting.len()), rows(typed + 2), rows(1)])
            .areas(area);
    app.transcript.render(frame, transcript);
    frame.render_widget(Text::from(waiting).cyan().dim(), next);
    let rules =
        Block::new().borders(Borders::TOP | Borders::BOTTOM).border_style(Style::new().dim());
    let rules = status(app).into_iter().fold(rules, Block::title);
    app.editor.render(frame, rules.inner(editor));
    frame.render_widget(rules, editor);
    frame.render_widget(footer(&app.agent, &app.session, area.width).dim(), last);
}

fn status(app: &App) -> Option<Line<'static>> {
    let completions = slash::completions(&app.editor.text());
    let status: Span = match &app.state {
        _ if app.question.is_some() && app.transcript.is_scrolled() => {
            "There is more to read. Enter goes on, n refuses".yellow().bold().not_dim()
        }
        _ if app.question.is_some() => "Approve? y or n, then Enter".yellow().bold().not_dim(),
        _ if !completions.is_empty() => completions.join(" ").into(),
        _ if app.transcript.is_scrolled() => "Scrolled up. PageDown goes back".into(),
        State::Busy(work) if work.stop.is_cancelled() => "Stopping".into(),
        State::Busy(work) => {
            format!("Working, {} s. Type to steer, Esc to stop", work.started.elapsed().as_secs())
                .into()
        }
        _ if app.is_unfinished() => "The turn did not finish. Enter goes on".into(),
        _ => return None,
    };
    Some(Line::from_iter(["─ ".into(), status, " ".into()]))
}
