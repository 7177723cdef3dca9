//! Recognises a loaded file under a new path: as moved if the old path is gone, and otherwise as a copy.
//!
//! Equal content alone is not enough, since Monday's snapshot may come again on Wednesday. The file must also have kept
//! its modification time, or its path must have only gained folders or extensions.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Moved;
use ingestia_core::plan::{OnChangedFile, OnDuplicateFile, WriteMode};
use ingestia_sources::scan::NameReader;
use ingestia_sources::split::folders_of;
use ingestia_table::run_log::{ContentHash, LoadedFile, Removal};

use super::path_index::{PathIndex, unpacked};
use crate::context::Input;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

const SECOND: i64 = 1_000_000_000;

/// Records the moves in `loaded_files` and the copies in `listed`, and returns the moves.
pub(super) fn follow(
    table_state: &TableState,
    listed: &mut [Input],
    loaded_files: &mut Vec<LoadedFile>,
    resources: &ExecResources,
) -> Result<Vec<Moved>> {
    let before = loaded_files.clone();
    let detector = MoveDetector::new(table_state, &before, listed, resources)?;
    let mut moved_to = HashMap::<String, usize>::new();
    let mut moves = Vec::new();
    let mut copies = detector.copies_among_new()?;
    let originals = detector.originals(resources)?;
    let repacked = detector.repacked(&originals);
    for (at, original) in originals {
        let input = &listed[at];
        if original.gone == Some(Removal::Replaced) {
            // A backup of a corrected file's old content is not loaded, just like a reverted file.
            let backup =
                detector.loaded.as_next_revision(input.clone()).to_loaded_file(input.file.content_hash()?, 0);
            loaded_files.push(LoadedFile { gone: Some(Removal::Reverted), ..backup });
        } else if let Some(&first) = moved_to.get(&original.own_id()) {
            copies.push((at, listed[first].path.clone()));
        } else if detector.is_in_place(original)? {
            copies.extend((original.rows > 0).then(|| (at, original.path().to_owned())));
        } else if detector.may_be_corrected(original) {
            if table_state.plan().source.on_duplicate_file == OnDuplicateFile::Fail {
                return Err(corrected_or_new(original, input));
            }
            copies.push((at, original.path().to_owned()));
        } else {
            moved_to.insert(original.own_id(), at);
            moves.push((original, at));
        }
    }
    let mut paths = HashMap::new();
    // The file's earlier revisions move with it, up to one that has moved on its own.
    moves.sort_by_key(|(original, _)| original.revision);
    for (original, at) in moves.iter().chain(&repacked) {
        let revisions = detector.loaded.revisions(original.path()).iter();
        for earlier in revisions.filter(|loaded_file| loaded_file.revision <= original.revision) {
            paths.entry(earlier.own_id()).or_insert(listed[*at].path.as_str());
        }
    }
    let taken: HashSet<_> = paths.values().copied().collect();
    for loaded_file in loaded_files.iter_mut() {
        match paths.get(&loaded_file.own_id()) {
            Some(path) => loaded_file.move_to(path),
            None if taken.contains(loaded_file.path()) => loaded_file.move_to(LoadedFile::NOWHERE),
            None => {}
        }
    }
    moves.sort_by_key(|(_, at)| *at);
    let moved = |(original, at): (&LoadedFile, usize)| Moved::new(original.path(), &listed[at].path);
    let moves = moves.into_iter().map(moved).collect();
    copies.retain(|(at, _)| !taken.contains(listed[*at].path.as_str()));
    copies.into_iter().for_each(|(at, original)| listed[at].copy_of = Some(original));
    Ok(moves)
}

struct MoveDetector<'a> {
    table_state: &'a TableState,
    loaded: LoadedFiles<'a>,
    listed: &'a [Input],
    /// For each listed file: the loaded revision at the same path that has its content.
    same: Vec<Option<&'a LoadedFile>>,
    by_path: HashMap<&'a str, usize>,
    names: NameReader,
}

impl<'a> MoveDetector<'a> {
    fn new(
        table_state: &'a TableState,
        loaded_files: &'a [LoadedFile],
        listed: &'a [Input],
        resources: &ExecResources,
    ) -> Result<Self> {
        let loaded = LoadedFiles::new(loaded_files);
        Ok(Self {
            same: resources.workers.each(listed.len(), async |at| loaded.same_as(&listed[at], true))?,
            by_path: listed.iter().map(|input| input.path.as_str()).zip(0..).collect(),
            names: table_state.name_reader(chrono::Utc::now())?,
            table_state,
            loaded,
            listed,
        })
    }

    /// Returns the listed files that may be a loaded file under a new path. A skipped copy takes over from its original
    /// once the original is gone.
    fn unknown(&self) -> impl Iterator<Item = usize> {
        (0..self.listed.len())
            .filter(|&at| self.listed[at].is_file() && self.same[at].is_none_or(LoadedFile::is_unread_copy))
    }

    /// Finds the listed files that are a loaded file under another path. A file is hashed only if its modification time
    /// or its path resembles that of some loaded file.
    fn originals(&self, resources: &ExecResources) -> Result<Vec<(usize, &'a LoadedFile)>> {
        if self.unknown().next().is_none() {
            return Ok(Vec::new());
        }
        let mut seconds = HashSet::new();
        let mut by_hash = HashMap::<_, Vec<_>>::new();
        let candidates =
            || self.loaded.files.iter().rev().filter(|loaded_file| self.can_be_original(loaded_file));
        for loaded_file in candidates() {
            seconds.extend(times_of(loaded_file).map(|time| time.div_euclid(SECOND)));
            loaded_file
                .content()
                .hashes()
                .for_each(|hash| by_hash.entry(hash.to_owned()).or_default().push(loaded_file));
        }
        let paths: PathIndex<_> =
            candidates().map(|loaded_file| (loaded_file.path(), loaded_file.path())).collect();
        let is_similar = |at: &usize| {
            let input = &self.listed[*at];
            input.file.modified.is_some_and(|time| seconds.contains(&time.div_euclid(SECOND)))
                || paths.origins(&input.path).iter().any(|origin| *origin != input.path)
        };
        let suspects: Vec<_> = self.unknown().filter(is_similar).collect();
        let contents = resources.workers.each(suspects.len(), async |at| self.content(suspects[at]))?;
        let mut found = Vec::new();
        let mut claimed = HashSet::new();
        for (at, content) in suspects.into_iter().zip(contents) {
            let input = &self.listed[at];
            let origins = paths.origins(&input.path);
            let alike = content.hashes().filter_map(|hash| by_hash.get(hash)).flatten().copied();
            let similar =
                alike.filter(|loaded_file| loaded_file.path() != input.path).filter_map(|loaded_file| {
                    let by_path = origins.contains(&loaded_file.path());
                    // Of several files with the same content and time, each takes the original that fits it best.
                    let fit =
                        (by_path, !claimed.contains(&loaded_file.own_id()), !self.is_listed(loaded_file));
                    (by_path || self.kept_its_time(loaded_file, input))
                        .then_some((std::cmp::Reverse(fit), loaded_file))
                });
            if let Some((_, original)) = similar.min_by_key(|(fit, _)| *fit) {
                claimed.insert(original.own_id());
                found.push((at, original));
            }
        }
        Ok(found)
    }

    /// Finds the loaded files that have changed and were also compressed or decompressed. Returns the last revision of
    /// each, with the listed file that is its next revision. `originals` are the files that were recognised by their
    /// content.
    fn repacked(&self, originals: &[(usize, &LoadedFile)]) -> Vec<(&'a LoadedFile, usize)> {
        let known: HashSet<_> = originals.iter().map(|(at, _)| *at).collect();
        let found: HashSet<_> = originals.iter().map(|(_, loaded_file)| loaded_file.path()).collect();
        let is_new =
            |at: &usize| !known.contains(at) && self.loaded.revisions(&self.listed[*at].path).is_empty();
        let mut new: HashMap<_, _> =
            self.unknown().filter(is_new).map(|at| (unpacked(&self.listed[at].path), at)).collect();
        let is_gone = |path: &str| {
            !self.by_path.contains_key(path)
                && !found.contains(path)
                && elsewhere(self.table_state, path).is_none()
        };
        let successor = |loaded_file: &'a LoadedFile| {
            let name = unpacked(loaded_file.path());
            if !new.contains_key(&name) || !is_gone(loaded_file.path()) {
                return None;
            }
            Some((*self.loaded.revisions(loaded_file.path()).last()?, new.remove(&name)?))
        };
        self.loaded.files.iter().rev().filter_map(successor).collect()
    }

    /// A file that an overwrite or a rebuild has dropped is not an original, so it loads again when it comes back.
    fn can_be_original(&self, loaded_file: &LoadedFile) -> bool {
        let is_corrected = || {
            self.table_state.plan().write_mode != WriteMode::Overwrite
                && self
                    .loaded
                    .revisions(loaded_file.path())
                    .iter()
                    .any(|later| later.revision > loaded_file.revision)
        };
        !loaded_file.is_unread_copy() && (loaded_file.gone != Some(Removal::Replaced) || is_corrected())
    }

    fn content(&self, at: usize) -> Result<ContentHash> {
        self.same[at].map_or_else(
            || self.listed[at].file.content_hash().cloned(),
            |loaded_file| Ok(loaded_file.content()),
        )
    }

    /// Whether the input has the loaded file's modification time. Files that are extracted or checked out together
    /// share one time, so a name that gives the rows other values counts as another file.
    fn kept_its_time(&self, loaded_file: &LoadedFile, input: &Input) -> bool {
        // Archives and some copies keep whole seconds only.
        let is_kept =
            |now: i64| times_of(loaded_file).any(|then| now == then || now == then - then.rem_euclid(SECOND));
        let old = folders_of(&loaded_file.file);
        let new = folders_of(&input.path);
        let has_other_folder = |(name, value): &(String, _)| {
            new.iter().any(|(own, _)| own == name) && !new.contains(&(name.clone(), Option::clone(value)))
        };
        let times = || self.names.time_of(&loaded_file.file).zip(self.names.time_of(&input.path));
        input.file.modified.is_some_and(is_kept)
            && !old.iter().any(has_other_folder)
            && times().is_none_or(|(old, new)| old == new)
    }

    fn is_listed(&self, loaded_file: &LoadedFile) -> bool {
        self.by_path
            .get(loaded_file.path())
            .is_some_and(|&at| self.same[at].is_some_and(|same| std::ptr::eq(same, loaded_file)))
    }

    /// Whether the loaded file is still at its path, inside or outside the source.
    fn is_in_place(&self, loaded_file: &LoadedFile) -> Result<bool> {
        if self.by_path.contains_key(loaded_file.path()) {
            return Ok(self.is_listed(loaded_file));
        }
        elsewhere(self.table_state, loaded_file.path())
            .map_or(Ok(false), |input| input.has_content_of(loaded_file))
    }

    /// Whether the loaded file's path now has other content, which `on_changed_file` does not append. The file that has
    /// the old content may then be a backup, and so is not treated as a move.
    fn may_be_corrected(&self, loaded_file: &LoadedFile) -> bool {
        loaded_file.has_rows()
            && self.by_path.contains_key(loaded_file.path())
            && super::on_change(self.table_state.plan()).is_some_and(|policy| policy != OnChangedFile::Append)
    }

    /// Finds the new files that duplicate another new file, as `1.csv.gz` does `1.csv`. Modification times are no
    /// evidence here.
    fn copies_among_new(&self) -> Result<Vec<(usize, String)>> {
        let path = |at: usize| self.listed[at].path.as_str();
        let (paths, mut copies): (PathIndex<_>, _) =
            (self.unknown().map(|at| (path(at), at)).collect(), Vec::new());
        for at in self.unknown() {
            let mut origins = paths.origins(path(at));
            origins.retain(|&other| (path(other).len(), other) < (path(at).len(), at));
            origins.sort_by_key(|&other| path(other).len());
            for other in origins {
                if self.content(at)?.matches(&self.content(other)?) {
                    copies.push((at, path(other).to_owned()));
                    break;
                }
            }
        }
        Ok(copies)
    }
}

fn corrected_or_new(loaded: &LoadedFile, earlier_content: &Input) -> Error {
    let other = &earlier_content.path;
    let message = format!("this file has other content than was loaded, and what it held is now in {other}");
    let help = format!(
        "if it is a new delivery, set `source.on_changed_file: append`; if it was corrected, take {other} out of the \
         source, and set that to `replace`"
    );
    Error::rejected(Diagnostic::error(Code::ChangedFile, message).in_file(loaded.path()).with_help(help))
}

/// Finds a loaded file outside the source, which came from `--source` or from an earlier `source.path`.
pub(super) fn elsewhere(table_state: &TableState, identity: &str) -> Option<Input> {
    let find = |name: &str| {
        let path = if name.contains("://") { name.into() } else { table_state.table.base().join(name) };
        let found = ingestia_sources::files::list(
            &table_state.table,
            Some(path.to_str().filter(|_| name != LoadedFile::NOWHERE)?),
        )
        .ok()?;
        found.into_iter().find(|file| file.identity == identity && file.repeatable()).map(Input::of_file)
    };
    // A sheet is found through its workbook.
    find(identity).or_else(|| identity.match_indices('#').find_map(|(at, _)| find(&identity[..at])))
}

/// Returns the file's modification times: when it was loaded, and when it was last seen on a disk.
fn times_of(loaded_file: &LoadedFile) -> impl Iterator<Item = i64> {
    loaded_file
        .modified
        .into_iter()
        .chain(loaded_file.inode_stamp.as_ref().and_then(|_| loaded_file.stamp.parse().ok()))
}
