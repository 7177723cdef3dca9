//! Tests of drafting and patching dictionaries from table shapes.

use super::*;
use crate::plan::TableRef;

fn shape(columns: &[(&str, &str)]) -> Shape {
    let column = |(name, kind): &(&str, &str)| ShapeColumn {
        name: (*name).to_owned(),
        data_type: kind.trim_end_matches('!').parse().unwrap(),
        nullable: !kind.ends_with('!'),
        comment: String::new(),
        note: None,
    };
    Shape {
        columns: columns.iter().map(column).collect(),
        key: vec![columns[0].0.to_owned()],
        ..Shape::default()
    }
}

fn draft(name: &str, shape: &Shape) -> Dictionary {
    let heading = Heading {
        table: TableRef::from_parts(&["s", name]).unwrap(),
        settings: Vec::new(),
        source: Vec::new(),
    };
    Dictionary::draft("f", &heading, &Facts::of(shape)).unwrap()
}

fn patched(text: &str, before: &Shape, now: &Shape) -> Dictionary {
    let mut dictionary = Dictionary::read("f", text.as_bytes()).unwrap().unwrap();
    dictionary.patch_columns(Some(&Facts::of(before)), &Facts::of(now), |_| true).unwrap();
    dictionary
}

#[test]
fn a_patch_takes_the_databases_changes_and_keeps_peoples() {
    let before =
        shape(&[("k", "int"), ("both", "int"), ("theirs", "int"), ("mine", "int"), ("dropped", "int")]);
    let now = shape(&[
        ("k", "int"),
        ("both", "bigint"),
        ("theirs", "bigint!"),
        ("mine", "int"),
        ("dropped", "int"),
        ("New One", "date!"),
    ]);
    let text = (draft("t", &before).text())
        .replace("both: {data_type: int}", "both: {data_type: string}")
        .replace("mine: {data_type: int}", "mine:  # Why.\n        data_type: double")
        .replace("      dropped: {data_type: int}\n", "");
    let dictionary = patched(&text, &before, &now);
    let expected = text.replace("theirs: {data_type: int}", "theirs: {data_type: bigint, nullable: false}");
    assert_eq!(dictionary.text(), expected + "      New One: {target_column: new_one, data_type: date}\n");
    assert_eq!((dictionary.changes.len(), dictionary.kept.len()), (3, 1));
    assert!(patched(dictionary.text(), &now, &now).changes.is_empty());
}

#[test]
fn a_column_that_goes_is_marked_once_and_unmarked_when_it_is_back() {
    let whole = shape(&[("k", "int"), ("a", "int")]);
    let less = shape(&[("k", "int")]);
    let first = draft("t", &whole);
    let marked = patched(first.text(), &whole, &less);
    assert!(
        marked.text().contains("# Gone from")
            && marked.text().contains("a: {data_type: int, optional: true}")
    );
    assert!(patched(marked.text(), &less, &less).changes.is_empty());
    assert_eq!(patched(marked.text(), &less, &whole).text(), first.text());
}

#[test]
fn a_cycle_is_broken_at_the_key_that_may_be_null() {
    let linked = |to: &str, kind| {
        let key = ForeignKey {
            name: String::new(),
            columns: vec!["up".into()],
            schema: "s".into(),
            table: to.into(),
            referenced: vec!["k".into()],
        };
        Shape { foreign_keys: vec![key], ..shape(&[("k", "int"), ("up", kind)]) }
    };
    let shapes = [
        ("a", linked("b", "int")),
        ("b", linked("a", "int!")),
        ("c", linked("c", "int")),
        ("d", linked("a", "string")),
    ];
    let dictionaries = shapes.each_ref().map(|(name, shape)| draft(name, shape));
    let tables: Vec<_> = (shapes.iter().zip(&dictionaries))
        .map(|((name, shape), dictionary)| LinkedTable { name: ("s", name), dictionary, shape: Some(shape) })
        .collect();
    let off: Vec<_> = constraints(&tables)
        .iter()
        .map(|facts| facts.constraints["known_up"].contains_key("active"))
        .collect();
    assert_eq!(off, [true, false, false, true]);
}

#[test]
fn a_personal_column_is_marked_once_and_what_people_make_of_that_stands() {
    let before = shape(&[("k", "int"), ("email", "string"), ("phone", "string"), ("email_count", "int")]);
    let first = draft("t", &before);
    assert!(first.text().contains("# Sensitive, as its name suggests an email address"), "{}", first.text());
    assert_eq!(first.text().matches("sensitive: true").count(), 2);
    let text =
        first.text().replacen(", sensitive: true", "", 1).replace("sensitive: true", "sensitive: false");
    let now = shape(&[
        ("k", "int"),
        ("email", "string"),
        ("phone", "bigint"),
        ("email_count", "int"),
        ("SSN", "int"),
    ]);
    for known in [Some(Facts::of(&before)), None] {
        let mut dictionary = Dictionary::read("f", text.as_bytes()).unwrap().unwrap();
        dictionary.patch_columns(known.as_ref(), &Facts::of(&now), |_| true).unwrap();
        assert_eq!(dictionary.text().matches("sensitive: true").count(), 1);
        assert!(dictionary.text().ends_with("SSN: {data_type: int, sensitive: true}\n"));
        assert!(!dictionary.kept.concat().contains("sensitive"), "{:?}", dictionary.kept);
    }
}

#[test]
fn the_columns_that_come_as_a_sensitive_one_goes_are_marked() {
    let before = shape(&[("k", "int"), ("ssn", "string")]);
    let renamed = shape(&[("k", "int"), ("a", "string"), ("b", "int")]);
    let first = draft("t", &before);
    let second = patched(first.text(), &before, &renamed);
    assert_eq!(second.text().matches("sensitive: true").count(), 3);
    let change_note = "the column `a` is new, and is marked sensitive, as it may be the sensitive column `ssn` under a new name";
    assert_eq!(second.changes[0], change_note);

    let later = shape(&[("k", "int"), ("a", "string"), ("b", "int"), ("c", "string")]);
    assert_eq!(patched(second.text(), &renamed, &later).changes, ["the column `c` is new"]);
    let public = first.text().replace("sensitive: true", "sensitive: false");
    assert!(!patched(&public, &before, &renamed).text().contains("sensitive: true"));

    let both = shape(&[("k", "int"), ("ssn", "string"), ("a", "string")]);
    let without = patched(draft("t", &both).text(), &both, &before);
    assert!(patched(without.text(), &before, &renamed).kept[0].contains("`a` is left unmarked"));
}

#[test]
fn a_mark_never_meets_a_role_that_would_show_the_values() {
    let plain = shape(&[("k", "int"), ("dob", "date"), ("email", "string"), ("token", "bigint")]);
    let partitions =
        [("dob", "year"), ("email", "bucket(4)")].map(|(name, grain)| (name.into(), grain.into()));
    let laid_out = Shape { partitions: partitions.into(), version: Some("token".into()), ..plain.clone() };
    let first = draft("t", &laid_out);
    let later = patched(draft("t", &plain).text(), &plain, &laid_out);
    for text in [first.text(), later.text()] {
        assert!(
            text.contains("dob: {data_type: date, sensitive: true}") && text.contains("bucket(4)"),
            "{text}"
        );
        let (_, diagnostics) =
            crate::check::tests::run(&text.replace("schema: s\n", "schema: s\n      write_mode: merge\n"));
        assert!(!diagnostics.iter().any(crate::diagnostic::Diagnostic::is_error), "{text}{diagnostics:#?}");
    }
    assert!(first.text().contains("# Not marked: a `delta_column` cannot be sensitive"));
    assert_eq!(later.kept.len(), 2);
    assert!(patched(first.text(), &laid_out, &laid_out).changes.is_empty());
}

#[test]
fn a_column_that_the_dictionary_ignores_is_not_declared() {
    let before = shape(&[("k", "int")]);
    let text = "data_dictionary:\n  t:\n    table: {schema: s, write_mode: overwrite}\n    \
                source: {ignore_columns: [CARD_*]}\n    columns:\n      k: {data_type: int, key: true}\n";
    let after = patched(text, &before, &shape(&[("k", "int"), ("card_no", "int"), ("size", "int")]));
    assert!(after.text().contains("size:") && !after.text().contains("card_no"));
}
