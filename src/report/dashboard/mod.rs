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

/// Each module comes after those that it imports.
const MODULES: &[&str] = &[
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/state.js"),
    include_str!("page/runs.js"),
    include_str!("page/table.js"),
    include_str!("page/plot.js"),
    include_str!("page/filters.js"),
    include_str!("page/leaderboard.js"),
    include_str!("page/tradeoffs.js"),
    include_str!("page/profiles.js"),
    include_str!("page/agreement.js"),
    include_str!("page/rows.js"),
    include_str!("page/confusion.js"),
    include_str!("page/confidence.js"),
    include_str!("page/trials.js"),
    include_str!("page/cascade.js"),
    include_str!("page/run.js"),
    include_str!("page/command.js"),
    include_str!("page/fields.js"),
    include_str!("page/builder.js"),
    include_str!("page/main.js"),
];

const STYLES: [&str; 4] = [
    include_str!("page/base.css"),
    include_str!("page/controls.css"),
    include_str!("page/figures.css"),
    include_str!("page/builder.css"),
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

/// Writes the page.
pub fn write(out: &mut impl Write, runs: &impl Serialize) -> Result<()> {
    let data = Data {
        version: env!("CARGO_PKG_VERSION"),
        generated: jiff::Timestamp::now().to_string(),
        flags: flags::all(),
        prices: Prices::bundled().standard().map(suggestion).collect(),
        runs,
    };
    // Without a `<`, no text can end the element that holds it.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    // A browser hashes the text with its line ends as LF, whatever a checkout on Windows made of them.
    let style: String = STYLES
        .iter()
        .flat_map(|sheet| sheet.lines())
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
fn joined(modules: &[&str]) -> String {
    let (mut script, mut importing) = (String::new(), false);
    for line in modules.iter().flat_map(|module| module.lines()) {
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
