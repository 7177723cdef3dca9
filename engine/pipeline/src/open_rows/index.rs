//! An index of a table's open quarantined rows by the files that they came from.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::plan::Plan;
use ingestia_project::project::Table;
use ingestia_sources::quarantined::guess_format_info;
use ingestia_sources::reader;
use ingestia_sources::scan::RequiredColumns;
use ingestia_table::delta::{Snapshot, SnapshotReader, Storage};
use ingestia_table::run_log::{self, LoadedFile, RunLog, SourceFormatInfo};

use crate::quarantine::{Row, SensitiveColumns, StatusFilter, field, open, scan, sensitive_sources};
use crate::table_state::TableState;

/// The source files that have open rows in a table's quarantine, and a reader of those rows.
pub struct OpenRowIndex {
    pub plan: Arc<Plan>,
    pub needs: RequiredColumns,
    /// The files by `_batch_id`, in load order.
    pub files: IndexMap<String, QuarantinedFile>,
    /// The reader of the quarantine table. None if no row was ever quarantined.
    pub reader: Option<SnapshotReader>,
    which: StatusFilter,
}

/// One revision of a source file that has open rows.
pub struct QuarantinedFile {
    pub identity: String,
    pub form: Arc<SourceFormatInfo>,
    /// Whether `form` is a guess, because the run recorded no format and wrote `_row` without markers.
    pub is_guessed: bool,
    /// The current names of the file's fields, for fields that bind by position.
    pub renames: HashMap<String, String>,
    pub secrets: SensitiveColumns,
}

/// Opens a table for a command that writes nothing. A quarantine step that a crash interrupted is completed on a
/// temporary overlay, so the open rows are the ones that a replay would find.
pub async fn open_read_only(
    table: &Table,
    storage: &Storage,
    resources: &Arc<ExecResources>,
) -> Result<TableState> {
    let storage = storage.overlaid()?;
    let store = storage.table_store(&table.location()?)?;
    let stored = run_log::open_table(&store).await?;
    let run_log = RunLog::salvage(stored.as_ref()).await?;
    let table_state = TableState::with_marks(table, &storage, store, stored, run_log).await?;
    table_state.catch_up(resources).await?;
    Ok(table_state)
}

impl OpenRowIndex {
    pub async fn open(table_state: &TableState, resources: &ExecResources) -> Result<Self> {
        Self::of(table_state, StatusFilter::Open, resources).await
    }

    /// Indexes the rows that `which` selects, instead of the open rows.
    pub async fn of(
        table_state: &TableState,
        which: StatusFilter,
        resources: &ExecResources,
    ) -> Result<Self> {
        Self::over(table_state, open(&table_state.quarantine).await?, which, resources).await
    }

    /// Indexes the files of `reader`, instead of the quarantine's live files.
    pub async fn over(
        table_state: &TableState,
        reader: Option<SnapshotReader>,
        which: StatusFilter,
        resources: &ExecResources,
    ) -> Result<Self> {
        let plan = table_state.table.plan().clone();
        let mut identities = HashMap::new();
        let mut runs = HashSet::new();
        if let Some(reader) = &reader {
            let note = |row: Row| {
                identities.insert(row.batch, row.file);
                runs.insert(row.run);
                Ok(())
            };
            scan(reader, which, &[field::FILE, field::BATCH, field::RUN], resources, note).await?;
        }
        let stored =
            table_state.stored.as_ref().filter(|_| table_state.run_log.head.is_some() && !runs.is_empty());
        let forms = match stored {
            Some(reader) => forms(&reader.snapshot, runs).await?,
            None => HashMap::new(),
        };
        let needs = RequiredColumns::of(&plan)?;
        let sensitive = sensitive_sources(&plan);
        let file = |(batch, identity): (String, String)| {
            let kept = forms.get(&batch).cloned();
            let is_guessed = kept.is_none();
            let form = kept.unwrap_or_else(|| Arc::new(guess_format_info(&identity, &plan.source)));
            let renames = needs.renames(&form);
            let secrets = SensitiveColumns::new(&sensitive, &form, &renames);
            (batch, QuarantinedFile { identity, form, is_guessed, renames, secrets })
        };
        let mut files: IndexMap<_, _> = identities.into_iter().map(file).collect();
        let loaded = table_state.run_log.loaded_files.iter().map(LoadedFile::own_id);
        let order: HashMap<_, _> = loaded.zip(0_usize..).collect();
        files.sort_by_cached_key(|batch, _| (order.get(batch).copied(), batch.clone()));
        Ok(Self { plan, needs, files, reader, which })
    }

    /// Visits the open rows in their stored order, each with its file's index in `files`.
    pub async fn scan(
        &self,
        resources: &ExecResources,
        mut visit: impl FnMut(usize, Row) -> Result<()>,
    ) -> Result<()> {
        let Some(reader) = &self.reader else { return Ok(()) };
        let with_file = |mut row: Row| {
            let Some((at, _, file)) = self.files.get_full(&row.batch) else { return Ok(()) };
            // Without markers, only a type violation distinguishes invalid bytes from text that looks like them.
            if file.is_guessed && row.violations.iter().any(|name| name.starts_with("type:")) {
                row.json = reader::with_shown_bytes(&row.json);
            }
            visit(at, row)
        };
        scan(reader, self.which, &reader.all_columns(), resources, with_file).await
    }
}

/// Reads the source formats that these runs recorded, by `_batch_id`.
async fn forms(stored: &Snapshot, runs: HashSet<String>) -> Result<HashMap<String, Arc<SourceFormatInfo>>> {
    let unseen = RefCell::new(runs.clone());
    let is_last = |record: &run_log::RunRecord| {
        let mut unseen = unseen.borrow_mut();
        unseen.remove(&record.summary.run_id);
        unseen.is_empty()
    };
    let records = run_log::chain(stored, is_last).await?;
    let mut forms = HashMap::new();
    for record in records.into_iter().rev().filter(|record| runs.contains(&record.summary.run_id)) {
        for shared in record.state.quarantine.forms {
            let form = Arc::new(shared.form);
            forms.extend(shared.batches.into_iter().map(|batch| (batch, form.clone())));
        }
    }
    Ok(forms)
}
