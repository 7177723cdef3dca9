//! What a source file says of all its rows, and a quarantined `_row` does not. The record of the run keeps it.

use std::collections::BTreeMap;

use ingestia_core::text::Epoch;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFormatInfo {
    pub family: FormatFamily,
    /// How many fields a record of text or a sheet should have. Zero if that is not known.
    pub width: usize,
    /// In a file without a header: the name that each field was given, and the columns that its folders gave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    /// The header's name for each column that it gives under an alias. A short row does not show it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// In a typed file, each column's type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, String>,
    /// The folded names of the columns that were sensitive, should the dictionary forget them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
}

/// The formats whose values are read alike.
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

    /// What the file calls a source column.
    pub fn name_of<'a>(&'a self, column: &'a str) -> &'a str {
        self.aliases.get(column).map_or(column, String::as_str)
    }
}
