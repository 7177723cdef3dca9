//! Hands the parts of a run's files to its workers, in source order.

use std::ops::Range;
use std::sync::Arc;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::Plan;
use ingestia_eval::Environment;
use ingestia_storage::cloud;
use parking_lot::Mutex;

use super::chunk::Chunk;
use super::findings::{FileRead, Findings};
use super::mapping::{ColumnMapping, PartContext};
use super::slice::{ScanSplits, Slice, SplitPoints};
use crate::bytes::{RecordBoundary, Window};
use crate::errors::in_file;
use crate::reader::{self, Decode, ReadOptions, Reader, Rows};
use crate::split::{Content, SourceFile, open_split};

/// A scan of a run's files. Workers share it: each takes the next part under a lock, and decodes it outside the lock.
pub struct Scan {
    files: Vec<Arc<FileScan>>,
    slices: Vec<Slice>,
    cursor: Mutex<Cursor>,
}

/// The state that all parts of one file share.
struct FileScan {
    index: usize,
    file: SourceFile,
    read_options: ReadOptions,
    mapping: Arc<ColumnMapping>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Cursor {
    /// The slice that is being read, or is next.
    slice: usize,
    reading: Option<(Box<dyn Reader>, Content)>,
    /// For progress: the bytes of the current file that earlier parts account for.
    counted: u64,
    failure: Option<Error>,
}

/// Whole records of one file, not yet decoded.
pub struct Part {
    bytes: u64,
    file: Arc<FileScan>,
    decode: Decode,
}

impl Scan {
    /// Reads one file on the caller's thread, a chunk at a time. The iterator blocks.
    pub fn chunks(
        plan: Arc<Plan>,
        file: SourceFile,
        environment: Environment,
    ) -> Result<impl Iterator<Item = Result<Chunk>>> {
        let scan = Self::new(plan, vec![file], environment, ScanSplits::all(1))?;
        let parts = std::iter::from_fn(move || scan.next().transpose());
        let chunks = parts.flat_map(|part| {
            let chunks = part.and_then(Part::decode);
            chunks.as_ref().err().cloned().map(Err).into_iter().chain(chunks.into_iter().flatten())
        });
        Ok(chunks.zip(0..).map(|(chunk, sequence)| Ok(Chunk { sequence, ..chunk? })))
    }

    /// Creates the scan without opening any file.
    pub fn new(
        plan: Arc<Plan>,
        files: Vec<SourceFile>,
        environment: Environment,
        splits: ScanSplits,
    ) -> Result<Self> {
        let ScanSplits { slices, part_size } = splits;
        let mapping = Arc::new(ColumnMapping::new(plan, environment)?);
        let files = files.into_iter().enumerate().map(|(index, file)| {
            let read_options = ReadOptions {
                projection: mapping.projection.clone(),
                folders: file.folders().into(),
                part_size,
                sheet: file.sheet.clone(),
            };
            Arc::new(FileScan {
                index,
                file,
                read_options,
                mapping: mapping.clone(),
                findings: Mutex::default(),
            })
        });
        Ok(Self { files: files.collect(), slices, cursor: Mutex::default() })
    }

    /// Returns the next part, and blocks while it reads. After an error, every call returns that error.
    pub fn next(&self) -> Result<Option<Part>> {
        let mut cursor = self.cursor.lock();
        while let Some(slice) = self.slices.get(cursor.slice) {
            let file = &self.files[slice.file];
            if let Some(failure) = &cursor.failure {
                return Err(failure.clone());
            }
            if cursor.reading.is_none() {
                self.slices[cursor.slice..]
                    .iter()
                    .take(cloud::REQUESTS)
                    .for_each(|next| self.files[next.file].file.prefetch());
            }
            match cursor.next_of(file, slice) {
                Ok(Some(part)) => return Ok(Some(part)),
                Ok(None) => cursor.slice += 1,
                Err(error) => cursor.failure = Some(file.explain(error)),
            }
        }
        Ok(None)
    }

    /// Finds a split point about every `step` bytes, by cutting the file into parts without decoding them.
    pub fn survey(&self, file: usize, step: u64) -> Result<SplitPoints> {
        let scan = &self.files[file];
        let mut survey = SplitPoints::default();
        match scan.survey(step, &mut survey).map_err(|error| scan.explain(error)) {
            // The last slice will hit the same error, after the rows before it are counted.
            Err(error) if error.kind() == ErrorKind::Rejected => Ok(survey),
            ended => ended.map(|()| survey),
        }
    }

    /// The `snapshot_time` of a file's rows so far.
    pub fn snapshot_time(&self, file: usize) -> Option<String> {
        self.files[file].findings.lock().snapshot_time()
    }

    /// Takes the findings for each slice's file. Call it after every part is decoded.
    pub fn findings(&self) -> Vec<(usize, Findings)> {
        let take = |slice: &Slice| (slice.file, std::mem::take(&mut *self.files[slice.file].findings.lock()));
        self.slices.iter().map(take).collect()
    }

    /// Merges in the [`Self::findings`] of the scan that read the next slices.
    pub fn absorb(&self, findings: Vec<(usize, Findings)>) {
        findings.into_iter().for_each(|(file, found)| self.files[file].findings.lock().absorb(found));
    }

    /// Validates each file, and returns the results in order. Call it after every part is decoded.
    pub fn finish(&self) -> Result<Vec<FileRead>> {
        if self.cursor.lock().slice < self.slices.len() {
            return Err(Error::internal("a scan was finished before its end"));
        }
        let validate = |scan: &Arc<FileScan>| {
            scan.file.check_unchanged()?;
            let findings = std::mem::take(&mut *scan.findings.lock());
            let read = findings.validate(&scan.read_options).map_err(|error| scan.explain(error))?;
            let warnings =
                read.warnings.into_iter().map(|warning| warning.in_file(&scan.file.identity)).collect();
            Ok(FileRead { warnings, ..read })
        };
        self.files.iter().map(validate).collect()
    }
}

impl Cursor {
    fn next_of(&mut self, scan: &Arc<FileScan>, slice: &Slice) -> Result<Option<Part>> {
        let (mut reader, content) = match self.reading.take() {
            Some(reading) => reading,
            None => scan.open(slice.from)?,
        };
        let is_over = slice.to.is_some() && reader.position() == slice.to;
        let Some(decode) = (if is_over { None } else { reader.next()? }) else {
            if slice.to.is_none() {
                if let Some(trailer) = scan
                    .read_options
                    .projection
                    .options
                    .trailer
                    .as_ref()
                    .filter(|_| matches!(content, Content::Bytes { .. } | Content::Sheet(_)))
                {
                    scan.findings.lock().stated_rows = reader::check_trailer(trailer, reader.last_record()?)?;
                }
                scan.findings.lock().content_hash =
                    slice.content_hash.clone().map_or_else(|| content.hash(), Ok)?;
            } else if !is_over {
                return Err(cloud::changed());
            }
            self.counted = 0;
            return Ok(None);
        };
        let read = content.bytes_read();
        let bytes = read.saturating_sub(std::mem::replace(&mut self.counted, read));
        self.reading = Some((reader, content));
        Ok(Some(Part { bytes, file: scan.clone(), decode }))
    }
}

impl FileScan {
    fn open(&self, from: Option<RecordBoundary>) -> Result<(Box<dyn Reader>, Content)> {
        let (mut open_file, content) = open_split(&self.file, &self.read_options)?;
        if let Some(from) = from {
            let bytes = || Ok(Window::of_file(self.file.bytes_from(from.offset)?, self.file.size, from));
            open_file.reader.seek(from, &bytes)?;
        }
        let mut findings = self.findings.lock();
        findings.form = open_file.format_info;
        findings.add_extra(open_file.extra);
        findings.warnings.extend(open_file.warnings);
        Ok((open_file.reader, content))
    }

    fn survey(&self, step: u64, survey: &mut SplitPoints) -> Result<()> {
        let (mut reader, content) = self.open(None)?;
        let Some(mut last) = reader.position() else { return Ok(()) };
        while reader.next()?.is_some() {
            let is_due =
                |next: &RecordBoundary| next.offset >= last.offset + step && next.offset < self.file.size;
            if let Some(next) = reader.position().filter(is_due) {
                survey.marks.push(next);
                last = next;
            }
        }
        survey.content_hash = Some(content.hash()?);
        Ok(())
    }

    /// Adds the file's name to an error. If the file has changed, reports that instead: a file that is still being
    /// written looks truncated, but is not corrupt.
    fn explain(&self, error: Error) -> Error {
        self.file.check_unchanged().err().unwrap_or_else(|| in_file(error, &self.file.identity))
    }
}

impl Part {
    /// Returns the number of source bytes that this part accounts for.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Does the expensive work, together with the chunks' iterator. Parts may be decoded on any thread and in any order.
    pub fn decode(self) -> Result<Chunks> {
        let rows = (self.decode)().map_err(|error| self.file.explain(error))?;
        Ok(Chunks { left: Some(0..rows.lines.len()), most: usize::MAX, rows, file: self.file })
    }
}

/// The chunks of one part, which the caller must number. There is one, unless the computed columns are very long.
pub struct Chunks {
    file: Arc<FileScan>,
    rows: Rows,
    left: Option<Range<usize>>,
    /// The most rows that a chunk has.
    most: usize,
}

impl Chunks {
    pub fn is_empty(&self) -> bool {
        self.left.is_none()
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let (scan, left) = (&self.file, self.left.take()?);
        let context = PartContext {
            file: scan.index,
            identity: &scan.file.identity,
            folders: &scan.read_options.folders,
            findings: &scan.findings,
        };
        loop {
            let end = left.start + self.most.min(left.len());
            let rows = self.rows.select(Vec::from_iter(left.start as u32..end as u32));
            match rows.and_then(|rows| scan.mapping.chunk(rows, &context)) {
                Err(error) if end - left.start > 1 && error.has_code(Code::MemoryLimit) => {
                    self.most = (end - left.start).div_ceil(4);
                }
                chunk => {
                    self.left = (end < left.end && chunk.is_ok()).then_some(end..left.end);
                    return Some(chunk.map_err(|error| scan.explain(error)));
                }
            }
        }
    }
}
