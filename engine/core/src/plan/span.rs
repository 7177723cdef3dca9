//! Parses and formats durations such as `36h`, `2 days`, `1d 12h`, `1 month` or `PT6H`.

use std::fmt;

use crate::expr::value::parse_decimal;

const DAY: i64 = 86_400;
const LONGEST_YEARS: i64 = 1000;
const EXPECTED: &str = "expected numbers with units, such as `90 minutes`, `36h`, `2 days` or `1 month`";

/// Each unit's spellings, and its months and seconds.
const UNITS: [(&str, i64, i64); 7] = [
    ("y yr yrs year years", 12, 0),
    ("mo month months", 1, 0),
    ("w wk wks week weeks", 0, 7 * DAY),
    ("d day days", 0, DAY),
    ("h hr hrs hour hours", 0, 3600),
    ("m min mins minute minutes", 0, 60),
    ("s sec secs second seconds", 0, 1),
];

/// A duration. Months are kept separately, because their length depends on the date.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
pub struct Span {
    pub months: i64,
    pub seconds: i64,
}

impl Span {
    /// Parses a duration. The error is help text.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let spelt = match text.strip_prefix('P') {
            Some(iso) => {
                let (days, time) = iso.split_once('T').unwrap_or((iso, ""));
                format!("{}{time}", days.replace('M', "mo")).to_lowercase()
            }
            None if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") => {
                return Err("`M` may be minutes or months; write `min` or `months`");
            }
            None => text.to_lowercase(),
        };
        let mut span = Self::default();
        let mut rest = spelt.trim_start_matches("interval").trim_start();
        loop {
            let (amount, after) = leading(rest, |c| c.is_ascii_digit() || c == '.');
            let (unit, after) = leading(after.trim_start(), char::is_alphabetic);
            span = span.plus(amount, unit).ok_or(EXPECTED)?;
            rest = after.trim_start_matches([' ', ',']);
            if rest.is_empty() {
                break;
            }
        }
        let is_short = span.months / 12 + span.seconds / (365 * DAY) <= LONGEST_YEARS;
        is_short.then_some(span).ok_or("the most is 1000 years")
    }

    /// Adds an amount of a unit. Returns `None` unless it is a whole number of months or seconds.
    fn plus(self, amount: &str, unit: &str) -> Option<Self> {
        let (_, months, seconds) =
            UNITS.iter().find(|(names, ..)| names.split(' ').any(|name| name == unit))?;
        let millionths = parse_decimal(amount, 6)?;
        let whole = |size: i64| {
            let parts = millionths.checked_mul(size.into()).filter(|parts| parts % 1_000_000 == 0)?;
            i64::try_from(parts / 1_000_000).ok()
        };
        Some(Self {
            months: self.months.checked_add(whole(*months)?)?,
            seconds: self.seconds.checked_add(whole(*seconds)?)?,
        })
    }

    /// Returns SQL that subtracts this duration from the expression `time`.
    pub fn before(self, time: &str) -> String {
        format!("{time} - INTERVAL {} MONTH - INTERVAL {} SECOND", self.months, self.seconds)
    }
}

fn leading(text: &str, fits: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !fits(c)).unwrap_or(text.len()))
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { months, seconds } = *self;
        let parts = [
            (months / 12, "year"),
            (months % 12, "month"),
            (seconds / DAY, "day"),
            (seconds % DAY / 3600, "hour"),
            (seconds % 3600 / 60, "minute"),
            (seconds % 60, "second"),
        ];
        let words: Vec<_> = (parts.iter().filter(|(count, _)| *count > 0))
            .map(|(count, unit)| format!("{count} {unit}{}", if *count == 1 { "" } else { "s" }))
            .collect();
        if words.is_empty() { f.write_str("0 seconds") } else { f.write_str(&words.join(" ")) }
    }
}

/// Formats a number of seconds in its two largest units, as "2 days 3 hours" or "over 2 days 5 minutes".
pub fn format_seconds(seconds: i64) -> String {
    let words = Span { months: 0, seconds }.to_string();
    match words.match_indices(' ').nth(3) {
        Some((end, _)) => format!("over {}", &words[..end]),
        None => words,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_one_reading_or_none() {
        for (text, formatted) in [
            ("36h", "1 day 12 hours"),
            ("1.5 Days", "1 day 12 hours"),
            ("1d12h", "1 day 12 hours"),
            ("1 week, 90m", "7 days 1 hour 30 minutes"),
            ("18 months", "1 year 6 months"),
            ("INTERVAL 2 DAYS", "2 days"),
            ("P1M2DT3M", "1 month 2 days 3 minutes"),
            ("0d", "0 seconds"),
        ] {
            assert_eq!(Span::parse(text).map(|span| span.to_string()).as_deref(), Ok(formatted), "{text}");
        }
        for text in ["", "24", "-1d", "d", "1M", "1.5 months", "0.5s", "2 fortnights", "1001y", "9e99d", "P"]
        {
            assert!(Span::parse(text).is_err(), "{text}");
        }
    }
}
