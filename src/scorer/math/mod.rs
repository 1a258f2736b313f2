//! Reads mathematical answers and says whether two are the same.

mod compare;
mod lex;
mod parse;
mod surd;
mod value;

use compare::Comparison;
use labelmill_codebook::extract::quantities;
use labelmill_codebook::latex::{same_text, unwrapped};
use parse::{Expr, parse};
use value::Calculator;

/// Whether `answer` is `gold` in another form. A decimal may be off by `tolerance`.
pub fn equivalent(gold: &str, answer: &str, tolerance: Option<f64>) -> bool {
    // As text, `(x) + 1` would pass for an option `x` with its wording.
    let is_formula = gold.len() == 1 && gold.chars().all(char::is_lowercase);
    !is_formula && same_text(gold, answer, true)
        || read(gold)
            .zip(read(answer))
            .is_some_and(|(gold, answer)| Comparison::new(tolerance).same(&gold, &answer))
}

/// The real number that `text` stands for. `x = 3`, `3 cm` and `3%` are all 3.
pub fn number(text: &str) -> Option<f64> {
    let expr = read(text)?;
    let expr = match &expr {
        Expr::Relation(sides, signs) if signs.iter().all(|sign| *sign == '=') => sides.last()?,
        other => other,
    };
    let (sign, size) = expr.inside("-").map_or((1.0, expr), |size| (-1.0, size));
    let mut calculator = Calculator::new();
    let value = calculator.value(size.inside("%").unwrap_or(size))?.real()?;
    (!calculator.met_variable).then_some(sign * value)
}

/// The whole text as mathematics, or else the only formula or number in it.
fn read(text: &str) -> Option<Expr> {
    let text = unwrapped(text);
    parse(text).or_else(|| {
        let mut found = quantities(text);
        let is_plain = !text.contains(['\\', '^', '=', '<', '>', '+']) || text.contains('$');
        parse(
            found
                .next()
                .filter(|_| is_plain && found.next().is_none())?,
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_listed_pair_gets_its_verdict() {
        let wrong: Vec<_> = include_str!("../../../tests/fixtures/math_pairs.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .filter(|line| {
                let (gold, answer) = line
                    .split_once(" == ")
                    .or(line.split_once(" =/= "))
                    .unwrap();
                equivalent(gold, answer, None) != line.contains(" == ")
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn deep_and_huge_answers_are_wrong_rather_than_endless() {
        let nested =
            |open: &str, close: &str| format!("{}2{}", open.repeat(400), close.repeat(400));
        let roots: Vec<_> = (2..40).map(|n| format!("\\sqrt{{{n}}}")).collect();
        for answer in [
            nested("(", ")"),
            nested("\\sqrt", ""),
            nested("2^", ""),
            nested("\\frac1", ""),
            nested("", "!"),
            nested("\\{1,", "\\}"),
            format!("({})^{{99}}", roots.join("+")),
            "9^{9^{9^9}}".into(),
            "999999999!".into(),
            "1e999999999".into(),
            "\\binom{10^9}{10^8}".into(),
            "\\binom{\\ln 1}{4000000000}".into(),
            "x_".repeat(45) + "1",
            "1+".repeat(100_000),
        ] {
            assert!(!equivalent("1", &answer, None), "{answer}");
        }
    }

    #[test]
    fn a_tolerance_is_for_decimals_alone() {
        assert!(equivalent("\\pi", "3.14", Some(0.01)));
        assert!(!equivalent("1000", "1001", Some(0.01)));
    }

    #[test]
    fn numbers_are_read_in_any_form() {
        for (text, value) in [
            ("x = -\\frac{3}{4}", -0.75),
            ("$1,250.50", 1250.5),
            ("-12%", -12.0),
            ("about 7 cats", 7.0),
        ] {
            assert_eq!(number(text), Some(value), "{text}");
        }
        for text in ["2x", "4 or 5", "none", "1/0", "\\sqrt{-1}", "inf", "NaN"] {
            assert_eq!(number(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_jumble_of_signs_panics(parts in prop::collection::vec(prop::sample::select(
            r"0 1 25 .5 x i é ² ( ) [ ] { } \{ \} , - / ^ _ ! % = < | \pm \frac \sqrt \binom \log \gcd \text \infty \cup \overline $ \ answer: \boxed"
                .split(' ').collect::<Vec<_>>()), 0..9)) {
            let text = parts.concat();
            labelmill_codebook::extract::final_answer(&text);
            equivalent("(1, x)", &text, None);
            equivalent(&text, "x = 2", None);
            prop_assert!(equivalent(&text, &text, None));
        }
    }
}
