//! Finds the paths that a path may have come from, by gaining folders or extensions or by a change of compression.

use std::collections::HashMap;

use ingestia_sources::formats::COMPRESSION_EXTENSIONS;

/// A folder's id. The root is 0.
type Folder = usize;

/// A trie of folders, so that the cost of a lookup depends on the path's depth, and not on how many files share a name.
pub(super) struct PathIndex<'a, T> {
    folders: HashMap<(Folder, &'a str), Folder>,
    by_name: HashMap<(Folder, &'a str), Vec<T>>,
    /// By the name without its last extension, which `1.zip` has in common with `1.csv`.
    by_stem: HashMap<(Folder, &'a str), Vec<T>>,
}

impl<'a, T: Copy> FromIterator<(&'a str, T)> for PathIndex<'a, T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(entries: I) -> Self {
        let mut index = Self { folders: HashMap::new(), by_name: HashMap::new(), by_stem: HashMap::new() };
        for (path, value) in entries {
            let (folders, name) = unpacked(path);
            let mut folder = 0;
            for part in parts(folders) {
                let next = index.folders.len() + 1;
                folder = *index.folders.entry((folder, part)).or_insert(next);
            }
            index.by_name.entry((folder, name)).or_default().push(value);
            if let Some((stem, _)) = name.rsplit_once('.') {
                index.by_stem.entry((folder, stem)).or_default().push(value);
            }
        }
        index
    }
}

impl<'a, T: Copy> PathIndex<'a, T> {
    /// Returns the values of the paths that `path` may have come from, including `path` itself.
    pub fn origins(&self, path: &'a str) -> Vec<T> {
        let (folders, name) = unpacked(path);
        let mut reached = vec![0];
        for part in parts(folders) {
            let inner: Vec<_> =
                reached.iter().filter_map(|&outer| self.folders.get(&(outer, part))).collect();
            reached.extend(inner);
            reached.sort_unstable();
            reached.dedup();
        }
        let is_zip = path.rsplit_once('.').is_some_and(|(_, ending)| ending.eq_ignore_ascii_case("zip"));
        let in_folder = |folder: Folder| {
            let names = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
            let by_name = names.filter_map(move |name| self.by_name.get(&(folder, name)));
            by_name.chain(self.by_stem.get(&(folder, name)).filter(|_| is_zip))
        };
        reached.into_iter().flat_map(in_folder).flatten().copied().collect()
    }
}

/// Splits a path into its folders and its name without compression extensions.
pub(super) fn unpacked(path: &str) -> (&str, &str) {
    let (folders, mut name) = path.rsplit_once('/').unwrap_or(("", path));
    while let Some((rest, ending)) = name.rsplit_once('.')
        && COMPRESSION_EXTENSIONS.iter().any(|packed| packed.eq_ignore_ascii_case(ending))
    {
        name = rest;
    }
    (folders, name)
}

fn parts(folders: &str) -> impl Iterator<Item = &str> {
    folders.split('/').filter(|part| !part.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_gain_folders_and_endings_and_change_its_packing() {
        for (old, new, is_origin) in [
            ("in/1.csv", "in/archive/2024/1.csv", true),
            ("in/1.csv", "archive/in/1.csv.done", true),
            ("in/in/1.csv", "in/in/in/1.csv", true),
            ("1.csv", "done/1.csv.GZ", true),
            ("in/1.csv", "in/1.zip", true),
            ("in/1.csv.gz", "in/1.csv.zst", true),
            ("in/1.csv.gz", "in/1.csv", true),
            ("in/1.csv", "in/1.json", false),
            ("in/mon/all.csv", "in/wed/all.csv", false),
            ("in/archive/1.csv", "in/1.csv", false),
            ("a/b/1.csv", "b/a/1.csv", false),
            ("in/1.csv", "in/11.csv", false),
            ("in/data", "in/data2", false),
        ] {
            let found = PathIndex::from_iter([(old, ())]).origins(new);
            assert_eq!(found.len(), usize::from(is_origin), "{old} {new}");
        }
    }
}
