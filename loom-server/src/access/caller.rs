//! What a caller may read and write.

use loom_schemas::{
    Entry, Filter, Identity, Level, Name, NewEntry, Rejection, RejectionKind, event_type,
};
use loom_store::{Counts, Field, Predicate, Store, complete};

use super::awaiting_span;
use crate::{Error, Result};

/// A caller whose credentials have been checked. Only [`Access::authenticate`](super::Access::authenticate) makes one from a request.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(super) identity: Identity,
    pub(super) acting_for: Option<Name>,
    /// What is wrong with its `entity.json`.
    pub(super) broken_file: Option<String>,
    /// How many bytes it may store in a day.
    pub(super) quota: Option<u64>,
    pub(super) is_witness: bool,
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

    /// Has it say that it acts for an entity, which grants nothing.
    pub(crate) fn acting_for(self, entity: Option<Name>) -> Self {
        Self { acting_for: entity.or(self.acting_for), ..self }
    }

    /// The entity that the request names. An operator's own name is none: a person is at work.
    pub(crate) fn named_entity(&self) -> Option<&Name> {
        if self.is_operator() { self.acting_for.as_ref() } else { self.identity.name.as_ref() }
    }

    /// Whether the caller may write, take back, or look through the lens as this entity.
    pub(crate) fn speaks_for(&self, entity: &Name) -> bool {
        self.is_operator() || self.identity.name.as_ref() == Some(entity)
    }

    pub(crate) fn may_read_group(&self, group: Option<&String>) -> bool {
        self.is_operator() || group.is_none_or(|group| self.identity.groups.contains(group))
    }

    /// Whether an entry of this source and group is the caller's to take back.
    pub(crate) fn owns(&self, source: &Name, group: Option<&String>) -> bool {
        self.speaks_for(source) && self.may_read_group(group)
    }

    /// All that the caller may read without naming an end user.
    pub(crate) fn readable(&self) -> Predicate {
        self.readable_of_any_user().and(!Field::HasUser.is("yes"))
    }

    /// That, and the entries of the end users that it names.
    pub(crate) fn readable_for<'a>(
        &self,
        store: &Store,
        users: impl IntoIterator<Item = &'a String>,
    ) -> Result<Predicate> {
        Ok(self.readable_of_any_user().and(self.users_named(store, users)?))
    }

    /// The entries of these end users, and those of none.
    pub(crate) fn users_named<'a>(
        &self,
        store: &Store,
        users: impl IntoIterator<Item = &'a String>,
    ) -> Result<Predicate> {
        let users: Vec<_> = users.into_iter().map(String::as_str).collect();
        if users.contains(&Filter::ANY_USER) {
            self.require_operator("read the entries of every user at once")?;
            return Ok(Predicate::All(Vec::new()));
        }
        if users.contains(&Filter::PENDING_USER) {
            self.require_operator("read entries whose user is not known yet")?;
        }
        let of_none = !Field::HasUser.is("yes");
        if users.iter().all(|user| *user == Filter::NO_USER) {
            return Ok(of_none);
        }
        // An entry that awaits a span may turn out to be another user's.
        let named = Field::User.among(users.iter().filter(|user| **user != Filter::NO_USER));
        Ok(Predicate::Any(vec![named, of_none.and(!awaiting_span(store))]))
    }

    /// Every read is bound by this. It is the only bound on what is named by its id, counted or taken back.
    pub(crate) fn readable_of_any_user(&self) -> Predicate {
        if self.is_operator() {
            return Predicate::All(Vec::new());
        }
        let groups = vec![!Field::HasGroup.is("yes"), Field::Group.among(&self.identity.groups)];
        let bookkeeping =
            vec![!Predicate::bookkeeping(), Field::Subject.among(&self.identity.name)];
        Predicate::Any(groups).and(Predicate::Any(bookkeeping))
    }

    /// How many of the stored entries the caller may read.
    pub(crate) fn readable_count(&self, counts: &Counts) -> u64 {
        let unreadable =
            counts.in_group.iter().filter(|(group, _)| !self.may_read_group(Some(group)));
        counts.entries - unreadable.map(|(_, entries)| entries).sum::<u64>()
    }

    /// Completes an entry as this caller's, if the caller may write it.
    pub(crate) fn admit(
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
        } else if let Some(error) = self
            .broken_file
            .as_ref()
            .filter(|_| new.level > Some(Level::RAW) || new.group.is_some())
        {
            format!("{source} has no groups or levels until an operator mends {error}")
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
                && matches!(
                    new.event_type.as_deref(),
                    Some(event_type::PROMPT | event_type::LESSON_REQUEST)
                );
            return Ok(Entry {
                by_person,
                verified,
                by_operator: verified && *operator,
                ..complete(new, source, now)
            });
        };
        Err(Rejection::new(RejectionKind::Forbidden, refusal).of(new.turn_id))
    }

    /// Checks that the caller may use an entity's files, lens and heartbeat.
    pub(crate) fn require_entity(&self, entity: &Name) -> Result<()> {
        if !self.speaks_for(entity) {
            return Err(Error::Forbidden(format!(
                "only {entity} or an operator may use its files, lens and heartbeat"
            )));
        }
        check_name(entity)
    }

    pub(crate) fn require_write(&self, action: &str) -> Result<()> {
        if self.identity.read_only {
            return Err(Error::Forbidden(format!("this token is read-only, and may not {action}")));
        }
        Ok(())
    }

    pub(crate) fn require_operator(&self, action: &str) -> Result<()> {
        if self.is_operator() {
            Ok(())
        } else {
            Err(Error::Forbidden(format!("only an operator may {action}")))
        }
    }
}

pub(crate) fn check_name(entity: &Name) -> Result<()> {
    if entity.is_bookkeeper() {
        return Err(Error::Invalid(
            r#"name: "loom" is the server's bookkeeping, not an entity"#.into(),
        ));
    }
    Ok(())
}
