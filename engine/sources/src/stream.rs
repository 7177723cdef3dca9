//! Reads a caller's stream of Arrow batches as one file.

use std::sync::Arc;

use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use parking_lot::Mutex;

use crate::bytes::hex;
use crate::reader::{Batches, OpenFile, ReadOptions, open_batches};
use crate::split::{BatchSource, Content, SourceFile};

struct ArrowStream(Mutex<Option<Batches>>);

/// Wraps a stream as a source file. Its content hash is random, so it never counts as a duplicate.
pub fn stream_file(identity: String, batches: Batches) -> SourceFile {
    SourceFile::of_batches(identity, ArrowStream(Mutex::new(Some(batches))))
}

impl BatchSource for ArrowStream {
    fn open(self: Arc<Self>, read_options: &ReadOptions, _: &Stop) -> Result<(OpenFile, Content)> {
        let batches = self.0.lock().take().ok_or_else(|| Error::internal("a stream was read twice"))?;
        let hash = hex(uuid::Uuid::new_v4().as_u128());
        Ok((open_batches(batches, read_options)?, Content::Batches { hash, bytes_read: Arc::default() }))
    }

    fn is_stream(&self) -> bool {
        true
    }
}
