//! Converts unique and foreign keys to constraints, using the dictionaries' current column names.
//!
//! The constraints only warn. The database already enforces them, and a copy can violate them for a while: its tables
//! are read at different moments, and an increment does not see deletes. A foreign key that would keep the tables from
//! loading is drafted as inactive, with the reason.

use std::collections::{HashMap, HashSet};

use super::facts::{Facts, flow, keys, unique_name};
use super::{Dictionary, ForeignKey, Shape};
use crate::check::names::tidy;
use crate::document::{scalar, sequence};
use crate::plan::TableRef;
use crate::types::DataType;

/// One table of a database, and its dictionary.
pub struct LinkedTable<'a> {
    /// Its schema and name in the database.
    pub name: (&'a str, &'a str),
    pub dictionary: &'a Dictionary,
    /// `None` if this run did not inspect the table.
    pub shape: Option<&'a Shape>,
}

/// Returns, for each table, a `Facts` that holds only its constraints.
pub fn constraints(tables: &[LinkedTable]) -> Vec<Facts> {
    let places: HashMap<_, _> = tables.iter().enumerate().map(|(at, table)| (table.name, at)).collect();
    let parent = |key: &ForeignKey| places.get(&(key.schema.as_str(), key.table.as_str())).copied();
    let closing = closing_cycles(tables, parent);
    let of_table = |(at, table): (usize, &LinkedTable)| {
        let mut facts = Facts::default();
        let mut taken = HashSet::from(["key", "malformed"].map(str::to_owned));
        let Some(shape) = table.shape else { return facts };
        let mut name = |given: &str, kind: &str, columns: &[String]| {
            let is_plain = !given.is_empty() && given.chars().all(|c| c.is_alphanumeric() || c == '_');
            unique_name(
                &if is_plain { given.to_owned() } else { tidy(&format!("{kind} {}", columns.join(" "))) },
                &mut taken,
            )
        };
        for unique in shape.uniques.iter().filter(|unique| unique.columns != shape.key) {
            if let Some(own) = targets(table.dictionary, &unique.columns) {
                let entry = keys([
                    ("type", Some("unique".to_owned())),
                    ("severity", Some("WARN".to_owned())),
                    ("columns", Some(listed(&own))),
                ]);
                facts.constraints.insert(name(&unique.name, "unique", &unique.columns), entry);
            }
        }
        for (number, key) in shape.foreign_keys.iter().enumerate() {
            let Some(own) = targets(table.dictionary, &key.columns) else { continue };
            let other = parent(key).map(|parent| tables[parent].dictionary);
            let theirs = other.and_then(|other| targets(other, &key.referenced));
            let obstacle = match &theirs {
                None => Some("Switched off: the table or columns that it points at have no dictionary here."),
                Some(theirs)
                    if !own.iter().zip(theirs).all(|(own, theirs)| are_comparable(&own.1, &theirs.1)) =>
                {
                    Some("Switched off: its columns have other types than those that it points at.")
                }
                _ if closing.contains(&(at, number)) => {
                    Some("Switched off: these foreign keys form a cycle, in which no table could load first.")
                }
                _ => None,
            };
            let unknown = TableRef {
                schema: tidy(key.schema.rsplit('.').next().unwrap_or_default()),
                name: tidy(&key.table),
                ..table.dictionary.table.clone()
            };
            let target = other.map_or(&unknown, |other| &other.table);
            let columns = theirs.map_or_else(
                || {
                    sequence(
                        Vec::from_iter(key.referenced.iter().map(|name| tidy(name)))
                            .iter()
                            .map(String::as_str),
                    )
                },
                |theirs| listed(&theirs),
            );
            let reference = keys([
                (
                    "catalog",
                    (target.catalog != TableRef::DEFAULT_CATALOG
                        || table.dictionary.table.catalog != target.catalog)
                        .then(|| scalar(&target.catalog)),
                ),
                ("schema", Some(scalar(&target.schema))),
                ("table", Some(scalar(&target.name))),
                ("columns", Some(columns)),
            ]);
            let entry = keys([
                ("type", Some("foreign_key".to_owned())),
                ("active", obstacle.map(|_| "false".to_owned())),
                ("severity", Some("WARN".to_owned())),
                ("columns", Some(listed(&own))),
                ("reference", Some(flow(&reference))),
            ]);
            let name = name(&key.name, "known", &key.columns);
            facts.notes.extend(obstacle.map(|why| (("constraints", name.clone()), why.to_owned())));
            facts.constraints.insert(name, entry);
        }
        facts
    };
    tables.iter().enumerate().map(of_table).collect()
}

/// Returns the foreign keys to disable so that no cycle remains, as (table index, key index). Nullable keys are
/// disabled first.
fn closing_cycles(
    tables: &[LinkedTable],
    parent: impl Fn(&ForeignKey) -> Option<usize>,
) -> HashSet<(usize, usize)> {
    let mut links = Vec::new();
    for (at, shape) in tables.iter().enumerate().filter_map(|(at, table)| Some((at, table.shape?))) {
        let is_optional = |key: &ForeignKey| {
            shape.columns.iter().any(|column| column.nullable && key.columns.contains(&column.name))
        };
        let keys = shape.foreign_keys.iter().enumerate();
        links.extend(keys.filter_map(|(number, key)| {
            Some((is_optional(key), at, number, parent(key).filter(|parent| *parent != at)?))
        }));
    }
    links.sort_unstable();
    let mut parents = vec![Vec::new(); tables.len()];
    let mut closing = HashSet::new();
    for (_, child, number, parent) in links {
        let mut next = vec![parent];
        let mut reached = HashSet::new();
        while let Some(table) = next.pop() {
            next.extend(parents[table].iter().filter(|&&above| reached.insert(above)));
        }
        if reached.contains(&child) {
            _ = closing.insert((child, number))
        } else {
            parents[child].push(parent)
        }
    }
    closing
}

fn targets(dictionary: &Dictionary, columns: &[String]) -> Option<Vec<(String, DataType)>> {
    columns
        .iter()
        .map(|column| dictionary.target(column).filter(|(_, data_type)| !data_type.is_nested()))
        .collect()
}

fn listed(columns: &[(String, DataType)]) -> String {
    sequence(columns.iter().map(|(name, _)| name.as_str()))
}

fn are_comparable(own: &DataType, theirs: &DataType) -> bool {
    own == theirs || [own, theirs].iter().all(|kind| kind.is_number() && !kind.is_float())
}
