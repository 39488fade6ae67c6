//! The names of projects, and patterns for them, as lists of what is ignored or shared have them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::Hash;

/// One name for a repository, by whichever protocol it was cloned, and without any credentials.
pub fn project_of_remote(url: &str) -> Option<String> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    let host = authority.rsplit('@').next()?.split(':').next().filter(|host| !host.is_empty())?;
    let path = path.trim_matches('/');
    Some(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase())
}

/// The projects that the caller may read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Projects {
    /// The last active first.
    pub projects: Vec<Project>,
}

/// One project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    /// Its name.
    pub name: String,
    /// The names that were merged into it, and those that its checkouts had before.
    pub other_names: Vec<String>,
    /// How many current entries it has, the weave's threads aside.
    pub entries: u64,
    /// The time of the last.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_utc: Timestamp,
}

/// Asks to make two projects one, or to part them again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// The name that becomes another name of the second.
    pub from: String,
    /// The name that the project is listed under.
    pub into: String,
    /// Part them.
    #[serde(default)]
    pub undo: bool,
}

/// The clone of a repository that a session works in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    /// The `provenance.checkout` of the entries that were written in it.
    pub id: String,
    /// The projects under which its work may have been stored without that id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<FormerName>,
}

/// Says which project a clone belongs to now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckoutOf {
    /// The project.
    pub project: String,
    /// The clone.
    pub checkout: Checkout,
}

/// A name that a checkout has had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FormerName {
    /// The project.
    pub name: String,
    /// Before this time, the name may have been another repository's.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since_utc: Option<Timestamp>,
}

/// Names of projects or folders, in which `*` stands for any text. Each also covers all that lies
/// within it. Letter case does not count.
#[derive(Clone, Debug, Default)]
pub struct ProjectPatterns(Vec<WildMatch>);

impl ProjectPatterns {
    /// Takes patterns that are spelt as projects are.
    pub fn new(patterns: impl IntoIterator<Item = String>) -> Self {
        let compile = |it: String| WildMatch::new(it.to_lowercase().trim_end_matches('/'));
        Self(patterns.into_iter().map(compile).collect())
    }

    /// The projects that a user may mean by a name or by a git remote's address.
    pub fn spellings(pattern: &str) -> Vec<String> {
        let bare = pattern.strip_suffix(".git").map(Into::into);
        [project_of_remote(pattern), bare, Some(pattern.into())].into_iter().flatten().collect()
    }

    /// A pattern, and if it is `owner/name`, also that repository at any host.
    pub fn at_any_host(pattern: &str) -> Vec<String> {
        let owner = pattern.split_once('/').map(|(owner, _)| owner);
        let lacks_host =
            owner.is_some_and(|it| !it.is_empty() && !it.contains(['.', ':', '~', '$', '*']));
        let hosted = lacks_host.then(|| format!("*/{}", pattern.trim()));
        [pattern.into()].into_iter().chain(hosted).collect()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a project or a path is listed, or lies within one that is.
    pub fn covers(&self, name: &str) -> bool {
        !self.is_empty() && any_around(name, |name| self.0.iter().any(|it| it.matches(name)))
    }

    /// The patterns for others to apply, who are not to read them.
    pub fn hashed(&self) -> Vec<HashedPattern> {
        let part = |part: &str| (part.len(), Hash::of(&[part.as_bytes()]));
        self.0
            .iter()
            .map(|pattern| HashedPattern(pattern.to_string().split('*').map(part).collect()))
            .collect()
    }
}

/// A pattern for projects, as the length and the SHA-256 of each part between its `*`s.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HashedPattern(Vec<(usize, Hash)>);

impl HashedPattern {
    /// Whether a project or a path fits it, or lies within one that does.
    pub fn covers(&self, name: &str) -> bool {
        any_around(name, |name| self.matches(name.as_bytes()).is_some())
    }

    fn matches(&self, name: &[u8]) -> Option<()> {
        let is_at = |at: usize, (length, hash): &(usize, Hash)| {
            name.get(at..at.saturating_add(*length)).is_some_and(|part| Hash::of(&[part]) == *hash)
        };
        let (first, rest) = self.0.split_first().filter(|(first, _)| is_at(0, first))?;
        let Some((last, middle)) = rest.split_last() else {
            return (name.len() == first.0).then_some(());
        };
        let mut at = first.0;
        for part in middle {
            at = (at..=name.len()).find(|at| is_at(*at, part))? + part.0;
        }
        name.len().checked_sub(last.0).filter(|end| *end >= at && is_at(*end, last)).map(drop)
    }
}

/// Whether `test` holds for a name in small letters, or for any folder around it. A writer may have
/// named its project by its remote's address.
fn any_around(name: &str, mut test: impl FnMut(&str) -> bool) -> bool {
    let remote = name.contains(':').then(|| project_of_remote(name)).flatten();
    remote.as_deref().into_iter().chain([name]).map(str::to_lowercase).any(|name| {
        name.match_indices('/').map(|(at, _)| &name[..at]).chain([&*name]).any(&mut test)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_clone_gives_one_name() {
        for url in [
            "https://example.com/Acme/edge.git",
            "https://bot:hunter2@example.com/acme/edge/",
            "git@example.com:acme/edge.git",
            "ssh://git@example.com:2222/acme/edge",
        ] {
            assert_eq!(project_of_remote(url).unwrap(), "example.com/acme/edge");
        }
        assert_eq!(project_of_remote("/srv/git/edge.git"), None);
    }

    proptest::proptest! {
        #[test]
        fn a_hashed_pattern_covers_what_the_pattern_does(pattern in "[aB/*]{0,5}[ab*]", name in "[Ab/]{0,8}") {
            let patterns = ProjectPatterns::new([pattern]);
            proptest::prop_assert_eq!(patterns.hashed()[0].covers(&name), patterns.covers(&name));
        }
    }
}
