//! What the output of test runners, compilers and linters says of how they ended.

use std::sync::LazyLock;

use regex::Regex;

use super::checks::Kind;
use crate::text::clip;

/// So many lines are read at each end of an output.
const LINES: usize = 400;
const LINE_BYTES: usize = 300;
/// A pass counts only this near the end, since whatever ran after it may have failed.
const LAST_LINES: usize = 8;

fn any_of(patterns: &[&str]) -> Regex {
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
}

/// A tool's own word that it failed.
static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // A count among others, as in `Tests: 3 failed, 9 passed` and `Found 2 errors.`
        r"(^[^a-zA-Z0-9]*|[:,;|(] *|  |^(Found|Tests|Test Files) |with )[1-9][0-9]* ((test|spec|check|suite)s? )?(fail(ed|ing|ures?|s)?|errors?)($| ?[,;.|():=]| in | and | generated| out of|  )",
        r"(^|, )(Failures|Errors|Failed): +[1-9]",
        r"^(#|ℹ) fail [1-9]",
        r"^[1-9][0-9]* issues?:|[1-9][0-9]* offenses? detected",
        r"^(--- )?FAIL(ED|URES?)?($|[ \t:!])|^\(fail\) |^not ok |^Failed!|\.\.\. FAILED$",
        r"test result: FAILED|BUILD FAIL|Build FAILED|TEST FAILED|^Failed to compile|^Build (error|failed)",
        r"^error: (could not compile|test failed)|^error.*(exited|failed) with (exit )?code",
        r"^g?make(\[[0-9]+\])?: \*\*\*|^ninja: build stopped|^npm (ERR!|error) |ELIFECYCLE|^ERROR task failed",
    ])
});

/// An error, which a passing test may also print.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^(fatal |Type )?error(\[[A-Z0-9]+\])?:|error TS[0-9]+",
        r"^[^ ]+:[0-9]+(:[0-9]+)?: (fatal )?error|^[0-9]+:[0-9]+ +error ",
        r"^(vet: )?[^ ]+\.go:[0-9]+:[0-9]+: |^[^ ]+\.py:[0-9]+:[0-9]+: [A-Z]+[0-9]",
        r"^panic: |panicked at |^Traceback |^[A-Za-z.]*(Error|Exception): |^E   |^ERROR[ :]",
        r"command not found|: not found$|No module named|^(Segmentation fault|Killed|Terminated)|^[✗✘×] ",
    ])
});

static TESTS_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^ok[ \t]+[^ \t]+[ \t]+(\(cached\)|[0-9.]+s)($|[ \t]+coverage)",
        r"(^[^a-zA-Z0-9]*|[:,;|.] +|  |^(Tests|Test Files) )[1-9][0-9]* (tests? )?pass(ed|ing)?($| ?[,;.|(=]| in |  )",
        r"[1-9][0-9]* (test|example|run|spec)s?, .*0 failures",
        r"^OK( \(.*\))?$|^(#|ℹ) pass [1-9]|^Passed!|^100% tests passed|^All tests passed|TEST SUCCEEDED|BUILD SUCCESS",
    ])
});

static BUILD_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^Finished `?(dev|release)|^Build (complete|succeeded)|BUILD SUCCE|built in [0-9]",
        r"^0 issues|^All checks passed|^Success: no issues|no offenses detected|No ESLint warnings or errors",
        r"(^|Found |\()0 errors",
    ])
});

/// One test that passed. Its name may hold any words.
fn is_of_one_pass(line: &str) -> bool {
    ["✓", "✔", "√", "--- PASS", "=== ", "(pass)", "PASS "].iter().any(|mark| line.starts_with(mark))
        && !line.ends_with('=')
        || line.ends_with("... ok")
}

/// A line without its colours, and without the name that a task runner puts before it.
pub fn without_decoration(line: &str) -> String {
    static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"\x1b\[[0-9;?]*[A-Za-z]",
            r"^\[[a-z][a-z0-9:_-]*\] ",
            r"^[@a-z][a-z0-9/_-]*:[a-z:]+: ",
        ])
    });
    DECORATION.replace_all(clip(line, LINE_BYTES), "").trim().to_owned()
}

/// Whether a line of a tool's output says what went wrong, or that something did.
pub fn is_failure_line(line: &str) -> bool {
    let line = without_decoration(line);
    !is_of_one_pass(&line) && (VERDICT.is_match(&line) || ERROR.is_match(&line))
}

pub(super) struct Signs {
    lines: Vec<String>,
    /// A tool said that it failed.
    pub(super) has_verdict: bool,
    pub(super) has_error: bool,
}

impl Signs {
    /// `echoed` are the lines that the script prints by itself.
    pub(super) fn of(output: &str, echoed: &[String]) -> Self {
        const RUNTIME_NOTES: [&str; 4] =
            ["Shell cwd was reset", "(Bash completed with no output)", "(no output)", "Exit code "];
        let mut lines: Vec<_> =
            output.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
        if lines.len() > 2 * LINES {
            lines.drain(LINES..lines.len() - LINES);
        }
        let mut lines: Vec<_> = lines.into_iter().map(without_decoration).collect();
        lines.retain(|line| {
            !echoed.contains(line) && !RUNTIME_NOTES.iter().any(|note| line.starts_with(note))
        });
        let any =
            |signs: &Regex| lines.iter().any(|line| !is_of_one_pass(line) && signs.is_match(line));
        Self { has_verdict: any(&VERDICT), has_error: any(&ERROR), lines }
    }

    pub(super) fn shows_failure(&self) -> bool {
        self.has_verdict || self.has_error
    }

    pub(super) fn is_silent(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn shows_pass(&self, kind: Kind) -> bool {
        let last = self.lines.iter().rev().take(LAST_LINES);
        last.filter(|line| !is_of_one_pass(line) && !VERDICT.is_match(line)).any(|line| {
            (kind != Kind::Build && TESTS_PASSED.is_match(line))
                || (kind != Kind::Tests && BUILD_PASSED.is_match(line))
        })
    }

    /// Whether a runner says that it found nothing to run.
    pub(super) fn ran_nothing(&self) -> bool {
        const NOTES: [&str; 5] =
            ["no tests to run", "No tests found", "running 0 tests", "no tests ran", "Ran 0 tests"];
        self.lines.iter().any(|line| NOTES.iter().any(|note| line.contains(note)))
            && !self.lines.iter().any(|line| TESTS_PASSED.is_match(line) && !line.starts_with("OK"))
    }
}
