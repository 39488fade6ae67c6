//! Asks a decision server, and the words of that exchange.

use std::time::Duration;

use loom_schemas::{Json, Masker, text::one_line};
use reqwest::{Client, Url, header::CONTENT_TYPE, redirect};
use serde::{Deserialize, Serialize};

use crate::{Error, Item, Proposal, Question, Result};

/// The most items that one question may be asked of.
pub const ITEMS: usize = 5000;
/// The most that one request holds.
pub(crate) const BATCH: usize = 100;
const TIMEOUT: Duration = Duration::from_mins(1);
const ERROR_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) question: Question,
    pub(crate) items: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) model: String,
    pub(crate) answers: Vec<Answer>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) answer: String,
    pub(crate) confidence: f32,
}

/// A client of one decision server.
#[derive(Clone, Debug)]
pub struct Decider {
    http: Client,
    url: Url,
    masker: Masker,
}

impl Decider {
    /// Items are masked before they are sent.
    pub fn new(address: &str, masker: Masker) -> Result<Self> {
        let url = Url::parse(&format!("{}/decide", address.trim().trim_end_matches('/')));
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::of("decision_url", "must start with http:// or https://"))?;
        let http = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
        let http = if url.scheme() == "http" { http.no_proxy().tls_certs_only([]) } else { http };
        Ok(Self {
            http: http.build().map_err(|error| Error::of("decision_url", error))?,
            url,
            masker,
        })
    }

    /// An answer for each item, in order. Only an item's start is read.
    pub async fn ask(&self, question: &Question, items: &[impl AsRef<str>]) -> Result<Proposal> {
        if !(1..=ITEMS).contains(&items.len()) {
            return Err(Error::of("items", "give from 1 to 5,000"));
        }
        let mut proposal = Proposal { question: question.clone(), model: None, items: Vec::new() };
        for batch in items.chunks(BATCH) {
            let items = batch.iter().map(|it| Item::of(it.as_ref(), &self.masker).text).collect();
            let request = Request { question: question.clone(), items };
            let failed = |why| {
                Error::of(
                    format_args!(
                        "the decision server at {}",
                        self.url.origin().ascii_serialization()
                    ),
                    why,
                )
            };
            let reply = self.post(&request).await.map_err(failed)?;
            for (text, Answer { answer, confidence }) in
                request.items.into_iter().zip(reply.answers)
            {
                let label = question.label(&answer).filter(|_| (0.0..=1.0).contains(&confidence));
                let wrong = || {
                    failed(format!(
                        "it answered {:?} with {confidence}",
                        one_line(&answer, ERROR_BYTES)
                    ))
                };
                let answer = Some(label.ok_or_else(wrong)?.into());
                proposal.items.push(Item { text, answer, confidence: Some(confidence) });
            }
            proposal.model = Some(one_line(&reply.model, ERROR_BYTES));
        }
        Ok(proposal)
    }

    async fn post(&self, request: &Request) -> std::result::Result<Reply, String> {
        let post = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let sent = post.body(Json::of(request).text().to_owned()).send().await;
        let response = sent.map_err(|_| "it does not answer; `loom decide serve` starts one")?;
        let (status, body) = (response.status(), response.text().await.unwrap_or_default());
        let reply = serde_json::from_str::<Reply>(&body).ok();
        let is_whole = |it: &Reply| status.is_success() && it.answers.len() == request.items.len();
        reply.filter(is_whole).ok_or_else(|| format!("{status} {}", one_line(&body, ERROR_BYTES)))
    }
}
