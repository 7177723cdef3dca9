//! A table's full name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The suffix that a quarantine table adds to the name and folder of its target.
pub const QUARANTINE_SUFFIX: &str = "_quarantine";

/// A fully qualified table name: `catalog.schema.name`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableRef {
    pub catalog: String,
    pub schema: String,
    pub name: String,
}

impl TableRef {
    pub const DEFAULT_CATALOG: &str = "main";

    /// From `catalog.schema.name` or `schema.name`.
    pub fn from_parts(parts: &[&str]) -> Option<Self> {
        match *parts {
            [schema, name] => Self::from_parts(&[Self::DEFAULT_CATALOG, schema, name]),
            [catalog, schema, name] => {
                Some(Self { catalog: catalog.into(), schema: schema.into(), name: name.into() })
            }
            _ => None,
        }
    }

    pub fn parts(&self) -> [&str; 3] {
        [&self.catalog, &self.schema, &self.name]
    }

    /// Whether `name` is this table's `name`, `schema.name` or `catalog.schema.name`, in any letter case.
    pub fn is_called(&self, name: &str) -> bool {
        format!(".{self}").to_lowercase().ends_with(&format!(".{name}").to_lowercase())
    }

    /// Whether the two names are equal, ignoring letter case.
    pub fn matches(&self, other: &Self) -> bool {
        self.is_called(&other.to_string())
    }

    /// This table's quarantine table.
    pub fn quarantine(&self) -> Self {
        Self { name: format!("{}{QUARANTINE_SUFFIX}", self.name), ..self.clone() }
    }

    /// If this is the name of a quarantine table, returns the name of its target.
    pub fn quarantined(&self) -> Option<Self> {
        Some(Self { name: self.name.strip_suffix(QUARANTINE_SUFFIX)?.to_owned(), ..self.clone() })
    }
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.parts().join("."))
    }
}
