//! An `--output` that is no CSV. The run keeps its answers in a CSV beside it, from which it is written at the end.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Map, Value};

use crate::dataset::{Row, Table, TableOptions};
use crate::error::{Error, ErrorKind, Result, usage};
use crate::job::IfExists;
use crate::paths::{self, Artifacts, ResultFile};
use crate::study::{self, Column, Run};
use crate::{Finished, Job, report};

/// The rows that are in memory at once, and in one row group of Parquet.
const CHUNK_ROWS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Workbook,
    JsonLines,
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Kind {
    fn of(output: &Path) -> Option<Self> {
        match output.extension()?.to_ascii_lowercase().to_str()? {
            _ if output.is_dir() => None,
            "xlsx" => Some(Self::Workbook),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            #[cfg(feature = "parquet")]
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }
}

/// The CSV that holds the answers of `output`, which may be itself.
pub(super) fn store(output: &Path) -> PathBuf {
    let store = Kind::of(output).and_then(|_| paths::store_of_export(output));
    store.unwrap_or_else(|| output.to_owned())
}

/// Whether the job's rows are for standard output, where its frontend is to copy them.
pub fn is_piped(job: &Job) -> bool {
    job.files
        .output
        .as_ref()
        .is_some_and(|output| output.as_os_str() == "-")
}

/// The job, with the CSV that the run itself writes in place of an [`Export`].
pub fn stored_job(job: &Job) -> Result<Job> {
    let mut stored = job.clone();
    let named = job.files.output.as_deref();
    stored.files.output = named.filter(|_| !is_piped(job)).map(store);
    if stored.files.output != job.files.output
        && (job.files.input.len() > 1 || job.rows.shard.is_some())
    {
        return Err(usage(
            "several inputs, and shards, are written as CSV; give --output a folder",
        ));
    }
    Ok(stored)
}

/// A file to be written from a run's CSV.
#[derive(Clone)]
pub struct Export {
    pub(super) path: PathBuf,
    kind: Kind,
    overwrite: bool,
}

impl Export {
    /// Checks, before anything is paid for, that writing the job's output will lose nothing.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        let output = job.files.output.clone();
        let Some((kind, path)) = output.as_deref().and_then(Kind::of).zip(output) else {
            return Ok(None);
        };
        let others = [
            &job.files.labels,
            &job.prompting.few_shot_file,
            &job.prompting.codebook,
        ];
        let mut sources = job.files.input.iter().chain(others.into_iter().flatten());
        if sources.any(|source| paths::resolved(source) == paths::resolved(&path)) {
            return Err(ErrorKind::Input.error(format!(
                "{} is read by this run, so it cannot be its output too; choose another --output",
                path.display()
            )));
        }
        let overwrite = job.orders.overwrite || job.orders.if_exists == IfExists::Overwrite;
        let export = Self {
            path,
            kind,
            overwrite,
        };
        let files = Artifacts::locate(&store(&export.path), job.files.data_root.as_deref());
        match files.csv.exists() || files.log.exists() {
            _ if job.orders.dry_run => {}
            true => drop(export.claim()?),
            // It is the only copy of its answers.
            false => drop(ResultFile::claim(&export.path, None, overwrite)?),
        }
        Ok(Some(export))
    }

    fn claim(&self) -> Result<ResultFile> {
        let claimed = ResultFile::claim(&self.path, Some("run"), self.overwrite);
        if claimed.is_err() && store(&self.path).exists() {
            // The usual advice, --overwrite, would buy every answer again.
            return Err(ErrorKind::OutputExists.error(format!(
                "{} may have been edited since the run wrote it; rename it to keep that work, and then use --resume",
                self.path.display()
            )));
        }
        claimed
    }

    /// Makes the command that an error suggests name this file, so that it is written again.
    pub fn rename_in(&self, error: Error) -> Error {
        let flag = |path: &Path| format!("--output {}", paths::shell_word(&paths::stored(path)));
        match error.kind() {
            ErrorKind::OutputExists => {
                let message = error
                    .to_string()
                    .replace(&flag(&store(&self.path)), &flag(&self.path));
                ErrorKind::OutputExists.error(message)
            }
            _ => error,
        }
    }

    /// Writes the rows that the run has so far, if it has any.
    pub fn write(&self, finished: &Finished) -> Result<()> {
        let csv = finished.table.name();
        let mut table = Table::open(csv, &TableOptions::default()).map_err(anyhow::Error::from)?;
        if !table
            .read(&mut Row::default())
            .map_err(anyhow::Error::from)?
        {
            return Ok(());
        }
        let written = self.claim()?.write_by(|path| match self.kind {
            Kind::Workbook => {
                let figures = finished
                    .metrics
                    .as_ref()
                    .map(report::metrics_grid)
                    .unwrap_or_default();
                Ok(study::export(
                    &finished.run,
                    &figures.header,
                    &figures.rows,
                    path,
                )?)
            }
            Kind::JsonLines => write_json_lines(&finished.run, path),
            #[cfg(feature = "parquet")]
            Kind::Parquet => write_parquet(&finished.run, path),
        });
        written.with_context(|| {
            format!(
                "the answers are saved in {}, and --resume will export them at no cost",
                csv.display()
            )
        })?;
        tracing::info!(
            "Wrote {}. Keep {} too: --resume and the other commands need it",
            self.path.display(),
            csv.display()
        );
        Ok(())
    }
}

fn write_json_lines(run: &Run, path: &Path) -> anyhow::Result<()> {
    paths::replace(path, |out| {
        run.each_chunk(false, CHUNK_ROWS, |columns| {
            for row in 0..columns.first().map_or(0, |column| column.values.len()) {
                let cell = |column: &Column| (column.name.clone(), column.values[row].clone());
                let object: Map<_, _> = columns.iter().map(cell).collect();
                writeln!(out, "{}", Value::Object(object))?;
            }
            Ok(())
        })
    })
}

/// A column with any value of another type is written as text, so that nothing is lost.
#[cfg(feature = "parquet")]
fn write_parquet(run: &Run, path: &Path) -> anyhow::Result<()> {
    use labelmill_tables::{ParquetType, ParquetWriter};
    use study::ColumnType;

    let field = |column: &Column| {
        let kind = match column.kind {
            ColumnType::Number => ParquetType::Number,
            ColumnType::Integer => ParquetType::Integer,
            ColumnType::Boolean => ParquetType::Boolean,
            ColumnType::Labels => ParquetType::List,
            _ => ParquetType::Text,
        };
        (column.name.clone(), kind)
    };
    let mut fields = Vec::new();
    run.each_chunk(false, CHUNK_ROWS, |columns| {
        if fields.is_empty() {
            fields = columns.iter().map(field).collect();
        }
        for ((_, kind), column) in fields.iter_mut().zip(&columns) {
            if !column.values.iter().all(|value| kind.holds(value)) {
                *kind = ParquetType::Text;
            }
        }
        Ok(())
    })?;
    paths::replace(path, |out| {
        let mut file = ParquetWriter::new(out, &fields)?;
        run.each_chunk(false, CHUNK_ROWS, |columns| {
            Ok(file.write_group(columns.iter().map(|column| &column.values[..]))?)
        })?;
        Ok(file.finish()?)
    })
}
