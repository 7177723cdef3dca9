//! Crashes, races and signals.
