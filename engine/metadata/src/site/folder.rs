//! The output folder of the static catalog. Only the files of an earlier catalog are ever replaced or removed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::report::{CATALOG_MARK, TABLE_PAGES};
use ingestia_core::suggest::code;
use ingestia_project::project::Project;
use ingestia_sources::files;

const INDEX: &str = "index.html";
/// The catalog's marker is within this many bytes of the start of a file.
const HEAD_BYTES: u64 = 200;

pub(super) struct Folder(PathBuf);

impl Folder {
    /// Fails if the folder is under a file or inside a table, or if a source would read the pages. Writes nothing yet.
    pub fn new(name: &Path, project: &Project) -> Result<Self> {
        let folder = Self(name.to_owned());
        let absolute = std::path::absolute(name).map_err(|error| folder.refusal(&error.to_string()))?;
        let existing = absolute.ancestors().find(|above| above.exists()).unwrap_or(&absolute);
        if !existing.is_dir() {
            return Err(folder.refusal(&format!("{} is a file", quoted_path(existing))));
        }
        let real = existing.canonicalize().map_err(|error| folder.failed(&error))?;
        let index = real.join(absolute.strip_prefix(existing).unwrap_or(&absolute)).join(INDEX);
        if index.ancestors().any(|above| above.join("_delta_log").is_dir()) {
            return Err(folder.refusal("it is inside a table"));
        }
        match project.tables().iter().find(|table| files::takes(table, None, &index)) {
            Some(table) => Err(folder.refusal(&format!("{} would read it as a source", table.name()))),
            None => Ok(folder),
        }
    }

    pub fn index(&self) -> PathBuf {
        self.0.join(INDEX)
    }

    /// Writes the files, and removes the pages of tables that are gone.
    pub fn fill(&self, files: &[(String, String)]) -> Result<()> {
        let paths: Vec<_> = files.iter().map(|(name, _)| self.0.join(name)).collect();
        if let Some(foreign) = paths.iter().find(|path| path.symlink_metadata().is_ok() && !is_ours(path)) {
            return Err(
                self.refusal(&format!("it would replace {}, which no catalog wrote", quoted_path(foreign)))
            );
        }
        let write = || {
            let pages = self.0.join(TABLE_PAGES);
            let kept = HashSet::<_>::from_iter(&paths);
            fs::create_dir_all(&pages)?;
            // Remove before writing: on a case-insensitive file system, an old page and a new one may be the same
            // file.
            for entry in fs::read_dir(pages)? {
                let path = entry?.path();
                if !kept.contains(&path)
                    && path.extension().is_some_and(|ending| ending == "html")
                    && is_ours(&path)
                {
                    fs::remove_file(path)?;
                }
            }
            paths.iter().zip(files).try_for_each(|(path, (_, text))| fs::write(path, text))
        };
        write().map_err(|error| self.failed(&error))
    }

    fn diagnostic(&self, why: &str, help: &str) -> Diagnostic {
        let message = format!("the catalog cannot be written to {}: {why}", quoted_path(&self.0));
        Diagnostic::error(Code::Unwritable, message).with_help(help)
    }

    fn refusal(&self, why: &str) -> Error {
        Error::usage(self.diagnostic(why, "give `--out` a new or empty folder"))
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::environment(
            self.diagnostic(&error.to_string(), "check the folder's permissions and free space"),
        )
    }
}

fn quoted_path(path: &Path) -> String {
    code(&path.display().to_string())
}

/// Whether an earlier catalog wrote the file. An empty file counts too: a full disk can leave one, and replacing it
/// loses nothing.
fn is_ours(path: &Path) -> bool {
    let mut head = Vec::new();
    let is_read = path.symlink_metadata().is_ok_and(|found| found.is_file())
        && File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    let marks = [format!("content=\"{CATALOG_MARK}\""), format!("/* {CATALOG_MARK} */")];
    is_read && (head.is_empty() || marks.iter().any(|mark| head.contains(mark)))
}
