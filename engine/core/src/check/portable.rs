//! The form in which a dictionary is sent to another machine, which checks it again and must get the same plan.
//!
//! It omits anything that may contain a credential or a row: comments, the source's path or database, and tests.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CheckContext, CheckedDictionary, Integrity, check};
use crate::diagnostic::Diagnostic;
use crate::document::{ScalarKind, ValueTree};
use crate::plan::{Plan, TableRef};

const NAME: &str = "the dictionary that was sent";

/// The connection name that replaces the source's database.
const CONNECTION: &str = "sent";

/// A serializable dictionary, together with its integrity dictionary.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortableDictionary {
    dictionary: ValueTree,
    integrity: Option<ValueTree>,
    /// The fingerprint that its plan must have.
    meaning: String,
}

impl PortableDictionary {
    pub(super) fn new(mut dictionary: ValueTree, integrity: Option<ValueTree>, plan: &Plan) -> Self {
        for table in
            dictionary.map_at(&["data_dictionary"]).into_iter().flat_map(|tables| tables.values_mut())
        {
            table.map_at(&[]).and_then(|keys| keys.shift_remove("tests"));
            if let Some(source) = table.map_at(&["source"]) {
                source.shift_remove("path");
                if plan.source.database.is_some() {
                    source.insert(
                        "database".to_owned(),
                        ValueTree::Scalar(ScalarKind::Text, CONNECTION.to_owned()),
                    );
                }
            }
        }
        let mut plan = plan.clone();
        plan.source.path = None;
        plan.source.database.iter_mut().for_each(|database| CONNECTION.clone_into(&mut database.connection));
        Self { dictionary, integrity, meaning: plan.fingerprint() }
    }

    /// Checks the dictionary again. Returns `None` unless it yields the same plan as on the sender.
    pub fn check(&self, tables_read: TablesRead) -> Option<CheckedDictionary> {
        let mut context = PortableContext { integrity: self.integrity.as_ref(), tables_read };
        let checked = check(self.dictionary.document(NAME).ok()?, &mut context, &mut Vec::new())?;
        (checked.plan.fingerprint() == self.meaning).then_some(checked)
    }
}

type TablesRead = fn(&str) -> Result<Vec<TableRef>, Vec<Diagnostic>>;

struct PortableContext<'a> {
    integrity: Option<&'a ValueTree>,
    tables_read: TablesRead,
}

impl CheckContext for PortableContext<'_> {
    fn integrity(&mut self, _: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>> {
        let document = self.integrity.map(|values| values.document(NAME)).transpose()?;
        Ok(document.and_then(|document| Integrity::read(document, &mut Vec::new())).map(Arc::new))
    }

    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>> {
        (self.tables_read)(query)
    }
}
