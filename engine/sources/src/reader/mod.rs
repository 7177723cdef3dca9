//! The interface between the formats and the scan, and the code that the formats share.
//!
//! A format is opened with [`ReadOptions`], whose [`Projection`] lists the source columns to read. It returns an
//! [`OpenFile`]. That file's [`Reader`] yields one closure for each part, which decodes the part into [`Rows`].

mod batches;
mod footer;
mod format_info;
mod grid;
mod header;
mod members;
mod projection;
mod row_json;
mod rows;
mod shape;
mod stored_type;

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::cloud;
use ingestia_table::run_log::SourceFormatInfo;

pub use self::batches::{LINE_COLUMN, Layout, open_batches, read_columns};
pub use self::footer::{LastRecord, StatedRows, check_dropped, check_trailer, footer_length};
pub use self::format_info::{column_types, renames, text_format_info};
pub use self::grid::{Columns, tiles};
pub use self::header::{GuessedHeader, Header, HeaderScore, TopRow, ambiguous_file, fit, is_value};
pub use self::members::Members;
pub use self::projection::{NameMatch, Projection, Read, missing_columns};
pub use self::row_json::{
    bytes_of, has_bad_bytes, is_error, moment_in, of_bytes, of_json, of_sheet, of_text, restore, text_in,
    unmark, with_shown_bytes, with_stand_ins,
};
pub use self::rows::{Rows, SourceRecords, Values};
pub use self::shape::{Fractions, Shape};
pub use self::stored_type::StoredType;
use crate::bytes::{RecordBoundary, Window};

/// The options for reading one file.
#[derive(Clone)]
pub struct ReadOptions {
    pub projection: Arc<Projection>,
    /// The partition values from the file's path.
    pub folders: Arc<[Folder]>,
    pub part_size: usize,
    /// Set if a single sheet of a workbook is treated as the file.
    pub sheet: Option<String>,
}

impl ReadOptions {
    /// Returns the options for reading a file outside a run.
    pub fn of(projection: Arc<Projection>) -> Self {
        Self { projection, folders: Arc::new([]), part_size: crate::limits::PART, sheet: None }
    }
}

/// Cuts one file into parts. It runs under the scan's lock, so it leaves the expensive work to each `Decode`.
pub trait Reader: Send {
    fn next(&mut self) -> Result<Option<Decode>>;

    /// Returns the window, if it holds the reader's entire position.
    fn window(&mut self) -> Option<&mut Window> {
        None
    }

    /// Returns where the next part starts, if another reader of the file can [`Self::seek`] there.
    fn position(&mut self) -> Option<RecordBoundary> {
        self.window()?.position()
    }

    /// Goes on at a position. `bytes` opens the file's stored bytes there.
    fn seek(&mut self, _to: RecordBoundary, bytes: &dyn Fn() -> Result<Window>) -> Result<()> {
        *self.window().ok_or_else(cloud::changed)? = bytes()?;
        Ok(())
    }

    /// Returns the file's last record, after the last part. None if there is no record, or the format has no trailers.
    fn last_record(&mut self) -> Result<Option<LastRecord>> {
        Ok(None)
    }
}

/// Decodes one part. It may be called on any thread.
pub(super) type Decode = Box<dyn FnOnce() -> Result<Rows> + Send>;

/// A file whose header, if it has one, has been read.
pub struct OpenFile {
    pub reader: Box<dyn Reader>,
    /// The columns that match no input, in the file's order.
    pub extra: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// The sheet that was chosen, and the other visible ones that have cells.
    pub sheets: Option<(String, Vec<String>)>,
    /// For drafting a dictionary: the header's line, and the rows above it.
    pub top: Option<GuessedHeader>,
    pub format_info: SourceFormatInfo,
}

impl OpenFile {
    pub fn new(reader: impl Reader + 'static, extra: Vec<String>) -> Self {
        Self {
            reader: Box::new(reader),
            extra,
            warnings: Vec::new(),
            sheets: None,
            top: None,
            format_info: SourceFormatInfo::default(),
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

pub(super) fn json_text(text: Option<impl AsRef<str>>) -> String {
    serde_json::Value::from(text.as_ref().map(AsRef::as_ref)).to_string()
}

/// A Hive-style partition value, from a folder named `name=value`. None is NULL.
pub(super) type Folder = (String, Option<String>);

pub(super) type Batches = Box<dyn RecordBatchReader + Send>;
