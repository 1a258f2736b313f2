//! A cascade: a cheap model answers the rows that it is sure of, and a stronger one the rest.
//!
//! Each stage is a selection and a pass. A cheap answer that is not kept goes to the log alone, as a
//! draft. Everything else follows from the log and the seed, so a resumed run goes through the same
//! stages and finds the early ones done.

mod figures;
mod ledger;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tracing::{info, warn};

pub use self::figures::{FIGURES, describe, merged};
use self::ledger::{Ledger, Row};
use super::offline::Trainer;
use super::passes::{Rounds, Tier};
use super::{Model, Plan, Selection, Session, plan};
use crate::baseline::MOST_ROWS;
use crate::engine::{Answerer, Policy};
use crate::figures::{count, counted};
use crate::job::Escalation;
use crate::output::Spent;
use crate::record::{ConfidenceFrom, Outcome, Slot};
use labelmill_stats::certify::{Curriculum, Test};

/// Keeps the cascade's samples apart from that of `--sample`, which has the same seed.
const OWN_STREAM: u64 = 0xCA5C_ADE0;

struct Cascade<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    rule: &'a Escalation,
    /// The first and the stronger model.
    models: [&'a Model; 2],
    strong: Rc<dyn Answerer>,
    ledger: Rc<RefCell<Ledger>>,
    spent: [Spent; 2],
    /// The run's rows in a seeded random order: lessons come from its start, the sample from its end.
    order: Vec<usize>,
    /// How many rows the baseline has learnt from, if it learns from the stronger model.
    lessons: Option<usize>,
    /// The test, and how many disagreements its sample has at or above the threshold.
    certificate: Option<(Test, usize)>,
    /// The lowest confidence at which a cheap answer is kept; `None` escalates everything.
    threshold: Option<f64>,
    /// Whether the threshold is known.
    decided: bool,
}

/// Does what is left of a cascade, and notes its figures for the metrics even if it is stopped.
pub async fn work(session: &Session<'_>, first: &Model, strong: &Model) -> Result<()> {
    let (plan, spec) = (session.plan, &session.plan.spec);
    let from_logprobs =
        spec.scoring.confidence_from == ConfidenceFrom::Logprobs && !spec.connection.is_baseline();
    let mut ledger = Ledger::new(
        plan.dataset.len(),
        from_logprobs,
        plan.dataset.codebook().cloned(),
    );
    let outdated = session.outdated()?;
    ensure!(
        plan.slots().all(|slot| outdated.of(slot).is_none()),
        "a question of the codebook has changed, and a cascade's threshold holds only for the answers that it was \
         found on. Put the question back, or start a new --output"
    );
    if let Some(codebook) = plan
        .dataset
        .codebook()
        .filter(|_| spec.escalation.target_agreement.is_some())
    {
        let closed = codebook
            .questions
            .iter()
            .filter(|question| question.kind.is_closed());
        let names: Vec<&str> = closed.map(|question| question.name.as_str()).collect();
        ensure!(
            !names.is_empty(),
            "--target_agreement needs a choice, many or scale question; use --escalate_below"
        );
        info!(
            "The models agree on a row if they give the same answers to {}",
            names.join(", ")
        );
    }
    let spent = session
        .store
        .replay(|row, stage, outcome, place| ledger.record(row, stage, outcome, place))?;
    let due = session.select(|slot, state| plan.wants(slot, state));
    due.iter().for_each(|slot| ledger.rows[slot.row].due = true);
    let mut chosen = vec![false; plan.dataset.len()];
    plan.slots().for_each(|slot| chosen[slot.row] = true);
    let mut cascade = Cascade {
        session,
        plan,
        rule: &spec.escalation,
        models: [first, strong],
        strong: session.answerer(strong, due.len()).await?,
        ledger: RefCell::new(ledger).into(),
        spent,
        order: plan::draw(&plan.dataset, spec.rows.random_seed ^ OWN_STREAM)
            .filter(|&row| chosen[row])
            .collect(),
        lessons: None,
        certificate: None,
        threshold: None,
        decided: false,
    };
    info!(
        "Sending {} to {}, and the doubtful ones on to {}; the output is {}. Cost: {}",
        counted(cascade.order.len() as u64, "row"),
        first.describe(),
        strong.describe(),
        session.output_name(),
        super::Estimate::of_slots(plan, first, due.len())?.description
    );
    let worked = cascade.stages().await;
    cascade.note().and(worked)
}

impl Cascade<'_> {
    async fn stages(&mut self) -> Result<()> {
        self.check_models()?;
        let learns =
            self.plan.learns() || self.plan.baseline.is_some() && self.has_learnt().is_some();
        // Merged shards have each had lessons of their own, and new ones would be bought for nothing.
        let is_idle = self.rule.target_agreement.is_none()
            && self.ledger.borrow().rows.iter().all(|row| !row.due);
        let cheap = match learns {
            true if is_idle => {
                self.lessons = self.has_learnt();
                None
            }
            true => self.learn().await?,
            false => {
                let due = self.select(|row| row.due).len();
                Some(self.session.answerer(self.models[0], due).await?)
            }
        };
        if cheap.is_some() && self.plan.spec.connection.is_baseline() {
            self.check_training()?;
        }
        self.threshold = match (&cheap, self.rule.target_agreement) {
            (Some(cheap), Some(target)) => self.certify(cheap, target).await?,
            (_, None) if cheap.is_some() || is_idle => self.rule.escalate_below,
            _ => None,
        };
        if self.session.stop.is_ordered() {
            return Ok(());
        }
        self.decided = true;
        self.note()?;
        if let (Some(cheap), Some(threshold)) = (&cheap, self.threshold) {
            self.sift(cheap, threshold).await?;
        }
        // A stricter rule than that of an earlier run also takes back answers that were kept.
        let threshold = self.threshold.unwrap_or(f64::INFINITY);
        let taken_back = |row: &Row| {
            row.settled_by == Some(0) && row.cheap.is_some_and(|c| c.confidence < threshold)
        };
        let mut slots = self.select(|row| row.due || taken_back(row));
        let mut rounds = Rounds::default();
        loop {
            self.pass(None, &slots, "Escalating").await?;
            match self.session.again(&mut rounds) {
                Some(again) => slots = again,
                None => return Ok(()),
            }
        }
    }

    /// Trains the baseline on growing lessons from the stronger model, for as long as that pays.
    async fn learn(&mut self) -> Result<Option<Rc<dyn Answerer>>> {
        let (rows, rule) = (self.order.len(), self.rule);
        let saving =
            |size: usize, confidences: Vec<f64>| match (rule.target_agreement, rule.escalate_below)
            {
                (Some(target), _) => Test::design(rows, rows - size, target)
                    .map_or(0.0, |test| test.expected_saving(rows - size, confidences)),
                (None, below) => {
                    let sure = confidences
                        .iter()
                        .filter(|&&confidence| Some(confidence) >= below)
                        .count();
                    (rows - size) as f64 * sure as f64 / confidences.len().max(1) as f64
                }
            };
        let (mut curriculum, mut learnt) = (Curriculum::new(rows, MOST_ROWS), None);
        self.lessons = Some(0);
        while let Some(size) = curriculum.next_size() {
            let slots = self.lacking(&self.order[..size], |row| row.strong.is_none())?;
            self.pass(None, &slots, "For the baseline to learn from, asking about")
                .await?;
            if self.session.stop.is_ordered() {
                return Ok(None);
            }
            self.lessons = Some(size);
            learnt = self.trainer(size)?.fit().ok();
            curriculum.observe(
                size,
                learnt
                    .as_ref()
                    .map(|baseline| baseline.held_out_confidences())
                    .unwrap_or_default(),
                saving,
            );
        }
        if learnt.is_none() {
            warn!(
                "the baseline has too little to learn from in {}, so every row is escalated",
                counted(rows as u64, "row")
            );
        }
        Ok(learnt.map(|baseline| Rc::new(baseline) as _))
    }

    fn trainer(&self, size: usize) -> Result<Trainer> {
        let mut trainer = Trainer::new(&self.plan.dataset, self.plan.spec.rows.random_seed)?;
        let mut lessons = self.order[..size].to_vec();
        lessons.sort_unstable();
        let ledger = self.ledger.borrow();
        for example in self.plan.dataset.examples()? {
            let example = example?;
            if let Some(label) = ledger.rows[example.index].strong
                && lessons.binary_search(&example.index).is_ok()
            {
                trainer.offer(&example, &ledger.answers(label));
            }
        }
        Ok(trainer)
    }

    /// Has both models answer a random sample, and finds the threshold that it certifies.
    async fn certify(&mut self, cheap: &Rc<dyn Answerer>, target: f64) -> Result<Option<f64>> {
        let rows = self.order.len();
        let Some(test) = Test::design(rows, rows - self.lessons.unwrap_or(0), target) else {
            warn!(
                "nothing can be certified: --target_agreement {target} allows no disagreement in {}, so every row is escalated",
                counted(rows as u64, "row")
            );
            return Ok(None);
        };
        let sample = self.order[rows - test.sample..].to_vec();
        let slots = self.lacking(&sample, |row| row.cheap.is_none())?;
        self.pass(
            Some((cheap, f64::INFINITY)),
            &slots,
            "To find the threshold, asking about",
        )
        .await?;
        let slots = self.lacking(&sample, |row| row.strong.is_none())?;
        self.pass(None, &slots, "To find the threshold, asking about")
            .await?;
        if self.session.stop.is_ordered() {
            return Ok(None);
        }
        // A row that the stronger model failed on has a blank label, and so counts as a disagreement.
        let ledger = self.ledger.borrow();
        let pairs = sample
            .iter()
            .filter_map(|&row| Some((ledger.rows[row].cheap?, ledger.rows[row].strong?)));
        let usable = pairs.filter(|(cheap, _)| cheap.confidence.is_finite());
        let marked: Vec<_> = usable
            .map(|(cheap, strong)| (cheap.confidence, cheap.label != strong))
            .collect();
        let threshold = test.threshold(&marked);
        let disputed = marked.iter().filter(|&&(confidence, differs)| {
            differs && threshold.is_some_and(|t| confidence >= t)
        });
        self.certificate = Some((test, disputed.count()));
        let size = count(test.sample as u64);
        match threshold {
            Some(threshold) => info!(
                "The sample of {size} certifies keeping answers with a confidence of {threshold:.4} or more"
            ),
            None if marked.is_empty() => warn!(
                "nothing can be certified: the first model gave no usable answer with a confidence in the sample of {size}, so every row is escalated"
            ),
            None => warn!(
                "nothing can be certified: in the sample of {size}, even the first model's surest answers differ too often, so every row is escalated"
            ),
        }
        Ok(threshold)
    }

    /// Has the first model answer the open rows, and keeps the answers that reach the threshold.
    async fn sift(&mut self, cheap: &Rc<dyn Answerer>, threshold: f64) -> Result<()> {
        let slots = self.select(|row| {
            let passed_on = row.settled_by.is_none()
                && row.cheap.is_some_and(|cheap| cheap.confidence < threshold);
            row.due && row.strong.is_none() && !passed_on
        });
        // Drafts that a more lenient rule now keeps are not bought again.
        let draft = |slot: Slot| {
            Some((
                slot.row,
                self.ledger.borrow().rows[slot.row].cheap?.draft_at,
            ))
        };
        self.session.store.reopen(
            slots
                .iter()
                .filter_map(draft)
                .filter(|(_, place)| *place > 0),
        )?;
        self.pass(Some((cheap, threshold)), &slots, "Asking about")
            .await
    }

    fn select(&self, wanted: impl Fn(&Row) -> bool) -> Selection {
        let ledger = self.ledger.borrow();
        self.session.select(|slot, _| {
            wanted(&ledger.rows[slot.row]) && (ledger.rows[slot.row].due || self.plan.allows(slot))
        })
    }

    /// Those of a random sample's `rows` that still lack an answer. None of them can be done without.
    fn lacking(&self, rows: &[usize], lacks: impl Fn(&Row) -> bool) -> Result<Selection> {
        let ledger = self.ledger.borrow();
        let mut slots: Vec<_> = rows
            .iter()
            .filter(|&&row| lacks(&ledger.rows[row]))
            .map(|&row| Slot {
                row,
                ..Slot::default()
            })
            .collect();
        slots.sort_unstable();
        ensure!(
            slots.iter().all(|&slot| self.plan.allows(slot)),
            "this cascade must first ask about a random sample of the rows, which --only forbids; leave --only out"
        );
        Ok(Selection::of(slots))
    }

    /// A pass through the first model, which keeps answers from the given confidence up, or else
    /// through the stronger one.
    async fn pass(
        &mut self,
        cheap: Option<(&Rc<dyn Answerer>, f64)>,
        slots: &Selection,
        doing: &str,
    ) -> Result<()> {
        if slots.len() == 0 || self.session.stop.is_ordered() {
            return Ok(());
        }
        let (tier, stage) = if cheap.is_some() {
            (0, 0)
        } else {
            (1, Slot::ESCALATED)
        };
        let (answerer, threshold) = cheap.unwrap_or((&self.strong, f64::NEG_INFINITY));
        let name = self.names()[tier].clone();
        info!("{doing} {} ({name})", counted(slots.len() as u64, "row"));
        let ledger = Rc::clone(&self.ledger);
        let mark = Box::new(move |slot: Slot, outcome: &mut Outcome| {
            let mut ledger = ledger.borrow_mut();
            outcome.draft = ledger.confidence(outcome) < threshold;
            outcome.answered_by.clone_from(&name);
            ledger.record(slot.row, stage, outcome, 0);
        });
        // One model's answers are no sign that the other is set up right.
        let has_answered =
            |row: &Row| if tier == 0 { row.cheap.map(|cheap| cheap.label) } else { row.strong } > Some(0);
        let policy = self.session.policy(self.models[tier]);
        let policy = Policy {
            proven: policy.proven && self.ledger.borrow().rows.iter().any(has_answered),
            ..policy
        };
        let before = self.session.store.spent();
        let passed = self
            .session
            .pass_as(Some(Tier { stage, mark }), answerer, slots, policy)
            .await;
        self.spent[tier].add(before, self.session.store.spent());
        passed
    }
}
