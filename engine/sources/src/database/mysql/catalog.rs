//! MySQL's catalog. Each database has one schema, which has the database's name.

use ingestia_common::error::Result;
use ingestia_core::discover::{Shape, ShapeColumn};
use ingestia_core::types::DataType;
use ingestia_core::url::Engine;

use super::Mysql;
use crate::database::catalog::{Catalog, add_keys};
use crate::database::sql::quoted_name;
use crate::database::{DatabaseSession, Select};

const DATABASES: &str = "SELECT schema_name FROM information_schema.schemata
    WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1";

const TABLES: &str = "SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')";

const COMMENT: &str = "SELECT table_comment FROM information_schema.tables
    WHERE table_schema = ? AND table_name = ? AND table_type <> 'VIEW'";

const COLUMNS: &str =
    "SELECT column_name, column_type, is_nullable, column_comment FROM information_schema.columns
    WHERE table_schema = ? AND table_name = ?";

/// Reads `statistics`, because `table_constraints` is empty for a read-only user.
const UNIQUES: &str = "SELECT index_name, IF(index_name = 'PRIMARY', 'p', 'u'), column_name, '', '', ''
    FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND non_unique = 0
    ORDER BY index_name, seq_in_index";

const FOREIGN_KEYS: &str = "SELECT constraint_name, 'f', column_name, referenced_table_schema, referenced_table_name,
        referenced_column_name
    FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ? AND referenced_table_name IS NOT NULL
    ORDER BY constraint_name, ordinal_position";

/// A server setting decides whether table names are case-sensitive.
const RESOLVE: &str = "SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_schema = IFNULL(NULLIF(?, ''), DATABASE()) AND table_name = ?
      AND (@@lower_case_table_names > 0 OR CAST(CONVERT(table_name USING utf8mb4) AS BINARY) = CAST(? AS BINARY))";

impl Catalog for Mysql {
    fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self.texts::<1>(DATABASES, &[])?.concat())
    }

    fn tables(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.texts(TABLES, &[])?.into_iter().map(Into::into).collect())
    }

    fn describe(&mut self, schema: &str, table: &str) -> Result<Shape> {
        let fields =
            self.fields(&Select::Table(quoted_name(Engine::Mysql, &[schema.to_owned(), table.to_owned()])))?;
        let name = [schema, table];
        let rows = self.texts::<4>(COLUMNS, &[schema, table])?;
        let mut shape =
            Shape { comment: self.texts::<1>(COMMENT, &name)?.concat().concat(), ..Shape::default() };
        for field in fields {
            let [_, native, nullable, comment] =
                rows.iter().find(|row| row[0] == field.name).cloned().unwrap_or_default();
            let data_type = if native == "tinyint(1)" { DataType::Boolean } else { field.data_type };
            shape.columns.push(ShapeColumn {
                name: field.name,
                data_type,
                nullable: nullable != "NO",
                comment,
                note: None,
            });
        }
        add_keys(&mut shape, &[self.texts(UNIQUES, &name)?, self.texts(FOREIGN_KEYS, &name)?].concat());
        Ok(shape)
    }

    fn resolve(&mut self, name: &[String]) -> Result<Option<(String, Vec<String>)>> {
        let (schema, table) = match name {
            [table] => ("", table),
            [schema, table] => (schema.as_str(), table),
            _ => return Ok(None),
        };
        let found = self.texts::<2>(RESOLVE, &[schema, table, table])?.pop();
        Ok(found.map(|parts| (self.blocking.connection.address.namespace(), parts.into())))
    }
}
