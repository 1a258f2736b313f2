//! A set of words, and the search for those nearest to a label.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::automaton::{Automaton, Live, bit};
use super::costs::{Costs, EDIT};

/// The most characters in a word, or in a label that is searched for. It bounds the depth of recursion.
pub(super) const MAX_CHARS: usize = 500;
/// No two words are further apart.
const MAX_DISTANCE: u32 = 2 * MAX_CHARS as u32 * EDIT;

pub(super) struct Trie {
    /// Sorted and distinct.
    words: Vec<String>,
    /// The root comes first, and the children of a node lie side by side, in order.
    nodes: Vec<Node>,
}

#[derive(Clone, Default)]
struct Node {
    letter: char,
    children: Range<u32>,
    /// The word that ends here, if `words` has that many.
    word: u32,
}

impl Trie {
    pub fn new(mut words: Vec<String>) -> Self {
        words.sort_unstable();
        words.dedup();
        let mut nodes = vec![Node::default()];
        grow(&mut nodes, 0, &words, 0..words.len(), 0);
        Self { words, nodes }
    }

    pub fn contains(&self, word: &str) -> bool {
        self.words
            .binary_search_by(|other| other.as_str().cmp(word))
            .is_ok()
    }

    /// The first `count` words within `limit` of `label`, by distance and then by text.
    pub fn nearest(
        &self,
        label: &str,
        costs: &Costs,
        limit: u32,
        count: usize,
    ) -> Vec<(u32, &str)> {
        if count == 0 || label.chars().count() > MAX_CHARS {
            return Vec::new();
        }
        let (count, limit) = (count.min(self.words.len()), limit.min(MAX_DISTANCE));
        let automaton = Automaton::new(label, costs);
        let mut search = Search {
            trie: self,
            automaton,
            live: Vec::new(),
            found: BinaryHeap::new(),
            count,
            limit,
        };
        // The work grows steeply with the limit, so a wide search starts narrow, which often finds enough.
        let mut suggestions = limit.min(2 * EDIT);
        loop {
            search.run(suggestions);
            if search.found.len() == count || suggestions == limit {
                let found = search.found.into_sorted_vec().into_iter();
                return found
                    .map(|(distance, word)| (distance, self.words[word as usize].as_str()))
                    .collect();
            }
            suggestions = limit.min(suggestions + (suggestions / 2));
        }
    }
}

/// Fills in `node`, which stands for the `depth` bytes that `words[range]` start with.
fn grow(
    nodes: &mut Vec<Node>,
    node: usize,
    words: &[String],
    mut range: Range<usize>,
    depth: usize,
) {
    let ends_here = !range.is_empty() && words[range.start].len() == depth;
    nodes[node].word = if ends_here {
        range.start as u32
    } else {
        u32::MAX
    };
    range.start += usize::from(ends_here);
    let first = nodes.len();
    let letter_of = |word: &String| word[depth..].chars().next().unwrap_or_default();
    while !range.is_empty() {
        let letter = letter_of(&words[range.start]);
        let end =
            range.start + words[range.clone()].partition_point(|word| letter_of(word) == letter);
        // Until the child is grown, `children` holds its range of words.
        nodes.push(Node {
            letter,
            children: range.start as u32..end as u32,
            word: 0,
        });
        range.start = end;
    }
    let last = nodes.len();
    nodes[node].children = first as u32..last as u32;
    for child in first..last {
        let Node {
            letter,
            children: Range { start, end },
            ..
        } = nodes[child];
        grow(
            nodes,
            child,
            words,
            start as usize..end as usize,
            depth + letter.len_utf8(),
        );
    }
}

struct Search<'a> {
    trie: &'a Trie,
    automaton: Automaton,
    /// A stack, with the states of each node from the root to the present one.
    live: Vec<Live>,
    /// The best so far as distance and word, with the worst on top.
    found: BinaryHeap<(u32, u32)>,
    count: usize,
    limit: u32,
}

impl Search<'_> {
    fn run(&mut self, limit: u32) {
        self.limit = limit;
        self.live.clear();
        self.found.clear();
        self.automaton.start(&mut self.live, limit);
        self.visit(&self.trie.nodes[0], 0);
    }

    /// The states of `node` are `live[from..]`.
    fn visit(&mut self, node: &Node, from: usize) {
        if node.word != u32::MAX
            && let Some(distance) = self.automaton.distance(&self.live[from..])
            && distance <= self.limit
        {
            self.keep(distance, node.word);
        }
        let end = self.live.len();
        let letters = self.automaton.letters(&self.live[from..], self.limit);
        let children = &self.trie.nodes[node.children.start as usize..node.children.end as usize];
        for child in children
            .iter()
            .filter(|child| letters & bit(child.letter) != 0)
        {
            self.automaton
                .step(&mut self.live, from, child.letter, self.limit);
            if self.live.len() > end {
                self.visit(child, end);
                self.live.truncate(end);
            }
        }
    }

    fn keep(&mut self, distance: u32, word: u32) {
        self.found.push((distance, word));
        if self.found.len() > self.count {
            self.found.pop();
        }
        // Words come in order, so from now on only a nearer one can win a place.
        if let Some((worst, _)) = self.found.peek().filter(|_| self.found.len() == self.count) {
            self.limit = worst.saturating_sub(1);
        }
    }
}
