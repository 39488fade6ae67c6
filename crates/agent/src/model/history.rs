//! A conversation as one route may be sent it.
//!
//! Claude signs each block of thinking together with all that came before it, and refuses a request in
//! which that has changed. Much can change it: a compaction, a resumption, a masked word, another set
//! of tools. So each reply keeps a digest of the request that it answered, and its thinking goes back
//! only while the conversation up to it still has that digest.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{Request, routes::Route};
use crate::message::{CallResult, Message};

pub(super) struct History<'a> {
    pub(super) messages: Vec<Cow<'a, Message>>,
    /// For the reply to it.
    pub(super) digest: u64,
}

impl<'a> History<'a> {
    pub(super) fn of(request: &Request<'a>, route: &Route) -> Self {
        // If another build hashes otherwise, a resumed session only loses its thinking.
        let (mut prefix, binding) = (DefaultHasher::new(), route.quirks.binding);
        (binding, route.wire, route.limits.has_vision, request.system, request.tools)
            .hash(&mut prefix);
        let mut messages = Vec::new();
        for &message in &request.messages {
            let is_bound_elsewhere = |own| binding.is_some() && own != Some(prefix.finish());
            messages.extend(match message {
                Message::Reply(reply) if reply.is_empty() => None,
                Message::Reply(reply)
                    if reply.model != route.limits.model || is_bound_elsewhere(reply.prefix) =>
                {
                    let mut reply = reply.clone();
                    reply.drop_opaque(|_| true);
                    Some(Cow::Owned(Message::Reply(reply)))
                }
                Message::Result(result) if result.image.is_some() && !route.limits.has_vision => {
                    let text =
                        format!("{}\n[The image cannot be shown to this model.]", result.text);
                    Some(Cow::Owned(Message::Result(CallResult {
                        text,
                        image: None,
                        ..result.clone()
                    })))
                }
                _ => Some(Cow::Borrowed(message)),
            });
            message.hash(&mut prefix);
        }
        Self { messages, digest: prefix.finish() }
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().map(AsRef::as_ref)
    }
}
