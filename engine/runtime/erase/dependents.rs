//! Writes the journals of the tables that read a table or refer to it, while its rows are still there to tell.

use std::sync::Arc;

use ingestia_core::lineage::Effect;
use ingestia_core::plan::{Plan, TableRef, Test, Value};
use ingestia_core::text::fold;

use super::derived;
use super::journal::{Journal, Role, Target};
use super::removal::Removed;
use super::request::depends_on;
use crate::erased::Matcher;
use crate::error::Result;
use crate::lake::Stored;
use crate::lineage::{ColumnOrigin, LakeSource};
use crate::options::Options;
use crate::project::Table;
use crate::quarantine::{is_among, sources_of};
use crate::run::Opened;
use crate::work::Work;

pub(super) struct Dependents<'a> {
    tables: Vec<&'a Table>,
    /// The foreign keys that point at the table: each one's place among `tables`, and its own columns.
    foreign_keys: Vec<(usize, &'a [usize])>,
    /// For each of those, the table's columns that it points at.
    pub referenced: Vec<Vec<usize>>,
}

impl<'a> Dependents<'a> {
    pub fn of(table: &Table, all: &'a [Table]) -> Self {
        let (plan, tables) =
            (table.plan(), Vec::from_iter(all.iter().filter(|other| depends_on(other, table))));
        let position =
            |name: &String| plan.columns.iter().position(|column| fold(&column.name) == fold(name));
        let checks = tables
            .iter()
            .enumerate()
            .flat_map(|(at, child)| child.plan().checks.iter().map(move |check| (at, check)));
        let keys = checks.filter_map(|(at, check)| match &check.test {
            Test::ForeignKey { columns, table, referenced } if *table == plan.table => {
                Some(((at, columns.as_slice()), referenced.iter().map(position).collect::<Option<Vec<_>>>()?))
            }
            _ => None,
        });
        let (foreign_keys, referenced) = keys.unzip();
        Self { tables, foreign_keys, referenced }
    }

    pub async fn tell(
        &self,
        opened: &Opened,
        removed: &Removed,
        work: &Arc<Work>,
        options: &Options,
    ) -> Result<()> {
        let name = &opened.plan().table;
        for (at, table) in self.tables.iter().enumerate() {
            let reads = table
                .plan()
                .source
                .tables()
                .any(|read| read.matches(name) || read.matches(&name.quarantine()));
            let mut journal = match reads {
                true => {
                    of_reader(opened, removed, &Opened::open(table, &opened.storage).await?, work, options)
                        .await?
                }
                false => Journal::default(),
            };
            journal.targets.extend(self.references(at, opened.plan(), removed));
            if reads || !journal.targets.is_empty() {
                journal.write(&opened.storage.place(&table.location()?)?).await?;
            }
        }
        Ok(())
    }

    /// The values by which one table's rows may refer to the erased ones.
    fn references(&self, child: usize, plan: &Plan, removed: &Removed) -> Vec<(Role, Matcher)> {
        let mut targets = Vec::new();
        let keys = self
            .foreign_keys
            .iter()
            .zip(&self.referenced)
            .enumerate()
            .filter(|(_, ((at, _), _))| *at == child);
        for (set, ((_, own), referenced)) in keys {
            let gathered = removed.found.values.get(&set).into_iter().flatten().copied();
            let gathered =
                (referenced.clone(), Matcher::new(removed.journal.key(), plan, referenced, gathered));
            // A row may refer to a value that the table has never had, and wait in quarantine for it.
            let direct = removed.targets.iter().filter(|target| target.role.is_personal());
            let direct =
                direct.map(|Target { bound, .. }| (bound.columns.clone(), Matcher::clone(&bound.matcher)));
            for (columns, matcher) in
                direct.chain([gathered]).filter(|(_, matcher)| !matcher.hashes.is_empty())
            {
                let pointing =
                    |column: &usize| Some(own[referenced.iter().position(|other| other == column)?]);
                let Some(pointing) = columns.iter().map(pointing).collect::<Option<Vec<_>>>() else {
                    continue;
                };
                let role = Role::Reference { table: plan.table.clone(), columns: matcher.columns };
                targets.push((
                    role,
                    Matcher::new(matcher.key, self.tables[child].plan(), &pointing, matcher.hashes),
                ));
            }
        }
        targets
    }
}

/// Where the reader has copied the matched values, the same hashes find its rows. If those are all the rows that
/// came from the erased ones, and none took another's place, taking them out is enough.
async fn of_reader(
    opened: &Opened,
    removed: &Removed,
    reader: &Opened,
    work: &Arc<Work>,
    options: &Options,
) -> Result<Journal> {
    let (plan, found, source) = (reader.plan(), &removed.found, trace(reader).await?);
    let (mut journal, mut is_exact) = (Journal::default(), false);
    for (place, Target { role, bound }) in removed.targets.iter().enumerate() {
        let copies = |&column: &usize| copies(source.as_ref(), opened.plan(), column);
        for names in combinations(bound.columns.iter().map(copies).collect()) {
            let typed = |(name, &column): (&String, &usize)| typed_copy(plan, name, opened.plan(), column);
            if let Some(own) = names.iter().zip(&bound.columns).map(typed).collect::<Option<Vec<_>>>() {
                is_exact |= found.rows_by_target.get(&place).copied().unwrap_or_default() == found.rows
                    && (!plan.write_mode.upserts() || own.iter().all(|column| plan.key().contains(column)));
                let role = if role.is_personal() { Role::Copy } else { Role::Derived };
                journal
                    .targets
                    .push((role, Matcher::new(bound.matcher.key, plan, &own, bound.matcher.hashes.clone())));
            }
            journal
                .targets
                .push((Role::Source, Matcher { columns: names, ..Matcher::clone(&bound.matcher) }));
        }
    }
    if is_exact && plan.source.table.as_ref() == Some(&opened.plan().table) && !removed.journal.reloads {
        journal.upstream_rows.clone_from(&found.rows_by_batch);
        return Ok(journal);
    }
    journal.reloads = found.has_traces || removed.journal.reloads;
    if reader.stored.is_some() && (found.rows > 0 || !removed.quarantined.rows.is_empty()) {
        let is_personal =
            source.is_some_and(|source| is_about_same_person(&source, plan, opened.plan(), removed));
        let matcher = derived::rows_that_change(opened, removed, reader, work, options).await?;
        journal
            .targets
            .extend(matcher.map(|matcher| (if is_personal { Role::Copy } else { Role::Derived }, matcher)));
    }
    Ok(journal)
}

async fn trace(reader: &Opened) -> Result<Option<LakeSource>> {
    let mut columns = Vec::new();
    for table in reader.plan().source.tables() {
        let stored = Stored::open(&reader.storage.place(&reader.table.locate_in_any_case(table)?)?).await?;
        let fields = stored.map(|stored| stored.readable_fields()).transpose()?;
        columns
            .push((table, fields.map(|fields| Vec::from_iter(fields.into_iter().map(|field| field.name)))));
    }
    let columns_of = |table: &TableRef| columns.iter().find(|(known, _)| *known == table)?.1.clone();
    Ok(LakeSource::trace(&reader.plan().source, columns_of))
}

fn is_of(origin: &ColumnOrigin, plan: &Plan, column: usize) -> bool {
    origin.table.matches(&plan.table) && fold(&origin.column) == fold(&plan.columns[column].name)
}

/// The source's columns that hold a column's values as they are, and no others.
fn copies(source: Option<&LakeSource>, plan: &Plan, column: usize) -> Vec<String> {
    let is_copy = |origin: &ColumnOrigin| origin.effect == Effect::Identity && is_of(origin, plan, column);
    let columns = source.into_iter().flat_map(|source| &source.columns);
    let copies = columns.filter(|own| !own.origins.is_empty() && own.origins.iter().all(is_copy));
    copies.filter_map(|own| own.name.clone()).collect()
}

/// The ways to choose one copy of each column. Of several columns, two copies might be of different rows.
fn combinations(copies: Vec<Vec<String>>) -> Vec<Vec<String>> {
    match &copies[..] {
        [only] => only.iter().map(|name| vec![name.clone()]).collect(),
        [_, ..] if copies.iter().all(|names| names.len() == 1) => vec![copies.concat()],
        _ => Vec::new(),
    }
}

/// The reader's column that reads this source column, if its values keep their text.
fn typed_copy(plan: &Plan, name: &str, upstream: &Plan, column: usize) -> Option<usize> {
    let from = &upstream.columns[column].data_type;
    plan.columns.iter().position(|own| {
        own.value == Value::Read
            && own.source.all().any(|source| fold(source) == fold(name))
            && (own.data_type == *from || (own.data_type.is_integer() && from.is_integer()))
    })
}

/// Whether the reader takes a matched column row by row. A table of products that is filled from orders does not
/// take the customer's, and what refers to a product is not the customer's either.
fn is_about_same_person(source: &LakeSource, plan: &Plan, upstream: &Plan, removed: &Removed) -> bool {
    let (read, personal) = (
        sources_of(plan, 0..plan.columns.len()),
        removed.targets.iter().filter(|target| target.role.is_personal()),
    );
    let matched: Vec<_> = personal.flat_map(|target| target.bound.columns.iter().copied()).collect();
    let is_matched = |origin: &ColumnOrigin| {
        origin.effect.is_direct() && matched.iter().any(|&at| is_of(origin, upstream, at))
    };
    let mut columns =
        source.columns.iter().filter(|column| column.name.as_ref().is_some_and(|name| is_among(name, &read)));
    !source.is_grouped && columns.any(|column| column.origins.iter().any(is_matched))
}
