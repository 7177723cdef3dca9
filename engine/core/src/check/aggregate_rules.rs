//! Plans the rules on a whole run (`row_count`, `freshness` and `aggregate`). Each compiles to one condition on
//! aggregates.

use super::checks::{CheckBuilder, check_keys};
use super::{expr_error, expr_error_at};
use crate::diagnostic::Code;
use crate::dictionary::{Params, Rule, RuleType};
use crate::document::Cursor;
use crate::expr::{self, Aggregate};
use crate::plan::Span;
use crate::plan::{Test, WholeKind, WholeRule};
use crate::suggest::code;
use crate::types::DataType;

impl CheckBuilder<'_> {
    pub(super) fn whole(&mut self, kind: RuleType, rule: &Rule, at: Cursor) -> Option<Test> {
        if let Some((_, severity @ ("QUARANTINE" | "SKIP"))) = at.get("severity").scalar() {
            let message =
                format!("this rule applies to a whole run, so it has no row to {}", severity.to_lowercase());
            let diagnostic = at.get("severity").error(Code::InvalidRule, message);
            self.diagnostics.push(diagnostic.with_help("expected `ERROR` or `WARN`"));
        }
        let (own, other) = if kind == RuleType::Aggregate { ("expr", "params") } else { ("params", "expr") };
        check_keys(at, &[own], &[other, "max_failures"], self.diagnostics);
        let (kind, (aggregate, wants)) = match kind {
            RuleType::RowCount => (WholeKind::RowCount, self.row_count(rule.params.as_ref()?, at.get(own))?),
            RuleType::Freshness => {
                (WholeKind::Freshness, self.freshness(rule.params.as_ref()?, at.get(own))?)
            }
            _ => (WholeKind::Aggregate, self.aggregate(rule.expr.as_ref()?, at.get(own))?),
        };
        Some(Test::Whole { rule: WholeRule { kind, aggregate }, wants })
    }

    fn aggregate(&mut self, text: &str, at: Cursor) -> Option<(Aggregate, String)> {
        let refuse = |error| expr_error(at, Code::InvalidExpression, error);
        let ast = expr::parse_aggregate(text).map_err(|error| self.diagnostics.push(refuse(error))).ok()?;
        let bound = self
            .check_names(&ast, |span| at.within(span))
            .then(|| expr::bind_aggregate(&ast, &self.columns.scope))?;
        let aggregate = bound.map_err(|error| self.diagnostics.push(refuse(error))).ok()?;
        let wants = format!("{} must be true", aggregate.condition);
        Some((aggregate, wants))
    }

    fn row_count(&mut self, params: &Params, at: Cursor) -> Option<(Aggregate, String)> {
        self.check_params(at, &[&["min", "max"]]);
        let mut tests = Vec::new();
        for (key, bound, sign) in [("min", &params.min, ">="), ("max", &params.max, "<=")] {
            let Some(bound) = bound else { continue };
            let Ok(count @ 0..) = bound.parse::<i64>() else {
                let diagnostic =
                    at.get(key).error(Code::InvalidValue, format!("`{key}` is not a number of rows"));
                self.diagnostics
                    .push(diagnostic.with_help("expected a whole number in plain digits, 0 or more"));
                return None;
            };
            tests.push(format!("count(*) {sign} {count}"));
        }
        let wants = format!("the number of rows must be {}", self.bounds(params, &DataType::BigInt, at)?);
        Some((self.bind_generated(&tests.join(" AND "), at)?, wants))
    }

    fn freshness(&mut self, params: &Params, at: Cursor) -> Option<(Aggregate, String)> {
        self.check_params(at, &[&["column"], &["max_age"]]);
        let age = params.max_age.as_ref().and_then(|text| {
            let diagnostic =
                at.get("max_age").error(Code::InvalidValue, format!("`max_age` cannot be {}", code(text)));
            Span::parse(text).map_err(|help| self.diagnostics.push(diagnostic.with_help(help))).ok()
        });
        let column = self.subject(params.column.as_ref()?, at.get("column"))?;
        if !column.data_type.is_time() {
            let message = format!("{} is of type {}, which has no age", code(&column.name), column.data_type);
            let diagnostic = at.get("column").error(Code::InvalidRule, message);
            self.diagnostics
                .push(diagnostic.with_help("name a column of type date, timestamp or timestamp_ntz"));
            return None;
        }
        let age = age?;
        // Compare in the column's type, so that a date stays fresh as long as any moment of that day is.
        let oldest = format!("CAST({} AS {})", age.before("current_timestamp()"), column.data_type);
        let wants = format!("the newest {} must be at most {age} old", column.name);
        Some((self.bind_generated(&format!("max({}) >= {oldest}", column.sql), at)?, wants))
    }

    fn bind_generated(&mut self, sql: &str, blame: Cursor) -> Option<Aggregate> {
        let bound =
            expr::parse_aggregate(sql).and_then(|ast| expr::bind_aggregate(&ast, &self.columns.scope));
        bound
            .map_err(|error| self.diagnostics.push(expr_error_at(&blame.place(), Code::InvalidRule, error)))
            .ok()
    }
}
