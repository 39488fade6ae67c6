//! One pass over a text, which looks for every rule's cue at once and asks that rule.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{assignments, commands, files, keys, names, prose, web};

/// What to do where a cue stands.
#[derive(Clone, Copy)]
enum Rule {
    /// It is given the text and the cue's place, and finds the secret that the cue announces.
    One(fn(&str, Range<usize>) -> Option<Range<usize>>),
    Several(fn(&str, Range<usize>, &mut Vec<Range<usize>>)),
    Prefix((&'static str, usize)),
    Gitleaks(usize),
    Program(&'static [commands::Place]),
}

const CUES: &[(&str, Rule)] = &[
    ("private key", Rule::One(keys::private_key)),
    (":aa", Rule::One(keys::telegram)),
    ("://", Rule::One(web::url_password)),
    ("@tcp(", Rule::One(web::go_dsn)),
    ("hooks.slack.com/services/", Rule::One(web::webhook)),
    ("hooks.slack.com/workflows/", Rule::One(web::webhook)),
    ("hooks.slack.com/triggers/", Rule::One(web::webhook)),
    (".com/api/webhooks/", Rule::One(web::webhook)),
    (".office.com/webhookb2/", Rule::One(web::webhook)),
    (".alchemy.com/v2/", Rule::One(web::webhook)),
    (".infura.io/v3/", Rule::One(web::webhook)),
    ("login", Rule::One(prose::login_pair)),
    ("log in", Rule::One(prose::login_pair)),
    ("sign in", Rule::One(prose::login_pair)),
    ("cred", Rule::One(prose::login_pair)),
    ("sig=", Rule::One(web::query_signature)),
    ("signature=", Rule::One(web::query_signature)),
    ("code=", Rule::One(web::query_signature)),
    ("appid=", Rule::One(web::query_signature)),
    ("authorization", Rule::One(web::authorization)),
    ("bearer ", Rule::One(web::bearer)),
    ("cookie", Rule::Several(web::cookies)),
    ("identified ", Rule::One(commands::identified_by)),
    ("convertto-securestring", Rule::One(commands::secure_string)),
    ("-stdin", Rule::One(commands::piped_in)),
    ("chpasswd", Rule::One(commands::piped_in)),
    ("sudo -s", Rule::One(commands::piped_in)),
    (" redact ", Rule::Several(commands::redacted_text)),
    ("kind: secret", Rule::Several(files::kubernetes_secret)),
];

/// Each cue in small letters, with its rules.
static RULES: LazyLock<Vec<(String, Vec<Rule>)>> = LazyLock::new(|| {
    let all = (CUES.iter().copied())
        .chain(names::STEMS.map(|stem| (stem, Rule::Several(assignments::find))))
        .chain(commands::CALLS.map(|call| (call, Rule::One(commands::in_call))))
        .chain(commands::PROGRAMS.map(|(name, places)| (name, Rule::Program(places))))
        .chain(keys::PREFIXES.map(|key| (key.0, Rule::Prefix(key))))
        .chain(keys::GITLEAKS.iter().enumerate().map(|(nth, it)| (it.prefix, Rule::Gitleaks(nth))));
    let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
    all.for_each(|(cue, rule)| rules.entry(cue.to_ascii_lowercase()).or_default().push(rule));
    rules.into_iter().collect()
});

/// Finds the cues. `bytes` is how much text it is wanted for.
fn automaton(bytes: usize) -> &'static AhoCorasick {
    /// The quicker automaton takes longer to build than a hook takes to run, so it waits for this much text.
    const BYTES_BEFORE_DFA: usize = 1 << 20;
    fn build(kind: AhoCorasickKind) -> AhoCorasick {
        AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(kind))
            .build(RULES.iter().map(|(cue, _)| cue))
            .expect("the cues are few and short")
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

/// Adds the places of the secrets in a text, in no order, and perhaps overlapping.
pub(super) fn secrets(text: &str, found: &mut Vec<Range<usize>>) {
    for cue in automaton(text.len()).find_overlapping_iter(text) {
        let place = cue.range();
        if found.last().is_some_and(|last| last.start < place.start && place.end <= last.end) {
            continue;
        }
        for rule in &RULES[cue.pattern().as_usize()].1 {
            match *rule {
                Rule::One(find) => found.extend(find(text, place.clone())),
                Rule::Several(find) => find(text, place.clone(), found),
                Rule::Prefix(key) => found.extend(keys::prefixed(text, place.start, key)),
                Rule::Gitleaks(nth) => found.extend(keys::by_rule(text, place.start, nth)),
                Rule::Program(places) => commands::in_command(text, place.clone(), places, found),
            }
        }
    }
}
