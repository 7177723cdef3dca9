//! Compiles a pattern string into items, and rejects the patterns that Spark rejects.

use std::iter::Peekable;
use std::str::Chars;

use super::{Field, Item, PatternError, Purpose};

/// The longest pattern, in bytes. It also bounds the nesting of optional sections.
const MAX_LENGTH: usize = 256;
/// The most digits that Java reads into one field.
const WIDEST: usize = 19;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const SHORT_MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const SHORT_DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const QUARTERS: [&str; 4] = ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"];

pub(super) fn items(text: &str, purpose: Purpose) -> Result<Vec<Item>, PatternError> {
    if text.len() > MAX_LENGTH {
        return Err(PatternError::new("the date pattern is too long", "the limit is 256 bytes"));
    }
    let mut items = Vec::new();
    let mut open = Vec::new();
    // A run of adjacent numbers starts at or after this item.
    let mut run = 0;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            'a'..='z' | 'A'..='Z' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                items.push(letter(c, count, purpose)?);
                reserve(&mut items[run..], purpose);
            }
            '\'' => quoted(&mut chars, &mut items)?,
            '[' => {
                open.push(items.len());
                items.push(Item::Optional { end: usize::MAX });
            }
            ']' => {
                let unopened = || PatternError::new("`]` closes no optional section", "write it as ']'");
                run = items.len();
                items[open.pop().ok_or_else(unopened)?] = Item::Optional { end: run };
            }
            '{' | '}' | '#' => {
                return Err(PatternError::new(format!("`{c}` is reserved"), "put it in single quotes"));
            }
            '%' if chars.peek().is_some_and(char::is_ascii_alphabetic) && purpose != Purpose::Formatting => {
                return Err(PatternError::new(
                    "this is a strftime pattern",
                    "write it as Java does: yyyy-MM-dd HH:mm:ss",
                ));
            }
            _ => items.push(Item::Literal(c)),
        }
    }
    for start in open {
        items[start] = Item::Optional { end: items.len() };
    }
    Ok(items)
}

fn quoted(chars: &mut Peekable<Chars<'_>>, items: &mut Vec<Item>) -> Result<(), PatternError> {
    let before = items.len();
    while let Some(c) = chars.next() {
        if c == '\'' && chars.next_if_eq(&c).is_none() {
            items.extend((items.len() == before).then_some(Item::Literal(c)));
            return Ok(());
        }
        items.push(Item::Literal(c));
    }
    Err(PatternError::new("a quote in the date pattern is never closed", "write a quote itself as ''"))
}

/// Makes the variable-width number before the last item reserve digits for that item, as `yyyyMMdd` needs.
fn reserve(items: &mut [Item], purpose: Purpose) {
    let fixed_width = |item: &Item| match *item {
        Item::Number { min, max, .. } if min == max => Some(max),
        // Spark parses a fraction at any width, so outside a column's `format` it does not count as fixed-width.
        Item::Fraction { digits } if digits == 1 || purpose == Purpose::Column => Some(digits),
        _ => None,
    };
    let Some(width) = items.last().and_then(fixed_width) else { return };
    if let Some(Item::Number { reserved, .. }) = items.iter_mut().rfind(|item| fixed_width(item).is_none()) {
        *reserved += width;
    }
}

fn letter(letter: char, count: usize, purpose: Purpose) -> Result<Item, PatternError> {
    let sized = |field, max| Item::Number { field, min: count, max, reserved: 0 };
    let number = |field| sized(field, if count == 1 { WIDEST } else { count });
    let name = |field, names| Item::Name { field, names };
    Ok(match (letter, count) {
        ('E' | 'F' | 'Q' | 'q', _) if purpose == Purpose::Parsing => {
            let help = "cut that part off the text first, with substring or regexp_replace";
            return Err(PatternError::new(format!("Spark writes `{letter}` but does not read it"), help));
        }
        ('G', 1..=3) => name(Field::Era, &["BC", "AD"]),
        ('G', 4) => name(Field::Era, &["Before Christ", "Anno Domini"]),
        ('y', 2) => number(Field::ShortYear),
        ('y', 1..=6) => sized(Field::Year, WIDEST),
        ('u', 4) if purpose == Purpose::Column => sized(Field::Year, WIDEST),
        ('Q' | 'q', 1..=2) => number(Field::Quarter),
        ('Q' | 'q', 3) => name(Field::Quarter, &["Q1", "Q2", "Q3", "Q4"]),
        ('Q' | 'q', 4) => name(Field::Quarter, &QUARTERS),
        ('M' | 'L', 1..=2) => number(Field::Month),
        ('M' | 'L', 3) => name(Field::Month, &SHORT_MONTHS),
        ('M' | 'L', 4) => name(Field::Month, &MONTHS),
        ('d', 1..=2) => number(Field::Day),
        ('D', 1) => number(Field::DayOfYear),
        ('D', 2..=3) => sized(Field::DayOfYear, 3),
        ('E', 1..=3) => name(Field::Weekday, &SHORT_DAYS),
        ('E', 4) => name(Field::Weekday, &DAYS),
        ('F', 1) => number(Field::AlignedWeekday),
        ('a', 1) => name(Field::AmPm, &["AM", "PM"]),
        ('H', 1..=2) => number(Field::Hour),
        ('k', 1..=2) => number(Field::ClockHourOfDay),
        ('K', 1..=2) => number(Field::HourOfAmPm),
        ('h', 1..=2) => number(Field::ClockHourOfAmPm),
        ('m', 1..=2) => number(Field::Minute),
        ('s', 1..=2) => number(Field::Second),
        ('S', 1..=9) => Item::Fraction { digits: count },
        ('X', 1..=5) | ('Z', 5) => Item::Offset { count, zero: "Z" },
        ('x', 1) => Item::Offset { count, zero: "+00" },
        ('x', 2 | 4) => Item::Offset { count, zero: "+0000" },
        ('x', 3 | 5) => Item::Offset { count, zero: "+00:00" },
        ('Z', 1..=3) => Item::Offset { count: 2, zero: "+0000" },
        ('O', 1 | 4) | ('Z', 4) => Item::GmtOffset { full: count == 4 },
        ('V', 2) | ('z', 1..=4) => {
            Item::ZoneName { full: count == 4, abbreviated: letter == 'z' && purpose == Purpose::Parsing }
        }
        _ => return Err(unknown(letter, count)),
    })
}

fn unknown(letter: char, count: usize) -> PatternError {
    let help = match letter {
        'Y' => "`Y` is the week-based year; the year is `yyyy`",
        'w' | 'W' | 'u' | 'e' | 'c' => "Spark has no week-based letters; use weekofyear() or dayofweek()",
        'f' | 'n' | 'N' => "the fraction of a second is `SSS`",
        'A' | 'p' | 't' => "AM or PM is `a`",
        _ if "GyQqMLdDEFaHkKhmsSXxZOVz".contains(letter) => {
            "a whole pattern is like yyyy-MM-dd HH:mm:ss.SSS XXX"
        }
        _ => "put plain letters in single quotes, as in yyyy-MM-dd'T'HH:mm",
    };
    PatternError::new(
        format!("`{}` is not a field of a date pattern", letter.to_string().repeat(count)),
        help,
    )
}
