//! Column-level lineage: traces each stored column to its origins, through renames, transforms and partition fields.

use std::collections::BTreeSet;

use ingestia_core::expr::quote_name;
use ingestia_core::lineage::{Derivation, Effect, Field, Graph, Id, Kind, Origin};
use ingestia_core::plan::{Formula, Partition, Plan, SourceName, Value};
use ingestia_core::suggest::code;
use ingestia_core::text::fold;
use ingestia_sql::lineage::{Column, Language, Origins, QueryLineage};
use ingestia_table::schema::{Layout, SOURCE_FILE, VALID_FROM, VALID_TO};

/// Returns the columns of a layout's data files, followed by its partition fields.
pub(super) fn of_layout(layout: &Layout) -> Vec<Field> {
    let stored = layout.fields.iter().map(|field| (&field.name, field.data_type.clone(), field.nullable));
    let partition_fields = layout
        .partition_fields
        .iter()
        .map(|partition| (&partition.name, layout.partition_type(partition), true));
    let field =
        |(name, data_type, nullable)| Field { data_type: Some(data_type), nullable, ..Field::named(name) };
    stored.chain(partition_fields).map(field).collect()
}

pub(super) fn fields(plan: &Plan) -> Vec<Field> {
    let mut fields = of_layout(&Layout::of(plan));
    for ((field, column), mark) in fields.iter_mut().zip(&plan.columns).zip(plan.marks()) {
        field.description = column.description.clone();
        field.tags = column.tags.clone();
        field.sensitive = mark.is_some();
    }
    fields
}

/// Returns a derivation for each of [`fields`], and the input columns that determine the rows. Each input column that
/// is referenced is added to its dataset in `graph`.
pub(super) fn derive(
    plan: &Plan,
    output: &Id,
    source: &mut QueryLineage,
    language: Option<Language>,
    graph: &mut Graph,
) -> (Vec<Derivation>, Vec<Origin>) {
    let layout = Layout::of(plan);
    let derivations = vec![None; plan.columns.len()];
    let may_expose_literals =
        source.may_read_sensitive(graph) || plan.has_sensitive() || plan.inherited.reads_sensitive;
    let mut deriver = Deriver {
        plan,
        output,
        source,
        language,
        graph,
        masked: plan.masked(),
        may_expose_literals,
        derivations,
    };
    let mut columns: Vec<_> = (0..plan.columns.len()).map(|at| deriver.column(at)).collect();
    for field in &layout.fields[plan.columns.len()..] {
        columns.push(match (field.name.as_str(), plan.version_column()) {
            (VALID_FROM, Some(version)) => deriver.generated_column(VALID_FROM, version, None),
            (VALID_TO, Some(version)) => {
                let next = format!("lead({})", quote_name(&plan.columns[version].name));
                deriver.generated_column(VALID_TO, version, Some(next))
            }
            (name, _) => Derivation { column: name.to_owned(), ..Derivation::default() },
        });
    }
    for partition in &layout.partition_fields {
        let column = quote_name(&plan.columns[partition.column].name);
        let expression = match partition.grain {
            Partition::Value => None,
            Partition::Bucket(count) => Some(format!("bucket({count}, {column})")),
            grain => Some(format!("{grain}({column})")),
        };
        columns.push(deriver.generated_column(&partition.name, partition.column, expression));
    }
    let mut rows = deriver.source.dependencies.rows.clone();
    for formula in plan.row_formulas() {
        rows.extend(deriver.formula(formula, None).0.iter().map(|origin| origin.then(Effect::Filter, false)));
    }
    (columns, deriver.canonical_origins(rows))
}

/// Computes and caches the derivation of each declared column.
struct Deriver<'a> {
    plan: &'a Plan,
    output: &'a Id,
    source: &'a mut QueryLineage,
    /// The SQL dialect of the source's query.
    language: Option<Language>,
    graph: &'a mut Graph,
    masked: Vec<bool>,
    /// Whether any literal in the query may appear next to a sensitive value.
    may_expose_literals: bool,
    derivations: Vec<Option<Derivation>>,
}

impl Deriver<'_> {
    fn column(&mut self, at: usize) -> Derivation {
        // A chain of formulas can be as long as the table is wide, so use an explicit stack and not recursion.
        let mut stack = vec![at];
        while let Some(&next) = stack.last() {
            let needs = match &self.plan.columns[next].value {
                Value::Computed(formula) => formula.columns.as_slice(),
                Value::Read => &[],
            };
            match needs.iter().find(|&&needed| self.derivations[needed].is_none()) {
                Some(&needed) => stack.push(needed),
                None if self.derivations[next].is_some() => drop(stack.pop()),
                None => self.derivations[next] = Some(self.declared(next)),
            }
        }
        self.derivations[at].clone().unwrap_or_default()
    }

    fn declared(&mut self, at: usize) -> Derivation {
        let column = &self.plan.columns[at];
        let (origins, siblings, sql) = match &column.value {
            Value::Read => {
                let Column { origins, expression, .. } = self.read(&column.source);
                (origins, Origins::new(), expression)
            }
            Value::Computed(formula) => {
                let (origins, siblings) = self.formula(formula, Some(at));
                (origins, siblings, None)
            }
        };
        let origins = self.canonical_origins(origins);
        let reads_hidden = matches!(&column.value, Value::Computed(formula) if column.declassified && self.plan.reads_hidden(formula));
        let delicate =
            self.masked[at] || reads_hidden || origins.iter().any(|origin| self.graph.is_sensitive(origin));
        let expression = match &column.value {
            Value::Computed(formula) if delicate => Some(formula.ast.without_literals().to_string()),
            Value::Computed(formula) => Some(formula.ast.to_string()),
            Value::Read => sql
                .zip(self.language)
                .map(|(sql, language)| language.redacted(&sql, delicate || self.may_expose_literals)),
        };
        let siblings = siblings.into_iter().collect();
        Derivation { column: column.name.clone(), expression, origins, siblings, delicate }
    }

    /// Derives a column that the engine generates from the declared column at index `of`.
    fn generated_column(&mut self, name: &str, of: usize, expression: Option<String>) -> Derivation {
        let effect = if expression.is_some() { Effect::Transformation } else { Effect::Identity };
        let of = self.column(of);
        let origins: Origins = of.origins.iter().map(|origin| origin.then(effect, false)).collect();
        Derivation {
            column: name.to_owned(),
            expression,
            origins: origins.into_iter().collect(),
            siblings: vec![Origin::copy_of(self.output, &of.column).then(effect, false)],
            delicate: of.delicate,
        }
    }

    /// Returns a formula's origins in the inputs, and the columns of the same table that it reads.
    fn formula(&mut self, formula: &Formula, own: Option<usize>) -> (Origins, Origins) {
        let plan = self.plan;
        let mut origins = Origins::new();
        let mut siblings = Origins::new();
        for read in formula.ast.reads() {
            let is_match = |name: &String| fold(name) == fold(read.name);
            let found = match formula
                .columns
                .iter()
                .find(|&&at| Some(at) != own && is_match(&plan.columns[at].name))
            {
                Some(&at) => {
                    siblings.insert(
                        Origin::copy_of(self.output, &plan.columns[at].name).then(read.effect, read.masked),
                    );
                    self.column(at).origins.into_iter().collect()
                }
                None if fold(read.name) == SOURCE_FILE => continue,
                None => {
                    let declared = plan
                        .columns
                        .iter()
                        .map(|column| &column.source)
                        .find(|source| source.all().any(is_match));
                    let alone =
                        || SourceName { name: read.name.to_owned(), aliases: Vec::new(), optional: false };
                    self.read(&declared.cloned().unwrap_or_else(alone)).origins
                }
            };
            origins.extend(found.iter().map(|origin| origin.then(read.effect, read.masked)));
        }
        (origins, siblings)
    }

    /// Finds the source column by its name or an alias. A dotted name falls back to the parent column that contains the
    /// nested field.
    fn read(&mut self, name: &SourceName) -> Column {
        if let Some(column) = name.all().find_map(|name| self.source.column(name.trim())) {
            return column;
        }
        let mut parents = name.all().flat_map(|name| name.rmatch_indices('.').map(|(at, _)| &name[..at]));
        if let Some(parent) = parents.find_map(|parent| self.source.column(parent)) {
            let origins =
                parent.origins.iter().map(|origin| origin.then(Effect::Transformation, false)).collect();
            return Column { origins, ..parent };
        }
        if !name.optional {
            self.source.dependencies.notes.insert(format!("the source has no column {}", code(&name.name)));
        }
        Column::default()
    }

    /// Rewrites each origin's column name to the spelling in its dataset.
    fn canonical_origins(&mut self, origins: Origins) -> Vec<Origin> {
        let spell = |mut origin: Origin| {
            if let Some(dataset) = self.graph.datasets.get_mut(&origin.dataset) {
                let keeps_case = matches!(dataset.kind, Kind::Database { platform: "postgres", .. });
                let same = |one: &str, other: &str| one == other || (!keeps_case && fold(one) == fold(other));
                origin.column = dataset.spell(&origin.column, same);
            }
            origin
        };
        origins.into_iter().map(spell).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
