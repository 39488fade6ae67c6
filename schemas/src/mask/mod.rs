//! Finds secrets in text, and replaces them.
//!
//! A secret is known in one of four ways, and never by looking random alone, since ids, hashes and
//! code look random too:
//!
//! - by its shape, as a provider's key is (`keys`);
//! - by its name, in any syntax (`names`, `assignments`, `prose`), or its place in a URL, a header or a
//!   command (`web`, `commands`);
//! - by the file that it is in (`files`), which only the entry around it can tell (`entry`);
//! - because the user says so, with a pattern or with `<private>` (`private`).
//!
//! Each rule reports places, and `scan` runs them all in one pass. A rule looks only a bounded way
//! from its cue, so the time is linear. Masking twice changes nothing more.

mod assignments;
mod commands;
mod entry;
mod files;
mod keys;
mod names;
mod private;
mod prose;
mod scan;
mod syntax;
mod terminal;
mod values;
mod web;

use std::{borrow::Cow, ops::Range, sync::Arc};

use regex::Regex;
use wildmatch::WildMatch;

pub use self::entry::Secret;
pub(crate) use self::entry::masked_input;

/// What stands in for a secret.
pub const MASK: &str = "[masked]";

/// The rules by which secrets are masked. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Masker {
    built_in: bool,
    patterns: Arc<[Regex]>,
    paths: Arc<[WildMatch]>,
}

/// The built-in rules alone.
impl Default for Masker {
    fn default() -> Self {
        Self { built_in: true, ..Self::off() }
    }
}

impl Masker {
    /// The built-in rules, with regular expressions for more secrets and patterns for more files of
    /// them. Where an expression has a group, only that is masked.
    pub fn new(patterns: &[String], paths: &[String]) -> Result<Self, String> {
        let compile = |(nth, pattern): (usize, &String)| {
            // The pattern is not quoted, since it may be the secret itself.
            let invalid = |problem: &str| format!("pattern {}: {problem}", nth + 1);
            match Regex::new(pattern) {
                Ok(regex) if regex.is_match("") => Err(invalid("it matches an empty text")),
                Ok(regex) => Ok(regex),
                Err(error) => {
                    Err(invalid(error.to_string().rsplit("error: ").next().unwrap_or_default()))
                }
            }
        };
        let path = |path: &String| {
            let path = path.trim().trim_start_matches("~/").trim_start_matches("./").to_lowercase();
            let file = path.trim_end_matches('/').replace("**/", "*");
            [WildMatch::new(&format!("{file}/*")), WildMatch::new(&file)]
        };
        Ok(Self {
            built_in: true,
            patterns: patterns.iter().enumerate().map(compile).collect::<Result<_, _>>()?,
            paths: paths.iter().flat_map(path).collect(),
        })
    }

    /// The built-in rules, with the user's own of both.
    pub fn and(&self, other: &Self) -> Self {
        let patterns = self.patterns.iter().chain(&*other.patterns).cloned().collect();
        Self {
            built_in: true,
            patterns,
            paths: self.paths.iter().chain(&*other.paths).cloned().collect(),
        }
    }

    /// No rules. What a writer has marked as private is masked all the same.
    pub fn off() -> Self {
        Self { built_in: false, patterns: Arc::default(), paths: Arc::default() }
    }

    /// Whether the built-in rules are among them.
    pub fn is_on(&self) -> bool {
        self.built_in
    }

    /// Only the rules that a server cannot know, for what is about to be sent to one.
    pub fn without_built_in(&self) -> Self {
        Self { built_in: false, ..self.clone() }
    }

    /// `text` with each secret replaced by [`MASK`].
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_with(text, |_, _| {}, &mut |_, _| {})
    }

    /// Masks what a person has written, where a `<private>` that is never closed holds to the end.
    pub fn mask_words<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_with(text, |text, found| found.extend(private::parts(text, true)), &mut |_, _| {})
    }

    /// Masks with one more rule, and shows `report` each secret and the masked text before it.
    fn mask_with<'a>(
        &self,
        text: &'a str,
        also: impl Fn(&str, &mut Vec<Range<usize>>),
        report: &mut impl FnMut(&str, &str),
    ) -> Cow<'a, str> {
        // One secret can stand between another and its cue, as a key does when it is a URL's user.
        const PASSES: usize = 8;
        let mut masked = Cow::from(text);
        for _ in 0..PASSES {
            let mut found = private::parts(&masked, false);
            terminal::also_as_shown(&masked, &mut found, |text, found| {
                also(text, found);
                self.find(text, found);
            });
            let Some(again) = replace(&masked, found, report) else { break };
            masked = again.into();
        }
        masked
    }

    fn find(&self, text: &str, found: &mut Vec<Range<usize>>) {
        if self.built_in {
            scan::secrets(text, found);
        }
        for captures in self.patterns.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let secret = captures.iter().skip(1).flatten().next().or_else(|| captures.get(0));
            let is_in_mask = |place: &Range<usize>| {
                let around = place.start.saturating_sub(MASK.len() - place.len().min(MASK.len()));
                MASK.contains(&text[place.clone()])
                    && (around..=place.start)
                        .any(|at| text.as_bytes()[at..].starts_with(MASK.as_bytes()))
            };
            found.extend(secret.map(|secret| secret.range()).filter(|place| !is_in_mask(place)));
        }
    }
}

/// `text` with each secret that the built-in rules find replaced by [`MASK`].
pub fn mask(text: &str) -> Cow<'_, str> {
    Masker::default().mask(text)
}

/// Whether a text would pass for a secret by itself, so that it can be sought with no name before it.
pub(crate) fn is_distinctive(text: &str) -> bool {
    values::is_password_like(text) && !values::is_placeholder(text)
}

/// The places of the secrets in a line, and of the value that it has if it is from a file of secrets.
pub(crate) fn secrets_and_values(line: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut secrets, mut values) = (Vec::new(), Vec::new());
    scan::secrets(line, &mut secrets);
    files::Format::Fields.values(line, &mut values);
    let is_no_setting = |value: &str| {
        let has_symbol = value.contains(['!', '#', '$', '%', '^', '&', '*']);
        values::is_generated(value)
            || (has_symbol && values::is_password_like(value))
            || (value.bytes().all(|byte| byte.is_ascii_digit()) && !value.ends_with("00"))
    };
    let long = values.iter().filter(|value| value.len() >= 8);
    secrets.extend(long.filter(|long| is_no_setting(&line[long.start..long.end])).cloned());
    (secrets, values)
}

/// `None` if there is nothing to replace.
fn replace(
    text: &str,
    mut found: Vec<Range<usize>>,
    report: &mut impl FnMut(&str, &str),
) -> Option<String> {
    found.retain(|place| !place.is_empty() && &text[place.clone()] != MASK);
    found.sort_unstable_by_key(|place| place.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    let (mut masked, mut copied) = (String::new(), 0);
    for place in found {
        masked.push_str(&text[copied..place.start]);
        copied = place.end;
        report(&text[place], &masked);
        masked.push_str(MASK);
    }
    (copied > 0).then(|| masked + &text[copied..])
}

#[cfg(test)]
mod tests;
