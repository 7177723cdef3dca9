//! Seeded loads, replacements and reverts, compared with simple models. `SEEDS=200` runs more of them.

mod files;
mod output;
mod runs;

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

use crate::support::Sandbox;

fn seeds() -> Range<u64> {
    0..std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap())
}

/// Runs a command on `d/t.yaml` with a random number of threads, and returns the table's part of the output.
#[track_caller]
fn on_table(sandbox: &Sandbox, random: &mut Rng, command: &str, more: &[&str]) -> Value {
    let threads = random.u32(1..4).to_string();
    sandbox.json(&[&[command, "d/t.yaml", "--threads", &threads], more].concat(), 0)["tables"][0].take()
}

#[track_caller]
fn load(sandbox: &Sandbox, random: &mut Rng) -> String {
    on_table(sandbox, random, "apply", &[])["run_id"].as_str().unwrap().to_owned()
}

/// Returns what the revert undid, or `None` if it was properly refused: with a suggested fix, and without a commit.
#[track_caller]
fn try_revert(sandbox: &Sandbox, run: &str) -> Option<Value> {
    let version = sandbox.version("t");
    let output = sandbox.run(&["revert", "d/t.yaml", "--run", run, "--format", "json"]);
    if output.json()["tables"][0]["status"] == "applied" {
        return Some(output.exits(0).json()["tables"][0]["reverted"].take());
    }
    output.exits(2).says("--rebuild");
    assert_eq!(sandbox.version("t"), version);
    None
}

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort();
    rows
}
