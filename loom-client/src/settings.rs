//! Where the loom is, and who is calling: from flags, the environment, logins and `loom.toml`.

use std::{
    convert::Infallible,
    env, fmt,
    net::Ipv4Addr,
    path::{self, Path, PathBuf},
    time::Duration,
};

use derive_more::Debug;
use derive_setters::Setters;
use etcetera::BaseStrategy;
use jiff::SignedDuration;
use loom_disk::{Disk, RealDisk};
use loom_pager::{Address, Channel};
use loom_queue::Queues;
use loom_schemas::{DEFAULT_ADDRESS, Json, Masker, Name, encoding::text_of, time::parse_duration};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Client, ConfigFile, Endpoint, Error, Result, config_file::read_config};

const CONFIG_FILE: &str = "loom.toml";
const OWN_SERVER_FILE: &str = "operator.json";

/// Settings given outright, by flag or environment. They outrank every file.
#[derive(Clone, Default, Setters)]
#[setters(prefix = "with_", into)]
#[non_exhaustive]
pub struct Given {
    /// The home folder.
    pub home: Option<PathBuf>,
    /// The server's address.
    pub url: Option<String>,
    /// The token.
    pub token: Option<String>,
    /// The calling entity.
    pub entity: Option<Name>,
    /// The folder of offline queues.
    pub queue_dir: Option<PathBuf>,
    /// The certificate to trust for HTTPS.
    pub ca_cert: Option<PathBuf>,
    /// Whether credentials are left as they are.
    pub no_mask: Option<bool>,
    /// How long a write tries the server before it queues.
    pub write_deadline: Option<SignedDuration>,
    /// More projects to keep out of the loom.
    pub ignore_projects: Vec<String>,
    /// The webhook that alerts are posted to.
    pub webhook: Option<Address>,
    /// The ntfy topic that alerts are posted to.
    pub ntfy: Option<Address>,
}

impl Given {
    /// Fills what is not yet set from `LOOM_HOME`, `LOOM_URL`, `LOOM_TOKEN`, `LOOM_ENTITY`,
    /// `LOOM_QUEUE_DIR`, `LOOM_CA_CERT`, `LOOM_NO_MASK`, `LOOM_WRITE_DEADLINE`,
    /// `LOOM_IGNORE_PROJECTS`, `LOOM_WEBHOOK` and `LOOM_NTFY`. An empty variable counts as unset.
    pub fn or_env(self) -> Result<Self> {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let is_on = |text: &str| {
            Ok::<_, Infallible>(matches!(&*text.to_lowercase(), "1" | "true" | "yes" | "on"))
        };
        let ignored = env::var("LOOM_IGNORE_PROJECTS").unwrap_or_default();
        Ok(Self {
            home: self.home.or_else(|| path("LOOM_HOME")),
            url: or_env(self.url, "LOOM_URL", str::parse)?,
            token: or_env(self.token, "LOOM_TOKEN", str::parse)?,
            entity: or_env(self.entity, "LOOM_ENTITY", str::parse)?,
            queue_dir: self.queue_dir.or_else(|| path("LOOM_QUEUE_DIR")),
            ca_cert: self.ca_cert.or_else(|| path("LOOM_CA_CERT")),
            no_mask: or_env(self.no_mask, "LOOM_NO_MASK", is_on)?,
            write_deadline: or_env(self.write_deadline, "LOOM_WRITE_DEADLINE", parse_duration)?,
            ignore_projects: self
                .ignore_projects
                .into_iter()
                .chain(ignored.split(',').map(Into::into))
                .collect(),
            webhook: or_env(self.webhook, "LOOM_WEBHOOK", str::parse)?,
            ntfy: or_env(self.ntfy, "LOOM_NTFY", str::parse)?,
        })
    }

    /// The home folder, which is known even when a file in it is broken.
    pub fn home(&self) -> Result<PathBuf> {
        match &self.home {
            Some(home) => absolute(home),
            None => etcetera::base_strategy::choose_native_strategy()
                .map(|folders| folders.data_dir().join("loom"))
                .map_err(|_| {
                    Error::Setting("there is no home folder; set LOOM_HOME or pass --home".into())
                }),
        }
    }
}

fn or_env<T, E: fmt::Display>(
    given: Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let text = || env::var(name).ok().filter(|text| !text.trim().is_empty());
    let value = given.map(Ok).or_else(|| text().as_deref().map(parse));
    value.transpose().map_err(|problem| Error::Setting(format!("{name}: {problem}")))
}

fn absolute(dir: &Path) -> Result<PathBuf> {
    path::absolute(dir).map_err(|error| Error::file(dir, error))
}

/// Resolved settings, from which clients are made.
#[derive(Clone, Debug)]
// Only the home is shown, so that no token can reach a log.
#[debug("Settings {{ home: {home:?}, .. }}")]
pub struct Settings {
    given: Given,
    file: ConfigFile,
    home: PathBuf,
    masker: Masker,
    queues: Queues,
}

impl Settings {
    /// The settings that the `loom` command would use in this environment.
    pub fn from_env() -> Result<Self> {
        Self::resolve(Given::default().or_env()?)
    }

    /// Reads `loom.toml` for whatever is not given.
    pub fn resolve(given: Given) -> Result<Self> {
        let home = given.home()?;
        let path = home.join(CONFIG_FILE);
        let file = read_config(&path)?;
        let queue_dir = match &given.queue_dir {
            Some(dir) => absolute(dir)?,
            None => home.join(file.queue_dir.as_deref().unwrap_or(Path::new("queue"))),
        };
        let mask = given.no_mask.map(|off| !off).or(file.mask).unwrap_or(true);
        let masker = Masker::new(&file.secret_patterns, &file.secret_files)
            .map_err(|problem| Error::file(&path, format_args!("secret_patterns: {problem}")))?;
        let masker = if mask { masker } else { Masker::off() };
        let queues = Queues::at(queue_dir).with_masker(masker.clone());
        Ok(Self { given, file, home, masker, queues })
    }

    /// The home folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// What `loom.toml` says.
    pub fn file(&self) -> &ConfigFile {
        &self.file
    }

    /// The calling entity, if one is set.
    pub fn entity(&self) -> Option<&Name> {
        self.given.entity.as_ref().or(self.file.entity.as_ref())
    }

    /// The rules by which secrets are masked.
    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    /// Whether credentials are masked.
    pub fn mask(&self) -> bool {
        self.masker().is_on()
    }

    /// How long a write tries the server before it queues; by default 750 ms.
    pub fn write_deadline(&self) -> Duration {
        self.given
            .write_deadline
            .or(self.file.write_deadline)
            .map_or(Duration::from_millis(750), jiff::SignedDuration::unsigned_abs)
    }

    /// The projects to keep out of the loom, with any that the file has gained since it was read.
    /// Every list counts, so that none can undo another.
    pub fn ignore_projects(&self) -> Vec<String> {
        let now = read_config(&self.home.join(CONFIG_FILE));
        let listed = now.as_ref().map_or(&self.file.ignore_projects, |file| &file.ignore_projects);
        let all = self.given.ignore_projects.iter().chain(listed);
        all.filter(|pattern| !pattern.trim().is_empty()).cloned().collect()
    }

    /// Where alerts are posted.
    pub fn channels(&self) -> Vec<Channel> {
        let webhook = self.given.webhook.clone().or_else(|| self.file.webhook.clone());
        let ntfy = self.given.ntfy.clone().or_else(|| self.file.ntfy.clone());
        webhook.map(Channel::Webhook).into_iter().chain(ntfy.map(Channel::Ntfy)).collect()
    }

    /// The offline queues.
    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    /// The offline queues of the [private loom](Self::private_loom).
    pub fn private_queues(&self) -> Queues {
        Queues::at(self.home.join("private-queue")).with_masker(self.masker.clone())
    }

    /// The server that last ran in this home, unless it has ever had a token for others to read it with.
    pub fn private_loom(&self) -> Option<Endpoint> {
        self.own_server().filter(|_| !self.home.join(loom_schemas::LOCKED_FILE).exists())
    }

    /// A client of the [endpoint](Self::endpoint) for `entity`.
    pub fn client(&self, entity: Option<&Name>) -> Result<Client> {
        Ok(Client::new(self.endpoint(entity)?, self)?.acting_for(entity.or(self.entity()).cloned()))
    }

    /// Where calls about `entity` go: what is given outright, else its login, else the calling
    /// entity's, else `loom.toml`, else this home's own server.
    /// A saved token goes only to the address that it was saved with.
    pub fn endpoint(&self, entity: Option<&Name>) -> Result<Endpoint> {
        let mut logins = entity.into_iter().chain(self.entity()).map(|entity| self.login(entity));
        let saved = match logins.find_map(Result::transpose).transpose()? {
            Some(login) => login,
            // A runtime's work never goes where only another entity has logged in.
            None if entity.is_none()
                && let Some(login) = self.only_login() =>
            {
                login
            }
            None => self.default_endpoint()?,
        };
        let named =
            Endpoint::new(self.given.url.as_ref().unwrap_or(&saved.url), self.given.token.clone())?;
        let fill = |endpoint: Endpoint, from: Endpoint| {
            if !endpoint.is_among(&from) {
                return endpoint;
            }
            Endpoint {
                token: endpoint.token.or(from.token),
                ca_cert: endpoint.ca_cert.or(from.ca_cert),
                ..endpoint
            }
        };
        let endpoint = fill(named.trusting(self.given.ca_cert.clone()), saved);
        let ca_cert = endpoint
            .ca_cert
            .clone()
            .or_else(|| self.file.ca_cert.as_ref().map(|path| self.home.join(path)));
        Ok(self.own_server().into_iter().fold(endpoint.trusting(ca_cert), fill))
    }

    /// The server that last ran in this home, with its operator's key, for those who may read that.
    pub fn own_server(&self) -> Option<Endpoint> {
        read_json(&self.home.join(OWN_SERVER_FILE)).ok().flatten()
    }

    /// Whether an address is that server's.
    pub fn is_own_server(&self, endpoint: &Endpoint) -> bool {
        self.own_server().is_some_and(|own| own.is_same_server(endpoint))
    }

    /// Notes the server that now runs in this home, so that commands here need no token.
    pub fn save_own_server(&self, endpoint: &Endpoint) -> Result<()> {
        if self.own_server().as_ref() == Some(endpoint) {
            Ok(())
        } else {
            write_json(&self.home.join(OWN_SERVER_FILE), endpoint)
        }
    }

    /// Turns semantic search on in `loom.toml`, which must not say yet whether it is.
    pub fn save_semantic(&self) -> Result<()> {
        let path = self.home.join(CONFIG_FILE);
        // First, since a key after a table's heading would be that table's.
        let text = format!("semantic = true\n{}", text_of(&read(&path)?.unwrap_or_default()));
        let write =
            RealDisk.create_dir(&self.home).and_then(|()| RealDisk.replace(&path, text.as_bytes()));
        write.map_err(|error| Error::file(&path, error))
    }

    /// The address and token that `loom login` saved for an entity.
    pub fn login(&self, entity: &Name) -> Result<Option<Endpoint>> {
        read_json(&self.login_path(entity))
    }

    /// The one login that is saved, under however many entities, if nothing else says who calls which loom.
    pub fn only_login(&self) -> Option<Endpoint> {
        let is_told =
            self.entity().is_some() || self.file.url.is_some() || self.file.token.is_some();
        let files =
            std::fs::read_dir(self.home.join("logins")).ok()?.flatten().map(|file| file.path());
        let files = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
        let mut logins = files.map(|path| read_json::<Endpoint>(&path).ok().flatten());
        let first = logins.next()??;
        (!is_told && self.own_server().is_none() && logins.all(|it| it.as_ref() == Some(&first)))
            .then_some(first)
    }

    /// Saves an entity's address and token, privately. Returns the file.
    pub fn save_login(&self, entity: &Name, endpoint: &Endpoint) -> Result<PathBuf> {
        let path = self.login_path(entity);
        write_json(&path, endpoint)?;
        Ok(path)
    }

    /// Forgets an entity's address and token.
    pub fn remove_login(&self, entity: &Name) -> Result<()> {
        remove_file(&self.login_path(entity))
    }

    fn login_path(&self, entity: &Name) -> PathBuf {
        self.home.join("logins").join(entity.to_file_name() + ".json")
    }

    fn default_endpoint(&self) -> Result<Endpoint> {
        let own = self.file.listen.map(|mut address| {
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            address.to_string()
        });
        let own = self.own_server().map(|own| own.url).or(own);
        let url = self.file.url.as_deref().or(own.as_deref()).unwrap_or(DEFAULT_ADDRESS);
        Endpoint::new(url, self.file.token.clone())
    }
}

pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    RealDisk.read(path).map_err(|error| Error::file(path, error))
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    match RealDisk.remove(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::file(path, error)),
        _ => Ok(()),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&bytes))
    };
    read(path)?.map(parse).transpose().map_err(|error| Error::file(path, error))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let write = || {
        RealDisk.create_dir(dir)?;
        let _lock = RealDisk.lock(&dir.join(".lock"))?;
        RealDisk.replace(path, Json::of(value).text().as_bytes())
    };
    write().map_err(|error| Error::file(path, error))
}
