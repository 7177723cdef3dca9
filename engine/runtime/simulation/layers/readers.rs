//! What a reader should hold, computed afresh from what the table that it reads holds.

use super::account::{Verdict, may_clash};
use super::oracle::{Delivery, Kept, Mode, Order, Row};
use super::setup::{Layer, Reads};

/// What a table offers to its readers.
pub(super) struct Offer {
    pub rows: Vec<Kept>,
    /// Of an append table, in its load order. Rows that wait in a quarantine further up are among theirs.
    pub batches: Vec<Delivery>,
}

/// The batches that an append reader has loaded, in its own load order, which is the one that it passes on.
#[derive(Debug, Clone, Default)]
pub(super) struct Places(Vec<Delivery>);

impl Places {
    fn pass_on(&mut self, mut batches: Vec<Delivery>) -> Vec<Delivery> {
        let is_same = |a: &Delivery, b: &Delivery| (a.file, &a.name) == (b.file, &b.name);
        // Another tool's rows have no name by which they could take their place again.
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

pub(super) fn read(Layer { reads, rules }: &Layer, above: &Offer, places: &mut Places) -> Offer {
    if *reads == Reads::Batches {
        let mut batches = above.batches.clone();
        if rules.upserts() && rules.order == Some(Order::Arrival) {
            batches.sort_by_key(|batch| batch.arrival);
        }
        let with_rows = Vec::from_iter(batches.iter().filter(|batch| batch.accepted().count() > 0).cloned());
        return Offer { rows: rules.table(&with_rows), batches: places.pass_on(batches) };
    }
    let mut rows = Vec::from_iter(above.rows.iter().map(|(row, _)| row.clone()));
    rows.sort_by_key(|row| (row.k, row.n, row.from));
    rows.iter_mut().for_each(|row| row.from = row.n);
    let of_key = |rows: &[Row]| {
        let last = rows[rows.len() - 1].clone();
        match reads {
            Reads::Query => vec![Row { v: rows.iter().map(|row| row.v).max().unwrap(), ..last }],
            _ if rules.upserts() => vec![last],
            _ => rows.to_vec(),
        }
    };
    let rows = rows.chunk_by(|a, b| a.k == b.k).flat_map(of_key).map(|row| (row, None)).collect();
    Offer { rows, batches: Vec::new() }
}

pub(super) fn verdict(Layer { reads, rules }: &Layer, above: &Offer, may_hide_order: bool) -> Verdict {
    let (mut verdict, batches) = (Verdict::default(), &above.batches);
    if *reads == Reads::Batches && rules.upserts() {
        let hides_order = may_hide_order && batches.iter().any(|batch| batch.name.is_empty());
        verdict.may("order_in_doubt", may_clash(batches, rules) || (hides_order && rules.order.is_none()));
        let is_late = !batches.is_sorted_by_key(|batch| batch.day);
        verdict.may("old_snapshot", rules.mode == Mode::Scd2 && rules.has_snapshots && is_late);
    }
    verdict.may("lost_rows", *reads != Reads::Batches && rules.mode == Mode::Scd2);
    verdict
}
