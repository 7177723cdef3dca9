//! The end-to-end tests. They are one binary, because each would link all of DataFusion.

mod audit;
mod cases;
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod commits;
mod databases;
mod determinism;
mod example;
mod growth;
mod init;
mod library;
mod lineage;
mod plans;
mod privacy;
mod properties;
mod quarantine;
mod repairs;
mod reports;
mod safety;
mod shaping;
mod support;
