//! Reads one version of a remote file from start to end, several ranges at a time.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::{self, Prefetcher};
use ingestia_core::diagnostic::{Code, Diagnostic};
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use super::Bucket;
use super::web::PinnedWebFile;

const RANGE_BYTES: u64 = 4 << 20;
const RANGES_AT_ONCE: usize = 6;

/// A file as it was listed. Reading it fails if it has changed since.
#[derive(Clone)]
pub struct Remote {
    /// Zero if a web server does not tell.
    pub size: u64,
    pub stamp: String,
    pub home: Home,
}

#[derive(Clone)]
pub enum Home {
    Object(Bucket, Arc<ObjectMeta>),
    Web(Arc<PinnedWebFile>),
}

impl Remote {
    pub fn object(bucket: &Bucket, meta: ObjectMeta) -> Self {
        // A listing and a HEAD differ in their quotes.
        let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"').to_owned());
        let stamp = tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string());
        Self { size: meta.size, stamp, home: Home::Object(bucket.clone(), Arc::new(meta)) }
    }

    /// Only an object can be read from its middle.
    pub fn download(&self, from: u64, stop: &Stop) -> Result<Download> {
        let mut pieces = self.pieces(from);
        let pieces = Prefetcher::start(stop, move |outlet| {
            while let Some(piece) = io_runtime::runtime()?.block_on(pieces.try_next())? {
                outlet.send(piece)?;
            }
            Ok(())
        })?;
        Ok(Download { pieces, piece: Bytes::new() })
    }

    fn pieces(&self, from: u64) -> BoxStream<'static, Result<Bytes>> {
        let (home, size) = (self.home.clone(), self.size);
        if let Home::Web(file) = &home
            && !file.takes_ranges()
        {
            return file.clone().whole();
        }
        let ranges =
            (from..size).step_by(RANGE_BYTES as usize).map(move |start| start..size.min(start + RANGE_BYTES));
        // As tasks, they go on while the reader is busy, and so do not time out.
        let fetch = move |range| {
            let task = tokio::spawn(home.clone().range(range));
            async { task.await.map_err(Error::internal)? }
        };
        stream::iter(ranges).map(fetch).buffered(RANGES_AT_ONCE).boxed()
    }
}

impl Home {
    async fn range(self, range: Range<u64>) -> Result<Bytes> {
        let wanted = range.end - range.start;
        let bytes = match self {
            Self::Web(file) => file.range(range).await?,
            Self::Object(bucket, meta) => {
                let options = GetOptions {
                    range: Some(range.into()),
                    if_match: meta.e_tag.as_ref().map(|tag| format!("\"{}\"", tag.trim_matches('"'))),
                    if_unmodified_since: Some(meta.last_modified).filter(|_| meta.e_tag.is_none()),
                    ..GetOptions::default()
                };
                match bucket.store()?.get_opts(&meta.location, options).await {
                    Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => {
                        return Err(changed());
                    }
                    got => got?.bytes().await?,
                }
            }
        };
        if bytes.len() as u64 == wanted { Ok(bytes) } else { Err(changed()) }
    }
}

pub fn changed() -> Error {
    let fault = Diagnostic::error(Code::FileChanged, "the file was changed or deleted while it was read");
    Error::environment(fault.with_help("run again once its writer has finished"))
}

pub struct Download {
    pieces: Prefetcher<Bytes>,
    piece: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.pieces.next().map_err(io::Error::other)? else { return Ok(0) };
            self.piece = piece;
        }
        let count = buffer.len().min(self.piece.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
