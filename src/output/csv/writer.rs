//! Writes the output CSV in input order, from rows that finish in any order.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::existing::ExistingRows;
use super::saved::{self, Columns};
use super::spill::{SpillFile, Spilled};
use crate::dataset::{Dataset, Form, Row, write_delimited};
use crate::figures::counted;
use crate::output::layout::{Layout, column};
use crate::output::states::Place;
use crate::output::{Options, Ticket};
use crate::record::{Example, GRADE_COLUMNS, Outcome, Slot};
use crate::{paths, platform};

/// Bytes of finished rows that may wait in memory behind a slow one.
const WINDOW: usize = 8 << 20;

enum Waiting {
    Open,
    Skipped,
    Here(Box<[u8]>),
    Spilled(Spilled),
}

pub struct OrderedWriter {
    path: PathBuf,
    dataset: Dataset,
    options: Options,
    layout: Layout,
    /// The file's size and last row, while it is as we left it and rows can be added to its end.
    end: Option<(u64, Place)>,
    queue: VecDeque<(Place, Waiting)>,
    /// The ticket at the head of the queue.
    head: u64,
    /// How many rows at the head of the queue are no longer open.
    ready: usize,
    bytes_here: usize,
    spill: SpillFile,
    /// Rows that belong before the end of the file, and wait for a merge.
    patches: Vec<(Place, Spilled)>,
    first_patch: u64,
    buffer: Vec<u8>,
    guard_noticed: bool,
    /// Someone else has saved the file while we were writing it.
    pub disturbed: bool,
    held: bool,
}

impl OrderedWriter {
    pub fn new(
        path: PathBuf,
        dataset: Dataset,
        options: Options,
        existing: &ExistingRows,
    ) -> Result<Self> {
        Ok(Self {
            layout: layout(existing, &dataset, &options),
            spill: SpillFile::new(paths::make_parent(&path)?.to_owned()),
            path,
            dataset,
            options,
            end: None,
            queue: VecDeque::new(),
            head: 0,
            ready: 0,
            bytes_here: 0,
            patches: Vec::new(),
            first_patch: 0,
            buffer: Vec::new(),
            guard_noticed: false,
            disturbed: false,
            held: false,
        })
    }

    /// Slots must be reserved in input order.
    pub fn reserve(&mut self, slot: Slot, replaces: bool) -> Ticket {
        self.queue
            .push_back((Place::of(slot.row, slot.sample), Waiting::Open));
        Ticket {
            number: self.next_ticket() - 1,
            replaces,
        }
    }

    pub fn next_ticket(&self) -> u64 {
        self.head + self.queue.len() as u64
    }

    /// Every ticket before this one is in the file, unless it is [disturbed](Self::disturbed).
    pub fn written_before(&self) -> u64 {
        if self.patches.is_empty() {
            self.head
        } else {
            self.first_patch
        }
    }

    pub fn needs_merge(&self) -> bool {
        self.end.is_none() || !self.patches.is_empty()
    }

    /// Looks whether the file is still as we left it.
    pub fn was_disturbed(&mut self) -> bool {
        self.disturbed |= self
            .end
            .is_some_and(|(ours, _)| self.size().ok() != Some(ours));
        self.disturbed
    }

    fn size(&self) -> io::Result<u64> {
        Ok(fs::metadata(&self.path)?.len())
    }

    /// Whether another program keeps us from writing the file.
    pub fn is_held(&self) -> bool {
        self.held
    }

    pub fn deliver(
        &mut self,
        ticket: Ticket,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> Result<()> {
        self.buffer.clear();
        if self.layout.render(&mut self.buffer, example, slot, outcome) && !self.guard_noticed {
            self.guard_noticed = true;
            tracing::info!(
                "Cells that a spreadsheet would run as formulas get a leading '; --raw_cells turns that off"
            );
        }
        let row = if self.bytes_here < WINDOW {
            self.bytes_here += self.buffer.len();
            Waiting::Here(self.buffer.as_slice().into())
        } else {
            Waiting::Spilled(
                self.spill
                    .put(&self.buffer)
                    .map_err(|error| self.cannot(error))?,
            )
        };
        self.close(ticket, row);
        let due = self.ready >= self.options.flush_rows || self.options.flush_interval.is_zero();
        if due { self.flush() } else { Ok(()) }
    }

    /// Adds a row from the log to the next merge.
    pub fn patch(&mut self, example: &Example, slot: Slot, outcome: &Outcome) -> Result<()> {
        self.buffer.clear();
        self.layout.render(&mut self.buffer, example, slot, outcome);
        let row = self
            .spill
            .put(&self.buffer)
            .map_err(|error| self.cannot(error))?;
        self.first_patch = self.written_before();
        self.patches.push((Place::of(slot.row, slot.sample), row));
        Ok(())
    }

    /// Gives up a slot's turn, leaving a gap or its old row.
    pub fn skip(&mut self, ticket: Ticket) {
        self.close(ticket, Waiting::Skipped);
    }

    fn close(&mut self, ticket: Ticket, row: Waiting) {
        if let Some((_, waiting)) = self.queue.get_mut((ticket.number - self.head) as usize) {
            *waiting = row;
        }
        self.ready += self
            .queue
            .range(self.ready..)
            .take_while(|(_, row)| !matches!(row, Waiting::Open))
            .count();
    }

    /// Whether every slot that was reserved has been delivered or skipped.
    pub fn is_drained(&self) -> bool {
        self.queue.is_empty()
    }

    /// Adds the rows whose turn has come to the file, or to the patches.
    pub fn flush(&mut self) -> Result<()> {
        if self.ready == 0 {
            return Ok(());
        }
        self.append_ready().map_err(|error| {
            // The rows taken from the queue may not be in the file, so no checkpoint may pass them.
            (self.end, self.disturbed) = (None, true);
            self.cannot(error)
        })
    }

    fn append_ready(&mut self) -> io::Result<()> {
        let mut file = self.open_for_append()?;
        self.buffer.clear();
        while self.ready > 0
            && let Some((place, row)) = self.queue.pop_front()
        {
            (self.ready, self.head) = (self.ready - 1, self.head + 1);
            let start = self.buffer.len();
            match row {
                Waiting::Here(bytes) => {
                    self.bytes_here -= bytes.len();
                    self.buffer.extend_from_slice(&bytes);
                }
                Waiting::Spilled(spilled) => {
                    self.buffer.extend_from_slice(self.spill.get(spilled)?)
                }
                Waiting::Open | Waiting::Skipped => continue,
            }
            match (&mut self.end, &mut file) {
                (Some((size, last)), Some(file)) if place > *last => {
                    (*size, *last) = (*size + (self.buffer.len() - start) as u64, place);
                    if self.buffer.len() >= 1 << 20 {
                        file.write_all(&self.buffer)?;
                        self.buffer.clear();
                    }
                }
                _ => {
                    self.first_patch = self.written_before().min(self.head - 1);
                    self.patches
                        .push((place, self.spill.put(&self.buffer[start..])?));
                    self.buffer.truncate(start);
                }
            }
        }
        file.map_or(Ok(()), |mut file| file.write_all(&self.buffer))
    }

    /// The file is open only for an instant, so that a spreadsheet can open it too.
    fn open_for_append(&mut self) -> io::Result<Option<File>> {
        let Some((size, _)) = self.end else {
            return Ok(None);
        };
        match File::options().append(true).open(&self.path) {
            Ok(file) if file.metadata()?.len() == size => return Ok(Some(file)),
            Err(error) if platform::is_held_by_another(&error) => self.hold(),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => self.disturbed = true,
        }
        self.end = None;
        Ok(None)
    }

    fn hold(&mut self) {
        if !std::mem::replace(&mut self.held, true) {
            let path = self.path.display();
            tracing::warn!(
                "{path} is open in another program; the run goes on in the log until you close it"
            );
        }
    }

    /// Brings the file, as `existing` found it, into order with the patches in their places.
    pub fn merge(&mut self, existing: &ExistingRows) -> Result<()> {
        let last = self
            .patches
            .iter()
            .map(|(place, _)| *place)
            .fold(existing.last(), Place::max);
        let as_it_is =
            existing.is_tidy() && existing.header == self.layout.header && self.patches.is_empty();
        if !as_it_is {
            self.end = None;
            match self.rewrite(existing) {
                Err(error)
                    if self.path.exists()
                        && error
                            .downcast_ref()
                            .is_some_and(platform::is_held_by_another) =>
                {
                    self.hold();
                    return Ok(());
                }
                written => written?,
            }
            self.patches = Vec::new();
        }
        if self.queue.is_empty() {
            self.spill.clear();
        }
        (self.end, self.held) = (
            Some((self.size().map_err(|error| self.cannot(error))?, last)),
            false,
        );
        Ok(())
    }

    fn rewrite(&mut self, existing: &ExistingRows) -> Result<()> {
        // Asked first, since a failed rename would come only after all the work.
        if self.path.exists() {
            File::options()
                .append(true)
                .open(&self.path)
                .with_context(|| format!("cannot write {}", self.path.display()))?;
        }
        let is_converted = existing.form.is_some_and(|form| !form.appendable);
        if is_converted || existing.outdated_rows > 0 || existing.replaces_gold {
            let kept = paths::unused(&self.path, "bak");
            fs::copy(&self.path, &kept)
                .with_context(|| format!("cannot write {}", kept.display()))?;
            let change = if is_converted {
                "goes on in UTF-8".to_owned()
            } else if existing.replaces_gold {
                "takes the input's gold labels, so correct them there".to_owned()
            } else {
                format!(
                    "takes the input's own columns as they are now, in {}",
                    counted(existing.outdated_rows as u64, "row")
                )
            };
            tracing::info!(
                "The output {change}; the file as it was saved is kept as {}",
                kept.display()
            );
        }
        let mut old = SpillFile::new(paths::make_parent(&self.path)?.to_owned());
        let mut rows = self.spill_old_rows(existing, &mut old)?;
        rows.extend(self.patches.iter().map(|(place, row)| (*place, true, *row)));
        rows.sort_by_key(|(place, ..)| *place);
        let (layout, patches) = (&self.layout, &mut self.spill);
        let outdated = &existing.outdated_columns;
        let mut examples = (!outdated.is_empty())
            .then(|| self.dataset.examples())
            .transpose()?
            .into_iter()
            .flatten()
            .peekable();
        write_delimited(&self.path, layout.writer, &layout.header, |out| {
            for same in rows.chunk_by(|a, b| a.0 == b.0 && a.0.row().is_some()) {
                match (same.iter().rfind(|(_, is_patch, _)| !is_patch), same.last()) {
                    (Some(&(.., was)), Some(&(_, true, is))) => {
                        out.rendered(&layout.replace(old.get(was)?, patches.get(is)?))?
                    }
                    (_, Some(&(_, true, row))) => out.rendered(patches.get(row)?)?,
                    (_, Some(&(place, false, row))) => {
                        let index = existing.current_row(place);
                        let is_before = |example: &Result<Example>| {
                            example
                                .as_ref()
                                .is_ok_and(|example| Some(example.index) < index)
                        };
                        while examples.next_if(is_before).is_some() {}
                        match examples.peek().filter(|_| index.is_some()) {
                            Some(Ok(example)) => {
                                out.rendered(&layout.update(old.get(row)?, example, outdated))?
                            }
                            Some(Err(error)) => return Err(anyhow!("{error:#}")),
                            None => out.rendered(old.get(row)?)?,
                        }
                    }
                    (_, None) => {}
                }
            }
            Ok(())
        })
    }

    /// The file's rows in our layout, with their true IDs and the input's gold labels.
    fn spill_old_rows(
        &mut self,
        existing: &ExistingRows,
        spill: &mut SpillFile,
    ) -> Result<Vec<(Place, bool, Spilled)>> {
        let mut rows = Vec::with_capacity(existing.places.len() + self.patches.len());
        if existing.places.is_empty() {
            return Ok(rows);
        }
        // Rows already rendered fix our layout, so a column added meanwhile must wait for a resume.
        let moved = |name| column(&existing.header, name);
        let same_start = self.layout.header.starts_with(&existing.header);
        let sources: Vec<_> = self
            .layout
            .header
            .iter()
            .enumerate()
            .map(|(at, name)| if same_start { Some(at) } else { moved(name) })
            .collect();
        if let Some(added) = existing
            .header
            .iter()
            .find(|name| !self.layout.header.contains(name))
        {
            return Err(anyhow!(
                "{} has gained the column {added} during the run",
                self.path.display()
            ));
        }
        let columns = Columns::find(&self.path, &self.layout.header, &self.dataset)?;
        let (mut table, mut row) = (
            saved::open(&self.path, &self.dataset, self.options.guard)?,
            Row::default(),
        );
        for (line, &place) in existing.places.iter().enumerate() {
            if !table.read(&mut row)? || place == Place::NOWHERE {
                continue;
            }
            let numbered = place
                .row()
                .filter(|_| !self.dataset.has_ids())
                .map(|row| (row + 1).to_string());
            let id = numbered.as_ref().or(existing.true_ids.get(&line));
            let gold = place
                .row()
                .map(|row| self.dataset.gold(row))
                .filter(|gold| !gold.is_empty() || existing.ungolded.contains(&line));
            let old_gold = columns
                .truth
                .and_then(|at| sources[at])
                .map_or("", |from| row.get(from));
            let regolded = gold.is_some_and(|gold| gold != old_gold);
            let cell = |(at, source): (usize, &Option<usize>)| match (
                source.map_or("", |from| row.get(from)),
                id,
                gold,
            ) {
                (_, Some(id), _) if at == columns.id => id.as_str(),
                (_, _, Some(gold)) if Some(at) == columns.truth => gold,
                // A grade was given against the old gold answer.
                _ if regolded && GRADE_COLUMNS.contains(&self.layout.header[at].as_str()) => "",
                ("", ..) if Some(at) == columns.sample => "0",
                (old, ..) if at == columns.prediction => existing
                    .spellings
                    .as_ref()
                    .map_or(old, |spellings| spellings.restore(place, old)),
                (old, ..) => old,
            };
            self.buffer.clear();
            self.layout
                .writer
                .row(&mut self.buffer, sources.iter().enumerate().map(cell));
            rows.push((
                place,
                false,
                spill
                    .put(&self.buffer)
                    .map_err(|error| self.cannot(error))?,
            ));
        }
        Ok(rows)
    }

    fn cannot(&self, error: io::Error) -> anyhow::Error {
        anyhow!(
            "cannot write {}: {error}. Make room on the disk",
            self.path.display()
        )
    }
}

/// A resumed file keeps its form, unless that is one to which we cannot add.
fn layout(existing: &ExistingRows, dataset: &Dataset, options: &Options) -> Layout {
    let delimiter = existing
        .form
        .map(|form| form.delimiter)
        .or(options.delimiter)
        .or(dataset.delimiter());
    let new = Form {
        delimiter: delimiter.unwrap_or(b';'),
        ..Form::default()
    };
    let form = existing.form.filter(|form| form.appendable).unwrap_or(new);
    // A column that the input has gained goes before the results.
    let mut header = existing.header.clone();
    for name in existing
        .outdated_columns
        .iter()
        .map(|&at| &dataset.header()[at])
    {
        if let (None, Some(results)) = (column(&header, name), column(&header, "prediction")) {
            header.insert(results, name.clone());
        }
    }
    Layout::new(
        &header,
        dataset,
        &options.result_columns,
        form,
        options.guard,
    )
}
