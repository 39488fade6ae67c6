//! The dashboard is embedded, so a new file in it must cause a build.

fn main() {
    println!("cargo::rerun-if-changed=dashboard");
}
