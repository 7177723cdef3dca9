//! The end-to-end tests. They are one binary, because each would link all of DataFusion.

mod cases;
mod cli;
mod determinism;
mod example;
mod init;
mod properties;
mod support;
