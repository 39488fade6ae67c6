//! What search puts first, and reading on from a hit.

use serde_json::{Value, json};

use crate::harness::{Loom, each, items, text_of};

/// Each entry's text is also its id. They are one session, a second apart.
fn session(loom: &Loom, id: &str, day: &str, turns: &[(&str, &str)]) {
    let entry = |(n, (source, text)): (usize, &(&str, &str))| {
        let time = format!("{day}T09:00:{n:02}Z");
        json!({"turn_id": text, "source": source, "content": text, "session_id": id, "ts_utc": time})
    };
    loom.store(turns.iter().enumerate().map(entry).collect::<Value>());
}

fn notes(loom: &Loom, texts: &[&str]) {
    let note = |text| json!({"turn_id": text, "source": "cairn", "content": text});
    loom.store(texts.iter().map(note).collect::<Value>());
}

#[test]
fn identifiers_are_found_whole_and_by_their_parts() {
    let loom = Loom::running();
    let texts = [
        "call parseHTTPHeader",
        "set max_retry_count",
        "error TS2739",
        "cafe\u{301} PostgreSQL",
        "ёлка ΟΔΟΣ 9f8c70cb1e22aa0",
    ];
    notes(&loom, &texts);
    for (query, nth) in [
        ("http header", 0),
        ("parsehttpheader", 0),
        ("parse_http_header", 0),
        ("maxRetryCount", 1),
        ("2739", 2),
        ("café", 3),
        ("postgresql", 3),
        ("елка", 4),
        ("οδός", 4),
        ("9f8c70c", 4),
    ] {
        assert_eq!(loom.search(query, ""), [texts[nth]], "{query}");
    }
}

#[test]
fn a_pasted_error_or_a_quoted_phrase_comes_first_however_deep_it_lies() {
    let loom = Loom::running();
    let error = "connection reset by peer while reading";
    let log =
        format!("{}\nupstream: {error} headers\n{}", "noise ".repeat(9000), "noise ".repeat(9000));
    loom.store(json!({"turn_id": "log", "source": "a", "event_type": "tool_call", "content": "cat", "raw": log}));
    let near: Vec<_> = (0..150).map(|n| format!("reading peer {n}: reset connection")).collect();
    notes(&loom, &near.iter().map(String::as_str).collect::<Vec<_>>());
    for query in
        [error, "where was \"reset by peer\" on a connection?", &format!("at 09:14 today\n{error}")]
    {
        assert_eq!(loom.search(query, "")[0], "log", "{query}");
    }
    let hit = &loom.get("/v1/search?q=upstream&compact=true")["hits"][0];
    assert!(text_of(&hit["snippet"]).starts_with("upstream: connection reset"));
    assert!(hit["entry"].get("raw").is_none());

    notes(&loom, &["the tests running", "the test runs"]);
    assert_eq!(loom.search("tests running", "")[0], "the tests running");
}

#[test]
fn a_pasted_traceback_is_found_by_its_error_and_not_by_its_frames() {
    let loom = Loom::running();
    let frames = "Traceback (most recent call last):\n  File \"app.py\", line 3, in main\n";
    let other = format!("{frames}ZeroDivisionError: division by zero");
    let error = "psycopg2.OperationalError: too many clients";
    loom.store(json!([
        {"turn_id": "other", "source": "a", "content": other},
        {"turn_id": "fix", "source": "a", "content": format!("mended {error} with a pool")},
    ]));
    for depth in [1, 40] {
        assert_eq!(loom.search(&format!("{}{error}", frames.repeat(depth)), "")[0], "fix");
    }
}

#[test]
fn an_answer_is_found_by_the_words_around_it() {
    let loom = Loom::running();
    let turns = [
        ("atlas", "Which port does the staging relay use?"),
        ("cairn", "It is 48213."),
        ("atlas", "Thanks"),
    ];
    session(&loom, "s", "2026-03-05", &turns);
    session(&loom, "other", "2026-03-05", &[("cairn", "Lunch is at noon.")]);
    let found = loom.search("what is the port of the relay?", "");
    assert!(found.contains(&turns[1].1.to_owned()) && found.len() == 3, "{found:?}");
    // Keywords ask for entries that have them, and filters bind neighbours too.
    assert_eq!(loom.search("relay port", ""), [turns[0].1]);
    assert_eq!(loom.search("what is the port of the relay?", "source=cairn"), [""; 0]);

    let around =
        |query| each(items(&loom.get(&format!("/v1/entries?{query}"))["entries"]), "content");
    assert_eq!(around("around=Thanks"), turns.map(|(_, text)| text));
    assert_eq!(around("around=Thanks&limit=2"), [turns[1].1, turns[2].1]);
    assert!(loom.run(&["log", "--around", "Thanks"]).ok().contains("48213"));
    assert_eq!(loom.try_get("/v1/entries?around=Thanks&after=0").0, 400);
}

#[test]
fn a_neighbour_is_the_next_that_passes_the_filter_in_a_session_of_any_length() {
    let loom = Loom::running();
    // The first session's entries are all of one moment.
    for (session, seconds_apart, between) in [("tied", 0, 60), ("near", 1, 3), ("far", 1, 60)] {
        let (question, answer) = (50, 51 + between);
        let entry = |n: u32| {
            let (source, text) = match n {
                _ if n == question => {
                    ("atlas", format!("Which port does the {session} relay use?"))
                }
                _ if n == answer => ("atlas", format!("It is 48213, on host {between}.")),
                _ if (question..answer).contains(&n) => ("cron", "tick".to_owned()),
                _ => ("atlas", "Carry on.".to_owned()),
            };
            let second = n * seconds_apart;
            let time = format!("2026-03-05T09:{:02}:{:02}Z", second / 60, second % 60);
            json!({"source": source, "content": text, "project": session, "session_id": session, "ts_utc": time})
        };
        loom.store((0..160).map(entry).collect::<Value>());
        let finds_answer = |filter: &str| {
            let hits = loom.get(&format!(
                "/v1/search?q=what+is+the+port+of+the+relay%3F&level=0&project={session}{filter}"
            ));
            items(&hits["hits"]).iter().any(|hit| hit["entry"].to_string().contains("is 48213"))
        };
        assert!(finds_answer("&source=atlas") && !finds_answer(""), "{session}");
    }
}

#[test]
fn a_named_source_or_date_counts_and_explain_says_so() {
    let loom = Loom::running();
    session(&loom, "a", "2026-03-05", &[("atlas", "rotated the old edge key by hand")]);
    session(&loom, "b", "2026-04-20", &[("cairn", "rotated the key")]);
    assert_eq!(loom.search("who rotated a key?", "")[0], "rotated the key");
    for query in [
        "when did Atlas rotate a key?",
        "who rotated a key on 5 March 2026?",
        "what happened in March 2026?",
    ] {
        assert_eq!(loom.search(query, "")[0], "rotated the old edge key by hand", "{query}");
    }
    session(&loom, "c", "2026-05-01", &[("cairn", "the world atlas")]);
    assert_eq!(loom.search("what did atlas do?", "")[0], "rotated the old edge key by hand");
    let hit = &loom.get("/v1/search?q=atlas+key&explain=true")["hits"][0];
    let part = |name: &str| hit["explain"][name].as_f64().unwrap();
    let sum: f64 = ["text", "meaning", "neighbours", "session", "named"].map(part).iter().sum();
    let score = sum * part("kind") * part("source") * part("date") * part("recency");
    assert!(part("source") > 1.0 && (score - hit["score"].as_f64().unwrap()).abs() < 1e-4, "{hit}");
    assert!(
        loom.run(&["search", "atlas key", "--explain"]).ok().contains("× source 1.70 × recency 0.")
    );
}

#[test]
fn repeats_collapse_and_hide_nothing() {
    let loom = Loom::running();
    notes(&loom, &["the backup disk is nearly full, and nobody has looked at it"]);
    let tick = |n| json!({"source": "ops", "event_type": "cron_tick", "content": format!("backup {n} ok")});
    loom.store((0..500).map(tick).collect::<Value>());
    let found = loom.get("/v1/search?q=backup");
    let repeats: Vec<_> = items(&found["hits"]).iter().map(|hit| hit["repeats"].clone()).collect();
    assert_eq!(repeats, [499, 0]);
    assert_eq!(loom.get("/v1/search?q=backup+77")["hits"][0]["snippet"], "backup 77 ok");
    assert_eq!(loom.search("backup", "history=true").len(), 10);
}

#[test]
fn a_thread_of_one_entry_takes_no_second_place() {
    let loom = Loom::running();
    notes(&loom, &["the relay has moved"]);
    loom.weave();
    assert_eq!(loom.search("relay", ""), ["the relay has moved"]);
    assert_eq!(loom.search("relay", "level=1").len(), 1);
}

#[test]
fn a_long_entry_does_not_win_through_its_neighbours() {
    let loom = Loom::running();
    let essay = "general advice about many other matters of no concern here ".repeat(40);
    let turns = [("ann", "the lease"), ("bo", &essay[..120]), ("ann", "in Lisbon")];
    session(&loom, "a", "2026-03-01", &turns);
    loom.store(json!({"source": "bo", "content": essay, "session_id": "a", "ts_utc": "2026-03-01T09:00:01Z"}));
    let hits = loom.get("/v1/search?q=when+does+the+lease+in+Lisbon+end%3F&explain=true");
    let lent = |length: usize| {
        let is_it = |hit: &&Value| text_of(&hit["entry"]["content"]).len() == length;
        items(&hits["hits"]).iter().find(is_it).unwrap()["explain"]["neighbours"].as_f64().unwrap()
    };
    assert!(lent(essay.len()) < lent(120) / 2.0, "{hits}");
}

#[test]
fn todays_correction_comes_before_old_notes_and_an_answer_before_its_question() {
    let loom = Loom::running();
    let old = |n| json!({"source": "ops", "content": format!("the gateway timeout is {n}0 seconds"), "ts_utc": "2024-04-01T09:00:00Z"});
    loom.store((1..=6).map(old).collect::<Value>());
    let correction = "after the outage we raised the timeout of the gateway to two minutes";
    notes(&loom, &[correction]);
    assert_eq!(loom.search("What is the current gateway timeout?", "")[0], correction);

    let turns = [("ann", "Why did we choose Redis?"), ("bo", "Its keys expire by themselves.")];
    session(&loom, "a", "2026-03-01", &turns);
    assert_eq!(loom.search("Why did we choose Redis?", "")[0], "Its keys expire by themselves.");
}

#[test]
fn a_word_is_found_in_either_spelling_and_in_decomposed_hangul() {
    let loom = Loom::running();
    let decomposed = "\u{1112}\u{116c}\u{110b}\u{1174}\u{1105}\u{1169}\u{11a8}.md";
    notes(&loom, &["the colors are serialized", decomposed]);
    assert_eq!(loom.search("colour", ""), ["the colors are serialized"]);
    assert_eq!(loom.search("회의록", ""), [decomposed]);
}

#[test]
fn the_last_error_of_a_long_log_is_searched_for() {
    let loom = Loom::running();
    let error = "error: the linker cannot find libssl";
    notes(&loom, &[error, "compiling the crate"]);
    let log = format!("{}{error}\nbye", "compiling one more crate of many\n".repeat(2500));
    assert_eq!(loom.run(&["search", "--json", &log]).json()["hits"][0]["snippet"], error);
    assert_eq!(loom.post("/v1/search", json!({"q": log}))["hits"][0]["snippet"], error);
}

#[test]
fn today_is_the_callers_day() {
    let loom = Loom::running();
    let now = jiff::Timestamp::now();
    let entry = json!({"source": "ops", "content": "deployed", "ts_utc": now - jiff::SignedDuration::from_hours(3)});
    loom.store(entry);
    let minutes = i32::try_from(now.as_second() / 60 % 1440).unwrap();
    let date_factor = |hour: i32| {
        let offset = (hour * 60 - minutes + 720).rem_euclid(1440) - 720;
        let hits =
            loom.get(&format!("/v1/search?q=deployed+today&explain=true&utc_offset={offset}"));
        hits["hits"][0]["explain"]["date"].as_f64().unwrap()
    };
    assert!(date_factor(12) > 2.0 && date_factor(1) < 2.0);
}

#[test]
fn a_compact_hit_in_a_calls_output_names_the_call_and_a_reply_that_is_cut_says_so() {
    let loom = Loom::running();
    let call = |n| json!({"source": "ops", "event_type": "tool_call", "content": format!("Bash: make {n}"), "raw": format!("no space left {n} {}", "-".repeat(900_000))});
    (0..12).for_each(|n| drop(loom.store(call(n))));
    let compact = loom.get("/v1/search?q=space&compact=true&limit=12");
    assert_eq!(items(&compact["hits"]).len(), 12);
    assert!(text_of(&compact["hits"][0]["entry"]["content"]).starts_with("Bash: make"));
    assert!(text_of(&loom.get("/v1/search?q=space&limit=12")["note"]).contains("too large"));
}
