//! The other names that a remote has, through ssh's host aliases and git's `insteadOf`.
//!
//! It reads their files, since starting either program would take longer than a whole write.

use std::{
    env, fs,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use loom_schemas::turn::project_of_remote;
use wildmatch::WildMatch;

use super::folders::with_home;
use crate::project::git_settings;

/// How deep ssh itself follows `Include`.
const INCLUDE_DEPTH: usize = 16;

/// Resolves the other names that ssh's and git's settings give to hosts.
#[derive(Debug, Default)]
pub struct Aliases {
    /// Each `HostName`, with the patterns of the `Host` line above it.
    hosts: OnceLock<Vec<(Vec<String>, String)>>,
    git_config: OnceLock<String>,
}

impl Aliases {
    /// The project with its real host, if it names that by an alias.
    pub(super) fn resolve(&self, project: &str) -> Option<String> {
        let (host, path) =
            project.split_once('/').filter(|(host, _)| !host.is_empty() && !host.contains('*'))?;
        let hosts = self.hosts.get_or_init(|| {
            let mut hosts = Vec::new();
            read_hosts(
                Path::new(&with_home("~/.ssh/config")),
                &mut vec!["*".into()],
                INCLUDE_DEPTH,
                &mut hosts,
            );
            hosts
        });
        let fits = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(host);
        let (_, name) = hosts.iter().find(|(patterns, _)| {
            patterns.iter().any(|pattern| fits(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
        })?;
        let name = name.replace("%h", host).to_lowercase();
        // Hosts take ssh on port 443 under these names.
        let name = ["ssh.", "altssh."].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(&name);
        Some(format!("{name}/{path}"))
    }

    /// The project of a remote, under its host's own name.
    pub fn project_of(&self, url: &str, repository_config: &str) -> Option<String> {
        let written = project_of_remote(url)?;
        // A whole name of a host stands, whichever mirror or address it is reached at.
        let is_whole =
            |project: &str| project.split('/').next().is_some_and(|host| host.contains('.'));
        let project = match self.projects_of(url, repository_config).into_iter().next() {
            Some(rewritten) if !is_whole(&written) => rewritten,
            _ => written,
        };
        let real = self.resolve(&project).filter(|real| {
            let [alias, host] = [&project, real].map(|it| it.split('/').next().unwrap_or_default());
            let is_named = host.contains('.') && host.parse::<IpAddr>().is_err();
            let first_part = format!("{}-", host.split('.').next().unwrap_or_default());
            let is_alias =
                !alias.contains('.') || alias.contains(host) || alias.contains(&first_part);
            is_named && is_alias && !url.starts_with("http")
        });
        Some(real.unwrap_or(project))
    }

    /// The project of a remote as it is written, and as git would rewrite it.
    pub(super) fn projects_of(&self, url: &str, repository_config: &str) -> Vec<String> {
        let global = self.git_config.get_or_init(|| {
            let xdg = env::var("XDG_CONFIG_HOME").unwrap_or_else(|_| with_home("~/.config"));
            let files = [with_home("~/.gitconfig"), format!("{xdg}/git/config")];
            files.map(|file| fs::read_to_string(file).unwrap_or_default()).join("\n")
        });
        let rules = [global, repository_config]
            .into_iter()
            .flat_map(|file| git_settings(file, "url", "insteadof"));
        let rewritten =
            rules.filter_map(|(base, alias)| Some(format!("{base}{}", url.strip_prefix(alias)?)));
        rewritten.chain([url.to_owned()]).filter_map(|url| project_of_remote(&url)).collect()
    }
}

fn read_hosts(
    file: &Path,
    patterns: &mut Vec<String>,
    depth: usize,
    hosts: &mut Vec<(Vec<String>, String)>,
) {
    let text = fs::read_to_string(file).unwrap_or_default();
    for line in text.lines() {
        let words = line.split([' ', '\t', '=', '"', '\u{feff}']).filter(|word| !word.is_empty());
        let mut words = words.take_while(|word| !word.starts_with('#')).map(str::to_owned);
        match words.next().unwrap_or_default().to_lowercase().as_str() {
            "host" => *patterns = words.collect(),
            "match" => {
                let named = words.skip_while(|word| !word.to_lowercase().ends_with("host")).nth(1);
                *patterns = named.iter().flat_map(|it| it.split(',')).map(Into::into).collect();
            }
            "hostname" => hosts.extend(words.next().map(|name| (patterns.clone(), name))),
            "include" if depth > 0 => {
                for included in words.flat_map(|word| files_like(&word)) {
                    read_hosts(&included, &mut patterns.clone(), depth - 1, hosts);
                }
            }
            _ => {}
        }
    }
}

fn files_like(pattern: &str) -> Vec<PathBuf> {
    let path = Path::new(&with_home("~/.ssh")).join(with_home(pattern));
    let name = WildMatch::new(&path.file_name().unwrap_or_default().to_string_lossy());
    let files =
        path.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = files
        .filter(|file| name.matches(&file.file_name().to_string_lossy()))
        .map(|file| file.path())
        .collect();
    files.sort();
    files
}
