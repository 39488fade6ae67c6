//! Making, listing and revoking tokens.

use std::sync::Arc;

use loom_schemas::{
    Filter, Hash, Name, NewToken, Token, TokenRequest, Tokens, time::parse_duration,
};
use loom_store::{Field, Predicate, Selection, Store, SystemRecord};

use crate::{
    Error, Result,
    access::{Access, Caller, TokenAdded, TokenRevoked, TokenTable, check_name, new_secret},
    ledger::Ledger,
};

const TOKEN_ID_DIGITS: usize = 8;
const PROJECTS_LISTED: usize = 200;

pub(crate) struct TokenAdmin {
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) ledger: Arc<Ledger>,
}

impl TokenAdmin {
    pub(crate) fn add(&self, caller: &Caller, request: &TokenRequest) -> Result<NewToken> {
        caller.require_operator("add a token")?;
        caller.require_write("add a token")?;
        let TokenRequest { name, operator, read_only, expires, quota_bytes, owner, .. } =
            request.clone();
        let expires_utc = expires.map(|lifetime| {
            let lifetime = parse_duration(&lifetime).map_err(|problem| problem.to_string())?;
            self.store.now().checked_add(lifetime).map_err(|_| "is too long".to_owned())
        });
        let expires_utc = expires_utc
            .transpose()
            .map_err(|problem| Error::Invalid(format!("expires: {problem}")))?;
        if quota_bytes.is_some_and(|bytes| operator || bytes == 0) {
            return Err(Error::parameter(
                "quota_bytes",
                "give a number from 1 up, and only for an entity's token",
            ));
        }
        check_name(&name)?;
        // One role for a name, so that its lens and its mark in others' lenses are not in doubt.
        if self
            .store
            .projection::<TokenTable>()
            .named(&name)
            .any(|token| token.operator != operator)
        {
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
            owner,
        };
        let projects = self.projects_read_by(&self.access.as_entity(&details.name, operator))?;
        let added = TokenAdded { token: details.clone(), hash: secret };
        self.store.append(vec![added.to_entry(&details.name, details.created_utc)]).wait()?;
        tracing::info!(name = %details.name, id = details.id, operator, "added a token");
        // The log has it, so a failure here is only tried again.
        let _ = self.ledger.update();
        Ok(NewToken { token, details, projects })
    }

    fn projects_read_by(&self, reader: &Caller) -> Result<Vec<String>> {
        let view = self.store.view();
        let mut projects = Vec::new();
        for name in view.values(Field::Project)?.into_iter().filter(|it| it != Filter::NO_PROJECT) {
            let of_project = reader
                .readable_of_any_user()
                .and(!Predicate::bookkeeping())
                .and(Field::Project.is(&name));
            if !view.seqs(Selection::with_history(of_project), 1, |_| true)?.is_empty() {
                projects.push(name);
            }
            if projects.len() == PROJECTS_LISTED {
                break;
            }
        }
        Ok(projects)
    }

    pub(crate) fn list(&self, caller: &Caller) -> Result<Tokens> {
        caller.require_operator("list tokens")?;
        Ok(Tokens {
            tokens: self
                .store
                .projection::<TokenTable>()
                .tokens
                .iter()
                .map(|(_, token)| token.clone())
                .collect(),
        })
    }

    /// Revokes the token with this id, or else every token with this name.
    pub(crate) fn revoke(&self, caller: &Caller, name: &Name) -> Result<Tokens> {
        caller.require_operator("revoke a token")?;
        caller.require_write("revoke a token")?;
        let mut tokens = self.list(caller)?.tokens;
        let is_id = tokens.iter().any(|token| *name == *token.id);
        tokens.retain(|token| if is_id { *name == *token.id } else { token.name == *name });
        if tokens.is_empty() {
            return Err(Error::NotFound(
                "no token has that name or id; `loom token list` shows them".into(),
            ));
        }
        self.store
            .append(
                tokens
                    .iter()
                    .map(|token| TokenRevoked::entry(Some(token), self.store.now()))
                    .collect(),
            )
            .wait()?;
        tracing::info!(%name, tokens = tokens.len(), "revoked");
        let _ = self.ledger.update();
        Ok(Tokens { tokens })
    }
}
