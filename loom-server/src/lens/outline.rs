//! A tick's text in the form in which its record keeps it: with no word of any entry.
//!
//! A redaction erases entries, and must not have to seek out their words in every tick that showed them. So
//! the record has the loom's own words as they are, and for a quotation only where its words stand in the
//! entries that it quotes. That is a delta encoding. It gives the text back exactly, for as long as those
//! entries are there.

use std::{borrow::Cow, cmp::Reverse};

use loom_schemas::{Entry, Json};
use memchr::memmem;
use serde::{Deserialize, Serialize};

/// A part of a tick's text that has the words of some entries.
pub(super) struct Quotation {
    pub(super) text: String,
    /// Their `seq`s. The first is the entry that is shown.
    pub(super) of: Vec<u64>,
}

/// A stretch of a tick's text.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Passage {
    Own(String),
    Quoted { of: Vec<u64>, pieces: Vec<Piece> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Piece {
    Own(String),
    /// Where it starts and ends in [`words_of`] the entries.
    Copied(usize, usize),
}

/// Takes a text apart at its quotations. `words` gives [`words_of`] some entries.
pub(super) fn outline<E>(
    text: &str,
    quotations: &[Quotation],
    words: impl Fn(&[u64]) -> Result<String, E>,
) -> Result<Vec<Passage>, E> {
    let mut places: Vec<_> = (quotations.iter())
        .flat_map(|it| text.match_indices(&it.text).map(move |(at, _)| (at, it)))
        .collect();
    places.sort_by_key(|(at, it)| (*at, Reverse(it.text.len())));
    let (mut passages, mut done) = (Vec::new(), 0);
    for (at, Quotation { text: quoted, of }) in places {
        let end = at + quoted.len();
        if end > done {
            let start = at.max(done);
            passages.extend((start > done).then(|| Passage::Own(text[done..start].into())));
            let pieces = encode(&text[start..end], &words(of)?);
            passages.push(Passage::Quoted { of: of.clone(), pieces });
            done = end;
        }
    }
    passages.push(Passage::Own(text[done..].into()));
    Ok(passages)
}

/// All the text that a lens could quote of an entry. It never changes, since an entry's body does not.
pub(super) fn words_of(entry: &Entry) -> String {
    let context = Json::of(&entry.context);
    let fields = [&entry.content, &entry.project].into_iter().flatten().map(Cow::from);
    // A payload with no words is shown as its JSON.
    let wordless = entry.raw.iter().filter(|_| entry.content.is_none()).map(|it| it.text().into());
    let strings = entry.raw.iter().chain([&context]).flat_map(Json::strings);
    fields.chain(wordless).chain(strings).fold(String::new(), |all, it| all + &it + "\n")
}

/// No word that `source` has is kept as it is.
fn encode(text: &str, source: &str) -> Vec<Piece> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let until = |is_end: fn(char) -> bool| &rest[..rest.find(is_end).unwrap_or(rest.len())];
        let word = until(|c| !c.is_alphanumeric());
        let tries = [until(|c| c == '\n'), until(char::is_whitespace), word];
        let found = (tries.into_iter())
            .filter(|it| it.len() > 1 || it.contains(char::is_alphanumeric))
            .find_map(|it| memmem::find(source.as_bytes(), it.as_bytes()));
        let length = if let Some(start) = found {
            let same = rest.chars().zip(source[start..].chars()).take_while(|(a, b)| a == b);
            let length = same.map(|(c, _)| c.len_utf8()).sum();
            pieces.push(Piece::Copied(start, start + length));
            length
        } else {
            let own = &rest[..word.len().max(first.len_utf8())];
            match pieces.last_mut() {
                Some(Piece::Own(last)) => last.push_str(own),
                _ => pieces.push(Piece::Own(own.into())),
            }
            own.len()
        };
        rest = &rest[length..];
    }
    pieces
}

/// `None` if the pieces were not made from this source.
pub(super) fn decode(pieces: &[Piece], source: &str) -> Option<String> {
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Own(text) => Some(text.as_str()),
        Piece::Copied(start, end) => source.get(*start..*end),
    });
    texts.collect()
}

#[cfg(test)]
mod tests {
    use loom_schemas::text::{one_line, quotation};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_quotation_comes_back_exactly_and_none_of_its_words_is_kept(
            source in "([a-f0-9é部]|[ \n</.*]){0,120}",
            room in 0_usize..150,
        ) {
            for shown in [quotation(&source), one_line(&source, room)] {
                let text = format!("ZZ:\n{shown}");
                let pieces = encode(&text, &source);
                for piece in &pieces {
                    if let Piece::Own(own) = piece {
                        prop_assert!(!own.contains(|c: char| c.is_alphanumeric() && c != 'Z'), "{own}");
                    }
                }
                prop_assert_eq!(decode(&pieces, &source), Some(text));
            }
        }
    }
}
