//! Sorts object listings by path, and escapes the keys that `object_store` would refuse.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::path::{Error, Path, PathPart};
use regex::bytes::{Captures, Regex};

type Listing = BoxStream<'static, object_store::Result<ObjectMeta>>;

/// A placeholder for the empty segment between two slashes. `object_store` would fail a whole listing for one such key.
const EMPTY: &str = "\u{10FFFD}";

/// Sorts a listing by path. Reading the Delta log requires that order, and neither a local folder nor S3 Express
/// provides it.
pub fn in_order(listing: Listing) -> Listing {
    let objects = listing.try_collect().map_ok(|objects| stream::iter(by_name(objects)).map(Ok));
    objects.try_flatten_stream().boxed()
}

/// Sorts objects by path, and keeps the last object for each path.
pub fn by_name(objects: Vec<ObjectMeta>) -> Vec<ObjectMeta> {
    let mut by_name = BTreeMap::new();
    by_name.extend(objects.into_iter().map(|object| (object.location.clone(), object)));
    by_name.into_values().collect()
}

/// Rewrites a page of a listing, renaming the path segments that `object_store` refuses.
pub(super) fn escape_keys(page: &Bytes) -> Bytes {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(<(?:Key|Name|Prefix)>)((?:[^<]*/)?\.{0,2}/[^<]*)").expect("the pattern is valid")
    });
    let mark = |key: &Captures| {
        let tag = String::from_utf8_lossy(&key[1]);
        let key = String::from_utf8_lossy(&key[2]);
        let (folders, name) = key.rsplit_once('/').unwrap_or_default();
        let filled = folders.split('/').enumerate().map(|(at, folder)| match folder {
            "" if at > 0 => format!("{EMPTY}/"),
            // No URL can address these segments. The new names still start with a dot, so they stay hidden folders.
            "." | ".." => format!("{folder}_/"),
            _ => format!("{folder}/"),
        });
        format!("{tag}{}{name}", String::from_iter(filled))
    };
    KEY.replace_all(page, mark).into_owned().into()
}

pub(super) fn unescape(path: Path) -> Path {
    if path.as_ref().contains(EMPTY) {
        parse(&path.as_ref().replace(EMPTY, "")).unwrap_or(path)
    } else {
        path
    }
}

/// As [`Path::parse`], but a key may have two slashes in a row.
pub(super) fn parse(key: &str) -> Result<Path, Error> {
    if !key.contains("//") {
        return Path::parse(key);
    }
    key.split('/').try_fold(Path::default(), |path, name| {
        Ok(path.join(
            PathPart::parse(name).map_err(|source| Error::BadSegment { path: key.to_owned(), source })?,
        ))
    })
}
