//! Replace, rebuild and revert.
