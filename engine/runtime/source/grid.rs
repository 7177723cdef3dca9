//! Converts the cells of a text format, a few rows at a time so that they stay in the cache.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;
use bytes::Bytes;
use ingestia_core::text::{Cell, Kind, Text};
use ingestia_core::types::DataType;

use super::reader::Values;
use super::wanted::Wanted;
use crate::Result;
use crate::convert::Builder;

const TILE: usize = 128;

/// One builder for each wanted read that the file has.
pub(super) struct Columns<'a> {
    wanted: &'a Wanted,
    builders: Vec<Option<Builder<'a>>>,
    /// For each read, as in [`Values`].
    fractions: Vec<Vec<u32>>,
    rows: u32,
}

impl<'a> Columns<'a> {
    pub fn new(wanted: &'a Wanted, text: &Arc<Text>, rows: usize, has_input: impl Fn(usize) -> bool) -> Self {
        let source = shared(text);
        let builders = wanted.reads.iter().map(|read| {
            let to = read.to.as_ref().unwrap_or(&DataType::String);
            has_input(read.input).then(|| Builder::new(to, &read.spelling, source.clone(), rows))
        });
        Self {
            wanted,
            builders: builders.collect(),
            fractions: vec![Vec::new(); wanted.reads.len()],
            rows: 0,
        }
    }

    /// Adds one of the [`tiles`]. `gather` fills in the cells of one input.
    pub fn extend<'c>(&mut self, rows: usize, gather: impl Fn(usize, &mut [Cell<'c>])) {
        let cells = &mut [Cell::NULL; TILE][..rows];
        for ((builder, read), fractions) in
            self.builders.iter_mut().zip(&self.wanted.reads).zip(&mut self.fractions)
        {
            if let Some(builder) = builder {
                gather(read.input, cells);
                builder.extend(cells);
                if read.to.is_none() {
                    let numbered = cells.iter().zip(self.rows..);
                    fractions.extend(numbered.filter(|(cell, _)| is_fraction(cell)).map(|(_, row)| row));
                }
            }
        }
        self.rows += rows as u32;
    }

    /// `shapes` are by input, and may be left out. `show` gives the value of a row and input.
    pub fn finish(
        self,
        shapes: &[Option<DataType>],
        mut show: impl FnMut(usize, usize) -> Option<String>,
    ) -> Result<Vec<Option<Values>>> {
        let mut all = Vec::with_capacity(self.builders.len());
        for ((builder, read), fractions) in
            self.builders.into_iter().zip(&self.wanted.reads).zip(self.fractions)
        {
            all.push(builder.map(Builder::finish).transpose()?.map(|converted| Values {
                misfit_values:
                    converted.misfits.iter().map(|(row, _)| show(*row as usize, read.input)).collect(),
                data_type: read.to.clone().unwrap_or(DataType::String),
                shape: shapes.get(read.input).filter(|_| read.to.is_none()).cloned().flatten(),
                fractions,
                converted,
            }));
        }
        Ok(all)
    }
}

fn is_fraction(cell: &Cell) -> bool {
    matches!(cell.kind, Kind::Number | Kind::Serial(_)) && cell.text.contains('.')
}

pub(super) fn tiles(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(TILE).map(move |start| start..rows.min(start + TILE))
}

/// The text as a buffer for string views to point into.
fn shared(text: &Arc<Text>) -> Buffer {
    struct Owner(Arc<Text>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.as_str().as_bytes()
        }
    }
    Bytes::from_owner(Owner(text.clone())).into()
}
