//! JSON kept as text, so that numbers keep their digits and keys their order.

use std::borrow::Cow;

use derive_more::Debug;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{limits, scrub::Field};

/// Why bytes are not acceptable JSON.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// The text does not follow JSON's grammar.
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    /// The text nests too deeply.
    #[error("JSON is nested more than {} deep", limits::JSON_DEPTH)]
    TooDeep,
}

/// Any JSON value, as one line of valid text.
#[derive(Clone, Serialize, Debug, JsonSchema)]
#[debug("{_0}")]
#[schemars(inline, with = "serde_json::Value")]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Reads outside input. Broken Unicode becomes U+FFFD, and white space between tokens goes.
    pub fn parse(bytes: &[u8]) -> Result<Self, JsonError> {
        // The strict check is much the quicker.
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        let raw: &RawValue = serde_json::from_str(&text)?;
        Ok(Self(match tidy(raw.get(), limits::JSON_DEPTH)? {
            Cow::Borrowed(_) => raw.to_owned(),
            Cow::Owned(tidied) => RawValue::from_string(tidied)?,
        }))
    }

    /// Encodes a value.
    ///
    /// # Panics
    /// If the value has no JSON form, as a map whose keys are not text has none.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("the value has a JSON form"))
    }

    /// Encodes values as JSON Lines.
    pub fn lines<T: Serialize>(values: &[T]) -> String {
        values.iter().fold(String::new(), |lines, value| lines + Self::of(value).text() + "\n")
    }

    /// The JSON text.
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Decodes the value, if it has that type.
    pub fn to<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
    }

    /// Every string value at any depth, decoded, in order. Keys are left out.
    pub fn strings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let text = self.text();
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                let start = at + memchr::memchr(b'"', &text.as_bytes()[at..])?;
                at = string_end(text.as_bytes(), start);
                if !text[at..].starts_with(':') {
                    return Some(decode(&text[start..at]));
                }
            }
        })
    }

    /// The value with some of its keys, strings and numbers replaced by strings, if any are.
    pub(crate) fn rewrite(
        &self,
        replacement: &mut impl FnMut(Field, &str) -> Option<String>,
    ) -> Option<Self> {
        let (text, bytes) = (self.text(), self.text().as_bytes());
        let (mut rewritten, mut copied, mut at) = (String::new(), 0, 0);
        let mut key = Cow::from("");
        while let Some(found) =
            bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))
        {
            let start = at + found;
            if bytes[at..start].contains(&b'}') {
                key = "".into();
            }
            let token = if bytes[start] == b'"' {
                at = string_end(bytes, start);
                decode(&text[start..at])
            } else {
                at = start + text[start..].find([',', ']', '}']).unwrap_or(text.len() - start);
                text[start..at].into()
            };
            let is_key = text[at..].starts_with(':');
            let field = match (bytes[start], bytes[..start].last()) {
                _ if is_key => Field::Key,
                (b'"', Some(b'[' | b',')) => Field::Item(&key),
                (b'"', _) => Field::Value(&key),
                _ => Field::Number(&key),
            };
            if let Some(mut new) = replacement(field, &token) {
                // Two keys that became the same would cost one of their values.
                new.extend(is_key.then(|| format!("@{start}")));
                rewritten.extend([&text[copied..start], Self::of(&new).text()]);
                copied = at;
            }
            if is_key {
                key = token;
            }
        }
        (copied > 0).then(|| RawValue::from_string(rewritten + &text[copied..]).ok().map(Self))?
    }

    /// Whether the value stays within the limit on nesting when it is set that deep in another.
    pub(crate) fn fits_at_depth(&self, depth: usize) -> bool {
        tidy(self.text(), limits::JSON_DEPTH - depth).is_ok()
    }

    /// Whether the value is null or an empty string, array or object.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self.text(), "null" | "\"\"" | "[]" | "{}")
    }

    /// The value's type, as a person would say it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.text().as_bytes().first() {
            Some(b'{') => "an object",
            Some(b'[') => "a list",
            Some(b'"') => "a string",
            Some(b't' | b'f') => "a boolean",
            Some(b'n') => "null",
            _ => "a number",
        }
    }

    /// A string's text, or a number's digits.
    pub(crate) fn scalar(&self) -> Option<Cow<'_, str>> {
        match self.text().as_bytes().first()? {
            b'"' => Some(decode(self.text())),
            b'-' | b'0'..=b'9' => Some(self.text().into()),
            _ => None,
        }
    }
}

/// Equal values may differ in the order of their keys and in how their strings are escaped.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        fn same<T: DeserializeOwned + PartialEq>(a: &Json, b: &Json) -> bool {
            a.to::<T>().is_some_and(|a| Some(a) == b.to())
        }
        self.text() == other.text()
            || same::<String>(self, other)
            || same::<Object>(self, other)
            || same::<Vec<Json>>(self, other)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        match tidy(raw.get(), usize::MAX).map_err(de::Error::custom)? {
            Cow::Borrowed(_) => Ok(Self(raw)),
            Cow::Owned(tidied) => {
                RawValue::from_string(tidied).map(Self).map_err(de::Error::custom)
            }
        }
    }
}

/// A JSON object whose values stay as they were sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, with = "serde_json::Map<String, serde_json::Value>")]
#[serde(transparent)]
pub struct Object(IndexMap<String, Json>);

impl Object {
    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Decodes a field, if it is there and has that type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.0.get(key)?.to()
    }

    /// Sets a field.
    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.to_owned(), Json::of(value));
    }

    /// Removes a field and returns it.
    pub fn take(&mut self, key: &str) -> Option<Json> {
        self.0.shift_remove(key)
    }

    /// The fields, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

/// The offset just past the string that opens at `start`, in valid JSON.
fn string_end(json: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = memchr::memchr2(b'"', b'\\', &json[at..]) {
        at += found + 1;
        if json[at - 1] == b'"' {
            break;
        }
        at += 1;
    }
    at
}

fn decode(literal: &str) -> Cow<'_, str> {
    if literal.contains('\\') {
        serde_json::from_str::<String>(literal).unwrap_or_default().into()
    } else {
        literal[1..literal.len() - 1].into()
    }
}

/// Drops white space between tokens and mends lone surrogates, in text that follows JSON's grammar.
fn tidy(text: &str, depth_limit: usize) -> Result<Cow<'_, str>, JsonError> {
    let bytes = text.as_bytes();
    let mut tidied = String::new();
    let mut copied = 0;
    let mut replace = |from: usize, to: usize, with: &str| {
        tidied.push_str(&text[copied..from]);
        tidied.push_str(with);
        copied = to;
    };
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => {
                let end = string_end(bytes, at);
                while let Some(lone) = lone_surrogate(&text[at..end]) {
                    replace(at + lone, at + lone + ESCAPE_BYTES, "\u{fffd}");
                    at += lone + ESCAPE_BYTES;
                }
                at = end;
                continue;
            }
            b'{' | b'[' if depth == depth_limit => return Err(JsonError::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b' ' | b'\t' | b'\r' | b'\n' => replace(at, at + 1, ""),
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { text.into() } else { (tidied + &text[copied..]).into() })
}

/// The length of `\uXXXX`.
const ESCAPE_BYTES: usize = 6;

/// The offset of the first escape that is half of a surrogate pair without its other half.
fn lone_surrogate(literal: &str) -> Option<usize> {
    let unit = |at: usize| {
        let digits = literal.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut at = 0;
    loop {
        at += memchr::memchr(b'\\', literal.as_bytes().get(at..)?)?;
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE_BYTES), Some(0xDC00..=0xDFFF)) => {
                2 * ESCAPE_BYTES
            }
            Some(0xD800..=0xDFFF) => return Some(at),
            _ => 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
        Json::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn numbers_keep_their_digits_and_space_goes() {
        let value = json("{ \"a b\": [1.10, 1e999,\n 123456789012345678901234567890] }");
        assert_eq!(value.text(), r#"{"a b":[1.10,1e999,123456789012345678901234567890]}"#);
    }

    #[test]
    fn broken_unicode_is_mended() {
        let value = json(r#"["cut \ud83d", "\ude00\ud83d\ude00", "\\ud83d"]"#);
        let strings: Vec<_> = value.strings().collect();
        assert_eq!(strings, ["cut \u{fffd}", "\u{fffd}😀", "\\ud83d"]);
        assert_eq!(Json::parse(b"\"a\xe2\x82\"").unwrap().to::<String>().unwrap(), "a\u{fffd}");
    }

    #[test]
    fn strings_leave_keys_out() {
        let value = json(r#"{"k":"a\"b","n":{"m":["c",1,"d:"]}}"#);
        assert_eq!(value.strings().collect::<Vec<_>>(), ["a\"b", "c", "d:"]);
    }

    #[test]
    fn depth_is_bounded() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(nested(64).as_bytes()).is_ok());
        assert!(matches!(Json::parse(nested(65).as_bytes()), Err(JsonError::TooDeep)));
        assert!(matches!(Json::parse(nested(100_000).as_bytes()), Err(JsonError::TooDeep)));
    }

    #[test]
    fn equality_ignores_spelling_but_not_digits() {
        assert_eq!(json(r#"{"a":"\u00e9","b":[1]}"#), json(r#"{"b":[1],"a":"é"}"#));
        assert_ne!(json("[0.10000000000000000001]"), json("[0.1]"));
        assert_ne!(json("[1,2]"), json("[2,1]"));
    }
}
