//! One config, after `-o` and the matrix, → an [`Experiment`].

mod benchmarks;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use labelmill_providers::Env;

use self::benchmarks::read_benchmark;
use super::benchmark::Benchmark;
use super::keys::{Options, Place, Section, TOP};
use super::{Experiment, slug, variables};
use crate::job::{Agent, Choice, Keys, SandboxKind, Scorer, Settings};
use crate::yaml::Node;
use crate::{paths, spelling};

/// AlphaDiana's names for ours, which it has once for each benchmark.
const OTHER_AGENT_NAMES: [(&str, &str); 4] = [
    ("terminal_bench2_docker", "direct_llm"),
    ("terminal_bench2_opencode", "opencode"),
    ("terminal_bench2_openclaw", "openclaw"),
    ("terminal_bench2_zeroclaw", "zeroclaw"),
];
const OTHER_REWARD_NAMES: [&str; 3] = ["terminal_bench2", "swe_bench", "swebench_pro"];

/// What is the same for every run that a file describes.
pub struct Source<'a> {
    pub file: &'a Path,
    /// The file's folder.
    pub folder: &'a Path,
    pub env: &'a Env,
    /// The flags typed beside the file's name, which win over it.
    pub flags: &'a Settings,
    /// Stands in for a blank `run_id`.
    pub drawn_id: &'a str,
}

/// A section of the form `{name: …, config: {…}}`, or just the name.
struct Part {
    name: Option<(Place, String)>,
    version: Option<(Place, Node)>,
    config: Section,
}

impl Part {
    fn take(top: &mut Section, key: &'static str) -> Result<Self> {
        let mut node = top.take(key).map(|(_, node)| node).unwrap_or_default();
        if node.text().is_some() {
            node.set("config", Node::default())?;
        }
        let mut part = Section::new(key, node)?;
        let (name, config) = (part.text("name")?, part.section("config")?);
        let version = if key == "agent" {
            part.take("version")
        } else {
            None
        };
        part.finish()?;
        Ok(Self {
            name,
            version,
            config,
        })
    }
}

pub fn read(config: Node, suffix: &str, source: &Source) -> Result<Experiment> {
    let mut options = Options::new(source.env, source.folder);
    let mut top = Section::new(TOP, config)?;
    let given_id = top.text("run_id")?.map(|(_, id)| id);
    let series = given_id
        .as_deref()
        .map_or_else(|| source.drawn_id.to_owned(), slug);
    let run_id = format!("{series}{suffix}");
    ensure!(
        run_id.len() <= 200,
        "the run_id {run_id} is too long for a file name; shorten it"
    );
    let output_dir = match top.text("output_dir")? {
        Some((place, text)) => paths::expand_home(Path::new(&options.expand(&place, &text)?)),
        None => PathBuf::from("results"),
    };
    let [agent, benchmark, sandbox, scorer] =
        ["agent", "benchmark", "sandbox", "scorer"].map(|key| Part::take(&mut top, key));
    top.take("matrix");
    options.take_rest(top)?;

    // What the config says wins over these.
    let mut defaults = Settings::default();
    let keys = Keys {
        agent: read_agent(agent?, &mut options)?,
        judge: read_scorer(scorer?, &mut options)?,
    };
    read_sandbox(sandbox?, &mut options)?;
    ensure!(
        !options.settings.has("acknowledge_code_execution"),
        "a config cannot agree for whoever runs it: type --acknowledge_code_execution on the command line"
    );
    let benchmark = read_benchmark(
        benchmark?,
        &series,
        source.flags,
        &mut options,
        &mut defaults,
    )?;

    let mut settings = source
        .flags
        .clone()
        .over(options.settings.clone())
        .over(defaults);
    fill_connection(&mut settings, &keys, source.env);
    settings.set("run_id", &run_id);
    for name in ["load_params", "update_models", "summarize_log_errors"] {
        ensure!(
            !settings.has(name),
            "--{name} is a command of its own, and does not go with a config"
        );
    }
    // Whether a config resumes goes by its files.
    settings.remove("resume");
    if !settings.has("output") {
        settings.set("output", output_dir.join(format!("{run_id}.csv")));
    }
    let mut job = settings.resolve().map_err(|error| options.explain(error))?;
    settings.warn_of_idle(&job);
    job.experiment.keys = keys;
    job.harness.sources.push(source.file.to_owned());
    if let Benchmark::Registered(registered) = &benchmark {
        job.harness.sources.extend(registered.path.clone());
    }
    match (&benchmark, job.files.input.as_slice()) {
        (Benchmark::Table, [_]) => {}
        (Benchmark::Table, []) => {
            bail!("there are no tasks: set benchmark.name, or benchmark.config.path for a table")
        }
        (Benchmark::Table, _) => {
            bail!("a run has one table; list several under `matrix: benchmark.config.path`")
        }
        (_, inputs) => {
            ensure!(
                inputs.is_empty(),
                "an input is for the benchmark called table; remove one of the two"
            )
        }
    }
    Ok(Experiment {
        file: source.file.to_owned(),
        series,
        run_id,
        is_named: given_id.is_some(),
        job,
        benchmark,
    })
}

/// Returns the key, if the config spells it out.
fn read_agent(agent: Part, options: &mut Options) -> Result<Option<String>> {
    let Part {
        name,
        version,
        mut config,
    } = agent;
    let name = name.map(|(place, name)| {
        let other = OTHER_AGENT_NAMES.iter().find(|(other, _)| *other == name);
        (place, other.map_or(name, |(_, own)| (*own).to_owned()))
    });
    if let Some((place, name)) = &name {
        let (general, named) = (["direct_llm", "command"], Choice::all::<Agent>());
        let named = || named.iter().map(|agent| agent.name.as_str());
        if named().any(|known| known == name) {
            options.set("agent", place.clone(), &Node::typed(name))?;
        } else if !general.contains(&name.as_str()) {
            let advice = spelling::advice(name, general.into_iter().chain(named()));
            bail!("{place}: no agent is called {name}; {advice}");
        }
    }
    if let Some((place, version)) = version {
        options.set("agent_version", place, &version)?;
    }
    for (key, fact) in [
        ("stream", "replies are read whole"),
        ("top_logprobs", "only the answer's own logprob is kept"),
    ] {
        if let Some((place, _)) = config.take(key).filter(|(_, value)| value.json() != false) {
            tracing::info!("{place} has no effect: {fact}.");
        }
    }
    let names_key = config.has("api_key");
    let key = read_key(&mut config, "api_key_var", options)?;
    options.take_rest(config)?;
    let has_command = options.settings.has("agent_command");
    if let Some((place, name)) = name {
        ensure!(
            name != "command" || has_command,
            "{place}: command needs agent.config.command, a list of words"
        );
        ensure!(
            name == "command" || !has_command,
            "{place}: {name} takes no command; name the agent command"
        );
    }
    if has_command && names_key {
        tracing::warn!(
            "a harness is not given api_key; grant it the variable with agent.config.env"
        );
    }
    Ok(key)
}

fn read_sandbox(sandbox: Part, options: &mut Options) -> Result<()> {
    if let Some((place, name)) = sandbox.name.filter(|(_, name)| name != "none") {
        // Said before its keys are read, which would all be unknown.
        SandboxKind::parse(&name).map_err(|why| anyhow::anyhow!("{place}: {name}: {why}"))?;
        options.set("sandbox", place, &Node::typed(&name))?;
    }
    options.take_rest(sandbox.config)
}

/// Returns the judge's key, if the config spells it out.
fn read_scorer(scorer: Part, options: &mut Options) -> Result<Option<String>> {
    let Part {
        name, mut config, ..
    } = scorer;
    if let Some((place, mut name)) = name {
        if OTHER_REWARD_NAMES.contains(&name.as_str()) {
            name = "reward".to_owned();
        }
        let scorers = Choice::all::<Scorer>();
        let names = || scorers.iter().map(|scorer| scorer.name.as_str());
        ensure!(
            names().any(|known| known == name),
            "{place}: no scorer is called {name}; {}",
            spelling::advice(&name, names())
        );
        options.set("scorer", place, &Node::typed(&name))?;
    }
    let key = read_key(&mut config, "judge_api_key_var", options)?;
    options.take_rest(config)?;
    Ok(key)
}

/// Reads `api_key`. Of `$NAME` only the name is kept, as the option `variable_option`.
fn read_key(
    config: &mut Section,
    variable_option: &str,
    options: &mut Options,
) -> Result<Option<String>> {
    let Some((place, text)) = config.text("api_key")? else {
        return Ok(None);
    };
    let key = match variables::expand(&text, options.env) {
        Ok(key) => Some(key).filter(|key| key != "EMPTY"),
        Err(_) if text.starts_with('$') || text.contains("${") => None,
        Err(_) => Some(text.clone()),
    };
    match variables::sole(&text).filter(|_| key.is_some()) {
        Some(name) => options
            .set(variable_option, place, &Node::typed(name))
            .map(|()| None),
        None => Ok(key),
    }
}

/// What is blank comes from the `OPENAI_` variables. A server of one's own may need no key.
fn fill_connection(settings: &mut Settings, keys: &Keys, env: &Env) {
    if settings.has("agent_command") || settings.has("agent") {
        let takes_both = settings
            .text("agent")
            .is_some_and(|name| !["oracle", "nop"].contains(&name));
        for (name, variable) in [
            ("model", "OPENAI_MODEL_NAME"),
            ("base_url", "OPENAI_BASE_URL"),
        ] {
            let is_mentioned =
                |word: &std::ffi::OsString| word.to_string_lossy().contains(&format!("{{{name}}}"));
            let is_needed = !settings.has(name)
                && (takes_both || settings.all("agent_command").iter().any(is_mentioned));
            env.get(variable)
                .filter(|_| is_needed)
                .inspect(|value| settings.set(name, value));
        }
        settings.set(
            "provider",
            settings.text("provider").unwrap_or("command").to_owned(),
        );
    }
    let has_key = env.get("OPENAI_API_KEY").is_some_and(|key| key != "EMPTY");
    let has_any = |settings: &Settings, names: &[&str]| names.iter().any(|name| settings.has(name));
    let is_named = settings.has("provider");
    if !is_named || settings.text("provider") == Some("openai") {
        // Left unset, it would mean the baseline classifier wherever the model is missing.
        settings.set("provider", "openai");
        if let Some(model) = env
            .get("OPENAI_MODEL_NAME")
            .filter(|_| !settings.has("model"))
        {
            settings.set("model", model);
        }
        let variable = settings
            .text("api_base_var")
            .unwrap_or("OPENAI_BASE_URL")
            .to_owned();
        let address = settings.text("base_url").or(env.get(&variable));
        let is_own_server = address.is_some_and(|address| !address.contains("//api.openai.com"));
        let names_key =
            keys.agent.is_some() || has_any(settings, &["api_key_var", "api_key_file", "no_auth"]);
        if is_own_server && !has_key && !names_key {
            settings.set("no_auth", "true");
        }
        if is_own_server
            && !is_named
            && settings.has("max_output_tokens")
            && !settings.has("max_output_field")
        {
            settings.set("max_output_field", "max_tokens");
        }
        // OpenAI's profile leaves out these two, which vLLM and its like do take.
        if is_own_server && !is_named && has_any(settings, &["enable_thinking", "top_k"]) {
            settings.set("provider", "compatible");
            settings.set("api_base_var", variable);
            if !names_key && has_key {
                settings.set("api_key_var", "OPENAI_API_KEY");
            }
        }
    }
    let is_elsewhere = settings.has("judge_base_url")
        && settings.text("judge_base_url") != settings.text("base_url");
    if is_elsewhere
        && !has_key
        && keys.judge.is_none()
        && !has_any(settings, &["judge_api_key_var", "judge_provider"])
    {
        settings.set("judge_no_auth", "true");
    }
}
