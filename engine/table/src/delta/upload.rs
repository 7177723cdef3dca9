//! Streams a data file into a table's folder.

use bytes::Bytes;
use ingestia_common::error::Result;
use ingestia_storage::cloud;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::storage::TableStore;

/// The upload of one data file.
pub enum Upload {
    /// To a local disk, which accepts parts of any size.
    Direct(Box<dyn MultipartUpload>),
    Cloud(cloud::Upload),
}

impl Upload {
    pub async fn begin(store: &TableStore, path: &Path) -> Result<Self> {
        Ok(match store.bucket() {
            Some(bucket) => Self::Cloud(cloud::Upload::new(bucket, store.object_store.clone(), path.clone())),
            None => Self::Direct(store.object_store.put_multipart(path).await?),
        })
    }

    pub async fn write(&mut self, blocks: Vec<Bytes>) -> Result<()> {
        match self {
            Self::Direct(upload) => Ok(upload.put_part(blocks.into_iter().collect()).await?),
            Self::Cloud(upload) => upload.write(blocks.concat().into()).await,
        }
    }

    pub async fn finish(&mut self) -> Result<()> {
        match self {
            Self::Direct(upload) => Ok(upload.complete().await.map(drop)?),
            Self::Cloud(upload) => upload.finish().await,
        }
    }
}
