//! Reports on runs and checks.

mod violations;

pub use self::violations::ViolationLog;
pub(crate) use self::violations::Violations;
