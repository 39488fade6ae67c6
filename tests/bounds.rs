//! Too much, too slow and too many.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde_json::json;

use crate::harness::{Loom, eventually, in_parallel};

const MIB: usize = 1 << 20;

/// Opens a connection, and sends the head of a request.
fn begin(loom: &Loom, route: &str, header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", loom.port)).unwrap();
    write!(stream, "{route} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n").unwrap();
    stream
}

fn status_of(stream: &TcpStream) -> String {
    BufReader::new(stream).lines().next().and_then(Result::ok).unwrap_or_default()
}

#[cfg(target_os = "linux")]
fn memory_mb(loom: &Loom, kind: &str) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", loom.server_pid().as_raw_nonzero()))
            .unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(kind)).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024 / 1_000_000
}

#[cfg(target_os = "linux")]
#[test]
fn input_at_ten_times_each_limit_is_refused_in_bounded_memory() {
    use crate::writing::gzip;

    let loom = Loom::running();
    let entry = |raw: String| format!(r#"{{"source":"a","raw":{raw}}}"#).into_bytes();
    for (body, status, limit) in [
        (entry(format!("\"{}\"", "x".repeat(40 * MIB))), 413, "4 MiB"),
        (entry("[".repeat(640) + &"]".repeat(640)), 422, "64 deep"),
        (entry("1".into()).repeat(1_000_000), 413, "100,000"),
        (gzip(&vec![b'x'; MIB]).repeat(1280), 413, "128 MiB"),
        (
            json!({"source": "x".repeat(1280), "content": "x"}).to_string().into(),
            422,
            "at most 128",
        ),
    ] {
        let (got, reply) = loom.try_post("/v1/entries", body);
        assert!(got == status && reply.to_string().contains(limit), "{limit}: {got} {reply}");
    }
    let mut endless = begin(&loom, "POST /v1/entries", "Transfer-Encoding: chunked");
    let chunk = [format!("{MIB:x}\r\n").into_bytes(), vec![b' '; MIB], b"\r\n".into()].concat();
    let _ = (0..1280).try_for_each(|_| endless.write_all(&chunk));
    assert!(status_of(&endless).contains("413"));
    assert!(
        status_of(&begin(&loom, "POST /mcp", &format!("Content-Length: {}", 80 * MIB)))
            .contains("413")
    );
    assert!(memory_mb(&loom, "VmHWM:") < 512);
    assert_eq!(loom.get("/v1/status")["entries"], 0);
}

#[cfg(target_os = "linux")]
#[test]
fn entries_of_many_small_fields_are_read_in_bounded_memory() {
    let mut loom = Loom::running();
    let context: serde_json::Map<_, _> =
        (0..900).map(|number| (format!("k{number}"), json!(1))).collect();
    for _ in 0..20 {
        loom.store(json!(vec![json!({"source": "a", "content": "x", "context": context}); 100]));
    }
    loom.weave();
    loom.restart();
    let before = memory_mb(&loom, "RssAnon:");
    assert_eq!(loom.list("level=0&limit=20").len(), 2000);
    let grown = memory_mb(&loom, "RssAnon:").saturating_sub(before);
    assert!(grown < 100, "{grown} MB");
}

#[test]
fn bytes_in_flight_are_bounded_and_small_writes_still_get_through() {
    let loom = Loom::running();
    let hog = |mib: usize| {
        let mut stream =
            begin(&loom, "POST /v1/entries", &format!("Content-Length: {}", 128 * MIB));
        stream.write_all(&vec![b' '; mib * MIB]).unwrap();
        stream
    };
    let large = || {
        loom.prepare(None, "POST /v1/entries")
            .body(json!({"source": "a", "raw": " ".repeat(3 * MIB)}).to_string())
            .send()
            .unwrap()
    };
    let hogs = [hog(100), hog(58)];
    // Or the large write could take the room first, and a hog be the one that is turned away.
    eventually("the server has read all that they sent", || {
        let (sockets, port) = (
            std::fs::read_to_string("/proc/net/tcp").unwrap_or_default(),
            format!(":{:04X} ", loom.port),
        );
        sockets
            .lines()
            .filter(|line| line.contains(&port))
            .all(|line| line.contains(" 00000000:00000000 "))
    });
    eventually("a large write is turned away", || {
        let reply = large();
        reply.status() == 429 && reply.headers().contains_key("retry-after")
    });
    loom.store(json!({"source": "a", "content": "small"}));
    drop(hogs);
    eventually("there is room again", || large().status() == 200);
}

#[test]
fn a_sender_that_stalls_is_dropped() {
    let loom = Loom::running();
    let mut no_head = TcpStream::connect(("127.0.0.1", loom.port)).unwrap();
    no_head.write_all(b"POST /v1/ent").unwrap();
    let mut no_body = begin(&loom, "POST /v1/entries", "Content-Length: 99");
    no_body.write_all(br#"{"source":"a","content":"x"}"#).unwrap();
    loom.store(json!({"source": "a", "content": "meanwhile"}));
    assert!(status_of(&no_body).contains("408"));
    let _ = no_head.read_to_end(&mut Vec::new());
    assert_eq!(loom.get("/v1/status")["entries"], 1);
}

#[cfg(target_os = "linux")]
#[test]
fn subscribers_that_stop_reading_cost_little_and_are_bounded_in_number() {
    let loom = Loom::running();
    let load = || {
        (0..60).for_each(|_| {
            drop(loom.store(vec![
                json!({"source": "a", "context": {"x": " ".repeat(50_000)}, "content": "x"});
                20
            ]));
        });
    };
    let stalled: Vec<_> = (0..256)
        .map(|n| {
            begin(
                &loom,
                &format!("GET /v1/tail?source={}", if n < 8 { "a" } else { "b" }),
                "Accept: */*",
            )
        })
        .collect();
    assert!(stalled.iter().all(|stream| status_of(stream).contains("200")));
    assert_eq!(loom.try_get("/v1/tail").0, 429);
    let stalled: Vec<_> = stalled.into_iter().take(8).collect();
    load();
    let before = memory_mb(&loom, "RssAnon:");
    load();
    // Buffering for them would take 480 MB.
    assert!(memory_mb(&loom, "RssAnon:") < before + 150);
    drop(stalled);
}

#[test]
fn many_readers_at_once_are_all_answered() {
    let loom = Loom::running();
    loom.store(json!({"source": "a", "content": "word"}));
    assert!(in_parallel(64, |_| loom.search("word", "").len()).iter().all(|hits| *hits == 1));
}

#[test]
fn the_client_comes_back_when_it_is_told_to() {
    let loom = Loom::stopped();
    let (listener, asked) =
        (TcpListener::bind(("127.0.0.1", loom.port)).unwrap(), AtomicUsize::new(0));
    let replies = [
        ("429 Busy", 1, "busy"),
        ("200 OK", 0, r#"{"entries":[],"next_cursor":null}"#),
        ("200 OK", 0, r#"{"has_tokens":false,"read_only":false,"ignored":[]}"#),
        ("503 Full", 7200, "full"),
    ];
    thread::scope(|scope| {
        scope.spawn(|| {
            for ((status, seconds, body), mut client) in replies.iter().zip(listener.incoming().flatten()) {
                let _ = client.read(&mut [0; 4096]);
                asked.fetch_add(1, Ordering::Relaxed);
                let length = body.len();
                write!(client, "HTTP/1.1 {status}\r\nRetry-After: {seconds}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
            }
        });
        let (listed, queued) = (loom.run(&["log"]), loom.run(&["append", "--source", "a", "x"]));
        assert!(listed.code == 0 && queued.stdout.starts_with("queued"), "{listed:?} {queued:?}");
    });
    assert_eq!(asked.into_inner(), 4);
    assert!(loom.run(&["queue", "status"]).ok().contains("the next try is in 1h"));
}

#[cfg(target_os = "linux")]
#[test]
fn nor_do_many_that_stall_on_large_entries() {
    let loom = Loom::running();
    loom.store(vec![json!({"source": "a", "content": "x", "blob": " ".repeat(4_000_000)}); 3]);
    let stalled: Vec<_> =
        (0..100).map(|_| begin(&loom, "GET /v1/tail?after=0", "Accept: */*")).collect();
    assert!(stalled.iter().all(|stream| status_of(stream).contains("200")));
    // Subscribers read in turn, so this one is served only after each of the others has tried.
    let healthy = BufReader::new(begin(&loom, "GET /v1/tail?after=3", "Accept: */*"));
    loom.store(json!({"source": "a", "content": "small"}));
    assert!(healthy.lines().any(|line| line.unwrap().contains("small")));
    assert!(memory_mb(&loom, "VmHWM:") < 512);
}
