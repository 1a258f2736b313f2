//! Exact arithmetic on sums of square roots, such as `1/2 + 3√2 − √−1`.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_complex::Complex64;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

/// Radicands up to this are made square-free by trial division.
const LARGEST_RADICAND: i64 = 1 << 32;

/// Nonzero coefficients by square-free radicand; 1 keys the rational part. Equal numbers have equal maps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surd(BTreeMap<i64, BigRational>);

impl From<BigRational> for Surd {
    fn from(number: BigRational) -> Self {
        Self::default().with(1, number)
    }
}

impl From<i64> for Surd {
    fn from(number: i64) -> Self {
        BigRational::from_integer(number.into()).into()
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl Surd {
    fn with(mut self, radicand: i64, coefficient: BigRational) -> Self {
        let sum = match self.0.remove(&radicand) {
            Some(held) => held + coefficient,
            None => coefficient,
        };
        if !sum.is_zero() {
            self.0.insert(radicand, sum);
        }
        self
    }

    pub fn sqrt(number: &BigRational) -> Option<Self> {
        let whole = (number.numer() * number.denom()).to_i64();
        let mut radicand =
            whole.filter(|whole| (-LARGEST_RADICAND..LARGEST_RADICAND).contains(whole))?;
        let (mut outside, mut factor) = (i64::from(radicand != 0), 2);
        while factor * factor <= radicand.abs() {
            if radicand % (factor * factor) == 0 {
                radicand /= factor * factor;
                outside *= factor;
            } else {
                factor += 1;
            }
        }
        Some(Self::default().with(
            radicand,
            BigRational::new(outside.into(), number.denom().clone()),
        ))
    }

    pub fn rational(&self) -> Option<BigRational> {
        self.0
            .keys()
            .all(|radicand| *radicand == 1)
            .then(|| self.0.get(&1).cloned().unwrap_or_default())
    }

    /// A measure of the work that an operation on this takes, in machine words.
    pub fn size(&self) -> u64 {
        self.0
            .values()
            .map(|part| 1 + (part.numer().bits() + part.denom().bits()) / 64)
            .sum()
    }

    pub fn approximate(&self) -> Complex64 {
        let term = |(radicand, coefficient): (&i64, &BigRational)| {
            Complex64::from(*radicand as f64).sqrt() * coefficient.to_f64().unwrap_or(f64::NAN)
        };
        self.0.iter().map(term).sum()
    }

    pub fn plus(self, other: Self) -> Self {
        other
            .0
            .into_iter()
            .fold(self, |sum, (radicand, coefficient)| {
                sum.with(radicand, coefficient)
            })
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for (&a, left) in &self.0 {
            for (&b, right) in &other.0 {
                let shared = if a < 0 && b < 0 {
                    -gcd(a, b)
                } else {
                    gcd(a, b)
                };
                let radicand = (a / shared)
                    .checked_mul(b / shared)
                    .filter(|radicand| *radicand != i64::MIN)?;
                let coefficient = if left.is_integer() && right.is_integer() {
                    // Skips the reduction, which is slow for long numbers.
                    BigRational::from_integer(left.numer() * right.numer() * BigInt::from(shared))
                } else {
                    left * right * BigInt::from(shared)
                };
                product = product.with(radicand, coefficient);
            }
        }
        Some(product)
    }

    /// The reciprocal of one or two terms, by the conjugate.
    pub fn reciprocal(&self) -> Option<Self> {
        if let Some(number) = self.rational() {
            return (!number.is_zero()).then(|| number.recip().into());
        }
        let mut conjugate = Some(self).filter(|surd| surd.0.len() <= 2)?.clone();
        conjugate
            .0
            .values_mut()
            .take(1)
            .for_each(|first| *first = -first.clone());
        let norm = self
            .times(&conjugate)?
            .rational()
            .filter(|norm| !norm.is_zero())?;
        conjugate.times(&norm.recip().into())
    }
}

/// The real root of `number` of that degree, if it is rational.
pub fn rational_root(number: &BigRational, degree: u32) -> Option<BigRational> {
    let root =
        |whole: &BigInt| Some(whole.nth_root(degree)).filter(|root| root.pow(degree) == *whole);
    if degree == 0 || number.is_negative() && degree.is_multiple_of(2) {
        return None;
    }
    Some(BigRational::new_raw(
        root(number.numer())?,
        root(number.denom())?,
    ))
}
