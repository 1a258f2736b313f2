//! Every request of a tuning belongs to a step: a small run of its own, with a log, in one folder.
//!
//! The search is deterministic given the answers. So a second call takes the same steps, finds them done, and pays nothing.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use labelmill_codebook::{Annotation, Codebook, Item, Question, TaskKind};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::TuneOptions;
use super::split::{GoldRow, Split};
use crate::commands::Frontend;
use crate::dataset::write_table;
use crate::job::Configuration;
use crate::journal::History;
use crate::output::{Answers, Lock};
use crate::record::{Outcome, Status};
use crate::{Engine, ErrorKind, Event, Job, Plan, Preview, Reason, Source, Storage};

/// Holds a hash of all that decides the steps.
const SETTINGS_FILE: &str = "settings.txt";
/// No question is likely to have this name, so it is not taken for a column of gold.
const TEXT_COLUMN: &str = "text of the item";

/// A step ended before its work was done.
#[derive(Debug, thiserror::Error)]
#[error("the tuning has stopped")]
pub struct Stopped(pub Reason);

/// What the model said about a gold row; `None` if the request failed through no fault of the model's.
pub type Answer = Option<Annotation>;

pub struct Steps<'a> {
    engine: &'a Engine,
    frontend: &'a dyn Frontend,
    kind: TaskKind,
    folder: PathBuf,
    labelling: Job,
    reflecting: Job,
    overwrite: bool,
    /// By a hash of the codebook, and the row.
    answers: HashMap<(u64, usize), Answer>,
    /// The dollars and the rows of the steps so far.
    pub labelled: (f64, usize),
    pub reflected: (f64, usize),
    /// Every step would give the same ones.
    warnings: HashSet<String>,
    _lock: Option<Lock>,
}

impl<'a> Steps<'a> {
    pub fn new(
        engine: &'a Engine,
        job: &Job,
        options: &TuneOptions,
        kind: TaskKind,
        output: &Path,
        frontend: &'a dyn Frontend,
    ) -> Result<Self> {
        let mut labelling = Job {
            connection: job.connection.clone(),
            prompting: job.prompting.clone(),
            controls: job.controls.clone(),
            pacing: job.pacing.clone(),
            spending: job.spending.clone(),
            embedding: job.embedding.clone(),
            validation: job.validation.clone(),
            ..Job::default()
        };
        labelling.experiment.keys = job.experiment.keys.clone();
        labelling.rows.random_seed = job.rows.random_seed;
        (labelling.prompting.label_set, labelling.prompting.codebook) = (None, None);
        labelling.files.text_column = (kind != TaskKind::Span).then(|| TEXT_COLUMN.to_owned());

        // The reflecting model is reached as a judge is: the run's key does not follow it elsewhere.
        let mut with_judge = labelling.clone();
        let grading = &mut with_judge.grading;
        grading.judge_model = options
            .reflect_model
            .clone()
            .or(job.connection.model.clone());
        grading.judge_provider = options
            .reflect_provider
            .clone()
            .or(Some(job.connection.provider().to_owned()));
        grading.judge_base_url = options.reflect_base_url.clone();
        grading.judge_no_auth = job.connection.no_auth && options.reflect_base_url.is_some();
        grading.judge_price = options.reflect_price.clone();
        let mut reflecting = Job {
            controls: Default::default(),
            ..with_judge.of_judge()
        };
        reflecting.spending.max_cost = job.spending.max_cost;
        reflecting.prompting.no_explanation = true;
        reflecting.orders.retry_errors = true;
        reflecting.files.text_column = Some(TEXT_COLUMN.to_owned());

        let folder = output.with_extension("tuning");
        for step in [&mut labelling, &mut reflecting] {
            step.files.data_root = Some(folder.clone());
            step.logging.prompt_log_detail = job.logging.prompt_log_detail;
            step.logging.quiet = true;
            step.scoring.no_metrics = true;
            step.orders.dry_run = job.orders.dry_run;
        }
        Ok(Self {
            engine,
            frontend,
            kind,
            folder,
            labelling,
            reflecting,
            overwrite: job.orders.overwrite,
            answers: HashMap::new(),
            labelled: (0.0, 0),
            reflected: (0.0, 0),
            warnings: HashSet::new(),
            _lock: None,
        })
    }

    /// The first step.
    pub fn preview(&mut self, codebook: &Codebook, split: &Split) -> Result<Preview> {
        let items: Vec<&Item> = split.validation.iter().map(|row| &row.item).collect();
        let scratch = tempfile::tempdir()?;
        self.take_examples(codebook, split, scratch.path())?;
        let (job, rows) = (self.labelling.clone(), table(self.kind, &items));
        Ok(self.plan(job, codebook, rows, "first")?.preview()?)
    }

    /// Checks both models, takes the folder, and counts what earlier calls have spent in it.
    pub fn open(&mut self, codebook: &Codebook, split: &Split) -> Result<()> {
        let probe = Item {
            id: "1".to_owned(),
            node: "x".to_owned(),
            ..Item::default()
        };
        if let Err(error) = self.plan(
            self.reflecting.clone(),
            codebook,
            table(TaskKind::Text, &[&probe]),
            "probe",
        ) {
            let message =
                format!("the reflecting model: {error:#}").replace("--price ", "--reflect_price ");
            return Err(crate::Error::from(error).kind().error(message).into());
        }
        let (marker, settings) = (
            self.folder.join(SETTINGS_FILE),
            self.settings(codebook, split)?,
        );
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot make {}", self.folder.display()))?;
        self._lock = Some(Lock::acquire(&marker)?);
        match fs::read_to_string(&marker) {
            Ok(_) if self.overwrite => {
                for part in ["output", "logs"]
                    .map(|name| self.folder.join(name))
                    .iter()
                    .filter(|part| part.exists())
                {
                    fs::remove_dir_all(part)?;
                }
            }
            Ok(earlier) if earlier == settings => {
                tracing::info!("Going on from the answers in {}", self.folder.display())
            }
            Ok(_) => {
                return Err(ErrorKind::OutputExists.error(format!(
                    "{} holds a tuning with other gold, models or settings; choose another --output, or add --overwrite",
                    self.folder.display()
                )).into());
            }
            Err(_) => {}
        }
        crate::paths::replace(&marker, |out| {
            Ok(std::io::Write::write_all(out, settings.as_bytes())?)
        })?;
        for log in self.logs()? {
            crate::run::count_earlier(self.engine, &self.labelling, &log);
        }
        self.take_examples(codebook, split, &self.folder.clone())
    }

    fn logs(&self) -> Result<Vec<PathBuf>> {
        let mut logs = Vec::new();
        for entry in fs::read_dir(self.folder.join("logs")).into_iter().flatten() {
            logs.push(entry?.path());
        }
        logs.retain(|file| file.extension().is_some_and(|ending| ending == "log"));
        Ok(logs)
    }

    /// The dollars of all calls, with the steps that only an earlier one took.
    pub fn total_cost(&self) -> Result<f64> {
        self.logs()?
            .iter()
            .map(|log| Ok(History::read(log)?.budgeted_cost()))
            .sum()
    }

    fn settings(&self, codebook: &Codebook, split: &Split) -> Result<String> {
        let mut step = self.labelling.clone();
        step.prompting.codebook_text = None;
        let models =
            [&step, &self.reflecting].map(|job| Configuration::of(&job.config()).fingerprint());
        let rows = split
            .training
            .iter()
            .chain(&split.validation)
            .chain(&split.test)
            .chain(split.examples.iter().flatten());
        let rows: Vec<_> = rows
            .map(|row| (&row.item.id, row.item.text_hash(), &row.gold))
            .collect();
        Ok(format!(
            "{:016x}\n",
            xxh3_64(&serde_json::to_vec(&(models, codebook, rows))?)
        ))
    }

    /// Writes the rows that may be shown as examples to `folder`, and has the steps take them from there.
    fn take_examples(&mut self, codebook: &Codebook, split: &Split, folder: &Path) -> Result<()> {
        let prompting = &mut self.labelling.prompting;
        let rows = match &split.examples {
            Some(rows) => rows,
            None if prompting.few_shot_examples + prompting.few_shot_similar > 0 => &split.training,
            None => return Ok(()),
        };
        let questions = &codebook.questions;
        let mut header = columns(self.kind).to_vec();
        header.extend(questions.iter().map(|question| question.name.as_str()));
        let line = |row: &GoldRow| {
            let gold = (0..questions.len())
                .map(|place| row.gold.get(place).map(|value| value.cell().into_owned()));
            cells(self.kind, &row.item)
                .into_iter()
                .chain(gold.map(Option::unwrap_or_default))
                .collect()
        };
        let file = folder.join("examples.csv");
        write_table(&file, &header, rows.iter().map(line), false)?;
        prompting.few_shot_file = Some(file);
        Ok(())
    }

    /// The dollars of the steps so far, whichever call paid for them.
    pub fn spent(&self) -> f64 {
        self.labelled.0 + self.reflected.0
    }

    /// From now on, rows that failed in an earlier call are asked again. In the search, that would change its way.
    pub fn retry_failed_rows(&mut self) {
        self.labelling.orders.retry_errors = true;
    }

    /// The model's answers under a codebook. It is asked about each row once.
    pub fn answer(&mut self, codebook: &Codebook, rows: &[&GoldRow]) -> Result<Vec<Answer>> {
        let key = xxh3_64(&serde_json::to_vec(codebook)?);
        let items = rows.iter().map(|row| &row.item);
        let new: Vec<&Item> = items
            .clone()
            .filter(|item| !self.answers.contains_key(&(key, item.index)))
            .collect();
        if !new.is_empty() {
            let (mut outcomes, usd) =
                self.take(self.labelling.clone(), codebook, self.kind, &new, "rows")?;
            self.labelled = (self.labelled.0 + usd, self.labelled.1 + new.len());
            for item in new {
                let outcome = outcomes.remove(&item.id);
                let outcome = outcome
                    .filter(|outcome| !outcome.status.is_some_and(Status::is_infrastructure_error));
                self.answers
                    .insert((key, item.index), outcome.map(|outcome| outcome.annotation));
            }
        }
        Ok(items
            .map(|item| self.answers[&(key, item.index)].clone())
            .collect())
    }

    /// The reflecting model's answers to a form about some material.
    pub fn reflect(&mut self, form: &Codebook, material: String) -> Result<Annotation> {
        let item = Item {
            id: "1".to_owned(),
            node: material,
            ..Item::default()
        };
        // The same material may come again, and is then to get another answer.
        let (job, start) = (
            self.reflecting.clone(),
            format!("rewriting-{}", self.reflected.1 + 1),
        );
        let (mut outcomes, usd) = self.take(job, form, TaskKind::Text, &[&item], &start)?;
        self.reflected = (self.reflected.0 + usd, self.reflected.1 + 1);
        let outcome = outcomes.remove(&item.id).unwrap_or_default();
        match outcome.status {
            None | Some(Status::Accept) => {}
            Some(status) if status.is_infrastructure_error() => {
                let why = format!(
                    "the request to the reflecting model failed ({})",
                    status.as_str()
                );
                return Err(Stopped(Reason::Halted(why)).into());
            }
            Some(status) => tracing::warn!(
                "the reflecting model gave no whole answer ({})",
                status.as_str()
            ),
        }
        Ok(outcome.annotation)
    }

    fn plan(&self, mut job: Job, codebook: &Codebook, rows: Source, name: &str) -> Result<Plan> {
        let without_gold = |question: &Question| Question {
            gold: None,
            ..question.clone()
        };
        let questions = codebook.questions.iter().map(without_gold).collect();
        let asked = Codebook {
            instructions: codebook.instructions.clone(),
            questions,
            ..Codebook::default()
        };
        job.prompting.codebook_text = Some(serde_json::to_string(&asked)?);
        job.files.output = Some(self.folder.join(format!("output/{name}.csv")));
        job.orders.resume = self.folder.join(format!("logs/{name}.log")).exists();
        job.orders.retry_errors &= job.orders.resume;
        Ok(self.engine.plan(job, rows)?)
    }

    /// Runs a step whose name has this `start`, and gives its outcomes by ID and its dollars.
    fn take(
        &mut self,
        job: Job,
        codebook: &Codebook,
        kind: TaskKind,
        items: &[&Item],
        start: &str,
    ) -> Result<(HashMap<String, Outcome>, f64)> {
        // Named by what it asks, a step is found again wherever a larger budget puts it.
        let hash = |item: &&Item| xxh3_64_with_seed(item.id.as_bytes(), item.text_hash());
        let rows = items.iter().map(hash).fold(0, u64::wrapping_add);
        let digest = xxh3_64_with_seed(&serde_json::to_vec(codebook)?, rows);
        let name = format!("{start}-{digest:016x}");
        let plan = self.plan(job, codebook, table(kind, items), &name)?;
        let dataset = plan.checked.dataset.clone();
        let mut running = plan.start(Storage::Files)?;
        for event in running.events() {
            if !matches!(&event, Event::Notice(notice) if !self.warnings.insert(notice.message.clone()))
            {
                self.frontend.event(event);
            }
        }
        let finished = running.wait_even_if_halted()?;
        if let Some(reason) = finished.stopped {
            return Err(Stopped(reason).into());
        }
        let history = finished
            .log
            .as_deref()
            .map(History::read)
            .transpose()?
            .unwrap_or_default();
        let answers = Answers::open(finished.table, &dataset, true)?;
        let outcomes = answers.map(|stored| stored.map(|stored| (stored.id, stored.outcome)));
        Ok((outcomes.collect::<Result<_>>()?, history.budgeted_cost()))
    }
}

fn columns(kind: TaskKind) -> &'static [&'static str] {
    match kind {
        TaskKind::Span => &["ID", "leftContext", "node", "rightContext", "info"],
        TaskKind::Text | TaskKind::Problem => &["ID", TEXT_COLUMN],
    }
}

fn cells(kind: TaskKind, item: &Item) -> Vec<String> {
    match kind {
        TaskKind::Span => [&item.id, &item.left, &item.node, &item.right, &item.info]
            .map(String::clone)
            .into(),
        TaskKind::Text | TaskKind::Problem => vec![item.id.clone(), item.node.clone()],
    }
}

/// The items, without their gold.
fn table(kind: TaskKind, items: &[&Item]) -> Source {
    Source::from_rows(
        columns(kind).iter().copied(),
        items.iter().map(|item| cells(kind, item)),
    )
}
