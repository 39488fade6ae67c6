//! The routing table.

use std::fs;

use serde_json::json;

use super::{
    configure, finish, in_workspace,
    provider::{Provider, bash, say},
    wire::Wire,
    workspace,
};
use crate::harness::text_of;

fn table(url: &str, fast: &str) -> String {
    format!(
        r#"
[aliases]
default = "large"
fast = "{fast}"

[models.small]
base_url = "{url}/v1"
id = "small-2026"
window = 16000
reserve = 1000
limit_field = "max_completion_tokens"
key_env = "FLEET_KEY"
group_key_env = {{ research = "RESEARCH_KEY" }}
body = {{ temperature = 0.5 }}

[models.large]
base_url = "{url}"
wire = "anthropic"
key_env = "LARGE_KEY"
"#
    )
}

const KEYS: [(&str, &str); 3] =
    [("FLEET_KEY", "k-fleet"), ("RESEARCH_KEY", "k-research"), ("LARGE_KEY", "k-large")];

#[test]
fn an_entity_names_what_it_needs_and_gets_its_groups_key() {
    let (loom, model) = (workspace(), Provider::with([]));
    loom.write_file("home/routes.toml", table(&model.url, "small"));
    for (config, flags, name, header) in [
        (json!({}), &[][..], "large", "x-api-key: k-large"),
        (json!({"model": "fast"}), &[], "small-2026", "bearer k-fleet"),
        (json!({"model": "fast"}), &["--model", "large"], "large", "x-api-key: k-large"),
        (
            json!({"model": "small", "groups": ["ops", "research"]}),
            &[],
            "small-2026",
            "bearer k-research",
        ),
    ] {
        configure(&loom, "entity", config);
        finish(in_workspace(&loom, &["agent", "-p", "Go."]).args(flags).envs(KEYS)).ok();
        let asked = model.last();
        assert!(asked.body["model"] == name && asked.headers.contains(header), "{asked:?}");
    }
    assert_eq!(
        (&model.last().body["max_completion_tokens"], &model.last().body["temperature"]),
        (&json!(1000), &json!(0.5))
    );
    finish(in_workspace(&loom, &["agent", "-p", "Go."]).envs(KEYS).env_remove("RESEARCH_KEY"))
        .fails(2, "RESEARCH_KEY");
}

#[test]
fn a_change_of_the_table_holds_from_the_next_call_and_a_broken_one_stops_nothing() {
    let loom = workspace();
    let path = loom.path("home/routes.toml");
    let model = Provider::new(move |asked| {
        let now = fs::read_to_string(&path).unwrap();
        let next = match asked.number {
            0 => now.replace("fast = \"small\"", "fast = \"large\""),
            1 => "[models".into(),
            _ => return say("Done."),
        };
        fs::write(&path, next).unwrap();
        bash("env")
    });
    loom.write_file("home/routes.toml", table(&model.url, "small"));
    let ran = finish(in_workspace(&loom, &["agent", "--model", "fast", "-p", "Go."]).envs(KEYS));
    ran.fails(0, "the last route stands");
    let wires: Vec<_> = model.asked().iter().map(|asked| asked.wire).collect();
    assert_eq!(wires, [Wire::OpenAi, Wire::Anthropic, Wire::Anthropic]);
    assert!(!model.last().results().concat().contains("_KEY"));
    let replies = loom.list("event_type=model_response&after=0");
    let names: Vec<_> =
        replies.iter().map(|reply| text_of(&reply["provenance"]["model"])).collect();
    assert_eq!(names, ["small-2026", "large", "large"]);
}

#[test]
fn a_route_has_its_headers_its_effort_and_its_limit_on_every_wire() {
    for (wire, effort, limit) in [
        (Wire::OpenAi, "/reasoning_effort", "max_tokens"),
        (Wire::Anthropic, "/output_config/effort", "max_tokens"),
        (Wire::Responses, "/reasoning/effort", "max_output_tokens"),
    ] {
        let (loom, model) = (workspace(), Provider::with([bash("env")]));
        let row =
            "effort = 'low'\nheaders = { X-Title = 'Loom' }\nheader_env = { api-key = 'GATE' }";
        let (url, name) = (&model.url, wire.name());
        loom.write_file(
            "home/routes.toml",
            format!("[models.m]\nbase_url = '{url}'\nwire = '{name}'\n{row}"),
        );
        let ask = |flags: &[&str]| {
            finish(
                in_workspace(&loom, &["agent", "-p", "Go."]).args(flags).env("GATE", "opens-it"),
            )
            .ok();
            let asked = model.last();
            (json!([asked.body.pointer(effort), asked.body[limit]]), asked.headers)
        };
        let (sent, headers) = ask(&[]);
        assert_eq!(sent, json!(["low", 32_000]));
        assert!(
            headers.contains("x-title: loom") && headers.contains("api-key: opens-it"),
            "{headers}"
        );
        assert!(!model.last().results()[0].contains("GATE"));

        let (sent, headers) =
            ask(&["--effort", "xhigh", "--reserve", "50000", "--header", "X-Title: Other"]);
        assert_eq!(sent, json!(["xhigh", 50_000]));
        assert!(
            headers.contains("x-title: other") && !headers.contains("x-title: loom"),
            "{headers}"
        );
    }
}

#[test]
fn a_command_cannot_be_given_the_table_to_change() {
    let (loom, model) = (workspace(), Provider::with([bash("echo > routes.toml")]));
    let path = loom.write_file("work/routes.toml", table(&model.url, "small"));
    finish(in_workspace(&loom, &["agent", "--routes", "routes.toml", "-p", "Go."]).envs(KEYS)).ok();
    assert!(model.last().results()[0].contains("Refused"));
    assert_eq!(fs::read_to_string(path).unwrap(), table(&model.url, "small"));
}

#[test]
fn a_wrong_setting_is_named_before_anything_is_stored() {
    let loom = workspace();
    let row = |more: &str| format!("[models.m]\nbase_url = \"http://127.0.0.1:1\"\n{more}");
    for (table, flags, saying) in [
        (String::new(), &[][..], "which model?"),
        (String::new(), &["--base-url", "http://127.0.0.1:1"], "needs --model"),
        (String::new(), &["--base-url", "127.0.0.1:1", "--model", "m"], "must start with http"),
        (String::new(), &["--routes", "missing.toml"], "missing.toml"),
        (row(""), &["--model", "smart"], "no model or alias smart. It has m"),
        (row("[aliases]\ndefault = \"gone\""), &[], "there is no model gone"),
        (row("body = { max_tokens = 32000 }"), &[], "body cannot set max_tokens"),
        (row("windw = 9000"), &[], "windw"),
        (row("window = 9000\nreserve = 9000"), &[], "models.m: reserve"),
        (row("wire = \"anthropic\"\nthinking = 100"), &[], "at least 1024"),
        (row("wire = \"anthropic\"\nthinking = 32000"), &[], "below reserve"),
        (row("prices = { input = -1, output = 1 }"), &[], "a price from 0 up"),
        (row("effort = \"hard\""), &[], "expected one of `none`"),
        (row("headers = { 'a b' = 'c' }"), &[], "a header's name"),
        (row("header_env = { api-key = 'UNSET_KEY' }"), &[], "UNSET_KEY"),
        (row("key_env = \"sk-pasted-here\""), &[], "and not the key"),
    ] {
        loom.write_file("home/routes.toml", table);
        let ran = finish(in_workspace(&loom, &["agent", "-p", "Go."]).args(flags));
        ran.fails(2, saying);
        assert!(!ran.stderr.contains("sk-pasted"));
    }
    assert!(loom.list("").is_empty());
}
