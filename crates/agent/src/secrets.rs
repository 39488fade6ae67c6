//! What commands and models are not to see.

use std::{env, ffi::OsString};

use loom_exec::is_secret_variable;
use loom_schemas::MASK;

/// A shorter value is a stand-in such as `none`, and hiding it would garble ordinary text.
const SECRET_BYTES: usize = 12;

pub(crate) struct Secrets {
    variables: Vec<OsString>,
    values: Vec<String>,
}

impl Secrets {
    /// The variables that routes name and any others that hold a provider's key, with the loom's token.
    pub(crate) fn find(key_variables: &[String], token: Option<&str>) -> Self {
        let is_key = |name: &str| {
            name.ends_with("_API_KEY")
                || name == "ANTHROPIC_AUTH_TOKEN"
                || key_variables.iter().any(|variable| variable == name)
        };
        let keys = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_key));
        let (mut variables, values): (Vec<_>, Vec<_>) = keys.unzip();
        let values = values.iter().filter_map(|value| value.to_str()).chain(token).map(str::trim);
        let values: Vec<_> =
            values.filter(|value| value.len() >= SECRET_BYTES).map(str::to_owned).collect();
        let is_copy =
            |value: &OsString| values.iter().any(|secret| value.to_string_lossy().contains(secret));
        variables.extend(env::vars_os().filter(|(_, value)| is_copy(value)).map(|(name, _)| name));
        // The executor withholds these unless they are granted. Even then, the model need not see them.
        let others = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let others = others.filter(|(name, value)| {
            value.len() >= SECRET_BYTES
                && !value.starts_with('/')
                && is_secret_variable(name, value)
        });
        Self {
            variables,
            values: values.into_iter().chain(others.map(|(_, value)| value)).collect(),
        }
    }

    pub(crate) fn into_variables(self) -> Vec<OsString> {
        self.variables
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        self.values.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
    }
}
