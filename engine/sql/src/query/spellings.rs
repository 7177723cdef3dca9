//! Rejects SQL in a source's query that both DataFusion and Spark accept, but evaluate differently.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use ingestia_common::error::Result;

use super::errors::{bad_query, convert_error};

/// The plan's types must be coerced already.
pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let mut error = None;
    let look = |node: &LogicalPlan| {
        let schema = merge_schema(&node.inputs());
        let is_integer = |operand: &Expr| operand.get_type(&schema).is_ok_and(|kind| kind.is_integer());
        let mut look = |expr: &Expr| {
            match expr {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right })
                    if is_integer(left) && is_integer(right) =>
                {
                    error = Some(bad_query(
                        "`/` divides two integers, which drops the fraction here but keeps it in Spark",
                        "write `CAST(a AS DOUBLE) / b` to keep the fraction, or `div(a, b)` to drop it",
                    ));
                }
                Expr::ScalarFunction(call)
                    if call.name() == "array_element"
                        && matches!(call.args[..], [_, Expr::Literal(ScalarValue::Int64(Some(0)), _)]) =>
                {
                    error = Some(bad_query(
                        "the subscript `[0]` is NULL here, but the first element in Spark",
                        "write `[1]` or `array_element(a, 1)` for the first, and count the others from 1 too",
                    ));
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut look))
    };
    plan.apply_with_subqueries(look).map_err(convert_error)?;
    error.map_or(Ok(()), Err)
}
