//! A database's description of a table, expressed as dictionary keys.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Shape, ShapeColumn};
use crate::check::names;
use crate::document::scalar;
use crate::personal;
use crate::text::fold;

/// Each key of one entry, and its value as YAML.
pub(super) type Keys = IndexMap<String, String>;

/// The dictionary keys that a database implies for one table. The previous run's facts are stored, and are the base of
/// a three-way merge.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub(super) table: Keys,
    pub(super) columns: IndexMap<String, Keys>,
    pub(super) constraints: IndexMap<String, Keys>,
    /// The comments for entries that are new, by section and name.
    #[serde(skip)]
    pub(super) notes: IndexMap<(&'static str, String), String>,
    /// The columns whose names suggest personal data or a secret, each with the reason.
    #[serde(skip)]
    pub(super) personal: IndexMap<String, String>,
}

/// Compares only the serialized fields, so that facts equal their stored copy.
impl PartialEq for Facts {
    fn eq(&self, other: &Self) -> bool {
        (&self.table, &self.columns, &self.constraints) == (&other.table, &other.columns, &other.constraints)
    }
}

impl Facts {
    /// Derives all facts except the constraints, which depend on the other tables' dictionaries.
    pub fn of(shape: &Shape) -> Self {
        let mut taken: HashSet<_> = shape.columns.iter().map(|column| fold(&column.name)).collect();
        let mut seen = HashSet::new();
        // The primary key is dropped if one of its columns is missing or nested.
        let is_plain = |name: &String| {
            shape.columns.iter().any(|column| column.name == *name && !column.data_type.is_nested())
        };
        let has_key = shape.key.iter().all(is_plain);
        let mut facts = Self { table: keys([("description", text(&shape.comment))]), ..Self::default() };
        for ShapeColumn { name, data_type, nullable, comment, note } in &shape.columns {
            let is_usable = names::column_problem(name).is_none()
                && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let target = (!(seen.insert(fold(name)) && is_usable))
                .then(|| unique_name(&names::tidy(name), &mut taken));
            let is_key = has_key && shape.key.contains(name);
            let is_version = shape.version.as_ref() == Some(name);
            let partition =
                shape.partitions.iter().find(|(column, _)| column == name).map(|(_, grain)| grain);
            let column = keys([
                ("target_column", target.as_deref().map(scalar)),
                ("data_type", Some(scalar(&data_type.to_string()))),
                ("key", is_key.then(|| "true".to_owned())),
                ("delta_column", is_version.then(|| "true".to_owned())),
                ("nullable", (!nullable && !is_key && !is_version).then(|| "false".to_owned())),
                (
                    "partition",
                    partition.map(|grain| if grain == "true" { grain.clone() } else { scalar(grain) }),
                ),
                ("description", text(comment)),
            ]);
            facts.columns.insert(name.clone(), column);
            facts.personal.extend(personal::reason(name, data_type).map(|reason| (name.clone(), reason)));
            facts.notes.extend(note.clone().map(|note| (("columns", name.clone()), note)));
        }
        facts
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub fn fingerprint(&self) -> String {
        let json = serde_json::to_vec(self).expect("facts have only string keys");
        crate::hash::short(json)
    }
}

pub(super) fn keys<const N: usize>(pairs: [(&str, Option<String>); N]) -> Keys {
    pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// Formats keys as a YAML flow mapping.
pub(super) fn flow(keys: &Keys) -> String {
    format!("{{{}}}", Vec::from_iter(keys.iter().map(|(key, value)| format!("{key}: {value}"))).join(", "))
}

fn text(comment: &str) -> Option<String> {
    Some(comment.trim()).filter(|comment| !comment.is_empty()).map(scalar)
}

/// Reserves and returns the first of `name`, `name_2`, `name_3` and so on that is not taken, ignoring case.
pub(super) fn unique_name(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(|name| taken.insert(fold(name))).unwrap_or_default()
}
