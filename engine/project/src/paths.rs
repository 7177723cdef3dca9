//! A path as a user wrote it becomes an absolute one.

use std::path::{Component, Path, PathBuf};

use ingestia_common::util::slashed;
use ingestia_core::check::paths::{Service, expand, scheme, service};
use ingestia_core::diagnostic::{Code, Diagnostic};
use percent_encoding::percent_decode_str;

/// `written` with each `${NAME}` read from the environment.
pub(super) fn with_variables(written: &str) -> Step<String> {
    expand(written, |name| std::env::var(name).ok())
}

/// The absolute form of a path or `file://` URL that is relative to `folder`. It need not exist.
pub fn resolve(written: &str, folder: &Path) -> Step<PathBuf> {
    // A dictionary written on Windows means the same here.
    let text = with_variables(&written.replace('\\', "/"))?;
    if service(&text)? != Service::Local {
        let fault = Diagnostic::error(Code::InvalidPath, "this must be a file on this machine");
        return Err(fault.with_help("give a path instead of a URL").into());
    }
    let path = match (scheme(&text), text.strip_prefix("~/").zip(std::env::home_dir())) {
        (Some(scheme), _) => from_url(&text[scheme.len() + "://".len()..])?,
        (None, Some((below, home))) => home.join(below),
        (None, None) => PathBuf::from(text),
    };
    Ok(normal(&folder.join(path)))
}

/// The text that `resolve` takes back to `path`: relative to `folder`, or absolute without one.
pub fn written_from(path: &Path, folder: Option<&Path>) -> Step<String> {
    let working = working_folder()?;
    // A dictionary's folder is known through no link, and it may not exist yet.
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

/// Not `Url::parse`, which would take a glob's `?` for the start of a query.
fn from_url(rest: &str) -> Step<PathBuf> {
    let path = percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest)).decode_utf8().ok();
    let Some(path) = path.filter(|path| path.starts_with('/')) else {
        let fault = Diagnostic::error(
            Code::InvalidPath,
            "a `file://` URL must hold an absolute path on this machine",
        );
        return Err(fault.with_help("write three slashes, as in `file:///data/lake`").into());
    };
    let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
    Ok(PathBuf::from(&path[usize::from(has_drive)..]))
}

/// Without `.` and `..`.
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
pub(super) fn working_folder() -> Step<PathBuf> {
    let fault =
        |error| Diagnostic::error(Code::InvalidPath, format!("the working folder cannot be found: {error}"));
    std::env::current_dir().map_err(|error| fault(error).with_help("change to one that exists").into())
}

/// A file's name in messages: from the working folder, if it lies below that.
pub(super) fn shown(path: &Path) -> String {
    let below = working_folder().ok().and_then(|folder| path.strip_prefix(folder).ok());
    below.unwrap_or(path).display().to_string()
}

/// A step that can fail with one diagnostic, which its caller may still give a place.
pub(super) type Step<T> = std::result::Result<T, Box<Diagnostic>>;
