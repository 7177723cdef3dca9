//! Distinguishes a user's edit from the changes that a spreadsheet makes to a cell by itself.
//!
//! The guard prevents most such changes. But some spreadsheets drop it when they save, and no guard helps against a
//! narrow encoding.

use chrono::NaiveDate;
use encoding_rs::{
    BIG5, EUC_KR, Encoding, GBK, MACINTOSH, SHIFT_JIS, WINDOWS_874, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252,
    WINDOWS_1253, WINDOWS_1254, WINDOWS_1255, WINDOWS_1256, WINDOWS_1257,
};

use super::guard::{month, truth, words};

/// The encodings that spreadsheets save in unless UTF-8 is chosen.
const CODE_PAGES: [&Encoding; 14] = [
    WINDOWS_1252,
    WINDOWS_1250,
    WINDOWS_1251,
    WINDOWS_1253,
    WINDOWS_1254,
    WINDOWS_1255,
    WINDOWS_1256,
    WINDOWS_1257,
    WINDOWS_874,
    MACINTOSH,
    SHIFT_JIS,
    GBK,
    BIG5,
    EUC_KR,
];
/// A little under the most characters that Excel keeps in a cell.
const LONGEST_CELL: usize = 32_000;

/// Whether the cell equals the exported text, apart from the effects of saving: changed line endings, characters that
/// the encoding lacks, UTF-8 read as another encoding, and truncation at the maximum cell length.
pub(super) fn is_same_text(exported: &str, cell: &str) -> bool {
    let cell = &cell.replace("\r\n", "\n").replace('\r', "\n");
    let is_kept = |(was, is): (char, char)| was == is || (!was.is_ascii() && matches!(is, '?' | '\u{fffd}'));
    // Windows counts a character beyond 16 bits as two.
    let doubled = exported.chars().flat_map(|c| std::iter::repeat_n(c, c.len_utf16()));
    let is_narrowed =
        |was: Vec<char>| was.len() == cell.chars().count() && was.into_iter().zip(cell.chars()).all(is_kept);
    let is_misread =
        |page: &&'static Encoding| page.decode_without_bom_handling(exported.as_bytes()).0 == *cell;
    exported == cell
        || (cell.len() >= LONGEST_CELL && exported.starts_with(cell.as_str()))
        || (!exported.is_ascii()
            && (is_narrowed(exported.chars().collect())
                || is_narrowed(doubled.collect())
                || CODE_PAGES.iter().any(is_misread)))
}

/// As `is_same_text`, for a cell that is not UTF-8.
pub(super) fn is_same_bytes(exported: &str, cell: &[u8]) -> bool {
    let read = |page: &&'static Encoding| page.decode_without_bom_handling_and_without_replacement(cell);
    CODE_PAGES.iter().filter_map(read).any(|text| is_same_text(exported, &text))
}

/// Whether an edited cell has also lost characters to a narrow encoding.
pub(super) fn has_lost_characters(original: &str, cell: &str) -> bool {
    let marks = |text: &str| text.matches(['?', '\u{fffd}']).count();
    !original.is_ascii() && marks(cell) > marks(original)
}

/// Whether it is a long number as a spreadsheet shows it, with its last digits gone: `1.23457E+17`.
pub(super) fn has_lost_digits(cell: &str) -> bool {
    let exponent = cell.split_once("E+").and_then(|(_, exponent)| exponent.parse::<u32>().ok());
    exponent.is_some_and(|exponent| exponent >= 11) && number(cell).is_some()
}

/// Whether the cell may be the original text, with ASCII letters in place of letters that the encoding lacks.
pub(super) fn is_without_accents(original: &str, cell: &str) -> bool {
    let is_plainer = |(was, is): (char, char)| was == is || (!was.is_ascii() && is.is_ascii());
    original.chars().count() == cell.chars().count() && original.chars().zip(cell.chars()).all(is_plainer)
}

/// Whether a spreadsheet could have produced this cell from the original text, by running it as a formula or parsing it
/// as a value.
pub(super) fn is_respelled(original: &str, cell: &str) -> bool {
    let original = original.trim();
    let cell = cell.trim();
    let is_formula = original.starts_with(['=', '+', '-', '@']) && readings(original).next().is_none();
    original == cell
        || truth(original).is_some_and(|original| Some(original) == truth(cell))
        || is_same_number(original, cell)
        || is_same_time(original, cell)
        || (is_formula && number(cell).is_some())
}

fn is_same_number(original: &str, cell: &str) -> bool {
    // Shown with an exponent, a number keeps as few as two digits. Else it keeps fifteen.
    let slack = if cell.contains('E') { 5e-2 } else { 1e-14 };
    let is_near = |was: f64| readings(cell).any(|is| (was - is).abs() <= was.abs() * slack);
    let decimals = cell.rsplit_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
    // A cell shows about eleven characters of a long fraction.
    let is_rounded = |was: f64| {
        cell.len() >= 10
            && decimals > 0
            && readings(cell).any(|is| (was - is).abs() <= 0.5 / 10_f64.powi(decimals as i32))
    };
    readings(original).any(|was| is_near(was) || (original.len() > cell.len() && is_rounded(was)))
}

/// The numbers that the text may be, with either decimal mark.
fn readings(text: &str) -> impl Iterator<Item = f64> {
    let bare =
        text.trim_matches(|c: char| matches!(c, '$' | '€' | '£' | '%' | '(' | ')') || c.is_whitespace());
    let scale = if text.ends_with('%') {
        vec![1.0, 0.01]
    } else {
        vec![if text.starts_with('(') { -1.0 } else { 1.0 }]
    };
    let plain = [bare.replace([',', ' '], ""), bare.replace(['.', ' '], "").replace(',', ".")];
    let is_marked_once =
        [!bare.contains(',') || has_groups(bare, ','), !bare.contains('.') || has_groups(bare, '.')];
    let numbers =
        plain.into_iter().zip(is_marked_once).filter_map(|(text, fits)| number(&text).filter(|_| fits));
    Vec::from_iter(numbers.flat_map(|number| scale.iter().map(move |scale| number * scale))).into_iter()
}

/// Whether three digits follow each of these marks.
fn has_groups(text: &str, mark: char) -> bool {
    text.split(mark).skip(1).all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3)
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether both texts have the same date and time parts, in any order. A spreadsheet may add a year or a day, drop the
/// seconds, or save a date as its serial number.
fn is_same_time(original: &str, cell: &str) -> bool {
    let was = parts(original);
    let is = parts(cell);
    let is_within = |few: &[u64], many: &[u64]| {
        let mut left = many.to_vec();
        few.iter()
            .all(|part| left.iter().position(|other| other == part).map(|at| left.swap_remove(at)).is_some())
    };
    let days = NaiveDate::parse_from_str(original, "%Y-%m-%d").ok().map(|day| day.to_epoch_days() + 25_569);
    let looks_like_time =
        number(cell).is_none() && words(cell).all(|word| month(word).is_some() || word.len() <= 2);
    days.is_some_and(|days| cell == days.to_string())
        || (looks_like_time
            && ((was.len() >= 2 && is_within(&was, &is)) || (is.len() >= 3 && is_within(&is, &was))))
}

/// The numbers and months of a text, without zeros and centuries, and with the hours of a 24-hour clock.
fn parts(text: &str) -> Vec<u64> {
    let is_afternoon = words(text).any(|word| word.eq_ignore_ascii_case("pm"));
    let is_morning = words(text).any(|word| word.eq_ignore_ascii_case("am"));
    let hour = text.find(':').map(|colon| digits(&text[..colon]).count().saturating_sub(1));
    let numbers = digits(text).enumerate().map(|(at, number)| match Some(at) == hour {
        true if is_afternoon || is_morning => number % 12 + 12 * u64::from(is_afternoon),
        _ if (1900..2100).contains(&number) => number % 100,
        _ => number,
    });
    numbers.chain(words(text).filter_map(month)).filter(|part| *part != 0).collect()
}

fn digits(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_makes_of_a_value_is_told_from_an_edit() {
        for (original, cell) in [
            ("007", "7"),
            ("123456789012345678", "1.23457E+17"),
            ("123456789012345678", "123456789012345000"),
            ("1.50", "1,5"),
            ("1,234.50", "1234.5"),
            ("0.123456789012345", "0.123456789"),
            ("+4930123", "4930123"),
            ("1e5", "1.00E+05"),
            ("5%", "5.00%"),
            ("true", "WAHR"),
            ("2024-01-31", "1/31/24"),
            ("2024-01-31", "45322"),
            ("2024-01-31T14:30:15", "1/31/2024 2:30 PM"),
            ("SEPT2", "2-Sep"),
            ("1-2", "2026-01-02"),
            ("3.5", "03. Mai"),
            (" a ", "a"),
            ("=1+1", "2"),
        ] {
            assert!(is_respelled(original, cell), "{original} {cell}");
        }
        for (original, cell) in [
            ("007", "8"),
            ("-3.00", "3.00"),
            ("1.5", "15"),
            ("1.2", "2.1"),
            ("1.25", "1.3"),
            ("true", "FALSE"),
            ("2024-01-31", "2024-01-30"),
            ("two", "2"),
            ("12 High St 3", "3 Low Road 12"),
        ] {
            assert!(!is_respelled(original, cell), "{original} {cell}");
        }
    }

    #[test]
    fn a_narrow_encoding_is_no_edit() {
        assert!(
            is_same_bytes("Zoë 日本", b"Zo\xEB ??")
                && is_same_text("Zoë", "ZoÃ«")
                && is_same_text("a😀", "a??")
        );
        assert!(
            !is_same_bytes("Zoë", b"Zo\xE9") && !is_same_text("Zoë", "Zoé") && !is_same_text("Zoe", "Zo?")
        );
    }
}
