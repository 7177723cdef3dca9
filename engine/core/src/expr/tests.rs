//! Tests of parsing, printing and binding. Results are tested in `ingestia-eval`, against answers from a real Spark.

use super::*;
use crate::types::DataType;

fn scope() -> Scope {
    let columns = [
        ("n", "int"),
        ("Total", "decimal(15,2)"),
        ("s", "string"),
        ("f", "double"),
        ("day", "date"),
        ("ts", "timestamp"),
        ("order", "bigint"),
        ("Order No", "string"),
    ];
    let mut scope = Scope::new();
    for (slot, (name, data_type)) in columns.into_iter().enumerate() {
        scope.add(name, slot, Some(data_type.parse().unwrap()));
    }
    scope.add("raw", 20, None);
    scope
}

fn bound(sql: &str) -> Result<Expr, ExprError> {
    bind(&parse(sql)?, &scope())
}

#[test]
fn text_is_canonical() {
    for (written, canonical) in [
        ("N+1 >total and not(S rlike r'\\d')", r"n + 1 > Total AND NOT (s RLIKE '\\d')"),
        ("((n)) - (1 - 2) * -(3)", "n - (1 - 2) * -(3)"),
        ("TRIM( leading '0' from `order no` )", "ltrim('0', `Order No`)"),
        ("case when n!=1 then \"a\" end", "CASE WHEN n <> 1 THEN 'a' END"),
        ("s::Decimal(5, 1) -- why", "CAST(s AS decimal(5,1))"),
        ("ts + interval '1 day 2 hours'", "ts + INTERVAL 26 HOUR"),
        ("DateDiff(day, day, ts) + datediff(day, day)", "timestampdiff(DAY, day, ts) + datediff(day, day)"),
    ] {
        let expr = bound(written).unwrap();
        assert_eq!(expr.to_string(), canonical);
        assert_eq!(serde_json::to_value(&expr).unwrap(), canonical);
        assert_eq!(bound(canonical).unwrap(), expr);
    }
}

#[test]
fn errors_have_a_span_and_advice() {
    for (sql, span_text, expected) in [
        ("totl > 0", "totl", "did you mean `Total`?"),
        ("1 + uper(s)", "uper(s)", "did you mean `upper`?"),
        ("n; DROP TABLE t", ";", "one expression"),
        ("(SELECT 1)", "SELECT", "source.query"),
        ("sum(n)", "sum(n)", "many rows"),
        ("count(*)", "count", "many rows"),
        ("rand()", "rand()", "sha2"),
        ("transform(raw, x -> x)", "transform", "array_join"),
        ("Order No > 1", "No", "backticks"),
        ("s = 'open", "'open", "never closed"),
        ("s = ‘a’", "‘", "straight quotes"),
        ("substring(s)", "substring(s)", "substring(text: string, start: int"),
        ("md5(n)", "n", "expected binary, found int"),
        ("s + s", "s + s", "CAST"),
        ("day > '31/01/2024'", "'31/01/2024'", "2024-01-31"),
        ("to_date(raw, 'YYYY-MM-dd')", "'YYYY-MM-dd'", "`yyyy`"),
        ("date_format(day, '%Y')", "'%Y'", "`yyyy`"),
        ("raw RLIKE '(a'", "'(a'", "never closed"),
        ("from_utc_timestamp(ts, 'Europe/Pari')", "'Europe/Pari'", "`Europe/Paris`"),
        ("day - day", "day - day", "datediff"),
        ("secret(s)", "s", "written out"),
        ("is_format(s, 'mail')", "'mail'", "email, uuid"),
        ("CAST(s AS text)", "text", "`string`"),
        ("n AND true", "n", "true or false"),
        ("", "", "found the end"),
    ] {
        let error = bound(sql).unwrap_err();
        assert_eq!(&sql[error.span.clone()], span_text, "{sql}");
        assert!(error.to_string().contains(expected), "{sql}: {error}");
    }
    assert!(bind_condition(&parse("n + 1").unwrap(), &scope()).is_err());
}

#[test]
fn names_inputs_and_the_clock_are_known() {
    let ast = parse("if(f > n, `Order No`.x, N) || current_date").unwrap();
    assert_eq!(ast.names(), [("f", 3..4), ("n", 7..8), ("Order No", 10..20), ("N", 24..25)]);
    assert!(ast.reads_clock() && !parse("unix_timestamp(ts)").unwrap().reads_clock());
    assert_eq!(bound("f + n + raw + f").unwrap().inputs(), [0, 3, 20]);
}

#[test]
fn a_source_column_of_unknown_type_is_checked_as_far_as_it_can_be() {
    for (sql, data_type) in [
        ("raw * 2", None),
        ("coalesce(raw, 0)", None),
        ("raw.a[1]", None),
        ("round(raw, 2)", None),
        ("reverse(raw)", None),
        ("raw > 1", Some(DataType::Boolean)),
        ("length(raw) + 1", Some(DataType::Int)),
        ("to_date(raw, 'd/M/y') + 1", Some(DataType::Date)),
    ] {
        assert_eq!(bound(sql).unwrap().data_type(), data_type.as_ref(), "{sql}");
    }
    assert!(bound("upper(raw) + upper(raw)").is_err());
}

#[test]
fn a_column_is_not_cast_to_meet_a_literal() {
    for sql in [
        "total <= 0.1",
        "0 < total",
        "total IN (1, 2.5)",
        "n = '3'",
        "n > 1.0",
        "day < '2024-01-01'",
        "f > 0.1",
    ] {
        let expr = bound(sql).unwrap();
        assert!(expr.root().args.iter().all(|arg| arg.args.is_empty()), "{sql}");
    }
}

#[test]
fn limits_are_enforced() {
    let wrapped = |shape: &str, depth| (0..depth).fold("n".to_owned(), |inner, _| shape.replace('#', &inner));
    for (sql, expected) in [
        ("(".repeat(100_000), "nests"),
        ("NOT ".repeat(100_000), "nests"),
        ("abs(".repeat(100_000), "nests"),
        ("CASE ".repeat(100_000), "nests"),
        ("n + ".repeat(100_000) + "n", "nests"),
        ("n".to_owned() + &"::int".repeat(100_000), "nests"),
        (format!("CAST(n AS {})", "array<".repeat(100_000)), "nests"),
        (wrapped("nullif(#, 1)", 60), "too large"),
        (wrapped("array(#)", 60), "nests"),
        (" ".repeat(2_000_000), "1 MiB"),
    ] {
        assert!(bound(&sql).unwrap_err().message.contains(expected), "{}", &sql[..20]);
    }
}

#[test]
fn quoted_names_and_texts_parse_back() {
    for text in [
        "plain",
        "Order No",
        "end",
        "null",
        "a`b",
        "2024",
        "1e3",
        "é",
        "${x}",
        "it's \\ \"x\"\n\u{1b}\\%",
        "",
    ] {
        assert_eq!(parse(&quote_name(text)).unwrap().names()[0].0, text);
        let expr = bound(&quote_text(text)).unwrap();
        assert_eq!(expr.root().op, Op::Literal(Value::Text(text.to_owned())));
        assert!(!quote_text(text).contains(char::is_control));
    }
}

#[test]
fn random_tokens_never_panic_and_what_parses_prints_back() {
    let tokens: Vec<_> =
        "n s day raw end 1 1.5 'a' NULL ( ( ) ) , . [ ] + - * || = < NOT AND OR IS IN LIKE BETWEEN CASE \
        WHEN THEN END ::int INTERVAL DAY trim( position( struct( if( FROM ANY ~"
            .split_whitespace()
            .collect();
    let mut rng = fastrand::Rng::with_seed(4);
    let mut parsed = 0;
    for _ in 0..60_000 {
        let sql =
            (0..rng.usize(1..8)).map(|_| tokens[rng.usize(..tokens.len())]).collect::<Vec<_>>().join(" ");
        if let Ok(ast) = parse(&sql) {
            assert_eq!(parse(&ast.to_string()).as_ref(), Ok(&ast), "{sql}");
            parsed += usize::from(bind(&ast, &scope()).is_ok());
        }
    }
    assert!(parsed > 1_000);
}

#[test]
fn portable_text_is_parenthesised_and_exact() {
    for (sql, portable) in [
        ("NOT (n < 0 AND order > -1)", "(NOT ((`n` < 0) AND (`order` > (-1))))"),
        ("total <= 0.1", "(`Total` <= CAST('0.10' AS DECIMAL(15,2)))"),
        ("n < order", "(CAST(`n` AS BIGINT) < `order`)"),
        ("day >= '2024-01-01'", "(`day` >= DATE '2024-01-01')"),
        ("f > 0.5", "(`f` > 5E-1)"),
        ("f >= 0", "((`f` >= 0E0) OR (abs(`f`) = 0E0))"),
        ("s NOT IN ('a', 'b')", "(NOT (`s` IN ('a', 'b')))"),
        ("length(s) IS NULL", "(character_length(`s`) IS NULL)"),
    ] {
        assert_eq!(bound(sql).unwrap().portable().as_deref(), Some(portable));
        let stored = bind(&parse_stored(portable).unwrap(), &scope()).unwrap();
        assert_eq!(stored.data_type(), Some(&DataType::Boolean));
    }
    for doubtful in [
        "n / 2 > 1",
        "n + 1 > 0",
        "total / 3 > 1",
        "s = 'a\\\\b'",
        "s = 'it\\'s'",
        "s RLIKE 'a'",
        "s > 1",
        "f = f",
        "ts > '2024-01-01'",
        "day < current_date()",
        "s = secret('KEY')",
        "raw > 0",
    ] {
        assert_eq!(bound(doubtful).unwrap().portable(), None, "{doubtful}");
    }
}

#[test]
fn checks_stored_by_delta_rs_are_read() {
    for (stored, meaning) in [
        ("\"Total\" > '1.50'::decimal(15, 2)", "Total > CAST('1.50' AS decimal(15,2))"),
        ("s = \"open\"", "s = 'open'"),
        ("arrow_cast(n, 'Int64') > (- order)", "CAST(n AS bigint) > -order"),
        ("arrow_cast(n, 'Decimal128(20, 2)') > 0", "CAST(n AS decimal(20,2)) > 0"),
        (
            "ts > arrow_cast('2024-01-01T00:00:00.000000', 'Timestamp(Microsecond, Some(\"UTC\"))')",
            "ts > CAST('2024-01-01T00:00:00.000000' AS timestamp)",
        ),
    ] {
        assert_eq!(bind(&parse_stored(stored).unwrap(), &scope()).unwrap().to_string(), meaning);
    }
}

#[test]
fn type_names_parse_and_print() {
    for (written, printed) in [
        (" DECIMAL( 18 , 2 ) ", "decimal(18,2)"),
        ("long", "bigint"),
        ("array<map<string, array<integer>>>", "array<map<string,array<int>>>"),
        ("struct<Id: int, `first name` string>", "struct<Id:int,`first name`:string>"),
    ] {
        let data_type: DataType = written.parse().unwrap();
        assert_eq!(data_type.to_string(), printed);
        assert_eq!(printed.parse(), Ok(data_type));
    }
    for (written, expected) in [
        ("strng", "did you mean `string`?"),
        ("varchar(10)", "`length` rule"),
        ("decimal(39,2)", "1 to 38"),
        ("decimal(2,3)", "no decimal(2,3)"),
        ("decimal(18", "quote the type"),
        ("array", "array<int>"),
        ("map<array<int>,int>", "key"),
        ("struct<a:int,A:int>", "of its own"),
        ("int not null", "unexpected `not`"),
    ] {
        let error = written.parse::<DataType>().unwrap_err();
        assert!(error.to_string().contains(expected), "{written}: {error}");
    }
}

#[test]
fn formats_take_good_texts_only() {
    let cases: [(&str, &[&str], &[&str]); 8] = [
        (
            "email",
            &["a.b+c@mail.example.org", "jö@bücher.de"],
            &["a@b", "a..b@x.io", "a b@x.io", "a@@x.io", "a@-x.io", "@x.io"],
        ),
        ("uuid", &["123e4567-E89B-12d3-a456-426614174000"], &["123e4567e89b12d3a456426614174000", ""]),
        (
            "url",
            &["https://example.org/a?b#c", "ftp://u:p@[::1]:21"],
            &["example.org", "http://", "http://a b", "http://a:x"],
        ),
        ("ipv4", &["192.0.2.1"], &["192.0.2", "256.0.0.1", "192.0.2.01"]),
        ("ipv6", &["2001:db8::1"], &["2001:::1", "192.0.2.1"]),
        ("json", &["{\"a\": [1]}", "1e999"], &["{a: 1}", "[1] x", ""]),
        ("iso_country", &["NO", "GB", "AD", "ZW"], &["UK", "no", "NOR", ""]),
        ("iso_currency", &["EUR", "ZWG"], &["eur", "EURO", "ABC"]),
    ];
    for (name, good, bad) in cases {
        let format: Format = name.parse().unwrap();
        good.iter().for_each(|text| assert!(format.matches(text), "{text}"));
        bad.iter().for_each(|text| assert!(!format.matches(text), "{text}"));
    }
}

#[test]
fn the_function_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/functions.md");
    if std::env::var_os("INGESTIA_BLESS").is_some() {
        std::fs::write(path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "run the tests with INGESTIA_BLESS=1");
}
