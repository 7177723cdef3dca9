//! Name resolution: the relations and columns that are in scope in a query.

use ingestia_core::lineage::{Id, Origin};

use super::language::Language;
use super::{KnownTable, Origins};

/// A column of a relation, with its lineage.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Column {
    pub name: String,
    pub origins: Origins,
    /// The SQL that last computed it. None for a table's own column.
    pub expression: Option<String>,
}

/// A group of columns whose names and number are not known.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum UnknownColumns {
    Table(Id),
    /// The columns of a table function, which all derive from its arguments, or of a relation that was not identified.
    Derived(Origins),
}

impl UnknownColumns {
    fn column(&self, name: &str) -> Column {
        let origins = match self {
            Self::Table(id) => [Origin::copy_of(id, name)].into(),
            Self::Derived(origins) => origins.clone(),
        };
        Column { name: name.to_owned(), origins, expression: None }
    }
}

/// The columns of a table, a join or a query's result.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Relation {
    pub columns: Vec<Column>,
    /// The groups of unknown columns, each with the number of known columns before it.
    pub unresolved: Vec<(usize, UnknownColumns)>,
}

/// The result of looking up a column name.
pub(super) enum Lookup {
    Found(Column),
    /// The name is not a known column, but only one group of unknown columns could contain it.
    Presumed(Column),
    Ambiguous,
    Missing,
}

impl Relation {
    pub fn of(KnownTable { id, columns }: KnownTable) -> Self {
        let table = UnknownColumns::Table(id);
        match columns {
            Some(names) => Self::listed(names.iter().map(|name| table.column(name))),
            None => Self { columns: Vec::new(), unresolved: vec![(0, table)] },
        }
    }

    pub fn listed(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), unresolved: Vec::new() }
    }

    pub fn derived_from(origins: Origins) -> Self {
        Self { columns: Vec::new(), unresolved: vec![(0, UnknownColumns::Derived(origins))] }
    }

    pub fn unknown() -> Self {
        Self::derived_from(Origins::new())
    }

    /// Returns the number of leading columns whose position is certain.
    pub fn known_positions(&self) -> usize {
        self.unresolved.first().map_or(self.columns.len(), |(before, _)| *before)
    }

    pub fn append(&mut self, other: Self) {
        let known = self.columns.len();
        self.unresolved
            .extend(other.unresolved.into_iter().map(|(before, unresolved)| (known + before, unresolved)));
        self.columns.extend(other.columns);
    }

    pub fn remove(&mut self, name: &str, language: Language) {
        while let Some(at) = self.columns.iter().position(|column| language.same(&column.name, name)) {
            self.columns.remove(at);
            self.unresolved
                .iter_mut()
                .filter(|(before, _)| *before > at)
                .for_each(|(before, _)| *before -= 1);
        }
    }

    /// The origins of all its known columns.
    pub fn origins(&self) -> Origins {
        self.columns.iter().flat_map(|column| column.origins.iter().cloned()).collect()
    }

    /// Looks up a column. A valid query has no ambiguous name, so a match on a known column rules out the unknown ones.
    pub fn find(&self, name: &str, language: Language) -> Lookup {
        let mut found: Vec<_> =
            self.columns.iter().filter(|known| language.same(&known.name, name)).collect();
        if found.iter().any(|known| known.name == name) {
            found.retain(|known| known.name == name);
        }
        match (found.as_slice(), self.unresolved.as_slice()) {
            ([first, rest @ ..], _) if rest.iter().all(|other| other.origins == first.origins) => {
                Lookup::Found((*first).clone())
            }
            ([], []) => Lookup::Missing,
            ([], [(_, first), rest @ ..]) if rest.iter().all(|(_, other)| other == first) => {
                Lookup::Presumed(first.column(name))
            }
            _ => Lookup::Ambiguous,
        }
    }
}

/// The relations that a FROM clause, or a part of one, brings into scope.
#[derive(Debug, Clone, Default)]
pub(super) struct Inputs {
    /// Each table under its alias, or else under the parts of its name.
    pub named: Vec<(Vec<String>, Relation)>,
    /// The columns that `*` expands to.
    pub all: Relation,
}

impl Inputs {
    pub fn one(name: Vec<String>, relation: Relation) -> Self {
        Self { all: relation.clone(), named: vec![(name, relation)] }
    }

    pub fn append(&mut self, other: Self) {
        self.named.extend(other.named);
        self.all.append(other.all);
    }
}

/// The tables of one SELECT, linked to the scopes of the enclosing SELECTs.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub inputs: &'a Inputs,
    pub outer: Option<&'a Scope<'a>>,
    /// The SELECT's own result columns, in the clauses that may refer to them.
    pub results: Option<Results<'a>>,
    pub windows: &'a [(String, Origins)],
}

/// A SELECT's result columns, with their precedence over its input columns.
#[derive(Clone, Copy)]
pub(super) enum Results<'a> {
    /// They take precedence, as in ORDER BY.
    First(&'a Relation),
    /// They rank below the known input columns, as in GROUP BY.
    Second(&'a Relation),
    /// They apply only if no input column can have the name, as in SQLite's WHERE.
    Last(&'a Relation),
}

impl<'a> Scope<'a> {
    pub fn new(inputs: &'a Inputs, outer: Option<&'a Scope<'a>>) -> Self {
        Self { inputs, outer, results: None, windows: &[] }
    }

    pub fn seeing(self, results: Results<'a>) -> Self {
        Self { results: Some(results), ..self }
    }

    /// Resolves a table qualifier such as `o` or `sales.orders`.
    pub fn table(&self, qualifier: &[String], language: Language) -> Option<&'a Relation> {
        let ends_alike = |name: &[String]| {
            let mut pairs = name.iter().rev().zip(qualifier.iter().rev());
            !name.is_empty() && pairs.all(|(one, other)| language.same(one, other))
        };
        let alike = self.inputs.named.iter().filter(|(name, _)| ends_alike(name));
        let best =
            alike.min_by_key(|(name, _)| (!name.ends_with(qualifier), name.len().abs_diff(qualifier.len())));
        best.map(|(_, relation)| relation).or_else(|| self.outer?.table(qualifier, language))
    }

    /// Resolves an unqualified column name.
    pub fn find(&self, name: &str, language: Language) -> Lookup {
        let outer = || self.outer.map_or(Lookup::Missing, |outer| outer.find(name, language));
        let own = self.inputs.all.find(name, language);
        let result = match (self.results, &own) {
            (Some(Results::First(results)), _)
            | (Some(Results::Second(results)), Lookup::Presumed(_) | Lookup::Ambiguous | Lookup::Missing)
            | (Some(Results::Last(results)), Lookup::Missing) => results.find(name, language),
            _ => Lookup::Missing,
        };
        match (result, own) {
            (found @ Lookup::Found(_), _) => found,
            (_, Lookup::Missing) => outer(),
            (_, Lookup::Presumed(column)) => match outer() {
                Lookup::Missing => Lookup::Presumed(column),
                Lookup::Found(other) | Lookup::Presumed(other) if other == column => Lookup::Presumed(column),
                _ => Lookup::Ambiguous,
            },
            (_, own) => own,
        }
    }
}
