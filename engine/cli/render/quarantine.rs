//! What the `quarantine` commands print.
