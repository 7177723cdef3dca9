//! Tests that each problem is reported once, at the right position and with help text.

use super::*;

/// Each line of `cases` has parts of a dictionary, `=>`, the text that the diagnostic must point at, `|`, and words
/// that it must contain.
fn each_gives_one(level_is_error: bool, cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let (parts, expected) = case.split_once(" => ").unwrap();
        let (place, words) = expected.split_once(" | ").unwrap();
        let (_, diagnostics) = run(&dictionary("t", &parts.replace(" && ", "\n")));
        let is_right = |diagnostic: &Diagnostic| {
            diagnostic.is_error() == level_is_error
                && marked(diagnostic) == place.trim()
                && diagnostic.to_string().contains(words)
        };
        if !matches!(&diagnostics[..], [only] if is_right(only)) {
            let reported: Vec<_> = diagnostics
                .iter()
                .map(|diagnostic| format!("\n    {} | {diagnostic}", marked(diagnostic)))
                .collect();
            wrong.push(format!("{case}{}", reported.concat()));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn schema_violations() {
    each_gives_one(
        true,
        r#"
        column a: {data_type: int, nulable: false} => nulable | did you mean `nullable`
        column a: {data_typ: int} => data_typ | did you mean `data_type`
        column a: {nullable: false} => a | lacks the key `data_type`
        column a: int && rule r: {type: expression, expr: a > 0} => int | `{data_type: …}`
        column a: {data_type: decimal(9,2)} => decimal(9 | in quotes
        column a: {data_type: int, key: yes} && table write_mode: merge => yes | true or false
        column a: {data_type: date, partition: week} => week | `bucket(N)`
        column a: {data_type: int, aliases: b} => b | must be a list
        column a: {data_type: int} && column a: {data_type: date} => a | given twice
        table write_mode: Append => Append | did you mean `append`
        table schema: => schema | has no value
        table on_invalid_row: WARN => WARN | `QUARANTINE`
        source skip_rows: -1 => -1 | whole number
        source on_changed_file: replace && table enable_control_columns: false => replace | without control columns
        rule r: {type: row_count, params: {min: 1}, severity: SKIP} => SKIP | no row to skip
        rule r: {type: row_count, params: {min: 1}, max_failures: 2} => max_failures | takes no `max_failures`
        rule r: {type: row_count, params: {min: 1, column: id}} => column | no param `column`
        rule r: {type: row_count, params: {min: -1}} => -1 | not a number of rows
        rule r: {type: row_count, params: {min: 3, max: 2}} => 3 | greater than `max`
        rule r: {type: freshness, params: {column: day, max_age: 24}} => 24 | numbers with units
        rule r: {type: freshness, params: {column: id, max_age: 1d}} => id | has no age
        rule r: {type: freshness, params: {column: day}} => params | lacks `max_age`
        rule r: {type: aggregate, expr: sum(id) > id} => id | inside an aggregate
        rule r: {type: aggregate, expr: 1 > 0} => 1 > 0 | no aggregate
        rule r: {type: aggregate, expr: sum(id)} => sum(id) | true or false
        rule r: {type: aggregate, expr: sum(day) > 0} => day | takes a number
        rule r: {type: aggregate, expr: sum(max(id)) > 0} => max(id) | inside another
        rule r: {type: aggregate, expr: sum(*) > 0} => sum(*) | takes one argument
        rule r: {type: aggregate, expr: first(id) > 0} => first(id) | depend on their order
        rule r: {type: aggregate, expr: cuont(id) > 0} => cuont(id) | did you mean `count`
        rule r: {type: aggregate, expr: max(nmae) > 0} => nmae | did you mean `name`
        rule r: {type: expression, expr: sum(id) > 0} => sum(id) | type `aggregate`
        rule r: {type: not_null, column: id} => column | belongs under `params`
    "#,
    );
}

#[test]
fn table_settings() {
    each_gives_one(
        true,
        r#"
        table schema: a/b => a/b | try `a_b`
        table catalog: .. => .. | folder
        table location: ../out => ../out | below the lake
        table location: ${ => ${ | `${NAME}`
        table container: raw && table write_mode: overwrite => overwrite | only `append`
        table container: serving && table purpose: conformed => conformed | `container: transformation`
        table write_mode: merge => merge | needs a key
        table write_mode: overwrite && table max_removed: half => half | a count such as `10`
        table write_mode: merge && column id: {data_type: int, key: true} && table snapshot_time: day => snapshot_time | `delete_missing: true`
        table write_mode: merge && column id: {data_type: int, key: true} && column day: {data_type: date, sensitive: true} && table delete_missing: true && table snapshot_time: day => day | sensitive column
        table write_mode: merge && column id: {data_type: int, key: true} && table enable_control_columns: false && source path: in && source order: path => path | choose `arrival`
        table write_mode: scd2 && column id: {data_type: int, key: true} => scd2 | needs a `delta_column`
        table delete_missing: true => delete_missing | `merge` and `scd2`
        table write_mode: merge && column id: {data_type: int, key: true} && table delete_when: id + 1 => id + 1 | true or false
        table write_mode: overwrite && table overwrite_scope: partitions => partitions | no partitions
        table write_mode: overwrite && table table_properties: {delta.appendOnly: True} => True | forbids
        table table_properties: {delta.enableChangeDatafeed: true} => delta.enableChangeDatafeed | `delta.enableChangeDataFeed`
        table table_properties: {delta.enableRowTracking: true} => true | row tracking
        table table_properties: {delta.checkpointInterval: 0} => 0 | at least 1
        table table_properties: {delta.targetFileSize: big} => big | 128mb
        table table_properties: {delta.constraints.c: id > 0} => delta.constraints.c | `check`
    "#,
    );
}

#[test]
fn sources() {
    each_gives_one(
        true,
        r#"
        source path: ftp://host/a => ftp://host/a | not a supported kind of storage
        source path: a && source table: s.u => table | both `path` and `table`
        source table: orders => orders | catalog.schema.name
        source query: SELECT 1 FROM S.t => SELECT 1 FROM S.t | its own source
        source exclude: [a, "[b"] => "[b" | not a glob
        source encoding: klingon => klingon | windows-1252
        source timezone: Europe/Madird => Europe/Madird | `Europe/Madrid`
        source decimal: "," && source thousands: "," => "," | decimal mark
        source comment: # => comment | starts a comment in YAML
        source quote: ab => ab | one ASCII symbol
    "#,
    );
}

#[test]
fn columns() {
    each_gives_one(
        true,
        r#"
        column Order No.: {data_type: int} => Order No. | `target_column: order_no`
        column a: {data_type: int, target_column: _a} => _a | reserved
        column a: {data_type: int, target_column: ID} => ID | clashes with `id`
        column a: {data_type: int, aliases: [Name]} => Name | source column `name`
        column a: {data_type: strng} && rule r: {type: expression, expr: a > 0} => strng | string
        column a: {data_type: "struct<`b c`:int>"} => "struct<`b c`:int>" | field name
        column a: {data_type: timestamp, partition: true} => true | `day`
        column a: {data_type: date, partition: hour} => hour | no hours
        column a: {data_type: string, partition: month} => month | for dates
        column a: {data_type: double, partition: bucket(4)} => bucket(4) | double
        column a: {data_type: int, partition: bucket(0)} => bucket(0) | from 1
        column a: {data_type: array<int>, z_order: true} => true | array<int>
        column a: {data_type: array<int>, key: true} => key | part of a key
        column a: {data_type: int, key: true, nullable: true} => true | never NULL
        column a: {data_type: int, format: yyyy} => yyyy | date or timestamp
        column a: {data_type: date, format: yyyy-mm-dd} => yyyy-mm-dd | `MM`
        column a: {data_type: int, delta_column: true, sensitive: true} => a | run records hold
        column a: {data_type: string, sensitive: true, partition: true} => a | folder names
        column a: {data_type: string, sensitive: true} && column b: {data_type: string, transform_expr: upper(a), partition: true} => b | `sensitive: false`
        column a: {data_type: int, delta_column: true} && column b: {data_type: int, delta_column: true} => delta_column | second
        column a: {data_type: int, renamed_from: id} => id | two steps
        column a: {data_type: int, transform_expr: b} && column b: {data_type: int, transform_expr: a} => b | `a` → `b` → `a`
        column a: {data_type: int, transform_expr: day} => day | cannot become int
    "#,
    );
}

#[test]
fn rules_and_constraints() {
    each_gives_one(
        true,
        r#"
        rule r: {type: expression, expr: "id > 0 AND nmae <> ''"} => nmae | did you mean `name`
        column A B: {data_type: int, target_column: c} && rule r: {type: not_null, params: {column: A B}} => A B | here it is `c`
        rule r: {type: expression} => r | needs `expr`
        rule r: {type: range, expr: id > 0} => expr | takes `params`
        rule r: {type: range, params: {column: id}} => params | `min` or `max`
        rule r: {type: range, params: {column: id, mni: 1}} => mni | did you mean `min`
        rule r: {type: range, params: {column: id, min: 2, max: 1}} => 2 | swap
        rule r: {type: range, params: {column: name, min: 2}} => 2 | is a string
        rule r: {type: range, params: {column: day, min: 2023-02-29}} => 2023-02-29 | a date such as
        rule r: {type: in_list, params: {column: id, values: [1, "2) OR (true"]}} => "2) OR (true" | a number
        rule r: {type: length, params: {column: name, max: 1.5}} => 1.5 | whole number
        rule r: {type: regex, params: {column: name, pattern: "("}} => "(" | d:
        rule r: {type: format, params: {column: name, is: e-mail}} => e-mail | did you mean `email`
        rule r: {type: custom, params: {rule: digit}} => digit | did you mean `digits`
        rule r: {type: custom, params: {rule: digits, column: name}} => params | needs the param `n`
        rule r: {type: custom, params: {rule: digits, column: "id) OR (1", n: 1}} => "id) OR (1" | unknown column
        rule r: {type: custom, params: {rule: digits, column: name, n: 1, m: 2}} => m | no placeholder
        rule r: {type: expression, expr: id > 0, severity: SKIP, max_failures: 101%} => 101% | up to
        rule malformed: {type: expression, expr: id > 0} => malformed | built-in
        rule r: {type: expression, expr: id > 0} && constraint R: {type: structure} => R | another rule
        constraint c: {type: structure, severity: SKIP} => SKIP | `ERROR` or `WARN`
        constraint c: {type: unique, columns: [id, ID]} => ID | twice
        constraint c: {type: unique, columns: [id], tables: [t]} => tables | integrity dictionary
        constraint c: {type: primary_key, columns: [ident]} && table write_mode: merge => ident | unknown column
        constraint c: {type: primary_key, columns: [name]} && column id: {data_type: int, key: true} => c | differs
        constraint c: {type: primary_key, columns: [id]} && constraint d: {type: primary_key, columns: [id]} => d | already
        constraint c: {type: primary_key, columns: [id], where: id > 0} && table write_mode: merge => c | no `where`
        constraint c: {type: foreign_key, columns: [id], reference: {table: u, columns: [a, b]}} => columns | 1 and 2
    "#,
    );
}

#[test]
fn warnings() {
    each_gives_one(
        false,
        r#"
        rule r: {type: expression, expr: gone > 0, active: false} => gone | unknown column
        rule r: {type: expression, expr: id > 0, max_failures: 5} => max_failures | severity ERROR
        rule r: {type: in_list, params: {column: name, values: [a, null]}} => null | NULL passes
        column a: {data_type: string, transform_expr: 'concat(nmae, name2, other)'} => nmae | did you mean `name`
        table allow_empty: true => allow_empty | no effect
        table max_removed: 5 => max_removed | no effect
        source path: in && source order: path => order | no effect
        source format: parquet && source delimiter: ; => delimiter | no effect
    "#,
    );
}

#[test]
fn schema_and_semantic_errors_are_reported_together_in_line_order() {
    let parts = "table write_mod: x\ncolumn _a: {data_type: int}\ncolumn b: {data_type: int, kye: true}
        rule r: {type: expression, expr: b > one + two, severity: LOUD}";
    let (_, diagnostics) = run(&dictionary("t", parts));
    assert_eq!(
        Vec::from_iter(diagnostics.iter().map(marked)),
        ["write_mod", "_a", "kye", "one", "two", "LOUD"]
    );
}

#[test]
fn a_shared_constraint_is_blamed_in_its_own_file_for_the_table_that_it_does_not_fit() {
    let (_, diagnostics) = run(&dictionary("people", ""));
    assert!(
        diagnostics[0].to_string().starts_with("shared:4:41: unknown column `email` in the table `people`"),
        "{diagnostics:?}"
    );
}

fn together(tables: &[(&str, &str)]) -> (Vec<String>, Vec<Diagnostic>) {
    let tables: Vec<_> = tables.iter().map(|(name, parts)| checked(name, parts)).collect();
    let folder = |address: Address| address.location.unwrap_or(address.table.name).into();
    let located: Vec<_> =
        tables.iter().map(|checked| LocatedTable { checked, folder: folder(checked.address()) }).collect();
    let mut diagnostics = Vec::new();
    let order = dependency_order(&located, &mut diagnostics);
    (order.into_iter().map(|index| tables[index].plan.table.name.clone()).collect(), diagnostics)
}

fn foreign_key(table: &str, column: &str) -> String {
    format!(
        "constraint c: {{type: foreign_key, columns: [id], reference: {{table: {table}, columns: [{column}]}}}}"
    )
}

#[test]
fn tables_run_after_those_that_they_read_and_else_by_name() {
    let to_e = foreign_key("e", "id");
    let to_self = foreign_key("d", "id");
    let tables = [
        ("e", ""),
        ("d", &to_self),
        ("c", &to_e),
        ("b", "source table: s.c"),
        ("a", "source query: FROM s.B"),
    ];
    assert_eq!(together(&tables), (["d", "e", "c", "b", "a"].map(String::from).to_vec(), Vec::new()));
}

#[test]
fn errors_between_tables() {
    for (tables, words) in [
        ([("a", ""), ("A", "")], "declared at d:2 too"),
        ([("a", ""), ("a_quarantine", "")], "the quarantine table of `main.s.a`"),
        ([("a", ""), ("b", "table location: A")], "folder of `main.s.b`"),
        ([("a", "table location: b/a"), ("b", "")], "folder of `main.s.a`"),
        ([("a", "table location: b_quarantine"), ("b", "")], "folder of `main.s.a`"),
        (
            [("a", &foreign_key("b", "id")), ("b", "source table: s.a")],
            "`main.s.a` → `main.s.b` → `main.s.a`",
        ),
        ([("a", &foreign_key("b", "nme")), ("b", "")], "did you mean `name`"),
        ([("a", &foreign_key("b", "day")), ("b", "")], "of type date"),
        ([("a", &foreign_key("B", "id")), ("b", "")], "write `main.s.b`"),
        ([("a", &foreign_key("order", "id")), ("orders", "")], "did you mean `orders`"),
        ([("a", "source table: s.b\ncolumn days: {data_type: int}"), ("b", "")], "no column `days`"),
        ([("a", "source table: s.b"), ("b", "table write_mode: overwrite")], "repeat its rows"),
    ] {
        let (_, diagnostics) = together(&tables);
        assert!(
            matches!(&diagnostics[..], [only] if only.to_string().contains(words)),
            "{tables:?}: {diagnostics:#?}"
        );
    }
}

#[test]
fn errors_in_tests() {
    each_gives_one(
        true,
        r#"
        test a: {given: [], expect: {}} => expect | expects nothing
        test a: {given: [], expect: {counts: {}}} => expect | expects nothing
        test a: {given: [], expect: {rows: [{}]}} => rows | no column to compare
        test a: {given: []} => a | lacks the key `expect`
        test a: {given: [1], expect: {rows: []}} => 1 | must be a mapping
        test a: {given: [], expect: {row: []}} => row | did you mean `rows`
        test a: {given: [], expect: {counts: {insertd: 1}}} => insertd | did you mean `inserted`
        test a: {given: [], as_of: 2024, expect: {rows: []}} => 2024 | expected a time
        test a: {given: [{nmae: x}], expect: {rows: []}} => nmae | did you mean `name`
        test a: {given: [], loaded: [{nmae: x}], expect: {rows: []}} => nmae | did you mean `name`
        test a: {given: [], expect: {rows: [{_is_current: x}]}} => _is_current | unknown column
        column No: {data_type: int, target_column: n} && test a: {given: [{n: 1}], expect: {rows: []}} => n | in the source it is `No`
        column No: {data_type: int, target_column: n} && test a: {given: [], expect: {rows: [{No: 1}]}} => No | in the table it is `n`
        column n: {data_type: int, transform_expr: id + 1} && test a: {given: [{n: 1}], expect: {rows: []}} => n | is computed
        rule positive: {type: expression, expr: id > 0} && test a: {given: [], expect: {violations: {postive: 1}}} => postive | did you mean `positive`
        test a: {given: [], expect: {violations: {"type:di": 1}}} => "type:di" | did you mean `type:id`
        test a: {given: [], expect: {violations: {"type:id": many}}} => many | expected a count
        test a: {given: [{}], expect: {violations: {"type:id": [2]}}} => "type:id" | from 1 to 1
        rule r: {type: row_count, params: {min: 1}} && test a: {given: [{}], expect: {violations: {r: [1]}}} => r | all the rows together
        constraint f: {type: foreign_key, columns: [id], reference: {table: p, columns: [k]}} && test a: {given: [], expect: {violations: {f: 1}}} => f | under `references`
        constraint f: {type: foreign_key, columns: [id], reference: {table: p, columns: [k]}} && test a: {given: [], references: {p: [{id: 1}]}, expect: {rows: []}} => id | expected `k`
        test a: {given: [], references: {p: []}, expect: {rows: []}} => p | not another table
        "#,
    );
}
