//! The command line: its arguments, its output and its exit statuses.

mod analyze;
mod query;
#[cfg(feature = "cluster")]
mod reference;
mod streams;
mod text;
mod usage;

use serde_json::json;

use crate::support::Sandbox;

/// A project whose table `t` takes `n,s` rows, and quarantines those with an `n` below 1.
fn project(rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let dictionary = json!({
        "table": {"on_invalid_row": "QUARANTINE"},
        "columns": {"n": {"data_type": "int"}, "s": {"data_type": "string"}},
        "quality_rules": {"positive": {"type": "expression", "expr": "n > 0", "severity": "QUARANTINE"}},
    });
    sandbox.define("t", &dictionary);
    sandbox.write("in/t/1.csv", format!("n,s\n{rows}"));
    sandbox
}
