//! The engine's side of a history: runs commands, checks their results against the model's expectations, and reads the
//! tables.

use std::sync::Arc;

use fastrand::Rng;
use ingestia_core::diagnostic::Level;
use ingestia_core::outcome::Status;
use ingestia_project::project::Table;
use serde_json::Value;

use super::account::ExpectedRefusals;
use super::oracle::{Row, TableRow, VALUES};
use super::setup::{NAMES, Setup};
use crate::simulation::fault_injector::RaceResult;
use crate::simulation::journal::Journal;
use crate::simulation::site::{Command, CommandResult, TestProject, read};
use crate::simulation::test_lake::RULES;

/// The three tables of a history, as the engine stores them.
pub(super) struct Lake<'a> {
    pub site: TestProject,
    pub tables: Vec<Table>,
    pub journal: &'a mut Journal,
    rng: Rng,
}

impl<'a> Lake<'a> {
    pub fn new(setup: &Setup, rng: Rng, journal: &'a mut Journal) -> Self {
        let site = TestProject::new();
        Self { tables: site.declare(setup.dictionaries(RULES[0])), site, journal, rng }
    }

    pub fn declare(&mut self, setup: &Setup, is_lenient: bool) {
        self.tables = self.site.declare(setup.dictionaries(RULES[usize::from(is_lenient)]));
    }

    /// Runs a command on the layer `at`. Returns the run's id if it is known, or else the code of the refusal.
    pub fn run(
        &mut self,
        at: usize,
        command: &Command,
        refusals: &ExpectedRefusals,
    ) -> Result<Option<String>, &'static str> {
        let version =
            |lake: &Self| lake.site.visit(&lake.tables[at], async |store| read(&store).await.version);
        let before = (!refusals.codes.is_empty()).then(|| version(self));
        let mut results = if self.rng.u8(..7) == 0 { self.race_with_faults(at, command) } else { Vec::new() };
        let result = self.site.run(&self.tables[at], command, &Arc::default());
        let name = format!("{command:?}").split('(').next().unwrap().to_owned();
        let codes = Vec::from_iter(result.diagnostics.iter().map(|diagnostic| &diagnostic.code));
        self.journal.record(format!("  {}: {name} {:?} {codes:?}", NAMES[at], result.status));
        let subject = if at == 0 { "files" } else { "reader" };
        if result.is_done() {
            assert!(!refusals.must_refuse, "{name} committed, against {refusals:?}");
            self.journal.count(format!("{subject}: {name} {:?}", result.status));
            if result.has_code("old_snapshot") {
                self.journal.count(format!("{subject}: old snapshot passed over"));
            }
            results.push(result);
            return Ok(results
                .into_iter()
                .find(|result| result.status == Status::Applied)
                .and_then(|it| it.run_id));
        }
        let errors = result.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error);
        let mut codes = errors.map(|error| refusals.codes.iter().find(|code| error.code == **code));
        let code = codes.clone().next().flatten().filter(|_| codes.all(|code| code.is_some()));
        let code = code.unwrap_or_else(|| panic!("{refusals:?} does not allow {result:?}"));
        assert_eq!(before, Some(version(self)), "a refused run has changed its table");
        self.journal.count(format!("{subject}: {name} refused with {code}"));
        Err(code)
    }

    /// Races up to three writers on the command first, with injected faults.
    fn race_with_faults(&mut self, at: usize, command: &Command) -> Vec<CommandResult> {
        // A second rebuild would be checked against the state that the first one left.
        if *command == Command::RebuildWithoutConsent {
            return Vec::new();
        }
        let writers = self.rng.usize(1..=3);
        let RaceResult { injectors, results, .. } = RaceResult::run(writers, &mut self.rng, |_, injector| {
            self.site.run(&self.tables[at], command, injector)
        });
        self.journal.count_race(&injectors);
        for (injector, result) in injectors.iter().zip(&results) {
            self.journal
                .record(format!("  {}: tried with {:?}: {:?}", NAMES[at], injector.fault, result.status));
            assert!(!result.has_code("internal") && !result.has_code("damaged_record"), "{result:?}");
        }
        results
    }

    pub fn rows(&self, at: usize) -> Vec<TableRow> {
        let rows = self.site.visit(&self.tables[at], async |store| read(&store).await.rows);
        let kept = rows.iter().map(|row| {
            let end = row.get("_valid_to").and_then(|end| end.parse().ok());
            if let Some(is_current) = row.get("_is_current") {
                assert_eq!(is_current == "true", end.is_none(), "{row:?}");
            }
            let v = VALUES.iter().find(|v| **v == row["v"]).unwrap();
            let from = row.get("_valid_from").unwrap_or(&row["n"]).parse().unwrap();
            (Row { from, ..Row::new(row["k"].parse().unwrap(), v, row["n"].parse().unwrap()) }, end)
        });
        kept.collect()
    }

    pub fn open_rows(&self) -> Vec<String> {
        let rows =
            self.site.visit(&self.tables[0], async |store| read(&store.quarantine().unwrap()).await.rows);
        let mut open = Vec::from_iter(rows.iter().filter(|row| row["_status"] == "open").map(|row| {
            let sent: Value = serde_json::from_str(&row["_row"]).unwrap();
            ["k", "v", "n"].map(|column| sent[column].as_str().unwrap()).join(" ")
        }));
        open.sort();
        open
    }
}
