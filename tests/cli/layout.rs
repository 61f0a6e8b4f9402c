//! Imports point down the layers, and never go in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::manual::project;

/// From the top. Modules of one layer may use each other, but not in a circle.
const BINARY: &[&str] = &["cli web mcp", "view", "app", "runtime", "config", "base", "os"];
const CORE: &[&str] = &[
    "report advice",
    "daemon",
    "run",
    "write_path",
    "quota placement agent network notice fleet",
    "ports",
    "model",
];

type Module = Vec<String>;

/// The code of each module under `dir`, without its comments and tests.
fn sources(dir: &Path, parent: &[String], found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own = Some(name).filter(|name| !["mod", "lib", "main"].contains(name));
        let module: Module = parent.iter().cloned().chain(own.map(String::from)).collect();
        if name == "tests" {
            continue;
        } else if path.is_dir() {
            sources(&path, &module, found);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            found.insert(module, code.filter(|line| !line.trim().starts_with("//")).collect());
        }
    }
}

/// The paths in `code` that begin with `crate::` or `super::`, with a list in braces spread out.
fn imports(module: &Module, code: &str) -> Vec<Module> {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_:$".contains(letter);
    let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
    let mut found = Vec::new();
    for (at, _) in starts.filter(|(at, _)| !code[..*at].ends_with(is_in_path)) {
        let written = code[at..].split(|letter| !is_in_path(letter)).next().unwrap();
        let list = code[at + written.len()..].strip_prefix('{').and_then(|it| it.split('}').next());
        for last in list.unwrap_or_default().split(',') {
            let mut path = module.clone();
            for part in written.split("::").chain(last.split_whitespace().next()) {
                match part {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "" | "self" => {}
                    name => path.push(name.into()),
                }
            }
            found.push(path);
        }
    }
    found
}

/// Each import that points up, and the sibling modules that import each other in a circle.
fn faults(modules: &BTreeMap<Module, String>, layers: &[&str]) -> Vec<String> {
    let layer = |name: &String| {
        let layer = layers.iter().position(|layer| layer.split(' ').any(|it| it == name));
        layer.unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let (mut faults, mut edges) = (Vec::new(), BTreeSet::new());
    for (from, code) in modules {
        for to in imports(from, code) {
            let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
            let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared)) else { continue };
            if modules.contains_key(to) {
                if shared == 0 && layer(&to[0]) < layer(&from[0]) {
                    faults.push(format!("{} imports {}, which is above it", from[0], to[0]));
                }
                edges.insert((from.join("::"), to.join("::")));
            }
        }
    }
    // What is left when the ends of every chain have been taken away lies on a circle.
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| {
            before.iter().any(|(next, _)| next == to) && before.iter().any(|(_, last)| last == from)
        });
        if edges.len() == before.len() {
            break;
        }
    }
    faults.extend(edges.iter().map(|(from, to)| format!("{from} imports {to}, in a circle")));
    faults
}

#[test]
fn no_import_points_up_or_goes_in_a_circle() {
    let mut found = Vec::new();
    for (dir, layers) in [("src", BINARY), ("crates/core/src", CORE)] {
        let mut modules = BTreeMap::new();
        sources(&project(dir), &[], &mut modules);
        found.extend(faults(&modules, layers));
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn both_faults_are_found() {
    let faults = |files: &[(&str, &str)]| {
        let module = |name: &str| name.split("::").map(String::from).collect();
        faults(&files.iter().map(|(name, code)| (module(name), (*code).into())).collect(), BINARY)
    };
    assert_eq!(faults(&[("os", "use crate::{app, other};"), ("app", "")]).len(), 1);
    let circle = [("app::a", "use super::b::B;"), ("app::b", "crate::app::a::f()")];
    assert_eq!(faults(&circle).len(), 2);
}
