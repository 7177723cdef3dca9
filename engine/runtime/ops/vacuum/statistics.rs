//! Removes from a table's Delta log the values of columns that were marked sensitive after their files were written.

use chrono::{DateTime, Utc};
use deltalake::kernel::Add;
use ingestia_common::error::Result;
use ingestia_core::plan::{Partition, Plan};
use ingestia_core::text::fold;
use ingestia_table::delta::{LoggedFile, Purge, PurgeFilter, Snapshot};
use ingestia_table::run_log::Renames;

const BOUND_KEYS: [&str; 2] = ["minValues", "maxValues"];

/// The sensitive columns of a table, as the Delta log may name them.
pub(super) struct SensitiveColumns {
    /// The columns' current and former names, case-folded.
    names: Vec<String>,
    /// The columns that are now partitioned by bucket, with the bucket count. A bucket number reveals no value.
    buckets: Vec<(String, u32)>,
}

impl SensitiveColumns {
    pub fn of(plan: &Plan, renames: &Renames) -> Self {
        let masked = plan.columns.iter().zip(plan.masked()).filter(|(_, is_masked)| *is_masked);
        let mut names = Vec::new();
        let mut buckets = Vec::new();
        for (column, _) in masked {
            let own: Vec<_> = renames.names_of(column).iter().map(|name| fold(name)).collect();
            if let Some(Partition::Bucket(count)) = column.partition {
                buckets.extend(own.iter().map(|name| (name.clone(), count)));
            }
            names.extend(own);
        }
        Self { names, buckets }
    }

    /// Takes the next step of the purge. First a commit removes the columns' bounds from the statistics of the live
    /// files. Once that commit is older than `cutoff`, the log before it can be deleted.
    ///
    /// # Errors
    ///
    /// Fails if the Delta log cannot be read or written.
    pub async fn purge(&self, stored: &Snapshot, cutoff: DateTime<Utc>) -> Result<Purge> {
        if self.names.is_empty() {
            return Ok(Purge::Idle);
        }
        let files = stored.files()?;
        let cleared = files.iter().filter_map(|file| {
            Some(Add { stats: Some(self.without_bounds(file.add.stats.as_deref()?)?), ..file.add.clone() })
        });
        let cleared: Vec<_> = cleared.collect();
        if !cleared.is_empty() {
            return Ok(Purge::Again(stored.restate(cleared).await?));
        }
        // Only a migration can remove a sensitive partition value from the live files.
        let has_live_partitions = files.iter().any(|file| self.is_in_partition(&(&file.add).into()));
        stored.purge_log(&Exposures { columns: self, has_live_partitions }, cutoff).await
    }

    /// Removes the sensitive columns' bounds from `stats`. Returns None if there are none.
    fn without_bounds(&self, stats: &str) -> Option<String> {
        // Numbers are kept as they are written, since a double would round a decimal's bounds.
        type Members = indexmap::IndexMap<String, Box<serde_json::value::RawValue>>;
        let mut stats = serde_json::from_str::<Members>(stats).ok()?;
        let mut had_bounds = false;
        for (_, bounds) in stats.iter_mut().filter(|(kind, _)| BOUND_KEYS.contains(&kind.as_str())) {
            let Ok(mut columns) = serde_json::from_str::<Members>(bounds.get()) else { continue };
            let before = columns.len();
            columns.retain(|name, bound| bound.get() == "null" || !self.names.contains(&fold(name)));
            had_bounds |= columns.len() < before;
            *bounds = serde_json::value::to_raw_value(&columns).ok()?;
        }
        serde_json::to_string(&stats).ok().filter(|_| had_bounds)
    }

    fn is_in_partition(&self, file: &LoggedFile) -> bool {
        let logged = file.partition_values.iter().flatten();
        let logged = logged.filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)));
        let folders = file.path.split('/').filter_map(|folder| folder.split_once('='));
        logged.chain(folders).any(|(field, value)| {
            let field = fold(field);
            let name = field.trim_start_matches('_').strip_prefix("partition_").unwrap_or(&field);
            let is_bucket =
                |(own, count): &(String, u32)| own == name && value.parse().is_ok_and(|at: u32| at < *count);
            self.names.iter().any(|own| own == name)
                && !self.buckets.iter().any(is_bucket)
                && value != "__HIVE_DEFAULT_PARTITION__"
        })
    }
}

/// Selects the log entries that expose values of sensitive columns.
struct Exposures<'a> {
    columns: &'a SensitiveColumns,
    has_live_partitions: bool,
}

impl PurgeFilter for Exposures<'_> {
    fn has_file(&self, file: &LoggedFile) -> bool {
        file.stats.as_deref().is_some_and(|stats| self.columns.without_bounds(stats).is_some())
            || (!self.has_live_partitions && self.columns.is_in_partition(file))
    }

    fn has_predicate(&self, sql: &str) -> bool {
        self.columns.names.iter().any(|name| fold(sql).contains(name))
    }
}
