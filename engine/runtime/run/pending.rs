//! What a run is about to load, less the files that repeat others; and what its record says of them.

use std::collections::{HashMap, HashSet};

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{OnDuplicateFile, WriteMode};

use super::{Input, Opened, Staged};
use crate::error::{Error, ErrorKind, Result};
use crate::job::Job;
use crate::ledger::{Batch, Gone, Sweep};
use crate::source;

#[derive(Default)]
pub(super) struct Pending {
    pub inputs: Vec<Input>,
    /// The ids of the batches whose rows give way to the inputs'.
    pub replaced: Vec<String>,
    /// Batches that are not read but are recorded: as gone, or so that they are not hashed again.
    pub restated: Vec<Batch>,
    /// For a rebuild: why it needs consent, if it would lose the rows of a file's earlier revisions.
    pub losses: Vec<Diagnostic>,
    pub basis: String,
    pub warnings: Vec<Diagnostic>,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.replaced.is_empty()
    }

    /// The open quarantined rows that go, because the run judges their source anew.
    pub fn sweep(&self, job: &Job) -> Option<Sweep> {
        match job.plan.write_mode {
            // They are left from a table that was deleted.
            _ if job.stored.is_none() => job.has_held_rows.then_some(Sweep::All),
            _ if job.replaces_table() => Some(Sweep::All),
            WriteMode::Overwrite => {
                Some(Sweep::Files(self.inputs.iter().map(|input| input.file.identity.clone()).collect()))
            }
            _ => (!self.replaced.is_empty()).then(|| Sweep::Batches(self.replaced.clone())),
        }
    }

    /// The loaded batches whose rows outlive the run, the last first. None if repeats may load.
    fn originals<'a>(&self, opened: &'a Opened) -> Option<Vec<&'a Batch>> {
        let plan = opened.plan();
        let leaving: HashSet<_> = (self.restated.iter().filter(|batch| batch.gone.is_some()))
            .map(|batch| (&batch.file, batch.revision))
            .collect();
        // A copy that was passed over must not bring reverted rows back.
        let skips = plan.source.on_duplicate_file == OnDuplicateFile::Skip;
        let counts = |batch: &Batch| {
            batch.has_rows() || (skips && batch.rows > 0 && batch.gone == Some(Gone::Reverted))
        };
        let stays = |batch: &&Batch| counts(batch) && !leaving.contains(&(&batch.file, batch.revision));
        (plan.write_mode == WriteMode::Append && plan.source.on_duplicate_file != OnDuplicateFile::Load)
            .then(|| opened.ledger.batches.iter().rev().filter(stays).collect())
    }

    /// Only a file with the size of another can repeat it, so only such a file is hashed ahead.
    /// Under `fail`, repeats among the new files are found as they are read, when it is known
    /// whether they have rows.
    pub fn sift_duplicates(&mut self, opened: &Opened) -> Result<()> {
        let Some(loaded) = self.originals(opened) else { return Ok(()) };
        let skips = opened.plan().source.on_duplicate_file == OnDuplicateFile::Skip;
        let (mut originals, mut sizes) = (by_content(&loaded), HashMap::<u64, usize>::new());
        let new = self.inputs.iter().filter(|_| skips).map(|input| (input.file.size, 1));
        (loaded.iter().map(|batch| (batch.size, 2)).chain(new))
            .for_each(|(size, count)| *sizes.entry(size).or_default() += count);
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
                    self.restated.push(input.batch(hash, 0));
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
        job: &Job,
        staged: &Staged,
        counted: &[FileResult],
    ) -> Result<Option<Vec<Batch>>> {
        let batch = |(at, input): (usize, &Input)| Batch {
            run: job.run_id.clone(),
            anonymous: !job.plan.control_columns,
            traces: staged.traces_of(at),
            ..input.batch(&staged.files[at].content_hash, counted[at].rows)
        };
        let new: Vec<_> = self.inputs.iter().enumerate().map(batch).collect();
        if let Some(mut originals) = self.originals(opened).as_deref().map(by_content) {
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
        // A batch has the place of its first entry, and a rebuild gives each a new one.
        let reloaded: HashSet<_> = new.iter().map(|batch| (&batch.file, batch.revision)).collect();
        let others =
            self.restated.into_iter().filter(|batch| !reloaded.contains(&(&batch.file, batch.revision)));
        Ok(Some([others.collect(), new].concat()))
    }
}

fn by_content(batches: &[&Batch]) -> HashMap<String, String> {
    batches.iter().map(|batch| (batch.content_hash.clone(), batch.file.clone())).collect()
}

fn duplicate(file: &str, original: &str) -> Diagnostic {
    Diagnostic::error(
        "duplicate_file",
        format!("this file has the same content as {original}, so its rows would be loaded twice"),
    )
    .in_file(file)
    .with_help("remove it, or set `source.on_duplicate_file` to `skip` or `load`")
}
