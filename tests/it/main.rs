//! The end-to-end tests. They are one binary, because each would link all of DataFusion.

mod cases;
mod cli;
mod init;
mod properties;
mod support;
