//! Asks a person about the actions that need it.

use loom_client::Name;
use loom_contain::{Script, rules};

use crate::{Check, Executor, Refusal, Request, admission::Permissions};

impl Executor {
    /// Has `request`, which is not run here, approved as the policy says, and also as `action` if one is
    /// given. A refusal is recorded.
    pub async fn approve<F: Future<Output = Option<bool>>>(
        &self,
        request: &Request,
        action: Option<Name>,
        ask: impl Fn(Name) -> F,
    ) -> Result<(), Refusal> {
        let approved = async {
            let (script, mut notes) = (Script::of(&request.command), Vec::new());
            let permissions = self.permissions(request, &mut notes).await?;
            let what = script.programs().next().unwrap_or_default().to_owned();
            let actions =
                permissions.actions_in(&script).into_iter().chain(action.map(|it| (it, what)));
            permissions.approve(actions.collect(), ask, &mut notes).await
        };
        self.recording_refusal(request, approved.await).await
    }
}

impl Permissions {
    /// Those that the policy lists, and then those that need approval by default. Each has its command.
    pub(crate) fn actions_in(&self, script: &Script) -> Vec<(Name, String)> {
        let listed =
            self.config.needs_approval.iter().flatten().filter_map(|(action, commands)| {
                Some((action.clone(), commands.iter().find(|it| script.runs(it))?.clone()))
            });
        let usual =
            rules::approvals(script).into_iter().map(|(it, command)| (Name::known(it), command));
        listed.chain(usual).collect()
    }

    /// Asks once for each action that no capability has approved.
    pub(crate) async fn approve<F: Future<Output = Option<bool>>>(
        &self,
        actions: Vec<(Name, String)>,
        ask: impl Fn(Name) -> F,
        notes: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        for (action, command) in actions {
            let note = format!("{action} was approved");
            if self.capabilities.approves(&action) || notes.contains(&note) {
                continue;
            }
            let why = match ask(action.clone()).await {
                Some(true) => {
                    notes.push(note);
                    continue;
                }
                Some(false) => "it was not given".into(),
                None => format!(
                    "there is nobody here to give it; an operator can grant the capability approved:{action}"
                ),
            };
            let reason = format!("{action} ({command}) needs a person's approval, and {why}");
            return Err(Check::Approval.refusal(reason));
        }
        Ok(())
    }
}
