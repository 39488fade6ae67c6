//! Finds the value that a secret's name is given, in configuration, code and commands.
//!
//! A quoted value is a literal in every language. An unquoted one may be a literal or a variable, so
//! its line decides: `password: postgres` alone on a line is YAML, and `password=default,` is code.

use std::ops::Range;

use super::{
    commands,
    names::{Certainty, Name},
    prose,
    syntax::{
        LOOK_AHEAD, after, before, in_identifier, in_key, line_after, line_before, lines,
        open_quote, quoted, run, shell_word, skip, skip_spaces, starts_word, without_gutter,
    },
    values::{
        is_expression, is_generated, is_identifier, is_location, is_noise, is_password_like,
        is_placeholder, is_upper_case, is_words,
    },
};

const NAME_BYTES: usize = 64;

type Found = Option<Range<usize>>;

/// A name at one place in a text.
struct Site<'a> {
    text: &'a str,
    name: Name<'a>,
    /// What stands before the name on its line.
    lead: &'a str,
    end: usize,
}

/// Adds the secret that follows the name of which `stem` is a part.
pub(super) fn find(text: &str, stem: Range<usize>, found: &mut Vec<Range<usize>>) {
    let end = run(text, stem.end, NAME_BYTES, |byte| in_identifier(byte) || byte == b'-').end;
    let earlier = text.as_bytes()[..stem.start].iter().rev().take(NAME_BYTES);
    let mut start = stem.start - earlier.take_while(|byte| in_key(**byte)).count();
    // The `n` of an escaped line break and the `m` of a colour are no part of it.
    let is_escape = |at: &usize| starts_word(text, *at) && !text[..*at].ends_with(['_', '-', '.']);
    start = (start..=stem.start).rev().find(is_escape).unwrap_or(start);
    let Some(name) = Name::read(&text[start..end]) else { return };
    prose::in_table(text, &name, start..end, found);
    let site = Site { text, name, lead: line_before(text, start), end };
    let value = site.value().or_else(|| commands::filled(text, &name, end));
    let value = value.or_else(|| prose::on_next_line(text, &name, end));
    found.extend(value.or_else(|| prose::named_after(text, &name, start)));
}

impl Site<'_> {
    fn value(self) -> Found {
        let (text, closed) = (self.text, skip(self.text, self.end, b"\\\"'`]*["));
        let sign = skip_spaces(text, closed);
        let rest = &text[sign..];
        let starting = |signs: &[&str]| {
            signs.iter().find(|sign| rest.starts_with(**sign)).map(|prefix| sign + prefix.len())
        };
        // A random value may start with any sign.
        let first =
            run(text, sign + usize::from(rest.starts_with('=')), LOOK_AHEAD, |byte| byte > b' ');
        if first.start == self.end + 1
            && is_upper_case(self.name.text)
            && is_noise(&text[first.clone()])
        {
            return self.assigned(sign, first.start);
        }
        if let Some(at) = starting(&["===", "!==", "==", "!="]) {
            return self.literal(&self.name.in_doubt(), skip_spaces(text, at));
        }
        if let Some(at) = starting(&["||", "??", "or ", ") ||", ") ??", ") or ", ", "]) {
            return self.fallback(at).or_else(|| self.paired());
        }
        if let Some(at) = starting(&[":-", ":="]).filter(|_| self.lead.ends_with("${")) {
            return self.checked(&self.name, run(text, at, LOOK_AHEAD, |byte| byte != b'}'));
        }
        // The name may be a branch of `a ? b : c`, or a part of a path such as `arn:aws:secret:name`.
        let is_part = self.lead.trim_end_matches(['"', '\'']).ends_with("? ")
            || (self.lead.ends_with(':')
                && rest.trim_start_matches('"').starts_with(':')
                && !self.lead.ends_with("env:"))
                && (self.lead.ends_with("::") || !rest.starts_with(": "));
        let is_verdict = self.name.text == "PASS" && self.lead.ends_with("--- ");
        match starting(&[":=", "=>", "?=", "<-", "=", ":"]) {
            Some(at) if !rest.starts_with("::") && !is_part && !is_verdict => {
                self.assigned(sign, at)
            }
            Some(_) => None,
            None if rest.starts_with('>') => self.element(sign + 1),
            None if rest.starts_with('(') && sign == self.end => self.argument(sign + 1),
            None if rest.starts_with(",\"") || rest.starts_with(",'") => {
                self.fallback(sign + 1).or_else(|| self.paired())
            }
            None if self.name.text.starts_with("--") && rest.starts_with(['\r', '\n']) => {
                self.next_item(sign)
            }
            None => self.paired().or_else(|| self.spaced(sign).filter(|_| sign > closed)),
        }
    }

    fn checked(&self, name: &Name, value: Range<usize>) -> Found {
        let end = self.text.floor_char_boundary(value.start + LOOK_AHEAD).min(value.end);
        name.hides(&self.text[value.start..end]).then_some(value)
    }

    /// A string that stands by itself at `at`.
    fn literal(&self, name: &Name, at: usize) -> Found {
        let string = quoted(self.text, at)?;
        // In `ask("Password: ") + x("y")`, the quotation mark after the name closes a string.
        let is_closer =
            open_quote(line_before(self.text, at)) == self.text.as_bytes().get(at).copied();
        let is_name_closed = self.text[self.end..].starts_with(['"', '\'']);
        self.checked(name, string.contents).filter(|_| !is_closer || is_name_closed)
    }

    /// `NAME = value`, with the sign from `sign` to `at`.
    fn assigned(self, sign: usize, at: usize) -> Found {
        let (text, start) = (self.text, skip_spaces(self.text, skip_bold(self.text, at)));
        let is_tight = sign == self.end && start == at && &text[sign..at] == "=";
        let is_setting = is_upper_case(self.name.text) || self.name.text.starts_with('-');
        let is_variable = is_tight && is_setting;
        // In code, `END_TOKEN = "end"` is a constant like any other.
        let is_yaml = is_setting
            && &text[sign..at] == ":"
            && !line_after(text, start).trim_end().ends_with(',');
        let site = if is_variable || is_yaml {
            Site { name: self.name.as_setting(), ..self }
        } else {
            self
        };
        match quoted(text, start) {
            // In a variable's value, a quotation mark may be just another character.
            Some(string) if is_variable && runs_on(text, string.end, start) => {
                site.bare(start, is_tight)
            }
            Some(string) if is_variable && site.name.certainty == Certainty::Sure => {
                let is_closer = open_quote(site.lead) == Some(text.as_bytes()[start]);
                let value = &text[string.contents.clone()];
                let is_command = text[start..].starts_with('`') && value.contains(' ');
                let is_secret = !is_placeholder(value) && !is_location(value) && !is_command;
                (is_secret && !is_closer).then_some(string.contents)
            }
            Some(_) => site.literal(&site.name, start),
            // A formatter moves a long string to the next line.
            None if !is_tight
                && text[..at].ends_with('=')
                && line_after(text, start).is_empty() =>
            {
                let (offset, line) = lines(after(text, start)).nth(1)?;
                let indent = line.len() - without_gutter(line).trim_start().len();
                site.literal(&site.name, start + offset + indent)
            }
            None if text[sign..].starts_with(':')
                && matches!(line_after(text, start).trim_end(), "|" | "|-" | ">" | ">-") =>
            {
                site.block(start)
            }
            None => site.typed(start).or_else(|| site.bare(start, is_tight)),
        }
    }

    /// `password: str = "…"`, `SECRET = env.X || "…"` and `key = []byte("…")`.
    fn typed(&self, start: usize) -> Found {
        const WRAPPERS: [&str; 5] =
            ["[]byte(", "String::from(", "SecretStr(", "Some(", "Buffer.from("];
        let text = self.text;
        if let Some(wrapper) = WRAPPERS.iter().find(|it| text[start..].starts_with(**it)) {
            return self.literal(&self.name, start + wrapper.len());
        }
        let in_type = |byte| in_identifier(byte) || b"&[]<>?|'. ".contains(&byte);
        let end = run(text, start, 40, in_type).end;
        let is_typed = end > start && text[..end].ends_with(' ') && text[end..].starts_with("= ");
        self.literal(&self.name, skip_spaces(text, is_typed.then_some(end + 1)?))
    }

    /// An unquoted value.
    fn bare(&self, start: usize, is_tight: bool) -> Found {
        let (text, name) = (self.text, &self.name);
        let lead = without_gutter(self.lead.rsplit("\\n").next().unwrap_or_default());
        let lead = lead.trim_start_matches([' ', '\t', '-', '#', '*']);
        let starts_line = matches!(lead, "" | "export " | "set " | "ENV " | "ARG ");
        let is_setting = is_upper_case(name.text) || name.text.starts_with('-');
        let span = self.extent(start, starts_line);
        let (value, rest) = (&text[span.clone()], line_after(text, span.end));
        let ends_line = rest.trim().is_empty()
            || [" #", "  ", "\\n", " \\"].iter().any(|mark| rest.starts_with(mark));
        let in_string =
            open_quote(self.lead).is_some() || self.lead.ends_with(['?', '&', ';', ',']);
        let is_literal = if is_tight && (is_setting || in_string) {
            // `connect(PASSWORD=password, …)` is code.
            let is_argument =
                (rest.starts_with([',', ')']) || value.ends_with(',')) && !is_noise(value);
            let is_variable =
                is_argument && !in_string && is_identifier(value.trim_end_matches(','));
            !(is_variable || is_expression(value, is_argument))
        } else if is_expression(value, true)
            || is_code_fragment(value)
            || text[self.end..start].contains("=>")
        {
            false
        } else if starts_line
            && ends_line
            && !value.ends_with([',', ';'])
            && self.is_configuration(start, value)
        {
            true
        } else {
            let value = value.trim_end_matches([',', ';']);
            let is_variable =
                is_identifier(value) && value.to_ascii_lowercase().contains(name.stem);
            is_password_like(value)
                && !is_variable
                && (is_tight || !is_identifier(value) || !self.is_code(rest))
        };
        let is_own_name = is_setting && name.is_repeated_by(value) && !is_upper_case(value);
        let is_secret =
            is_literal && (name.hides(value) || (is_own_name && name.certainty == Certainty::Sure));
        // A long value was judged by its start.
        let end = || run(text, span.end, usize::MAX, super::syntax::in_token).end;
        is_secret
            .then(|| if span.len() + 4 > LOOK_AHEAD { span.start..end() } else { span.clone() })
    }

    /// Where an unquoted value ends. Alone on its line it may hold any character but a space.
    fn extent(&self, start: usize, starts_line: bool) -> Range<usize> {
        let (text, enclosing) = (self.text, open_quote(self.lead));
        let whole = run(text, start, LOOK_AHEAD, |byte| byte > b' ' && Some(byte) != enclosing);
        let mut value = &text[whole.clone()];
        let is_alone = starts_line && line_after(text, whole.end).trim().is_empty();
        let mut cut_at =
            |end: Option<usize>| value = &value[..end.unwrap_or(value.len()).min(value.len())];
        let all = &text[whole];
        if enclosing.is_some() || self.lead.contains("\\n") {
            cut_at(
                all.find("\\n").into_iter().chain(all.find("\\r")).chain(all.find("\\\"")).min(),
            );
        }
        if !(is_alone && is_upper_case(self.name.text)) {
            // The next pair of a query or a connection string.
            let is_pair = |at: &usize| {
                let key = run(text, start + at + 1, 32, |byte| {
                    in_identifier(byte) || b" -".contains(&byte)
                });
                key.len() > 1 && text[key.end..].starts_with('=') && !is_generated(&text[key])
            };
            let pair = all.match_indices(['&', ';', ',']).map(|(at, _)| at).find(is_pair);
            cut_at(pair.into_iter().chain(all.find("&&")).chain(all.find("</")).min());
        }
        // The last of a call's arguments may have a line to itself.
        let ends_call = value.trim_end_matches(':').ends_with(')')
            && !is_upper_case(self.name.text)
            && !is_noise(value);
        if !is_alone || ends_call {
            value = value.trim_end_matches([',', ';', ':', '.', '"', '\'', '`', '\\']);
            let is_unopened =
                |value: &str, open, close| value.ends_with(close) && !value.contains(open);
            while [('(', ')'), ('{', '}'), ('[', ']')]
                .iter()
                .any(|(a, b)| is_unopened(value, *a, *b))
            {
                value = value[..value.len() - 1].trim_end_matches(['"', '\'']);
            }
        }
        start..start + value.len()
    }

    /// Whether a line that has only the name and a bare value is YAML, INI or the like, and not code.
    fn is_configuration(&self, start: usize, value: &str) -> bool {
        let (text, name) = (self.text, &self.name);
        if !is_identifier(value) {
            let is_constant = text[self.end..start].contains(" = ") && value.len() < 4;
            return !is_constant;
        }
        let sign = text[self.end..start].trim();
        let next = after(text, start + value.len()).lines().nth(1).map(without_gutter);
        let is_in_braces =
            next.is_some_and(|line| line.trim_start().starts_with(['}', ')', '.', '?', '|']));
        let has_section = || {
            let mut earlier = before(text, start).lines().map(|line| without_gutter(line).trim());
            earlier.any(|line| {
                line.starts_with('[') && line.ends_with(']') && !line.contains([',', '('])
            })
        };
        let is_type = value.starts_with(char::is_uppercase) && is_words(value);
        let is_variable = value.len() > name.stem.len()
            && value.to_ascii_lowercase().contains(name.stem)
            && (value.contains('_') || value.contains(char::is_uppercase))
            && is_words(value);
        match sign {
            _ if is_in_braces || is_variable => false,
            ":" => !is_type || is_upper_case(name.text),
            // No formatter writes code so, and a dotted name is a Java property's.
            "=" if start == self.end + 1 => true,
            "=" => has_section() || (is_password_like(value) && !self.is_code("")),
            _ => false,
        }
    }

    /// Whether what surrounds a bare value says that it is a variable.
    fn is_code(&self, rest: &str) -> bool {
        let is_member = ["self.", "this."].iter().any(|owner| self.name.text.starts_with(owner));
        is_member
            || rest.starts_with([';', ')', ','])
            || ["let ", "var ", "const "].iter().any(|word| self.lead.ends_with(word))
    }

    /// The value of an option in a YAML list of arguments.
    fn next_item(&self, at: usize) -> Found {
        let (offset, line) = lines(after(self.text, at)).nth(1)?;
        let item =
            without_gutter(line).trim_start().strip_prefix("- ").or(line.strip_prefix("- "))?;
        let (value, _) = shell_word(self.text, at + offset + line.len() - item.len());
        self.checked(&self.name.in_doubt(), value).filter(|_| !item.starts_with('-'))
    }

    /// The indented lines of a YAML block.
    fn block(&self, start: usize) -> Found {
        let first = start + after(self.text, start).find('\n')? + 1;
        let indent = |line: &str| without_gutter(line).bytes().take_while(|it| *it == b' ').count();
        let mut inner =
            lines(&self.text[first..]).take_while(|(_, line)| indent(line) > indent(self.lead));
        let (_, line) = inner.next()?;
        let value = without_gutter(line).trim_start();
        self.name.hides(value.trim_end()).then(|| {
            let (offset, last) = inner.last().unwrap_or((0, line));
            first + line.len() - value.len()..first + offset + last.len()
        })
    }

    /// `<password>…</password>`, or the text of an element that has the name as an attribute.
    fn element(&self, start: usize) -> Found {
        let text = self.text;
        let is_tag = self.lead.ends_with('<') || self.lead.rsplit('<').next()?.ends_with(':');
        let is_data = text[start..].starts_with("<![CDATA[");
        let start = if is_data { start + "<![CDATA[".len() } else { start };
        let length = line_after(text, start).find(if is_data { "]]>" } else { "</" })?;
        let is_setting = ["<property ", "<entry "].iter().any(|tag| self.lead.contains(tag));
        let name = if is_tag || is_setting { &self.name } else { &self.name.in_doubt() };
        let is_markup = !is_data && text[start..start + length].contains('<');
        self.checked(name, start..start + length).filter(|_| !is_markup && self.lead.contains('<'))
    }

    /// `setPassword("…")` and `.apiKey("…")`.
    fn argument(&self, start: usize) -> Found {
        let method = self.name.text.rsplit('.').next()?;
        let is_setter = method.to_ascii_lowercase().starts_with("set");
        let string = quoted(self.text, start)
            .filter(|span| self.text[span.end..].starts_with([')', '.']))?;
        let is_prompt = self.text[string.contents.clone()].contains([' ', ':'])
            || self.name.certainty == Certainty::Likely;
        let name = if is_setter { &self.name } else { &self.name.in_doubt() };
        self.checked(name, string.contents).filter(|_| !is_prompt)
    }

    /// `getenv("PASSWORD", "…")`, `define('PASSWORD', '…')` and `env.PASSWORD || "…"`.
    fn fallback(&self, at: usize) -> Found {
        let start = skip_spaces(self.text, at);
        let start =
            start + if self.text[start..].starts_with("default=") { "default=".len() } else { 0 };
        let value = quoted(self.text, start)?.contents;
        let is_listed = self.text[self.end..at].contains(',');
        let is_first_argument = self.lead.trim_end_matches(['"', '\'', ' ', '#']).ends_with('(');
        let is_variable = is_upper_case(self.name.text.rsplit('.').next()?);
        let is_quoted = self.lead.ends_with(['"', '\'', '#']);
        let is_in_argv = self.name.text.starts_with("--")
            && self.lead.trim_end_matches(['"', '\'', ' ']).ends_with(',')
            && !self.text[value.clone()].starts_with('-');
        match Name::read(&self.text[value.clone()]) {
            _ if is_listed && is_in_argv => self.checked(&self.name.in_doubt(), value),
            _ if is_listed && !(is_first_argument && is_quoted) => None,
            Some(_) if is_listed && !is_variable => None,
            _ if is_variable => self.checked(&self.name, value),
            _ => self.checked(&self.name.in_doubt(), value),
        }
    }

    /// A name and its value as two fields: `name: DB_PASSWORD`, then `value: …`.
    fn paired(&self) -> Found {
        const FIELDS: [&str; 6] =
            ["value", "parametervalue", "default", "body", "secret-string", "secretstring"];
        let text = self.text;
        let is_gap = |byte: u8| !byte.is_ascii_alphabetic() && !b"}()[];=".contains(&byte);
        let mut at = run(text, self.end, 60, is_gap).end;
        if text[..at].ends_with("</") {
            at = run(text, run(text, at, 16, in_identifier).end, 60, is_gap).end;
        }
        let field = run(text, at, 16, |byte| byte.is_ascii_alphabetic() || byte == b'-');
        let is_named =
            self.lead.trim_end_matches(['"', '\'', '\\', ' ']).ends_with([':', '=', '>'])
                || text[..at].ends_with("--")
                || self.lead.ends_with("variable \"");
        let is_field = FIELDS.iter().any(|it| it.eq_ignore_ascii_case(&text[field.clone()]));
        let sign = skip(text, (is_named && is_field).then_some(field.end)?, b"\\\"' ");
        let name = self.name.as_setting();
        match text.as_bytes().get(sign)? {
            _ if text[..at].ends_with("--") => {
                self.checked(&name, shell_word(text, skip(text, field.end, b" =")).0)
            }
            b'>' => self.checked(&name, run(text, sign + 1, LOOK_AHEAD, |byte| byte != b'<')),
            b':' | b'=' => {
                let start = skip_spaces(text, sign + 1);
                let value =
                    quoted(text, start).map_or_else(|| shell_word(text, start).0, |it| it.contents);
                let is_code = !text[..value.start].ends_with(['"', '\''])
                    && (is_expression(&text[value.clone()], true)
                        || text[value.clone()].ends_with(','));
                self.checked(&name, value).filter(|_| !is_code)
            }
            _ => None,
        }
    }

    /// A value after a space: a flag's, a directive's, or one in a sentence.
    fn spaced(self, start: usize) -> Found {
        let (text, name) = (self.text, &self.name);
        let (value, end) = shell_word(text, start);
        let (word, is_quoted) = (&text[value.clone()], value.start > start);
        let lead = without_gutter(self.lead).trim_start();
        let ends_line = line_after(text, end).trim_matches([' ', ';', '\\']).is_empty();
        if name.text.starts_with('-') && name.text.len() > 2 {
            // Help texts have `--password PASSWORD`, and `--password  The password`.
            let is_help = is_words(word)
                && !is_quoted
                && (self.lead.starts_with("  ") && (lead.is_empty() || lead.starts_with('-'))
                    || is_upper_case(word)
                    || lead.ends_with('['))
                && !line_after(text, end).trim_end().ends_with('\\');
            let follows_prose =
                [" and ", " or ", " the ", " a "].iter().any(|article| lead.ends_with(article));
            let is_sentence = is_words(word)
                && !is_quoted
                && (follows_prose || !(ends_line || text[end..].starts_with(" -")));
            let is_value = !is_help
                && !is_sentence
                && !word.starts_with(['-', '(', '['])
                // Docker's `--secret id=…` says where one is.
                && !word.starts_with("id=")
                && start == self.end + 1;
            return self.checked(&self.name.as_setting(), value).filter(|_| is_value);
        }
        let is_directive = matches!(lead, "ENV " | "ARG " | "setenv " | "SetEnv ")
            || (lead == "#define " && is_quoted)
            || ["requirepass", "masterauth"].contains(&name.text)
            || (name.text == "password"
                && before(text, self.end).contains("machine ")
                && before(text, self.end).contains("login "));
        let is_sql = name.text.eq_ignore_ascii_case("password")
            && text[start..].starts_with('\'')
            && ["user ", "role "].iter().any(|word| lead.to_ascii_lowercase().contains(word));
        if (is_directive && (ends_line || is_quoted)) || is_sql {
            return self.checked(&self.name.as_setting(), value);
        }
        self.typed(start).or_else(|| prose::stated(text, name, start))
    }
}

/// Whether an unquoted value is a number, a list, a pattern or minified code.
fn is_code_fragment(value: &str) -> bool {
    let is_structured =
        value.starts_with(['(', ')', '[', '{', '/', '!', '\\']) || value.contains(['}', '[']);
    value.starts_with("0x") && value.len() < 20
        || is_structured && !(is_noise(value) && value.len() <= 40)
}

/// Markdown closes its bold type after the colon.
fn skip_bold(text: &str, at: usize) -> usize {
    if text[at..].starts_with("** ") { at + 2 } else { at }
}

/// Whether the word that starts at `start` goes on where its first string has ended.
fn runs_on(text: &str, end: usize, start: usize) -> bool {
    let is_cut = end == text.len() && !text[start + 1..].ends_with(['"', '\'', '`']);
    let next = text.as_bytes().get(end);
    let is_joined = next.is_some_and(|byte| *byte > b' ' && !b",;)]}\\\"'`".contains(byte));
    let word = &text[run(text, start, LOOK_AHEAD, |byte| byte > b' ')];
    (is_cut || is_joined || start + word.len() > end)
        && is_noise(word)
        && !text[end..].starts_with("\\n")
        && !word.ends_with([',', ';'])
}
