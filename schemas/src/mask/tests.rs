use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{Json, NewEntry};

/// Put in here, so that no scanner takes the cases for a leak.
const RANDOM: &str = "Zq7xK2mP9vRt4Lw8Zq7xK2mP9vRt4Lw8";

fn masked(masker: &Masker, entry: &Value) -> Value {
    let mut entry = NewEntry::parse(entry.to_string().as_bytes()).unwrap();
    masker.mask_entry(&mut entry);
    assert_eq!(masker.mask_entry(&mut entry), 0, "masking twice changes nothing more");
    Json::of(&entry).to().unwrap()
}

/// The output of a call, as it is stored.
fn output(masker: &Masker, input: &Value, output: &str) -> Value {
    let call = json!({"event_type": "tool_call", "raw": {"input": input, "output": output}});
    masked(masker, &call)["raw"]["output"].take()
}

#[test]
fn secrets_go_whole_and_all_else_stays() {
    let cases =
        include_str!("secrets.txt").lines().filter(|it| !it.is_empty() && !it.starts_with("# "));
    let mut wrong = Vec::new();
    for case in cases {
        let case = case.replace("RANDOM", RANDOM).replace('⏎', "\n").replace('␛', "\u{1b}");
        let pieces = case.split(['«', '»']).enumerate();
        let expected: String =
            pieces.map(|(nth, piece)| if nth % 2 == 1 { MASK } else { piece }).collect();
        let found = mask(&case.replace(['«', '»'], "")).into_owned();
        wrong.extend((found != expected).then(|| format!("{case}\n  became {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_random_password_with_symbols_goes_whole() {
    let mut random = fastrand::Rng::with_seed(7);
    let is_masked = |_: &u32| {
        let password: String = (0..20).map(|_| random.char('!'..='~')).collect();
        mask(&format!("A=1\nDB_PASSWORD={password}\nB=2")).replace(['"', '\'', '`'], "")
            == "A=1\nDB_PASSWORD=[masked]\nB=2"
    };
    // A few are references by chance, such as `${…`.
    assert!((0..2000).filter(is_masked).count() >= 1990);
}

#[test]
fn a_file_of_secrets_keeps_its_names_and_its_harmless_values() {
    let rules = Masker::default();
    let env = "1→# ours\n2→STRIPE=abc\n3→PORT=5432\n4→DEBUG=true\n5→DB_HOST=db\n6→DATA=/var/lib/app\n\
        7→API=https://api.example.com/v1\n8→DOOR_PIN=1234\n9→NOTE=\"a\n10→b\"\n11→CACHE=cache.internal:6379";
    let expected = env.replace("abc", MASK).replace("1234", MASK).replace("a\n10→b", MASK);
    for input in
        [json!({"file_path": "/app/.env.local"}), json!({"command": "cd app && cat -n .env"})]
    {
        assert_eq!(output(&rules, &input, env), expected);
    }
    for input in [json!({"file_path": ".env.example"}), json!({"command": "source .env && make"})] {
        assert_eq!(output(&rules, &input, "STRIPE=abc"), "STRIPE=abc");
    }
    for (path, text, expected) in [
        (
            "~/.netrc",
            "machine a.example\n  login ann\n  password x",
            "machine a.example\n  login [masked]\n  password [masked]",
        ),
        (
            "/root/.npmrc",
            "//a.example/:_auth=abc\nfund=false",
            "//a.example/:_auth=[masked]\nfund=false",
        ),
        (
            "/root/.kube/config",
            "- user:\n    id: abc\n    server: https://a.example",
            "- user:\n    id: [masked]\n    server: https://a.example",
        ),
        ("/root/.aws/credentials", "[default]\nid = abc", "[default]\nid = [masked]"),
        ("/root/.pgpass", "db:5432:shop:ann:abc", "[masked]"),
    ] {
        assert_eq!(output(&rules, &json!({"path": path}), text), expected);
    }
    assert_eq!(output(&rules, &json!({"command": "echo $DB_PASSWORD"}), "hunter2\n"), "[masked]\n");
    for (listing, expected) in [
        (
            "app/.env:3:STRIPE=abc\napp/a.sh:4:STRIPE=abc",
            "app/.env:3:STRIPE=[masked]\napp/a.sh:4:STRIPE=abc",
        ),
        ("+++ b/.env\n+A=abc\n+++ b/a.sh\n+A=abc", "+++ b/.env\n+A=[masked]\n+++ b/a.sh\n+A=abc"),
    ] {
        assert_eq!(output(&rules, &json!({"command": "make"}), listing), expected);
    }
    for input in [
        json!({"file_path": ".env", "old_string": "A=abc", "new_string": "A=abcd"}),
        json!({"command": "echo 'A=abc' >> .env"}),
        json!({"command": ["bash", "-lc", "cat > .env <<E\nlower=abc\nE"]}),
        json!("*** Begin Patch\n*** Add File: .env\n+A=abc\n*** End Patch"),
    ] {
        let call = masked(&rules, &json!({"event_type": "tool_call", "raw": {"input": input}}));
        assert!(!call.to_string().contains("abc"), "{call}");
    }
}

#[test]
fn such_a_file_is_known_however_a_tool_shows_it() {
    let command = |text: &str| json!({"command": text});
    let wide = "\u{fffd}\u{fffd}A\0=\0w\0o\0m\0b\0a\0t\0\r\0\n\0";
    for (input, shown) in [
        (json!({"path": ".env"}), r#"{"content":"1|PORT=80\n2|A=wombat\n"}"#),
        (json!({"pattern": "A"}), r#"{"matches":[{"path":"./.env","content":"A=wombat"}]}"#),
        (json!({"pattern": "A"}), "Found 1\n/app/.env:\n  Line 2: A=wombat"),
        (command("rg --heading A"), ".env\n2:A=wombat"),
        (command("grep -rn -A1 PORT ."), "./my-app/.env-2-A=wombat"),
        (command("rg -A1 PORT"), ".env-A=wombat"),
        (command("rg --heading -N A"), ".env\nA=wombat"),
        (command("git diff"), "+++ b/a.key\n+wombat"),
        (command("head *"), "==> a.key <==\nwombat"),
        (command("grep --color=always A .env"), "\u{1b}[31mA\u{1b}[m=wombat"),
        (command("grep A .env | cut -d= -f2"), "wombat7"),
        (command("cat .env"), "DB_PASSWORD=correct horse wombat"),
        (command("cat .env"), wide),
        (command("source .env && env"), "A=wombat"),
        (command("for f in .env .env.local; do cat $f; done"), "A=wombat"),
        (command("python3 -c \"print(open('.env').read())\""), "A=wombat"),
        (json!({"file_path": ".env", "old_string": "wombat", "new_string": "wombat2"}), "done"),
    ] {
        let call = json!({"event_type": "tool_call", "raw": {"input": input, "output": shown}});
        let stored = masked(&Masker::default(), &call).to_string().replace("\\u0000", "");
        assert!(!stored.contains("wombat"), "{stored}");
    }
    let version = output(
        &Masker::default(),
        &command("grep -c . .env; jq -r .version a.json"),
        "1.22.3-beta",
    );
    assert_eq!(version, "1.22.3-beta");
    let listing = ".env\n2:PORT=80\n\nrun.sh\n3:A=wombat";
    assert_eq!(output(&Masker::default(), &command("rg ="), listing), listing);
}

#[test]
fn a_fields_name_can_give_its_value_away() {
    let given = json!({
        "x-api-key": RANDOM.repeat(20), "Authorization": "Basic dXNlcjpwYXNz", "password": 123_456, "request_id": RANDOM,
        "Cookie": format!("sid={RANDOM}"), "env": [{"name": "DB_PASSWORD", "value": "a"}, {"name": "MODE", "value": "a"}],
        "argv": ["mysql", "-u", "ann", "-phunter"], "flags": ["--password", "hunter", "--verbose"],
    });
    let expected = json!({
        "x-api-key": MASK, "Authorization": "Basic [masked]", "password": MASK, "request_id": RANDOM,
        "Cookie": "sid=[masked]", "env": [{"name": "DB_PASSWORD", "value": MASK}, {"name": "MODE", "value": "a"}],
        "argv": ["mysql", "-u", "ann", "-p[masked]"], "flags": ["--password", MASK, "--verbose"],
    });
    assert_eq!(masked(&Masker::default(), &json!({"raw": given}))["raw"], expected);
}

#[test]
fn a_key_is_masked_in_every_string() {
    let key = format!("sk-{}", RANDOM.to_lowercase());
    let entry = json!({
        "turn_id": key, "source": key, "event_type": key, "runtime": key, "session_id": key, "project": key,
        "group": key, "content": key, "refs": [key], "context": {&key: [key]}, "provenance": {"a": key}, "other": key,
    });
    assert!(!masked(&Masker::default(), &entry).to_string().contains("zq7x"));
}

#[test]
fn a_user_adds_patterns_and_files() {
    let rules =
        Masker::new(&["ACME-[0-9]+".into(), "badge (\\w+)".into()], &["config/vault".into()])
            .unwrap();
    assert_eq!(rules.mask("ACME-12, badge blue"), "[masked], badge [masked]");
    assert_eq!(
        output(&rules, &json!({"path": "/app/config/vault/a.yml"}), "a: b\nrawtoken"),
        "a: [masked]\n[masked]"
    );
    assert!(Masker::new(&["a*".into()], &[]).is_err() && Masker::new(&["(".into()], &[]).is_err());
}

#[test]
fn a_private_part_that_is_never_closed_runs_to_the_end_of_a_writers_own_words() {
    let content = |kind| {
        masked(&Masker::off(), &json!({"event_type": kind, "content": "a <private>b"}))["content"]
            .take()
    };
    assert_eq!([content("prompt"), content("tool_call")], ["a [masked]", "a <private>b"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_text_can_be_masked_and_masking_twice_changes_nothing_more(
        text in "(sk-|AKIA|eyJ|://|a:|@|Bearer |authorization: |_TOKEN=|secret|PASSWORD|password|mysql -p|curl -u|cookie: a=|login\\(| is |value|<private>|</|kind: Secret|data:|\\$\\{|-----BEGIN |PRIVATE KEY-----|-----END |é|→|\x00|\x1b\\[1m|\\.env|-2-|[ .\"'=:|>,(\\\\\n-]|Zq7xK2mP9vRt4Lw8Zq7x){0,24}",
        path in ".env|.netrc|.pgpass|kubeconfig",
    ) {
        let once = mask(&text);
        prop_assert_eq!(mask(&once), once.clone());
        let call = json!({"event_type": "tool_call", "raw": {"command": format!("cat {path} {text}"), "output": text}});
        Masker::default().mask_entry(&mut NewEntry::parse(call.to_string().as_bytes()).unwrap());
    }
}
