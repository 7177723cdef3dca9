//! A seeded history in which unlike commands race on one table, held against the [`Model`].

use fastrand::Rng;
use ingestia_core::outcome::Status;
use serde_json::{Value, json};

use super::fault_injector::{Heat, Kind};
use super::journal::Journal;
use super::model::{Mode, Model};
use super::site::{Command, Ended};
use super::test_lake::{TestLake, is_commit};

const STEPS: usize = 6;
const KEYS: u32 = 6;

pub(super) fn play(seed: u64, journal: &mut Journal) {
    Simulation::new(seed, journal).run();
}

struct Simulation<'a> {
    dice: Rng,
    mode: Mode,
    world: TestLake,
    model: Model,
    revisions: u64,
    has_table: bool,
    journal: &'a mut Journal,
}

impl<'a> Simulation<'a> {
    fn new(seed: u64, journal: &'a mut Journal) -> Self {
        let mut dice = Rng::with_seed(seed);
        let (mode, mut table) = match seed % 3 {
            0 => (Mode::Append, json!({"write_mode": "append"})),
            1 => (Mode::Merge, json!({"write_mode": "merge", "delete_when": "v LIKE 'gone%'"})),
            _ => (Mode::Overwrite, json!({"write_mode": "overwrite", "allow_empty": true})),
        };
        if dice.u8(..4) == 0 {
            table["table_properties"] =
                json!({"delta.checkpointInterval": "3", "delta.logRetentionDuration": "interval 0 seconds"});
        }
        let k = if dice.u8(..4) == 0 {
            json!({"key": true, "partition": "bucket(2)"})
        } else {
            json!({"key": true})
        };
        journal.tell(format!("{table} {k}"));
        Self {
            dice,
            mode,
            world: TestLake::new(table, k),
            model: Model::new(mode),
            revisions: 0,
            has_table: false,
            journal,
        }
    }

    fn run(&mut self) {
        for _ in 0..STEPS {
            let writers = [1, 1, 2, 2, 3][self.dice.usize(..5)];
            let commands: Vec<_> = (0..writers).map(|_| self.command()).collect();
            if self.race(&commands) {
                self.compare();
            }
        }
        self.world.run_undisturbed(&Command::Vacuum);
        self.compare();
    }

    fn command(&mut self) -> Command {
        let (files, runs) = (self.model.files.len(), self.model.run_ids());
        match self.dice.u8(..if self.has_table { 22 } else { 10 }) {
            0..2 if files > 0 => Command::Load(files - 1),
            2..5 if files > 0 => {
                let file = self.dice.usize(..files);
                self.send(file)
            }
            0..10 => self.send(files),
            10..13 => Command::Replay,
            13 => Command::Discard,
            14..17 if !runs.is_empty() => Command::Revert(runs[self.dice.usize(..runs.len())].clone()),
            17 => Command::Rebuild,
            18 | 19 => Command::Vacuum,
            _ => Command::Optimize,
        }
    }

    /// Writes a new file, or an old one anew.
    fn send(&mut self, file: usize) -> Command {
        self.revisions += 1;
        let fates =
            ["ok", "ok", "ok", "held", "held", "bad", if self.mode == Mode::Merge { "gone" } else { "ok" }];
        let (count, revision) = (self.dice.usize(1..=3), self.revisions);
        let keys = self.dice.choose_multiple(0..KEYS, count).into_iter();
        let rows: Vec<_> =
            keys.map(|k| (k, format!("{}-{revision}-{k}", fates[self.dice.usize(..7)]))).collect();
        self.world.write(file, revision, &String::from_iter(rows.iter().map(|(k, v)| format!("{k},{v}\n"))));
        self.journal.tell(format!("file {file} holds {rows:?}"));
        self.model.files.resize(self.model.files.len().max(file + 1), Vec::new());
        self.model.files[file] = rows;
        Command::Load(file)
    }

    /// Plays the commands in the order of their commits. False if a quarantine step may be left open.
    fn race(&mut self, commands: &[Command]) -> bool {
        let Heat { race, taps, ends } = Heat::run(commands.len(), &mut self.dice, |writer, injector| {
            self.world.run(&commands[writer], injector)
        });
        let done = race.done.lock();
        let commits = done.iter().filter(|(_, kind, path)| *kind == Kind::Write && is_commit(path));
        let landed: Vec<_> = commits.map(|(writer, ..)| *writer).collect();
        for (writer, command) in commands.iter().enumerate() {
            let command = match command {
                Command::Revert(id) => {
                    format!("Revert({:?})", self.model.run_ids().iter().position(|known| *known == id))
                }
                other => format!("{other:?}"),
            };
            let name = command.split('(').next().unwrap_or_default();
            self.journal.count(format!("race: {name} {:?}", ends[writer].status));
            let codes: Vec<_> = ends[writer].diagnostics.iter().map(|diagnostic| &diagnostic.code).collect();
            self.journal.tell(format!(
                "  {writer}: {command} with {:?}: {:?} {codes:?}",
                taps[writer].trouble, ends[writer].status
            ));
        }
        let turns = String::from_iter(done.iter().map(|(writer, ..)| writer.to_string()));
        self.journal.tell(format!("  commits by {landed:?}, calls by {turns}"));

        let mut states = vec![self.model.clone()];
        for &writer in &landed {
            self.model.play(&commands[writer], ends[writer].run_id.clone());
            states.push(self.model.clone());
        }
        self.journal.count_heat(&taps);
        self.has_table |= !landed.is_empty();
        let is_calm = |writer: usize| taps[writer].troubled_call().is_none();
        for (writer, ended) in ends.iter().enumerate() {
            let commits = landed.iter().filter(|&&other| other == writer).count();
            check_end(&commands[writer], ended, commits, is_calm(writer), &states);
        }
        (0..commands.len()).all(is_calm)
    }

    fn compare(&self) {
        let [rows, held] = self.world.content().map(|content| content.rows);
        let rows = rows.iter().map(|row| format!("{} {}", row["k"], row["v"])).collect();
        let sent =
            |json: &str| serde_json::from_str::<Value>(json).unwrap()["v"].as_str().unwrap().to_owned();
        let held = held.iter().map(|row| format!("{} {}", sent(&row["_row"]), row["_status"])).collect();
        let found = [rows, held].map(|mut lines: Vec<_>| {
            lines.sort();
            lines
        });
        assert_eq!(found, self.model.content(), "the lake is on the left, and the model on the right");
    }
}

/// How a command ended must fit its commits, and one of the `states` that the race went through.
fn check_end(command: &Command, ended: &Ended, commits: usize, is_calm: bool, states: &[Model]) {
    // A revert's old files may be vacuumed, or a later run in its way; and a reverted file may hide what it held before.
    let is_refusal =
        (matches!(command, Command::Revert(_)) && !ended.says("storage") && !ended.says("unreadable_table"))
            || ended.says("loaded_file_gone");
    assert!(
        !["internal", "damaged_record", "restored", "quarantine_gone"].iter().any(|code| ended.says(code)),
        "{ended:?}"
    );
    assert!(!is_calm || ended.is_done() || is_refusal, "{ended:?}");
    assert!(!is_calm || !ended.says("put_off"), "{ended:?}");
    if matches!(command, Command::Optimize | Command::Vacuum) {
        return;
    }
    assert!(
        commits <= 1
            && (commits == usize::from(ended.status == Status::Applied) || ended.says("commit_in_doubt")),
        "{ended:?}"
    );
    let is_settled = states.iter().any(|state| state.is_settled(command));
    assert!(ended.status != Status::Unchanged || is_settled, "{command:?} did nothing");
}
