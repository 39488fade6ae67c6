//! Masks a leaked text in queued lines.

use std::{collections::BTreeSet, io};

use loom_schemas::{Leak, encoding};

use crate::{Error, Queue};

impl Queue {
    /// Writes asterisks over a text in every file of the queue, unless this is a `dry_run`, and
    /// returns how many lines hold it. No byte moves, so ids, offsets and other writers are undisturbed.
    pub fn mask_leak(&self, leak: &Leak, dry_run: bool) -> Result<u64, Error> {
        self.run(|| {
            let mut names = self.disk.list(&self.dir)?;
            names.retain(|name| !name.starts_with('.'));
            if names.is_empty() {
                return Ok(0);
            }
            let _lock = self.lock()?;
            // Listed again, since a file may have been claimed meanwhile.
            let names =
                self.disk.list(&self.dir)?.into_iter().filter(|name| !name.starts_with('.'));
            names.map(|name| self.mask_file(&name, leak, dry_run)).sum()
        })
    }

    fn mask_file(&self, name: &str, leak: &Leak, dry_run: bool) -> io::Result<u64> {
        let path = self.dir.join(name);
        let mut bytes = self.disk.read(&path)?.unwrap_or_default();
        let is_wide = encoding::is_utf16(&bytes);
        let encode = |text: &str| -> Vec<u8> {
            if is_wide {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            } else {
                text.into()
            }
        };
        let (star, backslash) = (encode("*"), encode("\\"));
        let mut lines = BTreeSet::new();
        // In a file of JSON, a quotation mark that is not escaped is structure, and no part of the text.
        let in_json = leak
            .spellings()
            .iter()
            .filter(|it| serde_json::from_str::<String>(&format!("\"{it}\"")).is_ok());
        for spelling in in_json.map(|spelling| encode(spelling)) {
            for at in memchr::memmem::find_iter(&bytes, &spelling).collect::<Vec<_>>() {
                // A backslash left before the asterisks would spoil the line.
                let escapes = bytes[..at]
                    .rchunks(backslash.len())
                    .take_while(|unit| *unit == backslash)
                    .count();
                let span = at - escapes % 2 * backslash.len()..at + spelling.len();
                // What may be a JSON number stays a number, or the line would be refused.
                let before =
                    bytes[..at].iter().rev().find(|byte| !b"0123456789.- \0".contains(byte));
                let is_number = before.is_some_and(|byte| b":[,".contains(byte))
                    && spelling.iter().all(|byte| b"0123456789\0".contains(byte));
                let filler = if is_number {
                    encode(if spelling[0] == b'1' { "2" } else { "1" })
                } else {
                    star.clone()
                };
                let stars = filler.repeat(span.len() / star.len());
                if !dry_run {
                    self.disk.overwrite(&path, span.start as u64, &stars)?;
                }
                lines.insert(memchr::memrchr(b'\n', &bytes[..at]));
                bytes[span].copy_from_slice(&stars);
            }
        }
        if !dry_run && !lines.is_empty() {
            self.disk.open_to_append(&path)?.sync()?;
        }
        Ok(lines.len() as u64)
    }
}
