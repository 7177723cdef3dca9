//! Makes a query repeatable for a run: its clock is the run's, and it draws no random value.

use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::prelude::DataFrame;
use ingestia_common::error::Result;

use super::fault::{explain, refused};
use super::spellings;

/// Also tells whether the query reads the clock.
pub(super) fn fix(rows: DataFrame, clock: DateTime<Utc>) -> Result<(DataFrame, bool)> {
    let (mut reads_clock, mut random) = (false, None);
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
        .map_err(explain)?;
    if let Some(name) = random {
        let message = format!("`{name}()` gives other values on every run");
        return Err(refused(message, "derive the value from the row instead, as `md5(...)` does"));
    }
    // Optimizing folds the clock into constants, so the later pass finds none to read anew.
    state.execution_props_mut().query_execution_start_time = Some(clock);
    let analyzed = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {});
    let analyzed = analyzed.map_err(explain)?;
    spellings::check(&analyzed)?;
    let plan = state.optimizer().optimize(analyzed, &state, |_, _| {}).map_err(explain)?;
    Ok((DataFrame::new(state, plan), reads_clock))
}
