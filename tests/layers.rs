//! No import runs upward or in a circle, between the server's features or between crates.

use std::{collections::BTreeSet, fs, path::Path};

use syn::visit::{self, Visit};

/// From the bottom up. A crate may use only those in earlier rows.
const CRATES: [&str; 8] = [
    "codemap disk embed shell tls",
    "contain schemas",
    "pager queue wasm weave",
    "client store",
    "decide exec runtimes server",
    "schedule",
    "agent",
    "fabric bench",
];

/// Pairs of which the first must not know the second, though that is below it.
const APART: [(&str, &str); 7] = [
    ("store", "queue"),
    ("server", "client"),
    ("server", "queue"),
    ("exec", "store"),
    ("runtimes", "store"),
    ("agent", "store"),
    ("agent", "server"),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn a_crate_uses_only_those_below_it() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]).current_dir(root());
    let metadata: serde_json::Value =
        serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let own = |package: &serde_json::Value| {
        Some(package["name"].as_str()?.strip_prefix("loom-")?.to_owned())
    };
    let row = |name: &str| {
        let row = CRATES.iter().position(|row| row.split(' ').any(|known| known == name));
        row.unwrap_or_else(|| panic!("give loom-{name} a row in tests/layers.rs"))
    };
    for package in metadata["packages"].as_array().unwrap() {
        let user = own(package).unwrap();
        for used in package["dependencies"].as_array().unwrap().iter().filter_map(own) {
            let is_allowed = row(&used) < row(&user) && !APART.contains(&(&user, &used));
            assert!(is_allowed, "loom-{user} must not use loom-{used}");
        }
    }
}

#[test]
fn a_feature_of_the_server_uses_only_those_listed_before_it() {
    let source = root().join("loom-server/src");
    let parse = |path: &Path| syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
    let name = |item| {
        if let syn::Item::Mod(module) = item { Some(module.ident.to_string()) } else { None }
    };
    let features: Vec<_> =
        parse(&source.join("lib.rs")).items.into_iter().filter_map(name).collect();
    let mut imports = 0;
    for file in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
        let module = file.path().strip_prefix(&source).unwrap().with_extension("");
        if file.path().extension().is_none_or(|ending| ending != "rs") || module == Path::new("lib")
        {
            continue;
        }
        let place = features.iter().position(|feature| module.starts_with(feature)).unwrap();
        let depth = module.iter().filter(|part| *part != "mod").count();
        let mut found = FromRoot { depth, names: BTreeSet::new() };
        found.visit_file(&parse(file.path()));
        // The root's other names would hide which feature they come from.
        for name in found.names.iter().filter(|name| !["Error", "Result"].contains(&name.as_str()))
        {
            assert!(features[..=place].contains(name), "{} must not use {name}", module.display());
            imports += 1;
        }
    }
    assert!(imports > features.len());
}

/// Gathers the names that a file reaches from its crate's root.
struct FromRoot {
    /// How many `super`s lead to the root.
    depth: usize,
    names: BTreeSet<String>,
}

impl FromRoot {
    fn add(&mut self, path: &[String]) {
        let supers = path.iter().take_while(|part| *part == "super").count();
        let is_crate = path.first().is_some_and(|first| first == "crate");
        if is_crate || supers == self.depth {
            self.names.extend(path.get(supers.max(1)).cloned());
        }
    }

    fn add_tree(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(parent) => {
                path.push(parent.ident.to_string());
                return self.add_tree(path, &parent.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_tree(path.clone(), tree));
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => path.push(ident.to_string()),
            syn::UseTree::Glob(_) => path.push("*".into()),
        }
        self.add(&path);
    }
}

impl Visit<'_> for FromRoot {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&path.segments.iter().map(|part| part.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.depth += 1;
        visit::visit_item_mod(self, module);
        self.depth -= 1;
    }
}
