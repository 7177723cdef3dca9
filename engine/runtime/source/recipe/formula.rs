//! Evaluates one `transform_expr` or `delete_when`, typed for the source columns that a file has.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use foldhash::HashMap;
use ingestia_core::expr::{self, Ast, Scope};
use ingestia_core::plan::{Formula, Plan};
use ingestia_core::types::DataType;
use parking_lot::Mutex;

use crate::convert::{self, Reasons, Spelling};
use crate::functions::{Environment, Program};
use crate::source::problems::rejection;
use crate::source::reader::Values;
use crate::{Error, ErrorKind, Result};

const SOURCE_FILE: &str = "_source_file";

/// Its slots are the plan's columns that it needs, then the source columns, then the file's identity.
pub(super) struct Computation {
    pub columns: Vec<usize>,
    /// The reads that hold its source columns.
    pub reads: Vec<usize>,
    ast: Ast,
    /// All but the source columns.
    scope: Scope,
    source_names: Vec<String>,
    reads_identity: bool,
    is_condition: bool,
    environment: Environment,
    /// By the types of the source columns, which most files share.
    programs: Mutex<HashMap<Vec<DataType>, Result<Arc<Program>>>>,
}

impl Computation {
    pub fn new(
        plan: &Plan,
        formula: &Formula,
        reads: Vec<usize>,
        environment: Environment,
        is_condition: bool,
    ) -> Self {
        let mut scope = Scope::new();
        for (slot, column) in formula.columns.iter().map(|&index| &plan.columns[index]).enumerate() {
            scope.add(&column.name, slot, Some(column.data_type.clone()));
        }
        scope.add(SOURCE_FILE, formula.columns.len() + reads.len(), Some(DataType::String));
        Self {
            columns: formula.columns.clone(),
            reads,
            ast: formula.ast.clone(),
            scope,
            source_names: formula.source_columns.clone(),
            reads_identity: formula
                .ast
                .names()
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(SOURCE_FILE)),
            is_condition,
            environment,
            programs: Mutex::default(),
        }
    }

    /// The results, and the rows that raised an error. A row may be listed twice.
    pub fn run(
        &self,
        columns: &[ArrayRef],
        values: &[Values],
        identity: &str,
        rows: usize,
    ) -> Result<(ArrayRef, Reasons)> {
        let mut slots: Vec<_> = self.columns.iter().map(|&column| columns[column].clone()).collect();
        let held = || self.reads.iter().map(|&read| &values[read]);
        let mut errors = Reasons::new();
        let program = match self.program(held().map(|values| values.data_type.clone()).collect()) {
            Ok(program) => {
                slots.extend(held().map(|values| values.converted.array.clone()));
                program
            }
            // JSON is held as text, unless the expression takes it for a boolean or reaches into it.
            Err(error)
                if error.kind() == ErrorKind::Rejected && held().any(|values| values.shape.is_some()) =>
            {
                let shape = |values: &Values| values.shape.as_ref().unwrap_or(&values.data_type).clone();
                let lenient = Spelling { null_values: Some(Vec::new()), ..Spelling::default() };
                for values in held() {
                    let shaped = convert::from_array(&values.converted.array, &shape(values), &lenient)?;
                    errors.extend(shaped.reasons(&shape(values)));
                    slots.push(shaped.array);
                }
                self.program(held().map(shape).collect())?
            }
            Err(error) => return Err(error),
        };
        let identities = std::iter::repeat_n(identity, if self.reads_identity { rows } else { 0 });
        slots.push(Arc::new(StringViewArray::from_iter_values(identities)));
        let evaluated = program.run(&slots, rows)?;
        errors.extend(evaluated.errors);
        Ok((evaluated.values, errors))
    }

    fn program(&self, types: Vec<DataType>) -> Result<Arc<Program>> {
        self.programs.lock().entry(types).or_insert_with_key(|types| self.compile(types)).clone()
    }

    fn compile(&self, types: &[DataType]) -> Result<Arc<Program>> {
        let mut scope = self.scope.clone();
        for (at, (name, data_type)) in self.source_names.iter().zip(types).enumerate() {
            scope.add(name, self.columns.len() + at, Some(data_type.clone()));
        }
        let bind = if self.is_condition { expr::bind_condition } else { expr::bind };
        let typed = bind(&self.ast, &scope).map_err(|error| self.does_not_fit(types, &error.message))?;
        Program::compile(&typed, &self.environment).map(Arc::new)
    }

    fn does_not_fit(&self, types: &[DataType], why: &str) -> Error {
        let held =
            self.source_names.iter().zip(types).map(|(name, data_type)| format!("`{name}` as {data_type}"));
        let held = held.collect::<Vec<_>>().join(", ");
        rejection(
            "expression_mismatch",
            format!("the expression `{}` does not fit this file, which holds {held}: {why}", self.ast),
            "CAST the source column in the expression",
        )
    }
}
