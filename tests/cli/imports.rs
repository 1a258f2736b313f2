//! The map of `docs/architecture.md`, as far as the compiler does not enforce it.

use std::fs;
use std::path::{Path, PathBuf};

/// The library's modules. Each may import only those before it, and one that `+` joins it to.
const ORDER: &str = "error sync json platform figures spelling record yaml paths notices events dataset prices job \
                     journal output engine bundle agents scorer answerers compat+study control \
                     report experiment catalogue run server hub commands";

/// The modules of the binary, which the compiler holds to the public API.
const CLIENTS: [&str; 3] = ["main", "cli", "app"];

/// What belongs to a client: the terminal, signals and the end of the process.
const NOT_FOR_A_LIBRARY: [&str; 9] = [
    "println!",
    "print!(",
    "io::stdin()",
    "io::stdout()",
    "io::stderr()",
    "process::exit",
    "tokio::signal",
    "set_global_default",
    "Env::load",
];

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| {
        if path.is_dir() {
            rust_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .collect()
}

/// Each file of the library with its module, and its code without comments or tests.
fn library() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = fs::read_to_string(&path).unwrap();
        let lines = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines();
        let code: Vec<&str> = lines
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        let is_product = !path.ends_with("tests.rs")
            && !["lib", "fuzz"].contains(&module.as_str())
            && !CLIENTS.contains(&module.as_str());
        is_product.then(|| (path, module, code.join("\n")))
    };
    rust_files(&root).into_iter().filter_map(read).collect()
}

/// The first name of each path that starts with `crate::`.
fn imported(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let paths = match rest.strip_prefix('{') {
            Some(group) => group.split("};").next().unwrap().split(',').collect(),
            None => vec![rest],
        };
        let is_end = |c: char| !c.is_alphanumeric() && c != '_';
        names.extend(
            paths
                .into_iter()
                .map(|path| path.trim_start().split(is_end).next().unwrap()),
        );
    }
    names
}

#[test]
fn imports_follow_the_map() {
    let rank = |module: &str| {
        ORDER
            .split_whitespace()
            .position(|layer| layer.split('+').any(|known| known == module))
    };
    let mut faults = Vec::new();
    for (path, module, code) in library() {
        let own = rank(&module).unwrap_or_else(|| panic!("{module} is not on the map"));
        let later = imported(&code)
            .into_iter()
            .filter(|name| rank(name) > Some(own));
        faults.extend(later.map(|name| format!("{} imports {name}", path.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_library_leaves_the_terminal_and_the_process_to_its_clients() {
    for (path, _, code) in library() {
        let found = NOT_FOR_A_LIBRARY.iter().find(|call| code.contains(**call));
        assert_eq!(found, None, "{}", path.display());
    }
}
