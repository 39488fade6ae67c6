//! What has the session while the person goes on typing: a turn, a compaction or a change of session.

use futures_util::future::LocalBoxFuture;
use loom_agent::{Agent, Error, Session};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How many past sessions the end of an id is looked for among.
const SESSIONS: usize = 10;

pub(super) enum Errand {
    /// With an empty prompt, it goes on with an unfinished turn.
    Turn(String),
    Compact,
    /// To the session whose id ends so, or else to a new one.
    Switch(Option<String>),
}

pub(super) enum Ending {
    /// With anything that there is to say of it.
    Done(Option<&'static str>),
    Switched,
}

pub(super) struct Work {
    /// It gives the session back.
    pub(super) future: LocalBoxFuture<'static, (Session, Result<Ending, Error>)>,
    pub(super) stop: CancellationToken,
    pub(super) started: Instant,
}

impl Work {
    pub(super) fn start(errand: Errand, agent: Agent, mut session: Session) -> Self {
        let stop = CancellationToken::new();
        let own_stop = stop.clone();
        let future = Box::pin(async move {
            let ending = perform(errand, &agent, &mut session, &own_stop).await;
            (session, ending)
        });
        Self { future, stop, started: Instant::now() }
    }
}

async fn perform(
    errand: Errand,
    agent: &Agent,
    session: &mut Session,
    stop: &CancellationToken,
) -> Result<Ending, Error> {
    let next = match errand {
        Errand::Turn(prompt) => {
            let answer = session.turn(None, Some(&prompt), stop).await?;
            return Ok(Ending::Done(
                answer.trim().is_empty().then_some("The model's answer is empty."),
            ));
        }
        Errand::Compact => {
            let has_shrunk = session.compact(stop).await?;
            return Ok(Ending::Done(Some(if has_shrunk {
                "Compacted."
            } else {
                "There is nothing to compact yet."
            })));
        }
        Errand::Switch(None) => agent.start(),
        Errand::Switch(Some(end)) => {
            let id =
                stop.run_until_cancelled(whole_id(agent, end)).await.ok_or(Error::Stopped)??;
            if id == session.id() {
                // It must let go of its own lock, as when another process has gone on with it.
                Box::pin(std::mem::replace(session, agent.start()).close()).await;
            }
            Box::pin(agent.resume(&id)).await?
        }
    };
    Box::pin(std::mem::replace(session, next).close()).await;
    Ok(Ending::Switched)
}

async fn whole_id(agent: &Agent, end: String) -> Result<String, Error> {
    if end == "last" {
        return agent.last_session().await;
    }
    // Without the loom, a whole id may still do.
    let ids = agent
        .past_sessions(SESSIONS)
        .await
        .unwrap_or_default()
        .into_iter()
        .map(|it| it.summary.session_id);
    match ids.filter(|id| id.ends_with(&end)).collect::<Vec<_>>().as_slice() {
        [] => Ok(end),
        [id] => Ok(id.clone()),
        _ => Err(Error::Refused(format!("several sessions' ids end with {end}. Give more of it"))),
    }
}
