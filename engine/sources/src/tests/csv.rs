//! Delimited text, as people save it.

use super::{AB, Case, SALES};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_row() {
    let cases: [(Vec<u8>, &str, u64); 14] = [
        ("\u{feff} AMOUNT |name|Day\r1234.5|Zoë|2024/01/31".into(), "", 2),
        ("day;name;amount;\r\n31.01.2024;Zoë;1.234,50;\r\n;;;\r\n".into(), "", 2),
        ("name,day,amount,\nZoë,2024-01-31,1234.5\n".into(), "", 2),
        ("\"sep=^\"\r\nname^day^amount\r\nZoë^20240131^1234,5\r\n".into(), "", 3),
        ("Sales; by day\n\nfrom,to\nname\tday\tamount\n\nZoë\t31-Jan-2024\t1,234.50\n".into(), "", 6),
        ("\"name\", \"day\", \"amount\"\n\"Zoë\", \"2024-01-31\", \"1234.50\"\n".into(), "", 2),
        (
            "\"open\r\nname,day,amount\r\nZoë,2024-01-31,1234.5\r\nTotal\r\n\r\n1 row".into(),
            "skip_rows: 1, skip_footer: 2",
            3,
        ),
        ("# made by \"hand\nname,day,amount\n#,,\nZoë,2024-01-31,1234.5\n".into(), "comment: '#'", 4),
        (
            "name::day::amount\n'Zoë'::2024-01-31::1 234,500\n".into(),
            "delimiter: '::', quote: \"'\", decimal: ','",
            2,
        ),
        ("Zoë;2024-01-31;1234,5\n".into(), "header: false", 1),
        (utf16("\u{feff}name\tday\tamount\r\nZoë\t2024-01-31\t1234.5\r\n"), "", 2),
        (utf16("name,day,amount\nZoë,2024-01-31,1234.5"), "encoding: utf-16le", 2),
        (b"name,day,amount\nZo\xEB,2024-01-31,1234.5\n".into(), "encoding: latin1", 2),
        ("\u{feff}name,day,amount\nZoë,2024-01-31,1234.5\n".into(), "encoding: latin1", 2),
    ];
    for (content, options, line) in cases {
        let read = Case::new(SALES, options).with("1.csv", &content).read();
        let what = String::from_utf8_lossy(&content);
        assert_eq!(read.rows, [format!("{line}: Zoë|2024-01-31|1234.50")], "{what}");
        assert!(read.extra.is_empty() && read.warnings.is_empty(), "{what}: {read:?}");
    }
}

#[test]
fn only_empty_and_listed_cells_are_null() {
    let case = Case::new(AB, "null_values: [NA]")
        .with("1.csv", "a,b\n\"\",\"\"x\n1,\n\"\",x\n2,\"\"\n NA , NA \n3,\"NA\"\n ,null\n");
    assert_eq!(
        case.read().rows,
        ["2: malformed", "3: 1|-", "4: -|x", "5: 2|", "6: -| NA ", "7: 3|-", "8: ! |null"]
    );
}

#[test]
fn a_bad_record_costs_only_its_row() {
    let read = Case::new(AB, "")
        .with("1.csv", b"a,b\n1,\"up\r\ndown\"\n2,x,y\n3\n4,Zo\xEB\nx,\"a \"\"long\"\" enough text\"\n")
        .read();
    let expected =
        ["2: 1|up\r\ndown", "4: malformed", "5: malformed", "6: 4|!Zo\\xEB", "7: !x|a \"long\" enough text"];
    assert_eq!(read.rows, expected);
    assert_eq!(read.originals[1..3], [r#"{"a":"2","b":"x","_c2":"y"}"#, r#"{"a":"3"}"#]);
    assert!(read.reasons[2].contains("source.encoding"));
}

#[test]
fn columns_bind_by_name_alias_and_folder() {
    let columns =
        "a: {data_type: int, aliases: [id]}, b: {data_type: string, optional: true}, year: {data_type: int}";
    let case = Case::new(columns, "")
        .with("year=2024/1.csv", "note,ID,\nx,1,y\n")
        .with("year=x/k=v/2.csv", "b,a\ny,2\n");
    let read = case.with("year=__HIVE_DEFAULT_PARTITION__/3.csv", "a\n3\n").read();
    assert_eq!(read.rows, ["2: 1|-|2024", "2: 3|-|-", "2: 2|y|!x"]);
    assert_eq!(read.extra, ["_c2", "note", "k"]);
    assert_eq!(read.originals[0], r#"{"note":"x","ID":"1","_c2":"y","year":"2024"}"#);
}

#[test]
fn names_that_differ_by_case_can_both_be_declared() {
    let case = Case::new("t: {data_type: int}, T: {data_type: int, target_column: u}", "");
    assert_eq!(case.with("1.csv", "T,t\n1,2\n").read().rows, ["2: 2|1"]);
}

#[test]
fn a_file_that_cannot_be_read_as_declared_is_rejected() {
    for (content, options, words) in [
        (&b"a,bee\n1,x\n"[..], "", &["in/1.csv:1", "`b`", "`bee`", "aliases"][..]),
        (b"a,b,B\n1,x,y\n", "", &["in/1.csv:1", "`B`"]),
        (b"a,b\n1,x\n2,\"open\n3,y\n", "", &["in/1.csv:3", "quote"]),
        (b"a,b\n1,x\n2,\"open\n3,y\nTotal\n", "skip_footer: 1", &["in/1.csv:3", "quote"]),
        (b"a,\"b\n1,x\n", "", &["in/1.csv:1", "quote"]),
        (b"a;b\n1.0;x\n2,0;y\n", "", &["in/1.csv", "`a`", "source.decimal"]),
        (b"a\0,\0b\0\n\0", "", &["source.encoding"]),
        (b"\xFF\xFEa\0,\0b\0\n\0x", "", &["in/1.csv:2", "UTF-16"]),
        (b"\n<!DOCTYPE html>", "", &["in/1.csv", "HTML"]),
        (b"1,x;y\n", "header: false", &["source.delimiter"]),
    ] {
        Case::new(AB, options).with("1.csv", content).assert_rejected(words);
    }
}

#[test]
fn a_file_without_its_header_is_not_quoted_in_the_message() {
    let error = Case::new(AB, "").with("1.csv", "1,secret\n").result().unwrap_err().to_string();
    assert!(error.contains("header: false") && !error.contains("secret"), "{error}");
}

#[test]
fn doubtful_files_get_a_warning() {
    let case = Case::new(AB, "encoding: latin1")
        .with("1.csv", "")
        .with("2.csv", "a, b")
        .with("3.csv", "Café\na,b\n2,y\n");
    let read = case.read();
    assert_eq!(read.rows, ["3: 2|y"]);
    assert_eq!(read.warnings, ["empty_file", "space_after_delimiter", "doubtful_encoding"]);
}

#[test]
fn rows_agree_with_what_was_written_at_any_part_size() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut content = "a,b\r\n".to_owned();
    let mut expected = Vec::new();
    for n in 0..300 {
        let text: String =
            (0..random.usize(1..12)).map(|_| ["ab", "ü", ",", "\"", "\n"][random.usize(..5)]).collect();
        expected.push(format!("{}: {n}|{text}", content.matches('\n').count() + 1));
        content += &format!("{n},\"{}\"\r\n", text.replace('"', "\"\""));
    }
    assert_eq!(Case::new(AB, "").with("1.csv", content).read().rows, expected);
}

#[test]
fn a_record_past_the_limit_of_columns_rejects_the_file() {
    let content = format!("a,b\n1,x\n2{}\n", ",".repeat(20_000));
    Case::new(AB, "").with("1.csv", content).assert_rejected(&["in/1.csv:3", "limit"]);
}

#[test]
fn a_repeated_header_is_no_row_and_another_one_rejects_the_file() {
    let case = Case::new(AB, "").with("1.csv", "a,b\n1,x\n\u{feff}a,b\n2,y\n");
    assert_eq!(case.read().rows, ["2: 1|x", "4: 2|y"]);
    case.with("2.csv", "a,b\n1,x\nb,a\ny,2\n").assert_rejected(&["in/2.csv:3", "header"]);
}

/// Asserts that the file is rejected with a message that contains `hint`, and that it gives `rows` under `options`.
#[track_caller]
fn assert_hint_fixes(content: &str, hint: &str, options: &str, rows: &[&str]) {
    Case::new(AB, "").with("1.csv", content).assert_rejected(&["in/1.csv", hint]);
    assert_eq!(Case::new(AB, options).with("1.csv", content).read().rows, rows);
}

#[test]
fn a_file_with_two_readings_names_the_option_for_each() {
    let stray = "a,b\n1,\"x\n2,y\n3,z\"\n";
    assert_hint_fixes(stray, r#"source.quote: """#, "quote: ''", &["2: 1|\"x", "3: 2|y", "4: 3|z\""]);
    assert_hint_fixes(stray, r#"source.quote: '"'"#, r#"quote: '"'"#, &["2: 1|x\n2,y\n3,z"]);
    let among_bad_rows = Case::new(AB, "").with("1.csv", "a,b\n1,\"x\nn/a,y,z\n2,\"\"\n3,z\"\n");
    among_bad_rows.assert_rejected(&["source.quote"]);
    Case::new(AB, "").with("1.csv", "a,b\n1,\"12\"\"\n2,5\"\n").assert_rejected(&["source.quote"]);
    let escaped = Case::new(AB, "").with("1.csv", "a,b\n1,\"x\n2,\"\"y\"\"\"\n");
    assert_eq!(escaped.read().rows, ["2: 1|x\n2,\"y\""]);
    assert_hint_fixes("1,x\na,b\n2,y\n", "source.skip_rows: 1", "skip_rows: 1", &["3: 2|y"]);
}

#[test]
fn a_lone_carriage_return_spoils_its_whole_line() {
    let read = Case::new(AB, "").with("1.csv", "a,b\n1,first\rhalf\n2,\"y\rz\"\n").read();
    assert_eq!(read.rows, ["2: malformed", "3: 2|y\rz"]);
    assert_eq!(Case::new(AB, "").with("1.csv", "a,b\r1,x\r").read().rows, ["2: 1|x"]);
}

#[test]
fn a_last_delimiter_is_passed_over_and_optional_fields_may_be_left_off() {
    assert_eq!(Case::new(AB, "").with("1.csv", "a,b\n1,x,\n2,,\n").read().rows, ["2: 1|x", "3: 2|-"]);
    let short = "a,b\n1\n2,y\n3";
    let read = Case::new(AB, "").with("1.csv", short).read();
    assert!(read.rows[0] == "2: malformed" && read.reasons[0].contains("optional: true"), "{read:?}");
    let optional = Case::new("a: {data_type: int}, b: {data_type: string, optional: true}", "");
    assert_eq!(optional.with("1.csv", short).read().rows, ["2: 1|-", "3: 2|y", "4: malformed"]);
}

#[test]
fn an_escaped_null_marker_is_text_and_a_number_that_a_spreadsheet_cut_is_invalid() {
    let case =
        Case::new("a: {data_type: bigint}, b: {data_type: string}", r"escape: '\', null_values: ['\N']");
    let read = case.with("1.csv", "a,b\n1e3,\\N\n5.01234E+12,\\\\N\n").read();
    assert_eq!(read.rows, ["2: 1000|-", "3: !5.01234E+12|\\N"]);
}

#[test]
fn a_footer_or_trailer_that_never_came_rejects_the_file() {
    let file = |options, ending| Case::new(AB, options).with("1.csv", format!("a,b\n1,x\n2,y\n{ending}"));
    let trailer = "trailer: {match: '^TRL,([0-9]+)$', rows: 1}";
    assert_eq!(file("skip_footer: 1", "Total,2\n").read().rows.len(), 2);
    file("skip_footer: 1", "").assert_rejected(&["in/1.csv:3", "source.trailer"]);
    assert_eq!(file(trailer, "TRL,2\n").read().rows, ["2: 1|x", "3: 2|y"]);
    file(trailer, "TRL,3\n").assert_rejected(&["in/1.csv:4", "counts 3 rows"]);
    file(trailer, "").assert_rejected(&["does not end with its trailer"]);
}
