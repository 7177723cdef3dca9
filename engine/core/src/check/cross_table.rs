//! Checks that span several dictionaries, and the order in which their tables run.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::{CheckedDictionary, order};
use crate::diagnostic::{Code, Diagnostic};
use crate::document::Place;
use crate::plan::{Column, Plan, QUARANTINE_SUFFIX, TableRef, Test, Value, WriteMode};
use crate::suggest::{closest, code, hint};
use crate::text::fold;
use crate::types::DataType;

/// A table, and its folder as far as that is known without the environment.
pub struct LocatedTable<'a> {
    pub checked: &'a CheckedDictionary,
    pub folder: PathBuf,
}

/// Checks `tables` against each other, and returns their indexes in dependency order, with ties broken by name. Returns
/// an empty list if there is a cycle.
pub fn dependency_order(tables: &[LocatedTable], out: &mut Vec<Diagnostic>) -> Vec<usize> {
    let mut by_name: Vec<_> = (0..tables.len()).collect();
    by_name.sort_by_key(|index| &tables[*index].checked.plan.table);
    let mut set = TableSet {
        tables: by_name.iter().map(|index| tables[*index].checked).collect(),
        ranks: HashMap::new(),
    };
    set.check_names(out);
    set.check_folders(by_name.iter().map(|index| &tables[*index].folder), out);
    for checked in &set.tables {
        let diagnostics = set.check_foreign_keys(checked).into_iter().chain(set.check_source(checked));
        out.extend(
            diagnostics
                .map(|diagnostic| Diagnostic { table: Some(checked.plan.table.to_string()), ..diagnostic }),
        );
    }
    set.sorted(out).into_iter().map(|rank| by_name[rank]).collect()
}

struct TableSet<'a> {
    /// Sorted by name. A table's index here is its rank.
    tables: Vec<&'a CheckedDictionary>,
    ranks: HashMap<String, usize>,
}

impl TableSet<'_> {
    fn rank(&self, table: &TableRef) -> Option<usize> {
        self.ranks.get(&fold(&table.to_string())).copied()
    }

    fn plan(&self, table: &TableRef) -> Option<&Plan> {
        self.rank(table).map(|rank| &*self.tables[rank].plan)
    }

    fn check_names(&mut self, out: &mut Vec<Diagnostic>) {
        for (rank, checked) in self.tables.iter().enumerate() {
            let table = checked.plan.table.to_string();
            let first = *self.ranks.entry(fold(&table)).or_insert(rank);
            if first != rank {
                let message = format!(
                    "the table {} is declared at {} too",
                    code(&table),
                    self.tables[first].places.table
                );
                let diagnostic = checked.places.table.error(Code::DuplicateTable, message);
                out.push(
                    diagnostic.with_help("rename one; names that differ only by letter case are the same"),
                );
            }
        }
        for checked in &self.tables {
            if let Some(owner) = checked.plan.table.quarantined().and_then(|owner| self.plan(&owner)) {
                let message =
                    format!("this is the name of the quarantine table of {}", code(&owner.table.to_string()));
                out.push(
                    checked.places.table.error(Code::DuplicateTable, message).with_help("rename this table"),
                );
            }
        }
    }

    /// Rejects a table inside the folder of another table or of its quarantine, where vacuum would delete it.
    fn check_folders<'f>(&self, folders: impl Iterator<Item = &'f PathBuf>, out: &mut Vec<Diagnostic>) {
        let folders: Vec<_> = folders.map(|folder| fold(&folder.to_string_lossy())).collect();
        let ranked = || folders.iter().enumerate().rev();
        let quarantines =
            ranked().map(|(rank, folder)| (format!("{folder}{QUARANTINE_SUFFIX}").into(), rank));
        // The last entry for a folder wins: a quarantine's, or else that of the first table by name.
        let owners: HashMap<PathBuf, _> =
            ranked().map(|(rank, folder)| (folder.into(), rank)).chain(quarantines).collect();
        for (folder, checked) in folders.iter().zip(&self.tables) {
            let mut above = std::path::Path::new(folder).ancestors().filter_map(|folder| owners.get(folder));
            let table = &checked.plan.table;
            // A clash of names has already been reported.
            let is_unreported = |other: &&usize| {
                let other = &self.tables[**other].plan.table;
                !other.matches(table) && !table.quarantined().is_some_and(|owner| owner.matches(other))
            };
            let Some(other) = above.find(is_unreported) else { continue };
            let other = code(&self.tables[*other].plan.table.to_string());
            let message = format!(
                "the folder of {} is, or lies in, that of {other} or its quarantine",
                code(&table.to_string())
            );
            out.push(
                checked
                    .places
                    .location
                    .error(Code::DuplicateLocation, message)
                    .with_help("give each table a `location` of its own"),
            );
        }
    }

    fn check_foreign_keys(&self, checked: &CheckedDictionary) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (check, place) in checked.plan.checks.iter().zip(&checked.places.checks) {
            let Test::ForeignKey { columns, table, referenced } = &check.test else { continue };
            diagnostics.extend(self.misspelt(table, checked, place));
            let Some(parent) = self.plan(table) else { continue };
            let pairs = columns.iter().zip(referenced);
            diagnostics.extend(
                pairs.filter_map(|(own, name)| mismatch(&checked.plan.columns[*own], parent, name, place)),
            );
        }
        diagnostics
    }

    fn check_source(&self, checked: &CheckedDictionary) -> Vec<Diagnostic> {
        let plan = &checked.plan;
        let place = &checked.places.source;
        let mut diagnostics: Vec<_> =
            plan.source.tables().filter_map(|table| self.misspelt(table, checked, place)).collect();
        let parent = plan.source.table.as_ref().and_then(|table| self.plan(table));
        diagnostics.extend(parent.into_iter().flat_map(|parent| missing_columns(plan, parent, place)));
        let has_batches = |parent: &&Plan| parent.write_mode == WriteMode::Append && parent.control_columns;
        if let Some(parent) =
            parent.filter(|parent| plan.write_mode == WriteMode::Append && !has_batches(parent))
        {
            let message = format!(
                "{} is read in full each time it changes, so an append would repeat its rows",
                code(&parent.table.to_string())
            );
            let help = "use `overwrite`, `merge` or `scd2`; only an `append` table with control columns is read incrementally";
            diagnostics.push(place.error(Code::WriteMode, message).with_help(help));
        }
        diagnostics
    }

    /// Reports a likely typo in a table's name. Other unknown names are accepted, as the table may exist without being
    /// loaded.
    fn misspelt(&self, table: &TableRef, user: &CheckedDictionary, place: &Place) -> Option<Diagnostic> {
        if let Some(known) = self.plan(table) {
            let diagnostic = place.error(
                Code::UnknownTable,
                format!("{} differs by letter case from the table's name", code(&table.to_string())),
            );
            // A query finds a table in any letter case.
            let is_query = user.plan.source.query.as_ref().is_some_and(|query| query.tables.contains(table));
            return (known.table != *table && !is_query)
                .then(|| diagnostic.with_help(format!("write {}", code(&known.table.to_string()))));
        }
        // Bounded, so that many references to tables outside cost no more than linear time.
        let near = self.tables.partition_point(|other| other.plan.table < *table);
        let neighbours =
            self.tables.iter().skip(near.saturating_sub(10)).take(20).map(|other| &other.plan.table);
        let siblings = neighbours.filter(|other| other.schema == table.schema && **other != user.plan.table);
        let meant = closest(&table.name, siblings.map(|other| other.name.as_str()))?;
        let diagnostic = place.warning(
            Code::UnknownTable,
            format!("none of the loaded dictionaries declares {}", code(&table.to_string())),
        );
        (strsim::osa_distance(meant, &table.name) <= 2)
            .then(|| diagnostic.with_help(format!("did you mean {}?", code(meant))))
    }

    fn sorted(&self, out: &mut Vec<Diagnostic>) -> Vec<usize> {
        let writer = |table: &TableRef| self.rank(table).or_else(|| self.rank(&table.quarantined()?));
        let needs = |(rank, checked): (usize, &&CheckedDictionary)| {
            checked.plan.references().into_iter().filter_map(writer).filter(|other| *other != rank).collect()
        };
        let needs: Vec<Vec<usize>> = self.tables.iter().enumerate().map(needs).collect();
        let report = |cycle: Vec<usize>| {
            let names: Vec<_> = cycle
                .iter()
                .chain(&cycle[..1])
                .map(|rank| code(&self.tables[*rank].plan.table.to_string()))
                .collect();
            let message = format!(
                "these tables refer to each other in a cycle, so none can load first: {}",
                names.join(" → ")
            );
            let diagnostic = self.tables[cycle[0]].places.table.error(Code::Cycle, message);
            diagnostic
                .with_help("remove one of the foreign keys or sources, or switch it off with `active: false`")
        };
        order::topological_sort(&needs)
            .map_err(|cycles| out.extend(cycles.into_iter().map(report)))
            .unwrap_or_default()
    }
}

/// Reports source columns that the upstream dictionary does not declare. These are warnings, as the stored table may
/// still have them.
fn missing_columns(plan: &Plan, parent: &Plan, place: &Place) -> Vec<Diagnostic> {
    let declared: HashSet<_> = parent.columns.iter().map(|column| fold(&column.name)).collect();
    // Control columns start with `_`, and a dotted name may reach into a struct.
    let may_be_declared =
        |name: &String| name.starts_with('_') || name.contains('.') || declared.contains(&fold(name));
    let unmet = |column: &&Column| {
        column.value == Value::Read && !column.source.optional && !column.source.all().any(may_be_declared)
    };
    let warn = |column: &Column| {
        let name = &column.source.name;
        let diagnostic = place.warning(
            Code::UnknownColumn,
            format!("{} declares no column {}", code(&parent.table.to_string()), code(name)),
        );
        diagnostic.with_help(hint(name, parent.columns.iter().map(|column| column.name.as_str())))
    };
    plan.columns.iter().filter(unmet).map(warn).collect()
}

fn mismatch(own: &Column, parent: &Plan, name: &str, place: &Place) -> Option<Diagnostic> {
    let table = code(&parent.table.to_string());
    let Some(theirs) = parent.columns.iter().find(|column| fold(&column.name) == fold(name)) else {
        let diagnostic = place.error(Code::UnknownColumn, format!("{table} has no column {}", code(name)));
        return Some(
            diagnostic.with_help(hint(name, parent.columns.iter().map(|column| column.name.as_str()))),
        );
    };
    let exact =
        |data_type: &DataType| data_type.is_integer() || matches!(data_type, DataType::Decimal { .. });
    let own_type = &own.data_type;
    let their_type = &theirs.data_type;
    let message = format!(
        "{} is of type {own_type}, but {} of {table} is of type {their_type}",
        code(&own.name),
        code(name)
    );
    let comparable = own_type == their_type || (exact(own_type) && exact(their_type));
    (!comparable)
        .then(|| place.error(Code::InvalidConstraint, message).with_help("give both the same `data_type`"))
}
