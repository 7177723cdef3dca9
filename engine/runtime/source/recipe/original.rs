//! Writes a row as the source sent it, for the quarantine.

use std::sync::Arc;

use ingestia_core::text::fold;

use crate::source::Original;
use crate::source::file::Folder;
use crate::source::reader::{Sent, json_text};

pub(super) struct Row {
    pub sent: Arc<dyn Sent>,
    pub folders: Arc<[Folder]>,
}

impl Original for Row {
    fn json(&self, row: usize) -> String {
        let mut members = self.sent.members(row);
        for (name, value) in self.folders.iter() {
            if members.iter().all(|(known, _)| fold(known) != fold(name)) {
                members.push((name.clone(), json_text(value.as_ref())));
            }
        }
        let members: Vec<_> =
            members.iter().map(|(name, value)| format!("{}:{value}", json_text(Some(name)))).collect();
        format!("{{{}}}", members.join(","))
    }
}
