//! A run's result in each kind of report.
