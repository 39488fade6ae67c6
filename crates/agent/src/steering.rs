//! What a person says while a turn is under way.

use tokio::sync::watch;

/// Prompts that wait for the turn's next step.
#[derive(Default)]
pub(crate) struct Steering(watch::Sender<Vec<String>>);

impl Steering {
    pub(crate) fn push(&self, prompt: String) {
        self.0.send_modify(|prompts| prompts.push(prompt));
    }

    pub(crate) fn take(&self) -> Vec<String> {
        self.0.send_replace(Vec::new())
    }

    pub(crate) fn waiting(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    /// Completes once there is one.
    pub(crate) async fn arrival(&self) {
        let _ = self.0.subscribe().wait_for(|prompts| !prompts.is_empty()).await;
    }
}
