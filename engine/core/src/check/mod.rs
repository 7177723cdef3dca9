//! A parsed dictionary becomes a [`Plan`], or all the reasons why it cannot.
//!
//! Each part goes on past a fault with what is still known, and keeps quiet about what only follows
//! from it. So a plan is built in any case, but leaves this module only when nothing was wrong.

mod about;
mod address;
pub mod cases;
mod checks;
mod columns;
mod constraints;
pub mod database;
mod exposure;
mod formulas;
mod integrity;
mod literals;
pub mod names;
mod order;
pub mod paths;
mod portable;
pub mod properties;
mod rules;
mod source;
mod span;
mod table;
mod template;
mod together;
mod whole;

use std::sync::Arc;

pub use self::address::Address;
use self::columns::Columns;
pub use self::integrity::Integrity;
pub use self::portable::Portable;
pub use self::span::{Span, spoken as spoken_span};
pub use self::together::{Located, in_order};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, DictionaryFile, SchemaKind, Secret};
use crate::document::{At, Bare, Document, Place};
use crate::expr::{self, Ast, Expr, ExprError, Scope};
use crate::plan::{Inherited, Plan, TableRef};
use crate::suggest::code;

/// A dictionary with no fault.
#[derive(Debug, Clone)]
pub struct Checked {
    pub plan: Arc<Plan>,
    /// `table.location` as written.
    location: Option<String>,
    /// `source.database` as written. The plan has it without credentials.
    pub connection: Option<Secret>,
    pub places: Places,
    /// The dictionary's `tests`, which are no part of its plan.
    pub cases: Vec<cases::Case>,
    /// The values of its file, and its integrity dictionary. None for a plan that no file gives.
    written: Option<(Arc<Bare>, Option<Arc<Integrity>>)>,
}

impl Checked {
    /// None for a plan that no file gives.
    pub fn portable(&self) -> Option<Portable> {
        let (own, integrity) = self.written.as_ref()?;
        Some(Portable::new(Bare::clone(own), integrity.as_deref().map(Integrity::bare), &self.plan))
    }

    /// Another plan, in its default folder. It keeps this one's places for want of its own.
    pub fn standing_in(&self, plan: Plan) -> Self {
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

    /// The same dictionary, with these marks besides those that it has.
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

    /// Where the check with this name in a run's results is written. A built-in one is at its column,
    /// or else at the table's name.
    pub fn place_of(&self, name: &str) -> &Place {
        match (self.plan.check_named(name), self.plan.column_checked_by(name)) {
            (Some(check), _) => &self.places.checks[check],
            (None, Some(column)) => &self.places.columns[column],
            (None, None) if name == "delete_when" => &self.places.delete_when,
            (None, None) => &self.places.table,
        }
    }

    /// That check's description, or for a built-in one its column's.
    pub fn description_of(&self, name: &str) -> Option<&str> {
        match self.plan.check_named(name) {
            Some(check) => self.plan.checks[check].description.as_deref(),
            None => self.plan.columns[self.plan.column_checked_by(name)?].description.as_deref(),
        }
    }
}

/// Where the things are written that can turn out wrong only later.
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
    pub delete_when: Place,
    pub snapshot_time: Place,
}

/// What the checker cannot find out by itself, having no files and no SQL engine.
pub trait Surroundings {
    /// The integrity dictionary at a path, as the dictionary writes it. None if its own faults, which the
    /// caller reports, leave nothing to use.
    fn integrity(&mut self, path: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>>;

    /// The tables that a query reads.
    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>>;
}

/// Checks a data dictionary. Its errors and warnings are added to `found`, in the order of their lines.
pub fn check(
    mut document: Document,
    around: &mut dyn Surroundings,
    found: &mut Vec<Diagnostic>,
) -> Option<Checked> {
    let mut faults = Vec::new();
    let file: Option<DictionaryFile> = document.read(SchemaKind::Dictionary.shape(), &mut faults);
    let tables = file.and_then(|file| file.data_dictionary).unwrap_or_default();
    let mut checked = None;
    for (index, (name, at)) in document.root().get("data_dictionary").entries().enumerate() {
        if index > 0 {
            let fault = at
                .name()
                .error(Code::SeveralTables, format!("{} is a second table in this file", code(name)));
            faults
                .push(fault.with_help("put each table in a file of its own, or indent this under the first"));
        } else if let Some(written) = tables.get(name) {
            checked = Some(dictionary(name, written, at, Bare::of(&document), around, &mut faults));
        }
    }
    faults.extend(checked.iter().flat_map(Checked::exposures));
    if let Some(checked) = checked.as_ref().filter(|checked| checked.plan.masked().contains(&true)) {
        cases::unquote(&checked.plan.table.name, document.root().get("data_dictionary"), &mut faults);
    }
    let own = document.root().place();
    faults.sort_by_key(|fault| (fault.file.as_deref() != Some(own.file()), fault.line, fault.column));
    faults.dedup();
    let sound = !faults.iter().any(Diagnostic::is_error);
    let table = checked.as_ref().map(|checked| &checked.plan.table).filter(|table| !table.schema.is_empty());
    found.extend(
        faults.into_iter().map(|fault| Diagnostic { table: table.map(TableRef::to_string), ..fault }),
    );
    checked.filter(|_| sound)
}

fn dictionary(
    name: &str,
    written: &dictionary::Dictionary,
    at: At,
    bare: Bare,
    around: &mut dyn Surroundings,
    faults: &mut Vec<Diagnostic>,
) -> Checked {
    let unwritten = dictionary::Table::default();
    let (settings, at_table) = (written.table.as_ref().unwrap_or(&unwritten), at.get("table"));
    let mut plan = table::settings(name, settings, at, faults);
    plan.properties = properties::check(settings, at_table.get("table_properties"), faults);
    plan.source = source::check(written, &plan.table, at.get("source"), around, faults);

    let mut columns = Columns::declare(written, at.get("columns"), faults);
    formulas::transforms(&mut columns, faults);
    plan.delete_when = formulas::delete_when(&columns, settings, at_table.get("delete_when"), faults);
    plan.snapshot_time = formulas::snapshot_time(&columns, settings, at_table.get("snapshot_time"), faults);
    plan.keeps_missing = settings.delete_missing == Some(false)
        && plan.write_mode.upserts()
        && plan.source.tables().next().is_some();

    let shared = integrity::Shared::open(settings, at_table.get("integrity"), around, faults);
    let mut checks = checks::Checks::new(&columns, &plan.table, faults);
    checks.add_rules(written, at.get("quality_rules"), &shared);
    checks.add_constraints(written, at.get("constraints"), &shared);
    let key_is_known = checks.key_is_known && shared.is_known();
    let (planned, check_places): (_, Vec<_>) = checks.planned.into_iter().unzip();
    plan.checks = planned;

    columns.apply_key(plan.key(), faults);
    plan.columns = columns.planned();
    plan.about = about::check(settings, &columns, at_table, faults);
    if let Some(mode) = settings.write_mode {
        let table = table::Whole { plan: &plan, columns: &columns, places: &check_places, at, key_is_known };
        table.fits(mode, faults);
    }
    let origin = ["path", "database", "table", "query"].map(|key| at.get("source").get(key));
    let places = Places {
        table: at.name(),
        location: if settings.location.is_some() { at_table.get("location").place() } else { at.name() },
        source: origin.into_iter().find(|at| at.is_given()).unwrap_or(at).place(),
        checks: check_places,
        columns: columns.all.iter().map(|column| column.at.name()).collect(),
        delete_when: at_table.get("delete_when").name(),
        snapshot_time: at_table.get("snapshot_time").place(),
    };
    // Against a faulty plan, a test's names would be doubted without reason.
    let sound = !faults.iter().any(Diagnostic::is_error);
    faults.extend(database::fits(&plan, at).filter(|_| sound));
    let cases = if sound { cases::check(written, &plan, at.get("tests"), faults) } else { Vec::new() };
    let connection = written.source.as_ref().and_then(|source| source.database.clone());
    Checked {
        plan: Arc::new(plan),
        location: dictionary::text(&settings.location),
        connection,
        places,
        cases,
        written: Some((Arc::new(bare), shared.content())),
    }
}

/// An error in the text of the scalar `at`, pointed at the very characters.
fn misread(at: At, code: Code, error: ExprError) -> Diagnostic {
    explained(&at.within(error.span.clone()), code, error)
}

fn explained(place: &Place, code: Code, error: ExprError) -> Diagnostic {
    let help = error.help.unwrap_or_else(|| "expressions and types are written as in Spark SQL".to_owned());
    place.error(code, error.message).with_help(help)
}

fn parse(text: &str, at: At, faults: &mut Vec<Diagnostic>) -> Option<Ast> {
    expr::parse(text).map_err(|error| faults.push(misread(at, Code::InvalidExpression, error))).ok()
}

fn bind_condition(ast: &Ast, scope: &Scope, at: At, faults: &mut Vec<Diagnostic>) -> Option<Expr> {
    expr::bind_condition(ast, scope)
        .map_err(|error| faults.push(misread(at, Code::InvalidExpression, error)))
        .ok()
}

/// Keeps the value, or reports the fault at a place.
fn placed<T>(result: Result<T, Box<Diagnostic>>, at: At, faults: &mut Vec<Diagnostic>) -> Option<T> {
    result.map_err(|fault| faults.push(at.place().locate(*fault))).ok()
}

#[cfg(test)]
pub(crate) mod tests;
