//! Source files become chunks of typed rows.

mod chunk;

pub(crate) use self::chunk::{Chunk, Fault, FaultKind, Original};
