//! The keys that a batch deleted or left unchanged. No stored row shows that it had them, yet a replay
//! must not overrule it, and a revert must not bring back what it deleted.

use std::collections::HashMap;

use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;

use super::decide::Fate;
use super::incoming::Piece;
use super::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::lake::Place;
use crate::ledger::{self, Digest, digests};

/// A digest, and then 1 for a delete or 0 for an unchanged row.
const ENTRY_BYTES: usize = size_of::<Digest>() + 1;

const PIECES_AT_ONCE: usize = 32;

pub(crate) struct Trace {
    /// Of the key's columns and then the version, if there is one.
    pub row: Digest,
    pub deleted: bool,
}

/// Gives a file for each input that has any trace.
pub(super) async fn leave(
    job: &Job,
    pieces: &[Piece],
    verdicts: &Verdicts,
    for_replay: bool,
) -> Result<Vec<(usize, String)>> {
    let (mut files, mut open) = (Vec::new(), HashMap::new());
    let mut last_turn = vec![0; job.inputs.len()];
    for (turn, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        pieces.iter().flat_map(|piece| &piece.inputs).for_each(|&(input, _)| last_turn[input] = turn);
    }
    for (turn, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        let traced =
            job.work.crew.each(pieces.len(), async |at| entries(job, &pieces[at], verdicts, for_replay))?;
        for (input, entries) in traced.into_iter().flatten() {
            let writer = open.entry(input).or_insert_with(|| {
                let path =
                    Path::from(format!("{}/traces/{}.bin", ledger::FOLDER, uuid::Uuid::new_v4().simple()));
                job.staging.note(&job.place, &path);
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

/// A piece's traces, by input.
fn entries(
    job: &Job,
    piece: &Piece,
    verdicts: &Verdicts,
    for_replay: bool,
) -> Result<HashMap<usize, Vec<u8>>> {
    let version = job.plan.version_column();
    // Without versions, a snapshot overrules all that came before. With them, deletes leave tombstones.
    let is_traced = |fate| match fate {
        Fate::Unchanged => for_replay && (version.is_some() || !job.plan.delete_missing),
        Fate::Deleted => for_replay || version.is_none(),
        _ => false,
    };
    let inputs = piece.inputs.iter().flat_map(|&(input, rows)| std::iter::repeat_n(input, rows));
    let rows = inputs.enumerate().map(|(row, input)| (row, input, verdicts.fate(piece.first + row)));
    let (mut rows, mut entries) =
        (rows.filter(|&(.., fate)| is_traced(fate)).peekable(), HashMap::<_, Vec<_>>::new());
    if rows.peek().is_some() {
        let (batch, columns) =
            (job.work.spool.get(&piece.slot)?, Vec::from_iter(job.key.iter().copied().chain(version)));
        let mut digest = digests(batch.columns(), &columns);
        for (row, input, fate) in rows {
            entries
                .entry(input)
                .or_default()
                .extend(digest(row)?.into_iter().chain([u8::from(fate == Fate::Deleted)]));
        }
    }
    Ok(entries)
}

pub(crate) async fn read(place: &Place, file: &str) -> Result<Vec<Trace>> {
    let path = Path::from(file);
    match ledger::fetch(place, &path).await?.as_chunks::<ENTRY_BYTES>() {
        (entries, []) => {
            Ok(entries.iter().map(|&[row @ .., deleted]| Trace { row, deleted: deleted == 1 }).collect())
        }
        _ => Err(ledger::damaged(place, &path, &"it is cut short")),
    }
}
