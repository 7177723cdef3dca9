//! SQLite's catalog: one database with one schema, and no comments.

use ingestia_common::error::Result;
use ingestia_core::discover::{Shape, ShapeColumn};
use ingestia_core::types::DataType;
use ingestia_project::connection::Address;

use super::{Sqlite, affinity};
use crate::database::catalog::{Catalog, add_keys};

/// Excludes shadow tables, which hold the internals of a full-text index.
const TABLES: &str = r"SELECT schema, name FROM pragma_table_list
    WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";

const COLUMNS: &str =
    r#"SELECT name, type, CAST("notnull" AS TEXT) FROM pragma_table_xinfo(?) WHERE hidden <> 1"#;

/// A foreign key without a column list references its parent's primary key.
const KEYS: &str = r#"SELECT name, kind, col, 'main', parent, other FROM (
    SELECT '' AS name, 'p' AS kind, name AS col, NULL AS parent, NULL AS other, pk AS place FROM pragma_table_xinfo(?1) WHERE pk > 0
    UNION ALL
    SELECT l.name, 'u', i.name, NULL, NULL, i.seqno FROM pragma_index_list(?1) l, pragma_index_info(l.name) i
    WHERE l."unique" AND NOT l.partial AND l.origin <> 'pk'
    UNION ALL
    SELECT CAST(f.id AS TEXT), 'f', f."from", IFNULL((SELECT name FROM sqlite_schema WHERE name = f."table" COLLATE NOCASE), f."table"),
        (SELECT name FROM pragma_table_xinfo(f."table") WHERE IIF(f."to" IS NULL, pk = f.seq + 1, name = f."to" COLLATE NOCASE)), f.seq
    FROM pragma_foreign_key_list(?1) f
) ORDER BY name, kind, place"#;

const RESOLVE: &str = "SELECT schema, name FROM pragma_table_list WHERE name = ? COLLATE NOCASE";

impl Catalog for Sqlite {
    fn databases(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.files[0].1.file_stem().unwrap_or_default().to_string_lossy().into_owned()])
    }

    fn tables(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.texts(TABLES, &[])?.into_iter().map(Into::into).collect())
    }

    fn describe(&mut self, _: &str, table: &str) -> Result<Shape> {
        let column = |[name, declared, not_null]: [String; 3]| ShapeColumn {
            name,
            data_type: guess_type(&declared),
            nullable: not_null == "0",
            comment: String::new(),
            note: declared.is_empty().then(|| "The database gives this column no type.".to_owned()),
        };
        let mut shape = Shape {
            columns: self.texts(COLUMNS, &[table])?.into_iter().map(column).collect(),
            ..Shape::default()
        };
        add_keys(&mut shape, &self.texts(KEYS, &[table])?);
        // These names are only numbers, which change when a key is added.
        shape.foreign_keys.iter_mut().for_each(|key| key.name.clear());
        shape
            .uniques
            .iter_mut()
            .filter(|key| key.name.starts_with("sqlite_"))
            .for_each(|key| key.name.clear());
        Ok(shape)
    }

    fn resolve(&mut self, name: &[String]) -> Result<Option<(String, Vec<String>)>> {
        let [schemas @ .., table] = name else { return Ok(None) };
        let found = self.texts::<2>(RESOLVE, &[table])?;
        let mut files = self
            .files
            .iter()
            .filter(|(schema, _)| schemas.iter().all(|named| named.eq_ignore_ascii_case(schema)));
        Ok(files.find_map(|(schema, file)| {
            let [_, table] = found.iter().find(|[known, _]| known == schema)?;
            Some((
                Address { file: Some(file.clone()), ..self.connection.address.clone() }.namespace(),
                vec![table.clone()],
            ))
        }))
    }
}

/// Guesses the data type of a column from its declared type.
pub(super) fn guess_type(declared: &str) -> DataType {
    let declared = declared.to_ascii_lowercase().replace("numeric", "decimal");
    match declared.split(['(', ' ']).next().unwrap_or_default() {
        "decimal" | "number" => (Some(&declared).filter(|sized| sized.contains('(')))
            .and_then(|sized| sized.replace("number", "decimal").parse().ok())
            .unwrap_or(DataType::Double),
        "bool" | "boolean" => DataType::Boolean,
        "date" => DataType::Date,
        "datetime" | "timestamp" | "timestamptz" => DataType::Timestamp,
        "point" | "interval" => DataType::String,
        _ => affinity(&declared),
    }
}
