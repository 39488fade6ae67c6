//! Finds a model's files in a folder, or fetches them from Hugging Face.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{StatusCode, blocking::Client};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{Error, Failure, pins::PINS};

const HUB: &str = "https://huggingface.co";
const TOKENIZER: &str = "tokenizer.json";
/// The first that is there is taken.
const WEIGHTS: [&str; 5] = [
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
    SAFETENSORS,
];
const SAFETENSORS: &str = "model.safetensors";
const CONFIG: &str = "config.json";
/// How long the hub may be silent.
const WAIT_LIMIT: Duration = Duration::from_mins(2);

/// A model on this machine.
#[derive(Clone, Debug)]
pub struct Files {
    /// Its `tokenizer.json`.
    pub tokenizer: PathBuf,
    /// In ONNX or safetensors.
    pub weights: PathBuf,
    /// Weights in safetensors need one.
    pub(crate) config: Option<PathBuf>,
}

/// `model` is a folder, or a name such as [`DEFAULT_MODEL`](crate::DEFAULT_MODEL). A named one is fetched into `cache`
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
                "{model} is neither a folder with {TOKENIZER} and model.onnx or {SAFETENSORS}, nor a name such as {}", crate::DEFAULT_MODEL
            ))
        });
    }
    let pin = PINS.iter().find(|pin| pin.model == model);
    let hub =
        Hub { model, revision: pin.map_or("main", |pin| pin.revision), folder: cache.join(model) };
    if let Some(pin) = pin {
        for (file, digest) in pin.files {
            // One that has been damaged since is fetched again.
            if sha256(&hub.folder.join(file)).ok().as_deref() != Some(digest)
                && !hub.fetch(file, Some(digest))?
            {
                return Err(Error(format!("{model} cannot be fetched: the hub has no {file}")));
            }
        }
    } else if in_folder(&hub.folder).is_none() && hub.fetch(TOKENIZER, None)? {
        hub.fetch(CONFIG, None)?;
        let mut weights = WEIGHTS.into_iter().map(|file| hub.fetch(file, None));
        weights.find(|found| !matches!(found, Ok(false))).transpose()?;
    }
    in_folder(&hub.folder).ok_or_else(|| {
        Error(format!("the hub has no {model} with {TOKENIZER} and weights in ONNX or safetensors"))
    })
}

fn in_folder(folder: &Path) -> Option<Files> {
    let file = |name: &str| Some(folder.join(name)).filter(|path| path.is_file());
    let weights = WEIGHTS.into_iter().find_map(file)?;
    let config = if weights.ends_with(SAFETENSORS) { Some(file(CONFIG)?) } else { None };
    Some(Files { tokenizer: file(TOKENIZER)?, weights, config })
}

fn sha256(path: &Path) -> io::Result<String> {
    Ok(hex::encode(Sha256::digest(fs::read(path)?)))
}

/// One model at the hub, and the folder that it goes to.
struct Hub<'a> {
    model: &'a str,
    revision: &'a str,
    folder: PathBuf,
}

impl Hub<'_> {
    /// Returns whether the hub has the file. It gets its name only once it is whole, and has any `digest`.
    fn fetch(&self, file: &str, digest: Option<&str>) -> Result<bool, Error> {
        let Self { model, revision, folder } = self;
        let hub = env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
        let hub = hub.as_deref().unwrap_or(HUB).trim_end_matches('/');
        let download = || -> Result<_, Failure> {
            let client = Client::builder().timeout(WAIT_LIMIT).build()?;
            let response = client.get(format!("{hub}/{model}/resolve/{revision}/{file}")).send()?;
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
            if let Some(digest) = digest
                && sha256(draft.path())? != digest
            {
                return Err(format!(
                    "the {file} at {hub} does not have the SHA-256 that Loom expects"
                )
                .into());
            }
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            Ok(true)
        };
        download().map_err(|error| Error::of(format_args!("{model} cannot be fetched"), &*error))
    }
}
