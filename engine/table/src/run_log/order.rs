//! The order of a table's loaded files, which decides between their rows where no version does.

use std::collections::HashMap;

use ingestia_common::util::natural_key;
use ingestia_core::plan::FileOrder;
use serde::{Deserialize, Serialize};

use super::record::LoadedFile;

/// The rank of each loaded file.
///
/// Loaded files have odd ranks, so that a pending file can take the even rank between two of them. An entry with
/// `belongs_to` takes the rank of the file that it belongs to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoadOrder {
    /// Ranks by `_batch_id`.
    batches: HashMap<String, u32>,
    /// Ranks by file identity and by current path.
    files: HashMap<String, u32>,
    #[serde(skip)]
    order: Option<FileOrder>,
    /// The sort keys of the loaded files, in rank order.
    #[serde(skip)]
    keys: Vec<SortKey>,
}

/// Whether the file takes effect (an old snapshot does not), its modification time, and its path.
type SortKey = (bool, i64, Vec<u8>);

impl LoadOrder {
    pub fn new(loaded_files: &[LoadedFile], order: Option<FileOrder>) -> Self {
        let mut ranks = Self { order, ..Self::default() };
        let key =
            |entry: &LoadedFile| ranks.key(!entry.old, entry.sort_name(), entry.modified.unwrap_or(i64::MIN));
        let mut sorted: Vec<_> = loaded_files.iter().map(|entry| (key(entry), entry)).collect();
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        for ((key, entry), own) in sorted.into_iter().zip((1..).step_by(2)) {
            let rank = entry.belongs_to.as_ref().and_then(|file| ranks.of_file(file)).unwrap_or(own);
            ranks.batches.insert(entry.own_id(), rank);
            ranks.files.extend([entry.file.as_str(), entry.path()].map(|name| (name.to_owned(), rank)));
            ranks.keys.push(key);
        }
        ranks
    }

    fn key(&self, counts: bool, name: &str, modified: i64) -> SortKey {
        match self.order {
            Some(FileOrder::Path) => (counts, 0, natural_key(name)),
            Some(FileOrder::Modified) => (counts, modified, natural_key(name)),
            Some(FileOrder::Arrival) | None => (counts, 0, Vec::new()),
        }
    }

    pub fn of_batch(&self, id: &str) -> Option<u32> {
        self.batches.get(id).copied()
    }

    pub fn of_file(&self, file: &str) -> Option<u32> {
        self.files.get(file).copied()
    }

    /// Returns the rank of a file that is about to be loaded. A source without a time, such as a stream, is the newest.
    pub fn of_new(&self, name: &str, modified: Option<i64>) -> u32 {
        let key = self.key(true, name, modified.unwrap_or(i64::MAX));
        2 * self.keys.partition_point(|loaded| *loaded <= key) as u32
    }
}

/// Returns the position of each loaded file in the list. A replacement takes the position of the revision that it
/// replaced.
pub fn original_positions(loaded_files: &[LoadedFile]) -> Vec<usize> {
    let positions: HashMap<_, _> = loaded_files.iter().map(LoadedFile::own_id).zip(0..).collect();
    let first = |(entry, own): (&LoadedFile, usize)| {
        entry.in_place_of.as_ref().and_then(|id| positions.get(id)).copied().unwrap_or(own)
    };
    loaded_files.iter().zip(0..).map(first).collect()
}
