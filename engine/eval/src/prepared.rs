//! The kernel type, and arguments that are compiled once instead of for each row.

use arrow::array::ArrayRef;
use foldhash::HashMap;
use ingestia_common::error::Result;

use crate::call::{Call, RowResult};
use crate::column::Column;

pub(super) type Kernel = Box<dyn Fn(&mut Call<'_>) -> Result<ArrayRef> + Send + Sync>;

/// For each argument, its value if it is the same in every row.
pub(super) type Constants<'a> = &'a [Option<&'a Column>];

type Compile<T> = Box<dyn Fn(&str) -> RowResult<T> + Send + Sync>;

/// A pattern, zone or path compiled from an argument: once if the argument is constant, otherwise cached per batch.
pub(super) struct PreparedArgument<T> {
    constant: Option<RowResult<T>>,
    compile: Compile<T>,
}

impl<T> PreparedArgument<T> {
    pub fn new(
        constants: Constants<'_>,
        index: usize,
        compile: impl Fn(&str) -> RowResult<T> + Send + Sync + 'static,
    ) -> Self {
        let text = constants.get(index).and_then(|constant| (*constant)?.text());
        Self { constant: text.map(&compile), compile: Box::new(compile) }
    }

    pub fn constant(&self) -> Option<&T> {
        self.constant.as_ref()?.as_ref().ok()
    }

    pub fn cache<'a>(&self) -> Cache<'_, 'a, T> {
        Cache { prepared: self, seen: HashMap::default() }
    }
}

/// The compiled values of a [`PreparedArgument`] for one batch, keyed by their text.
pub(super) struct Cache<'p, 'a, T> {
    prepared: &'p PreparedArgument<T>,
    seen: HashMap<&'a str, RowResult<T>>,
}

impl<'a, T> Cache<'_, 'a, T> {
    pub fn get(&mut self, text: &'a str) -> RowResult<&T> {
        const KEPT: usize = 256;
        if self.seen.len() > KEPT {
            self.seen.clear();
        }
        let compiled = match &self.prepared.constant {
            Some(constant) => constant,
            None => self.seen.entry(text).or_insert_with(|| (self.prepared.compile)(text)),
        };
        compiled.as_ref().map_err(|stop| *stop)
    }
}
