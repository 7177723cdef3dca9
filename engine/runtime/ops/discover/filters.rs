//! Which databases, schemas, tables and columns are looked at.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::code;
use regex::{Regex, RegexBuilder};

use super::{DiscoverOptions, Origin};

/// Regular expressions, each found anywhere in a name and in any letter case.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Patterns {
    /// If there are any, a name must have one.
    pub include: Vec<String>,
    /// A name that has one is left out, whatever `include` says.
    pub exclude: Vec<String>,
}

pub(super) struct Filters {
    pub databases: Filter,
    schemas: Filter,
    tables: Filter,
    pub columns: Filter,
}

pub(super) struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Filters {
    pub fn new(options: &DiscoverOptions) -> Result<Self> {
        Ok(Self {
            databases: Filter::new(&options.databases)?,
            schemas: Filter::new(&options.schemas)?,
            tables: Filter::new(&options.tables)?,
            columns: Filter::new(&options.columns)?,
        })
    }

    /// Where a database is its own schema, the patterns for both apply to it.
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
                let fault =
                    Diagnostic::error(Code::Usage, format!("{} is no regular expression", code(pattern)));
                Error::usage(
                    fault.with_help("write `^tmp_` for names that start with tmp_, and `.*` for any text"),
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
