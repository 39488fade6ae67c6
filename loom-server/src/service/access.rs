//! Who is calling, what they may do, and the tokens that say so.

use loom_schemas::{
    EntityConfig, Entry, Filter, Hash, Identity, Level, Name, NewEntry, NewToken, Rejection,
    RejectionKind, Token, TokenRequest, Tokens, event_type, text::count, time::parse_duration,
};

use super::{Error, Service};
use crate::{
    index::{DAY_SECONDS, Field, Keyring, Predicate},
    store::Selection,
};

const TOKEN_ID_DIGITS: usize = 8;
const PROJECTS_LISTED: usize = 200;

/// What a request shows of itself.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    /// The hash of its bearer token.
    pub(crate) secret: Option<Hash>,
    /// The entity that it says it acts for. That grants nothing.
    pub(crate) acting_for: Option<Name>,
    /// Whether it comes from Loom's own client, which has checked who typed its prompts.
    pub(crate) is_witness: bool,
}

/// A caller whose credentials have been checked. Only [`Service::authenticate`] makes one from a request.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    identity: Identity,
    acting_for: Option<Name>,
    /// What is wrong with its `entity.json`.
    broken_file: Option<String>,
    /// How many bytes it may store in a day.
    quota: Option<u64>,
    is_witness: bool,
}

impl Caller {
    /// The server's own timers.
    pub(crate) fn server() -> Self {
        let identity = Identity {
            name: None,
            operator: true,
            groups: Vec::new(),
            max_level: Level::BASE,
            read_only: false,
        };
        Self { identity, acting_for: None, broken_file: None, quota: None, is_witness: false }
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.identity.operator
    }

    /// The entity into whose context the reply goes, if that is known.
    pub(crate) fn reader(&self) -> Option<&Name> {
        self.acting_for.as_ref().filter(|_| self.is_operator()).or(self.identity.name.as_ref())
    }

    /// The entity that the request names. An operator's own name is none: a person is at work.
    pub(super) fn named_entity(&self) -> Option<&Name> {
        if self.is_operator() { self.acting_for.as_ref() } else { self.identity.name.as_ref() }
    }

    /// Whether the caller may write, take back, or look through the lens as this entity.
    pub(super) fn speaks_for(&self, entity: &Name) -> bool {
        self.is_operator() || self.identity.name.as_ref() == Some(entity)
    }

    pub(super) fn may_read_group(&self, group: Option<&String>) -> bool {
        self.is_operator() || group.is_none_or(|group| self.identity.groups.contains(group))
    }

    /// All that the caller may read. Every read is bound by this.
    pub(super) fn readable(&self) -> Predicate {
        if self.is_operator() {
            return Predicate::All(Vec::new());
        }
        let groups = vec![
            !Predicate::is(Field::HasGroup, "yes"),
            Predicate::among(Field::Group, &self.identity.groups),
        ];
        let bookkeeping =
            vec![!Predicate::bookkeeping(), Predicate::among(Field::Subject, &self.identity.name)];
        Predicate::Any(groups).and(Predicate::Any(bookkeeping))
    }

    /// Completes an entry as this caller's, if the caller may write it.
    pub(super) fn admit(
        &self,
        mut new: NewEntry,
        now: jiff::Timestamp,
    ) -> Result<Entry, Rejection> {
        let Identity { name, operator, max_level, .. } = &self.identity;
        let source = new.writer()?.clone();
        let refusal = if self.identity.read_only {
            "this token is read-only; an operator can make one that writes with `loom token add`"
                .into()
        } else if !self.speaks_for(&source) {
            let own = name.as_deref().unwrap_or_default();
            format!(
                "source: this token writes only as {own:?}; leave source out, or use the token of {:?}",
                source.as_str()
            )
        } else if let Some(fault) = self
            .broken_file
            .as_ref()
            .filter(|_| new.level > Some(Level::RAW) || new.group.is_some())
        {
            format!("{source} has no groups or levels until an operator mends {fault}")
        } else if new.level > Some(*max_level) {
            format!(
                "level: {source} may write up to level {max_level}; an operator can raise max_level in its entity.json"
            )
        } else if !self.may_read_group(new.group.as_ref()) {
            format!(
                "group: {source} is not a member; an operator can add the group to its entity.json"
            )
        } else {
            let verified = name.as_ref() == Some(&source);
            let by_person = self.is_witness
                && new.provenance.take("witness").is_some()
                && new.event_type.as_ref().is_some_and(|kind| kind == event_type::PROMPT);
            return Ok(Entry {
                by_person,
                verified,
                by_operator: verified && *operator,
                ..crate::store::complete(new, source, now)
            });
        };
        Err(Rejection::new(RejectionKind::Forbidden, refusal).of(new.turn_id))
    }

    pub(super) fn require_write(&self, action: &str) -> Result<(), Error> {
        if self.identity.read_only {
            return Err(Error::Forbidden(format!("this token is read-only, and may not {action}")));
        }
        Ok(())
    }

    pub(super) fn require_operator(&self, action: &str) -> Result<(), Error> {
        if self.is_operator() {
            Ok(())
        } else {
            Err(Error::Forbidden(format!("only an operator may {action}")))
        }
    }
}

impl Service {
    /// Whether the loom has never had a token, and so lets every caller do everything.
    pub(crate) fn is_open(&self) -> bool {
        !self.store.standing().keyring.is_locked
    }

    pub(crate) fn authenticate(&self, credentials: &Credentials) -> Result<Caller, Error> {
        let acting_for = credentials.acting_for.clone().filter(|name| !name.is_bookkeeper());
        let is_witness = credentials.is_witness;
        if self.is_open() || credentials.secret == Some(self.settings.operator_key) {
            return Ok(Caller { acting_for, is_witness, ..Caller::server() });
        }
        let Some(secret) = credentials.secret else {
            return Err(Error::Unauthenticated(
                "this loom needs a token; set LOOM_TOKEN, or send Authorization: Bearer TOKEN",
            ));
        };
        let Some(token) = self.store.standing().keyring.find(secret).cloned() else {
            return Err(Error::Unauthenticated(
                "the token is unknown or revoked; an operator can make one with `loom token add`",
            ));
        };
        if token.has_expired(self.now()) {
            return Err(Error::Unauthenticated(
                "the token has expired; an operator can make another with `loom token add`",
            ));
        }
        let mut caller = self.as_entity(&token.name, token.operator);
        caller.identity.read_only = token.read_only;
        Ok(Caller { acting_for, is_witness, quota: token.quota_bytes, ..caller })
    }

    /// Keeps of a caller's entries as many as its quota has room for today. If that is not all, it says so.
    pub(super) fn apply_quota(
        &self,
        caller: &Caller,
        entries: &mut Vec<Entry>,
    ) -> Result<(), Error> {
        let (Some(quota), Some(name)) = (caller.quota, &caller.identity.name) else {
            return Ok(());
        };
        let now = self.now();
        let mut used = self.store.standing().keyring.used(name, now);
        for (at, entry) in entries.iter().enumerate() {
            // A duplicate takes no room, so sending a request again gets further each day.
            used += if matches!(self.store.seq_of(&entry.turn_id), Ok(Some(_))) {
                0
            } else {
                Keyring::size_of(entry)
            };
            if used > quota {
                entries.truncate(at);
                let quota = count(quota, "byte", "bytes");
                let refusal = format!(
                    "{name} has used its quota of {quota} a day; it may write again after midnight UTC, or with a token that has a larger one"
                );
                let wait = DAY_SECONDS - now.as_second().rem_euclid(DAY_SECONDS);
                return Err(Error::OverQuota(refusal, wait.unsigned_abs()));
            }
        }
        Ok(())
    }

    /// What a lens may draw on: what its entity may read, whoever asks for the tick.
    pub(super) fn readable_by(&self, entity: &Name) -> Predicate {
        let is_operator = if self.is_open() {
            let config = self.files.config(entity);
            config.access_fault.is_none() && config.sound.groups.is_none()
        } else {
            self.store
                .standing()
                .keyring
                .named(entity)
                .any(|token| token.operator && !token.has_expired(self.now()))
        };
        self.as_entity(entity, is_operator).readable()
    }

    fn as_entity(&self, name: &Name, operator: bool) -> Caller {
        // A broken file grants nothing, and stops no plain write.
        let config = self.files.config(name);
        let broken_file = config.access_fault.filter(|_| !operator).map(|it| it.to_string());
        let config = if broken_file.is_some() { EntityConfig::default() } else { config.sound };
        let max_level = match (operator, &broken_file) {
            (true, _) => Level::BASE,
            (false, Some(_)) => Level::RAW,
            (false, None) => config.max_level.unwrap_or(Level::GROUP),
        };
        let identity = Identity {
            name: Some(name.clone()),
            operator,
            groups: config.groups.unwrap_or_default(),
            max_level,
            read_only: false,
        };
        Caller { identity, acting_for: None, broken_file, quota: None, is_witness: false }
    }

    pub(crate) fn add_token(
        &self,
        caller: &Caller,
        request: &TokenRequest,
    ) -> Result<NewToken, Error> {
        caller.require_operator("add a token")?;
        caller.require_write("add a token")?;
        let TokenRequest { name, operator, read_only, expires, quota_bytes, .. } = request.clone();
        let expires_utc = expires.map(|lifetime| {
            let lifetime = parse_duration(&lifetime).map_err(|problem| problem.to_string())?;
            self.now().checked_add(lifetime).map_err(|_| "is too long".to_owned())
        });
        let expires_utc = expires_utc
            .transpose()
            .map_err(|problem| Error::Invalid(format!("expires: {problem}")))?;
        if quota_bytes.is_some_and(|bytes| operator || bytes == 0) {
            return Err(Error::Invalid(
                "quota_bytes: give a number from 1 up, and only for an entity's token".into(),
            ));
        }
        super::entity::check_name(&name)?;
        // One role for a name, so that its lens and its mark in others' lenses are not in doubt.
        if self.store.standing().keyring.named(&name).any(|token| token.operator != operator) {
            let role = if operator { "an entity" } else { "an operator" };
            return Err(Error::Invalid(format!(
                "name: {name} has a token as {role}; revoke that first, or choose another name"
            )));
        }
        let token = new_secret();
        let secret = Hash::of(&[token.as_bytes()]);
        let details = Token {
            id: secret.to_string()[..TOKEN_ID_DIGITS].to_owned(),
            name,
            operator,
            created_utc: self.store.now(),
            read_only,
            expires_utc,
            quota_bytes,
        };
        let projects = self.projects_read_by(&self.as_entity(&details.name, operator))?;
        self.store.append(vec![Keyring::addition(secret, &details)]).wait()?;
        tracing::info!(name = %details.name, id = details.id, operator, "added a token");
        // The log has it, so a failure here is only tried again.
        let _ = self.update_ledger();
        Ok(NewToken { token, details, projects })
    }

    fn projects_read_by(&self, reader: &Caller) -> Result<Vec<String>, Error> {
        let view = self.store.view();
        let mut projects = Vec::new();
        for name in view.values(Field::Project)?.into_iter().filter(|it| it != Filter::NO_PROJECT) {
            let of_project = reader
                .readable()
                .and(!Predicate::bookkeeping())
                .and(Predicate::is(Field::Project, &name));
            if !view.seqs(&Selection::with_history(of_project), 1, |_| true)?.is_empty() {
                projects.push(name);
            }
            if projects.len() == PROJECTS_LISTED {
                break;
            }
        }
        Ok(projects)
    }

    pub(crate) fn tokens(&self, caller: &Caller) -> Result<Tokens, Error> {
        caller.require_operator("list tokens")?;
        Ok(Tokens {
            tokens: self
                .store
                .standing()
                .keyring
                .tokens
                .iter()
                .map(|(_, token)| token.clone())
                .collect(),
        })
    }

    /// Revokes the token with this id, or else every token with this name.
    pub(crate) fn revoke_tokens(&self, caller: &Caller, name: &Name) -> Result<Tokens, Error> {
        caller.require_operator("revoke a token")?;
        caller.require_write("revoke a token")?;
        let mut tokens = self.tokens(caller)?.tokens;
        let is_id = tokens.iter().any(|token| *name == *token.id);
        tokens.retain(|token| if is_id { *name == *token.id } else { token.name == *name });
        if tokens.is_empty() {
            return Err(Error::NotFound(
                "no token has that name or id; `loom token list` shows them".into(),
            ));
        }
        self.store
            .append(
                tokens.iter().map(|token| Keyring::revocation(token, self.store.now())).collect(),
            )
            .wait()?;
        tracing::info!(%name, tokens = tokens.len(), "revoked");
        let _ = self.update_ledger();
        Ok(Tokens { tokens })
    }
}

/// 256 random bits, behind a prefix by which masking knows them.
pub(crate) fn new_secret() -> String {
    format!("loom_{}", Hash(rand::random()))
}
