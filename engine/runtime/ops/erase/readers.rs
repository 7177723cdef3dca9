//! Uses column lineage to find the rows of a downstream table (a *reader*) that came from erased rows.

use std::sync::Arc;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::lineage::Effect;
use ingestia_core::plan::{Plan, Source, TableRef, Value};
use ingestia_core::text::fold;
use ingestia_core::types::DataType;
use ingestia_pipeline::erased::Matcher;
use ingestia_pipeline::quarantine::{is_among, sources_of};
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_sql::lineage::{ColumnOrigin, LakeSource, SourceColumn};
use ingestia_storage::location::Location;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::Renames;

use super::derived::{ComparedColumns, ComparedValue, Evaluator};
use super::identifiers::{self, Derivation};
use super::journal::{Journal, Role, Target};
use super::removal::RemovalState;

/// Whether a table's source reads another table or its quarantine, by name or by its folder.
pub(super) fn reads(table: &Table, other: &Table) -> bool {
    let real = |location: Location| match location {
        Location::Local(path) => Location::Local(path.canonicalize().unwrap_or(path)),
        remote => remote,
    };
    let name = &other.plan().table;
    let path = table.source_location().ok().flatten();
    table.plan().source.tables().any(|read| read.matches(name) || read.matches(&name.quarantine()))
        || path.is_some_and(|path| Some(real(path)) == other.location().ok().map(real))
}

/// Builds the journal of a downstream table.
///
/// Where the table has copied the matched values, the same hashes find its rows. If these are all the rows that came
/// from the erased rows, and none of them displaced another row, removing them is enough. Otherwise the table is
/// reloaded.
pub(super) async fn journal(
    table_state: &TableState,
    removed: &RemovalState,
    downstream: &TableState,
    resources: &Arc<ExecResources>,
    config: &ExecConfig,
) -> Result<Journal> {
    // All evaluations must see the same clock.
    let config = &ExecConfig { as_of: config.as_of.or_else(|| Some(chrono::Utc::now())), ..config.clone() };
    let evaluator = Evaluator { table_state, removed, downstream, resources, config };
    let are_stored = downstream.stored.is_some() && table_state.stored.is_some();
    let plan = downstream.plan();
    let upstream = table_state.plan();
    let matches = &removed.matches;
    let source = trace(downstream, upstream).await?;
    let is_row_wise = source.as_ref().is_some_and(|source| source.is_row_wise);
    let mut journal = Journal::default();
    let mut is_exact = false;
    for (position, Target { role, bound }) in removed.targets.iter().enumerate() {
        let role = match role {
            _ if role.is_personal() && is_row_wise => Role::Copy,
            _ if role.names_person() => Role::Mention,
            _ => Role::Derived,
        };
        let copies = |&column: &usize| copies(source.as_ref(), upstream, column);
        for names in combinations(bound.columns.iter().map(copies).collect()) {
            let typed = |(name, &column): (&String, &usize)| typed_copy(plan, name, upstream, column);
            if let Some(own) = names.iter().zip(&bound.columns).map(typed).collect::<Option<Vec<_>>>() {
                is_exact |= !matches.partial_targets.contains(&position)
                    && (!plan.write_mode.upserts() || own.iter().all(|column| plan.key().contains(column)));
                let hashes = bound.matcher.hashes.clone();
                journal.targets.push((role.clone(), Matcher::new(bound.matcher.key, plan, &own, hashes)));
            }
            journal
                .targets
                .push((Role::Source, Matcher { columns: names, ..Matcher::clone(&bound.matcher) }));
        }
    }
    if let Some(source) =
        source.as_ref().filter(|_| are_stored && (removed.has_forgotten || !matches.has_any_match))
    {
        journal.normalized = normalized_copies(source, plan, upstream, &removed.journal.normalized);
        if !journal.normalized.is_empty() {
            evaluator.spare_others(&mut journal.normalized).await?;
        }
        let role = if is_row_wise { Role::Copy } else { Role::Mention };
        journal.targets.extend(journal.normalized.clone().into_iter().map(|matcher| (role.clone(), matcher)));
    }
    if is_exact && plan.source.table.as_ref() == Some(&upstream.table) && !removed.journal.reloads {
        journal.upstream_rows.clone_from(&matches.rows_by_batch);
        return Ok(journal);
    }
    journal.reloads = matches.has_any_match || removed.has_forgotten || removed.journal.reloads;
    journal.follows_forgotten = removed.has_forgotten;
    let is_linked = journal.targets.iter().any(|(role, _)| role.is_personal());
    if removed.has_forgotten && are_stored && !is_linked {
        journal.has_unlinked = may_name_someone(plan, &derivations(source.as_ref(), plan, upstream));
    }
    if are_stored && matches.has_any_match {
        let changes = evaluator.changes(&compared(source.as_ref(), plan, upstream, removed)).await?;
        let is_personal = source.as_ref().is_some_and(|source| {
            source.is_row_wise && takes_matched(source, plan, 0..plan.columns.len(), upstream, removed)
        });
        let has_others = removed.targets.iter().any(|target| target.role == Role::Referring);
        journal.keys_return = is_personal && !has_others && !changes.altered.is_empty();
        journal.targets.push((if is_personal { Role::Copy } else { Role::Derived }, changes.gone));
        let mut altered = changes.altered;
        if !is_row_wise {
            altered.extend(
                identifiers::rows_with(&evaluator, &derivations(source.as_ref(), plan, upstream)).await?,
            );
        }
        journal.targets.extend(altered.into_iter().map(|matcher| (Role::Derived, matcher)));
    }
    Ok(journal)
}

/// Whether any derived column is sensitive, or is text outside the key.
fn may_name_someone(plan: &Plan, derivations: &[Derivation]) -> bool {
    let masked = plan.masked();
    derivations.iter().any(|&Derivation { column, .. }| {
        masked[column] || (has_text(&plan.columns[column].data_type) && !plan.key().contains(&column))
    })
}

fn has_text(kind: &DataType) -> bool {
    matches!(kind, DataType::String | DataType::Binary) || kind.is_nested()
}

/// Pairs each downstream column with the upstream columns whose values it may hold.
fn derivations(source: Option<&LakeSource>, plan: &Plan, upstream: &Plan) -> Vec<Derivation> {
    let mut derivations = Vec::new();
    for column in 0..plan.columns.len() {
        let inputs = source.map(|source| inputs(source, plan, [column]));
        let is_input = |&from: &usize| {
            inputs.as_ref().is_none_or(|inputs| {
                let mut origins = inputs.iter().flat_map(|input| &input.origins);
                origins.any(|origin| origin.effect.is_direct() && is_of(origin, upstream, from))
            })
        };
        derivations
            .extend((0..upstream.columns.len()).filter(is_input).map(|from| Derivation { from, column }));
    }
    derivations
}

async fn trace(downstream: &TableState, upstream: &Plan) -> Result<Option<LakeSource>> {
    let by_path = Source { table: Some(upstream.table.clone()), ..Source::default() };
    let source = &downstream.plan().source;
    let mut columns = Vec::new();
    let source = if source.path.is_some() { &by_path } else { source };
    for table in source.tables() {
        let stored =
            Snapshot::open(&downstream.storage.table_store(&downstream.table.locate_in_any_case(table)?)?)
                .await?;
        let fields = stored.map(|stored| stored.readable_fields()).transpose()?;
        columns
            .push((table, fields.map(|fields| Vec::from_iter(fields.into_iter().map(|field| field.name)))));
    }
    let columns_of = |table: &TableRef| columns.iter().find(|(known, _)| *known == table)?.1.clone();
    Ok(LakeSource::trace(source, columns_of))
}

/// Returns the source columns from which the given columns of the downstream table are computed.
fn inputs<'a>(
    source: &'a LakeSource,
    plan: &Plan,
    columns: impl IntoIterator<Item = usize>,
) -> Vec<&'a SourceColumn> {
    let names = sources_of(plan, columns);
    source
        .columns
        .iter()
        .filter(|column| column.name.as_ref().is_some_and(|name| is_among(name, &names)))
        .collect()
}

/// Moves matchers of one upstream column to each text column that is computed from that column alone, row by row.
fn normalized_copies(
    source: &LakeSource,
    plan: &Plan,
    upstream: &Plan,
    matchers: &[Matcher],
) -> Vec<Matcher> {
    let mut copies = Vec::new();
    for matcher in matchers {
        let Some(bound) = matcher.bind(upstream, &Renames::default()) else { continue };
        let is_copy = |origin: &&ColumnOrigin| {
            origin.effect != Effect::Aggregation && is_of(origin, upstream, bound.columns[0])
        };
        for at in (0..plan.columns.len()).filter(|&at| plan.columns[at].data_type == DataType::String) {
            let inputs = inputs(source, plan, [at]);
            let origins = inputs.iter().flat_map(|input| &input.origins);
            let origins = Vec::from_iter(origins.filter(|origin| origin.effect.is_direct()));
            let is_computed = plan.columns[at].value != Value::Read
                || origins.iter().any(|origin| origin.effect == Effect::Transformation);
            if is_computed && !origins.is_empty() && origins.iter().all(is_copy) {
                copies.push(Matcher::new(matcher.key, plan, &[at], matcher.hashes.iter().copied()));
            }
        }
    }
    copies
}

/// Chooses the columns by which rows are compared. One person changes everybody's rank or share, so a number that depends
/// on other rows does not identify a row, unless it is sensitive.
fn compared(
    source: Option<&LakeSource>,
    plan: &Plan,
    upstream: &Plan,
    removed: &RemovalState,
) -> ComparedColumns {
    let mut compared =
        ComparedColumns { identity: plan.key().to_vec(), values: Vec::new(), mixes_people: false };
    let masked = plan.masked();
    for (at, column) in plan.columns.iter().enumerate().filter(|(_, column)| !column.reads_clock()) {
        let inputs = source.map(|source| inputs(source, plan, [at]));
        let origins = || inputs.iter().flatten().flat_map(|input| &input.origins);
        let is_of_upstream = |origin: &ColumnOrigin| {
            origin.effect.is_direct()
                && [&upstream.table, &upstream.table.quarantine()].iter().any(|own| origin.table.matches(own))
        };
        let has_text = has_text(&column.data_type);
        let is_from_upstream = inputs.is_none() || origins().any(is_of_upstream);
        let is_personal = is_from_upstream && (has_text || masked[at]);
        let is_of_one_row =
            inputs.as_ref().is_some_and(|inputs| inputs.iter().all(|input| !input.origins.is_empty()))
                && origins().all(|origin| origin.effect < Effect::Aggregation);
        if plan.key().is_empty() {
            compared.identity.extend((is_of_one_row || is_personal).then_some(at));
        } else if is_from_upstream && !plan.key().contains(&at) && !column.version {
            let is_gathered =
                inputs.is_none() || origins().any(|origin| origin.effect == Effect::Aggregation);
            compared.values.push(ComparedValue {
                column: at,
                is_text: has_text,
                is_cumulative: is_gathered && is_personal,
            });
        }
    }
    compared.mixes_people = source.is_none_or(|source| {
        !source.is_row_wise && !takes_matched(source, plan, compared.identity.clone(), upstream, removed)
    });
    compared
}

fn is_of(origin: &ColumnOrigin, plan: &Plan, column: usize) -> bool {
    origin.table.matches(&plan.table) && fold(&origin.column) == fold(&plan.columns[column].name)
}

/// Returns the source columns that are exact copies of an upstream column, and hold no other values.
fn copies(source: Option<&LakeSource>, plan: &Plan, column: usize) -> Vec<String> {
    let is_copy = |origin: &ColumnOrigin| origin.effect == Effect::Identity && is_of(origin, plan, column);
    let columns = source.into_iter().flat_map(|source| &source.columns);
    let copies = columns.filter(|own| !own.origins.is_empty() && own.origins.iter().all(is_copy));
    copies.filter_map(|own| own.name.clone()).collect()
}

/// Returns the ways to choose one copy of each column. With several columns, each must have exactly one copy, because
/// the copies might otherwise come from different rows.
fn combinations(copies: Vec<Vec<String>>) -> Vec<Vec<String>> {
    match &copies[..] {
        [only] => only.iter().map(|name| vec![name.clone()]).collect(),
        [_, ..] if copies.iter().all(|names| names.len() == 1) => vec![copies.concat()],
        _ => Vec::new(),
    }
}

/// Returns the downstream column that reads the source column `name`, if its values keep the same text.
fn typed_copy(plan: &Plan, name: &str, upstream: &Plan, column: usize) -> Option<usize> {
    let from = &upstream.columns[column].data_type;
    plan.columns.iter().position(|own| {
        own.value == Value::Read
            && own.source.all().any(|source| fold(source) == fold(name))
            && (own.data_type == *from || (own.data_type.is_integer() && from.is_integer()))
    })
}

/// Whether some of these downstream columns take a matched column's value. For example, a products table that is filled
/// from orders does not take the customer's column, so rows that reference a product are not the customer's.
fn takes_matched(
    source: &LakeSource,
    plan: &Plan,
    columns: impl IntoIterator<Item = usize>,
    upstream: &Plan,
    removed: &RemovalState,
) -> bool {
    let personal = removed.targets.iter().filter(|target| target.role.is_personal());
    let matched: Vec<_> = personal.flat_map(|target| target.bound.columns.iter().copied()).collect();
    let is_matched = |origin: &ColumnOrigin| {
        origin.effect.is_direct() && matched.iter().any(|&at| is_of(origin, upstream, at))
    };
    inputs(source, plan, columns).iter().any(|column| column.origins.iter().any(is_matched))
}
