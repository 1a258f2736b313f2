//! What a cascade says of itself: in the metrics, and before it starts.

use anyhow::Result;
use serde_json::Value;

use super::Cascade;
use super::summary::{Bound, CurvePoint, SUMMARY_NOTE, Saving, Summary, TierSummary};
use super::tier_answers::Row;
use crate::figures::{count, counted};
use crate::job::Configuration;
use crate::journal::EmbeddingUsage;
use crate::output::SlotState;
use crate::record::Slot;
use crate::run::CheckedJob;
use labelmill_stats::certify::{RISK, Test};

/// The note that there is no guarantee any more.
const WITHDRAWN: &str = "cascade_withdrawn";

/// The rule in words, for `--dry_run`.
pub fn describe(plan: &CheckedJob) -> String {
    let (rule, rows) = (&plan.job.escalation, plan.slots().count());
    let learns = match (
        plan.job.connection.is_baseline(),
        &plan.job.embedding.embedder,
    ) {
        (false, _) => "",
        (true, Some(_)) => {
            "in rounds, the baseline learns from its answers to the rows that it is least sure of; then "
        }
        (true, None) => {
            "in rounds, the baseline learns from its answers to the rows that it is least sure of (fewer, as a rule, \
             with --embedder local); then "
        }
    };
    let rest = match rule
        .target_agreement
        .map(|target| (target, Test::design(rows, rows, target)))
    {
        None => format!(
            "it gets the rows with a confidence below {}",
            rule.escalate_below.unwrap_or(0.0)
        ),
        Some((target, None)) => {
            format!("it gets every row, since an agreement of {target} allows no disagreement here")
        }
        Some((target, Some(Test { sample, budget, .. }))) => format!(
            "it gets a sample of about {} and enough doubtful rows for an agreement of {target}, which lets {} differ",
            count(sample as u64),
            counted(budget as u64, "row")
        ),
    };
    learns.to_owned() + &rest
}

/// The most points of the `curve` in the metrics.
const MAX_CURVE_POINTS: usize = 100;

impl Cascade<'_> {
    /// The values of `answeredBy`: the models' names, with as much more as tells them apart.
    pub(super) fn names(&self) -> [String; 2] {
        let [first, strong] = self.models.map(|model| &model.job.connection);
        if first.model() != strong.model() {
            [first, strong].map(|of| of.model().to_owned())
        } else if first.provider() != strong.provider() {
            [first, strong].map(|of| format!("{}/{}", of.provider(), of.model()))
        } else {
            [
                first.model().to_owned(),
                format!("{} (escalated)", strong.model()),
            ]
        }
    }

    /// From how many of the stronger model's answers the baseline learnt in an earlier run of this output.
    pub(super) fn learned_earlier(&self) -> Option<usize> {
        Summary::from_note(&self.session.store.noted(SUMMARY_NOTE)?)?.learned_from
    }

    /// Withdraws the guarantee, for good, if the output has answers that another model gave than the
    /// one which the sample tests. Checked at the start, before this run adds any.
    pub(super) fn check_models(&self) -> Result<()> {
        let mut first = self.plan.config.clone();
        first.retain(|name, _| !name.starts_with("escalate_") && name != "target_agreement");
        let mut strong = self.models[1].job.config();
        strong.extend(
            first
                .get_key_value("label_set_digest")
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        let [first, strong] =
            [first, strong].map(|config| Configuration::of(&config).fingerprint());
        let answered = |tier| self.ledger.borrow().has_answered(tier);
        let unlogged = self.session.select(|slot, state| {
            let row = self.ledger.borrow().rows[slot.row];
            state == SlotState::Labelled && !row.due && row.cheap.is_none() && !row.is_escalated
        });
        let changed = [
            self.changed("first", first.into())? == Some(true) && answered(0),
            self.changed("stronger", strong.into())? == Some(true) && answered(1),
            unlogged.len() > 0,
        ];
        if changed.contains(&true) {
            self.withdraw()
        } else {
            Ok(())
        }
    }

    /// The same for a baseline, which is another model whenever it is trained on other rows.
    /// `asked` is a hash of the texts that its rounds asked about.
    pub(super) fn check_training(&self, asked: u64) -> Result<()> {
        let mut training = asked ^ self.plan.job.rows.random_seed;
        for example in self.plan.dataset.examples()? {
            let example = example?;
            if !example.gold.is_empty() {
                let gold = serde_json::to_vec(&example.gold)?;
                training =
                    xxhash_rust::xxh3::xxh3_64_with_seed(&gold, training ^ example.text_hash());
            }
        }
        let changed = self.changed("training", format!("{training:x}").into())?;
        let has_answered = self
            .ledger
            .borrow()
            .rows
            .iter()
            .any(|row| row.cheap.is_some());
        if has_answered && changed != Some(false) {
            self.withdraw()
        } else {
            Ok(())
        }
    }

    /// Notes a value, and tells whether it differs from the one noted before, if there is one.
    fn changed(&self, name: &str, value: Value) -> Result<Option<bool>> {
        let name = format!("cascade_{name}");
        let changed = self
            .session
            .store
            .noted(&name)
            .map(|earlier| earlier != value);
        self.session.store.note(&name, value).map(|()| changed)
    }

    fn withdraw(&self) -> Result<()> {
        if self.rule.target_agreement.is_some() {
            tracing::warn!(
                "the output has answers from other models, settings or training rows than this cascade's, so \
                 --target_agreement is no longer guaranteed; for that, start again with another --output"
            );
        }
        self.session.store.note(WITHDRAWN, true.into())
    }

    /// What the sample leads one to expect of each threshold, from the highest down.
    fn curve(&self) -> Option<Vec<CurvePoint>> {
        let (test, sample) = self
            .certificate
            .as_ref()
            .filter(|(_, sample)| !sample.is_empty())?;
        let mut sample = sample.clone();
        sample.sort_by(|a, b| b.0.total_cmp(&a.0));
        // The share of the job that one sampled row stands for.
        let each =
            (self.pool.len() - test.sample) as f64 / test.sample as f64 / self.rows.len() as f64;
        let rounded = |share: f64| (share * 1e4).round() / 1e4;
        let (mut points, mut kept, mut differing, mut drawn) = (Vec::new(), 0, 0, 0);
        let mut ties = sample.chunk_by(|a, b| a.0 == b.0).peekable();
        while let Some(tied) = ties.next() {
            kept += tied.len();
            differing += tied.iter().filter(|(_, differs)| *differs).count();
            let is_needed = ties.peek().is_none() || Some(tied[0].0) == self.threshold;
            if is_needed || (kept - drawn) * MAX_CURVE_POINTS >= sample.len() {
                drawn = kept;
                points.push(CurvePoint {
                    threshold: tied[0].0,
                    saving: rounded(kept as f64 * each),
                    agreement: rounded(1.0 - differing as f64 * each),
                });
            }
        }
        Some(points)
    }

    /// Writes the figures as they stand to the log, from where they reach the metrics.
    pub(super) fn note(&self) -> Result<()> {
        let consistent = self.decided && self.session.store.noted(WITHDRAWN).is_none();
        let ledger = self.ledger.borrow();
        let rows = |test: &dyn Fn(&Row) -> bool| {
            self.rows
                .iter()
                .filter(|&&row| test(&ledger.rows[row]))
                .count()
        };
        let asked = [
            rows(&|row| row.cheap.is_some()),
            rows(&|row| row.is_escalated).min(ledger.texts_asked()),
        ];
        let settled = [0, Slot::ESCALATED].map(|stage| rows(&|row| row.settled_by == Some(stage)));
        let cost = self
            .spent
            .map(|spent| (spent.unpriced == 0).then_some(spent.usd));
        let tiers = [0, 1].map(|tier| {
            let connection = &self.models[tier].job.connection;
            TierSummary {
                name: self.names()[tier].clone(),
                provider: connection.provider().to_owned(),
                model: connection.model().to_owned(),
                rows: settled[tier] as u64,
                rows_asked: asked[tier] as u64,
                requests: self.spent[tier].requests,
                cost_usd: cost[tier],
            }
        });
        let embedding = EmbeddingUsage::of(self.session.store.noted(EmbeddingUsage::NOTE));
        let target = self.rule.target_agreement;
        let summary = Summary {
            threshold: self.threshold,
            target_agreement: target,
            bound: target
                .filter(|_| consistent)
                .map(|target| self.bound(target)),
            learned_from: self.learned_from,
            saving: Saving::of(&tiers, self.rows.len() as u64, embedding.usd()),
            tiers,
            curve: self.curve().filter(|_| consistent),
        };
        self.session.store.note(SUMMARY_NOTE, summary.to_note())
    }

    /// With no threshold the stronger model has answered every row, so none may differ.
    fn bound(&self, target: f64) -> Bound {
        let mut bound = Bound {
            agreement: self.threshold.map_or(1.0, |_| target),
            probability: 1.0 - RISK,
            ..Bound::default()
        };
        if let Some((test, sample)) = &self.certificate {
            let is_kept = |confidence| self.threshold.is_some_and(|lowest| confidence >= lowest);
            let differing = sample
                .iter()
                .filter(|&&(confidence, differs)| differs && is_kept(confidence));
            bound.rows_that_may_differ = self.threshold.map_or(0, |_| test.budget);
            bound.sample_rows = test.sample;
            bound.sample_disagreements = Some(differing.count());
            bound.sample_disagreements_allowed = Some(test.allowed);
        }
        bound
    }
}
