//! The files that an append table is to its readers: its batches, and the rows replayed into each.

use std::collections::{BTreeMap, HashSet};

use datafusion::prelude::{Expr, ident, lit};
use ingestia_core::plan::TableRef;

use super::Opened;
use super::inputs::Loaded;
use crate::layout::{BATCH_ID, INGESTION_ID};
use crate::ledger::{Batch, Ledger};
use crate::merge::LoadOrder;

pub(super) struct Part {
    pub name: String,
    /// It changes whenever the rows may have.
    pub edition: String,
    /// True of the part's rows.
    pub rows: Expr,
    pub belongs_to: Option<String>,
    pub withdrawn: bool,
}

/// The parts of `table`, whose ledger this is, in load order; then those that a repair has taken out.
pub(super) fn of(table: &TableRef, ledger: &Ledger, reader: &Opened) -> Vec<Part> {
    let deliveries = deliveries(ledger);
    let mut parts: Vec<_> = match reader.plan().delete_missing {
        true => snapshots(table, ledger, &deliveries, &Loaded::new(&reader.ledger)),
        false => deliveries.values().flatten().flat_map(|batch| split(table, batch)).collect(),
    };
    let files: HashSet<_> = ledger.batches.iter().map(|batch| format!("{table}:{}", batch.file)).collect();
    let is_of_table = |name: &str| {
        std::iter::successors(Some(name), |name| Some(name.rsplit_once(" (")?.0))
            .any(|file| files.contains(file))
    };
    let mut seen: HashSet<_> = parts.iter().map(|part| part.name.clone()).collect();
    let read_before = reader.ledger.batches.iter().map(|batch| &batch.file);
    parts.extend(read_before.filter(|name| is_of_table(name) && seen.insert(name.to_string())).map(|name| {
        Part {
            name: name.clone(),
            edition: "withdrawn".to_owned(),
            rows: lit(false),
            belongs_to: None,
            withdrawn: true,
        }
    }));
    parts
}

/// The batches with rows, by rank: each file, and then the rows that were replayed into it further up.
type Deliveries<'a> = BTreeMap<usize, Vec<&'a Batch>>;

fn deliveries(ledger: &Ledger) -> Deliveries<'_> {
    let (order, mut deliveries) = (LoadOrder::new(&ledger.batches), Deliveries::new());
    for (at, batch) in ledger.batches.iter().enumerate().filter(|(_, batch)| batch.has_rows()) {
        let rank = order.of_batch(&batch.own_id()).map_or(at, |rank| rank as usize);
        deliveries.entry(rank).or_default().push(batch);
    }
    deliveries
}

fn whole(table: &TableRef, batch: &Batch) -> Part {
    let revision =
        if batch.revision > 1 && !batch.replaces { format!(" ({})", batch.revision) } else { String::new() };
    Part {
        name: format!("{table}:{}{revision}", batch.file),
        edition: format!("{} {}", batch.content_hash, batch.run).trim_end().to_owned(),
        rows: ident(BATCH_ID).eq(lit(batch.own_id())),
        belongs_to: batch.belongs_to.as_ref().map(|file| format!("{table}:{file}")),
        withdrawn: false,
    }
}

/// Each replay's rows are a new file, so that those read before stay as they were.
fn split(table: &TableRef, batch: &Batch) -> Vec<Part> {
    let mut parts = vec![whole(table, batch)];
    for (number, run) in &batch.replays {
        let Part { name, rows, belongs_to, .. } = whole(table, batch);
        parts[0].rows = parts[0].rows.clone().and(ident(INGESTION_ID).not_eq(lit(run)));
        parts.push(Part {
            name: format!("{name} (replay {number})"),
            edition: run.clone(),
            rows: rows.and(ident(INGESTION_ID).eq(lit(run))),
            belongs_to: belongs_to.or(Some(name)),
            withdrawn: false,
        });
    }
    parts
}

/// A snapshot must be read whole, and the last one must be read last. So the last batch changes when
/// rows are replayed into it or a later one is reverted, and an earlier batch changes with neither.
fn snapshots(table: &TableRef, ledger: &Ledger, deliveries: &Deliveries, loaded: &Loaded) -> Vec<Part> {
    let (last, mut parts) = (deliveries.keys().next_back(), Vec::new());
    for (rank, batches) in deliveries {
        let mut part = Part { belongs_to: None, ..whole(table, batches[0]) };
        part.rows = ident(BATCH_ID).in_list(batches.iter().map(|batch| lit(batch.own_id())).collect(), false);
        let read =
            loaded.revisions(&part.name).last().filter(|read| read.content_hash.starts_with(&part.edition));
        if Some(rank) == last {
            let replays = batches.iter().flat_map(|batch| batch.replays.values().cloned());
            let added = batches[1..].iter().map(|batch| batch.own_id());
            let gone = ledger.batches[*rank..].iter().filter(|later| later.gone.is_some()).map(Batch::own_id);
            replays.chain(added).chain(gone).for_each(|id| part.edition += &format!(" {id}"));
        } else if let Some(read) = read {
            part.edition.clone_from(&read.content_hash);
        }
        parts.push(part);
    }
    parts
}
