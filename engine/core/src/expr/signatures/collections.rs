//! The functions on arrays, maps and structs.

use super::Entry;
use super::Rule::{Is, Sql, With};
use crate::expr::bind::coerce::{self, cast};
use crate::expr::bind::{CallSite, Type, TypedNode, access, logic};
use crate::expr::error::Result;
use crate::expr::op::Nested as N;
use crate::expr::op::Op::Nested;
use crate::types::DataType;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("array(values: any...) -> an array", With(array), "An array of their common type."),
    ("map(keys_and_values: any...) -> a map", With(map), "Raises on a key that is NULL or repeated."),
    ("named_struct(name: string, value: any, others: any...) -> a struct", With(named_struct),
     "A struct. `struct(a, b + 1 AS c)` makes one too."),
    ("size|cardinality|array_size(array: array) -> int", Is(Nested(N::Size)), "The number of elements."),
    ("size|cardinality(map: map) -> int", Is(Nested(N::Size)), "The number of keys."),
    ("element_at(collection: any, key: any) -> an element", With(element_at),
     "An array's element, from 1 or from the end, which raises outside it; or a map's value, or NULL."),
    ("try_element_at(array: array, index: int) -> an element",
     Sql("get(array, CASE WHEN index > 0 THEN index - 1 WHEN index < 0 THEN index + size(array) \
          WHEN index + size(array) >= 0 THEN raise_error('') END)"),
     "NULL outside the array, but raises at 0."),
    ("try_element_at(map: map, key: any) -> a value", Sql("map[key]"), "As `element_at`."),
    ("get(array: array, index: int) -> an element", Sql("if(index BETWEEN 0 AND size(array) - 1, array[index], NULL)"),
     "Counts from 0, and gives NULL outside the array."),
    ("array_contains(array: array, value: any) -> boolean", With(|site, args| search(site, N::Contains, args)),
     "Whether it holds the value; NULL if not, but it holds a NULL."),
    ("array_position(array: array, value: any) -> bigint", With(|site, args| search(site, N::Position, args)),
     "Where the value is, from 1, or 0."),
    ("array_remove(array: array, value: any) -> as `array`", With(|site, args| search(site, N::Remove, args)),
     "Without that value."),
    ("array_compact(array: array) -> as `array`", Is(Nested(N::Compact)), "Without NULLs."),
    ("array_distinct(array: array) -> as `array`", With(|site, args| ordered(site, N::Distinct, args)), "Without repeats."),
    ("array_union(a: array, b: array) -> an array", Sql("array_distinct(a || b)"), "Both, without repeats."),
    ("array_intersect(a: array, b: array) -> an array", With(|site, args| sets(site, N::Intersect, args)),
     "What both hold, without repeats."),
    ("array_except(a: array, b: array) -> an array", With(|site, args| sets(site, N::Except, args)),
     "What only `a` holds, without repeats."),
    ("arrays_overlap(a: array, b: array) -> boolean",
     Sql("CASE WHEN size(array_compact(array_intersect(a, b))) > 0 THEN true \
          WHEN size(a) * size(b) = 0 OR array_compact(a || b) = a || b THEN false END"),
     "Whether they share a value; NULL if not, but one holds a NULL."),
    ("array_append(array: array, value: any) -> an array", Sql("array || array(value)"), "With the value at its end."),
    ("array_prepend(array: array, value: any) -> an array", Sql("array(value) || array"), "With the value at its start."),
    ("array_join(array: array, separator: string) -> string", With(join), "Joined, without NULLs."),
    ("array_join(array: array, separator: string, for_null: string) -> string", With(join), "Joined, with NULLs replaced."),
    ("array_min(array: array) -> an element", Sql("get(sort_array(array_compact(array)), 0)"), "The least."),
    ("array_max(array: array) -> an element", Sql("get(sort_array(array, false), 0)"), "The greatest."),
    ("sort_array(array: array, ascending: boolean = true) -> as `array`", With(|site, args| ordered(site, N::Sort, args)),
     "Sorted, with NULL as the least."),
    ("array_sort(array: array) -> as `array`",
     Sql("sort_array(array_compact(array)) || slice(sort_array(array), 1, size(array) - size(array_compact(array)))"),
     "Sorted, with NULLs last."),
    ("reverse(array: array) -> as `array`", Is(Nested(N::Reverse)), "Backwards."),
    ("slice(array: array, start: int, length: int) -> as `array`", Is(Nested(N::Slice)), "A part, from 1 or from the end."),
    ("flatten(arrays: array) -> an array", With(flatten), "An array of arrays as one."),
    ("map_keys(map: map) -> an array", With(|site, args| side(site, N::Keys, args)), "Its keys."),
    ("map_values(map: map) -> an array", With(|site, args| side(site, N::Values, args)), "Its values."),
    ("map_contains_key(map: map, key: any) -> boolean", Sql("array_contains(map_keys(map), key)"), "Whether it has the key."),
];

fn array_of(item: DataType) -> DataType {
    DataType::Array(Box::new(item))
}

fn item_type(array: &TypedNode) -> Result<&DataType> {
    match &array.node.data_type {
        DataType::Array(item) => Ok(item),
        other => Err(array.error(format!("expected an array, found {other}"))),
    }
}

fn element_type<'a>(values: impl Iterator<Item = &'a TypedNode> + Clone) -> Result<DataType> {
    values.clone().try_for_each(|value| access::storable(value).map(drop))?;
    Ok(coerce::common_type(values)?.data().cloned().unwrap_or(DataType::String))
}

fn array(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let item = element_type(args.iter())?;
    Ok(site.node(Nested(N::Array), args.into_iter().map(|arg| cast(arg, &item)), array_of(item.clone())))
}

fn in_pairs(site: &CallSite, args: &[TypedNode]) -> Result<()> {
    if args.len().is_multiple_of(2) { Ok(()) } else { Err(site.error("the arguments must come in pairs")) }
}

fn map(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    in_pairs(site, &args)?;
    let types = [element_type(args.iter().step_by(2))?, element_type(args.iter().skip(1).step_by(2))?];
    args.iter().step_by(2).try_for_each(logic::orderable)?;
    let args: Vec<_> =
        args.into_iter().zip(types.iter().cycle()).map(|(arg, target)| cast(arg, target)).collect();
    let [key, value] = types.map(Box::new);
    Ok(site.node(Nested(N::Map), args, DataType::Map(key, value)))
}

fn named_struct(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    in_pairs(site, &args)?;
    let names = args.iter().step_by(2).map(|name| name.required_text("a field's name").map(str::to_owned));
    access::structure(site, names.collect::<Result<_>>()?, args.into_iter().skip(1).step_by(2).collect())
}

fn element_at(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [collection, key] = site.exactly(args)?;
    access::element(site, N::Element, collection, key)
}

fn search(site: &CallSite, op: N, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [array, value] = site.exactly(args)?;
    logic::orderable(&array)?;
    let item = Type::Data(item_type(&array)?.clone());
    let common = coerce::wider(&item, &value.ty).filter(|_| item.is_text() == value.ty.is_text());
    let Some(Type::Data(common)) = common else {
        return Err(value
            .error(format!("expected {item}, found {}", value.ty))
            .with_help("convert it with CAST"));
    };
    let result = match op {
        N::Contains => DataType::Boolean,
        N::Position => DataType::BigInt,
        _ => array_of(common.clone()),
    };
    Ok(site.node(Nested(op), [cast(array, &array_of(common.clone())), cast(value, &common)], result))
}

fn sets(site: &CallSite, op: N, args: Vec<TypedNode>) -> Result<TypedNode> {
    ordered(site, N::Distinct, vec![coerce::unified(site, Nested(op), args)?])
}

fn ordered(site: &CallSite, op: N, args: Vec<TypedNode>) -> Result<TypedNode> {
    args.iter().try_for_each(logic::orderable)?;
    let ty = args.first().map_or(Type::Null, |array| array.ty.clone());
    Ok(coerce::node_of(site, Nested(op), args, ty))
}

fn join(site: &CallSite, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let array = args.remove(0);
    if item_type(&array)?.is_nested() {
        return Err(array
            .error(format!("{} cannot be joined", array.ty))
            .with_help("cast it to array<string>"));
    }
    args.insert(0, cast(array, &array_of(DataType::String)));
    Ok(site.node(Nested(N::Join), args, DataType::String))
}

fn flatten(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [arrays] = site.exactly(args)?;
    match item_type(&arrays)?.clone() {
        inner @ DataType::Array(_) => Ok(site.node(Nested(N::Flatten), [arrays], inner)),
        _ => Err(arrays.error(format!("expected an array of arrays, found {}", arrays.ty))),
    }
}

fn side(site: &CallSite, op: N, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [map] = site.exactly(args)?;
    let DataType::Map(key, value) = map.node.data_type.clone() else {
        return Err(map.error("expected a map"));
    };
    Ok(site.node(Nested(op), [map], DataType::Array(if op == N::Keys { key } else { value })))
}
