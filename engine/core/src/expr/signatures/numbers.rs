//! The functions on numbers.

use super::Entry;
use super::Rule::{Is, Sql, Try, With};
use crate::expr::bind::arithmetic::{arithmetic, signed};
use crate::expr::bind::coerce::{as_decimal, cast};
use crate::expr::bind::{CallSite, TypedNode};
use crate::expr::error::Result;
use crate::expr::op::Op::{self, Math};
use crate::expr::op::Rounding::{self, Ceiling, Floor, HalfEven, HalfUp};
use crate::expr::op::{Arithmetic as A, Bits, Math as M, Real, Text};
use crate::expr::value::{NumberFormat, Value};
use crate::types::DataType;

const fn real(function: Real) -> super::Rule {
    Is(Math(M::Real(function)))
}

const fn shift(bits: Bits) -> super::Rule {
    Is(Math(M::Bits(bits)))
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("abs(value: any) -> as `value`", With(|site, args| signed(site, Some(M::Abs), args)), "Without its sign."),
    ("negative(value: any) -> as `value`", Sql("-value"), "With the other sign."),
    ("positive(value: any) -> as `value`", Sql("+value"), "Unchanged."),
    ("sign|signum(value: double) -> double", real(Real::Sign), "-1, 0 or 1."),
    ("round(value: number, places: int = 0) -> as `value`", With(|site, args| round(site, HalfUp, args)),
     "Rounded half away from zero. `places` is a constant, and may be negative."),
    ("bround(value: number, places: int = 0) -> as `value`", With(|site, args| round(site, HalfEven, args)),
     "Rounded half to even."),
    ("ceil|ceiling(value: number) -> bigint or a decimal", With(|site, args| whole(site, Ceiling, args)), "Rounded up."),
    ("ceil|ceiling(value: number, places: int) -> a decimal", With(|site, args| round(site, Ceiling, args)),
     "Rounded up to that many places."),
    ("floor(value: number) -> bigint or a decimal", With(|site, args| whole(site, Floor, args)), "Rounded down."),
    ("floor(value: number, places: int) -> a decimal", With(|site, args| round(site, Floor, args)),
     "Rounded down to that many places."),
    ("rint(value: double) -> double", real(Real::Rint), "The nearest whole number, half to even."),
    ("mod(a: any, b: any) -> a number", Sql("a % b"), "The remainder, with the sign of `a`."),
    ("pmod(a: any, b: any) -> a number", With(|site, args| arithmetic(site, A::PositiveRemainder, args)),
     "The remainder, not negative when `b` is positive."),
    ("div(a: any, b: any) -> bigint", Sql("a DIV b"), "The whole part of the quotient."),
    ("try_add(a: any, b: any) -> as `+`", With(|site, args| attempt(site, A::Add, args)), "NULL on overflow."),
    ("try_subtract(a: any, b: any) -> as `-`", With(|site, args| attempt(site, A::Subtract, args)), "NULL on overflow."),
    ("try_multiply(a: any, b: any) -> as `*`", With(|site, args| attempt(site, A::Multiply, args)), "NULL on overflow."),
    ("try_divide(a: any, b: any) -> as `/`", With(|site, args| attempt(site, A::Divide, args)), "NULL when `b` is zero."),
    ("try_mod(a: any, b: any) -> as `%`", Try("mod"), "NULL when `b` is zero."),
    ("pow|power(base: double, exponent: double) -> double", Is(Math(M::Power)), "The power."),
    ("sqrt(value: double) -> double", real(Real::Sqrt), "The square root; NaN below zero."),
    ("cbrt(value: double) -> double", real(Real::Cbrt), "The cube root."),
    ("exp(value: double) -> double", real(Real::Exp), "e to that power."),
    ("expm1(value: double) -> double", real(Real::Expm1), "`exp(value) - 1`."),
    ("ln|log(value: double) -> double", real(Real::Ln), "The natural logarithm; NULL at zero and below."),
    ("log(base: double, value: double) -> double", Is(Math(M::Logarithm)), "The logarithm to that base."),
    ("log10(value: double) -> double", real(Real::Log10), "The logarithm to base 10."),
    ("log2(value: double) -> double", Sql("log(2, value)"), "The logarithm to base 2."),
    ("log1p(value: double) -> double", real(Real::Log1p), "`ln(1 + value)`."),
    ("factorial(value: int) -> bigint", Is(Math(M::Factorial)), "NULL outside 0 to 20."),
    ("sin(radians: double) -> double", real(Real::Sin), "The sine."),
    ("cos(radians: double) -> double", real(Real::Cos), "The cosine."),
    ("tan(radians: double) -> double", real(Real::Tan), "The tangent."),
    ("asin(value: double) -> double", real(Real::Asin), "The inverse sine."),
    ("acos(value: double) -> double", real(Real::Acos), "The inverse cosine."),
    ("atan(value: double) -> double", real(Real::Atan), "The inverse tangent."),
    ("atan2(y: double, x: double) -> double", Is(Math(M::Atan2)), "The angle of a point."),
    ("cot(radians: double) -> double", Sql("pow(tan(radians), -1)"), "The cotangent."),
    ("sec(radians: double) -> double", Sql("pow(cos(radians), -1)"), "The secant."),
    ("csc(radians: double) -> double", Sql("pow(sin(radians), -1)"), "The cosecant."),
    ("asinh(value: double) -> double", real(Real::Asinh), "The inverse hyperbolic sine."),
    ("acosh(value: double) -> double", real(Real::Acosh), "The inverse hyperbolic cosine."),
    ("atanh(value: double) -> double", real(Real::Atanh), "The inverse hyperbolic tangent."),
    ("sinh(value: double) -> double", real(Real::Sinh), "The hyperbolic sine."),
    ("cosh(value: double) -> double", real(Real::Cosh), "The hyperbolic cosine."),
    ("tanh(value: double) -> double", real(Real::Tanh), "The hyperbolic tangent."),
    ("hypot(x: double, y: double) -> double", Is(Math(M::Hypot)), "The distance of a point from the origin."),
    ("degrees(radians: double) -> double", real(Real::Degrees), "In degrees."),
    ("radians(degrees: double) -> double", real(Real::Radians), "In radians."),
    ("pi() -> double", Sql("3.141592653589793D"), "π."),
    ("e() -> double", Sql("2.718281828459045D"), "Euler's number."),
    ("isnan(value: double) -> boolean", Is(Math(M::IsNan)), "Whether it is NaN; false for NULL."),
    ("width_bucket(value: double, low: double, high: double, buckets: bigint) -> bigint", Is(Math(M::WidthBucket)),
     "Which of that many equal buckets holds it, from 1; 0 or `buckets + 1` outside them."),
    ("shiftleft(value: int, bits: int) -> int", shift(Bits::ShiftLeft), "As `<<`."),
    ("shiftleft(value: bigint, bits: int) -> bigint", shift(Bits::ShiftLeft), "As `<<`."),
    ("shiftright(value: int, bits: int) -> int", shift(Bits::ShiftRight), "As `>>`."),
    ("shiftright(value: bigint, bits: int) -> bigint", shift(Bits::ShiftRight), "As `>>`."),
    ("shiftrightunsigned(value: int, bits: int) -> int", shift(Bits::ShiftRightUnsigned), "As `>>>`."),
    ("shiftrightunsigned(value: bigint, bits: int) -> bigint", shift(Bits::ShiftRightUnsigned), "As `>>>`."),
    ("bit_get|getbit(value: int, bit: int) -> tinyint", Sql("if(bit NOT BETWEEN 0 AND 31, raise_error(''), tinyint(value >> bit & 1))"),
     "One bit, counted from 0 at the right."),
    ("bit_get|getbit(value: bigint, bit: int) -> tinyint", Sql("if(bit NOT BETWEEN 0 AND 63, raise_error(''), tinyint(value >> bit & 1))"),
     "The same, of 64 bits."),
    ("bit_count(value: bigint) -> int", Sql("length(replace(bin(value), '0'))"), "The number of its 64 bits that are set."),
    ("format_number(value: number, places: integer) -> string", With(format_number),
     "With commas between thousands, rounded half to even."),
    ("format_number(value: number, digits: string) -> string", With(format_by_digits),
     "By a pattern such as `'#,##0.00'` or `'0.0##'`."),
    ("to_number(text: string, format: string) -> a decimal", With(to_number),
     "Reads a number in a format of `9`, `0`, `,`, `.`, `$`, `S`, `MI` and `PR`, such as `'S$9,999.99'`."),
    ("to_char|to_varchar(value: number, format: string) -> string", With(to_char),
     "Writes a number in such a format, with `#` for each digit if it does not fit."),
    ("try_to_number(text: string, format: string) -> a decimal", Try("to_number"), "NULL where `to_number` raises."),
];

fn attempt(site: &CallSite, operation: A, args: Vec<TypedNode>) -> Result<TypedNode> {
    arithmetic(&CallSite { lenient: true, ..site.clone() }, operation, args)
}

fn round(site: &CallSite, rounding: Rounding, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value, places] = site.exactly(args)?;
    let Some(&Value::Integer(places)) = places.node.literal() else {
        let help = "for places that vary by row, choose with CASE";
        return Err(places.error("the number of places must be written out").with_help(help));
    };
    // No number has digits that far from the point.
    let places = places.clamp(-400, 400) as i32;
    let op = Math(M::Round(rounding, places));
    let own = value.node.data_type.clone();
    let as_decimal = as_decimal(&own)
        .filter(|_| matches!((&own, rounding), (DataType::Decimal { .. }, _) | (_, Ceiling | Floor)));
    let Some((precision, scale)) = as_decimal else { return Ok(site.node(op, [value], own)) };
    let kept = places.clamp(0, scale.into());
    let digits = (i32::from(precision - scale) + 1).max(1 - places) + kept;
    let result =
        DataType::Decimal { precision: digits.min(DataType::MAX_PRECISION.into()) as u8, scale: kept as u8 };
    Ok(site.node(op, [cast(value, &DataType::Decimal { precision, scale })], result))
}

fn whole(site: &CallSite, rounding: Rounding, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value] = site.exactly(args)?;
    match value.node.data_type {
        DataType::Decimal { scale: 0, .. } => Ok(value),
        DataType::Decimal { .. } => round(site, rounding, vec![value, site.bigint(0)]),
        DataType::Float | DataType::Double => {
            let op = Math(M::Real(if rounding == Ceiling { Real::Ceil } else { Real::Floor }));
            Ok(cast(site.node(op, [cast(value, &DataType::Double)], DataType::Double), &DataType::BigInt))
        }
        _ => Ok(cast(value, &DataType::BigInt)),
    }
}

fn format_number(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value, places] = site.exactly(args)?;
    let value = if value.node.data_type.is_float() { cast(value, &DataType::Double) } else { exact(value) };
    Ok(site.node(Op::Text(Text::FormatNumber), [value, places], DataType::String))
}

/// Casts a number to the decimal type that Spark would coerce it to.
fn exact(value: TypedNode) -> TypedNode {
    match as_decimal(&value.node.data_type) {
        Some((precision, scale)) => cast(value, &DataType::Decimal { precision, scale }),
        None => value,
    }
}

/// Binds `format_number` with the subset of Java's `DecimalFormat` that only selects digits. All decimal places are
/// written, and a regular expression then removes the optional characters.
fn format_by_digits(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value, pattern] = site.exactly(args)?;
    let text = pattern.required_text("the pattern")?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let optional = fraction.trim_start_matches('0');
    let grouped = whole.contains(',');
    let fits = whole.strip_suffix('0').unwrap_or(whole).chars().all(|c| c == '#' || c == ',')
        && (!grouped || whole.rsplit(',').next().is_some_and(|group| group.len() == 3))
        && optional.chars().all(|c| c == '#')
        && !text.ends_with('.');
    if !fits || whole.is_empty() {
        let help = "write it like '#,##0.00' or '0.0##', or use format_string";
        return Err(pattern.error("this number pattern is not available").with_help(help));
    }
    let mut dropped = Vec::new();
    dropped.extend((!optional.is_empty()).then(|| format!(r"\.?0{{1,{}}}$", optional.len())));
    dropped.extend((!grouped).then(|| ",".to_owned()));
    dropped.extend(
        (!whole.ends_with('0') && fraction.starts_with('0')).then(|| r"(?<![\d,])0(?=\.)".to_owned()),
    );
    let written = format_number(site, vec![value, site.bigint(fraction.len() as i64)])?;
    site.sql(
        "regexp_replace(written, dropped, '')",
        &[("written", written), ("dropped", site.text(&dropped.join("|")))],
    )
}

fn number_format(format: &TypedNode) -> Result<NumberFormat> {
    let read = NumberFormat::new(format.required_text("the format")?);
    read.ok_or_else(|| format.error("this is not a number format").with_help("write it like 'S$9,999.99'"))
}

fn to_number(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [text, format] = site.exactly(args)?;
    let result = number_format(&format)?.data_type();
    Ok(site.node(Op::Text(Text::ToNumber), [text, format], result))
}

fn to_char(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value, format] = site.exactly(args)?;
    number_format(&format)?;
    Ok(site.node(Op::Text(Text::FromNumber), [exact(value), format], DataType::String))
}
