//! A circuit breaker: three faults in a row stop all calls until a health check passes.
//!
//! It is a file, so that it holds across processes.

use std::{
    fs, mem,
    path::{Path, PathBuf},
};

use loom_client::{Client, Delivery, Json, Name, TurnId};
use loom_disk::{Disk, RealDisk, blocking};
use loom_schemas::{event_type, turn::Origin};
use serde::{Deserialize, Serialize};

const FAILURES_IN_A_ROW: u32 = 3;

/// How one entity's calls to one thing have been going.
#[derive(Debug)]
pub struct Breaker {
    path: PathBuf,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    faults: u32,
    /// The distress call, for as long as it is not resolved.
    distress: Option<TurnId>,
}

impl Breaker {
    /// The one in Loom's home.
    pub fn of(home: &Path, entity: &Name, thing: &str) -> Self {
        let name = TurnId::derive(&[entity, thing]);
        Self { path: home.join(format!("cache/breakers/{name}.json")) }
    }

    /// Whether a health check must pass before the next call.
    pub fn is_open(&self) -> bool {
        State::read(&self.path).faults >= FAILURES_IN_A_ROW
    }

    /// Counts a call that got no proper answer.
    pub async fn fault(&self) {
        self.change(|state| state.faults = state.faults.saturating_add(1)).await;
    }

    /// After a health check that passed. A distress call stands until a real call works.
    pub async fn close(&self) {
        self.change(|state| state.faults = 0).await;
    }

    /// Counts a call that worked, and resolves any distress call.
    pub async fn succeed(&self, client: &Client, origin: &Origin, what: &str) {
        if State::read(&self.path) == State::default() {
            return;
        }
        let Some(call) = self.change(mem::take).await.distress else { return };
        let text = format!("{what} works again.");
        let mut entry = origin.entry(TurnId::generate(), event_type::RESOLVED, &text);
        entry.refs.push(call.clone());
        if client.append(entry).await.is_err() {
            self.change(|state| state.distress = Some(call)).await;
        }
    }

    /// After a health check that failed: calls the operator, once for each outage. Returns `problem`
    /// with what became of that.
    pub async fn give_up(&self, client: &Client, origin: &Origin, problem: &str) -> String {
        let id = TurnId::generate();
        let own = id.clone();
        if self.change(|state| state.distress.get_or_insert(own).clone()).await != id {
            return format!("{problem}. A distress call was made before");
        }
        let fate = match client.append(origin.entry(id, event_type::DISTRESS, problem)).await {
            Ok(Delivery::Queued(queued)) => {
                queued.direct_alert.map(|alert| alert.to_string()).unwrap_or_default()
            }
            Ok(Delivery::Stored { .. }) => "A distress call is in the loom".into(),
            Err(error) => {
                self.change(|state| state.distress = None).await;
                format!("No distress call could be made: {error}")
            }
        };
        format!("{problem}. {}", fate.trim_end_matches('.'))
    }

    /// One process at a time. In a home that cannot be written, a change is lost, which only delays a stop.
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> T {
        let path = self.path.clone();
        blocking(move || {
            let dir = path.parent().unwrap_or(&path);
            let _lock = RealDisk.create_dir(dir).and_then(|()| RealDisk.lock(&dir.join(".lock")));
            let mut state = State::read(&path);
            let result = change(&mut state);
            let _ = RealDisk.replace(&path, Json::of(&state).text().as_bytes());
            result
        })
        .await
    }
}

impl State {
    fn read(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap_or_default();
        Json::parse(&bytes).ok().and_then(|json| json.to()).unwrap_or_default()
    }
}
