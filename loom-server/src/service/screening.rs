//! What is kept out of the log: secrets, words that were erased before, and ignored projects.

use std::sync::Arc;

use loom_schemas::{CaptureRules, NewEntry};

use super::{Caller, Service};

impl Service {
    /// What a client should know before it sends anything.
    pub(crate) fn capture_rules(&self, caller: &Caller) -> CaptureRules {
        CaptureRules {
            has_tokens: !self.is_open(),
            read_only: caller.identity().read_only,
            ignored: self.settings.ignored.hashed(),
            other_names: self.store.projects().map(|names| names.other_names()).unwrap_or_default(),
        }
    }

    pub(super) fn ignores(&self, project: Option<&str>) -> bool {
        let ignored = &self.settings.ignored;
        project.filter(|_| !ignored.is_empty()).is_some_and(|project| {
            let others = self.store.projects().unwrap_or_default().other_names().remove(project);
            ignored.covers(project) || others.iter().flatten().any(|name| ignored.covers(name))
        })
    }

    /// Masks an entry, and returns how many secrets it had.
    pub(super) fn mask_entry(&self, entry: &mut NewEntry) -> u64 {
        let mut count = self.settings.masker.mask_entry(entry);
        let standing = self.store.standing();
        let tombstones = standing.tombstones.has_words().then(|| Arc::clone(&standing.tombstones));
        drop(standing);
        if let (Some(tombstones), Some(key)) = (tombstones, self.store.digest_key()) {
            let source = entry.source.clone();
            entry.rewrite_texts(|text| {
                tombstones.mask(text, source.as_ref(), key).inspect(|_| count += 1)
            });
        }
        count
    }

    /// For a caller's text that is stored other than as an entry.
    pub(super) fn masked(&self, text: String) -> String {
        let mut carrier = NewEntry::default();
        carrier.content = Some(text);
        self.mask_entry(&mut carrier);
        carrier.content.unwrap_or_default()
    }
}
