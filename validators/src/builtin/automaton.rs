//! A label and a table of costs as a weighted automaton, which reads a word and knows its distance.
//!
//! State `i`, up to the label's length, has accounted for the label's first `i` letters; there a letter can
//! also be inserted or deleted. Later states lie inside a spelling of several letters, or after an ending.

use super::costs::{Costs, EDIT};

const UNREACHED: u32 = u32::MAX;

pub(super) struct Automaton {
    length: usize,
    substitution: bool,
    states: Vec<State>,
    starts: Vec<Live>,
    /// The least cost of each state during a step, and [`UNREACHED`] between steps.
    best: Vec<u32>,
}

#[derive(Default)]
struct State {
    edges: Vec<Edge>,
    /// The [`bit`] of every edge's letter.
    letters: u64,
    /// What it costs for the word to end here.
    exit: Option<u32>,
}

struct Edge {
    letter: char,
    to: usize,
    cost: u32,
}

/// A state that the letters so far can suggestions within the limit.
#[derive(Clone, Copy)]
pub(super) struct Live {
    state: usize,
    cost: u32,
}

/// A letter's place in a small filter.
pub(super) fn bit(letter: char) -> u64 {
    1 << (u32::from(letter) % 64)
}

impl Automaton {
    pub fn new(label: &str, costs: &Costs) -> Self {
        let length = label.chars().count();
        let end = length + 1;
        let mut states: Vec<State> = (0..=end).map(|_| State::default()).collect();
        (states[length].exit, states[end].exit) = (Some(0), Some(0));
        let starts = vec![Live { state: 0, cost: 0 }];
        let mut this = Self {
            length,
            substitution: costs.substitution,
            states,
            starts,
            best: Vec::new(),
        };

        let offsets = label
            .char_indices()
            .map(|(offset, _)| offset)
            .chain([label.len()]);
        for (at, rest) in offsets.map(|offset| &label[offset..]).enumerate() {
            if let Some(letter) = rest.chars().next() {
                this.edge(at, letter, at + 1, 0);
                if let Some(cost) = costs.doubling {
                    let double = String::from_iter([letter, letter]);
                    this.path(at, &double, at + 1, cost, &[]);
                    if rest.starts_with(&double) {
                        this.edge(at, letter, at + 2, cost);
                    }
                }
            }
            for (ours, theirs, cost) in
                pairs(costs.variants).filter(|(ours, ..)| rest.starts_with(ours))
            {
                this.path(at, theirs, at + ours.chars().count(), cost, &[]);
            }
            for (_, theirs, cost) in pairs(costs.endings).filter(|(ours, ..)| rest == *ours) {
                this.path(at, theirs, end, cost, &[]);
            }
        }
        for prefix in costs.prefixes {
            let longer = [prefix.text, label].concat();
            for word in label
                .strip_prefix(prefix.text)
                .into_iter()
                .chain([&*longer])
            {
                let state = this.add_state();
                this.starts.push(Live {
                    state,
                    cost: prefix.cost,
                });
                this.path(state, word, end, 0, prefix.same);
            }
        }
        this.best = vec![UNREACHED; this.states.len()];
        this
    }

    fn add_state(&mut self) -> usize {
        self.states.push(State::default());
        self.states.len() - 1
    }

    fn edge(&mut self, from: usize, letter: char, to: usize, cost: u32) {
        self.states[from].edges.push(Edge { letter, to, cost });
        self.states[from].letters |= bit(letter);
    }

    /// Leads from one state to another over the letters of `text`; only an ending may have none.
    fn path(&mut self, mut from: usize, text: &str, to: usize, mut cost: u32, same: &[char]) {
        if text.is_empty() {
            self.states[from].exit = Some(cost);
        }
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            let next = if letters.peek().is_some() {
                self.add_state()
            } else {
                to
            };
            let alone = [letter];
            for &letter in if same.contains(&letter) { same } else { &alone } {
                self.edge(from, letter, next, cost);
            }
            (from, cost) = (next, 0);
        }
    }

    /// Appends the states before any letter.
    pub fn start(&mut self, live: &mut Vec<Live>, limit: u32) {
        let first = live.len();
        for &Live { state, cost } in &self.starts {
            suggestions(&mut self.best, self.length, live, state, cost, limit);
        }
        self.collect(&mut live[first..]);
    }

    /// Appends the states that follow `live[from..]` after `letter`.
    pub fn step(&mut self, live: &mut Vec<Live>, from: usize, letter: char, limit: u32) {
        let first = live.len();
        for index in from..first {
            let Live { state, cost } = live[index];
            let mut suggestions =
                |state, cost| suggestions(&mut self.best, self.length, live, state, cost, limit);
            if self.states[state].letters & bit(letter) != 0 {
                for edge in self.states[state]
                    .edges
                    .iter()
                    .filter(|edge| edge.letter == letter)
                {
                    suggestions(edge.to, cost + edge.cost);
                }
            }
            if state <= self.length && cost + EDIT <= limit {
                suggestions(state, cost + EDIT);
                if self.substitution && state < self.length {
                    suggestions(state + 1, cost + EDIT);
                }
            }
        }
        self.collect(&mut live[first..]);
    }

    fn collect(&mut self, reached: &mut [Live]) {
        for live in reached {
            live.cost = std::mem::replace(&mut self.best[live.state], UNREACHED);
        }
    }

    /// The [`bit`]s of the letters that may keep a state within the limit. Near the limit they are few.
    pub fn letters(&self, live: &[Live], limit: u32) -> u64 {
        let letters = |&Live { state, cost }: &Live| {
            if state <= self.length && cost + EDIT <= limit {
                u64::MAX
            } else {
                self.states[state].letters
            }
        };
        live.iter()
            .map(letters)
            .fold(0, |all, letters| all | letters)
    }

    /// The distance of a word that ends here.
    pub fn distance(&self, live: &[Live]) -> Option<u32> {
        live.iter()
            .filter_map(|live| Some(live.cost + self.states[live.state].exit?))
            .min()
    }
}

/// Records a way to `state`, and to those that follow from it by deleting letters of the label.
fn suggestions(
    best: &mut [u32],
    length: usize,
    live: &mut Vec<Live>,
    mut state: usize,
    mut cost: u32,
    limit: u32,
) {
    while cost <= limit && cost < best[state] {
        if best[state] == UNREACHED {
            live.push(Live { state, cost });
        }
        best[state] = cost;
        if state >= length {
            break;
        }
        (state, cost) = (state + 1, cost + EDIT);
    }
}

fn pairs<'a>(groups: &'a [(&'a [&'a str], u32)]) -> impl Iterator<Item = (&'a str, &'a str, u32)> {
    groups.iter().flat_map(|&(group, cost)| {
        group.iter().flat_map(move |&a| {
            group
                .iter()
                .filter(move |&&b| a != b)
                .map(move |&b| (a, b, cost))
        })
    })
}
