//! A dictionary as it travels to another machine, which checks it again and must come to the same plan.
//!
//! It leaves behind whatever may hold a credential or a row: comments, the source's path or database, and tests.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Checked, Integrity, Surroundings, check};
use crate::diagnostic::Diagnostic;
use crate::document::{Bare, ScalarKind};
use crate::plan::{Plan, TableRef};

const NAME: &str = "the dictionary that was sent";

/// The name that stands for the source's database.
const CONNECTION: &str = "sent";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Portable {
    dictionary: Bare,
    integrity: Option<Bare>,
    /// The fingerprint that its plan must have.
    meaning: String,
}

impl Portable {
    pub(super) fn new(mut dictionary: Bare, integrity: Option<Bare>, plan: &Plan) -> Self {
        for table in
            dictionary.map_at(&["data_dictionary"]).into_iter().flat_map(|tables| tables.values_mut())
        {
            table.map_at(&[]).and_then(|keys| keys.shift_remove("tests"));
            if let Some(source) = table.map_at(&["source"]) {
                source.shift_remove("path");
                if plan.source.database.is_some() {
                    source
                        .insert("database".to_owned(), Bare::Scalar(ScalarKind::Text, CONNECTION.to_owned()));
                }
            }
        }
        let mut plan = plan.clone();
        plan.source.path = None;
        plan.source.database.iter_mut().for_each(|database| CONNECTION.clone_into(&mut database.connection));
        Self { dictionary, integrity, meaning: plan.fingerprint() }
    }

    /// None if it does not give the plan that it gave where it was sent from.
    pub fn check(&self, tables_read: TablesRead) -> Option<Checked> {
        let mut sent = Sent { integrity: self.integrity.as_ref(), tables_read };
        let checked = check(self.dictionary.document(NAME).ok()?, &mut sent, &mut Vec::new())?;
        (checked.plan.fingerprint() == self.meaning).then_some(checked)
    }
}

type TablesRead = fn(&str) -> Result<Vec<TableRef>, Vec<Diagnostic>>;

struct Sent<'a> {
    integrity: Option<&'a Bare>,
    tables_read: TablesRead,
}

impl Surroundings for Sent<'_> {
    fn integrity(&mut self, _: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>> {
        let document = self.integrity.map(|bare| bare.document(NAME)).transpose()?;
        Ok(document.and_then(|document| Integrity::read(document, &mut Vec::new())).map(Arc::new))
    }

    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>> {
        (self.tables_read)(query)
    }
}
