//! Runs the server, or the runner of scheduled jobs, as a service of the user's.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{
    Error, Result,
    launch::{Launch, is_loom, on_path},
    plan,
    plan::Plan,
};

/// What a service runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// That of its label under launchd, and of its log.
    name: &'static str,
    unit: &'static str,
    description: &'static str,
    command: &'static [&'static str],
}

impl Role {
    /// `loom serve`.
    pub const SERVER: Self = Self {
        name: "server",
        unit: "loom.service",
        description: "Loom, the shared memory of a fleet of AI agents",
        command: &["serve"],
    };
    /// `loom schedule run`.
    pub const RUNNER: Self = Self {
        name: "runner",
        unit: "loom-runner.service",
        description: "Loom's runner of scheduled jobs",
        command: &["schedule", "run"],
    };
}

/// What starts a user's services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    /// systemd, on Linux.
    Systemd,
    /// launchd, on macOS.
    Launchd,
}

/// One service.
#[derive(Debug)]
pub struct Service {
    /// What runs it.
    pub manager: Manager,
    /// The file that describes it.
    pub path: PathBuf,
    role: Role,
    text: String,
}

impl Service {
    /// `None` where this user has no service manager, as in most containers.
    pub fn new(role: Role, launch: &Launch, loom_home: &Path) -> Option<Self> {
        let (home, words) = (env::home_dir()?, launch.words(role.command));
        let label = format!("loom.{}", role.name);
        if on_path("launchctl").is_some() {
            let path = home.join(format!("Library/LaunchAgents/{label}.plist"));
            let text = property_list(&label, &words, &loom_home.join(format!("{}.log", role.name)));
            return Some(Self { manager: Manager::Launchd, path, role, text });
        }
        run(&["systemctl", "--user", "show-environment"]).ok()?;
        let config = env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
        let config = config.map_or_else(|| home.join(".config"), PathBuf::from);
        let path = config.join("systemd/user").join(role.unit);
        Some(Self { manager: Manager::Systemd, path, role, text: unit(role.description, &words) })
    }

    /// Writes the file, and starts the service now and at each login.
    pub fn install(&self) -> Result<()> {
        self.write()?;
        let started = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "daemon-reload"])
                .and_then(|()| run(&["systemctl", "--user", "enable", "--now", self.role.unit])),
            Manager::Launchd => run(&["launchctl", "load", "-w", &self.path.to_string_lossy()]),
        };
        started.map_err(|problem| Error::file(&self.path, problem))
    }

    /// Whether its file is there.
    pub fn is_installed(&self) -> bool {
        self.path.exists()
    }

    /// Whether its file, if there is one, names the same home as this launch.
    pub fn is_of_this_home(&self) -> Result<bool> {
        let home = |text: &str| self.words_in(text).skip_while(|it| it != "--home").nth(1);
        Ok(plan::read(&self.path)?.is_none_or(|text| home(&text) == home(&self.text)))
    }

    /// A file that is there may have the user's edits, so only the path of a `loom` in it is changed.
    fn write(&self) -> Result<()> {
        let before = plan::read(&self.path)?;
        let program = |text: &str| self.words_in(text).next().filter(|it| is_loom(it));
        let after = before.as_ref().map_or_else(
            || self.text.clone(),
            |text| match (program(text), program(&self.text)) {
                (Some(old), Some(new)) => text.replacen(&old, &new, 1),
                _ => text.clone(),
            },
        );
        let mut plan = Plan::default();
        plan.add(self.path.clone(), [before, Some(after)], Vec::new());
        plan.apply()
    }

    /// The words of the command in a file that Loom has written, still escaped.
    fn words_in<'a>(&self, text: &'a str) -> impl Iterator<Item = String> + use<'a> {
        let (start, between, end) = match self.manager {
            Manager::Systemd => ("\nExecStart=\"", "\" \"", "\"\n"),
            Manager::Launchd => ("<array><string>", "</string><string>", "</string></array>"),
        };
        let command = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
        command.into_iter().flat_map(move |(words, _)| words.split(between)).map(Into::into)
    }

    /// Stops the service, and starts this program in its place.
    pub fn restart(&self) -> Result<()> {
        self.write()?;
        let file = self.path.to_string_lossy();
        let restarted = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "daemon-reload"])
                .and_then(|()| run(&["systemctl", "--user", "restart", self.role.unit])),
            Manager::Launchd => run(&["launchctl", "unload", &file])
                .and_then(|()| run(&["launchctl", "load", "-w", &file])),
        };
        restarted.map_err(|problem| Error::file(&self.path, problem))
    }

    /// Stops the service, and deletes its file.
    pub fn uninstall(&self) -> Result<()> {
        let stopped = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "disable", "--now", self.role.unit]),
            Manager::Launchd => run(&["launchctl", "unload", &self.path.to_string_lossy()]),
        };
        stopped.map_err(|problem| Error::file(&self.path, problem))?;
        plan::remove(&self.path).map_err(|error| Error::file(&self.path, error))
    }
}

fn run(words: &[&str]) -> Result<(), String> {
    let failed = |why: &dyn std::fmt::Display| format!("`{}` failed: {why}", words.join(" "));
    let output = Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).output();
    match output.map_err(|error| failed(&error))? {
        output if output.status.success() => Ok(()),
        output => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn unit(description: &str, words: &[String]) -> String {
    let quoted =
        |word: &String| serde_json::json!(word).to_string().replace('%', "%%").replace('$', "$$");
    format!(
        "[Unit]\nDescription={description}\n\n\
         [Service]\nExecStart={}\nRestart=on-failure\nRestartSec=5\n\n\
         [Install]\nWantedBy=default.target\n",
        words.iter().map(quoted).collect::<Vec<_>>().join(" ")
    )
}

fn property_list(label: &str, words: &[String], log: &Path) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key><array>{}</array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardErrorPath</key>{}
</dict>
</plist>
"#,
        words.iter().map(|word| string(word)).collect::<String>(),
        string(&log.to_string_lossy())
    )
}
