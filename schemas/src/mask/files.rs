//! Files that exist to hold secrets. Their names stay and their values go, whatever the names are.

use std::ops::Range;

use wildmatch::WildMatch;

use super::{
    MASK,
    names::{Certainty, Name},
    syntax::{
        in_identifier, in_key, lines, quoted, run, shell_word, skip_spaces, starts_word,
        without_gutter,
    },
    values::{
        is_generated, is_location, is_password_like, is_placeholder, is_upper_case, is_words,
    },
};

/// How a file of secrets is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    /// `NAME=value`, as in `.env` and INI.
    Variables,
    /// That, or `name: value` as in YAML and JSON.
    Fields,
    /// `login NAME password WORD`.
    Netrc,
    /// Any of those, or lines that are all secret: a key, a token, `host:port:db:user:password`.
    Opaque,
    /// No file, but what a command prints when it is asked for one secret.
    Printed,
}

impl Format {
    /// `None` for an ordinary file. `patterns` are the user's, and `built_in` admits the usual files.
    pub(super) fn of(path: &str, patterns: &[WildMatch], built_in: bool) -> Option<Self> {
        const TEMPLATES: [&str; 7] =
            ["example", "sample", "template", "dist", "tpl", "defaults", "schema"];
        const SOURCES: [&str; 9] = ["go", "java", "js", "md", "py", "rb", "rs", "ts", "tsx"];
        let path = path.replace('\\', "/").to_lowercase();
        let tails = || path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([&*path]);
        if patterns.iter().any(|pattern| tails().any(|tail| pattern.matches(tail))) {
            return Some(Self::Opaque);
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
        if !built_in
            || SOURCES.contains(&ending)
            || name.split(['.', '-', '_']).any(|part| TEMPLATES.contains(&part))
        {
            return None;
        }
        let is_data = matches!(ending, "json" | "yaml" | "yml" | "toml" | "ini");
        match (folder.rsplit('/').next().unwrap_or_default(), name) {
            _ if [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start)) => {
                Some(Self::Variables)
            }
            (_, "process.env" | "meta.env" | "import.meta.env") => None,
            _ if ending == "env" || name.ends_with(".tfvars") => Some(Self::Variables),
            (
                _,
                ".envrc" | ".npmrc" | ".pypirc" | ".dev.vars" | ".flaskenv" | ".my.cnf" | ".s3cfg"
                | ".boto" | "rclone.conf",
            )
            | (".aws", "credentials") => Some(Self::Variables),
            (_, ".netrc" | "_netrc" | ".authinfo") => Some(Self::Netrc),
            (".kube", "config")
            | (_, "kaggle.json")
            | (".docker" | ".copilot", "config.json")
            | (".gemini", "oauth_creds.json" | "mcp-oauth-tokens.json")
            | ("gh", "hosts.yml")
            | (
                ".codex" | "opencode" | "agent" | ".composer" | "composer" | "cursor",
                "auth.json",
            ) => Some(Self::Fields),
            _ if name.contains("kubeconfig") => Some(Self::Fields),
            _ if is_data && matches!(stem.trim_start_matches('.'), "credentials" | "secrets") => {
                Some(Self::Fields)
            }
            _ if ending == "json"
                && [
                    "credentials",
                    "service-account",
                    "service_account",
                    "serviceaccountkey",
                    "client_secret",
                ]
                .iter()
                .any(|word| stem.contains(word)) =>
            {
                Some(Self::Fields)
            }
            (
                _,
                ".pgpass" | ".git-credentials" | ".vault-token" | ".htpasswd" | "id_rsa" | "id_dsa"
                | "id_ecdsa" | "id_ed25519",
            ) => Some(Self::Opaque),
            _ if matches!(ending, "key" | "ppk") || folder.contains("run/secrets") => {
                Some(Self::Opaque)
            }
            _ => None,
        }
    }

    /// The secret values in a text that shows all or a part of such a file.
    pub(super) fn values(self, text: &str, found: &mut Vec<Range<usize>>) {
        for (offset, line) in lines(text) {
            if found.last().is_none_or(|last| last.end <= offset || last.start > offset) {
                self.in_line(
                    text,
                    offset + line.len() - without_gutter(line).len()..offset + line.len(),
                    found,
                );
            }
        }
    }

    fn in_line(self, text: &str, line: Range<usize>, found: &mut Vec<Range<usize>>) {
        let body = text[line.clone()].trim_start_matches([' ', '\t', '#', '-', '{']);
        let body = body.strip_prefix("export ").unwrap_or(body);
        let start = line.end - body.len();
        if self == Self::Netrc {
            return netrc_values(text, start..line.end, found);
        }
        if self == Self::Printed {
            let word = body.trim_end();
            return found.extend(
                (is_password_like(word) && !is_placeholder(word) && !is_location(word))
                    .then(|| start..start + word.len()),
            );
        }
        // npm's names are addresses, as in `//registry.example/:_authToken`.
        let in_name = |byte| {
            in_key(byte)
                || b"\"'/@".contains(&byte)
                || (byte == b':' && body.starts_with(['/', '@']))
        };
        let name = run(text, start, 200, in_name);
        let sign = skip_spaces(text, name.end);
        let is_field = text[sign..].starts_with(": ")
            || text[sign..].starts_with(":\"")
            || &text[sign..line.end.max(sign)] == ":";
        let is_padding =
            self == Self::Opaque && text[sign..line.end.max(sign)].bytes().all(|byte| byte == b'=');
        if !name.is_empty()
            && ((text[sign..].starts_with('=') && !is_padding)
                || (is_field && self != Self::Variables))
        {
            let value = value_at(text, skip_spaces(text, sign + 1), line.end);
            found.extend(
                is_secret(text[name].trim_matches(['"', '\'']), &text[value.clone()])
                    .then_some(value),
            );
        } else if self == Self::Opaque
            && !body.trim_end().contains(' ')
            && !body.starts_with('[')
            && body.len() >= 4
            && !is_placeholder(body)
            && !is_location(body)
        {
            found.push(line.end - text[line].trim_start().len()..start + body.trim_end().len());
        }
    }
}

/// A quoted value, which may have several lines, or else the rest of the line less a comment.
fn value_at(text: &str, start: usize, line_end: usize) -> Range<usize> {
    let rest = &text[start..line_end.max(start)];
    if let Some(quote) = rest.chars().next().filter(|c| "\"'".contains(*c)) {
        let is_whole = |end: usize| {
            matches!(
                text[end..line_end.max(end)].trim_start().chars().next(),
                None | Some('#' | ',')
            )
        };
        match (quoted(text, start), text[start + 1..].find(quote)) {
            (Some(string), _) if is_whole(string.end) => return string.contents,
            (None, Some(length)) => return start + 1..start + 1 + length,
            _ => {}
        }
    }
    start..start + rest.split(" #").next().unwrap_or_default().trim_end().len()
}

fn netrc_values(text: &str, line: Range<usize>, found: &mut Vec<Range<usize>>) {
    let (mut at, mut is_value) = (line.start, false);
    while let (word, end) = shell_word(text, skip_spaces(text, at))
        && end > at
        && end <= line.end
    {
        let was_value = std::mem::replace(&mut is_value, false);
        if !was_value {
            is_value = matches!(&text[word], "login" | "password" | "account");
        } else if !is_placeholder(&text[word.clone()]) {
            found.push(word);
        }
        at = end;
    }
}

/// Everything is, but for references, ports, booleans, paths and plain hosts.
fn is_secret(name: &str, value: &str) -> bool {
    let is_host = || {
        let host = value
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(value, |parts| parts.0);
        let is_named_so = ["host", "hostname", "server", "domain"]
            .iter()
            .any(|ending| name.to_lowercase().ends_with(ending));
        let labels = || host.split('.');
        let is_domain = host.contains('.')
            && labels()
                .next_back()
                .is_some_and(|last| is_words(last) || last.parse::<u8>().is_ok());
        host.bytes().all(in_key)
            && (is_named_so
                || host == "localhost"
                || host.len() < value.len()
                || (is_domain
                    && !host.contains(char::is_uppercase)
                    && !labels().any(|label| label.len() >= 20 && is_generated(label))))
    };
    let is_relative_path = value.contains('/') && value.split('/').all(is_words);
    let is_under_secret_name = Name::read(name).is_some_and(|it| it.certainty >= Certainty::Some);
    let is_pin =
        name.rsplit(['_', '-', '.']).next().is_some_and(|part| part.eq_ignore_ascii_case("pin"));
    let is_number = value.parse::<u16>().is_ok() && !is_pin;
    let is_harmless = !is_under_secret_name && (is_number || is_host() || is_relative_path);
    // Its name has given away only its first word.
    let is_half_masked = value.strip_prefix(MASK).is_some_and(|rest| rest.starts_with(' '));
    is_half_masked || !(is_harmless || is_placeholder(value) || is_location(value))
}

/// Whether a scrap of such a file is a secret with no name before it.
pub(super) fn is_bare_value(text: &str) -> bool {
    let has_name = text.trim_end_matches('=').contains(['=', '\n']) || text.contains(": ");
    !has_name && !is_upper_case(text) && !text.starts_with('#') && is_secret("", text)
}

/// Whether one simple command prints a secret by itself, as `echo $API_KEY` and `gh auth token` do.
pub(super) fn prints_secret(command: &str) -> bool {
    const PHRASES: [&str; 10] = [
        "access-token",
        "auth token",
        "find-generic-password",
        "get secret",
        "get-login-password",
        "get-secret-value",
        "kv get",
        "op read",
        "openssl rand",
        "pass show",
    ];
    let mut words = command.split_whitespace();
    let is_secret = |word: &str| {
        let name = word.trim_matches(['"', '$', '{', '}']);
        is_upper_case(name) && Name::read(name).is_some_and(|it| it.certainty >= Certainty::Some)
    };
    PHRASES.iter().any(|phrase| command.contains(phrase))
        || (matches!(words.next(), Some("echo" | "printenv" | "printf")) && words.any(is_secret))
}

/// The values that a command gives to variables, as `echo A=b >> .env` does.
pub(super) fn variables_in_command(text: &str, found: &mut Vec<Range<usize>>) {
    for (sign, _) in text.match_indices('=') {
        let length = text.as_bytes()[..sign]
            .iter()
            .rev()
            .take(64)
            .take_while(|byte| in_identifier(**byte))
            .count();
        let name = &text[sign - length..sign];
        let (value, _) = shell_word(text, sign + 1);
        let is_variable = is_upper_case(name) && starts_word(text, sign - length)
            || name.starts_with('n') && is_upper_case(&name[1..]);
        found.extend((is_variable && is_secret(name, &text[value.clone()])).then_some(value));
    }
}

/// The values in the parts of a listing that say which file they are from: a diff, a patch, or the
/// output of `grep` or `head` over several files.
pub(super) fn in_listing(
    text: &str,
    format_of: impl Fn(&str) -> Option<Format>,
    found: &mut Vec<Range<usize>>,
) {
    const HEADINGS: [&str; 6] =
        ["+++ ", "--- ", "*** Add File: ", "*** Update File: ", "*** Delete File: ", "==> "];
    let (mut section, mut above_matches) = (None, None);
    for (offset, line) in lines(text) {
        let end = offset + line.len();
        let path = &line[run(line, 0, 256, |byte| byte > b' ' && byte != b':')];
        // Some tools put a file's name above its matches.
        let is_heading = matches!(&line[path.len()..], "" | ":") && !line.contains('=');
        if is_heading {
            above_matches = path.contains(['.', '/']).then(|| format_of(path)).flatten();
        }
        if let Some(path) = HEADINGS.iter().find_map(|heading| line.strip_prefix(heading)) {
            let path = path.trim_end_matches(" <==").split('\t').next().unwrap_or_default();
            section = if path == "/dev/null" { section } else { format_of(path) };
        } else if let Some(format) = above_matches.filter(|_| !is_heading)
            && let numbered = line.trim_start().trim_start_matches("Line ")
            && (format == Format::Variables || numbered.starts_with(|c: char| c.is_ascii_digit()))
            && !(path.contains('.') && line[path.len()..].starts_with(':') && !path.contains('='))
        {
            format.in_line(text, end - without_gutter(numbered).len()..end, found);
        } else if let Some((format, rest)) = beside_match(line, &format_of) {
            format.in_line(text, end - rest.len()..end, found);
        } else if line[path.len()..].starts_with(':')
            && path.contains(['.', '/'])
            && let Some(format) = format_of(path)
        {
            format.in_line(text, end - without_gutter(&line[path.len() + 1..]).len()..end, found);
        } else if let Some(format) = section.filter(|_| !line.starts_with(['@', '*'])) {
            format.in_line(text, end - without_gutter(line).len()..end, found);
        }
    }
}

/// A line that `grep` shows around a match, as `.env-2-NAME=value`: its file's format, and its text.
fn beside_match(line: &str, format_of: impl Fn(&str) -> Option<Format>) -> Option<(Format, &str)> {
    let start = &line[run(line, 0, 256, |byte| byte > b' ' && byte != b'=')];
    start.match_indices('-').find_map(|(at, _)| {
        let rest = &line[at + 1..];
        let numbered = rest.split_once('-').filter(|(number, _)| number.parse::<u32>().is_ok());
        let is_variable = line[start.len()..].starts_with('=') && !start[at + 1..].contains('-');
        let rest = numbered.map(|numbered| numbered.1).or(is_variable.then_some(rest))?;
        Some((format_of(&line[..at])?, rest))
    })
}

/// The values of a Kubernetes `Secret`, whose `kind` stands at `cue`.
pub(super) fn kubernetes_secret(text: &str, cue: Range<usize>, found: &mut Vec<Range<usize>>) {
    const REACH: usize = 16 << 10;
    if text.as_bytes().get(cue.end).is_some_and(|byte| in_identifier(*byte)) {
        return;
    }
    let is_border = |line: &str| {
        line.starts_with("---") || line.trim_start_matches(['-', ' ']).starts_with("apiVersion")
    };
    let earliest = text.ceil_char_boundary(cue.start.saturating_sub(REACH));
    let start =
        earliest + text[earliest..cue.start].rfind("apiVersion").unwrap_or(cue.start - earliest);
    let mut data_indent = None;
    for (offset, line) in lines(&text[start..text.floor_char_boundary(cue.end + REACH)]).skip(1) {
        let (end, body) = (start + offset + line.len(), without_gutter(line));
        let indent = body.len() - body.trim_start().len();
        if is_border(line) || is_border(body) {
            return;
        }
        data_indent = data_indent.filter(|outer| indent > *outer);
        if data_indent.is_some() {
            Format::Fields.in_line(text, end - body.len()..end, found);
        } else if matches!(body.trim(), "data:" | "stringData:") {
            data_indent = Some(indent);
        }
    }
}
