//! PostgreSQL with pgvector, and an HNSW index of its default shape.

use std::{path::Path, pin::pin};

use anyhow::Result;
use pgvector::Vector;
use tokio_postgres::{Client, Statement, binary_copy::BinaryCopyInWriter, types::Type};

use super::{Peer, Postgres};

const TABLE: &str = "CREATE EXTENSION vector; \
    CREATE UNLOGGED TABLE passages (number bigint, project text, embedding vector(384))";
/// The graph is built in memory. Vectors have a length of 1, so the inner product does for the cosine.
const INDEX: &str = "SET maintenance_work_mem = '4GB'; \
    CREATE INDEX ON passages USING hnsw (embedding vector_ip_ops); ANALYZE passages";
/// Under a filter, it goes on through the graph until it has enough.
const SETTINGS: &str = "SET enable_seqscan = off; SET jit = off; SET work_mem = '256MB'; \
    SET hnsw.iterative_scan = relaxed_order; SET hnsw.max_scan_tuples = 1000000";

pub(crate) struct Pgvector {
    client: Client,
    of_all: Statement,
    of_project: Statement,
    _server: Postgres,
}

impl Pgvector {
    /// `passages` are projects and vectors, and are numbered from 0. A search gives `limit` of them.
    pub(crate) async fn start(
        dir: &Path,
        passages: impl Iterator<Item = (String, Vec<f32>)>,
        limit: usize,
    ) -> Result<Self> {
        let server = Postgres::start(dir).await?;
        let client = server.open().await?;
        client.batch_execute(TABLE).await?;
        let vector = client.prepare("SELECT $1::vector").await?.params()[0].clone();
        let sink = client.copy_in("COPY passages FROM STDIN BINARY").await?;
        let mut rows = pin!(BinaryCopyInWriter::new(sink, &[Type::INT8, Type::TEXT, vector]));
        for (number, (project, vector)) in (0_i64..).zip(passages) {
            rows.as_mut().write(&[&number, &project, &Vector::from(vector)]).await?;
        }
        rows.finish().await?;
        client.batch_execute(INDEX).await?;
        client.batch_execute(SETTINGS).await?;
        server.settle().await?;
        let query = |filter| {
            format!("SELECT number FROM passages {filter} ORDER BY embedding <#> $1 LIMIT {limit}")
        };
        let of_all = client.prepare(&query("")).await?;
        let of_project = client.prepare(&query("WHERE project = $2")).await?;
        Ok(Self { client, of_all, of_project, _server: server })
    }

    /// Gives a project a graph of its own, which its searches then use.
    pub(crate) async fn index_project(&self, project: &str) -> Result<()> {
        let index = "CREATE INDEX ON passages USING hnsw (embedding vector_ip_ops)";
        let statements = format!(
            "DROP INDEX passages_embedding_idx; {index} WHERE project = '{project}'; \
             SET plan_cache_mode = force_custom_plan"
        );
        Ok(self.client.batch_execute(&statements).await?)
    }

    /// How many candidates a search keeps, which trades time for recall.
    pub(crate) async fn set_ef_search(&self, candidates: u32) -> Result<()> {
        Ok(self.client.batch_execute(&format!("SET hnsw.ef_search = {candidates}")).await?)
    }

    pub(crate) async fn nearest(&self, query: &[f32], project: Option<&str>) -> Result<Vec<u64>> {
        let query = Vector::from(query.to_vec());
        let rows = match project {
            None => self.client.query(&self.of_all, &[&query]).await?,
            Some(project) => self.client.query(&self.of_project, &[&query, &project]).await?,
        };
        Ok(rows.iter().map(|row| row.get::<_, i64>(0) as u64).collect())
    }
}
