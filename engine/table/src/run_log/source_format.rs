//! The properties of a source file that a replay needs, and that a quarantined `_row` does not contain.

use std::collections::BTreeMap;

use ingestia_core::text::Epoch;
use serde::{Deserialize, Serialize};

/// The format and header of a source file. A run record stores it in `quarantine.forms`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFormatInfo {
    pub family: FormatFamily,
    /// The expected number of fields in a record of a text file or sheet. Zero if it is unknown.
    pub width: usize,
    /// For a file without a header, the name that was assigned to each field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<String>,
    /// For a file without a header, the columns whose values came from its folder names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    /// The header's name for each column that appears under an alias. A short row would not show that name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// In a typed file, each column's type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, String>,
    /// The case-folded names of the columns that were sensitive, in case a later dictionary omits them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
}

/// A group of file formats whose values are parsed in the same way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FormatFamily {
    #[default]
    Text,
    Json,
    Sheet,
    /// A sheet that counts its days from 1904.
    Sheet1904,
    /// Parquet, a Delta table or Arrow batches.
    Typed,
}

impl FormatFamily {
    pub fn of_sheet(epoch: Epoch) -> Self {
        if epoch == Epoch::From1904 { Self::Sheet1904 } else { Self::Sheet }
    }

    pub fn epoch(self) -> Option<Epoch> {
        match self {
            Self::Sheet => Some(Epoch::From1900),
            Self::Sheet1904 => Some(Epoch::From1904),
            _ => None,
        }
    }

    /// Whether dates and times are values of their own, rather than text.
    pub fn has_moments(self) -> bool {
        !matches!(self, Self::Text | Self::Json)
    }
}

impl SourceFormatInfo {
    pub fn of(family: FormatFamily) -> Self {
        Self { family, ..Self::default() }
    }

    pub fn has_type(&self, column: &str) -> bool {
        self.types.contains_key(column)
    }

    /// Returns the name that the file uses for a source column.
    pub fn name_of<'a>(&'a self, column: &'a str) -> &'a str {
        self.aliases.get(column).map_or(column, String::as_str)
    }
}
