//! Checksums the actual rows of an append table, whose run records may be incomplete after another tool has written to
//! it.

use std::collections::{HashMap, HashSet};

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_sources::split::Checksum;
use ingestia_sql::query;
use ingestia_table::delta::{DataFile, Snapshot};
use ingestia_table::run_log::{LoadedFile, RunLog};
use ingestia_table::schema::{BATCH_ID, INGESTION_ID};

use super::ordered::RunFilter;

#[derive(Default)]
pub(super) struct Audit {
    /// The checksums by `_batch_id`, and then by `_ingestion_id`.
    batches: HashMap<String, HashMap<String, Checksum>>,
    /// The data files that hold rows of no loaded file, oldest first.
    pub outside: Vec<OutsideRows>,
}

/// The rows of one data file that other tools wrote.
pub(super) struct OutsideRows {
    pub file: DataFile,
    pub checksum: Checksum,
    /// The `_batch_id` values of the other rows in the data file.
    pub beside: HashSet<String>,
}

impl OutsideRows {
    /// When the rows were written, in milliseconds. None if a compaction has lost that time.
    pub fn written(&self) -> Option<i64> {
        let is_compacted =
            !self.beside.is_empty() || self.file.path.filename().is_some_and(ingestia_table::writer::is_ours);
        (!is_compacted).then_some(self.file.add.modification_time)
    }
}

impl Audit {
    /// Reads every row.
    pub async fn of(stored: &Snapshot, run_log: &RunLog, config: &ExecConfig) -> Result<Self> {
        let live: HashSet<_> =
            run_log.loaded_files.iter().filter(|batch| batch.has_rows()).map(LoadedFile::own_id).collect();
        let session = query::session(config)?;
        let mut audit = Self::default();
        for file in stored.files()? {
            let rows = session.read_table(stored.provider_of(vec![file.clone()])?)?;
            let mut outside = OutsideRows { file, checksum: Checksum::default(), beside: HashSet::new() };
            let mut batches = rows.execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                config.stop.check()?;
                let texts = |name: &str| {
                    let column = batch
                        .column_by_name(name)
                        .ok_or_else(|| Error::internal("a control column is missing"))?;
                    Result::<_>::Ok(cast(column, &DataType::Utf8View)?)
                };
                let ids = texts(BATCH_ID)?;
                let runs = texts(INGESTION_ID)?;
                let origins = ids.as_string_view().iter().zip(runs.as_string_view().iter());
                let rows: Vec<_> = origins.zip(Checksum::of_rows(&batch)?).collect();
                for alike in rows.chunk_by(|a, b| a.0 == b.0) {
                    let (id, run) = alike[0].0;
                    let sum = alike.iter().map(|(_, row)| *row).sum();
                    let total = match id.filter(|id| live.contains(*id)).zip(run) {
                        Some((id, run)) => {
                            outside.beside.insert(id.to_owned());
                            audit.batches.entry(id.to_owned()).or_default().entry(run.to_owned()).or_default()
                        }
                        None => &mut outside.checksum,
                    };
                    *total = *total + sum;
                }
            }
            audit.outside.extend(Some(outside).filter(|outside| outside.checksum.rows > 0));
        }
        audit.outside.sort_by_key(OutsideRows::written);
        Ok(audit)
    }

    pub fn checksum(&self, batches: &[String], runs: &RunFilter) -> Checksum {
        let all = batches.iter().filter_map(|id| self.batches.get(id)).flatten();
        all.filter(|(run, _)| runs.has(run)).map(|(_, checksum)| *checksum).sum()
    }
}
