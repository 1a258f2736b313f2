//! `--shard`: which share of the rows a process labels, as typed or as a scheduler says.

use std::fmt;

use serde::{Serialize, Serializer};

/// The number of shards, for the schedulers that tell a task only its own index.
const COUNT_VARIABLE: &str = "LABELMILL_SHARD_COUNT";

/// Share `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Which share this is.
    pub index: usize,
    /// How many shares there are.
    pub count: usize,
    /// A scheduler chose it, so every shard has the same command line.
    pub auto: bool,
}

impl Shard {
    /// Reads `I/N`, `auto` or `auto/N`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (index, count) = text
            .split_once('/')
            .map_or((text, None), |(index, count)| (index, Some(count)));
        let count = count.map(|count| count.trim().parse::<std::num::NonZero<usize>>());
        let count = count
            .transpose()
            .map_err(|_| "N is a whole number, 1 or more")?
            .map(usize::from);
        let auto = index.trim() == "auto";
        let (index, count) = match (index.trim().parse(), count) {
            _ if auto => scheduled(count)?,
            (Ok(index), Some(count)) => (index, count),
            _ => return Err("give I/N, as in 2/8, or auto".to_owned()),
        };
        if !(1..=count).contains(&index) {
            return Err(format!(
                "there is no shard {index} of {count}: they count from 1 to {count}"
            ));
        }
        Ok(Self { index, count, auto })
    }

    /// Rows are dealt out in turn, so shares differ by one row at most, and are alike even in a sorted file.
    pub fn holds(self, position: usize) -> bool {
        position % self.count == self.index - 1
    }

    /// `shard-02-of-16`, which sorts by index.
    pub fn name(self) -> String {
        format!(
            "shard-{:0width$}-of-{}",
            self.index,
            self.count,
            width = self.count.to_string().len()
        )
    }
}

/// The index and count of this task of an array job.
fn scheduled(count: Option<usize>) -> Result<(usize, usize), String> {
    let count = count.or(variable(COUNT_VARIABLE)?);
    if let Some(task) = variable("SLURM_ARRAY_TASK_ID")? {
        return slurm(task, count);
    }
    let counted = |scheduler: &str| {
        count.ok_or_else(|| {
            format!(
                "{scheduler} does not say how many tasks there are: write auto/N, or set {COUNT_VARIABLE}"
            )
        })
    };
    if let Some(task) = variable("PBS_ARRAY_INDEX")?.or(variable("PBS_ARRAYID")?) {
        // A task cannot tell whether its array starts at 0 or 1. This way both cover every shard.
        let count = counted("PBS")?;
        return Ok((if task == 0 { count } else { task }, count));
    }
    match variable("JOB_COMPLETION_INDEX")? {
        Some(task) => Ok((task.saturating_add(1), counted("Kubernetes")?)),
        None => Err(
            "this is no task of a Slurm or PBS array, or of a Kubernetes indexed job: give I/N"
                .to_owned(),
        ),
    }
}

fn slurm(task: usize, wanted: Option<usize>) -> Result<(usize, usize), String> {
    let first = variable("SLURM_ARRAY_TASK_MIN")?.unwrap_or(1);
    let step = variable("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
    let place = |task: usize| {
        task.checked_sub(first)
            .map_or(0, |past| (past / step).saturating_add(1))
    };
    let counts = [
        variable("SLURM_ARRAY_TASK_COUNT")?,
        variable("SLURM_ARRAY_TASK_MAX")?.map(place),
        wanted,
    ];
    let mut counts = counts.into_iter().flatten();
    match counts.next() {
        Some(count) if counts.all(|other| other == count) => Ok((place(task), count)),
        _ => Err("the Slurm array must be one whole range with a task for each shard, as in --array=1-8. \
                  Submit it whole even to finish one shard: finished shards ask nothing"
            .to_owned()),
    }
}

fn variable(name: &str) -> Result<Option<usize>, String> {
    let value = std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty());
    value
        .map(|value| {
            value
                .trim()
                .parse()
                .map_err(|_| format!("{name} is not a whole number"))
        })
        .transpose()
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

/// As `I/N`, so that a shard can be resumed outside its scheduler.
impl Serialize for Shard {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
