//! How a revert tells rows apart, and which of them stand or fall together.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use indexmap::IndexMap;
use ingestia_core::plan::{MASK, WriteMode};
use xxhash_rust::xxh3::xxh3_128;

use crate::convert;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::keys::{Keys, row_hashes};
use crate::lake::{DataFile, StoredRows};
use crate::layout::{BATCH_ID, INGESTION_ID};
use crate::ledger::{Ledger, Record};

/// What a run replaces as one, and so what a revert restores or leaves as one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grain {
    File,
    Table,
    Partition,
    Key,
}

/// The hash of a key or a partition.
pub(super) type Unit = u128;

/// The hash of a whole row, where rows change one by one. Elsewhere all the rows of one run, batch and
/// partition share one, so that memory does not grow with their number.
pub(super) type Print = u128;

pub(super) type Label = IndexMap<String, Option<String>>;

/// Where some rows came from. Another tool's rows have neither a run nor a batch.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub unit: Unit,
    /// Its place in the chain.
    pub run: Option<u32>,
    /// Its place in the ledger.
    pub batch: Option<u32>,
}

pub(super) struct Lens<'a> {
    pub job: &'a Job,
    pub grain: Grain,
    pub run_column: usize,
    batch_column: usize,
    runs: HashMap<&'a str, u32>,
    batches: IndexMap<String, u32>,
}

impl<'a> Lens<'a> {
    pub fn new(job: &'a Job, records: &'a [Record], ledger: &Ledger) -> Result<Self> {
        let position =
            |name| job.layout.position(name).ok_or_else(|| Error::internal("a control column is missing"));
        Ok(Self {
            grain: match job.plan.write_mode {
                WriteMode::Append => Grain::File,
                WriteMode::Overwrite if job.plan.replaces_table() => Grain::Table,
                WriteMode::Overwrite => Grain::Partition,
                WriteMode::Merge | WriteMode::Scd2 => Grain::Key,
            },
            run_column: position(INGESTION_ID)?,
            batch_column: position(BATCH_ID)?,
            runs: records.iter().map(|record| record.told.run_id.as_str()).zip(0..).collect(),
            batches: ledger.batches.iter().map(|batch| batch.own_id()).zip(0..).collect(),
            job,
        })
    }

    pub fn batch_id(&self, source: &Source) -> Option<&String> {
        self.batches.get_index(source.batch? as usize).map(|(id, _)| id)
    }

    /// The columns that [`Self::sources`] reads.
    pub fn source_columns(&self) -> Vec<usize> {
        let key = self.job.key.iter().copied().filter(|_| self.grain == Grain::Key);
        key.chain([self.run_column, self.batch_column]).collect()
    }

    /// The columns that [`Self::prints`] reads, which include those.
    pub fn print_columns(&self) -> Vec<usize> {
        if self.grain == Grain::Key {
            (0..self.job.layout.fields.len()).collect()
        } else {
            self.source_columns()
        }
    }

    pub fn prints(&self, file: &DataFile, rows: &StoredRows) -> Result<Vec<Print>> {
        let columns: Vec<_> = self.print_columns().into_iter().map(|at| rows.columns[at].clone()).collect();
        let partition = self.partition(file);
        Ok(row_hashes(&columns)?.into_iter().map(|hash| hash ^ partition).collect())
    }

    pub fn sources(&self, file: &DataFile, rows: &StoredRows) -> Result<Vec<Source>> {
        let units =
            if self.grain == Grain::Key { self.keys(rows)? } else { vec![self.partition(file); rows.len] };
        let text = |column: usize, row: usize| {
            let values = rows.columns[column].as_string_view();
            values.is_valid(row).then(|| values.value(row))
        };
        let source = |(row, unit)| Source {
            unit,
            run: text(self.run_column, row).and_then(|id| self.runs.get(id)).copied(),
            batch: text(self.batch_column, row).and_then(|id| self.batches.get(id)).copied(),
        };
        Ok(units.into_iter().enumerate().map(source).collect())
    }

    pub fn keys(&self, rows: &StoredRows) -> Result<Vec<Unit>> {
        let keys = Keys::of(&rows.columns, &self.job.key)?;
        Ok((0..rows.len).map(|row| xxh3_128(keys.get(row))).collect())
    }

    pub fn partition(&self, file: &DataFile) -> Unit {
        match self.grain {
            Grain::Partition => {
                xxh3_128(format!("{:?}", file.partition(&self.job.layout.helper_names())).as_bytes())
            }
            _ => 0,
        }
    }

    pub fn key_label(&self, rows: &StoredRows, row: usize) -> Label {
        self.label(self.job.key.iter().map(|&column| (column, convert::text(&rows.columns[column], row))))
    }

    pub fn partition_label(&self, file: &DataFile) -> Label {
        let helpers = self.job.layout.helpers.iter();
        self.label(
            helpers.map(|helper| (helper.column, file.partition_value(&helper.name).map(str::to_owned))),
        )
    }

    fn label(&self, values: impl Iterator<Item = (usize, Option<String>)>) -> Label {
        let (plan, masked) = (&self.job.plan, &self.job.layout.sensitive);
        let shown = |(column, value): (usize, Option<String>)| {
            (
                plan.columns[column].name.clone(),
                if masked.contains(&column) { Some(MASK.to_owned()) } else { value },
            )
        };
        values.map(shown).collect()
    }
}
