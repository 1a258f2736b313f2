//! Which of a job's options the page may set. An option that is added later is closed to it unless it is harmless
//! by its kind: a switch, a number or one of a few words, in a group that starts no program.

use anyhow::{Context, Result, ensure};
use labelmill::Job;
use labelmill::job::{Mark, OptionInfo, ValueKind};
use serde_json::{Map, Value, json};

use super::{App, lock};

pub type Options = Map<String, Value>;

/// One option of each group that is open to the page.
const GROUPS: [&str; 9] = [
    "input",
    "limit",
    "model",
    "system_prompt",
    "temperature",
    "threads",
    "max_cost",
    "escalate_model",
    "task_name",
];
/// These are text, but name no file, variable or program. `keys` guards `base_url`.
const TEXTS: [&str; 23] = [
    "split",
    "id_column",
    "text_column",
    "truth_column",
    "file_column",
    "template",
    "encoding",
    "sheet",
    "delimiter",
    "model",
    "provider",
    "base_url",
    "price",
    "prompt_cache_key",
    "extra_body_json",
    "escalate_model",
    "escalate_provider",
    "escalate_price",
    "task_name",
    "task_description",
    "tags",
    "group_by",
    "cluster_by",
];
/// Files that are read, and must be in the study's folder.
const FILES: [&str; 4] = ["input", "labels", "few_shot_file", "prices"];
/// The app decides these, or they start a program.
const CLOSED: [&str; 4] = ["yes", "no_auth", "no_metrics", "vertex_auto_adc_login"];

pub fn is_offered(option: &OptionInfo) -> bool {
    let is_in_group = GROUPS
        .iter()
        .filter_map(|name| Job::option(name))
        .any(|first| first.heading == option.heading);
    let is_plain = matches!(
        option.kind,
        ValueKind::Switch | ValueKind::Integer | ValueKind::Number
    ) || !option.choices.is_empty();
    TEXTS.contains(&option.name)
        || FILES.contains(&option.name)
        || is_in_group && is_plain && !option.is(Mark::Hidden) && !CLOSED.contains(&option.name)
}

/// What the form calls an option.
pub fn caption(name: &str) -> String {
    match name {
        "max_cost" => "Budget".into(),
        "base_url" => "Address".into(),
        "truth_column" => "Gold column".into(),
        "id_column" => "ID column".into(),
        _ => name[..1].to_uppercase() + &name[1..].replace('_', " "),
    }
}

impl App {
    /// The fields of the form, from the schema of a job, and the providers.
    pub(super) fn form(&self) -> Result<Value> {
        let schema = schemars::schema_for!(Job);
        let field = |option: &OptionInfo| {
            json!({
                "name": option.name,
                "caption": caption(option.name),
                "heading": option.heading,
                "help": option.help,
                "schema": schema.as_value()["properties"][option.name], "default": option.default,
            })
        };
        let fields: Vec<Value> = Job::options()
            .iter()
            .filter(|option| is_offered(option))
            .map(field)
            .collect();
        Ok(json!({ "fields": fields, "providers": self.providers()? }))
    }

    /// Sets some of the study's options. Null brings back the default.
    pub(super) fn change_options(&self, changes: Options) -> Result<Value> {
        let _editing = lock(&self.editing);
        let mut options = self.study.options()?;
        options.extend(changes);
        options.retain(|name, value| {
            !value.is_null()
                && value != ""
                && Job::option(name).is_none_or(|option| option.default != *value)
        });
        options.shift_remove("codebook");
        self.check(&options)?;
        Job::try_from(options.clone())?;
        // So that `--load_params study.json` finds it.
        if self.study.file("codebook.yaml")?.exists() {
            options.insert("codebook".into(), "codebook.yaml".into());
            options.shift_remove("truth_column");
        }
        self.study.set_options(&options)?;
        self.overview()
    }

    /// The study's options, checked again since the file can be edited.
    pub(super) fn options(&self) -> Result<Options> {
        let mut options = self.study.options()?;
        options.shift_remove("codebook");
        self.check(&options).context("study.json")?;
        Ok(options)
    }

    pub(super) fn check(&self, options: &Options) -> Result<()> {
        for (name, value) in options {
            ensure!(
                Job::option(name).is_some_and(is_offered),
                "{name} cannot be set in the browser; use the command line, or a YAML experiment in the study's folder"
            );
            if FILES.contains(&name.as_str()) {
                // `-` is standard input, and `~` the home folder.
                let file = value
                    .as_str()
                    .filter(|file| !file.starts_with(['-', '~']) && file.trim() == *file);
                self.study.file(
                    file.with_context(|| format!("{name} must name one file of the study"))?,
                )?;
            }
        }
        Ok(())
    }

    /// The options of a run of the study as it stands.
    pub(super) fn run_options(&self) -> Result<Options> {
        let _editing = lock(&self.editing);
        let mut options = self.options()?;
        ensure!(
            options.contains_key("input"),
            "there is no table yet; add one in the step Data"
        );
        let codebook = self
            .study
            .keep_codebook()?
            .context("there is no codebook yet; write one in the step Codebook")?;
        options.insert("codebook".into(), codebook.into());
        self.bind_key(&mut options)?;
        Ok(options)
    }
}
