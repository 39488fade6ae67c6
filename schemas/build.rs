//! Turns the Gitleaks rules for keys with a fixed prefix into a table, so that no run parses the rule set.

use std::{collections::BTreeSet, env, error::Error, fmt::Write, fs, path::Path};

use regex_syntax::{ParserBuilder, hir::literal::Extractor};

const RULES: &str = "gitleaks/gitleaks.toml";
/// Loom reads these kinds itself, in more forms, or they match what is no secret.
const LEFT_OUT: [&str; 7] = [
    "curl-auth-header",
    "curl-auth-user",
    "flutterwave-public-key",
    "microsoft-teams-webhook",
    "private-key",
    "sidekiq-sensitive-url",
    "slack-webhook-url",
];
/// A shorter prefix would be found in most words.
const PREFIX_BYTES_MIN: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={RULES}");
    let file: toml::Table = fs::read_to_string(RULES)?.parse()?;
    let mut table = String::from("&[\n");
    for rule in file["rules"].as_array().ok_or("there are no rules")? {
        let text = |key| rule.get(key).and_then(toml::Value::as_str);
        let (Some(id), Some(regex), None) = (text("id"), text("regex"), text("path")) else {
            continue;
        };
        // The rules are written for Go, whose syntax differs in rare corners.
        let Ok(parsed) = ParserBuilder::new().unicode(false).utf8(false).build().parse(regex)
        else {
            continue;
        };
        let literals = Extractor::new().limit_class(2).extract(&parsed);
        let prefixes: BTreeSet<_> = (literals.literals().unwrap_or_default().iter())
            .map(|literal| String::from_utf8_lossy(literal.as_bytes()).to_lowercase())
            .collect();
        if LEFT_OUT.contains(&id) || prefixes.iter().any(|prefix| prefix.len() < PREFIX_BYTES_MIN) {
            continue;
        }
        // It counts the character that ends a key.
        let bytes_min = parsed.properties().minimum_len().unwrap_or(1) - 1;
        for prefix in prefixes {
            writeln!(
                table,
                "Rule {{ prefix: {prefix:?}, regex: {regex:?}, bytes_min: {bytes_min} }},"
            )?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("gitleaks.rs"), table + "]")?)
}
