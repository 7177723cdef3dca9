//! Injects each fault at every storage call of a command in turn, and compares a retry with an undisturbed run.

use std::collections::HashSet;
use std::sync::Arc;

use ingestia_core::outcome::Status;
use object_store::path::Path;
use serde_json::json;

use super::fault_injector::{CallKind, FaultInjector, InjectedFault};
use super::site::{Command, CommandResult, TableContent};
use super::test_lake::{TestLake, is_commit};

/// Returns the faults that apply to a kind of call. A read has no effect after which it could fail, and uses no space.
fn faults_for(kind: CallKind) -> &'static [InjectedFault] {
    use InjectedFault::*;
    match kind {
        CallKind::Get => &[Error { after: false }, Crash { after: false }],
        CallKind::List => &[Error { after: false }, Crash { after: false }, Signal],
        CallKind::Write | CallKind::Delete => &[
            Error { after: false },
            Error { after: true },
            Crash { after: false },
            Crash { after: true },
            FullDisk,
            Signal,
        ],
    }
}

struct FaultTest {
    start: TestLake,
    command: Command,
    paths: Vec<Path>,
    undisturbed: [TableContent; 2],
    /// The intermediate states that have been retried, by their number of changes. Each is retried only once.
    stages: HashSet<usize>,
}

impl FaultTest {
    fn run(start: TestLake, command: Command) {
        let undisturbed_lake = start.fork();
        let injector = Arc::<FaultInjector>::default();
        let result = undisturbed_lake.run(&command, &injector);
        assert_eq!(result.status, Status::Applied, "{result:?}");
        let mut test = Self {
            stages: HashSet::new(),
            paths: start.paths(),
            undisturbed: undisturbed_lake.content(),
            start,
            command,
        };
        let [table, quarantine] = test.start.content();
        assert!(table.version < test.undisturbed[0].version && quarantine.rows != test.undisturbed[1].rows);
        let calls = injector.calls.lock().clone();
        let mut tried = 0;
        for (at, (kind, _)) in calls.iter().enumerate() {
            tried += faults_for(*kind).iter().filter(|&&fault| test.survives(at, fault)).count();
        }
        assert!(tried >= 2 * calls.len());
        eprintln!("{:?}: {} calls, {tried} faults", test.command, calls.len());
    }

    /// Runs the command with one fault, and checks a retry. Returns false if the command ended before that call.
    fn survives(&mut self, at: usize, fault: InjectedFault) -> bool {
        let lake = self.start.fork();
        let injector = Arc::new(FaultInjector { fault: Some((at, fault)), ..FaultInjector::default() });
        let result = lake.run(&self.command, &injector);
        let Some(call) = injector.faulted_call() else { return false };
        let case = format!("{fault:?} at call {at}, {call:?}: {result:?}");
        self.check_reported_status(&lake, fault, &result, &case);
        // If nothing changed after the fault, the lake is in an intermediate state of the undisturbed run.
        let changes = injector.changes.lock();
        let is_known = changes.last() <= Some(&at) && !self.stages.insert(changes.len());
        if fault == InjectedFault::Signal && result.status == Status::Applied {
            assert_eq!(lake.content(), self.undisturbed, "{case} left its quarantine step open");
        } else if !is_known && lake.paths() != self.paths {
            // A committed rebuild would be repeated in full, so a plain load follows it instead.
            let is_rebuilt = self.command == Command::Rebuild
                && lake.paths().iter().any(|path| is_commit(path) && !self.paths.contains(path));
            let retry = lake.run(if is_rebuilt { &Command::Load(0) } else { &self.command }, &Arc::default());
            assert!(retry.is_done() && !retry.has_code("quarantine_gone"), "{case}, then {retry:?}");
            assert_eq!(lake.content(), self.undisturbed, "{case}");
        }
        true
    }

    fn check_reported_status(
        &self,
        lake: &TestLake,
        fault: InjectedFault,
        result: &CommandResult,
        case: &str,
    ) {
        let new: Vec<_> = lake.paths().into_iter().filter(|path| !self.paths.contains(path)).collect();
        let committed = new.iter().any(is_commit);
        let is_dead = matches!(fault, InjectedFault::Crash { .. });
        assert!(!result.has_code("internal") && !result.has_code("damaged_record"), "{case}");
        if !(is_dead && result.has_code("commit_in_doubt")) {
            assert_eq!(result.status, if committed { Status::Applied } else { Status::Failed }, "{case}");
        }
        // The rollback of a quarantine is a separate commit, which remains whatever happens next.
        let is_tidy = new.iter().all(|path| path.as_ref().contains("/t_quarantine/_delta_log/"));
        assert!(committed || is_dead || is_tidy, "{case} left {new:?}");
    }
}

/// Returns a table with one loaded file and one pending file.
fn loaded(mode: &str) -> TestLake {
    let mut table = json!({"write_mode": mode});
    if mode == "merge" {
        table["delete_when"] = "v = 'gone'".into();
    }
    let lake = TestLake::new(table, json!({"key": true}));
    lake.write(0, 1, "1,a\n2,a\n3,held\n4,bad\n");
    lake.run_undisturbed(&Command::Load(0));
    let rows = if mode == "merge" { "1,b\n2,gone\n5,b\n6,bad\n" } else { "5,b\n6,bad\n" };
    lake.write(1, 1, rows);
    lake
}

#[test]
fn a_first_load_survives_every_fault() {
    let lake = TestLake::new(json!({"write_mode": "append"}), json!({"key": true}));
    lake.write(0, 1, "1,a\n2,bad\n");
    FaultTest::run(lake, Command::Load(0));
}

#[test]
fn an_append_survives_every_fault() {
    FaultTest::run(loaded("append"), Command::Load(1));
}

#[test]
fn an_overwrite_survives_every_fault() {
    FaultTest::run(loaded("overwrite"), Command::Load(1));
}

#[test]
fn a_merge_survives_every_fault() {
    FaultTest::run(loaded("merge"), Command::Load(1));
}

#[test]
fn a_replace_survives_every_fault() {
    let lake = loaded("append");
    lake.write(0, 2, "1,b\n4,b\n7,bad\n");
    FaultTest::run(lake, Command::Load(0));
}

#[test]
fn a_replay_survives_every_fault() {
    FaultTest::run(loaded("merge"), Command::Replay);
}

#[test]
fn a_discard_survives_every_fault() {
    FaultTest::run(loaded("append"), Command::Discard);
}

#[test]
fn a_revert_survives_every_fault() {
    let lake = loaded("merge");
    let run = lake.run_undisturbed(&Command::Load(1)).run_id.unwrap();
    FaultTest::run(lake, Command::Revert(run));
}

#[test]
fn a_rebuild_survives_every_fault() {
    FaultTest::run(loaded("append"), Command::Rebuild);
}

#[test]
fn a_load_after_a_restore_survives_every_fault() {
    let lake = loaded("append");
    let backup = lake.fork();
    lake.run_undisturbed(&Command::Discard);
    lake.restore(&backup);
    FaultTest::run(lake, Command::Load(1));
}
