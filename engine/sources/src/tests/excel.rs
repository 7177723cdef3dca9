//! Workbooks, written here as the smallest files that their formats allow.

use super::{AB, Case, SALES, zipped};

/// A cell is text, or after `=` the attributes and content of its XML element, split by `|`.
pub(super) fn xlsx(from_1904: bool, sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut listed = String::new();
    let mut relations = String::new();
    let mut parts = Vec::new();
    for (n, (name, rows)) in sheets.iter().enumerate() {
        listed += &format!(r#"<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>"#);
        relations +=
            &format!(r#"<Relationship Id="s{n}" Type="{TYPES}/worksheet" Target="worksheets/{n}.xml"/>"#);
        let row = |(cells, line): (&&[&str], usize)| {
            let cell = |(text, column): (&&str, char)| match text
                .strip_prefix('=')
                .and_then(|raw| raw.split_once('|'))
            {
                Some((attributes, content)) => format!(r#"<c r="{column}{line}" {attributes}>{content}</c>"#),
                None => format!(r#"<c r="{column}{line}" t="inlineStr"><is><t>{text}</t></is></c>"#),
            };
            format!(r#"<row r="{line}">{}</row>"#, cells.iter().zip('B'..).map(cell).collect::<String>())
        };
        let rows: String = rows.iter().zip(1..).map(row).collect();
        parts.push((
            format!("xl/worksheets/{n}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
    }
    let book = format!(
        r#"<workbook xmlns:r="{TYPES}"><workbookPr date1904="{from_1904}"/><sheets>{listed}</sheets></workbook>"#
    );
    let root = format!(
        r#"<Relationships><Relationship Id="b" Type="{TYPES}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
    );
    let relations = format!("<Relationships>{relations}</Relationships>");
    let mut entries = vec![
        ("[Content_Types].xml", "<Types/>"),
        ("_rels/.rels", &root),
        ("xl/workbook.xml", &book),
        ("xl/_rels/workbook.xml.rels", &relations),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#,
        ),
    ];
    entries.extend(parts.iter().map(|(name, content)| (name.as_str(), content.as_str())));
    zipped(&entries)
}

#[test]
fn the_sheet_and_header_are_found_and_cells_keep_their_kind() {
    let sales: &[&[&str]] = &[
        &["Monthly sales"],
        &[],
        &["Name", "day", "amount"],
        &["Zoë", r#"=s="1"|<v>43860</v>"#, "=|<v>0.79999999999999993</v>"],
        &["", "", ""],
        &["=|<v>42</v>", "=|<v>43830</v>", "1.234,5"],
        &[r#"=s="1"|<v>43860.5</v>"#, "=|<v>43830.5</v>", r#"=t="e"|<v>#DIV/0!</v>"#, "stray"],
        &["=|<f>1+1</f>", r#"=t="str"|<f>""</f><v></v>"#, r#"=t="e"|<v>#N/A</v>"#],
        &["Total"],
    ];
    let book = xlsx(true, &[("Notes", &[&["Read me"]]), ("Sales", sales)]);
    let read = Case::new(SALES, "skip_footer: 1, null_values: ['#N/A']").with("1.xlsx", book).read();
    let expected = [
        "4: Zoë|2024-01-31|0.80",
        "6: 42|2024-01-01|1234.50",
        "7: 2024-01-31 12:00:00|!43830.5|!#DIV/0!",
        "8: !#FORMULA|-|-",
    ];
    assert_eq!((read.rows, read.extra), (expected.map(String::from).to_vec(), vec!["_c3".to_owned()]));
    assert_eq!(read.originals[1], r#"{"Name":42,"day":43830,"amount":"1.234,5"}"#);
}

#[test]
fn two_sheets_that_fit_need_a_choice() {
    let book = xlsx(false, &[("Jan", &[&["a", "b"], &["1", "x"]]), ("Feb", &[&["a", "b"], &["2", "y"]])]);
    Case::new(AB, "").with("1.xlsx", &book).assert_rejected(&["`Jan`, `Feb`", "source.sheet"]);
    Case::new(AB, "sheet: Mar").with("1.xlsx", &book).assert_rejected(&["`Mar`", "`Jan`"]);
    Case::new(AB, "").with("1.xlsx", &book[..book.len() / 2]).assert_rejected(&["in/1.xlsx", "cut off"]);
    assert_eq!(Case::new(AB, "sheet: feb").with("1.xlsx", &book).read().rows, ["2: 2|y"]);
}

/// Builds an OpenDocument workbook. Each row is a repeat count and the XML of its cells.
fn ods(rows: &[(usize, &str)]) -> Vec<u8> {
    let row = |(times, cells): &(usize, &str)| {
        format!(r#"<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>"#)
    };
    let sheet =
        format!(r#"<table:table table:name="S">{}</table:table>"#, String::from_iter(rows.iter().map(row)));
    let content = format!(
        "<office:document-content><office:body><office:spreadsheet>{sheet}\
         </office:spreadsheet></office:body></office:document-content>"
    );
    zipped(&[
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", &content),
    ])
}

#[test]
fn open_document_sheets() {
    let text = |text| {
        format!(r#"<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>"#)
    };
    let header = ["name", "day", "amount"].map(text).concat();
    let record = text("Zoë")
        + r#"<table:table-cell office:value-type="date" office:date-value="2024-01-31"/>"#
        + r#"<table:table-cell office:value-type="float" office:value="1234.5"/>"#;
    let gap = r#"<table:table-cell table:number-columns-repeated="1024"/>"#;
    let case = |rows: &[(usize, &str)]| Case::new(SALES, "").with("1.ods", ods(rows));
    let read = case(&[(1, &header), (1, &record), (1_000_000, gap)]).read();
    assert_eq!(read.rows, ["2: Zoë|2024-01-31|1234.50"]);
    case(&[(1, &header), (1_000_000, &record.repeat(30))]).assert_rejected(&["limit"]);
    case(&[(1, &header), (90_000, gap), (1, &format!("{gap}{record}"))]).assert_rejected(&["limit"]);
}

#[test]
fn positions_count_from_the_first_column_even_if_it_is_empty() {
    let case = Case::new(SALES, "header: false").with("1.xlsx", xlsx(false, &[("S", &[&["2024-01-31"]])]));
    assert_eq!(case.read().rows, ["1: -|2024-01-31|-"]);
}

#[test]
fn an_expression_computes_with_number_cells() {
    let rows: &[&[&str]] = &[&["a", "b"], &["=|<v>10.5</v>", "=|<v>9</v>"], &["NA", "=|<v>1</v>"]];
    let case = Case::new("v: {data_type: int, transform_expr: 'greatest(a, b) * 2'}", "null_values: [NA]");
    assert_eq!(case.with("1.xlsx", xlsx(false, &[("S", rows)])).read().rows, ["2: 21", "3: 2"]);
}
