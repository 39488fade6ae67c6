//! Loom's rules for entries as a WebAssembly module, so that the Python and TypeScript packages mask, check
//! and shape entries with the very code that the `loom` command does. `scripts/generate` builds it.
//!
//! It imports nothing. The host calls [`resize`], writes a [`Request`] as JSON at the address that this
//! returns, and calls [`run`], which returns the answer's length. `resize` with that length gives the
//! answer's address. The answer is `{"Ok": …}`, or `{"Err": "the reason"}`.

#![expect(unsafe_code, reason = "an export needs `no_mangle`")]

mod request;

use std::cell::RefCell;

use crate::request::Request;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Gives the buffer a length, and returns its address.
#[unsafe(no_mangle)]
pub extern "C" fn resize(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Replaces the request in the buffer with its answer, and returns the length of that.
#[unsafe(no_mangle)]
pub extern "C" fn run() -> usize {
    BUFFER.with_borrow_mut(|buffer| {
        let answer = Request::parse(buffer).and_then(Request::answer);
        *buffer = loom_schemas::Json::of(&answer).text().into();
        buffer.len()
    })
}
