//! Wraps a cloud store to redact its errors, and to fail fast for a while after the store was unreachable.

use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ingestia_common::error::Error;
use ingestia_core::diagnostic::Code;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;

use super::errors::{ErrorRedactor, wrap};
use super::listing;

pub(super) struct GuardedStore {
    store: Box<dyn ObjectStore>,
    breaker: CircuitBreaker,
}

#[derive(Debug, Clone)]
struct CircuitBreaker(Arc<(ErrorRedactor, LastError)>);

/// The last error, and the time until which other calls fail with it at once.
type LastError = Mutex<Option<(Error, Instant)>>;

impl CircuitBreaker {
    async fn call<T>(&self, verb: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let (redactor, last) = &*self.0;
        if let Some((failure, _)) = last.lock().as_ref().filter(|(_, until)| start < *until) {
            return Err(wrap(failure.clone()));
        }
        call.await.map_err(|error| {
            redactor.redact_error(verb, error).unwrap_or_else(|failure| {
                // Otherwise every staged file and every later table would wait for its own retries.
                let pause = start.elapsed() * u32::from(failure.has_code(Code::StorageUnreachable));
                *last.lock() = Some((failure.clone(), Instant::now() + pause));
                wrap(failure)
            })
        })
    }

    fn each<T: Send + 'static>(
        &self,
        verb: &'static str,
        mut items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let breaker = self.clone();
        let items = async_stream::try_stream! {
            while let Some(item) = breaker.call(verb, items.next().map(Option::transpose)).await? {
                yield item;
            }
        };
        items.boxed()
    }
}

impl GuardedStore {
    pub fn new(store: Box<dyn ObjectStore>, redactor: ErrorRedactor) -> Self {
        Self { store, breaker: CircuitBreaker(Arc::new((redactor, Mutex::default()))) }
    }

    fn listed(
        &self,
        objects: BoxStream<'static, Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        listing::in_order(self.breaker.each("list", objects).map_ok(unescape).boxed())
    }

    pub fn last_error(&self) -> Option<Error> {
        self.breaker.0.1.lock().as_ref().map(|(failure, _)| failure.clone())
    }
}

fn unescape(object: ObjectMeta) -> ObjectMeta {
    ObjectMeta { location: listing::unescape(object.location), ..object }
}

impl fmt::Display for GuardedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a cloud store")
    }
}

impl fmt::Debug for GuardedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.breaker.0.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for GuardedStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.breaker.call("write", self.store.put_opts(location, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.breaker.call("write", self.store.put_multipart_opts(location, options)).await?;
        Ok(Box::new(GuardedUpload(upload, self.breaker.clone())))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let mut got = self.breaker.call("read", self.store.get_opts(location, options)).await?;
        if let GetResultPayload::Stream(bytes) = got.payload {
            got.payload = GetResultPayload::Stream(self.breaker.each("read", bytes));
        }
        Ok(got)
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.breaker.each("delete", self.store.delete_stream(locations))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(self.store.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        // Some Azure endpoints ignore the offset, and an old log entry would then be mistaken for a new one.
        let listed = self.store.list_with_offset(prefix, offset);
        let offset = offset.clone();
        self.listed(listed.try_filter(move |found| ready(found.location > offset)).boxed())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listed = self.breaker.call("list", self.store.list_with_delimiter(prefix)).await?;
        Ok(ListResult {
            common_prefixes: listed.common_prefixes.into_iter().map(listing::unescape).collect(),
            objects: listed.objects.into_iter().map(unescape).collect(),
        })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.breaker.call("write", self.store.copy_opts(from, to, options)).await
    }
}

#[derive(Debug)]
struct GuardedUpload(Box<dyn MultipartUpload>, CircuitBreaker);

#[async_trait]
impl MultipartUpload for GuardedUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let part = self.0.put_part(data);
        let breaker = self.1.clone();
        async move { breaker.call("write", part).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.1.call("write", self.0.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.1.call("delete", self.0.abort()).await
    }
}
