use std::{ops::Deref, str::FromStr};

use derive_more::Display;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Serialize;
use serde_with::DeserializeFromStr;
use uuid::Uuid;

use crate::{Hash, limits};

/// Why a text cannot serve as a name, an id or a hash.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidText {
    /// There is nothing, or only white space.
    #[error("is empty; give at least one character")]
    Empty,
    /// The text is longer than its limit.
    #[error("is {bytes} bytes long; shorten it to at most {limit}")]
    TooLong {
        /// The text's length.
        bytes: usize,
        /// The most allowed.
        limit: usize,
    },
    /// A name holds a line break, an escape or the like.
    #[error("holds the control character {0:?}; remove it")]
    Control(char),
    /// A hash is not 64 hexadecimal digits.
    #[error("is not a SHA-256 hash; give 64 hexadecimal digits")]
    NotAHash,
}

pub(crate) fn check_length(text: &str, limit: usize) -> Result<(), InvalidText> {
    match text.len() {
        0 => Err(InvalidText::Empty),
        bytes if bytes > limit => Err(InvalidText::TooLong { bytes, limit }),
        _ => Ok(()),
    }
}

/// An entity, event type or runtime: trimmed, lower-case, at most 128 bytes, no control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[derive(Serialize, DeserializeFromStr, JsonSchema)]
#[schemars(inline)]
pub struct Name(String);

impl Name {
    /// A name that the program itself spells.
    ///
    /// # Panics
    /// If `name` is not a valid name.
    pub fn known(name: &'static str) -> Self {
        name.parse().expect("a name in the source code is valid")
    }

    /// The source of bookkeeping, which no client can write.
    pub fn bookkeeper() -> Self {
        Self::known("loom")
    }

    /// Whether this is the source of bookkeeping.
    pub fn is_bookkeeper(&self) -> bool {
        self == "loom"
    }

    /// The name as one harmless path component: separators and a leading dot are percent-encoded.
    pub fn to_file_name(&self) -> String {
        const FILE_NAME_BYTES: usize = 200;
        let mut file_name = String::new();
        for (at, c) in self.0.char_indices() {
            match c {
                '/' => file_name.push_str("%2F"),
                '\\' => file_name.push_str("%5C"),
                '%' => file_name.push_str("%25"),
                '.' if at == 0 => file_name.push_str("%2E"),
                _ => file_name.push(c),
            }
        }
        if file_name.len() > FILE_NAME_BYTES {
            return Hash::of(&[self.0.as_bytes()]).to_string();
        }
        file_name
    }

    /// The reverse of [`Name::to_file_name`].
    pub fn from_file_name(file_name: &str) -> Result<Self, InvalidText> {
        percent_decode_str(file_name).decode_utf8_lossy().parse()
    }
}

impl FromStr for Name {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let name = text.trim().to_lowercase();
        check_length(&name, limits::NAME_BYTES)?;
        match name.chars().find(|c| c.is_control()) {
            Some(control) => Err(InvalidText::Control(control)),
            None => Ok(Self(name)),
        }
    }
}

/// An entry's id: any text of 1 to 128 bytes. A UUID is kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[derive(Serialize, DeserializeFromStr, JsonSchema)]
#[schemars(inline)]
pub struct TurnId(String);

impl TurnId {
    /// A fresh id.
    #[cfg(not(target_family = "wasm"))]
    pub fn generate() -> Self {
        Self(Uuid::now_v7().to_string())
    }

    /// The id that these parts always give, so that sending the same thing again is a duplicate.
    pub fn derive(parts: &[&str]) -> Self {
        const NAMESPACE: Uuid = Uuid::from_u128(0x6c6f_6f6d_7e41_4b0c_9a53_d1f0_27c8_e6b4);
        let mut name = Vec::new();
        for part in parts {
            name.extend_from_slice(&(part.len() as u64).to_be_bytes());
            name.extend_from_slice(part.as_bytes());
        }
        Self(Uuid::new_v5(&NAMESPACE, &name).to_string())
    }

    /// A short name for the entry with this `seq`, such as `@1042`. It serves for reading that entry from the same loom.
    pub fn short(seq: u64) -> Self {
        Self(format!("@{seq}"))
    }

    /// The `seq` that it names, if it has the form of a [short](Self::short) name.
    pub fn as_short(&self) -> Option<u64> {
        self.0.strip_prefix('@')?.parse().ok()
    }

    /// The id of the masked copy that takes this entry's place. An entry that has that id and
    /// supersedes the original stands as the original did: retracted, flagged or superseded.
    pub fn of_copy(&self) -> Self {
        Self::derive(&["masked", self])
    }

    /// The id of the entry that corrects this one when its record is read better.
    pub fn of_revision(&self) -> Self {
        Self::derive(&["revised", self])
    }
}

impl FromStr for TurnId {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        check_length(text, limits::NAME_BYTES)?;
        let mut id = text.to_owned();
        if Uuid::try_parse(text).is_ok() {
            id.make_ascii_lowercase();
        }
        Ok(Self(id))
    }
}

macro_rules! impl_text {
    ($($type:ty),*) => {$(
        impl $type {
            /// The text itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $type {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<&str> for $type {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

    )*};
}
impl_text!(Name, TurnId);

/// Shows a value that a user gave inside an error, briefly. An error can end up in a file.
pub(crate) fn shown(value: &str) -> String {
    crate::text::shorten(&crate::mask(crate::text::clip(value, 4096)), 60).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_a_path() {
        for text in ["..", "../x", "/etc", "a\\b", ".hidden", "100%2f", "caírn"] {
            let name: Name = text.parse().unwrap();
            let file_name = name.to_file_name();
            assert!(!file_name.contains(['/', '\\']) && !file_name.starts_with('.'), "{file_name}");
            assert_eq!(Name::from_file_name(&file_name).unwrap(), name);
        }
        let slashes: Name = "/".repeat(128).parse().unwrap();
        assert!(slashes.to_file_name().len() < 255);
    }

    #[test]
    fn only_uuids_ignore_case() {
        let id = |text: &str| text.parse::<TurnId>().unwrap();
        let uuid = "0B9F3A52-7C1D-4E0A-9B7E-3D2F1A6C8E44";
        assert_eq!(id(uuid), id(&uuid.to_lowercase()));
        assert_ne!(id("Deploy-1"), id("deploy-1"));
    }

    #[test]
    fn derived_ids_keep_their_parts_apart() {
        assert_eq!(TurnId::derive(&["a", "bc"]), TurnId::derive(&["a", "bc"]));
        assert_ne!(TurnId::derive(&["a", "bc"]), TurnId::derive(&["ab", "c"]));
    }
}
