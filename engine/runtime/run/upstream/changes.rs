//! What has happened to a table since a reader last read it.

use std::collections::HashSet;

use ingestia_core::plan::WriteMode;

use crate::error::Result;
use crate::lake::Stored;
use crate::ledger::{self, Record, UpstreamMark};
use crate::run::Opened;

struct Changes {
    /// The runs, newest first.
    runs: Vec<Record>,
    /// The id of the record before them.
    earlier: Option<String>,
    /// What other tools did, but for upkeep. None where the log no longer tells.
    outside: Vec<Option<String>>,
}

impl Changes {
    async fn after(stored: &Stored, version: Option<u64>) -> Result<Self> {
        let mut runs = ledger::chain(stored, |record| record.told.version <= version).await?;
        let earlier = runs.pop_if(|record| record.told.version <= version).map(|record| record.id);
        let recorded: HashSet<_> = runs.iter().filter_map(|record| record.told.version).collect();
        let mut outside = Vec::new();
        for later in (version.map_or(0, |version| version + 1)..=stored.version())
            .rev()
            .filter(|later| !recorded.contains(later))
        {
            let Some(heading) = stored.place.heading(later).await? else {
                outside.push(None);
                break;
            };
            let is_upkeep = |operation: &str| operation == "OPTIMIZE" || operation.starts_with("VACUUM");
            outside
                .extend((!heading.operation.as_deref().is_some_and(is_upkeep)).then_some(heading.operation));
        }
        Ok(Self { runs, earlier, outside })
    }
}

/// Whether the table may hold other rows than its run records tell. So it may if it was restored from a backup.
pub(super) async fn has_outside_commits(stored: &Stored, last_read: Option<&UpstreamMark>) -> Result<bool> {
    let changes = Changes::after(stored, last_read.map(|mark| mark.version)).await?;
    let went_back = |mark: &UpstreamMark| {
        stored.version() < mark.version || changes.earlier.as_ref() != Some(&mark.record)
    };
    Ok(!changes.outside.is_empty() || last_read.is_some_and(went_back))
}

/// For an scd2 reader of whole tables: see [`crate::merge::Mirror::repaired_after`].
///
/// A revert names the runs that it undid, and what the reader loaded since the first of them is in doubt. After
/// any other repair all its rows are, unless it has history of its own, which nothing could give again.
pub(super) async fn repaired_after(reader: &Opened, tables: &[Stored]) -> Result<Option<String>> {
    let last = reader.ledger.batches.iter().rfind(|batch| batch.gone.is_none());
    let (Some(last), Some(view)) = (last, reader.stored.as_ref()) else { return Ok(None) };
    if reader.plan().write_mode != WriteMode::Scd2 || reader.rebuilding {
        return Ok(None);
    }
    let (mut undone, mut is_repaired) = (Vec::new(), false);
    for table in tables {
        // An edition has each table's id, and then its version.
        let version = last.content_hash.split(' ').skip_while(|word| *word != table.id()).nth(1);
        let Some(version) = version.and_then(|version| version.parse().ok()) else { continue };
        let changes = Changes::after(table, Some(version)).await?;
        let has_runs = changes.earlier.is_some();
        let deletes = |operation: &Option<String>| {
            matches!(operation.as_deref(), Some("DELETE" | "TRUNCATE" | "RESTORE"))
        };
        let replaces = |run: &Record| {
            run.told.operation == "rebuild"
                || (run.state.declared.write_mode == WriteMode::Append && run.told.rows.removed > 0)
        };
        is_repaired |= changes.runs.iter().any(replaces) || (has_runs && changes.outside.iter().any(deletes));
        undone.extend(changes.runs.into_iter().flat_map(|run| run.state.undone));
    }
    if is_repaired {
        let runs = ledger::chain(&view.stored, |record| record.told.run_id == last.run).await?;
        let given =
            runs.last().map(|run| run.told.rows).map(|rows| rows.inserted + rows.updated + rows.unchanged);
        if given >= Some(view.stored.rows()? as u64) {
            return Ok(Some(String::new()));
        }
    }
    Ok(undone.into_iter().min())
}
