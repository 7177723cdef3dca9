//! Reads a database's metadata about its own tables.

use ingestia_common::error::Result;
use ingestia_core::discover::{ForeignKey, Shape, Unique};
use ingestia_core::types::DataType;
use ingestia_project::project::Table;

use super::{Select, connect_for, on_plain_threads, sql};

/// Lists and describes tables. There are up to three levels: database, schema and table. A level that an engine lacks
/// has a single name.
pub trait Catalog {
    /// Lists the databases that this user may open, except for the system databases.
    fn databases(&mut self) -> Result<Vec<String>>;

    /// Lists the tables and views of the session's database, as pairs of schema and name.
    fn tables(&mut self) -> Result<Vec<(String, String)>>;

    fn describe(&mut self, schema: &str, table: &str) -> Result<Shape>;

    /// Resolves a table name to its OpenLineage namespace and name. None if there is no such table.
    fn resolve(&mut self, name: &[String]) -> Result<Option<(String, Vec<String>)>>;
}

/// A table or view of a database, with its OpenLineage namespace and name.
pub struct Relation {
    pub namespace: String,
    pub name: Vec<String>,
    /// Empty if the columns are not visible.
    pub columns: Vec<(String, DataType)>,
}

/// Resolves table names in the database that `table` reads from. It connects, and blocks.
pub fn look_up(table: &Table, names: &[Vec<String>]) -> Result<Vec<Option<Relation>>> {
    let (Some(connection), Some(database)) = (table.connection()?, &table.plan().source.database) else {
        return Ok(names.iter().map(|_| None).collect());
    };
    let look = || {
        let (mut session, _) = connect_for(&connection, &database.extract)?;
        let relation = |name: &Vec<String>| {
            let Some((namespace, found)) = session.resolve(name)? else { return Ok(None) };
            let fields = session.fields(&Select::Table(sql::quoted_name(connection.address.engine, name)))?;
            let columns = fields.into_iter().map(|field| (field.name, field.data_type)).collect();
            Ok(Some(Relation { namespace, name: found, columns }))
        };
        names.iter().map(relation).collect()
    };
    Ok(on_plain_threads::<Vec<_>>(1, look)?.into_iter().flatten().collect())
}

/// A row of a catalog query, with NULL as the empty string.
pub(super) type Texts<const N: usize> = [String; N];

/// Adds keys to `shape`. The rows must be ordered by key. Each holds the key's name, its kind (`p`, `u` or `f`), one of
/// its columns, and the referenced schema, table and column.
pub(super) fn add_keys(shape: &mut Shape, rows: &[Texts<6>]) {
    for key in rows.chunk_by(|a, b| a[..2] == b[..2]) {
        let [name, kind, _, schema, table, _] = key[0].clone();
        let list = |at: usize| key.iter().map(|row| row[at].clone()).collect();
        match kind.as_str() {
            "p" => shape.key = list(2),
            "u" => shape.uniques.push(Unique { name, columns: list(2) }),
            _ => shape.foreign_keys.push(ForeignKey {
                name,
                columns: list(2),
                schema,
                table,
                referenced: list(5),
            }),
        }
    }
}
