//! The lines in which a person types.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use loom_schemas::text::printable;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    widgets::{Paragraph, Wrap},
};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

const MARK: &str = "> ";
const MARK_WIDTH: u16 = 2;

pub(super) struct Editor {
    area: TextArea<'static>,
    /// The oldest first.
    history: Vec<String>,
    /// While the history is leafed through: the place in it, and what had been typed.
    browsing: Option<(usize, String)>,
}

impl Editor {
    pub(super) fn new(history: Vec<String>) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        Self { area, history, browsing: None }
    }

    pub(super) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub(super) fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub(super) fn take(&mut self) -> String {
        let text = self.text();
        self.area.clear();
        self.browsing = None;
        text
    }

    pub(super) fn insert(&mut self, text: &str) {
        // A terminal sends each line break of a paste as a carriage return.
        self.area.insert_str(printable(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    pub(super) fn remember(&mut self, text: &str) {
        if self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.into());
        }
    }

    /// Returns the text, if the key sends it.
    pub(super) fn press(&mut self, key: KeyEvent) -> Option<String> {
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) if self.text().ends_with('\\') => {
                self.area.move_cursor(CursorMove::Bottom);
                self.area.move_cursor(CursorMove::End);
                self.area.delete_char();
                self.area.insert_newline();
            }
            (KeyCode::Enter, KeyModifiers::NONE) => return Some(self.take()),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                self.area.insert_newline();
            }
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(self.area.delete_line_by_head()),
            (code, _) => {
                let before = self.area.cursor();
                self.area.input(key);
                if matches!(code, KeyCode::Up | KeyCode::Down) && self.area.cursor() == before {
                    self.browse(code == KeyCode::Up);
                }
            }
        }
        None
    }

    fn browse(&mut self, is_back: bool) {
        let (at, typed) = self.browsing.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let at = if is_back { at.saturating_sub(1) } else { (at + 1).min(self.history.len()) };
        self.area.clear();
        let text = self.history.get(at).unwrap_or(&typed).clone();
        self.insert(&text);
        self.browsing = (at < self.history.len()).then_some((at, typed));
    }

    /// The rows that it needs at this width.
    pub(super) fn height(&self, width: u16) -> usize {
        // The last stands for the cursor.
        let text = Paragraph::new(self.text() + "_").wrap(Wrap { trim: false });
        text.line_count(width.saturating_sub(MARK_WIDTH))
    }

    pub(super) fn render(&self, frame: &mut Frame, area: Rect) {
        let [mark, text] =
            Layout::horizontal([Constraint::Length(MARK_WIDTH), Constraint::Fill(1)]).areas(area);
        frame.render_widget(MARK.cyan().bold(), mark);
        frame.render_widget(&self.area, text);
    }
}
