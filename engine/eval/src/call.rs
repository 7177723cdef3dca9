//! One invocation of a kernel: applies a function to the selected rows, and records the rows that raise.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringViewArray,
};
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;

use crate::column::{Column, Input, stored_as};

/// The rows that raised, each with its error message.
pub(super) type RowErrors = Vec<(usize, &'static str)>;

/// The value of one row, or the reason why it has none.
pub(super) type RowResult<T> = std::result::Result<T, Stop>;

/// Why a row has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Null,
    /// The row raises an error. The message is static, so that it can never quote data.
    Raise(&'static str),
}

pub(super) const OVERFLOW: Stop = Stop::Raise("the result does not fit its type");

/// The longest text that a function may grow from a shorter one, in bytes.
const MAX_GROWN: usize = 16 << 20;

/// If the results of one call are longer than this in total, it fails with [`Code::MemoryLimit`], and the program runs
/// again on fewer rows at a time.
const MAX_BATCH_BYTES: usize = 16 << 20;

/// Raises if a string of `before` bytes would grow to `after` bytes and so exceed the limit.
pub(super) fn check_growth(before: usize, after: usize) -> RowResult<()> {
    if after <= before.max(MAX_GROWN) {
        Ok(())
    } else {
        Err(Stop::Raise("the text would be longer than 16 MiB"))
    }
}

/// The arguments, result type and row selection of one kernel invocation.
pub(super) struct Call<'a> {
    pub args: &'a [Column],
    pub data_type: &'a DataType,
    /// The rows to compute. Reading an argument deselects the rows where it is NULL.
    pub selection: BooleanBuffer,
    pub row_errors: &'a mut RowErrors,
}

impl<'a> Call<'a> {
    pub fn rows(&self) -> usize {
        self.selection.len()
    }

    pub fn arg(&self, index: usize) -> Result<&'a Column> {
        self.args.get(index).ok_or_else(|| Error::internal("a function lacks an argument"))
    }

    pub fn read<T: Input<'a>>(&mut self, index: usize) -> Result<impl Fn(usize) -> T + use<'a, T>> {
        let column = self.arg(index)?;
        if !T::TAKES_NULL {
            self.selection = column.valid_among(&self.selection);
        }
        column.reader()
    }

    pub fn read_all<T: Input<'a>>(&mut self) -> Result<Vec<impl Fn(usize) -> T + use<'a, T>>> {
        (0..self.args.len()).map(|index| self.read(index)).collect()
    }

    /// Computes every row in turn. Yields `None` for a row that is NULL, raised or is not selected.
    pub fn values<R>(
        &mut self,
        mut compute: impl FnMut(usize) -> RowResult<R>,
    ) -> impl Iterator<Item = Option<R>> {
        let row_errors = &mut *self.row_errors;
        self.selection.iter().enumerate().map(move |(row, is_selected)| {
            match is_selected.then(|| compute(row))? {
                Ok(value) => Some(value),
                Err(Stop::Null) => None,
                Err(Stop::Raise(reason)) => {
                    row_errors.push((row, reason));
                    None
                }
            }
        })
    }

    pub fn each<R: Output>(&mut self, mut compute: impl FnMut(usize) -> RowResult<R>) -> Result<ArrayRef> {
        let data_type = self.data_type;
        let (least, most) = bounds(data_type);
        let budget = if self.rows() > 1 { MAX_BATCH_BYTES } else { usize::MAX };
        let mut bytes = 0;
        let checked = |row| {
            let value = if bytes > budget { Err(Stop::Null) } else { compute(row) }?;
            bytes += value.bytes();
            if value.within(least, most) { Ok(value) } else { Err(OVERFLOW) }
        };
        let values = R::collect(self.values(checked));
        if bytes > budget {
            return Err(Error::environment(Diagnostic::error(
                Code::MemoryLimit,
                "a function's results are too long",
            )));
        }
        stored_as(values, data_type)
    }

    pub fn map<A: Input<'a>, R: Output>(
        &mut self,
        mut compute: impl FnMut(A) -> RowResult<R>,
    ) -> Result<ArrayRef> {
        let a = self.read(0)?;
        self.each(|row| compute(a(row)))
    }

    pub fn map2<A: Input<'a>, B: Input<'a>, R: Output>(
        &mut self,
        mut compute: impl FnMut(A, B) -> RowResult<R>,
    ) -> Result<ArrayRef> {
        let a = self.read(0)?;
        let b = self.read(1)?;
        self.each(|row| compute(a(row), b(row)))
    }

    pub fn map3<A: Input<'a>, B: Input<'a>, C: Input<'a>, R: Output>(
        &mut self,
        mut compute: impl FnMut(A, B, C) -> RowResult<R>,
    ) -> Result<ArrayRef> {
        let a = self.read(0)?;
        let b = self.read(1)?;
        let c = self.read(2)?;
        self.each(|row| compute(a(row), b(row), c(row)))
    }
}

fn bounds(data_type: &DataType) -> (i128, i128) {
    let most = match data_type {
        DataType::Decimal { precision, .. } => {
            let most = 10_i128.pow((*precision).into()) - 1;
            return (-most, most);
        }
        DataType::TinyInt => i8::MAX.into(),
        DataType::SmallInt => i16::MAX.into(),
        DataType::Int | DataType::Date => i32::MAX.into(),
        _ => i128::from(i64::MAX),
    };
    (-most - 1, most)
}

/// A value that a kernel can return for a row. An integer or decimal that overflows the result type raises.
pub(super) trait Output: Sized {
    fn within(&self, _least: i128, _most: i128) -> bool {
        true
    }

    /// The length of a text or of bytes.
    fn bytes(&self) -> usize {
        0
    }

    fn collect(values: impl Iterator<Item = Option<Self>>) -> ArrayRef;
}

macro_rules! outputs {
    ($($value:ty => $array:ty $(, $exact:ident)? $(| $length:ident)?;)*) => {$(
        impl Output for $value {
            $(fn within(&self, least: i128, most: i128) -> bool {
                (least..=most).contains(&$exact::from(*self))
            })?

            $(fn bytes(&self) -> usize {
                self.$length()
            })?

            fn collect(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
                Arc::new(values.collect::<$array>())
            }
        }
    )*};
}

outputs! {
    i64 => Int64Array, i128;
    i128 => Decimal128Array, i128;
    f64 => Float64Array;
    &str => StringViewArray | len;
    String => StringViewArray | len;
    Cow<'_, str> => StringViewArray | len;
    &[u8] => BinaryViewArray | len;
    Vec<u8> => BinaryViewArray | len;
}

impl Output for bool {
    fn collect(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        Arc::new(BooleanArray::from(values.collect::<Vec<_>>()))
    }
}
