//! The default decision model: the sentence model, with a linear head for each question.
//!
//! A question with no trained head gets one made of its own words. That tells what an item is about, and no more.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};
use loom_embed::Encoder;
use loom_schemas::Json;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Kind, Question, Result,
    decider::{Answer, Reply},
};

/// Turns differences of similarity, which are small, into odds.
const SHARPNESS: f32 = 20.0;
/// Above this similarity, an item is about what a yes or no question asks.
const RELATED: f32 = 0.25;

/// By question's id.
pub(crate) type Heads = BTreeMap<String, Head>;

/// The label of the row with the highest score wins. Several rows may have one label.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head(pub(crate) Vec<Row>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) label: String,
    pub(crate) weights: Vec<f32>,
    bias: f32,
}

impl Head {
    pub(crate) fn answer(&self, vector: &[f32]) -> Answer {
        let mut scores = BTreeMap::new();
        for Row { label, weights, bias } in &self.0 {
            let score = bias + weights.iter().zip(vector).map(|(a, b)| a * b).sum::<f32>();
            scores.entry(label).and_modify(|best| *best = score.max(*best)).or_insert(score);
        }
        let best = scores.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let (answer, best) =
            best.map(|(label, score)| ((*label).clone(), *score)).unwrap_or_default();
        Answer {
            answer,
            confidence: scores.values().map(|it| (it - best).exp()).sum::<f32>().recip(),
        }
    }
}

/// `decisions/model.json` in the home.
#[derive(Default, Serialize, Deserialize)]
struct Promoted {
    /// The fingerprint of the sentence model whose vectors the heads were fitted to.
    encoder: String,
    heads: Heads,
}

/// A home's decision model.
pub struct Classifier {
    pub(crate) encoder: Encoder,
    name: String,
    dir: PathBuf,
}

impl Classifier {
    /// Loads a sentence model, by default Loom's own, and fetches it first if the home lacks it.
    pub fn load(home: &Path, model: Option<&str>) -> Result<Self> {
        let name = model.unwrap_or(loom_embed::DEFAULT_MODEL).to_owned();
        let encoder = Encoder::load(&loom_embed::locate(&name, &home.join("models"))?)?;
        Ok(Self { encoder, name, dir: home.join("decisions") })
    }

    /// A head that has just been promoted is used at once.
    pub(crate) fn answer(&self, question: &Question, items: &[String]) -> Result<Reply> {
        let (head, is_trained) = self.head(question)?;
        let answers = items.iter().map(|item| Ok(head.answer(&self.encoder.encode(item)?)));
        let model = format!("{}, {}", self.name, if is_trained { "trained" } else { "untrained" });
        Ok(Reply { model, answers: answers.collect::<Result<_>>()? })
    }

    /// Also returns whether it is a trained one.
    pub(crate) fn head(&self, question: &Question) -> Result<(Head, bool)> {
        if let Some(head) = self.promoted()?.remove(&question.id()) {
            return Ok((head, true));
        }
        let row = |label: &str, text: &str| -> Result<Row> {
            let weights = self.encoder.encode(text)?.into_iter().map(|it| it * SHARPNESS).collect();
            Ok(Row { label: label.into(), weights, bias: 0.0 })
        };
        let rows = if question.kind == Kind::YesNo {
            let no = Row { label: "no".into(), weights: Vec::new(), bias: RELATED * SHARPNESS };
            vec![row("yes", &question.text)?, no]
        } else {
            let senses = question.choices.iter().flat_map(|choice| {
                choice.meaning.split_terminator(';').map(|sense| row(&choice.label, sense))
            });
            senses.collect::<Result<_>>()?
        };
        Ok((Head(rows), false))
    }

    /// Puts these in place of their questions' heads.
    pub(crate) fn promote(&self, new: Heads) -> Result<()> {
        let (mut heads, file) = (self.promoted()?, self.file());
        heads.extend(new);
        let json = Json::of(&Promoted { encoder: self.encoder.fingerprint().into(), heads });
        let saved = RealDisk
            .create_dir(&self.dir)
            .and_then(|()| RealDisk.replace(&file, json.text().as_bytes()));
        saved.map_err(|error| Error::of(file.display(), error))
    }

    fn promoted(&self) -> Result<Heads> {
        let file = self.file();
        let bytes = RealDisk.read(&file).map_err(|error| Error::of(file.display(), error))?;
        let promoted = bytes.map(|bytes| serde_json::from_slice::<Promoted>(&bytes)).transpose();
        let promoted = promoted.map_err(|error| Error::of(file.display(), error))?;
        Ok(promoted.filter(|it| it.encoder == self.encoder.fingerprint()).unwrap_or_default().heads)
    }

    fn file(&self) -> PathBuf {
        self.dir.join("model.json")
    }
}
