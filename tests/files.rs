//! Files as people really save them, through each of the three doors.

use serde_json::json;

use crate::harness::{Loom, each, text_of};

/// Sends the bytes over HTTP, by import and as a queue file. Returns what each stored, and what each said.
fn through_every_door(loom: &Loom, bytes: &[u8]) -> [(Vec<String>, String); 3] {
    let through = |door: &dyn Fn() -> String| {
        let head = loom.get("/v1/status")["head"]["seq"].take();
        let said = door();
        (each(&loom.list(&format!("after={head}")), "content"), said)
    };
    loom.write_file("saved.json", bytes);
    let source = format!("door{}", loom.get("/v1/status")["head"]["seq"]);
    [
        through(&|| {
            loom.request(Some(&loom.token(&source)), "POST /v1/entries", bytes).1.to_string()
        }),
        through(&|| loom.run(&["import", "saved.json", "--source", &source]).stderr),
        through(&|| {
            loom.write_file(&format!("home/queue/{source}/2026-01-01.jsonl"), bytes);
            loom.run(&["queue", "flush"]).stderr
        }),
    ]
}

#[test]
fn every_way_of_saving_gives_the_same_entries() {
    let loom = Loom::running();
    let contents = ["café 上 😀", "two"];
    let entries = contents.map(|content| json!({"content": content}));
    let lines = format!("{}\n{}\n", entries[0], entries[1]);
    let windows = lines.replace('\n', "\r\n");
    let wide = |text: &str, order: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let saved: [Vec<u8>; 11] = [
        lines.trim_end().into(),
        format!("\u{feff}{windows}").into(),
        format!("\n\n{}\n \t\n", lines.replace('\n', "\n\r\n")).into(),
        lines.replace('\n', "\r").into(),
        format!("\u{feff}{}\n\u{feff}{}\n", entries[0], entries[1]).into(),
        format!("{}{}", entries[0], entries[1]).into(),
        format!("{:#}\n{:#}\n", entries[0], entries[1]).into(),
        format!("{:#}\n", json!(entries)).replace('\n', "\r\n").into(),
        wide(&format!("\u{feff}{windows}"), u16::to_le_bytes),
        wide(&format!("\u{feff}{:#}", json!(entries)), u16::to_be_bytes),
        wide(&lines, u16::to_le_bytes),
    ];
    for bytes in saved {
        for (stored, said) in through_every_door(&loom, &bytes) {
            assert_eq!(stored, contents, "{said}: {}", String::from_utf8_lossy(&bytes));
        }
    }
}

#[test]
fn text_that_is_not_unicode_is_stored_with_a_warning_that_names_the_cause() {
    for (stored, said) in through_every_door(&Loom::running(), b"{\"content\":\"caf\xe9\"}\n") {
        assert!(stored == ["caf\u{fffd}"] && said.contains("not UTF-8"), "{stored:?}: {said}");
    }
}

#[test]
fn an_entitys_files_may_come_from_windows_too() {
    let loom = Loom::running();
    let wide = |text: &str| {
        format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    loom.write_file("home/entities/cairn/anchor.json", wide(r#"{"name":"Cairn"}"#));
    loom.write_file(
        "home/entities/cairn/lens.json",
        "\u{feff}{\"watch\":{\"sources\":[\"*\"]}}\r\n",
    );
    loom.store(json!({"source": "atlas", "content": "hello"}));
    let text = text_of(&loom.try_post("/v1/entities/cairn/lens", wide("{}")).1["text"]);
    assert!(text.contains(r#"{"name":"Cairn"}"#) && text.contains("> hello"), "{text}");
}
