//! PostgreSQL's catalog. It avoids `information_schema`, which hides the keys from a read-only user.

use ingestia_common::error::Result;
use ingestia_core::discover::{Shape, ShapeColumn};
use ingestia_core::types::DataType;
use ingestia_core::url::Engine;

use super::Postgres;
use crate::database::catalog::{Catalog, add_keys};
use crate::database::sql::quoted_name;
use crate::database::{DatabaseSession, Order, Select};

const DATABASES: &str = "SELECT datname::text FROM pg_database
    WHERE datallowconn AND NOT datistemplate AND has_database_privilege(oid, 'CONNECT') ORDER BY 1";

/// Excludes partitions, which are read through their parent, and tables that belong to an extension.
const TABLES: &str = r"SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
      AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')";

const COLUMNS: &str = "SELECT format_type(atttypid, atttypmod), attnotnull::text, col_description(attrelid, attnum),
        attndims::text, has_column_privilege(attrelid, attnum, 'SELECT')::text, obj_description(attrelid, 'pg_class')
    FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// Unique indexes count as keys, unless they are partial or on an expression, or inheriting tables add rows to the
/// table.
const KEYS: &str = "SELECT name, kind, col, to_schema, to_table, to_col FROM (
    SELECT c.relname::text AS name, CASE WHEN i.indisprimary THEN 'p' ELSE 'u' END AS kind, a.attname::text AS col,
        NULL AS to_schema, NULL AS to_table, NULL AS to_col, k.place
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k(num, place)
    JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.num
    WHERE i.indrelid = $1::text::regclass AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
      AND k.place <= i.indnkeyatts
      AND NOT EXISTS (SELECT FROM pg_class WHERE oid = i.indrelid AND relkind = 'r' AND relhassubclass)
    UNION ALL
    SELECT f.conname::text, 'f', a.attname::text, n.nspname::text, c.relname::text, b.attname::text, k.place
    FROM pg_constraint f CROSS JOIN unnest(f.conkey, f.confkey) WITH ORDINALITY k(num, other, place)
    JOIN pg_attribute a ON a.attrelid = f.conrelid AND a.attnum = k.num
    JOIN pg_attribute b ON b.attrelid = f.confrelid AND b.attnum = k.other
    JOIN pg_class c ON c.oid = f.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE f.conrelid = $1::text::regclass AND f.contype = 'f' AND f.conparentid = 0
) keys ORDER BY name, kind, place";

const IS_POPULATED: &str = "SELECT relispopulated::text FROM pg_class WHERE oid = $1::text::regclass";

const RESOLVE: &str = "SELECT current_database()::text, n.nspname::text, c.relname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1::text)";

impl Catalog for Postgres {
    fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self.texts::<1>(DATABASES, &[])?.concat())
    }

    fn tables(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.texts(TABLES, &[])?.into_iter().map(Into::into).collect())
    }

    fn describe(&mut self, schema: &str, table: &str) -> Result<Shape> {
        let name = quoted_name(Engine::Postgres, &[schema.to_owned(), table.to_owned()]);
        if self.texts::<1>(IS_POPULATED, &[&name])?.concat() == ["false"] {
            return Ok(Shape { is_unpopulated: true, ..Shape::default() });
        }
        let fields = self.fields(&Select::Table(name.clone()))?;
        let rows = self.texts::<6>(COLUMNS, &[&name])?;
        if rows.iter().all(|row| row[4] == "false") {
            // Provoke the server's own error, which names the missing grant.
            self.texts::<0>(&format!("SELECT FROM {name} LIMIT 0"), &[])?;
        }
        let mut shape =
            Shape { comment: rows.first().map(|row| row[5].clone()).unwrap_or_default(), ..Shape::default() };
        for (field, [native, not_null, comment, dimensions, may_read, _]) in fields.into_iter().zip(rows) {
            let is_wide = field.order == Order::Number && matches!(native.as_str(), "numeric" | "numeric[]");
            let base_type = if native == "money" {
                DataType::Decimal { precision: 21, scale: 4 }
            } else {
                field.data_type
            };
            let depth =
                if base_type.is_nested() { dimensions.parse().unwrap_or(1_usize).clamp(1, 6) } else { 1 };
            let data_type = (1..depth).fold(base_type, |item, _| DataType::Array(Box::new(item)));
            let note = is_wide.then(|| {
                "A numeric of any size is kept as text. Declare a decimal if its values fit one.".to_owned()
            });
            if may_read == "true" {
                let nullable = not_null == "false";
                shape.columns.push(ShapeColumn { name: field.name, data_type, nullable, comment, note });
            } else {
                shape.denied.push(field.name);
            }
        }
        add_keys(&mut shape, &self.texts(KEYS, &[&name])?);
        Ok(shape)
    }

    fn resolve(&mut self, name: &[String]) -> Result<Option<(String, Vec<String>)>> {
        let found = self
            .texts::<3>(RESOLVE, &[&quoted_name(Engine::Postgres, &name[name.len().saturating_sub(2)..])])?
            .pop();
        let found = found.filter(|[database, ..]| name.len() < 3 || name[0] == *database);
        Ok(found.map(|parts| (self.blocking.connection.address.namespace(), parts.into())))
    }
}
