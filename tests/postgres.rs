//! Real PostgreSQL clusters on loopback, and databases in them.

use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::harness::{eventually, free_port};

/// The first column of each row, or why there are none.
pub(crate) fn try_sql(url: &str, statements: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let messages = runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        client.simple_query(statements).await
    })?;
    let first = |message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    Ok(messages.into_iter().filter_map(first).collect())
}

#[track_caller]
pub(crate) fn sql(url: &str, statements: &str) -> Vec<String> {
    try_sql(url, statements).unwrap()
}

/// Whether any row of the record holds a text.
pub(crate) fn holds(url: &str, text: &str) -> bool {
    if sql(url, "SELECT to_regclass('loom.records')").is_empty() {
        return false;
    }
    let text = format!("convert_to($text${text}$text$, 'UTF8')");
    !sql(url, &format!("SELECT seq FROM loom.records WHERE position({text} IN header || body) > 0"))
        .is_empty()
}

/// A database of one test's own, in the cluster that `LOOM_TEST_CLUSTER` names.
pub(crate) struct Scratch {
    cluster: String,
    name: String,
}

impl Scratch {
    pub(crate) fn if_wanted() -> Option<Self> {
        let (cluster, name) =
            (env::var("LOOM_TEST_CLUSTER").ok()?, format!("test_{:x}", fastrand::u64(..)));
        sql(&format!("{cluster}/postgres"), &format!("CREATE DATABASE {name}"));
        Some(Self { cluster, name })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", self.cluster, self.name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = try_sql(
            &format!("{}/postgres", self.cluster),
            &format!("DROP DATABASE {} (FORCE)", self.name),
        );
    }
}

/// A cluster of one test's own.
pub(crate) struct Postgres {
    dir: TempDir,
    pub(crate) port: u16,
    server: Option<Child>,
}

impl Postgres {
    pub(crate) fn running() -> Self {
        let mut postgres = Self::made_by(
            "initdb",
            &["--username=loom", "--auth=trust", "--locale=C", "--encoding=UTF8"],
        );
        postgres.start();
        postgres
    }

    /// A stopped copy, as a backup gives, or one that follows this cluster once it is started.
    pub(crate) fn copy(&self, follows: bool) -> Self {
        let source = format!("--dbname={}", self.url());
        let flags = [&source, "--checkpoint=fast", "--write-recovery-conf"];
        Self::made_by("pg_basebackup", &flags[..2 + usize::from(follows)])
    }

    /// A standby that every commit waits for.
    pub(crate) fn standby(&self) -> Self {
        let mut standby = self.copy(true);
        standby.start();
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("SELECT pg_reload_conf()");
        eventually("it is synchronous", || {
            self.sql("SELECT sync_state FROM pg_stat_replication") == ["sync"]
        });
        standby
    }

    fn made_by(program: &str, flags: &[&str]) -> Self {
        let postgres = Self { dir: TempDir::new().unwrap(), port: free_port(), server: None };
        let made = unprivileged(program)
            .args(flags)
            .args(["--no-sync", "--pgdata"])
            .arg(postgres.path(""))
            .output();
        assert!(
            made.as_ref().is_ok_and(|made| made.status.success()),
            "these tests need PostgreSQL on the PATH, which `source scripts/tools` sees to: {made:?}"
        );
        postgres
    }

    pub(crate) fn start(&mut self) {
        self.start_with(&[]);
    }

    pub(crate) fn start_with(&mut self, settings: &[&str]) {
        let log = self.dir.path().join("log");
        let mut command = unprivileged("postgres");
        command.args(["-p", &self.port.to_string(), "-D"]).arg(self.path(""));
        // Only processes are killed here, and they lose nothing that the kernel has.
        let usual = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "wal_retrieve_retry_interval=100",
        ];
        command.args(usual.iter().chain(settings).flat_map(|setting| ["-c", setting]));
        let output = fs::File::options().append(true).create(true).open(&log).unwrap();
        let url = self.url();
        let server =
            self.server.insert(command.stdout(Stdio::null()).stderr(output).spawn().unwrap());
        eventually("PostgreSQL answers", || {
            assert!(server.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            try_sql(&url, "").is_ok()
        });
    }

    /// Ends all its processes at once, with no checkpoint and no goodbye to its standby.
    pub(crate) fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    /// A path in its data folder.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join("data").join(relative)
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://loom@127.0.0.1:{}/postgres", self.port)
    }

    #[track_caller]
    pub(crate) fn sql(&self, statements: &str) -> Vec<String> {
        sql(&self.url(), statements)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

/// PostgreSQL refuses to run as root, and in a user namespace is not.
pub(crate) fn unprivileged(program: &str) -> Command {
    if !geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534", program]);
    command
}
