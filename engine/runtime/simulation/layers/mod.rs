//! A seeded history of files that move, come late and are mended, of repairs, and of two layers of readers.
//!
//! [`account`] keeps the deliveries that count, and [`oracle`] and [`readers`] compute every table afresh from them.
//! A refusal must be one that the docs allow, and the cure that it names must work.

mod account;
mod lake;
mod landing;
mod oracle;
mod outsider;
mod readers;
mod setup;
mod steps;

use fastrand::Rng;

use self::account::{Account, Verdict};
use self::lake::Lake;
use self::landing::Landing;
use self::oracle::{Kept, Mode, Order, Row, Rules, lines};
use self::readers::{Offer, Places};
use self::setup::{NAMES, Reads, Setup, pick};
use super::journal::Journal;
use super::site::{Command, Site};

const STEPS: usize = 10;
const PARTED: &str = "the lake is on the left, and the model on the right";

pub(super) fn play(seed: u64, journal: &mut Journal) {
    let mut dice = Rng::with_seed(seed);
    let setup = Setup::draw(&mut dice);
    journal.tell(format!("{setup:?}"));
    let lake = Lake::new(&setup, dice.fork(), journal);
    let landing = Landing::new(lake.site.path(""), &mut dice);
    let mut history = History {
        dice,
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
        // Readers often lag, so that one run meets several changes.
        if step == STEPS || history.dice.u8(..5) < 2 {
            history.follow();
        }
        if history.dice.u8(..4) == 0 {
            history.lake.journal.tell("backup".to_owned());
            history.backup =
                Some((history.lake.site.fork(), history.model.clone(), history.setup.feed().order));
        }
    }
}

#[derive(Clone, Default)]
struct Model {
    account: Account,
    places: [Places; 3],
    is_compacted: bool,
}

struct History<'a> {
    dice: Rng,
    setup: Setup,
    lake: Lake<'a>,
    landing: Landing,
    model: Model,
    /// With the `source.order` of its time.
    backup: Option<(Site, Model, Option<Order>)>,
    /// The keys of the other tool's rows.
    appended: Vec<u32>,
    has_replayed: bool,
    has_restored_reader: bool,
}

impl History<'_> {
    fn rules(&self) -> Rules {
        self.setup.feed()
    }

    fn note(&mut self, event: &str, detail: impl std::fmt::Debug) {
        self.lake.journal.count(event);
        self.lake.journal.tell(format!("{event} {detail:?}"));
    }

    fn deliver(&mut self) {
        for _ in 0..pick(&mut self.dice, &[1, 1, 1, 2, 2, 3]) {
            let what =
                std::iter::repeat_with(|| self.landing.stir(&self.setup, &mut self.dice)).flatten().next();
            let file =
                self.landing.files.last().cloned().map(|it| (it.path, it.revision, it.modified, it.rows));
            self.note(&format!("file: {}", what.unwrap()), file.filter(|_| what != Some("removed")));
        }
        self.apply();
    }

    /// Runs a command on `t`, and compares the table whether or not it lands.
    fn attempt(
        &mut self,
        command: &Command,
        (mut after, verdict): (Account, Verdict),
    ) -> Result<(), &'static str> {
        let ran = self.lake.run(0, command, &verdict).map(|id| {
            let is_load = *command == Command::Apply && self.rules().mode != Mode::Overwrite;
            if is_load && after.runs.len() > self.model.account.runs.len() {
                *after.runs.last_mut().unwrap() = id;
            }
            self.model.account = after;
        });
        self.compare(0, self.offer().rows);
        if ran.is_ok() {
            assert_eq!(
                self.lake.open_rows(),
                self.model.account.open_rows(&self.rules()),
                "quarantine: {PARTED}"
            );
        }
        ran
    }

    fn compare(&self, at: usize, expected: Vec<Kept>) {
        let layer = self.setup.layers[at];
        // A mirror's closed versions depend on when it ran. So does whether a row that comes out of its turn, and
        // loses to a delete at its own version, is kept as a version that was never valid.
        let is_mirror = layer.rules.mode == Mode::Scd2 && matches!(layer.reads, Reads::Whole | Reads::Query);
        let may_be_late =
            self.has_replayed || matches!(layer.rules.order, Some(Order::Path | Order::Modified));
        // A replay does not open again a version that a snapshot has closed, where its own file would have.
        let may_stay_closed = |row: &Row| row.v == "held" && layer.rules.has_snapshots;
        // Once their order is hidden, `arrival` lets another tool's rows come first.
        let is_unordered = |row: &Row| {
            let ranks = layer.reads == Reads::Batches && layer.rules.upserts();
            ranks && self.model.is_compacted && layer.rules.order.is_some() && self.appended.contains(&row.k)
        };
        let is_certain = |(row, end): &Kept| {
            !is_unordered(row)
                && end.is_none_or(|end| {
                    !(is_mirror || may_stay_closed(row) || (may_be_late && end == row.from))
                })
        };
        let [found, expected] = [self.lake.rows(at), expected]
            .map(|rows| lines(&Vec::from_iter(rows.into_iter().filter(is_certain))));
        assert_eq!(found, expected, "{}: {PARTED}", NAMES[at]);
    }

    fn offer(&self) -> Offer {
        let batches = self.model.account.deliveries(&self.rules());
        Offer { rows: self.rules().table(&batches), batches }
    }

    fn apply(&mut self) {
        for file in self.model.account.ageless(&self.landing.files, &self.rules()) {
            self.landing.take(&file.path);
        }
        let successors = self.model.account.successors(&self.landing.files, &self.rules());
        if self.rules().mode == Mode::Append && !successors.is_empty() {
            if !self.setup.skips_copies {
                self.refuse("changed_file");
            }
            self.note("cure: apply the move first", ());
            successors.iter().for_each(|file| self.landing.take(&file.path));
            self.apply();
            successors.into_iter().for_each(|file| self.landing.put(file));
        }
        match self.attempt(&Command::Apply, self.model.account.apply(&self.landing.files, &self.rules())) {
            Ok(()) => {}
            Err("old_snapshot") => self.rebuild(),
            Err(_) => {
                self.choose_order();
                self.apply();
            }
        }
    }

    /// A new order ranks what comes from then on, so only one that the loaded files already follow is chosen.
    fn choose_order(&mut self) {
        let (rules, loaded) = (self.rules(), self.offer().batches);
        let fits = |order: &Order| {
            let ranked = Rules { order: Some(*order), ..rules };
            *order == Order::Arrival || (!rules.is_dated && loaded.is_sorted_by_key(|it| ranked.rank(it)))
        };
        let orders = Vec::from_iter([Order::Arrival, Order::Path, Order::Modified].into_iter().filter(fits));
        let order = pick(&mut self.dice, &orders);
        self.set_order(0, order);
    }

    fn set_order(&mut self, at: usize, order: Order) {
        self.note("cure: source.order", order);
        self.setup.layers[at].rules.order = Some(order);
        self.lake.declare(&self.setup, false);
    }

    fn rebuild(&mut self) {
        let (rules, account, files) = (self.rules(), &self.model.account, &self.landing.files);
        let (after, mut verdict) = account.rebuild(files, &rules);
        verdict.may("order_in_doubt", account.has_clashing_arrivals(files, &rules));
        let mut consented = Verdict::default();
        consented.may("order_in_doubt", verdict.codes.contains(&"order_in_doubt"));
        let mut ran = self.attempt(&Command::RebuildWithoutConsent, (after.clone(), verdict));
        if ran.is_err_and(|code| code != "order_in_doubt") {
            self.note("cure: --migrate", ());
            ran = self.attempt(&Command::Rebuild, (after, consented));
        }
        if ran.is_err() {
            self.choose_order();
            self.rebuild();
        }
    }

    fn refuse(&mut self, code: &'static str) {
        let verdict = Verdict { codes: vec![code], must_refuse: true };
        self.attempt(&Command::Apply, (self.model.account.clone(), verdict)).unwrap_err();
    }

    /// Applies the readers, each of which must end as if it were loaded afresh.
    fn follow(&mut self) {
        let mut above = self.offer();
        for at in [1, 2] {
            let mut command = Command::Apply;
            loop {
                let mut verdict =
                    readers::verdict(&self.setup.layers[at], &above, self.model.is_compacted || at == 2);
                // A backup may be older than its table, which is then made anew.
                verdict.may("loaded_file_gone", at == 2 && self.has_restored_reader);
                let Err(code) = self.lake.run(at, &command, &verdict) else { break };
                if code == "order_in_doubt" {
                    self.set_order(at, Order::Arrival);
                } else {
                    assert_eq!(command, Command::Apply, "the cure of {code} must work");
                }
                let needs_consent = matches!(code, "lost_rows" | "loaded_file_gone");
                command = if needs_consent { Command::Rebuild } else { Command::RebuildWithoutConsent };
            }
            let layer = self.setup.layers[at];
            above.rows = self.lake.rows(at - 1);
            above = readers::read(&layer, &above, &mut self.model.places[at]);
            self.compare(at, above.rows.clone());
            self.lake.journal.count(format!("compared: {:?} of {:?}", layer.rules.mode, layer.reads));
        }
    }
}
