//! Undoing and redoing loads.
