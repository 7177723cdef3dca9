//! What every layer of the engine uses: errors, settings, threads, memory, keys and the one strict conversion.

pub mod cancel;
pub mod cast;
pub mod config;
pub mod error;
pub mod io_runtime;
pub mod keys;
pub mod metrics;
pub mod outcome;
pub mod partitioned_spill;
pub mod resources;
pub mod spill;
pub mod util;
pub mod violations;
pub mod workers;
