//! Spark's type coercion and cast rules in ANSI mode.

use super::{CallSite, Type, TypedNode};
use crate::expr::error::{ExprError, Result};
use crate::expr::op::Op;
use crate::expr::value::Value;
use crate::types::DataType;

const NUMBERS: [DataType; 6] = [
    DataType::TinyInt,
    DataType::SmallInt,
    DataType::Int,
    DataType::BigInt,
    DataType::Float,
    DataType::Double,
];

/// Returns the precision and scale of a decimal, or of the decimal that Spark coerces a number to.
pub fn as_decimal(data_type: &DataType) -> Option<(u8, u8)> {
    Some(match data_type {
        DataType::Decimal { precision, scale } => (*precision, *scale),
        DataType::TinyInt => (3, 0),
        DataType::SmallInt => (5, 0),
        DataType::Int => (10, 0),
        DataType::BigInt => (20, 0),
        DataType::Float => (14, 7),
        DataType::Double => (30, 15),
        _ => return None,
    })
}

pub fn is_decimal(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Decimal { .. })
}

/// Returns the common type of two values, as for a comparison or the branches of a CASE.
pub fn wider(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        (Type::Unknown, _) | (_, Type::Unknown) => Some(Type::Unknown),
        (Type::Null, other) | (other, Type::Null) => Some(other.clone()),
        (Type::Interval(left), Type::Interval(right)) => left.widest(*right).map(Type::Interval),
        (Type::Data(left), Type::Data(right)) => wider_data(left, right).map(Type::Data),
        _ => None,
    }
}

fn wider_data(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Array, BigInt, Date, Double, Map, String, Struct, Timestamp};
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (String, other) | (other, String) if other.is_integer() => BigInt,
        (String, other) | (other, String) if other.is_number() => Double,
        (String, other) | (other, String) if !other.is_nested() => other.clone(),
        _ if left.is_number() && right.is_number() => wider_number(left, right)?,
        (Date, other) | (other, Date) if other.is_time() => other.clone(),
        _ if left.is_time() && right.is_time() => Timestamp,
        (Array(left), Array(right)) => Array(Box::new(wider_data(left, right)?)),
        (Map(left_key, left), Map(right_key, right)) => {
            Map(Box::new(wider_data(left_key, right_key)?), Box::new(wider_data(left, right)?))
        }
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let field = |((name, left), (_, right)): (&(std::string::String, _), &(_, _))| {
                Some((name.clone(), wider_data(left, right)?))
            };
            Struct(left.iter().zip(right).map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

fn wider_number(left: &DataType, right: &DataType) -> Option<DataType> {
    if left.is_float() || right.is_float() {
        return Some(DataType::Double);
    }
    if left.is_integer() && right.is_integer() {
        return NUMBERS.into_iter().rfind(|known| known == left || known == right);
    }
    let ((left_precision, left_scale), (right_precision, right_scale)) =
        (as_decimal(left)?, as_decimal(right)?);
    let integral_digits = (left_precision - left_scale).max(right_precision - right_scale);
    // If both parts do not fit in 38 digits, the scale is reduced.
    let scale = left_scale.max(right_scale).min(DataType::MAX_PRECISION - integral_digits);
    Some(DataType::Decimal { precision: integral_digits + scale, scale })
}

pub fn common_type<'a>(args: impl IntoIterator<Item = &'a TypedNode>) -> Result<Type> {
    args.into_iter().try_fold(Type::Null, |common, arg| {
        wider(&common, &arg.ty).ok_or_else(|| {
            arg.error(format!("{common} and {} have no type in common", arg.ty))
                .with_help("convert one of them with CAST, or with a function such as to_date")
        })
    })
}

/// Casts the arguments to their common type, and builds a node of that type.
pub fn unified(site: &CallSite, op: Op, args: Vec<TypedNode>) -> Result<TypedNode> {
    let ty = common_type(&args)?;
    let args: Vec<_> = args.into_iter().map(|arg| convert(arg, &ty)).collect();
    Ok(node_of(site, op, args, ty))
}

pub fn node_of(site: &CallSite, op: Op, args: Vec<TypedNode>, ty: Type) -> TypedNode {
    let storage = match &ty {
        Type::Unknown => return site.unresolved(args, None),
        Type::Null => DataType::String,
        Type::Interval(interval) => interval.storage(),
        Type::Data(data_type) => data_type.clone(),
    };
    TypedNode { ty, ..site.node(op, args, storage) }
}

pub fn convert(value: TypedNode, to: &Type) -> TypedNode {
    match to {
        Type::Data(data_type) => cast(value, data_type),
        Type::Interval(interval) => cast(value, &interval.storage()).into_interval(*interval),
        Type::Unknown | Type::Null => value,
    }
}

/// Inserts an implicit cast. A literal is folded instead, if its conversion succeeds.
pub fn cast(value: TypedNode, to: &DataType) -> TypedNode {
    let site = CallSite { span: value.span.clone(), lenient: false };
    if value.is_unknown() {
        return site.unresolved(vec![value], Some(to.clone()));
    }
    if value.node.data_type == *to {
        return value.count();
    }
    match folded(&value, to) {
        Some(literal) => site.literal(literal, to.clone()),
        None => site.node(Op::Cast, [value], to.clone()),
    }
}

/// Converts a literal to another type. Returns `None` if `value` is not a literal or the type cannot hold it.
pub fn folded(value: &TypedNode, to: &DataType) -> Option<Value> {
    let from = &value.node.data_type;
    match value.node.literal()? {
        Value::Null => Some(Value::Null),
        Value::Text(text) => Value::from_text(text, to),
        Value::Integer(integer) if from.is_integer() && *to == DataType::Double => {
            Some(Value::Float(*integer as f64))
        }
        Value::Integer(integer) if from.is_integer() => Value::exact((*integer).into(), 0, to),
        Value::Decimal(unscaled) if *to == DataType::Double => {
            Value::from_text(&crate::expr::value::decimal_text(*unscaled, as_decimal(from)?.1), to)
        }
        Value::Decimal(unscaled) => Value::exact(*unscaled, as_decimal(from)?.1, to),
        _ => None,
    }
}

/// Whether Spark implicitly casts an argument of type `from` for a parameter of type `to`.
pub fn is_implicit(from: &Type, to: &DataType) -> bool {
    match from {
        Type::Unknown | Type::Null => true,
        Type::Interval(_) => false,
        Type::Data(from) if from.is_nested() || to.is_nested() => from == to,
        Type::Data(from) => {
            from == to
                || *from == DataType::String
                || *to == DataType::String
                || (from.is_number() && to.is_number())
                || (from.is_time() && to.is_time())
        }
    }
}

/// Next to a decimal, an integer literal becomes a decimal with only as many digits as it is written with.
pub fn narrow_literal(value: TypedNode, other: &Type) -> TypedNode {
    let wide_enough = matches!(value.ty, Type::Data(DataType::SmallInt | DataType::Int | DataType::BigInt));
    match value.node.literal() {
        Some(&Value::Integer(integer)) if wide_enough && other.is(is_decimal) => {
            cast(value, &DataType::Decimal { precision: Value::digits(integer.into()), scale: 0 })
        }
        _ => value,
    }
}

/// `CAST(value AS to)`.
pub fn explicit(site: &CallSite, value: TypedNode, to: &DataType) -> Result<TypedNode> {
    let value = match &value.ty {
        Type::Unknown => return Ok(site.unresolved(vec![value], Some(to.clone()))),
        Type::Null => value,
        Type::Data(from) if can_cast(from, to) => value,
        Type::Interval(interval) if to.is_integer() || is_decimal(to) => {
            let exact = is_decimal(to) && *interval == crate::expr::interval::Interval::SECONDS;
            let definition = if exact { "CAST(count AS decimal(19,0)) * 0.000001" } else { "count DIV step" };
            site.sql(definition, &[("step", site.bigint(interval.step())), ("count", value.count())])?
        }
        _ => return Err(no_cast(site, &value.ty, to)),
    };
    Ok(site.node(Op::Cast, [value], to.clone()))
}

fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::{Array, Boolean, Map, Struct, Timestamp};
    match (from, to) {
        (_, DataType::String) => true,
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(from_key, from), Map(to_key, to)) => can_cast(from_key, to_key) && can_cast(from, to),
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|((_, from), (_, to))| can_cast(from, to))
        }
        (Boolean | Timestamp, other) | (other, Boolean | Timestamp) if other.is_number() => true,
        _ => is_implicit(&Type::Data(from.clone()), to),
    }
}

fn no_cast(site: &CallSite, from: &Type, to: &DataType) -> ExprError {
    let help = match (from.data(), to) {
        (Some(DataType::Date), _) if to.is_number() => "use unix_date(day), or date_format(day, 'yyyyMMdd')",
        (Some(from), DataType::Date) if from.is_number() => {
            "use date_from_unix_date(days), or to_date(n, 'yyyyMMdd')"
        }
        (Some(DataType::String), _) => "use split(text, ','), or get_json_object(text, '$.field')",
        (None, _) => "cast the interval to bigint",
        _ => "cast it to string first",
    };
    site.error(format!("there is no cast from {from} to {to}")).with_help(help)
}
