//! The expressions that may read source columns: `transform_expr`, `delete_when` and `snapshot_time`.

use super::columns::Columns;
use super::{bind_condition, misread, order, parse};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::Table;
use crate::document::At;
use crate::expr::{self, Ast, Scope, Span};
use crate::plan::{Column, Formula, SnapshotTime, Value, WriteMode};
use crate::suggest::code;
use crate::text::fold;
use crate::types::DataType;

const SOURCE_FILE: &str = "_source_file";

/// Plans every `transform_expr`.
pub(super) fn transforms(columns: &mut Columns, faults: &mut Vec<Diagnostic>) {
    for index in 0..columns.all.len() {
        let at = columns.all[index].at.get("transform_expr");
        let Some(ast) = columns.all[index].transform.and_then(|text| parse(text, at, faults)) else {
            continue;
        };
        let (formula, scope) = resolve(ast, columns, Some(index));
        match expr::bind(&formula.ast, &scope) {
            Ok(typed) => faults.extend(misfit(typed.data_type(), columns.all[index].data_type.as_ref(), at)),
            Err(error) => faults.push(misread(at, Code::InvalidExpression, error)),
        }
        faults.extend(slips(&formula, columns, at));
        columns.all[index].planned.value = Value::Computed(formula);
    }
    faults.extend(cycles(columns));
}

pub(super) fn delete_when(
    columns: &Columns,
    table: &Table,
    at: At,
    faults: &mut Vec<Diagnostic>,
) -> Option<Formula> {
    let (formula, scope) = resolve(parse(table.delete_when.as_ref()?, at, faults)?, columns, None);
    faults.extend(slips(&formula, columns, at));
    bind_condition(&formula.ast, &scope, at, faults).map(|_| formula)
}

/// scd2 closes versions at that time, so it has their type. Elsewhere times are only compared, and text is
/// read as a timestamp, since `03/01/2024` does not sort.
pub(super) fn snapshot_time(
    columns: &Columns,
    table: &Table,
    at: At,
    faults: &mut Vec<Diagnostic>,
) -> Option<SnapshotTime> {
    let (formula, scope) = resolve(parse(table.snapshot_time.as_ref()?, at, faults)?, columns, None);
    faults.extend(slips(&formula, columns, at));
    let typed = expr::bind(&formula.ast, &scope)
        .map_err(|error| faults.push(misread(at, Code::InvalidExpression, error)))
        .ok()?;
    let version = columns.all.iter().find(|column| column.planned.version);
    let data_type = match (version, typed.data_type()) {
        (Some(version), _) if table.write_mode == Some(WriteMode::Scd2) => version.data_type.clone()?,
        (_, Some(own)) if own.is_number() || own.is_time() => own.clone(),
        _ => DataType::Timestamp,
    };
    faults.extend(misfit(typed.data_type(), Some(&data_type), at));
    Some(SnapshotTime { formula, data_type })
}

/// Sorts an expression's names into typed columns and source columns, whose types only a file can tell.
fn resolve(ast: Ast, columns: &Columns, own: Option<usize>) -> (Formula, Scope) {
    let (mut typed, mut source_columns) = (Vec::new(), Vec::<String>::new());
    let mut scope = Scope::new();
    scope.add(SOURCE_FILE, columns.all.len(), Some(DataType::String));
    for (name, _) in ast.names() {
        let is_new = || source_columns.iter().all(|known| fold(known) != fold(name));
        if let Some(index) = columns.index(name).filter(|index| Some(*index) != own) {
            scope.add(name, index, columns.all[index].data_type.clone());
            typed.push(index);
        } else if fold(name) != SOURCE_FILE && is_new() {
            source_columns.push(name.to_owned());
            scope.add(name, columns.all.len() + source_columns.len(), None);
        }
    }
    typed.sort_unstable();
    typed.dedup();
    (Formula { ast, columns: typed, source_columns }, scope)
}

/// Any name may be a source column, so only one that is a single slip from a declared column is doubted.
fn slips(formula: &Formula, columns: &Columns, at: At) -> Vec<Diagnostic> {
    let planned = || columns.all.iter().map(|column| &column.planned);
    let doubt = |(name, span): (&str, Span)| {
        let folded = fold(name);
        let is_declared =
            |column: &Column| column.source.all().chain([&column.name]).any(|known| fold(known) == folded);
        // `line1` and `line2` are siblings.
        let letters = |name: &str| fold(name).replace(|c: char| c.is_ascii_digit(), "");
        if name.len() < 4
            || !formula.source_columns.iter().any(|read| read == name)
            || planned().any(is_declared)
        {
            return None;
        }
        let mut read =
            columns.all.iter().filter(|column| column.transform.is_none()).map(|column| &column.planned);
        let meant = read.find(|column| strsim::osa_distance(&letters(&column.name), &letters(name)) == 1)?;
        let fault = at.within(span).warning(
            Code::UnknownColumn,
            format!("{} is not declared, so it is read from the source", code(name)),
        );
        Some(fault.with_help(format!("did you mean {}?", code(&meant.name))))
    };
    formula.ast.names().into_iter().filter_map(doubt).collect()
}

/// A result that no value of could be converted to the column's type.
fn misfit(result: Option<&DataType>, declared: Option<&DataType>, at: At) -> Option<Diagnostic> {
    let (result, declared) = (result?, declared?);
    let is_time =
        |kind: &DataType| matches!(kind, DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
    let fits = match (result, declared) {
        (DataType::String, _) | (_, DataType::String) => true,
        // Digits such as 20240131 can spell a date, but a date is never a number.
        _ if is_time(result) => is_time(declared),
        _ => result.is_nested() == declared.is_nested(),
    };
    let message = format!("the expression gives {result}, which cannot become {declared}");
    (!fits).then(|| {
        at.error(Code::InvalidExpression, message).with_help("change `data_type`, or convert the result")
    })
}

fn formula(column: &Column) -> Option<&Formula> {
    match &column.value {
        Value::Computed(formula) => Some(formula),
        Value::Read => None,
    }
}

fn cycles(columns: &Columns) -> Vec<Diagnostic> {
    let reads = |column| formula(column).map_or_else(Vec::new, |formula| formula.columns.clone());
    let needs: Vec<_> = columns.all.iter().map(|column| reads(&column.planned)).collect();
    let report = |cycle: Vec<usize>| {
        let names: Vec<_> =
            cycle.iter().chain(&cycle[..1]).map(|index| code(&columns.all[*index].planned.name)).collect();
        let message = format!("these columns are computed from each other in a cycle: {}", names.join(" → "));
        let fault = columns.all[cycle[0]].at.get("transform_expr").error(Code::Cycle, message);
        fault.with_help(
            "another column's name means its result; to read its source, give it another `target_column`",
        )
    };
    order::sorted(&needs).err().into_iter().flatten().map(report).collect()
}
