//! Cuts Markdown into the items of its lists, and its paragraphs.

use std::mem;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Under a heading with one of these, an item by itself would say the opposite.
const BANS: [&str; 7] = ["never", "don't", "don’t", "not", "avoid", "forbidden", "don'ts"];
/// After a lead with one of these, it would say too much.
const LIMITS: [&str; 6] = ["only", "when", "if", "in", "before", "after"];

/// Each on one line. Headings, tables, front matter and blocks of code are left out.
pub(super) fn of(markdown: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_TASKLISTS;
    // Hermes parts its memories with a line of this sign.
    let markdown = markdown.replace("\n§", "\n\n").replace('\u{a0}', " ");
    let (mut items, mut item, mut is_skipped) = (Vec::new(), String::new(), false);
    // The words that the next list needs, and those of each list that is open.
    let (mut lead, mut leads) = (None::<String>, Vec::new());
    for event in Parser::new_ext(&markdown, options) {
        match event {
            Event::Start(Tag::Table(_) | Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => {
                is_skipped = true;
            }
            Event::End(TagEnd::Table | TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => {
                is_skipped = false;
            }
            _ if is_skipped => {}
            Event::Text(text) | Event::InlineHtml(text) => item.push_str(&text),
            Event::Code(code) => item.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => item.push(' '),
            Event::End(TagEnd::Heading(_)) => {
                lead = Some(mem::take(&mut item)).filter(|it| has(it, &BANS));
            }
            Event::End(TagEnd::List(_)) => drop(leads.pop()),
            Event::Start(Tag::List(_)) | Event::End(TagEnd::Item | TagEnd::Paragraph) => {
                let text = mem::take(&mut item).trim().to_owned();
                if text.ends_with(':') && (has(&text, &BANS) || has(&text, &LIMITS)) {
                    lead = Some(text);
                } else if !text.is_empty() {
                    let needed = leads
                        .iter()
                        .flatten()
                        .filter(|it: &&String| !(has(it, &BANS) && has(&text, &BANS)));
                    let parts: Vec<_> =
                        needed.map(|it| it.trim_end_matches(':')).chain([&*text]).collect();
                    items.push(parts.join(": "));
                }
                leads.extend(matches!(event, Event::Start(_)).then(|| lead.take()));
            }
            _ => {}
        }
    }
    items
}

fn has(text: &str, words: &[&str]) -> bool {
    text.to_lowercase().split([' ', ':', ',']).any(|word| words.contains(&word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_item_keeps_the_words_that_forbid_it() {
        let notes = "## Never do these\n- Push to main\n\n## Style\nAvoid:\n- Tabs\n\nWrite tests.\n\n- In old/ only:\n  - Use tabs\n- Be brief";
        assert_eq!(
            super::of(notes),
            [
                "Never do these: Push to main",
                "Avoid: Tabs",
                "Write tests.",
                "In old/ only: Use tabs",
                "Be brief"
            ]
        );
    }
}
