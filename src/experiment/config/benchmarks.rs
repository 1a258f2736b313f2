//! The `benchmark` section of a config.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Part;
use crate::experiment::benchmark::{
    Benchmark, ContainerEntry, InContainers, Registered, Registry, Task,
};
use crate::experiment::keys::{COLUMNS, Options, Place, Section, TOP, scalar};
use crate::job::Settings;
use crate::paths;
use crate::yaml::{Content, Node};

pub(super) fn read_benchmark(
    benchmark: Part,
    series: &str,
    flags: &Settings,
    options: &mut Options,
    defaults: &mut Settings,
) -> Result<Benchmark> {
    let Part {
        name, mut config, ..
    } = benchmark;
    let registry = Registry::load()?;
    let benchmark = match name.as_ref().map(|(place, name)| (place, name.as_str())) {
        None | Some((_, "table")) => {
            let columns = config
                .take("columns")
                .map(|(_, node)| node)
                .unwrap_or_default();
            if columns.get("problem").is_some() || config.has("problem_field") {
                defaults.set("problems", "true");
            }
            options.take_rest(Section::new(COLUMNS, columns)?)?;
            Benchmark::Table
        }
        Some((place, "custom")) => {
            let (place, problems) = config
                .take("problems")
                .with_context(|| format!("{place}: custom needs benchmark.config.problems"))?;
            Benchmark::Custom(read_problems(&place, problems)?)
        }
        Some((_, name)) if let Some(entry) = registry.in_containers(name) => {
            let root = flags
                .text("data_root")
                .or(options.settings.text("data_root"));
            let usual = paths::data_root(root.map(Path::new))
                .join("benchmarks")
                .join(&entry.name);
            let benchmark = read_containers(entry.clone(), usual, &mut config, options)?;
            defaults.set("container_tasks", &benchmark.folder);
            defaults.set("swe_predictions", entry.patches.to_string());
            defaults.set("scorer", &entry.scorer);
            defaults.set("task_name", &entry.name);
            Benchmark::InContainers(Box::new(benchmark))
        }
        Some((place, name)) => {
            let entry = registry.find(name).with_context(|| place.to_string())?;
            defaults.set("scorer", &entry.scorer);
            defaults.set("system_prompt", &entry.prompt);
            defaults.set("task_name", &entry.name);
            Benchmark::Registered(Box::new(read_registered(
                Registered {
                    entry,
                    ..Registered::default()
                },
                &mut config,
                options,
            )?))
        }
    };
    if matches!(benchmark, Benchmark::Custom(_)) {
        defaults.set("task_name", series);
    }
    if !matches!(benchmark, Benchmark::Table) {
        defaults.set("problems", "true");
    }
    options.take_rest(config)?;
    Ok(benchmark)
}

fn read_problems(place: &Place, problems: Node) -> Result<Vec<Task>> {
    let items = match problems.content {
        Content::List(items) if !items.is_empty() => items,
        _ => bail!("{place} must be a list of one or more {{id, problem, answer}}"),
    };
    let (mut tasks, mut ids) = (Vec::new(), HashSet::new());
    for (index, item) in items.into_iter().enumerate() {
        let path = format!("benchmark.config.problems.{index}");
        let place = Place::new(TOP, &path, &item);
        let mut fields = Section::new(&path, item)?;
        let [id, problem, answer, category] = ["id", "problem", "answer", "category"]
            .map(|key| fields.text(key).map(|found| found.map(|(_, text)| text)));
        fields.finish()?;
        let task = Task {
            id: id?.unwrap_or_else(|| (index + 1).to_string()),
            problem: problem?.with_context(|| format!("{place} has no problem"))?,
            answer: answer?.unwrap_or_default(),
            category: category?.unwrap_or_default(),
            ..Task::default()
        };
        ensure!(
            ids.insert(task.id.clone()),
            "{place}: an earlier problem has the id {} too",
            task.id
        );
        tasks.push(task);
    }
    Ok(tasks)
}

fn read_registered(
    mut registered: Registered,
    config: &mut Section,
    options: &Options,
) -> Result<Registered> {
    let mut text = |key| config.text(key).map(|found| found.map(|(_, text)| text));
    registered.subset = text("subset")?.or(text("data_config")?);
    (registered.split, registered.category) = (text("split")?, text("category")?);
    let entry = &mut registered.entry;
    for (key, names) in [
        ("problem_field", &mut entry.problem),
        ("answer_field", &mut entry.answer),
        ("category_field", &mut entry.category),
    ] {
        if let Some(name) = text(key)? {
            *names = vec![name];
        }
    }
    registered.path = config
        .text("path")?
        .map(|(place, text)| options.path(&place, &text))
        .transpose()?;
    registered.dataset = config
        .text("dataset")?
        .map(|(place, text)| options.expand(&place, &text))
        .transpose()?;
    registered.seed = config
        .take("seed")
        .map(|(place, node)| whole(&place, &node))
        .transpose()?;
    for (place, node) in [config.take("dataset_index"), config.take("dataset_indices")]
        .into_iter()
        .flatten()
    {
        let items = if let Content::List(items) = &node.content {
            items
        } else {
            std::slice::from_ref(&node)
        };
        registered.indices = items
            .iter()
            .map(|item| whole(&place, item))
            .collect::<Result<_>>()?;
    }
    Ok(registered)
}

fn read_containers(
    entry: ContainerEntry,
    usual_folder: PathBuf,
    config: &mut Section,
    options: &Options,
) -> Result<InContainers> {
    for key in ["dataset", "split", "subset"] {
        if let Some((place, _)) = config.take(key) {
            bail!(
                "{place}: the tasks are read from a folder; {}, and set benchmark.config.path",
                entry.source
            );
        }
    }
    let folder = match config.text("path")?.or(config.text("tasks_dir")?) {
        Some((place, text)) => options.path(&place, &text)?,
        None => usual_folder,
    };
    let mut list = |key| -> Result<Vec<String>> {
        let Some((place, node)) = config.take(key) else {
            return Ok(Vec::new());
        };
        let items = match &node.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(&node),
        };
        items
            .iter()
            .map(|item| Ok(scalar(&place, item)?.to_owned()))
            .collect()
    };
    Ok(InContainers {
        task_ids: list("task_ids")?,
        categories: [list("categories")?, list("category")?].concat(),
        exclude: list("exclude")?,
        entry,
        folder,
    })
}

fn whole<T: std::str::FromStr>(place: &Place, node: &Node) -> Result<T> {
    scalar(place, node)?
        .parse()
        .ok()
        .with_context(|| format!("{place} takes whole numbers, 0 or more"))
}
