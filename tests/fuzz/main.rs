//! Fuzzes Loom's decoders, by mutating valid inputs.
//!
//! An input fails if it causes a panic, takes the heap past 512 MB, or takes over ten seconds. By default each
//! test runs a few hundred inputs from a fixed seed. `scripts/fuzz` runs them for longer from a new one.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod log;
mod mutate;
mod text;

use std::{
    alloc::System,
    env, fs,
    os::unix::fs::FileExt,
    panic::{self, AssertUnwindSafe},
    path::Path,
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

const INPUTS: usize = 400;
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, 512 << 20);

/// Gives `check` inputs from `generate`. The input under way is in a file, where it stays if the process dies.
fn fuzz(mut generate: impl FnMut(&mut Rng) -> Vec<u8>, check: impl Fn(&[u8])) {
    let setting = |name| env::var(name).ok().map(|value| value.parse().unwrap());
    let (seed, seconds) = (setting("LOOM_FUZZ_SEED").unwrap_or(1), setting("LOOM_FUZZ_SECONDS"));
    let name = thread::current().name().unwrap().replace("::", "-");
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}"));
    let failure = format!("with LOOM_FUZZ_SEED={seed}, on the input in {}", path.display());

    let (progress, watched) = mpsc::channel();
    let hang = format!("{name} hangs {failure}");
    thread::spawn(move || {
        loop {
            match watched.recv_timeout(TIME_LIMIT) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        // Past the test runner, which would keep what is printed.
        let _ = fs::write("/dev/stderr", hang);
        process::abort();
    });

    let file = fs::File::create(&path).unwrap();
    let (mut random, began, mut count) = (Rng::with_seed(seed), Instant::now(), 0);
    while seconds.map_or(count < INPUTS, |seconds| began.elapsed().as_secs() < seconds) {
        let input = generate(&mut random);
        file.write_all_at(&input, 0).unwrap();
        file.set_len(input.len() as u64).unwrap();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "{name} panics {failure}");
        progress.send(()).unwrap();
        count += 1;
    }
    fs::remove_file(path).unwrap();
    println!("{name}: {count} inputs");
}
