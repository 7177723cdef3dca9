//! Lists the files of a source.
//!
//! [`list`] resolves a table's `source.path` to source files, on a disk, in a bucket or on the web. It skips excluded
//! files, temporary files and the lake's own tables. A [`FileSpec`] describes a listed file to the other processes of a
//! cluster.

mod bucket;
mod own_tables;
mod spec;

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};
use ingestia_common::error::{Error, Result};
use ingestia_common::util::{natural_key, slashed};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Sheets, Source};
use ingestia_project::project::Table;
use ingestia_project::settings::Settings;
use ingestia_storage::location::Location;
use url::Url;
use walkdir::WalkDir;

use self::bucket::in_bucket;
use self::own_tables::OwnTables;
pub use self::spec::FileSpec;
use crate::delta_table::delta_file;
use crate::errors::{in_file, unreadable};
use crate::split::{SourceFile, is_ignored_name, split_by_sheet};

pub const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

/// Lists the files of a table's source, in the natural order of their identities. `source_override` replaces
/// `source.path`.
pub fn list(table: &Table, source_override: Option<&str>) -> Result<Vec<SourceFile>> {
    let location = match source_override {
        Some(source) => Some(given(source, table.lake().settings())?),
        None if table.plan().source.path.as_deref() == Some("-") => Some(Location::Local("-".into())),
        None => table.source_location()?,
    };
    let Some(location) = location else {
        let diagnostic = Diagnostic::error(Code::NoSource, "the table has no source");
        return Err(Error::usage(
            diagnostic.with_help("give `source.path` in its dictionary, or pass --source"),
        ));
    };
    let files = find(&location, table.base(), &table.plan().source, OwnTables::of(table)?)?;
    let Some(Sheets::Several(sheets)) = &table.plan().source.sheet else { return Ok(files) };
    Ok(files.into_iter().map(|file| split_by_sheet(file, sheets)).collect::<Result<Vec<_>>>()?.concat())
}

/// Parses a source that was passed as an argument. A local path is left unchanged.
pub fn given(source: &str, settings: &Settings) -> Result<Location> {
    Ok(settings.remote(source)?.unwrap_or_else(|| Location::Local(source.into())))
}

/// Whether the source includes the file at this canonical path, or would if the file existed.
pub fn takes(table: &Table, source_override: Option<&str>, file: &Path) -> bool {
    let written = source_override
        .map_or_else(|| table.source_location(), |source| given(source, table.lake().settings()).map(Some));
    let Ok(Some(Location::Local(written))) = written else { return false };
    let Ok(path) = local_path(&written) else { return false };
    let Some(root) = path.ancestors().find(|folder| folder.is_dir()) else { return false };
    let Ok(exclude) = exclusions(&table.plan().source.exclude, table.base()) else { return false };
    let search = Search { base: table.base(), exclude, own_tables: OwnTables::default() };
    let pattern = slashed(path.strip_prefix(root).unwrap_or(&path));
    let matcher = glob(&pattern).ok().map(|glob| glob.compile_matcher());
    let is_below = |inner: &Path| {
        let parts = || inner.ancestors().filter(|part| !part.as_os_str().is_empty());
        !parts().any(|part| search.skips(&root.join(part), part, part != inner))
            && (pattern.is_empty() || parts().any(|part| matcher.as_ref().is_some_and(|m| m.is_match(part))))
    };
    path.canonicalize().is_ok_and(|real| real == file)
        || root.canonicalize().is_ok_and(|root| file.strip_prefix(root).is_ok_and(is_below))
}

/// Lists the files at `location`, which is a file, a folder, a glob or `-`. Identities are relative to `base`.
pub fn find(
    location: &Location,
    base: &Path,
    options: &Source,
    own_tables: OwnTables,
) -> Result<Vec<SourceFile>> {
    let search = Search { base, exclude: exclusions(&options.exclude, base)?, own_tables };
    let (mut files, shown) = match location {
        Location::Local(path) if path == Path::new("-") => {
            return Ok(vec![SourceFile::pipe("-".to_owned(), None)]);
        }
        Location::Local(path) => {
            local_path(path).and_then(|path| Ok((search.on_disk(&path)?, Location::Local(path))))?
        }
        Location::Cloud(bucket, key) => (in_bucket(&search, bucket, key)?, location.clone()),
        Location::Web(file) => {
            return Ok(vec![SourceFile::remote(file.to_string(), file.name(), file.find()?)]);
        }
    };
    if files.is_empty() {
        let diagnostic = Diagnostic::error(Code::NoFiles, format!("no file matches {shown}"));
        let help = "check `source.path`, which is relative to the dictionary, and `source.exclude`";
        return Err(Error::environment(diagnostic.with_help(help)));
    }
    files.sort_by_cached_key(|file| natural_key(&file.identity));
    Ok(files)
}

pub(super) struct Search<'a> {
    base: &'a Path,
    exclude: GlobSet,
    pub own_tables: OwnTables,
}

impl Search<'_> {
    fn on_disk(&self, path: &Path) -> Result<Vec<SourceFile>> {
        // Another table of the lake can be a source as a whole, but its individual files cannot.
        let is_inside_table = path.ancestors().skip(1).any(|folder| self.own_tables.has_folder(folder));
        if is_inside_table || self.own_tables.is_target(&Location::Local(path.to_owned())) {
            return Ok(Vec::new());
        }
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => {
                Ok(vec![SourceFile::local(identity(path, self.base)?, path.to_owned(), &metadata)])
            }
            Ok(metadata) if !metadata.is_dir() => {
                Ok(vec![SourceFile::pipe(identity(path, self.base)?, Some(path.to_owned()))])
            }
            Ok(_) => self.below(path, None),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                Err(in_file(unreadable(error), &path.to_string_lossy()))
            }
            Err(_) => self.matching(path),
        }
    }

    fn matching(&self, path: &Path) -> Result<Vec<SourceFile>> {
        // The longest existing folder prefix is taken literally, even if it contains glob characters.
        let Some(root) = path.ancestors().find(|folder| folder.is_dir()) else { return Ok(Vec::new()) };
        let pattern = slashed(path.strip_prefix(root).unwrap_or(path));
        if pattern.contains(GLOB_MARKS) { self.below(root, Some(&pattern)) } else { Ok(Vec::new()) }
    }

    /// Lists the files below `root`. If a folder matches the pattern, everything in it is included.
    fn below(&self, root: &Path, pattern: Option<&str>) -> Result<Vec<SourceFile>> {
        let matcher = pattern.map(glob).transpose()?.map(|glob| glob.compile_matcher());
        let depth =
            pattern.filter(|pattern| !pattern.contains("**")).map(|pattern| pattern.split('/').count());
        let mut files = Vec::new();
        let mut walk = WalkDir::new(root).follow_links(true).into_iter();
        while let Some(entry) = walk.next() {
            let path = match &entry {
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(root),
            };
            let (path, inner) = (path.to_owned(), path.strip_prefix(root).unwrap_or(path).to_owned());
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let matches = matcher.as_ref().is_none_or(|matcher| {
                inner.ancestors().any(|part| !part.as_os_str().is_empty() && matcher.is_match(part))
            });
            let may_match = matches || depth.is_none_or(|depth| inner.iter().count() < depth);
            let is_included = may_match
                && !self.skips(&path, &inner, is_folder)
                && !(is_folder && path != root && self.own_tables.has_folder(&path));
            let is_table = is_included && is_folder && path.join("_delta_log").is_dir();
            if is_folder && (!is_included || (is_table && matches)) {
                walk.skip_current_dir();
            }
            match entry.and_then(|entry| entry.metadata()) {
                _ if !is_included => {}
                Ok(_) if is_table && matches => {
                    files.push(delta_file(identity(&path, self.base)?, &Location::Local(path), None)?)
                }
                Ok(metadata) if metadata.is_file() && matches => {
                    files.push(SourceFile::local(identity(&path, self.base)?, path, &metadata));
                }
                Err(error) if matches || path.is_dir() => {
                    // Ignore a symlink loop, which leads only to files that are found anyway.
                    let Some(error) = error.into_io_error() else { continue };
                    return Err(in_file(unreadable(error), &path.to_string_lossy()));
                }
                _ => {}
            }
        }
        Ok(files)
    }

    /// Whether a path is ignored or excluded. `inner` is the part of `path` below the source's folder.
    pub fn skips(&self, path: &Path, inner: &Path, is_folder: bool) -> bool {
        inner.file_name().is_some_and(|name| {
            is_ignored_name(&name.to_string_lossy(), is_folder)
                || self.exclude.is_match(path.strip_prefix(self.base).unwrap_or(inner))
        })
    }
}

/// Returns a file's identity: its path relative to `base`, or its URL if it is outside `base`.
pub fn identity(path: &Path, base: &Path) -> Result<String> {
    let real = || Some((path.canonicalize().ok()?, base.canonicalize().ok()?));
    let inside = (path.strip_prefix(base).ok().map(Path::to_owned))
        .or_else(|| real().and_then(|(path, base)| Some(path.strip_prefix(base).ok()?.to_owned())));
    match inside.filter(|inside| inside.to_str().is_some_and(|text| !text.is_empty())) {
        Some(inside) => Ok(slashed(&inside)),
        None => Url::from_file_path(path).map(String::from).map_err(|()| Error::internal("a relative path")),
    }
}

/// Normalizes a path to an absolute one without `.` and `..`, so that each file has one identity.
pub fn local_path(path: &Path) -> Result<PathBuf> {
    let path = match path.to_str().filter(|text| text.contains("://")).and_then(|text| Url::parse(text).ok())
    {
        None => path.to_owned(),
        Some(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or_else(|| {
            let diagnostic = Diagnostic::error(
                Code::InvalidPath,
                "a `file://` URL must hold an absolute path on this machine",
            );
            Error::usage(diagnostic.with_help("write three slashes, as in `file:///data/in`"))
        })?,
    };
    let mut plain = PathBuf::new();
    let absolute = std::path::absolute(&path).map_err(|error| {
        Error::usage(Diagnostic::error(Code::NoSource, format!("the source is not a path: {error}")))
    })?;
    for component in absolute.components() {
        if component != Component::ParentDir {
            plain.push(component);
            continue;
        }
        if plain.is_symlink() {
            plain = plain.canonicalize().map_err(unreadable)?;
        }
        plain.pop();
    }
    Ok(plain)
}

/// Compiles `source.exclude`. A pattern matches at any depth, so it does not matter which folder it was written
/// relative to.
fn exclusions(patterns: &[String], base: &Path) -> Result<GlobSet> {
    let anywhere = |pattern: &String| {
        let pattern = Path::new(pattern).strip_prefix(base).unwrap_or(Path::new(pattern));
        let named = pattern.components().skip_while(|part| !matches!(part, Component::Normal(_)));
        glob(&format!("**/{}", slashed(&PathBuf::from_iter(named))))
    };
    GlobSet::new(patterns.iter().map(anywhere).collect::<Result<Vec<_>>>()?).map_err(bad_glob)
}

pub(super) fn glob(pattern: &str) -> Result<Glob> {
    // Ignore case, so that `*.csv` also finds a file that Windows saved as `A.CSV`.
    GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build().map_err(bad_glob)
}

fn bad_glob(error: globset::Error) -> Error {
    let diagnostic = Diagnostic::error(Code::InvalidGlob, error.to_string());
    Error::usage(diagnostic.with_help("a glob has `*`, `**`, `?`, `[a-z]` and `{a,b}`"))
}
