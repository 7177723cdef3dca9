//! Checks an integrity dictionary on its own, and loads it for a table that names it.

use std::sync::Arc;

use super::{CheckContext, constraints, ok_or_report, template};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, IntegrityFile, SchemaKind, Table};
use crate::document::{Cursor, Document, ValueTree};
use crate::paths;
use crate::plan::TableRef;
use crate::suggest::{closest, code};

/// The valid parts of an integrity dictionary.
#[derive(Debug)]
pub struct Integrity {
    document: Document,
    pub(super) written: dictionary::Integrity,
}

impl Integrity {
    /// Reads the file, and reports the errors that do not depend on a table. Returns `None` if no part of it is usable.
    pub fn read(mut document: Document, out: &mut Vec<Diagnostic>) -> Option<Self> {
        let mut diagnostics = Vec::new();
        let file: Option<IntegrityFile> = document.read(SchemaKind::Integrity.compiled(), &mut diagnostics);
        let integrity =
            file.and_then(|file| file.integrity_dictionary).map(|written| Self { document, written });
        if let Some(integrity) = &integrity {
            integrity.check(&mut diagnostics);
        }
        diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        out.append(&mut diagnostics);
        integrity
    }

    pub(super) fn values(&self) -> ValueTree {
        ValueTree::of(&self.document)
    }

    pub(super) fn at(&self) -> Cursor<'_> {
        self.document.root().get("integrity_dictionary")
    }

    fn check(&self, diagnostics: &mut Vec<Diagnostic>) {
        for (name, constraint) in self.written.constraints.iter().flatten() {
            constraints::check_keys(constraint, self.at().get("constraints").get(name), diagnostics);
        }
        for (name, template) in self.written.rule_templates.iter().flatten() {
            let at = self.at().get("rule_templates").get(name).get("expr");
            diagnostics.extend(template.expr.as_ref().and_then(|text| template::syntax_error(text, at)));
        }
    }

    /// Warns of each name in `tables` that looks like a typo for one of `users`, the loaded tables that name this file.
    /// Any other name may be a table that is not loaded now.
    pub fn check_tables(&self, users: &[TableRef], out: &mut Vec<Diagnostic>) {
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
                out.push(
                    at.warning(Code::UnknownTable, message)
                        .with_help(format!("did you mean {}?", code(meant))),
                );
            }
        }
    }
}

/// A table's link to an integrity dictionary.
pub(super) enum IntegrityRef {
    None,
    /// The table names a file that cannot be used. The error has been reported.
    Broken,
    Some(Arc<Integrity>),
}

impl IntegrityRef {
    pub fn open(
        table: &Table,
        at: Cursor,
        context: &mut dyn CheckContext,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let Some(path) = &table.integrity else {
            return if at.is_invalid() { Self::Broken } else { Self::None };
        };
        let opened = paths::check(path).and_then(|()| context.integrity(path));
        ok_or_report(opened, at, diagnostics).flatten().map_or(Self::Broken, Self::Some)
    }

    pub fn content(&self) -> Option<Arc<Integrity>> {
        if let Self::Some(integrity) = self { Some(integrity.clone()) } else { None }
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Broken)
    }
}
