//! The documents and charts of a study's results, as methods of their types.

use std::path::Path;

use super::{Document, charts, coders, methods_section, regression};
use crate::study::{CoderAgreement, Methods, Regression};
use crate::{Result, ResultFile};

impl Regression {
    /// Its tables and conclusions, for every format.
    pub fn document(&self) -> Document {
        regression::regression(self)
    }

    /// Draws the three fits in a PNG file, and in an SVG beside it. `overwrite` is as for [`ResultFile::claim`].
    pub fn write_chart(&self, png: &Path, overwrite: bool) -> Result<()> {
        let claim = |path| ResultFile::claim(path, Some("coefficients"), overwrite);
        let (picture, drawing) = (claim(png.to_owned())?, claim(png.with_extension("svg"))?);
        Ok(drawing.write_by(|_| picture.write_by(|png| charts::coefficients(self, png)))?)
    }
}

impl CoderAgreement {
    /// The tables of one question or of several, for every format.
    pub fn document(found: &[Self]) -> Document {
        coders::agreement(found)
    }
}

impl Methods {
    /// The section in words, for every format.
    pub fn document(&self) -> Document {
        methods_section::methods_section(self)
    }
}
