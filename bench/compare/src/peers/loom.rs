//! `loom serve`, with no flag but its home, its port and any database.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response,
    body::Incoming,
    client::conn::http1::{SendRequest, handshake},
};
use hyper_util::rt::TokioIo;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::Peer;
use crate::{
    corpus::{Entry, Question},
    process::{Server, disk_bytes, free_port},
};

/// An entity with a lens, which also has entries in the corpus.
const READER: &str = "agent-7";
/// An entity that it watches, and the project of both.
const WATCHED: &str = "agent-27";
pub(crate) const PROJECT: &str = "project-7";

pub(crate) struct Loom {
    binary: PathBuf,
    home: PathBuf,
    database: Option<String>,
    port: u16,
    server: Server,
}

impl Loom {
    pub(crate) async fn start(
        binary: &Path,
        home: PathBuf,
        database: Option<String>,
    ) -> Result<Self> {
        let files = home.join("entities").join(READER);
        fs::create_dir_all(&files)?;
        let lens = json!({"watch": {"sources": [WATCHED, "agent-47"], "terms": ["4242"]}});
        fs::write(files.join("lens.json"), lens.to_string())?;
        fs::write(files.join("anchor.json"), json!({"role": "reader"}).to_string())?;
        let port = free_port()?;
        let server = serve(binary, &home, database.as_deref(), port).await?;
        Ok(Self { binary: binary.to_owned(), home, database, port, server })
    }

    /// Returns how long the new server took to answer.
    pub(crate) async fn restart(&mut self, signal: Signal) -> Result<Duration> {
        self.server.stop(signal);
        let started = Instant::now();
        self.server = serve(&self.binary, &self.home, self.database.as_deref(), self.port).await?;
        Ok(started.elapsed())
    }

    /// Another server, in a copy of this one's home beside it.
    pub(crate) async fn twin(&mut self, name: &str) -> Result<Self> {
        let home = self.home.with_file_name(name);
        self.server.stop(Signal::TERM);
        let copied = Command::new("cp").arg("-R").args([&self.home, &home]).status()?;
        ensure!(copied.success(), "the home could not be copied");
        self.restart(Signal::TERM).await?;
        Self::start(&self.binary, home, self.database.clone()).await
    }

    pub(crate) fn id(&self) -> u32 {
        self.server.id()
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        disk_bytes(&self.home)
    }
}

async fn serve(binary: &Path, home: &Path, database: Option<&str>, port: u16) -> Result<Server> {
    let mut command = Command::new(binary);
    command
        .env_clear()
        .args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--home"])
        .arg(home)
        .args(database.into_iter().flat_map(|url| ["--database-url", url]));
    let mut server = Server::start(&mut command, &home.with_extension("log"), Signal::KILL)?;
    server.answer(async || Http::connect(port).await?.get("/v1/status", &[]).await).await?;
    Ok(server)
}

impl Peer for Loom {
    const NAME: &str = "Loom";
    type Client = Http;
    type Request = Bytes;

    fn prepare(entries: Vec<Entry>) -> Result<Bytes> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
        }
        Ok(lines.into())
    }

    async fn connect(&self) -> Result<Http> {
        Http::connect(self.port).await
    }

    async fn write(&self, client: &mut Http, request: &Bytes) -> Result<usize> {
        #[derive(Deserialize)]
        struct Receipt {
            stored: usize,
        }
        let reply = client.send(Method::POST, "/v1/entries", request.clone()).await?;
        Ok(serde_json::from_slice::<Receipt>(&reply)?.stored)
    }

    async fn catch_up(&self, client: &mut Http, last: &Entry) -> Result<()> {
        let words: Vec<_> = last.content.split_whitespace().take(8).collect();
        let since = last.ts_utc.to_string();
        let query = [("q", &*words.join(" ")), ("since", &since), ("session_id", &last.session_id)];
        let hits = client.get("/v1/search", &query).await?;
        ensure!(
            String::from_utf8_lossy(&hits).contains(&last.turn_id),
            "search misses the last entry"
        );
        Ok(())
    }

    async fn settle(&self) -> Result<()> {
        self.connect().await?.weave().await?;
        self.server.settle().await
    }
}

/// One connection. A read's time ends with its last byte, before the reply is parsed and checked.
pub(crate) struct Http(SendRequest<Full<Bytes>>);

impl Http {
    async fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// The newest 50 raw entries, since the peers have no threads.
    pub(crate) async fn newest(&mut self, field: &str, value: &str) -> Result<(Duration, Page)> {
        let (query, started) = ([(field, value), ("level", "0"), ("limit", "50")], Instant::now());
        let page = Page(self.get("/v1/entries", &query).await?);
        Ok((started.elapsed(), page))
    }

    /// The texts of the top ten.
    pub(crate) async fn search(&mut self, question: &Question) -> Result<(Duration, Vec<String>)> {
        let (took, found) = timed(self.get("/v1/search", &[("q", &question.sentence())])).await?;
        Ok((took, texts(&found["hits"], "/entry/content")))
    }

    pub(crate) async fn tick(
        &mut self,
        session: &str,
        project: Option<&str>,
        focus: Option<&Question>,
    ) -> Result<(Duration, Value)> {
        let focus = focus.map(Question::sentence);
        let body = json!({"session_id": session, "project": project, "focus": focus});
        let path = format!("/v1/entities/{READER}/lens");
        timed(self.send(Method::POST, &path, body.to_string().into())).await
    }

    /// Asks only what a prompt recalls.
    pub(crate) async fn recall(&mut self, prompt: &Question) -> Result<Duration> {
        let body = json!({"project": PROJECT, "prompt": prompt.sentence(), "show": "recall"});
        let path = format!("/v1/entities/{READER}/lens");
        Ok(timed(self.send(Method::POST, &path, body.to_string().into())).await?.0)
    }

    /// Writes this text as something that the lens is to show.
    pub(crate) async fn make_news(&mut self, text: &str) -> Result<()> {
        let entry = json!({"source": WATCHED, "project": PROJECT, "content": text});
        self.post("/v1/entries", &entry).await
    }

    /// Has the weave do now what it would otherwise do once each session has gone quiet.
    pub(crate) async fn weave(&mut self) -> Result<Duration> {
        Ok(timed(self.send(Method::POST, "/v1/weave", Bytes::new())).await?.0)
    }

    pub(crate) async fn post(&mut self, path: &str, body: &Value) -> Result<()> {
        self.send(Method::POST, path, body.to_string().into()).await.map(drop)
    }

    /// Reads a large reply, and keeps none of it.
    pub(crate) async fn download(&mut self, path: &str) -> Result<()> {
        let mut reply = self.begin(Method::GET, path, Bytes::new()).await?;
        ensure!(reply.status() == 200, "{path}: {}", reply.status());
        while reply.frame().await.transpose()?.is_some() {}
        Ok(())
    }

    async fn begin(
        &mut self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let request = Request::builder().method(method).uri(path).header("host", "localhost");
        self.0.ready().await?;
        Ok(self.0.send_request(request.body(Full::new(body))?).await?)
    }

    async fn get(&mut self, path: &str, query: &[(&str, &str)]) -> Result<Bytes> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        self.send(Method::GET, &format!("{path}?{query}"), Bytes::new()).await
    }

    async fn send(&mut self, method: Method, path: &str, body: Bytes) -> Result<Bytes> {
        let (head, body) = self.begin(method, path, body).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(
            head.status == 200,
            "{path}: {}: {:.500}",
            head.status,
            String::from_utf8_lossy(&body)
        );
        Ok(body)
    }
}

/// A list as it came. Parsing it takes longer than getting it, and a server that rests in between is
/// slower to wake than one that is asked again at once, as PostgreSQL is.
pub(crate) struct Page(Bytes);

impl Page {
    /// This field of each entry.
    pub(crate) fn each(&self, field: &str) -> Result<Vec<String>> {
        Ok(texts(&serde_json::from_slice::<Value>(&self.0)?["entries"], &format!("/{field}")))
    }
}

async fn timed(call: impl Future<Output = Result<Bytes>>) -> Result<(Duration, Value)> {
    let started = Instant::now();
    let reply = call.await?;
    Ok((started.elapsed(), serde_json::from_slice(&reply)?))
}

fn texts(list: &Value, pointer: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(|item| Some(item.pointer(pointer)?.as_str()?.to_owned())).collect()
}
