//! `sensitive: true` for a column that is new to its dictionary. It is no fact of the database, so no later run
//! touches it.

use super::facts::{Facts, Keys};
use crate::personal;

/// A column as it is first written.
pub(super) struct Entry {
    pub keys: Keys,
    pub comments: Vec<String>,
    /// What the run tells of its mark.
    pub told: Option<String>,
}

impl Facts {
    /// `suspicion` is a reason to mark it that its name does not give.
    pub(super) fn entry(&self, column: &str, mut keys: Keys, suspicion: Option<&str>) -> Entry {
        let mut comments = Vec::from_iter(self.notes.get(&("columns", column.to_owned())).cloned());
        let Some(reason) = self.personal.get(column).map(String::as_str).or(suspicion) else {
            return Entry { keys, comments, told: None };
        };
        if keys.contains_key("delta_column") {
            let told = format!("a `delta_column` cannot be sensitive, though {reason}");
            comments.push(format!("Not marked: {told}."));
            return Entry { keys, comments, told: Some(format!("is not marked: {told}")) };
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
        Entry { keys, comments, told: Some(format!("is marked sensitive, as {reason}")) }
    }
}

/// Whether a sensitive column cannot have this key with this value, which is in YAML.
pub(super) fn shows_values(key: &str, value: &str) -> bool {
    key == "delta_column" || (key == "partition" && !value.contains("bucket("))
}
