//! Discovers the Delta tables of a lake. Tables in the project's own lake are declared in place, and tables in any
//! other lake become sources.

use std::path::Path;

use futures::StreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::discover::{Heading, Shape, ShapeColumn};
use ingestia_core::plan::{QUARANTINE_SUFFIX, TableRef, WriteMode};
use ingestia_core::types::DataType;
use ingestia_project::paths::written_from;
use ingestia_project::project::{Lake, tables_below};
use ingestia_storage::cloud::REQUESTS;
use ingestia_storage::location::Location;
use ingestia_table::delta::{Field, Snapshot, Storage, TableMetadata};
use ingestia_table::evolution::{COMMENT, GRAIN};
use ingestia_table::run_log::RunLog;
use ingestia_table::schema::{BATCH_ID, IS_CURRENT, VALID_FROM, VALID_TO, control_fields};

use super::filters::Filters;
use super::{Origin, Service, SourceTable, TableListing, folder_name};
use crate::options::Options;

/// The maximum folder depth at which tables are searched for.
const DEPTH: usize = 6;

const PARTITION_PREFIX: &str = "_partition_";

/// The Delta tables below a folder or URL, as a [`Service`].
pub(super) struct LakeTables {
    root: Location,
    is_own: bool,
    is_absolute: bool,
}

impl LakeTables {
    pub fn new(root: Location, lake: &Lake, is_absolute: bool) -> Self {
        Self { is_own: lake.all_roots().first() == Some(&root), root, is_absolute }
    }

    /// Splits a path: the last folder is the table, its parent is the schema, and the rest is the database.
    fn origin(&self, path: &str) -> Origin {
        let (above, table) = path.rsplit_once('/').unwrap_or(("", path));
        let (database, schema) = above.rsplit_once('/').unwrap_or(("", above));
        let [service, database, schema, table] = [self.name(), database, schema, table].map(str::to_owned);
        Origin { service, database, schema, table }
    }

    fn heading(&self, origin: &Origin) -> Heading {
        let own = self.root.to_string();
        let own = own.rsplit(['/', '\\']).next().unwrap_or_default();
        let or = |name: &str, usual: &str| folder_name(if name.is_empty() { usual } else { name });
        let table = TableRef {
            catalog: or(&origin.database, TableRef::DEFAULT_CATALOG),
            schema: or(&origin.schema, "lake"),
            name: or(&origin.table, own),
        };
        Heading { table, settings: Vec::new(), source: Vec::new() }
    }
}

fn folders(origin: &Origin) -> impl Iterator<Item = &str> {
    [&origin.database, &origin.schema, &origin.table]
        .into_iter()
        .flat_map(|part| part.split('/'))
        .filter(|part| !part.is_empty())
}

impl Service for LakeTables {
    fn name(&self) -> &'static str {
        "delta"
    }

    fn survey(&self, filters: &Filters, _: &Options) -> Result<TableListing> {
        let paths = tables_below(&self.root, DEPTH)?;
        if paths.is_empty() {
            let diagnostic =
                Diagnostic::error(Code::NoTables, format!("there is no Delta table in {}", self.root));
            let help = "give a lake's folder or URL, or a database's URL such as `sqlite://shop.db` or `postgres://host/shop`";
            return Err(Error::environment(diagnostic.with_help(help)));
        }
        let is_quarantine = |path: &String| {
            path.strip_suffix(QUARANTINE_SUFFIX).is_some_and(|table| paths.iter().any(|path| path == table))
        };
        let origins = paths.iter().filter(|path| !is_quarantine(path)).map(|path| self.origin(path));
        let look = |origin: Origin| {
            let folder = self.root.join(folders(&origin));
            let mut heading = self.heading(&origin);
            let is_own = self.is_own;
            let location = Vec::from_iter(folders(&origin)).join("/");
            if is_own && location != heading.table.parts().join("/") {
                heading.settings.push(("location", serde_json::Value::from(location).to_string()));
            }
            async move { SourceTable { shape: describe(folder, is_own, &mut heading).await, origin, heading } }
        };
        let looks: Vec<_> = origins.filter(|origin| filters.takes(origin)).map(look).collect();
        let tables = io_runtime::block_on(async {
            Ok(futures::stream::iter(looks).buffered(REQUESTS).collect().await)
        })?;
        Ok(TableListing { tables, is_complete: true, ..TableListing::default() })
    }

    fn source(&self, origin: &Origin, folder: &Path) -> Result<(super::SourceKeys, Option<Diagnostic>)> {
        let path = match self.root.join(folders(origin)) {
            _ if self.is_own => return Ok((Vec::new(), None)),
            Location::Local(path) => written_from(&path, Some(folder).filter(|_| !self.is_absolute))?,
            url => url.to_string(),
        };
        Ok((vec![("path", path), ("format", "delta".to_owned())], None))
    }
}

async fn describe(folder: Location, is_own: bool, heading: &mut Heading) -> Result<Shape> {
    let stored = Snapshot::open(&Storage::real().table_store(&folder)?).await?;
    let stored =
        stored.ok_or_else(|| Error::storage(format!("the _delta_log of {folder} has no version")))?;
    let definition = stored.metadata()?;
    let run_log = RunLog::salvage(Some(&stored)).await?;
    let declared = run_log.state().map(|state| &state.declared);
    let mut shape = shape(&definition, is_own);
    let mode = declared.map_or(WriteMode::Append, |declared| declared.write_mode);
    // An scd2 table has several rows for each key, so as a source it has no key.
    if let Some(declared) = declared.filter(|_| is_own || mode != WriteMode::Scd2) {
        (shape.key, shape.version) = (declared.key.clone(), declared.version.clone());
    }
    heading.settings.push(("write_mode", if is_own { mode } else { WriteMode::Overwrite }.to_string()));
    if is_own {
        heading
            .settings
            .extend((!stored.has_column(BATCH_ID)).then(|| ("enable_control_columns", "false".to_owned())))
    } else {
        heading.settings.extend([("allow_empty", "true".to_owned()), ("merge_schema", "true".to_owned())])
    }
    Ok(shape)
}

fn shape(definition: &TableMetadata, is_own: bool) -> Shape {
    let is_added = |field: &&Field| {
        let name = field.name.as_str();
        name.starts_with(PARTITION_PREFIX)
            || [VALID_FROM, VALID_TO, IS_CURRENT].contains(&name)
            || control_fields().iter().any(|known| known.name == name)
    };
    let column = |field: &Field| ShapeColumn {
        name: field.name.clone(),
        data_type: field.data_type.clone(),
        nullable: field.nullable,
        comment: field
            .metadata
            .get(COMMENT)
            .and_then(|comment| comment.as_str())
            .unwrap_or_default()
            .to_owned(),
        note: (is_own && definition.partition_columns.contains(&field.name)).then(|| {
            "The stored table is partitioned by this column itself, so its first load needs --migrate."
                .to_owned()
        }),
    };
    let partition = |name: &String| {
        let field = definition.field(name)?;
        let is_plain = field.data_type.is_integer()
            || matches!(field.data_type, DataType::String | DataType::Date | DataType::Boolean);
        match (
            name.strip_prefix(PARTITION_PREFIX),
            field.metadata.get(GRAIN).and_then(|grain| grain.as_str()),
        ) {
            (Some(column), Some(grain)) => Some((column.to_owned(), grain.replace("value", "true"))),
            _ => is_plain.then(|| (name.clone(), "true".to_owned())),
        }
    };
    Shape {
        comment: definition.description.clone().unwrap_or_default(),
        columns: definition.fields.iter().filter(|field| !is_added(field)).map(column).collect(),
        partitions: definition.partition_columns.iter().filter_map(partition).collect(),
        ..Shape::default()
    }
}
