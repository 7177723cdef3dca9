//! Turns the rows that other tools wrote into an append table into inputs for a downstream table.
//!
//! Such rows belong to no loaded file. The rows of each data file form one part, which is recognised by its checksum.

use std::collections::HashMap;

use datafusion::prelude::{Expr, ident, lit};
use indexmap::IndexMap;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::TableRef;
use ingestia_sources::split::Checksum;
use ingestia_sql::query;
use ingestia_table::delta::{DataFile, Snapshot};
use ingestia_table::run_log::{LoadedFile, Removal, RunLog};
use ingestia_table::schema::{BATCH_ID, INGESTION_ID};

use super::audit::{Audit, OutsideRows};
use super::parts::own_name;
use super::{input, lazily};
use crate::context::{Arrival, Input};
use crate::table_state::TableState;

const NAME: &str = "other writer ";
const NANOS_IN_MILLI: i64 = 1_000_000;

/// The placeholder modification time of rows whose real time a compaction has lost.
pub(super) const UNDATED: i64 = i64::MIN;

/// An input, and when its rows were written, in milliseconds. None sorts first.
type DatedInput = (Option<i64>, Input);

/// The parts from other tools that a downstream table has loaded or reverted, by part number.
pub(super) struct KnownParts {
    parts: IndexMap<u32, Checksum>,
    /// When each part was written, in milliseconds, if that was known when it was loaded.
    written: HashMap<u32, i64>,
    last_number: u32,
}

pub(super) fn known(table: &TableRef, batches: &[LoadedFile]) -> KnownParts {
    let mut known = KnownParts { parts: IndexMap::new(), written: HashMap::new(), last_number: 0 };
    for loaded_file in batches {
        let Some(number) =
            own_name(table, loaded_file.path()).and_then(|name| name.strip_prefix(NAME)?.parse().ok())
        else {
            continue;
        };
        known.last_number = known.last_number.max(number);
        match loaded_file.checksum.as_deref().and_then(Checksum::parse) {
            _ if loaded_file.gone == Some(Removal::Replaced) => {}
            Some(checksum) if checksum.rows > 0 => {
                known.parts.insert(number, checksum);
                known.written.extend(
                    loaded_file.modified.filter(|&at| at != UNDATED).map(|at| (number, at / NANOS_IN_MILLI)),
                );
            }
            _ => {}
        }
    }
    known
}

pub(super) struct Upstream<'a> {
    pub table: &'a TableRef,
    pub stored: &'a Snapshot,
    pub run_log: &'a RunLog,
    /// None if no other tool has written since the downstream table last read the table.
    pub audit: Option<&'a Audit>,
}

impl Upstream<'_> {
    pub async fn parts(
        &self,
        downstream: &TableState,
        known: &KnownParts,
        config: &ExecConfig,
    ) -> Result<Vec<DatedInput>> {
        let part = |number: u32, checksum: Checksum, files: Vec<DataFile>, filter: Expr| {
            let (stored, own) = (self.stored.clone(), config.clone());
            let rows = lazily(downstream.table.plan(), move || {
                Ok(query::session(&own)?
                    .read_table(stored.provider_of(files.clone())?)?
                    .filter(filter.clone())?)
            });
            let mut input =
                input(format!("{}:{NAME}{number}", self.table), checksum.to_string(), rows, config);
            input.role.is_partial = true;
            input
        };
        // An overwrite reads all these rows every time, so one part is enough.
        if downstream.plan().replaces_table() {
            let total: Checksum = match self.audit {
                Some(audit) => audit.outside.iter().map(|rows| rows.checksum).sum(),
                None => known.parts.values().copied().sum(),
            };
            let live = self
                .run_log
                .loaded_files
                .iter()
                .filter(|loaded_file| loaded_file.has_rows())
                .map(LoadedFile::own_id);
            let files = self.stored.files()?;
            return Ok(Vec::from_iter(
                (total.rows > 0).then(|| (None, part(1, total, files, outside_of(live)))),
            ));
        }
        let rereads = downstream.rebuilding || downstream.plan().replaces_partitions();
        let loaded = |(&number, &checksum)| {
            (known.written.get(&number).copied(), part(number, checksum, Vec::new(), lit(false)))
        };
        let Some(audit) = self.audit else { return Ok(known.parts.iter().map(loaded).collect()) };
        let mut unseen = known.parts.clone();
        let mut files = Vec::new();
        for rows in &audit.outside {
            let number =
                unseen.iter().find(|(_, checksum)| **checksum == rows.checksum).map(|(number, _)| *number);
            files.push((number.inspect(|number| _ = unseen.shift_remove(number)), rows));
        }
        let mut parts = Vec::new();
        if !rereads && take_compacted(&mut files, unseen.values().copied().sum()) {
            parts.extend(unseen.iter().map(loaded));
        }
        let mut numbers = known.last_number + 1..;
        for (number, rows) in files {
            let written = number.map_or_else(|| rows.written(), |number| known.written.get(&number).copied());
            let number = number.or_else(|| numbers.next()).unwrap_or_default();
            let mut input =
                part(number, rows.checksum, vec![rows.file.clone()], outside_of(rows.beside.iter().cloned()));
            input.file.modified =
                Some(written.map_or(UNDATED, |millis| millis.saturating_mul(NANOS_IN_MILLI)));
            if written.is_none() {
                input.role.arrival = Arrival::Unknown;
            }
            parts.push((written, input));
        }
        Ok(parts)
    }
}

/// Detects a compaction of loaded parts. Removes the oldest unknown files from `files` if their checksums add up to
/// `gone`, the checksum of the loaded parts that have disappeared.
fn take_compacted(files: &mut Vec<(Option<u32>, &OutsideRows)>, gone: Checksum) -> bool {
    let unknown = files.iter().enumerate().filter(|(_, (number, _))| number.is_none());
    let mut sums = unknown.scan(Checksum::default(), |sum, (at, (_, rows))| {
        *sum = *sum + rows.checksum;
        Some((at, *sum))
    });
    let Some((last, _)) = sums.find(|(_, sum)| *sum == gone) else { return false };
    let mut positions = 0..;
    files.retain(|(number, _)| positions.next() > Some(last) || number.is_some());
    true
}

/// Builds a predicate for the rows that no run wrote under one of these `_batch_id` values.
fn outside_of(batches: impl Iterator<Item = String>) -> Expr {
    let batches: Vec<_> = batches.map(lit).collect();
    if batches.is_empty() {
        return lit(true);
    }
    ident(BATCH_ID).is_null().or(ident(INGESTION_ID).is_null()).or(ident(BATCH_ID).in_list(batches, true))
}

/// Inserts each part from another tool after the last file that was loaded before the part was written.
pub(super) fn interleave(batches: Vec<DatedInput>, outside: Vec<DatedInput>) -> Vec<Input> {
    let position = |written: Option<i64>| {
        batches.iter().rposition(|(loaded, _)| written.is_some() && *loaded <= written)
    };
    let outside: Vec<_> =
        outside.into_iter().map(|(written, input)| ((position(written), true), input)).collect();
    let mut all: Vec<_> = batches
        .into_iter()
        .zip(0..)
        .map(|((_, input), at)| ((Some(at), false), input))
        .chain(outside)
        .collect();
    all.sort_by_key(|(position, _)| *position);
    all.into_iter().map(|(_, input)| input).collect()
}
