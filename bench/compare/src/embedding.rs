//! Loom's encoder beside ONNX Runtime, with the same model, on one core each.

use std::{
    fs,
    io::Seek,
    panic::resume_unwind,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use loom_embed::{DEFAULT_MODEL, Encoder, Files, locate};
use serde::Deserialize;

use crate::{
    Bench,
    report::{Goal, Row, Unit},
};

const TEXTS: u64 = 200;
/// The two round differently, and so does a batch.
const LEAST_COSINE: f32 = 0.95;

#[derive(Deserialize)]
struct Embedded {
    seconds: f64,
    vectors: Vec<Vec<f32>>,
}

/// The default model, which is kept in the working folder.
pub(crate) fn model() -> Result<Files> {
    // Its HTTP client may not be used on a thread that runs async code.
    let fetch = thread::spawn(|| locate(DEFAULT_MODEL, Path::new("models")));
    Ok(fetch.join().unwrap_or_else(|panic| resume_unwind(panic))?)
}

/// The paragraphs of Loom's manual, in no order. A model makes nothing of the corpus's made-up words.
pub(crate) fn paragraphs() -> Result<Vec<String>> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let mut paragraphs = Vec::new();
    for file in walkdir::WalkDir::new(docs).sort_by_file_name() {
        let path = file?.into_path();
        if path.extension().is_some_and(|extension| extension == "md") {
            let is_prose = |text: &&str| text.len() > 80 && text.starts_with(char::is_alphabetic);
            let text = fs::read_to_string(path)?;
            paragraphs.extend(text.split("\n\n").filter(is_prose).map(String::from));
        }
    }
    fastrand::Rng::with_seed(0).shuffle(&mut paragraphs);
    Ok(paragraphs)
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(crate) fn compare(bench: &Bench) -> Result<()> {
    let (files, mut texts) = (model()?, paragraphs()?);
    texts.truncate(bench.scaled(TEXTS) as usize);
    // So that the peer's batches need little padding.
    texts.sort_by_key(String::len);
    let encoder = Encoder::load(&files)?;
    let mut row = Row::new("Embedding", "ONNX Runtime", Unit::PerSecond, Goal::AtLeast(0.8));
    for _ in 0..bench.rounds {
        let started = Instant::now();
        let own = texts.iter().map(|text| encoder.encode(text)).collect::<Result<Vec<_>, _>>()?;
        let (seconds, other) = (started.elapsed().as_secs_f64(), by_onnx_runtime(&files, &texts)?);
        let agree = own.iter().zip(&other.vectors).filter(|(a, b)| dot(a, b) > LEAST_COSINE);
        ensure!(agree.count() == texts.len(), "the two give different vectors");
        row.rounds.push((texts.len() as f64 / seconds, texts.len() as f64 / other.seconds));
    }
    bench.report(&row);
    Ok(())
}

fn by_onnx_runtime(files: &Files, texts: &[String]) -> Result<Embedded> {
    let mut input = tempfile::tempfile()?;
    serde_json::to_writer(&input, texts)?;
    input.rewind()?;
    let output = Command::new("python3")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../onnx_runtime.py"))
        .args([&files.weights, &files.tokenizer])
        .stdin(input)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "ONNX Runtime could not be run");
    Ok(serde_json::from_slice(&output.stdout)?)
}
