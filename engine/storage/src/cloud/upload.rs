//! Uploads a file to a cloud store in parts of equal size, whatever the size of each write.
//!
//! Bytes that do not fill a part yet wait in a temporary file, because a thousand files may be open at once.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use ingestia_common::error::Result;
use ingestia_common::spill::{Extent, SpillFile};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::Semaphore;

use super::Bucket;

/// S3 requires at least 5 MiB in every part but the last, and some compatible stores require parts of equal size.
const PART_BYTES: usize = 8 << 20;

/// The limit on the bytes in flight to one bucket. More would time out on a slow connection.
const MAX_BYTES_IN_FLIGHT: usize = 4 * PART_BYTES;

/// What the uploads to one bucket share.
pub(super) struct Shared {
    spill_file: SpillFile,
    in_flight_bytes: Semaphore,
}

impl Default for Shared {
    fn default() -> Self {
        Self { spill_file: SpillFile::default(), in_flight_bytes: Semaphore::new(MAX_BYTES_IN_FLIGHT) }
    }
}

/// The upload of one file. Dropping it before `finish` aborts the upload.
pub struct Upload {
    bucket: Bucket,
    store: Arc<dyn ObjectStore>,
    path: Path,
    waiting: Vec<(Extent, usize)>,
    /// The multipart upload, which starts with the first full part. A smaller file takes a single put.
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn new(bucket: &Bucket, store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { bucket: bucket.clone(), store, path, waiting: Vec::new(), parts: None }
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let bucket = self.bucket.clone();
        let missing = PART_BYTES - self.waiting_bytes();
        if bytes.len() >= missing {
            let mut payloads = vec![self.take_waiting(bytes.split_to(missing))?];
            while bytes.len() >= PART_BYTES {
                payloads.push(bytes.split_to(PART_BYTES).into());
            }
            let parts = match &mut self.parts {
                Some(parts) => parts,
                none => none.insert(self.store.put_multipart(&self.path).await?),
            };
            let in_flight_bytes = &bucket.0.uploads.in_flight_bytes;
            let sends = payloads.into_iter().map(|payload| parts.put_part(payload)).map(|part| async move {
                let _permit = in_flight_bytes.acquire_many(PART_BYTES as u32).await;
                part.await
            });
            try_join_all(sends.collect::<Vec<_>>()).await?;
        }
        if !bytes.is_empty() {
            self.waiting.push((bucket.0.uploads.spill_file.put(&bytes)?, bytes.len()));
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        let bucket = self.bucket.clone();
        let _permit = bucket.0.uploads.in_flight_bytes.acquire_many(self.waiting_bytes() as u32).await;
        let rest = self.take_waiting(Bytes::new())?;
        let Some(parts) = &mut self.parts else {
            return Ok(self.store.put(&self.path, rest).await.map(drop)?);
        };
        if rest.content_length() > 0 {
            parts.put_part(rest).await?;
        }
        parts.complete().await?;
        self.parts = None;
        Ok(())
    }

    fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|(_, len)| len).sum()
    }

    fn take_waiting(&mut self, then: Bytes) -> Result<PutPayload> {
        let read = |(extent, len): (Extent, usize)| {
            let mut bytes = Vec::new();
            extent.read(0..len, &mut bytes).map(|()| bytes.into())
        };
        self.waiting.drain(..).map(read).chain([Ok(then)]).collect()
    }
}

/// Aborts an unfinished upload. Its parts appear in no listing, so vacuum would never remove them.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            _ = ingestia_common::io_runtime::block_on(async move { Ok(parts.abort().await?) });
        }
    }
}
