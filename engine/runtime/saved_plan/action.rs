//! What a run would do to a table.

use ingestia_core::outcome::{Change, ChangeClass};
use serde::{Deserialize, Serialize};

/// What `apply` would do to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It makes the table.
    Create,
    /// It loads rows under the same dictionary as before.
    Load,
    /// It follows a changed dictionary, and loads any pending rows.
    Change,
    /// It rewrites the table, given `--migrate`.
    Migrate,
    /// It loads the whole source anew, as `--rebuild` asks.
    Rebuild,
    /// It cannot land: a change is refused, stored rows fail one, or the source stands in the way.
    Stop,
    /// It does not run, because a table that this one reads cannot land.
    Blocked,
    /// There is nothing to do.
    Nothing,
    /// The base declares the table, and the project no longer does.
    Remove,
    /// There is nothing to compare the dictionary with.
    Unknown,
}

impl Action {
    /// What the changes alone come to.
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
