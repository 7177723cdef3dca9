//! Opens a workbook's container, unless it would expand beyond the limit.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use ingestia_common::error::Result;
use ingestia_common::workers::side_by_side;
use zip::ZipArchive;
use zip::result::ZipError;

use super::book::{Book, Flavour};
use super::repeats;
use crate::bytes::HashingReader;
use crate::errors::{corrupt, decoding, too_large, unreadable};
use crate::limits;

pub fn open_zipped(mut archive: ZipArchive<File>, raw: &HashingReader) -> Result<Book> {
    raw.advance_to(u64::MAX)?;
    check_expansion(&mut archive, raw.count())?;
    let has = |name| archive.index_for_name(name).is_some();
    let flavour = match (has("content.xml"), has("xl/workbook.bin")) {
        (true, _) => Flavour::Ods,
        (_, true) => Flavour::Xlsb,
        _ => Flavour::Xlsx,
    };
    let mut file = archive.into_inner();
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .and_then(|_| file.rewind())
        .map_err(unreadable)?;
    let (may_merge, book) = side_by_side(|| verify(bytes), || Book::open(file, flavour))?;
    let may_merge = may_merge?;
    Ok(book?.with_merges(may_merge))
}

pub fn open_xls(file: File, raw: &HashingReader) -> Result<Book> {
    raw.advance_to(u64::MAX)?;
    Book::open(file, Flavour::Xls)
}

/// Checks the sizes that the zip declares against the limit. The `zip` crate reads no part beyond its declared size.
fn check_expansion(archive: &mut ZipArchive<File>, size: u64) -> Result<()> {
    let most =
        size.saturating_mul(limits::WORKBOOK_EXPANSION).clamp(limits::FREE_EXPANSION, limits::WORKBOOK);
    let past_limit = || {
        too_large(
            format!("the workbook unpacks to more than its limit of {} MiB", most >> 20),
            "save the sheet as CSV",
        )
    };
    let mut left = most;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| corrupt("a workbook", error))?;
        left = left.checked_sub(entry.size()).ok_or_else(past_limit)?;
    }
    if let Ok(content) = archive.by_name("content.xml")
        && repeats::expanded_size(BufReader::new(content)).map_err(|error| corrupt("a workbook", error))?
            > most
    {
        return Err(past_limit());
    }
    Ok(())
}

/// Verifies each part's checksum, since calamine stops before a part's end. Returns whether any part mentions merged
/// cells, which saves most workbooks another pass.
fn verify(bytes: Vec<u8>) -> Result<bool> {
    decoding("a workbook", || {
        let mut archive = ZipArchive::new(io::Cursor::new(bytes))?;
        let mut search = Search::default();
        for index in 0..archive.len() {
            io::copy(&mut BufReader::with_capacity(64 << 10, archive.by_index(index)?), &mut search)?;
        }
        Ok::<_, ZipError>(search.is_found)
    })
}

/// Looks for the name of the element that declares merged cells in all the bytes written to it.
#[derive(Default)]
struct Search {
    /// The end of the bytes so far, in which the name may have begun.
    tail: Vec<u8>,
    is_found: bool,
}

impl Write for Search {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const NAME: &[u8] = b"mergeCell";
        self.tail.extend_from_slice(bytes);
        self.is_found |= memchr::memmem::find(&self.tail, NAME).is_some();
        self.tail.drain(..self.tail.len().saturating_sub(NAME.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
