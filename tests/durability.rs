//! Kills, damage, full disks, backups, and stores from earlier versions.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Loom, each, eventually, in_parallel, items, text_of};

pub(crate) fn note(id: &str) -> Value {
    json!({"turn_id": id, "source": "cairn", "content": format!("note {id}")})
}

pub(crate) fn head(loom: &Loom) -> String {
    let head = loom.get("/v1/status")["head"].take();
    format!("{}:{}", head["seq"], text_of(&head["hash"]))
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1 << (at % 8);
    fs::write(path, bytes).unwrap();
}

#[test]
fn fifty_kills_under_sixteen_writers_lose_nothing_and_double_nothing() {
    let mut loom = Loom::stopped();
    // Each writer sends an entry again until it is answered, as the queue does.
    let mut acknowledged: Vec<Vec<(String, Value)>> = vec![Vec::new(); 16];
    for round in 0..50 {
        loom.start_with(&[]);
        let (pid, answers) = (loom.server_pid(), AtomicUsize::new(0));
        let more = in_parallel(16, |writer| {
            let answered = (acknowledged[writer].len()..).map_while(|n| {
                let id = format!("{writer}-{n}");
                let reply = loom
                    .prepare(None, "POST /v1/entries")
                    .body(note(&id).to_string())
                    .send()
                    .ok()?
                    .text()
                    .ok()?;
                if answers.fetch_add(1, Ordering::Relaxed) == 5 + round * 7 % 60 {
                    kill_process(pid, Signal::KILL).unwrap();
                }
                Some((
                    id,
                    serde_json::from_str::<Value>(&reply).unwrap()["results"][0]["seq"].take(),
                ))
            });
            answered.collect::<Vec<_>>()
        });
        acknowledged.iter_mut().zip(more).for_each(|(all, more)| all.extend(more));
        loom.stop_with(Signal::KILL);
        loom.run(&["verify"]).ok();
    }

    loom.start();
    let entries = loom.list("level=0&limit=1000");
    let stored: BTreeMap<_, _> =
        entries.iter().map(|entry| (text_of(&entry["turn_id"]), &entry["seq"])).collect();
    assert_eq!(stored.len(), entries.len(), "no id is stored twice");
    for (id, seq) in acknowledged.iter().flatten() {
        assert_eq!(stored.get(id), Some(&seq), "{id}");
    }
    loom.weave();
    let covered: usize =
        loom.list("level=1&limit=1000").iter().map(|thread| items(&thread["refs"]).len()).sum();
    assert_eq!(covered, entries.len());
}

#[test]
fn after_a_clean_stop_any_changed_byte_is_reported() {
    let mut loom = Loom::embedded().started();
    loom.store(json!([note("a"), note("b")]));
    loom.post("/v1/redact", json!({"turn_ids": ["a"]}));
    loom.store(note("c"));
    loom.run(&["verify"]).fails(1, "in use by the server");
    loom.stop();
    assert!(loom.run(&["verify"]).ok().starts_with("Intact: 5 entries (1 erased)"));
    let files = loom.files("home/log");
    assert_eq!(files.len(), 4, "two segments, the format and the seal");
    for path in files {
        for at in 0..fs::read(&path).unwrap().len() {
            flip(&path, at);
            let ran = loom.run(&["verify"]);
            let name = path.file_name().unwrap().to_str().unwrap();
            assert!(
                ran.code == 1 && (ran.stderr.contains(name) || ran.stderr.contains("is in format")),
                "{name} at {at}: {ran:?}"
            );
            flip(&path, at);
        }
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        loom.run(&["verify"]).fails(1, "error");
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn damage_is_named_and_every_intact_entry_can_be_saved() {
    let mut loom = Loom::embedded().started();
    loom.store(["a", "b", "c", "d", "e"].map(note).to_vec());
    let first = loom.get("/v1/entries/a");
    loom.stop();
    let path = loom.path("home/log/00000000000000000001.seg");
    let frame = fs::read(&path).unwrap().len() / 5;
    // The body of the second is lost. Of the fourth only the frame's head is, and the chain vouches for the rest.
    flip(&path, 2 * frame - 5);
    flip(&path, 3 * frame + 1);
    let damaged = fs::read(&path).unwrap();

    loom.run(&["serve", "--listen", "127.0.0.1:0"])
        .fails(1, &format!("01.seg at offset {frame}: at entry 2"));
    let report = loom.run(&["verify"]);
    report.fails(1, &format!("01.seg, offset {}: at entry 4", 3 * frame));
    report.fails(
        1,
        "4 entries are intact. Restore a backup, or save them with `loom restore --salvage",
    );
    assert_eq!(fs::read(&path).unwrap(), damaged);

    fs::rename(loom.path("home"), loom.path("damaged")).unwrap();
    loom.run(&["restore", "damaged"]).fails(1, "Nothing was restored");
    assert!(loom.run(&["restore", "--salvage", "damaged"]).ok().contains("with 1 entry lost"));
    loom.run(&["verify"]).ok();
    loom.start();
    let saved: Vec<_> =
        loom.list("after=0").iter().map(|entry| json!([entry["turn_id"], entry["seq"]])).collect();
    assert_eq!(saved, [json!(["a", 1]), json!(["c", 3]), json!(["d", 4]), json!(["e", 5])]);
    assert_eq!(loom.get("/v1/entries/a"), first);
}

#[test]
fn a_backup_taken_while_serving_restores_with_the_same_seq_and_chain() {
    let (mut old, mut new) = (Loom::running(), Loom::stopped());
    old.write_file("home/entities/cairn/anchor.json", "{}");
    let token = old.token("cairn");
    old.store((0..2000).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    let noted = head(&old);
    in_parallel(3, |role| {
        for n in 0..4 {
            match role {
                0 => drop(old.run(&["backup", &format!("backup{n}")]).ok()),
                1 => drop(old.store(note(&format!("more {n}")))),
                _ => drop(old.post("/v1/redact", json!({"turn_ids": [n.to_string()]}))),
            }
        }
    });
    old.run(&["backup", "backup0"]).fails(1, "already holds something");
    old.run(&["verify", "backup0", "--head", &noted]).ok();
    old.run(&["verify", "backup0", "--head", &noted.replace("2001:", "2000:")])
        .fails(1, "another history");
    old.run(&["verify", "backup0", "--head", &noted.replace("2001:", "9999:")])
        .fails(1, "not in the log");

    let everything = |loom: &Loom| (head(loom), loom.list("after=0&history=true&limit=1000"));
    let before = everything(&old);
    old.stop();
    old.run(&["backup", "last"]).ok();
    let backup = old.path("last").display().to_string();
    new.run(&["restore", &backup]).ok();
    new.run(&["restore", &backup]).fails(1, "already holds");
    new.start();
    assert_eq!(everything(&new), before);
    new.with(&token, "POST /v1/entities/cairn/anchor/load", json!({}));
}

#[test]
fn a_damaged_index_is_rebuilt() {
    let mut loom = Loom::running();
    loom.store((0..50).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    let harms: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |bytes| bytes[..bytes.len() / 2].to_vec(),
        |bytes| vec![0xA5; bytes.len()],
        |bytes| {
            bytes
                .iter()
                .enumerate()
                .map(|(at, byte)| if at > 40 && at % 61 == 0 { !byte } else { *byte })
                .collect()
        },
    ];
    for harm in harms {
        for ending in ["run", "summary", "meta.json", "term", "idx", "fast"] {
            loom.search("note", "");
            loom.stop();
            for path in loom
                .files("home/index")
                .iter()
                .filter(|path| path.to_str().unwrap().ends_with(ending))
            {
                fs::write(path, harm(fs::read(path).unwrap())).unwrap();
            }
            loom.start();
            assert_eq!(
                (loom.list("").len(), loom.search("17", "")),
                (50, vec!["17".into()]),
                "{ending}"
            );
            assert_eq!(
                loom.store((0..50).map(|n| note(&n.to_string())).collect::<Vec<_>>())["duplicate"],
                50
            );
        }
    }
}

/// A server, and a way to limit the size of its files. That stands in for a full disk, and takes no privileges.
#[cfg(target_os = "linux")]
fn with_little_room(mut loom: Loom) -> (Loom, impl Fn(Option<u64>)) {
    use rustix::process::{Resource, Rlimit, prlimit};
    let mut shell = loom.isolated("/bin/sh");
    shell.args(["-c", r#"trap '' XFSZ; exec "$0" "$@""#, env!("CARGO_BIN_EXE_loom")]);
    loom.start_by(shell, &["--no-weave"]);
    let pid = loom.server_pid();
    (loom, move |current| {
        prlimit(Some(pid), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    })
}

#[cfg(target_os = "linux")]
#[test]
fn an_erasure_that_finds_the_disk_full_says_so_and_is_finished_later() {
    use crate::take_back::traces;
    let mut loom = Loom::embedded().started();
    let word = |id, word| json!({"turn_id": id, "source": "cairn", "content": word});
    loom.store(json!([word("a", "falcon"), word("b", "wombat")]));
    loom.stop();
    let (mut loom, allow) = with_little_room(loom);
    // Room for the ruling, and none for the index.
    allow(Some(3000));
    let (status, problem) = loom.try_post("/v1/redact", r#"{"turn_ids":["a"]}"#);
    assert!(
        status == 503 && text_of(&problem["detail"]).contains("hidden, but not yet erased"),
        "{problem}"
    );
    assert_eq!(
        ["a", "b", "unknown"].map(|id| loom.try_get(&format!("/v1/entries/{id}")).0),
        [410, 200, 404]
    );
    assert!(!traces(&loom, "falcon").is_empty());
    allow(None);
    eventually("the server finishes it unasked", || traces(&loom, "falcon").is_empty());
    eventually("it says so", || loom.try_post("/v1/redact", r#"{"turn_ids":["a"]}"#).0 == 200);

    allow(Some(3000));
    assert_eq!(loom.try_post("/v1/redact", r#"{"turn_ids":["b"]}"#).0, 503);
    loom.stop_with(Signal::KILL);
    loom.start();
    eventually("the start finishes it", || traces(&loom, "wombat").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_writes_keeps_serving_reads_and_loses_nothing() {
    let (mut loom, allow) = with_little_room(Loom::embedded());
    loom.write_file("home/entities/cairn/anchor.json", "{}");
    // So many that no room is made after them.
    loom.store((0..400).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    let size = fs::metadata(loom.path("home/log/00000000000000000001.seg")).unwrap().len();
    allow(Some(size + 100));
    assert_eq!(loom.try_post("/v1/entries", note("half written").to_string()).0, 503);
    allow(Some(0));

    let refused =
        loom.prepare(None, "POST /v1/entries").body(note("refused").to_string()).send().unwrap();
    assert!(refused.status() == 503 && refused.headers().contains_key("retry-after"));
    assert!(
        loom.run(&["append", "--source", "cairn", "--id", "queued", "waits"])
            .ok()
            .starts_with("queued")
    );
    assert_eq!((loom.list("limit=1000").len(), loom.search("399", "")), (400, vec!["399".into()]));
    assert!(loom.run(&["lens", "cairn"]).ok().contains("note 399"));
    loom.run(&["anchor", "cairn"]).ok();
    assert!(loom.run(&["fleet", "--check"]).stdout.contains("writes_failing"));

    allow(None);
    loom.run(&["queue", "flush"]).ok();
    loom.run(&["fleet", "--check"]).ok();
    eventually("it is searchable", || loom.search("waits", "") == ["queued"]);
    loom.stop();
    loom.run(&["verify"]).ok();
}

/// A stopped loom with a copy of a fixture for its home. `fixtures/README.md` says what each holds.
fn with_fixture(name: &str) -> (Loom, PathBuf) {
    let (loom, fixture) =
        (Loom::embedded(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name));
    for file in walkdir::WalkDir::new(&fixture)
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file())
    {
        let relative = file.path().strip_prefix(&fixture).unwrap();
        loom.write_file(&format!("home/{}", relative.display()), fs::read(file.path()).unwrap());
    }
    (loom, fixture)
}

#[test]
fn a_store_of_format_2_opens_whole_and_its_pack_can_be_erased_from() {
    let (mut loom, fixture) = with_fixture("log-2-packed");
    loom.run(&["verify", "--head", fs::read_to_string(fixture.join("head")).unwrap().trim()]).ok();
    loom.start();
    let text = |n| format!("entry {n}: {}", "the relay was reloaded. ".repeat(1500));
    let expected: Vec<_> = (1..40).map(text).chain(["after the pack".into()]).collect();
    assert_eq!(each(&loom.list("after=0"), "content"), expected);

    loom.post("/v1/redact", json!({"text": "the relay"}));
    let first = loom.path("home/log/00000000000000000001.seg");
    assert!(loom.files_holding("home", "the relay").is_empty());
    // Were it still a pack, its bytes would not tell.
    assert!(!fs::read(first).unwrap().starts_with(b"loompack"));
    loom.stop();
    loom.run(&["verify"]).ok();
}

#[test]
fn a_released_store_and_its_queue_open_whole() {
    let (mut loom, _) = with_fixture("log-2");
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(each(&beyond_the_fixture(&loom), "content"), ["queued while the server was away"]);
}

/// Checks that a loom holds all that `fixtures/log-2` does, and gives the entries that came after.
pub(crate) fn beyond_the_fixture(loom: &Loom) -> Vec<Value> {
    let expected: Value =
        serde_json::from_str(include_str!("fixtures/log-2/expected.json")).unwrap();
    let (head, url) = (text_of(&expected["head"]), loom.url(""));
    loom.run(&["backup", "copy", "--url", &url]).ok();
    loom.run(&["verify", "copy", "--head", &head]).ok();

    let mut entries = loom.list("after=0&history=true&source=atlas&source=cairn");
    let later = entries.split_off(items(&expected["entries"]).len());
    for (found, written) in entries.iter().zip(items(&expected["entries"])) {
        // A later version may add fields, and may change none.
        assert!(
            written.as_object().unwrap().iter().all(|(field, value)| found[field] == *value),
            "{found} is not {written}"
        );
    }
    assert_eq!(
        ["expired", "redacted"].map(|id| loom.try_get(&format!("/v1/entries/{id}")).0),
        [410, 410]
    );
    let tick = loom.with(
        &text_of(&expected["token"]),
        "POST /v1/entities/cairn/lens",
        json!({"session_id": "s"}),
    );
    assert_eq!(
        (&tick["tick"], each(items(&tick["notices"]), "kind")),
        (&json!(2), vec!["retracted".into(), "redacted".into()])
    );
    later
}

#[test]
fn a_salvage_does_not_reopen_a_loom_that_lost_its_only_token() {
    let mut loom = Loom::embedded();
    loom.token("cairn");
    let path = loom.path("home/log/00000000000000000001.seg");
    flip(&path, 100);
    fs::rename(loom.path("home"), loom.path("damaged")).unwrap();
    loom.run(&["restore", "--salvage", "damaged"]).ok();
    loom.start();
    assert_eq!(loom.request(None, "GET /v1/status", "").0, 401);
}

#[test]
fn a_backup_is_never_of_another_loom_than_the_one_named() {
    let (mut loom, elsewhere) = (Loom::running(), Loom::stopped());
    loom.stop();
    loom.run(&["backup", "copy", "--url", &elsewhere.url("")]).fails(3, "no loom answers");
    fs::create_dir_all(loom.path("empty")).unwrap();
    loom.run(&["backup", "empty/."]).ok();
}

#[test]
fn an_index_that_miscounts_its_entries_is_rebuilt() {
    let mut loom = Loom::running();
    loom.store(["a", "b", "c", "d", "e"].map(note).to_vec());
    loom.stop();
    let meta = fs::read_to_string(loom.path("home/index/search/meta.json")).unwrap();
    assert!(meta.contains(r#""max_doc": 5"#));
    loom.write_file(
        "home/index/search/meta.json",
        meta.replace(r#""max_doc": 5"#, r#""max_doc": 4"#),
    );
    loom.start();
    assert_eq!(loom.list("").len(), 5);
}
