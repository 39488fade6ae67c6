//! A circuit breaker: three faults in a row stop all calls until a health check passes.
//!
//! It is a file, so that it holds across processes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use loom_client::{Client, Delivery, Json, Name, TurnId};
use loom_disk::{Disk, RealDisk};
use loom_schemas::{event_type, turn::Origin};
use serde::{Deserialize, Serialize};

use crate::blocking;

const FAULTS_IN_A_ROW: u32 = 3;

/// How one entity's calls to one thing have been going.
#[derive(Debug)]
pub struct Breaker {
    path: PathBuf,
    state: State,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    faults: u32,
    /// The distress call, for as long as it is not resolved.
    distress: Option<TurnId>,
}

impl Breaker {
    /// The breaker as it stands now, in Loom's home.
    pub fn of(home: &Path, entity: &Name, thing: &str) -> Self {
        let name = TurnId::derive(&[entity, thing]);
        let path = home.join(format!("cache/breakers/{name}.json"));
        let bytes = fs::read(&path).unwrap_or_default();
        let state = Json::parse(&bytes).ok().and_then(|json| json.to()).unwrap_or_default();
        Self { path, state }
    }

    /// Whether a health check must pass before the next call.
    pub fn is_open(&self) -> bool {
        self.state.faults >= FAULTS_IN_A_ROW
    }

    /// Counts a call that got no proper answer.
    pub async fn fault(&mut self) {
        self.state.faults = self.state.faults.saturating_add(1);
        self.keep().await;
    }

    /// After a health check that passed. A distress call stands until a real call works.
    pub async fn close(&mut self) {
        self.state.faults = 0;
        self.keep().await;
    }

    /// Counts a call that worked, and resolves any distress call.
    pub async fn succeed(&mut self, client: &Client, origin: &Origin, what: &str) {
        if self.state == State::default() {
            return;
        }
        if let Some(call) = self.state.distress.clone() {
            let text = format!("{what} works again.");
            let mut entry = origin.entry(TurnId::generate(), event_type::RESOLVED, &text);
            entry.refs.push(call);
            if client.append(entry).await.is_ok() {
                self.state.distress = None;
            }
        }
        self.close().await;
    }

    /// After a health check that failed: calls the operator, once for each outage. Returns `problem`
    /// with what became of that.
    pub async fn give_up(&mut self, client: &Client, origin: &Origin, problem: &str) -> String {
        if self.state.distress.is_some() {
            return format!("{problem}. A distress call was made before");
        }
        let id = TurnId::generate();
        let sent = client.append(origin.entry(id.clone(), event_type::DISTRESS, problem)).await;
        self.state.distress = sent.is_ok().then_some(id);
        self.keep().await;
        let fate = match sent {
            Ok(Delivery::Queued(queued)) => {
                queued.beacon.map(|it| it.to_string()).unwrap_or_default()
            }
            Ok(Delivery::Stored { .. }) => "A distress call is in the loom".into(),
            Err(error) => format!("No distress call could be made: {error}"),
        };
        format!("{problem}. {}", fate.trim_end_matches('.'))
    }

    /// A count that is lost, to a home that cannot be written or to another run, only delays a stop.
    async fn keep(&self) {
        let (path, state) = (self.path.clone(), Json::of(&self.state));
        let _ = blocking(move || {
            let dir = path.parent().unwrap_or(&path);
            RealDisk.create_dir(dir)?;
            let _lock = RealDisk.lock(&dir.join(".lock"))?;
            RealDisk.replace(&path, state.text().as_bytes())
        })
        .await;
    }
}
