//! The values that were erased from a table, and the detection of incoming rows that contain them.
//!
//! Each [`Matcher`] stores keyed hashes of the values in `_ingestia/erased`. They are separate from the run records, so
//! that they survive a revert, a rebuild and a damaged run log.

mod fields;
mod matcher;

use arrow::buffer::BooleanBuffer;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Plan;
use ingestia_core::words::listed;
use ingestia_sources::scan::Chunk;
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{self, ERASED, ERASING, FOLDER, Renames};
use object_store::path::Path;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::fields::Fields;
pub use self::matcher::{BoundMatcher, Hash, HashKey, Matcher, is_distinctive};
use crate::table_state::TableState;

/// A table's erased values, bound to the columns of the current dictionary.
#[derive(Default)]
pub struct ErasedValues {
    matchers: Vec<BoundMatcher>,
    /// In a load, the table's key. A delete stores nothing else, so it is skipped only for an erased key: if it were
    /// skipped for another value, somebody else's deleted row would return.
    key: Option<Vec<usize>>,
}

impl ErasedValues {
    /// Loads the erased values. Fails if the dictionary lacks a column that identifies the erased rows.
    pub async fn of(table_state: &TableState) -> Result<Self> {
        let plan = table_state.plan();
        let mut bound = Vec::new();
        for (path, matcher) in read_all::<Matcher>(&table_state.store, ERASED).await? {
            let found = match matcher.bind(plan, &Renames::default()) {
                None => matcher.bind(plan, &table_state.renames().await?),
                found => found,
            };
            bound.push(found.ok_or_else(|| column_gone(plan, &table_state.store, &path, &matcher))?);
        }
        Ok(Self { matchers: bound, key: Some(plan.key().to_vec()) })
    }

    pub fn new(matchers: Vec<BoundMatcher>) -> Self {
        Self { matchers, key: None }
    }

    pub fn is_empty(&self) -> bool {
        self.matchers.is_empty()
    }

    /// Returns the rows that hold an erased value. `failed` lists the rows that failed any check, and `invalid`
    /// yields each invalid row, and whether it is malformed.
    pub fn rows_in(
        &self,
        chunk: &Chunk,
        failed: &[usize],
        invalid: impl Iterator<Item = (usize, bool)>,
    ) -> Result<BooleanBuffer> {
        let mut found = BooleanBuffer::new_unset(chunk.len());
        for matcher in &self.matchers {
            let mut rows = matcher.rows_in(&chunk.columns)?;
            if let Some((deletes, key)) = chunk.deletes.as_ref().zip(self.key.as_ref())
                && !matcher.columns.iter().all(|column| key.contains(column))
            {
                let mut applies = Vec::from_iter(deletes);
                failed.iter().for_each(|&row| applies[row] = false);
                rows &= &!&BooleanBuffer::from(applies);
            }
            found |= &rows;
        }
        let mut by_text: Option<Vec<bool>> = None;
        for (row, is_malformed) in invalid.filter(|(row, _)| !found.value(*row)) {
            if self.matchers.iter().any(|matcher| matcher.lacks_value(&chunk.columns, row)) {
                let fields = Fields::of(&chunk.original.json(row), is_malformed);
                if self.matchers.iter().any(|matcher| matcher.is_in(&fields)) {
                    by_text.get_or_insert_with(|| found.iter().collect())[row] = true;
                }
            }
        }
        Ok(by_text.map_or(found, BooleanBuffer::from))
    }
}

fn column_gone(plan: &Plan, store: &TableStore, path: &Path, matcher: &Matcher) -> Error {
    let message = format!(
        "rows were erased from {} by {}, and without that the dictionary cannot keep them out",
        plan.table,
        listed(&matcher.columns)
    );
    let help = "keep the column; or take those rows out of the source for good, and delete this file";
    let diagnostic = Diagnostic::error(Code::ErasedColumn, message)
        .in_file(store.folder.join([path.as_ref()]).to_string());
    Error::usage(diagnostic.with_help(help))
}

/// Replaces `error` if an erasure is incomplete. Loaded files look changed while an erasure has reached the upstream
/// table but not yet this one.
pub async fn explain(error: Error, store: &TableStore) -> Error {
    if run_log::list_folder(store, ERASING).await.unwrap_or_default().is_empty() {
        return error;
    }
    let diagnostic = Diagnostic::error(Code::EraseIncomplete, "an erasure has yet to reach this table");
    Error::new(error.kind(), vec![diagnostic.with_help("run that `erase` again until it completes")])
}

/// Returns the hash key of the table's erased values. With one key, all values of a column share one file.
pub async fn key_of(store: &TableStore) -> Result<Option<HashKey>> {
    Ok(read_all::<Matcher>(store, ERASED).await?.pop().map(|(_, matcher)| matcher.key))
}

/// Whether all of these values have been erased from the table before.
pub async fn is_remembered(store: &TableStore, new: &Matcher) -> Result<bool> {
    Ok(covers(&files_like(store, new).await?, new))
}

async fn files_like(store: &TableStore, new: &Matcher) -> Result<Vec<(Path, Matcher)>> {
    let mut alike = read_all::<Matcher>(store, ERASED).await?;
    alike.retain(|(_, known)| (known.key, &known.columns) == (new.key, &new.columns));
    Ok(alike)
}

fn covers(alike: &[(Path, Matcher)], new: &Matcher) -> bool {
    new.hashes.iter().all(|hash| alike.iter().any(|(_, known)| known.hashes.contains(hash)))
}

/// Adds erased values. The new file is written before the files that it replaces are deleted, so a reader misses no
/// value.
pub async fn remember(store: &TableStore, new: &Matcher) -> Result<()> {
    let alike = files_like(store, new).await?;
    if covers(&alike, new) {
        return Ok(());
    }
    let mut all = new.clone();
    all.hashes.extend(alike.iter().flat_map(|(_, known)| &known.hashes));
    write_new(store, ERASED, &all).await?;
    for (path, _) in &alike {
        store.delete(path).await?;
    }
    Ok(())
}

/// Reads every file in one folder of `_ingestia`. Lists the folder again if a writer has replaced a file meanwhile.
pub async fn read_all<T: DeserializeOwned>(store: &TableStore, folder: &str) -> Result<Vec<(Path, T)>> {
    'listing: loop {
        let mut all = Vec::new();
        for path in run_log::list_folder(store, folder).await? {
            let Some(content) = run_log::read_listed(store, &path).await? else { continue 'listing };
            all.push((path, content?));
        }
        return Ok(all);
    }
}

pub async fn write_new(store: &TableStore, folder: &str, content: &impl Serialize) -> Result<()> {
    let path = Path::from(format!("{FOLDER}/{folder}/{}.json", uuid::Uuid::now_v7().simple()));
    run_log::write(store, &path, content).await
}
