//! Seeded histories of loads, races, crashes, repairs and upkeep, each held against the [`Model`].
//!
//! `SEEDS=1000` runs that many seeds, and `SEED=7` starts at that one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::{Mode, Model};
use super::tap::{Kind, Race, Tap, Trouble};
use super::world::{Command, Ended, World, is_commit};
use crate::Status;

const QUICK_SEEDS: u64 = 9;
const STEPS: usize = 6;
const KEYS: u32 = 6;

struct Simulation {
    dice: Rng,
    mode: Mode,
    world: World,
    model: Model,
    revisions: u64,
    has_table: bool,
    /// What has happened, with no random id in it.
    story: Vec<String>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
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
        let story = vec![format!("{table} {k}")];
        Self {
            dice,
            mode,
            world: World::new(table, k),
            model: Model::new(mode),
            revisions: 0,
            has_table: false,
            story,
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
        self.story.push(format!("file {file} holds {rows:?}"));
        self.model.files.resize(self.model.files.len().max(file + 1), Vec::new());
        self.model.files[file] = rows;
        Command::Load(file)
    }

    fn trouble(&mut self) -> Option<(usize, Trouble)> {
        let after = self.dice.bool();
        let trouble = match self.dice.u8(..16) {
            0..3 => Trouble::Crash { after },
            3 => Trouble::Error { after },
            4 => Trouble::FullDisk,
            5 => Trouble::Signal,
            _ => return None,
        };
        Some((self.dice.usize(..30), trouble))
    }

    /// Plays the commands in the order of their commits. False if a quarantine step may be left open.
    fn race(&mut self, commands: &[Command]) -> bool {
        let race = Arc::new(Race::new(commands.len(), self.dice.fork()));
        let tap =
            |writer| Tap { trouble: self.trouble(), race: Some((race.clone(), writer)), ..Tap::default() };
        let taps: Vec<_> = (0..commands.len()).map(tap).map(Arc::new).collect();
        let ends = run_side_by_side(&self.world, commands, &taps, &race);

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
            let codes: Vec<_> = ends[writer].diagnostics.iter().map(|diagnostic| &diagnostic.code).collect();
            self.story.push(format!(
                "  {writer}: {command} with {:?}: {:?} {codes:?}",
                taps[writer].trouble, ends[writer].status
            ));
        }
        let turns = String::from_iter(done.iter().map(|(writer, ..)| writer.to_string()));
        self.story.push(format!("  commits by {landed:?}, calls by {turns}"));

        let mut states = vec![self.model.clone()];
        for &writer in &landed {
            self.model.play(&commands[writer], ends[writer].run_id.clone());
            states.push(self.model.clone());
        }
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

fn run_side_by_side(world: &World, commands: &[Command], taps: &[Arc<Tap>], race: &Race) -> Vec<Ended> {
    std::thread::scope(|scope| {
        let start = |writer: usize| {
            scope.spawn(move || {
                futures::executor::block_on(race.wait(writer));
                let ended = world.run(&commands[writer], &taps[writer]);
                race.leave(writer);
                ended
            })
        };
        Vec::from_iter((0..commands.len()).map(start))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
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

/// Gives the seed's story, which is an error if the lake and the model parted.
fn simulate(seed: u64) -> Result<String, String> {
    let mut simulation = Simulation::new(seed);
    let ran = catch_unwind(AssertUnwindSafe(|| simulation.run()));
    let story = format!("SEED={seed}\n{}", simulation.story.join("\n"));
    if ran.is_ok() { Ok(story) } else { Err(story) }
}

#[test]
fn every_history_ends_as_the_model_does() {
    let number = |name: &str| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (first, count) = number("SEED").map_or((0, QUICK_SEEDS), |seed| (seed, 1));
    let mut failed = Vec::new();
    for seed in first..first + number("SEEDS").unwrap_or(count) {
        let story = simulate(seed);
        failed.extend(story.is_err().then_some(seed));
        eprintln!("{}\n", story.unwrap_or_else(|story| story));
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn a_revert_loses_no_held_row_to_vacuum() {
    for seed in [378, 509, 530] {
        let story = simulate(seed).unwrap();
        assert!(story.contains("\"vacuumed\""), "{story}");
    }
}

#[test]
fn a_seed_repeats() {
    assert_eq!(simulate(1), simulate(1));
}
