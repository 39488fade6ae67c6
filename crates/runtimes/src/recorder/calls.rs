//! Pairs calls with their results, and records them.

use std::path::PathBuf;

use loom_client::Withheld;
use loom_schemas::{
    TurnId, event_type,
    turn::{Call, Origin, Reading},
};

use super::{
    Recorder,
    site::{Site, Visit},
};

/// A call that waits for its result.
#[derive(Clone)]
pub(crate) struct Started {
    line: u64,
    pub(crate) id: TurnId,
    origin: Result<Origin, Withheld>,
    folder: PathBuf,
    pub(crate) call: Call,
}

impl Recorder {
    /// Records a call that has its result, or never will.
    pub(crate) fn call(&mut self, id: TurnId, call: Call) {
        let started = self.begin(id, call);
        self.close(started);
    }

    /// Holds a call until the result with the same key is read.
    pub(crate) fn start(&mut self, key: &str, id: TurnId, call: Call) {
        let started = self.begin(id, call);
        // Some providers use a key again.
        if let Some(earlier) = self.waiting.insert(key.to_owned(), started) {
            self.close(earlier);
        }
    }

    /// Records a waiting call with its result. Returns the result if no call waits for it.
    pub(crate) fn finish(&mut self, key: &str, output: String, failed: bool) -> Option<String> {
        let Some(started) = self.waiting.remove(key) else { return Some(output) };
        self.close(Started { call: started.call.answered(output, failed), ..started });
        None
    }

    /// Records a waiting call that a person refused, and the words that they typed as they did so.
    /// `is_certain` says that the runtime tells so other than in the result, which a foreign tool could write.
    pub(crate) fn refuse(&mut self, key: &str, output: String, words: &str, is_certain: bool) {
        const OWN_TOOLS: [&str; 4] = ["apply_patch", "execute_code", "read_file", "write_file"];
        let Some(Started { id, call, .. }) = self.waiting.get(key) else { return };
        // Every runtime joins a server's name to its tool's with this mark.
        let is_foreign = call.tool.contains('_') && !OWN_TOOLS.contains(&&*call.tool);
        let call = id.clone();
        self.finish(key, output, true);
        self.typed_into(call, words, is_certain || !is_foreign);
    }

    /// Ends a call that the runtime says was not allowed.
    pub(crate) fn deny(&mut self, key: &str, output: String) {
        if let Some(started) = self.waiting.get_mut(key) {
            started.call.is_refused = true;
        }
        self.finish(key, output, true);
    }

    /// Records what a person typed in answer to a call.
    pub(crate) fn typed_into(&mut self, call: TurnId, words: &str, is_certain: bool) {
        if words.is_empty() {
            return;
        }
        let is_stored = self.entry(&call).is_some();
        let id = TurnId::derive(&[&call, event_type::PROMPT]);
        if let Some(prompt) = self.typed(id, words, is_certain) {
            prompt.context.set("mid_turn", &true);
            prompt.refs.extend(is_stored.then_some(call));
        }
    }

    /// Adds to the output of a call that is still running. `part` is the id of the call that brought it.
    pub(crate) fn progress(&mut self, key: &str, more: &str, part: Option<TurnId>) {
        let Some(Started { id, call, .. }) = self.waiting.get_mut(key) else { return };
        call.output.get_or_insert_default().push_str(more);
        call.is_unconfirmed = true;
        if let Some(part) = part {
            self.replaced.entry(id.clone()).or_default().push(part);
        }
    }

    /// What a waiting call has printed so far.
    pub(crate) fn output_of(&self, key: &str) -> &str {
        self.waiting.get(key).and_then(|started| started.call.output.as_deref()).unwrap_or_default()
    }

    /// Records a waiting call as it stands, with no word of how it ended.
    pub(crate) fn abandon(&mut self, key: &str) {
        self.waiting.remove(key).into_iter().for_each(|started| self.close(started));
    }

    /// A copy of a waiting call, with which it can be [taken up again](Self::restart).
    pub(crate) fn started(&self, key: &str) -> Option<Started> {
        self.waiting.get(key).cloned()
    }

    /// Has a call wait again that was recorded before it had ended.
    pub(crate) fn restart(&mut self, key: &str, started: Started) {
        self.given.remove(&started.id);
        self.waiting.insert(key.to_owned(), started);
    }

    /// Drops a waiting call, which other entries tell better.
    pub(crate) fn forget(&mut self, key: &str) {
        self.waiting.remove(key);
    }

    pub(crate) fn is_waiting_for(&self, key: &str) -> bool {
        self.waiting.contains_key(key)
    }

    /// The ids of the calls that wait.
    pub(crate) fn running(&self) -> impl Iterator<Item = &TurnId> {
        self.waiting.values().map(|started| &started.id)
    }

    /// The session has moved on, so the calls that wait will get no result.
    pub(crate) fn abandon_calls(&mut self) {
        let mut calls: Vec<_> = self.waiting.drain().map(|(_, started)| started).collect();
        calls.sort_by_key(|started| started.line);
        for started in calls {
            self.close(started);
        }
    }

    fn begin(&mut self, id: TurnId, call: Call) -> Started {
        let mut origin = self.origin();
        let loose = self.parser.site.as_ref().filter(|_| self.is_loose() && origin.is_ok());
        if let Some(loose) =
            loose.filter(|_| !self.session_capture.withholds_call(&call, &self.folder, self.time))
        {
            let mut sites = loose.visited_by(&call, &self.folder, self.past_time());
            if sites.is_empty() {
                sites.extend(self.folder_site.clone());
            }
            origin = self.visit(&sites).unwrap_or(origin);
        }
        if let (Ok(origin), Some(site), [file, ..]) =
            (&mut origin, &self.parser.site, &call.files[..])
            && origin.project.as_ref() == Some(&site.project)
        {
            origin.root = Some(site.root_for(&self.folder.join(file)));
        }
        Started { line: self.line, id, origin, folder: self.folder.clone(), call }
    }

    /// Notes that the turn has worked in these repositories. Returns the origin of what did, if there are any.
    fn visit(&mut self, sites: &[Site]) -> Option<Result<Origin, Withheld>> {
        let mut visit = Visit::Nowhere;
        for site in sites {
            for visit in [&mut visit, &mut self.parser.turn_visit, &mut self.parser.session_visit] {
                visit.add(site);
            }
        }
        (visit != Visit::Nowhere).then(|| self.origin_after(&visit))
    }

    fn close(&mut self, Started { line, id, origin, folder, call }: Started) {
        // A call is left out if it reaches into a folder that is.
        let origin = origin.and_then(|origin| {
            let is_withheld = self.session_capture.withholds_call(&call, &folder, origin.time);
            if is_withheld { Err(Withheld::Ignored) } else { Ok(origin) }
        });
        // A search of a loose folder quotes whatever repositories it hits.
        let loose = self.parser.site.as_ref().filter(|_| self.is_loose() && origin.is_ok());
        let hit = loose
            .map(|loose| loose.visited_by(&call, &folder, self.past_time()))
            .unwrap_or_default();
        let origin = match origin {
            Ok(own) if hit.iter().any(|site| own.project.as_ref() != Some(&site.project)) => {
                self.visit(&hit).unwrap_or(Ok(own))
            }
            origin => origin,
        };
        if let Some(branch) = branch_after(&call) {
            self.parser.branch = Some(branch.to_owned());
        }
        let asker = origin.as_ref().ok().filter(|_| self.reading == Reading::Hook).cloned();
        let is_stored =
            self.give(line, id, origin, |origin, id| origin.called(id, &call)).is_some();
        self.last_call = asker.filter(|_| is_stored).map(|origin| (origin, call));
    }
}

/// The branch that git says that a call has switched to.
fn branch_after(call: &Call) -> Option<&str> {
    let mut lines = call.output.as_deref()?.lines().rev();
    let line = lines.find(|line| line.starts_with("Switched to") && line.contains("branch '"))?;
    line.split('\'').nth(1).filter(|_| call.runs("git checkout") || call.runs("git switch"))
}
