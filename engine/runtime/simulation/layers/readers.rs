//! The expected content of a downstream table, computed from scratch from the content of its upstream table.

use super::account::{ExpectedRefusals, may_clash};
use super::oracle::{Delivery, Mode, Order, Row, TableRow};
use super::setup::{Layer, SourceKind};

/// What a table exposes to its downstream tables.
pub(super) struct TableOutput {
    pub rows: Vec<TableRow>,
    /// The loaded files of an append table, in its load order. They include rows that are quarantined further upstream.
    pub batches: Vec<Delivery>,
}

/// The files that a downstream append table has loaded, in its own load order, which is the order that it passes on.
#[derive(Debug, Clone, Default)]
pub(super) struct LoadOrder(Vec<Delivery>);

impl LoadOrder {
    fn pass_on(&mut self, mut batches: Vec<Delivery>) -> Vec<Delivery> {
        let is_same = |a: &Delivery, b: &Delivery| (a.file, &a.name) == (b.file, &b.name);
        // An external writer's rows have no name by which they could regain their position.
        self.0.retain(|known| !known.name.is_empty() || batches.iter().any(|batch| is_same(known, batch)));
        for batch in &mut batches {
            let last = self.0.iter().rposition(|known| is_same(known, batch));
            batch.arrival = last.filter(|&at| self.0[at].edition == batch.edition).unwrap_or_else(|| {
                self.0.push(batch.clone());
                self.0.len() - 1
            });
        }
        batches.sort_by_key(|batch| self.0.iter().position(|known| is_same(known, batch)));
        batches
    }
}

pub(super) fn read(
    Layer { reads, rules }: &Layer,
    upstream: &TableOutput,
    load_order: &mut LoadOrder,
) -> TableOutput {
    if *reads == SourceKind::Batches {
        let mut batches = upstream.batches.clone();
        if rules.upserts() && rules.order == Some(Order::Arrival) {
            batches.sort_by_key(|batch| batch.arrival);
        }
        let with_rows = Vec::from_iter(batches.iter().filter(|batch| batch.accepted().count() > 0).cloned());
        return TableOutput { rows: rules.table(&with_rows), batches: load_order.pass_on(batches) };
    }
    let mut rows = Vec::from_iter(upstream.rows.iter().map(|(row, _)| row.clone()));
    rows.sort_by_key(|row| (row.k, row.n, row.from));
    rows.iter_mut().for_each(|row| row.from = row.n);
    let of_key = |rows: &[Row]| {
        let last = rows[rows.len() - 1].clone();
        match reads {
            SourceKind::Query => vec![Row { v: rows.iter().map(|row| row.v).max().unwrap(), ..last }],
            _ if rules.upserts() => vec![last],
            _ => rows.to_vec(),
        }
    };
    let rows = rows.chunk_by(|a, b| a.k == b.k).flat_map(of_key).map(|row| (row, None)).collect();
    TableOutput { rows, batches: Vec::new() }
}

pub(super) fn refusals(
    Layer { reads, rules }: &Layer,
    upstream: &TableOutput,
    may_hide_order: bool,
) -> ExpectedRefusals {
    let mut refusals = ExpectedRefusals::default();
    let batches = &upstream.batches;
    if *reads == SourceKind::Batches && rules.upserts() {
        let hides_order = may_hide_order && batches.iter().any(|batch| batch.name.is_empty());
        refusals.may("order_in_doubt", may_clash(batches, rules) || (hides_order && rules.order.is_none()));
        let is_late = !batches.is_sorted_by_key(|batch| batch.day);
        refusals.may("old_snapshot", rules.mode == Mode::Scd2 && rules.has_snapshots && is_late);
    }
    refusals.may("lost_rows", *reads != SourceKind::Batches && rules.mode == Mode::Scd2);
    refusals
}
