//! Where a table comes from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file, or rows in memory. It can be read any number of times, and is cheap to clone.
#[derive(Clone)]
pub struct Source(pub(crate) Location);

#[derive(Clone)]
pub(crate) enum Location {
    File(Arc<Path>),
    /// A file that lasts as long as the source, and what messages call it.
    Temporary(Arc<(tempfile::TempPath, PathBuf)>),
    /// With what messages call them.
    Memory(Arc<Records>, Arc<Path>),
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
        let records = Records {
            header: header.into_iter().map(Into::into).collect(),
            rows: rows.collect(),
        };
        Self(Location::Memory(
            Arc::new(records),
            Path::new("the table in memory").into(),
        ))
    }

    /// Gives rows in memory a name, for messages and as a coder's. A file keeps its own.
    pub fn named(self, name: impl AsRef<Path>) -> Self {
        match self.0 {
            Location::Memory(records, _) => Self(Location::Memory(records, name.as_ref().into())),
            Location::File(_) | Location::Temporary(_) => self,
        }
    }

    /// A table that was made from what `name` names. Its file is deleted with the last clone.
    pub fn temporary(file: tempfile::TempPath, name: &Path) -> Self {
        Self(Location::Temporary(Arc::new((file, name.to_owned()))))
    }

    /// The file, unless the rows are in memory.
    pub fn path(&self) -> Option<&Path> {
        match &self.0 {
            Location::File(path) => Some(path),
            Location::Temporary(made) => Some(&made.0),
            Location::Memory(..) => None,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &Path {
        match &self.0 {
            Location::File(name) | Location::Memory(_, name) => name,
            Location::Temporary(made) => &made.1,
        }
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
