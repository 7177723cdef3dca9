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

/// A remote file at the version that was listed. Reading it fails if it has changed since.
#[derive(Clone)]
pub struct RemoteFile {
    /// Zero if a web server does not report the size.
    pub size: u64,
    /// Identifies the version of the file, usually by its ETag or modification time.
    pub stamp: String,
    pub source: RemoteSource,
}

/// The bucket or web server from which a remote file is read.
#[derive(Clone)]
pub enum RemoteSource {
    Object(Bucket, Arc<ObjectMeta>),
    Web(Arc<PinnedWebFile>),
}

impl RemoteFile {
    pub fn object(bucket: &Bucket, meta: ObjectMeta) -> Self {
        // A listing and a HEAD response quote the ETag differently.
        let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"').to_owned());
        let stamp = tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string());
        Self { size: meta.size, stamp, source: RemoteSource::Object(bucket.clone(), Arc::new(meta)) }
    }

    /// Starts a download at the byte offset `from`. Only an object in a bucket supports an offset other than zero.
    pub fn download(&self, from: u64, stop: &Stop) -> Result<Download> {
        let mut pieces = self.pieces(from);
        let pieces = Prefetcher::start(stop, move |sender| {
            while let Some(piece) = io_runtime::runtime()?.block_on(pieces.try_next())? {
                sender.send(piece)?;
            }
            Ok(())
        })?;
        Ok(Download { pieces, piece: Bytes::new() })
    }

    fn pieces(&self, from: u64) -> BoxStream<'static, Result<Bytes>> {
        let source = self.source.clone();
        let size = self.size;
        if let RemoteSource::Web(file) = &source
            && !file.takes_ranges()
        {
            return file.clone().stream_all();
        }
        let ranges =
            (from..size).step_by(RANGE_BYTES as usize).map(move |start| start..size.min(start + RANGE_BYTES));
        // The requests are spawned as tasks, so that they progress while the reader is busy and do not time out.
        let fetch = move |range| {
            let task = tokio::spawn(source.clone().range(range));
            async { task.await.map_err(Error::internal)? }
        };
        stream::iter(ranges).map(fetch).buffered(RANGES_AT_ONCE).boxed()
    }
}

impl RemoteSource {
    async fn range(self, range: Range<u64>) -> Result<Bytes> {
        let expected = range.end - range.start;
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
        if bytes.len() as u64 == expected { Ok(bytes) } else { Err(changed()) }
    }
}

pub fn changed() -> Error {
    let failure = Diagnostic::error(Code::FileChanged, "the file was changed or deleted while it was read");
    Error::environment(failure.with_help("run again once its writer has finished"))
}

/// A blocking reader of a remote file, which prefetches in the background.
pub struct Download {
    pieces: Prefetcher<Bytes>,
    piece: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.pieces.recv().map_err(io::Error::other)? else { return Ok(0) };
            self.piece = piece;
        }
        let count = buffer.len().min(self.piece.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
