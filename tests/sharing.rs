//! Only the projects that a user names go to a loom that others read.

use serde_json::json;

use crate::{
    harness::{Loom, Ran, each, eventually, run, text_of},
    mcp,
    session::Session,
};

/// A team's loom, and a laptop that has a repository of the team's and one of its owner's.
struct Office {
    server: Loom,
    laptop: Loom,
    token: String,
    work: String,
    diary: String,
}

impl Office {
    fn new() -> Self {
        let (server, mut laptop) = (Loom::running(), Loom::embedded());
        laptop.names_its_server = false;
        Self {
            token: server.token("cairn"),
            work: laptop.repository("work", "git@example.com:acme/shop.git"),
            diary: laptop.repository("diary", "https://example.com/me/diary"),
            server,
            laptop,
        }
    }

    /// Runs a command that is given the team's address and the token.
    fn join(&self, arguments: &[&str]) -> Ran {
        let mut command = self.laptop.command(arguments);
        run(command.env("LOOM_URL", self.server.url("")).env("LOOM_TOKEN", &self.token), b"")
    }

    /// A session of Claude Code as it was connected.
    fn session(&self, id: &str, folder: &str) -> Session<'_> {
        Session::new(&self.laptop, "claude-code", id, folder).of_entity("cairn")
    }

    /// Leaves a transcript where Claude Code does.
    fn history(&self, id: &str, folder: &str, prompt: &str) {
        let record =
            json!({"type": "user", "sessionId": id, "cwd": folder, "message": {"content": prompt}});
        self.laptop.write_file(&format!(".claude/projects/any/{id}.jsonl"), format!("{record}\n"));
    }

    fn prompts(&self) -> Vec<String> {
        each(&self.server.list("after=0&event_type=prompt"), "content")
    }

    #[track_caller]
    fn assert_unheard(&self, word: &str) {
        assert_eq!(self.server.files_holding("", word), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn a_loom_with_tokens_is_not_joined_without_a_choice() {
    let office = Office::new();
    office.history("old", &office.diary, "my diary");
    let before = office.laptop.files(".claude");
    office.join(&["connect", "claude-code"]).fails(2, "--share");
    office.join(&["setup", "--yes"]).fails(2, "--share");
    assert_eq!(office.laptop.files(".claude"), before);
    office.assert_unheard("diary");
}

#[test]
fn an_unshared_project_sends_nothing_by_any_door() {
    let office = Office::new();
    let Office { laptop, work, diary, .. } = &office;
    office.history("old work", work, "Mend the basket");
    office.history("old diary", diary, "Dear diary");
    office.join(&["setup", "--yes", "--share", "example.com/acme/*"]).ok();

    office.session("new work", work).prompt("Mend the till");
    let private = office.session("new diary", diary);
    assert_eq!(private.start("startup") + &private.prompt("Dear diary, again"), "");
    private.tell("SessionEnd", &json!({}));
    let reach = json!({"file_path": format!("{diary}/monday.md")});
    office.session("new work", work).call("Read", &reach, &json!("Dear diary"));
    for command in [
        &["append", "diary"][..],
        &["search", "diary"],
        &["todo", "add", "diary"],
        &["lens", "cairn"],
    ] {
        let arguments = [command, &["--entity", "cairn"]].concat();
        laptop.run_in("diary", &arguments).fails(1, "not shared");
    }
    let mut tool = mcp::over_stdio(laptop, "diary");
    for (name, arguments) in
        [("loom_append", json!({"content": "diary"})), ("loom_search", json!({"query": "diary"}))]
    {
        assert!(tool(name, arguments).unwrap_err().contains("not shared"));
    }
    laptop.run(&["import", "--yes"]).ok();
    laptop.run(&["queue", "flush"]).ok();

    assert_eq!(office.prompts(), ["Mend the basket", "Mend the till"]);
    office.assert_unheard("diary");
    let doctor = laptop.run(&["doctor", "--entity", "cairn"]).stdout;
    assert!(
        doctor.contains("work in example.com/acme/* goes to")
            && doctor.contains("are not captured"),
        "{doctor}"
    );
}

#[test]
fn connecting_again_keeps_the_list_and_naming_another_replaces_it() {
    let office = Office::new();
    let work_in_both = |round: &str| {
        office.session("a", &office.work).prompt(&format!("work {round}"));
        office.session("b", &office.diary).prompt(&format!("diary {round}"));
    };
    office.join(&["connect", "claude-code", "--share", &office.work]).ok();
    office.join(&["connect", "claude-code"]).ok();
    work_in_both("1");
    office.join(&["connect", "claude-code", "--share", "*"]).ok();
    work_in_both("2");
    assert_eq!(office.prompts(), ["work 1", "work 2", "diary 2"]);
}

#[test]
fn a_connection_from_before_there_was_a_choice_keeps_working() {
    let office = Office::new();
    office.join(&["connect", "claude-code", "--share", "*"]).ok();
    std::fs::remove_file(office.laptop.path("home/sharing.json")).unwrap();
    office.session("s", &office.diary).prompt("one");
    office.join(&["connect", "claude-code"]).ok();
    office.session("s", &office.diary).prompt("two");
    assert_eq!(office.prompts(), ["one", "two"]);
}

#[test]
fn other_projects_stay_in_a_private_loom_on_the_same_machine() {
    let mut office = Office::new();
    office.laptop.start();
    office.join(&["connect", "claude-code", "--share", "example.com/acme/shop"]).ok();
    office.session("a", &office.work).prompt("Mend the till");
    office.session("b", &office.diary).prompt("Dear diary");
    assert!(office.session("c", &office.diary).start("startup").contains("Dear diary"));
    assert!(
        office
            .laptop
            .run(&["doctor", "--entity", "cairn"])
            .stdout
            .contains("go to the private loom")
    );

    // What waits for the private loom is never sent to the team's.
    office.laptop.stop();
    office.session("b", &office.diary).prompt("Dear diary, later");
    office.laptop.run(&["queue", "flush", "--entity", "cairn"]);
    office.laptop.start();
    eventually("the private loom has both", || office.laptop.list("event_type=prompt").len() == 2);
    assert_eq!(office.prompts(), ["Mend the till"]);
    office.assert_unheard("diary");
}

#[test]
fn a_login_to_a_teams_loom_does_not_take_a_connected_runtime_along() {
    let mut office = Office::new();
    office.laptop.start();
    office.laptop.run(&["connect", "claude-code", "--entity", "cairn"]).ok();
    office.join(&["login", &office.server.url(""), "--entity", "cairn"]).fails(0, "--share");
    office.session("s", &office.diary).prompt("Dear diary");
    office.assert_unheard("diary");
    assert_eq!(each(&office.laptop.list("event_type=prompt"), "content"), ["Dear diary"]);
}

#[test]
fn a_runtimes_entries_go_in_its_group() {
    let office = Office::new();
    let connect = ["connect", "claude-code", "--share", "*", "--group", "ops"];
    office.join(&connect).fails(1, "in no group ops");
    office.server.write_file("home/entities/cairn/entity.json", r#"{"groups":["ops"]}"#);
    office.history("old", &office.work, "Mend the basket");
    office.join(&connect).ok();
    office.laptop.run(&["import", "--yes"]).ok();
    let session = office.session("s", &office.work);
    session.start("startup");
    session.prompt("Mend the till");
    session.tell("SessionEnd", &json!({}));
    office.server.weave();

    assert_eq!(office.prompts().len(), 2);
    assert!(office.session("next", &office.work).start("startup").contains("Asked: Mend the till"));
    let outsider = office.server.token("atlas");
    for route in ["GET /v1/entries", "GET /v1/entities", "GET /v1/search?q=mend"] {
        let reply = office.server.with(&outsider, route, "").to_string();
        assert!(!reply.contains("Mend"), "{reply}");
    }
}

#[test]
fn a_note_belongs_to_the_repository_in_which_it_is_written() {
    let loom = Loom::running();
    loom.repository("shop", "git@example.com:acme/shop.git");
    let other = loom.repository("blog", "git@example.com:acme/blog.git");
    loom.run_in("shop", &["append", "--source", "codex", "the till is slow"]).ok();
    loom.run_in("shop", &["append", "--source", "codex", "--project", "-", "for everyone"]).ok();
    assert_eq!(each(&loom.list("project=example.com/acme/shop"), "content"), ["the till is slow"]);
    let briefing = Session::new(&loom, "codex", "s", &other).start("startup");
    assert!(briefing.contains("for everyone") && !briefing.contains("till"), "{briefing}");
}

#[test]
fn a_correction_stays_in_the_group_and_the_project_of_what_it_corrects() {
    let loom = Loom::running();
    loom.store(json!([
        {"turn_id": "a", "source": "atlas", "group": "ops", "project": "edge", "content": "80"},
        {"turn_id": "b", "source": "atlas", "group": "legal", "content": "81"},
    ]));
    loom.run(&["append", "--source", "atlas", "--supersedes", "a", "--supersedes", "b", "82"])
        .fails(1, "several groups");
    loom.run(&["append", "--source", "atlas", "--id", "c", "--supersedes", "a", "443"]).ok();
    let correction = loom.get("/v1/entries/c");
    assert_eq!([&correction["group"], &correction["project"]], ["ops", "edge"]);
    assert_eq!(loom.request(Some(&loom.token("outsider")), "GET /v1/entries/c", "").0, 404);
}

#[test]
fn what_was_queued_for_ones_own_loom_is_not_flushed_to_a_teams() {
    let mut office = Office::new();
    office.laptop.start();
    office.laptop.run(&["connect", "claude-code", "--entity", "cairn"]).ok();
    office.laptop.stop();
    office.session("s", &office.diary).prompt("Dear diary");
    office.join(&["login", &office.server.url(""), "--entity", "cairn"]).ok();
    office.laptop.run(&["queue", "flush"]);
    office.assert_unheard("diary");
    office.laptop.start();
    eventually("it reaches her own", || office.laptop.list("event_type=prompt").len() == 1);
}

#[test]
fn taking_back_goes_to_the_folders_loom_and_tells_of_the_other() {
    let mut office = Office::new();
    office.laptop.start();
    office.join(&["connect", "claude-code", "--share", "*"]).ok();
    office.session("a", &office.diary).prompt("shared by mistake");
    office.join(&["connect", "claude-code", "--share", &office.work]).ok();
    for prompt in ["it is Nectarine55x", "it is Kumquat77x"] {
        office.session("b", &office.diary).prompt(prompt);
    }
    let team = office.server.url("");
    let redact = |folder, arguments: &[&str], text: &str| {
        let mut command =
            office.laptop.command(&[&["redact", "--entity", "cairn"], arguments].concat());
        run(command.env("LOOM_URL", &team).current_dir(office.laptop.path(folder)), text.as_bytes())
    };
    redact("diary", &["--text", "-"], "Nectarine55x").fails(0, "not sent to the shared loom");
    assert!(office.laptop.files_holding("home", "Nectarine").is_empty());
    redact("work", &["--text", "-"], "Kumquat77x").fails(1, "still has 1 such entry");
    let id = text_of(&office.laptop.list("event_type=prompt&session_id=b")[0]["turn_id"]);
    redact("work", &[&id], "").ok();
    assert!(office.laptop.files_holding("home", "Kumquat").is_empty());

    redact("diary", &["--session", "a"], "").fails(0, &format!("--url {team}"));
    redact("diary", &["--session", "a", "--url", &team, "--reason", "my wombat"], "")
        .fails(0, "reason is left out");
    office.assert_unheard("mistake");
    office.assert_unheard("wombat");

    let twice = json!({"turn_id": "twice", "source": "cairn", "content": "in both"});
    office.laptop.store(twice.clone());
    office.server.store(twice);
    redact("diary", &["twice"], "").fails(0, "still has 1 such entry");
}

#[test]
fn a_hidden_repository_is_no_more_shared_than_another() {
    let office = Office::new();
    office.join(&["connect", "claude-code", "--share", &office.work]).ok();
    let session = office.session("s", &office.work);
    for (folder, word) in [(".dotfiles", "wombat"), (".nvm", "node")] {
        let path = office.laptop.repository(folder, &format!("https://example.com/any/{word}"));
        session.call("Read", &json!({"file_path": format!("{path}/file")}), &json!(word));
    }
    assert_eq!(office.server.list("event_type=tool_call").len(), 1);
    office.assert_unheard("wombat");
}
