//! Whether a column holds dates or times, and the `format` that they need.

use super::infer::Guess;
use crate::pattern::Pattern;
use crate::text::TimeParser;
use crate::types::DataType;

const CLOCKS: [&str; 3] = ["", " H:mm[:ss]", " h:mm[:ss] a"];

pub(super) fn guess(values: &[&str]) -> Option<Guess> {
    let data_type =
        if values.iter().any(|value| value.contains(':')) { DataType::Timestamp } else { DataType::Date };
    let reads = |times: &TimeParser| {
        let read = |value: &&str| match data_type {
            DataType::Date => times.date(value).is_ok(),
            _ => times.timestamp(value).is_ok(),
        };
        values.iter().all(read)
    };
    if reads(&TimeParser::default()) {
        return Some(Guess::of(data_type));
    }
    let fits = |format: &String| {
        Pattern::strict(format).is_ok_and(|pattern| reads(&TimeParser { pattern: Some(pattern), zone: None }))
    };
    let (full, short): (Vec<_>, Vec<_>) = formats().filter(fits).partition(|format| format.contains("yyyy"));
    let choose = |formats: &[String], doubt: &str| {
        let choices = formats.join(" or ");
        Guess::text(format!("{doubt}: declare it as {data_type}, with the `format` {choices}."))
    };
    match (&full[..], &short[..]) {
        ([only], _) => Some(Guess { format: Some(only.clone()), ..Guess::of(data_type.clone()) }),
        ([], []) => None,
        ([], _) => Some(choose(&short, "If these are dates from 2000 on")),
        _ => Some(choose(&full, "The day or the month may come first")),
    }
}

/// Returns the date formats that need an explicit `format`, because either the day or the month could come first.
fn formats() -> impl Iterator<Item = String> {
    let days = ["d/M/yyyy", "M/d/yyyy", "d/M/yy", "M/d/yy"].into_iter();
    let days = days.flat_map(|day| ["/", "-", "."].map(|mark| day.replace('/', mark)));
    days.flat_map(|day| CLOCKS.map(|clock| format!("{day}{clock}")))
}
