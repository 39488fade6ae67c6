//! A page as a browser shows it.

use std::{env, path::PathBuf, process::Command};

use super::{Outcome, output_of, picture};
use crate::message::Image;

const BROWSERS: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// Its own sandbox cannot be set up inside Loom's. Without the bypass list, loopback would not go through
/// the proxy.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --no-first-run --hide-scrollbars \
    --disable-background-networking --disable-component-update --disable-sync --disable-quic \
    --force-webrtc-ip-handling-policy=disable_non_proxied_udp --proxy-bypass-list=<-loopback> \
    --window-size=1280,1000 --virtual-time-budget=3000 --timeout=30000";

pub(super) fn screenshot(url: &str, proxy: &str) -> Outcome<Image> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places =
        BROWSERS.iter().flat_map(|name| env::split_paths(&path).map(move |dir| dir.join(name)));
    let browser = places.find(|file| file.is_file()).unwrap_or_else(|| PathBuf::from(BROWSERS[0]));
    // It makes a socket there, whose path must be short.
    let home = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    let file = home.path().join("page.png");
    let mut command = Command::new(browser);
    command.args(FLAGS.split_whitespace()).args([
        format!("--proxy-server={proxy}"),
        format!("--user-data-dir={}", home.path().join("profile").display()),
        format!("--screenshot={}", file.display()),
        url.to_owned(),
    ]);
    command.envs(
        ["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"].map(|name| (name, home.path())),
    );
    output_of(&mut command, "Chromium")?;
    if !file.exists() {
        return Err("the browser could not load it".into());
    }
    picture::of_file(&file)
}
