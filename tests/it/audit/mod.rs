//! `check`, `test` and rules on a whole run.
