//! The value of an expression: exact while it can be, in floating point after that.

use std::f64::consts::{E, PI};

use num_bigint::BigInt;
use num_complex::Complex64;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use super::parse::Expr;
use super::surd::{Surd, rational_root};

/// The work allowed for one pair of answers, in products of machine words. It is counted rather than timed,
/// so that a busy machine gives the same grades.
const FUEL: u64 = 2_000_000;
/// What an operation costs, however small its numbers.
const STEP: u64 = 20;

#[derive(Clone, Debug)]
pub enum Value {
    Exact(Surd),
    Rounded(Complex64),
}

impl Value {
    fn whole(number: i64) -> Self {
        Self::Exact(number.into())
    }

    fn rounded(number: impl Into<Complex64>) -> Option<Self> {
        Some(number.into())
            .filter(|number| number.is_finite())
            .map(Self::Rounded)
    }

    pub fn approximate(&self) -> Complex64 {
        match self {
            Self::Exact(surd) => surd.approximate(),
            Self::Rounded(number) => *number,
        }
    }

    pub fn rational(&self) -> Option<BigRational> {
        match self {
            Self::Exact(surd) => surd.rational(),
            Self::Rounded(_) => None,
        }
    }

    pub fn integer(&self) -> Option<BigInt> {
        self.rational()
            .filter(BigRational::is_integer)
            .map(|number| number.to_integer())
    }

    pub fn real(&self) -> Option<f64> {
        Some(self.approximate())
            .filter(|z| z.im.abs() <= 1e-12 * z.re.abs() && z.is_finite())
            .map(|z| z.re)
    }

    pub fn equals(&self, other: &Self) -> bool {
        if let (Self::Exact(a), Self::Exact(b)) = (self, other) {
            return a == b;
        }
        let (a, b) = (self.approximate(), other.approximate());
        let floor = if a.is_zero() || b.is_zero() {
            1e-14
        } else {
            0.0
        };
        a.is_finite()
            && b.is_finite()
            && (a - b).norm() <= (1e-12 * a.norm().max(b.norm())).max(floor)
    }
}

/// Evaluates expressions until its fuel is gone. `None` is undefined, not a number, or too much work.
pub struct Calculator {
    fuel: u64,
    /// Which of the fixed sample points gives the variables their values. The even ones are all positive.
    pub point: u64,
    /// Whether a variable has been met.
    pub met_variable: bool,
}

impl Calculator {
    pub fn new() -> Self {
        Self {
            fuel: FUEL,
            point: 0,
            met_variable: false,
        }
    }

    pub fn spend(&mut self, work: u64) -> Option<()> {
        self.fuel = self.fuel.saturating_sub(work.saturating_add(STEP));
        (self.fuel > 0).then_some(())
    }

    pub fn is_spent(&self) -> bool {
        self.fuel == 0
    }

    pub fn value(&mut self, expr: &Expr) -> Option<Value> {
        self.spend(0)?;
        match expr {
            Expr::Number(digits) => self.number(digits),
            Expr::Symbol(name) => self.symbol(name),
            Expr::Sum(terms) => terms.iter().try_fold(Value::whole(0), |sum, term| {
                let term = self.value(term)?;
                self.add(sum, term)
            }),
            Expr::Product(factors) => {
                factors.iter().try_fold(Value::whole(1), |product, factor| {
                    let factor = self.value(factor)?;
                    self.multiply(&product, &factor)
                })
            }
            Expr::Apply(name, arguments) => {
                let values: Vec<_> = arguments
                    .iter()
                    .map(|argument| self.value(argument))
                    .collect::<Option<_>>()?;
                match values.as_slice() {
                    [angle] if arguments[0].inside("°").is_some() && name.len() == 3 => {
                        function(name, angle.real()?.to_radians())
                    }
                    [one] => self.unary(name, one),
                    [a, b] => self.binary(name, a, b),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn number(&mut self, text: &str) -> Option<Value> {
        let (digits, power) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, places) = digits.split_once('.').unwrap_or((digits, ""));
        let digits = BigRational::from_integer(format!("{whole}{places}").parse().ok()?);
        let scale = self.raise(
            &Value::whole(10),
            i64::from(power.parse::<i32>().ok()?) - places.len() as i64,
        )?;
        self.multiply(&Value::Exact(digits.into()), &scale)
    }

    fn symbol(&mut self, name: &str) -> Option<Value> {
        match name {
            "pi" => Value::rounded(PI),
            "e" => Value::rounded(E),
            "i" => Surd::sqrt(&BigRational::from_integer((-1).into())).map(Value::Exact),
            _ => {
                self.met_variable = true;
                let hash = xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), self.point);
                // Later points lie further out, where absolute values and floors part ways.
                let size = BigInt::from((1 + hash % 4000) * (1 + self.point * self.point / 4));
                let negative = self.point % 2 == 1 && (self.point == 1 || hash >> 63 == 1);
                Some(Value::Exact(
                    BigRational::new(if negative { -size } else { size }, 1009.into()).into(),
                ))
            }
        }
    }

    fn add(&mut self, a: Value, b: Value) -> Option<Value> {
        if let (Value::Exact(a), Value::Exact(b)) = (&a, &b) {
            self.spend((a.size() + b.size()).pow(2))?;
            return Some(Value::Exact(a.clone().plus(b.clone())));
        }
        let (a, b) = (a.approximate(), b.approximate());
        // What is left when two roundings of one number cancel is noise.
        Value::rounded(if (a + b).norm() < 1e-14 * a.norm() {
            Complex64::ZERO
        } else {
            a + b
        })
    }

    pub fn multiply(&mut self, a: &Value, b: &Value) -> Option<Value> {
        if let (Value::Exact(a), Value::Exact(b)) = (a, b) {
            self.spend((a.size() + b.size()).pow(2))?;
            if let Some(product) = a.times(b) {
                return Some(Value::Exact(product));
            }
        }
        Value::rounded(a.approximate() * b.approximate())
    }

    fn reciprocal(&mut self, value: &Value) -> Option<Value> {
        if let Value::Exact(surd) = value {
            self.spend(surd.size().pow(2))?;
            if let Some(reciprocal) = surd.reciprocal() {
                return Some(Value::Exact(reciprocal));
            }
        }
        Value::rounded(value.approximate().finv())
    }

    fn raise(&mut self, base: &Value, power: i64) -> Option<Value> {
        let mut result = Value::whole(1);
        for bit in (0..u64::BITS - power.unsigned_abs().leading_zeros()).rev() {
            result = self.multiply(&result, &result)?;
            if power.unsigned_abs() >> bit & 1 == 1 {
                result = self.multiply(&result, base)?;
            }
        }
        if power < 0 {
            self.reciprocal(&result)
        } else {
            Some(result)
        }
    }

    fn root(&mut self, radicand: &Value, degree: u32) -> Option<Value> {
        if let (Value::Exact(surd), Some(number)) = (radicand, radicand.rational()) {
            self.spend(surd.size().pow(2) + 2000)?;
            let exact = rational_root(&number, degree).map(Surd::from);
            if let Some(root) = exact.or_else(|| Surd::sqrt(&number).filter(|_| degree == 2)) {
                return Some(Value::Exact(root));
            }
        }
        match radicand.real() {
            Some(x) if x >= 0.0 || degree % 2 == 1 => {
                Value::rounded(x.abs().powf(1.0 / f64::from(degree)).copysign(x))
            }
            _ => Value::rounded(radicand.approximate().powf(1.0 / f64::from(degree))),
        }
    }

    /// `top · (top − step) · …`, of `count` factors.
    fn falling(&mut self, top: &Value, count: i64, step: i64) -> Option<Value> {
        let mut product = Value::whole(1);
        for index in 0..count {
            // Rounded factors cost nothing, and a product that has reached zero never overflows.
            self.spend(0)?;
            let factor = self.add(top.clone(), Value::whole(-index * step))?;
            // A long number times a short one is linear work, which `multiply` would overcharge.
            product = match (&product, &factor) {
                (Value::Exact(long), Value::Exact(short)) if factor.integer().is_some() => {
                    self.spend(long.size() * short.size())?;
                    Value::Exact(long.times(short)?)
                }
                _ => self.multiply(&product, &factor)?,
            };
        }
        Some(product)
    }

    fn unary(&mut self, name: &str, x: &Value) -> Option<Value> {
        let exact = |number: BigRational| Some(Value::Exact(number.into()));
        let count = x.integer().map(|whole| whole.to_u32().map(i64::from));
        match (name, x.rational()) {
            ("-", _) => self.multiply(x, &Value::whole(-1)),
            ("/", _) => self.reciprocal(x),
            ("°", _) => Some(x.clone()),
            ("%", _) => self.multiply(
                x,
                &Value::Exact(BigRational::new(1.into(), 100.into()).into()),
            ),
            ("!", _) if count.is_some() => self.falling(x, count??, 1),
            ("!!", _) => self.falling(x, (count?? + 1) / 2, 2),
            ("abs", Some(number)) => exact(number.abs()),
            ("floor", Some(number)) => exact(number.floor()),
            ("ceil", Some(number)) => exact(number.ceil()),
            ("abs", None) => Value::rounded(x.approximate().norm()),
            ("exp", _) => Value::rounded(x.approximate().exp()),
            _ => function(name, x.real()?),
        }
    }

    fn binary(&mut self, name: &str, a: &Value, b: &Value) -> Option<Value> {
        let small = |whole: &BigInt| whole.to_u32().filter(|whole| *whole <= 64);
        match name {
            "^" => match b.rational() {
                Some(power) if power.is_integer() => self.raise(a, power.numer().to_i64()?),
                Some(power) if let Some(degree) = small(power.denom()) => {
                    let root = self.root(a, degree)?;
                    self.raise(&root, power.numer().to_i64()?)
                }
                _ => Value::rounded(a.approximate().powc(b.approximate())),
            },
            "root" => match b.integer().as_ref().and_then(small) {
                Some(degree) => self.root(a, Some(degree).filter(|degree| *degree > 0)?),
                None => Value::rounded(a.approximate().powc(b.approximate().finv())),
            },
            "binom" => match b.integer() {
                Some(count) => {
                    let count = i64::from(count.to_u32()?);
                    let (above, below) = (self.falling(a, count, 1)?, self.falling(b, count, 1)?);
                    let below = self.reciprocal(&below)?;
                    self.multiply(&above, &below)
                }
                None => Value::rounded(
                    factorial(a.real()?) / factorial(b.real()?) / factorial(a.real()? - b.real()?),
                ),
            },
            // The digits as written: a problem that asks for a base gets its answer with or without the mark.
            "_" => Some(a.clone()),
            "log" => Value::rounded(a.real()?.log(b.real()?)),
            "min" | "max" => Some(
                if (a.real()? < b.real()?) == (name == "min") {
                    a
                } else {
                    b
                }
                .clone(),
            ),
            "gcd" | "lcm" => {
                let (a, b) = (a.integer()?, b.integer().filter(|b| !b.is_zero())?);
                let rest = BigRational::new(a.clone(), b.clone()).denom().clone();
                let result = if name == "gcd" { b / rest } else { a * rest };
                Some(Value::Exact(BigRational::from_integer(result.abs()).into()))
            }
            _ => None,
        }
    }
}

fn factorial(x: f64) -> f64 {
    statrs::function::gamma::gamma(x + 1.0)
}

fn function(name: &str, x: f64) -> Option<Value> {
    // Multiples of π are rounded, which would leave their sines just off zero.
    let snap = |y: f64| if y.abs() < 1e-15 * x.abs() { 0.0 } else { y };
    let (sin, cos) = (snap(x.sin()), snap(x.cos()));
    Value::rounded(match name {
        "sin" => sin,
        "cos" => cos,
        "tan" => sin / cos,
        "cot" => cos / sin,
        "sec" => 1.0 / cos,
        "csc" => 1.0 / sin,
        "arcsin" => x.asin(),
        "arccos" => x.acos(),
        "arctan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        "ln" => x.ln(),
        "log" => x.log10(),
        "floor" => (x + 1e-12).floor(),
        "ceil" => (x - 1e-12).ceil(),
        "!" => factorial(x),
        _ => return None,
    })
}
