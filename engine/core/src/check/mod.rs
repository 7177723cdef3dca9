//! Validates a parsed dictionary and builds its [`Plan`].
//!
//! [`check()`] checks one dictionary and returns a [`CheckedDictionary`]. [`dependency_order`] then checks several
//! against each other and sorts them. Anything that needs files or a SQL engine goes through a [`CheckContext`].
//!
//! Each step continues after an error with what is still known, and suppresses the errors that would only follow from
//! it. A plan is therefore always built, but it is returned only if there was no error.

mod about;
mod address;
mod aggregate_rules;
pub mod cases;
mod checks;
mod columns;
mod constraints;
mod cross_table;
mod database;
mod exposure;
mod formulas;
mod integrity;
mod literals;
pub mod names;
mod order;
mod portable;
pub mod properties;
mod rules;
mod source;
mod table;
mod template;

use std::sync::Arc;

pub use self::address::Address;
use self::columns::Columns;
pub use self::cross_table::{LocatedTable, dependency_order};
pub use self::integrity::Integrity;
pub use self::portable::PortableDictionary;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, DictionaryFile, SchemaKind, Secret};
use crate::document::{Cursor, Document, Place, ValueTree};
use crate::expr::{self, Ast, Expr, ExprError, Scope};
use crate::plan::{FILTER_CHECK, Inherited, Plan, TableRef};
use crate::suggest::code;

/// A dictionary that has been checked and has no errors.
#[derive(Debug, Clone)]
pub struct CheckedDictionary {
    pub plan: Arc<Plan>,
    /// `table.location` as written.
    location: Option<String>,
    /// `source.database` as written. The plan has it without credentials.
    pub connection: Option<Secret>,
    pub places: Places,
    /// The dictionary's `tests`, which are not part of the plan.
    pub cases: Vec<cases::Case>,
    /// The file's values and its integrity dictionary. `None` for a plan that did not come from a file.
    written: Option<(Arc<ValueTree>, Option<Arc<Integrity>>)>,
}

impl CheckedDictionary {
    /// Returns the form that is sent to other machines. `None` for a plan that did not come from a file.
    pub fn portable(&self) -> Option<PortableDictionary> {
        let (own, integrity) = self.written.as_ref()?;
        Some(PortableDictionary::new(
            ValueTree::clone(own),
            integrity.as_deref().map(Integrity::values),
            &self.plan,
        ))
    }

    /// Wraps another plan, in its default folder. That plan has no file, so it reuses this dictionary's positions.
    pub fn with_plan(&self, plan: Plan) -> Self {
        let mut places = self.places.clone();
        places.checks = plan.checks.iter().map(|check| self.place_of(&check.name).clone()).collect();
        places.columns.resize(plan.columns.len(), self.places.table.clone());
        Self {
            plan: Arc::new(plan),
            location: None,
            connection: None,
            places,
            cases: Vec::new(),
            written: None,
        }
    }

    /// Returns a copy with these inherited sensitivity marks added.
    pub fn inheriting(&self, marks: &Inherited) -> Self {
        let inherited = self.plan.inherited.clone().and(marks);
        Self { plan: Arc::new(Plan { inherited, ..Plan::clone(&self.plan) }), ..self.clone() }
    }

    pub fn address(&self) -> Address {
        Address {
            table: self.plan.table.clone(),
            container: self.plan.container,
            location: self.location.clone(),
        }
    }

    /// Returns where the named check is written. A built-in check points at its column, or else at the table's name.
    pub fn place_of(&self, name: &str) -> &Place {
        match (self.plan.check_named(name), self.plan.column_checked_by(name)) {
            (Some(check), _) => &self.places.checks[check],
            (None, Some(column)) => &self.places.columns[column],
            (None, None) if name == "delete_when" => &self.places.delete_when,
            (None, None) if name == FILTER_CHECK => &self.places.filter,
            (None, None) => &self.places.table,
        }
    }
}

/// File positions in a dictionary, kept for the errors that can be found only later.
#[derive(Debug, Clone)]
pub struct Places {
    /// The table's name.
    pub table: Place,
    pub location: Place,
    /// The source's `path`, `database`, `table` or `query`.
    pub source: Place,
    /// One for each of the plan's checks.
    pub checks: Vec<Place>,
    /// One for each of the plan's columns.
    pub columns: Vec<Place>,
    pub filter: Place,
    pub delete_when: Place,
    pub snapshot_time: Place,
}

/// The services that the checker needs from its caller, since it has no file access and no SQL engine.
pub trait CheckContext {
    /// Loads the integrity dictionary at `path`, given as the dictionary writes it. Returns `None` if its own errors
    /// make it unusable; the implementation reports those.
    fn integrity(&mut self, path: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>>;

    /// Returns the tables that a query reads.
    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>>;
}

/// Checks a data dictionary, and appends its errors and warnings to `out` in line order. Returns `None` if there is an
/// error.
pub fn check(
    mut document: Document,
    context: &mut dyn CheckContext,
    out: &mut Vec<Diagnostic>,
) -> Option<CheckedDictionary> {
    let mut diagnostics = Vec::new();
    let file: Option<DictionaryFile> = document.read(SchemaKind::Dictionary.compiled(), &mut diagnostics);
    let tables = file.and_then(|file| file.data_dictionary).unwrap_or_default();
    let mut checked = None;
    for (index, (name, at)) in document.root().get("data_dictionary").entries().enumerate() {
        if index > 0 {
            let diagnostic = at
                .name()
                .error(Code::SeveralTables, format!("{} is a second table in this file", code(name)));
            diagnostics.push(
                diagnostic.with_help("put each table in a file of its own, or indent this under the first"),
            );
        } else if let Some(written) = tables.get(name) {
            checked =
                Some(dictionary(name, written, at, ValueTree::of(&document), context, &mut diagnostics));
        }
    }
    diagnostics.extend(checked.iter().flat_map(CheckedDictionary::exposures));
    if let Some(checked) = checked.as_ref().filter(|checked| checked.plan.masked().contains(&true)) {
        cases::strip_snippets(
            &checked.plan.table.name,
            document.root().get("data_dictionary"),
            &mut diagnostics,
        );
    }
    let own = document.root().place();
    diagnostics.sort_by_key(|diagnostic| {
        (diagnostic.file.as_deref() != Some(own.file()), diagnostic.line, diagnostic.column)
    });
    diagnostics.dedup();
    let is_valid = !diagnostics.iter().any(Diagnostic::is_error);
    let table = checked.as_ref().map(|checked| &checked.plan.table).filter(|table| !table.schema.is_empty());
    out.extend(
        diagnostics
            .into_iter()
            .map(|diagnostic| Diagnostic { table: table.map(TableRef::to_string), ..diagnostic }),
    );
    checked.filter(|_| is_valid)
}

fn dictionary(
    name: &str,
    written: &dictionary::Dictionary,
    at: Cursor,
    values: ValueTree,
    context: &mut dyn CheckContext,
    diagnostics: &mut Vec<Diagnostic>,
) -> CheckedDictionary {
    let defaults = dictionary::Table::default();
    let settings = written.table.as_ref().unwrap_or(&defaults);
    let at_table = at.get("table");
    let mut plan = table::settings(name, settings, at, diagnostics);
    plan.properties = properties::check(settings, at_table.get("table_properties"), diagnostics);
    plan.source = source::check(written, &plan.table, at.get("source"), context, diagnostics);

    let mut columns = Columns::declare(written, at.get("columns"), diagnostics);
    formulas::transforms(&mut columns, diagnostics);
    let filter = written.source.as_ref().and_then(|source| source.filter.as_ref());
    plan.filter = formulas::condition(&columns, filter, at.get("source").get("where"), diagnostics);
    plan.delete_when = formulas::condition(
        &columns,
        settings.delete_when.as_ref(),
        at_table.get("delete_when"),
        diagnostics,
    );
    plan.snapshot_time =
        formulas::snapshot_time(&columns, settings, at_table.get("snapshot_time"), diagnostics);
    plan.keeps_missing = settings.delete_missing == Some(false)
        && plan.write_mode.upserts()
        && plan.source.tables().next().is_some();

    let shared = integrity::IntegrityRef::open(settings, at_table.get("integrity"), context, diagnostics);
    let mut checks = checks::CheckBuilder::new(&columns, &plan.table, diagnostics);
    checks.add_rules(written, at.get("quality_rules"), &shared);
    checks.add_constraints(written, at.get("constraints"), &shared);
    let key_is_known = checks.key_is_known && shared.is_known();
    let (planned, check_places): (_, Vec<_>) = checks.planned.into_iter().unzip();
    plan.checks = planned;

    columns.apply_key(plan.key(), diagnostics);
    plan.columns = columns.planned();
    plan.about = about::check(settings, &columns, at_table, diagnostics);
    if let Some(mode) = settings.write_mode {
        let table = table::WriteModeChecker {
            plan: &plan,
            columns: &columns,
            places: &check_places,
            at,
            key_is_known,
        };
        table.check(mode, diagnostics);
    }
    let origin = ["path", "database", "table", "query"].map(|key| at.get("source").get(key));
    let places = Places {
        table: at.name(),
        location: if settings.location.is_some() { at_table.get("location").place() } else { at.name() },
        source: origin.into_iter().find(|at| at.is_given()).unwrap_or(at).place(),
        checks: check_places,
        columns: columns.all.iter().map(|column| column.at.name()).collect(),
        filter: at.get("source").get("where").name(),
        delete_when: at_table.get("delete_when").name(),
        snapshot_time: at_table.get("snapshot_time").place(),
    };
    // Skip these checks if the plan has errors, since valid names in a test would be reported as unknown.
    let is_valid = !diagnostics.iter().any(Diagnostic::is_error);
    diagnostics.extend(database::check_incremental(&plan, at).filter(|_| is_valid));
    let cases =
        if is_valid { cases::check(written, &plan, at.get("tests"), diagnostics) } else { Vec::new() };
    let connection = written.source.as_ref().and_then(|source| source.database.clone());
    CheckedDictionary {
        plan: Arc::new(plan),
        location: dictionary::text(&settings.location),
        connection,
        places,
        cases,
        written: Some((Arc::new(values), shared.content())),
    }
}

/// Converts an error in the expression or type at `at` to a diagnostic that points at the exact characters.
fn expr_error(at: Cursor, code: Code, error: ExprError) -> Diagnostic {
    expr_error_at(&at.within(error.span.clone()), code, error)
}

fn expr_error_at(place: &Place, code: Code, error: ExprError) -> Diagnostic {
    let help = error.help.unwrap_or_else(|| "expressions and types are written as in Spark SQL".to_owned());
    place.error(code, error.message).with_help(help)
}

fn parse(text: &str, at: Cursor, diagnostics: &mut Vec<Diagnostic>) -> Option<Ast> {
    expr::parse(text).map_err(|error| diagnostics.push(expr_error(at, Code::InvalidExpression, error))).ok()
}

fn bind_condition(ast: &Ast, scope: &Scope, at: Cursor, diagnostics: &mut Vec<Diagnostic>) -> Option<Expr> {
    expr::bind_condition(ast, scope)
        .map_err(|error| diagnostics.push(expr_error(at, Code::InvalidExpression, error)))
        .ok()
}

/// Returns the value, or reports the error at the position of `at`.
fn ok_or_report<T>(
    result: Result<T, Box<Diagnostic>>,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<T> {
    result.map_err(|diagnostic| diagnostics.push(at.place().locate(*diagnostic))).ok()
}

#[cfg(test)]
pub(crate) mod tests;
