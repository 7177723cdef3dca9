//! Lists a source's files in an object store, by the same rules as in a local folder.

use std::collections::BTreeSet;
use std::path::Path;

use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::io_runtime;
use ingestia_storage::cloud::{self, Bucket, RemoteFile};
use ingestia_storage::location::Location;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{GLOB_MARKS, Search, glob};
use crate::delta_table::delta_file;
use crate::split::SourceFile;

pub(super) fn in_bucket(search: &Search, bucket: &Bucket, key: &str) -> Result<Vec<SourceFile>> {
    let file = |object: ObjectMeta| {
        let key = object.location.to_string();
        SourceFile::remote(format!("{bucket}/{key}"), &key, RemoteFile::object(bucket, object))
    };
    // A key that exists is taken literally, even if it contains glob characters.
    if let Some(object) = exactly(bucket, key)? {
        return Ok(vec![file(object)]);
    }
    let plain = key.split('/').take_while(|folder| !folder.contains(GLOB_MARKS)).count();
    let root = key.split('/').take(plain).collect::<Vec<_>>().join("/");
    let pattern = Some(key[root.len()..].trim_start_matches('/')).filter(|pattern| !pattern.is_empty());
    let matcher = pattern.map(glob).transpose()?.map(|glob| glob.compile_matcher());
    let is_included = |whole: &str, is_folder: bool| {
        let inner = Path::new(whole[root.len()..].trim_start_matches('/'));
        let parts = || inner.ancestors().filter(|part| !part.as_os_str().is_empty());
        !parts().any(|part| search.skips(part, part, is_folder || part != inner))
            && matcher.as_ref().is_none_or(|matcher| parts().any(|part| matcher.is_match(part)))
    };
    let objects = list(bucket, &root)?;
    let keys = || objects.iter().map(|object| object.location.as_ref());
    let tables = keys().filter_map(|key| {
        Some(key.split_once("_delta_log/")?.0).filter(|table| table.is_empty() || table.ends_with('/'))
    });
    let logged: BTreeSet<_> = tables.map(|table| table.trim_end_matches('/')).collect();
    let is_own = |folder: &str| {
        search.own_tables.has(&Location::Cloud(bucket.clone(), folder.to_owned()), logged.contains(folder))
    };
    // Another table of the lake can be a source as a whole, but its individual files cannot.
    let is_named = |table: &str| {
        table == key && !search.own_tables.is_target(&Location::Cloud(bucket.clone(), table.to_owned()))
    };
    let tables: BTreeSet<_> = (logged.iter().copied())
        .filter(|table| table.len() >= root.len() && is_included(table, true))
        .filter(|table| is_named(table) || !is_own(table))
        .collect();
    // Cloud consoles and Hadoop create an empty marker object for each folder.
    let folders: BTreeSet<_> = keys().flat_map(above).collect();
    let closed: BTreeSet<_> =
        folders.iter().filter(|folder| tables.contains(*folder) || is_own(folder)).collect();
    let is_file = |object: &&ObjectMeta| {
        let key = object.location.as_ref();
        let is_marker = object.size == 0
            && (folders.contains(key)
                || key == root
                || key.ends_with("_$folder$")
                || object.location.extension().is_none());
        !is_marker && is_included(key, false) && !above(key).any(|folder| closed.contains(&folder))
    };
    let delta = |table: &&str| {
        let folder = Location::Cloud(bucket.clone(), (*table).to_owned());
        delta_file(folder.to_string(), &folder, None)
    };
    objects.iter().filter(is_file).cloned().map(file).map(Ok).chain(tables.iter().map(delta)).collect()
}

fn above(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(end, _)| &key[..end]).chain([""])
}

/// Looks up one object with a HEAD request, which needs no permission to list the bucket.
pub(super) fn exactly(bucket: &Bucket, key: &str) -> Result<Option<ObjectMeta>> {
    let store = bucket.store()?;
    let path = cloud::path(key)?;
    if key.is_empty() || key.contains('*') {
        return Ok(None);
    }
    // Ignore any error. A HEAD response gives no reason, so the listing that follows reports it better.
    let found = io_runtime::block_on(async move { Ok(store.head(&path).await.ok()) })?;
    Ok(found.filter(|object| object.size > 0 || object.location.extension().is_some()))
}

fn list(bucket: &Bucket, folder: &str) -> Result<Vec<ObjectMeta>> {
    let listing = bucket.store()?.list(Some(&cloud::path(folder)?));
    io_runtime::block_on(async { Ok(listing.try_collect().await?) })
}
