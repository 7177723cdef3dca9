//! Compares runs on a scheduler and two executors with the same runs on one machine.

mod access;
mod faults;
mod refusals;
mod variables;
mod workloads;

use serde_json::{Value, json};

use crate::support::{Cluster, Output, Sandbox, repository};

const CLOCK: [&str; 2] = ["--as-of", "2024-06-01T00:00:00Z"];
const ORIGIN: &str = "_batch_id, _source_file, _source_line";

/// Two copies of a project: one is loaded locally, and the other on a cluster.
struct ProjectPair {
    local: Sandbox,
    distributed: Sandbox,
}

impl ProjectPair {
    fn new() -> Self {
        Self { local: Sandbox::new(), distributed: Sandbox::new() }
    }

    fn each(&self, change: impl Fn(&Sandbox)) {
        [&self.local, &self.distributed].into_iter().for_each(change);
    }

    /// Applies both copies, asserts that their output is equal, and returns it.
    #[track_caller]
    fn apply(&self, words: &[&str], flags: &[&str], note: &str) -> Value {
        let local = normalized(Output::of(&mut apply(&self.local, words)));
        let [here, there] = [&local, &normalized(Output::of(apply(&self.distributed, words).args(flags)))]
            .map(|json| format!("{json:#}"));
        assert!(here == there, "{note}:\n{}", similar::TextDiff::from_lines(&here, &there).unified_diff());
        local
    }

    #[track_caller]
    fn assert_same(&self, table: &str, columns: &str, note: &str) {
        let quarantined =
            (format!("{table}_quarantine"), format!("_row, _violations, _messages, _status, {ORIGIN}"));
        for (table, columns) in [(table, columns), (&quarantined.0, &quarantined.1)] {
            let rows = |sandbox: &Sandbox| sandbox.version(table).map(|_| sandbox.select(table, columns));
            let (distributed, local) = (rows(&self.distributed), rows(&self.local));
            let first = distributed.iter().flatten().zip(local.iter().flatten()).find(|(a, b)| a != b);
            assert!(distributed == local, "{table} differs, {note}: {first:?}");
        }
    }
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int", "key": true}}}));
    sandbox.write("in/t/1.csv", "k\n1\n2\n");
    sandbox
}

fn assert_no_work(cluster: &Cluster, sandbox: &Sandbox) {
    let logs = String::from_iter(cluster.executors.iter().map(|executor| executor.log()));
    assert!(
        logs.lines().all(|line| !line.contains("task begins") || line.contains("step=Preflight")),
        "{logs}"
    );
    // When one executor refuses the job, another may not yet have deleted the file with which it tests write access.
    let started = std::time::Instant::now();
    while !sandbox.lake().is_empty() {
        assert!(started.elapsed().as_secs() < 20, "{:?}", sandbox.lake().keys());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

fn apply(sandbox: &Sandbox, words: &[&str]) -> std::process::Command {
    sandbox.command(&[&["apply", "--format", "json"], words, &CLOCK].concat())
}

/// The JSON output without the run ids, and without the order of equally common values.
fn normalized(output: Output) -> Value {
    let mut json = output.json();
    for table in json["tables"].as_array_mut().unwrap() {
        table["run_id"].take();
        table.as_object_mut().unwrap().shift_remove("cluster_tasks");
        for rule in table["rules"].as_array_mut().into_iter().flatten() {
            let counts =
                rule["commonest"].as_array().into_iter().flatten().map(|common| common["count"].clone());
            rule["commonest"] = if rule["distinct"].is_null() { Value::Null } else { counts.collect() };
        }
    }
    json!({"exit": output.exit, "tables": json["tables"], "diagnostics": json["diagnostics"]})
}

#[test]
fn the_example_gives_the_same_tables_and_its_executors_do_the_work() {
    let (pair, cluster) = (ProjectPair::new(), Cluster::start(&[]));
    pair.each(|sandbox| {
        ["dictionaries", "fixtures/nycflights13"]
            .iter()
            .for_each(|folder| sandbox.copy(&repository(folder), folder));
        sandbox.write("ingestia.yaml", std::fs::read(repository("ingestia.yaml")).unwrap());
    });
    let first = pair.apply(&["dictionaries"], &cluster.flags("4"), "the first run");
    for table in first["tables"].as_array().unwrap() {
        assert_eq!(table["status"], "applied", "{first}");
        pair.assert_same(table["table"].as_str().unwrap(), "* EXCEPT (_ingestion_id)", "the example");
    }
    for executor in &cluster.executors {
        ["step=Keys", "step=Decide", "step=Write"].iter().for_each(|step| _ = executor.wait_for(step));
    }
    let second = pair.apply(&["dictionaries"], &cluster.flags("4"), "the second run");
    assert!(second["tables"].as_array().unwrap().iter().all(|table| table["status"] == "unchanged"));
}

#[test]
fn a_profile_names_the_cluster_and_a_flag_overrules_it() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::start(&[]));
    let tasks = || {
        cluster.executors.iter().map(|executor| executor.log().matches("step=Load").count()).sum::<usize>()
    };
    sandbox.write("ingestia.yaml", "profiles: {big: {cluster: '${SCHEDULER}'}}");
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}}}));
    let run = |words: &[&str]| {
        Output::of(sandbox.command(words).args(["d", "--profile", "big"]).env("SCHEDULER", &cluster.url))
    };
    sandbox.write("in/t/1.csv", "k\n1\n");
    run(&["apply", "--local"]).exits(0);
    assert_eq!(tasks(), 0);
    sandbox.write("in/t/2.csv", "k\n2\n");
    let lake = sandbox.lake();
    run(&["apply", "--dry-run"]).exits(0);
    assert!(tasks() == 2 && sandbox.lake() == lake);
    run(&["apply"]).exits(0).says("1 task on the cluster");
    assert_eq!((tasks(), sandbox.select("t", "k")), (4, vec!["1".to_owned(), "2".to_owned()]));
    run(&["optimize"]).exits(0).says("runs on this machine");
    sandbox.run(&["apply", "d", "--profile", "big"]).exits(2).says("SCHEDULER is not set");
}
