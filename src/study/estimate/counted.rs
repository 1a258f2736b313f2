//! Some rows, counted as their question's type needs.

use labelmill_stats::Names;
use labelmill_stats::answers::AnswerKind;
use labelmill_stats::shares::{Check, MeanTally, Share, ShareTally};

use super::Labels;
use crate::study::matcher::Matcher;
use crate::study::question::NOT_APPLICABLE;

/// In a tally of one label of a list, the rows that have it; the others are blank.
const PRESENT: u32 = 1;

#[derive(Default)]
pub struct Counted {
    /// By label for a choice; otherwise it only counts the rows.
    pub tally: ShareTally,
    /// For each label of a list.
    by_label: Vec<ShareTally>,
    pub mean: Option<MeanTally>,
}

/// What each distinct cell of a list, a scale or a number means, by its number.
pub struct Meanings {
    labels: usize,
    sets: Vec<Vec<usize>>,
    points: Vec<Option<f64>>,
    /// Gold that is no number, and does not say that there is none.
    is_unreadable: Vec<bool>,
}

impl Meanings {
    pub fn new(matcher: &Matcher, labels: usize, names: &Names) -> Self {
        let cells = || (0..).map_while(|number| names.get(number));
        let is_list = matcher.kind == AnswerKind::Many;
        let set = |cell| {
            if is_list && Matcher::is_answer(cell) {
                matcher.set(cell)
            } else {
                Vec::new()
            }
        };
        Self {
            labels: if is_list { labels } else { 0 },
            sets: cells().map(set).collect(),
            points: cells().map(|cell| matcher.point(cell)).collect(),
            is_unreadable: cells()
                .map(|cell| !is_list && cell != NOT_APPLICABLE && matcher.point(cell).is_none())
                .collect(),
        }
    }
}

fn relabelled(check: Check, label: impl Fn(u32) -> u32) -> Check {
    match check {
        Check::Drawn(chance, gold) => Check::Drawn(chance, label(gold)),
        Check::Known(gold) => Check::Known(label(gold)),
        other => other,
    }
}

impl Counted {
    pub fn add(
        &mut self,
        meanings: Option<&Meanings>,
        predicted: u32,
        check: Check,
        cluster: Option<u64>,
    ) {
        let Some(meanings) = meanings else {
            return self.tally.add(predicted, check, cluster);
        };
        let (check, gold) = match check {
            Check::Drawn(chance, gold) if meanings.is_unreadable[gold as usize] => {
                (Check::Skipped(chance), None)
            }
            Check::Drawn(_, gold) | Check::Known(gold) => (check, meanings.points[gold as usize]),
            other => (other, None),
        };
        self.tally
            .add(PRESENT, relabelled(check, |_| PRESENT), cluster);
        if meanings.labels == 0 {
            let mean = self.mean.get_or_insert_default();
            mean.add(meanings.points[predicted as usize], check, gold, cluster);
        }
        self.by_label
            .resize_with(meanings.labels, ShareTally::default);
        for (label, tally) in self.by_label.iter_mut().enumerate() {
            let has = |cell: u32| u32::from(meanings.sets[cell as usize].contains(&label));
            tally.add(has(predicted), relabelled(check, has), cluster);
        }
    }

    /// One for each of `labels`; `None` with too little gold. `range` is that of a mean.
    pub fn shares(&self, labels: &Labels, range: [f64; 2]) -> Option<Vec<Share>> {
        match &self.mean {
            Some(mean) => Some(vec![mean.mean(range, self.tally.is_uneven())?]),
            None if self.by_label.is_empty() => self
                .tally
                .shares(&labels.values().copied().collect::<Vec<_>>()),
            None => labels
                .values()
                .map(|&label| self.by_label.get(label as usize)?.share(PRESENT))
                .collect(),
        }
    }

    /// By the model's count.
    pub fn naive(&self, label: u32) -> f64 {
        match (&self.mean, self.by_label.get(label as usize)) {
            (Some(mean), _) => mean.naive(),
            (None, Some(tally)) => tally.naive(PRESENT),
            (None, None) => self.tally.naive(label),
        }
    }
}
