//! The key log: the keys of the rows that a run read but did not store.
//!
//! No stored row shows that the run saw these keys. Yet a replay must not overrule such rows, and a revert must not
//! undo what they confirmed. The files are in `_ingestia/traces`.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::WriteMode;
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{self, Digest, RunRecord, digests};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use sha2::{Digest as _, Sha256};

use crate::context::LoadContext;

const EXTENSION: &str = "trace";
/// The size of an entry: a digest, a [`KeyEventKind`], and the source line in 8 little-endian bytes (0 if unknown).
const ENTRY_BYTES: usize = size_of::<Digest>() + 1 + size_of::<i64>();

/// The entries of format version 1 have no source line.
const V1_EXTENSION: &str = "bin";
const V1_ENTRY_BYTES: usize = size_of::<Digest>() + 1;

/// Why a row was not stored. The discriminants are stored in key log files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyEventKind {
    /// The row equalled the stored one. The digest is of its key and version.
    Unchanged = 0,
    /// The row was a delete. The digest is of its key and version.
    Deleted = 1,
    /// A snapshot's row failed a check, so its key was not missing. The digest is of the key.
    Failed = 2,
    /// An increment's row was superseded or skipped. The digest is its [`version_digest`].
    Dropped = 3,
}

/// One entry of the key log.
pub struct KeyEvent {
    pub digest: Digest,
    pub kind: KeyEventKind,
    pub line: Option<i64>,
}

impl KeyEvent {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.digest);
        bytes.push(self.kind as u8);
        bytes.extend(self.line.unwrap_or(0).to_le_bytes());
    }

    fn decode(entry: &[u8]) -> Option<Self> {
        use KeyEventKind::{Deleted, Dropped, Failed, Unchanged};
        let (digest, rest) = entry.split_first_chunk()?;
        let (kind, line) = rest.split_first()?;
        Some(Self {
            digest: *digest,
            kind: *[Unchanged, Deleted, Failed, Dropped].get(usize::from(*kind))?,
            line: line.try_into().ok().map(i64::from_le_bytes).filter(|&line| line != 0),
        })
    }
}

pub(super) fn new_file(load: &LoadContext) -> Path {
    let path =
        Path::from(format!("{}/traces/{}.{EXTENSION}", run_log::FOLDER, uuid::Uuid::new_v4().simple()));
    load.run.staging.register(&load.table.store, &path);
    path
}

/// Logs the digests of rows that an increment dropped before the merge. Returns the file's path, or None if there are
/// no digests.
pub async fn write_dropped(load: &LoadContext, row_digests: &[Digest]) -> Result<Option<String>> {
    if row_digests.is_empty() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    for &digest in row_digests {
        KeyEvent { digest, kind: KeyEventKind::Dropped, line: None }.encode(&mut bytes);
    }
    let path = new_file(load);
    load.table.store.object_store.put(&path, bytes.into()).await?;
    Ok(Some(path.to_string()))
}

/// The key log files of a table's runs. A run is identified by its index in the run records, newest first.
pub struct KeyLog<'a> {
    store: &'a TableStore,
    records: &'a [RunRecord],
    /// For each run: the files that it wrote, each with the `_batch_id` of its input.
    files: Vec<Vec<(String, &'a str)>>,
}

impl<'a> KeyLog<'a> {
    /// `records` is the whole chain. A file belongs to the first run that lists it.
    pub fn new(store: &'a TableStore, records: &'a [RunRecord]) -> Self {
        let mut files = vec![Vec::new(); records.len()];
        let mut seen = HashSet::new();
        for (run, record) in records.iter().enumerate().rev() {
            for batch in &record.state.loaded_files {
                let own = batch.key_logs.iter().filter(|file| seen.insert(*file));
                files[run].extend(own.map(|file| (batch.own_id(), file.as_str())));
            }
        }
        Self { store, records, files }
    }

    pub fn files_of(&self, run: usize) -> impl Iterator<Item = &'a str> {
        self.files[run].iter().map(|(_, file)| *file)
    }

    /// Passes each of a run's key events to `visit`, with its `_batch_id`. Fails unless the events cover all of the
    /// run's unchanged and deleted rows, and were hashed in `epoch`.
    pub async fn read_complete(
        &self,
        run: usize,
        epoch: u32,
        mut visit: impl FnMut(&str, KeyEvent),
    ) -> Result<()> {
        let record = &self.records[run];
        if record.state.declared.digest_epoch != epoch && !self.files[run].is_empty() {
            return Err(incomplete(record, "the key or the delta_column has changed since"));
        }
        let mut count = 0;
        let counted = |batch: &str, event: KeyEvent| {
            count += u64::from(matches!(event.kind, KeyEventKind::Unchanged | KeyEventKind::Deleted));
            visit(batch, event);
        };
        if !self.read(run, counted).await? {
            return Err(incomplete(record, "vacuum has deleted its list of them"));
        }
        if count < expected_count(record) {
            return Err(incomplete(record, "the release that ran it kept no full list of them"));
        }
        Ok(())
    }

    /// Passes a run's key events to `visit`, without checking that they are complete. Returns false if a file is
    /// missing.
    pub async fn read(&self, run: usize, mut visit: impl FnMut(&str, KeyEvent)) -> Result<bool> {
        for (batch, file) in &self.files[run] {
            let path = Path::from(*file);
            let bytes = match self.store.object_store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(false),
                found => found?.bytes().await?,
            };
            let width = if path.extension() == Some(V1_EXTENSION) { V1_ENTRY_BYTES } else { ENTRY_BYTES };
            for entry in bytes.chunks(width) {
                let event = KeyEvent::decode(entry).filter(|_| entry.len() == width);
                visit(batch, event.ok_or_else(|| run_log::damaged(self.store, &path, &"it is cut short"))?);
            }
        }
        Ok(true)
    }
}

/// The number of `Unchanged` and `Deleted` events that a run's key log must have.
fn expected_count(record: &RunRecord) -> u64 {
    let rows = record.summary.rows;
    let declared = &record.state.declared;
    let is_plain_snapshot = declared.deletes_missing() && declared.version.is_none();
    match declared.write_mode {
        WriteMode::Append | WriteMode::Overwrite => 0,
        // An increment's `unchanged` count includes rows that it recognised and never merged.
        _ if is_plain_snapshot || record.is_increment() => rows.deleted,
        _ => rows.unchanged + rows.deleted,
    }
}

fn incomplete(record: &RunRecord, cause: &str) -> Error {
    let run = &record.summary.run_id;
    order_unknown(format!("the keys that run {run} deleted or left unchanged are not known: {cause}"))
}

/// The error for a run that would have to guess which of two rows of a key came later.
pub(super) fn order_unknown(message: String) -> Error {
    let help = "run `apply --rebuild`, which loads the source again in its order; to undo a run, first take \
                its files out of the source, and add `--migrate`";
    Error::usage(Diagnostic::error(Code::OrderUnknown, message).with_help(help))
}

/// Hashes a row's key and version. It starts from the key's digest, because a tombstone stores only that digest.
pub fn version_digest(key: &Digest, versions: &ArrayRef, row: usize) -> Result<Digest> {
    Ok(shortened(&[*key, digests(std::slice::from_ref(versions), &[0])(row)?].concat()))
}

pub(super) fn shortened(bytes: &[u8]) -> Digest {
    let hash = Sha256::digest(bytes);
    std::array::from_fn(|at| hash[at])
}
