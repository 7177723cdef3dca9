//! What a file said of all its rows, and `_row` does not. The run that holds them keeps it in its record.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::DateTime;
use ingestia_core::plan::{Format, Plan, Source};
use ingestia_core::text::{Epoch, below, fold};
use serde::{Deserialize, Serialize};

use super::typed::Stored;
use crate::Result;
use crate::functions::Environment;
use crate::source::header::Header;
use crate::source::open::format_of_name;
use crate::source::reader::Request;
use crate::source::recipe::Recipe;
use crate::source::wanted::Wanted;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Form {
    pub family: Family,
    /// How many fields a record of text or a sheet should have. Zero if that is not known.
    pub width: usize,
    /// In a file without a header: the name that each field was given, and the columns that its folders gave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) positions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    folders: Vec<String>,
    /// The header's name for each column that it gives under an alias. A short row does not show it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    aliases: BTreeMap<String, String>,
    /// In a typed file, each column's type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    types: BTreeMap<String, String>,
    /// The folded names of the columns that were sensitive, should the dictionary forget them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
}

/// The formats whose values are read alike.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Family {
    #[default]
    Text,
    Json,
    Sheet,
    /// A sheet that counts its days from 1904.
    Sheet1904,
    /// Parquet, a Delta table or Arrow batches.
    Typed,
}

impl Family {
    pub(in crate::source) fn of_sheet(epoch: Epoch) -> Self {
        if epoch == Epoch::From1904 { Self::Sheet1904 } else { Self::Sheet }
    }

    pub(super) fn epoch(self) -> Option<Epoch> {
        match self {
            Self::Sheet => Some(Epoch::From1900),
            Self::Sheet1904 => Some(Epoch::From1904),
            _ => None,
        }
    }

    /// Whether dates and times are values of their own, rather than text.
    pub(super) fn has_moments(self) -> bool {
        !matches!(self, Self::Text | Self::Json)
    }
}

impl Form {
    /// For the rows of a run that kept no form, as far as the file's name and the dictionary tell.
    pub fn guess(identity: &str, source: &Source) -> Self {
        let family = match source.format.or_else(|| format_of_name(identity)) {
            _ if source.is_tabular() => Family::Typed,
            Some(Format::Csv | Format::Tsv) => Family::Text,
            Some(Format::Excel) => Family::Sheet,
            Some(Format::Parquet | Format::Delta) => Family::Typed,
            Some(Format::Json | Format::Jsonl) | None => Family::Json,
        };
        Self { family, ..Self::default() }
    }

    pub(in crate::source) fn of(family: Family) -> Self {
        Self { family, ..Self::default() }
    }

    pub(in crate::source) fn typed(fields: &arrow::datatypes::Fields) -> Self {
        let types = fields.iter().map(|field| (field.name().clone(), Stored::of(field).to_string()));
        Self { family: Family::Typed, types: types.collect(), ..Self::default() }
    }

    pub(in crate::source) fn with_header(self, header: &Header, request: &Request) -> Self {
        let width = header.names.len();
        if request.wanted.options.header != Some(false) {
            let wanted = &request.wanted;
            let aliases = header.names.iter().flat_map(|name| {
                let inputs = wanted.claims(&fold(name)).iter().map(|claim| &wanted.inputs[claim.input].name);
                inputs
                    .filter(move |input| fold(input) != fold(name))
                    .map(move |input| (input.clone(), name.clone()))
            });
            return Self { width, aliases: aliases.collect(), ..self };
        }
        let folders = request.folders.iter().map(|(name, _)| name.clone()).collect();
        Self { width, positions: header.names.clone(), folders, ..self }
    }

    pub(in crate::source) fn has_type(&self, column: &str) -> bool {
        self.types.contains_key(column)
    }

    /// What the file calls a source column.
    pub fn name_of<'a>(&'a self, column: &'a str) -> &'a str {
        self.aliases.get(column).map_or(column, String::as_str)
    }

    /// The columns' types, if the file had some and they were kept.
    pub(super) fn types(&self) -> Option<HashMap<String, Stored>> {
        let types = self.types.iter().map(|(name, spelled)| (name.clone(), Stored::parse(spelled)));
        (self.family == Family::Typed && !self.types.is_empty()).then(|| types.collect())
    }

    /// The fields that today's dictionary names otherwise, where they bind by position.
    pub(super) fn renames(&self, wanted: &Arc<Wanted>) -> Result<HashMap<String, String>> {
        if self.positions.is_empty() || wanted.options.header != Some(false) {
            return Ok(HashMap::new());
        }
        let folders = self.folders.iter().map(|name| (name.clone(), None)).collect();
        let request = Request { folders, ..Request::of(wanted.clone()) };
        let today = Header::by_position(&request, self.positions.len())?.names;
        Ok(self.positions.iter().cloned().zip(today).filter(|(old, new)| old != new).collect())
    }
}

/// The source columns that today's dictionary reads.
pub(crate) struct Needs(Arc<Wanted>);

impl Needs {
    pub fn of(plan: &Arc<Plan>) -> Result<Self> {
        Ok(Self(Recipe::new(plan.clone(), Environment { now: DateTime::UNIX_EPOCH })?.wanted))
    }

    /// Each old name with today's. Empty if the file no longer fits the dictionary.
    pub fn renames(&self, form: &Form) -> HashMap<String, String> {
        form.renames(&self.0).unwrap_or_default()
    }

    /// The columns that none of these names gives.
    pub fn lacking<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let (wanted, dotted) = (&self.0, self.0.dotted());
        let mut given = vec![false; wanted.inputs.len()];
        for name in names.map(fold) {
            let nested = dotted.iter().filter(|(path, _)| below(path, &name).is_some());
            let claims = wanted.claims(&name).iter().chain(nested.map(|(_, claim)| claim));
            claims.for_each(|claim| given[claim.input] = true);
        }
        let lacking = wanted.inputs.iter().zip(given).filter(|(_, is_given)| !is_given);
        lacking.map(|(input, _)| input.name.as_str()).collect()
    }
}
