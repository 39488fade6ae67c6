//! Cuts Markdown into the items of its lists, and its paragraphs.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Under a heading or a lead that begins with one of these, an item by itself would say the opposite.
const BANS: [&str; 7] = ["never", "don't", "don’t", "do not", "avoid", "forbidden", "what not to"];

/// Each on one line. Headings, tables, front matter and blocks of code are left out.
pub(super) fn of(markdown: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_TASKLISTS;
    // Hermes parts its memories with a line of this sign.
    let markdown = markdown.replace("\n§", "\n\n");
    let (mut items, mut item, mut is_skipped) = (Vec::new(), String::new(), false);
    let mut ban = None;
    for event in Parser::new_ext(&markdown, options) {
        match event {
            Event::Start(Tag::Table(_) | Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => {
                is_skipped = true
            }
            Event::End(TagEnd::Table | TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => {
                is_skipped = false
            }
            _ if is_skipped => {}
            Event::Text(text) | Event::InlineHtml(text) => item.push_str(&text),
            Event::Code(code) => item.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => item.push(' '),
            Event::End(TagEnd::Heading(_)) => ban = as_ban(&std::mem::take(&mut item)),
            Event::End(TagEnd::Paragraph) if item.ends_with(':') && as_ban(&item).is_some() => {
                ban = as_ban(&std::mem::take(&mut item));
            }
            Event::End(TagEnd::List(_)) => ban = None,
            Event::Start(Tag::Item) | Event::End(TagEnd::Item | TagEnd::Paragraph) => {
                let text = std::mem::take(&mut item).trim().to_owned();
                match &ban {
                    _ if text.is_empty() => {}
                    Some(ban) if as_ban(&text).is_none() => items.push(format!("{ban}: {text}")),
                    _ => items.push(text),
                }
            }
            _ => {}
        }
    }
    items
}

fn as_ban(lead: &str) -> Option<String> {
    let lead = lead.trim_matches(|c: char| !c.is_alphanumeric());
    BANS.iter().any(|ban| lead.to_lowercase().starts_with(ban)).then(|| lead.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_item_keeps_the_words_that_forbid_it() {
        let notes = "## Never do these\n- Push to main\n\n## Style\nAvoid:\n- Tabs\n\nWrite tests.";
        assert_eq!(
            super::of(notes),
            ["Never do these: Push to main", "Avoid: Tabs", "Write tests."]
        );
    }
}
