//! Parses `outcome ~ a + b[label] + c*d`.

use anyhow::{Result, bail, ensure};

const MAX_DEPTH: usize = 16;
/// Before text columns are turned into dummies, and after.
pub const MAX_TERMS: usize = 300;

/// A variable as a formula names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Factor {
    pub name: String,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// Numbers as they are, and text as dummies.
    Plain,
    /// `factor(name)`: dummies, even for numbers.
    Dummies,
    /// `name[label]`
    Indicator(String),
}

/// A product of factors, by their places in [`Formula::factors`].
pub type Product = Vec<usize>;

#[derive(Debug)]
pub struct Formula {
    /// The outcome is the first.
    pub factors: Vec<Factor>,
    /// Main effects, then interactions. The intercept is implied.
    pub terms: Vec<Product>,
}

pub fn same_factors(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().all(|factor| b.contains(factor))
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser {
            rest: text,
            factors: Vec::new(),
        };
        parser.factor()?;
        ensure!(parser.takes("~"), "it needs one outcome, and then a ~");
        let mut terms = parser.sum(0)?;
        ensure!(
            parser.rest.trim().is_empty(),
            "a + is missing before \"{}\"",
            parser.rest.trim()
        );
        ensure!(
            !terms.iter().flatten().any(|&factor| factor == 0),
            "the outcome is on both sides"
        );
        terms.retain(|term| !term.is_empty());
        terms.sort_by_key(Vec::len);
        Ok(Self {
            factors: parser.factors,
            terms,
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    factors: Vec<Factor>,
}

fn extend(terms: &mut Vec<Product>, more: Vec<Product>) -> Result<()> {
    for term in more {
        if !terms.iter().any(|known| same_factors(known, &term)) {
            terms.push(term);
        }
        ensure!(
            terms.len() <= MAX_TERMS,
            "it has more than {MAX_TERMS} terms"
        );
    }
    Ok(())
}

fn crossed(left: &[Product], right: &[Product]) -> Vec<Product> {
    let product = |a: &Product, b: &Product| {
        let new = b.iter().filter(|factor| !a.contains(factor));
        a.iter().chain(new).copied().collect()
    };
    left.iter()
        .flat_map(|a| right.iter().map(move |b| product(a, b)))
        .collect()
}

impl<'a> Parser<'a> {
    fn takes(&mut self, sign: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(sign);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn until(&mut self, close: char) -> Result<&'a str> {
        let Some((inside, rest)) = self.rest.split_once(close) else {
            bail!("a closing {close} is missing");
        };
        self.rest = rest;
        Ok(inside.trim())
    }

    fn sum(&mut self, depth: usize) -> Result<Vec<Product>> {
        ensure!(depth < MAX_DEPTH, "its brackets are nested too deep");
        let mut terms = self.star(depth)?;
        while self.takes("+") {
            extend(&mut terms, self.star(depth)?)?;
        }
        Ok(terms)
    }

    fn star(&mut self, depth: usize) -> Result<Vec<Product>> {
        let mut terms = self.colon(depth)?;
        while self.takes("*") {
            let right = self.colon(depth)?;
            let products = crossed(&terms, &right);
            extend(&mut terms, [right, products].concat())?;
        }
        Ok(terms)
    }

    fn colon(&mut self, depth: usize) -> Result<Vec<Product>> {
        let mut terms = self.atom(depth)?;
        while self.takes(":") {
            let products = crossed(&std::mem::take(&mut terms), &self.atom(depth)?);
            extend(&mut terms, products)?;
        }
        Ok(terms)
    }

    fn atom(&mut self, depth: usize) -> Result<Vec<Product>> {
        if self.takes("(") {
            let terms = self.sum(depth + 1)?;
            ensure!(self.takes(")"), "a closing ) is missing");
            return Ok(terms);
        }
        let start = self.rest;
        if self.name()? == "1" {
            return Ok(vec![Vec::new()]);
        }
        self.rest = start;
        Ok(vec![vec![self.factor()?]])
    }

    fn name(&mut self) -> Result<&'a str> {
        if self.takes("`") {
            return self.until('`');
        }
        let end = self.rest.find(['~', '+', '*', ':', '(', ')', '[', ']']);
        let (name, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        ensure!(!name.trim().is_empty(), "the name of a column is missing");
        self.rest = rest;
        Ok(name.trim())
    }

    fn factor(&mut self) -> Result<usize> {
        let (mut name, mut form) = (self.name()?, Form::Plain);
        if self.takes("(") {
            ensure!(
                ["factor", "as.factor", "C"].contains(&name),
                "{name}(…) is not known; add such a column to the table, or put a name that has brackets in backticks"
            );
            (name, form) = (self.name()?, Form::Dummies);
            ensure!(self.takes(")"), "a closing ) is missing");
        } else if self.takes("[") {
            form = Form::Indicator(self.until(']')?.to_owned());
        }
        let factor = Factor {
            name: name.to_owned(),
            form,
        };
        let known = self.factors.iter().position(|known| *known == factor);
        Ok(known.unwrap_or_else(|| {
            self.factors.push(factor);
            self.factors.len() - 1
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_expand_as_in_r() {
        let formula =
            Formula::parse("topic[a + b] ~ 1 + (x + `odd:name`)*factor(year) + x").unwrap();
        assert_eq!(formula.factors[0].form, Form::Indicator("a + b".into()));
        assert_eq!(formula.factors[2].name, "odd:name");
        assert_eq!(
            formula.terms,
            [vec![1], vec![2], vec![3], vec![1, 3], vec![2, 3]]
        );
        for wrong in [
            "",
            "y",
            "y ~",
            "y ~ a +",
            "y ~ log(a)",
            "y ~ (a",
            "y[a ~ b",
            "y ~ y",
            "y ~ a ~ b",
        ] {
            assert!(Formula::parse(wrong).is_err(), "{wrong}");
        }
    }
}
