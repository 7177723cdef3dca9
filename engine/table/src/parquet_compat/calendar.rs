//! Rebases dates and timestamps from Spark's legacy calendar.
//!
//! Spark 2, and later versions in LEGACY mode, count the days before 1582-10-15 in the Julian calendar.

use arrow::array::{Array, ArrayData, ArrayRef, Date32Array, Int64Array, make_array};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::ArrowError;
use chrono::NaiveDate;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use parquet::basic::Type;
use parquet::file::metadata::FileMetaData;

use super::map_leaves;

/// The footer key from which Spark determines a file's calendar.
pub const SPARK_VERSION: &str = "org.apache.spark.version";

const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// Before 1900, Java's old time zones also differ from today's, by up to some hours.
const FIRST_DAY_OF_1900: i64 = -25_567;

/// Which kinds of value in a file use the legacy calendar.
#[derive(Debug, Clone, Copy)]
pub struct Calendar {
    dates: bool,
    instants: bool,
    /// Whether the writer's zone was UTC.
    is_utc: bool,
}

impl Calendar {
    /// Reads the calendar from a footer. Returns `None` if all values are Gregorian.
    pub fn of(footer: &FileMetaData) -> Option<Self> {
        let entry = |key: &str| footer.key_value_metadata()?.iter().find(|entry| entry.key == key);
        let version = entry(SPARK_VERSION)?.value.as_deref()?;
        let dates = version < "3.0.0" || entry("org.apache.spark.legacyDateTime").is_some();
        let int96 = version < "3.1.0" || entry("org.apache.spark.legacyINT96").is_some();
        let has_int96 =
            footer.schema_descr().columns().iter().any(|leaf| leaf.physical_type() == Type::INT96);
        let zone = entry("org.apache.spark.timeZone").and_then(|entry| entry.value.as_deref());
        let is_utc = matches!(zone, Some("UTC" | "Etc/UTC" | "GMT" | "Z"));
        let instants = if has_int96 { int96 } else { dates };
        (dates || instants).then_some(Self { dates, instants, is_utc })
    }

    /// Converts stored values to the Gregorian values that Spark was given, and would read back.
    pub fn rebase(self, values: &ArrayRef) -> Result<ArrayRef> {
        let mut is_doubtful = false;
        let rebased = map_leaves(values.to_data(), &mut |leaf| match *leaf.data_type() {
            DataType::Date32 if self.dates => {
                Ok(Date32Array::from(leaf).unary::<_, arrow::datatypes::Date32Type>(gregorian).into_data())
            }
            DataType::Timestamp(unit, Some(_)) if self.instants => {
                self.instants(leaf, unit, &mut is_doubtful)
            }
            _ => Ok(leaf),
        })?;
        if is_doubtful {
            let message = "a timestamp from before 1900 is in Spark's old calendar, and in a zone whose old rules are not known";
            let help = "rewrite the data with Spark 3.1 or later, with `spark.sql.parquet.datetimeRebaseModeInWrite` \
                        and `int96RebaseModeInWrite` set to CORRECTED";
            return Err(Error::rejected(Diagnostic::error(Code::LegacyCalendar, message).with_help(help)));
        }
        Ok(make_array(rebased))
    }

    fn instants(
        self,
        leaf: ArrayData,
        unit: TimeUnit,
        is_doubtful: &mut bool,
    ) -> Result<ArrayData, ArrowError> {
        let per_day = 86_400
            * match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000_i64,
            };
        let kind = leaf.data_type().clone();
        let ticks = Int64Array::from(leaf.into_builder().data_type(DataType::Int64).build()?);
        *is_doubtful |=
            !self.is_utc && ticks.iter().flatten().any(|tick| tick.div_euclid(per_day) < FIRST_DAY_OF_1900);
        let rebased: Int64Array = ticks.unary(|tick| {
            let shift = i32::try_from(tick.div_euclid(per_day)).map_or(0, |day| gregorian(day) - day);
            tick.saturating_add(i64::from(shift) * per_day)
        });
        rebased.into_data().into_builder().data_type(kind).build()
    }
}

/// Converts a Julian day number to the Gregorian day with the same year, month and day. As in Spark, a leap day that
/// the Gregorian calendar lacks becomes 1 March.
fn gregorian(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Years start in March here, so that a leap day comes last.
    let since_year_zero = i64::from(day) + 719_470;
    let year = (4 * since_year_zero + 3).div_euclid(1461);
    let of_year = since_year_zero - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    march.map_or(day, |march| march.to_epoch_days() + of_year as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_name() {
        let day = |text: &str| text.parse::<NaiveDate>().unwrap().to_epoch_days();
        for (stored, meant) in [
            ("1582-10-15", "1582-10-15"),
            ("1582-10-14", "1582-10-04"),
            ("1500-03-11", "1500-03-01"),
            ("1500-03-09", "1500-02-28"),
            ("0250-06-01", "0250-06-01"),
            ("0000-12-30", "0001-01-01"),
        ] {
            assert_eq!(gregorian(day(stored)), day(meant), "{stored}");
        }
    }
}
