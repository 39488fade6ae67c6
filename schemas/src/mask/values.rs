//! Tells what a value is: a name or words, something generated, or a stand-in for a secret.

use super::{MASK, syntax::in_identifier};

/// Names of algorithms and encodings, whose digits do not make a word a password.
const TECHNICAL: [&str; 30] = [
    "aes", "argon", "base", "blake", "chacha", "crc", "curve", "ec", "ed", "es", "hs", "http",
    "int", "ipv", "iso", "md", "oauth", "pbkdf", "pkcs", "ps", "rfc", "rs", "rsa", "sha", "ssh",
    "tls", "uint", "utf", "uuid", "win",
];

/// Values that say that there is no secret, or of which type it is.
#[rustfmt::skip]
const KEYWORDS: [&str; 56] = [
    "any", "array", "auto", "bool", "boolean", "buffer", "bytes", "callable", "char", "default",
    "dict", "disabled", "empty", "enabled", "error", "false", "file", "float", "hidden", "inherit",
    "input", "int", "integer", "list", "missing", "n/a", "never", "nil", "no", "none",
    "null", "nullptr", "number", "object", "off", "on", "optional", "prompt", "required", "self",
    "set", "str", "string", "text", "this", "true", "tuple", "undefined", "unicode", "unknown",
    "unset", "val", "value", "varchar", "void", "yes",
];

/// Words by which an example tells its reader to put a secret there.
const INSTRUCTIONS: [&str; 14] = [
    "changeme",
    "example",
    "fixme",
    "here",
    "insert",
    "masked",
    "paste",
    "placeholder",
    "redacted",
    "removed",
    "replace",
    "sample",
    "todo",
    "your",
];

pub(super) fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Whether digits, capitals and small letters alternate more often than they do in any name.
pub(super) fn is_jumbled(text: &str) -> bool {
    let changes = text.as_bytes().windows(2).filter(|pair| {
        let (a, b) = (pair[0], pair[1]);
        let starts_word = a.is_ascii_lowercase() && b.is_ascii_uppercase();
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (starts_word || a.is_ascii_digit() != b.is_ascii_digit())
    });
    let changes = changes.count();
    // Words have about twice the vowels of random letters.
    let vowels = text.bytes().filter(|byte| b"aeiouyAEIOU".contains(byte)).count();
    let is_spoken = vowels * 7 >= text.len() * 2 && changes * 3 < text.len();
    changes >= 3 && changes * 6 > text.len() && !is_spoken
}

/// Whether no person would have thought of it.
pub(super) fn is_generated(text: &str) -> bool {
    // A long name in code has capitals between its small letters. Hexadecimal and the like have one case.
    let is_one_case = |run: &str| {
        has_digit(run.trim_end_matches(|c: char| c.is_ascii_digit()))
            && !(run.contains(char::is_lowercase) && run.contains(char::is_uppercase))
    };
    let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| run.len() >= 16);
    !text.contains(char::is_whitespace)
        && (is_jumbled(text) || runs.any(|run| is_jumbled(run) || is_one_case(run)))
}

/// Whether it is random characters of every kind. No reference or expression in code is.
pub(super) fn is_noise(text: &str) -> bool {
    let kind =
        |byte: &u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let changes =
        text.as_bytes().windows(2).filter(|pair| kind(&pair[0]) != kind(&pair[1])).count();
    let has_both_cases = text.contains(char::is_lowercase) && text.contains(char::is_uppercase);
    let has_word = text.split(|c: char| !c.is_ascii_alphabetic()).any(|run| {
        run.len() >= 6
            && run.chars().skip(1).all(|c| c.is_lowercase() == run.ends_with(char::is_lowercase))
    });
    text.len() >= 10
        && changes * 2 >= text.len()
        && has_both_cases
        && !(has_word && changes * 5 < text.len() * 3)
        && !text.contains([' ', '\n'])
}

/// Whether it is made of words, as a name in code or a phrase is.
pub(super) fn is_words(text: &str) -> bool {
    text.chars().all(|c| c.is_alphabetic() || "_-. ".contains(c)) && !is_jumbled(text)
}

/// Whether it could be a variable's name.
pub(super) fn is_identifier(text: &str) -> bool {
    text.bytes().all(in_identifier)
        && text.starts_with(|c: char| !c.is_ascii_digit())
        && !is_generated(text)
}

/// Whether it has no small letter, as an environment variable's name has none.
pub(super) fn is_upper_case(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

/// Whether it would pass for a password even where any word might stand.
pub(super) fn is_password_like(text: &str) -> bool {
    let is_technical = |part: &str| {
        let letters = part.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        part.len() <= 12 && TECHNICAL.iter().any(|term| term.eq_ignore_ascii_case(letters))
    };
    let is_measure = text
        .split_once('-')
        .is_some_and(|(number, unit)| number.parse::<u32>().is_ok() && is_words(unit));
    let has_digits = text.split(['-', '_', '/']).any(|part| has_digit(part) && !is_technical(part));
    let has_symbol = text
        .trim_start_matches(['@', '#', '$', '&', '*', '%', '!'])
        .trim_end_matches('*')
        .contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    text.len() >= 6
        && text.contains(char::is_alphabetic)
        && !text.contains(char::is_whitespace)
        && !is_measure
        && (has_digits || has_symbol || is_jumbled(text))
}

/// Whether it is long and has every kind of character that a rule for passwords asks for.
pub(super) fn is_composed(text: &str) -> bool {
    const SYMBOLS: [char; 4] = ['!', '#', '$', '*'];
    text.len() >= 16
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || SYMBOLS.contains(&c) || "@_-".contains(c))
        && has_digit(text)
        && text.contains(SYMBOLS)
        && text.contains(char::is_uppercase)
        && text.contains(char::is_lowercase)
}

pub(super) fn is_keyword(text: &str) -> bool {
    KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

/// Whether it stands for a secret, as `$TOKEN`, `<password>` and `your-key-here` do.
pub(super) fn is_placeholder(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let mut words = lower.split(|c: char| !c.is_ascii_alphabetic());
    let is_instruction = words.any(|word| INSTRUCTIONS.contains(&word) || word.starts_with("your"))
        || lower.replace(['-', '_'], "").starts_with("changeme");
    let is_variable_name = text.contains('_') && is_upper_case(text) && is_identifier(text);
    if is_noise(text) && !text.contains(MASK) {
        return false;
    }
    !text.contains(char::is_alphanumeric)
        || text.contains(MASK)
        || ["xxxx", "...", "***"].iter().any(|gap| lower.contains(gap) && !is_generated(text))
        || lower == "xxx"
        || (is_instruction && !is_password_like(text))
        || (is_variable_name && !text.ends_with(|c: char| c.is_ascii_digit()))
        // With more after it, as in `required|min:8`, it is a rule for a form's field.
        || text.split('|').next().is_some_and(is_keyword)
        || is_reference(text)
}

/// Whether a shell, a template or a secret store will put something in its place.
fn is_reference(text: &str) -> bool {
    const OPENERS: [&str; 14] = [
        "${", "$(", "{{", "#{", "<%", "{%", "<?", "$env:", "env:", "arn:", "op://", "vault:",
        "file:", "secret:",
    ];
    const BRACKETS: [(&str, &str); 8] = [
        ("{", "}"),
        ("<", ">"),
        ("[", "]"),
        ("%(", ")s"),
        ("%", "%"),
        ("@", "@"),
        ("__", "__"),
        ("((", "))"),
    ];
    let is_name = |name: &str| {
        name.chars().all(|c| c.is_alphanumeric() || "_-. :/[]()'?!".contains(c))
            && !is_jumbled(name)
    };
    let is_bracketed = |(open, close): &(&str, &str)| {
        text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).is_some_and(is_name)
    };
    let interpolates =
        text.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?.0)));
    // `$DB_PASS2` and `$password` are variables, and `$ecret99` is not.
    let is_variable = |name: &str| {
        let first = name.split(['/', ':', '@', '[', '-', '.', '$']).next().unwrap_or_default();
        let is_name = is_identifier(first) && (is_upper_case(first) || !has_digit(first));
        (first.parse::<u8>().is_ok() || is_name)
            && !is_noise(name)
            && !name.contains([',', '!', '#', '^'])
            && !is_jumbled(name)
    };
    OPENERS.iter().any(|opener| text.starts_with(opener))
        || BRACKETS.iter().any(is_bracketed)
        || interpolates.is_some_and(|(before, name)| {
            let is_plain = is_words(before.trim_end_matches(['$', '#', ':', '/', '=']));
            is_plain && name.len() != 1 && is_words(name)
        })
        || text.strip_prefix('$').is_some_and(is_variable)
        || text.strip_prefix([':', '@', '!', '*', '&', '#', '<']).is_some_and(is_words)
        || (text.contains('%')
            && !text
                .replace("%s", "")
                .replace("%v", "")
                .replace("%d", "")
                .contains(char::is_alphanumeric))
        || ["\\w", "\\S", "[A-Z", "[a-z", "[0-9", "[^", "(?"]
            .iter()
            .any(|class| text.contains(class))
}

/// Whether it says where something is: a file, or an address with nothing secret in it.
pub(super) fn is_location(text: &str) -> bool {
    const ENDINGS: [&str; 16] = [
        "asc", "crt", "der", "gpg", "html", "jks", "js", "json", "key", "md", "p12", "pem", "pfx",
        "txt", "yaml", "yml",
    ];
    let path = text.split_once("://").map_or(text, |(_, rest)| rest);
    let is_address = path.len() < text.len();
    let is_path = is_address
        || ["/", "./", "../", "~/", "C:\\"].iter().any(|start| text.starts_with(start))
        || text.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending));
    is_path
        && path
            .chars()
            .all(|c| c.is_alphanumeric() || "/\\._-~: ".contains(c) || (c == '#' && is_address))
        && !path.split(['/', '\\', '.', '#']).any(|part| part.len() >= 8 && is_generated(part))
}

/// Whether an unquoted value is code that computes something. `is_bare` admits `settings.password`.
pub(super) fn is_expression(text: &str, is_bare: bool) -> bool {
    if !is_bare && is_noise(text) {
        return false;
    }
    let text = text
        .trim_start_matches(['&', '*', '!', '(', '[', '@', '$', '.', '\\'])
        .trim_end_matches([';', ',']);
    let in_path = |c: char| c.is_ascii_alphanumeric() || "_.:?>-!$".contains(c);
    let (path, rest) = text.split_at(text.find(|c| !in_path(c)).unwrap_or(text.len()));
    let names = || path.split(['.', ':', '?', '>', '-', '!', '$']).filter(|name| !name.is_empty());
    let is_name = |name: &str| {
        is_identifier(name) || (name.contains('_') && name.split('_').all(is_identifier))
    };
    let is_call = rest.starts_with(['(', '[', '<', '{'])
        && names().next().is_some_and(|first| first.len() >= 3 || is_bare)
        && (is_bare
            || !rest.contains(['!', '@', '#', '%', '^', '&', '*', '~', '|', '+', '?', '`']));
    let is_member = rest.is_empty()
        && !(path.starts_with(char::is_uppercase) && names().next().is_some_and(is_password_like))
        && ["->", "::", "."].iter().any(|joint| path.contains(joint))
        && (is_bare
            || ["process.", "os.", "self.", "this.", "var.", "settings."]
                .iter()
                .any(|start| path.starts_with(start)));
    (is_call || is_member) && names().all(|name| is_name(name) || name.parse::<u8>().is_ok())
}
