//! The files that a call changed, as paths within its project.

use std::path::{Component, Path, PathBuf};

use loom_shell::{Call as Command, Script};

use super::{Call, Origin, PATH_KEYS, checks::Role, signs::Signs};
use crate::Object;

impl Call {
    /// The files that its command writes, as far as the text shows: each as it is written there, with
    /// the folder that the command has gone to by then.
    pub fn written(&self) -> Vec<(PathBuf, String)> {
        let Some(script) = self.script().filter(|script| !script.is_obscure) else {
            return Vec::new();
        };
        let Some(output) = self.output.as_deref().filter(|_| !self.was_stopped()) else {
            return Vec::new();
        };
        let mut commands: Vec<_> = script.commands().collect();
        if self.failed {
            // Only what came before a test that failed is known to have been done.
            let check = commands.iter().position(|it| matches!(Role::of(it), Role::Check(_)));
            commands
                .truncate(check.filter(|_| Signs::of(output, &[]).shows_failure()).unwrap_or(0));
        }
        let is_literal =
            |path: &str| !path.is_empty() && !path.contains(['$', '`', '*', '?', '{', '~']);
        let (mut folder, mut files) = (Some(PathBuf::new()), Vec::new());
        for command in commands {
            if matches!(command.name(), "cd" | "pushd" | "popd") {
                let to = command.operands().next().filter(|path| is_literal(path));
                folder = to.and_then(|to| {
                    Some(if to.starts_with('/') { to.into() } else { folder.as_ref()?.join(to) })
                });
            }
            let named = command.wiring.outputs.iter().map(String::as_str).chain(targets(command));
            for path in named.filter(|it| is_literal(it) && !it.starts_with("/dev/")) {
                let from = folder.clone().or_else(|| path.starts_with('/').then(PathBuf::new));
                files.extend(from.map(|from| (from, path.to_owned())));
            }
        }
        files
    }
}

/// Whether a path is in a folder for temporary files.
pub fn is_scratch(path: &str) -> bool {
    ["/tmp/", "/private/", "/var/folders/", "/var/tmp/"]
        .iter()
        .any(|folder| path.starts_with(folder))
}

/// The files that a program changes by its arguments.
pub(super) fn targets(command: &Command) -> Vec<&str> {
    let mut operands: Vec<_> = command.operands().collect();
    match command.name() {
        "sed" | "gsed" | "perl" => edited_in_place(command),
        "tee" | "touch" => operands,
        "rm" if !command.has("rR", "recursive") => operands,
        "cp" | "mv" if operands.len() == 2 && !command.has("rRat", "recursive") => {
            // Without an ending, the last may be a folder.
            let is_file = Path::new(operands[1]).extension().is_some();
            operands.truncate(if is_file { 2 } else { 1 });
            operands.split_off(usize::from(command.name() == "cp"))
        }
        _ => Vec::new(),
    }
}

fn edited_in_place(command: &Command) -> Vec<&str> {
    let (mut is_in_place, mut has_script, mut operands) = (false, false, Vec::new());
    let mut words = command.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let letters = word.strip_prefix('-').and_then(|option| option.split('.').next());
        match letters {
            Some(long) if long.starts_with('-') => {
                is_in_place |= long.starts_with("-in-place");
                has_script |= long.starts_with("-expression=");
            }
            Some(letters) => {
                is_in_place |= letters.contains('i') && !letters.starts_with(['M', 'I']);
                has_script |= letters.ends_with(['e', 'f']) && words.next().is_some();
            }
            // BSD's `-i` takes an ending for the backup, which is mostly empty.
            None if word.is_empty() || word == ".bak" => {}
            None => operands.push(word),
        }
    }
    operands.into_iter().skip(usize::from(!has_script)).filter(|_| is_in_place).collect()
}

impl Origin {
    /// What goes in `context.files`.
    pub(super) fn changed_by(&self, call: &Call) -> Vec<String> {
        let has_worked = call.output.is_some() && !call.was_stopped() && !call.failed;
        let edited = call.files.iter().filter(|_| has_worked);
        let mut files: Vec<_> = edited.map(|path| self.in_project(call, path)).collect();
        for (folder, path) in call.written() {
            let path = self.in_project(call, folder.join(path));
            if !is_scratch(&path) && !files.contains(&path) {
                files.push(path);
            }
        }
        files
    }

    /// The files that a call read or changed, as paths from the project's top folder.
    pub fn opened_by(&self, call: &Call) -> Vec<String> {
        const READERS: [&str; 6] = ["bat", "cat", "head", "nl", "sed", "tail"];
        let arguments: Object = call.input.to().unwrap_or_default();
        let reads = call.tool.to_lowercase().contains("read") || call.tool == "view";
        let mut read: Vec<String> =
            PATH_KEYS.iter().filter(|_| reads).filter_map(|key| arguments.get(key)).collect();
        let commands = call.script().into_iter().flat_map(Script::commands);
        let operands =
            commands.filter(|it| READERS.contains(&it.name())).flat_map(Command::operands);
        read.extend(operands.filter(|it| Path::new(it).extension().is_some()).map(str::to_owned));
        let mut files = self.changed_by(call);
        files.extend(read.iter().map(|path| self.in_project(call, path)));
        files.retain(|path| !path.starts_with('/'));
        files
    }

    /// A path of a call's from the project's top folder, or whole if it lies outside that.
    pub(super) fn in_project(&self, call: &Call, path: impl AsRef<Path>) -> String {
        let folder =
            self.folder.clone().unwrap_or_default().join(call.workdir().unwrap_or_default());
        let mut whole = PathBuf::new();
        for part in folder.join(path).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if whole.file_name().is_some() => drop(whole.pop()),
                _ => whole.push(part),
            }
        }
        let within = self.root.as_ref().and_then(|root| whole.strip_prefix(root).ok());
        within.unwrap_or(&whole).to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Json, Name};

    #[test]
    fn a_commands_text_shows_what_it_changes() {
        let origin = Origin::new(Name::known("cairn"), Name::known("pi"), "a test")
            .with_root(Some("/srv/edge".into()))
            .with_folder(Some("/srv/edge/web".into()));
        for (command, files) in [
            ("sed -i 's/a/b/' x.js ../y.rs", "web/x.js y.rs"),
            ("sed -i '' -e 's/a/b/' -e 's/c/d/' x.js", "web/x.js"),
            ("perl -pi.bak -e 's/a/b/' /etc/hosts", "/etc/hosts"),
            ("cat > 'a b.md' <<'E'\nx > y\nE", "web/a b.md"),
            ("cat <<E >> /srv/edge/NOTES\nx\nE", "NOTES"),
            ("cd .. && echo x | tee -a log.txt", "log.txt"),
            ("mv a.js b.js; cp c.js d.js; cp e.js lib", "web/a.js web/b.js web/d.js"),
            ("sed -n 1,5p x.js; grep -i a x.js 2>&1 >/dev/null", ""),
            ("make > /tmp/out; echo '>' x; cd $DIR; touch y; echo > $F", ""),
        ] {
            let call = Call::new("Bash", Some(Json::of(&json!({"command": command}))));
            assert_eq!(
                origin.changed_by(&call.answered(String::new(), false)).join(" "),
                files,
                "{command}"
            );
        }
    }
}
