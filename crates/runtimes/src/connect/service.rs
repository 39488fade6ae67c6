//! Runs the server as a service of the user's.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{
    Error, Result,
    launch::{Launch, on_path},
    plan,
    plan::Plan,
};

const LABEL: &str = "loom.server";

/// What starts a user's services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    /// systemd, on Linux.
    Systemd,
    /// launchd, on macOS.
    Launchd,
}

/// The server's service.
#[derive(Debug)]
pub struct Service {
    /// What runs it.
    pub manager: Manager,
    /// The file that describes it.
    pub path: PathBuf,
    text: String,
}

impl Service {
    /// `None` where this user has no service manager, as in most containers.
    pub fn new(launch: &Launch, loom_home: &Path) -> Option<Self> {
        let (home, words) = (env::home_dir()?, launch.words(&["serve"]));
        if on_path("launchctl").is_some() {
            let path = home.join(format!("Library/LaunchAgents/{LABEL}.plist"));
            let text = property_list(&words, &loom_home.join("server.log"));
            return Some(Self { manager: Manager::Launchd, path, text });
        }
        run(&["systemctl", "--user", "show-environment"]).ok()?;
        let config = env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
        let config = config.map_or_else(|| home.join(".config"), PathBuf::from);
        let path = config.join("systemd/user/loom.service");
        Some(Self { manager: Manager::Systemd, path, text: unit(&words) })
    }

    /// Writes the file, unless the user has one already, and starts the service now and at each login.
    pub fn install(&self) -> Result<()> {
        if plan::read(&self.path)?.is_none() {
            let mut plan = Plan::default();
            plan.add(self.path.clone(), [None, Some(self.text.clone())], Vec::new());
            plan.apply()?;
        }
        let started = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "daemon-reload"])
                .and_then(|()| run(&["systemctl", "--user", "enable", "--now", "loom.service"])),
            Manager::Launchd => run(&["launchctl", "load", "-w", &self.path.to_string_lossy()]),
        };
        started.map_err(|problem| Error::file(&self.path, problem))
    }

    /// Whether its file is there.
    pub fn is_installed(&self) -> bool {
        self.path.exists()
    }

    /// Stops the server, and starts whatever program its file now names.
    pub fn restart(&self) -> Result<()> {
        let target = format!("gui/{}/{LABEL}", rustix::process::getuid().as_raw());
        let restarted = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "daemon-reload"])
                .and_then(|()| run(&["systemctl", "--user", "restart", "loom.service"])),
            Manager::Launchd => run(&["launchctl", "kickstart", "-k", &target]),
        };
        restarted.map_err(|problem| Error::file(&self.path, problem))
    }

    /// Stops the service, and deletes its file.
    pub fn uninstall(&self) -> Result<()> {
        let stopped = match self.manager {
            Manager::Systemd => run(&["systemctl", "--user", "disable", "--now", "loom.service"]),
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

fn unit(words: &[String]) -> String {
    let quoted =
        |word: &String| serde_json::json!(word).to_string().replace('%', "%%").replace('$', "$$");
    format!(
        "[Unit]\nDescription=Loom, the shared memory of a fleet of AI agents\n\n\
         [Service]\nExecStart={}\nRestart=on-failure\nRestartSec=5\n\n\
         [Install]\nWantedBy=default.target\n",
        words.iter().map(quoted).collect::<Vec<_>>().join(" ")
    )
}

fn property_list(words: &[String], log: &Path) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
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
