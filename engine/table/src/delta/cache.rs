//! Remembers what one attempt at a load has read from a table's folder, so that it asks the store for nothing twice.
//!
//! Log entries and run records are kept, since a commit never changes one. A listing is used only once, because the
//! commit protocol relies on fresh ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

const LOG: &str = "_delta_log";
const CHECKPOINT_HINT: &str = "_delta_log/_last_checkpoint";
const KEPT_FOLDERS: [&str; 2] = ["_delta_log/0", "_ingestia/runs/"];
const MAX_OBJECT_BYTES: u64 = 1 << 20;

/// A store lists this many objects in one response.
const PAGE_OBJECTS: usize = 1000;

/// A table's object store, with a memory.
#[derive(Debug)]
pub(super) struct CachingStore {
    inner: Arc<dyn ObjectStore>,
    objects: Arc<Mutex<HashMap<Path, (ObjectMeta, Bytes)>>>,
    /// The whole log's listing, while the table is being opened.
    listing: Mutex<Option<Vec<ObjectMeta>>>,
    /// Whether the folder had no table when it was last listed.
    pub is_empty: AtomicBool,
}

impl CachingStore {
    pub fn new(inner: Arc<dyn ObjectStore>) -> Self {
        Self { inner, objects: Arc::default(), listing: Mutex::default(), is_empty: AtomicBool::new(false) }
    }

    /// Lists the log. If that takes one request, `open` is served from the listing, and needs no checkpoint hint. Returns
    /// None if there is no log.
    pub async fn with_listing<T>(&self, open: impl Future<Output = T>) -> Result<Option<T>> {
        let listing: Vec<_> = self.inner.list(Some(&LOG.into())).take(PAGE_OBJECTS).try_collect().await?;
        if listing.is_empty() {
            return Ok(None);
        }
        *self.listing.lock() = Some(listing).filter(|listing| listing.len() < PAGE_OBJECTS);
        let opened = open.await;
        *self.listing.lock() = None;
        Ok(Some(opened))
    }

    fn listed(&self, prefix: Option<&Path>, offset: &Path) -> Option<BoxStream<'static, Result<ObjectMeta>>> {
        let mut listing =
            self.listing.lock().clone().filter(|_| prefix.is_some_and(|prefix| prefix.as_ref() == LOG))?;
        listing.retain(|object| object.location > *offset);
        Some(stream::iter(listing).map(Ok).boxed())
    }
}

impl std::fmt::Display for CachingStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for CachingStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        if location.as_ref() == CHECKPOINT_HINT && self.listing.lock().is_some() {
            return Err(Error::NotFound { path: location.to_string(), source: "the log is listed".into() });
        }
        let is_kept = location.extension() == Some("json")
            && KEPT_FOLDERS.iter().any(|start| location.as_ref().starts_with(start));
        if !is_kept || options.head || options.range.is_some() {
            return self.inner.get_opts(location, options).await;
        }
        let known = self.objects.lock().get(location).cloned();
        let (meta, bytes) = match known {
            Some(known) => known,
            None => {
                let found = self.inner.get_opts(location, options).await?;
                if found.meta.size > MAX_OBJECT_BYTES {
                    return Ok(found);
                }
                let object = (found.meta.clone(), found.bytes().await?);
                self.objects.lock().insert(location.clone(), object.clone());
                object
            }
        };
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, range: 0..meta.size, meta, attributes: Default::default() })
    }

    async fn get_ranges(&self, location: &Path, ranges: &[std::ops::Range<u64>]) -> Result<Vec<Bytes>> {
        self.inner.get_ranges(location, ranges).await
    }

    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.objects.lock().remove(location);
        self.is_empty.store(false, std::sync::atomic::Ordering::Relaxed);
        self.inner.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let objects = self.objects.clone();
        self.inner
            .delete_stream(locations.inspect_ok(move |location| _ = objects.lock().remove(location)).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(prefix, &Path::default()).unwrap_or_else(|| self.inner.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(prefix, offset).unwrap_or_else(|| self.inner.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
