//! Which variables look like secrets.

use loom_schemas::mask;

/// Words of a name, as in `GITHUB_TOKEN`.
const WORDS: &str = "COOKIE CREDENTIAL CREDENTIALS CREDS DSN JWT KEY KEYS PASS PAT SECRETS WEBHOOK";
/// These tell only after another word: `AUTH_MODE` is a setting.
const LATER_WORDS: [&str; 2] = ["AUTH", "PW"];
/// These tell even at the end of a word, as in `PGPASSWORD`.
const ENDINGS: [&str; 6] = ["APIKEY", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// Names, or their starts, that no word gives away.
const KNOWN: [&str; 4] = ["BW_SESSION", "MYSQL_PWD", "OP_SESSION_", "SSHPASS"];
const SWITCHES: [&str; 7] = ["", "0", "1", "false", "no", "true", "yes"];

/// Whether a variable looks like a secret, by its name or by its value.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let tells = |word: &str| {
        WORDS.split(' ').any(|it| it == word) || ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    let words = upper.split(|c: char| !c.is_ascii_alphabetic());
    let is_named_so = (words.clone().any(tells) || words.skip(1).any(|word| LATER_WORDS.contains(&word)) || KNOWN.iter().any(|known| upper.starts_with(known)))
        // These hold the names of git's settings.
        && !upper.starts_with("GIT_CONFIG_KEY_")
        && !SWITCHES.contains(&&*value.to_ascii_lowercase());
    is_named_so || mask(value) != value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_or_by_its_value() {
        for name in [
            "GITHUB_TOKEN",
            "AWS_ACCESS_KEY_ID",
            "PGPASSWORD",
            "SSH_AUTH_SOCK",
            "npm_config__authToken",
        ] {
            assert!(is_secret_variable(name, "plain"), "{name}");
        }
        assert!(is_secret_variable("DATABASE_URL", "postgres://app:x7Kq92mPzL@db/app"));
        for (name, value) in [
            ("PWD", "/srv/token"),
            ("PATH", "/usr/bin:/bin"),
            ("GIT_AUTHOR_NAME", "A"),
            ("TOKENIZERS_PARALLELISM", "off"),
            ("USE_AUTH", "true"),
            ("AUTH_MODE", "none"),
            ("GIT_CONFIG_KEY_0", "user.name"),
            ("DATABASE_URL", "postgres://localhost/app"),
        ] {
            assert!(!is_secret_variable(name, value), "{name}");
        }
    }
}
