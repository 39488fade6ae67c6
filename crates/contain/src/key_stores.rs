//! Where keys are usually kept.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::paths::homes;

/// One that starts with a variable is from that variable's value, and any other from the home folder.
const STORES: &str = "
    .ssh .gnupg .netrc .git-credentials .password-store .pgpass .my.cnf .vault-token .env
    .aws .azure .kube .docker/config.json .oci .terraform.d/credentials.tfrc.json .pulumi/credentials.json
    .config/doctl .config/gcloud .config/gh .config/git/credentials .config/github-copilot
    .config/glab-cli .config/hub .config/op .config/rclone .config/sops .config/containers/auth.json
    .cargo/credentials .cargo/credentials.toml .gem/credentials .pypirc .config/pypoetry/auth.toml
    .cache/huggingface/token .cache/huggingface/stored_tokens .local/share/keyrings
    .claude/.credentials.json .claude.json .codex/auth.json .copilot/config.json .gemini/.env
    .gemini/oauth_creds.json .hermes/.env .hermes/auth.json .local/share/opencode/auth.json
    .pi/agent/auth.json
    .bash_history .zsh_history .local/share/fish/fish_history
    .mozilla .config/chromium .config/google-chrome
    Library/Cookies Library/Keychains/login.keychain-db
    /etc/shadow /run/secrets
    $AWS_SHARED_CREDENTIALS_FILE $CARGO_HOME/credentials.toml $DOCKER_CONFIG/config.json
    $GH_CONFIG_DIR/hosts.yml $GNUPGHOME $GOOGLE_APPLICATION_CREDENTIALS $KUBECONFIG $NETRC
    $CLAUDE_CONFIG_DIR/.credentials.json $CODEX_HOME/auth.json";
/// Settings that tools need, and in which some people keep a key.
const SETTINGS: &str = "
    .gitconfig .config/git/config .npmrc .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .yarnrc.yml .m2/settings.xml .gradle/gradle.properties
    .bash_profile .bashrc .profile .zprofile .zshenv .zshrc .config/fish/config.fish
    .claude/settings.json .codex/config.toml";

/// The files of these names that the user has. One in `.config` is also looked for where XDG's variable says.
pub fn user_files(names: &[&str]) -> Vec<PathBuf> {
    let home = Vec::from_iter(env::home_dir());
    let mut files: Vec<_> = names.iter().flat_map(|name| places(name, &home)).collect();
    files.dedup();
    files.retain(|file| file.is_file());
    files
}

/// The stores of keys that this machine has, with their symlinks resolved. A file of settings is one if `has_secret`
/// holds for it.
pub fn key_stores(has_secret: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let homes = homes();
    let found = |list: &'static str| list.split_whitespace().flat_map(|it| places(it, &homes));
    let stores = found(STORES).chain(found(SETTINGS).filter(|file| has_secret(file)));
    // Those who keep their dotfiles in a repository have links to the keys.
    let with_contents = stores.flat_map(|store| {
        let entries = fs::read_dir(&store).into_iter().flatten().flatten().map(|it| it.path());
        entries.filter(|entry| entry.is_symlink()).chain([store])
    });
    let mut stores: Vec<_> = with_contents.filter_map(|path| path.canonicalize().ok()).collect();
    // People link a history to /dev/null.
    stores.retain(|it| {
        (it.is_file() || it.is_dir()) && !homes.iter().any(|home| home.starts_with(it))
    });
    stores.sort();
    stores.dedup();
    stores
}

fn places(name: &str, homes: &[PathBuf]) -> Vec<PathBuf> {
    let under = |variable: &str, rest: &str| {
        let value = env::var_os(variable).unwrap_or_default();
        let paths = env::split_paths(&value).filter(|path| path.is_absolute());
        paths.map(|path| if rest.is_empty() { path } else { path.join(rest) }).collect::<Vec<_>>()
    };
    if let Some(named) = name.strip_prefix('$') {
        let (variable, rest) = named.split_once('/').unwrap_or((named, ""));
        return under(variable, rest);
    }
    let moved = [(".config/", "XDG_CONFIG_HOME"), (".local/share/", "XDG_DATA_HOME")];
    let moved = moved.into_iter().filter_map(|(dir, it)| Some(under(it, name.strip_prefix(dir)?)));
    homes.iter().map(|home| home.join(name)).chain(moved.flatten()).collect()
}
