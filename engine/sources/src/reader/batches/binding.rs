//! Binds the projection's inputs to the columns of an Arrow schema, and casts its batches.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::{DataType as Arrow, Field, Fields};
use ingestia_common::cast::{self, natural_type};
use ingestia_common::error::Result;
use ingestia_core::text::{below, fold};
use ingestia_core::types::DataType;
use ingestia_table::run_log::SourceFormatInfo;

use super::variant;
use crate::errors::check_width;
use crate::reader::format_info::typed_format_info;
use crate::reader::projection::{Read, missing_columns};
use crate::reader::{ReadOptions, Rows, SourceRecords, Values, row_json};

/// The columns that Ingestia adds to its own tables. A table that reads such a table need not declare them.
const CONTROL_COLUMNS: [&str; 8] = [
    "_batch_id",
    "_ingestion_id",
    "_ingestion_dt",
    "_source_file",
    "_source_line",
    "_valid_from",
    "_valid_to",
    "_is_current",
];

/// A projection bound to an Arrow schema.
pub struct Layout {
    read_options: ReadOptions,
    fields: Fields,
    /// For each input, its column and the path from there into nested data.
    routes: Vec<Option<(usize, Vec<Step>)>>,
    /// The columns that some input reads, in order.
    pub used: Vec<usize>,
    pub unused: Vec<usize>,
}

#[derive(Debug, Clone)]
enum Step {
    Field(usize),
    /// A map's folded key.
    Key(String),
}

/// Loads a batch's unused columns. They are needed only to quarantine a row.
pub type UnusedColumns = Box<dyn FnOnce() -> Vec<ArrayRef> + Send>;

struct Batch {
    layout: Arc<Layout>,
    used: Vec<ArrayRef>,
    unused: LazyLock<Vec<ArrayRef>, UnusedColumns>,
}

impl Layout {
    pub fn new(fields: &Fields, read_options: &ReadOptions) -> Result<Self> {
        check_width(fields.len())?;
        let projection = &read_options.projection;
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        let binding = projection.bind(&names);
        binding.check_duplicates(&names)?;
        let mut routes: Vec<_> =
            binding.columns.iter().map(|column| Some(((*column)?, Vec::new()))).collect();
        for (path, name_match) in projection.dotted() {
            if routes[name_match.input].is_none() {
                routes[name_match.input] = route(fields, path);
            }
        }
        let mut is_used = vec![false; fields.len()];
        routes.iter().flatten().for_each(|(column, _)| is_used[*column] = true);
        let (used, unused): (Vec<_>, Vec<_>) = (0..fields.len()).partition(|&column| is_used[column]);
        let missing = projection.missing(&read_options.folders, |input| routes[input].is_some());
        if !missing.is_empty() {
            return Err(missing_columns(
                &missing,
                &unused.iter().map(|&at| names[at]).collect::<Vec<_>>(),
                None,
            ));
        }
        Ok(Self { read_options: read_options.clone(), fields: fields.clone(), routes, used, unused })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name().as_str())
    }

    /// Returns each read of the projection, with its column if it reads a top-level one.
    pub fn reads(&self) -> impl Iterator<Item = (&Read, Option<usize>)> {
        let whole = |input: usize| {
            self.routes[input].as_ref().filter(|(_, steps)| steps.is_empty()).map(|(at, _)| *at)
        };
        self.read_options.projection.reads.iter().map(move |read| (read, whole(read.input)))
    }

    /// Returns the index of the column that a declared source column is bound to.
    pub fn column_of(&self, name: &str) -> Option<usize> {
        self.reads().find(|(read, _)| self.read_options.projection.inputs[read.input].name == name)?.1
    }

    pub fn format_info(&self) -> SourceFormatInfo {
        typed_format_info(&self.fields)
    }

    pub fn extra(&self) -> Vec<String> {
        let is_ours = |name: &str| {
            CONTROL_COLUMNS.contains(&name)
                || name.starts_with("_partition_")
                || name.starts_with("__index_level_")
        };
        self.unused
            .iter()
            .map(|&column| self.fields[column].name().clone())
            .filter(|name| !is_ours(name))
            .collect()
    }

    /// Casts one batch. `used` has the columns of [`Self::used`]. `before` is the number of earlier rows in the file.
    pub fn rows(
        self: Arc<Self>,
        used: Vec<ArrayRef>,
        unused: UnusedColumns,
        before: u64,
        count: usize,
    ) -> Result<Rows> {
        let values = self.read_options.projection.reads.iter().map(|read| self.values(&used, read));
        Ok(Rows {
            lines: (before as i64 + 1..).take(count).collect(),
            values: values.collect::<Result<_>>()?,
            malformed: Vec::new(),
            extra: Vec::new(),
            seen: None,
            source_records: Arc::new(Batch { layout: self, used, unused: LazyLock::new(unused) }),
        })
    }

    fn values(&self, used: &[ArrayRef], read: &Read) -> Result<Option<Values>> {
        let Some((column, steps)) = &self.routes[read.input] else { return Ok(None) };
        let mut array = used[self.used.partition_point(|used| used < column)].clone();
        if read.to != Some(DataType::Binary) {
            array = uuids_to_text(&self.fields[*column], array);
        }
        let array = steps.iter().try_fold(array, |parent, step| step.child(&parent))?;
        let array = variant::as_json(array, read.to.as_ref())?;
        let data_type = read.to.clone().unwrap_or_else(|| natural_type(array.data_type()));
        let converted = cast::from_array(&array, &data_type, &read.parse_options)?;
        let invalid_values =
            converted.errors.iter().map(|(row, _)| cast::text(&array, *row as usize)).collect();
        Ok(Some(Values { converted, data_type, kinds: Vec::new(), invalid_values }))
    }
}

/// Reads `count` rows from complete Arrow columns.
pub fn read_columns(
    fields: &Fields,
    columns: &[ArrayRef],
    count: usize,
    read_options: &ReadOptions,
) -> Result<Rows> {
    let layout = Arc::new(Layout::new(fields, read_options)?);
    let pick = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&at| columns[at].clone()));
    let used = pick(&layout.used);
    let unused = pick(&layout.unused);
    let extra = layout.extra();
    Ok(Rows { extra, ..layout.rows(used, Box::new(|| unused), 0, count)? })
}

fn route(fields: &Fields, path: &str) -> Option<(usize, Vec<Step>)> {
    let names = || fields.iter().map(|field| fold(field.name())).enumerate();
    let whole = names().find(|(_, name)| name == path).map(|(at, _)| (at, Vec::new()));
    whole.or_else(|| {
        names().find_map(|(at, name)| match (below(path, &name)?, fields[at].data_type()) {
            (rest, Arrow::Struct(inner)) => {
                let (field, steps) = route(inner, rest)?;
                Some((at, [vec![Step::Field(field)], steps].concat()))
            }
            (rest, Arrow::Map(..)) => Some((at, vec![Step::Key(rest.to_owned())])),
            _ => None,
        })
    })
}

impl Step {
    fn child(&self, parent: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::Field(at) if parent.null_count() == 0 => parent.as_struct().column(*at).clone(),
            Self::Field(at) => nullif(parent.as_struct().column(*at), &is_null(parent)?)?,
            Self::Key(key) => {
                let map = parent.as_map();
                let is_key =
                    |at: &i32| cast::text(map.keys(), *at as usize).is_some_and(|text| fold(&text) == *key);
                let find = |(row, span): (usize, &[i32])| {
                    (span[0]..span[1]).find(is_key).filter(|_| map.is_valid(row)).map(|at| at as u32)
                };
                take(
                    map.values(),
                    &map.offsets().windows(2).enumerate().map(find).collect::<UInt32Array>(),
                    None,
                )?
            }
        })
    }
}

/// Converts a UUID column to text. Only a binary target column keeps the 16 bytes.
fn uuids_to_text(field: &Field, values: ArrayRef) -> ArrayRef {
    match values.as_fixed_size_binary_opt().filter(|_| field.extension_type_name() == Some("arrow.uuid")) {
        Some(bytes) => {
            let texts = bytes.iter().map(|bytes| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string()));
            Arc::new(texts.collect::<StringViewArray>())
        }
        None => values,
    }
}

impl SourceRecords for Batch {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let Layout { fields, used, unused, .. } = &*self.layout;
        let mut columns: Vec<_> =
            used.iter().zip(&self.used).chain(unused.iter().zip(self.unused.iter())).collect();
        columns.sort_by_key(|(column, _)| **column);
        let member = |(&column, values): (&usize, &ArrayRef)| {
            let value = uuids_to_text(&fields[column], values.slice(row, 1));
            let mut reads = self.layout.reads().take_while(|_| value.data_type().is_nested());
            let to = reads.find(|(_, at)| *at == Some(column)).and_then(|(read, _)| read.to.as_ref());
            let value = variant::as_json(value.clone(), to).unwrap_or(value);
            (fields[column].name().clone(), cast::json(&value, 0, row_json::of_bytes))
        };
        columns.into_iter().map(member).collect()
    }

    fn is_typed(&self) -> bool {
        true
    }
}
