//! The commands that reach beyond the machine, and so need a person's approval.

use std::net::IpAddr;

use loom_shell::Call;
use wildmatch::WildMatch;

use crate::Script;

const TABLE: &str = include_str!("approval.txt");
/// Programs that run a tool which their arguments name.
const RUNNERS: &str = "bundle bunx npm npx pipx pnpm poetry python python3 uv uvx yarn";
/// With one of these, a command only says what it would do.
const HARMLESS: [&str; 4] = ["--help", "--dry-run", "--dry-run=client", "--dry-run=server"];
const CHANGING_METHODS: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];

/// Each action in a command that needs approval by default, with the part of the command that it is.
pub fn approvals(script: &Script) -> Vec<(&'static str, String)> {
    let calls = script.calls.iter().filter(|call| !call.is_function);
    let calls = calls.filter(|call| !is_harmless(call));
    calls.flat_map(with_tools).filter_map(|call| listed(&call).or_else(|| sending(&call))).collect()
}

fn is_harmless(call: &Call) -> bool {
    call.arguments.iter().any(|word| HARMLESS.contains(&&**word))
        || matches!(&call.arguments[..], [only] if only == "-V" || only == "--version")
        || call.is("git push -n")
}

/// A call, and those that it may stand for, as `npx vercel deploy` does.
fn with_tools(call: &Call) -> Vec<Call> {
    let is_runner = RUNNERS.split(' ').any(|runner| runner == call.name());
    let is_running =
        |word: &String| ["run", "exec", "dlx", "x"].contains(&&**word) || word.starts_with('-');
    let start = call.arguments.iter().position(|word| !is_running(word)).filter(|_| is_runner);
    let tool = start.map(|at| {
        let mut tool = call.clone();
        tool.arguments.drain(..=at);
        call.arguments[at].split('@').next().unwrap_or_default().clone_into(&mut tool.program);
        tool
    });
    [call.clone()].into_iter().chain(tool).collect()
}

fn listed(call: &Call) -> Option<(&'static str, String)> {
    let mut action = "";
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            action = heading.trim_end_matches(']');
            continue;
        }
        let (options, words): (Vec<_>, Vec<_>) =
            line.split(' ').partition(|it| it.starts_with('-'));
        if fits(words[0], call.name())
            && options.iter().all(|option| call.arguments.iter().any(|word| word == option))
            && let Some(found) = subcommands(&call.arguments, &words[1..])
        {
            return Some((action, [vec![call.name()], found, options].concat().join(" ")));
        }
    }
    None
}

fn fits(choices: &str, word: &str) -> bool {
    choices.split('|').any(|choice| WildMatch::new(choice).matches(word))
}

/// The first operands, if they fit the patterns. A word that follows an option may be only its value.
fn subcommands<'a>(words: &'a [String], patterns: &[&str]) -> Option<Vec<&'a str>> {
    let Some((pattern, later)) = patterns.split_first() else { return Some(Vec::new()) };
    let is_option = |word: &String| word.starts_with(['-', '+']);
    let mut may_be_value = false;
    for (at, word) in words.iter().enumerate() {
        if is_option(word) {
            may_be_value = word.starts_with('-') && !word.contains('=');
            continue;
        }
        let rest = fits(pattern, word).then(|| subcommands(&words[at + 1..], later));
        if let Some(rest) = rest.flatten() {
            return Some([vec![word.as_str()], rest].concat());
        }
        if !std::mem::take(&mut may_be_value) {
            break;
        }
    }
    None
}

/// A request or a copy that takes something to another machine.
fn sending(call: &Call) -> Option<(&'static str, String)> {
    let has = |starts: &[&str]| {
        call.arguments.iter().any(|word| starts.iter().any(|it| word.starts_with(it)))
    };
    let is_changing =
        method_of(call).is_some_and(|it| CHANGING_METHODS.contains(&&*it.to_uppercase()));
    // The last letter in a bunch of options may take a value.
    let has_short = |letters: &[char]| {
        let bunches = call
            .arguments
            .iter()
            .filter(|it| !it.starts_with("--"))
            .filter_map(|it| it.strip_prefix('-'));
        bunches
            .map(|it| it.trim_start_matches(['s', 'S', 'f', 'L', 'k', 'v', 'i']))
            .any(|it| it.starts_with(letters))
    };
    let leaves = || {
        let hosts: Vec<_> = call.operands().filter_map(host_of).collect();
        hosts.is_empty() || hosts.iter().any(|host| !is_local(host))
    };
    let sends = match call.name() {
        "curl" => {
            let has_body = has_short(&['d', 'F', 'T'])
                || has(&["--data", "--form", "--json", "--upload-file"]);
            (is_changing || (has_body && !has(&["-G", "--get"]))) && leaves()
        }
        "wget" => (is_changing || has(&["--post-"])) && leaves(),
        "http" | "https" | "xh" => is_changing && leaves(),
        "gh" | "glab" if call.operands().next() == Some("api") => {
            let is_query =
                has(&["graphql"]) && !call.arguments.iter().any(|it| it.contains("mutation"));
            is_changing
                || (has(&["-f", "-F", "--field", "--raw-field", "--input"])
                    && !is_query
                    && !has(&["GET"]))
        }
        "rsync" => {
            let target = call.operands().last().and_then(|target| target.split_once(':'));
            return target
                .is_some_and(|(host, _)| !host.contains('/'))
                .then(|| ("infrastructure", "rsync".into()));
        }
        _ => false,
    };
    sends.then(|| ("messaging", format!("{}, sending to another machine", call.name())))
}

/// The HTTP method that a client's arguments name.
fn method_of(call: &Call) -> Option<&str> {
    if matches!(call.name(), "http" | "https" | "xh") {
        return call.operands().next();
    }
    call.arguments.iter().enumerate().find_map(|(at, word)| {
        let long = ["--request", "--method"].iter().find_map(|option| word.strip_prefix(option));
        let short =
            || Some(word.strip_prefix('-').filter(|it| !it.starts_with('-'))?.split_once('X')?.1);
        match long.or_else(short)? {
            "" => call.arguments.get(at + 1).map(String::as_str),
            attached => Some(attached.trim_start_matches('=')),
        }
    })
}

/// That of a URL, or of a local address with no scheme.
fn host_of(word: &str) -> Option<&str> {
    let after_scheme = ["http://", "https://"].iter().find_map(|scheme| word.strip_prefix(scheme));
    let authority = after_scheme.unwrap_or(word).split(['/', '?']).next()?.rsplit('@').next()?;
    let host = match authority.strip_prefix('[') {
        Some(address) => address.split(']').next()?,
        None => authority.split(':').next()?,
    };
    (after_scheme.is_some() || is_local(host)).then_some(host)
}

fn is_local(host: &str) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    host == "localhost" || host.ends_with(".localhost") || host.parse().is_ok_and(is_own)
}

#[cfg(test)]
mod tests {
    use super::{super::read, *};

    #[test]
    fn what_reaches_beyond_the_machine_needs_approval() {
        for (action, texts) in [
            (
                "publishing",
                &[
                    "git push --force",
                    "cd a && git -C . -c a=b push origin main",
                    "cargo +nightly publish -p a",
                    "npm --workspace a publish",
                    "python3 -m twine upload dist/*",
                    "uv run twine upload x",
                    "docker buildx build --push .",
                    "gh pr merge 3",
                ][..],
            ),
            (
                "messaging",
                &[
                    "gh issue comment 3 -b hi",
                    "echo hi | mail -s a b@example.com",
                    "curl -sSd '{}' https://example.com/hook",
                    "curl -XPOST $HOOK",
                    "curl -sX delete https://example.com/a",
                    "curl --json @a http://localhost@example.com/",
                    "gh api repos/a/b/issues -f title=x",
                ],
            ),
            ("spending", &["aws --region x ec2 run-instances", "stripe charges create"]),
            (
                "infrastructure",
                &[
                    "terraform -chdir=a apply",
                    "kubectl -n prod delete pod a",
                    "npx -y wrangler@4 deploy",
                    "gcloud compute instances delete a",
                    "sudo ssh host reboot",
                    "rsync -a . host:/srv",
                    "aws s3 cp --recursive dist s3://a",
                    "npm run deploy",
                ],
            ),
        ] {
            for text in texts {
                assert_eq!(approvals(&read(text)).first().map(|it| it.0), Some(action), "{text}");
            }
        }
    }

    #[test]
    fn ordinary_work_does_not() {
        for text in [
            "git stash push",
            "git commit -m push",
            "git log --grep push",
            "echo git push",
            "cargo publish --dry-run",
            "npm run build; npm install mail; npm pack",
            "kubectl get pods; terraform plan; aws s3 ls; gh pr view 3",
            "curl -fsSL https://example.com/a -o dump",
            "curl -X POST -d a=b http://127.0.0.1:8080/a; curl -d a localhost:3000",
            "curl -G --data-urlencode q=a https://example.com",
            "gh api repos/a/b",
            "rsync -a a/ ./b:c",
            "ssh-keygen -l; ssh -V; git push -n",
            "aws s3 cp s3://a/b .; curl -o post https://example.com/a",
        ] {
            assert_eq!(approvals(&read(text)), [], "{text}");
        }
    }
}
