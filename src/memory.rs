//! Keeps the server's heap small.

use std::{fs, thread, time::Duration};

use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_purge_delay};

/// The allocator keeps freed memory for some seconds, and under a heavy load that is half as much again as is in use.
/// Past this size, memory goes back to the system as it is freed. That slows writes and searches, so the size is above
/// what ten million entries need between imports.
const SOFT_LIMIT_BYTES: usize = 400 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The least that is given back at a time. The default is a huge page.
const PURGE_KIB: std::ffi::c_long = 64;

pub(crate) fn limit_heap() {
    // Half-used, they make the heap a sixth larger, and the server no faster.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    mimalloc::option_set(mi_option_arena_purge_min_size, PURGE_KIB);
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    thread::spawn(move || {
        loop {
            let is_over = heap_bytes().is_some_and(|bytes| bytes > SOFT_LIMIT_BYTES);
            mimalloc::option_set(mi_option_purge_delay, if is_over { 0 } else { usual_delay });
            if is_over {
                mimalloc::collect(true);
            }
            thread::sleep(POLL_INTERVAL);
        }
    });
}

/// Resident memory that no file backs.
fn heap_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("RssAnon:")?;
    rest.split_whitespace().next()?.parse().ok().map(|kib: usize| kib << 10)
}
