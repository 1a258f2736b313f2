//! Small symmetric matrices.

/// A symmetric matrix, as the rows of its lower triangle.
#[derive(Clone)]
pub struct Symmetric(Vec<Vec<f64>>);

/// The Cholesky factor of a positive definite matrix.
pub struct Factor(Vec<Vec<f64>>);

/// Where factoring stopped.
pub struct BadPivot {
    pub column: usize,
    /// The matrix is indefinite there, and not just singular.
    pub is_negative: bool,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `factor` times `x` to `sum`.
#[inline]
pub fn add_scaled(sum: &mut [f64], factor: f64, x: &[f64]) {
    sum.iter_mut()
        .zip(x)
        .for_each(|(sum, x)| *sum += factor * x);
}

impl Symmetric {
    pub fn zero(size: usize) -> Self {
        Self((1..=size).map(|length| vec![0.0; length]).collect())
    }

    /// Adds `weight` times x xᵀ.
    #[inline]
    pub fn add_outer(&mut self, weight: f64, x: &[f64]) {
        for (row, &value) in self.0.iter_mut().zip(x) {
            if value != 0.0 {
                add_scaled(row, weight * value, x);
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (row, other) in self.0.iter_mut().zip(&other.0) {
            add_scaled(row, 1.0, other);
        }
    }

    pub fn diagonal(&mut self, place: usize) -> &mut f64 {
        &mut self.0[place][place]
    }

    /// xᵀ A x
    pub fn quadratic(&self, x: &[f64]) -> f64 {
        let rows = self.0.iter().zip(x).enumerate();
        rows.map(|(i, (row, x_i))| x_i * (2.0 * dot(row, x) - row[i] * x_i))
            .sum()
    }

    /// A pivot counts as zero when it is tiny beside its diagonal entry, or beside its entry in `scales`.
    pub fn factor(&self, scales: &[f64]) -> Result<Factor, BadPivot> {
        let mut lower: Vec<Vec<f64>> = Vec::new();
        for (column, entries) in self.0.iter().enumerate() {
            let mut row = Vec::new();
            for (i, above) in lower.iter().enumerate() {
                row.push((entries[i] - dot(&row, above)) / above[i]);
            }
            let pivot = entries[column] - dot(&row, &row);
            let scale = scales.get(column).copied().unwrap_or(0.0);
            let tolerance = 1e-11 * entries[column].abs().max(scale);
            if !pivot.is_finite() || pivot <= tolerance {
                return Err(BadPivot {
                    column,
                    is_negative: pivot < -tolerance,
                });
            }
            row.push(pivot.sqrt());
            lower.push(row);
        }
        Ok(Factor(lower))
    }
}

impl Factor {
    /// A⁻¹ b
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let mut x = Vec::with_capacity(b.len());
        for (i, row) in self.0.iter().enumerate() {
            x.push((b[i] - dot(row, &x)) / row[i]);
        }
        for (i, row) in self.0.iter().enumerate().rev() {
            x[i] /= row[i];
            let solved = x[i];
            add_scaled(&mut x[..i], -solved, row);
        }
        x
    }
}
