//! What people and runtimes write.

use std::{io::Cursor, path::Path};

use fastrand::Rng;
use jiff::Timestamp;
use loom_runtimes::import::{Format, Found, Import, Options};
use loom_schemas::{
    Json, ListQuery, NewEntry, Pieces, Query, SearchQuery,
    time::{parse_duration, parse_time, parse_time_or_age},
};

use crate::{fuzz, mutate};

const ENTRIES: &str = include_str!("../fixtures/import-2.jsonl");
const TRANSCRIPTS: [&str; 5] = [
    include_str!("seeds/claude-code.jsonl"),
    include_str!("seeds/codex.jsonl"),
    include_str!("seeds/hermes.jsonl"),
    include_str!("seeds/opencode.jsonl"),
    include_str!("seeds/pi.jsonl"),
];

fn one_of(seeds: &'static [&str]) -> impl FnMut(&mut Rng) -> Vec<u8> {
    move |random| mutate::bytes(random.choice(seeds).unwrap().as_bytes(), random)
}

#[test]
fn the_json_splitter() {
    let values: Vec<serde_json::Value> =
        ENTRIES.lines().map(|line| line.parse().unwrap()).collect();
    let layouts = [ENTRIES.to_owned(), format!("{:#}", serde_json::json!(values))];
    let generate = |random: &mut Rng| match random.choice(&layouts).filter(|_| random.bool()) {
        Some(layout) => mutate::bytes(layout.as_bytes(), random),
        None => mutate::records(ENTRIES, random),
    };
    fuzz(generate, |input| {
        let mut end = 0;
        for piece in Pieces::new(input).map(Result::unwrap) {
            assert!(std::mem::replace(&mut end, piece.span.end) <= piece.span.start);
            if let Ok(entry) = NewEntry::from_piece(&piece) {
                assert_eq!(NewEntry::parse(Json::of(&entry).text().as_bytes()), Ok(entry));
            }
        }
    });
}

#[test]
fn times() {
    let seeds = &[
        "2026-03-05T11:30:00.25+02:00",
        "2026-3-5 9:30 UTC+2",
        "Thu, 05 Mar 2026 09:30:00 GMT",
        "March 5, 2026 9:30 am",
        "20260305093000",
        "1772703000.25",
        "1d12.5h",
    ];
    fuzz(one_of(seeds), |input| {
        let text = String::from_utf8_lossy(input);
        let _ = (parse_duration(&text), parse_time_or_age(&text, Timestamp::UNIX_EPOCH));
        if let Ok(time) = parse_time(&text) {
            assert_eq!(parse_time(&time.to_string()), Ok(time));
        }
    });
}

#[test]
fn query_strings() {
    let seeds = &[
        "source=cairn&source=atlas&project=a%26b&level=1&history=true&after=4&limit=10&order=asc",
        "q=why+did+it+fail&since=2h&until=2026-03-05T12:00:00+02:00&file=src/*&explain=1",
    ];
    let now = "2026-03-05T12:00:00Z".parse().unwrap();
    fuzz(one_of(seeds), |input| {
        let text = String::from_utf8_lossy(input);
        if let Ok(query) = ListQuery::parse(&text, now) {
            assert_eq!(ListQuery::parse(&query.encode(), now), Ok(query));
        }
        if let Ok(query) = SearchQuery::parse(&text, now) {
            assert_eq!(SearchQuery::parse(&query.encode(), now), Ok(query));
        }
    });
}

fn import(input: &[u8]) -> Option<Import> {
    Import::open(Path::new("-"), Cursor::new(input.to_vec()), Options::default()).ok()?
}

#[test]
fn transcripts() {
    for seed in TRANSCRIPTS {
        let import = import(seed.as_bytes()).unwrap();
        assert_ne!(import.format(), Format::Loom);
        let is_entry = |found| matches!(found, Ok(Found::Entry(..)));
        assert!(import.map(is_entry).filter(|is_entry| *is_entry).count() > 3, "{seed}");
    }
    let generate = |random: &mut Rng| mutate::records(random.choice(TRANSCRIPTS).unwrap(), random);
    fuzz(generate, |input| {
        import(input).into_iter().flatten().map_while(Result::ok).for_each(drop);
    });
}
