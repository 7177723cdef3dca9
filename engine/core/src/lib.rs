//! The parts of Ingestia that need no data: dictionaries, expressions, plans and text parsing.
//!
//! `document` parses a YAML or JSON file, `dictionary` gives it Rust types, and `check` validates it and builds a
//! `plan::Plan`. Problems are reported as `diagnostic::Diagnostic`s, and `outcome` has the types that describe a
//! finished run.
//!
//! Nothing here uses Arrow, DataFusion, Tokio, the file system or a clock. The crate is internal and has no stable API;
//! programs use the `ingestia` crate.

pub mod check;
pub mod diagnostic;
pub mod dictionary;
pub mod discover;
pub mod document;
pub mod draft;
pub mod envelope;
pub mod expr;
pub mod hash;
pub mod lineage;
pub mod outcome;
pub mod paths;
pub mod pattern;
mod personal;
pub mod plan;
pub mod redact;
pub mod report;
pub mod suggest;
pub mod text;
pub mod types;
pub mod url;
pub mod words;
