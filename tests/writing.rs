//! `POST /v1/entries`.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::harness::{Loom, each, in_parallel, items, text_of};

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_id_is_stored_once_for_ever() {
    let mut loom = Loom::running();
    let id = "0B9F3A52-7C1D-4E0A-9B7E-3D2F1A6C8E44";
    let entry =
        json!({"turn_id": id, "source": "cairn", "content": "rotated the edge certificate"});
    let result = json!({"turn_id": id.to_lowercase(), "seq": 1, "status": "stored"});
    assert_eq!(
        loom.store(entry.clone()),
        json!({"stored": 1, "duplicate": 0, "conflict": 0, "rejected": 0, "results": [result]})
    );
    assert_eq!(loom.store(entry.clone())["duplicate"], 1);
    loom.restart();
    assert_eq!(
        loom.store(entry)["results"][0],
        json!({"turn_id": id.to_lowercase(), "seq": 1, "status": "duplicate"})
    );

    let (status, reply) = loom.try_post(
        "/v1/entries",
        json!({"turn_id": id, "source": "cairn", "content": "other"}).to_string(),
    );
    assert_eq!((status, &reply["conflict"]), (409, &json!(1)));
    assert_eq!(loom.get(&format!("/v1/entries/{id}"))["content"], "rotated the edge certificate");
}

#[test]
fn a_bad_entry_is_named_and_costs_no_other() {
    let loom = Loom::running();
    let body = "{\"source\":\"a\",\"content\":\"one\"}\n\
                {\"source\":\"a\",\"content\":\"x\",\"ts_utc\":\"01/02/2026\"}\n\
                {\"source\":\"a\",\"content\":\"cut\n\
                {\"content\":\"whose?\"}\n\
                {\"source\":\"a\",\"content\":\"x\",\"supersedes\":[\"nothing\"]}\n\
                {\"source\":\"a\",\"content\":\"two\"}";
    let (status, reply) = loom.try_post("/v1/entries", body);
    assert_eq!((status, &reply["stored"], &reply["rejected"]), (422, &json!(2), &json!(4)));
    let starts = [
        "line 2: ts_utc: \"01/02/2026\" is ambiguous",
        "line 3: not valid JSON",
        "line 4: source: is missing",
        "line 5: supersedes:",
    ];
    for (error, start) in each(&items(&reply["results"])[1..5], "error").iter().zip(starts) {
        assert!(error.starts_with(start), "{error}");
    }
    assert_eq!(each(&loom.list("after=0"), "content"), ["one", "two"]);
}

#[test]
fn the_status_names_the_only_cause() {
    let loom = Loom::running();
    let fine = json!({"source": "a", "content": "fine"});
    let reserved = json!({"source": " Loom", "content": "x"});
    let huge = json!({"source": "a", "content": "x".repeat(4 << 20)});
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    for (body, expected) in [
        (json!([fine, reserved]), 403),
        (json!([fine, huge]), 413),
        (json!([fine, reserved, huge]), 422),
        (json!([fine, {"source": "a", "raw": deep}]), 422),
    ] {
        let (status, reply) = loom.try_post("/v1/entries", body.to_string());
        assert_eq!((status, &reply["stored"]), (expected, &json!(1)));
    }
}

#[test]
fn a_request_past_a_limit_is_refused_whole() {
    let loom = Loom::running();
    let many = "{\"source\":\"a\",\"content\":\"x\"}\n".repeat(100_001);
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(129);
    for (body, limit) in [(many.into_bytes(), "100,000"), (bomb, "128 MiB")] {
        let (status, problem) = loom.try_post("/v1/entries", body);
        assert!(status == 413 && text_of(&problem["detail"]).contains(limit), "{problem}");
    }
    let announced = loom.exchange("POST /v1/entries HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 200000000\r\n\r\n");
    assert!(
        announced.starts_with("HTTP/1.1 413") && announced.contains("application/problem+json"),
        "{announced}"
    );
    assert_eq!(loom.try_post("/v1/entries", " \n").0, 400);
    assert_eq!(loom.get("/v1/status")["entries"], 0);
}

#[test]
fn every_layout_is_taken_zipped_or_not() {
    let loom = Loom::running();
    let entries = json!([{"source": "a", "content": "one"}, {"source": "a", "content": "two"}]);
    let lines = format!("{}\r\n\r\n{}\r\n", entries[0], entries[1]);
    for body in [
        entries.to_string(),
        format!("{entries:#}"),
        format!("{:#}{:#}", entries[0], entries[1]),
        lines,
    ] {
        for body in [gzip(body.as_bytes()), body.into_bytes()] {
            let (status, reply) = loom.try_post("/v1/entries", body);
            assert_eq!((status, &reply["stored"]), (200, &json!(2)));
        }
    }
}

#[test]
fn an_entry_comes_back_as_it_was_sent() {
    let loom = Loom::running();
    let payload = r#"{"z":1.10,"a":[12345678901234567890123,1e400]}"#;
    let body = format!(
        r#"{{"turn_id":"a/b c","source":"Cairn","content":"cut \ud83d","raw":{payload},"mood":0.50,"seq":99,"ts_utc":"2026-03-05 11:30 +02:00"}}"#
    );
    assert_eq!(loom.try_post("/v1/entries", body).0, 200);
    let over_http =
        loom.http.get(loom.url("/v1/entries/a%2Fb%20c")).send().unwrap().text().unwrap();
    for text in [over_http, loom.run(&["export"]).ok()] {
        for part in [
            &format!(r#""raw":{payload}"#),
            r#""mood":0.50"#,
            r#""seq":1,"source":"cairn","event_type":"note","runtime":"raw","ts_utc":"2026-03-05T09:30:00Z","level":0"#,
            r#""provenance":{"given":{"seq":99}}"#,
            "\"content\":\"cut \u{fffd}\"",
            r#""verified":false"#,
        ] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
    }
}

#[test]
fn racing_duplicates_give_one_entry_and_one_thread() {
    let loom = Loom::running();
    let replies =
        in_parallel(10, |_| loom.store(json!({"turn_id": "once", "source": "a", "content": "x"})));
    assert_eq!(replies.iter().filter(|reply| reply["stored"] == 1).count(), 1);
    in_parallel(2, |_| loom.weave());
    assert_eq!(each(&loom.list("after=0&history=true"), "event_type"), ["note", "thread"]);
}

#[test]
fn concurrent_writers_get_one_order_without_gaps() {
    let loom = Loom::running();
    let write = |writer: usize| -> Vec<Value> {
        (0..20)
            .map(|n| {
                loom.store(json!({"source": "a", "content": format!("{writer} {n}")}))["results"][0]
                    ["seq"]
                    .take()
            })
            .collect()
    };
    let mut seqs: Vec<_> =
        in_parallel(16, write).concat().iter().map(|seq| seq.as_u64().unwrap()).collect();
    seqs.sort_unstable();
    assert_eq!(seqs, (1..=320).collect::<Vec<_>>());
    let last = loom.list("after=319").remove(0);
    assert_eq!(loom.get("/v1/status")["head"], json!({"seq": 320, "hash": last["hash"]}));
}
