//! What the one line that sums up a call, such as `Bash: cargo test | tail`, says of it.

use crate::subject::is_in;

/// The line, less what only trims its output.
pub fn command(step: &str) -> &str {
    [" 2>", " | "].iter().fold(step, |line, mark| line.split(mark).next().unwrap_or(line))
}

/// Whether it runs tests, a build or a linter.
pub fn is_check(command: &str) -> bool {
    const VERBS: &str = "test tests pytest build check lint clippy make";
    command.split(' ').take(5).any(|word| is_in(VERBS, word))
}

/// Whether it only reads or searches, by the name of its tool or its program.
pub fn only_looks(command: &str) -> bool {
    const LOOKING: &str =
        "cat echo find glob grep head ls pwd read read_file rg search_files sleep tail wc which";
    let mut names = command.splitn(2, ": ").filter_map(|part| part.split(' ').next());
    !command.contains('>') && names.any(|name| is_in(LOOKING, name))
}
