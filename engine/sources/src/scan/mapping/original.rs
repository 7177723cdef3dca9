//! Writes a row as the source sent it, for the quarantine.

use std::sync::Arc;

use ingestia_core::text::fold;

use crate::reader::{Folder, Members, SourceRecords, json_text};
use crate::scan::chunk::OriginalRows;

pub(super) struct Row {
    pub source_records: Arc<dyn SourceRecords>,
    pub folders: Arc<[Folder]>,
}

impl OriginalRows for Row {
    fn json(&self, row: usize) -> String {
        if let Some(whole) = self.source_records.whole(row) {
            return whole.to_owned();
        }
        let mut members = self.source_records.members(row);
        for (name, value) in self.folders.iter() {
            if members.iter().all(|(known, _)| fold(known) != fold(name)) {
                members.push((name.clone(), json_text(value.as_ref())));
            }
        }
        Members(members).to_string()
    }
}
