/// Why an agent did not start, or a turn ended with no answer. After any of these the session can
/// go on, or be resumed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The loom says no, a setting is wrong, or an entry can be neither stored nor queued.
    #[error(transparent)]
    Loom(#[from] loom_client::Error),
    /// The provider is away or unwell. Trying again later may work.
    #[error("{0}")]
    ModelAway(String),
    /// The request does not fit the model's window.
    #[error("{0}")]
    TooLong(String),
    /// The provider would refuse any request, as for a wrong key or a spent quota.
    #[error("{0}")]
    Denied(String),
    /// The provider refuses this request. Another might pass.
    #[error("{0}")]
    Rejected(String),
    /// The board says no, or there is no such session.
    #[error("{0}")]
    Refused(String),
    /// A swarm cannot work in its repository.
    #[error("{0}")]
    Git(String),
    /// The budget does not cover another call.
    #[error(
        "${spent:.4} of the budget of ${budget} is spent, and the rest does not cover another call"
    )]
    Budget {
        /// In US dollars.
        spent: f64,
        /// In US dollars.
        budget: f64,
    },
    /// The turn took this many replies, and the model still had no answer.
    #[error("the turn reached its limit of {0} steps")]
    Steps(u32),
    /// The provider ended a reply early, for the reason given.
    #[error("the reply was cut short: {0}")]
    Cut(String),
    /// The session's transcript here is no longer its own.
    #[error(
        "another process has gone on with this session, so this one has stopped. Resume it to take it back"
    )]
    Overtaken,
    /// The caller no longer wanted it.
    #[error("it was interrupted")]
    Stopped,
}

impl Error {
    /// Whether the next task might go better. Any other error would fail them all.
    pub(crate) fn is_about_the_task(&self) -> bool {
        matches!(self, Self::Steps(_) | Self::Cut(_) | Self::TooLong(_))
    }

    pub(crate) fn setting(problem: impl Into<String>) -> Self {
        Self::Loom(loom_client::Error::Setting(problem.into()))
    }
}

impl From<loom_client::board::Error> for Error {
    fn from(error: loom_client::board::Error) -> Self {
        match error {
            loom_client::board::Error::Loom(error) => Self::Loom(error),
            refusal => Self::Refused(refusal.to_string()),
        }
    }
}

/// A value, or by default an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
