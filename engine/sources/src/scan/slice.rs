//! Ranges of a run's files that can be read independently.

use ingestia_table::run_log::ContentHash;
use serde::{Deserialize, Serialize};

use crate::bytes::RecordBoundary;
use crate::limits;

/// A whole file, or its records between two split points.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub file: usize,
    pub from: Option<RecordBoundary>,
    pub to: Option<RecordBoundary>,
    /// The hash of the whole file. A slice that starts at a split point cannot compute it.
    pub content_hash: Option<ContentHash>,
}

/// The slices that one scan reads, in source order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScanSplits {
    pub slices: Vec<Slice>,
    /// Split points lie between parts, so this must be the part size with which they were found.
    pub part_size: usize,
}

/// The record boundaries at which a file can be split. Quoted fields may contain line breaks, so only a pass from the
/// start of the file can find them.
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

    /// Returns an empty set of splits, with parts small enough for split points that are `step` bytes apart.
    pub fn in_steps(step: u64) -> Self {
        Self { slices: Vec::new(), part_size: step.clamp(1, limits::PART as u64) as usize }
    }
}
