//! The functions on dates, in days since 1970, and timestamps, in microseconds.

use arrow::array::ArrayRef;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Timelike, Weekday};
use ingestia_common::error::Result;
use ingestia_core::expr::op::{DatePart, Time, TimeUnit};
use ingestia_core::pattern::{Pattern, Zone};
use ingestia_core::types::DataType;

use crate::call::{Call, RowResult, Stop};
use crate::prepared::{Constants, Kernel, PreparedArgument};

pub(super) const OUT_OF_CALENDAR: Stop = Stop::Raise("the date is outside the years 1 to 9999");
const NO_SUCH_TIME: Stop = Stop::Raise("there is no such date or time");
const BAD_PATTERN: Stop = Stop::Raise("the date pattern is not valid");
const DAY: i64 = TimeUnit::Day.size();

pub(super) fn kernel(function: Time, constants: Constants<'_>) -> Kernel {
    match function {
        Time::Part(part) => Box::new(move |call| call.map(|days| Ok(part_of(date(days)?, part)))),
        Time::Add(unit) => Box::new(move |call| call.map2(|amount, micros| add(unit, amount, micros))),
        Time::Difference(unit) => Box::new(move |call| call.map2(|start, end| difference(unit, start, end))),
        Time::Truncate => {
            let unit = PreparedArgument::new(constants, 0, unit_named);
            Box::new(move |call| {
                let mut unit = unit.cache();
                call.map2(|name, micros| truncate(micros, *unit.get(name)?))
            })
        }
        Time::TruncateDate => with_second(constants, unit_named, |days: i64, unit| match *unit {
            unit if unit <= TimeUnit::Week => {
                Ok(truncate(days.checked_mul(DAY).ok_or(OUT_OF_CALENDAR)?, unit)? / DAY)
            }
            _ => Err(Stop::Null),
        }),
        Time::NextDay => with_second(constants, weekday_named, |days, target| {
            Ok(days + 7 - i64::from(date(days)?.weekday().days_since(*target)))
        }),
        Time::MonthsBetween => Box::new(|call| call.map3(months_between)),
        Time::MakeDate => Box::new(|call| call.map3(make_date)),
        Time::MakeTimestamp => Box::new(make_timestamp),
        Time::Format => {
            with_second(constants, |text| Pattern::for_formatting(text).map_err(|_| BAD_PATTERN), format)
        }
        Time::Parse => {
            let pattern = PreparedArgument::new(constants, 1, |text| {
                Pattern::for_parsing(text).map_err(|_| BAD_PATTERN)
            });
            Box::new(move |call| {
                let mut pattern = pattern.cache();
                let zoned = *call.data_type == DataType::Timestamp;
                call.map2(|text: &str, written| parse(text, pattern.get(written)?, zoned))
            })
        }
        Time::FromUtc => with_second(constants, zone_named, |utc, zone| micros(zone.to_local(time(utc)?))),
        Time::ToUtc => with_second(constants, zone_named, |local, zone| micros(zone.to_utc(time(local)?))),
    }
}

/// Builds a kernel whose first argument is a date or timestamp, and whose second is compiled by `prepare`.
fn with_second<T: Send + Sync + 'static, R: crate::call::Output>(
    constants: Constants<'_>,
    prepare: fn(&str) -> RowResult<T>,
    compute: impl Fn(i64, &T) -> RowResult<R> + Send + Sync + 'static,
) -> Kernel {
    let prepared = PreparedArgument::new(constants, 1, prepare);
    Box::new(move |call| {
        let mut cache = prepared.cache();
        call.map2(|value, text| compute(value, cache.get(text)?))
    })
}

/// Raises for a date or timestamp outside the years 1 to 9999.
pub fn within_calendar(call: &mut Call<'_>) -> Result<ArrayRef> {
    const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
    let per_day = if *call.data_type == DataType::Date { 1 } else { DAY };
    let first = DAYS.start() * per_day;
    let after = (DAYS.end() + 1) * per_day;
    call.map(|value: i64| if (first..after).contains(&value) { Ok(value) } else { Err(OUT_OF_CALENDAR) })
}

fn date(days: i64) -> RowResult<NaiveDate> {
    i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or(OUT_OF_CALENDAR)
}

fn time(micros: i64) -> RowResult<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).ok_or(OUT_OF_CALENDAR)
}

fn micros(time: Option<NaiveDateTime>) -> RowResult<i64> {
    time.map(|time| time.and_utc().timestamp_micros()).ok_or(OUT_OF_CALENDAR)
}

fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

fn unit_named(name: &str) -> RowResult<TimeUnit> {
    match name.to_ascii_uppercase().as_str() {
        "YYYY" | "YY" => Ok(TimeUnit::Year),
        "MM" | "MON" => Ok(TimeUnit::Month),
        "DD" => Ok(TimeUnit::Day),
        name => TimeUnit::named(name).ok_or(Stop::Null),
    }
}

fn weekday_named(name: &str) -> RowResult<Weekday> {
    let two_letters =
        ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].iter().position(|day| name.eq_ignore_ascii_case(day));
    let day = two_letters.map_or_else(|| name.parse().ok(), |index| Weekday::try_from(index as u8).ok());
    day.ok_or(Stop::Raise("the text is not a day of the week"))
}

fn zone_named(name: &str) -> RowResult<Zone> {
    Zone::parse(name).ok_or(Stop::Raise("the time zone is unknown"))
}

fn part_of(date: NaiveDate, part: DatePart) -> i64 {
    match part {
        DatePart::Year => date.year().into(),
        DatePart::Quarter => date.quarter().into(),
        DatePart::Month => date.month().into(),
        DatePart::Day => date.day().into(),
        DatePart::DayOfYear => date.ordinal().into(),
        DatePart::Weekday => date.weekday().num_days_from_monday().into(),
        DatePart::Week => date.iso_week().week().into(),
        DatePart::YearOfWeek => date.iso_week().year().into(),
    }
}

fn add(unit: TimeUnit, amount: i64, start: i64) -> RowResult<i64> {
    let amount = amount.checked_mul(unit.size()).ok_or(OUT_OF_CALENDAR)?;
    if !unit.counts_months() {
        return start.checked_add(amount).ok_or(OUT_OF_CALENDAR);
    }
    let start = time(start)?;
    let months = Months::new(amount.unsigned_abs().try_into().map_err(|_| OUT_OF_CALENDAR)?);
    micros(if amount < 0 { start.checked_sub_months(months) } else { start.checked_add_months(months) })
}

/// Returns the number of complete units between two timestamps.
fn difference(unit: TimeUnit, start: i64, end: i64) -> RowResult<i64> {
    if !unit.counts_months() {
        return end.checked_sub(start).map(|micros| micros / unit.size()).ok_or(OUT_OF_CALENDAR);
    }
    // As in Java, an incomplete day does not count, and then neither does an incomplete month.
    let clock = (end.rem_euclid(DAY) - start.rem_euclid(DAY)).signum();
    let days = (end.div_euclid(DAY) - start.div_euclid(DAY)).signum();
    let end = if clock == -days { end.saturating_sub(days * DAY) } else { end };
    let packed = |micros| time(micros).map(|time| month_number(time) * 32 + i64::from(time.day()));
    Ok((packed(end)? - packed(start)?) / 32 / unit.size())
}

fn truncate(value: i64, unit: TimeUnit) -> RowResult<i64> {
    if unit >= TimeUnit::Day {
        return value.checked_sub(value.rem_euclid(unit.size())).ok_or(OUT_OF_CALENDAR);
    }
    let day = date(value.div_euclid(DAY))?;
    let first = match unit {
        TimeUnit::Week => day.week(Weekday::Mon).checked_first_day(),
        _ => NaiveDate::from_ymd_opt(day.year(), day.month() - day.month0() % unit.size() as u32, 1),
    };
    micros(first.map(NaiveDateTime::from))
}

fn months_between(last: i64, first: i64, rounded: bool) -> RowResult<f64> {
    const MONTH_IN_SECONDS: f64 = 31.0 * 86_400.0;
    let last = time(last)?;
    let first = time(first)?;
    let months = (month_number(last) - month_number(first)) as f64;
    let ends_month = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
    if last.day() == first.day() || (ends_month(last) && ends_month(first)) {
        return Ok(months);
    }
    let seconds = |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
    let months = months + (seconds(last) - seconds(first)) / MONTH_IN_SECONDS;
    Ok(if rounded { (months * 1e8 + 0.5).floor() / 1e8 } else { months })
}

fn make_date(year: i64, month: i64, day: i64) -> RowResult<i64> {
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
    date.map(|date| date.to_epoch_days().into()).ok_or(NO_SUCH_TIME)
}

/// Second 60 is allowed, and starts the next minute.
fn make_timestamp(call: &mut Call<'_>) -> Result<ArrayRef> {
    const MINUTE: i64 = TimeUnit::Minute.size();
    let fields = call.read_all::<i128>()?;
    call.each(|row| {
        let [year, month, day, hour, minute, micros] = std::array::from_fn(|index| fields[index](row) as i64);
        let on_the_clock =
            (0..24).contains(&hour) && (0..60).contains(&minute) && (0..=MINUTE).contains(&micros);
        let midnight = make_date(year, month, day)? * DAY;
        on_the_clock.then(|| midnight + (hour * 60 + minute) * MINUTE + micros).ok_or(NO_SUCH_TIME)
    })
}

fn format(micros: i64, pattern: &Pattern) -> RowResult<String> {
    let mut text = String::new();
    pattern.format(time(micros)?, &mut text);
    Ok(text)
}

fn parse(text: &str, pattern: &Pattern, zoned: bool) -> RowResult<i64> {
    let parsed = pattern.parse(text).ok_or(Stop::Raise("the text does not match the date pattern"))?;
    micros(parsed.zone.filter(|_| zoned).map_or(Some(parsed.local), |zone| zone.to_utc(parsed.local)))
}
