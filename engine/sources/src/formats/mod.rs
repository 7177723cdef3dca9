//! The file formats, and format detection.
//!
//! [`open`] selects a [`FileFormat`], which reads the header and returns a reader for the records. To add a format,
//! implement the trait in a new module and list it in `FORMATS`.

mod csv;
pub mod excel;
mod json;
mod parquet;
mod text;

use std::fs::File;
use std::path::Path;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::{Format, Source};
use ingestia_table::run_log::FormatFamily;

pub use self::json::read_quarantined;
use crate::bytes::{HashingReader, Window};
use crate::errors::rejection;
use crate::reader::{OpenFile, ReadOptions};

pub const COMPRESSION_EXTENSIONS: [&str; 5] = ["gz", "gzip", "zst", "zstd", "zip"];

/// If two formats share an extension or a magic number, the first one wins.
const FORMATS: &[&dyn FileFormat] = &[
    &excel::Excel,
    &parquet::Parquet,
    &json::Json::DOCUMENTS,
    &json::Json::LINES,
    &csv::DelimitedText::COMMAS,
    &csv::DelimitedText::TABS,
];

/// How many of a file's first bytes [`FileFormat::has_magic`] sees.
pub const MAGIC_BYTES: usize = 512;

/// A file format. Its input is already decompressed.
pub trait FileFormat: Sync {
    /// The value of `source.format` that selects this format, if there is one.
    fn declared_as(&self) -> Option<Format> {
        None
    }

    /// The file extensions that select this format, in lower case and without the dot.
    fn extensions(&self) -> &'static [&'static str];

    /// Whether a file that starts with these bytes has this format, whatever its name or dictionary says.
    fn has_magic(&self, _head: &[u8]) -> bool {
        false
    }

    /// How the format types its values. A replay of quarantined rows needs to know this.
    fn family(&self) -> FormatFamily;

    /// Whether a reader may be able to seek, so that a cluster can split a file among several tasks.
    fn is_splittable(&self, _is_on_disk: bool) -> bool {
        false
    }

    /// Reads the header, if there is one, and returns a reader for the records.
    fn open(&self, file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile>;
}

/// The content of a file, decompressed and not yet read.
pub struct FileBytes<'a> {
    pub window: Window,
    /// A path at which the same bytes are available for random access.
    pub path: Option<&'a Path>,
    /// The name of the file, or of its entry in a zip archive.
    pub name: &'a str,
    /// The stored bytes, before decompression. They are hashed as they are read.
    pub stored: &'a HashingReader,
}

impl FileBytes<'_> {
    /// Returns a file for a format that needs random access. Input from a pipe or a decoder is copied to a temporary
    /// file.
    pub fn into_file(self) -> Result<File> {
        self.window.into_file(self.path)
    }
}

/// Opens a file in the format that its magic number, its dictionary or its name selects, in that order.
pub fn open(mut file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
    let options = &read_options.projection.options;
    let head = file.window.peek(MAGIC_BYTES)?.0;
    let by_magic = FORMATS.iter().copied().find(|format| format.has_magic(head));
    match by_magic.or_else(|| expected_format(file.name, options)) {
        Some(format) => format.open(file, read_options),
        None if options.format == Some(Format::Delta) => Err(rejection(
            Code::UnknownFormat,
            "the file is not part of a Delta table",
            "point `source.path` at the folder that holds `_delta_log`",
        )),
        None => text::open_text(file.window, read_options, |mut window| {
            if json::looks_like_json(window.peek(crate::limits::HEAD)?.0) {
                json::open(window, false, read_options)
            } else {
                csv::open(window, false, read_options)
            }
        }),
    }
}

/// Returns the format that the dictionary declares, or else the one that the file's name implies.
pub fn expected_format(name: &str, options: &Source) -> Option<&'static dyn FileFormat> {
    match options.format {
        Some(declared) => FORMATS.iter().copied().find(|format| format.declared_as() == Some(declared)),
        None => format_of_name(name),
    }
}

/// Returns the format for a name's extension, ignoring compression extensions such as `.gz`.
pub fn format_of_name(name: &str) -> Option<&'static dyn FileFormat> {
    let name = name.to_ascii_lowercase();
    let mut extensions = name.rsplit('.').take(name.matches('.').count());
    let extension = extensions.find(|extension| !COMPRESSION_EXTENSIONS.contains(extension))?;
    FORMATS.iter().copied().find(|format| format.extensions().contains(&extension))
}
