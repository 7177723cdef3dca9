//! The `sensitive` marks that a table inherits from the lake and from its inputs.

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_project::project::{self, Table};
use ingestia_sources::delta_table::DeltaVersion;
use ingestia_table::delta::{Snapshot, Storage, TableStore};
use ingestia_table::run_log::{self, Concealment, Renames, RunLog};

use super::TableState;
use crate::context::Input;

impl TableState {
    /// Like [`Self::new`], but adds the `sensitive` marks that the lake holds for the table.
    pub async fn with_marks(
        table: &Table,
        storage: &Storage,
        store: TableStore,
        stored: Option<Snapshot>,
        run_log: RunLog,
    ) -> Result<Self> {
        let table = table.inheriting(&project::marks_in_lake(table, stored.as_ref(), storage).await?);
        Self::new(&table, storage, store, stored, run_log)
    }

    /// Adds the `sensitive` marks of the Delta tables among the inputs. Returns None if they add none.
    pub async fn with_marks_of(&self, inputs: &[Input]) -> Result<Option<Self>> {
        let mut table = self.table.clone();
        for input in inputs {
            let Some(delta) = input.file.batch_source::<DeltaVersion>() else { continue };
            if let Some(source) = Snapshot::open(&Storage::real().table_store(&delta.folder)?).await? {
                table = table.inheriting(&project::delta_marks(&source, &input.path).await?);
            }
        }
        if table.plan().inherited == self.plan().inherited {
            return Ok(None);
        }
        let stored = self.stored.as_ref().map(|reader| reader.snapshot.clone());
        let table_state = Self::new(&table, &self.storage, self.store.clone(), stored, self.run_log.clone())?;
        Ok(Some(if self.rebuilding { table_state.asked_to_rebuild() } else { table_state }))
    }

    /// Fails if a column that inherited a mark would be exposed in the log or the run records.
    pub fn check_exposures(&self) -> Result<()> {
        let diagnostics = self.table.checked().exposures();
        if diagnostics.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, diagnostics)) }
    }

    /// Removes the values of masked columns from the stored run records. Returns a warning for each damaged record.
    pub async fn scrub_records(&self) -> Result<Vec<Diagnostic>> {
        let concealment = Concealment::of(self.plan(), &self.renames().await?);
        Ok(run_log::scrub(&self.store, &concealment).await?.iter().flat_map(Error::warnings).collect())
    }

    /// Collects the table's column renames. This reads every run record.
    pub async fn renames(&self) -> Result<Renames> {
        let Some(reader) = &self.stored else { return Ok(Renames::default()) };
        Ok(Renames::of(&run_log::readable_chain(&reader.snapshot, |_| false).await?))
    }
}
