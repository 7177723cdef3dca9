//! What can happen to the first table besides a delivery: copies, repairs, upkeep, other writers and restores.

use super::History;
use super::account::Verdict;
use super::oracle::{Delivery, Mode, Order, Row};
use super::outsider::{self, Deed};
use super::setup::{NAMES, pick};
use crate::simulation::site::Command;

impl History<'_> {
    /// None if the step that was drawn does not fit.
    pub(super) fn step(&mut self) -> Option<()> {
        match self.dice.u8(..36) {
            0..15 => self.deliver(),
            15 => self.copy()?,
            16..19 => self.revert()?,
            19..21 => self.rebuild(),
            21..24 => self.settle()?,
            24 | 25 => self.upkeep(),
            26..34 => self.intrude()?,
            _ => self.restore()?,
        }
        Some(())
    }

    fn copy(&mut self) -> Option<()> {
        let file = pick(&mut self.dice, &self.landing.files);
        self.model.account.has_loaded(&file, &self.rules()).then_some(())?;
        self.note("file: copied", &file.path);
        let copy = self.landing.copy(&file);
        if !self.setup.skips_copies {
            self.refuse("duplicate_file");
            self.note("cure: on_duplicate_file", ());
            self.setup.skips_copies = true;
            self.lake.declare(&self.setup, false);
        }
        self.apply();
        std::fs::remove_file(copy).unwrap();
        Some(())
    }

    fn revert(&mut self) -> Option<()> {
        let runs =
            self.model.account.runs.iter().enumerate().filter_map(|(run, id)| Some((run, id.clone()?)));
        let (run, id) = self.dice.choice(Vec::from_iter(runs.rev().take(3)))?;
        self.lake.journal.tell(format!("revert run {run} of {}", self.model.account.runs.len()));
        _ = self.attempt(&Command::Revert(id), self.model.account.revert(run, &self.rules()));
        Some(())
    }

    fn settle(&mut self) -> Option<()> {
        (!self.model.account.open_rows(&self.rules()).is_empty()).then_some(())?;
        let command =
            pick(&mut self.dice, &[Command::Replay, Command::Replay, Command::Replay, Command::Discard]);
        let replays = command == Command::Replay;
        self.has_replayed |= replays;
        self.lake.declare(&self.setup, replays);
        let ran = self.attempt(&command, self.model.account.settle(replays, &self.rules()));
        self.lake.declare(&self.setup, false);
        // An overwrite would read its source anew under the strict rule.
        if ran.is_err() || self.rules().mode == Mode::Overwrite {
            self.rebuild();
        }
        Some(())
    }

    fn upkeep(&mut self) {
        let (at, command) =
            (pick(&mut self.dice, &[0, 0, 1]), pick(&mut self.dice, &[Command::Optimize, Command::Vacuum]));
        self.model.account.is_vacuumed |= at == 0 && command == Command::Vacuum;
        self.model.is_compacted |= command == Command::Optimize;
        self.lake.run(at, &command, &Verdict::default()).unwrap();
    }

    fn intrude(&mut self) -> Option<()> {
        let (rules, k) = (self.rules(), self.dice.u32(1..4));
        (rules.mode == Mode::Append).then_some(())?;
        let deed = match self.dice.u8(..6) {
            // The docs give such rows a place in the order of arrival only.
            0 | 1 | 5 if !rules.has_snapshots && matches!(rules.order, None | Some(Order::Arrival)) => {
                let row =
                    Row::new(k, pick(&mut self.dice, &["x", "y"]), if rules.has_versions { 2 } else { 0 });
                // Without versions, two rows of a key that are compacted into one file fail the check `key`.
                (rules.has_versions || !self.appended.contains(&k)).then_some(())?;
                self.appended.push(k);
                let delivery = Delivery {
                    file: u32::MAX - self.appended.len() as u32,
                    rows: vec![row.clone()],
                    ..Delivery::default()
                };
                self.model.account.add_foreign(delivery);
                Deed::Append(row)
            }
            2 | 3 => {
                self.model.account.erase(k, &rules);
                Deed::Delete(k)
            }
            4 => Deed::Compact,
            _ => return None,
        };
        self.model.is_compacted |= matches!(deed, Deed::Compact);
        self.note(&format!("outsider: {}", format!("{deed:?}").split('(').next().unwrap()), &deed);
        self.lake.site.visit(&self.lake.tables[0], async |place| outsider::commit(place, &deed).await);
        Some(())
    }

    fn restore(&mut self) -> Option<()> {
        let (site, model, _) = self.backup.take().filter(|(.., order)| *order == self.rules().order)?;
        match self.dice.usize(..4) {
            0 => {
                self.note("restore: lake", ());
                (self.lake.site, self.model) = (site, model);
            }
            1 => {
                self.note("restore: reader", ());
                self.lake.site.restore(&site, NAMES[1]);
                self.model.places[1] = model.places[1].clone();
                self.has_restored_reader = true;
            }
            // The quarantine could not be taken back, and so would have to be restored too.
            _ if self.model.account.is_vacuumed => return None,
            _ => {
                self.note("restore: table", ());
                self.lake.site.restore(&site, NAMES[0]);
                self.model.account = model.account;
            }
        }
        self.deliver();
        Some(())
    }
}
