//! A lookup of a table's loaded files by their current path.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_table::run_log::{LoadedFile, Removal};

use crate::context::Input;

/// The loaded files of a table, indexed by current path and by `_source_file`.
pub struct LoadedFiles<'a> {
    /// In load order.
    pub files: &'a [LoadedFile],
    /// The revisions of each file, oldest first.
    by_path: HashMap<&'a str, Vec<&'a LoadedFile>>,
    /// The files by `_source_file`. Several files share a name if each was moved away before the next arrived.
    by_name: HashMap<&'a str, Vec<&'a LoadedFile>>,
}

impl<'a> LoadedFiles<'a> {
    pub fn new(loaded_files: &'a [LoadedFile]) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::new();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for loaded_file in loaded_files {
            by_path.entry(loaded_file.path()).or_default().push(loaded_file);
            by_name.entry(loaded_file.file.as_str()).or_default().push(loaded_file);
        }
        by_path.values_mut().for_each(|revisions| revisions.sort_by_key(|loaded_file| loaded_file.revision));
        Self { files: loaded_files, by_path, by_name }
    }

    pub fn revisions(&self, path: &str) -> &[&'a LoadedFile] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn with_rows(&self, path: &str) -> Vec<&'a LoadedFile> {
        self.revisions(path).iter().copied().filter(|loaded_file| loaded_file.has_rows()).collect()
    }

    fn named(&self, name: &str) -> &[&'a LoadedFile] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns a revision number that follows the file's own revisions, and yields a `_batch_id` that no other file
    /// has.
    pub fn next_revision(&self, path: &str) -> u32 {
        let taken = self.revisions(path).iter().chain(self.named(path));
        taken.map(|loaded_file| loaded_file.revision + 1).max().unwrap_or(1)
    }

    /// Whether another file has loaded rows under the input's name.
    pub fn shares_name(&self, input: &Input) -> bool {
        self.named(&input.file.identity).iter().any(|loaded_file| loaded_file.path() != input.path)
    }

    /// Finds the loaded revision that has the input's content: the last one in effect, or one that was reverted since.
    pub fn same_as(&self, input: &Input, with_reverted: bool) -> Result<Option<&'a LoadedFile>> {
        for (age, &loaded_file) in self.revisions(&input.path).iter().rev().enumerate() {
            if loaded_file.gone != Some(Removal::Replaced)
                && (age == 0 || with_reverted)
                && input.has_content_of(loaded_file)?
            {
                return Ok(Some(loaded_file));
            }
            if loaded_file.gone != Some(Removal::Reverted) {
                break;
            }
        }
        Ok(None)
    }

    /// Prepares an input to be read again as the revision that it was loaded as. A file keeps its name wherever it has
    /// moved, so that reading it again produces the same rows.
    pub fn as_reloaded(&self, mut input: Input, loaded_file: &LoadedFile) -> Input {
        input.novelty = crate::context::Novelty::Loaded;
        if input.edition.is_some() && input.path != loaded_file.file {
            let revision = self.next_revision(&input.path);
            return input.at_revision(revision);
        }
        input.file.identity.clone_from(&loaded_file.file);
        input.file.modified = loaded_file.modified.or(input.file.modified);
        input.role.time.clone_from(&loaded_file.snapshot_time);
        input.sorts_as = loaded_file.sort_name().to_owned();
        input.at_revision(loaded_file.revision)
    }

    /// Prepares an input to be loaded as its file's next revision.
    pub fn as_next_revision(&self, mut input: Input) -> Input {
        let revisions = self.revisions(&input.path);
        if let Some(first) = revisions.first().filter(|_| input.is_file()) {
            input.sorts_as = first.sort_name().to_owned();
        }
        if revisions.iter().any(|loaded_file| loaded_file.gone.is_none() && !loaded_file.is_unread_copy()) {
            input.novelty = crate::context::Novelty::Changed;
        }
        let revision = self.next_revision(&input.path);
        input.at_revision(revision)
    }
}
