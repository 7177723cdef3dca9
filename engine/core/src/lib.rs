//! What Ingestia can decide without data: dictionaries, expressions, plans and text parsing.
//!
//! Nothing here touches Arrow, DataFusion, Tokio, a file or a clock. The crate is internal and has
//! no stable API; programs use the `ingestia` crate.

pub mod check;
pub mod diagnostic;
pub mod dictionary;
pub mod discover;
pub mod document;
pub mod draft;
pub mod expr;
pub mod hash;
pub mod lineage;
pub mod outcome;
pub mod pattern;
mod personal;
pub mod plan;
pub mod redact;
pub mod report;
pub mod suggest;
pub mod text;
pub mod types;
