//! Maps source columns to the plan's columns.
//!
//! A `ColumnMapping` derives the `Projection` that the readers need. It then turns each part's rows into a chunk: some
//! columns are read directly, and the others are evaluated by a `Computation`.

mod assemble;
mod filter;
mod formula;
mod operand;
mod original;
mod time;
mod typing;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use ingestia_common::cast::ParseOptions;
use ingestia_common::error::{Error, Result};
use ingestia_core::plan::{Column, Formula, Plan, Value};
use ingestia_core::text::fold;
use ingestia_eval::Environment;
use ingestia_table::schema::SOURCE_LINE;

pub use self::assemble::PartContext;
use self::filter::Filter;
use self::formula::Computation;
pub use self::time::NameReader;
use crate::reader::Projection;

/// How each of the plan's columns is read or computed.
pub(super) struct ColumnMapping {
    pub projection: Arc<Projection>,
    plan: Arc<Plan>,
    /// The columns that are read directly, each with the index of its read.
    read: Vec<(usize, usize)>,
    /// The computed columns, in dependency order.
    computed: Vec<(usize, Computation)>,
    filter: Option<Filter>,
    delete_when: Option<Computation>,
    snapshot_time: Option<Computation>,
    /// For each read, whether a sensitive column is derived from its input. An error in another column must not show
    /// that value.
    sensitive: Vec<bool>,
}

impl ColumnMapping {
    pub fn new(plan: Arc<Plan>, environment: Environment) -> Result<Self> {
        let mut inputs = Inputs::new(&plan);
        let mut read = Vec::new();
        for (index, column) in
            plan.columns.iter().enumerate().filter(|(_, column)| column.value == Value::Read)
        {
            let input = inputs.declared(index);
            let parse_options = ParseOptions::of(column, &plan.source)?;
            read.push((
                index,
                inputs.projection.add_read(input, Some(column.data_type.clone()), parse_options),
            ));
        }
        let mut computed = Vec::new();
        for (index, formula) in in_dependency_order(&plan.columns)? {
            let reads = inputs.reads_of(formula, Some(index));
            let column = &plan.columns[index];
            let to = (column.data_type.clone(), ParseOptions::of(column, &plan.source)?);
            computed.push((index, Computation::new(&plan, formula, reads, environment, Some(to))));
        }
        let mut of_rows = |formula: &Formula, to| {
            Computation::new(&plan, formula, inputs.reads_of(formula, None), environment, to)
        };
        let condition = plan.filter.as_ref().map(|formula| of_rows(formula, None));
        let delete_when = plan.delete_when.as_ref().map(|formula| of_rows(formula, None));
        let snapshot_time = plan
            .snapshot_time
            .as_ref()
            .map(|time| of_rows(&time.formula, Some((time.data_type.clone(), ParseOptions::default()))));
        let mut projection = inputs.finish();
        projection.inputs.iter_mut().for_each(|input| input.sensitive = plan.hides_source(&input.name));
        let filter = condition.map(|condition| {
            let own = with_dependencies(&computed, &condition.columns);
            for at in reads_of(&read, &computed, &own).chain(condition.reads.iter().copied()) {
                projection.inputs[projection.reads[at].input].decides_filter = true;
            }
            let columns =
                Vec::from_iter(plan.row_formulas().flat_map(|formula| formula.columns.iter().copied()));
            Filter { condition, needed: with_dependencies(&computed, &columns) }
        });
        let sensitive = projection.reads.iter().map(|read| projection.inputs[read.input].sensitive).collect();
        Ok(Self {
            projection: Arc::new(projection),
            plan,
            read,
            computed,
            filter,
            delete_when,
            snapshot_time,
            sensitive,
        })
    }
}

/// Collects the distinct source columns that a plan refers to.
struct Inputs<'a> {
    columns: &'a [Column],
    projection: Projection,
    /// For each of the plan's columns, the input for its declared source name, if anything reads it.
    declared: Vec<Option<usize>>,
    undeclared: HashMap<String, usize>,
    /// The uncast read of each input, keyed by the input and by whether the expression only casts it.
    uncast_reads: HashMap<(usize, bool), usize>,
}

impl<'a> Inputs<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self {
            columns: &plan.columns,
            projection: Projection::new(plan.source.clone()),
            declared: vec![None; plan.columns.len()],
            undeclared: HashMap::default(),
            uncast_reads: HashMap::default(),
        }
    }

    fn declared(&mut self, column: usize) -> usize {
        *self.declared[column]
            .get_or_insert_with(|| self.projection.add_declared(&self.columns[column].source, None))
    }

    /// Returns the reads for the source columns of an expression. `own` is the column that it computes, if any.
    fn reads_of(&mut self, formula: &Formula, own: Option<usize>) -> Vec<usize> {
        let read = |name: &String| {
            let input = self.input(name, own);
            let drops_nanos = formula.ast.only_casts(name);
            let parse_options = ParseOptions { drops_nanos, ..ParseOptions::default() };
            *self
                .uncast_reads
                .entry((input, drops_nanos))
                .or_insert_with(|| self.projection.add_read(input, None, parse_options))
        };
        formula.source_columns.iter().map(read).collect()
    }

    fn input(&mut self, name: &str, own: Option<usize>) -> usize {
        let folded = fold(name);
        let is_named = |column: &usize| {
            let source = &self.columns[*column].source;
            [&source.name].into_iter().chain(&source.aliases).any(|known| fold(known) == folded)
        };
        match (own.into_iter().chain(0..self.columns.len()).find(is_named), own) {
            (Some(column), _) => self.declared(column),
            // A column's own target name refers to its source column, unless the source has a column with that very
            // name.
            (None, Some(own)) if fold(&self.columns[own].name) == folded => {
                let input = self.projection.add_declared(&self.columns[own].source, Some(name));
                self.declared[own].get_or_insert(input);
                input
            }
            (None, _) => {
                let input = *self
                    .undeclared
                    .entry(folded)
                    .or_insert_with(|| self.projection.add_input(name, true, &[&[name]]));
                self.projection.inputs[input].optional &=
                    is_source_line(name) || own.is_some_and(|own| self.columns[own].source.optional);
                input
            }
        }
    }

    fn finish(mut self) -> Projection {
        self.projection.positions = self.declared.into_iter().flatten().collect();
        self.projection
    }
}

/// An expression reads this name as the row's line, unless the source is a table that has such a column.
fn is_source_line(name: &str) -> bool {
    name.eq_ignore_ascii_case(SOURCE_LINE)
}

/// Returns `columns`, and all the columns that they are computed from.
fn with_dependencies(computed: &[(usize, Computation)], columns: &[usize]) -> BTreeSet<usize> {
    let mut all = BTreeSet::from_iter(columns.iter().copied());
    for (column, computation) in computed.iter().rev() {
        if all.contains(column) {
            all.extend(&computation.columns);
        }
    }
    all
}

/// Returns the reads from which these columns take their values.
fn reads_of<'a>(
    read: &'a [(usize, usize)],
    computed: &'a [(usize, Computation)],
    columns: &'a BTreeSet<usize>,
) -> impl Iterator<Item = usize> + 'a {
    let computed = computed.iter().flat_map(|(column, own)| own.reads.iter().map(|read| (*column, *read)));
    read.iter().copied().chain(computed).filter(|(column, _)| columns.contains(column)).map(|(_, read)| read)
}

fn in_dependency_order(columns: &[Column]) -> Result<Vec<(usize, &Formula)>> {
    let mut done: Vec<_> = columns.iter().map(|column| column.value == Value::Read).collect();
    let mut order = Vec::new();
    while done.contains(&false) {
        let before = order.len();
        for (index, column) in columns.iter().enumerate() {
            if let Value::Computed(formula) = &column.value
                && !done[index]
                && formula.columns.iter().all(|&needed| done[needed])
            {
                done[index] = true;
                order.push((index, formula));
            }
        }
        if order.len() == before {
            return Err(Error::internal("the plan's columns are computed in a cycle"));
        }
    }
    Ok(order)
}
