//! A reply's Markdown, as styled lines.

use std::collections::BTreeSet;

use pulldown_cmark::{Event, Parser, Tag};
use ratatui::{
    style::Style,
    text::{Line, Span, Text},
};
use tui_markdown::{Options, StyleSheet};

use super::transcript::safe;

/// The terminal's own colours, which suit a light background too.
#[derive(Clone)]
struct Styles;

impl StyleSheet for Styles {
    fn heading(&self, level: u8) -> Style {
        if level == 1 { Style::new().bold().underlined() } else { Style::new().bold() }
    }

    fn heading_marker(&self, _: u8) -> &'static str {
        ""
    }

    fn code(&self) -> Style {
        Style::new().magenta()
    }
}

pub(super) fn render(text: &str, width: u16) -> Text<'static> {
    let text = escape_code(text);
    let options = Options::new(Styles).table_width(width);
    // An entity such as `&#27;` becomes a control character only as the Markdown is read.
    let own = |line: Line<'_>| {
        let spans = line.spans.iter().map(|span| Span::styled(safe(&span.content), span.style));
        spans.collect::<Line>().style(line.style)
    };
    tui_markdown::from_str_with_options(&text, &options).lines.into_iter().map(own).collect()
}

/// Markdown reads `__init__.py` and `2*3*4` as emphasis, and would show other names and numbers.
fn escape_code(text: &str) -> String {
    let mut marks = BTreeSet::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        let width = match event {
            Event::Start(Tag::Emphasis) => 1,
            Event::Start(Tag::Strong) => 2,
            _ => continue,
        };
        let (before, marked) = (&text[..range.start], &text[range.clone()]);
        let is_name = marked.starts_with('_') && !marked.contains(char::is_whitespace);
        let is_operator = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
        if is_name || is_operator {
            marks.extend((range.start..range.start + width).chain(range.end - width..range.end));
        }
    }
    let escape = |(at, c)| marks.contains(&at).then_some('\\').into_iter().chain([c]);
    text.char_indices().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_operators_are_not_emphasis() {
        for text in ["pkg/__init__.py", "__name__ is set", "2*3*4", "x**2 + y**2", "src/*/a/*.rs"] {
            assert_eq!(render(text, 80).to_string(), text);
        }
        assert_eq!(
            render("**é** and _two words_, `__a__`", 80).to_string(),
            "é and two words, __a__"
        );
    }
}
