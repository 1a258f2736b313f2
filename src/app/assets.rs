//! The page's files. They are served under their paths in `src/`, so that imports mean the same in an editor.

use std::borrow::Cow;
use std::path::Path;

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "app.css",
    "api.js",
    "charts.js",
    "codebook.js",
    "coder.js",
    "coding.js",
    "data.js",
    "main.js",
    "model.js",
    "parts.js",
    "questions.js",
    "answers.js",
    "results.js",
    "run.js",
    "trial.js",
    "vendor/hooks.js",
    "vendor/preact.js"
];

pub const INDEX: &str = "app/page/index.html";

/// A debug build reads the file from the source tree where it can, so that a change to it needs no new build.
pub fn get(path: &str) -> Option<Cow<'static, str>> {
    let embedded = match path.strip_prefix("app/page/") {
        Some(name) => FILES.iter().find(|(own, _)| *own == name)?.1,
        None => {
            labelmill::commands::dashboard_source(path.strip_prefix("report/dashboard/page/")?)?
        }
    };
    if cfg!(debug_assertions)
        && let Ok(text) =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path))
    {
        return Some(text.into());
    }
    Some(embedded.into())
}

/// Of a user's files, only pictures are shown in the browser; all others are downloads.
pub fn picture_type(name: &str) -> Option<&'static str> {
    match name.rsplit('.').next()?.to_lowercase().as_str() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}
