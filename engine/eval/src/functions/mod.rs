//! The kernels of all operations.
//!
//! `kernel_for` returns the kernel of an [`Op`] and prepares its constant arguments. `order` says in which order Spark
//! evaluates the arguments. Each submodule implements one family of functions.

mod bytes;
mod cast;
mod compare;
mod decimal;
mod hash;
mod json;
mod math;
mod membership;
mod native;
mod nested;
mod regex;
mod text;
mod time;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{is_null, not};
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::Op;
use ingestia_core::expr::op::{Arithmetic, Bytes, Comparison, Math, Nested, Text};

pub use self::compare::comparator;
pub use self::membership::in_set;
pub use self::time::within_calendar;
use crate::call::{Call, Stop};
use crate::column::stored_as;
use crate::prepared::{Constants, Kernel};

/// How Spark evaluates a function's arguments, which decides the rows where each may raise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArgumentOrder {
    /// Every argument, for every row.
    All,
    /// From first to last, until one is NULL.
    Forwards,
    /// From last to first, until one is NULL.
    Backwards,
}

pub(super) fn order(op: &Op) -> ArgumentOrder {
    use Arithmetic::{Add, Multiply, Subtract};
    match op {
        Op::Compare(Comparison::Same)
        | Op::Greatest
        | Op::Least
        | Op::In
        | Op::Text(Text::Concat | Text::ConcatWith | Text::Mask | Text::FormatString)
        | Op::Bytes(Bytes::Concat | Bytes::Murmur3 | Bytes::XxHash64)
        | Op::Nested(Nested::Array | Nested::Map | Nested::Struct | Nested::Concat) => ArgumentOrder::All,
        Op::Math(Math::Arithmetic(operation)) if !matches!(operation, Add | Subtract | Multiply) => {
            ArgumentOrder::Backwards
        }
        _ => ArgumentOrder::Forwards,
    }
}

pub(super) fn kernel_for(op: &Op, constants: Constants<'_>) -> Result<Kernel> {
    Ok(match *op {
        Op::Cast => Box::new(cast::run),
        Op::Retype => Box::new(|call| stored_as(first_array(call)?, call.data_type)),
        Op::Raise => Box::new(|call| {
            call.each::<&str>(|_| Err(Stop::Raise("the expression does not take this value")))
        }),
        Op::Not => Box::new(|call| Ok(Arc::new(not(first_array(call)?.as_boolean())?))),
        Op::IsNull => Box::new(|call| Ok(Arc::new(is_null(&first_array(call)?)?))),
        Op::Compare(comparison) => Box::new(move |call| {
            Ok(Arc::new(compare::compare(comparison, call.arg(0)?, call.arg(1)?, call.rows())?))
        }),
        Op::In => Box::new(membership::any_equal),
        Op::Greatest => Box::new(|call| compare::extreme(std::cmp::Ordering::Greater, call)),
        Op::Least => Box::new(|call| compare::extreme(std::cmp::Ordering::Less, call)),
        Op::Math(function) => Box::new(move |call| math::run(function, call)),
        Op::Text(function) => Box::new(move |call| text::run(function, call)),
        Op::Bytes(function) => Box::new(move |call| bytes::run(function, call)),
        Op::Nested(function) => Box::new(move |call| nested::run(function, call)),
        Op::Regex(function) => regex::kernel(function, constants),
        Op::Time(function) => time::kernel(function, constants),
        Op::Native(name) => native::kernel(name)?,
        Op::JsonPath => json::kernel(constants),
        _ => return Err(Error::internal("an expression was run before its columns' types were known")),
    })
}

fn first_array(call: &Call<'_>) -> Result<ArrayRef> {
    call.arg(0)?.expanded(call.rows())
}
