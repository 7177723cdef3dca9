//! Describes a source file to another process of a cluster.

use chrono::{DateTime, Utc};
use ingestia_common::error::{Error, Result};
use ingestia_core::plan::{Format, Source};
use ingestia_storage::cloud::{self, RemoteFile, RemoteSource, WebFile};
use ingestia_storage::location::{BucketTable, Location, LocationSpec};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::bucket::exactly;
use crate::delta_table::{DeltaVersion, delta_file};
use crate::formats::expected_format;
use crate::split::{Origin, SourceFile};

/// The serializable form of a [`SourceFile`].
#[derive(Serialize, Deserialize)]
pub struct FileSpec {
    identity: String,
    size: u64,
    stamp: String,
    origin: OriginSpec,
    sheet: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum OriginSpec {
    /// A local file or an object. For an object, the other fields are its ETag and modification time.
    File(LocationSpec, Option<String>, DateTime<Utc>),
    Delta(LocationSpec, u64),
    Web(String),
}

impl FileSpec {
    /// Fails for a source that only this process can read, such as a pipe.
    pub fn of(file: &SourceFile, buckets: &mut BucketTable) -> Result<Self> {
        let origin = match &file.origin {
            Origin::Path(path) => {
                OriginSpec::File(buckets.send(&Location::Local(path.clone()))?, None, DateTime::UNIX_EPOCH)
            }
            _ if let Some(table) = file.batch_source::<DeltaVersion>() => {
                OriginSpec::Delta(buckets.send(&table.folder)?, table.version)
            }
            Origin::Remote(remote) => match &remote.remote.source {
                RemoteSource::Object(bucket, meta) => {
                    let object = Location::Cloud(bucket.clone(), meta.location.to_string());
                    OriginSpec::File(buckets.send(&object)?, meta.e_tag.clone(), meta.last_modified)
                }
                RemoteSource::Web(pinned) => OriginSpec::Web(pinned.file.plain_url().ok_or_else(|| {
                    let what = format!("{}, whose password or parameters may be secret,", file.identity);
                    Error::only_local(what, "copy the file to a bucket or a shared folder")
                })?),
            },
            Origin::Pipe(None) => return Err(Error::only_local("standard input", "save it as a file")),
            Origin::Pipe(Some(_)) => {
                return Err(Error::only_local(format!("the pipe {}", file.identity), "save it as a file"));
            }
            Origin::Memory(_) | Origin::Batches(_) => {
                let what = format!("`{}`, whose rows are in this program,", file.identity);
                return Err(Error::only_local(what, "save them as a file"));
            }
        };
        Ok(Self {
            identity: file.identity.clone(),
            size: file.size,
            stamp: file.stamp.clone(),
            origin,
            sheet: file.sheet.clone(),
        })
    }

    /// Whether every read of the file either returns the same rows or fails.
    pub fn is_steady(&self) -> bool {
        !matches!(self.origin, OriginSpec::Web(_))
    }

    /// Whether the file may be read from its middle. Only reading it can confirm that.
    pub fn may_split(&self, options: &Source) -> bool {
        let OriginSpec::File(location, ..) = &self.origin else { return false };
        let is_on_disk = matches!(location, LocationSpec::Local(_));
        self.sheet.is_none()
            && options.format != Some(Format::Delta)
            && expected_format(&self.identity, options).is_none_or(|format| format.is_splittable(is_on_disk))
    }

    /// Recreates the source file. A local file or an object is not accessed yet.
    pub fn find(&self, buckets: &BucketTable) -> Result<SourceFile> {
        Ok(SourceFile { sheet: self.sheet.clone(), ..self.whole(buckets)? })
    }

    fn whole(&self, buckets: &BucketTable) -> Result<SourceFile> {
        let Self { identity, size, stamp, origin, .. } = self;
        match origin {
            OriginSpec::File(location_spec, e_tag, last_modified) => {
                Ok(match buckets.find(location_spec)? {
                    Location::Cloud(bucket, key) => {
                        let location = cloud::path(&key)?;
                        let e_tag = e_tag.clone();
                        let last_modified = *last_modified;
                        let meta = ObjectMeta { location, last_modified, size: *size, e_tag, version: None };
                        SourceFile::remote(identity.clone(), &key, RemoteFile::object(&bucket, meta))
                    }
                    path => {
                        let file = SourceFile::new(identity.clone(), Origin::Path(path.to_string().into()));
                        SourceFile { size: *size, stamp: stamp.clone(), ..file }
                    }
                })
            }
            OriginSpec::Delta(folder, version) => {
                let folder = buckets.find(folder)?;
                let table = delta_file(identity.clone(), &folder, Some(*version));
                table.ok().filter(|table| table.stamp == *stamp).ok_or_else(|| {
                    Error::not_shared(format!("version {version} of the table at {folder} cannot be read"))
                })
            }
            OriginSpec::Web(url) => {
                let file = WebFile::parse(url)?;
                Ok(SourceFile::remote(identity.clone(), file.name(), file.find()?))
            }
        }
    }
}

impl SourceFile {
    pub fn is_on_disk(&self) -> bool {
        matches!(self.origin, Origin::Path(_))
    }

    /// Fails unless this machine can read the same file that another machine listed.
    pub fn check_shared(&self) -> Result<()> {
        let message = match &self.origin {
            Origin::Path(path) => match std::fs::File::open(path).and_then(|file| file.metadata()) {
                Ok(now) if self.is(&now) => return Ok(()),
                Ok(_) => format!("{} has another size or time than `apply` saw", path.display()),
                Err(error) => format!("{} cannot be read: {error}", path.display()),
            },
            Origin::Remote(file) => match &file.remote.source {
                RemoteSource::Object(bucket, _)
                    if exactly(bucket, &file.name)?.is_none() && self.size > 0 =>
                {
                    format!("{} cannot be read with the executor's credentials", self.identity)
                }
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        Err(Error::not_shared(message))
    }
}
