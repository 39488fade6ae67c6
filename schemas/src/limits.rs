//! The sizes past which input is refused.

/// One entry, as sent.
pub const ENTRY_BYTES: usize = 4 << 20;
/// What an exported entry may take beyond that, for the fields and the masks that a server has added.
pub const EXPORT_ALLOWANCE_BYTES: usize = 256 << 10;
/// Nesting of objects and arrays, the entry itself included.
pub const JSON_DEPTH: usize = 64;
/// One request, after unzipping.
pub const REQUEST_BYTES: usize = 128 << 20;
/// Entries in one request.
pub const REQUEST_ENTRIES: usize = 100_000;
/// A `turn_id`, `source`, `event_type` or `runtime`.
pub const NAME_BYTES: usize = 128;
/// A `session_id`, `identity_hash`, `project` or `group`.
pub const LABEL_BYTES: usize = 4096;
/// Entries in one page of a list, or hits in one search.
pub const PAGE_ENTRIES: usize = 1000;
/// Sessions in one list.
pub const PAGE_SESSIONS: usize = 200;
/// Entries that one thread covers.
pub const THREAD_ENTRIES: usize = 500;
/// Bytes of a lens's `text` for each token of its budget.
pub const BYTES_PER_TOKEN: usize = 3;
/// The most of a search's text that is read.
pub const QUERY_BYTES: usize = 16 << 10;
/// The most files that one tick of a lens recalls anything for.
pub const RECALLED_FILES: usize = 4;
/// The text of a lesson, or one quotation of its evidence.
pub const LESSON_BYTES: usize = 1000;
/// The quotations, paths or replaced lessons that one lesson names.
pub const LESSON_PARTS: usize = 16;
/// The lines of a runtime's instruction files that one tick takes note of.
pub const LOADED_LINES: usize = 2000;
