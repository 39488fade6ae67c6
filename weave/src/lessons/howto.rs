//! Picks the commands that build, test, lint, run or release a project.

use crate::{step, subject::is_in};

const COMMAND_BYTES: usize = 80;
const RUNNERS: &str = "bun cargo deno just make mise npm pnpm rake task yarn";
const JOBS: &str =
    "deploy dev e2e fmt format publish release serve start typecheck validate verify";
/// These pick a few tests, as one task needed.
const SELECTORS: &str =
    "-run -k -t -g --filter --grep --test-name-pattern --testnamepattern --help --version";
/// Their arguments may be any words.
const OTHER_PROGRAMS: &str = "cd chmod cp curl gh git mkdir mv rm sed touch wget";

/// A command that anyone who works on the project could use as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Howto {
    /// The command.
    pub command: String,
    /// Its program and task. A project needs one command for each.
    pub job: String,
}

impl Howto {
    /// Those in the line that sums up a call, such as `Bash: make lint && make test | tail`.
    pub fn all_in(step: &str) -> Vec<Self> {
        let script = step::command(step).split_once(": ").map_or("", |(_, script)| script);
        let commands = script.split("&&").map(str::trim);
        // What follows a change of folder works only there.
        commands.take_while(|it| !it.starts_with("cd ")).filter_map(Self::of).collect()
    }

    /// `None` unless it is one.
    pub fn of(command: &str) -> Option<Self> {
        let words: Vec<_> =
            command.split_whitespace().skip_while(|word| word.contains('=')).collect();
        let length = if words.get(1).is_some_and(|it| is_in("run exec -m", it)) { 3 } else { 2 };
        let (job, arguments) = words.split_at(length.min(words.len()));
        let is_job = is_in(RUNNERS, job.first()?)
            && job
                .last()?
                .split(':')
                .next()
                .is_some_and(|task| is_in(JOBS, task) || step::is_check(task));
        let is_narrow = |word: &&str| {
            let is_option = word.starts_with('-');
            is_in(SELECTORS, word)
                || !(is_option || is_in(". ./... all src tests test", word.trim_end_matches('/')))
        };
        let is_plain = command.len() <= COMMAND_BYTES
            && command.chars().all(|c| c.is_alphanumeric() || " -_./:=".contains(c))
            && !command.contains("://")
            && !command.starts_with('/');
        let is_work = (is_job || step::is_check(&job.join(" ")))
            && !step::only_looks(command)
            && !is_in(OTHER_PROGRAMS, job[0]);
        let job: Vec<_> =
            job.iter().copied().take_while(|it| *it == "-m" || !it.starts_with('-')).collect();
        (is_plain && is_work && !arguments.iter().any(is_narrow))
            .then(|| Self { command: command.to_owned(), job: job.join(" ") })
    }
}

/// Whether a text has a command that runs something straight from the network.
pub fn runs_a_download(text: &str) -> bool {
    let fetches = ["curl ", "wget ", "base64 "].iter().any(|program| text.contains(program));
    let piped = text.split('|').skip(1).filter_map(|rest| rest.split_whitespace().next());
    let mut piped = piped.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    fetches
        && (piped.any(|it| is_in("sh bash zsh sudo python python3 node", it))
            || text.contains("$(curl"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_howto_is_a_whole_job_that_anyone_could_run() {
        let commands =
            |step| Howto::all_in(step).into_iter().map(|it| it.command).collect::<Vec<_>>();
        assert_eq!(
            commands("Bash: just fmt && cargo test --workspace 2>&1 | tail"),
            ["just fmt", "cargo test --workspace"]
        );
        for other in [
            "cargo test parser::",
            "pytest -k login",
            "ls build",
            "git commit -m test",
            "make; rm -r ~",
        ] {
            assert!(Howto::of(other).is_none(), "{other}");
        }
    }
}
