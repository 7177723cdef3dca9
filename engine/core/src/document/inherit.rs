//! Fills the keys that a document lacks from another file. Diagnostics about them point into that file.

use std::sync::Arc;

use super::file::File;
use super::{Content, Cursor, Document, Entry, Node};

/// A value of one document, apart from the rest.
#[derive(Debug, Clone)]
pub(crate) struct Fragment {
    pub(super) file: Arc<File>,
    pub(super) node: Node,
}

impl Fragment {
    pub fn root(&self) -> Cursor<'_> {
        Cursor::root(&self.file, &self.node)
    }
}

impl Document {
    /// Gives the mapping at `path` those valid entries of the fragment's `sections` that it lacks, at any depth. Returns
    /// their dotted keys.
    pub(crate) fn inherit(&mut self, path: &[&str], from: &Fragment, sections: &[&str]) -> Vec<String> {
        let own = path.iter().try_fold(&mut self.root, |node, key| match &mut node.content {
            Content::Map(entries) => Some(&mut entries.get_mut(*key)?.value),
            _ => None,
        });
        let mut keys = Vec::new();
        if let Some((own, Content::Map(entries))) = own.zip(Some(&from.node.content)) {
            for (name, entry) in entries.iter().filter(|(name, _)| sections.contains(&name.as_str())) {
                fill(own, (name, entry), &from.file, "", &mut keys);
            }
        }
        keys
    }
}

fn fill(
    own: &mut Node,
    (name, entry): (&String, &Entry),
    file: &Arc<File>,
    above: &str,
    keys: &mut Vec<String>,
) {
    let Content::Map(entries) = &mut own.content else { return };
    if entry.value.invalid || entry.value.is_null() {
        return;
    }
    let inherited = |value| Entry { value, file: Some(file.clone()), ..entry.clone() };
    match &entry.value.content {
        Content::Map(inner) => {
            let empty = || inherited(Node::new(entry.value.span.clone(), Content::Map(Default::default())));
            let own = &mut entries.entry(name.clone()).or_insert_with(empty).value;
            inner.iter().for_each(|inner| fill(own, inner, file, &format!("{above}{name}."), keys));
        }
        _ if entries.contains_key(name) => {}
        _ => {
            entries.insert(name.clone(), inherited(entry.value.clone()));
            keys.push(format!("{above}{name}"));
        }
    }
}
