//! How a plan's columns come from a source's: some are read, and some computed from others.

mod assemble;
mod formula;
mod original;
mod time;

use std::sync::Arc;

use foldhash::HashMap;
use ingestia_core::plan::{Column, Formula, Plan, Value};
use ingestia_core::text::fold;
use ingestia_core::types::DataType;

pub(super) use self::assemble::Place;
use self::formula::Computation;
pub(crate) use self::time::NameReader;
use super::wanted::Wanted;
use crate::convert::Spelling;
use crate::functions::Environment;
use crate::{Error, Result};

pub(super) struct Recipe {
    pub wanted: Arc<Wanted>,
    plan: Arc<Plan>,
    /// The columns that are read, each with its read.
    read: Vec<(usize, usize)>,
    /// The columns that are computed, each after those that it needs, with the spelling of its results.
    computed: Vec<(usize, Computation, Spelling)>,
    delete_when: Option<Computation>,
    snapshot_time: Option<(Computation, DataType)>,
    /// For each read, whether a sensitive column comes from its input. Another column's fault must not show it.
    sensitive: Vec<bool>,
}

impl Recipe {
    pub fn new(plan: Arc<Plan>, environment: Environment) -> Result<Self> {
        let mut inputs = Inputs::new(&plan);
        let mut read = Vec::new();
        for (index, column) in
            plan.columns.iter().enumerate().filter(|(_, column)| column.value == Value::Read)
        {
            let (input, spelling) = (inputs.declared(index), Spelling::of(column, &plan.source)?);
            read.push((index, inputs.wanted.add_read(input, Some(column.data_type.clone()), spelling)));
        }
        let mut computed = Vec::new();
        for (index, formula) in in_dependency_order(&plan.columns)? {
            let reads = formula.source_columns.iter().map(|name| inputs.held(name, Some(index))).collect();
            let computation = Computation::new(&plan, formula, reads, environment, false);
            computed.push((index, computation, Spelling::of(&plan.columns[index], &plan.source)?));
        }
        let mut of_rows = |formula: &Formula, is_condition| {
            let reads = formula.source_columns.iter().map(|name| inputs.held(name, None)).collect();
            Computation::new(&plan, formula, reads, environment, is_condition)
        };
        let delete_when = plan.delete_when.as_ref().map(|formula| of_rows(formula, true));
        let snapshot_time =
            plan.snapshot_time.as_ref().map(|time| (of_rows(&time.formula, false), time.data_type.clone()));
        let mut wanted = inputs.finish();
        wanted.inputs.iter_mut().for_each(|input| input.sensitive = plan.hides_source(&input.name));
        let sensitive = wanted.reads.iter().map(|read| wanted.inputs[read.input].sensitive).collect();
        Ok(Self { wanted: Arc::new(wanted), plan, read, computed, delete_when, snapshot_time, sensitive })
    }
}

/// Gathers the source columns that a plan names, each once.
struct Inputs<'a> {
    columns: &'a [Column],
    wanted: Wanted,
    /// For each of the plan's columns, the input of its key, if something reads that.
    declared: Vec<Option<usize>>,
    undeclared: HashMap<String, usize>,
    /// For an input, its read as the source holds it.
    held: HashMap<usize, usize>,
}

impl<'a> Inputs<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self {
            columns: &plan.columns,
            wanted: Wanted::new(plan.source.clone()),
            declared: vec![None; plan.columns.len()],
            undeclared: HashMap::default(),
            held: HashMap::default(),
        }
    }

    fn declared(&mut self, column: usize) -> usize {
        *self.declared[column]
            .get_or_insert_with(|| self.wanted.add_declared(&self.columns[column].source, None))
    }

    /// The read of a source column that the expression of column `own` names.
    fn held(&mut self, name: &str, own: Option<usize>) -> usize {
        let folded = fold(name);
        let is_named = |column: &usize| {
            let source = &self.columns[*column].source;
            [&source.name].into_iter().chain(&source.aliases).any(|known| fold(known) == folded)
        };
        let input = match (own.into_iter().chain(0..self.columns.len()).find(is_named), own) {
            (Some(column), _) => self.declared(column),
            // A column's own target name means its key, unless the source has that very name.
            (None, Some(own)) if fold(&self.columns[own].name) == folded => {
                let input = self.wanted.add_declared(&self.columns[own].source, Some(name));
                self.declared[own].get_or_insert(input);
                input
            }
            (None, _) => *self
                .undeclared
                .entry(folded)
                .or_insert_with(|| self.wanted.add_input(name, false, &[&[name]])),
        };
        *self.held.entry(input).or_insert_with(|| self.wanted.add_read(input, None, Spelling::default()))
    }

    fn finish(mut self) -> Wanted {
        self.wanted.positions = self.declared.into_iter().flatten().collect();
        self.wanted
    }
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
