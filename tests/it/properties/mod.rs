//! Seeded random workloads, compared with simple models. `SEEDS=200` runs more of them.

mod changes;
mod constraints;
mod memory;

use serde_json::Value;

use crate::support::Sandbox;

pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(quick, |count| count.parse().unwrap())
}

/// Applies `d/`, and returns the first table's part of the output.
#[track_caller]
fn apply(sandbox: &Sandbox, threads: u32, more: &[&str]) -> Value {
    let threads = threads.to_string();
    sandbox.json(&[&["apply", "d", "--threads", &threads], more].concat(), 0)["tables"][0].take()
}

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort();
    rows
}
