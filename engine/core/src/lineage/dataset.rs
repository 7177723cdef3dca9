//! Something that holds rows: a table of the lake, some files, or a table of a database.

use serde::Serialize;

use crate::plan::TableRef;

use crate::types::DataType;

/// A dataset's name in OpenLineage. It tells where the data is, so every job arrives at the same one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id {
    /// `file`, `s3://bucket`, `postgres://host:5432` or `sqlite:///data/shop.db`.
    pub namespace: String,
    /// A path, a key, or a table's dotted name.
    pub name: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Dataset {
    pub id: Id,
    pub kind: Kind,
    /// Its name for people: `catalog.schema.name`, or a path from the project's folder.
    pub label: String,
    /// Every stored column of a declared table, with control columns and partition helpers. For any
    /// other dataset, those that are known: at least each one that an [`Origin`](super::Origin) names.
    pub fields: Vec<Field>,
}

impl Dataset {
    /// The field that is spelled exactly so, or else so in any letter case.
    pub fn field(&self, name: &str) -> Option<&Field> {
        let exact = self.fields.iter().find(|field| field.name == name);
        let lower = name.to_lowercase();
        exact.or_else(|| {
            self.fields.iter().find(|field| field.name.chars().flat_map(char::to_lowercase).eq(lower.chars()))
        })
    }

    /// A column's name as the dataset has it. One that it lacks is added.
    pub fn spell(&mut self, name: &str, same: impl Fn(&str, &str) -> bool) -> String {
        let known = self.field(name).filter(|field| same(&field.name, name)).map(|field| field.name.clone());
        known.unwrap_or_else(|| {
            self.fields.push(Field::named(name));
            name.to_owned()
        })
    }
}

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

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    /// None where no dictionary or database has told it.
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
