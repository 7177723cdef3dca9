//! Writes a merge's key log.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use ingestia_common::error::{Error, Result};
use ingestia_table::run_log::digests;
use ingestia_table::schema::SOURCE_LINE;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::actions::MergeActions;
use super::decide::RowAction;
use super::incoming::Piece;
use super::state::MergeState;
use crate::context::LoadContext;
use crate::key_log::{KeyEvent, KeyEventKind, new_file, version_digest};

const PIECES_AT_ONCE: usize = 32;

/// Writes the key events of a merge. Returns one file for each input that has any.
pub(super) async fn write(
    load: &LoadContext,
    state: &MergeState,
    pieces: &[Piece],
    actions: &MergeActions,
) -> Result<Vec<(usize, String)>> {
    let mut files = Vec::new();
    let mut open = HashMap::new();
    let mut last_round = vec![0; load.inputs.len()];
    for (round, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        pieces.iter().flat_map(|piece| &piece.inputs).for_each(|&(input, _)| last_round[input] = round);
    }
    for (round, pieces) in pieces.chunks(PIECES_AT_ONCE).enumerate() {
        let logged = load
            .run
            .resources
            .workers
            .each(pieces.len(), async |at| entries(load, state, &pieces[at], actions))?;
        for (input, entries) in logged.into_iter().flatten() {
            let writer = open.entry(input).or_insert_with(|| {
                let path = new_file(load);
                files.push((input, path.to_string()));
                BufWriter::new(load.table.store.object_store.clone(), path)
            });
            writer.put(entries.into()).await?;
        }
        for (_, mut writer) in open.extract_if(|&input, _| last_round[input] == round).collect::<Vec<_>>() {
            writer.shutdown().await.map_err(Error::storage)?;
        }
    }
    Ok(files)
}

/// Encodes a piece's key events, by input index.
fn entries(
    load: &LoadContext,
    state: &MergeState,
    piece: &Piece,
    actions: &MergeActions,
) -> Result<HashMap<usize, Vec<u8>>> {
    let version = load.table.plan.version_column();
    let kind_of = |outcome| match outcome {
        // Without versions, a snapshot overrules all earlier rows, whichever keys it lists.
        RowAction::Unchanged if version.is_some() || !load.table.plan.delete_missing => {
            Some(KeyEventKind::Unchanged)
        }
        RowAction::Deleted => Some(KeyEventKind::Deleted),
        RowAction::None if load.reads_snapshots() => Some(KeyEventKind::Failed),
        RowAction::Superseded if state.increment.is_some() => Some(KeyEventKind::Dropped),
        _ => None,
    };
    let inputs = piece.inputs.iter().flat_map(|&(input, rows)| std::iter::repeat_n(input, rows));
    let logged = |(row, input)| Some((row, input, kind_of(actions.outcome(piece.first + row))?));
    let mut rows = inputs.enumerate().filter_map(logged).peekable();
    let mut entries = HashMap::<_, Vec<_>>::new();
    if rows.peek().is_none() {
        return Ok(entries);
    }
    let batch = load.run.resources.spill_buffer.get(&piece.slot)?;
    let columns = batch.columns();
    let lines = load.table.layout.position(SOURCE_LINE).map(|at| columns[at].as_primitive::<Int64Type>());
    let versioned = Vec::from_iter(load.table.key.iter().copied().chain(version));
    let mut of_key = digests(columns, &load.table.key);
    let mut of_row = digests(columns, &versioned);
    for (row, input, kind) in rows {
        let digest = match (kind, version) {
            (KeyEventKind::Failed, _) if load.table.key.iter().any(|&at| columns[at].is_null(row)) => {
                continue;
            }
            (KeyEventKind::Failed, _) => of_key(row)?,
            (KeyEventKind::Dropped, Some(version)) => version_digest(&of_key(row)?, &columns[version], row)?,
            _ => of_row(row)?,
        };
        let line = lines.map(|lines| lines.value(row));
        KeyEvent { digest, kind, line }.encode(entries.entry(input).or_default());
    }
    Ok(entries)
}
