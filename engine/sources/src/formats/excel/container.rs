//! Opens a workbook's container, unless it would expand beyond the limit.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use ingestia_common::error::Result;
use zip::ZipArchive;

use super::book::{Book, Flavour};
use super::repeats;
use crate::bytes::HashingReader;
use crate::errors::{corrupt, too_large, unreadable};
use crate::limits;

pub fn open_zipped(mut archive: ZipArchive<File>, raw: &HashingReader) -> Result<Book> {
    raw.advance_to(u64::MAX)?;
    let may_merge = check_expansion(&mut archive, raw.count())?;
    let has = |name| archive.index_for_name(name).is_some();
    let flavour = match (has("content.xml"), has("xl/workbook.bin")) {
        (true, _) => Flavour::Ods,
        (_, true) => Flavour::Xlsb,
        _ => Flavour::Xlsx,
    };
    let mut file = archive.into_inner();
    file.rewind().map_err(unreadable)?;
    Book::open(file, flavour, may_merge)
}

pub fn open_xls(file: File, raw: &HashingReader) -> Result<Book> {
    raw.advance_to(u64::MAX)?;
    Book::open(file, Flavour::Xls, true)
}

/// Checks each size that the zip declares against the limit, and then verifies it, since calamine would decompress
/// whatever is there. Returns whether any part mentions merged cells, which saves most workbooks another pass.
fn check_expansion(archive: &mut ZipArchive<File>, size: u64) -> Result<bool> {
    let most =
        size.saturating_mul(limits::WORKBOOK_EXPANSION).clamp(limits::FREE_EXPANSION, limits::WORKBOOK);
    let past_limit = || {
        too_large(
            format!("the workbook unpacks to more than its limit of {} MiB", most >> 20),
            "save the sheet as CSV",
        )
    };
    let mut left = most;
    let mut search = Search::default();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| corrupt("a workbook", error))?;
        let stated = entry.size();
        left = left.checked_sub(stated).ok_or_else(past_limit)?;
        let found = io::copy(&mut BufReader::with_capacity(64 << 10, entry.take(stated + 1)), &mut search);
        if found.map_err(|error| corrupt("a workbook", error))? != stated {
            return Err(corrupt("a workbook", "a part of it has another size than it says"));
        }
    }
    if let Ok(content) = archive.by_name("content.xml")
        && repeats::expanded_size(BufReader::new(content)).map_err(|error| corrupt("a workbook", error))?
            > most
    {
        return Err(past_limit());
    }
    Ok(search.is_found)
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
