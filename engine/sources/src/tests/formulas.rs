//! Computed columns and `delete_when`.

use super::Case;

#[test]
fn columns_are_computed_in_the_order_of_their_needs() {
    let columns = "twice: {data_type: tinyint, transform_expr: half * 4}, half: {data_type: int, transform_expr: 10 div a}, \
                   a: {data_type: int}, file: {data_type: string, transform_expr: 'concat(_source_file, raw)'}";
    let read = Case::new(columns, "").with("1.csv", "a,raw\n5,?\n0,?\nx,?\n1\n").read();
    assert_eq!(
        read.rows,
        ["2: 8|2|5|in/1.csv?", "3: -|!|0|in/1.csv?", "4: -|-|!x|in/1.csv?", "5: malformed"]
    );
    assert!(read.extra.is_empty() && read.reasons.len() == 3, "{read:?}");
}

#[test]
fn its_own_name_is_the_source_column_and_the_result_is_converted_strictly() {
    let columns = "Day: {target_column: day_of, data_type: date, format: dd/MM/yyyy, aliases: [when], transform_expr: trim(day_of)}, \
                   n: {data_type: int, transform_expr: \"replace(n, '$', '')\"}";
    let read = Case::new(columns, "").with("1.csv", "when,n\n 01/02/2024 ,$7.0\nsoon,$6.7\n").read();
    assert_eq!(read.rows, ["2: 2024-02-01|7", "3: !soon|!6.7"]);
}

#[test]
fn delete_when_reads_columns_that_are_not_stored() {
    let case = Case::with_table(
        "a: {data_type: int, key: true}",
        "",
        "write_mode: merge, delete_when: 'cast(op as int) = 1'",
    );
    assert_eq!(
        case.with("1.csv", "a,op\n1,1\n2,0\n3,\n4,x\n").read().rows,
        ["2: 1|delete", "3: 2", "4: 3", "5: 4|!delete"]
    );
}

#[test]
fn json_is_text_unless_the_expression_needs_its_kind() {
    let columns = "a: {data_type: int, key: true, transform_expr: c.id}, b: {data_type: string, transform_expr: \"get_json_object(c, '$.n')\"}";
    let case = Case::with_table(columns, "", "write_mode: merge, delete_when: gone");
    let content = "{\"c\":{\"id\":1,\"n\":\"x\"},\"gone\":true}\n{\"c\":{\"id\":2},\"gone\":false}\n";
    assert_eq!(case.with("1.jsonl", content).read().rows, ["1: 1|x|delete", "2: 2|-"]);
}

#[test]
fn a_row_error_never_shows_the_source_of_a_sensitive_column() {
    let columns = "pin: {target_column: secret, data_type: string, sensitive: true}, \
                   n: {data_type: int, sensitive: false, transform_expr: cast(pin as int) % 2}";
    assert_eq!(Case::new(columns, "").with("1.csv", "pin\nx1\n").read().rows, ["2: x1|!"]);
}

#[test]
fn json_numbers_are_numbers_to_compute_with_and_exact_text_otherwise() {
    let record = r#"{"a":10,"b":9,"p":1.25,"o":{"x":10,"y":9},"l":[10,9],"long":1234567890123456.78}"#;
    for (expression, expected) in [
        ("a > b", "true"),
        ("greatest(a, b)", "10"),
        ("p * 2", "2.50"),
        ("coalesce(p, 0)", "1.25"),
        ("greatest(a, p)", "10.00"),
        ("a * 1.10", "11.00"),
        ("cast(a / p / 3 as decimal(12,10))", "2.6666666667"),
        ("cast(long / 100 as decimal(18,4))", "12345678901234.5678"),
        ("long", "1234567890123456.78"),
        ("o.x > o.y", "true"),
        ("array_max(l)", "10"),
        ("second(cast(a as timestamp))", "10"),
        ("cast(long as decimal(18,2))", "1234567890123456.78"),
        ("concat(long, a > b)", "1234567890123456.78true"),
        ("length(md5(cast(a as string)))", "32"),
    ] {
        let case = Case::new(&format!("v: {{data_type: string, transform_expr: '{expression}'}}"), "");
        assert_eq!(case.with("1.json", record).read().rows, [format!("1: {expected}")], "{expression}");
    }
    let untyped = Case::new("v: {data_type: string, transform_expr: md5(a)}", "");
    untyped.with("1.json", record).assert_rejected(&["in/1.json:1", "CAST"]);
}

#[test]
fn a_number_that_is_passed_on_keeps_its_value_among_decimal_commas() {
    for options in ["decimal: ','", "thousands: '.'"] {
        let case = Case::new("p: {data_type: 'decimal(9,3)', transform_expr: \"replace(p, '€')\"}", options);
        let read = case.with("1.jsonl", "{\"p\":1.234}\n{\"p\":\"1.234\"}\n{\"p\":\"1,5 €\"}\n").read();
        assert_eq!(read.rows, ["1: 1.234", "2: 1234.000", "3: 1.500"], "{options}");
    }
}

#[test]
fn a_json_record_means_the_same_whatever_its_neighbours_hold() {
    let columns = "over: {data_type: boolean, transform_expr: a > b}, id: {data_type: int, transform_expr: 'coalesce(o.id, 0)'}, \
                   sum: {data_type: 'decimal(20,2)', transform_expr: 'coalesce(p, 0)'}";
    let own = r#"{"a":10,"b":9,"o":null,"p":1234567890123456.78}"#;
    let others =
        [r#"{"a":"x","b":"y","o":{"id":1},"p":1}"#, r#"{"a":null,"b":1.5,"o":{"id":"7"},"p":1e3}"#, own];
    for other in others {
        let read = Case::new(columns, "").with("1.jsonl", format!("{other}\n{own}\n")).read();
        assert_eq!(read.rows[1], "2: true|0|1234567890123456.78", "{other}");
    }
}

#[test]
fn an_optional_computed_column_is_null_without_its_input() {
    let case = Case::new(
        "a: {data_type: int}, n: {data_type: int, optional: true, transform_expr: trim(price)}",
        "",
    );
    assert_eq!(
        case.with("1.csv", "a\n1\n").with("2.csv", "a,price\n2, 5\n").read().rows,
        ["2: 1|-", "2: 2|5"]
    );
}
