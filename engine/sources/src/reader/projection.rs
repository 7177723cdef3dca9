//! The source columns that a plan reads from each file, with their accepted names and target types.

use foldhash::HashMap;
use ingestia_common::cast::ParseOptions;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::{Source, SourceName};
use ingestia_core::text::fold;
use ingestia_core::types::DataType;

use super::Folder;
use crate::problems::{names, rejection};

/// The source columns to read (`inputs`), and the casts to apply to them (`reads`). One input can have several reads.
#[derive(Debug)]
pub struct Projection {
    pub options: Source,
    pub inputs: Vec<Input>,
    pub reads: Vec<Read>,
    /// The order of the inputs in a file without a header.
    pub positions: Vec<usize>,
    /// For each folded name, the inputs that accept it.
    by_name: HashMap<String, Vec<Claim>>,
}

/// A source column.
#[derive(Debug)]
pub struct Input {
    pub name: String,
    pub optional: bool,
    /// Whether a sensitive column is derived from this input. If so, no message may show its values.
    pub sensitive: bool,
}

/// Records that an input accepts a name. Among the names that a file has, the one with the lowest rank wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    pub input: usize,
    pub rank: u8,
}

/// An input, cast to one type.
#[derive(Debug)]
pub struct Read {
    pub input: usize,
    /// The target type. None keeps the source's type.
    pub to: Option<DataType>,
    pub spelling: ParseOptions,
}

/// Maps the inputs to the named columns of one file.
#[derive(Debug)]
pub struct Binding {
    /// For each input, its column.
    pub columns: Vec<Option<usize>>,
    /// Two columns that match one input equally well.
    twins: Option<(usize, usize)>,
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
        self.inputs.push(Input { name: name.to_owned(), optional, sensitive: false });
        for (rank, group) in (0..).zip(groups) {
            for name in *group {
                let claims = self.by_name.entry(fold(name)).or_default();
                if claims.iter().all(|claim| claim.input != input) {
                    claims.push(Claim { input, rank });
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

    pub fn add_read(&mut self, input: usize, to: Option<DataType>, spelling: ParseOptions) -> usize {
        let null_values = Some(self.options.null_values.clone());
        self.reads.push(Read { input, to, spelling: ParseOptions { null_values, ..spelling } });
        self.reads.len() - 1
    }

    /// Returns every folded name that some input accepts.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn claims(&self, folded: &str) -> &[Claim] {
        self.by_name.get(folded).map_or(&[], Vec::as_slice)
    }

    /// Returns the matches for dotted names, which may be paths into nested data.
    pub fn dotted(&self) -> Vec<(&str, Claim)> {
        let dotted = self.by_name.iter().filter(|(name, _)| name.contains('.'));
        let mut claims: Vec<_> =
            dotted.flat_map(|(name, claims)| claims.iter().map(|claim| (name.as_str(), *claim))).collect();
        claims.sort_by_key(|(name, claim)| (claim.rank, *name, claim.input));
        claims
    }

    /// Whether `name` is the exact name of another input, so that `a` and `A` can both be declared.
    pub fn belongs_to_another(&self, name: &str, claims: &[Claim], input: usize) -> bool {
        let is_exact = |input: usize| self.inputs[input].name == name;
        let is_twin = |other: usize| fold(&self.inputs[other].name) == fold(&self.inputs[input].name);
        claims.len() > 1
            && !is_exact(input)
            && claims.iter().any(|other| is_exact(other.input) && is_twin(other.input))
    }

    pub fn bind<N: AsRef<str>>(&self, columns: &[N]) -> Binding {
        let mut best = vec![None::<(u8, usize)>; self.inputs.len()];
        let mut twins = vec![None; self.inputs.len()];
        for (column, name) in columns.iter().map(N::as_ref).enumerate() {
            let claims = self.claims(&fold(name));
            for &Claim { input, rank } in claims {
                match best[input] {
                    _ if self.belongs_to_another(name, claims, input) => {}
                    Some((known, first)) if known == rank => twins[input] = Some((first, column)),
                    Some((known, _)) if known < rank => {}
                    _ => (best[input], twins[input]) = (Some((rank, column)), None),
                }
            }
        }
        let columns = best.into_iter().map(|best| best.map(|(_, column)| column)).collect();
        Binding { columns, twins: twins.into_iter().flatten().next() }
    }

    /// Returns, for each input, the partition folder that supplies its value.
    pub fn in_folders<'a>(&self, folders: &'a [Folder]) -> Vec<Option<&'a Folder>> {
        let mut found = vec![None; self.inputs.len()];
        for folder in folders {
            for claim in self.claims(&fold(&folder.0)) {
                found[claim.input].get_or_insert(folder);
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

    pub fn check_twins<N: AsRef<str>>(&self, columns: &[N]) -> Result<()> {
        let Some((first, second)) = self.twins else { return Ok(()) };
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
