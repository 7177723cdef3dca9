//! The inputs that a run is about to load, the filtering of duplicate files, and the inputs' entries in the run record.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{FileResult, Moved};
use ingestia_core::plan::{OnDuplicateFile, WriteMode};
use ingestia_table::run_log::{ContentHash, LoadOrder, LoadedFile, QuarantineDelete, Removal, UpstreamMark};

use crate::context::{Input, LoadContext};
use crate::exec::StagedChanges;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

/// The result of selection: the inputs to read, and the updates to the run log that go with them.
#[derive(Default)]
pub struct PendingInputs {
    pub inputs: Vec<Input>,
    /// The `_batch_id` values of the stored rows that the inputs replace.
    pub replaced: Vec<String>,
    /// Loaded files that are not read, but are recorded again: as removed or moved, or so that they are not hashed
    /// again. Of two entries for one file, the later one wins.
    pub restated: Vec<LoadedFile>,
    pub moved: Vec<Moved>,
    /// The paths of the loaded files that the upstream table has withdrawn. Dropping their rows needs no `--migrate`.
    pub withdrawn: HashSet<String>,
    /// Whether the listing's findings are recorded even if there is nothing to load.
    pub needs_note: bool,
    pub upstream: Option<UpstreamMark>,
    /// If the source was repaired: the earlier runs whose rows the repair has put in doubt.
    pub suspect_runs: Option<Vec<String>>,
    /// Why the run needs `--migrate`: it would drop stored rows that no source can give again.
    pub losses: Vec<Diagnostic>,
    pub load_order: LoadOrder,
    pub latest: super::snapshots::LatestSnapshot,
    pub input_hash: String,
    pub warnings: Vec<Diagnostic>,
    /// In an append: the content hashes that must not load twice, each with the path of the file that has it.
    originals: Option<HashMap<String, String>>,
}

impl PendingInputs {
    /// `loaded_files` are the run log's files, as updated by the listing.
    pub fn new(table_state: &TableState, loaded_files: &[LoadedFile], input_hash: String) -> Self {
        let differs = |(at, loaded_file): &(usize, &LoadedFile)| {
            table_state.run_log.loaded_files.get(*at) != Some(*loaded_file)
        };
        Self {
            restated: loaded_files
                .iter()
                .enumerate()
                .filter(differs)
                .map(|(_, loaded_file)| loaded_file.clone())
                .collect(),
            upstream: table_state.run_log.state().and_then(|state| state.upstream.clone()),
            input_hash,
            ..Self::default()
        }
    }

    /// Whether there is nothing to commit. A downstream table is created even while its upstream table has no rows,
    /// because other tables may read it in turn.
    pub fn is_idle(&self, table_state: &TableState) -> bool {
        let creates = table_state.stored.is_none() && self.upstream.is_some();
        self.inputs.is_empty() && self.replaced.is_empty() && !table_state.changes_without_rows() && !creates
    }

    /// Selects the open quarantined rows to delete, because the run validates their source again.
    pub fn sweep(&self, load: &LoadContext) -> Option<QuarantineDelete> {
        match load.table.plan.write_mode {
            // These rows are left over from a table that was deleted.
            _ if load.table.stored.is_none() => load.has_open_rows.then_some(QuarantineDelete::All),
            _ if load.replaces_table() => Some(QuarantineDelete::All),
            _ if load.mirror().is_some() => load.has_open_rows.then_some(QuarantineDelete::All),
            WriteMode::Overwrite => Some(QuarantineDelete::Files(
                self.inputs.iter().map(|input| input.file.identity.clone()).collect(),
            )),
            _ => (!self.replaced.is_empty()).then(|| QuarantineDelete::Batches(self.replaced.clone())),
        }
    }

    /// Returns the loaded files whose rows outlive the run.
    fn staying<'a>(&self, loaded: &LoadedFiles<'a>, skips: bool) -> Vec<&'a LoadedFile> {
        let leaving: HashSet<_> =
            (self.restated.iter().filter(|loaded_file| loaded_file.gone == Some(Removal::Replaced)))
                .map(|loaded_file| (&loaded_file.file, loaded_file.revision))
                .collect();
        // Under `skip`, a copy of a reverted file must not bring the reverted rows back.
        let counts = |loaded_file: &LoadedFile| {
            loaded_file.has_rows()
                || (skips && loaded_file.rows > 0 && loaded_file.gone == Some(Removal::Reverted))
        };
        loaded
            .files
            .iter()
            .filter(|loaded_file| {
                counts(loaded_file) && !leaving.contains(&(&loaded_file.file, loaded_file.revision))
            })
            .collect()
    }

    /// Applies `on_duplicate_file` to the copies of other files, and in an append to any files with equal content.
    ///
    /// A file is hashed in advance only if it has the size of another, or is compressed. Under `fail`, duplicates among
    /// the new files are found as they are read, when it is known whether they have rows.
    pub fn filter_duplicates(&mut self, table_state: &TableState, loaded: &LoadedFiles) -> Result<()> {
        let plan = table_state.plan();
        let skips = match plan.source.on_duplicate_file {
            OnDuplicateFile::Load => {
                self.inputs.iter_mut().for_each(|input| input.copy_of = None);
                return Ok(());
            }
            policy => policy == OnDuplicateFile::Skip,
        };
        let appends = plan.write_mode == WriteMode::Append;
        let mut originals = HashMap::new();
        let mut sizes = HashMap::<u64, usize>::new();
        for loaded_file in self.staying(loaded, skips).into_iter().rev().filter(|_| appends) {
            note(&mut originals, &loaded_file.content(), loaded_file.path());
            sizes.extend(
                loaded_file
                    .unpacked
                    .iter()
                    .map(|unpacked| unpacked.size)
                    .chain([loaded_file.size])
                    .map(|size| (size, 2)),
            );
        }
        self.originals = appends.then(|| originals.clone());
        let mut has_packed = false;
        for input in self.inputs.iter().filter(|_| skips && appends) {
            *sizes.entry(input.file.size).or_default() += 1;
            has_packed = has_packed || input.file.is_packed()?;
        }
        let new: HashSet<_> = self.inputs.iter().map(|input| input.path.clone()).collect();
        let mut refused = Vec::new();
        for mut input in std::mem::take(&mut self.inputs) {
            if input.is_file() && (has_packed || sizes.get(&input.file.size).is_some_and(|&count| count > 1))
            {
                let content = input.file.content_hash()?;
                match original_of(&originals, content).filter(|original| *original != input.path) {
                    Some(original) => input.copy_of = Some(original),
                    None if skips => note(&mut originals, content, &input.path),
                    None => {}
                }
            }
            match &input.copy_of {
                Some(original) if skips => {
                    let message = format!("passed over, because it has the same content as {original}");
                    self.warnings
                        .push(Diagnostic::warning(Code::DuplicateFile, message).in_file(&input.path));
                    self.restated.push(input.to_loaded_file(input.file.content_hash()?, 0));
                }
                Some(original) if !new.contains(original) => refused.push(duplicate(&input.path, original)),
                _ => self.inputs.push(input),
            }
        }
        if refused.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, refused)) }
    }

    /// Builds the run record's list of loaded files, once the inputs are read. Returns None if the input was a stream
    /// that turned out to be loaded already, and may be skipped.
    pub fn into_loaded_files(
        self,
        load: &LoadContext,
        staged: &StagedChanges,
        counted: &[FileResult],
    ) -> Result<Option<Vec<LoadedFile>>> {
        let skips = load.table.plan.source.on_duplicate_file == OnDuplicateFile::Skip;
        let mut originals = self.originals;
        let mut new = Vec::new();
        for (at, input) in self.inputs.iter().enumerate() {
            let read = &staged.files[at];
            let rows = counted[at].rows;
            if input.edition.is_none() && rows > 0 {
                let known =
                    originals.as_ref().and_then(|originals| original_of(originals, &read.content_hash));
                match input.copy_of.clone().or(known) {
                    Some(original) if !input.can_repeat() && (skips || original == input.path) => {
                        return Ok(None);
                    }
                    Some(original) if original != input.path => {
                        return Err(Error::rejected(duplicate(&input.path, &original)));
                    }
                    _ => originals
                        .iter_mut()
                        .for_each(|originals| note(originals, &read.content_hash, &input.path)),
                }
            }
            let time_if_empty = input.role.time_if_empty.clone().filter(|_| rows == 0);
            new.push(LoadedFile {
                run: load.run.id.clone(),
                anonymous: !load.table.plan.control_columns,
                key_logs: staged.key_log_files_of(at),
                snapshot_time: read.snapshot_time.clone().or(time_if_empty),
                ..input.to_loaded_file(&read.content_hash, rows)
            });
        }
        // A file's load position is that of its first entry, and a rebuild gives each file a new position.
        let reloaded: HashSet<_> =
            new.iter().map(|loaded_file| (&loaded_file.file, loaded_file.revision)).collect();
        let others = self
            .restated
            .into_iter()
            .filter(|loaded_file| !reloaded.contains(&(&loaded_file.file, loaded_file.revision)));
        Ok(Some([others.collect(), new].concat()))
    }
}

fn note(originals: &mut HashMap<String, String>, content: &ContentHash, path: &str) {
    originals.extend(content.hashes().map(|hash| (hash.to_owned(), path.to_owned())));
}

fn original_of(originals: &HashMap<String, String>, content: &ContentHash) -> Option<String> {
    content.hashes().find_map(|hash| originals.get(hash)).cloned()
}

fn duplicate(file: &str, original: &str) -> Diagnostic {
    Diagnostic::error(
        Code::DuplicateFile,
        format!("this file has the same content as {original}, so its rows would be loaded twice"),
    )
    .in_file(file)
    .with_help("take this file out of the source, or set `source.on_duplicate_file` to `skip` or `load`")
}
