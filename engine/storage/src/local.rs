//! A local object store that syncs every write to disk before it reports success.
//!
//! `object_store` never syncs, so after a power failure a log entry could refer to data that was lost.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use uuid::Uuid;

use crate::cloud::in_order;

/// A `LocalFileSystem` with durable writes and sorted listings.
#[derive(Debug, Default)]
pub struct SyncedFileSystem(Arc<LocalFileSystem>);

impl std::fmt::Display for SyncedFileSystem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("local disk")
    }
}

#[async_trait]
impl ObjectStore for SyncedFileSystem {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.0.put_opts(location, payload, options).await,
        };
        on_disk(self.0.path_to_filesystem(location)?, move |path| publish(path, &payload, replace)).await?;
        Ok(DONE)
    }

    /// Writes the parts directly under the final name. Nobody reads a data file before its commit, and vacuum can then
    /// see what a crash leaves behind.
    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let path = self.0.path_to_filesystem(location)?;
        on_disk(path.clone(), |path| create(path).map(|_| named(path))).await?;
        Ok(Box::new(Upload { path, length: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(
        &self,
        location: &Path,
        ranges: &[std::ops::Range<u64>],
    ) -> Result<Vec<bytes::Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let local = self.0.clone();
        (self.0.delete_stream(locations))
            .inspect_ok(move |location| {
                if let Ok(path) = local.path_to_filesystem(location) {
                    remove_empty_partitions(&path);
                }
            })
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        in_order(self.0.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        in_order(self.0.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

const DONE: PutResult = PutResult { e_tag: None, version: None };

/// Holds no open file between parts, so that any number of uploads can be under way.
#[derive(Debug)]
struct Upload {
    path: PathBuf,
    length: u64,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let offset = self.length;
        self.length += data.content_length() as u64;
        on_disk(self.path.clone(), move |path| {
            let mut file = OpenOptions::new().write(true).open(path)?;
            file.seek(SeekFrom::Start(offset))?;
            data.iter().try_for_each(|bytes| file.write_all(bytes))?;
            start_writeback(&file, offset);
            Ok(())
        })
        .boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        on_disk(self.path.clone(), |path| {
            sync(&OpenOptions::new().write(true).open(path)?, path)?;
            sync_parent(path)
        })
        .await?;
        Ok(DONE)
    }

    async fn abort(&mut self) -> Result<()> {
        on_disk(self.path.clone(), |path| fs::remove_file(path)).await
    }
}

async fn on_disk(
    path: PathBuf,
    work: impl FnOnce(&FilePath) -> io::Result<()> + Send + 'static,
) -> Result<()> {
    let name = path.display().to_string();
    tokio::task::spawn_blocking(move || work(&path)).await?.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => object_store::Error::AlreadyExists { path: name, source: error.into() },
        _ => object_store::Error::Generic {
            store: "disk",
            source: format!("cannot write {name}: {error}").into(),
        },
    })
}

/// Writes a file atomically. The content is synced before the name appears, so a reader sees all of it or nothing.
fn publish(path: &FilePath, payload: &PutPayload, replace: bool) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}.tmp", Uuid::new_v4().simple()));
    let published = create(&draft).and_then(|mut file| {
        payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
        sync(&file, path)?;
        if replace { fs::rename(&draft, path) } else { fs::hard_link(&draft, path) }.map(|()| named(path))
    });
    // The temporary file is already gone after a rename, or if it could not be created.
    let _ = fs::remove_file(&draft);
    published?;
    sync_parent(path)
}

fn create(path: &FilePath) -> io::Result<File> {
    // A racing run's clean-up can remove an empty folder between the two steps.
    for _ in 0..4 {
        match File::create(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => create_parents(path)?,
            other => return other,
        }
    }
    File::create(path)
}

fn create_parents(path: &FilePath) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        match fs::create_dir(folder).map(|()| named(folder)).and_then(|()| sync_parent(folder)) {
            Err(error) if !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Starts writing a file to disk from `offset` on, without waiting, so that the final sync has little left to do.
fn start_writeback(file: &File, offset: u64) {
    // SAFETY: the call takes no pointer. It is only a hint, and the final sync reports any failure to write.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            offset as _,
            0,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset);
}

fn sync_parent(path: &FilePath) -> io::Result<()> {
    match path.parent() {
        // Only Unix can open a folder.
        Some(folder) if cfg!(unix) => sync(&File::open(folder)?, folder),
        _ => Ok(()),
    }
}

/// Syncs a file. `path` is the name that the file has or is about to get, for the trace event.
fn sync(file: &File, path: &FilePath) -> io::Result<()> {
    file.sync_all()?;
    tracing::trace!(synced = %path.display());
    Ok(())
}

/// Traces that a name was created. The order of these events and those of [`sync`] determines what survives a power
/// failure.
fn named(path: &FilePath) {
    tracing::trace!(named = %path.display());
}

fn remove_empty_partitions(file: &FilePath) {
    for folder in file.ancestors().skip(1) {
        let is_partition = folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='));
        if !is_partition || fs::remove_dir(folder).is_err() {
            break;
        }
    }
}
