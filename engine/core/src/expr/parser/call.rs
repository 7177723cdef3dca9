//! Parses function calls. A call with keywords among its arguments becomes a plain call where an equivalent exists.

use super::{Dialect, Parser};
use crate::expr::ast::{Ast, Form, Precedence};
use crate::expr::error::Result;
use crate::expr::lexer::Token;
use crate::expr::op::TimeUnit;
use crate::expr::value::Value;
use crate::expr::{ExprError, aggregate, signatures};
use crate::types::DataType;

type Args = Vec<Ast>;

impl Parser<'_> {
    pub(super) fn call(&mut self) -> Result<Ast> {
        let span = self.span();
        let name = self.name("a function")?.to_ascii_lowercase();
        self.advance();
        let mut args = Vec::new();
        let read = match name.as_str() {
            "cast" | "try_cast" => Self::cast,
            "extract" => Self::extract,
            "trim" => Self::trim,
            "position" => Self::position,
            "substring" | "substr" | "overlay" => Self::keyword_arguments,
            "timestampadd" | "dateadd" | "date_add" | "timestampdiff" | "timediff" | "datediff"
            | "date_diff" => Self::unit_call,
            "struct" => Self::fields,
            "arrow_cast" if self.dialect == Dialect::Stored => Self::arrow_cast,
            _ if self.dialect == Dialect::Aggregate && aggregate::is_function(&name) => Self::aggregate,
            _ if self.peek_is(0, "*") || (self.peek_is(0, "DISTINCT") && aggregate::is_function(&name)) => {
                return Err(signatures::unknown(&name, &span));
            }
            _ => Self::arguments,
        };
        let form = read(self, name, &mut args)?;
        Ast::new(form, args, self.since(span.start))
    }

    fn arguments(&mut self, name: String, args: &mut Args) -> Result<Form> {
        let span = self.tokens[self.at.saturating_sub(2)].1.clone();
        if !self.eat(")") {
            // The advice for a lambda depends on the function that it was passed to.
            self.list(args).map_err(|error| match signatures::overloads(&name, &span) {
                Err(refused) if self.peek_is(0, "->") => refused,
                _ => error,
            })?;
        }
        Ok(Form::Call(name))
    }

    fn aggregate(&mut self, name: String, args: &mut Args) -> Result<Form> {
        let distinct = self.eat("DISTINCT");
        if !distinct && self.eat("*") { self.expect(")") } else { self.list(args) }?;
        let filtered = self.eat("FILTER");
        if filtered {
            self.expect("(")?;
            self.expect("WHERE")?;
            args.push(self.expression(Precedence::Any)?);
            self.expect(")")?;
        }
        Ok(Form::Aggregate { name, distinct, filtered })
    }

    /// Parses the remaining arguments and the closing parenthesis.
    fn other_arguments(&mut self, name: &str, args: &mut Args) -> Result<Form> {
        if self.eat(",") { self.list(args) } else { self.expect(")") }?;
        Ok(Form::Call(name.to_owned()))
    }

    fn cast(&mut self, name: String, args: &mut Args) -> Result<Form> {
        args.push(self.expression(Precedence::Any)?);
        self.expect("AS")?;
        let to = self.data_type(0)?;
        self.expect(")")?;
        Ok(Form::Cast { to, lenient: name == "try_cast" })
    }

    fn extract(&mut self, _: String, args: &mut Args) -> Result<Form> {
        args.push(self.word_as_text("a field such as YEAR", str::to_uppercase)?);
        self.expect("FROM")?;
        args.push(self.expression(Precedence::Any)?);
        self.other_arguments("date_part", args)
    }

    fn word_as_text(&mut self, expected: &str, spell: fn(&str) -> String) -> Result<Ast> {
        let span = self.span();
        let word = self.string().map_or_else(|| self.name(expected), Ok)?;
        Ok(Ast::leaf(Form::Literal(Value::Text(spell(&word)), DataType::String), span))
    }

    fn trim(&mut self, _: String, args: &mut Args) -> Result<Form> {
        let sides = [("BOTH", "trim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")];
        let side = sides.into_iter().find(|(word, _)| !self.peek_is(1, ")") && self.eat(word));
        if !self.peek_is(0, "FROM") || self.peek_is(1, ")") {
            args.push(self.expression(Precedence::Any)?);
        }
        if side.is_some() || self.peek_is(0, "FROM") {
            self.expect("FROM")?;
            args.push(self.expression(Precedence::Any)?);
        }
        self.other_arguments(side.map_or("trim", |(_, name)| name), args)
    }

    fn position(&mut self, name: String, args: &mut Args) -> Result<Form> {
        args.push(self.expression(Precedence::Test)?);
        if self.eat("IN") {
            args.push(self.expression(Precedence::Any)?);
        }
        self.other_arguments(&name, args)
    }

    fn keyword_arguments(&mut self, name: String, args: &mut Args) -> Result<Form> {
        args.push(self.expression(Precedence::Any)?);
        for word in &["PLACING", "FROM", "FOR"][usize::from(name != "overlay")..] {
            if !self.eat(word) {
                break;
            }
            args.push(self.expression(Precedence::Any)?);
        }
        self.other_arguments(&name, args)
    }

    /// Parses `timestampadd`, `datediff` and their aliases. With three arguments the first is a unit. With two it is a
    /// value, even a column named `day`.
    fn unit_call(&mut self, name: String, args: &mut Args) -> Result<Form> {
        let unit = match self.peek(0) {
            Token::Word(word) if self.peek_is(1, ",") => TimeUnit::named(word),
            _ => None,
        };
        let first = self.span();
        self.list(args)?;
        match unit {
            Some(unit) if args.len() == 3 => {
                args.remove(0);
                Ok(Form::UnitCall { difference: name.ends_with("diff"), unit })
            }
            _ if args.len() == 2 && name.starts_with("date") => Ok(Form::Call(name)),
            _ => Err(ExprError::new(format!("`{name}` takes a unit and two values"), &first).with_help(
                "write the unit without quotes: YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, \
                 MILLISECOND or MICROSECOND",
            )),
        }
    }

    /// `struct(a, 1 AS b)` is `named_struct('a', a, 'b', 1)`.
    fn fields(&mut self, _: String, args: &mut Args) -> Result<Form> {
        loop {
            let value = self.expression(Precedence::Any)?;
            let name = if self.eat("AS") {
                self.word_as_text("a field's name", str::to_owned)?
            } else {
                let name = match &value.form {
                    Form::Name(name) | Form::Field(name) => name.clone(),
                    _ => format!("col{}", args.len() / 2 + 1),
                };
                Ast::leaf(Form::Literal(Value::Text(name), DataType::String), value.span.clone())
            };
            args.extend([name, value]);
            if !self.eat(",") {
                return self.other_arguments("named_struct", args);
            }
        }
    }
}
