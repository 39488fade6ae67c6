//! A home of its own, a port of its own, and the `loom` binary.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::postgres::{self, Scratch};

pub(crate) struct Loom {
    dir: TempDir,
    pub(crate) port: u16,
    pub(crate) http: Client,
    server: Option<Running>,
    /// The URL of the database that holds its record, if one does.
    pub(crate) database: Option<String>,
    _scratch: Option<Scratch>,
    /// Whether its commands get `LOOM_URL`. Without that they go by logins, as a user's do.
    pub(crate) names_its_server: bool,
}

/// A process that is killed when the test is over.
pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    /// Its standard output, line by line.
    pub(crate) fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(&self, code: i32, saying: &str) {
        assert!(
            self.code == code && self.stderr.contains(saying),
            "expected {code} and {saying:?}: {self:?}"
        );
    }
}

impl Loom {
    /// With no server running. Its record is a database if `LOOM_TEST_CLUSTER` is set.
    pub(crate) fn stopped() -> Self {
        let scratch = Scratch::if_wanted();
        Self { database: scratch.as_ref().map(Scratch::url), _scratch: scratch, ..Self::embedded() }
    }

    /// A stopped loom with a log of its own in any case, for tests of that log's files.
    pub(crate) fn embedded() -> Self {
        let http = Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_mins(2))
            .build()
            .unwrap();
        Self {
            dir: TempDir::new().unwrap(),
            port: free_port(),
            http,
            server: None,
            database: None,
            _scratch: None,
            names_its_server: true,
        }
    }

    /// With a server that weaves only when asked.
    pub(crate) fn running() -> Self {
        Self::stopped().started()
    }

    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    /// A stopped server of this database.
    pub(crate) fn on(database: &str) -> Self {
        Self { database: Some(database.to_owned()), ..Self::embedded() }
    }

    /// The folder that has the record's segments: the log itself, or this server's copy.
    pub(crate) fn segments(&self) -> &'static str {
        if self.database.is_some() { "home/index/record" } else { "home/log" }
    }

    pub(crate) fn start(&mut self) {
        self.start_with(&["--no-weave"]);
    }

    pub(crate) fn start_with(&mut self, flags: &[&str]) {
        self.start_by(self.command(&[]), flags);
    }

    /// `command` is `loom`, or something that runs it with the arguments that follow.
    pub(crate) fn start_by(&mut self, mut command: Command, flags: &[&str]) {
        let log =
            fs::File::options().append(true).create(true).open(self.path("server.log")).unwrap();
        command.args(["serve", "--listen", &format!("127.0.0.1:{}", self.port)]);
        let mut server = Running(command.args(flags).stderr(log).spawn().unwrap());
        eventually("the server answers", || {
            assert!(
                server.0.try_wait().unwrap().is_none(),
                "the server ended: {}",
                self.server_log()
            );
            self.http.get(self.url("/healthz")).send().is_ok()
        });
        self.server = Some(server);
    }

    pub(crate) fn stop_with(&mut self, signal: Signal) -> ExitStatus {
        let mut server = self.server.take().unwrap();
        kill_process(Pid::from_child(&server.0), signal).unwrap();
        server.0.wait().unwrap()
    }

    pub(crate) fn stop(&mut self) {
        assert!(self.stop_with(Signal::TERM).success(), "{}", self.server_log());
    }

    pub(crate) fn restart(&mut self) {
        self.stop();
        self.start();
    }

    pub(crate) fn server_log(&self) -> String {
        fs::read_to_string(self.path("server.log")).unwrap()
    }

    /// A path in the test's own folder, which is also the working folder of its commands.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub(crate) fn write_file(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Makes a clone of `remote`, as far as Loom can tell, and returns its whole path.
    pub(crate) fn repository(&self, folder: &str, remote: &str) -> String {
        let config = format!("[remote \"origin\"]\n\turl = {remote}\n");
        self.write_file(&format!("{folder}/.git/config"), config);
        self.path(folder).canonicalize().unwrap().display().to_string()
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// `program` with nothing of this machine's user: no settings, and no other `loom` to find.
    pub(crate) fn isolated(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("HOME", self.dir.path())
            .env("LOOM_HOME", self.path("home"))
            .envs(self.names_its_server.then(|| ("LOOM_URL", self.url(""))))
            .envs(self.database.iter().map(|url| ("LOOM_DATABASE_URL", url)));
        command
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.isolated(env!("CARGO_BIN_EXE_loom"));
        // A busy machine must not turn a write into a queued one.
        command
            .args(arguments)
            .envs([("LOOM_WRITE_DEADLINE", "60s"), ("LOOM_HOOK_DEADLINE", "60s")]);
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments), b"")
    }

    pub(crate) fn run_in(&self, folder: &str, arguments: &[&str]) -> Ran {
        run(self.command(arguments).current_dir(self.path(folder)), b"")
    }

    pub(crate) fn pipe(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        run(&mut self.command(arguments), input.as_ref())
    }

    pub(crate) fn try_get(&self, path: &str) -> (u16, Value) {
        self.request(self.operator_key().as_deref(), &format!("GET {path}"), "")
    }

    pub(crate) fn try_post(&self, path: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
        self.request(self.operator_key().as_deref(), &format!("POST {path}"), body)
    }

    /// Calls a route such as `GET /v1/status`, with a token or as nobody.
    pub(crate) fn request(
        &self,
        token: Option<&str>,
        route: &str,
        body: impl Into<Vec<u8>>,
    ) -> (u16, Value) {
        send(self.prepare(token, route).body(body.into()))
    }

    pub(crate) fn prepare(&self, token: Option<&str>, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let request = self.http.request(method.parse().unwrap(), self.url(path));
        token.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Makes a request with a token, expecting success.
    #[track_caller]
    pub(crate) fn with(&self, token: &str, route: &str, body: impl Into<Value>) -> Value {
        succeeded(self.request(Some(token), route, body.into().to_string()))
    }

    /// What the plain helpers call with, so that they work before the first token and after it.
    fn operator_key(&self) -> Option<String> {
        let own: Value =
            serde_json::from_slice(&fs::read(self.path("home/operator.json")).ok()?).ok()?;
        Some(text_of(&own["token"]))
    }

    pub(crate) fn token(&self, name: &str) -> String {
        self.run(&["token", "add", name]).ok().trim_end().to_owned()
    }

    pub(crate) fn server_pid(&self) -> Pid {
        Pid::from_child(&self.server.as_ref().unwrap().0)
    }

    /// Every file under a folder.
    pub(crate) fn files(&self, dir: &str) -> Vec<PathBuf> {
        let all = walkdir::WalkDir::new(self.path(dir)).sort_by_file_name().into_iter().flatten();
        all.filter(|file| file.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }

    /// The files under a folder whose bytes hold a text. The database counts as a file of the home.
    pub(crate) fn files_holding(&self, dir: &str, text: &str) -> Vec<PathBuf> {
        let holds = |path: &PathBuf| {
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text)
        };
        let database = self
            .database
            .iter()
            .filter(|url| matches!(dir, "" | "home") && postgres::holds(url, text));
        self.files(dir)
            .into_iter()
            .filter(holds)
            .chain(database.map(|_| "database.sql".into()))
            .collect()
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        succeeded(self.try_get(path))
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: impl Into<Value>) -> Value {
        succeeded(self.try_post(path, body.into().to_string()))
    }

    /// Stores an entry or an array of them.
    #[track_caller]
    pub(crate) fn store(&self, entries: impl Into<Value>) -> Value {
        self.post("/v1/entries", entries)
    }

    #[track_caller]
    pub(crate) fn weave(&self) -> Value {
        succeeded(self.try_post("/v1/weave", ""))
    }

    /// Every entry that a query lists, over all its pages.
    #[track_caller]
    pub(crate) fn list(&self, query: &str) -> Vec<Value> {
        let mut page = self.get(&format!("/v1/entries?{query}"));
        let mut entries = Vec::new();
        loop {
            entries.append(page["entries"].as_array_mut().unwrap());
            let Some(cursor) = page["next_cursor"].as_str() else {
                return entries;
            };
            page = self.get(&format!("/v1/entries?{query}&cursor={cursor}"));
        }
    }

    /// The ids of the hits, the best first.
    #[track_caller]
    pub(crate) fn search(&self, text: &str, filters: &str) -> Vec<String> {
        let url = reqwest::Url::parse_with_params(
            &self.url(&format!("/v1/search?{filters}")),
            [("q", text)],
        )
        .unwrap();
        let found = self.get(&format!("/v1/search?{}", url.query().unwrap()));
        found["hits"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hit| text_of(&hit["entry"]["turn_id"]))
            .collect()
    }

    /// Sends bytes as they are, and returns all that comes back.
    pub(crate) fn exchange(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }
}

/// Below the range that the system hands out, so that it stays free while a server is stopped.
pub(crate) fn free_port() -> u16 {
    let random = || 10_000 + u16::try_from(RandomState::new().hash_one(0) % 20_000).unwrap();
    std::iter::repeat_with(random)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub(crate) fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

#[track_caller]
fn succeeded((status, reply): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{reply}");
    reply
}

/// Waits for something that another process brings about. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_mins(2), "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

/// One text field of each item.
#[track_caller]
pub(crate) fn each(items: &[Value], field: &str) -> Vec<String> {
    items.iter().map(|item| text_of(&item[field])).collect()
}

#[track_caller]
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// Runs `work` on that many threads at once.
pub(crate) fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
