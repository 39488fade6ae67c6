//! Rewrites every string of an entry's body, which is all that an erasure can reach.

use crate::{Json, MASK, Name, NewEntry, Object};

/// Where in an entry a text stands. A value in JSON comes with its key, which may be empty.
#[derive(Clone, Copy)]
pub(crate) enum Field<'a> {
    Content,
    /// A session, a project or the like.
    Label,
    Key,
    Value(&'a str),
    /// A string in a list.
    Item(&'a str),
    Number(&'a str),
}

impl NewEntry {
    /// Replaces each text of the body for which `rewrite` gives another. Returns whether there was any.
    pub fn rewrite_texts(&mut self, mut rewrite: impl FnMut(&str) -> Option<String>) -> bool {
        let mut found = false;
        self.rewrite_body(&mut |_, text| rewrite(text).inspect(|_| found = true));
        found
    }

    pub(crate) fn rewrite_body(&mut self, rewrite: &mut impl FnMut(Field, &str) -> Option<String>) {
        let labels = [&mut self.session_id, &mut self.identity_hash, &mut self.project];
        let texts = labels.map(|label| (Field::Label, label));
        for (field, text) in texts.into_iter().chain([(Field::Content, &mut self.content)]) {
            if let Some(rewritten) = text.as_deref().and_then(|text| rewrite(field, text)) {
                *text = Some(rewritten);
            }
        }
        if let Some(runtime) = &mut self.runtime {
            rewrite_name(runtime, rewrite);
        }
        if let Some(rewritten) = self.raw.as_ref().and_then(|raw| raw.rewrite(rewrite)) {
            self.raw = Some(rewritten);
        }
        for object in [&mut self.context, &mut self.provenance, &mut self.extra] {
            let rewritten =
                (!object.is_empty()).then(|| Json::of(object).rewrite(rewrite)).flatten();
            if let Some(rewritten) = rewritten.and_then(|json| json.to::<Object>()) {
                *object = rewritten;
            }
        }
    }
}

pub(crate) fn rewrite_name(
    name: &mut Name,
    rewrite: &mut impl FnMut(Field, &str) -> Option<String>,
) {
    if let Some(rewritten) = rewrite(Field::Label, name) {
        *name = rewritten.parse().unwrap_or_else(|_| Name::known(MASK));
    }
}
