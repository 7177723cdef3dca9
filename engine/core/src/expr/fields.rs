//! Finds and rewrites an expression's references to source columns and their nested fields.

use super::ast::{Ast, Form, Infix};
use super::value::Value;
use crate::types::DataType;

/// A replacement for a reference to a column or to one of its fields.
pub enum Substitute {
    Name(String),
    Null,
    /// Raises an error in the rows that evaluate it.
    Error,
}

impl Ast {
    /// Returns a copy with references replaced. `substitute` gets each column name and its field path, as in
    /// `a.b['c']`.
    pub fn substituted(&self, substitute: &mut impl FnMut(&str, &[&str]) -> Option<Substitute>) -> Self {
        let leaf = |form| Self::leaf(form, self.span.clone());
        let mut ast = self.without_args();
        match self.path().and_then(|(name, fields)| substitute(name, &fields)) {
            Some(Substitute::Name(name)) => return leaf(Form::Name(name)),
            Some(Substitute::Null) => return leaf(Form::Null),
            Some(Substitute::Error) => {
                ast.form = Form::Call("raise_error".to_owned());
                ast.args.push(leaf(Form::Literal(Value::Text(String::new()), DataType::String)));
            }
            None => ast.args.extend(self.args.iter().map(|arg| arg.substituted(substitute))),
        }
        ast
    }

    /// Returns the name of every field that the expression accesses, on any value.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.walk().filter_map(Self::field)
    }

    pub fn divisors(&self) -> impl Iterator<Item = &Self> {
        let divides = |ast: &&Self| match &ast.form {
            Form::Call(name) => name == "try_divide",
            form => *form == Form::Infix(Infix::Divide),
        };
        self.walk().filter(divides).filter_map(|ast| ast.args.last())
    }

    /// Whether a column is read only through casts.
    pub fn only_casts(&self, column: &str) -> bool {
        let is_column = |ast: &Self| ast.path().is_some_and(|(name, _)| name.eq_ignore_ascii_case(column));
        let is_cast = matches!(self.form, Form::Cast { .. }) && self.args.iter().all(is_column);
        is_cast || (!is_column(self) && self.args.iter().all(|arg| arg.only_casts(column)))
    }

    fn path(&self) -> Option<(&str, Vec<&str>)> {
        if let Form::Name(name) = &self.form {
            return Some((name, Vec::new()));
        }
        let field = self.field()?;
        let (name, mut fields) = self.args.first()?.path()?;
        fields.push(field);
        Some((name, fields))
    }

    fn field(&self) -> Option<&str> {
        match (&self.form, self.args.last().map(|key| &key.form)) {
            (Form::Field(name), _) | (Form::Index, Some(Form::Literal(Value::Text(name), _))) => Some(name),
            _ => None,
        }
    }
}
