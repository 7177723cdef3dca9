//! One module for each command.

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
