//! The library's operations, with one module for each command.
//!
//! Loads, replays, reverts and erasures implement `transaction::Operation`, and share its commit loop. `optimize` and
//! `vacuum` make their own commits. The other modules write nothing to the lake.

pub mod apply;
pub mod check;
pub mod discover;
pub mod erase;
pub mod init;
pub mod optimize;
pub mod plan;
pub mod quarantine;
pub mod query;
pub mod replay;
pub mod report;
pub mod revert;
pub mod test;
pub mod vacuum;
