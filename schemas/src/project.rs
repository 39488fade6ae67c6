//! Patterns for projects and folders, as lists of what is ignored or shared have them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{Hash, turn::project_of_remote};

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

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a project or a path is listed, or lies within one that is.
    pub fn covers(&self, name: &str) -> bool {
        !self.is_empty() && any_around(name, |name| self.0.iter().any(|it| it.matches(name)))
    }

    /// The same patterns for others to apply, who are not to read them.
    pub fn hashed(&self) -> Vec<HashedPattern> {
        let part = |part: &str| (part.len(), Hash::of(&[part.as_bytes()]));
        self.0
            .iter()
            .map(|it| HashedPattern(it.to_string().split('*').map(part).collect()))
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
            name.get(at..at.saturating_add(*length)).is_some_and(|it| Hash::of(&[it]) == *hash)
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

    proptest::proptest! {
        #[test]
        fn a_hashed_pattern_covers_what_the_pattern_does(pattern in "[aB/*]{0,5}[ab*]", name in "[Ab/]{0,8}") {
            let patterns = ProjectPatterns::new([pattern]);
            proptest::prop_assert_eq!(patterns.hashed()[0].covers(&name), patterns.covers(&name));
        }
    }
}
