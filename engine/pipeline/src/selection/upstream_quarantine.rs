//! Finds the keys that a snapshot lacks only because their rows are quarantined upstream.
//!
//! Those rows are converted by the upstream dictionary and then by the downstream one, as in a replay. A snapshot with
//! a row whose key stays unknown may be partial, and so deletes nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, new_null_array};
use chrono::{DateTime, Utc};
use ingestia_common::error::{ErrorKind, Result};
use ingestia_common::keys::Keys;
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, Query, TableRef};
use ingestia_eval::Environment;
use ingestia_project::project::load_separately;
use ingestia_sources::scan::Scan;
use ingestia_sources::split::SourceFile;
use ingestia_sources::stream::stream_file;
use ingestia_table::delta::schema_of;
use ingestia_table::run_log::RunLog;
use ingestia_table::schema::Layout;

use super::pending::PendingInputs;
use super::upstream_query;
use crate::context::InputRole;
use crate::quarantine::{self, StatusFilter};
use crate::table_state::TableState;
use crate::{open_rows, source};

/// Quarantined rows in their table's schema, by `_batch_id`. An entry is None if some of its rows cannot be converted.
type QuarantinedRows = HashMap<String, Option<Vec<RecordBatch>>>;

pub async fn add_quarantined_keys(
    pending: &mut PendingInputs,
    downstream: &TableState,
    resources: &Arc<ExecResources>,
    now: DateTime<Utc>,
) -> Result<()> {
    let plan = downstream.table.plan();
    let is_of_table = |input: &&mut crate::context::Input| input.role.is_snapshot && input.edition.is_some();
    let mut inputs: Vec<_> = pending.inputs.iter_mut().filter(is_of_table).collect();
    if !plan.delete_missing || inputs.is_empty() {
        return Ok(());
    }
    let wanted: HashSet<_> = inputs.iter().flat_map(|input| input.upstream_batches.clone()).collect();
    let search = UpstreamSearch { downstream, resources, environment: Environment { now } };
    let quarantined = match (&plan.source.table, &plan.source.query) {
        (Some(table), _) => {
            search.quarantined_in(table, Some(wanted).filter(|wanted| !wanted.is_empty())).await?
        }
        (_, Some(query)) => QuarantinedRows::from([(String::new(), search.extra_query_rows(query).await?)]),
        _ => return Ok(()),
    };
    for input in inputs.iter_mut().filter(|_| !quarantined.is_empty()) {
        let own: Vec<_> = match &input.upstream_batches[..] {
            [] => quarantined.values().cloned().collect(),
            batches => batches.iter().filter_map(|id| quarantined.get(id)).cloned().collect(),
        };
        let rows = own.into_iter().collect::<Option<Vec<_>>>().map(|rows| rows.concat());
        let rows = search.shape_rows(plan, &input.file.identity, rows)?;
        match rows.map(|rows| key_hashes(&rows, &downstream.evolution.key)).transpose()?.flatten() {
            Some(keys) => input.role.held_keys = keys,
            None => {
                (input.role.is_snapshot, input.role.is_partial) = (false, true);
                let message = "this snapshot deletes no key, since the key of a row that waits in a quarantine upstream is not known";
                let help = "correct and replay that row, and keep its table's dictionary in the project";
                pending.warnings.push(
                    Diagnostic::warning(Code::PartialSnapshot, message).in_file(&input.path).with_help(help),
                );
            }
        }
    }
    Ok(())
}

fn add(quarantined: &mut QuarantinedRows, batch: String, rows: Option<Vec<RecordBatch>>) {
    let all = quarantined.entry(batch).or_insert(Some(Vec::new()));
    *all = all.take().zip(rows).map(|(own, more)| [own, more].concat());
}

/// Returns the sorted hashes of the rows' keys, or None if some key is NULL.
fn key_hashes(rows: &[RecordBatch], key: &[usize]) -> Result<Option<Vec<u64>>> {
    let mut hashes = Vec::new();
    for batch in rows {
        let keys = Keys::of(batch.columns(), key)?;
        if keys.non_null.count_set_bits() < keys.len() {
            return Ok(None);
        }
        hashes.extend((0..keys.len()).map(|row| InputRole::hash_key(keys.get(row))));
    }
    hashes.sort_unstable();
    Ok(Some(hashes))
}

struct UpstreamSearch<'a> {
    downstream: &'a TableState,
    resources: &'a Arc<ExecResources>,
    environment: Environment,
}

impl UpstreamSearch<'_> {
    /// Returns the rows that `table` lacks because they are in its own quarantine, or in one further upstream. `wanted`
    /// limits them to some `_batch_id` values.
    async fn quarantined_in(
        &self,
        table: &TableRef,
        wanted: Option<HashSet<String>>,
    ) -> Result<QuarantinedRows> {
        let downstream = self.downstream;
        let stored = self.downstream.other(table).await?;
        let run_log = RunLog::open(Some(&stored)).await?;
        let is_wanted = |id: &String| wanted.as_ref().is_none_or(|wanted| wanted.contains(id));
        let dictionary = downstream.table.lake().dictionaries().find(|(known, _)| *known == table);
        let dictionary = dictionary.and_then(|(_, path)| load_separately(&[path]).0.pop());
        let table_state = TableState::new(
            dictionary.as_ref().unwrap_or(&downstream.table),
            &downstream.storage,
            stored.store.clone(),
            Some(stored),
            run_log,
        )?;
        if let Some((head, version)) = table_state.run_log.head.as_ref().zip(table_state.version()) {
            quarantine::catch_up(&table_state.store, version, &table.name, head, self.resources).await?;
        }
        let plan = dictionary.as_ref().map(|dictionary| dictionary.plan());
        let mut quarantined = QuarantinedRows::new();
        // A snapshot has listed a key even if its row was discarded since. But in a table that is read whole, a
        // discarded row would protect its key forever.
        let which = if wanted.is_some() { StatusFilter::Unreleased } else { StatusFilter::Open };
        for input in open_rows::rows_as_inputs(&table_state, which, self.resources)
            .await?
            .into_iter()
            .filter(|input| is_wanted(&input.batch_id))
        {
            quarantined
                .insert(input.batch_id, plan.map(|plan| self.shape(plan, input.file)).transpose()?.flatten());
        }
        if let Some((plan, query)) = plan.and_then(|plan| Some((plan, plan.source.query.as_ref()?))) {
            let rows = self.shape_rows(plan, crate::source::QUERY, self.extra_query_rows(query).await?)?;
            add(&mut quarantined, String::new(), rows);
        }
        let Some((plan, source)) = plan.and_then(|plan| Some((plan, plan.source.table.as_ref()?))) else {
            return Ok(quarantined);
        };
        let live = table_state
            .run_log
            .loaded_files
            .iter()
            .filter(|batch| batch.gone.is_none() && is_wanted(&batch.own_id()));
        let by_name: HashMap<_, _> = live.map(|batch| (batch.path(), batch)).collect();
        // A table that read its source whole lacks every row that its source lacks.
        let whole = by_name.get(source.to_string().as_str());
        let further = RunLog::open(Some(&downstream.other(source).await?)).await?;
        let origins = further.loaded_files.iter().filter(|batch| batch.has_rows());
        let origins: HashMap<_, _> = origins
            .filter_map(|batch| Some((batch.own_id(), *by_name.get(&*source::name(source, batch))?)))
            .collect();
        let wanted = whole.is_none().then(|| origins.keys().cloned().collect());
        for (origin, rows) in Box::pin(self.quarantined_in(source, wanted)).await? {
            let Some(batch) = whole.or(origins.get(&origin)) else { continue };
            add(&mut quarantined, batch.own_id(), self.shape_rows(plan, &batch.file, rows)?);
        }
        Ok(quarantined)
    }

    /// Returns the additional rows that a query would produce if no row of its tables were quarantined, or None if that
    /// is not known.
    async fn extra_query_rows(&self, query: &Query) -> Result<Option<Vec<RecordBatch>>> {
        let mut extra = Vec::new();
        for table in query.tables.iter().filter(|table| table.quarantined().is_none()) {
            let quarantined = Box::pin(self.quarantined_in(table, None)).await?;
            if quarantined.is_empty() {
                continue;
            }
            let run_log = RunLog::open(Some(&self.downstream.other(table).await?)).await?;
            for (id, batches) in quarantined {
                let Some(batches) = batches else { return Ok(None) };
                let origin = run_log.loaded_files.iter().rfind(|batch| batch.own_id() == id);
                for rows in &batches {
                    extra.push((table.clone(), upstream_query::as_loaded(rows, origin)?));
                }
            }
        }
        upstream_query::further_rows(self.downstream, query, &extra, self.environment.now).await
    }

    fn shape_rows(
        &self,
        plan: &Arc<Plan>,
        name: &str,
        rows: Option<Vec<RecordBatch>>,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let Some(schema) = rows.iter().flatten().next().map(RecordBatch::schema) else { return Ok(rows) };
        let rows = RecordBatchIterator::new(rows.into_iter().flatten().map(Ok), schema);
        self.shape(plan, stream_file(name.to_owned(), Box::new(rows)))
    }

    /// Converts a file's rows to the schema of the plan's table. A value that cannot be cast becomes NULL.
    fn shape(&self, plan: &Arc<Plan>, file: SourceFile) -> Result<Option<Vec<RecordBatch>>> {
        let mut fields = Layout::of(plan).fields;
        fields.iter_mut().for_each(|field| field.nullable = true);
        let schema = schema_of(&fields);
        let mut shaped = Vec::new();
        for chunk in Scan::chunks(plan.clone(), file, self.environment)? {
            match chunk {
                Ok(chunk) => {
                    let control = schema.fields()[chunk.columns.len()..]
                        .iter()
                        .map(|field| new_null_array(field.data_type(), chunk.len()));
                    shaped.push(RecordBatch::try_new(
                        schema.clone(),
                        chunk.columns.iter().cloned().chain(control).collect(),
                    )?);
                }
                Err(error) if error.kind() == ErrorKind::Rejected => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(shaped))
    }
}
