//! Binds conditions, comparisons, predicates and CASE.

use super::coerce::{self, cast, convert};
use super::{CallSite, Type, TypedNode, within_limit};
use crate::expr::ast::{Chain, Test};
use crate::expr::error::{Result, quote_user_text};
use crate::expr::op::{Comparison, Op, Regex};
use crate::expr::regex::JavaRegex;
use crate::expr::signatures;
use crate::expr::value::Value;
use crate::types::DataType::{self, Boolean};

pub fn condition(value: TypedNode) -> Result<TypedNode> {
    match &value.ty {
        Type::Unknown | Type::Null | Type::Data(Boolean) => Ok(cast(value, &Boolean)),
        other => Err(value
            .error(format!("a condition must be true or false, but this is {other}"))
            .with_help("compare it with something, as in `amount > 0`")),
    }
}

/// As an operand of a logical operator, text is read as a boolean.
fn truth(value: TypedNode) -> Result<TypedNode> {
    if value.ty.is_text() { Ok(cast(value, &Boolean)) } else { condition(value) }
}

/// Binds AND, OR or NOT.
pub fn connect(site: &CallSite, op: Op, args: Vec<TypedNode>) -> Result<TypedNode> {
    Ok(site.node(op, args.into_iter().map(truth).collect::<Result<Vec<_>>>()?, Boolean))
}

/// Binds a comparison or IN.
pub fn compare(site: &CallSite, op: Op, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    if let (Op::Compare(_), [left, right]) = (&op, args.as_slice()) {
        let others = [right.ty.clone(), left.ty.clone()];
        args = args.into_iter().zip(&others).map(|(arg, other)| coerce::narrow_literal(arg, other)).collect();
    }
    let ty = coerce::common_type(&args)?;
    match &ty {
        Type::Unknown => return Ok(site.unresolved(args, Some(Boolean))),
        Type::Data(data_type) => args.iter().try_for_each(|arg| comparable(arg, data_type))?,
        _ => {}
    }
    let literals_converted =
        |arg: TypedNode| if arg.node.literal().is_some() { convert(arg, &ty) } else { arg };
    let args: Vec<_> = args.into_iter().map(literals_converted).collect();
    let ty = column_type(&args, &ty).unwrap_or(ty);
    Ok(site.node(op, args.into_iter().map(|arg| convert(arg, &ty)), Boolean))
}

pub fn orderable(value: &TypedNode) -> Result<()> {
    fn holds_map(data_type: &DataType) -> bool {
        match data_type {
            DataType::Array(item) => holds_map(item),
            DataType::Struct(fields) => fields.iter().any(|(_, field)| holds_map(field)),
            other => other.is_nested(),
        }
    }
    if value.ty.is(holds_map) {
        return Err(value.error("maps cannot be compared").with_help("compare their values, as in m['key']"));
    }
    Ok(())
}

/// Rejects a string literal that is invalid for the type it is compared in, because every row would fail.
fn comparable(value: &TypedNode, data_type: &DataType) -> Result<()> {
    match value.constant_text() {
        Some(text) if Value::from_text(text, data_type).is_none() => Err(value
            .error(format!("{} is compared as a {data_type}, but is not one", quote_user_text(text)))
            .with_help(if data_type.is_time() {
                "write it like '2024-01-31 13:45:00'"
            } else {
                "cast the other side to string"
            })),
        _ => orderable(value),
    }
}

/// Returns the type of the only non-literal argument, if all the others are exact numbers that fit that type. Comparing
/// in that type avoids casting the column.
fn column_type(args: &[TypedNode], common: &Type) -> Option<Type> {
    let is_exact = |data_type: &DataType| data_type.is_number() && !data_type.is_float();
    let column = args.iter().position(|arg| arg.node.literal().is_none())?;
    let own = args[column].ty.data().filter(|own| is_exact(own) && common.is(is_exact))?;
    let fits = |(position, arg)| position == column || coerce::folded(arg, own).is_some();
    args.iter().enumerate().all(fits).then(|| Type::Data(own.clone()))
}

pub fn test(site: &CallSite, test: Test, mut negated: bool, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let positive = match test {
        Test::Null => site.node(Op::IsNull, args, Boolean),
        Test::Unknown => {
            site.node(Op::IsNull, args.into_iter().map(truth).collect::<Result<Vec<_>>>()?, Boolean)
        }
        Test::Is(expected) => {
            args.push(site.literal(Value::Boolean(expected), Boolean));
            compare(site, Op::Compare(Comparison::Same), args)?
        }
        Test::DistinctFrom => {
            negated = !negated;
            compare(site, Op::Compare(Comparison::Same), args)?
        }
        Test::Between => {
            let [value, low, high] = site.exactly(args)?;
            site.sql("value >= low AND value <= high", &[("value", value), ("low", low), ("high", high)])?
        }
        Test::In => compare(site, Op::In, args)?,
        Test::Regex => signatures::call(site, "rlike", args)?,
        Test::Like { fold_case, escape, among } => {
            let subject = args.remove(0);
            within_limit(subject.node.size * args.len(), &site.span)?;
            // NOT LIKE ALL negates each match, not their conjunction.
            let each =
                |pattern| Ok(negate(site, like(site, subject.clone(), pattern, fold_case, escape)?, negated));
            let mut matches = args.into_iter().map(each).collect::<Result<Vec<_>>>()?;
            return Ok(match among {
                Some(Chain::And) => site.node(Op::And, matches, Boolean),
                Some(_) => site.node(Op::Or, matches, Boolean),
                None => matches.remove(0),
            });
        }
    };
    Ok(negate(site, positive, negated))
}

fn negate(site: &CallSite, value: TypedNode, negated: bool) -> TypedNode {
    if negated { site.node(Op::Not, [value], Boolean) } else { value }
}

pub fn like(
    site: &CallSite,
    text: TypedNode,
    pattern: TypedNode,
    fold_case: bool,
    escape: char,
) -> Result<TypedNode> {
    if let Some(Err(error)) = pattern.constant_text().map(|written| JavaRegex::like(written, escape)) {
        return Err(pattern.error(error).with_help("match a backslash with four, as in 'a\\\\\\\\b'"));
    }
    let as_text = |value: TypedNode| match coerce::is_implicit(&value.ty, &DataType::String) {
        true if fold_case => signatures::call(site, "lower", vec![value]),
        true => Ok(cast(value, &DataType::String)),
        false => {
            Err(value.error(format!("LIKE takes text, not {}", value.ty)).with_help("cast it to string"))
        }
    };
    Ok(site.node(Op::Regex(Regex::Like { escape }), [as_text(text)?, as_text(pattern)?], Boolean))
}

pub fn case(site: &CallSite, operand: bool, otherwise: bool, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let operand = operand.then(|| args.remove(0));
    within_limit(operand.as_ref().map_or(0, |operand| operand.node.size * args.len()), &site.span)?;
    args.extend((!otherwise).then(|| site.null()));
    let last = args.len() - 1;
    let is_value = |position: usize| position % 2 == 1 || position == last;
    let values: Vec<_> =
        args.iter().enumerate().filter(|(position, _)| is_value(*position)).map(|(_, arg)| arg).collect();
    let ty = coerce::common_type(values)?;
    let bound = |(position, arg)| match &operand {
        _ if is_value(position) => Ok(convert(arg, &ty)),
        Some(operand) => compare(site, Op::Compare(Comparison::Equal), vec![operand.clone(), arg]),
        None => condition(arg),
    };
    let args = args.into_iter().enumerate().map(bound).collect::<Result<_>>()?;
    Ok(coerce::node_of(site, Op::Case, args, ty))
}
