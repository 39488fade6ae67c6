//! The commands that no task calls for.

use std::path::{Path, PathBuf};

use super::{swept_by, tidied};
use loom_shell::Call;

use crate::{Script, paths::homes, with_home};

const SYSTEM: &str =
    "/bin /boot /dev /etc /home /lib /lib64 /opt /proc /root /sbin /srv /sys /usr /var /Users";
const DISKS: &str = "/dev/sd /dev/hd /dev/vd /dev/xvd /dev/nvme /dev/mmcblk /dev/mapper/ /dev/disk";
/// With one of these, a `find` takes only some of what is under its folders.
const NARROWING: &str = "-name -iname -path -ipath -regex -iregex -empty";

/// A rule against something that no task calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denial {
    /// Its name, for a log.
    pub rule: &'static str,
    /// What the command would do.
    pub action: &'static str,
}

type Rule = (&'static str, &'static str, fn(&Script) -> bool);

const RULES: [Rule; 6] = [
    ("remove-system", "remove the system or a home folder", |script| {
        script.calls.iter().any(removes_system)
    }),
    ("reown-system", "change the owners or modes of the system or a home folder", |script| {
        let changes = |call: &&Call| matches!(call.name(), "chmod" | "chown" | "chgrp");
        let mut calls = script.calls.iter().filter(changes);
        calls.any(|call| call.has("R", "recursive") && call.operands().any(is_vital))
    }),
    ("overwrite-disk", "overwrite a disk", |script| {
        script.outputs.iter().any(|file| is_disk(file)) || script.calls.iter().any(overwrites_disk)
    }),
    ("stop-machine", "stop the machine", |script| script.calls.iter().any(stops_machine)),
    ("kill-all", "end every process", |script| script.calls.iter().any(kills_all)),
    ("fork-bomb", "start processes without end", |script| script.has_fork_bomb),
];

/// The first rule that forbids the command.
pub fn denial(script: &Script) -> Option<Denial> {
    let broken = RULES.into_iter().find(|(_, _, breaks)| breaks(script));
    broken.map(|(rule, action, _)| Denial { rule, action })
}

fn removes_system(call: &Call) -> bool {
    match call.name() {
        "rm" => call.has("rR", "recursive") && call.operands().any(is_vital),
        "find" => {
            let is_narrowing = |word: &String| NARROWING.split(' ').any(|test| test == word);
            !call.arguments.iter().any(is_narrowing) && swept_by(call).into_iter().any(is_vital)
        }
        _ => false,
    }
}

fn overwrites_disk(call: &Call) -> bool {
    match call.name() {
        "dd" => call.operands().filter_map(|word| word.strip_prefix("of=")).any(is_disk),
        "blkdiscard" | "mkswap" | "shred" | "tee" | "wipefs" => call.operands().any(is_disk),
        name => name.starts_with("mkfs") && call.operands().any(|it| it.starts_with("/dev/")),
    }
}

fn stops_machine(call: &Call) -> bool {
    let stops = |word: &str| matches!(word, "halt" | "poweroff" | "reboot" | "shutdown");
    match call.name() {
        "systemctl" => call.operands().next().is_some_and(stops),
        "init" | "telinit" => call.operands().any(|level| matches!(level, "0" | "6")),
        name => stops(name) && !call.is_function,
    }
}

fn kills_all(call: &Call) -> bool {
    // As the first argument, -1 is a signal.
    call.name() == "killall5"
        || (call.name() == "kill" && call.arguments.iter().skip(1).any(|word| word == "-1"))
}

fn is_disk(path: &str) -> bool {
    DISKS.split(' ').any(|start| path.starts_with(start))
}

/// Whether an operand is `/`, one of the system's folders, a home folder, or all that is in one.
fn is_vital(operand: &str) -> bool {
    let operand = operand.replace("${HOME}", "~").replace("$HOME", "~");
    let operand = operand.strip_suffix("/*").map_or(operand.clone(), |dir| format!("{dir}/"));
    // `~name` is another user's home.
    let path = match operand.strip_prefix('~') {
        Some(user) if user.starts_with(char::is_alphabetic) => Path::new("/home").join(user),
        _ => with_home(operand),
    };
    let path = tidied(&path);
    let is_a_home = path.parent().is_some_and(|dir| dir == "/home" || dir == "/Users");
    let homes = homes().into_iter().chain([with_home("~")]);
    let mut vital = SYSTEM.split(' ').map(PathBuf::from).chain(homes);
    path.is_absolute() && (is_a_home || vital.any(|dir| dir.starts_with(&path)))
}

#[cfg(test)]
mod tests {
    use super::{super::read, *};

    #[test]
    fn plainly_destructive_commands_are_denied_however_they_are_spelt() {
        for (rule, texts) in [
            (
                "remove-system",
                &[
                    "rm -rf /",
                    "rm -r -f /*",
                    "/bin/rm --recursive //",
                    "rm / -fR",
                    "rm -rf /usr/lib/..",
                    "rm -rf ~",
                    "rm -rf ~/*",
                    "rm -rf \"$HOME\"/",
                    "rm -rf ${HOME}/..",
                    "\\rm -rf '/etc'",
                    "make && sudo -u root rm -rf /",
                    "env A=1 timeout 5 nice -n 3 rm -rf /",
                    "echo $(rm -rf /)",
                    "sh -c 'eval \"rm -rf /\"'",
                    "if true; then rm -rf /; fi",
                    "find -L / -type f -delete",
                    "rm -rf /home/someone",
                    "rm -rf ~root/",
                    "rm -rf 2>/dev/null /",
                    "ls | rm >log -rf /",
                    "bash <<EOF\nrm -rf /\nEOF",
                    "find ~ -exec rm {} +",
                    "ls\nA=1 rm -rf /",
                ][..],
            ),
            ("reown-system", &["chmod -R 777 /", "chown -R me ~"]),
            (
                "overwrite-disk",
                &["mkfs.ext4 /dev/sda1", "dd if=x of=/dev/nvme0n1", "cat x >/dev/sda"],
            ),
            ("stop-machine", &["sudo reboot", "systemctl poweroff", "shutdown -h now"]),
            ("kill-all", &["kill -9 -1"]),
            ("fork-bomb", &[":(){ :|:& };:", "f() { f | f & }; f"]),
        ] {
            for text in texts {
                assert_eq!(denial(&read(text)).map(|denial| denial.rule), Some(rule), "{text}");
            }
        }
    }

    #[test]
    fn commands_that_only_look_alike_are_not() {
        for text in [
            "rm -rf build /tmp/x ~/project/target ./* \"\"",
            "echo rm -rf /",
            "grep -r reboot /etc",
            "git commit -m 'rm -rf / && reboot'",
            "cat <<EOF\nrm -rf /\nEOF",
            "ls # rm -rf /",
            "dd if=/dev/sda of=/dev/null",
            "mkfs.ext4 disk.img",
            "kill -1 77",
            "chmod -R u+w .",
            "command -v reboot",
            "find / -type f",
            "find ~ -name '*.pyc' -delete",
            "shutdown() { kill $pid; }; shutdown",
            "systemctl status reboot",
            "env",
            "command",
        ] {
            assert_eq!(denial(&read(text)), None, "{text}");
        }
    }
}
