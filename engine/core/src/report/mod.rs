//! A run's result in each kind of report.

pub mod markup;
pub mod words;
