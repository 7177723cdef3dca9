//! Streaming decompression of gzip, zstd and single-file zip archives, with a limit on expansion.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::CrcReader;
use flate2::bufread::GzDecoder;
use flate2::read::DeflateDecoder;
use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use zip::{CompressionMethod, ZipArchive};

use crate::bytes::{HashingReader, Stream};
use crate::errors::{corrupt, names, rejection, too_large, unreadable};
use crate::formats::format_of_name;
use crate::limits;

/// A supported compression codec.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// Detects the codec from the magic number, since some tools decompress a file and keep its name.
    pub fn of(head: &[u8]) -> Result<Option<Self>> {
        let unknown = |kind: &str| {
            let message = format!("the file is packed with {kind}, which cannot be read");
            Err(rejection(Code::UnknownFormat, message, "unpack it, or pack it with gzip, zstd or zip"))
        };
        match head {
            [0x1F, 0x8B, ..] => Ok(Some(Self::Gzip)),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Ok(Some(Self::Zstd)),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => unknown("bzip2"),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => unknown("xz"),
            [b'7', b'z', 0xBC, 0xAF, ..] => unknown("7-Zip"),
            [0x04, 0x22, 0x4D, 0x18, ..] => unknown("LZ4"),
            _ if head.get(257..262) == Some(b"ustar") && head[..257].contains(&0) => unknown("tar"),
            _ => Ok(None),
        }
    }

    /// Wraps `input` in a decoder. `raw` counts the stored bytes of the file, for the expansion limit.
    pub fn unpack(self, input: Stream, raw: &HashingReader) -> Result<Stream> {
        let input: Stream = match self {
            Self::Gzip => {
                Box::new(GzipMembers(Some(GzDecoder::new(BufReader::with_capacity(1 << 15, input)))))
            }
            Self::Zstd => Box::new(zstd::Decoder::new(input).map_err(unreadable)?),
        };
        Ok(Box::new(ExpansionLimiter { input, raw: raw.clone(), count: 0 }))
    }
}

/// Reads all members of a gzip file. Unlike flate2's reader, it accepts zeros that pad a member to a block size.
struct GzipMembers(Option<GzDecoder<BufReader<Stream>>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let read = member.read(buffer);
            if !matches!(read, Ok(0)) || buffer.is_empty() {
                self.0 = Some(member);
                return read;
            }
            let mut rest = member.into_inner();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            self.0 = (!rest.fill_buf()?.is_empty()).then(|| GzDecoder::new(rest));
        }
        Ok(0)
    }
}

/// Fails once the output exceeds the expansion limit.
struct ExpansionLimiter {
    input: Stream,
    raw: HashingReader,
    count: u64,
}

impl Read for ExpansionLimiter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.count += count as u64;
        if self.count > limits::FREE_EXPANSION.max(self.raw.count().saturating_mul(limits::EXPANSION)) {
            let message =
                format!("the file unpacks to more than the limit of {} times its size", limits::EXPANSION);
            return Err(io::Error::other(too_large(message, "if that is expected, unpack it first")));
        }
        Ok(count)
    }
}

pub fn is_workbook(archive: &ZipArchive<File>) -> bool {
    ["[Content_Types].xml", "content.xml"].iter().any(|name| archive.index_for_name(name).is_some())
}

/// Returns the name and content of the only file in a zip. It first hashes `raw` to its end.
pub fn only_entry(mut archive: ZipArchive<File>, raw: &HashingReader) -> Result<(String, Stream)> {
    let all: Vec<_> =
        archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    let is_data = |name: &str| {
        let file_name = name.rsplit('/').next().unwrap_or(name);
        !file_name.is_empty() && !is_ignored_name(file_name, false)
    };
    let files: Vec<_> = all.iter().enumerate().filter(|(_, name)| is_data(name)).collect();
    let [(index, name)] = files[..] else {
        let entries = names(files.iter().map(|(_, name)| name.as_str()));
        let message = format!("the zip holds {} files instead of one {entries}", files.len());
        return Err(rejection(Code::UnknownFormat, message.trim_end(), "unpack it into the source's folder"));
    };
    let entry = archive.by_index_raw(index).map_err(|error| corrupt("a zip", error))?;
    let method = entry.compression();
    let size = entry.compressed_size();
    let crc = entry.crc32();
    if entry.encrypted() || !matches!(method, CompressionMethod::Stored | CompressionMethod::Deflated) {
        let message = "the zip is encrypted, or packed with another method than Deflate";
        return Err(rejection(Code::UnknownFormat, message, "unpack it first"));
    }
    let start = entry.data_start().ok_or_else(|| corrupt("a zip", "its entry has no data"))?;
    drop(entry);
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
    let stored = file.take(size);
    let content: Stream = if method == CompressionMethod::Stored {
        Box::new(stored)
    } else {
        Box::new(DeflateDecoder::new(stored))
    };
    raw.advance_to(u64::MAX)?;
    let input = Box::new(CrcChecker { input: CrcReader::new(content), crc });
    Ok((name.clone(), Box::new(ExpansionLimiter { input, raw: raw.clone(), count: 0 })))
}

/// Verifies the CRC of a zip entry. The zip crate's own reader borrows its archive, so it cannot be kept between parts.
struct CrcChecker {
    input: CrcReader<Stream>,
    crc: u32,
}

impl Read for CrcChecker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.input.crc().sum() != self.crc {
            return Err(io::Error::other("its checksum is wrong"));
        }
        Ok(count)
    }
}

/// Whether a name is one that tools leave beside the data: a hidden file, a marker, a lock or an unfinished copy.
pub fn is_ignored_name(name: &str, is_folder: bool) -> bool {
    const UNFINISHED: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "._copying_"];
    let name = name.to_ascii_lowercase();
    if is_folder {
        return name.starts_with('.') || (name.starts_with('_') && !name.contains('='));
    }
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && format_of_name(&name).is_none())
        || matches!(name.as_str(), "thumbs.db" | "desktop.ini")
        || name.ends_with(":zone.identifier")
        || UNFINISHED.iter().any(|ending| name.ends_with(ending))
}
