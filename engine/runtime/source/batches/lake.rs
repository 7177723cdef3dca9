//! Reads the result of a query on the lake as a stream of batches, and sums up a checksum of its rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchIterator};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::DataFusionError;
use datafusion::prelude::DataFrame;
use futures::channel::mpsc::channel;
use futures::executor::block_on_stream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ingestia_core::diagnostic::Diagnostic;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::source::file::Batches;
use crate::{Error, ErrorKind, Result, Stop, query};

/// The query is built only when it is read, since most inputs turn out to be loaded already.
pub(crate) struct LakeRows {
    query: Box<dyn Fn() -> Result<DataFrame> + Send + Sync>,
    has_checksum: bool,
    runtime: Handle,
}

impl LakeRows {
    pub fn new(query: impl Fn() -> Result<DataFrame> + Send + Sync + 'static) -> Self {
        Self { query: Box::new(query), has_checksum: false, runtime: Handle::current() }
    }

    pub fn with_checksum(self) -> Self {
        Self { has_checksum: true, ..self }
    }

    /// The checksum is complete once the batches have ended.
    pub(in crate::source) fn read(&self, stop: &Stop) -> Result<(Batches, Option<Arc<Mutex<Checksum>>>)> {
        let rows = (self.query)()?;
        let schema = rows.schema().inner().clone();
        let checksum = self.has_checksum.then(Arc::<Mutex<Checksum>>::default);
        let total = checksum.clone();
        let add_up = move |batch: RecordBatch| {
            if let Some(total) = &total {
                let sum = Checksum::of_rows(&batch)?.into_iter().sum();
                let mut total = total.lock();
                *total = *total + sum;
            }
            Ok(batch)
        };
        let started = rows.execute_stream().map_err(query::explain);
        let batches = started.map_ok(|batches| batches.map_err(while_running)).try_flatten_stream();
        let (sender, receiver) = channel(2);
        let batches = stop.guard(batches).map(move |batch| batch.and_then(&add_up));
        self.runtime.spawn(batches.map(Ok).forward(sender));
        let batches = block_on_stream(receiver)
            .map(|batch| batch.map_err(|error| ArrowError::ExternalError(Box::new(error))));
        Ok((Box::new(RecordBatchIterator::new(batches, schema)), checksum))
    }
}

/// A query that could be planned fails on its data. The value is not quoted, as it may be sensitive.
fn while_running(error: DataFusionError) -> Error {
    let error = query::explain(error);
    if error.kind() != ErrorKind::Usage {
        return error;
    }
    let help = "`ingestia query` with the same SQL shows the cause; `try_cast` and `nullif` may avoid it";
    Error::rejected(
        Diagnostic::error("query_failed", "the query failed on a value that it read").with_help(help),
    )
}

/// A count and a hash of some rows, which depend neither on their order nor on the files that hold them.
/// NULLs and control columns add nothing, so a new column changes no checksum. It is stored in run records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Checksum {
    pub rows: u64,
    sum: u64,
}

impl Checksum {
    /// One for each row.
    pub fn of_rows(batch: &RecordBatch) -> Result<Vec<Self>> {
        let mut sums = vec![0_u64; batch.num_rows()];
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if !field.name().starts_with('_') {
                add_values(column, xxh3_64(field.name().as_bytes()), &mut sums)?;
            }
        }
        Ok(sums.into_iter().map(|sum| Self { rows: 1, sum: xxh3_64(&sum.to_le_bytes()) }).collect())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rows, sum) = text.split_once(':')?;
        Some(Self { rows: rows.parse().ok()?, sum: u64::from_str_radix(sum, 16).ok()? })
    }
}

fn add_values(column: &ArrayRef, seed: u64, sums: &mut [u64]) -> Result<()> {
    let nulls = column.logical_nulls();
    let rows = (0..column.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
    let mut add =
        |row: usize, bytes: &[u8]| sums[row] = sums[row].wrapping_add(xxh3_64_with_seed(bytes, seed));
    match column.data_type() {
        DataType::Utf8View => {
            let texts = column.as_string_view();
            rows.for_each(|row| add(row, texts.value(row).as_bytes()));
        }
        kind if let Some(width) = kind.primitive_width() => {
            let data = column.to_data();
            let values = &data.buffers()[0][data.offset() * width..];
            rows.for_each(|row| add(row, &values[row * width..][..width]));
        }
        _ => {
            let (formatter, mut text) =
                (ArrayFormatter::try_new(column, &FormatOptions::new().with_null("\0"))?, String::new());
            for row in rows {
                text.clear();
                formatter.value(row).write(&mut text)?;
                add(row, text.as_bytes());
            }
        }
    }
    Ok(())
}

impl std::ops::Add for Checksum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl std::iter::Sum for Checksum {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |total, next| total + next)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.rows, self.sum)
    }
}
