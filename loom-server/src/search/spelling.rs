//! British and American spellings find each other.

/// Endings of stems, and what may follow them.
const PAIRS: [(&str, &str, &[&str]); 6] = [
    ("our", "or", &["", "s", "ed", "ing", "ite", "ites"]),
    ("is", "iz", &["e", "es", "ed", "er", "ers", "ing", "ation", "ations"]),
    ("ys", "yz", &["e", "ed", "er", "ers", "ing"]),
    ("ence", "ense", &["", "s"]),
    ("ogue", "og", &["", "s"]),
    ("tre", "ter", &["", "s"]),
];
/// With less before its ending, the other form is another word, as "four" is to "for".
const STEM_BYTES: usize = 3;

/// How the other side would spell a word, if its ending is one that they differ in. What it gives may
/// be no word, and then finds nothing.
pub(super) fn other_spelling(word: &str) -> Option<String> {
    let word = Some(word.to_ascii_lowercase())
        .filter(|it| it.bytes().all(|it| it.is_ascii_lowercase()))?;
    let ways = PAIRS
        .iter()
        .flat_map(|(one, other, endings)| [(one, other, endings), (other, one, endings)]);
    let mut ways =
        ways.flat_map(|(from, to, endings)| endings.iter().map(move |end| (from, to, end)));
    ways.find_map(|(from, to, end)| {
        let stem = word.strip_suffix(end)?.strip_suffix(from)?;
        (stem.len() >= STEM_BYTES).then(|| format!("{stem}{to}{end}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_other() {
        for (one, other) in
            [("colours", "colors"), ("serialised", "serialized"), ("licence", "license")]
        {
            assert_eq!(
                (other_spelling(one).unwrap(), other_spelling(other).unwrap()),
                (other.into(), one.into())
            );
        }
        assert_eq!((other_spelling("four"), other_spelling("rise")), (None, None));
    }
}
