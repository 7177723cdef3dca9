//! Converts rule params to SQL literals. A param's text is never interpreted as SQL.

use crate::document::ScalarKind;
use crate::expr::quote_text;
use crate::types::DataType;

/// Returns `text` as a literal of this type. The error describes the expected form.
pub(super) fn typed(text: &str, data_type: &DataType) -> Result<String, &'static str> {
    let cast = || format!("CAST({} AS {data_type})", quote_text(text));
    match data_type {
        DataType::String => Ok(quote_text(text)),
        DataType::Binary => Ok(cast()),
        DataType::Boolean => text
            .to_ascii_lowercase()
            .parse::<bool>()
            .map(|flag| flag.to_string())
            .or(Err("`true` or `false`")),
        // Cast to float: once widened to a double, the float 0.1 would exceed the bound 0.1.
        DataType::Float => number(text).map(|_| cast()).ok_or(NUMBER),
        DataType::Date => {
            is_date(text).then(|| format!("DATE {}", quote_text(text))).ok_or("a date such as `2024-01-31`")
        }
        DataType::Timestamp | DataType::TimestampNtz => (text.get(..10).is_some_and(is_date))
            .then(|| format!("{} {}", data_type.to_string().to_uppercase(), quote_text(text)))
            .ok_or("a time such as `2024-01-31 14:00:00`"),
        DataType::Array(_) | DataType::Map(..) | DataType::Struct(_) => Err("a column of a plain type"),
        _ => number(text).ok_or(NUMBER),
    }
}

const NUMBER: &str = "a number such as `1234.5`";

/// Returns a scalar as a literal of its own YAML type.
pub(super) fn untyped(kind: ScalarKind, text: &str) -> String {
    let digits = text.trim_start_matches(['+', '-']).as_bytes();
    // `007` is a code rather than seven. As text it still equals the number where a number is expected.
    let padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
    match kind {
        ScalarKind::Null => "NULL".to_owned(),
        ScalarKind::Boolean => text.to_ascii_lowercase(),
        ScalarKind::Number if !padded && let Some(number) = number(text) => number,
        ScalarKind::Number | ScalarKind::Text => quote_text(text),
    }
}

fn number(text: &str) -> Option<String> {
    let text = text.trim();
    (ScalarKind::of(text) == ScalarKind::Number).then(|| text.trim_start_matches('+').to_owned())
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<chrono::NaiveDate>().is_ok()
}

/// Whether `min` is certainly above `max`, so that no value lies between them.
pub(super) fn reversed(min: &str, max: &str, data_type: &DataType) -> bool {
    match data_type {
        DataType::String | DataType::Date => min > max,
        // Compare only the dates, and only when the text is too short to include a time zone.
        DataType::Timestamp | DataType::TimestampNtz => {
            min.get(..10) > max.get(..10) && min.len().max(max.len()) <= 19
        }
        _ => {
            matches!((min.trim().parse::<f64>(), max.trim().parse::<f64>()), (Ok(min), Ok(max)) if min > max)
        }
    }
}
