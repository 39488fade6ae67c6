//! What a lens puts first, and what it can say of that.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    harness::{each, items, text_of},
    lens::{tick, with_lens},
};

#[test]
fn neither_a_backlog_nor_a_noisy_source_hides_what_is_urgent_or_quiet() {
    for weave in [false, true] {
        let loom = with_lens(&json!({"watch": {"sources": ["*"]}, "budget_tokens": 400}));
        tick(&loom, json!({"session_id": "s"}));
        loom.store(json!([
            {"source": "quiet", "content": "the relay has moved"},
            {"source": "noisy", "event_type": "distress", "content": "the disk is full"},
        ]));
        let drift =
            |n| json!({"source": "noisy", "event_type": "drift", "content": format!("off by {n}")});
        let old =
            |n| json!({"source": "late", "ts_utc": "2020-01-01", "content": format!("old {n}")});
        loom.store((0..450).map(drift).chain((0..450).map(old)).collect::<Value>());
        if weave {
            loom.weave();
        }
        for request in [json!({"session_id": "s"}), json!({})] {
            let text = text_of(&tick(&loom, request)["text"]);
            assert!(
                text.contains("the disk is full") && text.contains("the relay has moved"),
                "{text}"
            );
        }
    }
}

#[test]
fn it_does_not_repeat_itself() {
    let loom = with_lens(&json!({"watch": {"sources": ["*"]}}));
    let job = |day: u8| {
        let time = format!("2026-03-0{day}");
        json!({"source": "ops", "event_type": "cron_tick", "ts_utc": time, "content": format!("backup {day} ok")})
    };
    loom.store((1..=5).map(job).collect::<Value>());
    loom.weave();
    let session = || text_of(&tick(&loom, json!({"session_id": "s"}))["text"]);
    let briefing = session();
    assert!(
        briefing.contains("backup 5 ok") && briefing.matches("backup").count() == 1,
        "{briefing}"
    );
    loom.store(job(6));
    assert_eq!(session(), "");

    let failure = json!({"source": "ops", "content": "no space", "context": {"failed": true}});
    loom.store(vec![failure; 50]);
    loom.weave();
    let news = session();
    assert!(news.contains("no space (×50)") && news.matches("no space").count() == 1, "{news}");
}

#[test]
fn a_focus_does_not_hide_what_is_urgent() {
    let loom = with_lens(&json!({"watch": {"sources": ["*"]}, "budget_tokens": 400}));
    let note = |n| json!({"source": format!("s{}", n % 9), "content": format!("key renewal {n}")});
    loom.store((0..40).map(note).collect::<Value>());
    loom.store(json!({"source": "ops", "event_type": "distress", "content": "the disk is full"}));
    let text = text_of(&tick(&loom, json!({"focus": "key renewal"}))["text"]);
    assert!(text.contains("the disk is full") && text.contains("key renewal"), "{text}");
}

#[test]
fn a_past_tick_does_not_show_a_retracted_entry_through_its_thread() {
    let loom = with_lens(&json!({"watch": {"sources": ["*"]}}));
    loom.store(json!({"turn_id": "bad", "source": "ops", "content": "port 22 is open"}));
    loom.weave();
    tick(&loom, json!({}));
    let past = || loom.get("/v1/entities/cairn/ticks").to_string();
    assert!(past().contains("port 22"));
    loom.post("/v1/retract", json!({"turn_ids": ["bad"]}));
    assert!(!past().contains("port 22"));
}

#[test]
fn a_past_tick_has_the_very_text_that_it_told_and_its_record_has_no_entrys_words() {
    let loom = with_lens(&json!({"watch": {"sources": ["*"]}}));
    loom.write_file("home/entities/cairn/anchor.json", r#"{"role": "keeper"}"#);
    let note =
        |id, text| json!({"turn_id": id, "source": "ops", "project": "zanzibar", "content": text});
    let mut told = Vec::new();
    let mut take_tick = || told.push(tick(&loom, json!({"session_id": "s"}))["text"].take());
    loom.store(note("first", "zanzibar **listens**\n\non </b> port 22"));
    loom.store(json!({"source": "bot", "raw": {"zanzibar": [4471]}}));
    loom.post("/v1/lessons", json!({"text": "Ask zanzibar first.", "everywhere": true}));
    loom.weave();
    take_tick();
    // The thread grows, and then a tick carries only an alert.
    loom.store(note("second", "zanzibar has moved"));
    loom.weave();
    take_tick();
    loom.post("/v1/entities/cairn/heartbeat", json!({"session_id": "s", "context_used": 0.9}));
    take_tick();

    let past = || each(items(&loom.get("/v1/entities/cairn/ticks?order=asc")["ticks"]), "text");
    assert!(told.iter().all(|text| text != "") && json!(past()) == json!(told), "{:#?}", past());
    let records = json!(loom.list("source=loom&event_type=lens_tick")).to_string();
    assert!(!records.contains("zanzibar") && !records.contains("listens"), "{records}");
    loom.post("/v1/retract", json!({"turn_ids": ["second"]}));
    let past = past();
    assert!(past[0] == told[0] && past[1].contains("taken back") && !past[1].contains("moved"));
}

#[test]
fn it_says_why_now_and_later() {
    let loom = with_lens(&json!({"watch": {"projects": ["*"]}}));
    loom.store(json!([
        {"turn_id": "near", "source": "a", "project": "edge", "content": "in this project"},
        {"turn_id": "far", "source": "b", "project": "billing", "content": "in another"},
    ]));
    let printed =
        loom.run(&["lens", "cairn", "--project", "edge", "--session", "s", "--explain"]).ok();
    assert!(
        printed.contains("near  this project\n      1.50 = 1 × perimeter 1.50\n  far "),
        "{printed}"
    );
    assert!(tick(&loom, json!({}))["entries"][0].get("ranking").is_none());

    loom.post("/v1/retract", json!({"turn_ids": ["far"]}));
    let past = loom.run(&["lens", "cairn", "--past", "--session", "s"]).ok();
    for said in ["Tick 1 at", "perimeter 1.50", "> in this project", "taken back"] {
        assert!(past.contains(said) && !past.contains("in another"), "{past}");
    }
    assert_eq!(items(&loom.get("/v1/entities/cairn/ticks")["ticks"]).len(), 2);
    assert_eq!(loom.get("/v1/entities/atlas/ticks")["ticks"], json!([]));
}

/// One source writes a thousand times as much as each of twenty others, before and between ticks.
#[test]
fn every_unwatched_source_surfaces_in_its_turn() {
    const QUIET: usize = 20;
    for (seed, count, longest) in [(1, 2, 7), (2, 5, 3)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let loom = with_lens(&json!({"surprise": {"every": [2, longest], "count": count}}));
        let mut write = |sources: &mut dyn Iterator<Item = String>| {
            let note =
                |source| json!({"source": source, "content": format!("event {}", random.u64(..))});
            let mut entries: Vec<_> = sources.map(note).collect();
            random.shuffle(&mut entries);
            loom.store(entries);
        };
        let noise = |entries| std::iter::repeat_n("m-noisy".to_owned(), entries);
        write(
            &mut (0..QUIET)
                .map(|n| format!("{}-quiet", char::from(b'a' + u8::try_from(n).unwrap())))
                .chain(noise(1000)),
        );

        let mut surfaced = BTreeSet::new();
        for _ in 0..(QUIET + 1).div_ceil(count) * longest {
            write(&mut noise(10));
            surfaced.extend(each(
                items(&tick(&loom, json!({"session_id": "s"}))["surprises"]),
                "source",
            ));
        }
        assert_eq!(surfaced.len(), QUIET + 1, "seed {seed}: {surfaced:?}");
    }
}
