//! Choosing a source's rows and columns in the dictionary, and sharing keys between dictionaries.

mod defaults;
mod filter;
mod new_columns;

use serde_json::Value;

use crate::support::Sandbox;

/// Applies the project, and returns the outcome of its last table.
fn apply(sandbox: &Sandbox) -> Value {
    sandbox.json(&["apply", "d"], 0)["tables"].as_array_mut().unwrap().pop().unwrap()
}
