//! Tests that draft dictionaries from samples.

use super::*;
use crate::check::tests::run;

/// Drafts a dictionary. Each column is its name and its values, separated by `|`.
fn draft(columns: &[&str]) -> String {
    let column = |text: &&str| {
        let mut parts = text.split('|').map(str::to_owned);
        let name = parts.next().unwrap();
        SampleColumn::new(name, parts.map(|value| (!value.is_empty()).then_some(value)).collect())
    };
    dictionary(
        "my file",
        &Sample { columns: columns.iter().map(column).collect(), complete: true, ..Sample::default() },
    )
}

#[test]
fn types_keep_every_digit_and_guess_no_reading() {
    for (column, declared) in [
        ("a|1|-20|", "{data_type: bigint}"),
        (" b |1", " b: {data_type: bigint}"),
        ("a|0|1", "{data_type: bigint}"),
        ("a|01234|99999", "{data_type: string}"),
        ("zipCode|10115", "{data_type: string}"),
        ("a|+4930123456", "{data_type: string}"),
        ("a|12345678901234567890123", "{data_type: string}"),
        ("a|1E5|23", "{data_type: string}"),
        ("a|1.5|20", r#""decimal(18,2)""#),
        ("unitPrice|15|20", r#""decimal(18,2)""#),
        ("a|0.1250", r#""decimal(18,4)""#),
        ("a|123456789012345678.91", r#""decimal(38,2)""#),
        ("a|0.30000000000000004", "double"),
        ("a|1.5e-3|2", "double"),
        ("a|$1,234.50|-$3", r#""decimal(18,2)", transform_expr: "replace(a, '$', '')""#),
        ("a|$1|€1", "{data_type: string}"),
        ("a|1,234|5", "set `decimal` or `thousands`"),
        ("a|1.234|1,5", r#"decimal: ",""#),
        ("a|1,234|1,234,567", r#"thousands: ",""#),
        ("a|Y|n", "boolean"),
        ("a|NO|NO", "{data_type: string}"),
        ("a|2024-01-31|31 Jan 2024", "{data_type: date}"),
        ("a|2024-01-31T10:00:00Z", "timestamp"),
        ("a|01/02/2024|13/02/2024", "date, format: d/M/yyyy"),
        ("a|1/13/2024 2:05 PM", r#"timestamp, format: "M/d/yyyy h:mm[:ss] a""#),
        ("a|01/02/2024", "d/M/yyyy or M/d/yyyy"),
        ("a|1|2|3|Total", "values such as `Total`"),
        ("a|1|NA", "null_values: [NA]"),
    ] {
        let text = draft(&[column]);
        assert!(text.contains(declared), "{column}\n{text}");
    }
    assert!(!draft(&["country|NA|DE"]).contains("null_values"));
    assert!(draft(&["country|NA|DE", "n|1|NA"]).contains("text in `country` NULL too"));
}

#[test]
fn any_header_gives_a_valid_dictionary_whose_offers_are_valid_too() {
    let pieces = [
        "a", "A", " ", "_", "#", ": ", "\"", "'", "\\", "\n", "\u{7f}", "é", "İ", "1", "no", ".", "{", "`",
        "<<", "%",
    ];
    let values =
        ["|1|2|3|4|5", "|x|x|x|x|x", "|$1.50|$2||$4|$5", "|a@b.co|c@d.org|||", "|\"\n|\"\n|\"\n|\"\n|\"\n"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut column = |_| {
            let name =
                String::from_iter((0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]));
            name + values[random.usize(..values.len())]
        };
        let columns: Vec<_> = (0..4).map(&mut column).chain(["id|1|2|3|4|5".to_owned()]).collect();
        let text = draft(&Vec::from_iter(columns.iter().map(String::as_str)));
        let take_offer =
            |line: &str| if line.contains("{type:") { line.replacen("# ", "", 1) } else { line.to_owned() };
        let taken = Vec::from_iter(text.lines().map(take_offer)).join("\n");
        assert_eq!(run(&text).1, [], "{text}");
        let (checked, found) = run(&taken);
        assert!(found.is_empty() && checked.unwrap().plan.key().len() == 1, "{taken}\n{found:#?}");
    }
}

#[test]
fn a_personal_column_is_marked_and_none_of_its_values_shows() {
    let values = ["|hunter2|hunter2|hunter2|hunter2|hunter2", "|1|2|3|4|hunter2"];
    for values in values {
        let marked = draft(&[&format!("userPassword{values}")]);
        let plain = draft(&[&format!("word{values}")]);
        assert!(plain.contains("hunter2") && !plain.contains("sensitive"), "{plain}");
        assert!(
            marked.contains("# Sensitive, as its name suggests a secret") && !marked.contains("hunter2"),
            "{marked}"
        );
        assert!(run(&marked).0.unwrap().plan.columns[0].sensitive);
    }
}
