//! Secrets in URLs, connection strings, headers and cookies.

use std::ops::Range;

use super::{
    syntax::{LOOK_AHEAD, in_key, in_token, line_after, line_before, run, skip, starts_word, word},
    values::{
        is_expression, is_generated, is_password_like, is_placeholder, is_upper_case, is_words,
    },
};

type Found = Option<Range<usize>>;

/// `scheme://user:password@host`, or a token in the user's place.
pub(super) fn url_password(text: &str, cue: Range<usize>) -> Found {
    let url =
        &text[run(text, cue.end, LOOK_AHEAD, |byte| byte > b' ' && !b"\"'`\\".contains(&byte))];
    // A password may hold any character, so it ends at the last `@` before the path that follows it.
    let first = url.find('@')?;
    let starts_option = |at: usize| url[run(url, at + 1, 32, in_key).end..].starts_with('=');
    let mut ends = url[first..].match_indices(['/', '?', ';', ',']).map(|(at, _)| first + at);
    let path = ends
        .find(|at| url[*at..].starts_with(['/', '?']) || starts_option(*at))
        .unwrap_or(url.len());
    let is_host = |at: usize| {
        url[at + 1..]
            .split(['/', '?', ',', ';'])
            .next()
            .is_some_and(|host| host.bytes().all(|byte| in_key(byte) || b":[]${}".contains(&byte)))
    };
    let at = url[..path].rfind('@').filter(|at| is_host(*at)).or_else(|| url.rfind('@'))?;
    let Some((user, password)) = url[..at].split_once(':') else {
        let is_token = at >= 20 && url[..at].bytes().all(in_key) && is_generated(&url[..at]);
        return is_token.then_some(cue.end..cue.end + at);
    };
    // `localhost:8080/a@b` has a port and a path, not a password.
    let before = |ends: &[char]| password.split_once(ends).map(|(port, _)| port);
    let is_port = before(&['/', '?', '#', ',', ';'])
        .is_some_and(|port| port.parse::<u16>().is_ok())
        || before(&['/']).is_some_and(|name| !name.is_empty() && is_placeholder(name));
    let start = cue.end + user.len() + 1;
    let is_user = !user.contains(['/', '?', ';']) && !user.starts_with('[') || user == super::MASK;
    let is_syntax = ["password", "pass", "passwd", "pwd"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(password))
        && (user.starts_with("user") || is_upper_case(password));
    (is_user && !is_port && !is_syntax && !is_placeholder(password))
        .then_some(start..start + password.len())
}

/// `user:password@tcp(host)` for Go's `mysql` driver.
pub(super) fn go_dsn(text: &str, cue: Range<usize>) -> Found {
    let credentials = line_before(text, cue.start).rsplit([' ', '"', '\'', '`', '=']).next()?;
    let (_, password) = credentials.split_once(':')?;
    (!is_placeholder(password)).then(|| cue.start - password.len()..cue.start)
}

/// The path of a webhook or a gateway, which is all that it takes to call it.
pub(super) fn webhook(text: &str, cue: Range<usize>) -> Found {
    let path = word(text, cue.end, usize::MAX, |byte| in_token(byte) || byte == b'@');
    (path.len() >= 30 && !is_placeholder(&text[path.clone()])).then_some(path)
}

/// What signs a URL, or stands for a key in one.
pub(super) fn query_signature(text: &str, cue: Range<usize>) -> Found {
    let name = line_before(text, cue.start)
        .trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '-');
    let value = run(text, cue.end, LOOK_AHEAD, |byte| in_token(byte) || byte == b'%');
    (name.ends_with(['?', '&']) && value.len() >= 16 && is_generated(&text[value.clone()]))
        .then_some(value)
}

/// The credentials of an `Authorization` header, in any scheme.
pub(super) fn authorization(text: &str, cue: Range<usize>) -> Found {
    let first = skip(text, cue.end, b"\\\"'`]:=,> \t");
    let scheme = run(text, first, 16, |byte| byte.is_ascii_alphabetic() || byte == b'-');
    let start =
        if text[scheme.end..].starts_with(' ') { skip(text, scheme.end, b" ") } else { first };
    let in_credentials = |byte| in_token(byte) || b":|!@#$%*".contains(&byte);
    let token = &text[word(text, start, LOOK_AHEAD, in_credentials)];
    let is_header = text[cue.end..first].contains([':', '=', ',', '"']);
    let is_basic = text[scheme].eq_ignore_ascii_case("basic")
        && token.len().is_multiple_of(4)
        && token.chars().skip(1).any(char::is_uppercase)
        && !token.contains(['_', '.']);
    let is_credential = is_basic
        || (is_generated(token) && (start > first || starts_word(text, cue.start)))
        || (start > first && is_password_like(token));
    (is_header
        && is_credential
        && token.len() >= 6
        && !is_placeholder(token)
        && !(start == first && is_expression(token, true))
        && !token.contains("://"))
    .then(|| word(text, start, usize::MAX, in_credentials))
}

pub(super) fn bearer(text: &str, cue: Range<usize>) -> Found {
    let token = &text[word(text, cue.end, LOOK_AHEAD, in_token)];
    (token.len() >= 12 && is_generated(token) && !is_placeholder(token))
        .then(|| word(text, cue.end, usize::MAX, in_token))
}

/// The values of a `Cookie` or `Set-Cookie` header, but for plain preferences.
pub(super) fn cookies(text: &str, cue: Range<usize>, found: &mut Vec<Range<usize>>) {
    let start = skip(text, cue.end, b"\\\"']:=, ");
    if start > cue.end + 1 {
        cookie_values(text, start, found);
    }
}

pub(super) fn cookie_values(text: &str, mut at: usize, found: &mut Vec<Range<usize>>) {
    const ATTRIBUTES: [&str; 5] = ["domain", "expires", "max-age", "path", "samesite"];
    const SESSIONS: [&str; 5] = ["auth", "remember", "sess", "sid", "token"];
    let line_end = at + line_after(text, at).len();
    while at < line_end {
        let name = run(text, at, 64, in_key);
        if name.is_empty() || !text[name.end..].starts_with('=') {
            return;
        }
        let span = run(text, name.end + 1, 8 * LOOK_AHEAD, |byte| {
            byte > b' ' && !b";\"'`\\,".contains(&byte)
        });
        let (name, value) = (text[name].to_ascii_lowercase(), &text[span.clone()]);
        let is_session =
            SESSIONS.iter().any(|sign| name.contains(sign)) && value.len() >= 6 && !is_words(value);
        let is_secret = is_session || (value.len() >= 16 && is_generated(value));
        at = skip(text, span.end, b"; ");
        if is_secret
            && !ATTRIBUTES.contains(&&*name)
            && !is_placeholder(value)
            && !is_expression(value, false)
        {
            found.push(span);
        }
    }
}
