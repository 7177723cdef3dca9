//! Ctrl-C and SIGTERM end a command cleanly, wherever it waits.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::{keyed, loaded, noise};
use crate::support::{Output, Sandbox};

fn start(sandbox: &Sandbox, args: &[&str]) -> Child {
    std::fs::create_dir_all(sandbox.path("tmp")).unwrap();
    let mut command = sandbox.command(args);
    command.args(["--format", "json"]).env("TMPDIR", sandbox.path("tmp"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Writes more than a pipe can buffer, so the command is reading when this function returns.
fn feed(child: &mut Child) {
    child.stdin.as_mut().unwrap().write_all(noise(2000).as_bytes()).unwrap();
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Standard input stays open, so only the signal can end the command.
fn interrupt(mut child: Child, name: &str) -> Output {
    let _input = child.stdin.take();
    signal(&child, name);
    Output::from(child.wait_with_output().unwrap()).exits(3).says("interrupted")
}

#[test]
fn an_apply_reports_what_committed_and_what_did_not_start() {
    for name in ["INT", "TERM"] {
        let sandbox = Sandbox::new();
        for table in ["a", "b", "c"] {
            sandbox.define(table, &keyed());
            sandbox.write(format!("in/{table}/1.csv"), "k,v\n1,a\n2,bad\n");
        }
        sandbox.define("b", &json!({"source": {"path": "-"}}));
        let mut child = start(&sandbox, &["apply", "d", "--jobs", "1", "--report", "r.html"]);
        feed(&mut child);
        let output = interrupt(child, name).says("not started").json();
        let statuses: Vec<_> =
            output["tables"].as_array().unwrap().iter().map(|table| &table["status"]).collect();
        assert_eq!(statuses, ["applied", "failed", "blocked"]);
        assert!(std::fs::read_to_string(sandbox.path("r.html")).unwrap().contains("interrupted"));
        assert_eq!(sandbox.select("a_quarantine", "count(*)"), ["1"]);
        assert!(sandbox.lake().keys().all(|path| path.to_str().unwrap().starts_with("main/s/a")));
    }
}

#[test]
fn a_dry_run_removes_its_temporary_files() {
    let sandbox = loaded();
    let mut child = start(&sandbox, &["apply", "d", "--dry-run", "--source", "-"]);
    feed(&mut child);
    let scratch = || sandbox.path("tmp").read_dir().unwrap().count();
    assert_eq!(scratch(), 1);
    interrupt(child, "TERM").json();
    assert_eq!(scratch(), 0);
}

#[test]
fn a_pipe_whose_writer_dies_of_the_same_signal_is_not_loaded() {
    let sandbox = loaded();
    let before = sandbox.lake();
    let mut child = start(&sandbox, &["apply", "d", "--source", "-"]);
    feed(&mut child);
    signal(&child, "INT");
    Output::from(child.wait_with_output().unwrap()).exits(3).says("interrupted");
    assert!(sandbox.lake() == before);
}

#[test]
fn an_endless_query_ends_its_json_object() {
    let sandbox = Sandbox::new();
    let mut child =
        start(&sandbox, &["query", "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"]);
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let mut output = interrupt(child, "INT");
    output.stdout.insert(0, '{');
    assert_eq!(output.json()["rows"], json!([]));
}

#[test]
fn a_second_signal_ends_a_command_that_cannot_stop() {
    let sandbox = Sandbox::new();
    let mut child = start(&sandbox, &["query", "SELECT repeat('x', 1000000)"]);
    // Nobody reads the rest of the row, so the command is stuck in a write.
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 1000]).unwrap();
    while child.try_wait().unwrap().is_none() {
        signal(&child, "TERM");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(child.wait().unwrap().code(), Some(3));
}
