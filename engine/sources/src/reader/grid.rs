//! Casts the cells of a text format, in tiles of a few rows so that they stay in the CPU cache.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;
use bytes::Bytes;
use ingestia_common::cast::Builder;
use ingestia_common::error::Result;
use ingestia_core::text::{Cell, Kind, Text};
use ingestia_core::types::DataType;

use super::Values;
use super::projection::Projection;

const TILE: usize = 128;

/// The column builders for one part: one for each read whose column the file has.
pub struct Columns<'a> {
    projection: &'a Projection,
    builders: Vec<Option<Builder<'a>>>,
    /// For each read, the kinds of its cells, as in [`Values`].
    kinds: Vec<Vec<Kind>>,
    has_kinds: bool,
}

impl<'a> Columns<'a> {
    /// `has_kinds` means that the format records whether each cell is text, a number or something else.
    pub fn new(
        projection: &'a Projection,
        text: &Arc<Text>,
        rows: usize,
        has_kinds: bool,
        has_input: impl Fn(usize) -> bool,
    ) -> Self {
        let source = shared(text);
        let builders = projection.reads.iter().map(|read| {
            let to = read.to.as_ref().unwrap_or(&DataType::String);
            has_input(read.input).then(|| Builder::new(to, &read.parse_options, source.clone(), rows))
        });
        Self {
            projection,
            builders: builders.collect(),
            kinds: vec![Vec::new(); projection.reads.len()],
            has_kinds,
        }
    }

    /// Adds one of the [`tiles`]. `gather` fills in the cells of one input.
    pub fn extend<'c>(&mut self, rows: usize, gather: impl Fn(usize, &mut [Cell<'c>])) {
        let cells = &mut [Cell::NULL; TILE][..rows];
        for ((builder, read), kinds) in
            self.builders.iter_mut().zip(&self.projection.reads).zip(&mut self.kinds)
        {
            if let Some(builder) = builder {
                gather(read.input, cells);
                builder.extend(cells);
                if self.has_kinds && read.to.is_none() {
                    kinds.extend(cells.iter().map(|cell| cell.kind));
                }
            }
        }
    }

    /// `show` returns the source text for a row and an input, for reporting cast errors.
    pub fn finish(self, mut show: impl FnMut(usize, usize) -> Option<String>) -> Result<Vec<Option<Values>>> {
        let mut all = Vec::with_capacity(self.builders.len());
        for ((builder, read), kinds) in self.builders.into_iter().zip(&self.projection.reads).zip(self.kinds)
        {
            all.push(builder.map(Builder::finish).transpose()?.map(|converted| Values {
                invalid_values:
                    converted.errors.iter().map(|(row, _)| show(*row as usize, read.input)).collect(),
                data_type: read.to.clone().unwrap_or(DataType::String),
                kinds,
                converted,
            }));
        }
        Ok(all)
    }
}

pub fn tiles(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(TILE).map(move |start| start..rows.min(start + TILE))
}

/// Wraps the text in a buffer that string views can point into, without copying.
fn shared(text: &Arc<Text>) -> Buffer {
    struct Owner(Arc<Text>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.as_str().as_bytes()
        }
    }
    Bytes::from_owner(Owner(text.clone())).into()
}
