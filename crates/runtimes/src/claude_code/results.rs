//! The results of Claude Code's calls.

use std::{fs::File, io::Read, path::Path};

use loom_schemas::{Json, Object, encoding::text_of, turn::is_refusal};

use crate::recorder::{has, payload, without_context};

/// The most of a saved result that is read.
const SAVED_BYTES: u64 = 64 << 20;

/// The runtime's part of a refused call's result, and the words that the person typed.
pub(super) fn refusal(output: &str) -> Option<(&str, &str)> {
    let end = ["the user said:", "The user said:"]
        .iter()
        .filter_map(|lead| Some(output.find(lead)? + lead.len()))
        .min()?;
    let (own, words) = output.split_at(end);
    let words =
        words.split_once("\n\nNote: The user's next message").map_or(words, |(words, _)| words);
    // A rule's refusal may quote the command, which is the model's.
    (is_refusal(own)
        && own.contains("The tool use was rejected")
        && !own.contains('\n')
        && !own.starts_with("Permission to"))
    .then(|| (own, without_context(words)))
}

/// A result in place of its preview, if the runtime has saved it in a file.
pub(super) fn whole(output: String, transcript: Option<&Path>) -> String {
    let notice =
        output.strip_prefix("<persisted-output>").and_then(|it| it.trim_start().lines().next());
    let path = notice.and_then(|line| line.split_once("saved to: ")).map(|(_, path)| path.trim());
    path.and_then(|path| read_saved(path, transcript)).unwrap_or(output)
}

/// A tool could print any path, so the file is sought only in the session's own folder, wherever that is now.
pub(super) fn read_saved(path: &str, transcript: Option<&Path>) -> Option<String> {
    let mut parts = Path::new(path).iter().rev();
    let (name, _, session) =
        (parts.next()?, parts.next().filter(|folder| *folder == "tool-results")?, parts.next()?);
    let folders =
        transcript?.ancestors().skip(1).take(3).map(|path| path.join(session).join("tool-results"));
    let mut files = folders.filter(|_| session != "..").map(|folder| folder.join(name));
    let file = files.find(|file| file.symlink_metadata().is_ok_and(|file| file.is_file()))?;
    let mut bytes = Vec::new();
    File::open(file).ok()?.take(SAVED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(text_of(&bytes).into_owned())
}

/// A hook is given a tool's result as data. This is close to the text that the model was given.
pub(super) fn response_text(response: &Json) -> String {
    /// Copies of the input, or of a whole file.
    const ECHOES: [&str; 6] =
        ["originalFile", "structuredPatch", "oldString", "newString", "content", "file"];
    let Some(mut fields) = response.to::<Object>() else { return payload::text(response) };
    let streams: Vec<String> =
        ["stdout", "stderr"].iter().filter_map(|stream| fields.get(stream)).collect();
    if !streams.is_empty() {
        return streams.join("\n").trim_matches('\n').to_owned();
    }
    let read = fields.get::<Object>("file").and_then(|file| file.get("content"));
    let content = fields.get::<Json>("content").filter(|_| !has(&fields, "filePath"));
    read.or_else(|| content.as_ref().map(payload::text)).unwrap_or_else(|| {
        for echo in ECHOES {
            fields.take(echo);
        }
        Json::of(&fields).text().to_owned()
    })
}

/// The answers to the model's questions that a person typed, and did not pick. The result has them as
/// `"QUESTION"="ANSWER", "QUESTION"="ANSWER". `, and a sentence after that.
pub(super) fn typed_answers(input: &Json, output: &str) -> String {
    let questions: Vec<Object> =
        input.to::<Object>().and_then(|input| input.get("questions")).unwrap_or_default();
    let is_models = |words: &str| input.strings().any(|own| own.contains(words));
    let (mut rest, mut typed) =
        (output.rsplit_once("\". ").map_or("", |(answers, _)| answers), Vec::new());
    for question in questions.iter().rev().filter_map(|asked| asked.get::<String>("question")) {
        let Some((before, mut answer)) = rest.rsplit_once(&format!("\"{question}\"=\"")) else {
            continue;
        };
        rest = before.strip_suffix("\", ").unwrap_or(before);
        while let Some((_, more)) =
            answer.split_once(", ").filter(|(picked, _)| is_picked(&questions, picked))
        {
            answer = more;
        }
        typed.extend((!is_models(answer.trim())).then_some(answer.trim()));
    }
    typed.reverse();
    typed.join("\n")
}

fn is_picked(questions: &[Object], words: &str) -> bool {
    let mut options = questions.iter().filter_map(|it| it.get::<Vec<Object>>("options")).flatten();
    options.any(|option| option.get::<String>("label").is_some_and(|label| label == words))
}
