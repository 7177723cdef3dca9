//! Binds arithmetic on numbers, dates and intervals, with Spark's precision for decimals.

use super::coerce::{self, as_decimal, cast, convert, is_decimal};
use super::{CallSite, Type, TypedNode};
use crate::expr::ast::{Infix, Prefix};
use crate::expr::error::{ExprError, Result};
use crate::expr::interval::Interval;
use crate::expr::op::{Arithmetic, Bits, Math, Op, Time, TimeUnit};
use crate::expr::signatures;
use crate::types::DataType;

pub fn prefix(site: &CallSite, prefix: Prefix, args: Vec<TypedNode>) -> Result<TypedNode> {
    match prefix {
        Prefix::Invert => site.sql("value ^ -1Y", &[("value", site.exactly(args).map(|[value]| value)?)]),
        Prefix::Minus => signed(site, Some(Math::Negate), args),
        _ => signed(site, None, args),
    }
}

/// Binds unary plus, unary minus or `abs`, which keep the type of a number or interval.
pub fn signed(site: &CallSite, math: Option<Math>, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value] = site.exactly(args)?;
    let value = match &value.ty {
        Type::Null | Type::Data(DataType::String) => cast(value, &DataType::Double),
        Type::Data(other) if !other.is_number() => {
            return Err(value.error(format!("{other} is not a number")));
        }
        _ => value,
    };
    let ty = value.ty.clone();
    Ok(match math {
        Some(math) => coerce::node_of(site, Op::Math(math), vec![value], ty),
        None => value,
    })
}

pub fn infix(site: &CallSite, infix: Infix, args: Vec<TypedNode>) -> Result<TypedNode> {
    let operation = match infix {
        Infix::ShiftLeft => return signatures::call(site, "shiftleft", args),
        Infix::ShiftRight => return signatures::call(site, "shiftright", args),
        Infix::ShiftRightUnsigned => return signatures::call(site, "shiftrightunsigned", args),
        Infix::BitAnd => return bitwise(site, Bits::And, args),
        Infix::BitOr => return bitwise(site, Bits::Or, args),
        Infix::BitXor => return bitwise(site, Bits::Xor, args),
        Infix::Compare(comparison) => return super::logic::compare(site, Op::Compare(comparison), args),
        Infix::Add => Arithmetic::Add,
        Infix::Subtract => Arithmetic::Subtract,
        Infix::Multiply => Arithmetic::Multiply,
        Infix::Divide => Arithmetic::Divide,
        Infix::IntegerDivide => Arithmetic::IntegerDivide,
        Infix::Remainder => Arithmetic::Remainder,
    };
    arithmetic(site, operation, args)
}

fn bitwise(site: &CallSite, bits: Bits, args: Vec<TypedNode>) -> Result<TypedNode> {
    let result = coerce::unified(site, Op::Math(Math::Bits(bits)), args)?;
    if result.ty.is(DataType::is_integer) {
        return Ok(result);
    }
    Err(site
        .error(format!("bit operators take integers, not {}", result.ty))
        .with_help("conditions use AND, OR and NOT"))
}

pub fn arithmetic(site: &CallSite, operation: Arithmetic, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [left, right] = site.exactly(args)?;
    let is_temporal =
        |value: &TypedNode| matches!(value.ty, Type::Interval(_)) || value.ty.is(DataType::is_time);
    if is_temporal(&left) || is_temporal(&right) {
        return temporal(site, operation, left, right);
    }
    let op = Op::Math(Math::Arithmetic(operation));
    let common = match coerce::wider(&left.ty, &right.ty) {
        Some(Type::Null) => DataType::Double,
        Some(Type::Data(common)) if common.is_number() => common,
        _ => return Err(mismatch(site, &left, &right)),
    };
    // Text becomes a number first, even where the operator then widens that. `try_add` covers this cast too.
    let as_number = |value: TypedNode| {
        if value.ty.is_text() { site.node(Op::Cast, [value], common.clone()) } else { value }
    };
    let left = as_number(left);
    let right = as_number(right);
    let common = match operation {
        _ if is_decimal(&common) => return decimal(site, operation, left, right, &common),
        Arithmetic::IntegerDivide if common.is_float() => {
            return Err(site.error("DIV takes integers or decimals").with_help("use CAST(a / b AS bigint)"));
        }
        Arithmetic::IntegerDivide => DataType::BigInt,
        Arithmetic::Divide => DataType::Double,
        _ => common,
    };
    Ok(site.node(op, [cast(left, &common), cast(right, &common)], common))
}

fn mismatch(site: &CallSite, left: &TypedNode, right: &TypedNode) -> ExprError {
    let help = if matches!(left.ty, Type::Interval(_)) {
        "count in one unit with timestampdiff(HOUR, start, end)"
    } else if matches!(right.ty, Type::Interval(_))
        || left.ty.is(DataType::is_time)
        || right.ty.is(DataType::is_time)
    {
        "add an int to a date, or an interval such as INTERVAL 1 HOUR to a timestamp"
    } else if left.ty.is_text() && right.ty.is_text() {
        "join texts with ||, or make numbers of them, as in CAST(price AS decimal(18,2))"
    } else {
        "make numbers of them with CAST"
    };
    site.error(format!("this arithmetic does not work on {} and {}", left.ty, right.ty)).with_help(help)
}

fn decimal(
    site: &CallSite,
    operation: Arithmetic,
    left: TypedNode,
    right: TypedNode,
    common: &DataType,
) -> Result<TypedNode> {
    let operand = |value: TypedNode| {
        let value = coerce::narrow_literal(value, &Type::Data(common.clone()));
        let own = value.ty.data().and_then(as_decimal).or_else(|| as_decimal(common));
        let (precision, scale) = own.ok_or_else(|| value.error("this is not a number"))?;
        Ok((cast(value, &DataType::Decimal { precision, scale }), precision, scale))
    };
    let ((left, p1, s1), (right, p2, s2)) = (operand(left)?, operand(right)?);
    let (integral_digits, scale) = match operation {
        Arithmetic::Add | Arithmetic::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Arithmetic::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Arithmetic::Divide | Arithmetic::IntegerDivide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        Arithmetic::Remainder | Arithmetic::PositiveRemainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
    };
    // If 38 digits are too few, the scale is reduced, but not below six.
    let scale = scale.min(DataType::MAX_PRECISION.saturating_sub(integral_digits).max(6));
    let result = match operation {
        Arithmetic::IntegerDivide => DataType::BigInt,
        _ => DataType::Decimal { precision: (integral_digits + scale).min(DataType::MAX_PRECISION), scale },
    };
    Ok(site.node(Op::Math(Math::Arithmetic(operation)), [left, right], result))
}

fn temporal(site: &CallSite, operation: Arithmetic, left: TypedNode, right: TypedNode) -> Result<TypedNode> {
    use Arithmetic::{Add, Divide, IntegerDivide, Multiply, Subtract};
    use DataType::{Date, Int, SmallInt, TinyInt};
    use Type::{Data, Null};
    let sql = |definition, left, right| site.sql(definition, &[("a", left), ("b", right)]);
    let is_factor = |ty: &Type| *ty == Null || ty.is_text() || ty.is(DataType::is_number);
    let is_moment = |ty: &Type| *ty == Null || ty.is_text() || ty.is(DataType::is_time);
    match (operation, left.ty.clone(), right.ty.clone()) {
        (_, Type::Interval(first), Type::Interval(second)) => match (operation, first.widest(second)) {
            (Add | Subtract, Some(kind)) => {
                Ok(arithmetic(site, operation, vec![left.count(), right.count()])?.into_interval(kind))
            }
            (IntegerDivide, Some(_)) => arithmetic(site, operation, vec![left.count(), right.count()]),
            _ => Err(mismatch(site, &left, &right)),
        },
        (Multiply, factor, Type::Interval(_)) if is_factor(&factor) => temporal(site, operation, right, left),
        (Multiply | Divide, Type::Interval(kind), factor) if is_factor(&factor) => {
            let kind = if kind.counts_months() { Interval::MONTHS } else { Interval::SECONDS };
            let exact = factor.is(|factor| factor.is_number() && !factor.is_float());
            let count = if exact {
                sql("CAST(a AS decimal(19,0))", left.count(), site.null())?
            } else {
                left.count()
            };
            let right = if exact { right } else { cast(right, &DataType::Double) };
            let rounded =
                signatures::call(site, "round", vec![arithmetic(site, operation, vec![count, right])?])?;
            Ok(convert(rounded, &Type::Interval(kind)))
        }
        (Add, Type::Interval(_), moment) if is_moment(&moment) => temporal(site, operation, right, left),
        (Add | Subtract, moment, Type::Interval(kind))
            if is_moment(&moment) && !(moment.is_text() && kind.counts_months()) =>
        {
            let amount = signed(site, (operation == Subtract).then_some(Math::Negate), vec![right.count()])?;
            shifted(site, left, amount, kind)
        }
        (Add, Data(TinyInt | SmallInt | Int), Data(Date)) => sql("date_add(b, a)", left, right),
        (Add, Null, _) | (Add, _, Null) => Ok(cast(site.null(), &DataType::Timestamp)),
        (Add, Data(Date), Data(TinyInt | SmallInt | Int)) => sql("date_add(a, b)", left, right),
        (Subtract, Data(Date), Data(TinyInt | SmallInt | Int)) => sql("date_sub(a, b)", left, right),
        (Subtract, first, second) if is_moment(&first) && is_moment(&second) => {
            if coerce::wider(&first, &second) == Some(Data(Date)) {
                Ok(sql("datediff(a, b) * 86400000000", left, right)?.into_interval(Interval::DAYS))
            } else {
                Ok(sql("timestampdiff(MICROSECOND, b, a)", left, right)?.into_interval(Interval::SECONDS))
            }
        }
        _ => Err(mismatch(site, &left, &right)),
    }
}

/// Adds an interval to a date or time. A date stays a date for intervals of months or whole days. Text is parsed as a
/// timestamp, and the result is text again.
fn shifted(site: &CallSite, moment: TypedNode, amount: TypedNode, kind: Interval) -> Result<TypedNode> {
    let is_date = moment.ty == Type::Data(DataType::Date);
    let is_text = moment.ty.is_text();
    let unit = if kind.counts_months() { TimeUnit::Month } else { TimeUnit::Microsecond };
    let result = in_units(site, false, unit, vec![amount, moment])?;
    Ok(match kind {
        _ if is_date && (kind.counts_months() || kind == Interval::DAYS) => cast(result, &DataType::Date),
        _ if is_text => cast(result, &DataType::String),
        _ => result,
    })
}

/// `timestampadd(unit, amount, time)` or `timestampdiff(unit, start, end)`.
pub fn in_units(
    site: &CallSite,
    difference: bool,
    unit: TimeUnit,
    args: Vec<TypedNode>,
) -> Result<TypedNode> {
    let [first, second] = site.exactly(args)?;
    let as_type = |value: TypedNode, target: &DataType| {
        if coerce::is_implicit(&value.ty, target) {
            Ok(cast(value, target))
        } else {
            Err(value
                .error(format!("expected {target}, found {}", value.ty))
                .with_help("convert it with CAST"))
        }
    };
    let local = second.ty == Type::Data(DataType::TimestampNtz);
    let time = if local { DataType::TimestampNtz } else { DataType::Timestamp };
    let second = as_type(second, &time)?;
    Ok(if difference {
        site.node(Op::Time(Time::Difference(unit)), [as_type(first, &time)?, second], DataType::BigInt)
    } else {
        site.node(Op::Time(Time::Add(unit)), [as_type(first, &DataType::BigInt)?, second], time)
    })
}
