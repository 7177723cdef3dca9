//! The state that validation needs besides the dictionary and the stored rows.

use std::sync::Arc;

use ingestia_common::error::Result;

use super::deferred_constraints;
use super::distributed::KeyFailures;
use super::references::ParentKeys;
use crate::context::LoadContext;
use crate::erased::ErasedValues;
use crate::merge::MergeState;
use crate::table_state::TableState;

/// State from earlier runs and other tasks. The default is enough to explain a plan, and to validate stored rows.
#[derive(Clone, Default)]
pub struct ValidationState {
    /// Needed because a row that the merge will discard must not free the unique values of the stored row.
    pub merge: Arc<MergeState>,
    /// Incoming rows with these values are skipped.
    pub erased: Arc<ErasedValues>,
    pub parent_keys: ParentKeys,
    /// In one task of a distributed run: the rows that fail a key constraint. None until other tasks have decided that.
    pub key_failures: Option<Arc<KeyFailures>>,
}

impl ValidationState {
    pub async fn load(table_state: &TableState, load: &LoadContext) -> Result<Self> {
        let erased = if load.inputs.is_empty() {
            ErasedValues::default()
        } else {
            ErasedValues::of(table_state).await?
        };
        let merge = MergeState::load(table_state, load, deferred_constraints::is_needed(load)).await?;
        Ok(Self { merge: Arc::new(merge), erased: Arc::new(erased), ..Self::default() })
    }
}
