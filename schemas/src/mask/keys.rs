//! Keys that are known by their shape alone.

use std::{
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use regex::bytes::{Regex, RegexBuilder};

use super::{
    syntax::{LOOK_AHEAD, in_key, in_token, run, starts_word, word},
    values::is_generated,
};

type Found = Option<Range<usize>>;

/// Prefixes of keys that Gitleaks lacks, or whose length their providers often change, each with the
/// fewest characters that follow it.
#[rustfmt::skip]
pub(super) const PREFIXES: [(&str, usize); 47] = [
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
    ("dckr_pat_", 20), ("sb_secret_", 20), ("ATATT3", 40),
];

/// One of Gitleaks' rules, for one of the prefixes that its keys have.
pub(super) struct Rule {
    pub(super) prefix: &'static str,
    regex: &'static str,
    bytes_min: usize,
}

pub(super) const GITLEAKS: &[Rule] = include!(concat!(env!("OUT_DIR"), "/gitleaks.rs"));

/// A key with this one of [`PREFIXES`].
pub(super) fn prefixed(text: &str, start: usize, (prefix, fewest): (&str, usize)) -> Found {
    if !text[start..].starts_with(prefix) || !starts_word(text, start) {
        return None;
    }
    let rest = start + prefix.len();
    let body = &text[word(text, rest, 4 * LOOK_AHEAD, in_key)];
    let longest_part = body.split(['_', '-', '.']).map(str::len).max().unwrap_or(0);
    let fits = match prefix {
        "AKIA" | "ASIA" => {
            let key = run(text, rest, 17, |byte| byte.is_ascii_alphanumeric());
            let is_key = key.len() == 16 && !text[key.clone()].contains(char::is_lowercase);
            return is_key.then_some(start..key.end);
        }
        // A JSON web token, as against any other JSON in base64.
        "eyJ" => body.contains(".eyJ") || body.matches('.').count() >= 2,
        // These prefixes also start many names in code.
        "hf_" | "npm_" | "sm_" | "loom_" | "r8_" => longest_part >= 24,
        "sk-" | "xai-" | "SG." => is_generated(body) || longest_part >= 40,
        _ => is_generated(body) || longest_part >= 16 || body.len() >= 48,
    };
    (fits && body.len() >= fewest && !is_blanked(body))
        .then(|| start..word(text, rest, usize::MAX, in_key).end)
}

/// A key that this one of [`GITLEAKS`] matches. A rule is compiled when something may first match it.
pub(super) fn by_rule(text: &str, start: usize, nth: usize) -> Found {
    static COMPILED: LazyLock<Vec<OnceLock<Regex>>> =
        LazyLock::new(|| GITLEAKS.iter().map(|_| OnceLock::new()).collect());
    let Rule { regex, bytes_min, .. } = GITLEAKS[nth];
    let token = &text[word(text, start, 4 * LOOK_AHEAD, in_token)];
    if token.len() < bytes_min || !starts_word(text, start) || !is_generated(token) {
        return None;
    }
    let compile = || RegexBuilder::new(&format!("^(?:{regex})")).unicode(false).build();
    let regex = COMPILED[nth].get_or_init(|| compile().expect("the build has parsed it"));
    let end = start + regex.find(token.as_bytes())?.end();
    (!is_blanked(token)).then(|| start..word(text, end, usize::MAX, in_key).end)
}

/// Documents show a key's shape with `x` for each character.
fn is_blanked(key: &str) -> bool {
    key.contains("xxxxxxxx") || key.contains("XXXXXXXX")
}

/// A Telegram bot's token, whose `:AA` stands at `cue`.
pub(super) fn telegram(text: &str, cue: Range<usize>) -> Found {
    let digits =
        text.as_bytes()[..cue.start].iter().rev().take(12).take_while(|byte| byte.is_ascii_digit());
    let (digits, key) = (digits.count(), word(text, cue.start + 1, 64, in_key));
    (digits >= 8 && key.len() >= 30 && is_generated(&text[key.clone()]))
        .then_some(cue.start - digits..key.end)
}

/// A private key in PEM. Its lines may be numbered, quoted or escaped, and its end cut off.
pub(super) fn private_key(text: &str, cue: Range<usize>) -> Found {
    /// Between two lines of a key there is at most a gutter, or the headers of an encrypted one.
    const GAP_BYTES: usize = 160;
    let window = text.floor_char_boundary(cue.start.saturating_sub(32));
    let start = window + text[window..cue.start].rfind("-----BEGIN ")?;
    let mut end = cue.end + text[run(text, cue.end, 12, |byte| byte.is_ascii())].find("-----")? + 5;
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let (mut at, mut has_key) = (end, false);
    while at < text.len() && at - end < GAP_BYTES {
        if text.as_bytes()[at..].starts_with(b"-----END ") {
            let close = text[at + 5..].find("-----").filter(|close| *close < 64);
            return has_key.then(|| start..close.map_or(end, |close| at + close + 10));
        }
        let line = run(text, text.ceil_char_boundary(at), usize::MAX, is_base64);
        // Code that handles keys has long names, and a key's own lines are longer or random.
        let is_key = line.len() >= 40 || (line.len() >= 20 && is_generated(&text[line.clone()]));
        if is_key || (has_key && line.end == text.len()) {
            (end, has_key) = (line.end, true);
        }
        at = line.end.max(at + 1);
    }
    has_key.then_some(start..end)
}
