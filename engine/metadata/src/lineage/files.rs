//! Names the dataset of a file source.

use ingestia_common::util;
use ingestia_core::lineage::{Dataset, Id, Kind};
use ingestia_project::paths;
use ingestia_project::project::Table;
use ingestia_sources::files;
use ingestia_storage::location::Location;

/// Returns the dataset, or a lineage note as the error. `source_override` replaces `source.path`, and is relative to
/// the working folder.
pub(super) fn dataset(table: &Table, source_override: Option<&str>) -> Result<Dataset, String> {
    let written = source_override.or(table.plan().source.path.as_deref());
    let location = match (written, source_override) {
        (None, _) => return Err("it has no source until `--source` gives one".to_owned()),
        (Some("-"), _) => return Err("it reads standard input, which has no name".to_owned()),
        (_, Some(source_override)) => {
            files::given(source_override, table.lake().settings()).map(|at| Some(absolute(at)))
        }
        (_, None) => table.source_location(),
    };
    let location = location.map_err(|error| format!("its source is not known: {}", error.first_message()))?;
    let location = location.ok_or("it has no source")?;
    let (namespace, name) = location.dataset();
    let name = folder_of(&name).to_owned();
    let label = label(&location, table);
    Ok(Dataset { id: Id { namespace, name }, kind: Kind::Files, label, fields: Vec::new() })
}

/// Formats a location for display, relative to the project folder if it is inside that folder.
pub fn label(location: &Location, table: &Table) -> String {
    match location {
        Location::Local(path) if path == table.base() => ".".to_owned(),
        Location::Local(path) => util::slashed(path.strip_prefix(table.base()).unwrap_or(path)),
        remote => remote.to_string(),
    }
}

fn absolute(location: Location) -> Location {
    let Location::Local(path) = location else { return location };
    let from_url = url::Url::parse(&path.to_string_lossy()).ok().and_then(|url| url.to_file_path().ok());
    let path = from_url.unwrap_or(path);
    Location::Local(paths::normal(&std::env::current_dir().unwrap_or_default().join(path)))
}

/// Reduces a glob that matches a whole folder, or all its files of one type, to the folder, as the job that wrote the
/// files would name it. Other globs are kept, because `orders_*.csv` and `items_*.csv` are different datasets.
fn folder_of(mut name: &str) -> &str {
    let takes_all = |part: &str| {
        let part = part.split_once('=').map_or(part, |(_, value)| value);
        matches!(part, "*" | "**") || part.starts_with("*.")
    };
    while let Some((folder, _)) =
        name.rsplit_once('/').filter(|(folder, last)| !folder.is_empty() && takes_all(last))
    {
        name = folder;
    }
    name
}

#[cfg(test)]
mod tests {
    use super::folder_of;

    #[test]
    fn a_glob_over_a_whole_folder_is_that_folder() {
        for (glob, name) in [
            ("/in/orders/*.csv", "/in/orders"),
            ("in/orders/**/*.csv.gz", "in/orders"),
            ("/in/orders/year=*/*", "/in/orders"),
            ("/in/orders_*.csv", "/in/orders_*.csv"),
            ("/in/*/orders.csv", "/in/*/orders.csv"),
            ("/in/a.csv", "/in/a.csv"),
        ] {
            assert_eq!(folder_of(glob), name);
        }
    }
}
