//! Binds `value.field`, `value[index]` and `(a, b)`.

use super::coerce::{self, cast};
use super::{Site, Type, Typed};
use crate::expr::error::{Result, shown};
use crate::expr::op::{Nested, Op};
use crate::expr::print::backticked;
use crate::types::DataType;

pub fn field(site: &Site, name: &str, args: Vec<Typed>) -> Result<Typed> {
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
    let Some(place) = fields.iter().position(|(known, _)| known.to_lowercase() == name.to_lowercase()) else {
        let error = site.error(format!("{} has no field {}", parent.ty, shown(name)));
        return Err(error.or_meant(name, fields.iter().map(|(known, _)| known.as_str())));
    };
    let field = fields[place].1.clone();
    let result = if in_array { DataType::Array(Box::new(field)) } else { field };
    Ok(site.node(Op::Nested(Nested::Field(place)), [parent], result))
}

pub fn index(site: &Site, args: Vec<Typed>) -> Result<Typed> {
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

/// An element of an array, counted as `counting` says, or the value of a map.
pub fn element(site: &Site, counting: Nested, parent: Typed, key: Typed) -> Result<Typed> {
    let (op, wanted, result) = match parent.ty.data() {
        Some(DataType::Array(item)) => (counting, DataType::BigInt, (**item).clone()),
        Some(DataType::Map(key, value)) => (Nested::Lookup, (**key).clone(), (**value).clone()),
        _ => {
            let help = "take part of a text with substring, split or get_json_object";
            return Err(parent.error(format!("{} has no elements", parent.ty)).with_help(help));
        }
    };
    let fraction = op != Nested::Lookup && key.ty.is(|key| key.is_number() && !key.is_integer());
    if fraction || !coerce::is_implicit(&key.ty, &wanted) {
        return Err(key
            .error(format!("expected {wanted}, found {}", key.ty))
            .with_help("convert it with CAST"));
    }
    Ok(site.node(Op::Nested(op), [parent, cast(key, &wanted)], result))
}

pub fn row(site: &Site, args: Vec<Typed>) -> Result<Typed> {
    let names = (1..=args.len()).map(|place| format!("col{place}")).collect();
    structure(site, names, args)
}

pub fn structure(site: &Site, names: Vec<String>, values: Vec<Typed>) -> Result<Typed> {
    let types = values.iter().map(storable).collect::<Result<Vec<_>>>()?;
    Ok(site.node(
        Op::Nested(Nested::Struct),
        values,
        DataType::Struct(names.into_iter().zip(types).collect()),
    ))
}

/// The type that a value has inside an array, map or struct.
pub fn storable(value: &Typed) -> Result<DataType> {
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
