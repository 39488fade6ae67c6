//! One connection to the primary, made again whenever it fails, for a thread that may wait.
//!
//! The calling thread drives the socket itself, so a call wakes no other. Every call has a time limit,
//! and any failure closes the connection, which ends its transaction and frees its locks.

use std::{error::Error as _, future, io, sync::atomic::Ordering, time::Duration};

use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{
    AsyncMessage, Client, Config, Connection, Error, SimpleQueryMessage, Socket, error::SqlState,
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Database;
use crate::log::LogError;

/// For each host, unless the URL has a `connect_timeout`.
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
/// For a call that waits for no lock and no standby.
pub(super) const QUICK: Duration = Duration::from_secs(5);
/// For one that may. The database gives up on a lock a little sooner, or those whose caller has gone would pile up.
pub(super) const LONG_TIMEOUT: Duration = Duration::from_secs(15);

/// Whatever the role's own settings are, a commit is synced, and waits for any synchronous standby.
/// A server that freezes with the turn in its hands soon loses it.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0;
    SET lock_timeout = '12s';
    SET idle_in_transaction_session_timeout = '10s';
    SET client_min_messages = warning;
    SET jit = off;
    SET tcp_keepalives_idle = '10s';
    SET tcp_user_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// What each new connection is set up with.
pub(super) type Greeting =
    for<'a> fn(&'a Client) -> futures_util::future::BoxFuture<'a, Result<(), Error>>;

pub(crate) struct Link {
    database: Database,
    greeting: Greeting,
    /// The host that last answered, which is tried first.
    primary: usize,
    session: Option<Session>,
    /// `None` only while this is dropped.
    runtime: Option<Runtime>,
}

struct Session {
    client: Client,
    wire: Wire,
}

struct Wire {
    connection: Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>,
    /// Who has sent a notification since this was last emptied.
    senders: Vec<String>,
}

/// Why a call failed.
enum Failure {
    Driver(Error),
    Silent,
    Closed,
    /// PostgreSQL then reports success, with a warning.
    Unconfirmed,
    Pooled,
}

impl Link {
    /// It connects at its first call.
    pub(super) fn new(database: &Database, greeting: Greeting) -> Result<Self, LogError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| LogError::Away(format!("{database}: {error}")))?;
        Ok(Self {
            database: database.clone(),
            greeting,
            primary: 0,
            session: None,
            runtime: Some(runtime),
        })
    }

    /// Does work that is safe to do twice, on a new connection if the last has gone stale.
    pub(super) fn call<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFn(&Client) -> Result<T, Error>,
    ) -> Result<T, LogError> {
        match self.attempt(limit, &work) {
            Err(failure) if failure.is_disconnection() => {
                self.connect()?;
                self.go_on(limit, work)
            }
            result => result.map_err(|failure| self.explain(&failure)),
        }
    }

    /// Does work that belongs to the connection's open transaction.
    pub(super) fn go_on<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, LogError> {
        self.attempt(limit, work).map_err(|failure| self.explain(&failure))
    }

    pub(super) fn close(&mut self) {
        self.session = None;
    }

    /// Waits for `other`, unless `limit` passes first, or a notification comes that `own` did not send.
    pub(super) fn idle<T>(
        &mut self,
        limit: Duration,
        own: &str,
        other: impl Future<Output = T>,
    ) -> Option<T> {
        let (runtime, slot) = (self.runtime.as_ref()?, &mut self.session);
        let news = async {
            let Some(session) = slot else { return future::pending().await };
            while session.wire.senders.drain(..).all(|sender| sender == own) {
                if session.wire.listen().await.is_err() {
                    *slot = None;
                    return;
                }
            }
        };
        let first = async {
            tokio::select! {
                biased;
                other = other => Some(other),
                () = news => None,
            }
        };
        let ended = runtime.block_on(async { timeout(limit, first).await.ok().flatten() });
        // What follows will see all that they told of.
        self.session.iter_mut().for_each(|session| session.wire.senders.clear());
        ended
    }

    fn attempt<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let (Some(runtime), Some(mut session)) = (&self.runtime, self.session.take()) else {
            return Err(Failure::Closed);
        };
        let done = runtime.block_on(session.run(limit, work))?;
        self.session = Some(session);
        Ok(done)
    }

    fn connect(&mut self) -> Result<(), LogError> {
        let (hosts, mut failures) = (&self.database.hosts, Vec::new());
        for at in (0..hosts.len()).map(|nth| (self.primary + nth) % hosts.len()) {
            let (name, config) = &hosts[at];
            let open = async {
                let mut session = Session::open(config, &self.database).await?;
                // Before any setting is made, which a pool would hand on to its other clients.
                if !self.database.keeps_sessions.load(Ordering::Relaxed) {
                    session.refuse_pool(Session::open(config, &self.database).await?).await?;
                    self.database.keeps_sessions.store(true, Ordering::Relaxed);
                }
                let greet = async |client: &Client| {
                    client.batch_execute(SETTINGS).await?;
                    (self.greeting)(client).await
                };
                session.run(LONG_TIMEOUT, greet).await.map(|()| session)
            };
            match self
                .runtime
                .as_ref()
                .map_or(Err(Failure::Closed), |runtime| runtime.block_on(open))
            {
                Ok(session) => {
                    (self.primary, self.session) = (at, Some(session));
                    return Ok(());
                }
                Err(failure) => failures.push((name, failure)),
            }
        }
        let causes: Vec<_> =
            failures.iter().map(|(name, failure)| format!("{name}: {failure}")).collect();
        let is_refusal = failures.iter().any(|(_, failure)| failure.is_refusal());
        Err(if is_refusal { LogError::Refused } else { LogError::Away }(causes.join("; ")))
    }

    fn explain(&self, failure: &Failure) -> LogError {
        let cause = format!("{}: {failure}", self.database.hosts[self.primary].0);
        match failure {
            Failure::Driver(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                LogError::NoSchema
            }
            _ if failure.is_refusal() => LogError::Refused(cause),
            _ => LogError::Away(cause),
        }
    }
}

impl Drop for Link {
    /// Its last owner may be a task, where a runtime cannot be waited for.
    fn drop(&mut self) {
        self.session = None;
        self.runtime.take().map(Runtime::shutdown_background).unwrap_or_default();
    }
}

impl Session {
    async fn open(config: &Config, database: &Database) -> Result<Self, Failure> {
        let limit = config.get_connect_timeout().copied().unwrap_or(CONNECT_LIMIT);
        let connected = timeout(limit, config.connect(database.tls.clone())).await;
        let (client, connection) =
            connected.map_err(|_| Failure::Silent)?.map_err(Failure::Driver)?;
        Ok(Self { client, wire: Wire { connection, senders: Vec::new() } })
    }

    /// Behind a pool that lends by the transaction, two connections share a process, or one changes its own.
    async fn refuse_pool(&mut self, mut other: Self) -> Result<(), Failure> {
        let own = self.process().await?;
        for _ in 0..3 {
            if other.process().await? == own || self.process().await? != own {
                return Err(Failure::Pooled);
            }
        }
        Ok(())
    }

    async fn process(&mut self) -> Result<Option<String>, Failure> {
        let ask = async |client: &Client| client.simple_query("SELECT pg_backend_pid()").await;
        Ok(self.run(QUICK, ask).await?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(Into::into),
            _ => None,
        }))
    }

    async fn run<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let Self { client, wire } = self;
        let failure = async {
            loop {
                if let Err(failure) = wire.listen().await {
                    return failure;
                }
            }
        };
        tokio::select! {
            biased;
            done = timeout(limit, work(client)) => done.map_err(|_| Failure::Silent)?.map_err(Failure::Driver),
            failure = failure => Err(failure),
        }
    }
}

impl Wire {
    /// Passes requests and replies until the database says something of its own accord.
    async fn listen(&mut self) -> Result<(), Failure> {
        let message = future::poll_fn(|context| self.connection.poll_message(context)).await;
        match message.ok_or(Failure::Closed)?.map_err(Failure::Driver)? {
            AsyncMessage::Notification(news) => self.senders.push(news.payload().to_owned()),
            // This warning has no code of its own, and its text depends on the locale.
            AsyncMessage::Notice(warning) if warning.routine() == Some("SyncRepWaitForLSN") => {
                return Err(Failure::Unconfirmed);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Failure {
    fn is_disconnection(&self) -> bool {
        match self {
            Self::Driver(error) => error.as_db_error().is_none_or(|it| it.severity() == "FATAL"),
            Self::Closed => true,
            Self::Silent | Self::Unconfirmed | Self::Pooled => false,
        }
    }

    /// Whether only an operator can mend it: a wrong password, name, right or certificate.
    fn is_refusal(&self) -> bool {
        let Self::Driver(error) = self else { return matches!(self, Self::Pooled) };
        match (error.code(), error.source().and_then(|cause| cause.downcast_ref::<io::Error>())) {
            (Some(state), _) => {
                ["28", "3D", "42"].iter().any(|class| state.code().starts_with(class))
            }
            // That is how a failed handshake comes.
            (None, Some(cause)) => cause.kind() == io::ErrorKind::InvalidData,
            (None, None) => !error.is_closed(),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Driver(error) => f.write_str(&describe(error)),
            Self::Pooled => f.write_str(
                "it is behind a pool in transaction mode, such as PgBouncer's, where Loom's locks cannot hold; connect directly, or set pool_mode = session",
            ),
            Self::Silent => f.write_str("no reply in time"),
            Self::Closed => f.write_str("the connection was closed"),
            Self::Unconfirmed => f.write_str("the wait for its standby was cancelled"),
        }
    }
}

/// Without the database's details, which may quote a row.
pub(super) fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) if cause.to_string().contains("UnsupportedCertVersion") => {
            "its certificate is of X.509 version 1, which is not supported; make it again with an extension, such as subjectAltName, which makes it version 3".into()
        }
        (None, Some(cause)) if cause.to_string().contains("certificate") => {
            format!("{cause}; check sslrootcert and the host's name")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
