//! Finds the Delta tables that exist at or below a location.

use std::path::Path;

use ingestia_common::error::Result;
use ingestia_common::io_runtime;
use ingestia_common::util::slashed;
use ingestia_storage::cloud;
use ingestia_storage::location::Location;
use walkdir::WalkDir;

use super::files;

const LOG: &str = "_delta_log";

/// Lists the tables up to `depth` folders below `root`, as relative paths. The search does not descend into a table.
pub fn tables_below(root: &Location, depth: usize) -> Result<Vec<String>> {
    match root {
        Location::Local(root) => Ok(on_disk(root, depth)),
        Location::Cloud(bucket, key) => {
            let bucket = bucket.clone();
            let root = cloud::path(key)?;
            io_runtime::block_on(async move {
                let mut tables = Vec::new();
                let mut level = vec![root.clone()];
                for _ in 0..=depth {
                    level = bucket.folders(level).await?;
                    let logs = level.iter().filter(|folder| folder.filename() == Some(LOG));
                    let found: Vec<_> = logs.filter_map(|log| log.parent()).collect();
                    level.retain(|folder| !found.iter().any(|table| folder.prefix_matches(table)));
                    tables.extend(
                        found
                            .iter()
                            .map(|table| table.as_ref()[root.as_ref().len()..].trim_matches('/').to_owned()),
                    );
                }
                Ok(tables)
            })
        }
        Location::Web(_) => Ok(Vec::new()),
    }
}

pub(super) fn is_table(folder: &Location) -> Result<bool> {
    Ok(!tables_below(folder, 0)?.is_empty())
}

fn on_disk(root: &Path, depth: usize) -> Vec<String> {
    let mut tables = Vec::new();
    let mut walk = WalkDir::new(root).follow_links(true).max_depth(depth).into_iter();
    while let Some(entry) = walk.next() {
        if let Some(entry) = entry.ok().filter(|entry| files::is_delta_table(entry.path())) {
            tables.extend(entry.path().strip_prefix(root).map(slashed));
            walk.skip_current_dir();
        }
    }
    tables
}
