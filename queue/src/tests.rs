use std::{collections::HashMap, io::Write};

use loom_disk::sim::{Fault, SimDisk};
use loom_schemas::{Leak, Outcome, TurnId, WriteResult};
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_772_703_000, 0);

fn cairn() -> Name {
    Name::known("cairn")
}

fn queue(cap: Cap) -> (TempDir, Queue) {
    let dir = TempDir::new().unwrap();
    let queue = Queues::at(dir.path()).with_cap(cap).of(&cairn());
    fs::create_dir(&queue.dir).unwrap();
    (dir, queue)
}

fn push(queue: &Queue, content: &str) -> u64 {
    queue.push(vec![NewEntry::new(cairn(), content)], NOW).unwrap().undelivered
}

fn shell(queue: &Queue) -> fs::File {
    loom_disk::open_private(&queue.dir.join(day_file(NOW))).unwrap()
}

/// Keeps each id once, and refuses any content that starts with "bad".
#[derive(Default)]
struct Loom {
    entries: Vec<NewEntry>,
    ids: HashMap<TurnId, usize>,
}

impl Loom {
    fn write(&mut self, batch: &Batch) -> Vec<WriteResult> {
        let write = |entry: &NewEntry| {
            let id = entry.turn_id.clone().unwrap();
            let status = if entry.content.as_ref().unwrap().starts_with("bad") {
                Outcome::Rejected
            } else if self.ids.insert(id, self.entries.len()).is_some() {
                Outcome::Duplicate
            } else {
                self.entries.push(entry.clone());
                Outcome::Stored
            };
            WriteResult {
                error: Some("line 1: content: bad".into()),
                ..WriteResult::new(None, None, status)
            }
        };
        batch.entries().iter().map(write).collect()
    }

    fn drain(&mut self, queue: &Queue) {
        self.try_drain(queue).unwrap();
    }

    fn try_drain(&mut self, queue: &Queue) -> Result<(), Error> {
        let mut sender = queue.sender()?;
        while let Some(batch) = sender.next_batch(NOW)? {
            let results = self.write(&batch);
            sender.settle(batch, &results, NOW)?;
        }
        Ok(())
    }

    fn contents(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.content.as_deref().unwrap()).collect()
    }
}

#[test]
fn equal_lines_without_ids_each_arrive_once_though_a_reply_is_lost() {
    let (_dir, queue) = queue(Cap::default());
    shell(&queue).write_all(b"{\"content\":\"same\"}\n{\"content\":\"same\"}\n").unwrap();
    let mut loom = Loom::default();
    loom.write(&queue.sender().unwrap().next_batch(NOW).unwrap().unwrap());
    shell(&queue).write_all(b"{\"content\":\"same\"}\n").unwrap();
    loom.drain(&queue);
    assert_eq!(loom.contents(), ["same"; 3]);
    assert!(queue.is_empty().unwrap());
}

#[test]
fn refused_and_broken_lines_are_set_aside_and_can_be_mended() {
    let (_dir, queue) = queue(Cap::default());
    push(&queue, "bad one");
    shell(&queue).write_all(br#"{"content":"cu"#).unwrap();
    push(&queue, "after a half");
    shell(&queue).write_all(b"{\"content\":\"cu{\"content\":\"onto a half\"}\n").unwrap();
    let mut loom = Loom::default();
    loom.drain(&queue);
    assert_eq!(loom.contents(), ["after a half", "onto a half"]);
    assert_eq!(queue.status().unwrap().set_aside, 3);

    let repaired =
        fs::read_to_string(queue.set_aside_path()).unwrap().replace("bad one", "good one");
    fs::write(queue.set_aside_path(), repaired).unwrap();
    assert_eq!(queue.requeue_set_aside(NOW).unwrap(), 3);
    loom.drain(&queue);
    assert_eq!(loom.contents().last(), Some(&"good one"));
    assert_eq!(queue.status().unwrap().set_aside, 2);
}

#[test]
fn masking_a_number_spoils_no_line() {
    let (_dir, queue) = queue(Cap::default());
    shell(&queue)
        .write_all(b"{\"content\":\"pin 90417733\",\"raw\":{\"pin\":90417733}}\n")
        .unwrap();
    queue.mask_leak(&Leak::new("90417733").unwrap(), false).unwrap();
    let mut loom = Loom::default();
    loom.drain(&queue);
    assert_eq!(
        (loom.contents(), loom.entries[0].raw.as_ref().unwrap().text()),
        (vec!["pin ********"], r#"{"pin":11111111}"#)
    );
}

#[test]
fn two_halves_cannot_close_around_a_whole_line() {
    let (_dir, queue) = queue(Cap::default());
    shell(&queue).write_all(b"{\"raw\":\n{\"content\":\"whole\"}\n}\n").unwrap();
    let mut loom = Loom::default();
    loom.drain(&queue);
    assert_eq!(loom.contents(), ["whole"]);
}

#[test]
fn a_script_that_keeps_its_file_open_loses_nothing() {
    let (_dir, queue) = queue(Cap::default());
    let mut script = shell(&queue);
    let mut loom = Loom::default();
    for part in ["{\"content\":\"one\"}\n", "{\"content\":", "\"two\"}\n"] {
        script.write_all(part.as_bytes()).unwrap();
        loom.drain(&queue);
    }
    assert_eq!(loom.contents(), ["one", "two"]);
    assert!(queue.is_empty().unwrap());
    assert_eq!(queue.status().unwrap().set_aside, 0);
}

#[test]
fn past_the_cap_the_oldest_go_and_a_gap_says_so() {
    for cap in [Cap { entries: 3, ..Cap::default() }, Cap { bytes: 110, ..Cap::default() }] {
        let (_dir, queue) = queue(cap);
        let given_up: u64 = (1..=9).map(|n| push(&queue, &n.to_string())).sum();
        let status = queue.status().unwrap();
        assert_eq!((given_up, status.undelivered, status.queued), (6, 6, 3));

        let mut loom = Loom::default();
        loom.drain(&queue);
        assert_eq!(loom.entries[0].context.get("count"), Some(6));
        assert_eq!(loom.contents()[1..], ["7", "8", "9"]);
        assert!(queue.is_empty().unwrap());
    }
}

#[test]
fn an_entry_on_its_way_is_not_reported_lost() {
    let (_dir, queue) = queue(Cap { entries: 2, ..Cap::default() });
    push(&queue, "1");
    push(&queue, "2");
    let mut loom = Loom::default();
    let mut sender = queue.sender().unwrap();
    let batch = sender.next_batch(NOW).unwrap().unwrap();
    assert_eq!(push(&queue, "3"), 1);
    let results = loom.write(&batch);
    sender.settle(batch, &results, NOW).unwrap();
    drop(sender);
    loom.drain(&queue);
    assert_eq!(loom.contents(), ["1", "2", "3"]);
}

#[test]
fn the_waits_grow_and_the_alarm_comes_after_half_an_hour() {
    let (_dir, queue) = queue(Cap::default());
    queue.note_outage("down", NOW).unwrap();
    let mut now = NOW;
    let mut seen = Vec::new();
    for _ in 0..6 {
        queue.note_outage("another write", now).unwrap();
        let failure = queue.failure().unwrap().unwrap();
        seen.push((failure.next_try.duration_since(now).as_secs(), failure.is_alarming(now)));
        now = failure.next_try;
        queue.note_failed_try("still down", now).unwrap();
    }
    assert_eq!(
        seen,
        [(30, false), (120, false), (300, false), (600, false), (1800, false), (1800, true)]
    );
}

#[test]
fn powershell_and_loom_can_share_a_day() {
    let (_dir, queue) = queue(Cap::default());
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    shell(&queue).write_all(&wide("\u{feff}{\"content\":\"上 hunter2\"}\r\n")).unwrap();
    push(&queue, "a\nhunter2 and \"hunter2\"");
    assert_eq!(queue.mask_leak(&Leak::new("hunter2").unwrap(), false).unwrap(), 2);
    shell(&queue).write_all(&wide("{\"content\":\"mixed\"}\r\n")).unwrap();
    let mut loom = Loom::default();
    loom.drain(&queue);
    assert_eq!(loom.contents(), ["上 *******", "a\n******* and \"*******\""]);
    assert!(fs::read_to_string(queue.set_aside_path()).unwrap().contains("UTF-16"));
}

fn simulated(disk: &SimDisk, cap: Cap) -> Queue {
    Queues { disk: Arc::new(disk.clone()), dir: "queue".into(), cap, masker: Masker::default() }
        .of(&cairn())
}

/// Pushes and drains with `fault` at `step`, and checks what arrives in the end. `None` if there is no such step.
fn live(disk: &SimDisk, cap: Cap, step: u64, fault: Fault) -> Option<Result<(), String>> {
    let (queue, mut loom, mut acknowledged) = (simulated(disk, cap), Loom::default(), Vec::new());
    disk.fail_at(step, fault);
    for (n, action) in "pppdpbppppdp".chars().enumerate() {
        // No ids, so that only the queue's own can keep an entry from arriving twice.
        let content =
            format!("{} {n} {}", if action == 'b' { "bad" } else { "good" }, "x".repeat(n * 20));
        if action == 'd' {
            let _ = loom.try_drain(&queue);
        } else if queue.push(vec![NewEntry::new(cairn(), &content)], NOW).is_ok() {
            acknowledged.push(content);
        }
        if disk.is_down() {
            disk.reboot();
        }
    }
    (disk.steps() > step).then(|| {
        disk.reboot();
        loom.drain(&queue);
        let set_aside = queue.read_set_aside().unwrap().concat();
        let times = |content: &String| loom.contents().iter().filter(|it| *it == content).count();
        let missing =
            acknowledged.iter().filter(|it| times(it) == 0 && !set_aside.contains(*it)).count()
                as u64;
        let reported: u64 =
            loom.entries.iter().filter_map(|entry| entry.context.get::<u64>("count")).sum();
        match acknowledged.iter().find(|content| times(content) > 1) {
            Some(doubled) => Err(format!("{doubled} arrived twice")),
            None if missing > reported => {
                Err(format!("{missing} are lost, and {reported} reported"))
            }
            None => Ok(()),
        }
    })
}

fn campaign(prepare: fn(&SimDisk)) -> Result<(), String> {
    for seed in 0..24_u8 {
        let fault = [Fault::PowerCut, Fault::Kill, Fault::Io, Fault::Full][usize::from(seed % 4)];
        let cap = if seed % 8 < 4 { Cap::default() } else { Cap { entries: 3, ..Cap::default() } };
        for step in 0.. {
            let disk = SimDisk::new(u64::from(seed) << 16 | step);
            prepare(&disk);
            let Some(lived) = live(&disk, cap, step, fault) else { break };
            lived.map_err(|problem| format!("seed {seed}, {fault:?} at step {step}: {problem}"))?;
        }
    }
    Ok(())
}

#[test]
fn a_fault_at_any_step_of_queueing_or_draining_loses_nothing_unreported() {
    assert_eq!(campaign(|_| {}), Ok(()));
    assert!(campaign(SimDisk::skip_syncs).is_err(), "the control must fail");
}

proptest! {
    #[test]
    fn whatever_a_file_holds_the_entries_around_it_arrive(
        junk in prop::collection::vec(prop_oneof![any::<Vec<u8>>(), r#"[\[\]{}",:\\ \na1]{0,40}"#.prop_map(String::into_bytes)], 1..4)
    ) {
        let (queue, mut loom) = (simulated(&SimDisk::new(0), Cap::default()), Loom::default());
        for (n, junk) in junk.iter().enumerate() {
            queue.disk.open_to_append(&queue.dir.join(day_file(NOW))).unwrap().append(junk).unwrap();
            push(&queue, &n.to_string());
        }
        loom.drain(&queue);
        prop_assert_eq!(loom.contents(), (0..junk.len()).map(|n| n.to_string()).collect::<Vec<_>>());
        prop_assert!(queue.is_empty().unwrap());
    }
}
