//! The source columns that a plan reads from each file, with their accepted names and target types.

use foldhash::HashMap;
use ingestia_common::cast::ParseOptions;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::{Source, SourceName};
use ingestia_core::text::fold;
use ingestia_core::types::DataType;

use super::Folder;
use crate::errors::{names, rejection};

/// The source columns to read (`inputs`), and the casts to apply to them (`reads`). One input can have several reads.
#[derive(Debug)]
pub struct Projection {
    pub options: Source,
    pub inputs: Vec<Input>,
    pub reads: Vec<Read>,
    /// The order of the inputs in a file without a header.
    pub positions: Vec<usize>,
    /// For each folded name, the inputs that accept it.
    by_name: HashMap<String, Vec<NameMatch>>,
}

/// A source column.
#[derive(Debug)]
pub struct Input {
    pub name: String,
    pub optional: bool,
    /// Whether a sensitive column is derived from this input. If so, no message may show its values.
    pub sensitive: bool,
    /// Whether `source.where` depends on it.
    pub decides_filter: bool,
}

/// Records that an input accepts a name. Among the names that a file has, the one with the lowest rank wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NameMatch {
    pub input: usize,
    pub rank: u8,
}

/// An input, cast to one type.
#[derive(Debug)]
pub struct Read {
    pub input: usize,
    /// The target type. None keeps the source's type.
    pub to: Option<DataType>,
    pub parse_options: ParseOptions,
}

/// Maps the inputs to the named columns of one file.
#[derive(Debug)]
pub struct Binding {
    /// For each input, its column.
    pub columns: Vec<Option<usize>>,
    /// Two columns that match one input equally well.
    duplicates: Option<(usize, usize)>,
}

impl Projection {
    pub fn new(options: Source) -> Self {
        Self {
            options,
            inputs: Vec::new(),
            reads: Vec::new(),
            positions: Vec::new(),
            by_name: HashMap::default(),
        }
    }

    /// Adds an input. Each group of names takes precedence over the next.
    pub fn add_input(&mut self, name: &str, optional: bool, groups: &[&[&str]]) -> usize {
        let input = self.inputs.len();
        self.inputs.push(Input { name: name.to_owned(), optional, sensitive: false, decides_filter: false });
        for (rank, group) in (0..).zip(groups) {
            for name in *group {
                let name_matches = self.by_name.entry(fold(name)).or_default();
                if name_matches.iter().all(|name_match| name_match.input != input) {
                    name_matches.push(NameMatch { input, rank });
                }
            }
        }
        input
    }

    /// Adds a declared source column. `first` is a name that takes precedence over the declared ones.
    pub fn add_declared(&mut self, source: &SourceName, first: Option<&str>) -> usize {
        let declared: Vec<_> =
            [&source.name].into_iter().chain(&source.aliases).map(String::as_str).collect();
        self.add_input(&source.name, source.optional, &[first.as_slice(), &declared])
    }

    pub fn add_read(&mut self, input: usize, to: Option<DataType>, parse_options: ParseOptions) -> usize {
        let null_values = Some(self.options.null_values.clone());
        self.reads.push(Read { input, to, parse_options: ParseOptions { null_values, ..parse_options } });
        self.reads.len() - 1
    }

    /// Returns every folded name that some input accepts.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn name_matches(&self, folded: &str) -> &[NameMatch] {
        self.by_name.get(folded).map_or(&[], Vec::as_slice)
    }

    /// Returns the matches for dotted names, which may be paths into nested data.
    pub fn dotted(&self) -> Vec<(&str, NameMatch)> {
        let dotted = self.by_name.iter().filter(|(name, _)| name.contains('.'));
        let mut name_matches: Vec<_> = dotted
            .flat_map(|(name, name_matches)| {
                name_matches.iter().map(|name_match| (name.as_str(), *name_match))
            })
            .collect();
        name_matches.sort_by_key(|(name, name_match)| (name_match.rank, *name, name_match.input));
        name_matches
    }

    /// Whether `name` is the exact name of another input, so that `a` and `A` can both be declared.
    pub fn belongs_to_another(&self, name: &str, name_matches: &[NameMatch], input: usize) -> bool {
        let is_exact = |input: usize| self.inputs[input].name == name;
        let is_twin = |other: usize| fold(&self.inputs[other].name) == fold(&self.inputs[input].name);
        name_matches.len() > 1
            && !is_exact(input)
            && name_matches.iter().any(|other| is_exact(other.input) && is_twin(other.input))
    }

    pub fn bind<N: AsRef<str>>(&self, columns: &[N]) -> Binding {
        let mut best = vec![None::<(u8, usize)>; self.inputs.len()];
        let mut duplicates = vec![None; self.inputs.len()];
        for (column, name) in columns.iter().map(N::as_ref).enumerate() {
            let name_matches = self.name_matches(&fold(name));
            for &NameMatch { input, rank } in name_matches {
                match best[input] {
                    _ if self.belongs_to_another(name, name_matches, input) => {}
                    Some((known, first)) if known == rank => duplicates[input] = Some((first, column)),
                    Some((known, _)) if known < rank => {}
                    _ => (best[input], duplicates[input]) = (Some((rank, column)), None),
                }
            }
        }
        let columns = best.into_iter().map(|best| best.map(|(_, column)| column)).collect();
        Binding { columns, duplicates: duplicates.into_iter().flatten().next() }
    }

    /// Returns, for each input, the partition folder that supplies its value.
    pub fn in_folders<'a>(&self, folders: &'a [Folder]) -> Vec<Option<&'a Folder>> {
        let mut found = vec![None; self.inputs.len()];
        for folder in folders {
            for name_match in self.name_matches(&fold(&folder.0)) {
                found[name_match.input].get_or_insert(folder);
            }
        }
        found
    }

    /// The required inputs that neither the file nor its folders have.
    pub fn missing(&self, folders: &[Folder], in_file: impl Fn(usize) -> bool) -> Vec<&str> {
        let inputs = self.inputs.iter().zip(self.in_folders(folders)).enumerate();
        inputs
            .filter(|(at, (input, folder))| !input.optional && folder.is_none() && !in_file(*at))
            .map(|(_, (input, _))| input.name.as_str())
            .collect()
    }
}

impl Binding {
    pub fn found(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    /// Returns the columns that match no input.
    pub fn unused(&self, width: usize) -> Vec<usize> {
        let mut used = vec![false; width];
        self.columns.iter().flatten().for_each(|&column| used[column] = true);
        (0..width).filter(|&column| !used[column]).collect()
    }

    pub fn check_duplicates<N: AsRef<str>>(&self, columns: &[N]) -> Result<()> {
        let Some((first, second)) = self.duplicates else { return Ok(()) };
        let both = names([columns[first].as_ref(), columns[second].as_ref()]);
        let message =
            format!("columns {} and {} ({both}) both fit one declared column", first + 1, second + 1);
        Err(rejection(Code::TwinColumns, message, "rename or remove one of them in the file"))
    }
}

/// Builds the error for missing columns. `unused` lists the file's other names, which may be misspellings of the
/// missing ones.
pub fn missing_columns(missing: &[&str], unused: &[&str], hint: Option<&str>) -> Error {
    let noun = if missing.len() == 1 { "column" } else { "columns" };
    let mut message = format!("the file lacks the {noun} {}", names(missing.iter().copied()));
    if !unused.is_empty() {
        message += &format!("; it has the undeclared {}", names(unused.iter().copied()));
    }
    let usual = "add the file's name for it to `aliases`, or declare it `optional: true`";
    rejection(Code::MissingColumn, message, hint.unwrap_or(usual))
}
