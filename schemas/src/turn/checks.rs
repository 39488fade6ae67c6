//! The part that one command plays in a script, by its program and its first arguments.

use loom_shell::Call as Command;

use super::changes::targets;

const TEST_RUNNERS: &str = "ava bats behave ctest cucumber cypress gotestsum jasmine jest karma mocha nextest nox \
    pest phpunit playwright prove py.test pytest rspec tox unittest vitest";
const COMPILERS: &str = "biome black c++ cc clang clang++ eslint flake8 g++ gcc golangci-lint hadolint javac kotlinc \
    mypy ninja oxlint phpstan prettier pylint pyright rubocop ruff rustc shellcheck staticcheck stylelint \
    svelte-check swiftc swiftlint tsc vue-tsc";
/// They may build, test or both, whatever their arguments.
const BUILD_TOOLS: &str = "gradle gradlew make mvn mvnw pre-commit sbt xcodebuild";
/// What they do, their next words say.
const LAUNCHERS: &str = "bash bazel bun bundle bunx cabal cargo cmake composer dart deno dotnet flutter go hatch just \
    meson mise mix next node npm npx nx pdm php pipenv pnpm poetry python python3 rails rake ruby sh stack swift \
    task turbo uv uvx vite yarn zig";
/// After a launcher, these say that nothing is checked.
const ERRANDS: &str = "add clean doc help info init install list ls new remove show uninstall update version view why";
/// They print what was written earlier, or elsewhere.
const READERS: &str = "ag awk bat cat curl diff docker du egrep fd file find gh glab grep head journalctl jq kubectl \
    less ls ps pwd rg sed sort stat tail tree wc wget which";
const GIT_READERS: &str = "blame diff grep log ls-files rev-parse show status";
const INCIDENTALS: &str = ". : cd date echo export popd printf pushd set sleep source true unset";

/// What a check checks, and so what its output must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Tests,
    /// A compiler or a linter, which may pass in silence.
    Build,
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Check(Kind),
    /// It trims the output of the command before it.
    Filter,
    Reader,
    /// It only prepares the shell, or prints its own words.
    Incidental,
    Action,
}

impl Role {
    pub(super) fn of(command: &Command) -> Self {
        let name = command.name();
        let is_git_reader = name == "git"
            && command.after_options("-C -c").is_some_and(|it| is_in(GIT_READERS, &it.program));
        let writes = || {
            !targets(command).is_empty()
                || command.wiring.outputs.iter().any(|output| !output.starts_with("/dev/"))
        };
        match check(command) {
            Some(kind) => Self::Check(kind),
            None if command.wiring.is_fed => Self::Filter,
            None if writes() => Self::Action,
            None if is_in(INCIDENTALS, name) => Self::Incidental,
            None if is_git_reader || is_in(READERS, name) => Self::Reader,
            None => Self::Action,
        }
    }
}

fn check(command: &Command) -> Option<Kind> {
    let (name, mut operands) = (command.name(), command.operands().peekable());
    let has = |option: &str| command.arguments.iter().any(|word| word == option);
    let is_errand = command.operands().take(2).any(|word| is_in(ERRANDS, word));
    if has("--version") || has("--help") || (is_errand && !is_in(BUILD_TOOLS, name)) {
        return None;
    }
    if !is_in(LAUNCHERS, name) {
        let is_script = command.program.contains('/')
            || name.rsplit_once('.').is_some_and(|(_, ending)| ending == "sh");
        return of_program(name).or_else(|| of_word(name).filter(|_| is_script));
    }
    // Inline code and a program of the user's own may print anything.
    let is_own_code = ["-c", "-e"].contains(&command.arguments.first()?.as_str())
        || (matches!(name, "go" | "cargo") && operands.peek() == Some(&"run"));
    if is_own_code || (name == "npm" && operands.peek() == Some(&"ci")) {
        return None;
    }
    let options = command.arguments.iter().filter(|it| matches!(&***it, "--test" | "--build"));
    (options.map(String::as_str).chain(operands.take(3))).find_map(|word| {
        let word = word.rsplit('/').next()?;
        of_program(word).or_else(|| of_word(word))
    })
}

fn of_program(name: &str) -> Option<Kind> {
    let lists =
        [(TEST_RUNNERS, Kind::Tests), (COMPILERS, Kind::Build), (BUILD_TOOLS, Kind::Either)];
    lists.into_iter().find_map(|(list, kind)| is_in(list, name).then_some(kind))
}

/// By the name of a task or a script, such as `test:unit` or `run_tests.sh`.
fn of_word(word: &str) -> Option<Kind> {
    word.split([':', '-', '_', '.']).find_map(|part| match part {
        "test" | "tests" | "spec" | "e2e" => Some(Kind::Tests),
        "build" | "clippy" | "compile" | "fmt" | "lint" | "typecheck" | "vet" => Some(Kind::Build),
        "check" | "ci" | "validate" | "verify" => Some(Kind::Either),
        _ => None,
    })
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
