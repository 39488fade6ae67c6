//! Shapes that several runtimes' records share.

use jiff::Timestamp;
use loom_schemas::{Json, Object, time::parse_time};
use serde::{Deserialize, de::DeserializeOwned};

use crate::adapter::Skip;

pub(crate) fn parse<T: DeserializeOwned>(record: &Json) -> Result<T, Skip> {
    record.to().ok_or(Skip::Broken)
}

pub(crate) fn has(record: &Object, key: &str) -> bool {
    record.iter().any(|(name, _)| name == key)
}

/// A time as text, or as a number of seconds or milliseconds.
pub(crate) fn time(value: Option<&Json>) -> Option<Timestamp> {
    let value = value?;
    parse_time(&value.to::<String>().unwrap_or_else(|| value.text().to_owned())).ok()
}

/// The text of a string, or of a list of content blocks. An image or the like is only named.
pub(crate) fn text(content: &Json) -> String {
    #[derive(Deserialize)]
    struct Block {
        r#type: Option<String>,
        text: Option<String>,
    }
    let words = |block: Block| block.text.or_else(|| Some(format!("[{}]", block.r#type?)));
    let blocks = |list: &Json| -> Option<Vec<_>> {
        list.to::<Vec<Block>>()?.into_iter().map(words).collect()
    };
    let within = || blocks(&content.to::<Object>()?.get("content")?);
    match content.to::<Option<String>>() {
        Some(text) => text.unwrap_or_default(),
        None => blocks(content)
            .or_else(within)
            .map_or_else(|| content.text().into(), |texts| texts.join("\n")),
    }
}

/// Arguments that a model's API gave as JSON within a string.
pub(crate) fn arguments(given: Json) -> Json {
    let inner = given.to::<String>().and_then(|text| Json::parse(text.as_bytes()).ok());
    inner.unwrap_or(given)
}

/// The files that the input of an editing tool names, as an argument or in a patch.
pub(crate) fn edited_files(input: &Json) -> Vec<String> {
    const KEYS: [&str; 4] = ["file_path", "filePath", "notebook_path", "path"];
    const HEADINGS: [&str; 4] =
        ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let arguments: Object = input.to().unwrap_or_default();
    if let Some(path) = KEYS.iter().find_map(|key| arguments.get(key)) {
        return vec![path];
    }
    let named = |line: &str| {
        HEADINGS.iter().find_map(|heading| Some(line.strip_prefix(heading)?.trim().to_owned()))
    };
    input.strings().flat_map(|patch| patch.lines().filter_map(named).collect::<Vec<_>>()).collect()
}

/// Those of a person's answers that they typed, and did not pick from what the model's `question` offers.
pub(crate) fn typed_among(answers: &[String], question: &Json) -> String {
    let is_offered = |words: &str| question.strings().any(|own| own.contains(words.trim()));
    let typed = answers.iter().filter(|answer| !answer.split(", ").all(is_offered));
    typed.map(|answer| answer.trim()).collect::<Vec<_>>().join("\n")
}
