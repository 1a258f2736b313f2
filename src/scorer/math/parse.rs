//! Tokens → a tree. Whatever is not understood is `None`, and is then compared as text.

use super::lex::{Token, tokens};

/// Longer answers are not parsed.
const MAX_BYTES: usize = 4096;
/// Bounds the recursion here and in everything that walks the tree.
const MAX_DEPTH: usize = 48;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Number(String),
    Symbol(String),
    Word(String),
    Infinity,
    Sum(Vec<Expr>),
    Product(Vec<Expr>),
    /// A function, or an operator by its sign: `-`, `/` (the reciprocal), `^`, `!`, `%`, `°`, `±`, `∓`.
    Apply(String, Vec<Expr>),
    /// A tuple or an interval, with its brackets.
    Ordered(char, Vec<Expr>, char),
    /// A set, or a list without brackets.
    Set(Vec<Expr>),
    Union(Vec<Expr>),
    Matrix(Vec<Vec<Expr>>),
    /// Sides, and the signs between them.
    Relation(Vec<Expr>, Vec<char>),
}

impl Expr {
    pub fn apply<const N: usize>(name: &str, arguments: [Expr; N]) -> Self {
        Self::Apply(name.into(), arguments.into())
    }

    pub fn over(self, divisor: Self) -> Self {
        Self::Product(vec![self, Self::apply("/", [divisor])])
    }

    fn number(digits: &str) -> Self {
        Self::Number(digits.into())
    }

    /// The argument, if this applies `name` to just one.
    pub fn inside(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Apply(applied, arguments) if applied == name && arguments.len() == 1 => {
                arguments.first()
            }
            _ => None,
        }
    }
}

pub fn parse(text: &str) -> Option<Expr> {
    let mut tokens = tokens(Some(text).filter(|text| text.len() <= MAX_BYTES)?)?;
    tokens.reverse();
    let mut parser = Parser {
        tokens,
        depth: 0,
        in_bars: false,
    };
    let items = parser.list()?;
    parser.tokens.is_empty().then(|| one_or(items, Expr::Set))
}

fn one_or(items: Vec<Expr>, many: impl FnOnce(Vec<Expr>) -> Expr) -> Expr {
    <[Expr; 1]>::try_from(items).map_or_else(many, |[one]| one)
}

fn is_whole(digits: &str) -> bool {
    digits.bytes().all(|byte| byte.is_ascii_digit())
}

struct Parser {
    /// The next token is the last.
    tokens: Vec<Token>,
    depth: usize,
    /// Whether a `|` closes an absolute value.
    in_bars: bool,
}

impl Parser {
    fn peek(&self, ahead: usize) -> Option<&Token> {
        self.tokens.iter().rev().nth(ahead)
    }

    fn eat_any(&mut self, signs: &str) -> Option<char> {
        let &Token::Sign(sign) = self.peek(0)? else {
            return None;
        };
        self.tokens.pop_if(|_| signs.contains(sign)).map(|_| sign)
    }

    fn eat(&mut self, sign: char) -> bool {
        self.tokens
            .pop_if(|token| *token == Token::Sign(sign))
            .is_some()
    }

    fn closed<T>(&mut self, inner: impl FnOnce(&mut Self) -> Option<T>, close: char) -> Option<T> {
        inner(self).filter(|_| self.eat(close))
    }

    fn separated(&mut self, sign: char, item: fn(&mut Self) -> Option<Expr>) -> Option<Vec<Expr>> {
        let mut items = vec![item(self)?];
        while self.eat(sign) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn deeper(&mut self, inner: impl FnOnce(&mut Self) -> Option<Expr>) -> Option<Expr> {
        self.depth += 1;
        let parsed = if self.depth <= MAX_DEPTH {
            inner(self)
        } else {
            None
        };
        self.depth -= 1;
        parsed
    }

    fn list(&mut self) -> Option<Vec<Expr>> {
        self.separated(',', Self::relation)
    }

    fn relation(&mut self) -> Option<Expr> {
        let (mut sides, mut signs) = (Vec::new(), Vec::new());
        loop {
            sides.push(one_or(self.separated('∪', Self::ratio)?, Expr::Union));
            match self.eat_any("=<>≤≥≠∈") {
                Some(sign) => signs.push(sign),
                None => return Some(one_or(sides, |sides| Expr::Relation(sides, signs))),
            }
        }
    }

    fn ratio(&mut self) -> Option<Expr> {
        let first = self.sum()?;
        Some(if self.eat(':') {
            first.over(self.sum()?)
        } else {
            first
        })
    }

    fn sum(&mut self) -> Option<Expr> {
        let mut terms = Vec::new();
        loop {
            let sign = self.eat_any("+-±∓");
            if sign.is_none() && !terms.is_empty() {
                return Some(one_or(terms, Expr::Sum));
            }
            let term = self.product()?;
            terms.push(match sign {
                None | Some('+') => term,
                Some(sign) => Expr::Apply(sign.into(), vec![term]),
            });
        }
    }

    fn product(&mut self) -> Option<Expr> {
        let mut factors = vec![self.signed()?];
        loop {
            if self.eat('*') {
                factors.push(self.signed()?);
            } else if self.eat('/') {
                factors.push(Expr::apply("/", [self.signed()?]));
            } else if matches!(self.peek(0), Some(Token::Word(_)))
                && !matches!(factors[0], Expr::Word(_))
            {
                factors.extend(self.unit()?);
            } else if matches!(
                (factors.last(), self.peek(0)),
                (Some(Expr::Number(_)), Some(Token::Number(_)))
            ) {
                return None;
            } else if self.factor_follows() {
                factors.push(self.power()?);
            } else {
                return Some(one_or(factors, Expr::Product));
            }
        }
    }

    /// Skips a unit such as `cm^2` or `km/h`. Only a word such as "million" leaves a factor.
    fn unit(&mut self) -> Option<Option<Expr>> {
        let Token::Word(word) = self.tokens.pop()? else {
            return None;
        };
        if self.eat('^') {
            self.argument()?;
        }
        if matches!(self.peek(1), Some(Token::Word(_) | Token::Letter(_))) && self.eat('/') {
            self.tokens.pop();
        }
        let scales = [
            ("thousand", "1e3"),
            ("million", "1e6"),
            ("billion", "1e9"),
            ("trillion", "1e12"),
        ];
        Some(
            scales
                .iter()
                .find(|(name, _)| word.starts_with(name))
                .map(|(_, scale)| Expr::number(scale)),
        )
    }

    fn factor_follows(&self) -> bool {
        match self.peek(0) {
            Some(Token::Sign('|')) => !self.in_bars,
            Some(Token::Sign(sign)) => "([{⌊⌈".contains(*sign),
            Some(Token::Word(_)) | None => false,
            Some(Token::Name(name)) => name != "choose",
            Some(_) => true,
        }
    }

    fn signed(&mut self) -> Option<Expr> {
        let negative = self.eat_any("+-") == Some('-');
        self.power().map(|power| {
            if negative {
                Expr::apply("-", [power])
            } else {
                power
            }
        })
    }

    fn power(&mut self) -> Option<Expr> {
        self.deeper(|parser| {
            let mut base = parser.atom()?;
            for _ in 0..3 {
                base = match parser.eat_any("^!%°") {
                    None => break,
                    Some('^') if parser.degree_sign() => Expr::apply("°", [base]),
                    Some('^') => Expr::apply("^", [base, parser.exponent()?]),
                    Some('!') if parser.eat('!') => Expr::apply("!!", [base]),
                    Some(sign) => Expr::Apply(sign.into(), vec![base]),
                };
            }
            Some(base)
        })
    }

    fn degree_sign(&mut self) -> bool {
        self.eat('°')
            || self.peek(1) == Some(&Token::Sign('°'))
                && self.eat('{')
                && self.eat('°')
                && self.eat('}')
    }

    fn exponent(&mut self) -> Option<Expr> {
        if self.peek(0) == Some(&Token::Sign('{')) {
            self.atom()
        } else {
            self.signed()
        }
    }

    /// The argument of a command, which without braces is one digit, as in `\frac12`.
    fn argument(&mut self) -> Option<Expr> {
        if let Some(Token::Number(digits)) = self.tokens.last_mut()
            && digits.len() > 1
            && is_whole(digits)
        {
            return Some(Expr::Number(digits.remove(0).into()));
        }
        match self
            .tokens
            .pop_if(|token| matches!(token, Token::Number(_)))
        {
            Some(Token::Number(digits)) => Some(Expr::Number(digits)),
            _ => self.deeper(Self::atom),
        }
    }

    fn atom(&mut self) -> Option<Expr> {
        match self.tokens.pop()? {
            Token::Number(digits) => self.number(digits),
            Token::Letter(name) if self.eat('_') => {
                // A quote left in would be escaped anew by each subscript around it, doubling the name.
                Some(Expr::Symbol(
                    format!("{name}_{:?}", self.argument()?).replace(['"', '\\'], ""),
                ))
            }
            Token::Letter(name) => Some(Expr::Symbol(name)),
            Token::Word(word) => Some(Expr::Word(word)),
            Token::Name(name) => self.command(&name),
            Token::Sign(sign) => {
                let outer = std::mem::replace(&mut self.in_bars, sign == '|');
                let inner = self.bracketed(sign);
                self.in_bars = outer;
                inner
            }
        }
    }

    /// A number, with what may belong to it: a repeating part, a fraction or a base.
    fn number(&mut self, digits: String) -> Option<Expr> {
        use Token::{Name, Number, Sign};
        let (length, number) = match self.tokens.as_slice() {
            [.., Sign('}'), Number(period), Sign('{'), Name(name)] if name == "overline" => {
                let places = digits.split_once('.')?.1.len();
                let nines = "9".repeat(period.len()) + &"0".repeat(places);
                (
                    4,
                    Expr::Sum(vec![
                        Expr::Number(digits),
                        Expr::number(period).over(Expr::Number(nines)),
                    ]),
                )
            }
            [.., Number(below), Sign('/'), Number(above)]
                if is_whole(&format!("{digits}{above}{below}")) =>
            {
                (
                    3,
                    Expr::Sum(vec![
                        Expr::Number(digits),
                        Expr::number(above).over(Expr::number(below)),
                    ]),
                )
            }
            [.., Name(name)] if name == "frac" && is_whole(&digits) => {
                let fraction = self.deeper(Self::atom)?;
                let whole = |part: &Expr| matches!(part.inside("/").unwrap_or(part), Expr::Number(n) if is_whole(n));
                let mixed = matches!(&fraction, Expr::Product(parts) if parts.iter().all(whole));
                let join = if mixed { Expr::Sum } else { Expr::Product };
                (0, join(vec![Expr::Number(digits), fraction]))
            }
            [.., Sign('}'), Number(base), Sign('{'), Sign('_')] => (
                4,
                Expr::apply("_", [Expr::Number(digits), Expr::number(base)]),
            ),
            [.., Number(base), Sign('_')] => (
                2,
                Expr::apply("_", [Expr::Number(digits), Expr::number(base)]),
            ),
            _ => (0, Expr::Number(digits)),
        };
        self.tokens.truncate(self.tokens.len() - length);
        Some(number)
    }

    fn bracketed(&mut self, open: char) -> Option<Expr> {
        match open {
            '∞' => Some(Expr::Infinity),
            'ℝ' => Some(Expr::Ordered(
                '(',
                vec![Expr::apply("-", [Expr::Infinity]), Expr::Infinity],
                ')',
            )),
            '∅' => Some(Expr::Set(Vec::new())),
            '⦃' | '{' if self.eat_any("⦄}").is_some() => Some(Expr::Set(Vec::new())),
            '⦃' => self.closed(Self::list, '⦄').map(Expr::Set),
            '{' => {
                let inner = one_or(self.list()?, Expr::Set);
                match self.tokens.pop()? {
                    Token::Name(_) => {
                        Some(Expr::apply("binom", [inner, self.closed(Self::sum, '}')?]))
                    }
                    close => (close == Token::Sign('}')).then_some(inner),
                }
            }
            '(' | '[' => {
                let (items, close) = (self.list()?, self.eat_any(")]")?);
                Some(one_or(items, |items| Expr::Ordered(open, items, close)))
            }
            '|' => Some(Expr::apply("abs", [self.closed(Self::sum, '|')?])),
            '⌊' => Some(Expr::apply("floor", [self.closed(Self::sum, '⌋')?])),
            '⌈' => Some(Expr::apply("ceil", [self.closed(Self::sum, '⌉')?])),
            '⟦' => {
                let mut rows = Vec::new();
                while !self.eat('⟧') {
                    rows.push(self.separated('&', Self::sum)?);
                    self.eat('⏎');
                }
                Some(Expr::Matrix(rows))
            }
            _ => None,
        }
    }

    fn command(&mut self, name: &str) -> Option<Expr> {
        let root = |radicand, degree| Some(Expr::apply("root", [radicand, degree]));
        match name {
            "frac" => Some(self.argument()?.over(self.argument()?)),
            "binom" => Some(Expr::apply("binom", [self.argument()?, self.argument()?])),
            "sqrt" if self.eat('[') => {
                let degree = self.closed(Self::sum, ']')?;
                root(self.argument()?, degree)
            }
            "sqrt" | "root" => root(self.deeper(Self::atom)?, Expr::number("2")),
            "cbrt" => root(self.argument()?, Expr::number("3")),
            _ => self.function(name),
        }
    }

    /// As in `\log_2 8`, `\sin^2 2x` and `\gcd(4, 6)`.
    fn function(&mut self, name: &str) -> Option<Expr> {
        let base = if self.eat('_') {
            Some(self.argument()?)
        } else {
            None
        };
        let power = if self.eat('^') {
            Some(self.argument()?)
        } else {
            None
        };
        let mut arguments = if self.eat('(') {
            self.closed(Self::list, ')')?
        } else {
            let mut factors = vec![self.power()?];
            while matches!(self.peek(0), Some(Token::Letter(_))) {
                factors.push(self.power()?);
            }
            vec![one_or(factors, Expr::Product)]
        };
        arguments.extend(base);
        Some(match power {
            Some(power) if power.inside("-") == Some(&Expr::number("1")) => {
                Expr::Apply(format!("arc{name}"), arguments)
            }
            Some(power) => Expr::apply("^", [Expr::Apply(name.into(), arguments), power]),
            None => Expr::Apply(name.into(), arguments),
        })
    }
}
