//! Guards what is stored by the digest of a key or version: tombstones, traces and held marks.
//!
//! The values behind a digest are not stored, so it cannot be made anew for another type or column.

use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_core::types::DataType;

use super::{Evolution, StoredTable};
use crate::delta::ColumnSource;
use crate::run_log::RunState;

/// Which digests a table relies on in every later load.
#[derive(Clone, Copy, Default)]
pub struct StoredDigests {
    /// Of deleted keys.
    tombstones: bool,
    /// Of the keys and versions of a database's rows that went to quarantine or were reverted.
    held_marks: bool,
}

impl StoredDigests {
    pub fn of(state: &RunState) -> Self {
        let held_marks = state.watermark.as_ref().is_some_and(|watermark| !watermark.held.is_empty());
        Self { tombstones: !state.tombstones.is_empty(), held_marks }
    }

    /// What a table that is loaded under this plan has in the ordinary course, where its lake is not at hand.
    pub(super) fn possible_under(plan: &Plan) -> Self {
        Self { tombstones: plan.delete_when.is_some() && plan.version_column().is_some(), held_marks: false }
    }

    fn describe(self) -> Option<&'static str> {
        let held = self.held_marks.then_some("the database rows that were quarantined or reverted");
        self.tombstones.then_some("the keys that were deleted").or(held)
    }
}

/// Refuses a new type under which stored digests would match no row, and asks consent to drop them for another column.
pub(super) fn compare(evolution: &mut Evolution, plan: &Plan, before: &StoredTable) {
    let Some(earlier) = before.declared else { return };
    let successor = |name: &String| evolution.successor(plan, name);
    let has_same_columns = earlier.key.iter().map(successor).eq(evolution.key.iter().copied().map(Some))
        && earlier.version.as_ref().map(successor) == plan.version_column().map(Some);
    let is_rehashed = |column: &usize| match &evolution.origins[*column] {
        (new, ColumnSource::Column(_, old)) => !keeps_digest(old, new, plan.source.timezone.is_some()),
        _ => false,
    };
    let key = evolution.key.iter().copied().find(is_rehashed);
    let version = plan.version_column().filter(is_rehashed);
    let is_new_epoch = !has_same_columns || key.or(version).is_some();
    evolution.declared.digest_epoch = earlier.digest_epoch + u32::from(is_new_epoch);
    // An overwrite goes by no digest.
    if plan.write_mode == WriteMode::Overwrite {
        return;
    }

    let mut stored = before.digests;
    stored.held_marks &= plan.watermark_column().is_some();
    if !has_same_columns {
        if let Some(rows) = stored.describe() {
            let description = format!("forget {rows}, so that their old rows can load again");
            evolution.push(Change::new(ChangeClass::Rewrite, description).of_kind(ChangeKind::Drop));
        }
        return;
    }
    // A tombstone holds its version as a value, which is converted.
    stored.tombstones &= key.is_some();
    if let Some((column, rows)) = key.or(version).zip(stored.describe()) {
        let (name, data_type) = (&plan.columns[column].name, &plan.columns[column].data_type);
        evolution.refuse(
            format!("recognise {rows} once `{name}` is {data_type}: only their hashes are stored"),
            "keep the type, or reload with `apply --rebuild`",
        );
    }
}

/// Whether every source value that both types can hold has the same digest in either. Text has many spellings
/// of one value, a float rounds, and a declared zone shifts an instant.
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
