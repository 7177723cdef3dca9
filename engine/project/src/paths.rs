//! Resolves the paths that users write to absolute ones.

use std::path::{Component, Path, PathBuf};

use ingestia_common::util::slashed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::paths::{expand, service};
use ingestia_core::url::{Service, scheme};
use percent_encoding::percent_decode_str;

/// Expands each `${NAME}` in `written` from the environment.
pub(super) fn with_variables(written: &str) -> DiagnosticResult<String> {
    expand(written, |name| std::env::var(name).ok())
}

/// The absolute form of a path or `file://` URL that is relative to `folder`. It need not exist.
pub fn resolve(written: &str, folder: &Path) -> DiagnosticResult<PathBuf> {
    // Accept backslashes, so that a dictionary written on Windows works everywhere.
    let text = with_variables(&written.replace('\\', "/"))?;
    if service(&text)? != Service::Local {
        let diagnostic = Diagnostic::error(Code::InvalidPath, "this must be a file on this machine");
        return Err(diagnostic.with_help("give a path instead of a URL").into());
    }
    let path = match (scheme(&text), text.strip_prefix("~/").zip(std::env::home_dir())) {
        (Some(scheme), _) => from_url(&text[scheme.len() + "://".len()..])?,
        (None, Some((below, home))) => home.join(below),
        (None, None) => PathBuf::from(text),
    };
    Ok(normal(&folder.join(path)))
}

/// The inverse of `resolve`: returns `path` as text that is relative to `folder`, or absolute if there is none.
pub fn written_from(path: &Path, folder: Option<&Path>) -> DiagnosticResult<String> {
    let working = working_folder()?;
    // Resolve symlinks, as is done for a dictionary's folder. The path may not exist yet, so use its nearest existing
    // ancestor.
    let real = |path: &Path| {
        let path = normal(&working.join(path));
        let mut folders = path.ancestors().filter(|above| above.is_dir());
        folders
            .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
            .unwrap_or(path)
    };
    let mut path = normal(&real(path));
    if let Some(folder) = folder.map(real)
        && let Some(up) =
            folder.ancestors().position(|above| path.starts_with(above) && above.parent().is_some())
    {
        let below = path.iter().skip(folder.iter().count() - up);
        path = std::iter::repeat_n("..".as_ref(), up).chain(below).collect();
    }
    let text = slashed(&path).replace("${", "$${");
    Ok(if text.is_empty() { ".".to_owned() } else { text })
}

/// Converts the rest of a `file://` URL to a path. `Url::parse` would read a glob's `?` as the start of a query.
fn from_url(rest: &str) -> DiagnosticResult<PathBuf> {
    let path = percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest)).decode_utf8().ok();
    let Some(path) = path.filter(|path| path.starts_with('/')) else {
        let diagnostic = Diagnostic::error(
            Code::InvalidPath,
            "a `file://` URL must hold an absolute path on this machine",
        );
        return Err(diagnostic.with_help("write three slashes, as in `file:///data/lake`").into());
    };
    let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
    Ok(PathBuf::from(&path[usize::from(has_drive)..]))
}

/// Removes `.` and `..` components lexically.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.has_root() || normal.file_name().is_some() => _ = normal.pop(),
            _ => normal.push(part),
        }
    }
    normal
}

/// The working folder, which `--lake` and `INGESTIA_LAKE` are relative to.
pub(super) fn working_folder() -> DiagnosticResult<PathBuf> {
    let diagnostic =
        |error| Diagnostic::error(Code::InvalidPath, format!("the working folder cannot be found: {error}"));
    std::env::current_dir().map_err(|error| diagnostic(error).with_help("change to one that exists").into())
}

/// Returns a file's name for messages: relative to the working folder if it lies below it.
pub(super) fn display_name(path: &Path) -> String {
    let below = working_folder().ok().and_then(|folder| path.strip_prefix(folder).ok());
    below.unwrap_or(path).display().to_string()
}

/// A result whose error is one diagnostic, to which the caller may still add a position.
pub(super) type DiagnosticResult<T> = std::result::Result<T, Box<Diagnostic>>;
