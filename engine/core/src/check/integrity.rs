//! The integrity dictionary: what can be checked of it alone, and how a table comes by it.

use std::sync::Arc;

use super::{Surroundings, constraints, paths, placed, template};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, IntegrityFile, SchemaKind, Table};
use crate::document::{At, Bare, Document};
use crate::plan::TableRef;
use crate::suggest::{closest, code};

/// What is good of an integrity dictionary.
#[derive(Debug)]
pub struct Integrity {
    document: Document,
    pub(super) written: dictionary::Integrity,
}

impl Integrity {
    /// Reports the faults that do not depend on a table. None if nothing of the file can be used.
    pub fn read(mut document: Document, found: &mut Vec<Diagnostic>) -> Option<Self> {
        let mut faults = Vec::new();
        let file: Option<IntegrityFile> = document.read(SchemaKind::Integrity.shape(), &mut faults);
        let integrity =
            file.and_then(|file| file.integrity_dictionary).map(|written| Self { document, written });
        if let Some(integrity) = &integrity {
            integrity.check(&mut faults);
        }
        faults.sort_by_key(|fault| (fault.line, fault.column));
        found.append(&mut faults);
        integrity
    }

    pub(super) fn bare(&self) -> Bare {
        Bare::of(&self.document)
    }

    pub(super) fn at(&self) -> At<'_> {
        self.document.root().get("integrity_dictionary")
    }

    fn check(&self, faults: &mut Vec<Diagnostic>) {
        for (name, constraint) in self.written.constraints.iter().flatten() {
            constraints::check_keys(constraint, self.at().get("constraints").get(name), faults);
        }
        for (name, template) in self.written.rule_templates.iter().flatten() {
            let at = self.at().get("rule_templates").get(name).get("expr");
            faults.extend(template.expr.as_ref().and_then(|text| template::syntax_fault(text, at)));
        }
    }

    /// Warns of each name in `tables` that looks like a slip for one of `users`, the tables that are known
    /// to name this file. Any other may be a table that is not loaded now.
    pub fn check_tables(&self, users: &[TableRef], found: &mut Vec<Diagnostic>) {
        for (name, constraint) in self.written.constraints.iter().flatten() {
            let listed = constraint.tables.as_deref().unwrap_or_default();
            let unlisted = users.iter().filter(|user| !listed.iter().any(|name| user.is_called(name)));
            for (index, table) in
                listed.iter().enumerate().filter(|(_, name)| !users.iter().any(|user| user.is_called(name)))
            {
                let last = table.rsplit('.').next().unwrap_or_default();
                let Some(meant) = closest(last, unlisted.clone().map(|user| user.name.as_str())) else {
                    continue;
                };
                let at = self.at().get("constraints").get(name).get("tables").item(index);
                let message =
                    format!("none of the loaded tables that name this file is called {}", code(table));
                found.push(
                    at.warning(Code::UnknownTable, message)
                        .with_help(format!("did you mean {}?", code(meant))),
                );
            }
        }
    }
}

/// A table's link to an integrity dictionary.
pub(super) enum Shared {
    None,
    /// It names one that cannot be used, and that has been reported.
    Broken,
    Some(Arc<Integrity>),
}

impl Shared {
    pub fn open(table: &Table, at: At, around: &mut dyn Surroundings, faults: &mut Vec<Diagnostic>) -> Self {
        let Some(path) = &table.integrity else {
            return if at.is_faulty() { Self::Broken } else { Self::None };
        };
        let opened = paths::check(path).and_then(|()| around.integrity(path));
        placed(opened, at, faults).flatten().map_or(Self::Broken, Self::Some)
    }

    pub fn content(&self) -> Option<Arc<Integrity>> {
        if let Self::Some(integrity) = self { Some(integrity.clone()) } else { None }
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Broken)
    }
}
