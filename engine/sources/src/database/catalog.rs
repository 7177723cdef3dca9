//! What a database tells of its own tables.

use ingestia_common::error::Result;
use ingestia_core::discover::{ForeignKey, Shape, Unique};
use ingestia_core::types::DataType;
use ingestia_project::project::Table;

use super::{Select, connect_for, on_plain_threads, sql};

/// Each kind of database has up to three levels. One that it lacks has a single name.
pub trait Catalog {
    /// Those that this user may open, without the system's own.
    fn databases(&mut self) -> Result<Vec<String>>;

    /// The schemas of the session's database, each with a table or view.
    fn tables(&mut self) -> Result<Vec<(String, String)>>;

    fn describe(&mut self, schema: &str, table: &str) -> Result<Shape>;

    /// The namespace and name in OpenLineage of the table that a name means. None if there is none.
    fn resolve(&mut self, name: &[String]) -> Result<Option<(String, Vec<String>)>>;
}

pub struct Relation {
    pub namespace: String,
    pub name: Vec<String>,
    /// Empty if they may not be seen.
    pub columns: Vec<(String, DataType)>,
}

/// The tables that these names mean to a table's source. It connects, and blocks.
pub fn look_up(table: &Table, names: &[Vec<String>]) -> Result<Vec<Option<Relation>>> {
    let (Some(connection), Some(database)) = (table.connection()?, &table.plan().source.database) else {
        return Ok(names.iter().map(|_| None).collect());
    };
    let look = || {
        let (mut session, _) = connect_for(&connection, &database.extract)?;
        let relation = |name: &Vec<String>| {
            let Some((namespace, found)) = session.resolve(name)? else { return Ok(None) };
            let fields = session.fields(&Select::Table(sql::quoted_name(connection.address.engine, name)))?;
            let columns = fields.into_iter().map(|field| (field.name, field.held)).collect();
            Ok(Some(Relation { namespace, name: found, columns }))
        };
        names.iter().map(relation).collect()
    };
    Ok(on_plain_threads::<Vec<_>>(1, look)?.into_iter().flatten().collect())
}

/// A row of a catalog query. NULL is the empty text.
pub(super) type Texts<const N: usize> = [String; N];

/// Adds keys from rows that are in order: the key's name, its kind (`p`, `u` or `f`), one column, and
/// the schema, table and column that it points at.
pub(super) fn add_keys(shape: &mut Shape, rows: &[Texts<6>]) {
    for key in rows.chunk_by(|a, b| a[..2] == b[..2]) {
        let ([name, kind, _, schema, table, _], list) =
            (key[0].clone(), |at: usize| key.iter().map(|row| row[at].clone()).collect());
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
