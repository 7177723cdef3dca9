//! Renders a condition as a Delta CHECK constraint that means the same to Spark and to delta-rs.
//!
//! These are deliberately unsupported: integer arithmetic (delta-rs wraps on overflow and uses integer division),
//! regular expressions, timestamp literals (delta-rs compares in nanoseconds, which end in 2262), and strings with a
//! quote or a backslash (each engine escapes them differently).

use super::op::{Arithmetic, Comparison, Math, Op, Regex, Text};
use super::tree::{Expr, Node};
use super::value::{Value, date_text, decimal_text};
use crate::types::{DataType, backticked};

/// delta-rs's parser stops at 50 levels, and a parenthesised operand takes two.
const MAX_HEIGHT: usize = 16;
/// Each operand of an AND or OR chain adds a level to the tree that other engines recurse on.
const MAX_CHAIN: usize = 64;

impl Expr {
    /// Fully parenthesised text for a Delta CHECK, or None when the engines might disagree.
    pub fn portable(&self) -> Option<String> {
        (self.root.height <= MAX_HEIGHT).then(|| text(&self.root))?
    }
}

fn text(node: &Node) -> Option<String> {
    if node.data_type.is_nested() || node.lenient {
        return None;
    }
    let args = node.args.iter().map(text).collect::<Option<Vec<_>>>()?;
    let has_float = node.args.iter().any(|arg| arg.data_type.is_float());
    Some(match (&node.op, args.as_slice()) {
        // Backticks keep the case, and let a keyword be a name.
        (Op::Input { name, .. }, _) if !name.contains(['`', '.', '"', '$']) => backticked(name),
        (Op::Literal(value), _) => literal(value, &node.data_type)?,
        (Op::And, _) if args.len() <= MAX_CHAIN => format!("({})", args.join(" AND ")),
        (Op::Or, _) if args.len() <= MAX_CHAIN => format!("({})", args.join(" OR ")),
        (Op::Not, [arg]) => format!("(NOT {arg})"),
        (Op::IsNull, [arg]) => format!("({arg} IS NULL)"),
        (Op::Compare(comparison), [left, right]) if has_float => floats(node, *comparison, left, right)?,
        (Op::Compare(Comparison::Same), [left, right]) => format!("({left} IS NOT DISTINCT FROM {right})"),
        (Op::Compare(comparison), [left, right]) => format!("({left} {} {right})", comparison.symbol()),
        (Op::In, [subject, items @ ..]) if !has_float => format!("({subject} IN ({}))", items.join(", ")),
        // DataFusion runs `coalesce` only after its optimiser. As a CASE it repeats arguments, so only small ones.
        (Op::Coalesce, [first @ .., last]) if !has_float && !first.is_empty() && node.height <= 3 => {
            let branches: String =
                first.iter().map(|arg| format!("WHEN ({arg} IS NOT NULL) THEN {arg} ")).collect();
            format!("(CASE {branches}ELSE {last} END)")
        }
        (Op::Case, [branches @ .., otherwise]) if !has_float => {
            let branches: String =
                branches.chunks(2).map(|pair| format!("WHEN {} ", pair.join(" THEN "))).collect();
            format!("(CASE {branches}ELSE {otherwise} END)")
        }
        (Op::Cast, [arg]) if widens(&node.args[0].data_type, &node.data_type) => {
            format!("CAST({arg} AS {})", node.data_type.to_string().to_uppercase())
        }
        (Op::Math(Math::Arithmetic(operation)), [left, right]) => {
            format!("({left} {} {right})", exact(node, *operation)?)
        }
        (Op::Text(Text::Length), [arg]) => format!("character_length({arg})"),
        (Op::Text(Text::Trim), [arg, characters]) => format!("btrim({arg}, {characters})"),
        (Op::Regex(Regex::Like { escape: '\\' }), [arg, pattern]) if node.args[1].literal().is_some() => {
            format!("({arg} LIKE {pattern})")
        }
        _ => return None,
    })
}

fn literal(value: &Value, data_type: &DataType) -> Option<String> {
    let number = |digits: String| if digits.starts_with('-') { format!("({digits})") } else { digits };
    Some(match (value, data_type) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Boolean(truth), _) => truth.to_string(),
        (Value::Text(text), _)
            if !text.contains(|c: char| "'\\".contains(c) || c.is_control()) && !text.contains("${") =>
        {
            format!("'{text}'")
        }
        (Value::Integer(days), DataType::Date) => {
            format!("DATE '{}'", date_text(*days as i32).filter(|day| day.len() == 10)?)
        }
        (Value::Integer(integer), _) if data_type.is_integer() && *integer != i64::MIN => {
            number(integer.to_string())
        }
        (Value::Float(float), DataType::Double) if float.is_finite() => number(format!("{float:E}")),
        // To delta-rs a bare 0.1 is a float.
        (Value::Decimal(unscaled), DataType::Decimal { precision, scale }) => {
            format!("CAST('{}' AS DECIMAL({precision},{scale}))", decimal_text(*unscaled, *scale))
        }
        _ => return None,
    })
}

/// Renders a float comparison. Arrow orders -0.0 below 0.0 and Spark does not, so only comparisons with a constant are
/// supported.
fn floats(node: &Node, comparison: Comparison, left: &str, right: &str) -> Option<String> {
    let Value::Float(constant) = node.args[1].literal()? else { return None };
    let plain = format!("({left} {} {right})", comparison.symbol());
    Some(match comparison {
        Comparison::Same => return None,
        _ if *constant != 0.0 => plain,
        _ if constant.is_sign_negative() => return None,
        Comparison::Greater | Comparison::LessOrEqual => plain,
        Comparison::GreaterOrEqual | Comparison::Equal => format!("({plain} OR (abs({left}) = {right}))"),
        Comparison::Less | Comparison::NotEqual => format!("({plain} AND (abs({left}) <> {right}))"),
    })
}

/// Whether the cast is lossless.
fn widens(from: &DataType, to: &DataType) -> bool {
    use super::bind::coerce::as_decimal;
    match (as_decimal(from), as_decimal(to)) {
        _ if *to == DataType::Double => from.is_float() || from.is_integer(),
        _ if from.is_float() || to.is_float() || (to.is_integer() && !from.is_integer()) => false,
        (Some((p1, s1)), Some((p2, s2))) => s2 >= s1 && p2 - s2 >= p1 - s1,
        _ => false,
    }
}

/// The operator, if both engines compute it on decimals with neither rounding nor overflow.
fn exact(node: &Node, operation: Arithmetic) -> Option<&'static str> {
    match (operation, &node.data_type) {
        (_, DataType::Decimal { precision: DataType::MAX_PRECISION, .. }) => None,
        (Arithmetic::Add, DataType::Decimal { .. }) => Some("+"),
        (Arithmetic::Subtract, DataType::Decimal { .. }) => Some("-"),
        (Arithmetic::Multiply, DataType::Decimal { .. }) => Some("*"),
        _ => None,
    }
}
