//! SQLite in this process, with the same indexes as PostgreSQL, and FTS5 over the table's own text.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use rusqlite::{Connection, params};

use super::Peer;
use crate::{
    corpus::{Entry, FILTERS, Question},
    process::disk_bytes,
};

const SETUP: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -4000000;
    PRAGMA wal_autocheckpoint = 20000;
    CREATE TABLE entries (number INTEGER PRIMARY KEY, turn_id TEXT UNIQUE, source TEXT,
        session_id TEXT, project TEXT, event_type TEXT, content TEXT, ts_utc INTEGER);
    CREATE VIRTUAL TABLE words USING fts5 (content, content = entries, content_rowid = number,
        tokenize = 'porter unicode61');";
const INSERT: &str = "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
/// Faster than a trigger, which has FTS5 write out its words after each statement.
const INDEX: &str =
    "INSERT INTO words (rowid, content) SELECT number, content FROM entries WHERE number > ?";
/// Only the ten best are read from the table.
const SEARCH: &str = "SELECT entries.* FROM (SELECT rowid, bm25(words) AS score FROM words \
    WHERE words MATCH ? ORDER BY score LIMIT 10) AS hit JOIN entries ON number = hit.rowid ORDER BY score";

pub(crate) struct Sqlite {
    dir: PathBuf,
    connection: Connection,
}

impl Sqlite {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        fs::create_dir(dir)?;
        let connection = Connection::open(dir.join("entries.db"))?;
        connection.execute_batch(SETUP)?;
        Ok(Self { dir: dir.to_owned(), connection })
    }

    /// Builds the filters' indexes at once, and leaves the file as small and as quick as it can be.
    pub(crate) fn index(&self) -> Result<()> {
        for field in FILTERS {
            self.connection
                .execute_batch(&format!("CREATE INDEX by_{field} ON entries ({field}, ts_utc)"))?;
        }
        let tidy = "INSERT INTO words (words) VALUES ('optimize'); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        Ok(self.connection.execute_batch(tidy)?)
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        disk_bytes(&self.dir)
    }

    /// The texts of the top ten. It is spared the question's stop words, which Loom drops by itself.
    pub(crate) fn search(&self, Question(words): &Question) -> Result<(Duration, Vec<String>)> {
        let (mut search, started) = (self.connection.prepare(SEARCH)?, Instant::now());
        let hits = search.query_map([words.join(" OR ")], |row| row.get("content"))?;
        let hits = hits.collect::<Result<_, _>>()?;
        Ok((started.elapsed(), hits))
    }
}

impl Peer for Sqlite {
    const NAME: &str = "SQLite";
    type Client = ();
    type Request = Vec<Entry>;

    fn prepare(entries: Vec<Entry>) -> Result<Vec<Entry>> {
        Ok(entries)
    }

    async fn connect(&self) -> Result<()> {
        Ok(())
    }

    async fn write(&self, (): &mut (), entries: &Vec<Entry>) -> Result<usize> {
        let transaction = self.connection.unchecked_transaction()?;
        let last = "SELECT coalesce(max(number), 0) FROM entries";
        let before: i64 = transaction.query_one(last, [], |row| row.get(0))?;
        let (mut insert, mut stored) = (self.connection.prepare(INSERT)?, 0);
        for entry in entries {
            let [source, session, project, event_type] = entry.filters();
            let time = entry.ts_utc.as_microsecond();
            stored += insert.execute(params![
                entry.turn_id,
                source,
                session,
                project,
                event_type,
                entry.content,
                time
            ])?;
        }
        transaction.prepare(INDEX)?.execute([before])?;
        transaction.commit()?;
        Ok(stored)
    }

    async fn settle(&self) -> Result<()> {
        Ok(())
    }
}
