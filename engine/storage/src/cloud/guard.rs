//! A cloud store whose errors hold no secret, and which fails at once for a while after it was unreachable.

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

use super::faults::{ErrorRedactor, wrap};
use super::listing;

pub(super) struct GuardedStore {
    store: Box<dyn ObjectStore>,
    watch: Watch,
}

#[derive(Debug, Clone)]
struct Watch(Arc<(ErrorRedactor, LastFault)>);

/// With the time until which it stands for any other call's.
type LastFault = Mutex<Option<(Error, Instant)>>;

impl Watch {
    async fn call<T>(&self, verb: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (start, (redactor, last)) = (Instant::now(), &*self.0);
        if let Some((fault, _)) = last.lock().as_ref().filter(|(_, until)| start < *until) {
            return Err(wrap(fault.clone()));
        }
        call.await.map_err(|error| {
            redactor.retell(verb, error).unwrap_or_else(|fault| {
                // Else every staged file and every later table would wait out its own retries.
                let pause = start.elapsed() * u32::from(fault.has_code(Code::StorageUnreachable));
                *last.lock() = Some((fault.clone(), Instant::now() + pause));
                wrap(fault)
            })
        })
    }

    fn each<T: Send + 'static>(
        &self,
        verb: &'static str,
        mut items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let watch = self.clone();
        let items = async_stream::try_stream! {
            while let Some(item) = watch.call(verb, items.next().map(Option::transpose)).await? {
                yield item;
            }
        };
        items.boxed()
    }
}

impl GuardedStore {
    pub fn new(store: Box<dyn ObjectStore>, redactor: ErrorRedactor) -> Self {
        Self { store, watch: Watch(Arc::new((redactor, Mutex::default()))) }
    }

    fn listed(
        &self,
        objects: BoxStream<'static, Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        listing::in_order(self.watch.each("list", objects).map_ok(unmarked).boxed())
    }

    pub fn last_fault(&self) -> Option<Error> {
        self.watch.0.1.lock().as_ref().map(|(fault, _)| fault.clone())
    }
}

fn unmarked(object: ObjectMeta) -> ObjectMeta {
    ObjectMeta { location: listing::unmarked(object.location), ..object }
}

impl fmt::Display for GuardedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a cloud store")
    }
}

impl fmt::Debug for GuardedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.watch.0.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for GuardedStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.watch.call("write", self.store.put_opts(location, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.watch.call("write", self.store.put_multipart_opts(location, options)).await?;
        Ok(Box::new(Parts(upload, self.watch.clone())))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let mut got = self.watch.call("read", self.store.get_opts(location, options)).await?;
        if let GetResultPayload::Stream(bytes) = got.payload {
            got.payload = GetResultPayload::Stream(self.watch.each("read", bytes));
        }
        Ok(got)
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.watch.each("delete", self.store.delete_stream(locations))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(self.store.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        // Some of Azure's endpoints ignore the offset, and an old log entry would then pass for a new one.
        let (listed, offset) = (self.store.list_with_offset(prefix, offset), offset.clone());
        self.listed(listed.try_filter(move |found| ready(found.location > offset)).boxed())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listed = self.watch.call("list", self.store.list_with_delimiter(prefix)).await?;
        Ok(ListResult {
            common_prefixes: listed.common_prefixes.into_iter().map(listing::unmarked).collect(),
            objects: listed.objects.into_iter().map(unmarked).collect(),
        })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.watch.call("write", self.store.copy_opts(from, to, options)).await
    }
}

#[derive(Debug)]
struct Parts(Box<dyn MultipartUpload>, Watch);

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (part, watch) = (self.0.put_part(data), self.1.clone());
        async move { watch.call("write", part).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.1.call("write", self.0.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.1.call("delete", self.0.abort()).await
    }
}
