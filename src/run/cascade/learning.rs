//! The baseline as a cascade's first model: it learns in rounds from the stronger one.

use std::sync::Arc;

use anyhow::Result;
use labelmill_learn::{Goal, Rounds};
use labelmill_stats::FastMap;
use tracing::{info, warn};

use super::Cascade;
use crate::figures::counted;
use crate::run::Stack;
use crate::run::offline::{Baseline, Trainer};
use crate::sync::unblock;

/// Keeps the rounds' draws apart from the sample that certifies, which must owe nothing to them.
const ROUNDS_STREAM: u64 = 0x5EED_0A11;

impl Cascade<'_> {
    /// Has the stronger model label the rows that the baseline is least sure of, for as long as that pays.
    ///
    /// Only the answers of this call's own rounds count, so a resumed run chooses the same rows again.
    /// Afterwards [`Self::pool`] holds the rows whose text no round has asked about.
    pub(super) async fn learn(&mut self) -> Result<Option<Stack>> {
        let (session, dataset, rule) = (self.session, &self.plan.dataset, self.rule);
        let goal = match rule.target_agreement {
            Some(target) => Goal::Agreement(target),
            None => Goal::Confidence(rule.escalate_below.unwrap_or(0.0)),
        };
        let (texts, seed) = (session.texts(), self.plan.job.rows.random_seed);
        let mut rounds = Rounds::new(
            self.pool.len(),
            goal,
            texts.has_embeddings(),
            seed ^ ROUNDS_STREAM,
        );
        // The pool's own order picks the sample, so the rounds must not see it.
        let mut open = self.pool.clone();
        open.sort_unstable_by_key(|&row| (dataset.text_hash(row), row));
        // By text hash: the first row with that text.
        let mut asked = FastMap::<u64, usize>::default();
        self.learned_from = Some(0);
        let baseline = loop {
            let trainer = self.trainer(&asked)?;
            let baseline = session
                .attend(unblock(move || trainer.fit().ok().map(Arc::new)))
                .await;
            let round = match &baseline {
                _ if session.stop.is_ordered() => return Ok(None),
                None => rounds.at_random(&open),
                Some(baseline) => {
                    let candidates = rounds.candidates(&open);
                    let answers = session.predict(baseline, &candidates).await?;
                    rounds.least_sure(open.len(), answers.confidences())
                }
            };
            if round.is_empty() {
                break baseline;
            }
            let slots = match self.lacking_strong(&round) {
                // A fixed threshold promises nothing, so under `--only` the baseline makes do with what it knows.
                Err(_) if baseline.is_some() && rule.target_agreement.is_none() => break baseline,
                slots => slots?,
            };
            self.pass(None, &slots, "For the baseline to learn from, asking about")
                .await?;
            if session.stop.is_ordered() {
                return Ok(None);
            }
            for row in round {
                asked.entry(dataset.text_hash(row)).or_insert(row);
            }
            open.retain(|&row| !asked.contains_key(&dataset.text_hash(row)));
            self.learned_from = Some(asked.len());
        };
        self.pool
            .retain(|&row| !asked.contains_key(&dataset.text_hash(row)));
        self.answer_pool(baseline, asked.keys()).await
    }

    async fn answer_pool(
        &self,
        baseline: Option<Arc<Baseline>>,
        asked: impl Iterator<Item = &u64>,
    ) -> Result<Option<Stack>> {
        let Some(baseline) = baseline else {
            let rows = counted(self.rows.len() as u64, "row");
            warn!("the baseline has too little to learn from in {rows}, so every row is escalated");
            return Ok(None);
        };
        let mut pool = self.pool.clone();
        pool.sort_unstable();
        let answers = self.session.predict(&baseline, &pool).await?;
        if self.session.stop.is_ordered() {
            return Ok(None);
        }
        self.check_training(asked.fold(0, |sum, hash| sum.wrapping_add(*hash)))?;
        Ok(Some(answers.into()))
    }

    /// The stronger model's answers to the rounds so far, and the gold of all other rows.
    fn trainer(&self, asked: &FastMap<u64, usize>) -> Result<Trainer> {
        let (dataset, texts) = (&self.plan.dataset, self.session.texts());
        let mut trainer = Trainer::new(dataset, self.plan.job.rows.random_seed)?;
        let ledger = self.ledger.borrow();
        for example in dataset.examples()? {
            let example = example?;
            let text = || texts.of(&example);
            match (
                asked.get(&dataset.text_hash(example.index)),
                ledger.strong(example.index),
            ) {
                (Some(&first), Some(label)) if first == example.index => {
                    trainer.offer(first, &ledger.answers(label), text)
                }
                (Some(_), _) => {}
                (None, _) => trainer.offer(example.index, &example.gold, text),
            }
        }
        Ok(trainer)
    }

    /// Tells a finished cascade that has escalated much where it would gain.
    pub(super) fn suggest_embedder(&self) {
        let ledger = self.ledger.borrow();
        let is_costly = ledger.texts_asked() >= 200 && ledger.texts_asked() * 5 > self.rows.len();
        let has_whole_texts = self.plan.dataset.kind() == labelmill_codebook::TaskKind::Text;
        if is_costly
            && has_whole_texts
            && self.learned_from.is_some()
            && self.plan.job.embedding.embedder.is_none()
        {
            info!(
                "With --embedder local (or local:multilingual), the baseline would read meaning as well as spelling, \
                 and would probably escalate fewer rows. It runs on this machine, at no cost"
            );
        }
    }
}
