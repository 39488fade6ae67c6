//! Passwords, TLS and the schema's version.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use super::servers;
use crate::{
    durability::note,
    harness::{Loom, eventually, free_port},
    postgres::{Postgres, sql, try_sql, unprivileged},
};

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];
const SIGNED: &str = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE";

fn certify(dir: &Path, name: &str, more: &str) {
    let flags = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
    );
    let made =
        Command::new("openssl").args(flags.split_whitespace()).current_dir(dir).output().unwrap();
    assert!(made.status.success(), "{made:?}");
}

/// From then on the role `plain` must use TLS, and prove itself by `method`.
fn restart_with_tls(postgres: &mut Postgres, method: &str) {
    let dir = postgres.path("");
    certify(&dir, "authority", "");
    certify(&dir, "server", &format!("{SIGNED} -addext subjectAltName=DNS:localhost"));
    let rules = format!("host postgres loom all trust\nhostssl memory plain all {method}\n");
    fs::write(postgres.path("pg_hba.conf"), rules).unwrap();
    postgres.kill();
    postgres.start_with(&["ssl=on", "ssl_ca_file=authority.crt"]);
}

#[test]
fn the_database_is_trusted_as_far_as_its_url_says_and_the_password_is_never_printed() {
    let mut postgres = Postgres::running();
    postgres.sql("CREATE ROLE plain LOGIN PASSWORD 'hunter@2'");
    postgres.sql("CREATE DATABASE memory OWNER plain");
    let (port, dir) = (postgres.port, postgres.path(""));
    let url = |password: &str, query: &str| {
        format!("postgres://plain:{password}@127.0.0.1:{port}/memory?{query}")
    };
    let refused = |url: &str, saying: &str| {
        let ran = Loom::on(url).run(&SERVE);
        ran.fails(1, saying);
        assert!(!ran.stderr.contains("hunter"), "{ran:?}");
    };
    refused(&url("hunter%402", "sslmode=require"), "does not support TLS");

    refused(&url("hunter%402", "sslrootcert=system"), "does not support TLS");
    for query in ["sslmode=verify-ca", "sslmode=require&sslrootcert=system"] {
        Loom::on(&url("hunter%402", query)).run(&SERVE).fails(2, "verify-full");
    }

    certify(&dir, "stranger", "");
    restart_with_tls(&mut postgres, "scram-sha-256");

    let trusting = |mode: &str, name: &str| {
        url("hunter%402", &format!("sslmode={mode}&sslrootcert={}", dir.join(name).display()))
    };
    refused(&url("hunter3", ""), "password authentication failed");
    refused(&url("hunter%402", "sslmode=disable"), "no encryption");
    refused(&trusting("verify-ca", "stranger.crt"), "invalid peer certificate");
    refused(&trusting("verify-full", "authority.crt"), "not valid for name");
    let by_system = url("hunter%402", "sslrootcert=system").replace("127.0.0.1", "localhost");
    refused(&by_system, "invalid peer certificate");
    let by_name = trusting("verify-full", "authority.crt").replace("127.0.0.1", "localhost");
    for (n, url) in
        [url("hunter%402", ""), trusting("verify-ca", "authority.crt"), by_name].iter().enumerate()
    {
        let [loom] = servers(url, &[]);
        assert_eq!(loom.store(note(&n.to_string()))["results"][0]["seq"], n + 1);
        assert!(!loom.server_log().contains("hunter"));
    }
    for mistyped in [url("hunter3", ""), url("hunter3", "").replace("postgres:", "postgress:")] {
        for command in ["verify", "restore"] {
            let ran = Loom::embedded().run(&[command, &mistyped]);
            assert!(ran.code != 0 && !ran.stderr.contains("hunter"), "{ran:?}");
        }
    }
    Loom::on(&url("hunter@2", "")).run(&SERVE).fails(2, "LOOM_DATABASE_URL: write @");
}

#[test]
fn a_client_certificate_takes_the_place_of_a_password() {
    let mut postgres = Postgres::running();
    postgres.sql("CREATE ROLE plain LOGIN");
    postgres.sql("CREATE DATABASE memory OWNER plain");
    restart_with_tls(&mut postgres, "cert");
    let dir = postgres.path("");
    certify(&dir, "plain", SIGNED);
    certify(&dir, "other", SIGNED);
    let bare = format!("postgres://plain@127.0.0.1:{}/memory?sslmode=require", postgres.port);
    let showing = |certificate: &str, key: &str| {
        format!("{bare}&sslcert={0}/{certificate}.crt&sslkey={0}/{key}.key", dir.display())
    };

    Loom::on(&bare).run(&SERVE).fails(1, "requires a valid client certificate");
    Loom::on(&showing("other", "other")).run(&SERVE).fails(1, "certificate authentication failed");
    Loom::on(&showing("plain", "other")).run(&SERVE).fails(2, "not the certificate's key");
    let [loom] = servers(&showing("plain", "plain"), &[]);
    assert_eq!(loom.store(note("let in"))["results"][0]["seq"], 1);
}

#[test]
fn a_newer_schema_is_refused_and_stops_an_older_server() {
    let postgres = Postgres::running();
    let [loom] = servers(&postgres.url(), &[]);
    postgres.sql("UPDATE loom.format SET version = 9");
    assert_eq!(loom.try_post("/v1/entries", note("a").to_string()).0, 503);
    Loom::on(&postgres.url()).run(&SERVE).fails(1, "of version 9, and this loom knows version 1");
    assert!(postgres.sql("SELECT seq FROM loom.records").is_empty());
}

#[test]
fn a_pool_in_transaction_mode_is_refused_before_it_is_changed() {
    let (postgres, port) = (Postgres::running(), free_port());
    let database = |mode| {
        format!(
            "{mode} = host=127.0.0.1 port={} dbname=postgres user=loom pool_mode={mode}",
            postgres.port
        )
    };
    let settings = format!(
        "[databases]\n{}\n{}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n",
        database("transaction"),
        database("session"),
    );
    fs::write(postgres.path("pool.ini"), settings).unwrap();
    let pool = unprivileged("/usr/sbin/pgbouncer")
        .arg(postgres.path("pool.ini"))
        .stderr(Stdio::null())
        .spawn();
    let _pool = crate::harness::Running(pool.unwrap());
    let url = |mode| format!("postgres://loom@127.0.0.1:{port}/{mode}");
    eventually("the pool answers", || try_sql(&url("transaction"), "SELECT 1").is_ok());

    Loom::on(&url("transaction")).run(&SERVE).fails(1, "PgBouncer");
    assert_eq!(sql(&url("transaction"), "SHOW lock_timeout"), ["0"]);
    let [loom] = servers(&url("session"), &[]);
    assert_eq!(loom.store(note("through the pool"))["stored"], 1);
}

#[test]
fn libpqs_other_options_work_or_are_refused_by_name() {
    let mut postgres = Postgres::running();
    let with = |query| format!("{}?{query}", postgres.url());
    let [loom] = servers(&with("gssencmode=disable&target_session_attrs=primary"), &[]);
    assert_eq!(loom.store(note("let in"))["stored"], 1);
    Loom::on(&with("gssencmode=require")).run(&SERVE).fails(2, "no GSSAPI");
    Loom::on(&with("target_session_attrs=standby")).run(&SERVE).fails(2, "since Loom writes");

    drop(loom);
    // With no settings file OpenSSL adds no extension, and from 3.2 on it must also be asked for version 1.
    let help = Command::new("openssl").args(["req", "-help"]).output().unwrap();
    let must_ask =
        String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("-x509v1");
    certify(
        &postgres.path(""),
        "server",
        if must_ask { "-config /dev/null -x509v1" } else { "-config /dev/null" },
    );
    postgres.kill();
    postgres.start_with(&["ssl=on"]);
    Loom::on(&postgres.url()).run(&SERVE).fails(1, "X.509 version 1");
}
