//! The schema, and every statement on it. `docs/format.md` describes the tables.

use futures_util::future::try_join_all;
use loom_schemas::Hash;
use tokio_postgres::{Client, Error, Row, types::Type};

use crate::{
    log::Result,
    log::{
        LogError,
        record::{Parts, Record},
        visibility_change::VisibilityChange,
    },
};

/// Each takes the schema from the version that is its place in this list to the next.
const MIGRATIONS: [&str; 1] = ["
    DO $$ BEGIN
        -- `IF NOT EXISTS` would take the right to make one, even where there is one.
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'loom') THEN CREATE SCHEMA loom; END IF;
    END $$;
    CREATE TABLE loom.format (version integer NOT NULL);
    INSERT INTO loom.format VALUES (0);
    CREATE TABLE loom.records (
        seq bigint PRIMARY KEY CHECK (seq > 0),
        hash bytea NOT NULL CHECK (octet_length(hash) = 32),
        header bytea NOT NULL,
        body bytea NOT NULL,
        erased boolean NOT NULL
    );
    -- The planner's statistics would keep samples of bodies, out of any erasure's reach.
    ALTER TABLE loom.records ALTER body SET STATISTICS 0;
    CREATE TABLE loom.erasures (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, seqs bigint[] NOT NULL)"];
const VERSION: usize = MIGRATIONS.len();

/// Takes the one turn to write, until the transaction ends. The number spells `loom`.
const BEGIN_TURN: &str = "BEGIN; SELECT pg_advisory_xact_lock(1819242349, 0)";
const ERASURE_RECORDS: usize = 1000;

/// At most 2,000 records and about 8 MiB, in one snapshot with the head.
const READ: &str = "
    SELECT version, last.seq, (SELECT hash FROM loom.records WHERE seq = $1),
        next.seq, next.hash, header, body, erased
    FROM loom.format, (SELECT coalesce(max(seq), 0) AS seq FROM loom.records) AS last
    LEFT JOIN (
        SELECT *, sum(size) OVER (ORDER BY seq) - size AS before FROM (
            SELECT *, octet_length(header) + octet_length(body) AS size
            FROM loom.records WHERE seq > $1 ORDER BY seq LIMIT 2000
        ) AS some_more
    ) AS next ON before < 8388608
    ORDER BY next.seq";

const ERASE: &str = "
    WITH due AS (DELETE FROM loom.erasures WHERE id = (SELECT min(id) FROM loom.erasures) RETURNING seqs),
    done AS (
        UPDATE loom.records SET body = sha256(body), erased = true
        WHERE seq = ANY ((SELECT seqs FROM due)::bigint[]) AND NOT erased
    )
    SELECT EXISTS (SELECT FROM loom.erasures)";

/// Some of the record, as it was at one moment.
pub(super) struct Stretch {
    version: usize,
    /// The last `seq` of all.
    pub(super) head: u64,
    /// The hash of the record that these come after, if there is one.
    pub(super) previous: Option<Hash>,
    pub(super) records: Vec<Record>,
}

impl Stretch {
    /// A newer server may have migrated the schema at any time.
    pub(super) fn if_understood(self) -> Result<Self> {
        if self.version > VERSION {
            let found = self.version;
            return Err(LogError::Refused(format!(
                "its schema is of version {found}, and this loom knows version {VERSION}; upgrade loom"
            )));
        }
        Ok(self)
    }
}

/// Brings a schema up to date, and makes none.
pub(super) async fn upgrade(client: &Client) -> Result<(), Error> {
    if version(client).await? > 0 { migrate(client).await } else { Ok(()) }
}

/// Makes the schema or brings it up to date, however many do so at once.
pub(super) async fn migrate(client: &Client) -> Result<(), Error> {
    if version(client).await? >= VERSION {
        return Ok(());
    }
    client.batch_execute(BEGIN_TURN).await?;
    for migration in MIGRATIONS.iter().skip(version(client).await?) {
        client.batch_execute(migration).await?;
        client.batch_execute("UPDATE loom.format SET version = version + 1").await?;
    }
    client.batch_execute("COMMIT").await
}

/// 0 if there is no schema.
pub(super) async fn version(client: &Client) -> Result<usize, Error> {
    let exists = "SELECT FROM pg_tables WHERE schemaname = 'loom' AND tablename = 'format'";
    if client.query_typed(exists, &[]).await?.is_empty() {
        return Ok(0);
    }
    version_in(&client.query_typed_one("SELECT version FROM loom.format", &[]).await?)
}

fn version_in(row: &Row) -> Result<usize, Error> {
    Ok(usize::try_from(row.try_get::<_, i32>(0)?).unwrap_or(usize::MAX))
}

pub(super) async fn listen(client: &Client) -> Result<(), Error> {
    client.batch_execute("LISTEN loom").await
}

/// The records that follow `seq`.
pub(super) async fn read(client: &Client, seq: u64) -> Result<Stretch, Error> {
    let rows = client.query_typed(READ, &[(&seq.cast_signed(), Type::INT8)]).await?;
    let hash = |bytes: &[u8]| Hash(bytes.try_into().unwrap_or_default());
    let mut stretch = Stretch { version: usize::MAX, head: 0, previous: None, records: Vec::new() };
    for row in rows {
        stretch.version = version_in(&row)?;
        stretch.head = row.try_get::<_, i64>(1)?.cast_unsigned();
        stretch.previous = row.try_get::<_, Option<&[u8]>>(2)?.map(hash);
        if let Some(seq) = row.try_get::<_, Option<i64>>(3)? {
            let (header, rest, is_erased) = (row.try_get(5)?, row.try_get(6)?, row.try_get(7)?);
            let parts = Parts { hash: hash(row.try_get(4)?), header, is_erased, rest };
            stretch.records.push(parts.assemble(seq.cast_unsigned()));
        }
    }
    Ok(stretch)
}

/// Waits for the turn, and then reads. The read is a statement of its own, and so sees the last turn's commit.
pub(super) async fn take_turn(client: &Client, seq: u64) -> Result<Stretch, Error> {
    Ok(tokio::try_join!(biased; client.batch_execute(BEGIN_TURN), read(client, seq))?.1)
}

/// Ends the turn of a server that has fallen silent in the middle of a statement, which no timeout
/// of the database's own covers.
pub(super) async fn end_abandoned_turn(client: &Client) -> Result<(), Error> {
    let end = "
        SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1819242349, 0, 2) AND granted
            AND datname = current_database() AND state = 'active'
            AND wait_event IN ('ClientRead', 'ClientWrite') AND query_start < now() - interval '10s'";
    client.batch_execute(end).await
}

/// Records as the columns that take them, with the erasures that they rule.
#[derive(Default)]
pub(super) struct Rows<'a> {
    seqs: Vec<i64>,
    hashes: Vec<Vec<u8>>,
    headers: Vec<&'a [u8]>,
    bodies: Vec<&'a [u8]>,
    erased: Vec<bool>,
    to_erase: Vec<i64>,
}

impl<'a> Rows<'a> {
    pub(super) fn of(records: &'a [Record]) -> Result<Self> {
        let mut rows = Self::default();
        for record in records {
            let Parts { hash, header, is_erased, rest } = record.parts()?;
            rows.seqs.push(record.seq.cast_signed());
            rows.hashes.push(hash.0.into());
            rows.headers.push(header);
            rows.bodies.push(rest);
            rows.erased.push(is_erased);
            rows.to_erase.extend(
                record.change()?.iter().flat_map(VisibilityChange::erased).map(u64::cast_signed),
            );
        }
        Ok(rows)
    }

    /// An erasure is noted with its ruling, so that no failover keeps the one and forgets the other.
    pub(super) async fn insert(&self, client: &Client) -> Result<(), Error> {
        client
            .execute_typed(
                "INSERT INTO loom.records SELECT * FROM unnest($1, $2, $3, $4, $5)",
                &[
                    (&self.seqs, Type::INT8_ARRAY),
                    (&self.hashes, Type::BYTEA_ARRAY),
                    (&self.headers, Type::BYTEA_ARRAY),
                    (&self.bodies, Type::BYTEA_ARRAY),
                    (&self.erased, Type::BOOL_ARRAY),
                ],
            )
            .await?;
        let erasure = async |seqs: &[i64]| {
            client
                .execute_typed(
                    "INSERT INTO loom.erasures (seqs) VALUES ($1)",
                    &[(&seqs, Type::INT8_ARRAY)],
                )
                .await
        };
        try_join_all(self.to_erase.chunks(ERASURE_RECORDS).map(erasure)).await.map(drop)
    }

    /// Inserts them, and ends the turn.
    pub(super) async fn commit(&self, client: &Client, sender: &str) -> Result<(), Error> {
        if self.seqs.is_empty() {
            // What a duplicate rests on may be visible and not yet on the standby. Only a commit that
            // has written something waits for that, and then for all before it too.
            return client.batch_execute("UPDATE loom.format SET version = version; COMMIT").await;
        }
        if self.to_erase.is_empty() {
            // In one trip. After a failed insert, the rest fails too.
            return tokio::try_join!(biased; self.insert(client), commit(client, sender)).map(drop);
        }
        self.insert(client).await?;
        commit(client, sender).await
    }
}

/// Ends the turn, and tells the other servers.
pub(super) async fn commit(client: &Client, sender: &str) -> Result<(), Error> {
    client.batch_execute(&format!("NOTIFY loom, '{sender}'; COMMIT")).await
}

/// Does the next erasure that is noted. Returns whether there was one.
pub(super) async fn erase_some(client: &Client) -> Result<bool, Error> {
    client.query_typed_one(ERASE, &[]).await?.try_get(0)
}

/// The key of tombstones' digests, which is `offered` if this server is the first to ask. Its table is no
/// part of the record, and a server that does not know of it loses nothing.
pub(super) async fn digest_key(client: &Client, offered: Hash) -> Result<Hash, Error> {
    let offer = format!(
        "BEGIN; SELECT pg_advisory_xact_lock(1819242349, 1);
        CREATE TABLE IF NOT EXISTS loom.keys (name text PRIMARY KEY, key text NOT NULL);
        INSERT INTO loom.keys VALUES ('digest', '{offered}') ON CONFLICT DO NOTHING;
        SET LOCAL synchronous_commit = local; COMMIT"
    );
    client.batch_execute(&offer).await?;
    let row =
        client.query_typed_one("SELECT key FROM loom.keys WHERE name = 'digest'", &[]).await?;
    Ok(row.try_get::<_, &str>(0)?.parse().unwrap_or(offered))
}

/// The lock lasts as long as the connection, which the database ends if its server falls silent.
pub(super) async fn try_lock(client: &Client, duty: &str) -> Result<bool, Error> {
    let key = ((Hash::of(&[b"duty:", duty.as_bytes()]).short() >> 64) as u64).cast_signed();
    let lock = "SELECT pg_try_advisory_lock($1), set_config('idle_session_timeout', '10s', false)";
    client.query_typed_one(lock, &[(&key, Type::INT8)]).await?.try_get(0)
}
