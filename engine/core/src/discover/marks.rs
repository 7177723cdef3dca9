//! Adds `sensitive: true` to a column that is new to its dictionary. The mark does not come from the database, so later
//! runs never change it.

use super::facts::{Facts, Keys};
use crate::personal;

/// A column as it is first written.
pub(super) struct Entry {
    pub keys: Keys,
    pub comments: Vec<String>,
    /// The text about the mark for the list of changes.
    pub change_note: Option<String>,
}

impl Facts {
    /// Builds a new column's entry. `suspicion` is a reason, other than its name, to mark it sensitive.
    pub(super) fn entry(&self, column: &str, mut keys: Keys, suspicion: Option<&str>) -> Entry {
        let mut comments = Vec::from_iter(self.notes.get(&("columns", column.to_owned())).cloned());
        let Some(reason) = self.personal.get(column).map(String::as_str).or(suspicion) else {
            return Entry { keys, comments, change_note: None };
        };
        if keys.contains_key("delta_column") {
            let change_note = format!("a `delta_column` cannot be sensitive, though {reason}");
            comments.push(format!("Not marked: {change_note}."));
            return Entry { keys, comments, change_note: Some(format!("is not marked: {change_note}")) };
        }
        comments.push(personal::comment(reason));
        if keys.get("partition").is_some_and(|grain| shows_values("partition", grain)) {
            keys.shift_remove("partition");
            comments.push(
                "Its `partition` is left out, as only `bucket(N)` keeps its values out of folder names."
                    .to_owned(),
            );
        }
        keys.insert("sensitive".to_owned(), "true".to_owned());
        Entry { keys, comments, change_note: Some(format!("is marked sensitive, as {reason}")) }
    }
}

/// Whether this key and YAML value would expose the column's values, so that a sensitive column cannot have them.
pub(super) fn shows_values(key: &str, value: &str) -> bool {
    key == "delta_column" || (key == "partition" && !value.contains("bucket("))
}
