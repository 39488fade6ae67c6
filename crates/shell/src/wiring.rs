//! How one command is joined to those around it: its input, its output and its exit status.

use crate::Call;

/// How a call is joined to the rest of its script.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wiring {
    /// Whether it reads the output of the call before it, through a pipe.
    pub is_fed: bool,
    /// Whether the script can exit with 0 only if this call ran and did so too.
    pub decides_status: bool,
    /// The files that its output or its errors are redirected to.
    pub outputs: Vec<String>,
}

/// The shell's options that make more failures count.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) errexit: bool,
    pub(crate) pipefail: bool,
}

impl Options {
    /// Takes in a call of `set`, or of a shell.
    pub(crate) fn note(&mut self, call: &Call) {
        if call.arguments.iter().any(|word| word.starts_with('+')) {
            *self = Self::default();
        } else {
            self.errexit |= call.has("e", "") || call.operands().any(|it| it == "errexit");
            self.pipefail |= call.operands().any(|operand| operand == "pipefail");
        }
    }
}

impl Wiring {
    pub(crate) fn alone() -> Self {
        Self { decides_status: true, ..Self::default() }
    }
}
