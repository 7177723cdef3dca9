//! What `revert` prints.
