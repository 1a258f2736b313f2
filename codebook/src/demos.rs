//! Few-shot demonstrations: which rows they are, and how no row gets to see its own label.

use std::collections::{HashMap, HashSet};

use crate::{Gold, Item, LabelSet, nfc};

/// A request for several rows may hold many demonstrations at once, and the first spares too.
const SPARES: usize = 64;

/// A row that the model is shown with people's answers.
#[derive(Clone, Debug)]
pub struct Demo {
    /// The row.
    pub item: Item,
    /// Its answers.
    pub gold: Gold,
}

/// Picks demonstrations from a stream of rows: the first labelled ones, each with a text of its own.
#[derive(Debug)]
pub struct DemoPicker {
    shots: usize,
    balanced: bool,
    /// One group for each label in order of appearance if balanced, else one in all.
    groups: Vec<Vec<Demo>>,
    group_of: HashMap<String, usize>,
    texts: HashSet<u64>,
}

impl DemoPicker {
    /// With `balanced`, the labels take turns.
    pub fn new(shots: usize, balanced: bool) -> Self {
        Self {
            shots,
            balanced,
            groups: Vec::new(),
            group_of: HashMap::new(),
            texts: HashSet::new(),
        }
    }

    /// Takes a row if it has gold and is needed.
    pub fn offer(&mut self, item: &Item, gold: &Gold) {
        if gold.is_empty() || self.shots == 0 {
            return;
        }
        let label = if self.balanced {
            nfc(gold.label())
        } else {
            "".into()
        };
        let group = self.group_of.get(&*label).copied();
        let has_room = match group {
            Some(group) => self.groups[group].len() < self.group_size(),
            None => self.groups.len() < self.shots,
        };
        if !has_room || !self.texts.insert(item.text_key()) {
            return;
        }
        let group = group.unwrap_or_else(|| {
            self.group_of.insert(label.into_owned(), self.groups.len());
            self.groups.push(Vec::new());
            self.groups.len() - 1
        });
        self.groups[group].push(Demo {
            item: item.clone(),
            gold: gold.clone(),
        });
    }

    /// Whether later rows can no longer change the choice.
    pub fn is_full(&self) -> bool {
        let wanted = if self.balanced {
            self.shots
        } else {
            self.shots.min(1)
        };
        self.groups.len() == wanted
            && self
                .groups
                .iter()
                .all(|group| group.len() >= self.group_size())
    }

    /// The demonstrations, then the spares.
    pub fn finish(self) -> Vec<Demo> {
        let mut turns: Vec<_> = self
            .groups
            .into_iter()
            .flat_map(|group| group.into_iter().enumerate())
            .collect();
        turns.sort_by_key(|(turn, _)| *turn);
        turns.into_iter().map(|(_, example)| example).collect()
    }

    /// Every other group supplies at least one demonstration.
    fn group_size(&self) -> usize {
        (self.shots - self.groups.len().saturating_sub(1)).saturating_add(SPARES)
    }
}

/// A run's demonstrations and spares, each with its [`Item::text_key`].
#[derive(Debug)]
pub(crate) struct Demos {
    shown: Vec<(u64, Demo)>,
    spares: Vec<(u64, Demo)>,
}

impl Demos {
    pub fn new(examples: Vec<Demo>, shots: usize, labels: Option<&LabelSet>) -> Self {
        let mut shown: Vec<_> = examples
            .into_iter()
            .map(|example| (example.item.text_key(), example))
            .collect();
        for (place, (_, example)) in shown.iter_mut().enumerate() {
            match labels.map(|labels| labels.find(example.gold.label())) {
                Some(Some(listed)) => example.gold = Gold::of_label(listed),
                Some(None) if place < shots => tracing::warn!(
                    "few-shot row {} has the label {:?}, which is not in the label set",
                    example.item.id,
                    example.gold.label()
                ),
                _ => {}
            }
        }
        let spares = shown.split_off(shots.min(shown.len()));
        Self { shown, spares }
    }

    pub fn usual(&self) -> Vec<&Demo> {
        self.shown.iter().map(|(_, example)| example).collect()
    }

    /// The demonstrations for `targets`, if the usual ones would give one of them away.
    pub fn avoiding(&self, targets: &[&Item]) -> Option<Vec<&Demo>> {
        if self.shown.is_empty() {
            return None;
        }
        let asked: Vec<u64> = targets.iter().map(|target| target.text_key()).collect();
        if !self.shown.iter().any(|(key, _)| asked.contains(key)) {
            return None;
        }
        // The spare is chosen without regard to the label it replaces, which is the target's own.
        let mut spares = self.spares.iter().filter(|(key, _)| !asked.contains(key));
        let chosen = self.shown.iter().filter_map(|demo| {
            if asked.contains(&demo.0) {
                spares.next()
            } else {
                Some(demo)
            }
        });
        Some(chosen.map(|(_, example)| example).collect())
    }
}
