//! Where the columns of a SELECT come from, found by walking its syntax with SQL's rules of scope.
//!
//! It needs no engine, and a table's columns need not be known. A name that could then belong to several
//! tables is left out with a note.

mod expr;
mod from;
mod lake_source;
mod language;
mod query;
mod respell;
mod scope;
mod select;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{Query, Statement};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;
use ingestia_core::lineage::{Effect, Graph, Id, Origin};
use ingestia_core::suggest::code;

pub use self::lake_source::{ColumnOrigin, LakeSource, SourceColumn};
pub use self::language::{Language, dialect};
pub use self::scope::Column;
use self::scope::{Lookup, Relation};

/// How many expressions and columns are walked before a query is given up. Recursive CTEs are walked many times.
const MOST_STEPS: usize = 200_000;

pub type Origins = BTreeSet<Origin>;

/// A real table.
#[derive(Debug, Clone)]
pub struct KnownTable {
    pub id: Id,
    /// None if they are not known.
    pub columns: Option<Vec<String>>,
}

/// Tells which table a name means, given as its folded parts; or else why that cannot be told.
pub(super) type Tables<'a> = dyn FnMut(&[String]) -> Result<KnownTable, String> + 'a;

/// What a query, or a part of one, reads apart from its columns' values.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    pub tables: BTreeSet<Id>,
    /// The columns that choose, group or order its rows.
    pub rows: Origins,
    pub notes: BTreeSet<String>,
}

impl Reading {
    fn absorb(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.rows.extend(other.rows);
        self.notes.extend(other.notes);
    }
}

/// The rows of a source, as a dictionary binds them.
pub struct QueryLineage {
    output: Relation,
    pub reading: Reading,
    /// Every column that the query names.
    pub named: Origins,
}

impl QueryLineage {
    /// A table that is read whole.
    pub fn table(known: KnownTable) -> Self {
        let reading = Reading { tables: [known.id.clone()].into(), ..Reading::default() };
        Self { output: Relation::of(known), reading, named: Origins::new() }
    }

    /// A source of which nothing is known.
    pub fn nothing(note: String) -> Self {
        Self {
            output: Relation::unknown(),
            reading: Reading { notes: [note].into(), ..Reading::default() },
            named: Origins::new(),
        }
    }

    /// Whether the query names a sensitive column, or something is left out that may be one.
    pub fn may_read_sensitive(&self, graph: &Graph) -> bool {
        let mut fields = self
            .reading
            .tables
            .iter()
            .filter_map(|id| graph.datasets.get(id))
            .flat_map(|table| &table.fields);
        self.named.iter().any(|origin| graph.is_sensitive(origin))
            || (!self.reading.notes.is_empty() && fields.any(|field| field.sensitive))
    }

    /// All its columns. None if some are not known, or something is left out.
    pub fn whole(&self) -> Option<&[Column]> {
        (self.reading.notes.is_empty() && self.output.open.is_empty()).then_some(&self.output.columns)
    }

    /// The column with this name in any letter case. None if there surely is none.
    pub fn column(&mut self, name: &str) -> Option<Column> {
        match self.output.find(name, Language::Lake) {
            Lookup::Found(column) | Lookup::Presumed(column) => Some(column),
            Lookup::Missing => None,
            Lookup::Ambiguous => {
                self.reading.notes.insert(ambiguous(name));
                Some(Column::default())
            }
        }
    }
}

/// A parsed SELECT.
pub struct ParsedQuery {
    query: Box<Query>,
    language: Language,
    is_respelled: bool,
}

impl ParsedQuery {
    /// The error is a note. It does not quote the query, whose literals may be secret.
    pub fn new(sql: &str, language: Language) -> Result<Self, String> {
        let unread = |why: &str| format!("the query is not traced, because {why}");
        let (dialect, foreign) = (language.dialect(), "it has syntax that Ingestia cannot parse");
        let mut tokens =
            Tokenizer::new(dialect, sql).tokenize_with_location().map_err(|_| unread(foreign))?;
        crate::query::check_tokens(&tokens).map_err(|error| unread(error.first_message()))?;
        if language == Language::Postgres {
            respell::drop_only(&mut tokens);
        }
        let as_written = Parser::new(dialect).with_tokens_with_locations(tokens.clone()).parse_statements();
        let is_respelled = as_written.is_err();
        let parsed = as_written
            .or_else(|_| Parser::new(dialect).with_tokens(respell::respelled(&tokens)).parse_statements());
        let statement = parsed.map_err(|_| unread(foreign))?.pop().ok_or_else(|| unread("it is empty"))?;
        crate::query::check_nesting(&statement).map_err(|error| unread(error.first_message()))?;
        match statement {
            Statement::Query(query) => Ok(Self { query, language, is_respelled }),
            _ => Err(unread("it is not a SELECT")),
        }
    }

    /// The names that may be real tables, each as its folded parts.
    pub fn names(&self) -> Vec<Vec<String>> {
        let mut names = BTreeSet::new();
        self.trace(&mut |name| {
            names.insert(name.to_vec());
            Err(String::new())
        });
        names.into_iter().collect()
    }

    pub fn trace(&self, tables: &mut Tables<'_>) -> QueryLineage {
        let mut walk = Walk {
            language: self.language,
            tables,
            ctes: Vec::new(),
            reading: Reading::default(),
            named: Origins::new(),
            steps: 0,
        };
        let mut output = walk.query(&self.query, None);
        if self.is_respelled {
            let computed = output.columns.iter_mut().filter_map(|column| column.expression.as_mut());
            computed.for_each(|expression| "computed by the query".clone_into(expression));
        }
        match walk.is_spent() {
            true => QueryLineage::nothing("the query is not traced, because it is too complex".to_owned()),
            false => QueryLineage { output, reading: walk.reading, named: walk.named },
        }
    }
}

/// One walk through a query.
struct Walk<'a, 't> {
    language: Language,
    tables: &'a mut Tables<'t>,
    /// Those in scope, innermost last.
    ctes: Vec<query::Cte>,
    reading: Reading,
    named: Origins,
    steps: usize,
}

impl Walk<'_, '_> {
    fn is_spent(&self) -> bool {
        self.steps > MOST_STEPS
    }

    fn note(&mut self, note: String) {
        self.reading.notes.insert(note);
    }

    /// Walks a part whose reading counts only if, and where, its result is used.
    fn apart<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> (T, Reading) {
        let outer = std::mem::take(&mut self.reading);
        let result = walk(self);
        (result, std::mem::replace(&mut self.reading, outer))
    }

    fn shape_rows(&mut self, origins: &Origins, effect: Effect) {
        self.reading.rows.extend(through(origins, effect));
    }
}

fn through(origins: &Origins, effect: Effect) -> impl Iterator<Item = Origin> {
    origins.iter().map(move |origin| origin.then(effect, false))
}

fn ambiguous(name: &str) -> String {
    format!("{} may be a column of several tables; name its table in the query", code(name))
}
