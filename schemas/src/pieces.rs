//! Cuts a stream into entries without parsing them, so that a broken one costs no other.

use std::{
    io::{self, Read},
    ops::Range,
};

use crate::limits;

const READ_BYTES: usize = 16 << 10;

/// The text of one entry, valid or not, and where it stood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// Its place in the stream, in bytes.
    pub span: Range<u64>,
    /// Its text.
    pub bytes: Vec<u8>,
}

impl Piece {
    /// What its writer should know even if it is a valid entry.
    pub fn warning(&self) -> Option<&'static str> {
        let warning = "bytes that are not UTF-8 became U+FFFD; if the file is in another encoding, save it as UTF-8";
        str::from_utf8(&self.bytes).is_err().then_some(warning)
    }
}

/// The entries of one object, an array, JSON Lines, or any run of those.
///
/// A value that never closes ends at the next line that does not look like its continuation.
pub struct Pieces<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The stream offset of `buffer[0]`.
    offset: u64,
    /// The first byte of `buffer` not yet handed out.
    at: usize,
    line: u64,
    /// How far the current line is indented.
    indent: usize,
    in_array: bool,
    kept_bytes: usize,
    /// How deep a value may be where a line that is not indented still continues it.
    unindented_depth: usize,
}

impl<R: Read> Pieces<R> {
    /// Reads from the start of `reader`.
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            offset: 0,
            at: 0,
            line: 1,
            indent: 0,
            in_array: false,
            kept_bytes: usize::MAX,
            unindented_depth: limits::JSON_DEPTH,
        }
    }

    /// Of a piece that is too large to be an entry, keeps only enough to show that.
    #[must_use]
    pub fn cutting_oversized(self) -> Self {
        Self { kept_bytes: limits::ENTRY_BYTES + limits::EXPORT_ALLOWANCE_BYTES + 1, ..self }
    }

    /// For a file that several writers append to: a line that is not indented always starts a new
    /// piece, so that no halves that others left can close around it.
    #[must_use]
    pub fn with_many_writers(self) -> Self {
        Self { unindented_depth: 0, ..self }
    }

    fn read_piece(&mut self) -> io::Result<Option<Piece>> {
        if self.at > self.buffer.len() / 2 {
            self.buffer.drain(..self.at);
            self.offset += self.at as u64;
            self.at = 0;
        }
        let Some(first) = self.skip_separators()? else {
            // An array that never closes was cut off, and its reader must hear of that.
            let end = self.offset + self.at as u64;
            let unclosed = Piece { line: self.line, span: end..end, bytes: b"[".into() };
            return Ok(std::mem::take(&mut self.in_array).then_some(unclosed));
        };
        let start = self.at;
        let closed = match first {
            b'{' | b'[' => self.closed_end(start)?,
            _ if self.in_array => self.scalar_end(start)?,
            _ => Some(self.line_end(start)?),
        };
        self.at = match closed {
            Some(end) => end,
            None => self.broken_end(start)?,
        };
        let bytes = self.buffer[start..self.at].trim_ascii_end();
        let bytes = bytes[..bytes.len().min(self.kept_bytes)].to_vec();
        let line = self.line;
        self.line += memchr::memchr_iter(b'\n', &self.buffer[start..self.at]).count() as u64;
        let span = self.offset + start as u64..self.offset + self.at as u64;
        Ok(Some(Piece { line, span, bytes }))
    }

    /// Moves to the first byte of the next value, and returns it.
    fn skip_separators(&mut self) -> io::Result<Option<u8>> {
        if self.offset == 0 && self.at == 0 {
            self.indent = self.indent_at(0)?;
        }
        loop {
            match self.byte(self.at)? {
                Some(b'\n') => {
                    self.line += 1;
                    self.indent = self.indent_at(self.at + 1)?;
                }
                // A crash can leave NULs where a file had grown.
                Some(b' ' | b'\t' | b'\r' | b',' | 0) => {}
                Some(b'[') if !self.in_array => self.in_array = true,
                Some(b']') => self.in_array = false,
                // A byte-order mark; files joined with `cat` have one each.
                Some(0xEF)
                    if self.byte(self.at + 1)? == Some(0xBB)
                        && self.byte(self.at + 2)? == Some(0xBF) =>
                {
                    self.at += 2;
                }
                other => return Ok(other),
            }
            self.at += 1;
        }
    }

    /// Where the object or array at `start` closes, if it does.
    fn closed_end(&mut self, start: usize) -> io::Result<Option<usize>> {
        let (mut at, mut depth, mut last) = (start, 0_usize, b' ');
        while let Some(byte) = self.byte(at)? {
            match byte {
                b'"' => match self.string_end(at)? {
                    Some(end) => at = end - 1,
                    None => return Ok(None),
                },
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Ok(Some(at + 1)),
                b'}' | b']' => depth -= 1,
                b'\n' if !self.continues(at + 1)? => {
                    // The bound on depth also bounds how often broken lines rescan their successors.
                    let awaits_value = matches!(last, b':' | b'[' | b',');
                    if !awaits_value || depth > self.unindented_depth {
                        return Ok(None);
                    }
                }
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                last = byte;
            }
            at += 1;
        }
        Ok(None)
    }

    /// Where the string at `start` closes, if it does so on its own line.
    fn string_end(&mut self, start: usize) -> io::Result<Option<usize>> {
        let mut at = start + 1;
        while self.byte(at)?.is_some() {
            let Some(found) = memchr::memchr3(b'"', b'\\', b'\n', &self.buffer[at..]) else {
                at = self.buffer.len();
                continue;
            };
            at += found + 1;
            let stop = self.buffer[at - 1];
            match stop {
                b'"' => return Ok(Some(at)),
                b'\\' if self.byte(at)? != Some(b'\n') => at += 1,
                _ => break,
            }
        }
        Ok(None)
    }

    /// Where an array's element that is neither object nor array ends.
    fn scalar_end(&mut self, start: usize) -> io::Result<Option<usize>> {
        if self.buffer[start] == b'"' {
            return self.string_end(start);
        }
        let mut at = start + 1;
        while !matches!(self.byte(at)?, None | Some(b',' | b']' | b'\n')) {
            at += 1;
        }
        Ok(Some(at))
    }

    fn broken_end(&mut self, start: usize) -> io::Result<usize> {
        let mut end = self.line_end(start)?;
        let first_line = self.buffer[start..end].trim_ascii_end();
        if let Some(next) = next_sibling(first_line).filter(|_| self.in_array) {
            return Ok(start + next);
        }
        // Only in a value laid out over many lines is an indented object a part, and not the next entry.
        let is_laid_out = first_line.len() == 1;
        while self.continues(end + 1)? {
            let indent = self.indent_at(end + 1)?;
            if !is_laid_out && self.byte(end + 1 + indent)? == Some(b'{') {
                break;
            }
            end = self.line_end(end + 1)?;
        }
        Ok(end)
    }

    /// Whether the line at `start` looks like more of the value being read.
    fn continues(&mut self, start: usize) -> io::Result<bool> {
        let indent = self.indent_at(start)?;
        Ok(match self.byte(start + indent)? {
            None => false,
            Some(b'"' | b'}' | b'\r' | b'\n') => true,
            Some(b']') => indent >= self.indent,
            Some(_) => indent > self.indent,
        })
    }

    fn indent_at(&mut self, start: usize) -> io::Result<usize> {
        let mut indent = 0;
        while matches!(self.byte(start + indent)?, Some(b' ' | b'\t')) {
            indent += 1;
        }
        Ok(indent)
    }

    fn line_end(&mut self, start: usize) -> io::Result<usize> {
        let mut at = start;
        while self.byte(at)?.is_some() {
            match memchr::memchr(b'\n', &self.buffer[at..]) {
                Some(found) => return Ok(at + found),
                None => at = self.buffer.len(),
            }
        }
        Ok(at)
    }

    #[inline]
    fn byte(&mut self, at: usize) -> io::Result<Option<u8>> {
        match self.buffer.get(at) {
            Some(&byte) => Ok(Some(byte)),
            None => self.fill_to(at),
        }
    }

    fn fill_to(&mut self, at: usize) -> io::Result<Option<u8>> {
        while at >= self.buffer.len() {
            if at - self.at > limits::REQUEST_BYTES {
                let message = format!("line {}: a value is over 128 MiB long", self.line);
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            // One read, so that an entry from a pipe is not held back until more follow.
            let filled = self.buffer.len();
            self.buffer.resize(filled + READ_BYTES, 0);
            let read = self.reader.read(&mut self.buffer[filled..]);
            self.buffer.truncate(filled + read.as_ref().map_or(0, |read| *read));
            match read {
                Ok(0) => return Ok(None),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(Some(self.buffer[at]))
    }
}

/// Where a broken element of a one-line array ends: before the next object with the same first key.
fn next_sibling(line: &[u8]) -> Option<usize> {
    let opening = &line[..=line.iter().take(64).position(|byte| *byte == b':')?];
    let mut starts = memchr::memmem::find_iter(line, opening);
    starts.find(|at| line[..*at].trim_ascii_end().ends_with(b"},"))
}

impl<R: Read> Iterator for Pieces<R> {
    type Item = io::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_piece().transpose()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cut(text: &str) -> Vec<(u64, String)> {
        Pieces::new(text.as_bytes())
            .map(Result::unwrap)
            .map(|piece| (piece.line, String::from_utf8(piece.bytes).unwrap()))
            .collect()
    }

    fn texts(text: &str) -> Vec<String> {
        cut(text).into_iter().map(|(_, text)| text.split_whitespace().collect()).collect()
    }

    #[test]
    fn every_layout_gives_the_same_pieces() {
        for layout in [
            "{\"a\":[{}]}\n{\"b\":\"}\"}\n",
            "\u{feff}{\"a\":[{}]}\r\n\r\n{\"b\":\"}\"}",
            "{\"a\":[{}]}{\"b\":\"}\"}",
            "[{\"a\":[{}]},{\"b\":\"}\"}]",
            "[\n  {\n    \"a\": [\n      {}\n    ]\n  },\n  {\n    \"b\": \"}\"\n  }\n]\n",
            "{\n\"a\": [\n{}\n]\n}\n{\n\"b\": \"}\"\n}",
        ] {
            assert_eq!(texts(layout), [r#"{"a":[{}]}"#, r#"{"b":"}"}"#], "{layout}");
        }
    }

    #[test]
    fn a_broken_line_costs_no_other() {
        for broken in
            [r#"{"a":"cut"#, r#"{"a":"#, r#"{"a":1,"#, r#"{"a":["#, "{", "oops", r#"{"a":"\"#]
        {
            let pieces = cut(&format!("{{}}\n{broken}\n{{\"b\":1}}\nnot json\n{{}}"));
            let expected = [(1, "{}"), (2, broken), (3, r#"{"b":1}"#), (4, "not json"), (5, "{}")];
            assert_eq!(pieces, expected.map(|(line, text)| (line, text.to_owned())));
        }
    }

    #[test]
    fn a_broken_element_of_a_pretty_array_costs_no_other() {
        let pieces = cut("[\n  {\n    \"a\": \"cut\n  },\n  7,\n  {\n    \"b\": 1\n  }\n]");
        assert_eq!(pieces.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [2, 5, 6]);
    }

    #[test]
    fn nor_does_a_stray_quote_in_an_array_or_an_indent_after_a_broken_line() {
        assert_eq!(
            texts(r#"[{"a":1},{"a":"5" disk"}, {"a":3}]"#),
            [r#"{"a":1}"#, r#"{"a":"5"disk"},"#, r#"{"a":3}"#]
        );
        assert_eq!(texts("{\"a\":\"cut\n {\"a\":2}"), [r#"{"a":"cut"#, r#"{"a":2}"#]);
    }

    #[test]
    fn an_array_that_was_cut_off_ends_in_a_broken_piece() {
        assert_eq!(texts("[{},{},"), ["{}", "{}", "["]);
    }

    proptest! {
        #[test]
        fn pieces_are_in_order_and_match_their_spans(text in r#"[\[\]{}",:\\ \na1]{0,80}"#) {
            let mut end = 0;
            for piece in Pieces::new(text.as_bytes()) {
                let Piece { span, bytes, .. } = piece.unwrap();
                prop_assert!(span.start >= end);
                prop_assert!(span.is_empty() || text.as_bytes()[usize::try_from(span.start)?..].starts_with(&bytes));
                end = span.end;
            }
        }
    }
}
