//! Carries the word that a person typed a prompt from the code that saw it to the server.
//!
//! On its way an entry may lie in the queue, where any script can add lines, and it leaves through the
//! same client as a model's `loom_append`. So the word is a seal on the entry, under a key in the home.
//! Every write drops the seals that do not hold, and only then tells the server to believe the rest.

use std::path::Path;

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Hash, NewEntry, TurnId};

use crate::Client;

const KEY_FILE: &str = "witness.key";
const FIELD: &str = "witness";

/// Says that a person typed an entry. It counts only once it is [sealed](Client::seal).
pub fn claim(entry: &mut NewEntry) {
    entry.provenance.set(FIELD, &true);
}

impl Client {
    /// Vouches that a person typed this prompt, which must have its id. The server then marks it `by_person`.
    ///
    /// Call it only on what you took from a person yourself, never on what a model or a file says.
    pub fn vouch(&self, prompt: &mut NewEntry) {
        claim(prompt);
        self.seal(prompt);
    }

    /// Seals the claim of an entry that an import or a hook made of a runtime's record.
    pub fn seal(&self, entry: &mut NewEntry) {
        if entry.provenance.take(FIELD).is_some()
            && let Some(seal) = key(&self.home).and_then(|key| seal(&key, entry))
        {
            entry.provenance.set(FIELD, &seal);
        }
    }

    /// Drops the seals that are not this home's. Returns whether any is left.
    pub(crate) fn check_seals(&self, entries: &mut [NewEntry]) -> bool {
        let (mut own_key, mut has_seal) = (None, false);
        for entry in entries {
            let Some(given) = entry.provenance.take(FIELD) else { continue };
            let key = own_key
                .get_or_insert_with(|| RealDisk.read(&self.home.join(KEY_FILE)).ok().flatten());
            if key
                .as_ref()
                .and_then(|key| seal(key, entry))
                .is_some_and(|sealed| given.to() == Some(sealed))
            {
                claim(entry);
                has_seal = true;
            }
        }
        has_seal
    }
}

fn seal(key: &[u8], entry: &NewEntry) -> Option<u64> {
    let (id, source) = (entry.turn_id.as_ref()?, entry.source.as_ref()?);
    // As a number, so that no rule for masking takes it for a secret.
    Some((Hash::of(&[id.as_bytes(), b"\n", source.as_bytes(), b"\n", key]).short() >> 64) as u64)
}

/// Made when it is first needed. `None` in a home that cannot be written.
fn key(home: &Path) -> Option<Vec<u8>> {
    let path = home.join(KEY_FILE);
    RealDisk.read(&path).ok()?.or_else(|| {
        RealDisk.create_dir(home).ok()?;
        let _lock = RealDisk.lock(&home.join(".lock")).ok()?;
        if !path.exists() {
            let random = [(); 4].map(|()| TurnId::generate().to_string()).concat();
            RealDisk.replace(&path, random.as_bytes()).ok()?;
        }
        RealDisk.read(&path).ok()?
    })
}
