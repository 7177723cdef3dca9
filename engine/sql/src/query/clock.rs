//! Makes a query deterministic for a run: it uses the run clock, and may not call volatile functions.

use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::prelude::DataFrame;
use ingestia_common::error::Result;

use super::errors::{bad_query, convert_error};
use super::spellings;

/// Fixes the query's clock at `clock`. Also returns whether the query reads the clock.
pub(super) fn fix(rows: DataFrame, clock: DateTime<Utc>) -> Result<(DataFrame, bool)> {
    let mut reads_clock = false;
    let mut random = None;
    let mut look = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr {
            match call.func.signature().volatility {
                Volatility::Volatile => random = Some(call.name().to_owned()),
                Volatility::Stable => reads_clock |= call.args.is_empty(),
                Volatility::Immutable => {}
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let (mut state, plan) = rows.into_parts();
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)))
        .map_err(convert_error)?;
    if let Some(name) = random {
        let message = format!("`{name}()` gives other values on every run");
        return Err(bad_query(message, "derive the value from the row instead, as `md5(...)` does"));
    }
    // The optimizer folds clock calls into constants, so the later pass at execution cannot read the real time.
    state.execution_props_mut().query_execution_start_time = Some(clock);
    let analyzed = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {});
    let analyzed = analyzed.map_err(convert_error)?;
    spellings::check(&analyzed)?;
    let plan = state.optimizer().optimize(analyzed, &state, |_, _| {}).map_err(convert_error)?;
    Ok((DataFrame::new(state, plan), reads_clock))
}
