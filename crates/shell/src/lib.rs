//! What a command line says that it will run, as far as its text tells.

#[cfg(not(target_family = "wasm"))]
mod syntax;
mod wiring;

use std::ffi::OsString;

use wildmatch::WildMatch;

use crate::wiring::Options;
pub use crate::wiring::Wiring;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "ash"];
/// Programs that run the rest of their arguments, each with those of its options that take a value.
const WRAPPERS: [(&str, &str); 13] = [
    ("builtin", ""),
    ("busybox", ""),
    ("command", ""),
    ("doas", "-u"),
    ("env", "-u -C --unset --chdir"),
    ("exec", "-a"),
    ("nice", "-n"),
    ("nohup", ""),
    ("setsid", ""),
    ("sudo", "-u -g -C -D -h -p --user --group"),
    ("time", "-f -o"),
    ("timeout", "-k -s --signal --kill-after"),
    ("xargs", "-a -d -E -I -L -n -P -s"),
];
/// Scripts within scripts, and wrappers around wrappers.
const DEPTH: usize = 16;

/// One program with its arguments, unquoted. Variables and patterns stand as they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// The first word.
    pub program: String,
    /// The others.
    pub arguments: Vec<String>,
    /// Whether it names a function that the script has defined.
    pub is_function: bool,
    /// How it is joined to the rest of the script.
    pub wiring: Wiring,
    /// Whether it only runs another call, as `sudo` does, or gives another its arguments, as in `$(date)`.
    is_auxiliary: bool,
}

impl Call {
    fn of(words: impl IntoIterator<Item = String>, wiring: Wiring) -> Option<Self> {
        let mut words = words.into_iter();
        Some(Self { program: words.next()?, arguments: words.collect(), wiring, ..Self::default() })
    }

    /// The program without its folder.
    pub fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it is a command such as `git push`: that program, with those words among its arguments
    /// in that order. A word may have `*` and `?` in it.
    pub fn is(&self, command: &str) -> bool {
        let (mut patterns, mut arguments) =
            (command.split_whitespace().map(WildMatch::new), self.arguments.iter());
        patterns.next().is_some_and(|it| it.matches(self.name()) || it.matches(&self.program))
            && patterns.all(|word| arguments.any(|argument| word.matches(argument)))
    }

    /// Whether it has a short option, alone or in a bunch, or a long one.
    pub fn has(&self, shorts: &str, long: &str) -> bool {
        self.arguments.iter().take_while(|word| *word != "--").any(|word| {
            match (word.strip_prefix("--"), word.strip_prefix('-')) {
                (Some(name), _) => name == long,
                (None, Some(bunch)) => bunch.contains(|letter| shorts.contains(letter)),
                (None, None) => false,
            }
        })
    }

    /// Its arguments that are no options.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-'))
    }

    /// The call that follows its options, of which those in `valued` take a value.
    pub fn after_options(&self, valued: &str) -> Option<Self> {
        let mut words = self.arguments.iter();
        loop {
            let word = words.next()?;
            let is_setting = word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit());
            if valued.split(' ').any(|option| option == word) {
                words.next();
            } else if !(word.starts_with('-') || is_setting) {
                return Self::of([word].into_iter().chain(words).cloned(), self.wiring.clone());
            }
        }
    }
}

/// A command, seen through shells and wrappers such as `sudo` and `xargs`.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// In the order in which they are written, each before any wrapper around it.
    pub calls: Vec<Call>,
    /// The files that its output is redirected to.
    pub outputs: Vec<String>,
    #[cfg(not(target_family = "wasm"))]
    functions: Vec<String>,
    options: Options,
    /// Whether it defines a function that starts itself twice.
    pub has_fork_bomb: bool,
    /// Whether some of it could not be read.
    pub is_obscure: bool,
}

impl Script {
    /// Reads a program and its arguments.
    pub fn of(command: &[OsString]) -> Self {
        let mut script = Self::default();
        let words = command.iter().map(|word| word.to_string_lossy().into());
        if let Some(call) = Call::of(words, Wiring::alone()) {
            script.add_call(call, DEPTH);
        }
        script
    }

    /// Reads a shell's command line.
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        script.add_text(text, &Wiring::alone(), DEPTH);
        script
    }

    /// The calls that do its work, without wrappers and substitutions.
    pub fn commands(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| !call.is_auxiliary)
    }

    /// The names of the programs that it runs.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter(|call| !call.is_function).map(Call::name)
    }

    /// Whether one of its calls [is](Call::is) this command.
    pub fn runs(&self, command: &str) -> bool {
        self.calls.iter().any(|call| call.is(command))
    }

    fn add_call(&mut self, mut call: Call, depth: usize) {
        let Some(depth) = depth.checked_sub(1) else {
            self.is_obscure = true;
            return;
        };
        let name = call.name();
        if name == "set" || SHELLS.contains(&name) {
            self.options.note(&call);
        }
        if name == "eval" {
            return self.add_text(&call.arguments.join(" "), &call.wiring, depth);
        }
        if SHELLS.contains(&name)
            && call.has("c", "")
            && let Some(text) = script_of(&call)
        {
            return self.add_text(text, &call.wiring, depth);
        }
        if let Some((_, valued)) = WRAPPERS.iter().find(|(wrapper, _)| *wrapper == name) {
            // `command -v` only looks a name up.
            let inner = call.after_options(valued);
            if let Some(inner) = inner.filter(|_| !(name == "command" && call.arguments[0] == "-v"))
            {
                self.add_call(Call { is_auxiliary: call.is_auxiliary, ..inner }, depth);
                call.is_auxiliary = true;
            }
        } else if name == "find" {
            let is_exec = |word: &String| matches!(word.as_str(), "-exec" | "-execdir" | "-ok");
            for part in call.arguments.split(is_exec).skip(1) {
                let words = part.iter().take_while(|word| *word != ";" && *word != "+");
                if let Some(inner) = Call::of(words.cloned(), Wiring::default()) {
                    self.add_call(inner, depth);
                }
            }
        }
        self.calls.push(call);
    }

    /// The grammar is written in C, and is left out of the WebAssembly module.
    #[cfg(target_family = "wasm")]
    fn add_text(&mut self, _: &str, _: &Wiring, _: usize) {
        self.is_obscure = true;
    }
}

/// The text that `sh -c` is given.
fn script_of(shell: &Call) -> Option<&str> {
    let mut words = shell.arguments.iter();
    loop {
        let word = words.next()?;
        if !word.starts_with(['-', '+']) {
            return Some(word);
        }
        if !word.starts_with("--") && word.ends_with(['o', 'O']) {
            words.next();
        }
    }
}
