//! Foreign keys from a table to itself, such as an employee's manager.
//!
//! A row that refers to an erased row holds its key, and so is a trace. But it is usually another person's row, so a
//! current one is erased only on request. Closed versions and old files need no consent.

use std::collections::HashSet;

use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, Test, WriteMode};
use ingestia_core::text::fold;
use ingestia_core::words::{counted, listed};
use ingestia_eval::rows_that_are;
use ingestia_pipeline::erased::{BoundMatcher, Hash, Matcher};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log::Renames;
use ingestia_table::schema::IS_CURRENT;

use super::last_rows::last_rows;
use super::search::{Search, columns_of, matching};

/// One foreign key whose parent table is the table itself.
pub(super) struct SelfReference {
    columns: Vec<usize>,
    pub referenced: Vec<usize>,
}

impl SelfReference {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let position =
            |name: &String| plan.columns.iter().position(|column| fold(&column.name) == fold(name));
        let references = plan.checks.iter().filter_map(|check| match &check.test {
            Test::ForeignKey { columns, table, referenced } if *table == plan.table => Some(Self {
                columns: columns.clone(),
                referenced: referenced.iter().map(position).collect::<Option<_>>()?,
            }),
            _ => None,
        });
        references.collect()
    }

    /// Matches the rows that refer to `values`, except to those which a row that stays still has.
    pub fn referring(
        &self,
        table_state: &TableState,
        search: &Search<'_>,
        mut values: HashSet<Hash>,
        resources: &ExecResources,
    ) -> Result<Matcher> {
        let plan = table_state.plan();
        let parents = Matcher::new(search.key, plan, &self.referenced, values.iter().copied());
        if let Some(parents) = parents.bind(plan, &Renames::default()) {
            let last = last_rows(table_state, &[], &parents, &Vec::from_iter(search.bounds()), resources)?;
            values.retain(|hash| !last.get(hash).is_some_and(|row| row.is_unmatched));
        }
        Ok(Matcher::new(search.key, plan, &self.columns, values))
    }
}

/// Counts the current rows that `referring` matches and `search` does not.
pub(super) fn count_others(
    table_state: &TableState,
    search: &Search<'_>,
    referring: &BoundMatcher,
    resources: &ExecResources,
) -> Result<u64> {
    let Some(reader) = &table_state.stored else { return Ok(0) };
    let current = table_state.layout.position(IS_CURRENT);
    let mut projection = columns_of(search.bounds().chain([referring]));
    projection.extend(current);
    let counts = resources.workers.each(reader.files.len(), async |file| {
        let mut batches = reader.read(file, projection.clone());
        let mut count = 0;
        while let Some(rows) = batches.try_next().await? {
            resources.workers.check()?;
            let mut others =
                &referring.rows_in(&rows.columns)? & &!&matching(search.bounds(), &rows.columns)?;
            current.into_iter().for_each(|at| others &= &rows_that_are(true, &rows.columns[at]));
            count += others.count_set_bits() as u64;
        }
        Ok(count)
    })?;
    Ok(counts.into_iter().sum())
}

/// Refuses the erasure if other rows refer to the erased ones, in the table or open in its quarantine.
pub(super) fn check_unused(plan: &Plan, referring: &Matcher, stored: u64, quarantined: u64) -> Result<()> {
    let names = listed(&referring.columns);
    let (rows, cure) = if stored > 0 && plan.write_mode == WriteMode::Append {
        let cure =
            format!("change {names} in their source files and run `apply` with `on_changed_file: replace`");
        (counted(stored, "other row"), cure)
    } else if stored > 0 {
        (counted(stored, "other row"), format!("change {names} in those rows and run `apply`"))
    } else if quarantined > 0 {
        (counted(quarantined, "quarantined row"), "correct and replay those rows, or discard them".to_owned())
    } else {
        return Ok(());
    };
    let message = format!("{} has {rows} whose {names} refers to an erased row", plan.table);
    let help = format!("{cure}; or add --cascade to erase them too");
    Err(Error::usage(Diagnostic::error(Code::StillReferenced, message).with_help(help)))
}
