//! Differences between a dictionary and its stored table or its earlier version.

use serde::{Deserialize, Serialize};

use super::{Sample, Unit};

/// One difference between a dictionary and its stored table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What is required to apply the change.
    pub class: ChangeClass,
    /// What changes, in plain words.
    pub description: String,
    /// The key or flag that it still needs, or why it is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// Whether something is added, altered or dropped.
    #[serde(default)]
    pub kind: ChangeKind,
    /// The old value, if it is known and `description` does not include it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// The new value, if `description` does not include it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The rule, constraint or built-in check to run on the stored rows, such as `type:amount`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// How many stored rows fail that check. Set only by a plan that has checked them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_violations: Option<u64>,
    /// What `stored_violations` counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    /// The first few of those rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    #[doc(hidden)]
    #[serde(skip)]
    pub touches: Impact,
    /// Whether it drops the stored rows that the source no longer has.
    #[doc(hidden)]
    #[serde(skip)]
    pub may_drop_rows: bool,
}

/// The effect of a change on the table's readers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Impact {
    /// Nothing is known beyond the change's class.
    #[default]
    Unspecified,
    /// The name, type or values of these columns change.
    Columns(Vec<String>),
    /// The set of rows changes.
    Rows,
}

#[doc(hidden)]
impl Change {
    pub fn new(class: ChangeClass, description: String) -> Self {
        Self {
            class,
            description,
            help: None,
            kind: ChangeKind::Alter,
            before: None,
            after: None,
            check: None,
            stored_violations: None,
            unit: None,
            samples: Vec::new(),
            touches: Impact::Unspecified,
            may_drop_rows: false,
        }
    }

    pub fn of_kind(self, kind: ChangeKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the old and new values. Both are omitted if they are equal.
    pub fn between(self, before: Option<&str>, after: Option<&str>) -> Self {
        let if_different = |words: Option<&str>| words.filter(|_| before != after).map(str::to_owned);
        Self { before: if_different(before), after: if_different(after), ..self }
    }

    pub fn of_columns(self, names: &[&str]) -> Self {
        Self { touches: Impact::Columns(names.iter().map(|&name| name.to_owned()).collect()), ..self }
    }

    /// Sets the check to run on the stored rows.
    pub fn tried_as(self, check: impl Into<String>) -> Self {
        Self { check: Some(check.into()), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// What a [`Change`] does to its subject.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// The subject is added.
    Add,
    /// The subject is modified.
    #[default]
    Alter,
    /// The subject is removed.
    Drop,
}

/// What is required to apply a [`Change`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeClass {
    /// It touches no stored row.
    Safe,
    /// The stored rows are checked first.
    Checked,
    /// It rewrites the table, and needs `--migrate`.
    Rewrite,
    /// It cannot be applied as the dictionary stands.
    Refused,
}
