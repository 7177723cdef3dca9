//! The number formats of `to_number` and `to_char`, such as `$9,999.99`.

use super::{decimal_text, parse_decimal};
use crate::types::DataType;

/// A parsed number format.
#[derive(Debug, Clone, PartialEq)]
pub struct NumberFormat {
    parts: Vec<Part>,
    precision: u8,
    scale: u8,
}

#[derive(Debug, Clone, PartialEq)]
enum Part {
    /// The digits before the point, with their commas. When they start with `0`, none may be left out.
    Whole(String),
    Fraction,
    Dollar,
    /// An optional `-`, or with `plus` either sign.
    Sign {
        plus: bool,
    },
    /// The `<` or `>` around a negative number.
    Bracket(char),
}

impl NumberFormat {
    pub fn new(format: &str) -> Option<Self> {
        let format = format.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let mut rest = format.as_str();
        let mut parts = Vec::new();
        let sign = |rest: &mut &str| {
            let (name, plus) =
                [("S", true), ("MI", false)].into_iter().find(|(name, _)| rest.starts_with(name))?;
            *rest = &rest[name.len()..];
            Some(Part::Sign { plus })
        };
        parts.extend(sign(&mut rest));
        parts.extend(eat(&mut rest, '$').then_some(Part::Dollar));
        let whole = take(&mut rest, |c| matches!(c, '0' | '9' | ','));
        let mut fraction = "";
        if !whole.is_empty() {
            parts.push(Part::Whole(whole.to_owned()));
        }
        if eat(&mut rest, '.') {
            fraction = take(&mut rest, |c| matches!(c, '0' | '9'));
            parts.push(Part::Fraction);
        }
        if rest == "PR" {
            parts.insert(0, Part::Bracket('<'));
            parts.push(Part::Bracket('>'));
        } else {
            let trailing = sign(&mut rest);
            if !rest.is_empty() || (trailing.is_some() && trailing.as_ref() == parts.first()) {
                return None;
            }
            parts.extend(trailing);
        }
        let precision = u8::try_from(whole.replace(',', "").len() + fraction.len()).ok()?;
        let grouped = whole.is_empty() || whole.split(',').all(|group| !group.is_empty());
        (grouped && (1..=DataType::MAX_PRECISION).contains(&precision)).then_some(Self {
            parts,
            precision,
            scale: fraction.len() as u8,
        })
    }

    pub fn data_type(&self) -> DataType {
        DataType::Decimal { precision: self.precision, scale: self.scale }
    }

    /// Parses text in this format, and returns its unscaled value.
    pub fn parse(&self, text: &str) -> Option<i128> {
        let mut rest = text;
        let mut digits = String::from("0");
        let mut negative = false;
        let mut open = false;
        for part in &self.parts {
            match part {
                Part::Whole(format) => {
                    let whole = take(&mut rest, |c| c.is_ascii_digit() || c == ',' || c.is_whitespace());
                    digits.push_str(&whole_digits(whole, format)?);
                }
                Part::Fraction if eat(&mut rest, '.') => {
                    let fraction = take(&mut rest, |c| c.is_ascii_digit() || c.is_whitespace());
                    let fraction = fraction.replace(char::is_whitespace, "");
                    if fraction.len() > self.scale.into() {
                        return None;
                    }
                    digits = format!("{digits}.{fraction}");
                }
                Part::Fraction => {}
                Part::Dollar => eat(&mut rest, '$').then_some(())?,
                Part::Sign { plus } => negative ^= !(*plus && eat(&mut rest, '+')) && eat(&mut rest, '-'),
                Part::Bracket('<') => open = eat(&mut rest, '<'),
                Part::Bracket(close) if open => negative ^= eat(&mut rest, *close).then_some(true)?,
                Part::Bracket(_) => {}
            }
        }
        let value =
            parse_decimal(&digits, self.scale).filter(|_| rest.trim().is_empty() && digits.len() > 1)?;
        Some(if negative { -value } else { value })
    }

    /// Formats a number. If the number does not fit, every digit is `#`.
    pub fn write(&self, unscaled: i128, scale: u8) -> String {
        let plain = decimal_text(unscaled.abs(), scale);
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let before = usize::from(self.precision - self.scale);
        let after = usize::from(self.scale);
        let (whole, fraction) = if whole.len() <= before && fraction.len() <= after {
            (format!("{whole:>before$}"), format!("{fraction:0<after$}"))
        } else {
            ("#".repeat(before), "#".repeat(after))
        };
        let mut out = String::new();

        for part in &self.parts {
            let mark = match part {
                Part::Whole(format) => {
                    write_whole(&whole, format, &mut out);
                    continue;
                }
                Part::Fraction => {
                    if out.ends_with(' ') {
                        out.replace_range(out.len() - 1.., "0");
                    }
                    out.extend([if fraction.is_empty() { " " } else { "." }, &fraction]);
                    continue;
                }
                Part::Dollar => '$',
                Part::Sign { .. } if unscaled < 0 => '-',
                Part::Sign { plus: true } => '+',
                Part::Bracket(bracket) if unscaled < 0 => *bracket,
                Part::Sign { .. } => ' ',
                Part::Bracket(bracket) => {
                    out.push_str(if *bracket == '>' { "  " } else { "" });
                    continue;
                }
            };

            out.push(mark);
        }
        out
    }
}

/// Returns the digits of `written`, if its groups match those of `format`, counted from the right.
fn whole_digits(written: &str, format: &str) -> Option<String> {
    let written = written.replace(char::is_whitespace, "");
    let mut groups = written.rsplit(',');
    for expected in format.rsplit(',') {
        let found = groups.next().unwrap_or("").len();
        if found > expected.len() || (expected.starts_with('0') && found < expected.len()) {
            return None;
        }
    }
    groups.next().is_none().then(|| written.replace(',', ""))
}

fn write_whole(digits: &str, format: &str, out: &mut String) {
    let mut digits = digits.chars();
    let start = out.len();
    for (position, group) in format.split(',').enumerate() {
        if position > 0 {
            out.push(if out.ends_with(|c: char| c.is_ascii_digit()) { ',' } else { ' ' });
        }
        let filled = |digit| if digit == ' ' && group.starts_with('0') { '0' } else { digit };
        out.extend(digits.by_ref().take(group.len()).map(filled));
    }
    // A sign or bracket moves up to the first digit.
    if out[..start].ends_with(['+', '-', '<']) {
        let blanks = out[start..].bytes().take_while(|byte| *byte == b' ').count();
        let mark = out.remove(start - 1);
        out.insert(start - 1 + blanks, mark);
    }
}

fn eat(rest: &mut &str, c: char) -> bool {
    rest.strip_prefix(c).map(|after| *rest = after).is_some()
}

fn take<'a>(rest: &mut &'a str, predicate: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !predicate(c)).unwrap_or(rest.len()));
    taken
}
