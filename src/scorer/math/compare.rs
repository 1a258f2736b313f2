//! Whether two trees say the same thing.

use super::parse::Expr;
use super::value::{Calculator, Value};

/// Expressions with variables are compared at this many points.
const POINTS: u64 = 10;

pub struct Comparison {
    calculator: Calculator,
    /// How far a decimal may lie from the number that it stands for; unset, it must be right to six places.
    tolerance: Option<f64>,
}

impl Comparison {
    pub fn new(tolerance: Option<f64>) -> Self {
        Self {
            calculator: Calculator::new(),
            tolerance,
        }
    }

    pub fn same(&mut self, gold: &Expr, answer: &Expr) -> bool {
        use Expr::{Matrix, Ordered, Relation, Set, Symbol, Union, Word};
        if gold == answer {
            return true;
        }
        if self.calculator.spend(0).is_none() {
            return false;
        }
        match (gold, answer) {
            (Relation(..), Relation(..)) => self.same_relation(gold, answer),
            (Union(a), Union(b) | Set(b)) | (Set(a), Union(b)) => self.same_members(a, b),
            (Set(a), Set(b)) => self.same_members(&members(a), &members(b)),
            (Ordered(_, a, _), Set(b)) if is_tuple(gold) => self.same_items(a, b),
            (Set(set), _) => {
                self.same_members(&members(set), &members(std::slice::from_ref(answer)))
            }
            (_, Set(set)) => self.same_members(&members(std::slice::from_ref(gold)), &members(set)),
            (Relation(..), _) => solved(gold, true).is_some_and(|gold| self.same(&gold, answer)),
            (_, Relation(..)) => {
                solved(answer, false).is_some_and(|answer| self.same(gold, &answer))
            }
            (Ordered(open, a, close), Ordered(left, b, right)) => {
                // A bracket at infinity says nothing, and neither do those of three or more items.
                let ends = a.len() != 2
                    || (open == left || is_infinite(&a[0]))
                        && (close == right || is_infinite(&a[1]));
                ends && self.same_items(a, b)
            }
            (Matrix(a), Matrix(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same_items(a, b))
            }
            (Matrix(rows), Ordered(_, items, _)) | (Ordered(_, items, _), Matrix(rows)) => {
                (rows.len() == 1 || rows.len() == items.len())
                    && self.same_items(&rows.concat(), items)
            }
            (Word(a) | Symbol(a), Word(b) | Symbol(b)) => a.eq_ignore_ascii_case(b),
            _ => match (both_signs(gold), both_signs(answer)) {
                (Some(a), Some(b)) => self.same_members(&a, &b),
                _ => self.same_quantity(gold, answer),
            },
        }
    }

    fn same_items(&mut self, a: &[Expr], b: &[Expr]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same(a, b))
    }

    fn same_members(&mut self, a: &[Expr], b: &[Expr]) -> bool {
        a.iter().all(|a| b.iter().any(|b| self.same(a, b)))
            && b.iter().all(|b| a.iter().any(|a| self.same(a, b)))
    }

    fn same_quantity(&mut self, gold: &Expr, answer: &Expr) -> bool {
        // "25" answers a question whose key says "25%", and so does "0.25".
        if let (Some(share), None) | (None, Some(share)) = (gold.inside("%"), answer.inside("%"))
            && self.same_value(
                share,
                if gold.inside("%").is_some() {
                    answer
                } else {
                    gold
                },
            )
        {
            return true;
        }
        self.same_value(gold, answer)
    }

    fn same_value(&mut self, gold: &Expr, answer: &Expr) -> bool {
        let (places, tolerance) = (
            decimal_places(gold).max(decimal_places(answer)),
            self.tolerance,
        );
        self.at_every_point(gold, answer, |_, a, b| {
            let (gap, size) = (
                (a.approximate() - b.approximate()).norm(),
                a.approximate().norm(),
            );
            a.equals(b)
                || match tolerance {
                    Some(tolerance) => places > 0 && gap <= tolerance * size.max(1.0),
                    None => places >= 6 && gap <= 5.000_001e-7 && gap <= 1e-4 * size,
                }
        })
    }

    /// Whether `holds` wherever both have a value, and there is such a place.
    fn at_every_point(
        &mut self,
        a: &Expr,
        b: &Expr,
        mut holds: impl FnMut(&mut Calculator, &Value, &Value) -> bool,
    ) -> bool {
        let calculator = &mut self.calculator;
        calculator.met_variable = false;
        let mut held = false;
        for point in 0..POINTS {
            calculator.point = point;
            if let (Some(a), Some(b)) = (calculator.value(a), calculator.value(b)) {
                // A root of a negative variable lies outside the domain that the answer had in mind.
                let outside = point % 2 == 1 && (a.real().is_none() || b.real().is_none());
                if !outside && !holds(calculator, &a, &b) {
                    return false;
                }
                held |= !outside;
            }
            if !calculator.met_variable {
                break;
            }
        }
        held && !calculator.is_spent()
    }

    fn same_relation(&mut self, gold: &Expr, answer: &Expr) -> bool {
        let (Some((a, a_signs)), Some((b, b_signs))) = (ascending(gold), ascending(answer)) else {
            return false;
        };
        if a_signs == b_signs {
            if self.same_items(&a, &b) {
                return true;
            }
            if let ([a_left, a_right], [b_left, b_right]) = (a.as_slice(), b.as_slice()) {
                let gap = |left: &Expr, right: &Expr| {
                    Expr::Sum(vec![left.clone(), Expr::apply("-", [right.clone()])])
                };
                let (a, b) = (gap(a_left, a_right), gap(b_left, b_right));
                return self.proportional(&a, &b, matches!(a_signs[0], '=' | '≠'));
            }
        }
        // As `x \in (1, 2)` and `1 < x < 2`, or `x = 5` and `x = 2 + 3 = 5`.
        a_signs != b_signs
            && solved(gold, true)
                .zip(solved(answer, false))
                .is_some_and(|(a, b)| self.same(&a, &b))
    }

    /// Whether `a` is a constant multiple of `b`, as the two sides of equivalent relations are.
    fn proportional(&mut self, a: &Expr, b: &Expr, may_flip: bool) -> bool {
        let mut first: Option<(Value, Value)> = None;
        let constant = self.at_every_point(a, b, |calculator, a, b| {
            let (first_a, first_b) = first.get_or_insert_with(|| (a.clone(), b.clone()));
            let crossed = calculator
                .multiply(a, first_b)
                .zip(calculator.multiply(b, first_a));
            crossed.is_some_and(|(left, right)| left.equals(&right))
        });
        let factor = first
            .map(|(a, b)| a.approximate() / b.approximate())
            .filter(|factor| factor.is_finite());
        constant
            && self.calculator.met_variable
            && factor.is_some_and(|f| f.re > 0.0 || may_flip && f.norm() > 0.0)
    }
}

fn is_infinite(expr: &Expr) -> bool {
    *expr.inside("-").unwrap_or(expr) == Expr::Infinity
}

fn is_tuple(expr: &Expr) -> bool {
    let is_plain = |item: &Expr| !is_infinite(item) && !matches!(item, Expr::Ordered(..));
    matches!(expr, Expr::Ordered('(', items, ')') if items.iter().all(is_plain))
}

fn decimal_places(expr: &Expr) -> usize {
    match expr.inside("-").unwrap_or(expr) {
        Expr::Number(digits) if !digits.contains('e') => {
            digits.split_once('.').map_or(0, |(_, places)| places.len())
        }
        _ => 0,
    }
}

/// The items of a list, with each `a ± b` as two, and `x = 1, x = 2` or `x = 1, 2` as their values.
fn members(items: &[Expr]) -> Vec<Expr> {
    let assignment = |item: &Expr| match item {
        Expr::Relation(sides, signs) if signs == &['='] && matches!(sides[0], Expr::Symbol(_)) => {
            Some((sides[0].clone(), sides[1].clone()))
        }
        _ => None,
    };
    let names: Vec<_> = items
        .iter()
        .filter_map(assignment)
        .map(|(name, _)| name)
        .collect();
    let one_unknown = names.windows(2).all(|pair| pair[0] == pair[1]);
    let value = |item: &Expr| {
        assignment(item)
            .filter(|_| one_unknown)
            .map_or_else(|| item.clone(), |(_, value)| value)
    };
    items
        .iter()
        .map(value)
        .flat_map(|item| both_signs(&item).map_or_else(|| vec![item], Vec::from))
        .collect()
}

fn both_signs(expr: &Expr) -> Option<[Expr; 2]> {
    fn choose(expr: &Expr, negative: &str) -> Expr {
        let each = |parts: &[Expr]| parts.iter().map(|part| choose(part, negative)).collect();
        match expr {
            Expr::Apply(name, parts) if name == negative => Expr::Apply("-".into(), each(parts)),
            Expr::Apply(name, parts) if name == "±" || name == "∓" => Expr::Sum(each(parts)),
            Expr::Apply(name, parts) => Expr::Apply(name.clone(), each(parts)),
            Expr::Sum(parts) => Expr::Sum(each(parts)),
            Expr::Product(parts) => Expr::Product(each(parts)),
            other => other.clone(),
        }
    }
    Some([choose(expr, "∓"), choose(expr, "±")]).filter(|[plus, minus]| plus != minus)
}

/// A relation's sides and signs, turned so that it has no `>` or `≥`.
fn ascending(relation: &Expr) -> Option<(Vec<Expr>, Vec<char>)> {
    let Expr::Relation(sides, signs) = relation else {
        return None;
    };
    if !signs.iter().all(|sign| ">≥".contains(*sign)) {
        return Some((sides.clone(), signs.clone()));
    }
    let signs = signs
        .iter()
        .rev()
        .map(|sign| if *sign == '>' { '<' } else { '≤' });
    Some((sides.iter().rev().cloned().collect(), signs.collect()))
}

/// What a relation says its unknown is: the end of a chain of `=`, or the interval of an inequality.
/// A gold equation counts only if it names something, as `x = …` and `f(x) = …` do.
fn solved(relation: &Expr, is_gold: bool) -> Option<Expr> {
    let (sides, signs) = ascending(relation)?;
    let is_name = |side: &Expr| matches!(side, Expr::Symbol(name) if name != "pi" && name != "e");
    let interval = |low: &Expr, open, high: &Expr, close| {
        let bracket = |sign, strict, weak| {
            [('<', strict), ('≤', weak)]
                .into_iter()
                .find(|pair| pair.0 == sign)
        };
        Some(Expr::Ordered(
            bracket(open, '(', '[')?.1,
            vec![low.clone(), high.clone()],
            bracket(close, ')', ']')?.1,
        ))
    };
    match (sides.as_slice(), signs.as_slice()) {
        ([first, .., last], _) if signs.iter().all(|sign| "=∈".contains(*sign)) => {
            let names = match first {
                Expr::Product(parts) | Expr::Ordered(_, parts, _) => parts.iter().all(is_name),
                _ => is_name(first) || matches!(first, Expr::Word(_)),
            };
            (names || !is_gold).then(|| last.clone())
        }
        ([low, x, high], &[open, close]) if is_name(x) => interval(low, open, high, close),
        ([x, high], &[close]) if is_name(x) => {
            interval(&Expr::apply("-", [Expr::Infinity]), '<', high, close)
        }
        ([low, x], &[open]) if is_name(x) => interval(low, open, &Expr::Infinity, '<'),
        _ => None,
    }
}
