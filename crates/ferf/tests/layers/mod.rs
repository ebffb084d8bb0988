//! Dependencies point down: between the layers of crates, and from the commands to what they share.

use std::path::{Path, PathBuf};

use crate::checkout;

/// The folders of `crates`, from the bottom up. `ferf` is above them all.
const LAYERS: [&str; 5] = ["formats", "core", "capture", "analysis", "output"];
/// The modules that may name commands, since they dispatch to them or list them.
const DISPATCHERS: [&str; 3] = ["main.rs", "manual", "cmd/mod.rs"];

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(&path).into_iter().flat_map(files_in).collect() } else { vec![path] }
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

#[test]
fn no_crate_depends_on_a_higher_layer() {
    let mut higher = vec!["ferf".to_owned()];
    for layer in LAYERS.iter().rev() {
        let crates = entries(&checkout("crates").join(layer));
        for folder in &crates {
            let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap();
            for key in manifest.lines().filter_map(|line| line.split(['.', ' ']).next()) {
                assert!(!higher.iter().any(|name| name == key), "{} depends on {key}", name(folder));
            }
        }
        higher.extend(crates.iter().map(|folder| name(folder)));
    }
}

#[test]
fn the_code_map_has_each_crate_above_those_that_it_uses() {
    let map = std::fs::read_to_string(checkout("ARCHITECTURE.md")).unwrap();
    let row =
        |folder: &Path| map.find(&format!("| `{}` | `{}` |", name(folder.parent().unwrap()), name(folder)));
    let crates = LAYERS.map(|layer| entries(&checkout("crates").join(layer))).concat();
    for user in &crates {
        assert!(row(user).is_some(), "{} has no row", name(user));
        let manifest = std::fs::read_to_string(user.join("Cargo.toml")).unwrap();
        let product = manifest.split("[dev-dependencies]").next().unwrap();
        for used in crates.iter().filter(|used| product.contains(&format!("\n{}.", name(used)))) {
            assert!(row(user) < row(used), "{} is below {}, which it uses", name(user), name(used));
        }
    }
}

/// A command can be reached only through the word `cmd`, or from another by climbing out of that with `super`.
#[test]
fn nothing_imports_a_command() {
    let source = checkout("crates/ferf/src");
    for file in files_in(source.clone()) {
        let module = file.strip_prefix(&source).unwrap();
        if DISPATCHERS.iter().any(|dispatcher| module.starts_with(dispatcher)) {
            continue;
        }
        let text = std::fs::read_to_string(&file).unwrap();
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            let mut words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            assert!(!words.any(|word| word == "cmd"), "{} imports a command: {line}", module.display());
        }
        if let Ok(within) = module.strip_prefix("cmd") {
            let depth = within.iter().count() - usize::from(within.ends_with("mod.rs"));
            // Unit tests are one module further down.
            let product = text.split("#[cfg(test)]").next().unwrap();
            assert!(!product.contains(&"super::".repeat(depth)), "{} leaves its command", module.display());
        }
    }
}
