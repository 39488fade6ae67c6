//! Which names mean a secret, and how much a value must look like one under each.

use super::values::{
    is_composed, is_generated, is_location, is_password_like, is_placeholder, is_upper_case,
    is_words,
};

/// Every name that [`Name::read`] knows has one of these in it.
pub(super) const STEMS: [&str; 14] = [
    "pass",
    "pw",
    "psw",
    "pepper",
    "secret",
    "token",
    "key",
    "cred",
    "auth",
    "salt",
    "psk",
    "_pat",
    "sessid",
    "jsessionid",
];

/// Words that may follow the telling one, as in `DB_PASSWORD_PROD`.
#[rustfmt::skip]
const SUFFIXES: [&str; 27] = [
    "b", "base", "confirm", "confirmation", "current", "data", "default", "dev", "development", "hex",
    "live", "local", "new", "old", "plain", "plaintext", "primary", "prod", "production", "raw",
    "secondary", "staging", "str", "string", "test", "v", "value",
];
/// What makes a `key` a secret one.
#[rustfmt::skip]
const KEY_KINDS: [&str; 26] = [
    "access", "account", "admin", "aes", "api", "app", "application", "auth", "client", "consumer",
    "crypto", "decryption", "deploy", "enc", "encrypt", "encryption", "hmac", "jwt", "licence",
    "license", "master", "private", "secret", "shared", "signing", "subscription",
];
/// What makes a `token` a secret one.
const TOKEN_KINDS: [&str; 14] = [
    "access", "admin", "api", "auth", "bearer", "bot", "github", "gitlab", "npm", "oauth",
    "private", "refresh", "secret", "slack",
];
/// What makes `pass` or `pw` a password.
#[rustfmt::skip]
const ACCOUNTS: [&str; 25] = [
    "admin", "auth", "bind", "database", "db", "email", "ftp", "key", "ldap", "login", "mail", "mongo",
    "mqtt", "mysql", "pg", "postgres", "rabbitmq", "redis", "require", "root", "smtp", "sql", "ssh",
    "store", "user",
];
/// What makes a key, a token or a secret none.
#[rustfmt::skip]
const HARMLESS: [&str; 27] = [
    "cache", "cancel", "continuation", "cursor", "existing", "foreign", "host", "idempotency", "kms",
    "next", "object", "page", "pagination", "partition", "primary", "pub", "public", "publishable",
    "pull", "resume", "row", "s", "site", "sort", "storage", "sync", "tls",
];
/// First words of names for flags, actions and messages that are only about a secret.
#[rustfmt::skip]
const ABOUT: [&str; 38] = [
    "allow", "ask", "bad", "can", "change", "check", "create", "delete", "enable", "enter", "err",
    "error", "forgot", "generate", "get", "has", "hide", "incorrect", "invalid", "is", "label",
    "missing", "msg", "need", "no", "prompt", "remember", "remove", "reset", "save", "show", "skip",
    "update", "use", "validate", "verify", "with", "wrong",
];

/// How surely a name means a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// As `key`: only a long, generated value is one.
    Low,
    /// As `token`: a shorter generated value is one too.
    Some,
    /// As `pass`: so is anything that looks like a password.
    Likely,
    /// As `password` and `api_key`: every literal value is one.
    Sure,
}

/// A name that may mean a secret.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub(super) text: &'a str,
    pub(super) certainty: Certainty,
    /// Its telling word, such as `password`.
    pub(super) stem: &'static str,
}

impl<'a> Name<'a> {
    pub(super) fn read(text: &'a str) -> Option<Self> {
        const ENDINGS: [&str; 18] = [
            "password",
            "passwd",
            "passphrase",
            "passcode",
            "secret",
            "token",
            "key",
            "pass",
            "pwd",
            "pw",
            "psw",
            "psk",
            "credentials",
            "credential",
            "creds",
            "auth",
            "sessid",
            "jsessionid",
        ];
        let spelt = snake_case(text);
        let mut words: Vec<_> = spelt.split('_').filter(|word| !word.is_empty()).collect();
        while words.len() > 1 && words.pop_if(|word| SUFFIXES.contains(word)).is_some() {}
        let last = words.pop()?;
        let whole = ["salt", "pepper", "pat"].into_iter().find(|word| *word == last);
        let stem = ENDINGS.into_iter().find(|ending| last.ends_with(ending)).or(whole)?;
        // `apikey` and `PGPASSWORD` are two words.
        let glued = Some(&last[..last.len() - stem.len()]).filter(|start| !start.is_empty());
        let kind = glued.or(words.last().copied()).unwrap_or_default();
        let is_variable = is_upper_case(text) && !kind.is_empty();
        let certainty = match stem {
            "pass" if kind == "ask" => return None,
            "secret" | "token" | "key" if HARMLESS.contains(&kind) => return None,
            // An assembly's `publicKeyToken`, and git's name for a public key's id.
            "token" | "key" if words.ends_with(&["public", "key"]) || last == "signingkey" => {
                return None;
            }
            "password" | "passwd" | "passphrase" | "passcode" | "secret" | "psk" => Certainty::Sure,
            "key" if KEY_KINDS.contains(&kind) => Certainty::Sure,
            "token" if TOKEN_KINDS.contains(&kind) => Certainty::Sure,
            "pass" | "pwd" | "pw" | "psw" if ACCOUNTS.contains(&kind) => Certainty::Sure,
            "auth" if kind == "master" => Certainty::Sure,
            "sessid" | "jsessionid" => Certainty::Some,
            _ if glued.is_some() && !is_variable => return None,
            "pass" | "pwd" | "pw" | "psw" | "credentials" | "credential" | "creds" => {
                Certainty::Likely
            }
            "token" | "auth" if is_variable => Certainty::Likely,
            "token" | "auth" | "pat" => Certainty::Some,
            "key" | "salt" | "pepper" if is_variable => Certainty::Some,
            _ => Certainty::Low,
        };
        let is_about = words.first().is_some_and(|first| ABOUT.contains(first));
        let certainty = if is_about { certainty.min(Certainty::Some) } else { certainty };
        Some(Self { text, certainty, stem })
    }

    /// The name as an environment variable or a flag, where `X_PASS` and `X_TOKEN` have one meaning.
    pub(super) fn as_setting(self) -> Self {
        let is_sure = self.certainty == Certainty::Likely && self.text.len() > self.stem.len();
        Self { certainty: if is_sure { Certainty::Sure } else { self.certainty }, ..self }
    }

    /// The name where any word might follow it, as in a sentence.
    pub(super) fn in_doubt(self) -> Self {
        Self { certainty: self.certainty.min(Certainty::Likely), ..self }
    }

    /// Whether a value that is known to be a literal is a secret under this name.
    pub(super) fn hides(&self, value: &str) -> bool {
        let is_version = value
            .trim_start_matches(['^', '~', '>', '=', 'v', ' '])
            .split('.')
            .take(3)
            .filter(|part| part.starts_with(|c: char| c.is_ascii_digit()) && part.len() <= 3)
            .count()
            == 3;
        let is_hash = value.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-x".contains(&byte));
        let is_token = || is_generated(value) && value.bytes().all(super::syntax::in_token);
        let fits = match self.certainty {
            Certainty::Low if is_composed(value) => true,
            Certainty::Low => value.len() >= 20 && is_token() && (!is_hash || self.text.len() > 4),
            Certainty::Some => value.len() >= 10 && is_generated(value) && !value.starts_with("0x"),
            Certainty::Likely => is_password_like(value),
            Certainty::Sure if value.contains(char::is_whitespace) => self.is_passphrase(value),
            // A label in another language is no more a secret than `"password": "Password"`.
            Certainty::Sure => {
                !self.is_repeated_by(value) && (value.is_ascii() || is_password_like(value))
            }
        };
        fits && !is_version && !is_placeholder(value) && !is_location(value)
    }

    /// Whether a value only says the name again, as a constant for a field or a header does.
    pub(super) fn is_repeated_by(&self, value: &str) -> bool {
        let letters = |text: &str| snake_case(text).replace('_', "");
        let (name, said) = (letters(self.text), letters(value));
        let has_several_words = said.len() > self.stem.len() || is_upper_case(value);
        value == self.text
            || is_words(value.trim_end_matches(':'))
                && (name == said
                    // A type that is named in a string, as `_RsaPrivateKey`.
                    || (value.starts_with('_') && said.ends_with(&name))
                    || (has_several_words && name.ends_with(&said))
                    || (["x-", "X-", "--"].iter().any(|start| value.starts_with(start))
                        && said.ends_with(self.stem)))
    }

    /// Tells `correct horse battery staple` from a label or a message.
    fn is_passphrase(&self, value: &str) -> bool {
        const PROSE: [&str; 22] = [
            "a", "an", "and", "be", "de", "for", "from", "if", "in", "invalid", "is", "must", "no",
            "not", "of", "or", "required", "string", "the", "this", "to", "with",
        ];
        let is_plain = |word: &str| {
            word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
                && word.len() > 1
                && !PROSE.contains(&word)
                && !word.contains(self.stem)
        };
        let is_key = value.starts_with("-----BEGIN");
        !is_key && value.split(' ').all(is_plain)
    }
}

/// A name's words in small letters, with `_` between them and in place of digits.
fn snake_case(name: &str) -> String {
    let bytes = name.as_bytes();
    let mut spelt = String::with_capacity(name.len() + 4);
    for (at, byte) in bytes.iter().enumerate() {
        let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        if byte.is_ascii_uppercase() && at > 0 && (is_lower(at - 1) || is_lower(at + 1)) {
            spelt.push('_');
        }
        spelt.push(if byte.is_ascii_alphabetic() { byte.to_ascii_lowercase().into() } else { '_' });
    }
    spelt
}
