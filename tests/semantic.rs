//! Search by meaning, with the real model. The first run fetches it, and later ones read its folder.

use std::{
    env, fs,
    io::{Read, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    thread,
};

use serde_json::{Value, json};

use crate::harness::{Loom, each, eventually, free_port, items, text_of};

const QUESTION: &str = "/v1/search?q=which+automobile+was+damaged";

/// Whatever this machine needs in order to reach the hub.
pub(crate) fn network_variables() -> impl Iterator<Item = (String, String)> {
    let is_for_network = |name: &String| {
        ["HF_", "SSL_", "PROXY"].iter().any(|word| name.to_uppercase().contains(word))
    };
    env::vars().filter(move |(name, _)| is_for_network(name))
}

fn start(loom: &mut Loom, flags: &[&str], hub: Option<String>) {
    let mut command = loom.command(&[]);
    command.envs(network_variables()).envs(hub.map(|hub| ("HF_ENDPOINT", hub)));
    loom.start_by(command, &[flags, &["--no-weave"]].concat());
}

fn embedded(loom: &Loom) {
    eventually("all is embedded", || {
        let status = loom.get("/v1/status");
        let state = text_of(&status["semantic"]);
        assert!(state == "on" || state.contains("loading"), "{state}");
        state == "on" && status["behind"]["embeddings"] == 0
    });
}

fn ids(found: &Value) -> Vec<String> {
    items(&found["hits"]).iter().map(|hit| text_of(&hit["entry"]["turn_id"])).collect()
}

/// A loom that keeps its models where the next run finds them.
pub(crate) fn with_cache() -> (Loom, PathBuf) {
    let (loom, cache) = (Loom::stopped(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("models"));
    fs::create_dir_all(&cache).unwrap();
    loom.write_file("home/loom.toml", "");
    std::os::unix::fs::symlink(&cache, loom.path("home/models")).unwrap();
    (loom, cache)
}

#[test]
fn meaning_is_found_within_filters_and_groups_until_it_is_erased() {
    let (mut loom, cache) = with_cache();
    start(&mut loom, &["--semantic"], None);
    let long =
        format!("{}The car has a dent in its door.", "The invoice is due next month. ".repeat(18));
    loom.store(json!([
        {"turn_id": "car", "source": "cairn", "project": "edge", "content": long},
        {"turn_id": "truck", "source": "cairn", "group": "ops", "content": "Our truck broke down."},
        {"turn_id": "lunch", "source": "cairn", "content": "Lunch is soup. 午餐 qzxjkvwqzxjkvw"},
    ]));
    embedded(&loom);
    assert!(!loom.server_log().contains("not embedded"));
    let found = loom.get(&format!("{QUESTION}&project=edge"));
    assert_eq!((ids(&found), &found["semantic"]), (vec!["car".to_owned()], &json!(true)));
    assert!(text_of(&found["hits"][0]["snippet"]).contains("dent"));
    assert_eq!(ids(&loom.get(QUESTION)).len(), 2);
    assert_eq!(ids(&loom.with(&loom.token("atlas"), &format!("GET {QUESTION}"), "")), ["car"]);
    let tick = loom.post("/v1/entities/cairn/lens", json!({"focus": "a damaged automobile"}));
    assert_eq!(each(items(&tick["entries"]), "turn_id")[0], "car");

    // From its folder, with no hub. The vectors are kept.
    loom.stop();
    let folder = cache.join("Xenova/all-MiniLM-L6-v2");
    let by_folder = ["--semantic-model", folder.to_str().unwrap()];
    start(&mut loom, &by_folder, Some(format!("http://127.0.0.1:{}", free_port())));
    embedded(&loom);
    loom.post("/v1/retract", json!({"turn_ids": ["truck"]}));
    assert_eq!(ids(&loom.get(QUESTION)), ["car"]);

    // An erasure reaches the vectors even while there is no model.
    loom.restart();
    let vectors = |loom: &Loom| fs::read(loom.path("home/index/vectors/vectors")).unwrap();
    assert!(vectors(&loom).iter().any(|byte| *byte != 0));
    loom.post("/v1/redact", json!({"turn_ids": ["car", "truck", "lunch"]}));
    assert!(vectors(&loom).iter().all(|byte| *byte == 0));
}

#[test]
fn without_its_model_search_goes_by_words_and_says_so() {
    let mut loom = Loom::stopped();
    start(&mut loom, &["--semantic"], Some(format!("http://127.0.0.1:{}", free_port())));
    loom.store(json!({"turn_id": "a", "source": "cairn", "content": "a dent"}));
    eventually("the fetch fails", || {
        text_of(&loom.get("/v1/status")["semantic"]).contains("cannot be fetched")
    });
    assert_eq!(loom.get("/v1/status")["behind"]["embeddings"], 1);
    let ran = loom.run(&["search", "dent"]);
    assert!(ran.stdout.contains("a dent") && ran.stderr.contains("by words alone"), "{ran:?}");
    loom.stop();
}

#[test]
fn the_reranker_prefers_an_answer_and_replies_are_embedded_before_calls_and_the_newest_first() {
    let (mut loom, _) = with_cache();
    loom.start_with(&["--no-weave"]);
    let entry = |id, kind, day, text| json!({"turn_id": id, "source": "cairn", "event_type": kind, "ts_utc": format!("2026-03-0{day}T09:00:00Z"), "content": text});
    loom.store(json!([
        entry("call", "tool_call", 3, "ls berlin"),
        entry("echo", "model_response", 1, "Many people like how Berlin sounds live."),
        entry(
            "answer",
            "model_response",
            2,
            "About 3.5 million inhabitants are registered in Berlin."
        ),
    ]));
    loom.stop();
    start(&mut loom, &["--semantic"], None);
    embedded(&loom);
    let found = loom.get("/v1/search?q=How+many+people+live+in+Berlin%3F&explain=true");
    let reranked = |at: usize| found["hits"][at]["explain"]["reranked"].as_f64().unwrap();
    assert!(ids(&found)[0] == "answer" && reranked(0) > reranked(1), "{found}");

    let order = fs::read(loom.path("home/index/vectors/seqs")).unwrap();
    assert_eq!(
        order.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect::<Vec<_>>(),
        [3, 2, 1]
    );
}

#[test]
fn a_model_that_is_not_the_pinned_one_is_refused() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", hub.local_addr().unwrap());
    let served = thread::spawn(move || {
        let (mut connection, mut request) = (hub.accept().unwrap().0, [0; 2048]);
        let length = connection.read(&mut request).unwrap();
        connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    let mut loom = Loom::stopped();
    let mut command = loom.command(&[]);
    command.env("HF_ENDPOINT", address);
    loom.start_by(command, &["--semantic"]);
    eventually("it is refused", || {
        text_of(&loom.get("/v1/status")["semantic"]).contains("SHA-256")
    });
    assert!(!served.join().unwrap().contains("/main/"));
    assert_eq!(loom.files("home/models"), [] as [PathBuf; 0]);
}
