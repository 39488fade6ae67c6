//! Finds a script's commands, and how they are joined, in its syntax tree.

use tree_sitter::{Node, Parser};

use crate::{Call, SHELLS, Script, Wiring, wiring::Options};

impl Script {
    pub(crate) fn add_text(&mut self, text: &str, outer: &Wiring, depth: usize) {
        if depth == 0 {
            self.is_obscure = true;
            return;
        }
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = language.ok().and_then(|()| parser.parse(text, None)) else {
            self.is_obscure = true;
            return;
        };
        self.is_obscure |= tree.root_node().has_error();
        let source = |node: Node| text.get(node.byte_range()).unwrap_or_default();
        let word = |node: Node| unquoted(source(node));
        let mut waiting = vec![tree.root_node()];
        while let Some(node) = waiting.pop() {
            let mut cursor = node.walk();
            match (node.kind(), node.child_by_field_name("name")) {
                ("command", Some(name)) => {
                    let redirects = redirects_of(node);
                    let mut words: Vec<_> =
                        node.children_by_field_name("argument", &mut cursor).collect();
                    // The grammar takes the words after a redirection for more of its targets.
                    for redirect in &redirects {
                        let targets = redirect.children_by_field_name("destination", &mut cursor);
                        words.extend(targets.skip(1));
                    }
                    let program = word(name);
                    let is_function = self.functions.contains(&program);
                    let arguments = words.into_iter().map(word).collect();
                    let wiring = Wiring::of(node, text, self.options).within(outer);
                    let is_auxiliary = is_substituted(node);
                    let call = Call { program, arguments, is_function, wiring, is_auxiliary };
                    if SHELLS.contains(&call.name()) && call.operands().next().is_none() {
                        for redirect in redirects {
                            let mut parts = redirect.named_children(&mut cursor);
                            if let Some(body) = parts.find(|part| part.kind() == "heredoc_body") {
                                self.add_text(source(body), &call.wiring, depth.saturating_sub(1));
                            }
                        }
                    }
                    self.add_call(call, depth);
                }
                ("function_definition", Some(name)) => {
                    let (name, body) = (word(name), source(node).replace(char::is_whitespace, ""));
                    self.has_fork_bomb |= body.contains(&format!("{{{name}|{name}&"));
                    self.functions.push(name);
                }
                ("file_redirect", _) if source(node).contains('>') => {
                    self.outputs.extend(node.child_by_field_name("destination").map(word));
                }
                _ => {}
            }
            let children: Vec<_> = node.named_children(&mut cursor).collect();
            waiting.extend(children.into_iter().rev());
        }
    }
}

impl Wiring {
    fn of(command: Node<'_>, text: &str, options: Options) -> Self {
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
    fn within(mut self, outer: &Self) -> Self {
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

fn is_substituted(command: Node<'_>) -> bool {
    std::iter::successors(command.parent(), Node::parent)
        .any(|node| matches!(node.kind(), "command_substitution" | "process_substitution"))
}

/// The grammar hangs a command's redirections on the whole pipeline or list that it ends.
fn redirects_of(command: Node<'_>) -> Vec<Node<'_>> {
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

fn unquoted(word: &str) -> String {
    shlex::split(word).map_or_else(|| word.to_owned(), |parts| parts.join(" "))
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
