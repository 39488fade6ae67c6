//! What one file defines and uses.

use std::{collections::BTreeSet, path::Path, sync::OnceLock};

use serde::{Deserialize, Serialize};
use tree_sitter::Language;
use tree_sitter_tags::{TagsConfiguration, TagsContext};

/// A shorter word tells nothing, and a longer one is data.
const WORD_BYTES: std::ops::RangeInclusive<usize> = 3..=60;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outline {
    /// In the order of the file.
    pub(crate) definitions: Vec<Definition>,
    /// Each identifier, and each word of a comment or a string, once, with spaces between.
    words: String,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    /// The line with its name and its last line, from 0.
    pub(crate) lines: (usize, usize),
}

pub(crate) struct Grammar {
    extensions: &'static [&'static str],
    language: fn() -> Language,
    /// Its makers' own queries for definitions.
    queries: &'static [&'static str],
    /// Compiling them takes longer than parsing a few files.
    compiled: OnceLock<TagsConfiguration>,
}

const fn grammar(
    extensions: &'static [&'static str],
    language: fn() -> Language,
    queries: &'static [&'static str],
) -> Grammar {
    Grammar { extensions, language, queries, compiled: OnceLock::new() }
}

/// The makers' queries for TypeScript only add to those for JavaScript.
const TYPESCRIPT: &[&str] = &[
    tree_sitter_javascript::TAGS_QUERY,
    tree_sitter_typescript::TAGS_QUERY,
    "(type_alias_declaration name: (_) @name) @definition.type (enum_declaration name: (_) @name) @definition.type",
];

static GRAMMARS: [Grammar; 8] = [
    grammar(&["c", "h"], || tree_sitter_c::LANGUAGE.into(), &[tree_sitter_c::TAGS_QUERY]),
    grammar(&["go"], || tree_sitter_go::LANGUAGE.into(), &[tree_sitter_go::TAGS_QUERY]),
    grammar(&["java"], || tree_sitter_java::LANGUAGE.into(), &[tree_sitter_java::TAGS_QUERY]),
    grammar(
        &["js", "jsx", "mjs", "cjs"],
        || tree_sitter_javascript::LANGUAGE.into(),
        &[tree_sitter_javascript::TAGS_QUERY],
    ),
    grammar(
        &["py", "pyi"],
        || tree_sitter_python::LANGUAGE.into(),
        &[tree_sitter_python::TAGS_QUERY],
    ),
    grammar(&["rs"], || tree_sitter_rust::LANGUAGE.into(), &[tree_sitter_rust::TAGS_QUERY]),
    grammar(
        &["ts", "mts", "cts"],
        || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        TYPESCRIPT,
    ),
    grammar(&["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into(), TYPESCRIPT),
];

impl Grammar {
    pub(crate) fn of(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?.to_str()?;
        GRAMMARS.iter().find(|grammar| grammar.extensions.contains(&extension))
    }

    /// A file with errors in it gives what can be read of it.
    pub(crate) fn outline(&self, source: &str, parser: &mut TagsContext) -> Outline {
        let compiled = self.compiled.get_or_init(|| {
            TagsConfiguration::new((self.language)(), &self.queries.join("\n"), "")
                .expect("a grammar's queries fit it")
        });
        let tags = parser.generate_tags(compiled, source.as_bytes(), None).into_iter();
        let tags = tags.flat_map(|(tags, _)| tags).flatten().filter(|tag| tag.is_definition);
        let definitions = tags.filter_map(|tag| {
            let first = tag.span.start.row;
            let last = first
                + source.get(tag.name_range.start..tag.range.end)?.trim_end().matches('\n').count();
            Some(Definition { name: source.get(tag.name_range)?.to_owned(), lines: (first, last) })
        });
        let words: BTreeSet<_> = words_of(source).collect();
        Outline { definitions: definitions.collect(), words: Vec::from_iter(words).join(" ") }
    }
}

impl Outline {
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.words.split_whitespace()
    }
}

pub(crate) fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| WORD_BYTES.contains(&word.len()) && !word.starts_with(char::is_numeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gives_its_definitions_with_their_lines() {
        for (file, source, last) in [
            ("a.c", "\nint relay(void) {\n}", 1),
            ("a.go", "package a\nfunc relay() {\n}", 2),
            ("a.java", "\nclass relay {\n}", 2),
            ("a.js", "\nconst relay = () => {\n}", 2),
            ("a.py", "\ndef relay():\n    pass\n", 2),
            ("a.rs", "\nfn relay() {\n}", 2),
            ("a.ts", "\ntype relay = {\n}", 2),
            ("a.tsx", "\nfunction relay() {\n}", 2),
        ] {
            let outline =
                Grammar::of(Path::new(file)).unwrap().outline(source, &mut TagsContext::new());
            assert_eq!(
                outline.definitions,
                [Definition { name: "relay".into(), lines: (1, last) }],
                "{file}"
            );
        }
    }
}
