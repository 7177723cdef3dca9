//! A lookup of a table's loaded files by their current path.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_table::run_log::{LoadedFile, Removal};

use crate::context::Input;

/// The loaded files of a table, indexed by current path and by `_source_file`.
pub struct LoadedFiles<'a> {
    /// In load order.
    pub batches: &'a [LoadedFile],
    /// The revisions of each file, oldest first.
    by_path: HashMap<&'a str, Vec<&'a LoadedFile>>,
    /// The files by `_source_file`. Several files share a name if each was moved away before the next arrived.
    by_name: HashMap<&'a str, Vec<&'a LoadedFile>>,
}

impl<'a> LoadedFiles<'a> {
    pub fn new(batches: &'a [LoadedFile]) -> Self {
        let (mut by_path, mut by_name) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for batch in batches {
            by_path.entry(batch.path()).or_default().push(batch);
            by_name.entry(batch.file.as_str()).or_default().push(batch);
        }
        by_path.values_mut().for_each(|revisions| revisions.sort_by_key(|batch| batch.revision));
        Self { batches, by_path, by_name }
    }

    pub fn revisions(&self, path: &str) -> &[&'a LoadedFile] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn with_rows(&self, path: &str) -> Vec<&'a LoadedFile> {
        self.revisions(path).iter().copied().filter(|batch| batch.has_rows()).collect()
    }

    fn named(&self, name: &str) -> &[&'a LoadedFile] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns a revision number that follows the file's own revisions, and yields a `_batch_id` that no other file
    /// has.
    pub fn next_revision(&self, path: &str) -> u32 {
        let taken = self.revisions(path).iter().chain(self.named(path));
        taken.map(|batch| batch.revision + 1).max().unwrap_or(1)
    }

    /// Whether another file has loaded rows under the input's name.
    pub fn shares_name(&self, input: &Input) -> bool {
        self.named(&input.file.identity).iter().any(|batch| batch.path() != input.path)
    }

    /// Finds the loaded revision that has the input's content: the last one in effect, or one that was reverted since.
    pub fn same_as(&self, input: &Input, with_reverted: bool) -> Result<Option<&'a LoadedFile>> {
        for (age, &batch) in self.revisions(&input.path).iter().rev().enumerate() {
            if batch.gone != Some(Removal::Replaced) && (age == 0 || with_reverted) && input.is(batch)? {
                return Ok(Some(batch));
            }
            if batch.gone != Some(Removal::Reverted) {
                break;
            }
        }
        Ok(None)
    }

    /// Prepares an input to be read again as the revision that it was loaded as. A file keeps its name wherever it has
    /// moved, so that reading it again produces the same rows.
    pub fn again(&self, mut input: Input, batch: &LoadedFile) -> Input {
        input.novelty = crate::context::Novelty::Loaded;
        if input.edition.is_some() && input.path != batch.file {
            let revision = self.next_revision(&input.path);
            return input.at_revision(revision);
        }
        input.file.identity.clone_from(&batch.file);
        input.file.modified = batch.modified.or(input.file.modified);
        input.role.time.clone_from(&batch.snapshot_time);
        input.sorts_as = batch.sort_name().to_owned();
        input.at_revision(batch.revision)
    }

    /// Prepares an input to be loaded as its file's next revision.
    pub fn anew(&self, mut input: Input) -> Input {
        let revisions = self.revisions(&input.path);
        if let Some(first) = revisions.first().filter(|_| input.is_file()) {
            input.sorts_as = first.sort_name().to_owned();
        }
        if revisions.iter().any(|batch| batch.gone.is_none() && !batch.is_passed_over()) {
            input.novelty = crate::context::Novelty::Changed;
        }
        let revision = self.next_revision(&input.path);
        input.at_revision(revision)
    }
}
