//! What is kept out of the log: secrets, and words that were erased before.

use std::sync::Arc;

use loom_schemas::{Masker, NewEntry};
use loom_store::Store;

pub(crate) struct Masking {
    pub(crate) store: Arc<Store>,
    pub(crate) masker: Masker,
}

impl Masking {
    /// Masks an entry, and returns how many secrets it had.
    pub(crate) fn entry(&self, entry: &mut NewEntry) -> u64 {
        let mut count = self.masker.mask_entry(entry);
        let visibility = self.store.visibility();
        let tombstones =
            visibility.tombstones.has_words().then(|| Arc::clone(&visibility.tombstones));
        drop(visibility);
        if let (Some(tombstones), Some(key)) = (tombstones, self.store.digest_key()) {
            let source = entry.source.clone();
            entry.rewrite_texts(|text| {
                tombstones.mask(text, source.as_ref(), key).inspect(|_| count += 1)
            });
        }
        count
    }

    /// For a caller's text that is stored other than as an entry.
    pub(crate) fn text(&self, text: String) -> String {
        let mut carrier = NewEntry::default();
        carrier.content = Some(text);
        self.entry(&mut carrier);
        carrier.content.unwrap_or_default()
    }
}
