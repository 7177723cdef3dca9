//! The functions on dates and times.

use super::Entry;
use super::Rule::{Is, Sql, Try, With};
use crate::expr::bind::coerce::cast;
use crate::expr::bind::{CallSite, Type, TypedNode};
use crate::expr::error::{Result, quote_user_text};
use crate::expr::op::Op::{self, Retype, Time};
use crate::expr::op::{DatePart as P, Time as T};
use crate::types::DataType;

/// The functions that read the run clock when they are called with no argument.
pub(super) const CLOCKS: [&str; 6] =
    ["current_timestamp", "now", "current_date", "curdate", "localtimestamp", "unix_timestamp"];

const fn part(part: P) -> super::Rule {
    Is(Time(T::Part(part)))
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("current_timestamp|now() -> timestamp", Is(Op::Now), "The run's start, or `--as-of`."),
    ("current_date|curdate() -> date", Sql("date(now())"), "That clock's day in UTC."),
    ("localtimestamp() -> timestamp_ntz", Sql("CAST(now() AS timestamp_ntz)"), "That clock's time in UTC."),
    ("current_timezone() -> string", Sql("'UTC'"), "Always `UTC`."),

    ("to_date(value: date) -> date", Sql("date(value)"), "A cast of a timestamp."),
    ("to_date(text: string) -> date", Sql("date(text)"), "A cast of text such as `2024-01-31`."),
    ("to_date(value: any, pattern: pattern) -> date", Sql("date(to_timestamp(value, pattern))"),
     "Read by a pattern. Raises if the text does not match."),
    ("try_to_date(value: any) -> date", Try("to_date"), "NULL where `to_date` raises."),
    ("try_to_date(value: any, pattern: pattern) -> date", Try("to_date"), "NULL where `to_date` raises."),
    ("to_timestamp|to_timestamp_ltz(value: any) -> timestamp", Sql("timestamp(value)"), "A cast."),
    ("to_timestamp|to_timestamp_ltz(time: timestamp, pattern: pattern) -> timestamp", Sql("time"), "Unchanged."),
    ("to_timestamp|to_timestamp_ltz(text: string, pattern: pattern) -> timestamp", Is(Time(T::Parse)),
     "Read by a pattern, in UTC unless the text has a zone. Raises if it does not match."),
    ("try_to_timestamp(value: any) -> timestamp", Try("to_timestamp"), "NULL where `to_timestamp` raises."),
    ("try_to_timestamp(value: any, pattern: pattern) -> timestamp", Try("to_timestamp"), "NULL where `to_timestamp` raises."),
    ("to_timestamp_ntz(value: any) -> timestamp_ntz", Sql("CAST(value AS timestamp_ntz)"), "A cast."),
    ("to_timestamp_ntz(text: string, pattern: pattern) -> timestamp_ntz", Is(Time(T::Parse)), "Read by a pattern."),
    ("date_format(time: timestamp, layout: layout) -> string", Is(Time(T::Format)), "Written by a pattern."),
    ("to_char|to_varchar(time: timestamp, layout: layout) -> string", Is(Time(T::Format)),
     "As `date_format`."),
    ("make_date(year: int, month: int, day: int) -> date", Is(Time(T::MakeDate)), "Raises if there is no such day."),
    ("make_timestamp|make_timestamp_ltz(year: int, month: int, day: int, hour: int, minute: int, second: decimal(16,6), \
      zone: zone = 'UTC') -> timestamp",
     Sql("to_utc_timestamp(make_timestamp_ntz(year, month, day, hour, minute, second), zone)"),
     "Raises if there is no such time."),
    ("make_timestamp_ntz(year: int, month: int, day: int, hour: int, minute: int, second: decimal(16,6)) -> timestamp_ntz",
     Is(Time(T::MakeTimestamp)), "Raises if there is no such time."),
    ("try_make_timestamp(year: int, month: int, day: int, hour: int, minute: int, second: decimal(16,6), \
      zone: zone = 'UTC') -> timestamp", Try("make_timestamp"), "NULL where `make_timestamp` raises."),

    ("year(day: date) -> int", part(P::Year), "The year."),
    ("quarter(day: date) -> int", part(P::Quarter), "1 to 4."),
    ("month(day: date) -> int", part(P::Month), "1 to 12."),
    ("day|dayofmonth(day: date) -> int", part(P::Day), "1 to 31."),
    ("dayofyear(day: date) -> int", part(P::DayOfYear), "1 to 366."),
    ("weekofyear(day: date) -> int", part(P::Week), "The ISO week."),
    ("weekday(day: date) -> int", part(P::Weekday), "Monday is 0, Sunday 6."),
    ("dayofweek(day: date) -> int", Sql("(weekday(day) + 1) % 7 + 1"), "Sunday is 1, Saturday 7."),
    ("dayname(day: date) -> string", Sql("date_format(day, 'EEE')"), "Such as `Mon`."),
    ("monthname(day: date) -> string", Sql("date_format(day, 'MMM')"), "Such as `Jan`."),
    ("hour(time: timestamp) -> int", Sql("int(pmod(bigint(time), 86400) DIV 3600)"), "0 to 23."),
    ("minute(time: timestamp) -> int", Sql("int(pmod(bigint(time), 3600) DIV 60)"), "0 to 59."),
    ("second(time: timestamp) -> int", Sql("int(pmod(bigint(time), 60))"), "0 to 59."),
    ("date_part|datepart(field: string, value: any) -> a number", With(date_part),
     "As `extract(field FROM value)`: YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DAYOFWEEK, DAYOFWEEK_ISO, DOY, \
      HOUR, MINUTE or SECOND."),

    ("date_add|dateadd(day: date, days: integer) -> date", Sql("date_from_unix_date(unix_date(day) + days)"),
     "That many days later. For other units, see `timestampadd` under [operators](expressions.md#dates-and-intervals)."),
    ("date_sub(day: date, days: integer) -> date", Sql("date_from_unix_date(unix_date(day) - days)"), "That many days earlier."),
    ("add_months(day: date, months: int) -> date", Sql("date(timestampadd(MONTH, months, day))"),
     "The same day of that month, or its last."),
    ("datediff|date_diff(last: date, first: date) -> int", Sql("unix_date(last) - unix_date(first)"), "The days between."),
    ("months_between(last: timestamp, first: timestamp, rounded: boolean = true) -> double", Is(Time(T::MonthsBetween)),
     "Whole for the same day or both last days; else by months of 31 days, rounded to 8 places."),
    ("last_day(day: date) -> date", Sql("add_months(trunc(day, 'MONTH'), 1) - 1"), "The last day of its month."),
    ("next_day(day: date, weekday: string) -> date", Is(Time(T::NextDay)), "The first such weekday after it."),
    ("trunc(day: date, unit: string) -> date", Is(Time(T::TruncateDate)),
     "The start of its YEAR, QUARTER, MONTH or WEEK; NULL for another unit."),
    ("date_trunc(unit: string, time: timestamp) -> timestamp", Is(Time(T::Truncate)),
     "The start of its YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND or MILLISECOND."),
    ("make_ym_interval(years: int = 0, months: int = 0) -> an interval", Sql("INTERVAL 1 MONTH * (years * 12 + months)"),
     "An interval of months."),
    ("make_dt_interval(days: int = 0, hours: int = 0, minutes: int = 0, seconds: decimal(18,6) = 0) -> an interval",
     Sql("INTERVAL 1 SECOND * (days * 86400L + hours * 3600L + minutes * 60L + seconds)"), "An interval of time."),

    ("from_utc_timestamp(time: timestamp, zone: zone) -> timestamp", Is(Time(T::FromUtc)), "What that zone's clocks show."),
    ("to_utc_timestamp(time: timestamp, zone: zone) -> timestamp", Is(Time(T::ToUtc)), "That zone's local time, in UTC."),
    ("convert_timezone(old: zone, new: zone, time: timestamp_ntz) -> timestamp_ntz",
     Sql("CAST(from_utc_timestamp(to_utc_timestamp(time, old), new) AS timestamp_ntz)"), "From one zone to another."),
    ("convert_timezone(new: zone, time: timestamp_ntz) -> timestamp_ntz", Sql("convert_timezone('UTC', new, time)"),
     "From UTC to a zone."),

    ("unix_timestamp() -> bigint", Sql("bigint(now())"), "The run's clock, in seconds since 1970."),
    ("unix_timestamp|to_unix_timestamp(value: any, pattern: pattern = 'yyyy-MM-dd HH:mm:ss') -> bigint",
     Sql("unix_micros(to_timestamp(value, pattern)) DIV 1000000"), "Seconds since 1970, of a time or its text."),
    ("from_unixtime(seconds: bigint, layout: layout = 'yyyy-MM-dd HH:mm:ss') -> string",
     Sql("date_format(timestamp_seconds(seconds), layout)"), "Seconds since 1970, as text."),
    ("unix_date(day: date) -> int", Is(Retype), "Days since 1970."),
    ("unix_seconds(time: timestamp) -> bigint", Sql("bigint(time)"), "Seconds since 1970."),
    ("unix_millis(time: timestamp) -> bigint", Sql("unix_micros(date_trunc('MILLISECOND', time)) DIV 1000"),
     "Milliseconds since 1970."),
    ("unix_micros(time: timestamp) -> bigint", Is(Retype), "Microseconds since 1970."),
    ("date_from_unix_date(days: int) -> date", Is(Retype), "From days since 1970."),
    ("timestamp_seconds(seconds: number) -> timestamp", With(from_seconds), "From seconds since 1970."),
    ("timestamp_millis(millis: bigint) -> timestamp", Sql("timestamp_micros(millis * 1000)"), "From milliseconds since 1970."),
    ("timestamp_micros(micros: bigint) -> timestamp", Is(Retype), "From microseconds since 1970."),
];

/// The names of each field, and its definition for a time and for an interval's count.
#[rustfmt::skip]
const FIELDS: [(&str, &str, &str); 11] = [
    ("YEAR Y YEARS YR YRS", "year(x)", "int(months DIV 12)"),
    ("QUARTER QTR", "quarter(x)", ""),
    ("MONTH MON MONS MONTHS", "month(x)", "tinyint(months % 12)"),
    ("WEEK W WEEKS", "weekofyear(x)", ""),
    ("DAY D DAYS", "day(x)", "int(micros DIV 86400000000)"),
    ("DAYOFWEEK DOW", "dayofweek(x)", ""),
    ("DAYOFWEEK_ISO DOW_ISO", "weekday(x) + 1", ""),
    ("DOY", "dayofyear(x)", ""),
    ("HOUR H HOURS HR HRS", "hour(x)", "tinyint(micros DIV 3600000000 % 24)"),
    ("MINUTE M MIN MINS MINUTES", "minute(x)", "tinyint(micros DIV 60000000 % 60)"),
    ("SECOND S SEC SECONDS SECS", "CAST(pmod(unix_micros(x), 60000000) * 0.000001 AS decimal(8,6))",
     "CAST(micros % 60000000 * 0.000001 AS decimal(8,6))"),
];

fn date_part(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [field, value] = site.exactly(args)?;
    let name = field.required_text("the field")?.to_uppercase();
    let unknown = || {
        let known = FIELDS.map(|(names, ..)| names.split(' ').next().unwrap_or(names)).join(", ");
        let help = format!("the fields are {known}; for seconds since 1970, use unix_timestamp");
        field.error(format!("{} has no field {}", value.ty, quote_user_text(&name))).with_help(help)
    };
    match (FIELDS.iter().find(|(names, ..)| names.split(' ').any(|known| known == name)), &value.ty) {
        (Some((_, _, definition)), Type::Interval(kind)) => {
            let count = if kind.counts_months() { "months" } else { "micros" };
            if definition.contains(count) {
                site.sql(definition, &[(count, value.count())])
            } else {
                Err(unknown())
            }
        }
        (Some((_, definition, _)), _) => site.sql(definition, &[("x", value)]),
        (None, _) if name == "YEAROFWEEK" => Ok(site.node(
            Time(T::Part(P::YearOfWeek)),
            [super::call(site, "to_date", vec![value])?],
            DataType::Int,
        )),
        (None, _) => Err(unknown()),
    }
}

/// Binds `timestamp_seconds`. Unlike a cast, it raises rather than drop digits, and returns NULL for NaN and the
/// infinities.
fn from_seconds(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [seconds] = site.exactly(args)?;
    let (definition, seconds) = match seconds.node.data_type {
        DataType::Float | DataType::Double => {
            ("if(isnan(x - x), NULL, timestamp(x))", cast(seconds, &DataType::Double))
        }
        DataType::Decimal { .. } => ("if(x % 0.000001 <> 0, raise_error(''), timestamp(x))", seconds),
        _ => ("timestamp_micros(x * 1000000L)", seconds),
    };
    site.sql(definition, &[("x", seconds)])
}
