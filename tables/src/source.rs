//! Where a table comes from.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A file, or rows in memory. It can be read any number of times, and is cheap to clone.
#[derive(Clone)]
pub struct Source(pub(crate) Location);

#[derive(Clone)]
pub(crate) enum Location {
    File(Arc<Path>),
    Memory(Arc<Records>),
}

pub(crate) struct Records {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Source {
    /// Rows in memory. Cells are trimmed and blank rows skipped, as in a file; messages count the rows from 1.
    pub fn from_rows(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<String>>>,
    ) -> Self {
        let rows = rows
            .into_iter()
            .map(|row| row.into_iter().map(Into::into).collect());
        Self(Location::Memory(Arc::new(Records {
            header: header.into_iter().map(Into::into).collect(),
            rows: rows.collect(),
        })))
    }

    /// The file, unless the rows are in memory.
    pub fn path(&self) -> Option<&Path> {
        match &self.0 {
            Location::File(path) => Some(path),
            Location::Memory(_) => None,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &Path {
        self.path().unwrap_or(Path::new("the table in memory"))
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Self {
        Self(Location::File(path.as_ref().into()))
    }
}

impl From<&Source> for Source {
    fn from(source: &Source) -> Self {
        source.clone()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}
