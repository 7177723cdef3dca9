//! A Pratt parser with Spark's operator precedence.
//!
//! This file holds the entry points, the token cursor and the operators. The submodules extend `Parser` with operands,
//! literals, calls and type names.

mod call;
mod literal;
mod primary;
mod stored;
mod types;

use super::ast::{Ast, Chain, Form, Infix, MAX_HEIGHT, Precedence, Prefix, Test, too_deep};
use super::error::{ExprError, Result, Span, quote_user_text};
use super::lexer::{Token, tokens};
use super::op::Comparison;
use crate::types::DataType;

/// Parses a scalar expression.
pub fn parse(text: &str) -> Result<Ast> {
    Parser::new(text, Dialect::Spark)?.parse_all(|parser| parser.expression(Precedence::Any))
}

/// Parses an expression that may call aggregate functions.
pub fn parse_aggregate(text: &str) -> Result<Ast> {
    Parser::new(text, Dialect::Aggregate)?.parse_all(|parser| parser.expression(Precedence::Any))
}

/// Parses a CHECK constraint from a Delta log, which Spark or delta-rs may have written.
pub fn parse_stored(text: &str) -> Result<Ast> {
    Parser::new(text, Dialect::Stored)?.parse_all(|parser| parser.expression(Precedence::Any))
}

impl std::str::FromStr for DataType {
    type Err = ExprError;

    fn from_str(text: &str) -> Result<Self> {
        Parser::new(text, Dialect::ColumnType)?.parse_all(|parser| parser.data_type(0))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Spark,
    Aggregate,
    Stored,
    ColumnType,
}

struct Parser<'a> {
    text: &'a str,
    /// Never empty: the last is [`Token::End`], and the cursor stays on it.
    tokens: Vec<(Token<'a>, Span)>,
    at: usize,
    depth: usize,
    dialect: Dialect,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, dialect: Dialect) -> Result<Self> {
        Ok(Self { text, tokens: tokens(text)?, at: 0, depth: 0, dialect })
    }

    fn parse_all<T>(mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        if *self.peek(0) == Token::End {
            return Ok(parsed);
        }
        let error = ExprError::new(format!("unexpected {}", self.found()), &self.span());
        Err(match self.peek(0) {
            _ if self.dialect == Dialect::ColumnType => error,
            Token::Symbol(":") => error.with_help("read JSON with get_json_object(text, '$.field')"),
            _ if self.peek_is(0, "AS") => error.with_help("`target_column` names the result"),
            _ if self.peek_is(0, "OVER") => error.with_help("window functions belong in `source.query`"),
            _ if self.peek_is(0, "GROUP") => error.with_help("pick a group's rows with FILTER (WHERE …)"),
            Token::Word(_) => {
                error.with_help("is an operator missing? Put a name with spaces in `backticks`")
            }
            _ => error,
        })
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn span(&self) -> Span {
        self.tokens[self.at].1.clone()
    }

    /// Returns the span from `start` to the end of the last consumed token.
    fn since(&self, start: usize) -> Span {
        start..self.tokens[self.at.saturating_sub(1)].1.end.max(start)
    }

    fn advance(&mut self) {
        self.at = (self.at + 1).min(self.tokens.len() - 1);
    }

    /// Whether the token `ahead` places past the cursor is the given symbol or keyword, ignoring case.
    fn peek_is(&self, ahead: usize, expected: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(expected))
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.peek_is(0, expected);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected) { Ok(()) } else { Err(self.expected(&format!("`{expected}`"))) }
    }

    fn expected(&self, expected: &str) -> ExprError {
        let error = ExprError::new(format!("expected {expected}, found {}", self.found()), &self.span());
        match self.peek(0) {
            Token::Symbol("->") => {
                error.with_help("lambda functions are not available; see docs/reference/functions.md")
            }
            Token::Symbol("=>") => error.with_help("give the arguments in order, without names"),
            _ => error,
        }
    }

    fn found(&self) -> String {
        match self.peek(0) {
            Token::End => "the end".to_owned(),
            _ => quote_user_text(&self.text[self.span()]),
        }
    }

    /// Parses operands joined by operators whose precedence is higher than `floor`.
    fn expression(&mut self, floor: Precedence) -> Result<Ast> {
        self.depth += 1;
        if self.depth > MAX_HEIGHT {
            return Err(too_deep(&self.span()));
        }
        let mut left = self.operand()?;
        while let Some((form, width)) = self.operator().filter(|(form, _)| form.precedence() > floor) {
            self.at += width;
            left = match form {
                Form::Test { .. } => self.test(left),
                _ => self.infix(form, left),
            }?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn infix(&mut self, form: Form, mut left: Ast) -> Result<Ast> {
        let right = self.expression(form.precedence())?;
        if matches!(form, Form::Chain(_)) && left.form == form {
            return left.push(right).map(|()| left);
        }
        let span = self.since(left.span.start);
        Ast::new(form, vec![left, right], span)
    }

    fn operand(&mut self) -> Result<Ast> {
        let prefix = match self.peek(0) {
            Token::Symbol("-") if !matches!(self.peek(1), Token::Number { .. }) => Prefix::Minus,
            Token::Symbol("+") => Prefix::Plus,
            Token::Symbol("~") => Prefix::Invert,
            _ if self.peek_is_not_keyword(0) => Prefix::Not,
            _ => return self.primary().and_then(|ast| self.suffixes(ast)),
        };
        let start = self.span().start;
        let form = Form::Prefix(prefix);
        self.advance();
        let arg = self.expression(form.precedence())?;
        Ast::new(form, vec![arg], self.since(start))
    }

    fn peek_is_not_keyword(&self, ahead: usize) -> bool {
        self.peek_is(ahead, "NOT") || self.peek_is(ahead, "!")
    }

    /// Returns the operator at the cursor and the number of tokens to skip. That is zero for a predicate, because
    /// [`Self::test`] consumes its own tokens.
    fn operator(&self) -> Option<(Form, usize)> {
        let after_not = usize::from(self.peek_is_not_keyword(0));
        let tests = ["BETWEEN", "IN", "LIKE", "ILIKE", "RLIKE", "REGEXP"];
        if self.peek_is(0, "IS") || tests.iter().any(|word| self.peek_is(after_not, word)) {
            return Some((Form::Test { test: Test::Null, negated: false }, 0));
        }
        let (Token::Word(text) | Token::Symbol(text)) = self.peek(0) else { return None };
        let infix = match text.to_ascii_uppercase().as_str() {
            "OR" => return Some((Form::Chain(Chain::Or), 1)),
            "AND" => return Some((Form::Chain(Chain::And), 1)),
            "||" => return Some((Form::Chain(Chain::Concat), 1)),
            "=" | "==" => Infix::Compare(Comparison::Equal),
            "<>" | "!=" => Infix::Compare(Comparison::NotEqual),
            "<" => Infix::Compare(Comparison::Less),
            "<=" | "!>" => Infix::Compare(Comparison::LessOrEqual),
            ">" => Infix::Compare(Comparison::Greater),
            ">=" | "!<" => Infix::Compare(Comparison::GreaterOrEqual),
            "<=>" => Infix::Compare(Comparison::Same),
            symbol => Infix::ARITHMETIC.into_iter().find(|infix| infix.symbol() == symbol)?,
        };
        Some((Form::Infix(infix), 1))
    }

    fn test(&mut self, left: Ast) -> Result<Ast> {
        let start = left.span.start;
        let mut args = vec![left];
        let is = self.eat("IS");
        let negated = self.eat("NOT") || self.eat("!");
        let test = if is {
            self.after_is(&mut args)?
        } else if self.eat("BETWEEN") {
            args.push(self.expression(Precedence::Test)?);
            self.expect("AND")?;
            args.push(self.expression(Precedence::Test)?);
            Test::Between
        } else if self.eat("IN") {
            self.expect("(")?;
            self.list(&mut args)?;
            Test::In
        } else if self.eat("RLIKE") || self.eat("REGEXP") {
            args.push(self.expression(Precedence::Test)?);
            Test::Regex
        } else {
            self.like(&mut args)?
        };
        Ast::new(Form::Test { test, negated }, args, self.since(start))
    }

    fn after_is(&mut self, args: &mut Vec<Ast>) -> Result<Test> {
        if self.eat("DISTINCT") {
            self.expect("FROM")?;
            args.push(self.expression(Precedence::Test)?);
            return Ok(Test::DistinctFrom);
        }
        let tests = [
            ("NULL", Test::Null),
            ("TRUE", Test::Is(true)),
            ("FALSE", Test::Is(false)),
            ("UNKNOWN", Test::Unknown),
        ];
        let found = tests.into_iter().find(|(word, _)| self.eat(word));
        found.map(|(_, test)| test).ok_or_else(|| self.expected("NULL, TRUE, FALSE or DISTINCT FROM"))
    }

    fn like(&mut self, args: &mut Vec<Ast>) -> Result<Test> {
        let fold_case = self.peek_is(0, "ILIKE");
        self.advance();
        let quantifiers = [("ANY", Chain::Or), ("SOME", Chain::Or), ("ALL", Chain::And)];
        let among = quantifiers.into_iter().find(|(word, _)| self.peek_is(0, word) && self.peek_is(1, "("));
        let mut escape = '\\';
        if among.is_some() {
            self.at += 2;
            self.list(args)?;
        } else {
            args.push(self.expression(Precedence::Test)?);
            if self.eat("ESCAPE") {
                let written = self.span();
                let one = self.string().and_then(|text| text.parse().ok());
                escape =
                    one.ok_or_else(|| ExprError::new("ESCAPE takes one character in quotes", &written))?;
            }
        }
        Ok(Test::Like { fold_case, escape, among: among.map(|(_, chain)| chain) })
    }

    /// Reads one or more expressions and the closing parenthesis.
    fn list(&mut self, args: &mut Vec<Ast>) -> Result<()> {
        loop {
            args.push(self.expression(Precedence::Any)?);
            if !self.eat(",") {
                return self.expect(")");
            }
        }
    }
}
