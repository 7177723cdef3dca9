//! Writes a row as the source sent it, for the quarantine.

use std::sync::Arc;

use ingestia_core::text::fold;

use crate::reader::{Folder, Members, SourceRecords, json_text};
use crate::scan::chunk::Original;

pub(super) struct Row {
    pub sent: Arc<dyn SourceRecords>,
    pub folders: Arc<[Folder]>,
}

impl Original for Row {
    fn json(&self, row: usize) -> String {
        if let Some(whole) = self.sent.whole(row) {
            return whole.to_owned();
        }
        let mut members = self.sent.members(row);
        for (name, value) in self.folders.iter() {
            if members.iter().all(|(known, _)| fold(known) != fold(name)) {
                members.push((name.clone(), json_text(value.as_ref())));
            }
        }
        Members(members).to_string()
    }
}
