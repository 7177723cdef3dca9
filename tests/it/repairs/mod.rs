//! Seeded loads, replacements and reverts, held against simple models. `SEEDS=200` runs more of them.

mod files;
mod keys;
mod output;

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

use crate::support::Sandbox;

fn seeds() -> Range<u64> {
    0..std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap())
}

/// Runs a command on `d/t.yaml` with a random number of threads, and gives the table's part of the output.
#[track_caller]
fn on_table(sandbox: &Sandbox, random: &mut Rng, command: &str, more: &[&str]) -> Value {
    let threads = random.u32(1..4).to_string();
    sandbox.json(&[&[command, "d/t.yaml", "--threads", &threads], more].concat(), 0)["tables"][0].take()
}

#[track_caller]
fn load(sandbox: &Sandbox, random: &mut Rng) -> String {
    on_table(sandbox, random, "apply", &[])["run_id"].as_str().unwrap().to_owned()
}

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort();
    rows
}
