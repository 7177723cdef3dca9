//! Binds `value.field`, `value[index]` and `(a, b)`.

use super::coerce::{self, cast};
use super::{CallSite, Type, TypedNode};
use crate::expr::error::{Result, quote_user_text};
use crate::expr::op::{Nested, Op};
use crate::types::{DataType, backticked};

pub fn field(site: &CallSite, name: &str, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [parent] = site.exactly(args)?;
    let (fields, in_array) = match &parent.node.data_type {
        DataType::Map(..) => return index(site, vec![parent, site.text(name)]),
        DataType::Struct(fields) => (fields, false),
        DataType::Array(item) if let DataType::Struct(fields) = &**item => (fields, true),
        _ => {
            let dotted = backticked("customer.id");
            return Err(site.error(format!("{} has no fields", parent.ty)).with_help(format!(
                "read JSON text with get_json_object; put a name with a dot in backticks, as in {dotted}"
            )));
        }
    };
    let Some(position) = fields.iter().position(|(known, _)| known.to_lowercase() == name.to_lowercase())
    else {
        let error = site.error(format!("{} has no field {}", parent.ty, quote_user_text(name)));
        return Err(error.or_suggest(name, fields.iter().map(|(known, _)| known.as_str())));
    };
    let field = fields[position].1.clone();
    let result = if in_array { DataType::Array(Box::new(field)) } else { field };
    Ok(site.node(Op::Nested(Nested::Field(position)), [parent], result))
}

pub fn index(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [parent, key] = site.exactly(args)?;
    let has_fields = |data_type: &DataType| match data_type {
        DataType::Array(item) => matches!(**item, DataType::Struct(_)) && key.constant_text().is_some(),
        other => matches!(other, DataType::Struct(_)),
    };
    if parent.ty.is(has_fields) {
        return field(site, key.required_text("a field's name")?, vec![parent]);
    }
    element(site, Nested::Index, parent, key)
}

/// Binds access to an array element or a map value. `counting` selects 0-based or 1-based array indices.
pub fn element(site: &CallSite, counting: Nested, parent: TypedNode, key: TypedNode) -> Result<TypedNode> {
    let (op, target, result) = match parent.ty.data() {
        Some(DataType::Array(item)) => (counting, DataType::BigInt, (**item).clone()),
        Some(DataType::Map(key, value)) => (Nested::Lookup, (**key).clone(), (**value).clone()),
        _ => {
            let help = "take part of a text with substring, split or get_json_object";
            return Err(parent.error(format!("{} has no elements", parent.ty)).with_help(help));
        }
    };
    let fraction = op != Nested::Lookup && key.ty.is(|key| key.is_number() && !key.is_integer());
    if fraction || !coerce::is_implicit(&key.ty, &target) {
        return Err(key
            .error(format!("expected {target}, found {}", key.ty))
            .with_help("convert it with CAST"));
    }
    Ok(site.node(Op::Nested(op), [parent, cast(key, &target)], result))
}

pub fn row(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let names = (1..=args.len()).map(|position| format!("col{position}")).collect();
    structure(site, names, args)
}

pub fn structure(site: &CallSite, names: Vec<String>, values: Vec<TypedNode>) -> Result<TypedNode> {
    let types = values.iter().map(storable).collect::<Result<Vec<_>>>()?;
    Ok(site.node(
        Op::Nested(Nested::Struct),
        values,
        DataType::Struct(names.into_iter().zip(types).collect()),
    ))
}

/// Returns the value's type, if the value may be stored in an array, map or struct.
pub fn storable(value: &TypedNode) -> Result<DataType> {
    match value.ty {
        Type::Interval(_) => {
            Err(value.error("an interval cannot be used here").with_help("cast it to bigint"))
        }
        _ if value.node.data_type.nesting() >= DataType::MAX_NESTING => {
            Err(value.error(format!("the type nests more than {} levels deep", DataType::MAX_NESTING)))
        }
        _ => Ok(value.node.data_type.clone()),
    }
}
