//! The rows that a run read without storing them. No stored row shows that the run had their keys, yet a
//! replay must not overrule them, and a revert must not undo what they confirmed.

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::WriteMode;
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;

use super::decide::Fate;
use super::incoming::Piece;
use super::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::increment::mark;
use crate::job::Job;
use crate::lake::Place;
use crate::layout::SOURCE_LINE;
use crate::ledger::{self, Digest, Record, digests};

const EXTENSION: &str = "trace";
/// A digest, a [`TraceKind`], and the source line in 8 little-endian bytes, which is 0 if unknown.
const ENTRY_BYTES: usize = size_of::<Digest>() + 1 + size_of::<i64>();

/// The files of format 1 have no lines.
const V1_EXTENSION: &str = "bin";
const V1_ENTRY_BYTES: usize = size_of::<Digest>() + 1;

const PIECES_AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TraceKind {
    /// The row equalled the stored one. The digest is of its key and version.
    Unchanged = 0,
    /// The row was a delete. The digest is of its key and version.
    Deleted = 1,
    /// The row of a snapshot failed a check, so its key was not missing. The digest is of the key.
    Failed = 2,
    /// The row of an increment was superseded or skipped. The digest is its [`mark`].
    Dropped = 3,
}

pub(crate) struct Trace {
    pub digest: Digest,
    pub kind: TraceKind,
    pub line: Option<i64>,
}

impl Trace {
    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.digest);
        bytes.push(self.kind as u8);
        bytes.extend(self.line.unwrap_or(0).to_le_bytes());
    }

    fn decode(entry: &[u8]) -> Option<Self> {
        use TraceKind::{Deleted, Dropped, Failed, Unchanged};
        let (digest, rest) = entry.split_first_chunk()?;
        let (kind, line) = rest.split_first()?;
        Some(Self {
            digest: *digest,
            kind: *[Unchanged, Deleted, Failed, Dropped].get(usize::from(*kind))?,
            line: line.try_into().ok().map(i64::from_le_bytes).filter(|&line| line != 0),
        })
    }
}

fn new_file(job: &Job) -> Path {
    let path = Path::from(format!("{}/traces/{}.{EXTENSION}", ledger::FOLDER, uuid::Uuid::new_v4().simple()));
    job.staging.note(&job.place, &path);
    path
}

/// Stores the traces of a merge. Gives a file for each input that has any.
pub(super) async fn leave(job: &Job, pieces: &[Piece], verdicts: &Verdicts) -> Result<Vec<(usize, String)>> {
    let (mut files, mut open) = (Vec::new(), HashMap::new());
    let mut last_turn = vec![0; job.inputs.len()];
    for (turn, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        pieces.iter().flat_map(|piece| &piece.inputs).for_each(|&(input, _)| last_turn[input] = turn);
    }
    for (turn, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        let traced = job.work.crew.each(pieces.len(), async |at| entries(job, &pieces[at], verdicts))?;
        for (input, entries) in traced.into_iter().flatten() {
            let writer = open.entry(input).or_insert_with(|| {
                let path = new_file(job);
                files.push((input, path.to_string()));
                BufWriter::new(job.place.store.clone(), path)
            });
            writer.put(entries.into()).await?;
        }
        for (_, mut writer) in open.extract_if(|&input, _| last_turn[input] == turn).collect::<Vec<_>>() {
            writer.shutdown().await.map_err(Error::storage)?;
        }
    }
    Ok(files)
}

/// Stores the marks of rows that an increment dropped before any merge. Gives their file, if there are any.
pub(crate) async fn leave_dropped(job: &Job, marks: &[Digest]) -> Result<Option<String>> {
    if marks.is_empty() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    for &digest in marks {
        Trace { digest, kind: TraceKind::Dropped, line: None }.encode(&mut bytes);
    }
    let path = new_file(job);
    job.place.store.put(&path, bytes.into()).await?;
    Ok(Some(path.to_string()))
}

/// A piece's traces, by input.
fn entries(job: &Job, piece: &Piece, verdicts: &Verdicts) -> Result<HashMap<usize, Vec<u8>>> {
    let version = job.plan.version_column();
    let kind_of = |fate| match fate {
        // Without versions, a snapshot overrules all that came before, whatever it lists.
        Fate::Unchanged if version.is_some() || !job.plan.delete_missing => Some(TraceKind::Unchanged),
        Fate::Deleted => Some(TraceKind::Deleted),
        Fate::None if job.reads_snapshots() => Some(TraceKind::Failed),
        Fate::Superseded if job.increment.is_some() => Some(TraceKind::Dropped),
        _ => None,
    };
    let inputs = piece.inputs.iter().flat_map(|&(input, rows)| std::iter::repeat_n(input, rows));
    let traced = |(row, input)| Some((row, input, kind_of(verdicts.fate(piece.first + row))?));
    let mut rows = inputs.enumerate().filter_map(traced).peekable();
    let mut entries = HashMap::<_, Vec<_>>::new();
    if rows.peek().is_none() {
        return Ok(entries);
    }
    let batch = job.work.spool.get(&piece.slot)?;
    let columns = batch.columns();
    let lines = job.layout.position(SOURCE_LINE).map(|at| columns[at].as_primitive::<Int64Type>());
    let versioned = Vec::from_iter(job.key.iter().copied().chain(version));
    let (mut of_key, mut of_row) = (digests(columns, &job.key), digests(columns, &versioned));
    for (row, input, kind) in rows {
        let digest = match (kind, version) {
            (TraceKind::Failed, _) if job.key.iter().any(|&at| columns[at].is_null(row)) => continue,
            (TraceKind::Failed, _) => of_key(row)?,
            (TraceKind::Dropped, Some(version)) => mark(&of_key(row)?, &columns[version], row)?,
            _ => of_row(row)?,
        };
        let line = lines.map(|lines| lines.value(row));
        Trace { digest, kind, line }.encode(entries.entry(input).or_default());
    }
    Ok(entries)
}

/// The trace files of a table's runs. A run is known by its place among the records, newest first.
pub(crate) struct TraceIndex<'a> {
    place: &'a Place,
    records: &'a [Record],
    /// For each run: the files that it wrote, each with the id of its batch.
    files: Vec<Vec<(String, &'a str)>>,
}

impl<'a> TraceIndex<'a> {
    /// `records` is the whole chain. A file belongs to the first run that lists it.
    pub fn new(place: &'a Place, records: &'a [Record]) -> Self {
        let mut files = vec![Vec::new(); records.len()];
        let mut seen = HashSet::new();
        for (run, record) in records.iter().enumerate().rev() {
            for batch in &record.state.batches {
                let own = batch.traces.iter().filter(|file| seen.insert(*file));
                files[run].extend(own.map(|file| (batch.own_id(), file.as_str())));
            }
        }
        Self { place, records, files }
    }

    pub fn files_of(&self, run: usize) -> impl Iterator<Item = &'a str> {
        self.files[run].iter().map(|(_, file)| *file)
    }

    /// Gives each of a run's traces to `visit`, with the id of its batch. Fails unless they cover all
    /// its unchanged and deleted rows, and were hashed in `epoch`.
    pub async fn read_complete(
        &self,
        run: usize,
        epoch: u32,
        mut visit: impl FnMut(&str, Trace),
    ) -> Result<()> {
        let record = &self.records[run];
        if record.state.declared.digest_epoch != epoch && !self.files[run].is_empty() {
            return Err(incomplete(record, "the key or the delta_column has changed since"));
        }
        let mut count = 0;
        let counted = |batch: &str, trace: Trace| {
            count += u64::from(matches!(trace.kind, TraceKind::Unchanged | TraceKind::Deleted));
            visit(batch, trace);
        };
        if !self.read(run, counted).await? {
            return Err(incomplete(record, "vacuum has deleted its list of them"));
        }
        if count < expected_count(record) {
            return Err(incomplete(record, "the release that ran it kept no full list of them"));
        }
        Ok(())
    }

    /// Gives whatever traces a run has to `visit`. False if some file is gone.
    pub async fn read(&self, run: usize, mut visit: impl FnMut(&str, Trace)) -> Result<bool> {
        for (batch, file) in &self.files[run] {
            let path = Path::from(*file);
            let bytes = match self.place.store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(false),
                found => found?.bytes().await?,
            };
            let width = if path.extension() == Some(V1_EXTENSION) { V1_ENTRY_BYTES } else { ENTRY_BYTES };
            for entry in bytes.chunks(width) {
                let trace = Trace::decode(entry).filter(|_| entry.len() == width);
                visit(batch, trace.ok_or_else(|| ledger::damaged(self.place, &path, &"it is cut short"))?);
            }
        }
        Ok(true)
    }
}

/// How many traces of unchanged and deleted rows a run must have.
fn expected_count(record: &Record) -> u64 {
    let (rows, declared) = (record.told.rows, &record.state.declared);
    let is_plain_snapshot = declared.deletes_missing() && declared.version.is_none();
    match declared.write_mode {
        WriteMode::Append | WriteMode::Overwrite => 0,
        // An increment also counts as unchanged the rows that it recognised, and never merged.
        _ if is_plain_snapshot || record.is_increment() => rows.deleted,
        _ => rows.unchanged + rows.deleted,
    }
}

fn incomplete(record: &Record, cause: &str) -> Error {
    let run = &record.told.run_id;
    order_unknown(format!("the keys that run {run} deleted or left unchanged are not known: {cause}"))
}

/// The refusal of a run that would have to guess which of two rows of a key came later.
pub(super) fn order_unknown(message: String) -> Error {
    let help = "run `apply --rebuild`, which loads the source again in its order; to undo a run, first take \
                its files out of the source, and add `--migrate`";
    Error::usage(Diagnostic::error("order_unknown", message).with_help(help))
}
