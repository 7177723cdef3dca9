//! A table's past runs.

use chrono::{DateTime, Utc};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, FileResult, Rows, RuleResult, Status};
use serde::Serialize;

use crate::error::Result;
use crate::lake::{Storage, Stored};
use crate::ledger::{self, Told};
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

/// A past run of a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The `_ingestion_id` of its rows.
    pub run_id: String,
    /// When it started.
    pub started: DateTime<Utc>,
    /// What it was: a write mode, or `migrate`.
    pub operation: String,
    /// Applied or rejected.
    pub status: Status,
    /// The Delta version that it made. None for a rejected run.
    pub version: Option<u64>,
    /// Where the rows went.
    pub rows: Rows,
    /// How the rules fared.
    pub rules: Vec<RuleResult>,
    /// The files that it read.
    pub files: Vec<FileResult>,
    /// The changes that it made to the table's definition.
    pub changes: Vec<Change>,
    /// Why it was rejected, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
}
