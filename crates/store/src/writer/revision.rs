//! Corrects a stored entry when a runtime's record is read again, and read better.
//!
//! A hook is told less than the transcript holds, and an older Loom understood less of both. Each reading
//! of one record gives the same id, and says in `provenance.reading` how good it is. The log changes no
//! entry, so a better one is stored under a [derived id](TurnId::of_revision), and supersedes the last.
//! Nothing that was taken back, or that someone has corrected, returns this way.

use loom_schemas::{
    Entry, Json, MASK, Object, Spend, TurnId, event_type,
    turn::{Reading, Sender},
};

use crate::{log::is_erased, store::StoreError};

/// What the writer knows of earlier entries.
pub(super) trait Stored {
    fn find(&self, id: &TurnId) -> Result<Option<Entry>, StoreError>;
    fn is_taken_back(&self, seq: u64) -> bool;
    fn is_current(&self, seq: u64) -> bool;
}

pub(super) enum Verdict {
    /// The entry at this `seq` stands for it.
    Known(u64),
    /// It is new, or it differs from a reading as good as itself.
    Plain(Entry),
    Revision(Entry),
}

/// Whether an entry is a reading of a runtime's record. An exported one stands as it was stored.
pub(super) fn is_reading(entry: &Entry) -> bool {
    rank(entry).is_some() && entry.is_from_runtime() && entry.exported_with("hash").is_none()
}

pub(super) fn names_others(entry: &Entry) -> bool {
    !entry.refs.is_empty() || entry.provenance.get::<Json>("replaces").is_some()
}

/// `None` for an entry from before readings were named.
fn rank(entry: &Entry) -> Option<Reading> {
    entry.provenance.get("reading")
}

pub(super) fn judge(mut new: Entry, log: &impl Stored) -> Result<Verdict, StoreError> {
    let named: Option<Vec<TurnId>> = new.provenance.take("replaces").and_then(|ids| ids.to());
    let mut replaced = Vec::new();
    for id in named.iter().flatten() {
        let Some(other) = latest(id, log)?.filter(|it| it.source == new.source) else { continue };
        let is_count = other.event_type == event_type::USAGE;
        if log.is_taken_back(other.seq) && !is_count {
            return Ok(Verdict::Known(other.seq));
        }
        if log.is_current(other.seq)
            && other.is_from_runtime()
            && (is_count || rank(&other).is_none())
        {
            new.group = new.group.or(other.group);
            replaced.push(other.turn_id);
        }
    }
    let Some(stored) = latest(&new.turn_id, log)? else {
        // The words of a refusal were once stored in the call that they name.
        for id in &new.refs {
            if let Some(call) =
                log.find(id)?.filter(|entry| rank(entry).is_none() && log.is_taken_back(entry.seq))
            {
                return Ok(Verdict::Known(call.seq));
            }
        }
        new.supersedes.append(&mut replaced);
        return Ok(Verdict::Plain(new));
    };
    if stored.source != new.source || !(is_erased(&stored) || stored.is_from_runtime()) {
        return Ok(Verdict::Plain(new));
    }
    let may_change = log.is_current(stored.seq) && (new.verified || !stored.verified);
    if may_change && rank(&new) >= rank(&stored) && (adds_to(&new, &stored) || !replaced.is_empty())
    {
        return Ok(Verdict::Revision(in_place_of(stored, new, replaced)));
    }
    let is_at_odds = may_change
        && rank(&new) == rank(&stored)
        && new.turn_id == stored.turn_id
        && new.event_type != event_type::USAGE;
    Ok(if is_at_odds { Verdict::Plain(new) } else { Verdict::Known(stored.seq) })
}

/// The last revision of an entry, or the first that was taken back.
fn latest(id: &TurnId, log: &impl Stored) -> Result<Option<Entry>, StoreError> {
    let Some(mut entry) = log.find(id)? else { return Ok(None) };
    while !log.is_taken_back(entry.seq)
        && let Some(next) = log.find(&entry.turn_id.of_revision())?
    {
        entry = next;
    }
    Ok(Some(entry))
}

/// A revision is a second copy of the entry, so it is made only for what a reader would be misled without:
/// tokens, the place, an outcome, or from a better reading the type, speaker, words, files or output. A
/// field that an older Loom merely did not keep, such as the branch, comes along and is no reason by itself.
fn adds_to(new: &Entry, stored: &Entry) -> bool {
    let tokens = |entry| Spend::of(entry).map(|spend| spend.usage.total());
    let outcome =
        |entry: &Entry| entry.context.get::<String>("outcome").filter(|it| it != "unknown");
    let failed = |entry: &Entry| entry.context.get("failed") == Some(true);
    let is_fuller = tokens(new) > tokens(stored)
        || is_better_placed(new, stored)
        || (rank(stored).is_some() && outcome(stored).is_none() && outcome(new).is_some());
    is_fuller
        || (rank(new) > rank(stored)
            && (new.event_type != stored.event_type
                || (new.by_person && !stored.by_person && !stored.is_from_script())
                || (new.is_from_script() && stored.by_person)
                || failed(new) != failed(stored)
                || new.files() != stored.files()
                || !is_alike(new.content.as_deref(), stored.content.as_deref())
                || has_other_output(new, stored)))
}

/// A hook and a transcript give an output in different words, so between those only its size tells.
fn has_other_output(new: &Entry, stored: &Entry) -> bool {
    let [own, old] = [new, stored].map(|entry| entry.raw.as_ref().map(Json::text));
    let size = |entry: &Entry| {
        let output = entry.raw.as_ref().and_then(|raw| raw.to::<Object>()?.get::<String>("output"));
        output.map_or(0, |output| output.len())
    };

    let (less, more) = (size(new).min(size(stored)), size(new).max(size(stored)));
    rank(stored).is_none() && !is_alike(own, old) && (is_imported(stored) || more > 2 * less)
}

/// Whether the stored entry has only a folder for its project, and the new one the repository.
fn is_better_placed(new: &Entry, stored: &Entry) -> bool {
    let (Some(own), Some(old)) = (&new.project, &stored.project) else { return false };
    let is_repository = !own.starts_with('/')
        || new.checkout().is_some()
        || (rank(new) > rank(stored) && old.starts_with(&format!("{own}/")));
    // A hook saw the folder as it was. By the time of an import it may hold another repository.
    let may_move = is_imported(stored) || !is_imported(new);
    may_move && own != old && old.starts_with('/') && stored.checkout().is_none() && is_repository
}

fn is_imported(entry: &Entry) -> bool {
    entry.provenance.get::<String>("written_by").as_deref() == Some("loom import")
}

fn in_place_of(stored: Entry, mut new: Entry, replaced: Vec<TurnId>) -> Entry {
    if !is_better_placed(&new, &stored) && new.project != stored.project && stored.project.is_some()
    {
        new.project.clone_from(&stored.project);
        new.provenance.take("checkout");
        stored.checkout().inspect(|id| new.provenance.set("checkout", id));
    }
    new.inherit_user(&stored);
    // A hook saw the branch at the time, which most transcripts do not tell.
    stored.branch().inspect(|branch| new.context.set("branch", branch));
    if new.event_type != event_type::USAGE {
        new.ts_utc = stored.ts_utc;
    }
    // Either reading may be the only one that can tell a script's prompt.
    if stored.is_from_script() && new.event_type == stored.event_type {
        new.context.set("sender", &Sender::Script);
    }
    new.by_person |= stored.by_person && new.event_type == stored.event_type;
    new.by_person &= !new.is_from_script();
    if stored.content.as_ref().zip(new.content.as_ref()).is_some_and(|(old, own)| hides(old, own)) {
        new.content = stored.content;
    }
    if stored
        .raw
        .as_ref()
        .zip(new.raw.as_ref())
        .is_some_and(|(old, own)| hides(old.text(), own.text()))
    {
        new.raw = stored.raw;
    }
    Entry {
        turn_id: stored.turn_id.of_revision(),
        supersedes: [vec![stored.turn_id], replaced].concat(),
        session_id: stored.session_id.or(new.session_id),
        identity_hash: stored.identity_hash.or(new.identity_hash),
        group: stored.group.or(new.group),
        ..new
    }
}

/// Whether two texts differ in nothing but what is masked.
pub(super) fn is_alike(one: Option<&str>, other: Option<&str>) -> bool {
    one == other
        || one.zip(other).is_some_and(|(one, other)| hides(one, other) || hides(other, one))
}

/// Whether `masked` is `plain` with more of it masked.
fn hides(masked: &str, plain: &str) -> bool {
    let Some((first, rest)) = masked.split_once(MASK) else { return false };
    let (middle, last) =
        rest.rsplit_once(MASK).map_or((None, rest), |(middle, last)| (Some(middle), last));
    let Some(mut between) = plain.strip_prefix(first).and_then(|it| it.strip_suffix(last)) else {
        return false;
    };
    // Beside a mask that both have, more text is a real difference.
    let is_secret = |gap: &str| gap == MASK || !(gap.is_empty() || gap.contains(MASK));
    for piece in middle.into_iter().flat_map(|middle| middle.split(MASK)) {
        let start =
            if between.starts_with(MASK) { MASK.len() } else { between.ceil_char_boundary(1) };
        match between[start..].find(piece).map(|at| start + at) {
            Some(at) if is_secret(&between[..at]) => between = &between[at + piece.len()..],
            _ => return false,
        }
    }
    is_secret(between)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_masking_makes_two_texts_alike() {
        let alike = |one: &str, other: &str| {
            is_alike(Some(&one.replace('#', MASK)), Some(&other.replace('#', MASK)))
        };
        assert!(alike("key=# and #.", "key=abc and é1.") && alike("a=# b=x", "a=# b=#"));
        assert!(alike("# #", "one two"));
        assert!(!alike("key=#", "key=# and more") && !alike("key=#", "key="));
        assert!(!alike("key=# at noon", "key=abc at night") && !alike("a#b#c", "a1c"));
    }
}
