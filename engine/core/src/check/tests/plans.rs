//! Tests of the plans that valid dictionaries produce.

use super::*;
use crate::dictionary::ProjectFile;
use crate::plan::{Severity, Test, Value};

pub(super) const RICH: &str = r#"
    table write_mode: merge
    table delete_when: op = 'D'
    table table_properties: {delta.targetFileSize: 1MB, delta.logRetentionDuration: 7 days, team: 007}
    source path: in/*.csv
    source null_values: [NA, NULL, -0.10]
    column id: {data_type: int, key: true, partition: bucket(8)}
    column day: {data_type: date, format: dd/MM/yyyy, delta_column: true}
    column Unit Price: {data_type: "decimal(9,2)", target_column: price, z_order: true}
    column tax: {data_type: "decimal(9,2)", transform_expr: "coalesce(tax, price)"}
    rule cheap: {type: range, severity: SKIP, max_failures: 0.5%, where: id > 0, params: {column: PRICE, max: 0.10}}
    rule coded: {type: custom, params: {rule: digits, column: name, n: 3}}
    constraint known: {type: foreign_key, severity: WARN, columns: [id], reference: {table: u, columns: [no]}}
"#;

#[test]
fn steps_describe_the_whole_plan() {
    let steps = checked("t", RICH).plan.steps();
    let lines =
        steps.iter().flat_map(|(verb, lines)| lines.iter().map(move |line| format!("{verb} {line}\n")));
    let expected = r#"read the new and changed files of in/*.csv
read null_values: ["NA","NULL","-0.10"]
convert name: string
convert id: int not null
convert day: date not null, written as dd/MM/yyyy
convert price: decimal(9,2) from "Unit Price"
compute tax: decimal(9,2) = coalesce(tax, price)
check a malformed row, a value that does not fit, or a forbidden NULL (ERROR)
check cheap: price must be at most 0.10, where id > 0 (SKIP, at most 0.5% in a file)
check coded: length(name) = 3 AND name RLIKE '^[0-9]{1,}$' must be true (ERROR)
keys key: (id) is the primary key (ERROR)
keys known: (id) must be in main.s.u (no) (WARN)
partition _partition_id = one of 8 buckets of id
partition cluster the files on price
write merge into main.s.t on (id)
write the row with the greatest day is the current one
write delete a key when op = 'D'
write add _batch_id, _ingestion_id, _ingestion_dt, _source_file and _source_line
write set delta.logRetentionDuration = interval 7 days
write set delta.targetFileSize = 1048576
write set team = 007
"#;
    assert_eq!(String::from_iter(lines), expected);
}

#[test]
fn the_fingerprint_follows_meaning_and_not_spelling() {
    let fingerprint = |text: &str| run(text).0.unwrap().plan.fingerprint();
    let text = dictionary("t", RICH);
    let respelt =
        text.replace("id > 0", "ID  >  0").replace("merge", "'merge'").replace('\n', " # note\r\n\r\n");
    assert_eq!(fingerprint(&respelt), fingerprint(&text));
    assert_ne!(fingerprint(&text.replace("0.10}", "0.11}")), fingerprint(&text));
}

#[test]
fn params_become_names_and_exact_literals() {
    let columns = "column f: {data_type: float}\ncolumn big: {data_type: 'decimal(38,2)'}\ncolumn a-b: {data_type: int}";
    let test =
        |rule: &str| match &checked("t", &format!("{columns}\nrule r: {{type: {rule}}}")).plan.checks[0].test
        {
            Test::Rule { expr, .. } => expr.clone(),
            other => panic!("{other:?}"),
        };
    for (rule, sql) in [
        ("not_null, params: {columns: [id, a-b]}", "id IS NOT NULL AND `a-b` IS NOT NULL"),
        (
            "in_list, params: {column: name, values: [007, NO, True, 1.10, it's]}",
            r"name IN ('007', 'NO', 'True', '1.10', 'it\'s')",
        ),
        ("in_list, params: {column: id, values: [+1, '2', null]}", "id IN (1, 2)"),
        (
            "range, params: {column: big, min: 123456789012345678901234567890.01}",
            "big >= 123456789012345678901234567890.01",
        ),
        ("range, params: {column: f, max: 0.1}", "f <= CAST('0.1' AS float)"),
        ("range, params: {column: day, min: 2024-01-31}", "day >= DATE '2024-01-31'"),
        ("length, params: {column: name, min: 1, max: 3}", "length(name) >= 1 AND length(name) <= 3"),
        (r"regex, params: {column: name, pattern: '^\d''$'}", r"name RLIKE '^\\d\'$'"),
        ("custom, params: {rule: differs, a: id, b: -1}", "id <> - -1"),
        ("custom, params: {rule: differs, a: id, b: a-b}", "id <> -`a-b`"),
        (r#"custom, params: {rule: starts, column: name, prefix: "' OR '1"}"#, r"name LIKE '\' OR \'1%'"),
        (
            "custom, params: {rule: among, column: name, values: [007, 'x) OR (true']}",
            "name IN ('007', 'x) OR (true')",
        ),
    ] {
        assert_eq!(test(rule), test(&format!("expression, expr: {sql:?}")), "{rule}");
    }
}

#[test]
fn a_transform_reads_other_columns_typed_and_its_own_name_from_the_source() {
    let plan =
        checked("t", "column a: {data_type: string, transform_expr: 'concat(A, NAME, x, X, _source_file)'}")
            .plan;
    let Value::Computed(formula) = &plan.columns[3].value else { panic!("{plan:?}") };
    assert_eq!((&formula.columns[..], formula.source_columns.join(" ")), (&[1][..], "A x".to_owned()));
}

#[test]
fn a_constraint_can_give_the_key_its_name_and_severity() {
    let plan = checked("t", "constraint pk: {type: primary_key, columns: [day, id], severity: SKIP}").plan;
    assert_eq!((plan.key(), plan.checks.len(), plan.checks[0].severity), (&[0, 2][..], 1, Severity::Skip));
    assert_eq!(Vec::from_iter(plan.columns.iter().map(|column| column.nullable)), [false, true, false]);
    let off = "column id: {data_type: int, key: true}\nconstraint pk: {type: primary_key, columns: [id], active: false}";
    assert_eq!(checked("t", off).plan.checks[0].name, "key");
}

#[test]
fn the_examples_in_the_docs_are_valid() {
    let pages = [
        include_str!("../../../../../docs/reference/dictionary.md"),
        include_str!("../../../../../docs/reference/project-file.md"),
    ];
    let blocks = pages.iter().flat_map(|page| page.split("```yaml").skip(1));
    let examples: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    let [dictionary, consumers, filter, run_rules, integrity, project, defaults] = examples[..] else {
        panic!("{} examples", examples.len())
    };
    let parse = |text: &str| Document::parse("page", text.as_bytes()).unwrap();
    let mut diagnostics = run(dictionary).1;
    let (table, _) = dictionary.split_once("\n    quality_rules:").unwrap();
    diagnostics.extend(run(&format!("{table}{}", run_rules.replace('\n', "\n    "))).1);
    let with_consumers = format!("    table:{}\n", consumers.replace('\n', "\n      ").trim_end());
    let consumed = run(&dictionary.replacen("    table:\n", &with_consumers, 1)).0.unwrap();
    assert_eq!(consumed.plan.about.consumers.len(), 2);
    let columns = "    columns: {kind: {data_type: string}, amount: {data_type: int}}\n";
    let (head, _) = dictionary.split_once("\n    source:").unwrap();
    let head = head.replace("merge", "append");
    diagnostics.extend(run(&format!("{head}{}\n{columns}", filter.replace('\n', "\n    "))).1);
    ProjectFile::read(parse(defaults), |_| true, &mut diagnostics);
    assert!(Integrity::read(parse(integrity), &mut diagnostics).is_some());
    assert!(ProjectFile::read(parse(project), |_| true, &mut diagnostics).profiles.is_some());
    assert_eq!(diagnostics, []);
}
