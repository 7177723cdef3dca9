//! The datasets of the lineage graph, and their fields.

use serde::Serialize;

use crate::plan::TableRef;

use crate::types::DataType;

/// A dataset's OpenLineage name. It is derived from the data's location, so that all jobs agree on it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id {
    /// `file`, `s3://bucket`, `postgres://host:5432` or `sqlite:///data/shop.db`.
    pub namespace: String,
    /// A path, a key, or a table's dotted name.
    pub name: String,
}

/// A lake table, a set of files, or a database table.
#[derive(Debug, Clone, PartialEq)]
pub struct Dataset {
    pub id: Id,
    pub kind: Kind,
    /// The display name: `catalog.schema.name`, or a path relative to the project folder.
    pub label: String,
    /// For a declared table, every stored column, including control columns and partition fields. For any other
    /// dataset, the known columns, which include each one that an [`Origin`](super::Origin) names.
    pub fields: Vec<Field>,
}

impl Dataset {
    /// Finds a field by exact name, or else case-insensitively.
    pub fn field(&self, name: &str) -> Option<&Field> {
        let exact = self.fields.iter().find(|field| field.name == name);
        let lower = name.to_lowercase();
        exact.or_else(|| {
            self.fields.iter().find(|field| field.name.chars().flat_map(char::to_lowercase).eq(lower.chars()))
        })
    }

    /// Returns the dataset's spelling of a column name, adding the column if it is missing.
    pub fn spell(&mut self, name: &str, same: impl Fn(&str, &str) -> bool) -> String {
        let known = self.field(name).filter(|field| same(&field.name, name)).map(|field| field.name.clone());
        known.unwrap_or_else(|| {
            self.fields.push(Field::named(name));
            name.to_owned()
        })
    }
}

/// Where a dataset is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// A Delta table of the lake. It has a flow if its dictionary was loaded.
    Table(TableRef),
    /// A file, a folder of files, or a Delta table outside the lake.
    Files,
    Database {
        /// `postgres`, `mysql` or `sqlite`.
        platform: &'static str,
        /// `[database, schema, table]`, `[database, table]` or `[table]`. A part may hold a dot.
        parts: Vec<String>,
    },
}

/// A column of a dataset.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    /// `None` if neither a dictionary nor a database has provided the type.
    pub data_type: Option<DataType>,
    pub nullable: bool,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub sensitive: bool,
}

impl Field {
    /// A column of which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { name, data_type: None, nullable: true, description: None, tags: Vec::new(), sensitive: false }
    }
}
