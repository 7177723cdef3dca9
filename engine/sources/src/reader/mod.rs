//! What the reader of each format gives the scan.

mod batches;
mod footer;
mod format_info;
mod grid;
mod header;
mod members;
mod projection;
mod row_json;
mod shape;
mod stored_type;

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use ingestia_common::cast::{CastResult, Reasons};
use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::Kind;
use ingestia_core::types::DataType;
use ingestia_table::run_log::SourceFormatInfo;

pub use self::batches::{LINE_COLUMN, Layout, open_batches, read_columns};
pub use self::footer::{LastRecord, StatedRows, check_dropped, check_trailer, length};
pub use self::format_info::{column_types, renames, text_form};
pub use self::grid::{Columns, tiles};
pub use self::header::{Fit, Header, Top, TopRow, fit, is_value, undecided};
pub use self::members::Members;
pub use self::projection::{Claim, Projection, Read, missing_columns};
pub use self::row_json::{
    bytes_of, has_bad_bytes, is_error, moment_in, of_bytes, of_json, of_sheet, of_text, restore, text_in,
    unmark, with_shown_bytes, with_stand_ins,
};
pub use self::shape::{Fractions, Shape};
pub use self::stored_type::StoredType;
use crate::bytes::Window;

/// What a reader knows beforehand about its file.
#[derive(Clone)]
pub struct ReadOptions {
    pub wanted: Arc<Projection>,
    pub folders: Arc<[Folder]>,
    pub part_size: usize,
    /// If one sheet of a workbook counts as the file.
    pub sheet: Option<String>,
}

impl ReadOptions {
    /// For a file by itself, outside any run.
    pub fn of(wanted: Arc<Projection>) -> Self {
        Self { wanted, folders: Arc::new([]), part_size: crate::limits::PART, sheet: None }
    }
}

/// Cuts one file into parts. It runs behind the scan's lock, and leaves the heavy work to each [`Decode`].
pub trait Reader: Send {
    fn next(&mut self) -> Result<Option<Decode>>;

    /// If all that it knows of its place in the file is in a window, which can then be moved.
    fn window(&mut self) -> Option<&mut Window> {
        None
    }

    /// Once all parts are given. None if there is no record, or the format has no trailers.
    fn last_record(&mut self) -> Result<Option<LastRecord>> {
        Ok(None)
    }
}

pub(super) type Decode = Box<dyn FnOnce() -> Result<Rows> + Send>;

/// A file whose header, if it has one, has been read.
pub struct OpenFile {
    pub reader: Box<dyn Reader>,
    /// The columns that no input takes, in the file's order.
    pub extra: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// The sheet that was chosen, and the other visible ones that have cells.
    pub sheets: Option<(String, Vec<String>)>,
    /// For a draft: the header's line, and the rows above it.
    pub top: Option<Top>,
    pub form: SourceFormatInfo,
}

impl OpenFile {
    pub fn new(reader: impl Reader + 'static, extra: Vec<String>) -> Self {
        Self {
            reader: Box::new(reader),
            extra,
            warnings: Vec::new(),
            sheets: None,
            top: None,
            form: SourceFormatInfo::default(),
        }
    }

    /// A file without even a header.
    pub fn empty() -> Self {
        struct Empty;
        impl Reader for Empty {
            fn next(&mut self) -> Result<Option<Decode>> {
                Ok(None)
            }
        }
        let warning = Diagnostic::warning(Code::EmptyFile, "the file is empty, so it has no rows");
        Self { warnings: vec![warning], ..Self::new(Empty, Vec::new()) }
    }
}

/// One part's records.
pub struct Rows {
    pub lines: Vec<i64>,
    /// For each of the wanted reads. None if the file has no such column.
    pub values: Vec<Option<Values>>,
    /// These rows are NULL in all `values`.
    pub malformed: Reasons,
    /// Columns that no input takes, where only the records tell of them.
    pub extra: Vec<String>,
    /// For each input, whether a record had it. None if a header told that, or no record could be read.
    pub seen: Option<Vec<bool>>,
    pub sent: Arc<dyn SourceRecords>,
}

pub struct Values {
    pub converted: CastResult,
    pub data_type: DataType,
    /// For values of JSON or a sheet that are held as text: what each is in its record. Else empty.
    pub kinds: Vec<Kind>,
    /// Each misfit as the source holds it.
    pub misfit_values: Vec<Option<String>>,
}

/// The records of a part as the source sent them.
pub trait SourceRecords: Send + Sync {
    /// Each column's name, and its value as JSON.
    fn members(&self, row: usize) -> Vec<(String, String)>;

    /// The whole row, if it is a JSON object for the quarantine already.
    fn whole(&self, _row: usize) -> Option<&str> {
        None
    }

    /// Whether the format gives each column a type.
    fn is_typed(&self) -> bool {
        false
    }
}

pub(super) fn json_text(text: Option<impl AsRef<str>>) -> String {
    serde_json::Value::from(text.as_ref().map(AsRef::as_ref)).to_string()
}

/// A folder named `name=value`. None is NULL.
pub(super) type Folder = (String, Option<String>);

pub(super) type Batches = Box<dyn RecordBatchReader + Send>;
