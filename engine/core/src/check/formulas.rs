//! Checks the expressions that may read source columns: `transform_expr`, `where`, `delete_when` and `snapshot_time`.

use super::columns::Columns;
use super::{bind_condition, expr_error, order, parse};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{Table, Text};
use crate::document::Cursor;
use crate::expr::{self, Ast, Scope, Span};
use crate::plan::{Column, Formula, SnapshotTime, Value, WriteMode};
use crate::suggest::code;
use crate::text::fold;
use crate::types::DataType;

const SOURCE_FILE: &str = "_source_file";

/// Plans every `transform_expr`.
pub(super) fn transforms(columns: &mut Columns, diagnostics: &mut Vec<Diagnostic>) {
    for index in 0..columns.all.len() {
        let at = columns.all[index].at.get("transform_expr");
        let Some(ast) = columns.all[index].transform.and_then(|text| parse(text, at, diagnostics)) else {
            continue;
        };
        let (formula, scope) = resolve(ast, columns, Some(index));
        match expr::bind(&formula.ast, &scope) {
            Ok(typed) => {
                diagnostics.extend(cast_error(typed.data_type(), columns.all[index].data_type.as_ref(), at))
            }
            Err(error) => diagnostics.push(expr_error(at, Code::InvalidExpression, error)),
        }
        diagnostics.extend(typo_warnings(&formula, columns, at));
        columns.all[index].planned.value = Value::Computed(formula);
    }
    diagnostics.extend(cycles(columns));
}

/// Plans `source.where` or `table.delete_when`.
pub(super) fn condition(
    columns: &Columns,
    text: Option<&Text>,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Formula> {
    let (formula, scope) = resolve(parse(text?, at, diagnostics)?, columns, None);
    diagnostics.extend(typo_warnings(&formula, columns, at));
    bind_condition(&formula.ast, &scope, at, diagnostics).map(|_| formula)
}

/// Plans `snapshot_time`. In scd2 it closes row versions, so it takes the version column's type. Otherwise times are
/// only compared, and text is read as a timestamp, since `03/01/2024` does not sort.
pub(super) fn snapshot_time(
    columns: &Columns,
    table: &Table,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<SnapshotTime> {
    let (formula, scope) = resolve(parse(table.snapshot_time.as_ref()?, at, diagnostics)?, columns, None);
    diagnostics.extend(typo_warnings(&formula, columns, at));
    let typed = expr::bind(&formula.ast, &scope)
        .map_err(|error| diagnostics.push(expr_error(at, Code::InvalidExpression, error)))
        .ok()?;
    let version = columns.all.iter().find(|column| column.planned.version);
    let data_type = match (version, typed.data_type()) {
        (Some(version), _) if table.write_mode == Some(WriteMode::Scd2) => version.data_type.clone()?,
        (_, Some(own)) if own.is_number() || own.is_time() => own.clone(),
        _ => DataType::Timestamp,
    };
    diagnostics.extend(cast_error(typed.data_type(), Some(&data_type), at));
    Some(SnapshotTime { formula, data_type })
}

/// Splits an expression's names into table columns, which are typed, and source columns, whose types are known only
/// once a file is open.
fn resolve(ast: Ast, columns: &Columns, own: Option<usize>) -> (Formula, Scope) {
    let mut typed = Vec::new();
    let mut source_columns = Vec::<String>::new();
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

/// Warns of likely typos. Any name may be a source column, so only a name one edit away from a declared column is
/// reported.
fn typo_warnings(formula: &Formula, columns: &Columns, at: Cursor) -> Vec<Diagnostic> {
    let planned = || columns.all.iter().map(|column| &column.planned);
    let warn = |(name, span): (&str, Span)| {
        let folded = fold(name);
        let is_declared =
            |column: &Column| column.source.all().chain([&column.name]).any(|known| fold(known) == folded);
        // Ignore digits: `line2` is not a typo for `line1`.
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
        let diagnostic = at.within(span).warning(
            Code::UnknownColumn,
            format!("{} is not declared, so it is read from the source", code(name)),
        );
        Some(diagnostic.with_help(format!("did you mean {}?", code(&meant.name))))
    };
    formula.ast.names().into_iter().filter_map(warn).collect()
}

/// Reports a result type of which no value can be cast to the declared type.
fn cast_error(result: Option<&DataType>, declared: Option<&DataType>, at: Cursor) -> Option<Diagnostic> {
    let result = result?;
    let declared = declared?;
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

fn cycles(columns: &Columns) -> Vec<Diagnostic> {
    let reads = |column: &Column| column.formula().map_or_else(Vec::new, |formula| formula.columns.clone());
    let needs: Vec<_> = columns.all.iter().map(|column| reads(&column.planned)).collect();
    let report = |cycle: Vec<usize>| {
        let names: Vec<_> =
            cycle.iter().chain(&cycle[..1]).map(|index| code(&columns.all[*index].planned.name)).collect();
        let message = format!("these columns are computed from each other in a cycle: {}", names.join(" → "));
        let diagnostic = columns.all[cycle[0]].at.get("transform_expr").error(Code::Cycle, message);
        diagnostic.with_help(
            "another column's name means its result; to read its source, give it another `target_column`",
        )
    };
    order::topological_sort(&needs).err().into_iter().flatten().map(report).collect()
}
