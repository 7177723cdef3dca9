//! One call of a kernel: runs a function over the wanted rows, and notes those that raise.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringViewArray,
};
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::{Error, Result};
use ingestia_core::types::DataType;

use crate::column::{Column, Input, stored_as};

/// Rows that raised, each with its reason.
pub(super) type Faults = Vec<(usize, &'static str)>;

/// The value of one row, or why it has none.
pub(super) type Row<T> = std::result::Result<T, Stop>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Null,
    /// The reason is static, so that it can never quote data.
    Raise(&'static str),
}

pub(super) const OVERFLOW: Stop = Stop::Raise("the result does not fit its type");

/// The longest text that a function may grow from a shorter one, in bytes.
const MAX_GROWN: usize = 16 << 20;

/// Raises if a text of `before` bytes would grow past the limit.
pub(super) fn grown(before: usize, after: usize) -> Row<()> {
    if after <= before.max(MAX_GROWN) {
        Ok(())
    } else {
        Err(Stop::Raise("the text would be longer than 16 MiB"))
    }
}

pub(super) struct Call<'a> {
    pub args: &'a [Column],
    pub data_type: &'a DataType,
    /// The rows to compute. Reading an argument takes out those where it is NULL.
    pub wanted: BooleanBuffer,
    pub faults: &'a mut Faults,
}

impl<'a> Call<'a> {
    pub fn rows(&self) -> usize {
        self.wanted.len()
    }

    pub fn arg(&self, place: usize) -> Result<&'a Column> {
        self.args.get(place).ok_or_else(|| Error::internal("a function lacks an argument"))
    }

    pub fn read<T: Input<'a>>(&mut self, place: usize) -> Result<impl Fn(usize) -> T + use<'a, T>> {
        let column = self.arg(place)?;
        if !T::TAKES_NULL {
            self.wanted = column.valid_among(&self.wanted);
        }
        column.reader()
    }

    pub fn read_all<T: Input<'a>>(&mut self) -> Result<Vec<impl Fn(usize) -> T + use<'a, T>>> {
        (0..self.args.len()).map(|place| self.read(place)).collect()
    }

    /// The value of every row in turn; None for one that is NULL, raised or is not wanted.
    pub fn values<R>(&mut self, mut compute: impl FnMut(usize) -> Row<R>) -> impl Iterator<Item = Option<R>> {
        let faults = &mut *self.faults;
        self.wanted.iter().enumerate().map(move |(row, wanted)| match wanted.then(|| compute(row))? {
            Ok(value) => Some(value),
            Err(Stop::Null) => None,
            Err(Stop::Raise(reason)) => {
                faults.push((row, reason));
                None
            }
        })
    }

    pub fn each<R: Output>(&mut self, mut compute: impl FnMut(usize) -> Row<R>) -> Result<ArrayRef> {
        let data_type = self.data_type;
        let (least, most) = bounds(data_type);
        let checked = |row| {
            compute(row).and_then(|value| if value.within(least, most) { Ok(value) } else { Err(OVERFLOW) })
        };
        stored_as(R::collect(self.values(checked)), data_type)
    }

    pub fn map<A: Input<'a>, R: Output>(&mut self, mut compute: impl FnMut(A) -> Row<R>) -> Result<ArrayRef> {
        let a = self.read(0)?;
        self.each(|row| compute(a(row)))
    }

    pub fn map2<A: Input<'a>, B: Input<'a>, R: Output>(
        &mut self,
        mut compute: impl FnMut(A, B) -> Row<R>,
    ) -> Result<ArrayRef> {
        let (a, b) = (self.read(0)?, self.read(1)?);
        self.each(|row| compute(a(row), b(row)))
    }

    pub fn map3<A: Input<'a>, B: Input<'a>, C: Input<'a>, R: Output>(
        &mut self,
        mut compute: impl FnMut(A, B, C) -> Row<R>,
    ) -> Result<ArrayRef> {
        let (a, b, c) = (self.read(0)?, self.read(1)?, self.read(2)?);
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

/// What a kernel may give for a row. An exact number that its type cannot hold raises.
pub(super) trait Output: Sized {
    fn within(&self, _least: i128, _most: i128) -> bool {
        true
    }

    fn collect(values: impl Iterator<Item = Option<Self>>) -> ArrayRef;
}

macro_rules! outputs {
    ($($value:ty => $array:ty $(, $exact:ident)?;)*) => {$(
        impl Output for $value {
            $(fn within(&self, least: i128, most: i128) -> bool {
                (least..=most).contains(&$exact::from(*self))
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
    &str => StringViewArray;
    String => StringViewArray;
    Cow<'_, str> => StringViewArray;
    &[u8] => BinaryViewArray;
    Vec<u8> => BinaryViewArray;
}

impl Output for bool {
    fn collect(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        Arc::new(BooleanArray::from(values.collect::<Vec<_>>()))
    }
}
