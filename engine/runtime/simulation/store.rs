//! An in-memory object store that passes every call through a [`FaultInjector`].

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

use super::fault_injector::{CallKind, FaultInjector};

/// One writer's view of the shared in-memory store.
#[derive(Clone)]
pub(super) struct FaultyStore {
    pub disk: Arc<InMemory>,
    pub injector: Arc<FaultInjector>,
}

impl std::fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("FaultyStore")
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.injector.intercept(CallKind::Write, path, self.disk.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.put(path, PutPayload::new()).await?;
        Ok(Box::new(Upload { store: self.clone(), path: path.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.injector.intercept(CallKind::Get, path, self.disk.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let Self { disk, injector } = store.clone();
            async move { injector.intercept(CallKind::Delete, &path, disk.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let Self { disk, injector } = self.clone();
        let prefix = prefix.cloned().unwrap_or_default();
        let listing = async move {
            injector
                .intercept(CallKind::List, &prefix, async {
                    disk.list(Some(&prefix)).try_collect::<Vec<_>>().await
                })
                .await
        };
        listing.map_ok(|objects| stream::iter(objects).map(Ok)).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let path = prefix.cloned().unwrap_or_default();
        self.injector.intercept(CallKind::List, &path, self.disk.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.injector.intercept(CallKind::Write, to, self.disk.copy_opts(from, to, options)).await
    }
}

/// A multipart upload that behaves as on a local disk: the file exists from the start, and a part fails if the file has
/// been deleted.
#[derive(Debug)]
struct Upload {
    store: FaultyStore,
    path: Path,
    parts: Vec<Bytes>,
}

impl Upload {
    fn write(&self) -> impl Future<Output = Result<PutResult>> + use<> {
        let FaultyStore { disk, injector } = self.store.clone();
        let path = self.path.clone();
        let content = PutPayload::from_iter(self.parts.clone());
        async move {
            injector
                .intercept(CallKind::Write, &path, disk.head(&path).and_then(|_| disk.put(&path, content)))
                .await
        }
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.extend(data);
        self.write().map_ok(drop).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.write().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.store.delete(&self.path).await
    }
}
