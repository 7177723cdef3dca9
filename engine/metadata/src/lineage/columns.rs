//! A table's stored columns, and the origins of each: through renames, transforms and partition helpers.

use std::collections::BTreeSet;

use ingestia_core::expr::quote_name;
use ingestia_core::lineage::{Derivation, Effect, Field, Graph, Id, Kind, Origin};
use ingestia_core::plan::{Formula, Partition, Plan, SourceName, Value};
use ingestia_core::suggest::code;
use ingestia_core::text::fold;
use ingestia_sql::lineage::{Column, Language, Origins, QueryLineage};
use ingestia_table::schema::{Layout, SOURCE_FILE, VALID_FROM, VALID_TO};

/// The columns of a layout's files, and then its partition helpers.
pub(super) fn of_layout(layout: &Layout) -> Vec<Field> {
    let stored = layout.fields.iter().map(|field| (&field.name, field.data_type.clone(), field.nullable));
    let helpers = layout.helpers.iter().map(|helper| (&helper.name, layout.helper_type(helper), true));
    let field =
        |(name, data_type, nullable)| Field { data_type: Some(data_type), nullable, ..Field::named(name) };
    stored.chain(helpers).map(field).collect()
}

pub(super) fn fields(plan: &Plan) -> Vec<Field> {
    let mut fields = of_layout(&Layout::of(plan));
    for ((field, column), mark) in fields.iter_mut().zip(&plan.columns).zip(plan.marks()) {
        (field.description, field.tags) = (column.description.clone(), column.tags.clone());
        field.sensitive = mark.is_some();
    }
    fields
}

/// A derivation for each of [`fields`], and the origins of the rows. The inputs' datasets learn of each
/// column that is named.
pub(super) fn derive(
    plan: &Plan,
    output: &Id,
    source: &mut QueryLineage,
    language: Option<Language>,
    graph: &mut Graph,
) -> (Vec<Derivation>, Vec<Origin>) {
    let (layout, done) = (Layout::of(plan), vec![None; plan.columns.len()]);
    let is_unsure =
        source.may_read_sensitive(graph) || plan.has_sensitive() || plan.inherited.reads_sensitive;
    let mut deriver =
        Deriver { plan, output, source, language, graph, masked: plan.masked(), is_unsure, done };
    let mut columns: Vec<_> = (0..plan.columns.len()).map(|at| deriver.column(at)).collect();
    for field in &layout.fields[plan.columns.len()..] {
        columns.push(match (field.name.as_str(), plan.version_column()) {
            (VALID_FROM, Some(version)) => deriver.follower(VALID_FROM, version, None),
            (VALID_TO, Some(version)) => {
                let next = format!("lead({})", quote_name(&plan.columns[version].name));
                deriver.follower(VALID_TO, version, Some(next))
            }
            (name, _) => Derivation { column: name.to_owned(), ..Derivation::default() },
        });
    }
    for helper in &layout.helpers {
        let column = quote_name(&plan.columns[helper.column].name);
        let expression = match helper.grain {
            Partition::Value => None,
            Partition::Bucket(count) => Some(format!("bucket({count}, {column})")),
            grain => Some(format!("{grain}({column})")),
        };
        columns.push(deriver.follower(&helper.name, helper.column, expression));
    }
    let mut rows = deriver.source.reading.rows.clone();
    for formula in plan.row_formulas() {
        rows.extend(deriver.formula(formula, None).0.iter().map(|origin| origin.then(Effect::Filter, false)));
    }
    (columns, deriver.spelled(rows))
}

struct Deriver<'a> {
    plan: &'a Plan,
    output: &'a Id,
    source: &'a mut QueryLineage,
    /// That of the source's query.
    language: Option<Language>,
    graph: &'a mut Graph,
    masked: Vec<bool>,
    /// Whether any literal of the query may stand next to a sensitive value.
    is_unsure: bool,
    done: Vec<Option<Derivation>>,
}

impl Deriver<'_> {
    fn column(&mut self, at: usize) -> Derivation {
        // Formulas can form a chain as long as the table is wide, so it is not followed by recursion.
        let mut waiting = vec![at];
        while let Some(&next) = waiting.last() {
            let needs = match &self.plan.columns[next].value {
                Value::Computed(formula) => formula.columns.as_slice(),
                Value::Read => &[],
            };
            match needs.iter().find(|&&needed| self.done[needed].is_none()) {
                Some(&needed) => waiting.push(needed),
                None if self.done[next].is_some() => drop(waiting.pop()),
                None => self.done[next] = Some(self.declared(next)),
            }
        }
        self.done[at].clone().unwrap_or_default()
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
        let origins = self.spelled(origins);
        let reads_hidden = matches!(&column.value, Value::Computed(formula) if column.declassified && self.plan.reads_hidden(formula));
        let delicate =
            self.masked[at] || reads_hidden || origins.iter().any(|origin| self.graph.is_sensitive(origin));
        let expression = match &column.value {
            Value::Computed(formula) if delicate => Some(formula.ast.without_literals().to_string()),
            Value::Computed(formula) => Some(formula.ast.to_string()),
            Value::Read => {
                sql.zip(self.language).map(|(sql, language)| language.shown(&sql, delicate || self.is_unsure))
            }
        };
        let siblings = siblings.into_iter().collect();
        Derivation { column: column.name.clone(), expression, origins, siblings, delicate }
    }

    /// A column that the engine makes from one of the table's own.
    fn follower(&mut self, name: &str, of: usize, expression: Option<String>) -> Derivation {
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

    /// Its origins in the inputs, and the table's own columns that it reads.
    fn formula(&mut self, formula: &Formula, own: Option<usize>) -> (Origins, Origins) {
        let (plan, mut origins, mut siblings) = (self.plan, Origins::new(), Origins::new());
        for read in formula.ast.reads() {
            let is_it = |name: &String| fold(name) == fold(read.name);
            let found = match formula
                .columns
                .iter()
                .find(|&&at| Some(at) != own && is_it(&plan.columns[at].name))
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
                        .find(|source| source.all().any(is_it));
                    let alone =
                        || SourceName { name: read.name.to_owned(), aliases: Vec::new(), optional: false };
                    self.read(&declared.cloned().unwrap_or_else(alone)).origins
                }
            };
            origins.extend(found.iter().map(|origin| origin.then(read.effect, read.masked)));
        }
        (origins, siblings)
    }

    /// The source's column with one of these names, or else the one that a dotted name reaches into.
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
            self.source.reading.notes.insert(format!("the source has no column {}", code(&name.name)));
        }
        Column::default()
    }

    /// The origins, each with its column spelled as its dataset has it.
    fn spelled(&mut self, origins: Origins) -> Vec<Origin> {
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
