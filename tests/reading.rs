//! Lists, search and the tail.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::{Loom, each, text_of};

fn sample() -> Loom {
    let loom = Loom::running();
    loom.store(json!([
        {"turn_id": "a", "source": "atlas", "content": "word", "ts_utc": "2026-01-03", "project": "edge", "session_id": "s1"},
        {"turn_id": "b", "source": "cairn", "content": "word", "ts_utc": "2026-01-01", "event_type": "drift", "runtime": "pi"},
        {"turn_id": "c", "source": "cairn", "content": "word", "ts_utc": "2026-01-02", "level": 2, "group": "ops"},
        {"turn_id": "d", "source": "ci", "content": "word", "ts_utc": "2026-01-02"},
        {"turn_id": "e", "source": "ci", "content": "word", "supersedes": ["d"]},
    ]));
    loom
}

/// The entries of a tail, as they come.
fn tail(loom: &Loom, query: &str, last_event_id: &str) -> impl Iterator<Item = Value> + use<> {
    let response = loom
        .http
        .get(loom.url(&format!("/v1/tail?{query}")))
        .header("Last-Event-ID", last_event_id)
        .send()
        .unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let lines = BufReader::new(response).lines().map_while(Result::ok);
    lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
}

#[test]
fn lists_search_and_tail_share_their_filters() {
    for (filter, expected) in [
        ("", "abce"),
        ("history=true", "abcde"),
        ("source=Cairn&source=atlas", "abc"),
        ("event_type=drift", "b"),
        ("runtime=pi", "b"),
        ("session_id=s1", "a"),
        ("project=edge", "a"),
        ("project=-", "bce"),
        ("group=ops", "c"),
        ("level=2&level=3", "c"),
        ("since=2026-01-02&until=2026-01-03", "c"),
        ("since=1h", "e"),
    ] {
        let loom = sample();
        // The first list is answered from the log's end, and the second, after a search, from the index.
        let from_log = each(&loom.list(&format!("after=0&{filter}")), "turn_id").concat();
        let mut found = loom.search("word", filter);
        found.sort();
        let from_index = each(&loom.list(&format!("after=0&{filter}")), "turn_id").concat();
        let tailed: Vec<_> = tail(&loom, filter, "0").take(expected.len()).collect();
        assert_eq!(
            [from_log, found.concat(), from_index, each(&tailed, "turn_id").concat()],
            [expected; 4],
            "{filter}"
        );
    }
}

#[test]
fn pages_skip_and_repeat_nothing_even_within_one_moment() {
    let loom = Loom::running();
    let entry = |n: usize| json!({"turn_id": format!("{n:03}"), "source": "a", "content": "x", "ts_utc": 1_700_000_000 - n / 100});
    loom.store((0..400).map(entry).collect::<Vec<_>>());
    let ids = |order: Vec<usize>| order.iter().map(|n| format!("{n:03}")).collect::<Vec<_>>();
    let oldest_first =
        ids((0..4).rev().flat_map(|moment| moment * 100..moment * 100 + 100).collect());
    assert_eq!(each(&loom.list("order=asc&limit=33"), "turn_id"), oldest_first);
    assert_eq!(
        each(&loom.list("limit=40"), "turn_id"),
        oldest_first.into_iter().rev().collect::<Vec<_>>()
    );
    assert_eq!(each(&loom.list("after=7&limit=33"), "turn_id"), ids((7..400).collect()));
}

#[test]
fn a_superseded_entry_says_what_replaced_it() {
    assert_eq!(sample().get("/v1/entries/d")["superseded_by"], "e");
}

#[test]
fn a_bad_request_is_a_problem_that_names_its_cause() {
    let loom = Loom::running();
    for (path, status, cause) in [
        ("/v1/entries?sorce=a", 400, "sorce"),
        ("/v1/entries?limit=1001", 400, "limit"),
        ("/v1/entries?cursor=nonsense", 400, "cursor"),
        ("/v1/search?q=a&order=asc", 400, "order"),
        ("/v1/search", 400, "q: is missing"),
        ("/v1/tail?level=high", 400, "level"),
        ("/v1/status?verbose", 400, "verbose"),
        ("/v1/entries/unknown", 404, "unknown"),
        ("/v2/entries", 404, "no route"),
        ("/v1/weave", 405, "GET"),
    ] {
        let (got, problem) = loom.try_get(path);
        assert!(
            got == status
                && problem["status"] == status
                && text_of(&problem["detail"]).contains(cause),
            "{path}: {problem}"
        );
    }
}

#[test]
fn any_text_is_a_query_and_finds_its_literal_first() {
    let loom = Loom::running();
    let uuid = "3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b";
    let literals = [
        "a\"b",
        "x:y",
        "(",
        "AND",
        "C++",
        "C#",
        "src/main.rs",
        uuid,
        "->",
        "🔥",
        "数据库",
        "ログイン",
        "café",
    ];
    let decoys = ["b then a", "y then x", "plain C code", "main of src in rs", "数字 据说 库存"];
    let entry = |text: &&str| json!({"turn_id": text, "source": "a", "content": format!("saw {text} today")});
    loom.store(literals.iter().chain(&decoys).map(entry).collect::<Vec<_>>());
    for literal in literals {
        assert_eq!(loom.search(literal, "").first().map(String::as_str), Some(literal));
    }
    for text in ["", " ", "\"", "*", "title:[1 TO", "\\", "\0", &"word ".repeat(2000)] {
        loom.search(text, "");
    }
    assert_eq!(loom.search("CAFE", ""), ["café"]);
}

#[test]
fn chinese_is_found_without_spaces() {
    let loom = Loom::running();
    loom.store(json!({"turn_id": "zh", "source": "a", "content": "部署nginx后数据库连接失败"}));
    for word in ["数据库", "失败", "nginx", "库"] {
        assert_eq!(loom.search(word, ""), ["zh"], "{word}");
    }
    assert!(loom.search("成功", "").is_empty());
}

#[test]
fn search_reads_payloads_and_filters_before_it_ranks() {
    let loom = Loom::running();
    loom.store(vec![json!({"source": "loud", "content": "timeout timeout"}); 50]);
    let output = format!(
        "{} connection timeouts on port 5432 {}",
        "noise ".repeat(200),
        "noise ".repeat(200)
    );
    loom.store(json!({"turn_id": "deep", "source": "quiet", "content": "ran it", "raw": {"steps": [{"output": output}]}}));
    let hit = &loom.get("/v1/search?q=timeout&source=quiet&limit=1")["hits"][0];
    assert_eq!(hit["entry"]["turn_id"], "deep");
    let snippet = text_of(&hit["snippet"]);
    assert!(snippet.contains("timeouts") && snippet.len() < 300, "{snippet}");
    assert!(loom.search("steps", "").is_empty(), "keys are not text");
}

#[test]
fn the_tail_follows_arrival_resumes_and_ends_with_the_server() {
    let mut loom = sample();
    let (mut live, resumed) = (tail(&loom, "", ""), tail(&loom, "after=0", "4"));
    loom.store(json!({"turn_id": "late", "source": "a", "content": "x", "ts_utc": "2020-01-01"}));
    assert_eq!(live.next().unwrap()["turn_id"], "late");
    assert_eq!(each(&resumed.take(2).collect::<Vec<_>>(), "turn_id"), ["e", "late"]);
    loom.stop();
    assert_eq!(live.next(), None);
    assert!(!loom.server_log().contains("did not finish"));
}

#[test]
fn metrics_count_writes_and_hold_no_text() {
    let loom = sample();
    loom.get("/v1/entries/a");
    let metrics = text_of(&loom.get("/metrics"));
    for line in ["loom_entries 5", "loom_writes_total{status=\"stored\"} 5", "loom_weave_behind 3"]
    {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains("/v1/entries/a"));
}
