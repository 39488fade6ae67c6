//! Tells the words that name a subject from those that any talk about work has.
//!
//! A project's own history is often too short to show that "opinion" says less than "nginx", so the
//! common words of English are listed, and the function words of some other languages. In the rest every
//! word counts, and rarity alone weighs it.

use std::{collections::HashSet, sync::LazyLock};

/// A longer prompt has something to say, whatever its words.
const TRIVIAL_BYTES: usize = 200;
const CHORE_BYTES: usize = 130;

/// Every project's daily business. These words help to rank, but are no subject by themselves.
const ROUTINE: &str = "agents build builds ci claude conflict conflicts debug doc docs documentation \
    failure failures feature features fmt format github lint md parent readme test testing tests warning warnings";
/// How a prompt begins that only has the work saved or brought up to date.
const CHORES: &str = "amend commit merge pull push rebase";
const LEADS: &str =
    "alright and can force git great let lets now ok okay please s then we yeah yep yes you";
const ANSWERS: &str = "y yes yeah yep no nope ok okay sure thanks thank great good perfect lgtm \
    ja oui si sí sim да";

/// Whether a word could name a subject.
pub fn is_telling(word: &str) -> bool {
    static COMMON: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("common_words.txt").split_whitespace().collect());
    let is_letter = word.len() == 1;
    !is_letter && word.contains(char::is_alphabetic) && !COMMON.contains(&*word.to_lowercase())
}

/// Whether two characters in a row, of a script that has no spaces, could be part of a subject's name.
pub fn is_telling_pair(pair: &str) -> bool {
    const PARTICLES: &str =
        "的了是在和请把我你这那吗呢吧一个不有のをはがにでとですましてたくださいるかもな";
    !pair.contains(|c| PARTICLES.contains(c))
        && !is_in("修复 错误 问题 修改 添加 检查 为什 什么 怎么 可以 修正 問題", pair)
}

/// Whether a word is of every project's daily business, as "tests" is.
pub fn is_routine(word: &str) -> bool {
    is_in(ROUTINE, word)
}

/// Whether a prompt only pushes the present work along: "yes", "what do you think?", "commit and push".
pub fn is_trivial(prompt: &str) -> bool {
    let has_no_subject = prompt.len() <= TRIVIAL_BYTES && !has_subject(prompt);
    has_no_subject || is_nudge(prompt) || is_chore(prompt)
}

/// Whether a reply only says back a few of the words that it was asked for.
pub fn is_echo(prompt: &str, reply: &str) -> bool {
    const ECHO_WORDS: usize = 3;
    let is_asked_for = |word: &str| words(prompt).skip(1).any(|it| it.eq_ignore_ascii_case(word));
    prompt.len() <= CHORE_BYTES
        && (1..=ECHO_WORDS).contains(&words(reply).count())
        && words(reply).all(is_asked_for)
}

pub(crate) fn has_subject(text: &str) -> bool {
    words(text).any(is_telling)
}

/// Whether a prompt only has the work saved or brought up to date, or is a bare command of the runtime's.
pub(crate) fn is_chore(prompt: &str) -> bool {
    let prompt = prompt.trim();
    let is_command = prompt.starts_with('/') && !prompt.contains(char::is_whitespace);
    let mut rest = words(prompt).skip_while(|word| is_in(LEADS, word));
    // "Push notifications" and "merge customer tables" are subjects.
    let first = rest.next().filter(|_| {
        rest.next().is_none_or(|next| {
            !is_telling(next) || is_routine(next) || is_in("dev master upstream", next)
        })
    });
    // "Commit messages must be in English" is no chore.
    let instructs = words(prompt).any(|word| is_in("always are is must never only should", word));
    let has = |list| words(prompt).any(|word| is_in(list, word));
    let brings_up_to_date =
        has("merge rebase update") && has("origin parent upstream") && has("from onto with");
    let is_chore = first.is_some_and(|it| is_in(CHORES, it))
        || (brings_up_to_date && has("branch merge rebase"));
    prompt.len() <= CHORE_BYTES && (is_command || (is_chore && !instructs))
}

/// Whether a prompt only answers or urges on, as "yes, go on" does: it begins so or says so, and has
/// little else to say.
fn is_nudge(prompt: &str) -> bool {
    const URGINGS: [&str; 10] = [
        " continue ",
        " proceed ",
        " retry ",
        " go on ",
        " go ahead ",
        " do it ",
        " keep going ",
        " try again ",
        " carry on ",
        " sounds good ",
    ];
    /// In scripts without spaces, the whole prompt must be about this short.
    const UNSPACED: ([&str; 6], usize) = (["继续", "繼續", "是的", "好的", "続けて", "はい"], 8);
    const FILLERS: &str =
        "a an and for i it just me now please so that the them then this to with you";
    const NUDGE_BYTES: usize = 80;

    if prompt.len() > NUDGE_BYTES {
        return false;
    }
    let (prompt, chars) = (prompt.to_lowercase(), prompt.chars().count());
    let words: Vec<_> = words(&prompt).collect();
    let answers = words.first().is_none_or(|word| is_in(ANSWERS, word));
    let spaced = format!(" {} ", words.join(" "));
    let rest = URGINGS.iter().fold(spaced.clone(), |rest, urging| rest.replace(urging, " "));
    let news = rest.split_whitespace().filter(|it| !is_in(ANSWERS, it) && !is_in(FILLERS, it));
    match (answers, rest != spaced) {
        (true, true) => true,
        (true, false) => news.count() <= 2,
        (false, true) => news.count() <= 1,
        (false, false) => {
            chars <= 2 || (chars <= UNSPACED.1 && UNSPACED.0.iter().any(|it| prompt.contains(it)))
        }
    }
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether a list of words, parted by spaces, has this one.
pub fn is_in(list: &str, word: &str) -> bool {
    list.as_bytes()
        .split(|byte| *byte == b' ')
        .any(|listed| listed.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trivial_prompt_has_no_subject_of_its_own() {
        let trivial =
            ["ok, go ahead", "/commit", "yes, commit it and push to origin", "is it worth fixing?"];
        for prompt in trivial {
            assert!(is_trivial(prompt), "{prompt}");
        }
        let telling = [
            "use pnpm",
            "commit messages must be in English",
            "/fix the login page",
            "push notifications are late",
            "修复登录页面的错误",
        ];
        for prompt in telling {
            assert!(!is_trivial(prompt), "{prompt}");
        }
        assert!(
            is_echo("Reply with exactly: banana", "Banana.") && !is_echo("Use pnpm here", "OK")
        );
    }
}
