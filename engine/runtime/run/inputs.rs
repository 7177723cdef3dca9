//! Which of a source's files a run reads, so that each loads once.

use std::collections::{BTreeMap, HashMap, HashSet};

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::{OnChangedFile, Plan, TableRef, WriteMode};
use xxhash_rust::xxh3::xxh3_128;

pub(super) use super::pending::Pending;
use super::{Opened, extract, layers, rebuild};
use crate::error::{Error, ErrorKind, Result};
use crate::lake::Stored;
use crate::layout::BATCH_ID;
use crate::ledger::{Batch, Gone, Ledger};
use crate::merge::LoadOrder;
use crate::options::Options;
use crate::source::{self, SourceFile};
use crate::work::Work;

/// A source file, or what counts as one.
#[derive(Clone)]
pub(crate) struct Input {
    pub file: SourceFile,
    /// For rows from the lake: text that changes exactly when they may have.
    pub edition: Option<String>,
    pub revision: u32,
    pub batch_id: String,
    /// Whether it takes the place of the file's earlier revisions.
    pub replaces: bool,
    /// Whether it is a batch that a repair took out of the table that is read. It has no rows.
    pub withdrawn: bool,
    /// For rows that were replayed in the table that is read: the file that they belong to.
    pub belongs_to: Option<String>,
    /// For rows that were held back: their place in the [`LoadOrder`].
    pub rank: Option<u32>,
}

impl Input {
    pub fn of_file(file: SourceFile) -> Self {
        Self {
            file,
            edition: None,
            revision: 0,
            batch_id: String::new(),
            replaces: false,
            withdrawn: false,
            belongs_to: None,
            rank: None,
        }
    }

    /// The quarantined rows of one batch.
    pub fn held(file: SourceFile, batch_id: String) -> Self {
        Self { edition: Some(batch_id.clone()), batch_id, ..Self::of_file(file) }
    }

    pub(super) fn can_repeat(&self) -> bool {
        self.edition.is_some() || self.file.repeatable()
    }

    pub(super) fn at_revision(self, revision: u32) -> Self {
        Self { revision, batch_id: Batch::id(&self.file.identity, revision), ..self }
    }

    pub(super) fn batch(&self, content_hash: &str, rows: u64) -> Batch {
        Batch {
            file: self.file.identity.clone(),
            revision: self.revision,
            size: self.file.size,
            stamp: self.file.stamp.clone(),
            content_hash: self.edition.as_deref().unwrap_or(content_hash).to_owned(),
            rows,
            replaces: self.replaces,
            belongs_to: self.belongs_to.clone(),
            ..Batch::default()
        }
    }

    /// Content is hashed only when the stamp leaves it in doubt.
    pub(super) fn is(&self, loaded: &Batch) -> Result<bool> {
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

/// A ledger's batches by file, each file's in order of revision.
pub(super) struct Loaded<'a>(HashMap<&'a str, Vec<&'a Batch>>);

impl<'a> Loaded<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        let mut files = HashMap::<_, Vec<_>>::new();
        ledger.batches.iter().for_each(|batch| files.entry(batch.file.as_str()).or_default().push(batch));
        files.values_mut().for_each(|revisions| revisions.sort_by_key(|batch| batch.revision));
        Self(files)
    }

    pub fn revisions(&self, file: &str) -> &[&'a Batch] {
        self.0.get(file).map_or(&[], Vec::as_slice)
    }

    pub fn with_rows(&self, file: &str) -> Vec<&'a Batch> {
        self.revisions(file).iter().copied().filter(|batch| batch.has_rows()).collect()
    }

    pub fn next_revision(&self, file: &str) -> u32 {
        self.revisions(file).last().map_or(1, |last| last.revision + 1)
    }

    /// The revision that an input still is: the last that counts, or one that was reverted since.
    pub fn same_as(&self, input: &Input, with_reverted: bool) -> Result<Option<&'a Batch>> {
        let revisions = self.revisions(&input.file.identity).iter().rev();
        for (age, &batch) in revisions.enumerate() {
            if batch.gone != Some(Gone::Replaced) && (age == 0 || with_reverted) && input.is(batch)? {
                return Ok(Some(batch));
            }
            if batch.gone != Some(Gone::Reverted) {
                break;
            }
        }
        Ok(None)
    }
}

pub(crate) async fn list(opened: &Opened, options: &Options) -> Result<Vec<Input>> {
    let source = &opened.plan().source;
    if let Some(database) = source.database.as_ref().filter(|_| options.source.is_none()) {
        return Ok(vec![extract::input(opened, &database.extract, options)?]);
    }
    match (&options.source, &source.table, &source.query) {
        (None, Some(table), _) => layers::of_table(opened, table, options).await,
        (None, _, Some(query)) => layers::of_query(opened, query, options).await.map(|input| vec![input]),
        (path, ..) => {
            let files = source::list(&opened.table, path.as_deref())?.into_iter();
            Ok(files.map(|file| Input::of_file(file.until(&options.stop))).collect())
        }
    }
}

pub(super) fn select(
    opened: &Opened,
    listed: Vec<Input>,
    parents: &BTreeMap<TableRef, Stored>,
    work: &Work,
) -> Result<Pending> {
    let (plan, loaded) = (opened.plan(), Loaded::new(&opened.ledger));
    if on_change(plan) == Some(OnChangedFile::Replace) && !plan.control_columns {
        let message = "`on_changed_file: replace` finds a file's old rows by their control columns";
        let help = "set `table.enable_control_columns: true`, or choose `fail` or `append`";
        return Err(Error::usage(Diagnostic::error("no_control_columns", message).with_help(help)));
    }
    let mut pending = Pending { basis: basis(plan, &listed, parents), ..Pending::default() };
    match opened.rebuilding {
        true => rebuild::select(&mut pending, opened, &loaded, listed, work)?,
        false => select_changes(&mut pending, opened, &loaded, listed, work)?,
    }
    pending.sift_duplicates(opened)?;
    Ok(pending)
}

fn select_changes(
    pending: &mut Pending,
    opened: &Opened,
    loaded: &Loaded,
    listed: Vec<Input>,
    work: &Work,
) -> Result<()> {
    let (plan, overwrites) = (opened.plan(), opened.plan().write_mode == WriteMode::Overwrite);
    let same = work.crew.each(listed.len(), async |at| loaded.same_as(&listed[at], !overwrites))?;
    let is_settled =
        opened.ledger.state().is_some_and(|state| state.basis == pending.basis) && !opened.evolution.is_due;
    let reloads = overwrites && (!is_settled || same.contains(&None) || plan.reads_clock());
    let reverted = || same.iter().flatten().filter(|batch| batch.gone == Some(Gone::Reverted));
    if reloads && !same.contains(&None) && reverted().next().is_some() {
        let told = "this file was reverted, so the table is not overwritten until some file changes";
        pending.warnings.extend(reverted().map(|batch| reverted_file(batch, told)));
        return Ok(());
    }
    if reloads && plan.replaces_table() {
        // Their rows go with this run, so they count as loaded no more.
        let staying: HashSet<_> = listed.iter().map(|input| &input.file.identity).collect();
        let gone =
            opened.ledger.batches.iter().filter(|batch| batch.has_rows() && !staying.contains(&batch.file));
        pending.restated.extend(gone.map(|batch| Batch { gone: Some(Gone::Replaced), ..batch.clone() }));
    }
    let mut refused = Vec::new();
    for (input, same) in listed.into_iter().zip(same) {
        match same {
            Some(batch) if reloads && batch.gone.is_some() && loaded.with_rows(&batch.file).is_empty() => {}
            Some(batch) if reloads && batch.gone.is_some() => {
                let told = "this file was reverted, but is loaded again, since its earlier rows go with this overwrite";
                pending.warnings.push(reverted_file(batch, told));
                pending.inputs.push(input.at_revision(batch.revision));
            }
            Some(batch) if reloads => pending.inputs.push(input.at_revision(batch.revision)),
            Some(batch) if input.file.stamp == batch.stamp => {}
            Some(batch) => pending.restated.push(Batch { stamp: input.file.stamp, ..batch.clone() }),
            // As a snapshot it would empty the table.
            None if input.withdrawn && plan.delete_missing => {}
            None => refused.extend(take_up(pending, opened, loaded, input)?),
        }
    }
    if pending.inputs.iter().any(|input| input.belongs_to.is_some()) {
        let order = LoadOrder::new(&opened.ledger.batches);
        for input in &mut pending.inputs {
            input.rank = input.belongs_to.as_ref().and_then(|file| order.of_file(file));
        }
    }
    if refused.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, refused)) }
}

/// Adds a new or changed file to the pending ones, or tells why its change rejects the run.
fn take_up(
    pending: &mut Pending,
    opened: &Opened,
    loaded: &Loaded,
    input: Input,
) -> Result<Option<Diagnostic>> {
    let (plan, file) = (opened.plan(), &input.file.identity);
    let earlier = loaded.with_rows(file);
    // Each stream or extract is new, whatever its name.
    let policy = on_change(plan).filter(|_| input.can_repeat() && input.file.extraction().is_none());
    let revision = loaded.next_revision(file);
    match policy {
        Some(OnChangedFile::Fail) if !earlier.is_empty() => return Ok(Some(changed(&input))),
        Some(OnChangedFile::Replace) => {
            let has_ids = opened.stored.as_ref().is_some_and(|view| view.stored.has_column(BATCH_ID));
            if earlier.iter().any(|batch| batch.anonymous || !has_ids) {
                let message = "this file was loaded without control columns, so its old rows cannot be found";
                let fault = Diagnostic::error("no_control_columns", message).in_file(file);
                return Err(Error::usage(
                    fault.with_help("run `apply --rebuild` to load the whole table anew"),
                ));
            }
            pending.replaced.extend(earlier.iter().map(|batch| batch.own_id()));
            pending
                .restated
                .extend(earlier.iter().map(|&batch| Batch { gone: Some(Gone::Replaced), ..batch.clone() }));
        }
        _ if input.withdrawn && !earlier.is_empty() && plan.write_mode != WriteMode::Overwrite => {
            let message =
                "a repair took this batch out of the table that is read, but its rows stay in this one";
            let help = "run `apply --rebuild` on this table, or `revert` the run that loaded the batch";
            pending
                .warnings
                .push(Diagnostic::warning("withdrawn_batch", message).in_file(file).with_help(help));
        }
        _ => {}
    }
    let is_only_one = policy == Some(OnChangedFile::Replace)
        || (earlier.is_empty() && loaded.revisions(file).iter().any(|batch| batch.gone.is_some()));
    pending.inputs.push(Input { replaces: revision > 1 && is_only_one, ..input.at_revision(revision) });
    Ok(None)
}

/// None for the write modes that always load a changed file.
pub(super) fn on_change(plan: &Plan) -> Option<OnChangedFile> {
    (plan.write_mode == WriteMode::Append).then_some(plan.source.on_changed_file)
}

fn reverted_file(batch: &Batch, message: &str) -> Diagnostic {
    let help = "mend the file or take it out of the source; `apply --rebuild` loads it as it is";
    Diagnostic::warning("reverted_file", message.to_owned()).in_file(&batch.file).with_help(help)
}

fn changed(input: &Input) -> Diagnostic {
    let (message, help) = match input.edition {
        Some(_) if input.withdrawn => (
            "this batch was loaded before, and a repair has taken it out of the table that is read",
            "set `source.on_changed_file: replace` to follow that table's repairs, or run `apply --rebuild` once",
        ),
        Some(_) => (
            "these rows were loaded before, and have changed in the lake",
            "set `source.on_changed_file: replace` to swap the old rows for the new, or run `apply --rebuild` once",
        ),
        None => (
            "this file was loaded before, and its content has changed",
            "set `source.on_changed_file` to `replace` to swap its old rows for the new, or to `append` to keep \
             both; or restore it and send the new rows under a new name",
        ),
    };
    Diagnostic::error("changed_file", message).in_file(&input.file.identity).with_help(help)
}

/// What an overwrite's result depends on, besides the files' content.
fn basis(plan: &Plan, listed: &[Input], parents: &BTreeMap<TableRef, Stored>) -> String {
    let files = listed.iter().map(|input| input.file.identity.clone());
    let parents = parents.values().map(|parent| format!("{} {}", parent.id(), parent.version()));
    let parts: Vec<_> = [plan.fingerprint()].into_iter().chain(files).chain(parents).collect();
    format!("{:032x}", xxh3_128(parts.join("\0").as_bytes()))
}
