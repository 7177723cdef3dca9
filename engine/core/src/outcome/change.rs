//! How a dictionary differs from what came before it.

use serde::{Deserialize, Serialize};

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
}

#[doc(hidden)]
impl Change {
    pub fn new(class: ChangeClass, description: String) -> Self {
        Self { class, description, help: None }
    }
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
