//! Cuts Markdown into the items of its lists, and its paragraphs.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Each on one line. Headings, tables, front matter and blocks of code are left out.
pub(super) fn of(markdown: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_TASKLISTS;
    // Hermes parts its memories with a line of this sign.
    let markdown = markdown.replace("\n§", "\n\n");
    let (mut items, mut item, mut is_skipped) = (Vec::new(), String::new(), false);
    for event in Parser::new_ext(&markdown, options) {
        match event {
            Event::Start(
                Tag::Heading { .. } | Tag::Table(_) | Tag::CodeBlock(_) | Tag::MetadataBlock(_),
            ) => {
                is_skipped = true;
            }
            Event::End(
                TagEnd::Heading(_) | TagEnd::Table | TagEnd::CodeBlock | TagEnd::MetadataBlock(_),
            ) => {
                is_skipped = false;
            }
            _ if is_skipped => {}
            Event::Text(text) | Event::InlineHtml(text) => item.push_str(&text),
            Event::Code(code) => item.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => item.push(' '),
            Event::Start(Tag::Item) | Event::End(TagEnd::Item | TagEnd::Paragraph) => {
                items.push(std::mem::take(&mut item).trim().to_owned());
            }
            _ => {}
        }
    }
    items.retain(|item| !item.is_empty());
    items
}
