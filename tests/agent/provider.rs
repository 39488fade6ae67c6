//! A scripted model provider. It speaks every wire, refuses what the real ones refuse, and cuts every
//! stream at awkward bytes.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::wire::{self, Wire};
use crate::harness::{items, text_of};

/// One request for a reply.
#[derive(Clone, Debug)]
pub(super) struct Asked {
    pub(super) wire: Wire,
    /// How many came before it.
    pub(super) number: usize,
    pub(super) at: Instant,
    /// In lower case.
    pub(super) headers: String,
    pub(super) body: Value,
}

impl Asked {
    /// Without the system prompt, and without the marks for the cache, which move.
    pub(super) fn messages(&self) -> Vec<Value> {
        if self.wire == Wire::Responses {
            return wire::as_chat(items(&self.body["input"]));
        }
        let mut messages = items(&self.body["messages"]).to_vec();
        messages.retain(|message| message["role"] != "system");
        for block in
            messages.iter_mut().filter_map(|message| message["content"].as_array_mut()).flatten()
        {
            block.as_object_mut().unwrap().remove("cache_control");
        }
        messages
    }

    /// How many replies the conversation has had.
    pub(super) fn step(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    /// All that the user's side has said, results aside.
    pub(super) fn told(&self) -> String {
        let said = |message: &Value| match &message["content"] {
            Value::String(text) => text.clone(),
            blocks => {
                let texts: Vec<_> =
                    items(blocks).iter().filter_map(|block| block["text"].as_str()).collect();
                texts.join("\n\n")
            }
        };
        let messages = self.messages();
        let texts: Vec<_> =
            messages.iter().filter(|message| message["role"] == "user").map(said).collect();
        texts.join("\n\n")
    }

    pub(super) fn results(&self) -> Vec<String> {
        let of = |message: &Value| match message["content"].as_array() {
            Some(blocks) if message["role"] != "tool" => {
                blocks.iter().filter(|block| block["type"] == "tool_result").cloned().collect()
            }
            _ => Vec::from_iter((message["role"] == "tool").then(|| message.clone())),
        };
        let text = |result: Value| {
            text_of(result.pointer("/content/0/text").unwrap_or(&result["content"]))
        };
        self.messages().iter().flat_map(of).map(text).collect()
    }

    pub(super) fn is_for_a_summary(&self) -> bool {
        self.body["tools"].is_null()
    }
}

/// What the provider does about a request.
#[derive(Clone, Debug)]
pub(super) enum Reply {
    /// Words and calls, in the wire that was asked in.
    Turn(String, Vec<(&'static str, Value)>),
    Stream(String, End),
    /// With more header lines, and a body.
    Status(u16, &'static str, String),
    /// Not even headers.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    Proper,
    /// The connection drops in the middle of the body.
    Dropped,
    Silent,
    KeepAlives,
    /// It ends properly, with this pause after each event.
    Paced(Duration),
}

pub(super) fn say(text: &str) -> Reply {
    Reply::Turn(text.into(), Vec::new())
}

pub(super) fn call(tool: &'static str, arguments: Value) -> Reply {
    Reply::Turn(String::new(), vec![(tool, arguments)])
}

pub(super) fn bash(command: &str) -> Reply {
    call("bash", json!({"command": command}))
}

pub(super) fn refusal(status: u16, message: &str) -> Reply {
    Reply::Status(status, "", json!({"error": {"message": message}}).to_string())
}

type Script = Box<dyn Fn(&Asked) -> Reply + Send + Sync>;

struct Shared {
    script: Script,
    asked: Mutex<Vec<Asked>>,
    health: AtomicU16,
    health_checks: AtomicUsize,
    loaded_models: Mutex<Option<Value>>,
}

pub(super) struct Provider {
    pub(super) url: String,
    shared: Arc<Shared>,
}

impl Provider {
    pub(super) fn new(script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            script: Box::new(script),
            asked: Mutex::default(),
            health: 200.into(),
            health_checks: 0.into(),
            loaded_models: Mutex::default(),
        });
        let own = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = own.clone();
                thread::spawn(move || serve(&shared, &stream));
            }
        });
        Self { url, shared }
    }

    /// Gives these replies in turn, and then says that it is done.
    pub(super) fn with(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::new(move |asked| replies.get(asked.number).cloned().unwrap_or_else(|| say("Done.")))
    }

    pub(super) fn asked(&self) -> Vec<Asked> {
        self.shared.asked.lock().unwrap().clone()
    }

    pub(super) fn last(&self) -> Asked {
        self.asked().pop().unwrap()
    }

    /// The status that it lists its models with.
    pub(super) fn set_health(&self, status: u16) {
        self.shared.health.store(status, SeqCst);
    }

    /// What it says that it has loaded, when it is asked as Ollama is.
    pub(super) fn set_loaded_models(&self, models: Value) {
        *self.shared.loaded_models.lock().unwrap() = Some(models);
    }

    pub(super) fn health_checks(&self) -> usize {
        self.shared.health_checks.load(SeqCst)
    }
}

fn serve(shared: &Shared, stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut reader, mut headers) = (BufReader::new(stream), String::new());
    while !headers.ends_with("\r\n\r\n") && reader.read_line(&mut headers)? > 0 {}
    let headers = headers.to_lowercase();
    let wire = match headers.split(" http/").next().unwrap() {
        "post /v1/chat/completions" => Wire::OpenAi,
        "post /v1/messages" => Wire::Anthropic,
        "post /v1/responses" => Wire::Responses,
        "get /api/ps" if let Some(models) = &*shared.loaded_models.lock().unwrap() => {
            return document(stream, 200, "", &json!({"models": models}).to_string());
        }
        "get /v1/models" => {
            shared.health_checks.fetch_add(1, SeqCst);
            return document(stream, shared.health.load(SeqCst), "", "{}");
        }
        _ => return document(stream, 404, "", "{}"),
    };
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    reader.read_exact(&mut body)?;
    let asked = {
        let (mut all, body) = (shared.asked.lock().unwrap(), serde_json::from_slice(&body)?);
        let asked = Asked { wire, number: all.len(), at: Instant::now(), headers, body };
        all.push(asked.clone());
        asked
    };
    match wire::check(&asked).map_or_else(|fault| refusal(400, fault), |()| (shared.script)(&asked))
    {
        Reply::Turn(text, calls) => events(
            stream,
            &wire::framed(&wire::turn(&asked, &text, &calls)),
            End::Proper,
            asked.number,
        ),
        Reply::Stream(text, end) => events(stream, &text, end, asked.number),
        Reply::Status(status, headers, body) => document(stream, status, headers, &body),
        Reply::Nothing => wait_for_hang_up(stream),
    }
}

fn document(mut stream: &TcpStream, status: u16, headers: &str, body: &str) -> io::Result<()> {
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: application/json\r\n\
         content-length: {length}\r\n{headers}\r\n{body}"
    )
}

/// Each piece is an HTTP chunk, so the client gets it apart from the next, even inside a character.
fn events(mut stream: &TcpStream, text: &str, end: End, seed: usize) -> io::Result<()> {
    let chunk = |mut stream: &TcpStream, piece: &[u8]| {
        stream.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat())
    };
    stream.write_all(
        b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\
          transfer-encoding: chunked\r\n\r\n",
    )?;
    let mut random = fastrand::Rng::with_seed(seed as u64);
    for event in text.split_inclusive("\n\n") {
        let mut rest = event.as_bytes();
        while !rest.is_empty() {
            let size = if random.bool() { 1 } else { random.usize(1..24) };
            chunk(stream, rest.split_off(..size.min(rest.len())).unwrap())?;
        }
        if let End::Paced(pause) = end {
            thread::sleep(pause);
        }
    }
    match end {
        End::Proper | End::Paced(_) => chunk(stream, b""),
        End::Dropped => Ok(()),
        End::Silent => wait_for_hang_up(stream),
        End::KeepAlives => loop {
            chunk(stream, b": still here\n\n")?;
            thread::sleep(Duration::from_millis(20));
        },
    }
}

fn wait_for_hang_up(mut stream: &TcpStream) -> io::Result<()> {
    io::copy(&mut stream, &mut io::sink()).map(drop)
}
