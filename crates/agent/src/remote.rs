//! Lets a person prompt a session, and answer its approvals, from the dashboard.
//!
//! Both travel as entries, which a contained command may be able to write too. So each bears an HMAC under a secret
//! that is only in this process and the person's browser. That covers the session and the entry's own id, which the
//! loom stores once, so nothing can be played again. An answer's also covers the words that the person was shown.

use std::{sync::Arc, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use loom_client::{Entry, Filter, TailQuery, TurnId};
use loom_schemas::{REMOTE_SECRET_VARIABLE, event_type};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tokio::{sync::oneshot, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Event, Result, session_context::SessionContext};

/// Signatures are in the log, so a short secret could be guessed from them.
const LEAST_SECRET_BYTES: usize = 20;
const IGNORED: &str = "input from the dashboard was ignored: it had a credential that the loom masked, \
    it is not signed with the secret, or it comes too late";
const RETRY: Duration = Duration::from_secs(1);
/// With nobody at a terminal, an approval that has had no answer for so long is refused.
const ANSWER_LIMIT: Duration = Duration::from_mins(15);

/// What a person must know to steer an agent from the dashboard.
#[derive(Clone, derive_more::Debug)]
#[debug("RemoteSecret")]
pub struct RemoteSecret(String);

impl RemoteSecret {
    /// A new one.
    pub fn generate() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    /// One that a person has chosen.
    pub fn new(secret: &str) -> Result<Self> {
        if secret.trim().len() < LEAST_SECRET_BYTES {
            let problem =
                format!("{REMOTE_SECRET_VARIABLE} needs at least {LEAST_SECRET_BYTES} characters");
            return Err(Error::setting(problem));
        }
        Ok(Self(secret.trim().into()))
    }

    /// For the person alone.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Only the last part may have a line break.
    fn mac(&self, parts: &[&str]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.0.as_bytes()).expect("HMAC takes a key of any length");
        Mac::chain_update(mac, parts.join("\n"))
    }
}

/// A status entry's `context.remote`. Signatures are lists of bytes, so that masking does not take them for keys.
#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Status<'a> {
    /// With a signature by which the page can tell a wrong secret.
    Open {
        check: Vec<u8>,
    },
    Asks {
        action: &'a str,
        shown: &'a str,
    },
    Answered,
    /// It has taken the input with this id.
    Heard {
        input: &'a TurnId,
    },
    Closed,
}

/// An input entry's `context.remote`.
#[derive(Deserialize)]
struct Input {
    /// `prompt`, `approve` or `refuse`.
    kind: String,
    #[serde(default)]
    text: String,
    signature: Vec<u8>,
}

/// An approval that is awaited.
struct Request {
    /// Its entry's id, and the words to approve.
    subject: String,
    answer: oneshot::Sender<bool>,
}

/// One session's way in from the dashboard.
pub(crate) struct Remote {
    secret: RemoteSecret,
    request: Mutex<Option<Request>>,
}

impl Remote {
    pub(crate) fn new(secret: RemoteSecret) -> Self {
        Self { secret, request: Mutex::default() }
    }

    /// Takes input until the task is dropped. `None` for a session that takes none.
    pub(crate) fn listen(session: &Arc<SessionContext>) -> Option<AbortOnDropHandle<()>> {
        let session = session.remote.is_some().then(|| session.clone())?;
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let Some(remote) = &session.remote else { return };
            let error = Box::pin(remote.follow(&session)).await;
            session
                .frontend
                .show(Event::Warning(&format!("the dashboard cannot reach this session: {error}")));
        })))
    }

    pub(crate) async fn close(session: &SessionContext) {
        if session.remote.is_some() {
            announce(session, &Status::Closed).await;
        }
    }

    /// The first answer counts, from the dashboard or from `here`, which gives `None` if nobody is there.
    pub(crate) async fn approve(
        &self,
        session: &SessionContext,
        (action, shown): (&str, &str),
        here: impl Future<Output = Option<bool>>,
    ) -> Option<bool> {
        // Nobody can approve words that masking has hidden.
        if session.author.client.masker().mask_words(shown) != shown
            || session.agent.secrets().hide(shown) != shown
        {
            return here.await;
        }
        let (id, (answer, answered)) = (TurnId::generate(), oneshot::channel());
        *self.request.lock() = Some(Request { subject: format!("{id}\n{shown}"), answer });
        record(session, id, &Status::Asks { action, shown }).await;
        let here = async {
            if let Some(is_yes) = here.await {
                return Some(is_yes);
            }
            session
                .frontend
                .show(Event::Note(&format!("Waiting for approval in the dashboard, as {action}.")));
            sleep(ANSWER_LIMIT).await;
            Some(false)
        };
        let is_yes = tokio::select! {
            is_yes = here => is_yes,
            Ok(is_yes) = answered => Some(is_yes),
        };
        self.request.lock().take();
        announce(session, &Status::Answered).await;
        is_yes
    }

    /// Returns only if the loom refuses.
    async fn follow(&self, session: &SessionContext) -> loom_client::Error {
        let author = &session.author;
        let filter = Filter::of_session(&author.entity(), &author.session);
        let query =
            TailQuery::default().with_filter(filter.with_event_type(event_type::REMOTE_INPUT));
        let mut tail = loop {
            match author.client.tail(query.clone()).await {
                Ok(tail) => break tail,
                Err(error) if error.is_outage() => sleep(RETRY).await,
                Err(error) => return error,
            }
        };
        let check = self.secret.mac(&[&author.session]).finalize().into_bytes().to_vec();
        announce(session, &Status::Open { check }).await;
        loop {
            match tail.next_entry().await {
                Ok(entry) if self.take(session, &entry).is_some() => {
                    announce(session, &Status::Heard { input: &entry.turn_id }).await;
                }
                Ok(_) => session.frontend.show(Event::Warning(IGNORED)),
                Err(error) if error.is_outage() => sleep(RETRY).await,
                Err(error) => return error,
            }
        }
    }

    fn take(&self, session: &SessionContext, entry: &Entry) -> Option<()> {
        let Input { kind, text, signature } = entry.context.get("remote")?;
        let is_signed = |subject: &str| {
            let mac = self.secret.mac(&[&session.author.session, &entry.turn_id, &kind, subject]);
            mac.verify_slice(&signature).is_ok()
        };
        if kind == "prompt" {
            return is_signed(&text).then(|| session.steer(&text));
        }
        let request = self.request.lock().take_if(|request| is_signed(&request.subject))?;
        request.answer.send(kind == "approve").ok()
    }
}

async fn announce(session: &SessionContext, status: &Status<'_>) {
    record(session, TurnId::generate(), status).await;
}

async fn record(session: &SessionContext, id: TurnId, status: &Status<'_>) {
    let text = match status {
        Status::Open { .. } => "It takes input from the dashboard.",
        Status::Asks { .. } => "It waits for an approval.",
        Status::Answered => "It has had its answer.",
        Status::Heard { .. } => "It has taken input from the dashboard.",
        Status::Closed => "It takes no more input from the dashboard.",
    };
    let mut entry = session.author.origin().entry(id, event_type::REMOTE_STATUS, text);
    entry.context.set("remote", status);
    // What keeps this from the loom keeps the session's steps from it too, and that is said.
    let _ = session.author.record(entry, &*session.frontend).await;
}
