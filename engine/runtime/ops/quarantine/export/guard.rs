//! Escapes cells so that a spreadsheet neither runs them as formulas nor converts them, and unescapes them again.
//!
//! The escape, or *guard*, is a leading apostrophe, which makes a cell text in every spreadsheet.

use ingestia_core::text::{Cell, json};

pub(super) const GUARD: char = '\'';
/// The text that a user types for NULL, where an empty cell would not express it.
pub(super) const NULL: &str = r"\N";

/// The characters after which a spreadsheet that expects another delimiter starts a new cell.
const BREAKS: [char; 3] = [';', '\t', '\n'];
const FORMULAS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// The start of Unicode's Control Pictures block.
const PICTURES: u32 = 0x2400;
/// Spreadsheets show longer numbers with an exponent.
const PLAIN_DIGITS: usize = 11;

const TRUE: [&str; 9] =
    ["true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "prawda", "истина"];
const FALSE: [&str; 7] = ["false", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"];
/// The first letters of each month's names, in the languages of western Europe.
const MONTHS: [&[&str]; 12] = [
    &["jan", "jän", "ene", "gen"],
    &["feb", "fév", "fev"],
    &["mar", "mär", "mrz", "maa", "mrt"],
    &["apr", "avr", "abr"],
    &["may", "mai", "mag", "mei"],
    &["jun", "juin", "giu"],
    &["jul", "juil", "lug"],
    &["aug", "aoû", "ago"],
    &["sep", "set"],
    &["oct", "okt", "ott", "out"],
    &["nov"],
    &["dec", "dez", "déc", "dic"],
];

/// Returns a JSON value as text, or None for NULL.
pub(super) fn shown(value: &str) -> Option<String> {
    json::value(value).ok().and_then(Cell::show).map(String::from)
}

pub(super) fn guard(text: &str) -> String {
    let mut cell = String::from_iter(is_fragile(text).then_some(GUARD));
    let mut after_break = false;
    for c in text.chars() {
        if after_break && needs_guard(c) {
            cell.push(GUARD);
        }
        cell.push(picture(c));
        after_break = BREAKS.contains(&c) || (after_break && c == ' ');
    }
    cell
}

/// Returns the text that a cell stands for. A control picture becomes its control character if `original` contains that
/// character.
pub(super) fn unguard(cell: &str, original: &str) -> String {
    let mut chars = cell.strip_prefix(GUARD).unwrap_or(cell).chars().peekable();
    let mut text = String::with_capacity(cell.len());
    let mut after_break = false;
    while let Some(mut c) = chars.next() {
        if after_break && c == GUARD {
            c = chars.next_if(|next| needs_guard(*next)).unwrap_or(c);
        }
        let control = (u32::from(c).checked_sub(PICTURES).and_then(char::from_u32))
            .filter(|control| *control != c && picture(*control) == c && original.contains(*control));
        text.push(control.unwrap_or(c));
        after_break = BREAKS.contains(&c) || (after_break && c == ' ');
    }
    text
}

fn needs_guard(first: char) -> bool {
    FORMULAS.contains(&first) || matches!(first, GUARD | '"')
}

/// Spreadsheets drop or change control characters, so each is shown by its picture, as `␍`.
pub(super) fn picture(c: char) -> char {
    match c {
        '\t' | '\n' | ' '.. => c,
        _ => char::from_u32(PICTURES + u32::from(c)).unwrap_or(c),
    }
}

/// Whether a spreadsheet could run this text, trim it, or take it for a value of another kind.
fn is_fragile(text: &str) -> bool {
    let Some(first) = text.chars().next() else { return true };
    let is_plain_number = text.len() <= PLAIN_DIGITS
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && (first != '0' || text.len() == 1);
    let may_be_number = || text.contains(char::is_numeric) && words(text).all(is_part_of_number);
    needs_guard(first)
        || matches!(first, '#' | '%' | '|')
        || text.trim() != text
        || text == NULL
        || truth(text).is_some()
        || (!is_plain_number && may_be_number())
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether a word can be part of a number, a date or an amount, as in `1e5`, `3 pm`, `MARCH1`, `5 kr` or `2024年1月`.
fn is_part_of_number(word: &str) -> bool {
    const UNITS: [&str; 20] = [
        "e", "t", "z", "a", "p", "am", "pm", "r", "kr", "zł", "fr", "usd", "eur", "gbp", "chf", "年", "月",
        "日", "時", "分",
    ];
    month(word).is_some() || UNITS.contains(&word.to_lowercase().as_str())
}

/// Returns the number of the month that a word names, from 1.
pub(super) fn month(word: &str) -> Option<u64> {
    let word = word.to_lowercase();
    let is_named = |names: &&[&str]| names.iter().any(|name| word.starts_with(name));
    MONTHS.iter().position(is_named).map(|at| at as u64 + 1)
}

/// The value of a word for true or false.
pub(super) fn truth(text: &str) -> Option<bool> {
    let word = Some(text).filter(|text| text.len() <= 12)?.to_lowercase();
    let is_true = TRUE.contains(&word.as_str());
    (is_true || FALSE.contains(&word.as_str())).then_some(is_true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_could_change_is_guarded() {
        for plain in ["two", "0", "12345678901", "C-1001", "a@b.c", "Zoë", "10 Downing Street"] {
            assert_eq!(guard(plain), plain);
        }
        for fragile in
            ["=1+1", "-3", "007", "123456789012", "1.50", "1e5", "2024-01-31", "SEPT2", "true", " a", ""]
        {
            assert_eq!(guard(fragile), format!("'{fragile}"));
        }
        assert_eq!(guard("a;=b\r\n @c"), "a;'=b␍\n '@c");
    }

    #[test]
    fn any_text_comes_back_and_no_part_of_it_starts_a_formula() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters = Vec::from_iter("''=+-@;\t\n\r \"0a1\0é".chars());
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect();
            let cell = guard(&text);
            assert_eq!(unguard(&cell, &text), text, "{cell:?}");
            assert!(cell.split(BREAKS).all(|part| !part.trim_start().starts_with(FORMULAS)), "{cell:?}");
        }
    }
}
