//! One source file of a run, or what counts as one.

use ingestia_common::error::Result;
use ingestia_sources::split::{Checksum, SourceFile};
use ingestia_table::run_log::{ContentHash, LoadedFile};

use super::role::InputRole;

#[derive(Clone)]
pub struct Input {
    /// Its identity is the `_source_file` of its rows, which a moved file keeps.
    pub file: SourceFile,
    /// Where it was listed.
    pub path: String,
    /// The name by which `source.order: path` ranks it.
    pub sorts_as: String,
    /// For rows from the lake or a database: text that changes exactly when they may have.
    pub edition: Option<String>,
    /// For a batch of another table: what that table holds of it now, if other writers put that in doubt.
    pub checksum: Option<Checksum>,
    /// For a batch of another table: the ids that its rows have there.
    pub upstream_batches: Vec<String>,
    /// For a batch of another table: whether it has replaced an earlier revision there.
    pub is_replacement: bool,
    pub revision: u32,
    pub batch_id: String,
    pub novelty: Novelty,
    /// Whether it takes over the name of the file's first revision.
    pub replaces: bool,
    /// See [`LoadedFile::in_place_of`].
    pub in_place_of: Option<String>,
    /// Whether it is a batch that a repair took out of the table that is read. It has no rows.
    pub withdrawn: bool,
    /// For rows that were replayed in the table that is read: the file that they belong to.
    pub belongs_to: Option<String>,
    /// The file that it is a copy of.
    pub copy_of: Option<String>,
    /// For rows that rank below some loaded ones: their place in the [`crate::run_log::LoadOrder`].
    pub rank: Option<u32>,
    pub role: InputRole,
}

/// How an input relates to what the table has loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    New,
    /// Its path was loaded with other content.
    Changed,
    /// It was loaded as it is, and is read again.
    Loaded,
    /// Quarantined rows that an export has corrected, which no source can give again.
    Corrected,
}

impl Input {
    pub fn of_file(file: SourceFile) -> Self {
        Self {
            path: file.identity.clone(),
            sorts_as: file.identity.clone(),
            file,
            edition: None,
            checksum: None,
            upstream_batches: Vec::new(),
            is_replacement: false,
            revision: 0,
            batch_id: String::new(),
            novelty: Novelty::New,
            replaces: false,
            in_place_of: None,
            withdrawn: false,
            belongs_to: None,
            copy_of: None,
            rank: None,
            role: InputRole::default(),
        }
    }

    /// The quarantined rows of one batch.
    pub fn held(file: SourceFile, batch_id: String) -> Self {
        Self { edition: Some(batch_id.clone()), batch_id, ..Self::of_file(file) }
    }

    pub fn can_repeat(&self) -> bool {
        self.edition.is_some() || self.file.repeatable()
    }

    /// Whether it is a stored file, which can be hashed, moved and copied.
    pub fn is_file(&self) -> bool {
        self.edition.is_none() && self.file.repeatable()
    }

    /// Whether it is one of the files that an append table is to its readers.
    pub fn is_part_of_table(&self) -> bool {
        !self.upstream_batches.is_empty() || self.role.is_partial
    }

    pub fn at_revision(self, revision: u32) -> Self {
        Self { revision, batch_id: LoadedFile::id(&self.file.identity, revision), ..self }
    }

    /// What a run record says of it. `content` is what reading it gave.
    pub fn batch(&self, content: &ContentHash, rows: u64) -> LoadedFile {
        let other_name = |name: &String| Some(name.clone()).filter(|name| *name != self.file.identity);
        LoadedFile {
            file: self.file.identity.clone(),
            at: other_name(&self.path),
            sorts_as: other_name(&self.sorts_as),
            revision: self.revision,
            size: self.file.size,
            stamp: self.file.stamp.clone(),
            seal: self.file.seal.clone(),
            modified: self.file.modified,
            content_hash: self.edition.as_ref().unwrap_or(&content.stored).clone(),
            unpacked: content.unpacked.clone(),
            checksum: Checksum::parse(&content.stored).map(|checksum| checksum.to_string()),
            rows,
            replaces: self.replaces,
            in_place_of: self.in_place_of.clone(),
            belongs_to: self.belongs_to.clone(),
            late: self.rank.is_some() && !self.role.is_contested,
            old: self.role.is_old,
            mirrors: self.role.mirror.is_some(),
            ..LoadedFile::default()
        }
    }

    /// Content is hashed only when the size, the stamp and the seal leave it in doubt.
    pub fn is(&self, loaded: &LoadedFile) -> Result<bool> {
        let file = &self.file;
        if let Some(edition) = &self.edition {
            let is_intact = self.checksum.is_none_or(|now| match &loaded.checksum {
                Some(then) => *then == now.to_string(),
                None => now.rows == loaded.rows,
            });
            let has_stamp = loaded.stamp.is_empty() || loaded.stamp == file.stamp;
            return Ok(*edition == loaded.content_hash && is_intact && has_stamp);
        }
        if !file.repeatable() {
            return Ok(false);
        }
        if (file.size, &file.stamp, &file.seal) == (loaded.size, &loaded.stamp, &loaded.seal) {
            return Ok(true);
        }
        let may_be = file.size == loaded.size || loaded.unpacked.is_some() || file.is_packed()?;
        Ok(may_be && file.content_hash()?.matches(&loaded.content()))
    }

    /// The batch that it is, with all that spares the next run from hashing it again.
    pub fn refresh(&self, loaded: &LoadedFile) -> LoadedFile {
        let (file, mut batch) = (&self.file, loaded.clone());
        (batch.size, batch.stamp, batch.seal) = (file.size, file.stamp.clone(), file.seal.clone());
        batch.modified = loaded.modified.or(file.modified);
        batch.unpacked = batch.unpacked.or_else(|| file.known_content()?.unpacked.clone());
        batch.checksum = batch.checksum.or_else(|| Some(self.checksum?.to_string()));
        batch
    }
}
