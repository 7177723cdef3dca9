//! Asking a run to end early.

/// Ends the calls that were given it, as soon as that is safe.
#[derive(Debug, Clone, Default)]
pub struct Stop {}
