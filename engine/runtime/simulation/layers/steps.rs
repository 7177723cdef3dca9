//! The events of a history other than deliveries: copies, repairs, maintenance, external writers and restores.

use super::History;
use super::account::ExpectedRefusals;
use super::oracle::{Delivery, Mode, Order, Row};
use super::outsider::{self, ExternalWrite};
use super::setup::{NAMES, pick};
use crate::simulation::site::Command;

impl History<'_> {
    /// Performs a random step. Returns `None` if the chosen step is not possible now.
    pub(super) fn step(&mut self) -> Option<()> {
        match self.rng.u8(..36) {
            0..15 => self.deliver(),
            15 => self.copy()?,
            16..19 => self.revert()?,
            19..21 => self.rebuild(),
            21..24 => self.replay_or_discard()?,
            24 | 25 => self.maintain(),
            26..34 => self.write_externally()?,
            _ => self.restore()?,
        }
        Some(())
    }

    fn copy(&mut self) -> Option<()> {
        let file = pick(&mut self.rng, &self.landing.files);
        self.model.load_log.has_loaded(&file, &self.rules()).then_some(())?;
        self.note("file: copied", &file.path);
        let copy = self.landing.copy(&file);
        if !self.setup.skips_copies {
            self.refuse("duplicate_file");
            self.note("fix: on_duplicate_file", ());
            self.setup.skips_copies = true;
            self.lake.declare(&self.setup, false);
        }
        self.apply();
        std::fs::remove_file(copy).unwrap();
        Some(())
    }

    fn revert(&mut self) -> Option<()> {
        let runs =
            self.model.load_log.runs.iter().enumerate().filter_map(|(run, id)| Some((run, id.clone()?)));
        let (run, id) = self.rng.choice(Vec::from_iter(runs.rev().take(3)))?;
        self.lake.journal.record(format!("revert run {run} of {}", self.model.load_log.runs.len()));
        _ = self.attempt(&Command::Revert(id), self.model.load_log.revert(run, &self.rules()));
        Some(())
    }

    fn replay_or_discard(&mut self) -> Option<()> {
        (!self.model.load_log.open_rows(&self.rules()).is_empty()).then_some(())?;
        let command =
            pick(&mut self.rng, &[Command::Replay, Command::Replay, Command::Replay, Command::Discard]);
        let replays = command == Command::Replay;
        self.has_replayed |= replays;
        self.lake.declare(&self.setup, replays);
        let ran = self.attempt(&command, self.model.load_log.replay_or_discard(replays, &self.rules()));
        self.lake.declare(&self.setup, false);
        // An overwrite would read its source again under the strict rule.
        if ran.is_err() || self.rules().mode == Mode::Overwrite {
            self.rebuild();
        }
        Some(())
    }

    fn maintain(&mut self) {
        let at = pick(&mut self.rng, &[0, 0, 1]);
        let command = pick(&mut self.rng, &[Command::Optimize, Command::Vacuum]);
        self.model.load_log.is_vacuumed |= at == 0 && command == Command::Vacuum;
        self.model.is_compacted |= command == Command::Optimize;
        self.lake.run(at, &command, &ExpectedRefusals::default()).unwrap();
    }

    fn write_externally(&mut self) -> Option<()> {
        let rules = self.rules();
        let k = self.rng.u32(1..4);
        (rules.mode == Mode::Append).then_some(())?;
        let write = match self.rng.u8(..6) {
            // The docs define the position of such rows only in the order of arrival.
            0 | 1 | 5 if !rules.has_snapshots && matches!(rules.order, None | Some(Order::Arrival)) => {
                let row =
                    Row::new(k, pick(&mut self.rng, &["x", "y"]), if rules.has_versions { 2 } else { 0 });
                // Without versions, two rows of a key that are compacted into one file fail the check `key`.
                (rules.has_versions || !self.appended.contains(&k)).then_some(())?;
                self.appended.push(k);
                let delivery = Delivery {
                    file: u32::MAX - self.appended.len() as u32,
                    rows: vec![row.clone()],
                    ..Delivery::default()
                };
                self.model.load_log.add_foreign(delivery);
                ExternalWrite::Append(row)
            }
            2 | 3 => {
                self.model.load_log.erase(k, &rules);
                ExternalWrite::Delete(k)
            }
            4 => ExternalWrite::Compact,
            _ => return None,
        };
        self.model.is_compacted |= matches!(write, ExternalWrite::Compact);
        self.note(&format!("outsider: {}", format!("{write:?}").split('(').next().unwrap()), &write);
        self.lake.site.visit(&self.lake.tables[0], async |store| outsider::commit(store, &write).await);
        Some(())
    }

    fn restore(&mut self) -> Option<()> {
        let (site, model, _) = self.backup.take().filter(|(.., order)| *order == self.rules().order)?;
        match self.rng.usize(..4) {
            0 => {
                self.note("restore: lake", ());
                (self.lake.site, self.model) = (site, model);
            }
            1 => {
                self.note("restore: reader", ());
                self.lake.site.restore(&site, NAMES[1]);
                self.model.load_orders[1] = model.load_orders[1].clone();
                self.has_restored_reader = true;
            }
            // After a vacuum the quarantine cannot be rolled back, so it would have to be restored too.
            _ if self.model.load_log.is_vacuumed => return None,
            _ => {
                self.note("restore: table", ());
                self.lake.site.restore(&site, NAMES[0]);
                self.model.load_log = model.load_log;
            }
        }
        self.deliver();
        Some(())
    }
}
