//! Stretches of a run's files that can be read apart from each other.

use ingestia_table::run_log::ContentHash;
use serde::{Deserialize, Serialize};

use crate::bytes::RecordBoundary;
use crate::limits;

/// A file, or its records from one mark to another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub file: usize,
    pub from: Option<RecordBoundary>,
    pub to: Option<RecordBoundary>,
    /// Of the whole file, which a slice that begins at a mark does not read.
    pub content_hash: Option<ContentHash>,
}

/// What one scan reads, in source order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScanSplits {
    pub slices: Vec<Slice>,
    /// Marks lie between parts, so it is the size with which they were found.
    pub part_size: usize,
}

/// Where a file can be split. Quotes hide line ends, so only a pass from its start can tell.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SplitPoints {
    pub marks: Vec<RecordBoundary>,
    /// None unless the file was read to its end.
    pub content_hash: Option<ContentHash>,
}

impl ScanSplits {
    pub fn all(files: usize) -> Self {
        let slices = (0..files).map(|file| Slice { file, ..Slice::default() }).collect();
        Self { slices, part_size: limits::PART }
    }

    /// No slices yet, and parts small enough for marks that are `step` bytes apart.
    pub fn in_steps(step: u64) -> Self {
        Self { slices: Vec::new(), part_size: step.clamp(1, limits::PART as u64) as usize }
    }
}
