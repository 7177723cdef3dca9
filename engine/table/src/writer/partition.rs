//! Assigns each row to a partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use chrono::DateTime;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ingestia_common::error::{Error, Result};
use ingestia_common::keys::{KeyIndex, Keys};
use ingestia_core::plan::Partition;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::delta::PartitionField;

const MICROS_PER_HOUR: i64 = 3_600_000_000;

/// The value of each partition field, in the text form of the Delta log.
pub type Values = Vec<Option<String>>;

/// The partitions seen so far. Each gets an id in order of first appearance.
pub struct Partitions {
    partition_fields: Vec<PartitionField>,
    known: Mutex<IndexSet<Values>>,
}

impl Partitions {
    pub fn new(partition_fields: &[PartitionField]) -> Self {
        Self { partition_fields: partition_fields.to_vec(), known: Mutex::default() }
    }

    pub fn len(&self) -> usize {
        self.known.lock().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn values(&self, id: u32) -> Values {
        self.known.lock()[id as usize].clone()
    }

    pub fn partitioner(&self) -> Partitioner<'_> {
        Partitioner {
            partitions: self,
            codes: KeyIndex::default(),
            ids: Vec::new(),
            by_number: HashMap::default(),
        }
    }

    fn number(&self, values: Values) -> u32 {
        self.known.lock().insert_full(values).0 as u32
    }

    /// Returns the partition's folder with a trailing slash, or an empty string if there are no partition fields.
    ///
    /// Readers take partition values from the log, so a long value may be truncated to fit a file name.
    pub(super) fn folder(&self, values: &Values) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let escape =
            |text: &str| utf8_percent_encode(&text[..text.floor_char_boundary(40)], ESCAPED).to_string();
        let part = |(field, value): (&PartitionField, &Option<String>)| {
            let value = value.as_deref().map_or("__HIVE_DEFAULT_PARTITION__".to_owned(), escape);
            // Spark's VACUUM skips a folder that starts with `_`, unless it has the exact name of a partition column.
            let name = escape(&field.name);
            format!("{}={value}/", if name == field.name { &name } else { name.trim_start_matches('_') })
        };
        self.partition_fields.iter().zip(values).map(part).collect()
    }
}

/// Computes partition ids for one worker.
///
/// Rows are grouped by cheap codes, such as the day, and a partition value is formatted only once for each new code.
pub struct Partitioner<'a> {
    partitions: &'a Partitions,
    codes: KeyIndex,
    /// The partition id of each code.
    ids: Vec<u32>,
    /// A faster map from code to partition id, for the common case of one partition field with numeric codes.
    by_number: HashMap<Option<i64>, u32, RandomState>,
}

impl Partitioner<'_> {
    pub fn ids(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let partition_fields = &self.partitions.partition_fields;
        if partition_fields.is_empty() {
            return Ok(vec![self.partitions.number(Vec::new()); rows]);
        }
        let codes = partition_fields
            .iter()
            .map(|field| codes(&columns[field.column], field.grain))
            .collect::<Result<Vec<_>>>()?;
        let number = |row: usize| {
            let values =
                partition_fields.iter().zip(&codes).map(|(field, codes)| value(codes, row, field.grain));
            self.partitions.number(values.collect())
        };
        if let [only] = codes.as_slice()
            && let Some(numbers) = only.as_primitive_opt::<Int64Type>()
        {
            let id = |(row, code)| match self.by_number.get(&code) {
                Some(&id) => id,
                None => *self.by_number.entry(code).or_insert(number(row)),
            };
            return Ok(numbers.iter().enumerate().map(id).collect());
        }
        let keys = Keys::new(&codes)?;
        let ids = (0..rows).map(|row| {
            let code = self.codes.intern(keys.get(row)) as usize;
            if code == self.ids.len() {
                self.ids.push(number(row));
            }
            self.ids[code]
        });
        Ok(ids.collect())
    }
}

/// Returns each row's code: the value itself, its bucket, or the start of its day or hour in hours since 1970.
fn codes(column: &ArrayRef, grain: Partition) -> Result<ArrayRef> {
    let step = if grain == Partition::Hour { 1 } else { 24 };
    let codes: Int64Array = match (grain, column.data_type()) {
        (Partition::Value, _) => return Ok(column.clone()),
        (Partition::Bucket(count), _) => buckets(column, count)?,
        (_, DataType::Date32) => column.as_primitive::<Date32Type>().unary(|days| i64::from(days) * 24),
        (_, DataType::Timestamp(..)) => column
            .as_primitive::<TimestampMicrosecondType>()
            .unary(|micros| micros.div_euclid(MICROS_PER_HOUR * step) * step),
        (_, other) => return Err(Error::internal(format!("{other} has no {grain}"))),
    };
    Ok(Arc::new(codes))
}

fn value(codes: &ArrayRef, row: usize, grain: Partition) -> Option<String> {
    let pattern = match grain {
        Partition::Value | Partition::Bucket(_) => {
            return ingestia_common::cast::text(codes, row).filter(|text| !text.is_empty());
        }
        Partition::Year => "%Y",
        Partition::Month => "%Y-%m",
        Partition::Day => "%Y-%m-%d",
        Partition::Hour => "%Y-%m-%d-%H",
    };
    let hour = codes.is_valid(row).then(|| codes.as_primitive::<Int64Type>().value(row))?;
    Some(DateTime::from_timestamp(hour * 3600, 0)?.format(pattern).to_string())
}

/// Apache Iceberg's bucket transform.
fn buckets(column: &ArrayRef, count: u32) -> Result<Int64Array> {
    let bucket = |mut bytes: &[u8]| {
        let hash = murmur3::murmur3_32(&mut bytes, 0).ok()?;
        Some(i64::from((hash & i32::MAX as u32) % count))
    };
    Ok(match column.data_type() {
        DataType::Utf8View => column
            .as_string_view()
            .iter()
            .map(|text| bucket(text.filter(|text| !text.is_empty())?.as_bytes()))
            .collect(),
        DataType::BinaryView => column.as_binary_view().iter().map(|bytes| bucket(bytes?)).collect(),
        DataType::Decimal128(..) => column.as_primitive::<Decimal128Type>().unary_opt(|unscaled| {
            let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
            bucket(&unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..])
        }),
        _ => cast(column, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary_opt(|number| bucket(&number.to_le_bytes())),
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        Date32Array, Decimal128Array, Int32Array, StringViewArray, TimestampMicrosecondArray,
    };

    use super::*;

    fn partition_values(column: ArrayRef, grain: Partition) -> Vec<Option<String>> {
        let partitions = Partitions::new(&[PartitionField { name: "p".into(), column: 0, grain }]);
        let ids = partitions.partitioner().ids(std::slice::from_ref(&column), column.len()).unwrap();
        ids.into_iter().map(|id| partitions.values(id).remove(0)).collect()
    }

    /// The hashes are the examples in Iceberg's specification.
    #[test]
    fn buckets_are_icebergs() {
        let decimal = Decimal128Array::from(vec![1420]).with_precision_and_scale(4, 2).unwrap();
        let cases: [(ArrayRef, i32); 5] = [
            (Arc::new(Int32Array::from(vec![34])), 2_017_239_379),
            (Arc::new(decimal), -500_754_589),
            (Arc::new(Date32Array::from(vec![17_486])), -653_330_422),
            (Arc::new(TimestampMicrosecondArray::from(vec![1_510_871_468_000_000])), -2_047_944_441),
            (Arc::new(StringViewArray::from(vec!["iceberg"])), 1_210_000_089),
        ];
        for (column, hash) in cases {
            assert_eq!(
                partition_values(column, Partition::Bucket(1000)),
                [Some(((hash & i32::MAX) % 1000).to_string())]
            );
        }
    }

    #[test]
    fn grains_round_down_before_1970_too() {
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![Some(-1), None]));
        let grains =
            [(Partition::Year, "1969"), (Partition::Day, "1969-12-31"), (Partition::Hour, "1969-12-31-23")];
        for (grain, text) in grains {
            assert_eq!(partition_values(times.clone(), grain), [Some(text.to_owned()), None]);
        }
    }
}
