//! How a dictionary differs from what came before it.

use serde::{Deserialize, Serialize};

use super::{Sample, Unit};

/// One difference between a dictionary and its stored table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What applying it takes.
    pub class: ChangeClass,
    /// What changes, in plain words.
    pub description: String,
    /// The key or flag that it still needs, or why it is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// Whether something comes, goes or becomes another.
    #[serde(default)]
    pub kind: ChangeKind,
    /// What it was, where that is known and `description` does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// What it becomes, where `description` does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The rule, constraint or built-in check that stored rows can be tried on, such as `type:amount`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// How many stored rows fail that check. Only a plan that has tried them tells.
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
    pub touches: Touch,
    /// Whether it drops the stored rows that the source no longer has.
    #[doc(hidden)]
    #[serde(skip)]
    pub may_drop_rows: bool,
}

/// What the table's readers will notice of a change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Touch {
    /// As much as its class tells.
    #[default]
    Untold,
    /// The name, type or values of these columns.
    Columns(Vec<String>),
    /// Which rows there are.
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
            touches: Touch::Untold,
            may_drop_rows: false,
        }
    }

    pub fn of_kind(self, kind: ChangeKind) -> Self {
        Self { kind, ..self }
    }

    /// Words that are the same on both sides tell nothing, and are left out.
    pub fn between(self, before: Option<&str>, after: Option<&str>) -> Self {
        let told = |words: Option<&str>| words.filter(|_| before != after).map(str::to_owned);
        Self { before: told(before), after: told(after), ..self }
    }

    pub fn of_columns(self, names: &[&str]) -> Self {
        Self { touches: Touch::Columns(names.iter().map(|&name| name.to_owned()).collect()), ..self }
    }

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
    /// It is new.
    Add,
    /// It becomes another.
    #[default]
    Alter,
    /// It goes.
    Drop,
}

/// What applying a [`Change`] takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeClass {
    /// It touches no stored row.
    Safe,
    /// It is first tried on the stored rows.
    Checked,
    /// It rewrites the table, and needs `--migrate`.
    Rewrite,
    /// It cannot be applied as the dictionary stands.
    Refused,
}
