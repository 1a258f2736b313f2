//! The dashboard: one HTML file that holds its own data, script and style.
//!
//! The page's source is in `page/`, and `page/types.d.ts` describes the data.

mod flags;

use std::io::Write;

use anyhow::Result;
use base64::Engine;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::flags::Flag;
use crate::prices::{Price, Prices};

macro_rules! source {
    ($name:literal) => {
        ($name, include_str!(concat!("page/", $name)))
    };
}

/// Each module comes after those that it imports.
const MODULES: &[(&str, &str)] = &[
    source!("dom.js"),
    source!("format.js"),
    source!("state.js"),
    source!("runs.js"),
    source!("table.js"),
    source!("plot.js"),
    source!("filters.js"),
    source!("questions.js"),
    source!("leaderboard.js"),
    source!("tradeoffs.js"),
    source!("profiles.js"),
    source!("agreement.js"),
    source!("rows.js"),
    source!("confusion.js"),
    source!("confidence.js"),
    source!("trials.js"),
    source!("cascade.js"),
    source!("run.js"),
    source!("command.js"),
    source!("fields.js"),
    source!("builder.js"),
    source!("main.js"),
];

const STYLES: [(&str, &str); 4] = [
    source!("base.css"),
    source!("controls.css"),
    source!("figures.css"),
    source!("builder.css"),
];

#[derive(Serialize)]
struct Data<'a, Runs> {
    version: &'static str,
    generated: String,
    flags: Vec<Flag>,
    prices: Vec<Value>,
    #[serde(flatten)]
    runs: &'a Runs,
}

/// One of the page's modules or style sheets, by its file's name, for another page that shows its views.
pub fn source(name: &str) -> Option<&'static str> {
    MODULES
        .iter()
        .chain(&STYLES)
        .find(|(own, _)| *own == name)
        .map(|(_, text)| *text)
}

/// All that the page is given.
pub fn data(runs: &impl Serialize) -> impl Serialize {
    Data {
        version: env!("CARGO_PKG_VERSION"),
        generated: jiff::Timestamp::now().to_string(),
        flags: flags::all(),
        prices: Prices::bundled().standard().map(suggestion).collect(),
        runs,
    }
}

/// Writes the page.
pub fn write(out: &mut impl Write, runs: &impl Serialize) -> Result<()> {
    // Without a `<`, no text can end the element that holds it.
    let data = serde_json::to_string(&data(runs))?.replace('<', "\\u003c");
    // A browser hashes the text with its line ends as LF, whatever a checkout on Windows made of them.
    let style: String = STYLES
        .iter()
        .flat_map(|(_, sheet)| sheet.lines())
        .flat_map(|line| [line, "\n"])
        .collect();
    let script = joined(MODULES);
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; img-src data:; base-uri 'none'; form-action 'none'",
        hash_source(&script),
        hash_source(&style)
    );
    Ok(write!(
        out,
        include_str!("page/index.html"),
        policy = policy,
        style = style,
        data = data,
        script = script
    )?)
}

fn suggestion((provider, model, price): (&str, &str, Price)) -> Value {
    json!({ "provider": provider, "model": model, "input": price.input, "output": price.output })
}

/// The modules as one script, since a page opened from a file cannot import. So their top-level names
/// share a scope, and must differ.
fn joined(modules: &[(&str, &str)]) -> String {
    let (mut script, mut importing) = (String::new(), false);
    for line in modules.iter().flat_map(|(_, module)| module.lines()) {
        if importing || line.starts_with("import ") {
            importing = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
}

/// How a content security policy names the one script or style that it allows.
fn hash_source(text: &str) -> String {
    format!(
        "'sha256-{}'",
        base64::engine::general_purpose::STANDARD.encode(Sha256::digest(text))
    )
}
