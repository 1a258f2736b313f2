//! `labelmill._native`: the library's public API for the Python package, and the `labelmill` command.
//!
//! Options and results cross as JSON text. The Python files beside this crate give them their Python form.

#[path = "../../src/app/mod.rs"]
mod app;
mod call;
#[path = "../../src/cli/mod.rs"]
mod cli;
mod run;
mod study;
mod table;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::process::ExitCode;

    use pyo3::prelude::*;

    use crate::call::{raise, to_json};
    #[pymodule_export]
    use crate::run::{Engine, Plan, Running};
    #[pymodule_export]
    use crate::study::{Document, Run, Sheet, agree, compare, estimate, open, report_of};
    #[pymodule_export]
    use crate::table::Table;

    /// Runs a command line, and gives its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
        let code = py.detach(|| crate::cli::main(words));
        (0..=u8::MAX)
            .find(|&number| ExitCode::from(number) == code)
            .unwrap_or(1)
    }

    #[pyfunction]
    fn version() -> &'static str {
        env!("CARGO_PKG_VERSION")
    }

    /// Each option of a job: its name, help, type and default.
    #[pyfunction]
    fn options() -> String {
        let options = labelmill::Job::options().iter();
        let describe = |option: &labelmill::job::OptionInfo| {
            let choices: Vec<_> = option.choices.iter().map(|choice| &choice.name).collect();
            serde_json::json!({
                "name": option.name,
                "help": crate::call::with_keywords(option.help),
                "heading": option.heading,
                "kind": option.kind,
                "is_list": option.is_list,
                "default": option.default,
                "choices": choices,
                "is_hidden": option.is(labelmill::job::Mark::Hidden),
            })
        };
        to_json(&options.map(describe).collect::<Vec<_>>())
    }

    #[pyfunction]
    fn data_root(given: Option<PathBuf>) -> PathBuf {
        labelmill::paths::data_root(given.as_deref())
    }

    #[pyfunction]
    fn save_file(content: &[u8], name: &str, folder: PathBuf) -> PyResult<PathBuf> {
        labelmill::commands::save_file(content, name, &folder).map_err(raise)
    }

    /// A checked codebook, from a file or else from YAML or JSON, as JSON and as YAML.
    #[pyfunction]
    fn codebook(path: Option<PathBuf>, text: &str) -> PyResult<(String, String)> {
        let codebook = match path {
            Some(path) => labelmill::read_codebook(&labelmill::paths::expand_home(&path)),
            None => labelmill::parse_codebook(text),
        };
        let codebook = codebook.map_err(raise)?;
        Ok((
            to_json(&codebook),
            labelmill::codebook_to_yaml(&codebook).map_err(raise)?,
        ))
    }
}
