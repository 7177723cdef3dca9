//! Time zones, named and applied as Java does.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

/// A time zone: a fixed offset from UTC, or an IANA region.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Zone {
    Offset(FixedOffset),
    Region(Tz),
}

/// The legacy three-letter IDs that Java, and therefore Spark, still accepts.
#[rustfmt::skip]
const SHORT_NAMES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"), ("AET", "Australia/Sydney"), ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"), ("AST", "America/Anchorage"), ("BET", "America/Sao_Paulo"), ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"), ("CNT", "America/St_Johns"), ("CST", "America/Chicago"), ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"), ("ECT", "Europe/Paris"), ("EST", "-05:00"), ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"), ("IST", "Asia/Kolkata"), ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"), ("MST", "-07:00"), ("NET", "Asia/Yerevan"), ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"), ("PNT", "America/Phoenix"), ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"), ("SST", "Pacific/Guadalcanal"), ("VST", "Asia/Ho_Chi_Minh"),
];

impl Zone {
    /// Parses `Europe/Paris`, `Z`, `UTC`, `+01:00`, `GMT+1` or one of Java's short names, such as `PST`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::named(SHORT_NAMES.iter().find(|(short, _)| *short == text).map_or(text, |(_, name)| name))
    }

    /// Like [`Self::parse`], without the short names.
    pub(super) fn named(text: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| text.strip_prefix(prefix));
        if text == "Z" || offset == Some("") {
            return Self::east(0);
        }
        let region =
            || text.parse().ok().filter(|_| !["EST", "MST", "HST"].contains(&text)).map(Self::Region);
        offset_seconds(offset.unwrap_or(text)).map_or_else(region, Self::east)
    }

    /// Parses the common abbreviations. Java ignores whether one denotes daylight saving or standard time.
    pub(super) fn abbreviated(text: &str) -> Option<Self> {
        Some(Self::Region(match text {
            "EST" | "EDT" => Tz::America__New_York,
            "CST" | "CDT" => Tz::America__Chicago,
            "MST" | "MDT" => Tz::America__Denver,
            "PST" | "PDT" => Tz::America__Los_Angeles,
            "CET" | "CEST" => Tz::Europe__Paris,
            "EET" | "EEST" => Tz::Europe__Bucharest,
            "AEST" | "AEDT" => Tz::Australia__Sydney,
            "JST" => Tz::Asia__Tokyo,
            _ => return None,
        }))
    }

    pub(super) fn east(seconds: i32) -> Option<Self> {
        FixedOffset::east_opt(seconds).filter(|_| seconds.abs() <= 18 * 3600).map(Self::Offset)
    }

    /// Converts a time in UTC to local time in this zone.
    pub fn to_local(self, utc: NaiveDateTime) -> Option<NaiveDateTime> {
        utc.checked_add_offset(match self {
            Self::Offset(offset) => offset,
            Self::Region(region) => region.offset_from_utc_datetime(&Self::tabulated(utc)?).fix(),
        })
    }

    /// Converts a local time to UTC. A time that a transition skips or repeats gets the offset from before the
    /// transition.
    pub fn to_utc(self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        local.checked_sub_offset(match self {
            Self::Offset(offset) => offset,
            Self::Region(region) => {
                let time = Self::tabulated(local)?;
                match region.offset_from_local_datetime(&time).earliest() {
                    Some(offset) => offset.fix(),
                    None => {
                        region.offset_from_utc_datetime(&time.checked_sub_signed(TimeDelta::days(1))?).fix()
                    }
                }
            }
        })
    }

    /// Maps a time into the years that the transition tables cover, which end in 2099. A later year maps to the last
    /// covered year with the same calendar.
    pub(crate) fn tabulated(time: NaiveDateTime) -> Option<NaiveDateTime> {
        if time.year() < 2100 {
            return Some(time);
        }
        let calendar =
            |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
        time.with_year((2070..2100).rfind(|year| calendar(*year) == calendar(time.year()))?)
    }
}

/// Parses `+h`, `+hh`, `+h:mm`, `+hhmm`, `+hh:mm:ss` or `+hhmmss`.
fn offset_seconds(text: &str) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-']).filter(|digits| digits.is_ascii())?;
    let parts: Vec<&str> = match digits.len() {
        4 | 6 if !digits.contains(':') => {
            (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]).collect()
        }
        _ => digits.splitn(3, ':').collect(),
    };
    let mut seconds = 0;
    for (part, size) in parts.into_iter().zip([3600, 60, 1]) {
        let plain = part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit());
        seconds += size * part.parse::<i32>().ok().filter(|value| plain && *value < 60)?;
    }
    Some(if text.starts_with('-') { -seconds } else { seconds })
}
