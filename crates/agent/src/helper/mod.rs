//! Work that this program does inside the sandbox, as a process of its own.
//!
//! Each piece reads what others have written: a page, an image, source code. So it sees only what a command
//! could, and whatever that does to a parser costs one call.

mod browser;
mod picture;
mod staging;

use std::{
    env,
    error::Error,
    io::{self, Write},
    path::PathBuf,
    process,
    time::Duration,
};

use htmd::HtmlToMarkdown;
use loom_codemap::Map;
use loom_exec::Access;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub(crate) use self::staging::Staged;
use crate::{session_context::SessionContext, tool::Failure};

const FLAG: &str = "--agent-helper";
const TIME_LIMIT: Duration = Duration::from_mins(5);
/// What is no part of a page's text.
const CLUTTER: [&str; 10] =
    ["button", "footer", "iframe", "img", "nav", "noscript", "script", "style", "svg", "template"];

type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    /// Gives a page's text, as Markdown.
    Page { html: String },
    /// Gives an image.
    Image { path: PathBuf },
    /// Gives a sheet of frames, and the video's length in seconds.
    Video { path: PathBuf },
    /// Gives an image of a page. The browser reaches the network only through the proxy.
    Screenshot { url: String, proxy: String },
    /// Gives how many files are mapped, and how many of those were parsed now.
    Index,
    /// Gives a [`Staged`], for a worktree that began at this commit.
    Stage { base: String },
    /// Gives a [`loom_codemap::Pack`].
    Pack { task: String, bytes: usize },
}

impl Task {
    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        session: &SessionContext,
        access: Access,
    ) -> Result<T, Failure> {
        let (request, input) =
            (session.request(vec![FLAG.into()], TIME_LIMIT), serde_json::to_vec(self)?);
        let printed = session.agent.executor().run_helper(&request, access, &input).await?;
        Ok(serde_json::from_slice(&printed)?)
    }

    fn perform(self) -> Outcome<Value> {
        let map = || -> Outcome<_> {
            Ok(Map::open(&env::current_dir()?, &env::temp_dir().join(map_name()?))?)
        };
        Ok(match self {
            Self::Page { html } => {
                HtmlToMarkdown::builder().skip_tags(CLUTTER.into()).build().convert(&*html)?.into()
            }
            Self::Image { path } => json!(picture::of_file(&path)?),
            Self::Video { path } => json!(picture::of_video(&path)?),
            Self::Screenshot { url, proxy } => json!(browser::screenshot(&url, &proxy)?),
            Self::Stage { base } => json!(staging::stage(&base)?),
            Self::Index => {
                let update = map()?.update()?;
                json!([update.files, update.parsed])
            }
            Self::Pack { task, bytes } => {
                let map = map()?;
                map.update()?;
                json!(map.pack(&task, bytes)?)
            }
        })
    }
}

/// Where containment is off, the temp folder is not the workspace's own.
fn map_name() -> io::Result<String> {
    Ok(format!("map-{}", loom_client::TurnId::derive(&[&env::current_dir()?.to_string_lossy()])))
}

/// Call this first in `main`, before any thread starts. In a process that an agent or a sandbox started
/// as its helper, it does not return.
pub fn become_helper_if_asked() {
    loom_contain::become_helper_if_asked();
    if env::args_os().nth(1).is_none_or(|first| first != FLAG) {
        return;
    }
    let perform = || -> Outcome<()> {
        let task: Task = serde_json::from_reader(io::stdin().lock())?;
        let mut out = io::stdout().lock();
        out.write_all(task.perform()?.to_string().as_bytes())?;
        Ok(out.flush()?)
    };
    process::exit(perform().map_or_else(
        |error| {
            eprintln!("error: {error}");
            1
        },
        |()| 0,
    ));
}

/// What a program prints, or else the end of what it said of its failure.
fn output_of(command: &mut process::Command, to_install: &str) -> Outcome<Vec<u8>> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stdin(process::Stdio::null()).output().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                format!("{name} is not on the PATH. Ask for {to_install} to be installed")
            }
            _ => format!("{name}: {error}"),
        })?;
    let said = String::from_utf8_lossy(&output.stderr);
    let last = said.trim().lines().next_back().unwrap_or_default();
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("{name} failed: {last}").into())
    }
}
