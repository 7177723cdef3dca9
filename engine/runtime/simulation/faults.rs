//! Troubles every storage call of a command in turn, and holds a retry against an undisturbed run.

use std::collections::HashSet;
use std::sync::Arc;

use ingestia_core::outcome::Status;
use object_store::path::Path;
use serde_json::json;

use super::fault_injector::{FaultInjector, InjectedFault, Kind};
use super::site::{Command, Content, Ended};
use super::test_lake::{TestLake, is_commit};

/// A read has no effect to fail after, and takes no space.
fn troubles_of(kind: Kind) -> &'static [InjectedFault] {
    use InjectedFault::*;
    match kind {
        Kind::Get => &[Error { after: false }, Crash { after: false }],
        Kind::List => &[Error { after: false }, Crash { after: false }, Signal],
        Kind::Write | Kind::Delete => &[
            Error { after: false },
            Error { after: true },
            Crash { after: false },
            Crash { after: true },
            FullDisk,
            Signal,
        ],
    }
}

struct Trial {
    start: TestLake,
    command: Command,
    paths: Vec<Path>,
    undisturbed: [Content; 2],
    /// The stages that were retried from, by their number of changes. Each is retried once.
    stages: HashSet<usize>,
}

impl Trial {
    fn hold(start: TestLake, command: Command) {
        let (calm, injector) = (start.fork(), Arc::<FaultInjector>::default());
        let ended = calm.run(&command, &injector);
        assert_eq!(ended.status, Status::Applied, "{ended:?}");
        let mut trial = Self {
            stages: HashSet::new(),
            paths: start.paths(),
            undisturbed: calm.content(),
            start,
            command,
        };
        let [table, quarantine] = trial.start.content();
        assert!(table.version < trial.undisturbed[0].version && quarantine.rows != trial.undisturbed[1].rows);
        let (calls, mut tried) = (injector.calls.lock().clone(), 0);
        for (at, (kind, _)) in calls.iter().enumerate() {
            tried += troubles_of(*kind).iter().filter(|&&trouble| trial.survives(at, trouble)).count();
        }
        assert!(tried >= 2 * calls.len());
        eprintln!("{:?}: {} calls, {tried} troubles", trial.command, calls.len());
    }

    /// False if the command ended before that call.
    fn survives(&mut self, at: usize, trouble: InjectedFault) -> bool {
        let (world, injector) = (
            self.start.fork(),
            Arc::new(FaultInjector { trouble: Some((at, trouble)), ..FaultInjector::default() }),
        );
        let ended = world.run(&self.command, &injector);
        let Some(call) = injector.troubled_call() else { return false };
        let case = format!("{trouble:?} at call {at}, {call:?}: {ended:?}");
        self.tells_the_truth(&world, trouble, &ended, &case);
        // Where nothing was changed after the trouble, the lake is a stage of the undisturbed run.
        let changes = injector.changes.lock();
        let is_known = changes.last() <= Some(&at) && !self.stages.insert(changes.len());
        if trouble == InjectedFault::Signal && ended.status == Status::Applied {
            assert_eq!(world.content(), self.undisturbed, "{case} left its quarantine step open");
        } else if !is_known && world.paths() != self.paths {
            // A rebuild that has landed would be done all over again, so a plain load follows it.
            let is_rebuilt = self.command == Command::Rebuild
                && world.paths().iter().any(|path| is_commit(path) && !self.paths.contains(path));
            let retry =
                world.run(if is_rebuilt { &Command::Load(0) } else { &self.command }, &Arc::default());
            assert!(retry.is_done() && !retry.says("quarantine_gone"), "{case}, then {retry:?}");
            assert_eq!(world.content(), self.undisturbed, "{case}");
        }
        true
    }

    fn tells_the_truth(&self, world: &TestLake, trouble: InjectedFault, ended: &Ended, case: &str) {
        let new: Vec<_> = world.paths().into_iter().filter(|path| !self.paths.contains(path)).collect();
        let (landed, is_dead) = (new.iter().any(is_commit), matches!(trouble, InjectedFault::Crash { .. }));
        assert!(!ended.says("internal") && !ended.says("damaged_record"), "{case}");
        if !(is_dead && ended.says("commit_in_doubt")) {
            assert_eq!(ended.status, if landed { Status::Applied } else { Status::Failed }, "{case}");
        }
        // The rollback of a quarantine is a commit of its own, and stands whatever follows.
        let is_tidy = new.iter().all(|path| path.as_ref().contains("/t_quarantine/_delta_log/"));
        assert!(landed || is_dead || is_tidy, "{case} left {new:?}");
    }
}

/// A table with one file loaded, and a second that waits.
fn loaded(mode: &str) -> TestLake {
    let mut table = json!({"write_mode": mode});
    if mode == "merge" {
        table["delete_when"] = "v = 'gone'".into();
    }
    let world = TestLake::new(table, json!({"key": true}));
    world.write(0, 1, "1,a\n2,a\n3,held\n4,bad\n");
    world.run_undisturbed(&Command::Load(0));
    let rows = if mode == "merge" { "1,b\n2,gone\n5,b\n6,bad\n" } else { "5,b\n6,bad\n" };
    world.write(1, 1, rows);
    world
}

#[test]
fn a_first_load_survives_every_fault() {
    let world = TestLake::new(json!({"write_mode": "append"}), json!({"key": true}));
    world.write(0, 1, "1,a\n2,bad\n");
    Trial::hold(world, Command::Load(0));
}

#[test]
fn an_append_survives_every_fault() {
    Trial::hold(loaded("append"), Command::Load(1));
}

#[test]
fn an_overwrite_survives_every_fault() {
    Trial::hold(loaded("overwrite"), Command::Load(1));
}

#[test]
fn a_merge_survives_every_fault() {
    Trial::hold(loaded("merge"), Command::Load(1));
}

#[test]
fn a_replace_survives_every_fault() {
    let world = loaded("append");
    world.write(0, 2, "1,b\n4,b\n7,bad\n");
    Trial::hold(world, Command::Load(0));
}

#[test]
fn a_replay_survives_every_fault() {
    Trial::hold(loaded("merge"), Command::Replay);
}

#[test]
fn a_discard_survives_every_fault() {
    Trial::hold(loaded("append"), Command::Discard);
}

#[test]
fn a_revert_survives_every_fault() {
    let world = loaded("merge");
    let run = world.run_undisturbed(&Command::Load(1)).run_id.unwrap();
    Trial::hold(world, Command::Revert(run));
}

#[test]
fn a_rebuild_survives_every_fault() {
    Trial::hold(loaded("append"), Command::Rebuild);
}

#[test]
fn a_load_after_a_restore_survives_every_fault() {
    let world = loaded("append");
    let backup = world.fork();
    world.run_undisturbed(&Command::Discard);
    world.restore(&backup);
    Trial::hold(world, Command::Load(1));
}
