//! The cells that an output copies from the input, which may have been edited there since.

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::dataset::{Dataset, Row};
use crate::output::layout::column;

/// What the input's rows hold, beside their IDs and gold labels.
pub struct InputCells {
    /// For each input row, a hash of its cells in [`Self::shared`].
    pub hashes: Vec<u64>,
    /// The columns that both tables have: the place in the input's header, and in the output's.
    shared: Vec<(usize, usize)>,
    /// The places in the input's header of the columns that hold something. A column that is blank all through is
    /// there to be filled in, so the output's cells stay.
    pub filled: Vec<usize>,
}

impl InputCells {
    pub fn read(dataset: &Dataset, output_header: &[String]) -> Result<Self> {
        let mut blank: Vec<usize> = (1..dataset.header().len())
            .filter(|&at| Some(at) != dataset.truth_column())
            .collect();
        let in_output = |&at: &usize| Some((at, column(output_header, &dataset.header()[at])?));
        let mut shared: Vec<_> = blank.iter().filter_map(in_output).collect();
        let (mut hashes, mut filled) = (Vec::with_capacity(dataset.len()), Vec::new());
        for example in dataset.examples()? {
            let cells = example?.cells;
            filled.extend(blank.extract_if(.., |at| !cells[*at].is_empty()));
            hashes.push(hash(shared.iter().map(|&(at, _)| (at, &cells[at]))));
        }
        filled.sort_unstable();
        shared.retain(|(at, _)| filled.binary_search(at).is_ok());
        Ok(Self {
            hashes,
            shared,
            filled,
        })
    }

    /// As [`Self::hashes`], for a row of the output.
    pub fn hash(&self, row: &Row) -> u64 {
        hash(
            self.shared
                .iter()
                .map(|&(at, in_output)| (at, row.get(in_output))),
        )
    }
}

/// Blank cells do not count.
fn hash<'a>(cells: impl Iterator<Item = (usize, &'a str)>) -> u64 {
    let cells = cells.filter(|(_, cell)| !cell.is_empty());
    cells.fold(0, |seed, (at, cell)| {
        xxh3_64_with_seed(cell.as_bytes(), seed ^ at as u64)
    })
}
