//! Reports on runs and checks.

/// Where every violation of a run goes.
pub struct ViolationLog {}
