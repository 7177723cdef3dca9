//! The end-to-end tests. They are one binary, because each would link all of DataFusion.

mod cases;
mod cli;
mod commits;
mod determinism;
mod example;
mod init;
mod library;
mod properties;
mod support;
