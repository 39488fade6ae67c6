//! How one command is joined to those around it: its input, its output and its exit status.

use tree_sitter::Node;

use crate::{Call, unquoted};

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
    errexit: bool,
    pipefail: bool,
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

    pub(crate) fn of(command: Node<'_>, text: &str, options: Options) -> Self {
        let source = |node: Node| text.get(node.byte_range()).unwrap_or_default();
        let before = text.get(..command.start_byte()).unwrap_or_default();
        let before = before.trim_end_matches(|c: char| c.is_whitespace() || c == '\\');
        let mut redirects = redirects_of(command);
        // What follows `<<END` on its line is a part of that redirection.
        for redirect in redirects.clone() {
            redirects.extend(redirect.children_by_field_name("redirect", &mut redirect.walk()));
        }
        let writing = redirects.into_iter().filter(|it| {
            it.kind() == "file_redirect" && source(*it).contains('>') && !source(*it).contains(">&")
        });
        let targets = writing.filter_map(|node| node.child_by_field_name("destination"));
        Self {
            is_fed: before.ends_with("|&") || (before.ends_with('|') && !before.ends_with("||")),
            decides_status: decides_status(command, options),
            outputs: targets.map(|node| unquoted(source(node))).collect(),
        }
    }

    /// Adjusts it for a command in a script that another call runs.
    pub(crate) fn within(mut self, outer: &Self) -> Self {
        self.decides_status &= outer.decides_status;
        self.outputs.extend_from_slice(&outer.outputs);
        self
    }
}

fn decides_status(command: Node<'_>, options: Options) -> bool {
    // The grammar reads `a && b 2>&1 | c` as if all of `a && b` went into the pipe.
    let (mut node, mut precedes_and) = (command, false);
    while let Some(parent) = node.parent() {
        let mut later = std::iter::successors(node.next_sibling(), Node::next_sibling);
        let has = |operator| parent.children(&mut parent.walk()).any(|it| it.kind() == operator);
        let is_detached = node.next_sibling().is_some_and(|node| node.kind() == "&");
        let is_last = !later.any(|node| node.is_named() && node.kind() != "comment");
        let counts = match parent.kind() {
            "redirected_statement" | "heredoc_redirect" => true,
            "pipeline" => is_last || precedes_and || options.pipefail,
            "list" => {
                precedes_and |= !is_last;
                has("&&")
            }
            "program" | "subshell" | "compound_statement" => {
                // `set -e` spares every command of an `&&` list, since only its last could end the script.
                let ends_all = options.errexit && node.kind() != "list";
                precedes_and = false;
                (is_last || ends_all) && !is_detached
            }
            _ => false,
        };
        if !counts {
            return false;
        }
        node = parent;
    }
    true
}

pub(crate) fn is_substituted(command: Node<'_>) -> bool {
    std::iter::successors(command.parent(), Node::parent)
        .any(|node| matches!(node.kind(), "command_substitution" | "process_substitution"))
}

/// The grammar hangs a command's redirections on the whole pipeline or list that it ends.
pub(crate) fn redirects_of(command: Node<'_>) -> Vec<Node<'_>> {
    let mut last = command;
    while let Some(parent) = last.parent() {
        match parent.kind() {
            "redirected_statement" => {
                return parent.children_by_field_name("redirect", &mut parent.walk()).collect();
            }
            "pipeline" | "list" | "negated_command" if last.next_named_sibling().is_none() => {
                last = parent;
            }
            _ => break,
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use crate::Script;

    #[test]
    fn only_some_failures_reach_the_exit_status() {
        for (text, deciding) in [
            ("a && b", "a b"),
            ("a; b", "b"),
            ("a 2>&1 | b", "b"),
            ("a && b 2>&1 | c", "a c"),
            ("(a && b) 2>&1 | c", "c"),
            ("a || b", ""),
            ("a && b || c", ""),
            ("a &", ""),
            ("if a; then b; fi", ""),
            ("timeout 5 a # why", "a"),
            ("set -o pipefail; a | b", "a b"),
            ("set -e\na\nb && c\nd", "a d"),
            ("sh -c 'a' | b", "b"),
        ] {
            let script = Script::parse(text);
            let names =
                script.commands().filter(|call| call.wiring.decides_status).map(crate::Call::name);
            assert_eq!(names.collect::<Vec<_>>().join(" "), deciding, "{text}");
        }
    }
}
