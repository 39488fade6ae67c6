//! Masks a whole entry, in which one field can tell what another holds.
//!
//! A field's name can give its value away. And a path or a command in one field can say that the
//! others show a file of secrets, so an entry that has one is gone through a second time.

use std::{collections::BTreeSet, ops::Range};

use super::{
    MASK, Masker,
    files::{self, Format},
    names::{Certainty, Name},
    private, scan, terminal, web,
};
use crate::{
    Json, NewEntry, TurnId, event_type,
    scrub::Field,
    text::one_line,
    turn::{COMMAND_KEYS, PATH_KEYS, erases_text},
};

/// Programs that show the files that they are given, or write to them.
#[rustfmt::skip]
const READERS: [&str; 24] = [
    "ag", "awk", "base64", "bat", "cat", "cut", "diff", "egrep", "get-content", "git", "grep", "head",
    "jq", "less", "more", "nl", "rg", "sed", "sort", "strings", "tail", "tee", "type", "yq",
];
/// Those that can take a value from its name.
const PICKERS: [&str; 5] = ["awk ", "cut ", "jq ", "sed ", "yq "];
const LEAD_BYTES: usize = 48;

/// A secret that was masked.
pub struct Secret<'a> {
    /// The secret itself.
    pub text: &'a str,
    masked_before: &'a str,
}

impl Secret<'_> {
    /// What stands just before it, and then the mask. That is safe to show.
    pub fn excerpt(&self) -> String {
        let line = self.masked_before.rsplit('\n').next().unwrap_or_default();
        let lead = &line[line.ceil_char_boundary(line.len().saturating_sub(LEAD_BYTES))..];
        one_line(&format!("{lead}{MASK}"), usize::MAX)
    }
}

/// The state of one entry's masking.
struct Pass<'a, R> {
    masker: &'a Masker,
    report: R,
    /// Whether it may hold what a tool printed or a model wrote, and not only a writer's own words.
    is_generated: bool,
    /// Those of the files of secrets that it names.
    formats: BTreeSet<Format>,
    /// The strings so far of the list that is being read, which may be a command's words.
    words: String,
    /// The last value of a field called `name` or `key`.
    last_name: String,
}

impl Masker {
    /// Masks every string of an entry, and returns how many secrets there were.
    pub fn mask_entry(&self, entry: &mut NewEntry) -> u64 {
        let mut count = 0;
        self.mask_body(entry, |_| count += 1);
        let mut mask =
            |text: &str| changed(text, self.mask_with(text, |_, _| {}, &mut |_, _| count += 1));
        // An id must stay unique and stay the same, so it is replaced by one derived from it.
        for id in entry.turn_id.iter_mut().chain(&mut entry.refs).chain(&mut entry.supersedes) {
            if mask(id).is_some() {
                *id = TurnId::derive(&[MASK, id]);
            }
        }
        for name in [&mut entry.source, &mut entry.event_type].into_iter().flatten() {
            crate::scrub::rewrite_name(name, &mut |_, text| mask(text));
        }
        if let Some(masked) = entry.group.as_deref().and_then(mask) {
            entry.group = Some(masked);
        }
        count
    }

    /// Masks all of an entry that an erasure could reach, and shows `report` each secret.
    pub fn mask_body(&self, entry: &mut NewEntry, mut report: impl FnMut(Secret)) {
        let kind = entry.event_type.as_deref();
        let mut pass = Pass {
            masker: self,
            report: |text: &str, masked_before: &str| report(Secret { text, masked_before }),
            is_generated: matches!(kind, Some(event_type::TOOL_CALL | event_type::MODEL_RESPONSE)),
            formats: BTreeSet::new(),
            words: String::new(),
            last_name: String::new(),
        };
        entry.rewrite_body(&mut |field, text| pass.mask_field(field, text));
        if !pass.formats.is_empty() {
            entry.rewrite_body(&mut |field, text| pass.mask_file(field, text));
        }
    }

    fn format_of(&self, path: &str) -> Option<Format> {
        Format::of(path, &self.paths, self.built_in)
    }

    /// Whether a command shows a file of variables without giving it to a reader by name.
    fn shows_variables(&self, command: &str) -> bool {
        const WAYS: [&str; 7] =
            ["cat $", "cat \"$", "cat {}", "xargs cat", "open(", "readFileSync(", "printenv"];
        let shows = WAYS.iter().any(|way| command.contains(way))
            || command.split(['\n', ';', '|', '&']).any(|simple| simple.trim() == "env");
        let mut words = command.split(|c: char| c.is_whitespace() || ";&|()*\"'\\".contains(c));
        shows && words.any(|word| self.format_of(word) == Some(Format::Variables))
    }

    /// The formats of the files of secrets that a command shows or writes.
    fn formats_in(&self, command: &str) -> impl Iterator<Item = Format> {
        command.split(['\n', ';', '|', '&', '(', ')', '`']).flat_map(move |simple| {
            let (mut has_reader, mut is_target) = (false, false);
            simple.split_inclusive([' ', '\t', '>', '<']).filter_map(move |piece| {
                let word = piece.trim_matches([' ', '\t', '>', '<', '"', '\'', '*']);
                let program = word.rsplit('/').next().unwrap_or_default();
                let is_used = has_reader || is_target;
                has_reader |= READERS.iter().any(|reader| reader.eq_ignore_ascii_case(program));
                is_target = piece.ends_with(['>', '<']) || (is_target && word.is_empty());
                // `git show HEAD:.env`
                self.format_of(word.rsplit(':').next().filter(|_| is_used && !word.is_empty())?)
            })
        })
    }
}

impl<R: FnMut(&str, &str)> Pass<'_, R> {
    fn mask_field(&mut self, field: Field, text: &str) -> Option<String> {
        let masker = self.masker;
        let key = match field {
            Field::Value(key) | Field::Item(key) | Field::Number(key) => key,
            Field::Content | Field::Key | Field::Label => "",
        };
        if COMMAND_KEYS.contains(&key) && erases_text(text) {
            return self.whole(text, "loom redact --text - <<< ");
        }
        self.note_files(field, key, text);
        let name = if key.eq_ignore_ascii_case("value") { &self.last_name } else { key };
        if masker.built_in && is_secret_field(field, name, text) {
            let lead = format!("{name}: ");
            (self.report)(text, &lead);
            return Some(MASK.into());
        }
        let earlier_words = match field {
            Field::Item(_) if masker.built_in => self.words.as_str(),
            _ => "",
        };
        let is_generated = self.is_generated;
        let also = |text: &str, found: &mut Vec<Range<usize>>| {
            if is_generated && text.contains([':', '=', '\n']) {
                files::in_listing(text, |path| masker.format_of(path), found);
            } else if !is_generated && matches!(field, Field::Content | Field::Value("")) {
                found.extend(private::parts(text, true));
            }
            if masker.built_in {
                after_lead(&lead_of(name, earlier_words), text, found);
            }
        };
        let rewritten = changed(text, masker.mask_with(text, also, &mut self.report));
        self.remember(field, key, text);
        rewritten
    }

    fn whole(&mut self, text: &str, lead: &str) -> Option<String> {
        let masked = format!("{lead}{MASK}");
        (text != masked).then(|| {
            (self.report)(text, lead);
            masked
        })
    }

    fn note_files(&mut self, field: Field, key: &str, text: &str) {
        let is_path = PATH_KEYS.contains(&key)
            || key == "files"
            || (matches!(field, Field::Key) && text.contains('.'));
        if COMMAND_KEYS.contains(&key) {
            let command = if matches!(field, Field::Item(_)) {
                &format!("{}{text}", self.words)
            } else {
                text
            };
            self.formats.extend(self.masker.formats_in(command));
            self.formats.extend(self.masker.shows_variables(command).then_some(Format::Variables));
            let picks_values = |pipeline: &str| {
                let mut simple = pipeline.split('|').map(str::trim_start);
                simple.any(|command| PICKERS.iter().any(|name| command.starts_with(name)))
                    && self.masker.formats_in(pipeline).next().is_some()
            };
            let prints = self.masker.built_in
                && (command.split(['\n', ';', '|', '&']).any(files::prints_secret)
                    || command.split(['\n', ';', '&']).any(picks_values));
            self.formats.extend(prints.then_some(Format::Printed));
        } else if is_path {
            self.formats.extend(self.masker.format_of(text));
        } else if let Some(result) = self.result_in(key, text) {
            result.rewrite(&mut |field, text| {
                if let Field::Value(key) = field
                    && PATH_KEYS.contains(&key)
                {
                    self.formats.extend(self.masker.format_of(text));
                }
                None
            });
        }
    }

    /// Some runtimes give a tool's result as JSON in a string.
    fn result_in(&self, key: &str, text: &str) -> Option<Json> {
        let may_be = self.is_generated && key == "output" && text.starts_with("{\"");
        may_be.then(|| Json::parse(text.as_bytes()).ok()).flatten()
    }

    fn remember(&mut self, field: Field, key: &str, text: &str) {
        const WORD_BYTES: usize = 200;
        match field {
            Field::Item(_)
                if text.len() + self.words.len() < 4 * WORD_BYTES && !text.contains('\n') =>
            {
                self.words.extend([text, " "]);
            }
            _ => self.words.clear(),
        }
        if matches!(key, "name" | "key" | "Name" | "Key") && text.len() < WORD_BYTES {
            text.clone_into(&mut self.last_name);
        } else if key.eq_ignore_ascii_case("value") {
            self.last_name.clear();
        }
    }

    /// The second time through an entry that names a file of secrets.
    fn mask_file(&mut self, field: Field, text: &str) -> Option<String> {
        if let Field::Value(key) = field
            && let Some(result) = self.result_in(key, text)
        {
            let masked = result.rewrite(&mut |field, text| self.mask_file(field, text));
            // Otherwise it may be the file itself.
            if let Some(masked) = masked {
                return Some(masked.text().to_owned());
            }
        }
        let mut found = Vec::new();
        let has_file = self.formats.iter().any(|format| *format != Format::Printed);
        match field {
            Field::Value(key) | Field::Item(key) if has_file && COMMAND_KEYS.contains(&key) => {
                files::variables_in_command(text, &mut found);
                // The lines after the first may be a here-document.
                let body = text.find('\n').filter(|_| text.contains("<<")).unwrap_or(text.len());
                let mut within = Vec::new();
                self.formats.iter().for_each(|format| format.values(&text[body..], &mut within));
                found.extend(within.into_iter().map(|span| body + span.start..body + span.end));
            }
            Field::Value(key) | Field::Item(key) if holds_contents(key) => {
                terminal::also_as_shown(text, &mut found, |text, found| {
                    self.formats.iter().for_each(|format| format.values(text, found));
                });
                // An edit may replace a value alone.
                let is_edit = key.starts_with("old") || key.starts_with("new");
                found.extend(
                    (has_file && is_edit && files::is_bare_value(text)).then_some(0..text.len()),
                );
            }
            Field::Content if has_file => files::variables_in_command(text, &mut found),
            _ => {}
        }
        super::replace(text, found, &mut self.report)
    }
}

/// Whether a field of a call may hold a part of a file: what was read, or what is written.
fn holds_contents(key: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        "content", "contents", "diff", "file", "output", "patch", "result", "stdout", "str",
        "string", "text",
    ];
    let key = key.to_ascii_lowercase();
    key.is_empty() || ENDINGS.iter().any(|ending| key.ends_with(ending)) && key != "file"
}

fn is_secret_field(field: Field, name: &str, value: &str) -> bool {
    let Some(name) = Some(name).filter(|name| (2..=64).contains(&name.len())).and_then(Name::read)
    else {
        return false;
    };
    let name = if super::values::is_upper_case(name.text) { name.as_setting() } else { name };
    let value = &value[..value.floor_char_boundary(super::syntax::LOOK_AHEAD)];
    match field {
        Field::Number(_) => name.certainty == Certainty::Sure && value.len() >= 4,
        _ => name.hides(value),
    }
}

/// What would stand before a value if its field or its list were written as a line.
fn lead_of(name: &str, earlier_words: &str) -> String {
    let is = |header: &str| {
        name.len() >= header.len()
            && name.as_bytes()[name.len() - header.len()..].eq_ignore_ascii_case(header.as_bytes())
    };
    if is("authorization") || is("cookie") { format!("{name}: ") } else { earlier_words.to_owned() }
}

/// Adds the secrets that `text` has if `lead` is read before it.
fn after_lead(lead: &str, text: &str, found: &mut Vec<Range<usize>>) {
    let is_header = lead.ends_with(": ");
    let has_option = lead.starts_with('-') || lead.contains(" -") || text.starts_with('-');
    if lead.is_empty() || !(is_header || has_option) {
        return;
    }
    let mut places = Vec::new();
    if is_header && lead.to_ascii_lowercase().contains("cookie") {
        return web::cookie_values(text, 0, found);
    }
    scan::secrets(&format!("{lead}{text}"), &mut places);
    let own = places.into_iter().filter(|place| place.start >= lead.len());
    found.extend(own.map(|place| place.start - lead.len()..place.end - lead.len()));
}

fn changed(text: &str, masked: std::borrow::Cow<str>) -> Option<String> {
    (masked != text).then(|| masked.into_owned())
}

/// A call's input, masked as it would be in an entry.
pub(crate) fn masked_input(masker: &Masker, input: &Json) -> Json {
    let mut entry = NewEntry { raw: Some(input.clone()), ..NewEntry::default() };
    entry.event_type = Some(crate::Name::known(event_type::TOOL_CALL));
    masker.mask_entry(&mut entry);
    entry.raw.unwrap_or_else(|| input.clone())
}
