//! Passwords that only their place gives away: in a command, a call or an SQL statement.

use std::ops::Range;

use super::{
    names::Name,
    syntax::{
        LOOK_AHEAD, after, in_identifier, in_key, line_after, line_before, quoted, shell_word,
        skip, skip_spaces, starts_word,
    },
    values::{is_generated, is_location, is_password_like, is_placeholder, is_words},
    web,
};

type Found = Option<Range<usize>>;

/// Where a program takes a password. Options with a telling name, such as `--password`, need no rule.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The value of one of these options.
    After(&'static [&'static str]),
    /// The word after this option, in a program whose longer options have one dash too.
    Apart(&'static str),
    /// Joined to an option, which by itself asks for the password.
    Joined(&'static str),
    /// What follows a user's name and this character, in the value of one of these options.
    WithUser(&'static [&'static str], char),
    /// This many words after one of these.
    Following(&'static [&'static str], usize),
    Cookies(&'static [&'static str]),
    /// Any argument that is a long, generated word.
    Token,
}

/// Each by the start of its name.
pub(super) const PROGRAMS: [(&str, &[Place]); 27] = {
    use Place::{After, Apart, Cookies, Following, Joined, Token, WithUser};
    [
        ("mysql", &[Joined("-p"), Following(&["password"], 1)]),
        ("mariadb", &[Joined("-p")]),
        (
            "curl",
            &[WithUser(&["-u", "--user", "-U", "--proxy-user"], ':'), Cookies(&["-b", "--cookie"])],
        ),
        ("http ", &[WithUser(&["-a", "--auth"], ':')]),
        ("sshpass", &[After(&["-p"])]),
        ("login ", &[After(&["-p"]), Token]),
        ("redis-cli", &[After(&["-a"]), Following(&["AUTH", "auth"], 1)]),
        ("valkey-cli", &[After(&["-a"])]),
        ("mongo", &[After(&["-p"])]),
        ("cqlsh", &[After(&["-p"])]),
        ("cypher-shell", &[After(&["-p"])]),
        ("sqlcmd", &[After(&["-P"])]),
        ("bcp ", &[After(&["-P"])]),
        ("ipmitool", &[After(&["-P"])]),
        ("mosquitto_", &[After(&["-P"])]),
        ("ldap", &[After(&["-w"])]),
        ("zip ", &[After(&["-P"])]),
        ("unzip ", &[After(&["-P"])]),
        ("7z ", &[Joined("-p")]),
        ("openssl", &[Apart("-k"), WithUser(&["-pass", "-passin", "-passout", "-password"], ':')]),
        ("ssh-keygen", &[After(&["-N", "-P"])]),
        ("security ", &[After(&["-w", "-p", "-P"])]),
        ("smbclient", &[WithUser(&["-U", "--user"], '%')]),
        ("lftp", &[WithUser(&["-u"], ',')]),
        ("rabbitmqctl", &[Following(&["add_user", "change_password"], 2)]),
        (
            "htpasswd",
            &[
                Following(&["-b", "-bc", "-cb", "-bB", "-Bb", "-cbB", "-Bbc"], 3),
                Following(&["-nb", "-bn", "-nbB", "-Bbn"], 2),
            ],
        ),
        ("sqlplus", &[WithUser(&[], '/')]),
    ]
};

/// The passwords in the command that starts with the program at `cue`.
pub(super) fn in_command(
    text: &str,
    cue: Range<usize>,
    places: &[Place],
    found: &mut Vec<Range<usize>>,
) {
    if !starts_word(text, cue.start) {
        return;
    }
    let name_end = super::syntax::run(text, cue.start, 32, in_key).end;
    let words = words_from(text, name_end);
    for place in places {
        for (nth, word) in words.iter().enumerate() {
            let value = |options: &[&str]| {
                let option = options
                    .iter()
                    .filter(|option| text[word.clone()].starts_with(**option))
                    .max_by_key(|name| name.len())?;
                match &text[word.start + option.len()..word.end] {
                    "" => words
                        .get(nth + 1)
                        .cloned()
                        .filter(|next| !text[next.clone()].starts_with('-')),
                    rest if rest.starts_with('=') => Some(word.start + option.len() + 1..word.end),
                    _ => (option.len() == 2).then(|| word.start + 2..word.end),
                }
            };
            let secret = match *place {
                Place::After(options) => value(options).filter(|it| !is_port(&text[it.clone()])),
                Place::Apart(option) if &text[word.clone()] == option => value(&[option]),
                Place::Joined(option) if text[word.clone()].starts_with(option) => {
                    Some(shell_word(text, word.start + option.len()).0)
                        .filter(|span| !is_port(&text[span.clone()]))
                }
                Place::WithUser([], '/') => after_user(text, word.clone(), '/').map(|span| {
                    span.start..text[span.clone()].rfind('@').map_or(span.end, |at| span.start + at)
                }),
                Place::WithUser(options, joint) => {
                    value(options).and_then(|span| after_user(text, span, joint))
                }
                Place::Following(verbs, distance) if verbs.contains(&&text[word.clone()]) => {
                    words.get(nth + distance).cloned().filter(|span| {
                        nth + distance + 1 == words.len()
                            && (distance > 1 || is_password_like(&text[span.clone()]))
                    })
                }
                Place::Cookies(options) => {
                    value(options).inspect(|span| web::cookie_values(text, span.start, found));
                    None
                }
                Place::Token if nth == 0 && word.len() >= 24 => Some(word.clone()).filter(|it| {
                    text[it.clone()].bytes().all(in_identifier) && is_generated(&text[it.clone()])
                }),
                Place::Apart(_) | Place::Joined(_) | Place::Following(..) | Place::Token => None,
            };
            found.extend(secret.filter(|secret| is_literal(&text[secret.clone()])));
            // What follows is the command that `sshpass` runs, whose `-p` is a port.
            if &text[cue.clone()] == "sshpass" && text[word.clone()].starts_with("-p") {
                return;
            }
        }
    }
}

/// A command's words up to its end, across continued lines.
fn words_from(text: &str, mut at: usize) -> Vec<Range<usize>> {
    let (limit, mut words) = (at + 2 * LOOK_AHEAD, Vec::new());
    while at < limit {
        let mut start = skip_spaces(text, at);
        while ["\\\n", "\\\r\n"].iter().any(|ending| text[start..].starts_with(ending)) {
            start = skip(text, start + 1, b"\r\n \t");
        }
        let (word, end) = shell_word(text, start);
        let is_joined = start == at && words.is_empty();
        if end == start || is_joined || text[start..].starts_with(['|', '&', '>', '#']) {
            break;
        }
        // In `-p'…'` the string is a part of the word before it.
        words.extend(
            (start > at
                || text[..at].ends_with('=')
                || words.last().is_some_and(|word: &Range<usize>| word.len() == 2))
            .then_some(word),
        );
        at = end;
    }
    words
}

/// The password in `user:password`. A key may be sent as the user, with none.
fn after_user(text: &str, value: Range<usize>, joint: char) -> Found {
    let (user, password) = text[value.clone()].split_once(joint)?;
    match user {
        "env" | "file" | "fd" => None,
        _ if password.is_empty() => is_password_like(user).then(|| value.start..value.end - 1),
        _ if user.starts_with("user") && password.starts_with("pass") && is_words(password) => None,
        _ => Some(value.end - password.len()..value.end),
    }
}

/// `docker run --name mysql -p 3306:3306` publishes a port.
fn is_port(value: &str) -> bool {
    value.contains(':') && value.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte))
}

fn is_literal(value: &str) -> bool {
    !is_placeholder(value) && !is_location(value) && !value.eq_ignore_ascii_case("password")
}

/// `echo PASSWORD | sudo -S`, and the like.
pub(super) fn piped_in(text: &str, cue: Range<usize>) -> Found {
    let line = line_before(text, cue.start);
    let feed = &line[..line.rfind('|')?];
    let echo =
        ["echo ", "printf "].iter().filter_map(|it| Some(feed.rfind(it)? + it.len())).max()?;
    let start = cue.start - line.len();
    let word = words_from(text, start + echo - 1).pop()?;
    let password = if &text[cue] == "chpasswd" { after_user(text, word, ':')? } else { word };
    is_literal(&text[password.clone()]).then_some(password)
}

/// All that feeds a text to `loom redact --text`, on its line or in a here-document.
pub(super) fn redacted_text(text: &str, cue: Range<usize>, found: &mut Vec<Range<usize>>) {
    let (line, rest) = (line_before(text, cue.start), line_after(text, cue.end));
    if !line.contains("loom") || !rest.contains("--text") {
        return;
    }
    if let Some(pipe) = line.rfind('|') {
        let feed = ["echo ", "printf "]
            .iter()
            .filter_map(|program| Some(line[..pipe].find(program)? + program.len()))
            .min();
        let start = cue.start - line.len();
        found.extend(feed.map(|feed| start + feed..start + line[..pipe].trim_end().len()));
    }
    if let Some(at) = rest.find("<<<") {
        found.push(shell_word(text, skip_spaces(text, cue.end + at + 3)).0);
    }
}

/// `IDENTIFIED BY 'password'`, with any plug-in named between.
pub(super) fn identified_by(text: &str, cue: Range<usize>) -> Found {
    let clause = line_after(text, cue.end).to_ascii_lowercase();
    let by = clause.find("by ").filter(|at| *at == 0 || clause.starts_with("with "))?;
    let (value, _) = shell_word(text, cue.end + by + 3);
    let statement = line_before(text, cue.start).to_ascii_lowercase();
    let is_sql = text[cue].starts_with("IDENT")
        || ["create user", "alter user", "grant "].iter().any(|start| statement.contains(start));
    (is_sql && is_literal(&text[value.clone()])).then_some(value)
}

/// The text that `ConvertTo-SecureString` is given.
pub(super) fn secure_string(text: &str, cue: Range<usize>) -> Found {
    let mut words = words_from(text, cue.end).into_iter();
    let value = words.find(|word| !text[word.clone()].starts_with('-'))?;
    (text[..value.start].ends_with(['"', '\'']) && is_literal(&text[value.clone()]))
        .then_some(value)
}

/// Calls that take a password after other strings, each by the end of its name.
pub(super) const CALLS: [&str; 13] = [
    "auth=(",
    "auth = (",
    "auth(",
    "authentication(",
    "authenticate(",
    "login(",
    "credential(",
    "credentials(",
    "getconnection(",
    "connect(",
    "mysqli(",
    "pdo(",
    "jwt.",
];

/// The password among the arguments of such a call, as in `login("ann", "…")`.
pub(super) fn in_call(text: &str, cue: Range<usize>) -> Found {
    let is_signing = text[cue.clone()].ends_with('.');
    let takes_two = is_signing
        || ["auth", "login"]
            .iter()
            .any(|word| text[cue.clone()].to_ascii_lowercase().starts_with(word));
    let mut at = if is_signing {
        cue.end + after(text, cue.end).find('(').filter(|offset| *offset <= 6)? + 1
    } else {
        cue.end
    };
    let (limit, mut depth, mut nth, mut last) = (text.len().min(at + LOOK_AHEAD), 0, 0, None);
    while at < limit {
        let byte = text.as_bytes()[at];
        if let Some(string) = b"\"'".contains(&byte).then(|| quoted(text, at)).flatten() {
            let value = &text[string.contents.clone()];
            let is_positional = depth == 0 && nth > 0 && text[..at].trim_end().ends_with(',');
            let is_email = value
                .rsplit_once('@')
                .is_some_and(|(_, host)| host.contains('.') && is_words(host));
            let is_address = is_email || value.contains(['=', '/', ':']);
            let looks_it = (is_password_like(value) && !is_address)
                || (takes_two
                    && nth == 1
                    && !value.contains(' ')
                    && !text[..cue.start].ends_with('_'));
            let is_token = takes_two
                && !is_signing
                && value.len() >= 40
                && value.bytes().all(in_key)
                && is_generated(value);
            if (is_token || is_positional && looks_it)
                && is_literal(value)
                && !value.starts_with(['-', ':'])
            {
                last = Some(string.contents);
            }
            at = string.end;
            continue;
        }
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth == 0 => return last,
            b')' | b']' | b'}' => depth -= 1,
            b',' if depth == 0 => nth += 1,
            _ => {}
        }
        at += 1;
    }
    None
}

/// What a browser's test types into a password's field, whose name ends at `name_end`.
pub(super) fn filled(text: &str, name: &Name, name_end: usize) -> Found {
    const VERBS: [&str; 6] =
        [".fill(", ".type(", ".send_keys(", ".sendKeys(", ".setValue(", ", with: "];
    let at = skip(text, name_end, b"\"'])/i");
    let verb = VERBS.iter().find(|verb| at > name_end && text[at..].starts_with(**verb))?;
    let value = quoted(text, at + verb.len())?.contents;
    name.hides(&text[value.clone()]).then_some(value)
}
