//! Splits an append table into inputs for a downstream table: one part for each loaded file, and one for each replay
//! into a file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::hash;
use ingestia_core::plan::{FileOrder, TableRef};
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{LoadedFile, Removal, RunLog, UpstreamMark, original_positions};

use super::audit::Audit;
use super::ordered::{Lines, OrderedReader, RowFilter, RunFilter};
use super::{changes, external_rows, input};
use crate::context::{Arrival, Input};
use crate::source::Listing;
use crate::table_state::TableState;

const WITHDRAWN: &str = "withdrawn";

/// Lists the parts of `table` in load order, followed by the parts that a repair has removed.
pub async fn list(
    downstream: &TableState,
    table: &TableRef,
    stored: &Snapshot,
    run_log: &RunLog,
    config: &ExecConfig,
) -> Result<Listing> {
    let plan = downstream.table.plan();
    let mut listing = Listing::new(downstream, Vec::new());
    let last_read = downstream
        .run_log
        .state()
        .and_then(|state| state.upstream.as_ref())
        .filter(|mark| mark.id == stored.id());
    follow_rename(&mut listing.loaded_files, table, last_read, run_log);
    let known = external_rows::known(table, &listing.loaded_files);
    let rereads = downstream.rebuilding || plan.replaces_partitions();
    let columns = columns_of(stored)?;
    let is_in_doubt = changes::has_outside_commits(stored, last_read).await?;
    let was_migrated = last_read.is_some_and(|mark| mark.columns != columns);
    listing.was_audited =
        is_in_doubt || was_migrated || (rereads && last_read.is_some_and(|mark| mark.has_outside_rows));
    let audit = if listing.was_audited { Some(Audit::of(stored, run_log, config).await?) } else { None };
    let reader = OrderedReader::new(stored, plan, Lines::Upstream, config)?;
    let mut inputs = Vec::new();
    for (position, batches) in deliveries(run_log, plan.source.order) {
        let parts = if plan.delete_missing {
            vec![snapshot(table, &batches)]
        } else {
            batches.iter().flat_map(|loaded_file| split(table, loaded_file)).collect()
        };
        for part in parts {
            let mut input = part.input(&reader, audit.as_ref(), config);
            input.sorts_as = format!("{table}:{}", batches[0].sort_name());
            input.file.modified = batches[0].modified;
            input.replaced_upstream =
                input.belongs_to.is_none() && (batches[0].replaces || batches[0].in_place_of.is_some());
            // The files of one run were loaded in path order, which their modification times may contradict.
            if let Some(at) = batches[0].modified.filter(|_| batches[0].in_place_of.is_none()) {
                input.role.arrival = match at {
                    external_rows::UNDATED => Arrival::Unknown,
                    _ => Arrival::Modified { at, run: batches[0].run.clone() },
                };
            }
            inputs.push((run_log.loaded_files[position].loaded_at(), input));
        }
    }
    let by_path: HashMap<_, _> = inputs.iter().map(|(_, input)| (input.path.as_str(), input)).collect();
    for loaded_file in &mut listing.loaded_files {
        let Some(input) = by_path.get(loaded_file.path()) else { continue };
        loaded_file.sort_as(&input.sorts_as);
        // A migration changes the checksum of the same rows.
        if was_migrated && !is_in_doubt && input.edition.as_ref() == Some(&loaded_file.content_hash) {
            loaded_file.checksum = input.checksum.map(|checksum| checksum.to_string());
        }
    }
    let source = external_rows::Upstream { table, stored, run_log, audit: audit.as_ref() };
    let outside = source.parts(downstream, &known, config).await?;
    let has_outside_rows = !outside.is_empty();
    listing.inputs = external_rows::interleave(inputs, outside);
    let mut seen: HashSet<_> = listing.inputs.iter().map(|input| input.path.clone()).collect();
    let validation_hash =
        listing.loaded_files.iter().filter(|loaded_file| loaded_file.gone != Some(Removal::Replaced));
    let read_before = validation_hash.map(LoadedFile::path).filter(|path| own_name(table, path).is_some());
    for name in read_before.filter(|name| seen.insert(name.to_string())) {
        let none = reader
            .rows(Some(RowFilter { batches: Some(Vec::new()), runs: RunFilter::Only(Vec::new()) }))
            .with_checksum();
        let mut withdrawn =
            Input { withdrawn: true, ..input(name.to_owned(), WITHDRAWN.to_owned(), none, config) };
        withdrawn.role.is_partial = true;
        listing.inputs.push(withdrawn);
    }
    listing.upstream = Some(UpstreamMark {
        table: table.to_string(),
        id: stored.id().to_owned(),
        version: stored.version(),
        record: run_log.head.as_ref().map(|head| head.id.clone()).unwrap_or_default(),
        columns,
        has_outside_rows,
    });
    Ok(listing)
}

fn columns_of(stored: &Snapshot) -> Result<String> {
    let fields = stored.writable_metadata()?.fields;
    let own = fields.iter().filter(|field| !field.name.starts_with('_'));
    Ok(hash::short(String::from_iter(own.map(|field| format!("{}\0{}\0", field.name, field.data_type)))))
}

/// Strips the table's name from the name of one of its parts.
pub(super) fn own_name<'a>(table: &TableRef, part: &'a str) -> Option<&'a str> {
    part.strip_prefix(&table.to_string())?.strip_prefix(':')
}

/// Renames the downstream table's loaded files after the upstream table was renamed, which is detected by its id.
/// Records of format version 1 have no id, but the run ids in their editions identify the table too.
fn follow_rename(
    batches: &mut [LoadedFile],
    table: &TableRef,
    last_read: Option<&UpstreamMark>,
    run_log: &RunLog,
) {
    let old_name = match last_read {
        Some(mark) => Some(mark.table.clone()),
        None => {
            let editions: HashSet<_> = run_log
                .loaded_files
                .iter()
                .filter(|loaded_file| !loaded_file.run.is_empty())
                .map(edition)
                .collect();
            let of_table = batches.iter().rfind(|loaded_file| editions.contains(&loaded_file.content_hash));
            of_table.and_then(|loaded_file| Some(loaded_file.path().split_once(':')?.0.to_owned()))
        }
    };
    let Some(old) = old_name.filter(|old| *old != table.to_string()).map(|old| format!("{old}:")) else {
        return;
    };
    for loaded_file in batches {
        if let Some(path) = loaded_file.path().strip_prefix(&old).map(|own| format!("{table}:{own}")) {
            loaded_file.move_to(&path);
        }
    }
}

/// Groups the loaded files that have rows by their position in the load order. Each file is followed by the rows that
/// were replayed into it further upstream. A replaced file keeps its first position, unless `order` is `arrival`.
fn deliveries(run_log: &RunLog, order: Option<FileOrder>) -> BTreeMap<usize, Vec<&LoadedFile>> {
    let mut deliveries = BTreeMap::<_, Vec<_>>::new();
    let mut positions = HashMap::new();
    // A file whose rows were all quarantined still provides the position of its replayed rows.
    let with_rows = run_log.loaded_files.iter().filter(|loaded_file| loaded_file.has_rows());
    let replayed_into: HashSet<_> =
        with_rows.filter_map(|loaded_file| loaded_file.belongs_to.as_deref()).collect();
    let counts = |loaded_file: &LoadedFile| {
        loaded_file.has_rows() || (loaded_file.gone.is_none() && replayed_into.contains(loaded_file.path()))
    };
    let all = || {
        run_log
            .loaded_files
            .iter()
            .zip(original_positions(&run_log.loaded_files))
            .zip(0..)
            .filter(|((loaded_file, _), _)| counts(loaded_file))
    };
    for is_replayed in [false, true] {
        for ((loaded_file, first), own) in
            all().filter(|((loaded_file, _), _)| loaded_file.belongs_to.is_some() == is_replayed)
        {
            let own = if order == Some(FileOrder::Arrival) { own } else { first };
            let position = loaded_file
                .belongs_to
                .as_deref()
                .and_then(|file| positions.get(file))
                .copied()
                .unwrap_or(own);
            positions.extend([loaded_file.file.as_str(), loaded_file.path()].map(|name| (name, position)));
            deliveries.entry(position).or_default().push(loaded_file);
        }
    }
    deliveries
}

/// The rows of an upstream table that a downstream table reads as one input.
struct Part {
    name: String,
    /// A version tag that changes whenever a run may have changed the rows.
    edition: String,
    batches: Vec<String>,
    runs: RunFilter,
    belongs_to: Option<String>,
}

impl Part {
    fn input(self, reader: &Arc<OrderedReader>, audit: Option<&Audit>, config: &ExecConfig) -> Input {
        let checksum = audit.map(|audit| audit.checksum(&self.batches, &self.runs));
        let rows = reader.rows(Some(RowFilter { batches: Some(self.batches.clone()), runs: self.runs }));
        Input {
            checksum,
            belongs_to: self.belongs_to,
            upstream_batches: self.batches,
            ..input(self.name, self.edition, rows.with_checksum(), config)
        }
    }
}

/// Returns the name under which downstream tables know a loaded file.
pub fn name(table: &TableRef, loaded_file: &LoadedFile) -> String {
    let revision = if loaded_file.revision > 1 && !loaded_file.replaces {
        format!(" ({})", loaded_file.revision)
    } else {
        String::new()
    };
    format!("{table}:{}{revision}", loaded_file.file)
}

fn edition(loaded_file: &LoadedFile) -> String {
    format!("{} {}", loaded_file.content_hash, loaded_file.run).trim_end().to_owned()
}

/// Splits a loaded file into parts. Each replay's rows are a new part, so that the parts read earlier do not change.
fn split(table: &TableRef, loaded_file: &LoadedFile) -> Vec<Part> {
    let name = name(table, loaded_file);
    let belongs_to = loaded_file.belongs_to.as_ref().map(|file| format!("{table}:{file}"));
    let replayed = loaded_file.replays.iter().map(|(number, run)| Part {
        name: format!("{name} (replay {number})"),
        edition: run.clone(),
        batches: vec![loaded_file.own_id()],
        runs: RunFilter::Only(vec![run.clone()]),
        belongs_to: belongs_to.clone().or_else(|| Some(name.clone())),
    });
    let own = Part {
        name: name.clone(),
        edition: edition(loaded_file),
        batches: vec![loaded_file.own_id()],
        runs: RunFilter::AllBut(loaded_file.replays.values().cloned().collect()),
        belongs_to: belongs_to.clone(),
    };
    [own].into_iter().chain(replayed).collect()
}

/// Builds the single part of a snapshot. A snapshot is read whole, so it changes when rows are replayed into it.
fn snapshot(table: &TableRef, batches: &[&LoadedFile]) -> Part {
    let replays = batches.iter().flat_map(|loaded_file| loaded_file.replays.values().cloned());
    let added = batches[1..].iter().map(|loaded_file| loaded_file.own_id());
    Part {
        name: name(table, batches[0]),
        edition: replays.chain(added).fold(edition(batches[0]), |edition, id| format!("{edition} {id}")),
        batches: batches.iter().map(|loaded_file| loaded_file.own_id()).collect(),
        runs: RunFilter::AllBut(Vec::new()),
        belongs_to: None,
    }
}
