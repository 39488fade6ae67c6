//! Text as Windows saves it.

use std::{
    borrow::Cow,
    io::{self, Cursor, Read},
};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Which UTF-16 a file of JSON is in, if any, by its byte-order mark or the zeros in its first characters.
fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// Whether JSON that starts with these four bytes is in UTF-16.
pub fn is_utf16(start: &[u8]) -> bool {
    utf16(start).is_some()
}

/// A file's text, which is in UTF-8 unless a byte-order mark says otherwise.
pub fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// JSON in UTF-8 and without a byte-order mark, however it was saved. Bytes that are no UTF-8 stay.
pub fn json_of(bytes: &[u8]) -> Cow<'_, [u8]> {
    match utf16(bytes) {
        Some(encoding) => encoding.decode(bytes).0.into_owned().into_bytes().into(),
        None => bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).into(),
    }
}

/// Reads JSON as UTF-8, converting it if it is in UTF-16.
pub fn as_utf8<R: Read>(mut reader: R) -> io::Result<impl Read> {
    let mut start = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut start)?;
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(utf16(&start)).bom_sniffing(is_utf16(&start));
    Ok(builder.build(Cursor::new(start).chain(reader)))
}
