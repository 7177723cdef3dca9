//! Hands the parts of a run's files to its workers, in source order.

use std::sync::Arc;

use ingestia_core::plan::Plan;
use parking_lot::Mutex;

use super::findings::Findings;
use super::open::{Content, open};
use super::problems::in_file;
use super::reader::{Decode, Reader, Request};
use super::recipe::{Place, Recipe};
use super::{Chunk, FileRead, SourceFile, limits};
use crate::functions::Environment;
use crate::{Error, Result};

pub(crate) struct Scan {
    files: Vec<Arc<FileScan>>,
    cursor: Mutex<Cursor>,
}

/// What the parts of one file share.
struct FileScan {
    index: usize,
    file: SourceFile,
    request: Request,
    recipe: Arc<Recipe>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Cursor {
    /// The file that is being read, or is next.
    file: usize,
    reading: Option<(Box<dyn Reader>, Content)>,
    sequence: u64,
    /// Progress: the file's bytes that earlier parts stand for.
    counted: u64,
    failure: Option<Error>,
}

/// Whole records of one file, not yet decoded.
pub(crate) struct Part {
    sequence: u64,
    bytes: u64,
    file: Arc<FileScan>,
    decode: Decode,
}

impl Scan {
    /// Opens nothing yet.
    pub fn new(plan: Arc<Plan>, files: Vec<SourceFile>, environment: Environment) -> Result<Self> {
        Self::with_part_size(plan, files, environment, limits::PART)
    }

    pub(super) fn with_part_size(
        plan: Arc<Plan>,
        files: Vec<SourceFile>,
        environment: Environment,
        part_size: usize,
    ) -> Result<Self> {
        let recipe = Arc::new(Recipe::new(plan, environment)?);
        let files = files.into_iter().enumerate().map(|(index, file)| {
            let request =
                Request { wanted: recipe.wanted.clone(), folders: file.folders().into(), part_size };
            Arc::new(FileScan { index, file, request, recipe: recipe.clone(), findings: Mutex::default() })
        });
        Ok(Self { files: files.collect(), cursor: Mutex::default() })
    }

    /// Blocks while it reads. After an error, it gives that error again.
    pub fn next(&self) -> Result<Option<Part>> {
        let mut cursor = self.cursor.lock();
        while let Some(file) = self.files.get(cursor.file) {
            if let Some(failure) = &cursor.failure {
                return Err(failure.clone());
            }
            if cursor.reading.is_none() {
                self.files[cursor.file..]
                    .iter()
                    .take(crate::cloud::REQUESTS)
                    .for_each(|next| next.file.prefetch());
            }
            match cursor.next_of(file) {
                Ok(Some(part)) => return Ok(Some(part)),
                Ok(None) => cursor.file += 1,
                Err(error) => cursor.failure = Some(file.explain(error)),
            }
        }
        Ok(None)
    }

    /// Once every part is decoded: the verdict on each file, in order.
    pub fn finish(&self) -> Result<Vec<FileRead>> {
        if self.cursor.lock().file < self.files.len() {
            return Err(Error::internal("a scan was finished before its end"));
        }
        let verdict = |scan: &Arc<FileScan>| {
            scan.file.check_unchanged()?;
            let findings = std::mem::take(&mut *scan.findings.lock());
            let read = findings.verdict(&scan.request).map_err(|error| scan.explain(error))?;
            let warnings =
                read.warnings.into_iter().map(|warning| warning.in_file(&scan.file.identity)).collect();
            Ok(FileRead { warnings, ..read })
        };
        self.files.iter().map(verdict).collect()
    }
}

impl Cursor {
    fn next_of(&mut self, scan: &Arc<FileScan>) -> Result<Option<Part>> {
        let (mut reader, content) = match self.reading.take() {
            Some(reading) => reading,
            None => scan.open()?,
        };
        let Some(decode) = reader.next()? else {
            scan.findings.lock().content_hash = content.hash()?;
            self.counted = 0;
            return Ok(None);
        };
        let read = content.bytes_read();
        let bytes = read.saturating_sub(std::mem::replace(&mut self.counted, read));
        self.reading = Some((reader, content));
        self.sequence += 1;
        Ok(Some(Part { sequence: self.sequence - 1, bytes, file: scan.clone(), decode }))
    }
}

impl FileScan {
    fn open(&self) -> Result<(Box<dyn Reader>, Content)> {
        let (opened, content) = open(&self.file, &self.request)?;
        let mut findings = self.findings.lock();
        findings.form = opened.form;
        findings.add_extra(opened.extra);
        findings.warnings.extend(opened.warnings);
        Ok((opened.reader, content))
    }

    /// A file that is still being written looks cut off, but is not at fault.
    fn explain(&self, error: Error) -> Error {
        self.file.check_unchanged().err().unwrap_or_else(|| in_file(error, &self.file.identity))
    }
}

impl Part {
    /// The bytes of the source file that it stands for.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The heavy work, for any thread and in any order.
    pub fn decode(self) -> Result<Chunk> {
        let scan = &self.file;
        let place = Place {
            sequence: self.sequence,
            file: scan.index,
            identity: &scan.file.identity,
            folders: &scan.request.folders,
            findings: &scan.findings,
        };
        (self.decode)().and_then(|rows| scan.recipe.chunk(rows, &place)).map_err(|error| scan.explain(error))
    }
}
