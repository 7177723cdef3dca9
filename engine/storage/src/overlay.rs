//! A temporary overlay on an object store, for dry runs.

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

/// An object store that reads from both layers, and writes only to a temporary folder.
#[derive(Debug)]
pub struct Overlay {
    lower: Arc<dyn ObjectStore>,
    upper: LocalFileSystem,
    /// The paths that were deleted or written, at which the lower store is hidden.
    hidden: Arc<Mutex<HashSet<Path>>>,
    /// Removes the layer when the dry run ends.
    _temp_dir: TempDir,
}

impl Overlay {
    pub fn over(lower: Arc<dyn ObjectStore>) -> ingestia_common::error::Result<Self> {
        let mut folder = tempfile::Builder::new();
        // The layer contains rows, which other users must not be able to read.
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temp_dir =
            folder.prefix("ingestia-dry-run-").tempdir().map_err(ingestia_common::error::Error::scratch)?;
        let upper = LocalFileSystem::new_with_prefix(temp_dir.path())?;
        Ok(Self { lower, upper, hidden: Arc::default(), _temp_dir: temp_dir })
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
        self.upper.put_opts(location, payload, options).await.map_err(in_temp_dir)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload(self.upper.put_multipart_opts(location, options).await.map_err(in_temp_dir)?)))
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
        let upper = self.upper.clone();
        let hidden = self.hidden.clone();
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
        self.0.put_part(data).map_err(in_temp_dir).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await.map_err(in_temp_dir)
    }

    async fn abort(&mut self) -> Result<()> {
        self.0.abort().await
    }
}

/// Reports a failed write as an error of the temporary folder, not of the lake.
fn in_temp_dir(error: Error) -> Error {
    match error {
        Error::Generic { store, source } => {
            Error::Generic { store, source: ingestia_common::error::Error::scratch(source).into() }
        }
        other => other,
    }
}
