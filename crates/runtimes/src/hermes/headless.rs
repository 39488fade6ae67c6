//! Tells a run of Hermes that nobody is at.

use crate::parent;

/// Whether programs, and not people, write to a platform.
pub(super) fn is_for_programs(platform: Option<&str>) -> bool {
    platform.is_some_and(|name| name == "api_server" || name.ends_with("webhook"))
}

/// Whether the Hermes that runs this hook was given its task on its command line. Nothing else shows that.
pub(super) fn has_query() -> bool {
    let mut words = parent::command_line().into_iter().skip_while(|word| !word.contains("hermes"));
    words.any(|word| parent::is_option(&word, &["-q", "--query"]))
}
