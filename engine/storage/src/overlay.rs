//! A scratch layer over a store: reads see both, and writes never reach the lower one.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::cloud::{by_name, in_order};

#[derive(Debug)]
pub struct Overlay {
    lower: Arc<dyn ObjectStore>,
    upper: LocalFileSystem,
    /// The paths that were deleted or written, at which the lower store no longer shows.
    hidden: Arc<Mutex<HashSet<Path>>>,
    /// Removes the layer when the dry run ends.
    _scratch: TempDir,
}

impl Overlay {
    pub fn over(lower: Arc<dyn ObjectStore>) -> ingestia_common::error::Result<Self> {
        let mut folder = tempfile::Builder::new();
        // The layer holds rows, which are none of other users' business.
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let scratch =
            folder.prefix("ingestia-dry-run-").tempdir().map_err(ingestia_common::error::Error::scratch)?;
        let upper = LocalFileSystem::new_with_prefix(scratch.path())?;
        Ok(Self { lower, upper, hidden: Arc::default(), _scratch: scratch })
    }
}

impl std::fmt::Display for Overlay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a dry run over {}", self.lower)
    }
}

#[async_trait]
impl ObjectStore for Overlay {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.hidden.lock().insert(location.clone());
        self.upper.put_opts(location, payload, options).await.map_err(in_scratch)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload(self.upper.put_multipart_opts(location, options).await.map_err(in_scratch)?)))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        match self.upper.get_opts(location, options.clone()).await {
            Err(Error::NotFound { .. }) if !self.hidden.lock().contains(location) => {
                self.lower.get_opts(location, options).await
            }
            other => other,
        }
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let (upper, hidden) = (self.upper.clone(), self.hidden.clone());
        let delete = move |location: Path| {
            hidden.lock().insert(location.clone());
            let upper = upper.clone();
            async move {
                match upper.delete(&location).await {
                    Ok(()) | Err(Error::NotFound { .. }) => Ok(location),
                    Err(error) => Err(error),
                }
            }
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let hidden = self.hidden.clone();
        let shows = move |object: &ObjectMeta| std::future::ready(!hidden.lock().contains(&object.location));
        in_order(self.lower.list(prefix).try_filter(shows).chain(self.upper.list(prefix)).boxed())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut both = self.lower.list_with_delimiter(prefix).await?;
        both.objects.retain(|object| !self.hidden.lock().contains(&object.location));
        let upper = self.upper.list_with_delimiter(prefix).await?;
        both.common_prefixes.extend(upper.common_prefixes);
        both.common_prefixes.sort();
        both.common_prefixes.dedup();
        both.objects.extend(upper.objects);
        Ok(ListResult { objects: by_name(both.objects), ..both })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.upper.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct Upload(Box<dyn MultipartUpload>);

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.0.put_part(data).map_err(in_scratch).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await.map_err(in_scratch)
    }

    async fn abort(&mut self) -> Result<()> {
        self.0.abort().await
    }
}

/// A failed write is the temporary folder's fault, not the lake's.
fn in_scratch(error: Error) -> Error {
    match error {
        Error::Generic { store, source } => {
            Error::Generic { store, source: ingestia_common::error::Error::scratch(source).into() }
        }
        other => other,
    }
}
