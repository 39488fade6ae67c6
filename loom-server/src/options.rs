//! How a server is set up.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use jiff::SignedDuration;
use loom_pager::Channel;
use loom_schemas::{Masker, NewEntry, ProjectPatterns};
use loom_store::{Clock, Database};

/// Called for each write. It gives the test for that write's entries.
pub type Paused = Arc<dyn Fn() -> Box<dyn Fn(&NewEntry) -> bool> + Send + Sync>;

/// How to run a server.
#[derive(Clone)]
pub struct Options {
    /// The folder for `log/` and `index/`.
    pub home: PathBuf,
    /// Keep the record here, with any other servers, and not in `log/`.
    pub database: Option<Database>,
    /// Whether it starts even if that is away, and answers 503 until it is back.
    pub waits_for_database: bool,
    /// The address to listen on. Port 0 takes any free port.
    pub listen: SocketAddr,
    /// The folder that holds a folder of files for each entity.
    pub entities_dir: PathBuf,
    /// Whether the server weaves by itself.
    pub weave: bool,
    /// How secrets are masked.
    pub masker: Masker,
    /// The projects of which nothing is stored, whoever sends it.
    pub ignored: ProjectPatterns,
    /// Whether this machine's user has paused an entry's capture. It binds writers only until the first
    /// token, since until then they are all that user's.
    pub paused: Paused,
    /// How long raw entries are kept once woven. By default, for ever.
    pub retention: Option<SignedDuration>,
    /// How long the records of lens ticks and searches are kept.
    pub tick_retention: SignedDuration,
    /// Search by meaning too, with this model: a name on Hugging Face, or a folder.
    pub semantic: Option<String>,
    /// Serve HTTPS.
    pub tls: Option<Tls>,
    /// The [operator key](crate::Server::operator_key) of an earlier run, to keep it. By default, a new one.
    pub operator_key: Option<String>,
    /// Where alerts are posted as they are raised and clear.
    pub channels: Vec<Channel>,
    /// How often the fleet is checked for that. A distress call is posted at once.
    pub alert_interval: Duration,
    /// Where it reads the time.
    pub clock: Clock,
}

/// The files that HTTPS takes, in PEM.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The server's certificate, then any that vouch for it.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Options {
    /// The defaults for a home and an address.
    pub fn new(home: impl Into<PathBuf>, listen: SocketAddr) -> Self {
        let home = home.into();
        Self {
            entities_dir: home.join("entities"),
            home,
            database: None,
            waits_for_database: true,
            listen,
            weave: true,
            masker: Masker::default(),
            ignored: ProjectPatterns::default(),
            paused: Arc::new(|| Box::new(|_| false)),
            retention: None,
            tick_retention: SignedDuration::from_hours(30 * 24),
            semantic: None,
            tls: None,
            operator_key: None,
            channels: Vec::new(),
            alert_interval: Duration::from_secs(15),
            clock: Clock::default(),
        }
    }
}
