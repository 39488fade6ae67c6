//! PostgreSQL, with a primary key, a B-tree for each filter, and GIN for the text.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use rustix::process::{Signal, geteuid};
use tokio_postgres::{NoTls, Statement, types::ToSql};

use super::Peer;
use crate::{
    corpus::{Entry, FILTERS, Question},
    process::{Server, free_port},
};

/// Everything fits in its buffers, and checkpoints are put off.
const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=4GB",
    "maintenance_work_mem=1GB",
    "max_wal_size=16GB",
    "checkpoint_timeout=1d",
];
const TABLE: &str = "CREATE TABLE entries (turn_id text PRIMARY KEY, source text, session_id text, \
    project text, event_type text, content text, ts_utc timestamptz)";
const INSERT_ONE: &str =
    "INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
const INSERT_MANY: &str = "INSERT INTO entries SELECT * FROM unnest($1::text[], $2::text[], \
    $3::text[], $4::text[], $5::text[], $6::text[], $7::timestamptz[]) ON CONFLICT DO NOTHING";
/// It asks for all the words, where Loom ranks every entry that has any. That would take it seconds.
const SEARCH: &str = "SELECT content FROM entries, plainto_tsquery('english', $1) AS words \
    WHERE to_tsvector('english', content) @@ words \
    ORDER BY ts_rank(to_tsvector('english', content), words) DESC LIMIT 10";

pub(crate) struct Postgres {
    port: u16,
    server: Server,
}

pub(crate) struct Connection {
    client: tokio_postgres::Client,
    insert_one: Statement,
    insert_many: Statement,
    search: Statement,
    /// One for each filter.
    newest: Vec<Statement>,
}

/// The table's columns.
#[derive(Default)]
pub(crate) struct Columns([Vec<String>; 6], Vec<SystemTime>);

impl Postgres {
    /// The table has only its primary key until [`Self::index`].
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        let mut init = unprivileged("initdb");
        let made = init
            .args(["--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8"])
            .arg(dir)
            .output()?;
        ensure!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        let (port, mut command) = (free_port()?, unprivileged("postgres"));
        command.args(["-p", &port.to_string(), "-D"]).arg(dir);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let mut server = Server::start(&mut command, &dir.with_extension("log"), Signal::QUIT)?;
        server.answer(async || open(port).await).await?.batch_execute(TABLE).await?;
        Ok(Self { port, server })
    }

    /// Indexes that are built at once are at their most compact.
    pub(crate) async fn index(&self) -> Result<()> {
        let client = open(self.port).await?;
        let indexes = FILTERS.iter().map(|field| format!("({field}, ts_utc)"));
        for index in indexes.chain(["USING gin (to_tsvector('english', content))".into()]) {
            client.batch_execute(&format!("CREATE INDEX ON entries {index}")).await?;
        }
        client.batch_execute("VACUUM ANALYZE").await?;
        self.settle().await
    }

    pub(super) async fn open(&self) -> Result<tokio_postgres::Client> {
        open(self.port).await
    }

    pub(crate) fn url(&self) -> String {
        url(self.port)
    }

    pub(crate) async fn version(&self) -> Result<String> {
        Ok(open(self.port).await?.query_one("SHOW server_version", &[]).await?.get(0))
    }
}

impl Connection {
    /// The texts of the top ten.
    pub(crate) async fn search(&self, question: &Question) -> Result<(Duration, Vec<String>)> {
        let started = Instant::now();
        let rows = self.client.query(&self.search, &[&question.sentence()]).await?;
        Ok((started.elapsed(), rows.iter().map(|row| row.get(0)).collect()))
    }

    /// The ids of the newest 50. `filter` is a place in [`FILTERS`].
    pub(crate) async fn newest(
        &self,
        filter: usize,
        value: &str,
    ) -> Result<(Duration, Vec<String>)> {
        let started = Instant::now();
        let rows = self.client.query(&self.newest[filter], &[&value]).await?;
        Ok((started.elapsed(), rows.iter().map(|row| row.get(0)).collect()))
    }
}

/// PostgreSQL refuses to run as root, and in a user namespace is not.
fn unprivileged(program: &str) -> Command {
    if !geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534", program]);
    command
}

fn url(port: u16) -> String {
    format!("postgres://bench@127.0.0.1:{port}/postgres")
}

async fn open(port: u16) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(&url(port), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

impl Peer for Postgres {
    const NAME: &str = "PostgreSQL";
    type Client = Connection;
    type Request = Columns;

    fn prepare(entries: Vec<Entry>) -> Result<Columns> {
        let mut columns = Columns::default();
        for Entry { turn_id, source, session_id, project, event_type, ts_utc, content } in entries {
            let texts = [turn_id, source, session_id, project, event_type.into(), content];
            columns.0.iter_mut().zip(texts).for_each(|(column, text)| column.push(text));
            columns.1.push(SystemTime::UNIX_EPOCH + ts_utc.as_duration().unsigned_abs());
        }
        Ok(columns)
    }

    async fn connect(&self) -> Result<Connection> {
        let client = open(self.port).await?;
        let queries = FILTERS.map(|field| {
            format!("SELECT * FROM entries WHERE {field} = $1 ORDER BY ts_utc DESC LIMIT 50")
        });
        Ok(Connection {
            insert_one: client.prepare(INSERT_ONE).await?,
            insert_many: client.prepare(INSERT_MANY).await?,
            search: client.prepare(SEARCH).await?,
            newest: try_join_all(queries.iter().map(|query| client.prepare(query))).await?,
            client,
        })
    }

    async fn write(
        &self,
        connection: &mut Connection,
        Columns(texts, times): &Columns,
    ) -> Result<usize> {
        let (statement, values): (_, Vec<&(dyn ToSql + Sync)>) = if let [time] = times.as_slice() {
            (
                &connection.insert_one,
                texts.iter().map(|text| &text[0] as _).chain([time as _]).collect(),
            )
        } else {
            (
                &connection.insert_many,
                texts.iter().map(|text| text as _).chain([times as _]).collect(),
            )
        };
        Ok(connection.client.execute(statement, &values).await? as usize)
    }

    async fn settle(&self) -> Result<()> {
        self.server.settle().await
    }
}
