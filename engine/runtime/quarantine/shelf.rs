//! A table's open rows, with what is known of the files that they came from.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use ingestia_core::plan::Plan;

use super::row::{Row, Which, scan};
use super::secrets::{Secrets, sensitive_sources};
use super::{at, open};
use crate::error::Result;
use crate::lake::{Storage, Stored, View};
use crate::ledger::{self, Batch, Ledger};
use crate::project::Table;
use crate::run::Opened;
use crate::source::held::{Form, Needs, marks};
use crate::work::Work;

pub(super) struct Shelf {
    pub plan: Arc<Plan>,
    pub needs: Needs,
    /// By `_batch_id`, in load order.
    pub files: IndexMap<String, HeldFile>,
    /// None while no row was ever held.
    pub view: Option<View>,
    which: Which,
}

/// One revision of a source file that has open rows.
pub(super) struct HeldFile {
    pub identity: String,
    pub form: Arc<Form>,
    /// Whether its run kept no form, and wrote `_row` without marks.
    pub is_guessed: bool,
    /// Today's names for its fields, where they bind by position.
    pub renames: HashMap<String, String>,
    pub secrets: Secrets,
}

/// Opens a table for a command that writes nothing. A quarantine step that a crash left is taken on a
/// scratch layer, so the rows are those that a replay would find.
pub(super) async fn look_at(table: &Table, work: &Arc<Work>) -> Result<Opened> {
    let storage = Storage::new(true)?;
    let place = storage.place(&table.location()?)?;
    let stored = ledger::open_table(&place).await?;
    let ledger = Ledger::salvage(stored.as_ref()).await?;
    let opened = Opened::with_marks(table, &storage, place, stored, ledger).await?;
    opened.catch_up(work).await?;
    Ok(opened)
}

impl Shelf {
    pub async fn open(opened: &Opened, work: &Work) -> Result<Self> {
        Self::of(opened, Which::Open, work).await
    }

    /// Takes other rows for the open ones.
    pub async fn of(opened: &Opened, which: Which, work: &Work) -> Result<Self> {
        Self::over(opened, open(&opened.quarantine).await?, which, work).await
    }

    /// Takes some files of the quarantine's folder for its live ones.
    pub async fn over(opened: &Opened, view: Option<View>, which: Which, work: &Work) -> Result<Self> {
        let plan = opened.table.plan().clone();
        let (mut identities, mut runs) = (HashMap::new(), HashSet::new());
        if let Some(view) = &view {
            let note = |row: Row| {
                identities.insert(row.batch, row.file);
                runs.insert(row.run);
                Ok(())
            };
            scan(view, which, &[at::FILE, at::BATCH, at::RUN], work, note).await?;
        }
        let stored = opened.stored.as_ref().filter(|_| opened.ledger.head.is_some() && !runs.is_empty());
        let forms = match stored {
            Some(view) => forms(&view.stored, runs).await?,
            None => HashMap::new(),
        };
        let (needs, sensitive) = (Needs::of(&plan)?, sensitive_sources(&plan));
        let file = |(batch, identity): (String, String)| {
            let kept = forms.get(&batch).cloned();
            let is_guessed = kept.is_none();
            let form = kept.unwrap_or_else(|| Arc::new(Form::guess(&identity, &plan.source)));
            let renames = needs.renames(&form);
            let secrets = Secrets::new(&sensitive, &form, &renames);
            (batch, HeldFile { identity, form, is_guessed, renames, secrets })
        };
        let mut files: IndexMap<_, _> = identities.into_iter().map(file).collect();
        let loaded = opened.ledger.batches.iter().map(Batch::own_id);
        let order: HashMap<_, _> = loaded.zip(0_usize..).collect();
        files.sort_by_cached_key(|batch, _| (order.get(batch).copied(), batch.clone()));
        Ok(Self { plan, needs, files, view, which })
    }

    /// Visits the open rows in their stored order, each with its file's place in `files`.
    pub async fn scan(&self, work: &Work, mut visit: impl FnMut(usize, Row) -> Result<()>) -> Result<()> {
        let Some(view) = &self.view else { return Ok(()) };
        let with_file = |mut row: Row| {
            let Some((at, _, file)) = self.files.get_full(&row.batch) else { return Ok(()) };
            // Without marks, only a fault tells bad bytes from text that looks like them.
            if file.is_guessed && row.violations.iter().any(|name| name.starts_with("type:")) {
                row.json = marks::with_shown_bytes(&row.json);
            }
            visit(at, row)
        };
        scan(view, self.which, &view.all_columns(), work, with_file).await
    }
}

/// The forms that these runs kept, by batch.
async fn forms(stored: &Stored, runs: HashSet<String>) -> Result<HashMap<String, Arc<Form>>> {
    let unseen = RefCell::new(runs.clone());
    let is_last = |record: &ledger::Record| {
        let mut unseen = unseen.borrow_mut();
        unseen.remove(&record.told.run_id);
        unseen.is_empty()
    };
    let records = ledger::chain(stored, is_last).await?;
    let mut forms = HashMap::new();
    for record in records.into_iter().rev().filter(|record| runs.contains(&record.told.run_id)) {
        for shared in record.state.quarantine.forms {
            let form = Arc::new(shared.form);
            forms.extend(shared.batches.into_iter().map(|batch| (batch, form.clone())));
        }
    }
    Ok(forms)
}
