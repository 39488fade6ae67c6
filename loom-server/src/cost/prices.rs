//! What models cost: a built-in table, and over it the operator's `prices.toml`.

use std::{collections::HashMap, path::Path, sync::LazyLock};

use loom_schemas::{Prices, Spend, encoding::text_of};

use crate::{entity_files::read_file, error::FileError};

pub(crate) const PRICES_FILE: &str = "prices.toml";

static BUILT_IN: LazyLock<PriceTable> = LazyLock::new(|| {
    PriceTable::parse(include_str!("prices.toml")).expect("the built-in table is valid")
});

#[derive(Debug, Default)]
pub(crate) struct PriceTable(HashMap<String, Prices>);

impl PriceTable {
    /// It is read for each use, so an edit needs no restart.
    pub(crate) fn load(home: &Path) -> Result<Self, FileError> {
        let path = home.join(PRICES_FILE);
        let bytes = read_file(path.clone())?.unwrap_or_default();
        Self::parse(&text_of(&bytes)).map_err(|problem| FileError { path, problem })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let table: HashMap<String, Prices> = toml::from_str(text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            let example = r#""gpt-5.5" = { input = 5, output = 30 }"#;
            format!("line {line}: {}; write each model as in {example}", error.message())
        })?;
        Ok(Self(table.into_iter().map(|(model, prices)| (spelling(&model), prices)).collect()))
    }

    /// Those of the model's own name, or else of that name without its provider, date and options.
    pub(crate) fn of(&self, spend: &Spend) -> Option<&Prices> {
        let full = spelling(spend.model.as_ref()?);
        let bare = full.rsplit('/').next()?;
        let names = [&*full, bare, without_date(bare.split(['[', '@']).next()?)];
        [self, &*BUILT_IN]
            .into_iter()
            .find_map(|table| names.iter().find_map(|name| table.0.get(*name)))
    }
}

/// Routers write `claude-opus-4.6` for `claude-opus-4-6`.
fn spelling(model: &str) -> String {
    model.trim().to_lowercase().replace('.', "-")
}

/// Less an ending such as `-20251001` or `-2025-10-01`.
fn without_date(model: &str) -> &str {
    let is_date = |end: &str| {
        end.chars().filter(char::is_ascii_digit).count() == 6 && !end.contains(char::is_alphabetic)
    };
    let at = model.match_indices("-20").map(|(at, _)| at).find(|at| is_date(&model[at + 3..]));
    at.map_or(model, |at| &model[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_known_by_its_spellings_and_never_by_a_guess() {
        let table = PriceTable::default();
        let of = |model: &str| table.of(&Spend { model: Some(model.into()), ..Spend::default() });
        for model in
            ["claude-haiku-4-5-20251001", "anthropic/Claude-Haiku-4.5", "claude-haiku-4-5[1m]"]
        {
            assert_eq!(of(model).unwrap(), of("claude-haiku-4-5").unwrap());
        }
        assert_eq!(of("gpt-4o-2024-08-06").unwrap(), of("gpt-4o").unwrap());
        assert_eq!((of("gpt-5-turbo"), of("claude-haiku-4"), of("")), (None, None, None));
    }
}
