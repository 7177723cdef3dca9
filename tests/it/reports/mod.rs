//! Reports of every kind.
