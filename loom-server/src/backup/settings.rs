//! `loom.toml` and the prices in a backup, and back.

use std::{io, path::Path};

use loom_disk::{Disk, RealDisk};
use loom_schemas::encoding::text_of;
use toml::{Table, Value};

use crate::cost::PRICES_FILE;

pub(crate) const FILE: &str = "loom.toml";
/// Each of these is or holds a credential, but for the last: a restore decides where entities' files go.
const LEFT_OUT: [&str; 5] = ["token", "database_url", "webhook", "ntfy", "entities_dir"];

/// A home's settings less their secrets, and less their comments, which may hold old ones.
pub(crate) fn without_secrets(home: &Path) -> io::Result<Option<String>> {
    let settings = read(home)?.map(|mut settings| {
        settings.retain(|key, _| !LEFT_OUT.contains(&key));
        settings.to_string()
    });
    Ok(settings)
}

/// Gives `home` the settings of `from`. Those that it has stay as they are, and its lists gain what they lack.
pub(super) fn restore(from: &Path, home: &Path) -> io::Result<()> {
    if let Some(table) = RealDisk.read(&from.join(PRICES_FILE))?
        && !home.join(PRICES_FILE).exists()
    {
        RealDisk.create_dir(home)?;
        RealDisk.replace(&home.join(PRICES_FILE), &table)?;
    }
    let Some(text) = without_secrets(from)? else { return Ok(()) };
    let own = read(home)?;
    let mut merged = own.clone().unwrap_or_default();
    for (key, value) in text.parse::<Table>().map_err(io::Error::other)? {
        if let (Value::Array(own), Value::Array(more)) =
            (merged.entry(key).or_insert(value.clone()), value)
        {
            let new: Vec<_> = more.into_iter().filter(|item| !own.contains(item)).collect();
            own.extend(new);
        }
    }
    if own.as_ref() == Some(&merged) {
        return Ok(());
    }
    RealDisk.create_dir(home)?;
    if own.is_some() {
        // Its comments do not survive the merge.
        RealDisk.rename(&home.join(FILE), &home.join("loom.toml.before-restore"))?;
    }
    RealDisk.replace(&home.join(FILE), merged.to_string().as_bytes())
}

fn read(dir: &Path) -> io::Result<Option<Table>> {
    // The parser's own message quotes the line, which may hold a token.
    let invalid = |error: toml::de::Error| io::Error::other(format!("{FILE}: {}", error.message()));
    let bytes = RealDisk.read(&dir.join(FILE))?;
    bytes.map(|bytes| text_of(&bytes).parse().map_err(invalid)).transpose()
}
