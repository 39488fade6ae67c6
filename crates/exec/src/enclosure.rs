//! The sandbox and the environment that a policy comes to on this machine.

use std::{env, ffi::OsString, fs, path::Path};

use loom_contain::{Capabilities, Error, Sandbox, Tier, key_stores};
use loom_schemas::{SandboxTier, encoding::text_of, mask};

use crate::{
    Executor, Request, admission::Permissions, command_env::CommandEnv, health::HEALTH_LIMIT,
    is_secret_variable, tool_settings,
};

/// What, in Loom's home, keeps a command's own calls of `loom` from storing what they should not.
const CAPTURE_SETTINGS: [&str; 3] = ["loom.toml", "paused.json", "sharing.json"];

impl Executor {
    pub(crate) async fn command_env(
        &self,
        request: &Request,
        Permissions { config, capabilities, .. }: &Permissions,
        notes: &mut Vec<String>,
    ) -> Result<CommandEnv, Error> {
        let mut environment = environment(request, capabilities);
        // A machine's setting does not outrank an entity's stricter tier.
        if config.sandbox_tier.is_none_or(|tier| tier == SandboxTier::T1) {
            let (is_contained, note) = self.operator.contains(&self.root);
            notes.extend(note);
            if !is_contained {
                return Ok(CommandEnv { sandbox: None, environment });
            }
        }
        let tier = match config.sandbox_tier {
            Some(SandboxTier::T1) => Tier::T1,
            Some(SandboxTier::T2) => Tier::T2,
            Some(SandboxTier::T3) => Tier::T3,
            None => self.default_tier(notes).await?,
        };
        let (mut sandbox, caveats) = capabilities.apply(self.without_keys(tier).tied_to_caller());
        notes.extend(caveats);
        self.also_writable.iter().try_for_each(|path| sandbox.allow(path))?;
        if sandbox.writable().next().is_some() {
            sandbox.allow_tools(&self.operator.package_caches(&self.root));
        }
        if tier < Tier::T3 {
            let copies = self.operator.home.join("cache/settings");
            environment.extend(tool_settings::replace(&mut sandbox, &copies)?);
        }
        self.operator.check(&sandbox)?;
        Ok(CommandEnv { sandbox: Some(sandbox), environment })
    }

    /// The stronger of `t1` and `t2` that this machine can enforce.
    async fn default_tier(&self, notes: &mut Vec<String>) -> Result<Tier, Error> {
        let try_t2 = async || {
            let tried = Sandbox::new(self.root.clone()).can_enforce_t2(HEALTH_LIMIT).await?;
            Ok::<_, Error>(tried.err().map(|why| why.to_string()))
        };
        let Some(why) = self.why_not_t2.get_or_try_init(try_t2).await? else { return Ok(Tier::T2) };
        if cfg!(target_os = "linux") {
            notes.push(format!("commands run at t1, the weaker tier: {why}"));
        }
        Ok(Tier::T1)
    }

    /// A sandbox in which neither Loom's home nor the user's keys can be read.
    fn without_keys(&self, tier: Tier) -> Sandbox {
        let home = &self.operator.home;
        let own =
            self.operator.hook_folders.iter().chain(&self.operator.also_guarded).chain([home]);
        let included = tool_settings::git_files().into_iter().filter(|file| has_secret(file));
        let hidden = key_stores(has_secret).into_iter().chain(included).chain(own.cloned());
        let mut sandbox =
            Sandbox::new(self.root.clone()).at(tier).hiding(hidden).keeping_refs(self.keeps_refs);
        let settings = &self.operator.file;
        let has_key = settings.token.is_some()
            || settings.database_url.is_some()
            || settings.webhook.is_some()
            || settings.ntfy.is_some();
        for name in CAPTURE_SETTINGS.into_iter().filter(|_| tier < Tier::T3) {
            let file = home.join(name);
            if !(has_secret(&file) || (has_key && name == CAPTURE_SETTINGS[0])) {
                // Most homes lack some of them.
                let _ = sandbox.allow_reading(&file);
            }
        }
        sandbox
    }
}

fn has_secret(file: &Path) -> bool {
    let bytes = if file.is_file() { fs::read(file).unwrap_or_default() } else { Vec::new() };
    let text = text_of(&bytes);
    mask(&text) != text
}

/// What the request asks for, and the removal of each secret that is not granted.
fn environment(
    request: &Request,
    capabilities: &Capabilities,
) -> Vec<(OsString, Option<OsString>)> {
    let secrets = env::vars_os().filter_map(|(name, value)| {
        let text = name.to_string_lossy();
        let is_withheld = is_secret_variable(&text, &value.to_string_lossy())
            && !capabilities.grants_variable(&text);
        // Git refuses to run if one of its numbered settings has no value.
        let blank = text.starts_with("GIT_CONFIG_VALUE_").then(OsString::new);
        is_withheld.then_some((name, blank))
    });
    let asked = request.environment.iter().filter(|(name, value)| {
        value.is_some() || !capabilities.names_variable(&name.to_string_lossy())
    });
    secrets.chain(asked.cloned()).collect()
}
