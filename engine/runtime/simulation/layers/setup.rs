//! The random configuration of a seed's three layers: `t` loads files, `u` reads `t`, and `w` reads `u`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::oracle::{Mode, Order, Rules};

pub(super) const NAMES: [&str; 3] = ["t", "u", "w"];

/// How a layer reads its source.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SourceKind {
    Files,
    Batches,
    Whole,
    /// A query for each key's greatest `v` and `n`.
    Query,
}

/// Where `snapshot_time` finds a snapshot's day.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SnapshotTime {
    InName,
    InColumn,
}

/// The configuration of one table.
#[derive(Debug, Clone, Copy)]
pub(super) struct Layer {
    pub reads: SourceKind,
    pub rules: Rules,
}

/// The configuration of a whole history.
#[derive(Debug, Clone)]
pub(super) struct Setup {
    pub layers: [Layer; 3],
    pub time: Option<SnapshotTime>,
    pub skips_copies: bool,
    pub has_vectors: bool,
    /// Whether snapshots arrive in order. Only a declared time can order a late snapshot that has quarantined rows.
    pub arrives_in_order: bool,
}

impl Setup {
    pub fn draw(rng: &mut Rng) -> Self {
        use Mode::*;
        let mode = pick(
            rng,
            &[Append, Append, Append, Append, Append, Append, Merge, Merge, Merge, Scd2, Scd2, Overwrite],
        );
        let has_versions = mode == Scd2 || rng.bool();
        let has_snapshots = rng.u8(..5) < 2;
        let in_column = if mode == Append { SnapshotTime::InName } else { SnapshotTime::InColumn };
        let time =
            pick(rng, &[None, None, Some(SnapshotTime::InName), Some(in_column)]).filter(|_| has_snapshots);
        let is_dated = has_snapshots && (has_versions || time.is_some());
        let orders = [None, None, None, Some(Order::Arrival), Some(Order::Path), Some(Order::Modified)];
        let order = pick(rng, if is_dated && time.is_none() { &orders[..4] } else { &orders });
        let rules =
            Rules { mode, has_versions, has_snapshots, is_dated, has_declared_time: time.is_some(), order };
        let mut layers = [Layer { reads: SourceKind::Files, rules }; 3];
        for at in 1..3 {
            let upstream = layers[at - 1].rules.mode;
            let history = if has_versions { Scd2 } else { Merge };
            layers[at] = if upstream == Append && rng.u8(..8) > 0 {
                let first = if at == 1 { Append } else { Merge };
                let mode = pick(rng, &[first, first, first, Merge, Merge, history, history, Overwrite]);
                Layer { reads: SourceKind::Batches, rules: Rules { mode, ..rules } }
            } else {
                // An scd2 mirror keeps versions that it alone has seen, so nothing is computed from one.
                let mode = pick(rng, &[Merge, Overwrite, if at == 2 { history } else { Merge }]);
                let can_be_whole = upstream != Append && (upstream != Overwrite || mode == Overwrite);
                let is_whole = can_be_whole && !(upstream == Scd2 && mode == Scd2) && rng.u8(..4) > 0;
                let rules = Rules { mode, has_snapshots: false, is_dated: false, order: None, ..rules };
                Layer { reads: if is_whole { SourceKind::Whole } else { SourceKind::Query }, rules }
            };
        }
        let has_vectors = rng.clone().bool();
        Self {
            layers,
            time,
            has_vectors,
            skips_copies: false,
            arrives_in_order: has_snapshots && rng.u8(..3) == 0,
        }
    }

    /// Returns the rules of the first layer, which determine what the source files look like.
    pub fn source_rules(&self) -> Rules {
        self.layers[0].rules
    }

    /// Returns the dictionaries of all layers. `rule` is the condition under which `t` accepts a row.
    pub fn dictionaries(&self, rule: &str) -> Value {
        let mut all = Value::from_iter((0..3).map(|at| (NAMES[at], self.dictionary(at))));
        all["t"]["quality_rules"] =
            json!({"r": {"type": "expression", "expr": rule, "severity": "QUARANTINE"}});
        all
    }

    fn dictionary(&self, at: usize) -> Value {
        let Layer { reads, rules } = self.layers[at];
        let upstream = format!("main.s.{}", NAMES[at.saturating_sub(1)]);
        let mut source = match reads {
            SourceKind::Files => json!({"path": "in/**/*", "format": "csv"}),
            SourceKind::Batches | SourceKind::Whole => json!({"table": upstream}),
            SourceKind::Query => {
                json!({"query": format!("SELECT k, max(v) AS v, max(n) AS n FROM {upstream} GROUP BY k")})
            }
        };
        let mut table = json!({"schema": "s", "write_mode": format!("{:?}", rules.mode).to_lowercase()});
        let mut columns =
            json!({"k": {"data_type": "int"}, "v": {"data_type": "string"}, "n": {"data_type": "int"}});
        if self.has_vectors {
            table["table_properties"] = json!({"delta.enableDeletionVectors": "true"});
        }
        if reads == SourceKind::Files && self.skips_copies {
            source["on_duplicate_file"] = "skip".into();
        }
        match rules.mode {
            Mode::Append => source["on_changed_file"] = "replace".into(),
            Mode::Overwrite => table["allow_empty"] = true.into(),
            Mode::Merge | Mode::Scd2 => {
                columns["k"]["key"] = true.into();
                if rules.has_versions {
                    columns["n"]["delta_column"] = true.into();
                }
                if let Some(order) = rules.order {
                    source["order"] = format!("{order:?}").to_lowercase().into();
                }
                if rules.has_snapshots {
                    table["delete_missing"] = true.into();
                } else if matches!(reads, SourceKind::Files | SourceKind::Batches) {
                    table["delete_when"] = "v = 'gone'".into();
                }
                if let Some(time) = self.time.filter(|_| rules.has_snapshots) {
                    table["snapshot_time"] = match time {
                        SnapshotTime::InName => {
                            "CAST(regexp_extract(_source_file, '([0-9]+)[.]csv') AS INT)".into()
                        }
                        SnapshotTime::InColumn => "CAST(day AS INT)".into(),
                    };
                }
            }
        }
        json!({"table": table, "source": source, "columns": columns})
    }
}

pub(super) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
