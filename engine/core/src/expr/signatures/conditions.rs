//! The functions for NULL, choices and casts.

use super::Entry;
use super::Rule::{Sql, With};
use crate::expr::bind::{CallSite, Type, TypedNode, coerce, logic};
use crate::expr::error::Result;
use crate::expr::op::Op;
use crate::types::DataType;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("coalesce(first: any, others: any...) -> their common type", With(coalesce),
     "The first that is not NULL. Later ones are not evaluated."),
    ("nvl|ifnull(value: any, otherwise: any) -> their common type", With(coalesce),
     "`otherwise` when `value` is NULL."),
    ("nvl2(value: any, present: any, absent: any) -> their common type", Sql("if(value IS NOT NULL, present, absent)"),
     "`present` unless `value` is NULL."),
    ("nullif(value: any, other: any) -> as `value`", Sql("if(value = other, NULL, value)"),
     "NULL when both are equal, else `value`."),
    ("nullifzero(value: any) -> as `value`", Sql("nullif(value, 0)"), "NULL for zero."),
    ("zeroifnull(value: any) -> a number", Sql("coalesce(value, 0)"), "Zero for NULL."),
    ("nanvl(value: number, otherwise: number) -> float or double", With(unless_nan), "`otherwise` when `value` is NaN."),
    ("if(condition: any, yes: any, no: any) -> their common type", Sql("CASE WHEN condition THEN yes ELSE no END"),
     "`yes` when the condition is true; `no` when it is false or NULL."),
    ("decode(value: any, search: any, result: any, others: any...) -> their common type", With(decode),
     "The result after the first search that equals `value`, NULL included; else a last lone argument."),
    ("isnull(value: any) -> boolean", Sql("value IS NULL"), "Whether it is NULL."),
    ("isnotnull(value: any) -> boolean", Sql("value IS NOT NULL"), "Whether it is not NULL."),
    ("equal_null(a: any, b: any) -> boolean", Sql("a <=> b"), "Whether both are equal, or both NULL."),
    ("greatest(a: any, b: any, others: any...) -> their common type", With(|site, args| extreme(site, Op::Greatest, args)),
     "The greatest that is not NULL."),
    ("least(a: any, b: any, others: any...) -> their common type", With(|site, args| extreme(site, Op::Least, args)),
     "The least that is not NULL."),
    ("raise_error(message: string) -> NULL", With(raise),
     "Raises. The message is not shown, as it may hold data."),
    ("assert_true(condition: boolean, message: string = '') -> NULL", Sql("if(condition, NULL, raise_error(message))"),
     "Raises unless the condition is true."),
    ("secret(name: string) -> string", With(secret),
     "The environment variable of that name. Its value appears in no plan or message."),
    ("typeof(value: any) -> string", With(type_name), "The name of its type."),
    ("string(value: any) -> string", Sql("CAST(value AS string)"), "A cast."),
    ("boolean(value: any) -> boolean", Sql("CAST(value AS boolean)"), "A cast."),
    ("tinyint(value: any) -> tinyint", Sql("CAST(value AS tinyint)"), "A cast."),
    ("smallint(value: any) -> smallint", Sql("CAST(value AS smallint)"), "A cast."),
    ("int(value: any) -> int", Sql("CAST(value AS int)"), "A cast."),
    ("bigint(value: any) -> bigint", Sql("CAST(value AS bigint)"), "A cast."),
    ("float(value: any) -> float", Sql("CAST(value AS float)"), "A cast."),
    ("double(value: any) -> double", Sql("CAST(value AS double)"), "A cast."),
    ("decimal(value: any) -> decimal(10,0)", Sql("CAST(value AS decimal)"), "A cast."),
    ("date(value: any) -> date", Sql("CAST(value AS date)"), "A cast."),
    ("timestamp(value: any) -> timestamp", Sql("CAST(value AS timestamp)"), "A cast."),
    ("binary(value: any) -> binary", Sql("CAST(value AS binary)"), "A cast."),
];

fn coalesce(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    coerce::unified(site, Op::Coalesce, args)
}

fn unless_nan(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let floats = args.iter().all(|arg| arg.node.data_type == DataType::Float);
    let target = if floats { DataType::Float } else { DataType::Double };
    let [value, otherwise] = site.exactly(args)?.map(|arg| coerce::cast(arg, &target));
    site.sql("if(isnan(a), b, a)", &[("a", value), ("b", otherwise)])
}

fn decode(site: &CallSite, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let value = args.remove(0);
    // Spark's default is a NULL of type string, which takes part in the common type.
    if args.len().is_multiple_of(2) {
        args.push(coerce::cast(site.null(), &DataType::String));
    }
    crate::expr::bind::within_limit(value.node.size * args.len(), &site.span)?;
    for pair in args.chunks_exact_mut(2) {
        pair[0] = site.sql("a <=> b", &[("a", value.clone()), ("b", pair[0].clone())])?;
    }
    logic::case(site, false, true, args)
}

/// Binds `greatest` or `least`. Unlike other functions, they do not coerce text to a number or date.
fn extreme(site: &CallSite, op: Op, args: Vec<TypedNode>) -> Result<TypedNode> {
    args.iter().try_for_each(logic::orderable)?;
    let common = coerce::common_type(&args)?;
    match args.iter().find(|arg| arg.ty.is_text() && !common.is_text()) {
        Some(text) => {
            Err(text.error(format!("expected {common}, found string")).with_help("convert it with CAST"))
        }
        None => coerce::unified(site, op, args),
    }
}

fn raise(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    Ok(coerce::node_of(site, Op::Raise, args, Type::Null))
}

fn secret(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [name] = site.exactly(args)?;
    let text = name.required_text("a secret's name")?;
    if text.is_empty() || text.contains(|c: char| c == '=' || c.is_control()) {
        return Err(name.error("this cannot name an environment variable").with_help("write secret('NAME')"));
    }
    Ok(site.node(Op::Secret(text.to_owned()), [], DataType::String))
}

fn type_name(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [value] = site.exactly(args)?;
    let name = match value.ty {
        Type::Null => "void".to_owned(),
        _ => crate::expr::bind::access::storable(&value)?.to_string(),
    };
    Ok(site.text(&name))
}
