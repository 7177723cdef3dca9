//! Parses primary expressions: names, parentheses, CASE, and the suffixes `.field`, `[index]` and `::type`.

use super::{Dialect, Parser};
use crate::expr::ast::{Ast, Form, Precedence};
use crate::expr::error::{ExprError, Result};
use crate::expr::lexer::Token;

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Ast> {
        let start = self.span().start;
        if let Some(form) = self.leaf()? {
            Ok(Ast::leaf(form, self.since(start)))
        } else if self.eat("(") {
            self.parenthesised(start)
        } else if self.eat("CASE") {
            self.case(start)
        } else {
            self.call()
        }
    }

    /// Parses a name or a literal. At a parenthesis, a CASE or a call, returns `None` and consumes nothing.
    fn leaf(&mut self) -> Result<Option<Form>> {
        if let Token::Text { value, quote: '"' } = self.peek(0)
            && self.dialect == Dialect::Stored
        {
            let form = Form::NameOrText(value.clone());
            self.advance();
            return Ok(Some(form));
        }
        if let Some(literal) = self.literal()? {
            return Ok(Some(literal));
        }
        let form = match self.peek(0) {
            Token::Symbol("(") => return Ok(None),
            Token::Backticked(name) => Form::Name(name.clone()),
            Token::Word(word) => match word.to_ascii_lowercase().as_str() {
                "select" => {
                    return Err(ExprError::new("an expression cannot hold a query", &self.span())
                        .with_help("look values up with a foreign key, or join tables in `source.query`"));
                }
                "case" => return Ok(None),
                _ if self.peek_is(1, "(") => return Ok(None),
                "and" | "or" => return Err(self.expected("a value")),
                clock @ ("current_date" | "current_timestamp") => Form::Call(clock.to_owned()),
                _ => Form::Name((*word).to_owned()),
            },
            _ => return Err(self.expected("a value")),
        };
        self.advance();
        Ok(Some(form))
    }

    fn parenthesised(&mut self, start: usize) -> Result<Ast> {
        let mut first = self.expression(Precedence::Any)?;
        if self.eat(",") {
            let mut args = vec![first];
            self.list(&mut args)?;
            return Ast::new(Form::Row, args, self.since(start));
        }
        self.expect(")")?;
        if !first.args.is_empty() {
            first.span = self.since(start);
        }
        Ok(first)
    }

    fn case(&mut self, start: usize) -> Result<Ast> {
        let mut args = Vec::new();
        let operand = !self.peek_is(0, "WHEN");
        if operand {
            args.push(self.expression(Precedence::Any)?);
        }
        loop {
            for word in ["WHEN", "THEN"] {
                self.expect(word)?;
                args.push(self.expression(Precedence::Any)?);
            }
            if !self.peek_is(0, "WHEN") {
                break;
            }
        }
        let otherwise = self.eat("ELSE");
        if otherwise {
            args.push(self.expression(Precedence::Any)?);
        }
        self.expect("END")?;
        Ast::new(Form::Case { operand, otherwise }, args, self.since(start))
    }

    pub(super) fn suffixes(&mut self, mut ast: Ast) -> Result<Ast> {
        let start = ast.span.start;
        while self.peek_is(0, ".") || self.peek_is(0, "::") || self.peek_is(0, "[") {
            let mut args = vec![ast];
            let form = if self.eat(".") {
                Form::Field(self.name("a field's name")?)
            } else if self.eat("::") {
                Form::Cast { to: self.data_type(0)?, lenient: false }
            } else {
                self.advance();
                args.push(self.expression(Precedence::Any)?);
                self.expect("]")?;
                Form::Index
            };
            ast = Ast::new(form, args, self.since(start))?;
        }
        Ok(ast)
    }

    pub(super) fn name(&mut self, expected: &str) -> Result<String> {
        let name = match self.peek(0) {
            Token::Word(word) => (*word).to_owned(),
            Token::Backticked(name) => name.clone(),
            _ => return Err(self.expected(expected)),
        };
        self.advance();
        Ok(name)
    }
}
