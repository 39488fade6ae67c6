//! Finds well-known credentials in text, and replaces them.
//!
//! A credential is known by its shape or by what stands before it, never by looking random alone:
//! ids, hashes and code look random too. Masking twice changes nothing more.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

/// What stands in for a credential.
pub const MASK: &str = "[masked]";

/// Providers' prefixes, each with the fewest characters that follow it in a real key.
#[rustfmt::skip]
const KEYS: [(&str, usize); 44] = [
    ("sk-", 20), ("sk_live_", 16), ("sk_test_", 16), ("rk_live_", 16),
    ("rk_test_", 16), ("whsec_", 20), ("ghp_", 30), ("gho_", 30),
    ("ghu_", 30), ("ghs_", 30), ("ghr_", 30), ("github_pat_", 30),
    ("glpat-", 20), ("xoxb-", 20), ("xoxp-", 20), ("xoxa-", 20),
    ("xoxr-", 20), ("xoxs-", 20), ("xapp-", 20), ("AKIA", 16),
    ("ASIA", 16), ("AIza", 30), ("ya29.", 20), ("GOCSPX-", 20),
    ("SG.", 40), ("hf_", 30), ("npm_", 30), ("pypi-Ag", 30),
    ("gsk_", 30), ("xai-", 30), ("pplx-", 30), ("r8_", 30),
    ("nvapi-", 30), ("dop_v1_", 30), ("hvs.", 24), ("tskey-", 20),
    ("shpat_", 30), ("lin_api_", 30), ("ntn_", 30), ("sbp_", 30),
    ("sm_", 40), ("AGE-SECRET-KEY-1", 30), ("loom_", 40), ("eyJ", 30),
];

/// Words after which a credential may stand, in any letter case.
const CUES: [(&str, Finder); 12] = [
    ("private key", private_key),
    ("://", url_password),
    ("hooks.slack.com/services/", webhook),
    ("authorization", authorization),
    ("bearer ", bearer),
    ("api_key", assigned),
    ("api-key", assigned),
    ("apikey", assigned),
    ("secret", assigned),
    ("token", assigned),
    ("password", assigned),
    ("passwd", assigned),
];

/// Given a text and where a cue stands in it, finds the credential that the cue announces.
type Finder = fn(&str, Range<usize>) -> Option<Range<usize>>;

/// The quicker automaton takes longer to build than a hook takes to run, so it waits for this much text.
const BYTES_BEFORE_DFA: usize = 1 << 20;

/// Finds the prefixes and the cues. `bytes` is how much text it is wanted for.
fn signs(bytes: usize) -> &'static AhoCorasick {
    fn build(kind: AhoCorasickKind) -> AhoCorasick {
        let signs = KEYS.iter().map(|(prefix, _)| *prefix).chain(CUES.iter().map(|(cue, _)| *cue));
        AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(kind))
            .build(signs)
            .expect("the patterns are few and short")
    }
    static NFA: LazyLock<AhoCorasick> = LazyLock::new(|| build(AhoCorasickKind::ContiguousNFA));
    static DFA: LazyLock<AhoCorasick> = LazyLock::new(|| build(AhoCorasickKind::DFA));
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    if SEEN.load(Relaxed) >= BYTES_BEFORE_DFA {
        return &DFA;
    }
    SEEN.fetch_add(bytes, Relaxed);
    &NFA
}

/// `text` with each credential replaced by [`MASK`], and how many there were.
pub fn mask(text: &str) -> (Cow<'_, str>, u64) {
    // One credential can stand between another and its cue, as a key does when it is a URL's user.
    const PASSES: usize = 8;
    let (mut masked, mut count) = mask_once(text);
    for _ in (1..PASSES).take_while(move |_| count > 0) {
        let (Cow::Owned(again), more) = mask_once(&masked) else { break };
        (masked, count) = (again.into(), count + more);
    }
    (masked, count)
}

fn mask_once(text: &str) -> (Cow<'_, str>, u64) {
    let (mut masked, mut count) = (String::new(), 0);
    let (signs, mut copied, mut at) = (signs(text.len()), 0, 0);
    while let Some(sign) = signs.find(aho_corasick::Input::new(text).range(at..)) {
        let found = match sign.pattern().as_usize().checked_sub(KEYS.len()) {
            None => provider_key(text, sign.start(), KEYS[sign.pattern().as_usize()]),
            Some(cue) => CUES[cue].1(text, sign.range()),
        };
        at = sign.start() + 1;
        if let Some(secret) = found.filter(|secret| secret.start >= copied) {
            masked.extend([&text[copied..secret.start], MASK]);
            (copied, at, count) = (secret.end, secret.end.max(at), count + 1);
        }
    }
    (if count == 0 { text.into() } else { (masked + &text[copied..]).into() }, count)
}

/// The same for the value of a field, whose name may be what gives it away.
pub(crate) fn mask_field<'a>(name: &str, value: &'a str) -> (Cow<'a, str>, u64) {
    let (masked, count) = mask(value);
    if count > 0 || name.len() > 64 || !signs(name.len()).is_match(name) {
        return (masked, count);
    }
    let lead = format!("{name}\":\"");
    let assignment = format!("{lead}{value}\"");
    let (assignment, count) = mask(&assignment);
    match assignment.strip_prefix(&lead).and_then(|rest| rest.strip_suffix('"')) {
        Some(value) if count > 0 => (value.to_owned().into(), count),
        _ => (masked, 0),
    }
}

/// How far a rule looks before it knows that it has a credential. It keeps masking linear.
const LOOK_AHEAD: usize = 512;

/// The run of characters that pass `is_part`, from `start`, up to `limit` bytes of it.
fn run(text: &str, start: usize, limit: usize, is_part: impl Fn(u8) -> bool) -> Range<usize> {
    let length =
        text.as_bytes()[start..].iter().take(limit).take_while(|byte| is_part(**byte)).count();
    start..text.floor_char_boundary(start + length)
}

/// The same, less the full stop that ends a sentence.
fn word(text: &str, start: usize, limit: usize, is_part: fn(u8) -> bool) -> Range<usize> {
    start..start + text[run(text, start, limit, is_part)].trim_end_matches('.').len()
}

fn in_key(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

fn in_token(byte: u8) -> bool {
    in_key(byte) || b"+/=~".contains(&byte)
}

/// Whether a word starts here, also after the escapes of stringified JSON, a URL or a terminal.
fn starts_word(text: &str, at: usize) -> bool {
    match &text.as_bytes()[..at] {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => {
            true
        }
        [before @ .., last] => {
            let mut before_numbers = before
                .iter()
                .rev()
                .take(32)
                .skip_while(|byte| byte.is_ascii_digit() || **byte == b';');
            !last.is_ascii_alphanumeric() || before_numbers.next() == Some(&b'[')
        }
    }
}

fn unbroken_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| run.len() >= 16)
}

/// Whether digits, capitals and small letters alternate more often than they do in any name.
fn is_jumbled(text: &str) -> bool {
    let changes = text.as_bytes().windows(2).filter(|pair| {
        let (a, b) = (pair[0], pair[1]);
        let starts_word = a.is_ascii_lowercase() && b.is_ascii_uppercase();
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (starts_word || a.is_ascii_digit() != b.is_ascii_digit())
    });
    changes.count() * 6 > text.len()
}

/// Enough, after a prefix or a word that announces a credential.
fn looks_generated(text: &str) -> bool {
    is_jumbled(text)
        || unbroken_runs(text).next().is_some()
        || (text.len() >= 48 && has_digit(text))
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// A name that stands for a credential, such as `$TOKEN` or `YOUR_API_KEY`.
fn is_placeholder(text: &str) -> bool {
    let is_shouted =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_variable = |name: &str| {
        name.starts_with(['{', '('])
            || name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    text.starts_with(['{', '<', '['])
        || text.bytes().all(|byte| byte == b'*')
        || text.strip_prefix('$').is_some_and(is_variable)
        || (text.contains('_') && is_shouted(text))
}

fn provider_key(text: &str, start: usize, (prefix, fewest): (&str, usize)) -> Option<Range<usize>> {
    if !text[start..].starts_with(prefix) || !starts_word(text, start) {
        return None;
    }
    let rest = start + prefix.len();
    let body = &text[word(text, rest, 4 * LOOK_AHEAD, in_key)];
    let fits = match prefix {
        "AKIA" | "ASIA" => {
            let key = run(text, rest, 17, |byte| byte.is_ascii_alphanumeric());
            let is_key = key.len() == 16 && !text[key.clone()].contains(char::is_lowercase);
            return is_key.then_some(start..key.end);
        }
        // A JSON web token, as against any other JSON in base64.
        "eyJ" => body.contains(".eyJ") || body.matches('.').count() >= 2,
        // These prefixes also start many names in code.
        "hf_" | "npm_" | "sm_" | "loom_" | "r8_" => {
            body.split(['_', '-', '.']).any(|part| part.len() >= 24)
        }
        _ => looks_generated(body),
    };
    (fits && body.len() >= fewest).then(|| start..word(text, rest, usize::MAX, in_key).end)
}

fn private_key(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    let window = text.floor_char_boundary(cue.start.saturating_sub(32));
    let start = window + text[window..cue.start].rfind("-----BEGIN ")?;
    let mut end = cue.end + text[run(text, cue.end, 12, |byte| byte.is_ascii())].find("-----")? + 5;
    // The lines may be numbered, quoted or escaped, and the end may have been cut off.
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let (mut at, mut has_key) = (end, false);
    while at < text.len() && at - end < 160 {
        if text.as_bytes()[at..].starts_with(b"-----END ") {
            let close = text[at + 5..].find("-----").filter(|close| *close < 64);
            return has_key.then(|| start..close.map_or(end, |close| at + close + 10));
        }
        let line = run(text, text.ceil_char_boundary(at), usize::MAX, is_base64);
        let is_last = has_key && line.end == text.len();
        if line.len() >= 20 || is_last {
            (end, has_key) = (line.end, true);
        }
        at = line.end.max(at + 1);
    }
    has_key.then_some(start..end)
}

fn url_password(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    let authority =
        run(text, cue.end, LOOK_AHEAD, |byte| byte > b' ' && !b"/\"'`\\<>".contains(&byte));
    let (credentials, _host) = text[authority].rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    // `localhost:8080?to=a@b` has a port and a query, not a password.
    let is_port =
        password.split_once(['?', '#', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let start = cue.end + user.len() + 1;
    (!password.is_empty()
        && !is_port
        && !is_placeholder(password)
        && !password.starts_with("%s")
        && !user.starts_with('['))
    .then_some(start..start + password.len())
}

fn webhook(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    Some(word(text, cue.end, usize::MAX, in_token)).filter(|path| path.len() >= 30)
}

/// Where a value starts, if an `=` or a `:` follows here, in any quotes and escapes.
fn value_after(text: &str, name_end: usize) -> Option<usize> {
    let skip = |at| run(text, at, 12, |byte| b" \t\"'\\".contains(&byte)).end;
    let sign = skip(name_end);
    text[sign..].starts_with(['=', ':']).then(|| skip(sign + 1))
}

fn authorization(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    let scheme = run(text, value_after(text, cue.end)?, 8, |byte| byte.is_ascii_alphabetic());
    let is_known = ["bearer", "basic", "token"]
        .iter()
        .any(|known| text[scheme.clone()].eq_ignore_ascii_case(known));
    let start = run(text, scheme.end, 4, |byte| byte == b' ').end;
    let token = word(text, start, LOOK_AHEAD, in_token);
    let is_word =
        text[token.clone()].bytes().all(|byte| byte.is_ascii_lowercase()) && token.len() < 16;
    (is_known
        && start > scheme.end
        && token.len() >= 8
        && !is_word
        && !is_placeholder(&text[token]))
    .then(|| word(text, start, usize::MAX, in_token))
}

fn bearer(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    let token = &text[word(text, cue.end, LOOK_AHEAD, in_token)];
    (token.len() >= 20 && looks_generated(token) && !is_placeholder(token))
        .then(|| word(text, cue.end, usize::MAX, in_token))
}

/// A generated value given to a name such as `api_key` or `DB_PASSWORD`.
fn assigned(text: &str, cue: Range<usize>) -> Option<Range<usize>> {
    const OTHER_TOKENS: [&str; 9] = [
        "page",
        "next",
        "cursor",
        "continuation",
        "pagination",
        "sync",
        "resume",
        "cancel",
        "idempotency",
    ];
    const SECRETS: [&str; 4] = ["", "key", "accesskey", "keybase"];
    let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let before = plain(&text[text.floor_char_boundary(cue.start.saturating_sub(14))..cue.start]);
    let after = run(text, cue.end, 16, |byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
    let is_credential = match &text[cue.clone()] {
        cue if cue.eq_ignore_ascii_case("token") => {
            after.is_empty() && !OTHER_TOKENS.iter().any(|kind| before.ends_with(kind))
        }
        cue if cue.eq_ignore_ascii_case("secret") => {
            SECRETS.contains(&plain(&text[after.clone()]).as_str())
        }
        _ => after.is_empty(),
    };
    let start = value_after(text, after.end).filter(|_| is_credential)?;
    let is_quoted = text[..start].ends_with(['"', '\'']);
    let in_value: fn(u8) -> bool = if is_quoted {
        |byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte)
    } else {
        |byte| byte.is_ascii_graphic() && !b"\"'\\`,;&)}]<>".contains(&byte)
    };
    let value = &text[word(text, start, LOOK_AHEAD, in_value)];
    let is_code =
        is_placeholder(value) || value.contains(MASK) || (!is_quoted && value.contains(['(', '[']));
    // A long name in code has capitals between its small letters. Hexadecimal and the like have one case.
    let is_one_case = |run: &str| {
        has_digit(run) && !(run.contains(char::is_lowercase) && run.contains(char::is_uppercase))
    };
    let is_generated = is_jumbled(value) || unbroken_runs(value).any(is_one_case);
    (value.len() >= 16 && has_digit(value) && is_generated && !is_code)
        .then(|| word(text, start, usize::MAX, in_value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Built here, so that no scanner takes this file for a leak.
    fn random(length: usize) -> String {
        "Zq7xK2mP9vRt4Lw8".chars().cycle().take(length).collect()
    }

    #[test]
    fn credentials_go_whole_and_their_surroundings_stay() {
        let r = random;
        let pem = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n{}\n{}==\n-----END RSA PRIVATE KEY-----",
            r(64),
            r(10)
        );
        for (before, secret, after) in [
            ("use ", format!("sk-ant-api03-{}.{}-{}", r(20), r(9), r(30)), "."),
            ("{\"out\":\"a\\n", format!("sk-proj-{}", r(48)), "\\n\"}"),
            ("\u{1b}[32m", format!("ghp_{}", "a".repeat(36)), "\u{1b}[0m"),
            ("https://", format!("github_pat_{}_{}", r(22), r(59)), "@example.com"),
            ("id=", format!("AKIA{}", r(16).to_uppercase()), "&x"),
            ("", format!("SG.{}.{}", r(22), r(43)), ""),
            ("jwt ", format!("eyJ{}.eyJ{}.{}", r(17), r(40), r(43)), " ok"),
            ("curl -H 'authorization: Bearer ", "abc.def-123".into(), "' x"),
            ("{\\\"Authorization\\\": \\\"Basic ", "dXNlcjpwYXNz".into(), "\\\"}"),
            ("sent bearer ", r(32), ", twice"),
            ("postgres://app:", "p@ss#wörd".into(), "@db:5432/main"),
            ("redis://:", "hunter2".into(), "@cache"),
            ("export AWS_SECRET_ACCESS_KEY=", format!("{}/{}", r(13), r(26)), "\n"),
            ("CI_TOKEN: \"", r(24), "\""),
            ("\u{1b}[01;31m\u{1b}[K", format!("sk-proj-{}", r(40)), "\u{1b}[m"),
            ("\u{1b}[38;5;208m", format!("ghp_{}", r(36)), ""),
            ("DB_PASSWORD=", format!("{}#Tail9!more", r(20)), " next"),
            ("password: '", format!("{}!,{}", r(5), r(15)), "'"),
            ("AWS_SECRET_ACCESS_KEY=", format!("/{}", r(39)), ""),
            ("?vault_token=", "0123456789abcdef0123".into(), "&page=2"),
            ("postgres://app:", format!("$ab,{}", r(8)), "@db/x"),
            ("key:\n", pem.clone(), "\ndone"),
            ("\"", pem.replace('\n', "\\n"), "\""),
            ("1→", pem.replace('\n', "\n    2→"), ""),
            ("cut off: ", pem[..100].into(), ""),
        ] {
            assert_eq!(
                mask(&format!("{before}{secret}{after}")),
                (format!("{before}{MASK}{after}").into(), 1),
                "{secret}"
            );
        }
    }

    #[test]
    fn a_key_as_a_urls_user_goes_with_the_password() {
        assert_eq!(
            mask(&format!("https://sk-{}:x@example.com", random(30))).0,
            "https://[masked]:[masked]@example.com"
        );
    }

    #[test]
    fn ids_hashes_and_code_are_left_alone() {
        for text in [
            "3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            "toolu_01A09q90qw90lq917835lq9 task-0123456789abcdef0123456789 sk-learn-is-a-library-for-python",
            "npm_config_fetch_retry_maxtimeout_override=1 hf_hub_download_with_retries_and_backoff()",
            "Authorization: Bearer $TOKEN, Authorization: Bearer YOUR_API_KEY, a bearer authentication scheme",
            "let token = lexer.next_token2(); api_key = os.environ['KEY']; password: Option<String>",
            "apiKey: process.env.S3_API_KEY password = settings.database2.passwordValue",
            "password: base64EncodedPassword, secret: my-app-tls-cert-2024-v1-Prod",
            "api_key = self.config.openai_v1_ApiKey; git checkout sk-1234-Fix-the-login-page",
            "next_page_token: CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA, max_tokens=1234567890123456a",
            "http://localhost:8080/a@b https://example.com:443?to=a@b git@example.com:a/b ssh://git@example.com:22",
            "postgres://app:${DB_PASSWORD}@db and secret_file = /run/secrets/Db2Password_v1",
            "if line == \"-----BEGIN PRIVATE KEY-----\" { until(\"-----END PRIVATE KEY-----\") }",
        ] {
            assert_eq!(mask(text), (text.into(), 0));
        }
    }

    #[test]
    fn a_fields_name_can_give_its_value_away() {
        assert_eq!(mask_field("x-api-key", &random(600)), (MASK.into(), 1));
        assert_eq!(mask_field("Authorization", "Basic dXNlcjpwYXNz").0, format!("Basic {MASK}"));
        assert_eq!(mask_field("request_id", &random(32)).1, 0);
    }

    proptest! {
        #[test]
        fn masking_twice_changes_nothing_more(
            text in "(sk-|AKIA|eyJ|://|a:|@|Bearer |authorization: |_TOKEN=|secret|-----BEGIN |PRIVATE KEY-----|-----END |é|→|[ .\"\\\\\n]|Zq7xK2mP9vRt4Lw8Zq7x){0,24}"
        ) {
            let (once, _) = mask(&text);
            prop_assert_eq!(mask(&once), (once.clone(), 0));
        }
    }
}
