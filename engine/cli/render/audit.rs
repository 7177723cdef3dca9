//! What `check` and `test` print.
