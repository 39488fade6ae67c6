//! Rewrites every string of an entry: to mask credentials, or one text that has leaked.

use std::borrow::Cow;

use crate::{
    Json, Name, NewEntry, Object, TurnId,
    mask::{MASK, mask_field},
};

impl NewEntry {
    /// Masks well-known credentials in every string, and returns how many there were.
    pub fn mask(&mut self) -> u64 {
        let mut count = 0;
        let mut mask = |field: &str, text: &str| {
            let (masked, found) = mask_field(field, text);
            count += found;
            (found > 0).then(|| masked.into_owned())
        };
        self.rewrite_body(&mut mask);
        // An id must stay unique and stay the same, so it is replaced by one derived from it.
        for id in self.turn_id.iter_mut().chain(&mut self.refs).chain(&mut self.supersedes) {
            if mask("", id).is_some() {
                *id = TurnId::derive(&[MASK, id]);
            }
        }
        for name in [&mut self.source, &mut self.event_type].into_iter().flatten() {
            rewrite_name(name, &mut mask);
        }
        if let Some(masked) = self.group.as_deref().and_then(|group| mask("", group)) {
            self.group = Some(masked);
        }
        count
    }

    /// Masks one text wherever an erasure could reach it, and says whether it was there.
    pub fn mask_leak(&mut self, leak: &Leak) -> bool {
        let mut found = false;
        self.rewrite_body(&mut |_, text| {
            let masked = leak.mask(text);
            found |= masked.is_some();
            masked
        });
        if found {
            // A summary can hold the start of a text that the payload holds whole.
            self.content = self.content.take().map(|content| {
                content.strip_suffix('…').and_then(|kept| leak.mask_end(kept)).unwrap_or(content)
            });
        }
        found
    }

    fn rewrite_body(&mut self, rewrite: &mut impl FnMut(&str, &str) -> Option<String>) {
        for text in
            [&mut self.content, &mut self.session_id, &mut self.identity_hash, &mut self.project]
                .into_iter()
                .flatten()
        {
            if let Some(rewritten) = rewrite("", text) {
                *text = rewritten;
            }
        }
        if let Some(runtime) = &mut self.runtime {
            rewrite_name(runtime, rewrite);
        }
        if let Some(rewritten) = self.raw.as_ref().and_then(|raw| raw.rewrite(rewrite)) {
            self.raw = Some(rewritten);
        }
        for object in [&mut self.context, &mut self.provenance, &mut self.extra] {
            let rewritten =
                (!object.is_empty()).then(|| Json::of(object).rewrite(rewrite)).flatten();
            if let Some(rewritten) = rewritten.and_then(|json| json.to::<Object>()) {
                *object = rewritten;
            }
        }
    }
}

fn rewrite_name(name: &mut Name, rewrite: &mut impl FnMut(&str, &str) -> Option<String>) {
    if let Some(rewritten) = rewrite("", name) {
        *name = rewritten.parse().unwrap_or_else(|_| Name::known(MASK));
    }
}

/// A text that must not be kept, in each spelling that JSON inside a string can give it.
pub struct Leak {
    /// The longest first, since a shorter one can be a part of it.
    spellings: Vec<String>,
    /// Those of its lines that are long enough to give it away.
    lines: Vec<String>,
}

impl Leak {
    /// Anything shorter would be found all over the log.
    const FEWEST_CHARACTERS: usize = 4;
    /// How much of the text's start gives it away, where the rest was cut off.
    const CUT_BYTES: usize = 8;

    /// Takes the text, less white space at its ends.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.chars().count() < Self::FEWEST_CHARACTERS || MASK.contains(text) {
            return Err("is too short to be told from ordinary text; give at least 4 characters");
        }
        let unix = text.replace("\r\n", "\n");
        let mut spellings = vec![text.to_owned(), unix.replace('\n', "\r\n"), unix.clone()];
        for _ in 0..3 {
            let escaped: Vec<_> = spellings.iter().flat_map(|spelling| escapes(spelling)).collect();
            spellings.extend(escaped);
            spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
            spellings.dedup();
        }
        let lines = unix
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= Self::CUT_BYTES)
            .map(Into::into)
            .collect();
        Ok(Self { spellings, lines })
    }

    /// The text as it is, and as one or more rounds of JSON's escaping spell it.
    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    /// `text` with the leak masked, if it holds it.
    pub fn mask(&self, text: &str) -> Option<String> {
        let mut masked = Cow::from(text);
        for spelling in &self.spellings {
            if masked.contains(spelling) {
                masked = masked.replace(spelling, MASK).into();
            }
        }
        if let Cow::Owned(masked) = masked { Some(masked) } else { None }
    }

    /// The same for a thread's line, which may hold only one line of the text, or be `cut` within one.
    pub fn mask_excerpt(&self, excerpt: &str, cut: bool) -> Option<String> {
        let masked = self
            .lines
            .iter()
            .fold(self.mask(excerpt).unwrap_or_else(|| excerpt.into()), |text, line| {
                text.replace(line, MASK)
            });
        let masked = self.mask_end(&masked).filter(|_| cut).unwrap_or(masked);
        (masked != excerpt).then_some(masked)
    }

    /// Masks the start of one of the text's lines, where `text` ends in that.
    fn mask_end(&self, text: &str) -> Option<String> {
        let starts = |line: &'_ String| {
            (Self::CUT_BYTES..=line.len())
                .rev()
                .filter(|end| line.is_char_boundary(*end))
                .find(|end| text.ends_with(&line[..*end]))
        };
        self.lines
            .iter()
            .find_map(starts)
            .map(|length| format!("{}{MASK}", &text[..text.len() - length]))
    }
}

/// The ways in which JSON writers put `text` between quotation marks.
fn escapes(text: &str) -> [String; 3] {
    let quoted = Json::of(text);
    let least = &quoted.text()[1..quoted.text().len() - 1];
    let unit = |unit: u16| {
        char::from_u32(unit.into())
            .filter(char::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    [least.to_owned(), least.encode_utf16().map(unit).collect(), least.replace('/', "\\/")]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(json: &serde_json::Value) -> NewEntry {
        NewEntry::parse(json.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_credential_is_masked_in_every_string() {
        let key = format!("sk-{}", "zq7xk2mp".repeat(4));
        let mut entry = entry(&serde_json::json!({
            "turn_id": key, "source": key, "event_type": key, "runtime": key, "session_id": key, "project": key,
            "group": key, "content": key, "refs": [key], "context": {&key: [key]}, "provenance": {"a": key}, "other": key,
            "raw": {"password": ["Zq7xK2mP9vRt4Lw8"], "n": 1.5},
        }));
        assert_eq!(entry.mask(), 14);
        assert!(!Json::of(&entry).text().to_lowercase().contains("zq7x"));
        assert_eq!(entry.mask(), 0);
    }

    #[test]
    fn a_leak_is_masked_however_it_is_spelt() {
        let leak = Leak::new("pä\"ss/word-12345\n").unwrap();
        let mut entry = entry(&serde_json::json!({
            "content": "login with pä\"ss/wo…", "raw": [r#"{"p":"p\u00e4\"ss/word-12345"}"#, r#"pä\"ss\/word-12345"#],
        }));
        assert!(entry.mask_leak(&leak));
        assert_eq!(
            Json::of(&entry).text(),
            r#"{"content":"login with [masked]","raw":["{\"p\":\"[masked]\"}","[masked]"]}"#
        );

        let mut number = NewEntry::parse(br#"{"raw":{"pin":90417733,"n":1.50}}"#).unwrap();
        assert!(number.mask_leak(&Leak::new("90417733").unwrap()));
        assert_eq!(number.raw.unwrap().text(), r#"{"pin":"[masked]","n":1.50}"#);
    }
}
