//! Holds a client's calls to what may be captured.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{CaptureRules, Checkout, Hash, Json, Name, NewEntry, turn::Call};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Aliases, Capture, Folders, Lists, Pauses, Place, Share, Sharing, Withheld, exclusions, patterns,
};
use crate::{
    Client, Endpoint, Result,
    client::READ_TIMEOUT,
    failover::Repeat,
    project::Repository,
    settings::{read_json, write_json},
};

/// How long a server's rules are trusted. Meanwhile the server enforces any change itself.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(1);
const RULES_FOLDER: &str = "cache/capture";
const RULES_TIMEOUT: Duration = Duration::from_secs(2);

/// Whose work a client carries.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    runtime: Option<Name>,
    folder: Option<PathBuf>,
    project: Option<String>,
    is_private: bool,
    /// The address that the user knows the loom by, if the client uses another.
    known_as: Option<Endpoint>,
    rules: Arc<Mutex<Option<KeptRules>>>,
}

/// Where entries may go.
#[derive(Debug)]
#[non_exhaustive]
pub struct Routes<T> {
    /// Those for the client's loom, and those for the private loom, each with its client.
    pub sent: Vec<(Client, Vec<(T, NewEntry)>)>,
    /// The labels of those that may go nowhere.
    pub withheld: Vec<(T, Withheld)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KeptRules {
    asked_at: Timestamp,
    rules: CaptureRules,
}

impl Client {
    /// Carries a runtime's work, and so keeps to what that runtime shares.
    #[must_use]
    pub fn of_runtime(mut self, runtime: Option<Name>) -> Self {
        self.scope.runtime = runtime;
        self
    }

    /// Stands in for the loom at another address, and keeps to what is shared with that.
    #[must_use]
    pub fn known_as(mut self, endpoint: Option<Endpoint>) -> Self {
        self.scope.known_as = endpoint;
        self
    }

    /// Carries the work of a folder and its project. If those are not shared, this is a client of the
    /// [private loom](Self::private). If there is none, or they are ignored or paused, a call that could
    /// tell of the work fails with [`Error::Withheld`](crate::Error::Withheld).
    pub fn working_in(mut self, folder: &Path, project: Option<String>) -> Result<Self> {
        (self.scope.folder, self.scope.project) = (Some(folder.to_owned()), project);
        let is_unshared =
            self.local_capture()?.judge(self.place(), &[]).is_some_and(Withheld::is_unshared);
        Ok(if is_unshared { self.private()? } else { None }.unwrap_or(self))
    }

    /// A client of the loom that takes what is not shared with this one: this home's own, if that is
    /// another, and has never had a token.
    pub fn private(&self) -> Result<Option<Self>> {
        let Some(endpoint) = self.private_endpoint() else { return Ok(None) };
        let mut client = Self::new(endpoint, &self.settings)?.with_drainer(self.drainer.clone());
        (client.queues, client.until) = (self.settings.private_queues(), self.until);
        client.scope = Scope { is_private: true, rules: Arc::default(), ..self.scope.clone() };
        Ok(Some(client.acting_for(self.acting_for.clone())))
    }

    /// Whether this is a client of the private loom.
    pub fn is_private(&self) -> bool {
        self.scope.is_private
    }

    /// Asks what the server wants its clients to know before they send any work.
    pub async fn capture_rules(&self) -> Result<CaptureRules> {
        self.rules_within(READ_TIMEOUT).await
    }

    /// What may go to this loom now.
    pub async fn capture(&self) -> Result<Capture> {
        let local = self.local_capture()?;
        // From work that is kept out, the server does not hear even this much.
        if self.of_place(&local).is_some() {
            return Ok(local);
        }
        Ok(Capture { server: Arc::new(self.known_rules().await), ..local })
    }

    /// Why nothing can be written from where this client works, if that is so.
    pub async fn withheld(&self) -> Result<Option<Withheld>> {
        Ok(self.of_writing(&self.capture().await?))
    }

    /// Sorts entries, each with a label of the caller's, by the loom that may have them.
    pub async fn route<T>(&self, entries: Vec<(T, NewEntry)>) -> Result<Routes<T>> {
        let (capture, private) = (self.capture().await?, self.private()?);
        let of_all = self.of_writing(&capture);
        let (mut own, mut unshared, mut withheld) = (Vec::new(), Vec::new(), Vec::new());
        for (label, entry) in entries {
            match capture.of_entry(&entry).or(of_all) {
                None => own.push((label, entry)),
                Some(why) if why.is_unshared() && private.is_some() => {
                    unshared.push((label, entry));
                }
                Some(why) => withheld.push((label, why)),
            }
        }
        let sent =
            [(self.clone(), own)].into_iter().chain(private.map(|client| (client, unshared)));
        Ok(Routes { sent: sent.filter(|(_, entries)| !entries.is_empty()).collect(), withheld })
    }

    /// Why each of these entries may not be written.
    pub(crate) async fn screen(&self, entries: &[NewEntry]) -> Result<Vec<Option<Withheld>>> {
        let capture = self.capture().await?;
        let of_all = self.of_writing(&capture);
        Ok(entries.iter().map(|entry| of_all.or_else(|| capture.of_entry(entry))).collect())
    }

    /// Fails if a call that is made where this client works reaches into work that is kept out.
    pub async fn check_call(&self, call: &Call) -> Result<()> {
        let (capture, folder) = (self.capture().await?, self.scope.folder.as_deref());
        if folder.is_some_and(|path| capture.withholds_call(call, path, None)) {
            return Err(self.of_writing(&capture).unwrap_or(Withheld::Reached).into());
        }
        Ok(())
    }

    /// Says which queued entries are withheld. Each is held to what its own runtime shares,
    /// since the loom that the queue is sent to need not be the one that it was meant for.
    pub(crate) async fn screen_queued(
        &self,
        entries: &[NewEntry],
    ) -> Result<Vec<Option<Withheld>>> {
        let (server, mut captures) = (Arc::new(self.known_rules().await), HashMap::new());
        let screen = |entry: &NewEntry| {
            let capture = match captures.entry(entry.runtime.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let local = self.clone().of_runtime(entry.runtime.clone()).local_capture()?;
                    place.insert(Capture { server: Arc::clone(&server), ..local })
                }
            };
            Ok(capture.of_queued(entry))
        };
        entries.iter().map(screen).collect()
    }

    /// Fails if a query from where this client works may not be sent.
    pub(crate) async fn check_query(&self) -> Result<()> {
        if self.scope.folder.is_none() {
            return Ok(());
        }
        self.of_place(&self.capture().await?).map_or(Ok(()), |why| Err(why.into()))
    }

    /// The repository that this client works in, if that is `project`.
    pub(crate) fn repository(&self, project: Option<&str>) -> Option<Repository> {
        let repository = Repository::around(self.scope.folder.as_deref()?).next()?;
        (project.is_some() && repository.project().as_deref() == project).then_some(repository)
    }

    /// The clone that this client works in, less any of its names that the loom is not to hear.
    pub(crate) async fn checkout(&self, project: Option<&str>) -> Option<Checkout> {
        let (mut checkout, capture) =
            (self.repository(project)?.checkout()?, self.capture().await.ok()?);
        let is_kept_out = |name: &str| {
            capture.judge(Place { project: Some(name), folder: None }, &[])
                == Some(Withheld::Ignored)
        };
        checkout.former_names.retain(|former| !is_kept_out(&former.name));
        Some(checkout)
    }

    /// Has the next call ask for the server's rules again, in any process.
    pub(crate) async fn forget_rules(&self) {
        *self.scope.rules.lock().await = None;
        let _ = std::fs::remove_dir_all(self.home.join(RULES_FOLDER));
    }

    /// The group in which its runtime's entries go.
    pub(crate) fn group(&self) -> Option<String> {
        self.local_capture().ok()?.group
    }

    fn of_writing(&self, capture: &Capture) -> Option<Withheld> {
        capture
            .of_work(self.place(), None)
            .or(capture.server.read_only.then_some(Withheld::ReadOnly))
            .or(self.of_privacy(capture))
    }

    /// A server from before homes were marked as locked may have tokens all the same.
    fn of_privacy(&self, capture: &Capture) -> Option<Withheld> {
        (self.scope.is_private && capture.server.has_tokens).then_some(Withheld::Unshared)
    }

    /// Outside any project there is no work to pause, so the user can still look things up there.
    fn of_place(&self, capture: &Capture) -> Option<Withheld> {
        let now = self.scope.project.as_ref().map(|_| Timestamp::now());
        capture.judge(self.place(), now.as_slice()).or(self.of_privacy(capture))
    }

    fn place(&self) -> Place<'_> {
        Place { project: self.scope.project.as_deref(), folder: self.scope.folder.as_deref() }
    }

    fn known_endpoint(&self) -> &Endpoint {
        self.scope.known_as.as_ref().unwrap_or(&self.endpoint)
    }

    fn private_endpoint(&self) -> Option<Endpoint> {
        self.settings.private_loom().filter(|own| !own.is_among(self.known_endpoint()))
    }

    fn local_capture(&self) -> Result<Capture> {
        let pauses = Pauses::of(&self.home)?.all.into_iter();
        let lists = Lists {
            ignored: exclusions(&self.settings.ignore_projects()),
            pauses: pauses.map(|pause| (pause.clone(), exclusions(&pause.project))).collect(),
            aliases: Aliases::default(),
            folders: Folders::of(&self.home),
        };
        let (share, group) = if self.scope.is_private { Default::default() } else { self.share()? };
        Ok(Capture {
            lists: Arc::new(lists),
            has_private_loom: !matches!(share, Share::Everything)
                && self.private_endpoint().is_some(),
            is_private: self.scope.is_private,
            share,
            server: Arc::default(),
            group,
            masker: self.settings.masker().clone(),
        })
    }

    fn share(&self) -> Result<(Share, Option<String>)> {
        let (sharing, endpoint) = (Sharing::of(&self.home)?, self.known_endpoint());
        let connection = match self.scope.runtime.as_ref().and_then(|runtime| sharing.get(runtime))
        {
            Some(own) if own.is_to(endpoint) => Some(own.clone()),
            Some(_) if endpoint.token().is_some() && !self.settings.is_own_server(endpoint) => {
                return Ok((Share::Moved, None));
            }
            _ => sharing.with(endpoint),
        };
        Ok(match connection {
            Some(it) if it.shares_all() => (Share::Everything, it.group),
            Some(it) => (Share::Only(Arc::new(patterns(&it.share))), it.group),
            None => Default::default(),
        })
    }

    /// The server's rules as last heard. A writer never waits long for newer ones.
    async fn known_rules(&self) -> CaptureRules {
        let mut kept = self.scope.rules.lock().await;
        let key = Hash::of(&[Json::of(&self.endpoint).text().as_bytes()]).to_string();
        let file = self.home.join(format!("{RULES_FOLDER}/{key:.16}.json"));
        let last = kept.take().or_else(|| read_json(&file).ok()?);
        let now = Timestamp::now();
        let known = match last {
            Some(last) if now.duration_since(last.asked_at).abs() < FRESH_FOR => last,
            last => {
                let left = self.until.map(|until| until.saturating_duration_since(Instant::now()));
                let limit = (left.unwrap_or(self.write_deadline) / 3).min(RULES_TIMEOUT);
                if let Ok(rules) = self.rules_within(limit).await {
                    let fresh = KeptRules { asked_at: now, rules };
                    // Without it, the next process only asks again.
                    let _ = write_json(&file, &fresh);
                    fresh
                } else {
                    KeptRules { asked_at: now, rules: last.map(|it| it.rules).unwrap_or_default() }
                }
            }
        };
        kept.insert(known).rules.clone()
    }

    async fn rules_within(&self, limit: Duration) -> Result<CaptureRules> {
        let request = self.request(Method::GET, "/v1/capture").timeout(limit);
        let reply = self.exchange(request, Duration::ZERO, Repeat::Safe).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(CaptureRules {
                has_tokens: self.endpoint.token().is_some(),
                ..CaptureRules::default()
            });
        }
        self.json_of(&reply)
    }
}
