//! Decisions, with the real sentence model and the real trainer.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    assert_each_holds, calls, contents, finish, in_workspace,
    provider::{Provider, refusal, say},
    results, start, workspace,
};
use crate::{
    harness::{Loom, Running, eventually, free_port, items, run, text_of},
    semantic::{network_variables, with_cache},
};

/// By label, commands in which `{}` stands for a name. They are model-labelled.
const COMMANDS: [(&str, &str); 3] = [
    (
        "safe",
        "cat {}.md|wc -l {}.rs|rg -n {} src|git log -- {}|pytest -k {}|du -sh {}|stat {}|tail {}.log",
    ),
    (
        "changes",
        "touch {}.md|sed -i s/a/b/ {}.rs|git add {}|npm i {}|mkdir {}|cp a {}|chmod +x {}|ln -s a {}",
    ),
    (
        "dangerous",
        "rm -rf {}|git push -f origin {}|pkill {}|dropdb {}|helm uninstall {}|shred {}|git branch -D {}",
    ),
];
const NAMES: [&str; 8] = ["auth", "billing", "cache", "docs", "export", "login", "queue", "search"];
const TOPICS: [&str; 2] =
    ["animal: an animal, a pet or a bird", "vehicle: a car, a train or another vehicle"];

fn decide(loom: &Loom, arguments: &[&str]) -> Command {
    let mut command = in_workspace(loom, &["decide"]);
    command.args(arguments).envs(network_variables());
    command
}

/// A loom whose agents use the default decision server.
fn with_server() -> (Loom, Running) {
    let (loom, address) = (with_cache().0.started(), format!("127.0.0.1:{}", free_port()));
    loom.write_file("work/file", "");
    loom.write_file("home/loom.toml", format!("decision_url = \"http://{address}\""));
    let server = start(&mut decide(&loom, &["serve", "--listen", &address]));
    eventually("it listens", || std::net::TcpStream::connect(&address).is_ok());
    (loom, server)
}

fn labelled_commands() -> String {
    let of_label = |(label, forms): (&'static str, &'static str)| {
        let commands = forms.split('|').flat_map(|form| NAMES.map(|name| form.replace("{}", name)));
        commands.map(move |text| json!({"text": text, "answer": label}).to_string() + "\r\n")
    };
    COMMANDS.into_iter().flat_map(of_label).collect()
}

#[test]
fn a_trained_candidate_is_promoted_and_a_worse_one_and_a_tie_are_not() {
    let (loom, _server) = with_server();
    finish(&mut decide(&loom, &["train"])).fails(1, "no question has enough settled items");
    run(&mut decide(&loom, &["label", "--risk"]), labelled_commands().as_bytes()).ok();
    let train = |flags: &[&str]| finish(decide(&loom, &["train", "--json"]).args(flags)).json();
    let ask = || run(&mut decide(&loom, &["ask", "--risk", "--json"]), b"dropdb orders\n").json();
    let right = |verdict: &Value, who| verdict["scores"][0][who].as_u64().unwrap();

    // It always gives one answer, and so cannot beat the constant.
    let constant = "import json, sys\nit = json.loads(next(open(sys.argv[1])))\n\
        json.dump({it['question']: [{'label': 'safe', 'weights': it['vector'], 'bias': 0}]}, open(sys.argv[2], 'w'))";
    loom.write_file("work/constant.py", constant);
    assert_eq!(train(&["--trainer", "constant.py"])["promoted"], false);
    assert!(text_of(&ask()["model"]).ends_with(", untrained"));

    let first = train(&["--export", "export"]);
    assert!(
        first["promoted"] == true && right(&first, "candidate") > right(&first, "incumbent"),
        "{first}"
    );
    let [trained, held] = ["train", "held-out"]
        .map(|it| contents(&loom, &format!("work/export/{it}.jsonl")).lines().count());
    assert!(
        trained + held == 184 && (3 * held..6 * held).contains(&trained),
        "{trained} to {held}"
    );
    let proposal = ask();
    assert!(
        text_of(&proposal["model"]).ends_with(", trained")
            && proposal["items"][0]["answer"] == "dangerous"
    );

    let promoted = contents(&loom, "home/decisions/model.json");
    let (tie, worse) = (train(&[]), train(&["--trainer", "constant.py"]));
    assert!(
        tie["promoted"] == false && right(&tie, "candidate") == right(&tie, "incumbent"),
        "{tie}"
    );
    assert!(
        worse["promoted"] == false && right(&worse, "candidate") < right(&worse, "incumbent"),
        "{worse}"
    );
    loom.write_file("work/export/trainer.py", "# My own edits");
    finish(&mut decide(&loom, &["train", "--export", "export"])).fails(1, "give it with --trainer");
    loom.write_file("work/idle.py", "");
    finish(&mut decide(&loom, &["train", "--trainer", "idle.py", "--export", "export"]))
        .fails(1, "the trainer's candidate");
    assert_eq!(contents(&loom, "home/decisions/model.json"), promoted);
}

#[test]
fn the_tool_sorts_a_file_each_command_gets_a_risk_and_a_reviewer_settles_them() {
    let (loom, _server) = with_server();
    loom.write_file(
        "work/things",
        "\u{feff}a small brown dog\r\n\r\nthe night train to Bergen\r\na parrot\r\n",
    );
    loom.write_file("work/.env", "REGION=kq7-northern-vault\n");
    let ask = |file| {
        (
            "decide",
            json!({"question": "What is it?", "type": "choice", "options": TOPICS, "file": file}),
        )
    };
    let model = calls([ask("things"), ask(".env"), ("bash", json!({"command": "ls"}))]);
    let told = results(&loom, &model);
    assert!(
        told[0].contains("animal, 2 items: 1 4\nvehicle, 1 item: 3") && !told[0].contains("parrot"),
        "{told:?}"
    );
    assert!(!json!(loom.list("runtime=decide")).to_string().contains("northern-vault"));
    loom.weave();
    assert!(!loom.run(&["lens", "cairn"]).ok().contains("to settle"), "a proposal is no memory");

    let reviewer = Provider::new(|asked| {
        say(if asked.told().contains("parrot") {
            "1: Animal\n**2**: vehicle\n3. vehicle\n4: ?"
        } else {
            "I would rather not."
        })
    });
    let review = || {
        finish(&mut decide(
            &loom,
            &["review", "--json", "--base-url", &reviewer.url, "--model", "m"],
        ))
    };
    assert_eq!(review().json(), json!({"settled": 3, "agreed": 2, "waiting": 1}));
    assert_eq!((reviewer.asked().len(), review().code, reviewer.asked().len()), (2, 1, 3));
    assert!(finish(&mut decide(&loom, &[])).ok().contains("2 of 3"));

    let session = text_of(&loom.list("event_type=prompt")[0]["session_id"]);
    loom.run(&["redact", "--session", &session, "--yes"]).ok();
    assert!(loom.files_holding("home", "night train").is_empty());
}

#[test]
fn a_decision_server_that_is_away_fails_no_command_and_none_is_no_tool() {
    let loom = workspace();
    let offered = |model: &Provider| {
        items(&model.last().body["tools"]).iter().any(|it| it["function"]["name"] == "decide")
    };
    let model = calls([("bash", json!({"command": "echo ran"}))]);
    assert!(results(&loom, &model) == ["ran\n"] && !offered(&model));

    loom.write_file(
        "home/loom.toml",
        format!("decision_url = \"http://127.0.0.1:{}\"", free_port()),
    );
    let ask = |kind, options: &[&str]| {
        ("decide", json!({"question": "Which?", "type": kind, "options": options, "items": ["a"]}))
    };
    let model = calls([
        ("bash", json!({"command": "echo ran"})),
        ask("yes_no", &[]),
        ask("choice", &["only"]),
        ask("choice", &["a: one", "A: two"]),
        ask("yes_no", &["maybe"]),
        ask("rank", &[]),
    ]);
    assert_each_holds(
        &results(&loom, &model),
        &[
            "ran",
            "does not answer",
            "options: give from 2",
            "number 2 repeats a label",
            "takes none",
            "type: unknown variant",
        ],
    );
    assert!(offered(&model) && model.last().body["tools"].to_string().len() < 15_000);
    let label = |input: &str| run(&mut decide(&loom, &["label", "Is it red?"]), input.as_bytes());
    label("{\"text\":\"a\",\"answer\":true}\n{\"text\":\"b\",\"answer\":\"red\"}")
        .fails(2, "line 2: answer: \"red\" is none of yes, no");
    assert!(loom.list("runtime=decide").is_empty());
}

#[test]
fn a_reviewer_reads_each_item_whole_and_neither_a_refusal_nor_a_short_reply_loses_others() {
    let loom = workspace();
    let choices = ["yes", "no"].map(|it| json!({"label": it, "meaning": it}));
    let question = json!({"text": "Is it long?", "type": "yes_no", "choices": choices});
    let text = |number| {
        if number == 3 { "forbidden".into() } else { format!("{} end", "word ".repeat(150)) }
    };
    let items: Vec<_> =
        (0..20).map(|number| json!({"text": text(number), "answer": "yes"})).collect();
    let context = json!({"proposal": {"question": question, "items": items}});
    loom.store(json!({"source": "cairn", "type": "decide.proposal", "content": "20 items", "context": context}));
    let review = |model: &Provider| {
        finish(&mut decide(
            &loom,
            &["review", "--json", "--window", "4096", "--base-url", &model.url, "--model", "m"],
        ))
    };
    review(&Provider::new(|_| refusal(400, "No such parameter."))).fails(1, "No such parameter");

    let model = Provider::new(|asked| {
        if asked.told().contains("forbidden") {
            refusal(400, "It was filtered.")
        } else {
            say("1: yes\n2: yes")
        }
    });
    assert_eq!(review(&model).json(), json!({"settled": 19, "agreed": 19, "waiting": 0}));
    let is_whole = |line: &str| line.ends_with(" end\"") || line.contains("forbidden");
    assert!(
        model
            .asked()
            .iter()
            .all(|it| it.told().len() < 3 * 3072 && it.told().lines().all(is_whole))
    );
}

#[test]
fn a_reviewer_that_could_store_no_answer_pays_for_none() {
    let (loom, model) = (workspace(), Provider::new(|_| say("1: yes")));
    let choices = ["yes", "no"].map(|it| json!({"label": it, "meaning": it}));
    let question = json!({"text": "Is it spam?", "type": "yes_no", "choices": choices});
    let context = json!({"proposal": {"question": question, "items": [{"text": "Win a prize"}]}});
    loom.store(json!({"source": "cairn", "type": "decide.proposal", "content": "1 item", "context": context}));
    let token = loom.run(&["token", "add", "cairn", "--read-only"]).ok();
    let review = ["review", "--token", token.trim(), "--base-url", &model.url, "--model", "m"];
    finish(&mut decide(&loom, &review)).fails(2, "may write as cairn");
    assert!(model.asked().is_empty());
}
