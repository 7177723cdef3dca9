//! A table's past runs.

use crate::error::Result;
use crate::lake::{Storage, Stored};
use crate::ledger::{self, Told};
use crate::outcome::Run;
use crate::project::Table;
use crate::work::off_runtime;

/// The runs that landed and those that were rejected, oldest first.
pub async fn history(table: &Table) -> Result<Vec<Run>> {
    let place = Storage::local().place(&table.location()?)?;
    off_runtime(async move || {
        let mut runs = Vec::new();
        if let Some(stored) = Stored::open(&place).await? {
            runs.extend(ledger::chain(&stored, |_| false).await?.into_iter().rev().map(|record| record.told));
        }
        // Landed runs stay in the order of their commits, which racing runs need not have started in.
        for rejected in ledger::rejections(&place).await? {
            let after = runs.iter().rposition(|run| run.started <= rejected.started);
            runs.insert(after.map_or(0, |at| at + 1), rejected);
        }
        Ok(runs.into_iter().map(Run::from_record).collect())
    })
    .await
}

impl Run {
    fn from_record(told: Told) -> Self {
        let Told {
            run_id,
            started,
            operation,
            status,
            version,
            rows,
            rules,
            files,
            changes,
            diagnostics,
            ..
        } = told;
        Self { run_id, started, operation, status, version, rows, rules, files, changes, diagnostics }
    }
}
