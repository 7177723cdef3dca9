//! Translates the identities of loaded files to the current checkout.
//!
//! An identity is a path relative to the project's folder, or a URL outside that folder. So it changes when a project
//! file is added, or when a checkout without one moves, although the file has not moved relative to the dictionary.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use ingestia_common::error::Result;
use ingestia_core::outcome::Moved;
use ingestia_project::project::Table;
use ingestia_sources::files::{self, GLOB_MARKS};
use ingestia_storage::location::Location;
use ingestia_table::run_log::LoadedFile;
use url::Url;

use crate::context::Input;

pub(super) fn relocate(table: &Table, listed: &[Input], loaded_files: &mut [LoadedFile]) -> Result<()> {
    let checkout = Checkout::of(table, listed)?;
    for loaded_file in loaded_files {
        let sort_name = checkout.current(loaded_file.sort_name());
        if let Some(path) = checkout.current(loaded_file.path()) {
            loaded_file.move_to(&path);
        }
        sort_name.iter().for_each(|name| loaded_file.sort_as(name));
    }
    Ok(())
}

/// When files have moved into the source from another folder, ranks every file loaded from that folder as if it came
/// from the source. Otherwise the two folder names would rank every new file before, or after, all loaded ones.
pub fn follow_source(table: &Table, moved: &[Moved], loaded_files: &mut [LoadedFile]) -> Result<()> {
    let written = match table.source_location() {
        Ok(Some(Location::Local(path))) if !moved.is_empty() => {
            files::identity(&files::local_path(&path)?, table.base())?
        }
        Ok(Some(location @ Location::Cloud(..))) => location.to_string(),
        _ => return Ok(()),
    };
    let root: String = written
        .split('/')
        .take_while(|part| !part.contains(GLOB_MARKS))
        .flat_map(|part| [part, "/"])
        .collect();
    let came_in = moved.iter().filter(|moved| moved.to.starts_with(&root) && !moved.from.starts_with(&root));
    for (old, new) in came_in.map(renamed_folder).collect::<BTreeSet<_>>().into_iter().rev() {
        let new = if new.len() > root.len() { &root } else { new };
        for loaded_file in
            loaded_files.iter_mut().filter(|loaded_file| !loaded_file.sort_name().starts_with(&root))
        {
            if let Some(name) = loaded_file.sort_name().strip_prefix(old).map(|rest| format!("{new}{rest}")) {
                loaded_file.sort_as(&name);
            }
        }
    }
    Ok(())
}

/// Returns the old and the new folder of a move, without their common trailing components.
fn renamed_folder(moved: &Moved) -> (&str, &str) {
    let [old, new] = [&moved.from, &moved.to].map(|path| path.trim_end_matches(|letter| letter != '/'));
    let pairs = old.split_inclusive('/').rev().zip(new.split_inclusive('/').rev());
    let shared: usize = pairs.take_while(|(old, new)| old == new).map(|(part, _)| part.len()).sum();
    (&old[..old.len() - shared], &new[..new.len() - shared])
}

struct Checkout<'a> {
    table: &'a Table,
    listed: HashSet<&'a str>,
    /// The folder of the declared source, if it is relative to the dictionary's folder and so moves with it.
    source: Option<PathBuf>,
}

impl<'a> Checkout<'a> {
    fn of(table: &'a Table, listed: &'a [Input]) -> Result<Self> {
        let is_relative = |written: &String| !written.starts_with('$') && Path::new(written).is_relative();
        let source = match table.source_location() {
            Ok(Some(Location::Local(path))) if table.plan().source.path.as_ref().is_some_and(is_relative) => {
                files::local_path(&path)?.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned)
            }
            _ => None,
        };
        let names =
            listed.iter().flat_map(|input| input.file.workbook().into_iter().chain([input.path.as_str()]));
        Ok(Self { table, listed: names.collect(), source })
    }

    /// Returns a file's identity in this checkout, or None if it is unchanged.
    fn current(&self, identity: &str) -> Option<String> {
        let path = match identity.split_once("://") {
            _ if identity.is_empty() || self.listed.contains(identity) => return None,
            // A `#` in a file name is escaped in a URL, so this one starts a sheet name.
            Some(("file", _)) if let Some((book, sheet)) = identity.split_once('#') => {
                return Some(format!("{}#{sheet}", self.current(book)?));
            }
            Some(("file", _)) => {
                let path = Url::parse(identity).ok()?.to_file_path().ok()?;
                self.in_this_checkout(&path).unwrap_or(path)
            }
            Some(_) => return None,
            None => self.below_other_project(identity)?,
        };
        files::identity(&path, self.table.base()).ok().filter(|current| current != identity)
    }

    /// Maps a file of another checkout to this one. Its path ends in the folders that lead from the checkout to the
    /// source.
    fn in_this_checkout(&self, path: &Path) -> Option<PathBuf> {
        let source = self.source.as_ref()?;
        let dictionary = self.table.folder();
        let top = dictionary.ancestors().find(|folder| source.starts_with(folder))?;
        if top == dictionary || path.starts_with(top) {
            return None;
        }
        let parts: Vec<Component> = path.components().collect();
        let tails = (1..parts.len()).map(|start| top.join(PathBuf::from_iter(&parts[start..])));
        // If the source is the top folder itself, only the file's existence shows where the tail begins.
        tails.into_iter().find(|current| current.starts_with(source) && (source != top || current.exists()))
    }

    /// Resolves a path that is relative to an earlier project folder: the dictionary's folder, or one above it.
    fn below_other_project(&self, identity: &str) -> Option<PathBuf> {
        let source = self.source.as_ref()?;
        let as_written = self.table.base().join(identity);
        if as_written.starts_with(source) || as_written.exists() {
            return None;
        }
        // A folder inside the source would match every identity.
        let projects = self.table.folder().ancestors().filter(|folder| source.starts_with(folder));
        let is_it =
            |project: &Path, path: &Path| path.starts_with(source) && (project != source || path.exists());
        projects
            .map(|project| (project, project.join(identity)))
            .find(|(project, path)| is_it(project, path))
            .map(|(_, path)| path)
    }
}
