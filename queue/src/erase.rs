//! Takes words or whole entries out of a queue's files.
//!
//! Other bytes are written over them. None moves, so ids, offsets and other writers are undisturbed.

use std::{collections::BTreeSet, io};

use loom_schemas::{Leak, Masker, NewEntry, Pieces, encoding};

use crate::{
    Error, Queue,
    set_aside::{Refusal, SET_ASIDE_FILE},
};

impl Queue {
    /// Writes asterisks over a text in every file of the queue, unless this is a `dry_run`, and
    /// returns how many lines hold it.
    pub fn mask_leak(&self, leak: &Leak, dry_run: bool) -> Result<u64, Error> {
        self.in_each_file(|name| self.mask_file(name, leak, dry_run))
    }

    /// Masks the secrets that `masker` finds in its entries. One that could be an ordinary word
    /// is left for the server to mask, since it might be a field's name too.
    pub fn mask_secrets(&self, masker: &Masker, dry_run: bool) -> Result<u64, Error> {
        let mut secrets = BTreeSet::new();
        let note = |entry: &NewEntry| {
            masker.mask_body(&mut entry.clone(), |secret| secrets.extend([secret.text.to_owned()]));
            false
        };
        self.erase(note, true)?;
        self.mask_leak(&Leak::of_secrets(secrets.iter().map(String::as_str)), dry_run)
    }

    /// Writes spaces over the entries that `is_meant` picks, also those that were sent or set aside,
    /// unless this is a `dry_run`. Returns how many there are.
    pub fn erase(
        &self,
        mut is_meant: impl FnMut(&NewEntry) -> bool,
        dry_run: bool,
    ) -> Result<u64, Error> {
        self.in_each_file(|name| self.erase_in(name, &mut is_meant, dry_run))
    }

    fn in_each_file(&self, mut work: impl FnMut(&str) -> io::Result<u64>) -> Result<u64, Error> {
        let names = || {
            Ok::<_, io::Error>(
                self.disk.list(&self.dir)?.into_iter().filter(|name| !name.starts_with('.')),
            )
        };
        self.run(|| {
            if names()?.next().is_none() {
                return Ok(0);
            }
            let _lock = self.lock()?;
            // Listed again, since a file may have been claimed meanwhile.
            names()?.map(|name| work(&name)).sum()
        })
    }

    fn erase_in(
        &self,
        name: &str,
        is_meant: &mut impl FnMut(&NewEntry) -> bool,
        dry_run: bool,
    ) -> io::Result<u64> {
        let path = self.dir.join(name);
        let bytes = self.disk.read(&path)?.unwrap_or_default();
        let mut text = Vec::new();
        io::copy(&mut encoding::as_utf8(bytes.as_slice())?, &mut text)?;
        let units = |text: &[u8]| String::from_utf8_lossy(text).encode_utf16().count();
        let (modified, mut erased) = (self.disk.open(&path)?.modified()?.try_into().ok(), 0);
        for piece in Pieces::new(text.as_slice()).with_many_writers() {
            let piece = piece?;
            let refusal = serde_json::from_slice::<Refusal>(&piece.bytes)
                .ok()
                .filter(|_| name == SET_ASIDE_FILE);
            let line = refusal.as_ref().map_or(&*piece.bytes, |it| it.entry.text().as_bytes());
            let Ok(mut entry) = NewEntry::parse(line) else { continue };
            entry.source.get_or_insert_with(|| self.entity.clone());
            entry.ts_utc = entry.ts_utc.or(modified);
            if !is_meant(&entry) {
                continue;
            }
            erased += 1;
            let [start, end] = [piece.span.start, piece.span.end]
                .map(|at| usize::try_from(at).unwrap_or(text.len()));
            let line = text[start..end].trim_ascii_end();
            let (at, spaces) = if encoding::is_utf16(&bytes) {
                (
                    bytes.len().saturating_sub(2 * units(&text[start..])),
                    encoder(&bytes)(" ").repeat(units(line)),
                )
            } else {
                (bytes.len().saturating_sub(text.len() - start), b" ".repeat(line.len()))
            };
            if !dry_run {
                self.disk.overwrite(&path, at as u64, &spaces)?;
            }
        }
        if !dry_run && erased > 0 {
            self.disk.open_to_append(&path)?.sync()?;
        }
        Ok(erased)
    }

    fn mask_file(&self, name: &str, leak: &Leak, dry_run: bool) -> io::Result<u64> {
        let path = self.dir.join(name);
        let mut bytes = self.disk.read(&path)?.unwrap_or_default();
        let encode = encoder(&bytes);
        let (star, backslash) = (encode("*"), encode("\\"));
        let mut lines = BTreeSet::new();
        // In a file of JSON, a quotation mark that is not escaped is structure, and no part of the text.
        let in_json = leak
            .spellings()
            .filter(|spelling| serde_json::from_str::<String>(&format!("\"{spelling}\"")).is_ok());
        for spelling in in_json.map(encode) {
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

/// Spells a text as a file with these bytes would.
fn encoder(file: &[u8]) -> impl Fn(&str) -> Vec<u8> + Copy + use<> {
    let (is_wide, is_big_endian) = (encoding::is_utf16(file), matches!(file, [0 | 0xfe, ..]));
    let unit = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
    move |text| if is_wide { text.encode_utf16().flat_map(unit).collect() } else { text.into() }
}
