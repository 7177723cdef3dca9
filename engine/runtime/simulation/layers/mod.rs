//! A seeded history of source files that move, arrive late and are corrected, of repairs, and of two layers of
//! downstream tables.
//!
//! [`account`] tracks which deliveries are in effect, and [`oracle`] and [`readers`] compute every table from scratch
//! from those deliveries. A run may be refused only where the docs allow that, and the fix that the refusal suggests
//! must work.

mod account;
mod lake;
mod landing;
mod oracle;
mod outsider;
mod readers;
mod setup;
mod steps;

use fastrand::Rng;

use self::account::{ExpectedRefusals, LoadLog};
use self::lake::Lake;
use self::landing::LandingFolder;
use self::oracle::{Mode, Order, Row, Rules, TableRow, lines};
use self::readers::{LoadOrder, TableOutput};
use self::setup::{NAMES, Setup, SourceKind, pick};
use super::journal::Journal;
use super::site::{Command, TestProject};

const STEPS: usize = 10;
const DIVERGED: &str = "the lake is on the left, and the model on the right";

pub(super) fn play(seed: u64, journal: &mut Journal) {
    let mut rng = Rng::with_seed(seed);
    let setup = Setup::draw(&mut rng);
    journal.record(format!("{setup:?}"));
    let lake = Lake::new(&setup, rng.fork(), journal);
    let landing = LandingFolder::new(lake.site.path(""), &mut rng);
    let mut history = History {
        rng,
        setup,
        lake,
        landing,
        model: Model::default(),
        backup: None,
        appended: Vec::new(),
        has_replayed: false,
        has_restored_reader: false,
    };
    history.deliver();
    for step in 1..=STEPS {
        while history.step().is_none() {}
        // Downstream tables often lag, so that one of their runs sees several changes.
        if step == STEPS || history.rng.u8(..5) < 2 {
            history.apply_downstream();
        }
        if history.rng.u8(..4) == 0 {
            history.lake.journal.record("backup".to_owned());
            history.backup =
                Some((history.lake.site.fork(), history.model.clone(), history.setup.source_rules().order));
        }
    }
}

#[derive(Clone, Default)]
struct Model {
    load_log: LoadLog,
    load_orders: [LoadOrder; 3],
    is_compacted: bool,
}

struct History<'a> {
    rng: Rng,
    setup: Setup,
    lake: Lake<'a>,
    landing: LandingFolder,
    model: Model,
    /// A copy of the lake and the model, with the `source.order` that applied when it was taken.
    backup: Option<(TestProject, Model, Option<Order>)>,
    /// The keys of the rows that the external writer appended.
    appended: Vec<u32>,
    has_replayed: bool,
    has_restored_reader: bool,
}

impl History<'_> {
    fn rules(&self) -> Rules {
        self.setup.source_rules()
    }

    fn note(&mut self, event: &str, detail: impl std::fmt::Debug) {
        self.lake.journal.count(event);
        self.lake.journal.record(format!("{event} {detail:?}"));
    }

    fn deliver(&mut self) {
        for _ in 0..pick(&mut self.rng, &[1, 1, 1, 2, 2, 3]) {
            let what = std::iter::repeat_with(|| self.landing.random_change(&self.setup, &mut self.rng))
                .flatten()
                .next();
            let file =
                self.landing.files.last().cloned().map(|it| (it.path, it.revision, it.modified, it.rows));
            self.note(&format!("file: {}", what.unwrap()), file.filter(|_| what != Some("removed")));
        }
        self.apply();
    }

    /// Runs a command on `t`, and compares the table with the model whether or not the command commits.
    fn attempt(
        &mut self,
        command: &Command,
        (mut after, refusals): (LoadLog, ExpectedRefusals),
    ) -> Result<(), &'static str> {
        let ran = self.lake.run(0, command, &refusals).map(|id| {
            let is_load = *command == Command::Apply && self.rules().mode != Mode::Overwrite;
            if is_load && after.runs.len() > self.model.load_log.runs.len() {
                *after.runs.last_mut().unwrap() = id;
            }
            self.model.load_log = after;
        });
        self.compare(0, self.output().rows);
        if ran.is_ok() {
            assert_eq!(
                self.lake.open_rows(),
                self.model.load_log.open_rows(&self.rules()),
                "quarantine: {DIVERGED}"
            );
        }
        ran
    }

    fn compare(&self, at: usize, expected: Vec<TableRow>) {
        let layer = self.setup.layers[at];
        // A mirror's closed versions depend on when it ran. Timing also decides whether an out-of-order row that loses
        // to a delete of the same version is kept as a version that was never valid.
        let is_mirror =
            layer.rules.mode == Mode::Scd2 && matches!(layer.reads, SourceKind::Whole | SourceKind::Query);
        let may_be_late =
            self.has_replayed || matches!(layer.rules.order, Some(Order::Path | Order::Modified));
        // A replay does not reopen a version that a snapshot has closed, although loading the row's own file would
        // have.
        let may_stay_closed = |row: &Row| row.v == "held" && layer.rules.has_snapshots;
        // Once compaction has hidden their order, `arrival` may rank an external writer's rows first.
        let is_unordered = |row: &Row| {
            let ranks = layer.reads == SourceKind::Batches && layer.rules.upserts();
            ranks && self.model.is_compacted && layer.rules.order.is_some() && self.appended.contains(&row.k)
        };
        let is_certain = |(row, end): &TableRow| {
            !is_unordered(row)
                && end.is_none_or(|end| {
                    !(is_mirror || may_stay_closed(row) || (may_be_late && end == row.from))
                })
        };
        let [found, expected] = [self.lake.rows(at), expected]
            .map(|rows| lines(&Vec::from_iter(rows.into_iter().filter(is_certain))));
        assert_eq!(found, expected, "{}: {DIVERGED}", NAMES[at]);
    }

    fn output(&self) -> TableOutput {
        let batches = self.model.load_log.deliveries(&self.rules());
        TableOutput { rows: self.rules().table(&batches), batches }
    }

    fn apply(&mut self) {
        for file in self.model.load_log.undatable(&self.landing.files, &self.rules()) {
            self.landing.take(&file.path);
        }
        let successors = self.model.load_log.successors(&self.landing.files, &self.rules());
        if self.rules().mode == Mode::Append && !successors.is_empty() {
            if !self.setup.skips_copies {
                self.refuse("changed_file");
            }
            self.note("fix: apply the move first", ());
            successors.iter().for_each(|file| self.landing.take(&file.path));
            self.apply();
            successors.into_iter().for_each(|file| self.landing.put(file));
        }
        match self.attempt(&Command::Apply, self.model.load_log.apply(&self.landing.files, &self.rules())) {
            Ok(()) => {}
            Err("old_snapshot") => self.rebuild(),
            Err(_) => {
                self.choose_order();
                self.apply();
            }
        }
    }

    /// Sets `source.order`. A new order ranks only later files, so the choice is among the orders that the loaded files
    /// already follow.
    fn choose_order(&mut self) {
        let rules = self.rules();
        let loaded = self.output().batches;
        let fits = |order: &Order| {
            let ranked = Rules { order: Some(*order), ..rules };
            *order == Order::Arrival || (!rules.is_dated && loaded.is_sorted_by_key(|it| ranked.rank(it)))
        };
        let orders = Vec::from_iter([Order::Arrival, Order::Path, Order::Modified].into_iter().filter(fits));
        let order = pick(&mut self.rng, &orders);
        self.set_order(0, order);
    }

    fn set_order(&mut self, at: usize, order: Order) {
        self.note("fix: source.order", order);
        self.setup.layers[at].rules.order = Some(order);
        self.lake.declare(&self.setup, false);
    }

    fn rebuild(&mut self) {
        let rules = self.rules();
        let load_log = &self.model.load_log;
        let files = &self.landing.files;
        let (after, mut refusals) = load_log.rebuild(files, &rules);
        refusals.may("order_in_doubt", load_log.has_clashing_arrivals(files, &rules));
        let mut consented = ExpectedRefusals::default();
        consented.may("order_in_doubt", refusals.codes.contains(&"order_in_doubt"));
        let mut ran = self.attempt(&Command::RebuildWithoutConsent, (after.clone(), refusals));
        if ran.is_err_and(|code| code != "order_in_doubt") {
            self.note("fix: --migrate", ());
            ran = self.attempt(&Command::Rebuild, (after, consented));
        }
        if ran.is_err() {
            self.choose_order();
            self.rebuild();
        }
    }

    fn refuse(&mut self, code: &'static str) {
        let refusals = ExpectedRefusals { codes: vec![code], must_refuse: true };
        self.attempt(&Command::Apply, (self.model.load_log.clone(), refusals)).unwrap_err();
    }

    /// Applies the downstream tables. Each must end up as if it had been loaded from scratch.
    fn apply_downstream(&mut self) {
        let mut upstream = self.output();
        for at in [1, 2] {
            let mut command = Command::Apply;
            loop {
                let mut refusals =
                    readers::refusals(&self.setup.layers[at], &upstream, self.model.is_compacted || at == 2);
                // A backup may be older than its table, which is then created again.
                refusals.may("loaded_file_gone", at == 2 && self.has_restored_reader);
                let Err(code) = self.lake.run(at, &command, &refusals) else { break };
                if code == "order_in_doubt" {
                    self.set_order(at, Order::Arrival);
                } else {
                    assert_eq!(command, Command::Apply, "the fix for {code} must work");
                }
                let needs_consent = matches!(code, "lost_rows" | "loaded_file_gone");
                command = if needs_consent { Command::Rebuild } else { Command::RebuildWithoutConsent };
            }
            let layer = self.setup.layers[at];
            upstream.rows = self.lake.rows(at - 1);
            upstream = readers::read(&layer, &upstream, &mut self.model.load_orders[at]);
            self.compare(at, upstream.rows.clone());
            self.lake.journal.count(format!("compared: {:?} of {:?}", layer.rules.mode, layer.reads));
        }
    }
}
