//! Sends a file to a cloud store in parts of one size, whatever the pieces that it is written in.
//!
//! Less than a part waits in a temporary file, since a thousand files may be open at once.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use ingestia_common::error::Result;
use ingestia_common::spill::{Extent, SpillFile};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::Semaphore;

use super::Bucket;

/// S3 takes no part under 5 MiB but the last, and some look-alikes only parts of equal size.
const PART_BYTES: usize = 8 << 20;

/// What may be on its way at once. More would time out on a slow line.
const BYTES_UNDER_WAY: usize = 4 * PART_BYTES;

/// What the uploads to one bucket share.
pub(super) struct Shared {
    scratch: SpillFile,
    line: Semaphore,
}

impl Default for Shared {
    fn default() -> Self {
        Self { scratch: SpillFile::default(), line: Semaphore::new(BYTES_UNDER_WAY) }
    }
}

pub struct Upload {
    bucket: Bucket,
    store: Arc<dyn ObjectStore>,
    path: Path,
    waiting: Vec<(Extent, usize)>,
    /// Begun with the first whole part. A smaller file takes one request.
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn new(bucket: &Bucket, store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { bucket: bucket.clone(), store, path, waiting: Vec::new(), parts: None }
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let (bucket, missing) = (self.bucket.clone(), PART_BYTES - self.waiting_bytes());
        if bytes.len() >= missing {
            let mut payloads = vec![self.take_waiting(bytes.split_to(missing))?];
            while bytes.len() >= PART_BYTES {
                payloads.push(bytes.split_to(PART_BYTES).into());
            }
            let parts = match &mut self.parts {
                Some(parts) => parts,
                none => none.insert(self.store.put_multipart(&self.path).await?),
            };
            let line = &bucket.0.uploads.line;
            let sends = payloads.into_iter().map(|payload| parts.put_part(payload)).map(|part| async move {
                let _room = line.acquire_many(PART_BYTES as u32).await;
                part.await
            });
            try_join_all(sends.collect::<Vec<_>>()).await?;
        }
        if !bytes.is_empty() {
            self.waiting.push((bucket.0.uploads.scratch.put(&bytes)?, bytes.len()));
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        let bucket = self.bucket.clone();
        let _room = bucket.0.uploads.line.acquire_many(self.waiting_bytes() as u32).await;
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

/// No listing shows the parts of an unfinished upload, so no vacuum would remove them.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            _ = ingestia_common::io_runtime::block_on(async move { Ok(parts.abort().await?) });
        }
    }
}
