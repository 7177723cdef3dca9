//! Where each of a table's batches ranks among the others, where no version decides between their rows.

use std::collections::HashMap;

use ingestia_common::util::natural_key;
use ingestia_core::plan::FileOrder;
use serde::{Deserialize, Serialize};

use super::record::LoadedFile;

/// Batches have odd ranks, so that a file which is not loaded yet can have the even one between two. Rows
/// that belong to another file have that file's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoadOrder {
    batches: HashMap<String, u32>,
    files: HashMap<String, u32>,
    #[serde(skip)]
    order: Option<FileOrder>,
    /// In the order of the ranks.
    #[serde(skip)]
    keys: Vec<SortKey>,
}

/// Whether a batch counts at all, as an old snapshot does not; its time; and its path.
type SortKey = (bool, i64, Vec<u8>);

impl LoadOrder {
    pub fn new(batches: &[LoadedFile], order: Option<FileOrder>) -> Self {
        let mut ranks = Self { order, ..Self::default() };
        let key =
            |batch: &LoadedFile| ranks.key(!batch.old, batch.sort_name(), batch.modified.unwrap_or(i64::MIN));
        let mut sorted: Vec<_> = batches.iter().map(|batch| (key(batch), batch)).collect();
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        for ((key, batch), own) in sorted.into_iter().zip((1..).step_by(2)) {
            let rank = batch.belongs_to.as_ref().and_then(|file| ranks.of_file(file)).unwrap_or(own);
            ranks.batches.insert(batch.own_id(), rank);
            ranks.files.extend([batch.file.as_str(), batch.path()].map(|name| (name.to_owned(), rank)));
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

    /// The rank of a file that is loaded next. One without a time, such as a stream, is the newest.
    pub fn of_new(&self, name: &str, modified: Option<i64>) -> u32 {
        let key = self.key(true, name, modified.unwrap_or(i64::MAX));
        2 * self.keys.partition_point(|loaded| *loaded <= key) as u32
    }
}

/// For each batch, its place in the list. One that replaced another has the place of that one.
pub fn first_places(batches: &[LoadedFile]) -> Vec<usize> {
    let places: HashMap<_, _> = batches.iter().map(LoadedFile::own_id).zip(0..).collect();
    let first = |(batch, own): (&LoadedFile, usize)| {
        batch.in_place_of.as_ref().and_then(|id| places.get(id)).copied().unwrap_or(own)
    };
    batches.iter().zip(0..).map(first).collect()
}
