//! Column-level lineage of a SELECT, found by walking its syntax tree with SQL's scoping rules.
//!
//! [`ParsedQuery::trace`] returns a [`QueryLineage`]: the origins of each result column, and the query's other
//! [`Dependencies`]. It needs no query engine, and a table's columns need not be known. A name that could then belong
//! to several tables is left out, with a note that says so.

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

/// The number of expressions and columns to visit before giving up. Recursive CTEs are visited many times.
const MAX_STEPS: usize = 200_000;

/// The table columns that a value depends on, each with its effect.
pub type Origins = BTreeSet<Origin>;

/// A physical table, as opposed to a CTE or a subquery.
#[derive(Debug, Clone)]
pub struct KnownTable {
    pub id: Id,
    /// `None` if the columns are not known.
    pub columns: Option<Vec<String>>,
}

/// Resolves a table name, given as its case-folded parts. The error is a note on why it cannot be resolved.
pub(super) type TableResolver<'a> = dyn FnMut(&[String]) -> Result<KnownTable, String> + 'a;

/// What a query, or a part of one, depends on apart from the values of its result columns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dependencies {
    pub tables: BTreeSet<Id>,
    /// The columns that filter, join, group or sort the rows.
    pub rows: Origins,
    /// The reasons why parts of the query could not be traced.
    pub notes: BTreeSet<String>,
}

impl Dependencies {
    fn absorb(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.rows.extend(other.rows);
        self.notes.extend(other.notes);
    }
}

/// The lineage of a source: a query, or a table that is read in full.
pub struct QueryLineage {
    output: Relation,
    pub dependencies: Dependencies,
    /// Every column that the query names.
    pub named: Origins,
}

impl QueryLineage {
    /// Returns the lineage of a table that is read in full.
    pub fn table(known: KnownTable) -> Self {
        let dependencies = Dependencies { tables: [known.id.clone()].into(), ..Dependencies::default() };
        Self { output: Relation::of(known), dependencies, named: Origins::new() }
    }

    /// Returns the lineage of a source that could not be traced, with a note on why.
    pub fn untraced(note: String) -> Self {
        Self {
            output: Relation::unknown(),
            dependencies: Dependencies { notes: [note].into(), ..Dependencies::default() },
            named: Origins::new(),
        }
    }

    /// Whether the query names a sensitive column, or has an untraced part that may read one.
    pub fn may_read_sensitive(&self, graph: &Graph) -> bool {
        let mut fields = self
            .dependencies
            .tables
            .iter()
            .filter_map(|id| graph.datasets.get(id))
            .flat_map(|table| &table.fields);
        self.named.iter().any(|origin| graph.is_sensitive(origin))
            || (!self.dependencies.notes.is_empty() && fields.any(|field| field.sensitive))
    }

    /// Returns all result columns. `None` if some are unknown, or part of the query was not traced.
    pub fn all_columns(&self) -> Option<&[Column]> {
        (self.dependencies.notes.is_empty() && self.output.unresolved.is_empty())
            .then_some(&self.output.columns)
    }

    /// Finds a result column, ignoring letter case. Returns `None` only if it certainly does not exist.
    pub fn column(&mut self, name: &str) -> Option<Column> {
        match self.output.find(name, Language::Lake) {
            Lookup::Found(column) | Lookup::Presumed(column) => Some(column),
            Lookup::Missing => None,
            Lookup::Ambiguous => {
                self.dependencies.notes.insert(ambiguous(name));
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
    /// Parses a SELECT. The error is a note that does not quote the query, whose literals may be secret.
    pub fn new(sql: &str, language: Language) -> Result<Self, String> {
        let unread = |why: &str| format!("the query is not traced, because {why}");
        let dialect = language.dialect();
        let foreign = "it has syntax that Ingestia cannot parse";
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

    /// Returns the names that may be physical tables, each as its case-folded parts.
    pub fn names(&self) -> Vec<Vec<String>> {
        let mut names = BTreeSet::new();
        self.trace(&mut |name| {
            names.insert(name.to_vec());
            Err(String::new())
        });
        names.into_iter().collect()
    }

    pub fn trace(&self, tables: &mut TableResolver<'_>) -> QueryLineage {
        let mut walk = Tracer {
            language: self.language,
            tables,
            ctes: Vec::new(),
            dependencies: Dependencies::default(),
            named: Origins::new(),
            steps: 0,
        };
        let mut output = walk.query(&self.query, None);
        if self.is_respelled {
            let computed = output.columns.iter_mut().filter_map(|column| column.expression.as_mut());
            computed.for_each(|expression| "computed by the query".clone_into(expression));
        }
        if walk.is_over_budget() {
            QueryLineage::untraced("the query is not traced, because it is too complex".to_owned())
        } else {
            QueryLineage { output, dependencies: walk.dependencies, named: walk.named }
        }
    }
}

/// The state of one traversal of a query.
struct Tracer<'a, 't> {
    language: Language,
    tables: &'a mut TableResolver<'t>,
    /// The CTEs in scope, innermost last.
    ctes: Vec<query::Cte>,
    dependencies: Dependencies,
    named: Origins,
    steps: usize,
}

impl Tracer<'_, '_> {
    fn is_over_budget(&self) -> bool {
        self.steps > MAX_STEPS
    }

    fn note(&mut self, note: String) {
        self.dependencies.notes.insert(note);
    }

    /// Runs `walk` and returns its dependencies separately, since they count only if and where its result is used.
    fn isolated<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> (T, Dependencies) {
        let outer = std::mem::take(&mut self.dependencies);
        let result = walk(self);
        (result, std::mem::replace(&mut self.dependencies, outer))
    }

    fn add_row_origins(&mut self, origins: &Origins, effect: Effect) {
        self.dependencies.rows.extend(through(origins, effect));
    }
}

fn through(origins: &Origins, effect: Effect) -> impl Iterator<Item = Origin> {
    origins.iter().map(move |origin| origin.then(effect, false))
}

fn ambiguous(name: &str) -> String {
    format!("{} may be a column of several tables; name its table in the query", code(name))
}
