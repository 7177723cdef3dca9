//! One input of a run: a source file, or rows that are treated as one.

use ingestia_common::error::Result;
use ingestia_sources::split::{Checksum, SourceFile};
use ingestia_table::run_log::{ContentHash, LoadedFile};

use super::role::InputRole;

/// One input of a run: a source file, a database extract, rows of an upstream table, or quarantined rows.
#[derive(Clone)]
pub struct Input {
    /// The file to read. Its identity is the `_source_file` of its rows, and does not change when the file moves.
    pub file: SourceFile,
    /// The path at which the source listed the file.
    pub path: String,
    /// The name by which `source.order: path` ranks the file.
    pub sorts_as: String,
    /// For rows from the lake or a database: a version tag that changes exactly when the rows may have changed.
    pub edition: Option<String>,
    /// For an upstream table's loaded file: the checksum of its current rows, if other writers may have changed them.
    pub checksum: Option<Checksum>,
    /// For an upstream table's loaded file: the `_batch_id` values of its rows in that table.
    pub upstream_batches: Vec<String>,
    /// For an upstream table's loaded file: whether it replaced an earlier revision in that table.
    pub replaced_upstream: bool,
    pub revision: u32,
    pub batch_id: String,
    pub novelty: Novelty,
    /// Whether this revision takes over the name of the file's first revision.
    pub replaces: bool,
    /// See [`LoadedFile::in_place_of`].
    pub in_place_of: Option<String>,
    /// Whether this is a loaded file that a repair removed from the upstream table. Such an input has no rows.
    pub withdrawn: bool,
    /// For rows that were replayed in the upstream table: the file that they belong to.
    pub belongs_to: Option<String>,
    /// The path of the file that this one duplicates.
    pub copy_of: Option<String>,
    /// For rows that rank below some loaded rows: their rank in the table's `LoadOrder`.
    pub rank: Option<u32>,
    pub role: InputRole,
}

/// How an input relates to what the table has loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    New,
    /// The path was loaded before, with other content.
    Changed,
    /// The same content was loaded before, and is read again.
    Loaded,
    /// Quarantined rows that were corrected in an export. They cannot be read from the source again.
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
            replaced_upstream: false,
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

    /// Creates an input from the quarantined rows of one loaded file.
    pub fn of_quarantined(file: SourceFile, batch_id: String) -> Self {
        Self { edition: Some(batch_id.clone()), batch_id, ..Self::of_file(file) }
    }

    pub fn can_repeat(&self) -> bool {
        self.edition.is_some() || self.file.repeatable()
    }

    /// Whether the input is a stored file, which can be hashed, moved and copied.
    pub fn is_file(&self) -> bool {
        self.edition.is_none() && self.file.repeatable()
    }

    /// Whether the input is one of the parts into which an upstream append table is split.
    pub fn is_part_of_table(&self) -> bool {
        !self.upstream_batches.is_empty() || self.role.is_partial
    }

    pub fn at_revision(self, revision: u32) -> Self {
        Self { revision, batch_id: LoadedFile::id(&self.file.identity, revision), ..self }
    }

    /// Builds the input's entry in the run record. `content` is the hash that was computed while reading it.
    pub fn to_loaded_file(&self, content: &ContentHash, rows: u64) -> LoadedFile {
        let other_name = |name: &String| Some(name.clone()).filter(|name| *name != self.file.identity);
        LoadedFile {
            file: self.file.identity.clone(),
            moved_to: other_name(&self.path),
            sorts_as: other_name(&self.sorts_as),
            revision: self.revision,
            size: self.file.size,
            stamp: self.file.stamp.clone(),
            inode_stamp: self.file.inode_stamp.clone(),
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

    /// Whether the input has the same content as `loaded`. The content is hashed only when the file's size, `stamp` and
    /// `inode_stamp` are inconclusive.
    pub fn has_content_of(&self, loaded: &LoadedFile) -> Result<bool> {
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
        if (file.size, &file.stamp, &file.inode_stamp) == (loaded.size, &loaded.stamp, &loaded.inode_stamp) {
            return Ok(true);
        }
        let may_be = file.size == loaded.size || loaded.unpacked.is_some() || file.is_packed()?;
        Ok(may_be && file.content_hash()?.matches(&loaded.content()))
    }

    /// Returns `loaded` with the input's current file metadata, so that the next run need not hash the file again.
    pub fn refresh(&self, loaded: &LoadedFile) -> LoadedFile {
        let file = &self.file;
        let mut loaded_file = loaded.clone();
        (loaded_file.size, loaded_file.stamp, loaded_file.inode_stamp) =
            (file.size, file.stamp.clone(), file.inode_stamp.clone());
        loaded_file.modified = loaded.modified.or(file.modified);
        loaded_file.unpacked = loaded_file.unpacked.or_else(|| file.known_content()?.unpacked.clone());
        loaded_file.checksum = loaded_file.checksum.or_else(|| Some(self.checksum?.to_string()));
        loaded_file
    }
}
