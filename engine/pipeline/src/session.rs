//! The state that all tables of one library call share.

use std::sync::Arc;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_common::resources::{ExecResources, MemoryBudget};
use ingestia_table::delta::Storage;

/// The configuration, storage and memory budget of one library call. A clone shares all three.
#[derive(Clone)]
pub struct Session {
    pub config: ExecConfig,
    /// In a dry run, a temporary overlay on the lake.
    pub storage: Storage,
    memory: MemoryBudget,
}

impl Session {
    pub fn new(config: ExecConfig, storage: Storage) -> Result<Self> {
        let storage = if config.dry_run { storage.overlaid()? } else { storage };
        Ok(Self { memory: MemoryBudget::new(config.memory_limit), config, storage })
    }

    /// Creates the session of one task on an executor that has `threads` threads. Each thread gets an equal part of the
    /// memory.
    pub fn of_task(config: ExecConfig, threads: usize) -> Result<Self> {
        let memory = MemoryBudget::per_thread(config.memory_limit, threads)?;
        let config = ExecConfig { memory_limit: Some(memory.limit as u64), ..config };
        Ok(Self { memory, ..Self::new(config, Storage::real())? })
    }

    /// Returns the session of the table at this position in the call, with a share of the memory.
    pub fn of_table(self, position: usize, share: f64) -> Self {
        let memory = self.memory.share(share);
        let memory_limit = if share < 1.0 { Some(memory.limit as u64) } else { self.config.memory_limit };
        Self { config: ExecConfig { position, memory_limit, ..self.config }, memory, ..self }
    }

    /// Creates the workers and buffers for one attempt at one table. Fails if the memory limit is too small.
    pub fn resources(&self) -> Result<Arc<ExecResources>> {
        ExecResources::new(&self.config, &self.memory).map(Arc::new)
    }
}
