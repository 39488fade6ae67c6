//! Makes a new input from a valid one.

use fastrand::Rng;
use serde_json::{Value, json};

/// Marks that decoders give a meaning, and characters whose length changes with their letter case.
const MARKS: &str = "\" \\ { } [ ] , : \n \r\n \0 \\u \\ud83d \u{feff} é İ ß 日 😀 … - + . / % & = * < > ' T Z \
    0 -1 1e999 4294967296 18446744073709551615 99999999999999999999999";

/// Changes a few bytes, or cuts or repeats a stretch of them.
pub(crate) fn bytes(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..5) {
        let start = random.usize(..=bytes.len());
        let longest = *random.choice(&[1, 8, 200]).unwrap();
        let span = start..bytes.len().min(start + random.usize(..=longest));
        let new = match random.u8(..7) {
            0 => Vec::new(),
            1 => bytes[span.clone()].repeat(*random.choice(&[2, 3, 70, 2000]).unwrap()),
            2 => span.clone().map(|_| random.u8(..)).collect(),
            3 => vec![*random.choice(&[0, 0x7f, 0xff]).unwrap(); span.len()],
            4 => seed.iter().skip(random.usize(..=seed.len())).take(longest).copied().collect(),
            _ => mark(random).into(),
        };
        bytes.splice(span, new);
    }
    bytes
}

/// Changes values within JSON Lines, and their order, so that most of the result still parses.
pub(crate) fn records(seed: &str, random: &mut Rng) -> Vec<u8> {
    let mut records: Vec<Value> = seed.lines().map(|line| line.parse().unwrap()).collect();
    for _ in 0..random.usize(1..6) {
        let (from, to) = (random.usize(..records.len()), random.usize(..records.len()));
        let other = any_part(&mut records[from], random).clone();
        match random.u8(..8) {
            0 => records.swap(from, to),
            1 => records.insert(to, records[from].clone()),
            2 => *any_part(&mut records[to], random) = other,
            _ => change(any_part(&mut records[to], random), random),
        }
    }
    let lines: Vec<_> = records.iter().map(Value::to_string).collect();
    let text = lines.join("\n") + "\n";
    if random.u8(..5) == 0 { bytes(text.as_bytes(), random) } else { text.into() }
}

fn mark(random: &mut Rng) -> &'static str {
    random.choice(MARKS.split(' ').chain([" "]).collect::<Vec<_>>()).unwrap()
}

fn any_part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let parts = value.as_array().map(Vec::len).or(value.as_object().map(serde_json::Map::len));
    let Some(parts) = parts.filter(|parts| *parts > 0 && random.u8(..10) > 0) else { return value };
    let part = match value {
        Value::Array(items) => &mut items[random.usize(..parts)],
        other => other.as_object_mut().unwrap().values_mut().nth(random.usize(..parts)).unwrap(),
    };
    any_part(part, random)
}

fn change(value: &mut Value, random: &mut Rng) {
    let numbers = [json!(0), json!(-1), json!(u64::MAX), json!(i64::MIN), json!(1e308)];
    let others = [json!(null), json!(true), json!(""), json!([]), json!({}), json!([[null]])];
    *value = match value {
        _ if random.u8(..5) == 0 => random.choice(others).unwrap(),
        Value::String(text) => String::from_utf8_lossy(&bytes(text.as_bytes(), random)).into(),
        _ => random.choice(numbers).unwrap(),
    };
}
