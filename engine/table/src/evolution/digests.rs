//! Protects the state that identifies rows by a digest of their key or version: tombstones, key logs and the files of
//! `watermark.held`.
//!
//! The hashed values are not stored, so a digest cannot be recomputed for another type or column.

use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_core::types::DataType;

use super::{Evolution, StoredTable};
use crate::delta::ColumnSource;
use crate::run_log::RunState;

/// The kinds of stored digest that every later load of a table depends on.
#[derive(Clone, Copy, Default)]
pub struct StoredDigests {
    /// Digests of deleted keys.
    tombstones: bool,
    /// Digests of the keys and versions of database rows that were quarantined or reverted.
    quarantined_rows: bool,
}

impl StoredDigests {
    pub fn of(state: &RunState) -> Self {
        let quarantined_rows = state.watermark.as_ref().is_some_and(|watermark| !watermark.held.is_empty());
        Self { tombstones: !state.tombstones.is_empty(), quarantined_rows }
    }

    /// Returns the digests that a table loaded under `plan` would normally have. This is for planning without a lake.
    pub(super) fn possible_under(plan: &Plan) -> Self {
        Self {
            tombstones: plan.delete_when.is_some() && plan.version_column().is_some(),
            quarantined_rows: false,
        }
    }

    fn describe(self) -> Option<&'static str> {
        let quarantined =
            self.quarantined_rows.then_some("the database rows that were quarantined or reverted");
        self.tombstones.then_some("the keys that were deleted").or(quarantined)
    }
}

/// Refuses a type change after which the stored digests would match no row. A change of the key or version column drops
/// the digests, and so needs a migration.
pub(super) fn compare(evolution: &mut Evolution, plan: &Plan, before: &StoredTable) {
    let Some(earlier) = before.declared else { return };
    let successor = |name: &String| evolution.successor(plan, name);
    let has_same_columns = earlier.key.iter().map(successor).eq(evolution.key.iter().copied().map(Some))
        && earlier.version.as_ref().map(successor) == plan.version_column().map(Some);
    let is_rehashed = |column: &usize| match &evolution.column_sources[*column] {
        (new, ColumnSource::Column(_, old)) => !keeps_digest(old, new, plan.source.timezone.is_some()),
        _ => false,
    };
    let key = evolution.key.iter().copied().find(is_rehashed);
    let version = plan.version_column().filter(is_rehashed);
    let is_new_epoch = !has_same_columns || key.or(version).is_some();
    evolution.declared.digest_epoch = earlier.digest_epoch + u32::from(is_new_epoch);
    // An overwrite uses no digests.
    if plan.write_mode == WriteMode::Overwrite {
        return;
    }

    let mut stored = before.digests;
    stored.quarantined_rows &= plan.watermark_column().is_some();
    if !has_same_columns {
        if let Some(rows) = stored.describe() {
            let description = format!("forget {rows}, so that their old rows can load again");
            evolution.push(Change::new(ChangeClass::Rewrite, description).of_kind(ChangeKind::Drop));
        }
        return;
    }
    // A tombstone stores its version as a value, which can be cast. Only its key is hashed.
    stored.tombstones &= key.is_some();
    if let Some((column, rows)) = key.or(version).zip(stored.describe()) {
        let name = &plan.columns[column].name;
        let data_type = &plan.columns[column].data_type;
        evolution.refuse(
            format!("recognise {rows} once `{name}` is {data_type}: only their hashes are stored"),
            "keep the type, or reload with `apply --rebuild`",
        );
    }
}

/// Whether every source value that fits both types has the same digest in both.
///
/// That fails for text, which has many forms of one value, for floats, which round, and for instants that a declared
/// time zone shifts.
fn keeps_digest(old: &DataType, new: &DataType, has_timezone: bool) -> bool {
    let digits = match old {
        DataType::TinyInt => Some(3),
        DataType::SmallInt => Some(5),
        DataType::Int => Some(10),
        DataType::BigInt => Some(19),
        DataType::Decimal { precision, .. } => Some(u32::from(*precision)),
        _ => None,
    };
    match (digits, new) {
        _ if old == new => true,
        (Some(digits), DataType::Float) => digits <= f32::DIGITS,
        (Some(digits), DataType::Double) => digits <= f64::DIGITS,
        (Some(_), _) => new.is_number(),
        (None, _) => {
            let is_shifted = has_timezone && [old, new].contains(&&DataType::Timestamp);
            old.is_time() && new.is_time() && !is_shifted
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_conversions_keep_a_digest() {
        use DataType::{BigInt, Date, Double, Float, Int, String, Timestamp, TimestampNtz};
        let money = || DataType::Decimal { precision: 9, scale: 2 };
        for (old, new) in [(Int, BigInt), (BigInt, money()), (money(), Double), (Date, Timestamp)] {
            assert!(keeps_digest(&old, &new, false), "{old} to {new}");
        }
        for (old, new) in [(String, Int), (Int, String), (BigInt, Double), (Float, Double), (Double, money())]
        {
            assert!(!keeps_digest(&old, &new, false), "{old} to {new}");
        }
        assert!(keeps_digest(&Date, &TimestampNtz, true) && !keeps_digest(&Date, &Timestamp, true));
    }
}
