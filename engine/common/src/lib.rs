//! The building blocks that every layer of the engine uses.
//!
//! `error`, `config`, `cancel` and `outcome` define the inputs and results of a call. `resources` gives a run its
//! worker pool and memory budget. `spill` and `keys` hold the data that may outgrow that budget, and `cast` converts
//! values strictly to their declared types.

pub mod cancel;
pub mod cast;
pub mod config;
pub mod error;
pub mod io_runtime;
pub mod keys;
pub mod maintenance;
pub mod metrics;
pub mod partitioned_spill;
pub mod resources;
pub mod spill;
pub mod util;
pub mod violations;
pub mod workers;
