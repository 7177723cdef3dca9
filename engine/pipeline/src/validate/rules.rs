//! The checks that need only the row itself: its validity, rules and CHECK constraints.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use ingestia_common::cast::RowErrorKind;
use ingestia_common::error::Result;
use ingestia_core::expr::Expr;
use ingestia_core::plan::{Plan, Test, Value};
use ingestia_eval::{Environment, Program, rows_that_are};
use ingestia_sources::scan::Chunk;

use super::registry::CheckRegistry;
use super::validated::{Cause, ValidatedChunk};
use super::validator::Subject;

/// The compiled row-level checks of a plan.
pub struct Rules {
    plan: Arc<Plan>,
    /// For each of the plan's checks: its `where`, and its expression.
    filters: Vec<Option<Program>>,
    tests: Vec<Option<Program>>,
}

impl Rules {
    pub fn new(plan: Arc<Plan>, environment: &Environment) -> Result<Self> {
        let compile = |expr: Option<&Expr>| expr.map(|expr| Program::compile(expr, environment)).transpose();
        let filters = plan.checks.iter().map(|check| match check.test {
            // No single row fails an aggregate rule, so its aggregator applies the filter.
            Test::Whole { .. } => Ok(None),
            _ => compile(check.filter.as_ref()),
        });
        let filters = filters.collect::<Result<_>>()?;
        let tests = plan.checks.iter().map(|check| match &check.test {
            Test::Rule { expr, .. } | Test::Constraint { expr } => compile(Some(expr)),
            _ => Ok(None),
        });
        Ok(Self { filters, tests: tests.collect::<Result<_>>()?, plan })
    }

    pub fn check_chunk(
        &self,
        registry: &CheckRegistry,
        subject: Subject,
        chunk: Chunk,
    ) -> Result<ValidatedChunk> {
        let current = subject.current(&chunk);
        let mut validated = self.validate(registry, chunk);
        let columns = validated.chunk.columns.clone();
        let len = validated.chunk.len();
        let upserts = validated
            .chunk
            .deletes
            .as_ref()
            .map_or_else(|| validated.valid.clone(), |deletes| &validated.valid & &!deletes);
        for (at, check) in self.plan.checks.iter().enumerate() {
            let is_key = matches!(check.test, Test::PrimaryKey { .. });
            let mut scope = if is_key { validated.valid.clone() } else { upserts.clone() };
            // Key constraints apply to an scd2 table's current rows, while rules and CHECKs apply to its history too.
            if let Some(current) = current.as_ref().filter(|_| self.tests[at].is_none()) {
                scope = &scope & current;
            }
            let mut run = |program: &Program, scope: &BooleanBuffer| {
                let result = program.run(&columns, len)?;
                for (row, reason) in result.errors.into_iter().filter(|(row, _)| scope.value(*row as usize)) {
                    validated.fail(registry, row as usize, at, Cause::Raised(reason));
                }
                Ok::<_, ingestia_common::error::Error>(result.values)
            };
            if let Some(filter) = &self.filters[at] {
                scope = &scope & &rows_that_are(true, &run(filter, &scope)?);
            }
            if let Some(test) = &self.tests[at] {
                let unmet = &scope & &rows_that_are(false, &run(test, &scope)?);
                unmet.set_indices().for_each(|row| validated.fail(registry, row, at, Cause::Unmet));
            }
            validated.scopes.push(scope);
        }
        Ok(validated)
    }

    /// Returns the stored rows that a check applies to.
    pub fn scope(&self, check: usize, columns: &[ArrayRef], len: usize) -> Result<BooleanBuffer> {
        match &self.filters[check] {
            Some(filter) => Ok(rows_that_are(true, &filter.run(columns, len)?.values)),
            None => Ok(BooleanBuffer::new_set(len)),
        }
    }

    /// The columns that `scope` reads.
    pub fn scope_columns(&self, check: usize) -> Vec<usize> {
        self.plan.checks[check].filter.as_ref().map(Expr::inputs).unwrap_or_default()
    }

    fn validate(&self, registry: &CheckRegistry, mut chunk: Chunk) -> ValidatedChunk {
        let plan = &self.plan;
        let len = chunk.len();
        let mut row_errors = std::mem::take(&mut chunk.row_errors);
        let deletes = chunk.deletes.clone();
        // A delete row is checked on its key and version only.
        let matters = |row: usize, column: usize| {
            !deletes.as_ref().is_some_and(|deletes| deletes.value(row))
                || plan.columns[column].version
                || plan.key().contains(&column)
        };
        let mut validated = ValidatedChunk {
            chunk,
            valid: BooleanBuffer::new_set(len),
            scopes: Vec::new(),
            failures: Vec::new(),
            severities: vec![None; len],
        };
        row_errors.sort_by_key(|error| error.row);
        for error in &row_errors {
            if !matches!(error.kind, RowErrorKind::Type(column) if !matters(error.row as usize, column)) {
                let cause = Cause::Unreadable { reason: error.reason.clone(), value: error.value.clone() };
                validated.fail(registry, error.row as usize, registry.of_error(error.kind), cause);
            }
        }
        for (at, column) in plan.columns.iter().enumerate().filter(|(_, column)| !column.nullable) {
            let Some(nulls) =
                validated.chunk.columns[at].nulls().filter(|nulls| nulls.null_count() > 0).cloned()
            else {
                continue;
            };
            for row in (!nulls.inner()).set_indices().filter(|&row| matters(row, at)) {
                // A value that is NULL because of a read error has been reported already.
                let own = row_errors[row_errors.partition_point(|error| (error.row as usize) < row)..].iter();
                let is_reported = own.take_while(|error| error.row as usize == row).any(|error| match error
                    .kind
                {
                    RowErrorKind::Malformed => true,
                    RowErrorKind::Type(failed_column) => {
                        failed_column == at || (column.value != Value::Read && matters(row, failed_column))
                    }
                    RowErrorKind::DeleteWhen | RowErrorKind::Filter => false,
                });
                if !is_reported {
                    validated.fail(registry, row, registry.of_null(at), Cause::Unmet);
                }
            }
        }
        if !validated.failures.is_empty() {
            let mut valid = BooleanBufferBuilder::new(len);
            valid.append_n(len, true);
            validated.failures.iter().for_each(|failure| valid.set_bit(failure.row as usize, false));
            validated.valid = valid.finish();
        }
        validated
    }
}
