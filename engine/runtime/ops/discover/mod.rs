//! `discover`: writes a dictionary for each table of a database or a lake, and keeps it up to date without losing
//! manual edits.
//!
//! A [`Service`] (`database` or `lake`) lists the tables as a [`TableListing`]. [`Folder`] compares them with the existing
//! dictionaries (`files`) and with the state of the last run (`state`), and drafts or patches each dictionary.

mod database;
mod files;
mod filters;
mod folder;
mod lake;
mod state;

use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::discover::{Heading, Shape};
use ingestia_core::paths::is_name;
use ingestia_core::url::{Engine, UrlParts};
use ingestia_project::connection::Url;
use ingestia_project::project::{Lake, LoadOptions};
use serde::{Deserialize, Serialize};

use self::filters::Filters;
pub use self::filters::Patterns;
use self::folder::Folder;
use crate::options::Options;

/// What [`discover`] looks at. Start from `DiscoverOptions::default()` and set the fields that you need.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DiscoverOptions {
    /// For the databases of a server, or the catalogs of a lake.
    pub databases: Patterns,
    /// For schemas.
    pub schemas: Patterns,
    /// For tables and views.
    pub tables: Patterns,
    /// For columns.
    pub columns: Patterns,
    /// The lake and the profile that the dictionaries will be used with.
    pub load: LoadOptions,
}

/// What [`discover`] found and did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Discovery {
    /// The tables, sorted by their names in the database.
    pub tables: Vec<Discovered>,
    /// Why tables or databases failed, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// The kind of the first error, if any table or database failed.
    pub error: Option<ErrorKind>,
}

/// One table or view.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Discovered {
    /// Its name in the lake, as `catalog.schema.name`. None if it failed before it had one.
    pub table: Option<String>,
    /// Its name in the database.
    pub source: String,
    /// Its dictionary.
    pub file: Option<PathBuf>,
    /// What happened to the dictionary, or would happen in a dry run.
    pub status: Drift,
    /// A description of each change to the dictionary.
    pub changes: Vec<String>,
    /// The changes in the database that a manual edit overrides.
    pub kept: Vec<String>,
}

/// How a dictionary compared with its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Drift {
    /// The table had no dictionary.
    Created,
    /// The table has changed.
    Patched,
    /// The table is no longer there, and its dictionary now says so.
    Gone,
    /// Nothing has changed.
    Unchanged,
    /// The table could not be read, or its dictionary could not be written.
    Failed,
}

/// The qualified name of a table in its service. A level that the service lacks is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Origin {
    /// The kind of service. The host is left out, so a copy of a database counts as the same database.
    service: String,
    database: String,
    schema: String,
    table: String,
}

/// The tables that were found in a service.
#[derive(Default)]
struct TableListing {
    tables: Vec<SourceTable>,
    /// The databases whose tables were listed completely.
    listed: Vec<String>,
    /// Whether all databases were listed, so that a database which is not in `listed` no longer exists.
    is_complete: bool,
    failures: Vec<Error>,
}

/// A table in a service, with its schema or the error from reading it.
struct SourceTable {
    origin: Origin,
    shape: Result<Shape>,
    /// The heading of a new draft. Its source is filled in once its folder is known.
    heading: Heading,
}

/// A system that has tables: a database server or a lake.
trait Service {
    fn name(&self) -> &'static str;

    fn survey(&self, filters: &Filters, options: &Options) -> Result<TableListing>;

    /// Returns the keys of `source` for a dictionary in `folder`, and a warning if they need further setup.
    fn source(&self, origin: &Origin, folder: &Path) -> Result<(SourceKeys, Option<Diagnostic>)>;
}

/// Drafts or patches, in the folder `out`, a dictionary for each table of a database or of a lake.
///
/// `url` is a database's URL, the name of one of the project's connections, or a lake's folder or URL. With
/// [`Options::dry_run`] nothing is written. This function blocks the calling thread.
///
/// # Errors
///
/// Fails if a pattern or `url` is invalid, if the source cannot be listed, or if `out` or its state file cannot be
/// used. A table that fails does not stop the others, and is reported in [`Discovery::diagnostics`].
pub fn discover(url: &str, out: &Path, discover: &DiscoverOptions, options: &Options) -> Result<Discovery> {
    let filters = Filters::new(discover)?;
    let absolute = std::path::absolute(out).map_err(Error::storage)?;
    let lake =
        Lake::open(absolute.ancestors().find(|folder| folder.is_dir()).unwrap_or(&absolute), &discover.load)?;
    let settings = lake.settings();
    let working = std::env::current_dir().map_err(Error::storage)?;
    let is_connection = is_name(url) && settings.connections().any(|(name, _)| name == url);
    let read = ingestia_core::paths::expand(url, |name| std::env::var(name).ok())?;
    let service: Box<dyn Service> = if is_connection
        || UrlParts::of(&read).is_some_and(|url| Engine::of(url.scheme).is_some())
    {
        let portable = (is_connection || url.starts_with("${")).then(|| url.to_owned());
        Box::new(database::Server::new(Url::find(url, &working, settings)?, portable)?)
    } else {
        Box::new(lake::LakeTables::new(settings.locate(url, &working)?, &lake, Path::new(url).is_absolute()))
    };
    let folder = Folder::open(out)?;
    let survey = service.survey(&filters, options)?;
    folder.update(service.as_ref(), survey, &filters, options)
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = vec![self.database.as_str(), &self.schema, &self.table];
        parts.retain(|part| !part.is_empty());
        f.write_str(&parts.join("."))
    }
}

/// Converts a name from the database into a valid folder name for the lake.
fn folder_name(name: &str) -> String {
    use ingestia_core::check::names::{folder_problem, tidy};
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if is_plain && folder_problem(name).is_none() { name.to_owned() } else { tidy(name) }
}

/// Keys of `source`, each with its text.
type SourceKeys = Vec<(&'static str, String)>;
