//! A round of coding by hand: the rows drawn, who codes which, and every answer with its coder and time.

mod check;
mod log;
mod sheets;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use labelmill_codebook::Codebook;
use serde::{Deserialize, Serialize};

pub use self::log::Answer;
use self::log::{Entry, Log};
use super::{DrawnSheet, Run};
use crate::dataset::PROBABILITY_COLUMN;
use crate::error::usage;
use crate::{ErrorKind, OrKind, Result, codebook_to_yaml, parse_codebook, paths, read_codebook};

const DESIGN: &str = "round.json";
const CODEBOOK: &str = "codebook.yaml";

/// What is fixed before anybody codes.
#[derive(Serialize, Deserialize)]
struct Design {
    output: String,

    header: Vec<String>,
    coders: Vec<Coder>,
    /// By ID, the files that a row names.
    #[serde(default)]
    files: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Coder {
    name: String,
    /// The name of a file in the round's folder.
    sheet: String,
    /// Each starts with its ID.
    rows: Vec<Vec<String>>,
}

/// A row as a coder sees it, with nothing that a model or another coder has said.
#[derive(Clone, Debug, Serialize)]
pub struct RowToCode {
    /// Its ID.
    pub id: String,
    /// The names and cells of the columns to read.
    pub texts: Vec<(String, String)>,
    /// The pictures and documents that it names, for [`Run::row_file`].
    pub files: Vec<String>,
}

/// How far one coder is.
#[derive(Clone, Debug, Serialize)]
pub struct CoderProgress {
    /// Who.
    pub name: String,
    /// The rows answered or passed over.
    pub done: usize,
    /// Of those, the rows passed over.
    pub cannot_tell: usize,
    /// All of their rows.
    pub total: usize,
}

/// Whose answer it is, and to which ID.
type Key = (Option<String>, String);

/// A round of coding in a folder of its own, which only one process may have open.
///
/// Where a method takes an optional coder, `None` is the adjudicator.
pub struct Round {
    folder: PathBuf,
    design: Design,
    codebook: Codebook,
    log: Log,
    /// The answers that stand, each with its place in the log.
    answers: HashMap<Key, (usize, Answer)>,
    entries: usize,
}

impl Round {
    pub(super) fn is_in(folder: &Path) -> bool {
        folder.join(DESIGN).is_file()
    }

    /// Deals out a `sheet` drawn from `run`. Every coder gets the share `overlap` of its rows.
    pub fn create(
        folder: &Path,
        run: &Run,
        sheet: &DrawnSheet,
        coders: &[String],
        overlap: f64,
    ) -> Result<Self> {
        if Self::is_in(folder) {
            return Err(ErrorKind::OutputExists.error(format!(
                "{} holds a round of coding already",
                folder.display()
            )));
        }
        let files = DrawnSheet::paths_for(Path::new("sheet.csv"), coders)?;
        let dealt = coders
            .iter()
            .zip(files)
            .zip(sheet.split(coders.len(), overlap)?);
        let coder = |((name, file), own): ((&String, PathBuf), DrawnSheet)| Coder {
            name: name.clone(),
            sheet: paths::stored(&file),
            rows: own.rows,
        };
        let design = Design {
            output: paths::stored(run.output()),
            files: run.file_names(&sheet.rows.iter().map(|row| &*row[0]).collect())?,

            header: sheet.header.clone(),
            coders: dealt.map(coder).collect(),
        };
        let yaml = codebook_to_yaml(&sheet.codebook)?;
        parse_codebook(&yaml)?;
        paths::replace(&folder.join(CODEBOOK), |out| {
            Ok(out.write_all(yaml.as_bytes())?)
        })?;
        paths::replace(&folder.join(DESIGN), |out| {
            Ok(out.write_all(&serde_json::to_vec(&design)?)?)
        })?;
        let mut round = Self::open(folder)?;
        round.sync_sheets()?;
        Ok(round)
    }

    /// Opens the round in `folder`, with every answer that was ever acknowledged.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DESIGN);
        let read = || -> anyhow::Result<Design> {
            let design: Design = serde_json::from_slice(&std::fs::read(&path)?)?;
            let is_sound = |coder: &Coder| {
                Path::new(&coder.sheet).file_name() == Some(coder.sheet.as_ref())
                    && coder
                        .rows
                        .iter()
                        .all(|row| !row.is_empty() && row.len() == design.header.len())
            };
            anyhow::ensure!(design.coders.iter().all(is_sound), "it is damaged");
            Ok(design)
        };
        let design = read()
            .with_context(|| format!("cannot read {}", path.display()))
            .or_kind(ErrorKind::Input)?;
        let (log, entries) = Log::open(&folder.join("answers.jsonl"))?;
        let mut round = Self {
            folder: folder.to_owned(),
            codebook: read_codebook(&folder.join(CODEBOOK))?,
            design,
            log,
            answers: HashMap::new(),
            entries: 0,
        };
        entries.into_iter().for_each(|entry| round.take_in(entry));
        Ok(round)
    }

    /// The output that its rows were drawn from.
    pub fn output(&self) -> &str {
        &self.design.output
    }

    /// What is asked.
    pub fn codebook(&self) -> &Codebook {
        &self.codebook
    }

    /// The rows of the sample.
    pub fn size(&self) -> usize {
        self.rows().count()
    }

    /// Of those, the rows that somebody has answered.
    pub fn coded(&self) -> usize {
        self.rows()
            .filter(|row| {
                self.answers_to(&row[0])
                    .any(|(_, answer)| !answer.cannot_tell)
            })
            .count()
    }

    /// Each coder's progress.
    pub fn progress(&self) -> Vec<CoderProgress> {
        let of = |coder: &Coder| {
            let own = || {
                coder
                    .rows
                    .iter()
                    .filter_map(|row| self.answer(Some(&coder.name), &row[0]))
            };
            CoderProgress {
                name: coder.name.clone(),
                done: own().count(),
                cannot_tell: own().filter(|answer| answer.cannot_tell).count(),
                total: coder.rows.len(),
            }
        };
        self.design.coders.iter().map(of).collect()
    }

    /// The IDs of a coder's rows, in order. The adjudicator's are those on which coders differ.
    pub fn ids(&self, coder: Option<&str>) -> Result<Vec<&str>> {
        let Some(name) = coder else {
            return Ok(self
                .rows()
                .map(|row| &*row[0])
                .filter(|id| self.is_disputed(id))
                .collect());
        };
        let coder = self.design.coders.iter().find(|coder| coder.name == name);
        let coder = coder.ok_or_else(|| {
            usage(format!(
                "{name} has no rows in this round of coding; ask whoever leads the study"
            ))
        })?;
        Ok(coder.rows.iter().map(|row| &*row[0]).collect())
    }

    /// The row with this ID.
    pub fn row(&self, id: &str) -> Option<RowToCode> {
        let row = self
            .design
            .coders
            .iter()
            .flat_map(|coder| &coder.rows)
            .find(|row| row[0] == id)?;
        let is_text = |name: &str| {
            name != PROBABILITY_COLUMN
                && self
                    .codebook
                    .questions
                    .iter()
                    .all(|question| question.gold_column() != name)
        };
        let cells = self
            .design
            .header
            .iter()
            .cloned()
            .zip(row.iter().cloned())
            .skip(1);
        Some(RowToCode {
            files: self.design.files.get(id).cloned().unwrap_or_default(),
            id: id.to_owned(),
            texts: cells.filter(|(name, _)| is_text(name)).collect(),
        })
    }

    /// The answer that stands.
    pub fn answer(&self, coder: Option<&str>, id: &str) -> Option<&Answer> {
        let key = (coder.map(str::to_owned), id.to_owned());
        self.answers.get(&key).map(|(_, answer)| answer)
    }

    /// Each coder's answer to a row.
    pub fn answers_to(&self, id: &str) -> impl Iterator<Item = (&str, &Answer)> {
        let names = self.design.coders.iter().map(|coder| &*coder.name);
        names.filter_map(move |name| Some((name, self.answer(Some(name), id)?)))
    }

    /// Checks an answer against the codebook, and returns once it is on the disk.
    pub fn record(&mut self, coder: Option<&str>, id: &str, mut answer: Answer) -> Result<()> {
        let is_theirs = self.ids(coder)?.contains(&id);
        let row = self.row(id).filter(|_| is_theirs);
        let row = row.ok_or_else(|| {
            usage(format!(
                "the row {id} is not yours to code; reload the page"
            ))
        })?;
        answer.cells = match answer.cannot_tell {
            true => Default::default(),
            false => check::complete(&self.codebook, &answer.cells, row.text())?,
        };
        self.append(coder, id, Some(answer))
    }

    /// Takes back a coder's latest answer, and gives it with its row's ID. The log keeps it.
    pub fn undo(&mut self, coder: Option<&str>) -> Result<Option<(String, Answer)>> {
        let own = self
            .answers
            .iter()
            .filter(|((name, _), _)| name.as_deref() == coder);
        let Some(((_, id), (_, answer))) = own.max_by_key(|(_, (place, _))| *place) else {
            return Ok(None);
        };
        let (id, answer) = (id.clone(), answer.clone());
        self.append(coder, &id, None)?;
        Ok(Some((id, answer)))
    }

    /// Each row of the sample once.
    fn rows(&self) -> impl Iterator<Item = &Vec<String>> {
        let mut seen = HashSet::new();
        self.design
            .coders
            .iter()
            .flat_map(|coder| &coder.rows)
            .filter(move |row| seen.insert(&row[0]))
    }

    fn is_disputed(&self, id: &str) -> bool {
        let mut answers = self
            .answers_to(id)
            .map(|(_, answer)| answer)
            .filter(|answer| !answer.cannot_tell);
        answers
            .next()
            .is_some_and(|first| answers.any(|other| other.cells != first.cells))
    }

    fn append(&mut self, coder: Option<&str>, id: &str, answer: Option<Answer>) -> Result<()> {
        let entry = Entry {
            time: format!("{:.3}", jiff::Timestamp::now()),
            coder: coder.map(str::to_owned),
            id: id.to_owned(),
            answer,
        };
        self.log.append(&entry)?;
        self.take_in(entry);
        Ok(())
    }

    fn take_in(&mut self, entry: Entry) {
        self.entries += 1;
        match entry.answer {
            Some(answer) => self
                .answers
                .insert((entry.coder, entry.id), (self.entries, answer)),
            None => self.answers.remove(&(entry.coder, entry.id)),
        };
    }
}

impl RowToCode {
    /// The text in which spans are marked.
    fn text(&self) -> &str {
        let own = self
            .texts
            .iter()
            .find(|(name, _)| name == "text" || name == "node");
        own.or(self.texts.first()).map_or("", |(_, text)| text)
    }
}
