//! `quarantine export`, and the round trip through a spreadsheet.

use std::io::Write;

use serde_json::json;

use super::{Sheet, open, orders, relax, table, with_quarantined};
use crate::support::Sandbox;

const FRAGILE: [&str; 16] = [
    "=1+1",
    "@SUM(A1)",
    "-3",
    "'tis",
    "007",
    "123456789012345678",
    "1.50",
    "2024-01-31",
    "true",
    " a ",
    "",
    "\\N",
    "a;=b",
    "a\r\nb\0",
    "Zoë 日本",
    "***",
];

/// Quarantines one row for each value. Only `k` is invalid in these rows.
fn quarantining(values: &[&str]) -> Sandbox {
    let row = |value: &&str| format!("x,\"{}\"\n", value.replace('"', "\"\""));
    with_quarantined(&format!("k,v\n{}", String::from_iter(values.iter().map(row))))
}

fn numbered(sandbox: &Sandbox) -> Sheet {
    let mut sheet = Sheet::export(sandbox);
    (0..sheet.rows.len()).for_each(|row| sheet.set(row, "k", &(10 + row).to_string()));
    sheet
}

/// The rows that a direct load of these values produces.
fn loaded(values: &[&str]) -> Vec<String> {
    let row = |(value, k): (&&str, usize)| format!("{k},\"{}\"\n", value.replace('"', "\"\""));
    with_quarantined(&format!("k,v\n{}", String::from_iter(values.iter().zip(10..).map(row))))
        .select("t", "k, v")
}

#[test]
fn no_cell_or_header_can_be_a_formula() {
    let sandbox = orders();
    sandbox.write("in/t/=1.csv", "k,v,=cmd(),_source_line\n-x,+1,\t=1,9\n");
    sandbox.run(&["apply", "d"]).exits(0);
    assert!(
        sandbox.run(&["quarantine", "export", "d"]).exits(0).stdout.starts_with("\u{feff}_quarantine_id,")
    );
    let sheet = Sheet::export(&sandbox);
    assert_eq!(sheet.header[3..7], ["k", "v", "'=cmd()", "_source_line (2)"]);
    assert_eq!(sheet.rows[0][3..7], ["'-x", "'+1", "'\t'=1", "9"]);
}

#[test]
fn values_come_back_exactly_however_the_file_was_saved() {
    let utf16 =
        |text: String| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let narrow = |text: String| Vec::from_iter(text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')));
    type Saving<'a> = (&'a str, &'a dyn Fn(Sheet) -> Vec<u8>);
    let savings: [Saving; 7] = [
        ("fix.csv", &|sheet| sheet.text(b',').into()),
        ("fix.csv", &|sheet| narrow(sheet.text(b';'))),
        ("fix.csv", &|mut sheet| {
            // Only the messages have commas.
            sheet.rows.iter_mut().for_each(|row| row[2].clear());
            sheet.text(b',').replace(',', ", ").into()
        }),
        ("fix.txt", &|sheet| utf16(sheet.text(b'\t'))),
        ("fix.xlsx", &|sheet| xlsx(&sheet.edited(|cell| cell.replace('\t', "&#9;")))),
        ("fix.csv", &|sheet| {
            sheet
                .edited(|cell| {
                    cell.strip_prefix('\'').filter(|bare| *bare != "\\N").unwrap_or(cell).to_owned()
                })
                .text(b',')
                .into()
        }),
        ("fix.csv", &|mut sheet| {
            sheet.rows.extend(sheet.rows.clone());
            sheet.rows.reverse();
            sheet.rows.iter_mut().chain([&mut sheet.header]).for_each(|row| row.reverse());
            sheet.text(b',').into()
        }),
    ];
    let expected = loaded(&FRAGILE);
    for (way, (name, save)) in savings.into_iter().enumerate() {
        let sandbox = quarantining(&FRAGILE);
        sandbox.write(name, save(numbered(&sandbox)));
        let said = sandbox.run(&["quarantine", "replay", "d", "--from", name]).exits(0);
        assert_eq!((sandbox.select("t", "k, v"), said.stderr.as_str()), (expected.clone(), ""), "{way}");
    }
}

/// Builds a workbook. A cell is text unless it is a number, and a number after `date ` is formatted as a date.
fn xlsx(sheet: &Sheet) -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |text: &String| match text.strip_prefix("date ") {
        Some(days) => format!(r#"<c s="1"><v>{days}</v></c>"#),
        None if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        None => format!(
            r#"<c t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>"#,
            text.replace('<', "&lt;")
        ),
    };
    let row = |cells: &Vec<String>| format!("<row>{}</row>", String::from_iter(cells.iter().map(cell)));
    let rows: String = [&sheet.header].into_iter().chain(&sheet.rows).map(row).collect();
    let link = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="{TYPES}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [
        ("[Content_Types].xml", "<Types/>".to_owned()),
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/1.xml")),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="{TYPES}"><sheets><sheet name="S" sheetId="1" r:id="a"/></sheets></workbook>"#
            ),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#.to_owned(),
        ),
        ("xl/worksheets/1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_number_or_date_typed_in_a_workbook_does_not_follow_the_sources_spelling() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({
        "table": {"on_invalid_row": "QUARANTINE"}, "source": {"decimal": ","},
        "columns": {"n": {"data_type": "decimal(9,3)"}, "day": {"data_type": "date", "format": "yyyy-dd-MM"}},
    }));
    sandbox.write("in/t/1.csv", "n;day\nx;y\n");
    sandbox.run(&["apply", "d"]).exits(0);
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(0, "n", "1.234");
    sheet.set(0, "day", "date 45323");
    sandbox.write("fix.xlsx", xlsx(&sheet));
    table(&sandbox, &["replay", "--from", "fix.xlsx"], 0);
    assert_eq!(sandbox.select("t", "n, day"), ["1.234 | 2024-02-01"]);
}

#[test]
fn a_cell_that_a_spreadsheet_changed_by_itself_keeps_its_value() {
    let values = ["007", "123456789012345678", "2024-01-31", "true", "1.50"];
    let sandbox = quarantining(&values);
    let mut sheet = numbered(&sandbox);
    ["7", "1.23457E+17", "1/31/24", "TRUE", "1,5"]
        .iter()
        .enumerate()
        .for_each(|(row, cell)| sheet.set(row, "v", cell));
    sheet.replay(&sandbox).exits(0).says("kept the original value of 5 cells").says("fix.csv:2");
    assert_eq!(sandbox.select("t", "k, v"), loaded(&values));
}

#[test]
fn an_edit_that_is_meant_is_taken() {
    let sandbox = quarantining(&["007", "a", "b", ""]);
    let mut sheet = numbered(&sandbox);
    ["'7", "", "'", "\\N"].iter().enumerate().for_each(|(row, cell)| sheet.set(row, "v", cell));
    sheet.replay(&sandbox).exits(0);
    assert_eq!(sandbox.select("t", "k, v"), ["10 | 7", "11 | NULL", "12 | \"\"", "13 | NULL"]);

    let sandbox = with_quarantined("k,v\n\"1,234\",a\n");
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(0, "k", "1234");
    sheet.replay(&sandbox).exits(0).says("took 1 cell as corrected");
    assert_eq!(sandbox.select("t", "k"), ["1234"]);
}

#[test]
fn a_damaged_export_is_refused_whole() {
    let sandbox = quarantining(&["a", "Zoë"]);
    type Damage = (fn(&mut Sheet), &'static str);
    let damages: [Damage; 7] = [
        (|sheet| sheet.set(1, "_quarantine_id", "1.2E+19"), "missing or was changed"),
        (|sheet| sheet.header[0] = "id".to_owned(), "no column `_quarantine_id`"),
        (|sheet| sheet.set(1, "_source_line", "2"), "two different rows"),
        (|sheet| sheet.set(1, "v", "1.23457E+17"), "lost its last digits"),
        (|sheet| sheet.set(1, "v", "#NAME?"), "error"),
        (|sheet| sheet.set(1, "v", "Zo? Smith"), "lost characters"),
        (
            |sheet| {
                sheet.rows.push(sheet.rows[0].clone());
                sheet.set(2, "k", "99");
            },
            "listed twice",
        ),
    ];
    for (damage, words) in damages {
        let mut sheet = numbered(&sandbox);
        damage(&mut sheet);
        sheet.replay(&sandbox).exits(1).says(words).says("fix.csv");
    }
    assert_eq!(open(&sandbox), ["2", "3"]);
    sandbox.run(&["quarantine", "replay", "d", "--from", "none.csv"]).exits(3).says("none.csv");
}

#[test]
fn an_edit_in_another_encoding_needs_its_name() {
    let sandbox = quarantining(&["Zoë"]);
    let text = numbered(&sandbox).text(b',').replace("Zoë", "Zoé");
    sandbox.write("fix.csv", Vec::from_iter(text.chars().map(|c| c as u8)));
    sandbox.run(&["quarantine", "replay", "d", "--from", "fix.csv"]).exits(1).says("--encoding");
    table(&sandbox, &["replay", "--from", "fix.csv", "--encoding", "windows-1252"], 0);
    assert_eq!(sandbox.select("t", "v"), ["Zoé"]);
}

#[test]
fn an_export_serves_until_its_rows_are_closed_and_loads_none_twice() {
    let sandbox = quarantining(&["a", "b", "c"]);
    let mut sheet = Sheet::export(&sandbox);
    sheet.rows.pop();
    sheet.set(0, "k", "1");
    sheet.set(1, "k", "two");
    sheet.replay(&sandbox).exits(0);
    let expected =
        [r#"{"k":"1","v":"a"} | released"#, r#"{"k":"two","v":"b"} | open"#, r#"{"k":"x","v":"c"} | open"#];
    assert_eq!(sandbox.select("t_quarantine", "_row, _status"), expected);

    sheet.set(1, "k", "2");
    sheet.replay(&sandbox).exits(0).says("passed over 1 row");
    sheet.replay(&sandbox).exits(0).says("passed over 2 rows").says("unchanged");
    assert_eq!(
        (sandbox.select("t", "k"), open(&sandbox)),
        (vec!["1".to_owned(), "2".to_owned()], vec!["4".to_owned()])
    );
}

#[test]
fn rows_that_are_alike_on_one_line_are_not_taken_for_each_other() {
    let sandbox = orders();
    sandbox.write("in/t/1.json", r#"[{"k":"x","v":"a"},{"k":"x","v":"a"},{"k":"x","v":"b"}]"#);
    sandbox.run(&["apply", "d"]).exits(0);
    let all = numbered(&sandbox);
    for rows in [&all.rows[..1], &all.rows[..1], &all.rows[2..]] {
        Sheet { header: all.header.clone(), rows: rows.to_vec() }.replay(&sandbox).exits(0);
    }
    assert_eq!(sandbox.select("t", "k, v"), ["10 | a", "12 | b"]);
    assert_eq!(open(&sandbox).len(), 1);
}

#[test]
fn an_export_of_another_table_is_refused() {
    let sandbox = quarantining(&["a"]);
    sandbox.write("fix.csv", numbered(&sandbox).text(b','));
    sandbox.define("u", &json!({"columns": {"k": {"data_type": "int"}}}));
    sandbox
        .run(&["quarantine", "replay", "d/u.yaml", "--from", "fix.csv"])
        .exits(1)
        .says("not exported from main.s.u");
    sandbox.run(&["quarantine", "export", "d"]).exits(2).says("one table");
}

#[test]
fn malformed_records_are_corrected_field_by_field() {
    let sandbox = with_quarantined("k,v\n1\n2,b,c\n3,c,d\n4,d\n");
    sandbox.write("in/t/2.jsonl", "{\"k\": 5, \"v\": \"e\"\n{\"k\": 6, \"v\": \"f\"}\n");
    sandbox.run(&["apply", "d"]).exits(0);
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(0, "v", "\\N");
    sheet.set(1, "v", "b,c");
    sheet.set(1, "_c2", "");
    sheet.set(2, "v", "c,d");
    sheet.set(3, "_line", r#"{"k": 5, "v": "e"}"#);
    sheet.replay(&sandbox).exits(0);
    assert_eq!(sandbox.select("t", "k, v"), ["1 | NULL", "2 | b,c", "4 | d", "5 | e", "6 | f"]);
    assert_eq!(open(&sandbox), ["4"]);
}

#[test]
fn a_short_row_is_corrected_under_the_alias_that_its_file_uses() {
    let sandbox = with_quarantined("k,v\n1,a\n");
    sandbox.define("t", &json!({"columns": {"v": {"aliases": ["word"]}}}));
    sandbox.write("in/t/2.csv", "k,word\n2\n3,c,surplus\n");
    sandbox.run(&["apply", "d"]).exits(0);
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(0, "word", "b");
    sheet.replay(&sandbox).exits(0);
    assert_eq!(sandbox.select("t", "k, v"), ["1 | a", "2 | b"]);
}

#[test]
fn a_column_that_the_file_lacked_can_be_filled_in() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    relax(&sandbox);
    sandbox.define("t", &json!({"table": {"merge_schema": true}, "columns": {"w": {"data_type": "int"}}}));
    let mut sheet = Sheet::export(&sandbox);
    sheet.set(0, "w", "5");
    sheet.header.push("notes".to_owned());
    sheet.rows[0].push("asked Sales".to_owned());
    sheet.replay(&sandbox).exits(0).says("`notes` is passed over");
    assert_eq!(sandbox.select("t", "k, w"), ["1 | 5"]);
}

#[test]
fn an_export_is_not_written_where_it_would_do_harm() {
    let sandbox = quarantining(&["a"]);
    for (out, exit) in [("in/t/fix.csv", 2), ("in/t/1.csv", 2), ("fix.xlsx", 2), ("no/such/fix.csv", 3)] {
        sandbox.run(&["quarantine", "export", "d", "--out", out]).exits(exit).says(out);
    }
    sandbox.json(&["quarantine", "export", "d"], 2);
}
