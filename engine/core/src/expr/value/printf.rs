//! The common subset of Java's `String.format`, and fixed-point formatting.

use super::{Value, double_text};
use crate::types::DataType;

/// A parsed format string of `format_string`.
#[derive(Debug, Clone, PartialEq)]
pub struct Printf {
    /// Each format specifier, with the literal text before it.
    fields: Vec<(String, Field)>,
    tail: String,
}

#[derive(Debug, Clone, PartialEq)]
struct Field {
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

impl Printf {
    pub fn new(format: &str) -> Option<Self> {
        let mut fields = Vec::new();
        let mut text = String::new();
        let mut rest = format;
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            let (details, after) = after.split_at(after.find(|c: char| c.is_ascii_alphabetic() || c == '%')?);
            rest = &after[1..];
            match after.chars().next()? {
                '%' if details.is_empty() => text.push('%'),
                'n' if details.is_empty() => text.push('\n'),
                conversion => fields.push((std::mem::take(&mut text), Field::new(details, conversion)?)),
            }
        }
        Some(Self { fields, tail: text + rest })
    }

    /// Returns the conversion letter of each format specifier.
    pub fn conversions(&self) -> impl Iterator<Item = char> {
        self.fields.iter().map(|(_, field)| field.conversion)
    }

    pub fn write<'a>(&self, values: impl Iterator<Item = (Value, &'a DataType)>) -> String {
        let mut out = String::new();
        for ((before, field), (value, data_type)) in self.fields.iter().zip(values) {
            out.push_str(before);
            out.push_str(&field.write(&value, data_type));
        }
        out + &self.tail
    }
}

impl Field {
    fn new(details: &str, conversion: char) -> Option<Self> {
        let allowed = match conversion {
            's' => "-",
            'x' | 'X' => "-0",
            'd' | 'f' => "-0+,",
            _ => return None,
        };
        let sizes = details.trim_start_matches(['-', '0', '+', ',']);
        let flags = details[..details.len() - sizes.len()].to_owned();
        let (width, precision) =
            sizes.split_once('.').map_or((sizes, None), |(width, places)| (width, Some(places)));
        let size = |digits: &str| digits.parse::<u16>().ok().map(usize::from);
        let width = if width.is_empty() { 0 } else { size(width)? };
        let precision = precision.map_or(Some(None), |places| size(places).map(Some))?;
        let paddings = flags.matches(['-', '0']).count();
        let is_valid = flags.chars().all(|flag| allowed.contains(flag))
            && paddings <= usize::from(width > 0)
            && (precision.is_none() || matches!(conversion, 's' | 'f'));
        is_valid.then_some(Self { flags, width, precision, conversion })
    }

    fn write(&self, value: &Value, data_type: &DataType) -> String {
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let places = self.precision.unwrap_or(6);
        let text: String = match (value, data_type) {
            (Value::Text(text), _) => cut(text),
            (Value::Integer(integer), _) if self.conversion == 'd' => self.number(&integer.to_string(), 0),
            (Value::Integer(integer), _) => self.hex(*integer, data_type),
            (Value::Float(float), _) if float.is_finite() => self.number(&float.to_string(), places),
            (Value::Float(f64::INFINITY), _) if self.flags.contains('+') => "+Infinity".to_owned(),
            (Value::Float(float), _) => double_text(*float),

            _ => cut(if self.conversion == 'X' { "NULL" } else { "null" }),
        };
        let width = self.width;
        if self.flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") }
    }

    fn number(&self, plain: &str, places: usize) -> String {
        let sign = if plain.starts_with('-') {
            "-"
        } else if self.flags.contains('+') {
            "+"
        } else {
            ""
        };
        self.zero_padded(sign, &fixed_point(plain.trim_start_matches('-'), places, self.flags.contains(',')))
    }

    fn hex(&self, integer: i64, data_type: &DataType) -> String {
        let digits = match data_type {
            DataType::TinyInt => format!("{:x}", integer as i8),
            DataType::SmallInt => format!("{:x}", integer as i16),
            DataType::Int => format!("{:x}", integer as i32),
            _ => format!("{integer:x}"),
        };
        self.zero_padded("", &if self.conversion == 'X' { digits.to_uppercase() } else { digits })
    }

    fn zero_padded(&self, sign: &str, digits: &str) -> String {
        let width = if self.flags.contains('0') { self.width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{digits:0>width$}")
    }
}

/// Rounds the plain digits of an unsigned number half up to `places`, with commas if `grouped`.
pub fn fixed_point(plain: &str, places: usize, grouped: bool) -> String {
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    let mut digits: Vec<u8> =
        whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(places)).collect();
    if fraction.as_bytes().get(places).is_some_and(|next| *next >= b'5') {
        let kept = digits.iter().rposition(|digit| *digit != b'9');
        digits[kept.map_or(0, |position| position + 1)..].fill(b'0');
        match kept {
            Some(position) => digits[position] += 1,
            None => digits.insert(0, b'1'),
        }
    }
    let point = digits.len() - places;
    let mut text = String::new();
    for (position, digit) in digits.into_iter().enumerate() {
        if position == point {
            text.push('.');
        } else if grouped && (1..point).contains(&position) && (point - position).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit.into());
    }
    text
}
