//! A server whose clock a test moves, and a webhook that keeps what it is sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use loom_pager::Channel;
use loom_schemas::time::parse_duration;
use loom_server::{Clock, Options, Server};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::harness::{Loom, eventually, items, text_of};

#[derive(Clone, Debug)]
pub(crate) struct Received {
    /// Its request line and headers.
    pub(crate) head: String,
    pub(crate) body: String,
    /// What it was answered.
    pub(crate) status: u16,
}

impl Received {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub(crate) struct Webhook {
    pub(crate) url: String,
    received: Arc<Mutex<Vec<Received>>>,
    status: Arc<AtomicU16>,
}

impl Webhook {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/secret-topic", listener.local_addr().unwrap());
        let hook = Self { url, received: Arc::default(), status: Arc::new(200.into()) };
        let (received, status) = (Arc::clone(&hook.received), Arc::clone(&hook.status));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
                let mut body = String::new();
                let length = length.map_or(0, |length| length.parse().unwrap());
                if reader.take(length).read_to_string(&mut body).is_ok() && !body.is_empty() {
                    let status = status.load(Ordering::SeqCst);
                    received.lock().unwrap().push(Received { head: head.join("\n"), body, status });
                    let _ = write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n");
                }
            }
        });
        hook
    }

    pub(crate) fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The alerts that it has accepted as raised and not since as cleared, each as `entity kind`.
    pub(crate) fn holding(&self) -> BTreeSet<String> {
        let mut holding = BTreeMap::new();
        for post in
            self.received().iter().filter(|received| received.status == 200).map(Received::json)
        {
            let name = format!("{} {}", text_of(&post["entity"]), text_of(&post["kind"]));
            match text_of(&post["state"]).as_str() {
                "raised" => holding.insert(text_of(&post["id"]), name),
                _ => holding.remove(&text_of(&post["id"])),
            };
        }
        holding.into_values().collect()
    }
}

/// The server runs in this process, since only the library takes a clock. Its clients are the binary.
pub(crate) struct Rig {
    loom: Loom,
    pub(crate) webhook: Webhook,
    now: Arc<Mutex<Timestamp>>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    retention: Option<SignedDuration>,
}

impl Deref for Rig {
    type Target = Loom;

    fn deref(&self) -> &Loom {
        &self.loom
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Rig {
    pub(crate) fn running() -> Self {
        // In the past, so that the times that clients give count as the moment of arrival.
        Self::at(Timestamp::now() - SignedDuration::from_hours(365 * 24))
    }

    pub(crate) fn at(now: Timestamp) -> Self {
        let now = Arc::new(Mutex::new(now));
        let (loom, webhook) = (Loom::stopped(), Webhook::start());
        let mut rig = Self { loom, webhook, now, server: None, retention: None };
        rig.start();
        rig
    }

    fn start(&mut self) {
        let mut options = Options::new(self.path("home"), ([127, 0, 0, 1], self.port).into());
        let now = Arc::clone(&self.now);
        options.clock = Clock::new(move || *now.lock().unwrap());
        options.channels = vec![Channel::Webhook(self.webhook.url.parse().unwrap())];
        options.database = self.database.as_ref().map(|url| url.parse().unwrap());
        options.alert_interval = Duration::from_millis(100);
        (options.weave, options.retention) = (false, self.retention);
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = runtime.block_on(Server::bind(options)).unwrap();
        let serve = move || runtime.block_on(server.run(async { drop(stopped.await) })).unwrap();
        self.server = Some((stop, thread::spawn(serve)));
    }

    fn stop(&mut self) {
        if let Some((stop, server)) = self.server.take() {
            drop(stop);
            server.join().unwrap();
        }
    }

    /// Restarts with a retention. A start expires all that is due.
    pub(crate) fn retain(&mut self, age: &str) {
        self.stop();
        self.retention = Some(parse_duration(age).unwrap());
        self.start();
    }

    /// Asserts that the fleet is the same after a restart, and again with its index rebuilt.
    #[track_caller]
    pub(crate) fn assert_survives(&mut self) {
        let before = self.get("/v1/entities");
        for is_rebuilt in [false, true] {
            self.stop();
            if is_rebuilt {
                std::fs::remove_dir_all(self.path("home/index")).unwrap();
            }
            self.start();
            assert_eq!(self.get("/v1/entities"), before, "rebuilt: {is_rebuilt}");
        }
    }

    pub(crate) fn ago(&self, age: &str) -> String {
        (*self.now.lock().unwrap() - parse_duration(age).unwrap()).to_string()
    }

    /// Lets time pass, with the weave keeping up.
    pub(crate) fn wait(&self, time: &str) {
        self.weave();
        self.wait_unwoven(time);
    }

    pub(crate) fn set_clock(&self, time: &str) {
        *self.now.lock().unwrap() = time.parse().unwrap();
    }

    pub(crate) fn wait_unwoven(&self, time: &str) {
        *self.now.lock().unwrap() += parse_duration(time).unwrap();
    }

    /// Asserts that exactly these hold, each as `entity kind`, for both observers.
    #[track_caller]
    pub(crate) fn assert_alerts(&self, expected: &[&str]) {
        let expected: BTreeSet<_> = expected.iter().map(ToString::to_string).collect();
        assert_eq!(alerts_in(&self.run(&["fleet", "--json"]).json()), expected);
        let check = self.run(&["fleet", "--check"]);
        assert_eq!(check.code, i32::from(!expected.is_empty()), "{check:?}");
        let named = check.stdout.lines().filter(|line| !line.starts_with(' '));
        assert_eq!(named.map(|line| line.replace("  ", " ")).collect::<BTreeSet<_>>(), expected);
        eventually("the webhook is told", || self.webhook.holding() == expected);
    }
}

/// Each as `entity kind`.
pub(crate) fn alerts_in(fleet: &Value) -> BTreeSet<String> {
    let of = |entity: &Value| {
        let name = text_of(&entity["name"]);
        kinds(entity).into_iter().map(move |kind| format!("{name} {kind}"))
    };
    items(&fleet["entities"]).iter().flat_map(of).collect()
}

pub(crate) fn kinds(holder: &Value) -> Vec<String> {
    crate::harness::each(items(&holder["alerts"]), "kind")
}
