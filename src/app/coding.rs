//! The fourth step: drawing a sample, coding it by hand, and adjudicating.

use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use labelmill::paths;
use labelmill::study::{Answer, Round, Run, SheetOptions, Strategy, StudyFolder, draw_sheet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::codebooks::for_form;
use super::results::{Analysis, Kind};
use super::routes::Visitor;
use super::{App, lock, wording};

const MAX_ROWS: usize = 20_000;
const MAX_NAME_CHARS: usize = 60;

#[derive(Deserialize)]
pub struct Draw {
    output: String,
    rows: usize,
    strategy: Strategy,
    coders: Vec<String>,
    overlap: f64,
}

/// A step of one coder's. The answer to each is the row to show.
#[derive(Deserialize)]
pub struct Coding {
    /// Whom the owner codes as; `None` is the adjudicator. A coder's link decides for itself.
    coder: Option<String>,
    #[serde(flatten)]
    step: Step,
}

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
enum Step {
    Next,
    Answer {
        round: usize,
        id: String,
        answer: Answer,
    },
    Undo {
        round: usize,
    },
}

impl App {
    pub(super) fn with_round<T>(
        &self,
        number: usize,
        work: impl FnOnce(&mut Round) -> Result<T>,
    ) -> Result<T> {
        ensure!(
            number > 0,
            "no rows have been drawn for coding yet; whoever leads the study does that in the step Code by hand"
        );
        match lock(&self.rounds).entry(number) {
            Entry::Occupied(entry) => work(entry.into_mut()),
            Entry::Vacant(entry) => {
                let folder = StudyFolder::round_name(number);
                self.study.file(&folder)?;
                work(entry.insert(Round::open(folder.as_ref())?))
            }
        }
    }

    pub(super) fn draw(&self, draw: Draw) -> Result<Value> {
        ensure!(
            (1..=MAX_ROWS).contains(&draw.rows),
            "draw from 1 to 20,000 rows"
        );
        let is_name = |name: &String| {
            name.trim() == name && (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        };
        ensure!(
            !draw.coders.is_empty() && draw.coders.iter().all(is_name),
            "name each coder, in at most {MAX_NAME_CHARS} characters"
        );
        let run = Run::open(&self.output(&draw.output)?, None)?;
        ensure!(
            self.status(&draw.output)?["state"] == "finished",
            "that run is not finished, so a sample of it would not stand for the table; resume it in the step Run"
        );
        let options = SheetOptions {
            rows: draw.rows,
            strategy: draw.strategy,
            ..SheetOptions::default()
        };
        let sheet = draw_sheet(&run, &[], &options)?;
        {
            let mut rounds = lock(&self.rounds);
            let number = self.study.rounds() + 1;
            let folder = StudyFolder::round_name(number);
            self.study.file(&folder)?;
            rounds.insert(
                number,
                Round::create(folder.as_ref(), &run, &sheet, &draw.coders, draw.overlap)?,
            );
        }
        self.overview()
    }

    /// The latest round, for the owner.
    pub(super) fn round_overview(&self) -> Result<Value> {
        let number = self.study.rounds();
        self.with_round(number, |round| {
            let problem = round
                .sync_sheets()
                .err()
                .map(|error| wording::for_page(&error.to_string()));
            let (coders, disputed) = (round.progress(), round.ids(None)?);
            let mut notes = Vec::new();
            for coder in &coders {
                for id in round.ids(Some(&coder.name))? {
                    let answer = round
                        .answer(Some(&coder.name), id)
                        .filter(|answer| !answer.note.is_empty());
                    notes.extend(answer.map(|answer| json!([id, coder.name, answer.note])));
                }
            }
            Ok(json!({
                "number": number,
                "output": round.output(),
                "size": round.size(),
                "coded": round.coded(),
                "coders": coders,
                "invited": self.coders.owners(),
                "disputed": disputed.len(),
                "notes": notes,
                "problem": problem,
                "settled": disputed.iter().filter(|id| round.answer(None, id).is_some()).count(),
            }))
        })
    }

    /// A new link for a coder, in the place of any earlier one.
    pub(super) fn invite(&self, name: String) -> Result<Value> {
        self.with_round(self.study.rounds(), |round| {
            Ok(round.ids(Some(&name)).map(drop)?)
        })?;
        if self.coders.owners().contains(&name) {
            self.coders.revoke(&name)?;
        }
        Ok(self.link(&self.coders.issue(&name)?).into())
    }

    pub(super) fn revoke(&self, name: String) -> Result<Value> {
        self.coders.revoke(&name)?;
        Ok(Value::Null)
    }

    pub(super) fn code(self: &Arc<Self>, visitor: &Visitor, coding: Coding) -> Result<Value> {
        let coder = match visitor {
            Visitor::Owner => coding.coder.as_deref(),
            Visitor::Coder(name) => Some(name.as_str()),
        };
        let number = self.study.rounds();
        if let Step::Answer { round, .. } | Step::Undo { round } = coding.step {
            ensure!(
                round == number,
                "a new sample has been drawn; reload the page"
            );
        }
        let shown = self.with_round(number, |round| {
            let undone = match coding.step {
                Step::Next => None,
                Step::Answer { id, answer, .. } => {
                    round.record(coder, &id, answer).map(|()| None)?
                }
                Step::Undo { .. } => round.undo(coder)?,
            };
            let ids = round.ids(coder)?;
            let open: Vec<&str> = ids
                .iter()
                .copied()
                .filter(|id| round.answer(coder, id).is_none())
                .collect();
            let id = undone
                .as_ref()
                .map(|(id, _)| id.as_str())
                .or(open.first().copied());
            // Only the adjudicator sees what coders have said.
            let others: Vec<_> = id
                .filter(|_| coder.is_none())
                .into_iter()
                .flat_map(|id| round.answers_to(id))
                .collect();
            Ok(json!({
                "round": number,
                "codebook": for_form(round.codebook()),
                "done": ids.len() - open.len(),
                "total": ids.len(),
                "row": id.and_then(|id| round.row(id)),
                "draft": undone.as_ref().map(|(_, answer)| answer),
                "others": others,
            }))
        })?;
        // The answer is safe in the log. A sheet that cannot be written is reported on the owner's screen.
        let app = Arc::clone(self);
        std::thread::spawn(move || app.with_round(number, |round| Ok(round.sync_sheets()?)));
        Ok(shown)
    }

    /// The widest interval of any label's share, and no share: that could sway a coder.
    pub(super) fn precision(&self) -> Result<Value> {
        let number = self.study.rounds();
        let (output, coded, size) = self.with_round(number, |round| {
            Ok((round.output().to_owned(), round.coded(), round.size()))
        })?;
        let mut widths = Vec::new();
        for view in Run::open(&self.output(&output)?, None)?.by_question() {
            let question = view.viewed_question();
            if question.is_some_and(|question| !question.kind.is_closed()) {
                continue;
            }
            let analysis = Analysis {
                kind: Kind::Estimate,
                output: output.clone(),
                round: Some(number),
                question: question.map(|question| question.name.clone()),
                ..Analysis::default()
            };
            // With too few answers there is no estimate.
            let found = self.analysis(&analysis).unwrap_or_default();
            let own = question.and_then(|question| found["json"]["questions"].get(&question.name));
            let shares = own.unwrap_or(&found["json"])["shares"]
                .as_object()
                .into_iter()
                .flat_map(|shares| shares.values());
            widths.extend(shares.filter_map(|share| {
                Some(share["interval"][1].as_f64()? - share["interval"][0].as_f64()?)
            }));
        }
        Ok(json!({ "width": widths.into_iter().reduce(f64::max), "coded": coded, "size": size }))
    }

    /// A file of a row in the latest round. `name` is its place among the row's files, a `/`, and the row's ID.
    pub(super) fn attachment(&self, visitor: &Visitor, name: &str) -> Result<PathBuf> {
        let (place, id) = name.split_once('/').context("name a row")?;
        let (output, file) = self.with_round(self.study.rounds(), |round| {
            if let Visitor::Coder(name) = visitor {
                ensure!(
                    round.ids(Some(name))?.contains(&id),
                    "that row is not yours to code"
                );
            }
            let file = round
                .row(id)
                .and_then(|row| row.files.into_iter().nth(place.parse().ok()?));
            Ok((
                round.output().to_owned(),
                file.context("that row has no such file")?,
            ))
        })?;
        let path = paths::resolved(&Run::open(&self.output(&output)?, None)?.row_file(&file)?);
        let inside = path
            .strip_prefix(self.study.root())
            .context("that file is not in the study's folder")?;
        Ok(self.study.file(&paths::stored(inside))?)
    }
}
