//! Processes that die in mid-run.

use std::process::{Child, Command, Stdio};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use serde_json::json;

use super::{ORIGIN, ProjectPair, apply, normalized};
use crate::support::{Cluster, Output, Sandbox};

/// A stored table, and a file to merge into it that keeps each step busy for a while.
fn merge() -> ProjectPair {
    let (pair, mut random) = (ProjectPair::new(), fastrand::Rng::with_seed(1));
    let mut file = |rows: u32| {
        let row = |_| {
            format!("{},{},{},{}\n", random.u32(..30_000), random.u8(..9), random.u8(..3), random.i8(-1..2))
        };
        format!("k,p,n,v\n{}", String::from_iter((0..rows).map(row)))
    };
    let (first, second, int) = (file(20_000), file(40_000), json!({"data_type": "int"}));
    pair.each(|sandbox| {
        let columns = json!({
            "k": {"data_type": "int", "key": true},
            "p": {"data_type": "int", "partition": true},
            "n": {"data_type": "int", "delta_column": true},
            "v": int,
        });
        let rules = json!({"r": {"type": "expression", "expr": "p < 8", "severity": "QUARANTINE"}});
        let table = json!({"write_mode": "merge", "delete_when": "v < 0"});
        sandbox.define("t", &json!({"table": table, "columns": columns, "quality_rules": rules}));
        sandbox.write("in/t/1.csv", &first);
        Output::of(&mut apply(sandbox, &["d"])).exits(0);
        sandbox.write("in/t/2.csv", &second);
    });
    pair
}

fn submit(sandbox: &Sandbox, cluster: &Cluster) -> Child {
    apply(sandbox, &["d"])
        .args(cluster.flags("6"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Waits for the driver to exit. A run that hangs is interrupted, so that its test fails.
fn wait_for_exit(driver: Child) -> Output {
    let (_until_ended, waiting) = std::sync::mpsc::channel::<()>();
    let id = driver.id().to_string();
    std::thread::spawn(move || {
        let hangs = waiting.recv_timeout(Duration::from_secs(120)) == Err(RecvTimeoutError::Timeout);
        hangs.then(|| Command::new("kill").arg(id).status())
    });
    Output::from(driver.wait_with_output().unwrap())
}

fn signal(name: &str, process: &Child) {
    assert!(Command::new("kill").args([name, &process.id().to_string()]).status().unwrap().success());
}

/// Asserts that after a vacuum every data file belongs to the table, and no partial file is left.
fn assert_no_orphan_files(sandbox: &Sandbox) {
    sandbox.json(&["vacuum", "d", "--retain", "0s", "--force"], 0);
    let lake = sandbox.lake();
    let logs = lake.iter().filter(|(path, _)| path.extension().unwrap() == "json");
    let named = String::from_iter(logs.map(|(_, text)| String::from_utf8_lossy(text)));
    for name in
        lake.keys().filter_map(|path| path.file_name()?.to_str()).filter(|name| !name.ends_with(".json"))
    {
        assert!(named.contains(name), "{name} is left");
    }
}

/// Sends a signal to the first executor once its log contains `words`. The run must succeed without that executor.
fn survives(signal_name: &str, words: &str) {
    let (pair, cluster) = (merge(), Cluster::start(&[]));
    let driver = submit(&pair.distributed, &cluster);
    cluster.executors[0].wait_for(words);
    signal(signal_name, &cluster.executors[0].process);
    assert_eq!(
        normalized(wait_for_exit(driver)),
        normalized(Output::of(&mut apply(&pair.local, &["d"])).exits(0)),
        "{signal_name} at {words}"
    );
    cluster.scheduler.wait_for("has left");
    assert_no_orphan_files(&pair.distributed);
    pair.assert_same("t", &format!("k, p, n, v, {ORIGIN}"), words);
}

#[test]
fn a_killed_executors_tasks_run_again_and_no_row_counts_twice() {
    for step in ["Keys", "Search", "Decide", "Rewrite", "Write"] {
        survives("-KILL", &format!("step={step}"));
    }
}

#[test]
fn the_files_of_a_task_whose_report_is_lost_are_not_committed() {
    survives("-KILL", "task ends table=main.s.t step=Write");
}

#[test]
fn a_run_survives_an_executor_that_is_terminated_or_hangs() {
    survives("-TERM", "step=Write");
    survives("-STOP", "step=Decide");
}

/// Calls `harm` once files are being written. The table must then be unchanged, and the next run must load it.
fn leaves_the_table_unchanged(harm: impl FnOnce(&mut Cluster, Child)) {
    let (pair, mut cluster) = (merge(), Cluster::start(&[]));
    let driver = submit(&pair.distributed, &cluster);
    cluster.executors[0].wait_for("step=Rewrite");
    harm(&mut cluster, driver);
    drop(cluster);
    assert_eq!(pair.distributed.version("t"), Some(0));
    assert_no_orphan_files(&pair.distributed);
    pair.assert_same("t", "k, p, n, v", "after the harm");
    wait_for_exit(submit(&pair.distributed, &Cluster::start(&[]))).exits(0);
    Output::of(&mut apply(&pair.local, &["d"])).exits(0);
    pair.assert_same("t", &format!("k, p, n, v, {ORIGIN}"), "after the next run");
}

#[test]
fn a_dead_scheduler_fails_the_run() {
    leaves_the_table_unchanged(|cluster, driver| {
        cluster.scheduler.kill();
        wait_for_exit(driver).exits(3).says("cluster_unreachable");
        cluster.executors[1].wait_for("waiting for the scheduler");
    });
}

#[test]
fn a_dead_driver_commits_nothing_whatever_its_tasks_write() {
    leaves_the_table_unchanged(|cluster, mut driver| {
        driver.kill().and_then(|()| driver.wait()).unwrap();
        cluster.executors[0].wait_for("task ends table=main.s.t step=Write");
    });
}

#[test]
fn an_interrupted_driver_ends_its_job() {
    leaves_the_table_unchanged(|cluster, driver| {
        signal("-INT", &driver);
        wait_for_exit(driver).exits(3).says("interrupted");
        // A second run must get through the queue behind the cancelled job.
        let other = Sandbox::new();
        other.define("u", &json!({"columns": {"k": {"data_type": "int"}}}));
        other.write("in/u/1.csv", "k\n1\n");
        wait_for_exit(submit(&other, cluster)).exits(0);
        assert!(cluster.executors.iter().all(|executor| !executor.log().contains("step=Conclude")));
    });
}

#[test]
fn a_run_fails_when_all_executors_are_gone() {
    leaves_the_table_unchanged(|cluster, driver| {
        cluster.executors.clear();
        wait_for_exit(driver).exits(3).says("cluster_failed");
    });
}

#[test]
fn a_commit_conflict_restarts_the_run() {
    let (pair, cluster) = (merge(), Cluster::start(&[]));
    pair.each(|sandbox| sandbox.write("other.csv", "k,p,n,v\n1,1,9,1\n"));
    let driver = submit(&pair.distributed, &cluster);
    cluster.executors[0].wait_for("step=Keys");
    signal("-STOP", &driver);
    pair.each(|sandbox| _ = Output::of(&mut apply(sandbox, &["d", "--source", "other.csv"])).exits(0));
    signal("-CONT", &driver);
    assert_eq!(
        normalized(wait_for_exit(driver)),
        normalized(Output::of(&mut apply(&pair.local, &["d"])).exits(0))
    );
    pair.assert_same("t", &format!("k, p, n, v, {ORIGIN}"), "after a race");
}
