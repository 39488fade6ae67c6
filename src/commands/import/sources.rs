//! Finds the files to import.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use indicatif::HumanBytes;
use loom_runtimes::Runtime;
use loom_schemas::text::count;
use walkdir::WalkDir;

use super::Context;
use crate::output;

const ENDINGS: [&str; 5] = [".jsonl", ".db", ".json", ".ndjson", ".sqlite"];

pub(crate) struct Source {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    pub(super) how: Found,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Found {
    Named,
    InFolder,
    /// In this place of a runtime's.
    InHistory(Runtime, PathBuf),
}

impl Source {
    fn new(path: PathBuf, how: Found) -> Self {
        Self { bytes: path.metadata().map_or(0, |file| file.len()), path, how }
    }
}

pub(super) fn named(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path.as_os_str() == "-"
            || !path.metadata().with_context(|| path.display().to_string())?.is_dir()
        {
            sources.push(Source::new(path.clone(), Found::Named));
            continue;
        }
        let files = within(path);
        ensure!(
            !files.is_empty(),
            "{}: the folder holds no file that ends in {}",
            path.display(),
            ENDINGS.join(", ")
        );
        sources.extend(files.into_iter().map(|file| Source::new(file, Found::InFolder)));
    }
    Ok(sources)
}

/// The files in which the runtimes keep their sessions.
pub(crate) fn history() -> Vec<Source> {
    let mut sources = Vec::new();
    for &runtime in Runtime::ALL {
        for place in runtime.history().into_iter().filter(|place| place.exists()) {
            let source = |file| Source::new(file, Found::InHistory(runtime, place.clone()));
            let files = within(&place).into_iter();
            sources.extend(files.filter(|it| !it.is_file() || runtime.is_history(it)).map(source));
        }
    }
    sources
}

pub(crate) fn describe(context: &Context, history: &[Source]) -> io::Result<()> {
    let mut lines = vec!["Found this history:".to_owned()];
    for files in history.chunk_by(|a, b| a.how == b.how) {
        if let Found::InHistory(runtime, place) = &files[0].how {
            let size = HumanBytes(files.iter().map(|file| file.bytes).sum());
            let files = count(files.len(), "file");
            lines.push(format!("    {runtime:<12} {files}, {size}, in {}", place.display()));
        }
    }
    if context.json {
        output::note(lines.join("\n"));
        return Ok(());
    }
    output::line(lines.join("\n"))
}

/// What cannot be listed is kept too, so that opening it reports why.
fn within(dir: &Path) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        let name = path.to_string_lossy().to_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        path.is_file() && ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    let files = WalkDir::new(dir).sort_by_file_name().into_iter().filter_map(|file| match file {
        Ok(file) => Some(file.into_path()).filter(is_wanted),
        Err(error) => error.path().map(Path::to_owned),
    });
    files.collect()
}
