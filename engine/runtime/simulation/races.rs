//! A seeded history in which different commands race on one table. The results are compared with the [`Model`].

use fastrand::Rng;
use ingestia_core::outcome::Status;
use serde_json::{Value, json};

use super::fault_injector::{CallKind, RaceResult};
use super::journal::Journal;
use super::model::{Mode, Model};
use super::site::{Command, CommandResult};
use super::test_lake::{TestLake, is_commit};

const STEPS: usize = 6;
const KEYS: u32 = 6;

pub(super) fn play(seed: u64, journal: &mut Journal) {
    Simulation::new(seed, journal).run();
}

struct Simulation<'a> {
    rng: Rng,
    mode: Mode,
    lake: TestLake,
    model: Model,
    revisions: u64,
    has_table: bool,
    journal: &'a mut Journal,
}

impl<'a> Simulation<'a> {
    fn new(seed: u64, journal: &'a mut Journal) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mode, mut table) = match seed % 3 {
            0 => (Mode::Append, json!({"write_mode": "append"})),
            1 => (Mode::Merge, json!({"write_mode": "merge", "delete_when": "v LIKE 'gone%'"})),
            _ => (Mode::Overwrite, json!({"write_mode": "overwrite", "allow_empty": true})),
        };
        if rng.u8(..4) == 0 {
            table["table_properties"] =
                json!({"delta.checkpointInterval": "3", "delta.logRetentionDuration": "interval 0 seconds"});
        }
        if rng.clone().bool() {
            table["table_properties"]["delta.enableDeletionVectors"] = "true".into();
        }
        let k = if rng.u8(..4) == 0 {
            json!({"key": true, "partition": "bucket(2)"})
        } else {
            json!({"key": true})
        };
        journal.record(format!("{table} {k}"));
        Self {
            rng,
            mode,
            lake: TestLake::new(table, k),
            model: Model::new(mode),
            revisions: 0,
            has_table: false,
            journal,
        }
    }

    fn run(&mut self) {
        for _ in 0..STEPS {
            let writers = [1, 1, 2, 2, 3][self.rng.usize(..5)];
            let commands: Vec<_> = (0..writers).map(|_| self.command()).collect();
            if self.race(&commands) {
                self.compare();
            }
        }
        self.lake.run_undisturbed(&Command::Vacuum);
        self.compare();
    }

    fn command(&mut self) -> Command {
        let files = self.model.files.len();
        let runs = self.model.run_ids();
        match self.rng.u8(..if self.has_table { 22 } else { 10 }) {
            0..2 if files > 0 => Command::Load(files - 1),
            2..5 if files > 0 => {
                let file = self.rng.usize(..files);
                self.send(file)
            }
            0..10 => self.send(files),
            10..13 => Command::Replay,
            13 => Command::Discard,
            14..17 if !runs.is_empty() => Command::Revert(runs[self.rng.usize(..runs.len())].clone()),
            17 => Command::Rebuild,
            18 | 19 => Command::Vacuum,
            _ => Command::Optimize,
        }
    }

    /// Writes a new source file, or a new revision of an existing one.
    fn send(&mut self, file: usize) -> Command {
        self.revisions += 1;
        let prefixes =
            ["ok", "ok", "ok", "held", "held", "bad", if self.mode == Mode::Merge { "gone" } else { "ok" }];
        let count = self.rng.usize(1..=3);
        let revision = self.revisions;
        let keys = self.rng.choose_multiple(0..KEYS, count).into_iter();
        let rows: Vec<_> =
            keys.map(|k| (k, format!("{}-{revision}-{k}", prefixes[self.rng.usize(..7)]))).collect();
        self.lake.write(file, revision, &String::from_iter(rows.iter().map(|(k, v)| format!("{k},{v}\n"))));
        self.journal.record(format!("file {file} holds {rows:?}"));
        self.model.files.resize(self.model.files.len().max(file + 1), Vec::new());
        self.model.files[file] = rows;
        Command::Load(file)
    }

    /// Races the commands, and applies them to the model in commit order. Returns false if a fault may have left a
    /// quarantine commit pending.
    fn race(&mut self, commands: &[Command]) -> bool {
        let RaceResult { race, injectors, results } =
            RaceResult::run(commands.len(), &mut self.rng, |writer, injector| {
                self.lake.run(&commands[writer], injector)
            });
        let done = race.done.lock();
        let commits = done.iter().filter(|(_, kind, path)| *kind == CallKind::Write && is_commit(path));
        let committed: Vec<_> = commits.map(|(writer, ..)| *writer).collect();
        for (writer, command) in commands.iter().enumerate() {
            let command = match command {
                Command::Revert(id) => {
                    format!("Revert({:?})", self.model.run_ids().iter().position(|known| *known == id))
                }
                other => format!("{other:?}"),
            };
            let name = command.split('(').next().unwrap_or_default();
            self.journal.count(format!("race: {name} {:?}", results[writer].status));
            let codes: Vec<_> =
                results[writer].diagnostics.iter().map(|diagnostic| &diagnostic.code).collect();
            self.journal.record(format!(
                "  {writer}: {command} with {:?}: {:?} {codes:?}",
                injectors[writer].fault, results[writer].status
            ));
        }
        let turns = String::from_iter(done.iter().map(|(writer, ..)| writer.to_string()));
        self.journal.record(format!("  commits by {committed:?}, calls by {turns}"));

        let mut states = vec![self.model.clone()];
        for &writer in &committed {
            self.model.apply(&commands[writer], results[writer].run_id.clone());
            states.push(self.model.clone());
        }
        self.journal.count_race(&injectors);
        self.has_table |= !committed.is_empty();
        let is_undisturbed = |writer: usize| injectors[writer].faulted_call().is_none();
        for (writer, result) in results.iter().enumerate() {
            let commits = committed.iter().filter(|&&other| other == writer).count();
            check_result(&commands[writer], result, commits, is_undisturbed(writer), &states);
        }
        (0..commands.len()).all(is_undisturbed)
    }

    fn compare(&self) {
        let [rows, quarantined] = self.lake.content().map(|content| content.rows);
        let rows = rows.iter().map(|row| format!("{} {}", row["k"], row["v"])).collect();
        let sent =
            |json: &str| serde_json::from_str::<Value>(json).unwrap()["v"].as_str().unwrap().to_owned();
        let quarantined =
            quarantined.iter().map(|row| format!("{} {}", sent(&row["_row"]), row["_status"])).collect();
        let found = [rows, quarantined].map(|mut lines: Vec<_>| {
            lines.sort();
            lines
        });
        assert_eq!(found, self.model.content(), "the lake is on the left, and the model on the right");
    }
}

/// Checks that a command's result agrees with its commits, and with one of the `states` that the race went through.
fn check_result(
    command: &Command,
    result: &CommandResult,
    commits: usize,
    is_undisturbed: bool,
    states: &[Model],
) {
    // A revert may be refused because its old files were vacuumed or a later run conflicts with it. A reverted file
    // may also hide its earlier content.
    let is_refusal = (matches!(command, Command::Revert(_))
        && !result.has_code("storage")
        && !result.has_code("unreadable_table"))
        || result.has_code("loaded_file_gone");
    assert!(
        !["internal", "damaged_record", "restored", "quarantine_gone"]
            .iter()
            .any(|code| result.has_code(code)),
        "{result:?}"
    );
    assert!(!is_undisturbed || result.is_done() || is_refusal, "{result:?}");
    assert!(!is_undisturbed || !result.has_code("put_off"), "{result:?}");
    if matches!(command, Command::Optimize | Command::Vacuum) {
        return;
    }
    assert!(
        commits <= 1
            && (commits == usize::from(result.status == Status::Applied)
                || result.has_code("commit_in_doubt")),
        "{result:?}"
    );
    let is_noop = states.iter().any(|state| state.is_noop(command));
    assert!(result.status != Status::Unchanged || is_noop, "{command:?} did nothing");
}
