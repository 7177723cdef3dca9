//! Which of a source's files a run reads, so that each loads once.

use std::collections::{BTreeMap, HashMap, HashSet};

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{OnChangedFile, OnDuplicateFile, Plan, TableRef, WriteMode};
use xxhash_rust::xxh3::xxh3_128;

use super::{Opened, layers};
use crate::error::{Error, ErrorKind, Result};
use crate::lake::Stored;
use crate::ledger::Batch;
use crate::options::Options;
use crate::source::{self, FileRead, SourceFile};
use crate::work::Work;

/// A source file, or what counts as one.
#[derive(Clone)]
pub(crate) struct Input {
    pub file: SourceFile,
    /// For rows from the lake: text that changes exactly when they may have.
    pub edition: Option<String>,
    pub revision: u32,
    pub batch_id: String,
}

impl Input {
    pub(super) fn of_file(file: SourceFile) -> Self {
        Self { file, edition: None, revision: 0, batch_id: String::new() }
    }

    pub(super) fn can_repeat(&self) -> bool {
        self.edition.is_some() || self.file.repeatable()
    }

    fn at_revision(self, revision: u32) -> Self {
        Self { revision, batch_id: Batch::id(&self.file.identity, revision), ..self }
    }

    fn batch(&self, content_hash: &str, rows: u64) -> Batch {
        let SourceFile { identity, size, stamp, .. } = &self.file;
        let content_hash = self.edition.as_deref().unwrap_or(content_hash).to_owned();
        Batch {
            file: identity.clone(),
            revision: self.revision,
            size: *size,
            stamp: stamp.clone(),
            content_hash,
            rows,
        }
    }

    /// Content is hashed only when the stamp leaves it in doubt.
    fn is(&self, loaded: &Batch) -> Result<bool> {
        match &self.edition {
            Some(edition) => Ok(*edition == loaded.content_hash),
            None if !self.file.repeatable() || self.file.size != loaded.size => Ok(false),
            None => {
                Ok(self.file.stamp == loaded.stamp
                    || source::content_hash(&self.file)? == loaded.content_hash)
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Pending {
    pub inputs: Vec<Input>,
    /// Files that are not read but are worth recording, so that they are not hashed again.
    passed_over: Vec<Batch>,
    pub basis: String,
    pub warnings: Vec<Diagnostic>,
}

pub(super) async fn list(opened: &Opened, options: &Options) -> Result<Vec<Input>> {
    let source = &opened.plan().source;
    match (&options.source, &source.table, &source.query) {
        (None, Some(table), _) => layers::of_table(opened, table, options).await,
        (None, _, Some(query)) => layers::of_query(opened, query, options).await.map(|input| vec![input]),
        (path, ..) => {
            Ok(source::list(&opened.table, path.as_deref())?.into_iter().map(Input::of_file).collect())
        }
    }
}

pub(super) fn select(
    opened: &Opened,
    listed: Vec<Input>,
    parents: &BTreeMap<TableRef, Stored>,
    work: &Work,
) -> Result<Pending> {
    let plan = opened.plan();
    let loaded: HashMap<_, _> = opened.ledger.batches.iter().map(|batch| (&batch.file, batch)).collect();
    let same = work.crew.each(listed.len(), async |at| {
        loaded.get(&listed[at].file.identity).map_or(Ok(false), |batch| listed[at].is(batch))
    })?;
    let mut pending = Pending { basis: basis(plan, &listed, parents), ..Pending::default() };
    let is_settled =
        opened.ledger.state().is_some_and(|state| state.basis == pending.basis) && !opened.evolution.is_due;
    let reloads = plan.write_mode == WriteMode::Overwrite
        && (!is_settled || same.contains(&false) || plan.reads_clock());
    if reloads && plan.replaces_table() {
        // Their rows go with this run, so they count as loaded no more.
        let staying: HashSet<_> = listed.iter().map(|input| &input.file.identity).collect();
        let gone =
            opened.ledger.batches.iter().filter(|batch| batch.rows > 0 && !staying.contains(&batch.file));
        pending.passed_over.extend(gone.map(|batch| Batch {
            stamp: String::new(),
            content_hash: String::new(),
            rows: 0,
            ..batch.clone()
        }));
    }
    let mut refused = Vec::new();
    for (input, is_same) in listed.into_iter().zip(same) {
        match loaded.get(&input.file.identity) {
            None => pending.inputs.push(input.at_revision(1)),
            Some(batch) if is_same && reloads => pending.inputs.push(input.at_revision(batch.revision)),
            Some(batch) if is_same && input.file.stamp == batch.stamp => {}
            Some(batch) if is_same => {
                pending.passed_over.push(Batch { stamp: input.file.stamp, ..Batch::clone(batch) })
            }
            // Each stream is new, whatever its name. And a file that had no rows has none to repeat.
            Some(batch) if refuses_changes(plan) && input.can_repeat() && batch.rows > 0 => {
                refused.push(changed(&input))
            }
            Some(batch) => pending.inputs.push(input.at_revision(batch.revision + 1)),
        }
    }
    if !refused.is_empty() {
        return Err(Error::new(ErrorKind::Rejected, refused));
    }
    pending.sift_duplicates(opened)?;
    Ok(pending)
}

fn refuses_changes(plan: &Plan) -> bool {
    plan.write_mode == WriteMode::Append && plan.source.on_changed_file == OnChangedFile::Fail
}

/// The loaded files that have rows, by the hash of their content. Empty if repeats may load.
fn originals(opened: &Opened) -> Option<HashMap<String, String>> {
    let plan = opened.plan();
    let with_rows = opened.ledger.batches.iter().rev().filter(|batch| batch.rows > 0);
    (plan.write_mode == WriteMode::Append && plan.source.on_duplicate_file != OnDuplicateFile::Load)
        .then(|| with_rows.map(|batch| (batch.content_hash.clone(), batch.file.clone())).collect())
}

impl Pending {
    /// Only a file with the size of another can repeat it, so only such a file is hashed ahead.
    /// Under `fail`, repeats among the new files are found as they are read, when it is known
    /// whether they have rows.
    fn sift_duplicates(&mut self, opened: &Opened) -> Result<()> {
        let Some(mut originals) = originals(opened) else { return Ok(()) };
        let skips = opened.plan().source.on_duplicate_file == OnDuplicateFile::Skip;
        let mut sizes = HashMap::<u64, usize>::new();
        let loaded = opened.ledger.batches.iter().filter(|batch| batch.rows > 0).map(|batch| (batch.size, 2));
        let new = self.inputs.iter().filter(|_| skips).map(|input| (input.file.size, 1));
        loaded.chain(new).for_each(|(size, count)| *sizes.entry(size).or_default() += count);
        let mut refused = Vec::new();
        for input in std::mem::take(&mut self.inputs) {
            let is_suspect =
                input.file.repeatable() && sizes.get(&input.file.size).is_some_and(|&count| count > 1);
            let hash = is_suspect.then(|| source::content_hash(&input.file)).transpose()?;
            let identity = &input.file.identity;
            match hash
                .as_ref()
                .and_then(|hash| Some((hash, originals.get(hash).filter(|original| *original != identity)?)))
            {
                Some((hash, original)) if skips => {
                    let message = format!("passed over, because it has the same content as {original}");
                    self.warnings.push(Diagnostic::warning("duplicate_file", message).in_file(identity));
                    self.passed_over.push(input.batch(hash, 0));
                }
                Some((_, original)) => refused.push(duplicate(identity, original)),
                None => {
                    originals.extend(hash.filter(|_| skips).map(|hash| (hash, identity.clone())));
                    self.inputs.push(input);
                }
            }
        }
        if refused.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, refused)) }
    }

    /// What the run record lists, once the inputs are read. None if the input was a stream that turned
    /// out to be loaded already, and may be passed over.
    pub fn batches(
        self,
        opened: &Opened,
        read: &[FileRead],
        counted: &[FileResult],
    ) -> Result<Option<Vec<Batch>>> {
        let new = self
            .inputs
            .iter()
            .zip(read)
            .zip(counted)
            .map(|((input, read), counted)| input.batch(&read.content_hash, counted.rows));
        let new: Vec<_> = new.collect();
        if let Some(mut originals) = originals(opened) {
            let skips = opened.plan().source.on_duplicate_file == OnDuplicateFile::Skip;
            for (input, batch) in self
                .inputs
                .iter()
                .zip(&new)
                .filter(|(input, batch)| input.edition.is_none() && batch.rows > 0)
            {
                match originals.insert(batch.content_hash.clone(), batch.file.clone()) {
                    Some(original) if !input.can_repeat() && (skips || original == batch.file) => {
                        return Ok(None);
                    }
                    Some(original) if original != batch.file => {
                        return Err(Error::rejected(duplicate(&batch.file, &original)));
                    }
                    _ => {}
                }
            }
        }
        Ok(Some([self.passed_over, new].concat()))
    }
}

fn changed(input: &Input) -> Diagnostic {
    let help = match input.edition {
        Some(_) => {
            "a source that changes as a whole suits the write modes overwrite, merge and scd2; \
                    `source.on_changed_file: append` would load all its rows again"
        }
        None => {
            "restore it and send the new rows under a new name, or set `source.on_changed_file: append` \
                 to load it beside its earlier rows"
        }
    };
    Diagnostic::error("changed_file", "this file was loaded before, and its content has changed")
        .in_file(&input.file.identity)
        .with_help(help)
}

fn duplicate(file: &str, original: &str) -> Diagnostic {
    Diagnostic::error(
        "duplicate_file",
        format!("this file has the same content as {original}, so its rows would be loaded twice"),
    )
    .in_file(file)
    .with_help("remove it, or set `source.on_duplicate_file` to `skip` or `load`")
}

/// What an overwrite's result depends on, besides the files' content.
fn basis(plan: &Plan, listed: &[Input], parents: &BTreeMap<TableRef, Stored>) -> String {
    let files = listed.iter().map(|input| input.file.identity.clone());
    let parents = parents.values().map(|parent| format!("{} {}", parent.id(), parent.version()));
    let parts: Vec<_> = [plan.fingerprint()].into_iter().chain(files).chain(parents).collect();
    format!("{:032x}", xxh3_128(parts.join("\0").as_bytes()))
}
