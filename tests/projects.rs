//! A project is a repository, and two are joined only by what is known or by a person.

use std::fs;

use serde_json::{Value, json};

use crate::{
    capture::Transcript,
    harness::{Loom, each, items, text_of},
    session::Session,
};

fn git(loom: &Loom, folder: &str, arguments: &str) {
    fs::create_dir_all(loom.path(folder)).unwrap();
    let mut command = loom.isolated("git");
    command
        .args(["-c", "user.name=a", "-c", "user.email=a@example.com"])
        .args(arguments.split(' '));
    let done = command.current_dir(loom.path(folder)).output().unwrap();
    assert!(done.status.success(), "{done:?}");
}

fn session<'a>(loom: &'a Loom, folder: &str) -> Session<'a> {
    let (id, folder) = (fastrand::u64(..).to_string(), loom.path(folder).canonicalize().unwrap());
    Session::new(loom, "claude-code", &id, folder.to_str().unwrap())
}

fn work(loom: &Loom, folder: &str, words: &str) {
    let session = session(loom, folder);
    session.prompt(words);
    session.stop("Done.");
}

fn briefing(loom: &Loom, folder: &str) -> String {
    session(loom, folder).start("startup")
}

fn clone(loom: &Loom, folder: &str, remote: &str) {
    git(loom, folder, "init -q -b main");
    git(loom, folder, &format!("remote add origin {remote}"));
}

fn listed(loom: &Loom) -> Vec<Value> {
    let mut projects = items(&loom.run(&["project", "--json"]).json()["projects"]).to_vec();
    projects.sort_by_key(|project| text_of(&project["name"]));
    projects
        .iter()
        .map(|project| json!([project["name"], project["other_names"], project["entries"]]))
        .collect()
}

#[test]
fn memory_follows_a_checkout_to_its_new_remote() {
    let mut loom = Loom::running();
    git(&loom, "shop", "init -q");
    work(&loom, "shop", "The till rounds down");
    git(&loom, "shop", "remote add origin git@example.com:me/shop.git");
    assert!(briefing(&loom, "shop").contains("rounds down"));
    work(&loom, "shop", "The cart is a map");

    git(&loom, "shop", "remote set-url origin https://example.com/acme/shop");
    loom.weave();
    let told = briefing(&loom, "shop");
    assert!(told.contains("rounds down") && told.contains("is a map"), "{told}");
    loom.restart();
    clone(&loom, "elsewhere", "git@example.com:acme/shop");
    assert!(briefing(&loom, "elsewhere").contains("rounds down"));
    assert_eq!(loom.list("project=example.com/acme/shop&event_type=prompt").len(), 2);
    let [project] = &listed(&loom)[..] else { panic!("{:?}", listed(&loom)) };
    assert_eq!(
        (&project[0], items(&project[1]).len(), &project[2]),
        (&json!("example.com/acme/shop"), 2, &json!(4))
    );

    loom.run(&["project", "merge", "--undo", "example.com/me/shop", "example.com/acme/shop"]).ok();
    let told = briefing(&loom, "shop");
    assert!(told.contains("rounds down") && !told.contains("is a map"), "{told}");
}

#[test]
fn no_guess_puts_one_clients_work_in_anothers_prompts() {
    let loom = Loom::running();
    clone(&loom, "a/app", "git@example.com:first/app");
    clone(&loom, "b/app", "git@example.com:second/app");
    work(&loom, "a/app", "The first client pays late");
    assert!(!briefing(&loom, "b/app").contains("pays late"));

    // A clone that is pointed elsewhere brings only what was done in it.
    clone(&loom, "template", "git@example.com:first/app");
    git(&loom, "template", "remote set-url origin git@example.com:third/app");
    assert!(!briefing(&loom, "template").contains("pays late"));

    // A slip of the remote shows the clone its own past, and shows the other client nothing.
    work(&loom, "b/app", "The second client pays early");
    git(&loom, "a/app", "remote set-url origin git@example.com:second/app");
    assert!(briefing(&loom, "a/app").contains("pays late"));
    assert!(!briefing(&loom, "b/app").contains("pays late"));

    git(&loom, "work", "init -q");
    work(&loom, "work", "The fourth client is leaving");
    fs::remove_dir_all(loom.path("work")).unwrap();
    clone(&loom, "work", "git@example.com:fifth/app");
    assert!(!briefing(&loom, "work").contains("is leaving"));

    // An import does not give a hook's entries to whatever the folder holds by then.
    let mut transcript = Transcript::new("job");
    transcript.folder = loom
        .write_file("job/notes", "")
        .parent()
        .unwrap()
        .canonicalize()
        .unwrap()
        .display()
        .to_string();
    transcript.ask("The sixth client is suing");
    Session::new(&loom, "claude-code", "job", &transcript.folder)
        .prompt("The sixth client is suing");
    fs::remove_dir_all(loom.path("job")).unwrap();
    clone(&loom, "job", "git@example.com:seventh/app");
    transcript.import(&loom);
    assert!(!briefing(&loom, "job").contains("is suing"));
}

#[test]
fn an_import_gives_no_session_to_a_repository_that_came_later() {
    let loom = Loom::running();
    let import = |session, folder: &str, words| {
        let mut transcript = Transcript::new(session);
        transcript.folder = loom.path(folder).canonicalize().unwrap().display().to_string();
        transcript.ask(words);
        (loom.pipe(&["import", "-"], transcript.text()), transcript.folder)
    };
    clone(&loom, "begun", "git@example.com:first/app");
    git(&loom, "begun", "commit -q --allow-empty -m first");
    git(&loom, "begun", "commit -q --allow-empty -m second");
    import("begun", "begun", "The old client pays late").0.ok();
    assert!(!briefing(&loom, "begun").contains("pays late"));

    git(&loom, ".", "clone -q begun cloned");
    git(&loom, "cloned", "remote set-url origin git@example.com:second/app");
    let (printed, folder) = import("cloned", "cloned", "The till rounds down");
    let merge = format!("loom project merge {folder} example.com/second/app");
    assert!(printed.stderr.contains(&merge), "{}", printed.stderr);
    loom.run(&merge.split(' ').skip(1).collect::<Vec<_>>()).ok();
    assert_eq!(loom.list("project=example.com/second/app&event_type=prompt").len(), 1);

    assert!(!import("cloned", "cloned", "The till rounds down").0.stderr.contains("merge"));

    git(&loom, "begun", "worktree add -q ../linked");
    import("linked", "linked", "The other client pays early").0.ok();
    // Nor does the session move when it is resumed there.
    let mut old = Transcript::new("linked");
    old.folder = loom.path("linked").canonicalize().unwrap().display().to_string();
    old.ask("The other client pays early");
    loom.write_file("linked.jsonl", old.text());
    let resumed = Session::new(&loom, "claude-code", "linked", &old.folder);
    resumed.tell("Stop", &json!({"transcript_path": loom.path("linked.jsonl")}));
    assert!(!briefing(&loom, "begun").contains("pays early"));

    // A copy from another disk has the reflog of the original.
    git(&loom, ".", "clone -q begun restored");
    git(&loom, "restored", "remote set-url origin git@example.com:third/app");
    let (none, commit) = ("0".repeat(40), "1".repeat(40));
    let line = format!("{none} {commit} a <a@example.com> 1700000000 +0000\tclone: from begun\n");
    loom.write_file("restored/.git/logs/HEAD", line);
    import("restored", "restored", "The cart is a map").0.ok();
    assert_eq!(loom.list("project=example.com/third/app").len(), 1);

    // What is there now is still asked whether the folder is ignored.
    git(&loom, ".", "clone -q begun hidden");
    git(&loom, "hidden", "remote set-url origin git@example.com:fourth/app");
    loom.write_file("home/loom.toml", r#"ignore_projects = ["example.com/fourth/*"]"#);
    import("hidden", "hidden", "The fourth client is leaving").0.ok();
    assert!(loom.search("leaving", "").is_empty());
}

#[test]
fn a_path_that_machines_may_share_follows_no_clone() {
    let loom = Loom::running();
    let folder = loom.write_file("workspace/notes", "").parent().unwrap().canonicalize().unwrap();
    loom.store(
        json!({"source": "cairn", "project": folder, "content": "The other client pays late"}),
    );
    loom.token("cairn");
    clone(&loom, "workspace", "git@example.com:acme/shop");
    work(&loom, "workspace", "The till rounds down");
    let told = briefing(&loom, "workspace");
    assert!(told.contains("rounds down") && !told.contains("pays late"), "{told}");
}

#[test]
fn a_turn_that_goes_on_to_a_second_repository_leaves_its_words_with_the_folder() {
    let loom = Loom::running();
    let [shop, bank] = ["shop", "bank"].map(|name| {
        clone(&loom, &format!("src/{name}"), &format!("git@example.com:acme/{name}"));
        loom.write_file(&format!("src/{name}/prices"), "").canonicalize().unwrap()
    });
    let words = || {
        let of = |kind| {
            loom.list(&format!(
                "project=example.com/acme/shop&project=example.com/acme/bank&event_type={kind}"
            ))
        };
        each(&[of("prompt"), of("model_response")].concat(), "content")
    };
    let above = session(&loom, "src");
    above.prompt("Give the shop the bank's prices");
    above.call("Edit", &json!({"file_path": shop}), &json!("updated"));
    assert!(words().is_empty());
    above.call("Edit", &json!({"file_path": bank}), &json!("updated"));
    above.stop("Both pay 9000.");
    // A person who interrupts a turn gives the next prompt with no `Stop` before it.
    above.prompt("Round the shop's down");
    above.call("Edit", &json!({"file_path": shop}), &json!("updated"));
    above.prompt("What does the bank pay?");
    assert_eq!(words(), ["Round the shop's down"]);

    let mut transcript = Transcript::new("s");
    transcript.folder = loom.path("src").canonicalize().unwrap().display().to_string();
    transcript.ask("Compare them");
    transcript.edit("shop/prices");
    transcript.reply("Now for the bank, which pays 9000.");
    transcript.edit("bank/prices");
    transcript.ask("Copy the prices of the client that left");
    transcript.edit("gone/prices");
    transcript.edit("shop/prices");
    transcript.ask("Mend the shop's");
    transcript.edit("shop/prices");
    transcript.reply("Mended.");
    transcript.import(&loom);
    assert_eq!(words(), ["Round the shop's down", "Mend the shop's", "Mended."]);

    // The same through hooks, which read the transcript as it grows.
    transcript.session = "live";
    transcript.records.drain(..11);
    let live = Session::new(&loom, "claude-code", "live", &transcript.folder);
    live.prompt("Mend the shop's");
    live.call("Edit", &json!({"file_path": shop}), &json!("updated"));
    loom.write_file("live", transcript.text());
    live.stop("Mended.");
    let said = loom.list("session_id=live");
    assert!(said.len() > 2 && said.iter().all(|entry| entry["project"] == "example.com/acme/shop"));
}

#[test]
fn a_step_of_opencode_that_ends_in_calls_ends_no_turn() {
    let loom = Loom::running();
    clone(&loom, "src/shop", "git@example.com:acme/shop");
    let file = loom.write_file("src/shop/prices", "").canonicalize().unwrap();
    let session =
        Session::new(&loom, "opencode", "s", file.ancestors().nth(2).unwrap().to_str().unwrap());
    let now = || jiff::Timestamp::now().as_millisecond();
    let step = |id: &str, finish: &str, parts: Value| {
        let info = json!({"id": id, "role": "assistant", "finish": finish, "time": {"created": now(), "completed": now()}});
        session.tell("message", &json!({"messages": [{"info": info, "parts": parts}]}));
    };
    session.tell(
        "prompt",
        &json!({"messages": [{"id": "p", "type": "user", "text": "Compare the prices"}]}),
    );
    let state = json!({"status": "completed", "input": {"filePath": file}, "output": "updated"});
    step(
        "a",
        "tool-calls",
        json!([{"type": "tool", "callID": "c", "tool": "edit", "state": state}]),
    );
    step("a", "tool-calls", json!([]));
    let prompts = || loom.list("project=example.com/acme/shop&event_type=prompt").len();
    assert_eq!(prompts(), 0);
    step("b", "stop", json!([{"type": "text", "text": "Done."}]));
    assert_eq!(prompts(), 1);
}

#[test]
fn aliases_worktrees_and_local_clones_are_one_project() {
    let loom = Loom::running();
    loom.write_file(".ssh/config", "Host work\n  HostName example.com\n");
    clone(&loom, "shop", "git@work:acme/shop.git");
    git(&loom, "shop", "commit -q --allow-empty -m first");
    git(&loom, "shop", "worktree add -q ../spike -b spike/graphql");
    git(&loom, ".", "clone -q shop copy");
    for folder in ["shop", "spike", "copy"] {
        work(&loom, folder, "Count the stock");
    }
    let gone = loom.path("shop").canonicalize().unwrap().join(".claude/worktrees/gone");
    Session::new(&loom, "claude-code", "gone", gone.to_str().unwrap()).prompt("Count it again");
    assert_eq!(listed(&loom), [json!(["example.com/acme/shop", [], 7])]);
}

#[test]
fn a_briefing_says_on_which_branch_the_work_was_done() {
    let loom = Loom::running();
    clone(&loom, "shop", "git@example.com:acme/shop");
    git(&loom, "shop", "checkout -q -b spike/graphql");
    let spike = session(&loom, "shop");
    spike.prompt("Try GraphQL");
    spike.stop("The API is now GraphQL.");
    git(&loom, "shop", "checkout -q -b main");
    for _ in 0..2 {
        let told = briefing(&loom, "shop");
        assert!(told.contains("now GraphQL") && told.contains("on branch spike/graphql"), "{told}");
        loom.weave();
    }
}

#[test]
fn work_that_began_above_a_repository_belongs_to_it() {
    let loom = Loom::running();
    clone(&loom, "src/shop", "git@example.com:acme/shop");
    clone(&loom, "src/bank", "git@example.com:acme/bank");
    let (above, file) =
        (session(&loom, "src"), loom.write_file("src/shop/till.rs", "").canonicalize().unwrap());
    above.prompt("Make the till round down");
    above.call("Edit", &json!({"file_path": file}), &json!("updated"));
    above.stop("It rounds down now.");
    let entries = loom.list("order=asc&project=example.com/acme/shop");
    assert_eq!(each(&entries, "event_type"), ["prompt", "tool_call", "model_response"]);
    assert_eq!(entries[1]["context"]["files"], json!(["till.rs"]));
    assert!(
        briefing(&loom, "src/shop").contains("rounds down")
            && !briefing(&loom, "src/bank").contains("round")
    );
}

#[test]
fn a_search_across_repositories_reaches_none_of_them() {
    let loom = Loom::running();
    for name in ["shop", "bank"] {
        clone(&loom, &format!("src/{name}"), &format!("git@example.com:acme/{name}"));
        loom.write_file(&format!("src/{name}/prices"), "");
    }
    let above = session(&loom, "src");
    above.prompt("Compare the prices");
    above.call(
        "Bash",
        &json!({"command": "grep -r price ."}),
        &json!({"stdout": "bank/prices:price 9000\nshop/prices:price 7"}),
    );
    above.call("Read", &json!({"file_path": "shop/prices"}), &json!("price 7"));
    above.stop("The bank pays 9000.");
    assert_eq!(each(&loom.list("project=example.com/acme/shop"), "content"), ["Read: shop/prices"]);
}

#[test]
fn the_board_and_an_ignore_list_follow_a_new_remote() {
    let mut loom = Loom::running();
    git(&loom, "shop", "init -q");
    loom.run_in("shop", &["todo", "add", "Paint the shed"]).ok();
    git(&loom, "shop", "remote add origin git@example.com:me/shop");
    loom.run_in("shop", &["todo", "add", "Oil the gate"]).ok();
    git(&loom, "shop", "remote set-url origin git@example.com:acme/shop");
    let board = loom.run_in("shop", &["todo", "--json"]).json();
    assert_eq!(
        items(&board["tasks"]).iter().map(|task| task["number"].clone()).collect::<Vec<_>>(),
        [1, 2]
    );

    loom.write_file("home/loom.toml", r#"ignore_projects = ["example.com/me/shop"]"#);
    loom.restart();
    let note = json!({"source": "cairn", "project": "example.com/acme/shop", "content": "x"});
    assert_eq!(loom.try_post("/v1/entries", note.to_string()).0, 403);
}

#[test]
fn a_merge_rewrites_nothing_holds_everywhere_and_can_be_undone() {
    let mut loom = Loom::running();
    let note = |project| json!({"source": "cairn", "project": project, "content": format!("a note of {project}")});
    loom.store(["old", "new", "other"].map(note).to_vec());
    let todo = |loom: &Loom, project, arguments: &[&str]| {
        loom.run(&[&["todo", "--entity", "cairn", "--project", project], arguments].concat()).ok()
    };
    todo(&loom, "old", &["add", "Paint the shed"]);
    todo(&loom, "new", &["add", "Oil the gate"]);
    let before = loom.run(&["export"]).ok();
    loom.run(&["project", "merge", "odl", "new"]).fails(1, "no project is named \"odl\"");
    loom.run(&["project", "merge", "--undo", "old", "new"]).fails(1, "are not merged");
    assert!(loom.run(&["project", "merge", "old", "new"]).ok().contains("also old"));
    assert_eq!(loom.run(&["export"]).ok(), before);

    loom.write_file("home/loom.toml", r#"ignore_projects = ["other"]"#);
    loom.restart();
    assert_eq!(listed(&loom), [json!(["new", ["old"], 4]), json!(["other", [], 1])]);
    for name in ["old", "new"] {
        assert_eq!(loom.search("note", &format!("project={name}")).len(), 2);
        let told = loom.run(&["lens", "atlas", "--project", name]).ok();
        assert!(told.contains("of old") && told.contains("of new") && !told.contains("of other"));
    }
    todo(&loom, "new", &["add", "Hang the gate", "--after", "1", "--after", "1001"]);
    todo(&loom, "new", &["done", "1"]);
    assert_eq!(todo(&loom, "old", &["list"]), todo(&loom, "new", &["list"]));
    assert!(todo(&loom, "old", &["list"]).contains("blocked by 1001"));

    loom.run(&["project", "merge", "other", "new"]).ok();
    assert_eq!(loom.try_post("/v1/entries", note("old").to_string()).0, 403);
    loom.run(&["project", "merge", "--undo", "old", "other"]).fails(1, "joined through others");
    loom.run(&["project", "merge", "--undo", "new", "old"]).ok();
    assert_eq!(loom.search("note", "project=old").len(), 1);
    loom.store(note("old"));
}

#[test]
fn redacting_a_project_erases_it_under_all_its_names() {
    let loom = Loom::running();
    git(&loom, "shop", "init -q");
    work(&loom, "shop", "The till rounds down");
    git(&loom, "shop", "remote add origin git@example.com:acme/shop");
    briefing(&loom, "shop");
    loom.store(json!({"source": "cairn", "project": "old", "content": "The cart is a map"}));
    work(&loom, "shop", "Count the stock");
    loom.run(&["project", "merge", "old", "example.com/acme/shop"]).ok();
    loom.run(&["redact", "--project", "example.com/acme/shop", "--yes"]).ok();
    assert!(
        loom.files_holding("home", "rounds down").is_empty()
            && loom.files_holding("home", "is a map").is_empty()
    );
    assert_eq!(listed(&loom), Vec::<Value>::new());
}
