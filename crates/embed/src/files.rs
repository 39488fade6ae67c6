//! Finds a model's files in a folder, or fetches them from Hugging Face.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{StatusCode, blocking::Client};
use tempfile::NamedTempFile;

use crate::Error;

/// English, 23 MB, under the Apache 2.0 licence.
pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

const HUB: &str = "https://huggingface.co";
const TOKENIZER: &str = "tokenizer.json";
/// The first that is there is taken.
const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"];
/// How long the hub may be silent.
const WAIT_LIMIT: Duration = Duration::from_mins(2);

/// A model on this machine.
#[derive(Clone, Debug)]
pub struct Files {
    pub(crate) tokenizer: PathBuf,
    pub(crate) weights: PathBuf,
}

/// `model` is a folder, or a name such as [`DEFAULT_MODEL`]. A named one is fetched into `cache`
/// once, from `HF_ENDPOINT` if that is set, with a progress bar if there is a terminal.
pub fn locate(model: &str, cache: &Path) -> Result<Files, Error> {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_name =
        model.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name));
    if !is_name || Path::new(model).is_dir() {
        return in_folder(Path::new(model)).ok_or_else(|| {
            Error(format!(
                "{model} is neither a folder with {TOKENIZER} and model.onnx, nor a name such as \
                 {DEFAULT_MODEL}"
            ))
        });
    }
    let folder = cache.join(model);
    if let Some(files) = in_folder(&folder) {
        return Ok(files);
    }
    let client = Client::builder().timeout(WAIT_LIMIT).build();
    let client = client.map_err(|error| Error::of("cannot set up HTTP", &error))?;
    let fetch = |file| fetch(&client, model, file, &folder);
    if fetch(TOKENIZER)? {
        WEIGHTS.into_iter().map(fetch).find(|found| !matches!(found, Ok(false))).transpose()?;
    }
    in_folder(&folder)
        .ok_or_else(|| Error(format!("the hub has no {model} with {TOKENIZER} and ONNX weights")))
}

fn in_folder(folder: &Path) -> Option<Files> {
    let file = |name: &str| Some(folder.join(name)).filter(|path| path.is_file());
    Some(Files { tokenizer: file(TOKENIZER)?, weights: WEIGHTS.into_iter().find_map(file)? })
}

/// Returns whether the hub has the file. It gets its name only once it is whole.
fn fetch(client: &Client, model: &str, file: &str, folder: &Path) -> Result<bool, Error> {
    let hub = env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
    let hub = hub.as_deref().unwrap_or(HUB).trim_end_matches('/');
    let download = || -> Result<_, Box<dyn std::error::Error>> {
        let response = client.get(format!("{hub}/{model}/resolve/main/{file}")).send()?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let response = response.error_for_status()?;
        let style =
            ProgressStyle::with_template("fetching {msg} {wide_bar} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(response.content_length().unwrap_or_default());
        let bar = bar.with_style(style).with_message(file.to_owned());
        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut draft = NamedTempFile::new_in(folder)?;
        io::copy(&mut bar.wrap_read(response), &mut draft)?;
        bar.finish_and_clear();
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(true)
    };
    download().map_err(|error| Error::of(format_args!("{model} cannot be fetched"), &*error))
}
