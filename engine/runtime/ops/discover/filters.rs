//! The include and exclude filters for databases, schemas, tables and columns.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::code;
use regex::{Regex, RegexBuilder};

use super::{DiscoverOptions, Origin};

/// Regular expressions that filter names. Each may match anywhere in a name, and ignores letter case.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Patterns {
    /// If this is not empty, a name must match one of its patterns.
    pub include: Vec<String>,
    /// A name that matches one of these is left out, even if `include` matches it.
    pub exclude: Vec<String>,
}

/// The compiled filter of each level.
pub(super) struct Filters {
    pub databases: Filter,
    schemas: Filter,
    tables: Filter,
    pub columns: Filter,
}

/// Compiled [`Patterns`].
pub(super) struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Filters {
    /// Compiles the patterns.
    ///
    /// # Errors
    ///
    /// Fails if a pattern is not a valid regular expression.
    pub fn new(options: &DiscoverOptions) -> Result<Self> {
        Ok(Self {
            databases: Filter::new(&options.databases)?,
            schemas: Filter::new(&options.schemas)?,
            tables: Filter::new(&options.tables)?,
            columns: Filter::new(&options.columns)?,
        })
    }

    /// Whether a table passes the filters. Where a database has no schemas, the schema patterns apply to the database's
    /// name too.
    pub fn takes(&self, origin: &Origin) -> bool {
        let schema = if origin.schema.is_empty() { &origin.database } else { &origin.schema };
        self.databases.takes(&origin.database)
            && self.schemas.takes(schema)
            && self.tables.takes(&origin.table)
    }
}

impl Filter {
    fn new(patterns: &Patterns) -> Result<Self> {
        let compile = |pattern: &String| {
            RegexBuilder::new(pattern).case_insensitive(true).build().map_err(|_| {
                let diagnostic =
                    Diagnostic::error(Code::Usage, format!("{} is no regular expression", code(pattern)));
                Error::usage(
                    diagnostic
                        .with_help("write `^tmp_` for names that start with tmp_, and `.*` for any text"),
                )
            })
        };
        let all = |patterns: &[String]| patterns.iter().map(compile).collect::<Result<_>>();
        Ok(Self { include: all(&patterns.include)?, exclude: all(&patterns.exclude)? })
    }

    pub fn takes(&self, name: &str) -> bool {
        let is_in = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(name));
        (self.include.is_empty() || is_in(&self.include)) && !is_in(&self.exclude)
    }
}
