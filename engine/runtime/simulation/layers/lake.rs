//! The engine's side of a history: it runs commands, and holds their ends and their tables against the model's.

use std::sync::Arc;

use fastrand::Rng;
use ingestia_core::diagnostic::Level;
use ingestia_core::outcome::Status;
use ingestia_project::project::Table;
use serde_json::Value;

use super::account::Verdict;
use super::oracle::{Kept, Row, VALUES};
use super::setup::{NAMES, Setup};
use crate::simulation::fault_injector::Heat;
use crate::simulation::journal::Journal;
use crate::simulation::site::{Command, Ended, Site, read};
use crate::simulation::test_lake::RULES;

pub(super) struct Lake<'a> {
    pub site: Site,
    pub tables: Vec<Table>,
    pub journal: &'a mut Journal,
    dice: Rng,
}

impl<'a> Lake<'a> {
    pub fn new(setup: &Setup, dice: Rng, journal: &'a mut Journal) -> Self {
        let site = Site::new();
        Self { tables: site.declare(setup.dictionaries(RULES[0])), site, journal, dice }
    }

    pub fn declare(&mut self, setup: &Setup, is_lenient: bool) {
        self.tables = self.site.declare(setup.dictionaries(RULES[usize::from(is_lenient)]));
    }

    /// Gives the id of the run if that is known, or the code of its refusal.
    pub fn run(
        &mut self,
        at: usize,
        command: &Command,
        verdict: &Verdict,
    ) -> Result<Option<String>, &'static str> {
        let version =
            |lake: &Self| lake.site.visit(&lake.tables[at], async |place| read(&place).await.version);
        let before = (!verdict.codes.is_empty()).then(|| version(self));
        let mut ends = if self.dice.u8(..7) == 0 { self.disturb(at, command) } else { Vec::new() };
        let ended = self.site.run(&self.tables[at], command, &Arc::default());
        let name = format!("{command:?}").split('(').next().unwrap().to_owned();
        let codes = Vec::from_iter(ended.diagnostics.iter().map(|diagnostic| &diagnostic.code));
        self.journal.tell(format!("  {}: {name} {:?} {codes:?}", NAMES[at], ended.status));
        let subject = if at == 0 { "files" } else { "reader" };
        if ended.is_done() {
            assert!(!verdict.must_refuse, "{name} landed, against {verdict:?}");
            self.journal.count(format!("{subject}: {name} {:?}", ended.status));
            if ended.says("old_snapshot") {
                self.journal.count(format!("{subject}: old snapshot passed over"));
            }
            ends.push(ended);
            return Ok(ends
                .into_iter()
                .find(|ended| ended.status == Status::Applied)
                .and_then(|it| it.run_id));
        }
        let faults = ended.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error);
        let mut codes = faults.map(|fault| verdict.codes.iter().find(|code| fault.code == **code));
        let code = codes.clone().next().flatten().filter(|_| codes.all(|code| code.is_some()));
        let code = code.unwrap_or_else(|| panic!("{verdict:?} does not allow {ended:?}"));
        assert_eq!(before, Some(version(self)), "a refused run has changed its table");
        self.journal.count(format!("{subject}: {name} refused with {code}"));
        Err(code)
    }

    /// Has up to three writers try the command first, amid crashes and errors.
    fn disturb(&mut self, at: usize, command: &Command) -> Vec<Ended> {
        // A second rebuild would be judged by what the first one left.
        if *command == Command::RebuildWithoutConsent {
            return Vec::new();
        }
        let writers = self.dice.usize(1..=3);
        let Heat { taps, ends, .. } = Heat::run(writers, &mut self.dice, |_, injector| {
            self.site.run(&self.tables[at], command, injector)
        });
        self.journal.count_heat(&taps);
        for (injector, ended) in taps.iter().zip(&ends) {
            self.journal
                .tell(format!("  {}: tried with {:?}: {:?}", NAMES[at], injector.trouble, ended.status));
            assert!(!ended.says("internal") && !ended.says("damaged_record"), "{ended:?}");
        }
        ends
    }

    pub fn rows(&self, at: usize) -> Vec<Kept> {
        let rows = self.site.visit(&self.tables[at], async |place| read(&place).await.rows);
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
            self.site.visit(&self.tables[0], async |place| read(&place.quarantine().unwrap()).await.rows);
        let mut open = Vec::from_iter(rows.iter().filter(|row| row["_status"] == "open").map(|row| {
            let sent: Value = serde_json::from_str(&row["_row"]).unwrap();
            ["k", "v", "n"].map(|column| sent[column].as_str().unwrap()).join(" ")
        }));
        open.sort();
        open
    }
}
