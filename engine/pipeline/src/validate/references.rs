//! Checks the foreign keys that reference other tables.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::prelude::ident;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::keys::{FrozenKeySet, Keys};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, Test};
use ingestia_table::delta::{self, Snapshot};
use ingestia_table::schema::{IS_CURRENT, VALID_TO};
use tokio::sync::OnceCell;

use super::registry::CheckRegistry;
use super::unique_constraints::key_set;
use super::validated::{Cause, ValidatedChunk};
use crate::context::LoadContext;

pub(super) struct Reference {
    check: usize,
    columns: Vec<usize>,
    known: FrozenKeySet,
}

/// A lazily loaded cache of a load's parent keys. The tasks of one run on one executor share it, and so read the keys
/// once.
#[derive(Clone, Default)]
pub struct ParentKeys(Arc<OnceCell<Arc<Vec<Reference>>>>);

impl ParentKeys {
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Reference {
    pub async fn all(load: &LoadContext, shared: &ParentKeys) -> Result<Arc<Vec<Self>>> {
        match &load.assignment {
            None => Self::load_all(load).await.map(Arc::new),
            Some(assignment) if assignment.splits.slices.is_empty() => Ok(Arc::default()),
            Some(_) => {
                shared.0.get_or_try_init(async || Self::load_all(load).await.map(Arc::new)).await.cloned()
            }
        }
    }

    async fn load_all(load: &LoadContext) -> Result<Vec<Self>> {
        let mut references = Vec::new();
        for (at, check) in load.table.plan.checks.iter().enumerate() {
            if let Test::ForeignKey { columns, table, referenced } = &check.test
                && let Some(parent) = load.parents.get(table)
            {
                let known =
                    parent_keys(load, columns, parent, referenced).await.map_err(|error| match error {
                        ParentKeyError::Column(name) => {
                            let message = format!(
                                "`{}` points at the column `{name}`, which {table} does not have",
                                check.name
                            );
                            let help = format!(
                                "correct `reference.columns`, or apply the dictionary of {table} first"
                            );
                            Error::usage(Diagnostic::error(Code::UnknownColumn, message).with_help(help))
                        }
                        ParentKeyError::Other(error) => error,
                    })?;
                references.push(Self { check: at, columns: columns.clone(), known });
            }
        }
        Ok(references)
    }

    pub fn check_chunk(&self, registry: &CheckRegistry, validated: &mut ValidatedChunk) -> Result<()> {
        let keys = Keys::of(&validated.chunk.columns, &self.columns)?;
        let mut finder = self.known.finder();
        for row in (&validated.scopes[self.check] & &keys.non_null).set_indices() {
            if !finder.finds(keys.get(row))? {
                validated.fail(registry, row, self.check, Cause::Unmet);
            }
        }
        Ok(())
    }
}

enum ParentKeyError {
    Column(String),
    Other(Error),
}

impl<E: Into<Error>> From<E> for ParentKeyError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

async fn parent_keys(
    load: &LoadContext,
    columns: &[usize],
    parent: &Snapshot,
    referenced: &[String],
) -> Result<FrozenKeySet, ParentKeyError> {
    let mut rows = delta::session().read_table(parent.provider().await?)?;
    let stored_name = |name: &String| {
        let field = rows.schema().fields().iter().find(|field| field.name().eq_ignore_ascii_case(name));
        field.map(|field| ident(field.name())).ok_or_else(|| ParentKeyError::Column(name.clone()))
    };
    let names = referenced.iter().map(stored_name).collect::<Result<Vec<_>, _>>()?;
    if parent.has_column(IS_CURRENT) && parent.has_column(VALID_TO) {
        rows = rows.filter(ident(IS_CURRENT))?;
    }
    // The same column may be named twice.
    let names = names.into_iter().enumerate().map(|(at, name)| name.alias(at.to_string()));
    let mut batches = rows.select(names)?.execute_stream().await?;
    let mut known = key_set(load).expecting(parent.rows()?);
    while let Some(batch) = batches.try_next().await? {
        load.run.resources.workers.check()?;
        let keys = as_child(&load.table.plan, columns, batch.columns())?;
        known.extend(&keys, &keys.non_null)?;
    }
    Ok(known.finish()?)
}

/// Casts a parent's values to the types of the child's columns. A value that cannot be cast matches no child.
pub(super) fn as_child(plan: &Plan, child: &[usize], parent: &[ArrayRef]) -> Result<Keys> {
    let converted = child.iter().zip(parent).map(|(&column, values)| {
        ingestia_common::cast::array(values, &plan.columns[column].data_type).map(|(values, _)| values)
    });
    Keys::new(&converted.collect::<Result<Vec<_>>>()?)
}
