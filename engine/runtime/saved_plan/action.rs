//! [`Action`]: a one-word summary of a table's plan.

use ingestia_core::outcome::{Change, ChangeClass};
use serde::{Deserialize, Serialize};

/// What `apply` would do to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Create the table.
    Create,
    /// Load rows under an unchanged dictionary.
    Load,
    /// Apply a changed dictionary, and load any pending rows.
    Change,
    /// Rewrite the table, which needs `--migrate`.
    Migrate,
    /// Reload the whole source, as `--rebuild` requests.
    Rebuild,
    /// The run cannot commit: a change is refused, stored rows fail a change, or the source has a problem.
    Stop,
    /// The table is not run, because a table that it reads cannot commit.
    Blocked,
    /// There is nothing to do.
    Nothing,
    /// The base declares the table, and the project no longer does.
    Remove,
    /// There is nothing to compare the dictionary with.
    Unknown,
}

impl Action {
    /// Derives the action from the dictionary's changes alone.
    pub(crate) fn of(changes: &[Change], is_new: bool) -> Self {
        match changes.iter().map(|change| change.class).max() {
            Some(ChangeClass::Refused) => Self::Stop,
            Some(ChangeClass::Rewrite) => Self::Migrate,
            _ if is_new => Self::Create,
            Some(_) => Self::Change,
            None => Self::Nothing,
        }
    }
}
