//! A cascade: a cheap model answers the rows that it is sure of, and a stronger one the rest.
//!
//! Each stage is a selection and a pass. A cheap answer that is not kept goes to the log alone, as a
//! draft. Everything else follows from the log and the seed, so a resumed run goes through the same
//! stages and finds the early ones done.

mod figures;
mod learning;
mod summary;
mod tier_answers;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tracing::{info, warn};

pub use self::figures::describe;
pub use self::summary::{SUMMARY_NOTE, Summary};
use self::tier_answers::{Row, TierAnswers, is_labelled};

use super::passes::{Rounds, Tier};
use super::{CheckedJob, Model, Selection, Session, Stack, plan};

use crate::engine::Policy;
use crate::figures::{count, counted};
use crate::job::Escalation;
use crate::output::Spent;
use crate::record::{ConfidenceFrom, Outcome, Slot};
use labelmill_stats::FastMap;
use labelmill_stats::certify::Test;

/// Keeps the cascade's samples apart from that of `--sample`, which has the same seed.
const OWN_STREAM: u64 = 0xCA5C_ADE0;

/// The most rows that take over another's answer in one pass, which holds those answers in memory.
const MAX_COPIES: usize = 20_000;

struct Cascade<'a> {
    session: &'a Session<'a>,
    plan: &'a CheckedJob,
    rule: &'a Escalation,
    /// The first and the stronger model.
    models: [&'a Model; 2],
    strong: Stack,
    ledger: Rc<RefCell<TierAnswers>>,
    spent: [Spent; 2],
    /// The run's rows.
    rows: Vec<usize>,
    /// Those that the first model may answer, in a seeded random order. The sample is its end.
    pool: Vec<usize>,
    /// How many of the stronger model's answers the baseline has learnt from, if it is the first model.
    learned_from: Option<usize>,
    /// The test, and for each usable answer in its sample the confidence and whether the models differ.
    certificate: Option<(Test, Vec<(f64, bool)>)>,
    /// The lowest confidence at which a cheap answer is kept; `None` escalates everything.
    threshold: Option<f64>,
    /// Whether the threshold is known.
    decided: bool,
}

/// Does what is left of a cascade, and notes its figures for the metrics even if it is stopped.
pub async fn work(session: &Session<'_>, first: &Model, strong: &Model) -> Result<()> {
    let (plan, job) = (session.plan, &session.plan.job);
    let from_logprobs =
        job.scoring.confidence_from == ConfidenceFrom::Logprobs && !job.connection.is_baseline();
    let mut ledger = TierAnswers::new(&plan.dataset, from_logprobs);
    let outdated = session.outdated()?;
    ensure!(
        plan.slots().all(|slot| outdated.of(slot).is_none()),
        "a question of the codebook has changed, and a cascade chose each row's model by its answers to the old \
         one. Put the question back, or start a new --output"
    );
    ensure!(
        session.with_replaced_files()?.is_empty(),
        "a cascade's threshold holds only for the files that it was found on. Put them back, or start a new --output"
    );
    if let Some(codebook) = plan
        .dataset
        .codebook()
        .filter(|_| job.escalation.target_agreement.is_some())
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
    let order = plan::draw(&plan.dataset, job.rows.random_seed ^ OWN_STREAM);
    let rows: Vec<usize> = order.filter(|&row| plan.is_chosen(row)).collect();
    let mut cascade = Cascade {
        session,
        plan,
        rule: &job.escalation,
        models: [first, strong],
        strong: session.answerer(strong, session.allowed(due.len())).await?,
        ledger: RefCell::new(ledger).into(),
        spent,
        pool: rows.clone(),
        rows,
        learned_from: None,
        certificate: None,
        threshold: None,
        decided: false,
    };
    info!(
        "Sending {} to {}, and the doubtful ones on to {}; the output is {}. Cost: {}",
        counted(cascade.rows.len() as u64, "row"),
        first.describe(),
        strong.describe(),
        session.output_name(),
        super::Estimate::of(plan, first, session.allowed(due.len()))?.description
    );
    let worked = cascade.stages().await;
    cascade.note().and(worked)
}

impl Cascade<'_> {
    async fn stages(&mut self) -> Result<()> {
        self.check_models()?;
        // Merged shards have each had rounds of their own, and new ones would be bought for nothing.
        let is_idle = self.rule.target_agreement.is_none()
            && self.ledger.borrow().rows.iter().all(|row| !row.due);
        let cheap = match self.plan.job.connection.is_baseline() {
            true if is_idle => {
                self.learned_from = self.learned_earlier();
                None
            }
            true => self.learn().await?,
            false => {
                let due = self.session.allowed(self.select(|row| row.due).len());
                Some(self.session.answerer(self.models[0], due).await?)
            }
        };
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
        self.escalate().await?;
        let mut rounds = Rounds::default();
        while let Some(again) = self.session.again(&mut rounds) {
            self.pass(None, &again, "Escalating").await?;
        }
        if !self.session.stop.is_ordered() && !is_idle {
            self.suggest_embedder();
        }
        Ok(())
    }

    /// Gives the stronger model's answer to every row that is left. Each text is asked about once.
    async fn escalate(&mut self) -> Result<()> {
        // A stricter rule than that of an earlier run also takes back answers that were kept.
        let threshold = self.threshold.unwrap_or(f64::INFINITY);
        let is_taken_back = |row: &Row| {
            row.settled_by == Some(0) && row.cheap.is_some_and(|cheap| cheap.confidence < threshold)
        };
        let (dataset, mut texts) = (&self.plan.dataset, HashSet::new());
        let left = self.select(|row| row.due || is_taken_back(row));
        let (own, copies): (Vec<Slot>, Vec<Slot>) = left.iter().partition(|slot| {
            let ledger = self.ledger.borrow();
            let is_asked_again = ledger.rows[slot.row].is_escalated || self.plan.is_replaced(*slot);
            is_asked_again
                || ledger.strong(slot.row).is_none() && texts.insert(dataset.text_hash(slot.row))
        });
        self.pass(None, &Selection::of(own), "Escalating").await?;
        if copies.is_empty() || self.session.stop.is_ordered() {
            return Ok(());
        }
        let (store, mut places) = (&self.session.store, FastMap::default());
        store.replay(|row, stage, outcome, place| {
            if stage == Slot::ESCALATED && is_labelled(outcome) {
                places.entry(dataset.text_hash(row)).or_insert(place);
            }
        })?;
        // Where the stronger model failed on a text, its other rows are asked after all.
        let place = |slot: &Slot| Some((slot.row, *places.get(&dataset.text_hash(slot.row))?));
        for copies in copies.chunks(MAX_COPIES) {
            store.reopen(Slot::ESCALATED, copies.iter().filter_map(place))?;
            let copies = Selection::of(copies.iter().copied());
            self.pass(None, &copies, "Reusing the answers to equal texts for")
                .await?;
        }
        Ok(())
    }

    /// Has both models answer a random sample, and finds the threshold that it certifies.
    async fn certify(&mut self, cheap: &Stack, target: f64) -> Result<Option<f64>> {
        let rows = self.rows.len();
        let Some(test) = Test::design(rows, self.pool.len(), target) else {
            warn!(
                "nothing can be certified: --target_agreement {target} allows no disagreement in {}, so every row is escalated",
                counted(rows as u64, "row")
            );
            return Ok(None);
        };
        let sample = self.pool[self.pool.len() - test.sample..].to_vec();
        let slots = self.required(
            sample
                .iter()
                .copied()
                .filter(|&row| self.ledger.borrow().rows[row].cheap.is_none()),
        )?;
        self.pass(
            Some((cheap, f64::INFINITY)),
            &slots,
            "To find the threshold, asking about",
        )
        .await?;
        let slots = self.lacking_strong(&sample)?;
        self.pass(None, &slots, "To find the threshold, asking about")
            .await?;
        if self.session.stop.is_ordered() {
            return Ok(None);
        }
        // A row that the stronger model failed on has a blank label, and so counts as a disagreement.
        let ledger = self.ledger.borrow();
        let pairs = sample
            .iter()
            .filter_map(|&row| Some((ledger.rows[row].cheap?, ledger.strong(row)?)));
        let usable = pairs.filter(|(cheap, _)| cheap.confidence.is_finite());
        let marked: Vec<_> = usable
            .map(|(cheap, strong)| (cheap.confidence, cheap.label != strong))
            .collect();
        let threshold = test.threshold(&marked);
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
        self.certificate = Some((test, marked));
        Ok(threshold)
    }

    /// Has the first model answer the open rows, and keeps the answers that reach the threshold.
    async fn sift(&mut self, cheap: &Stack, threshold: f64) -> Result<()> {
        let slots = self.select(|row| {
            let passed_on = row.settled_by.is_none()
                && row.cheap.is_some_and(|cheap| cheap.confidence < threshold);
            row.due && !passed_on
        });
        let slots = Selection::of(
            slots
                .iter()
                .filter(|slot| self.ledger.borrow().strong(slot.row).is_none()),
        );
        // Drafts that a more lenient rule now keeps are not bought again.
        let draft = |slot: Slot| {
            Some((
                slot.row,
                self.ledger.borrow().rows[slot.row].cheap?.draft_at,
            ))
        };
        self.session.store.reopen(
            0,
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

    /// The first of `rows` with each text that the stronger model has not been asked about.
    fn lacking_strong(&self, rows: &[usize]) -> Result<Selection> {
        let (ledger, mut texts) = (self.ledger.borrow(), HashSet::new());
        let lacks = |&row: &usize| {
            ledger.strong(row).is_none() && texts.insert(self.plan.dataset.text_hash(row))
        };
        self.required(rows.iter().copied().filter(lacks))
    }

    /// The slots of rows that a round or a sample cannot do without.
    fn required(&self, rows: impl Iterator<Item = usize>) -> Result<Selection> {
        let mut slots: Vec<_> = rows
            .map(|row| Slot {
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
        cheap: Option<(&Stack, f64)>,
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
        let policy = self.session.policy(self.models[tier]);
        let policy = Policy {
            proven: policy.proven && self.ledger.borrow().has_answered(tier),
            ..policy
        };
        let before = self.session.store.spent();
        let passed = self
            .session
            .pass(Some(Tier { stage, mark }), answerer, slots, policy)
            .await;
        self.spent[tier].add(before, self.session.store.spent());
        passed
    }
}
