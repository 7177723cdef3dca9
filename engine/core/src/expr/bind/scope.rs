//! The columns that an expression may name.

use indexmap::IndexMap;

use super::{CallSite, TypedNode};
use crate::expr::ast::{Ast, Form};
use crate::expr::error::{Result, quote_user_text};
use crate::expr::op::Op;
use crate::expr::print::quote_name;
use crate::types::DataType;

/// Maps names, ignoring letter case, to input slots and types.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    columns: IndexMap<String, Column>,
}

#[derive(Debug, Clone)]
struct Column {
    name: String,
    slot: usize,
    data_type: Option<DataType>,
}

impl Scope {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column. If two names differ only by case, the first one added wins. A `data_type` of `None` is not known
    /// yet: an expression that reads such a column is checked as far as possible, but cannot run.
    pub fn add(&mut self, name: &str, slot: usize, data_type: Option<DataType>) {
        self.columns.entry(name.to_lowercase()).or_insert(Column { name: name.to_owned(), slot, data_type });
    }

    pub(super) fn lookup(&self, name: &str, site: &CallSite) -> Result<TypedNode> {
        let Some(Column { name, slot, data_type }) = self.columns.get(&name.to_lowercase()) else {
            let names = self.columns.values().map(|column| column.name.as_str());
            let some: Vec<_> = names.clone().take(8).map(quote_name).collect();
            let more = if self.columns.len() > some.len() { " and more" } else { "" };
            let help = format!("the columns are {}{more}; put text in 'quotes'", some.join(", "));
            return Err(site
                .error(format!("unknown column {}", quote_user_text(name)))
                .with_help(help)
                .or_suggest(name, names));
        };
        let input = Op::Input { slot: *slot, name: name.clone() };
        Ok(match data_type {
            Some(data_type) => site.node(input, [], data_type.clone()),
            None => site.unresolved(vec![site.node(input, [], DataType::String)], None),
        })
    }

    /// Rewrites each name to the letter case that its column was declared with.
    pub(super) fn respell(&self, ast: &mut Ast) {
        let mut pending = vec![ast];
        while let Some(ast) = pending.pop() {
            if let Form::Name(name) | Form::NameOrText(name) = &ast.form {
                ast.form = match self.columns.get(&name.to_lowercase()) {
                    Some(column) => Form::Name(column.name.clone()),
                    None => Form::Literal(crate::expr::Value::Text(name.clone()), DataType::String),
                };
            }
            pending.extend(&mut ast.args);
        }
    }
}
