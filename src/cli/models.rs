//! `labelmill models`: the providers that are ready here, or the models of one.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use labelmill_providers::{Env, Model, ProviderInfo, Settings};
use serde_json::{Value, json};

use super::destination::Destination;
use super::flags::{Flags, OfModel};
use labelmill::report::{Document, Grid};

const EXAMPLES: &str = "Examples:
  labelmill models                          the providers, and which have a key (contacts none)
  labelmill models --provider openrouter    one provider's models, with prices where it gives them";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("model", |arg| arg.help("Show only models whose name holds this text").value_name("TEXT")))]
#[command(mut_arg("provider", |arg| arg.help("The provider to ask [default: openai with --model or --base_url, else list the providers]")))]
pub struct Models {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    connection: Flags<OfModel>,
}

impl Models {
    pub fn run(self) -> Result<ExitCode> {
        let connection = self.connection.given.resolve()?.connection;
        let env = super::console::variables()?;
        let document = if connection.is_baseline() {
            providers(&labelmill_providers::providers(
                connection.providers.as_deref(),
                &env,
            )?)
        } else {
            models(&list(&connection.settings(), &env)?)
        };
        self.destination.write("models", &document)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(settings: &Settings, env: &Env) -> Result<Vec<Model>> {
    let mut models = labelmill::commands::list_models(settings, env)?;
    let wanted = settings.model.to_lowercase();
    models.retain(|model| model.id.to_lowercase().contains(&wanted));
    if models.is_empty() {
        let which = if wanted.is_empty() {
            String::new()
        } else {
            format!(" with `{wanted}` in its name")
        };
        tracing::warn!("{} lists no model{which}", settings.provider);
    }
    Ok(models)
}

fn providers(providers: &[ProviderInfo]) -> Document {
    let mut grid = Grid::new(["provider", "key", "key variable", "dialect", "base URL"]);
    let mut json = Vec::new();
    for ProviderInfo {
        name,
        dialect,
        base_url,
        key_var,
        has_key,
        key_optional,
        ..
    } in providers
    {
        let key = match (has_key, key_optional) {
            (true, _) => "found",
            (false, true) => "not needed",
            (false, false) => "missing",
        };
        let url = match base_url {
            Ok(url) => url,
            Err(labelmill_providers::SetupError::NoAddress(_)) => "not set",
            Err(_) => "not usable",
        };
        grid.row([name, key, key_var, &dialect.to_string(), url]);
        json.push(json!({
            "provider": name,
            "has_key": has_key,
            "key_optional": key_optional,
            "api_key_var": key_var,
            "dialect": dialect, "base_url": base_url.as_ref().ok(),
        }));
    }
    let mut document = table(grid, json);
    document.paragraph(
        "Keys go in a file named .env. `labelmill models --provider NAME` lists a provider's models.",
    );
    document
}

fn models(models: &[Model]) -> Document {
    /// A heading, its key in the metadata, and the factor that it is shown with.
    const FIGURES: [(&str, &str, f64); 4] = [
        ("context tokens", "context_size", 1.0),
        ("output tokens", "max_output_tokens", 1.0),
        ("$ / 1M in", "input_cost_per_token", 1e6),
        ("$ / 1M out", "output_cost_per_token", 1e6),
    ];
    let known: Vec<_> = FIGURES
        .iter()
        .filter(|(_, key, _)| models.iter().any(|model| model.metadata.contains_key(*key)))
        .collect();
    let mut grid = Grid::new(
        ["model"]
            .into_iter()
            .chain(known.iter().map(|(heading, ..)| *heading)),
    );
    let mut json = Vec::new();
    for model in models {
        let figures = known.iter().map(|(_, key, factor)| {
            match model.metadata.get(*key).and_then(Value::as_f64) {
                Some(figure) => ((figure * factor * 1e6).round() / 1e6).to_string(),
                None => String::new(),
            }
        });
        grid.row([model.id.clone()].into_iter().chain(figures));
        json.push(
            [("id".to_owned(), json!(model.id))]
                .into_iter()
                .chain(model.metadata.clone())
                .collect(),
        );
    }
    table(grid, json)
}

fn table(grid: Grid, json: Vec<Value>) -> Document {
    let mut document = Document::default();
    document.json = json.into();
    document.csv = grid.clone();
    document.table(grid);
    document
}
