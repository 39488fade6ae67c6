//! A database's URL, read as libpq reads it.

use std::{
    fmt,
    path::PathBuf,
    str::FromStr,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use derive_more::Debug;
use loom_tls::{Check, Files};
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];

/// A PostgreSQL database that holds a loom's record, on one host or on whichever of several is the
/// primary. It is parsed from a URL, and never prints its password.
#[derive(Clone, Debug)]
#[debug("{self}")]
pub struct Database {
    /// In the order in which they are tried, each with its name.
    pub(super) hosts: Vec<(String, Config)>,
    pub(super) tls: MakeRustlsConnect,
    /// Whether it has been seen to give each connection a session of its own.
    pub(super) keeps_sessions: Arc<AtomicBool>,
}

/// Why a text is not a database's URL. It does not quote the text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidDatabase(String);

impl FromStr for Database {
    type Err = InvalidDatabase;

    fn from_str(url: &str) -> Result<Self, InvalidDatabase> {
        let invalid = |problem: &str| InvalidDatabase(problem.to_owned());
        let rest = SCHEMES.iter().find_map(|scheme| url.trim().strip_prefix(scheme));
        let rest =
            rest.ok_or_else(|| invalid("write it as in postgres://USER:PASSWORD@HOST/DATABASE"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        // Else a part of the password would pass for the host, and be printed.
        if user.matches('@').count() > 1
            || path.contains('@')
            || (user.is_empty() && query.contains('@') && path.is_empty())
        {
            return Err(invalid("write @, / and ? in a password as %40, %2F and %3F"));
        }

        let (mut mode, mut files, mut others) = (None, Files::default(), Vec::new());
        let mut trusts_system = false;
        for parameter in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let file = || Some(PathBuf::from(&*percent_decode_str(value).decode_utf8_lossy()));
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => {
                    trusts_system = file().is_some_and(|path| path.as_os_str() == "system");
                    files.authorities = file().filter(|_| !trusts_system);
                }
                "sslcert" => files.certificate = file(),
                "sslkey" => files.key = file(),
                "gssencmode" if !matches!(value, "disable" | "prefer") => {
                    return Err(invalid(
                        "gssencmode must be disable or prefer, since Loom has no GSSAPI encryption; use sslmode",
                    ));
                }
                "target_session_attrs" if !matches!(value, "any" | "read-write" | "primary") => {
                    return Err(invalid(
                        "target_session_attrs must be any, read-write or primary, since Loom writes",
                    ));
                }
                "gssencmode" | "target_session_attrs" => {}
                _ => others.push(parameter),
            }
        }
        let (mode, check) = match mode.unwrap_or(if trusts_system {
            "verify-full"
        } else {
            "prefer"
        }) {
            // Anyone can get a certificate from a public authority, so only its name proves anything.
            "disable" | "allow" | "prefer" | "require" | "verify-ca" if trusts_system => {
                return Err(invalid("with sslrootcert=system, sslmode must be verify-full"));
            }
            "verify-ca" if files.authorities.is_none() => {
                return Err(invalid(
                    "sslmode=verify-ca needs the authority's file in sslrootcert; or use verify-full",
                ));
            }
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" | "require" if files.authorities.is_some() => {
                (SslMode::Require, Check::Authority)
            }
            "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" => (SslMode::Require, Check::Nothing),
            "verify-ca" => (SslMode::Require, Check::Authority),
            "verify-full" => (SslMode::Require, Check::AuthorityAndName),
            _ => {
                return Err(invalid(
                    "sslmode is one of disable, prefer, require, verify-ca and verify-full",
                ));
            }
        };

        // One for each host, since the driver would wait for ever on a host that accepts and is silent.
        let host = |host: &str| {
            let url = format!("postgres://{user}{host}{path}?{}", others.join("&"));
            let config = configure(url.trim_end_matches('?'), mode)?;
            Ok((format!("{host}{path}"), config))
        };
        Ok(Self {
            keeps_sessions: Arc::default(),
            hosts: hosts.split(',').map(host).collect::<Result<_, _>>()?,
            tls: MakeRustlsConnect::new(files.configure(check).map_err(InvalidDatabase)?),
        })
    }
}

fn configure(url: &str, mode: SslMode) -> Result<Config, InvalidDatabase> {
    let mut config: Config =
        url.parse().map_err(|error| InvalidDatabase(super::link::describe(&error)))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(InvalidDatabase("it names no host".into()));
    }
    if config.get_application_name().is_none() {
        config.application_name("loom");
    }
    config
        .ssl_mode(mode)
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .keepalives_idle(Duration::from_mins(1));
    Ok(config)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.hosts.iter().map(|(name, _)| name.as_str()).collect();
        write!(f, "the database at {}", names.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_rest_of_the_url() {
        let url =
            "postgresql://ann:p%40ss@one:1,[::1]:2,three/memory?sslmode=require&application_name=x";
        let database: Database = url.parse().unwrap();
        assert_eq!(
            database.to_string(),
            "the database at one:1/memory or [::1]:2/memory or three/memory"
        );
        for ((_, config), port) in database.hosts.iter().zip([1, 2, 5432]) {
            assert_eq!(
                (config.get_ports(), config.get_password()),
                (&[port][..], Some(&b"p@ss"[..]))
            );
            assert_eq!(
                (config.get_ssl_mode(), config.get_application_name()),
                (SslMode::Require, Some("x"))
            );
        }
        assert!("postgres:///memory?host=/run/postgresql".parse::<Database>().is_ok());
    }

    #[test]
    fn no_refusal_quotes_the_password() {
        for url in [
            "mysql://ann:hunter2@host/db",
            "postgres://ann:hunter2/x@host/db",
            "postgres://ann:x@hunter2@host/db",
            "postgres://ann:hunter2?x@host/db",
            "postgres://ann:hunter2@host:port/db",
            "postgres://ann:hunter2@host/db?sslmode=yes",
            "postgres://ann:hunter2@host/db?colour=red",
            "postgres://ann:hunter2@/db",
        ] {
            let refusal = url.parse::<Database>().unwrap_err().to_string();
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }
}
