//! Tests of the checker, and the functions that build dictionaries for them.

mod faults;
mod plans;

use super::*;

const INTEGRITY: &str = r#"
integrity_dictionary:
  constraints:
    elsewhere: {type: unique, columns: [email], tables: [s.people]}
  rule_templates:
    digits: {expr: "length({column}) = {n} AND {column} RLIKE '^[0-9]{1,}$'"}
    differs: {expr: "{a} <> -{b}"}
    starts: {expr: "{column} LIKE '{prefix}%' -- don't fill {this}"}
    among: {expr: "{column} IN ({values})"}
"#;

struct TestContext;

impl CheckContext for TestContext {
    fn integrity(&mut self, _: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>> {
        let mut diagnostics = Vec::new();
        let integrity = Integrity::read(Document::parse("shared", INTEGRITY.as_bytes())?, &mut diagnostics);
        assert_eq!(diagnostics, []);
        Ok(integrity.map(Arc::new))
    }

    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>> {
        Ok(query
            .split(' ')
            .filter_map(|word| TableRef::from_parts(&Vec::from_iter(word.split('.'))))
            .collect())
    }
}

/// Builds a dictionary for the table `s.<name>`. Each line of `parts` names a section and an entry to add to it.
fn dictionary(name: &str, parts: &str) -> String {
    let section = |key: &str, defaults: &[&str]| {
        let given: Vec<_> =
            parts.lines().filter_map(|line| line.trim().strip_prefix(key)?.strip_prefix(' ')).collect();
        let is_given =
            |entry: &str| given.iter().any(|given| given.split(':').next() == entry.split(':').next());
        let entries = defaults.iter().filter(|entry| !is_given(entry)).chain(&given);
        String::from_iter(entries.map(|entry| format!("      {entry}\n")))
    };
    let columns = ["id: {data_type: int}", "name: {data_type: string}", "day: {data_type: date}"];
    format!(
        "data_dictionary:\n  {name}:\n    table:\n{}    source:\n{}    columns:\n{}    quality_rules:\n{}    constraints:\n{}    tests:\n{}",
        section("table", &["schema: s", "write_mode: append", "integrity: shared"]),
        section("source", &[]),
        section("column", &columns),
        section("rule", &[]),
        section("constraint", &[]),
        section("test", &[]),
    )
}

pub(crate) fn run(text: &str) -> (Option<CheckedDictionary>, Vec<Diagnostic>) {
    let mut diagnostics = Vec::new();
    let document = Document::parse("d", text.as_bytes()).map_err(|diagnostic| diagnostics.push(*diagnostic));
    (document.ok().and_then(|document| check(document, &mut TestContext, &mut diagnostics)), diagnostics)
}

fn checked(name: &str, parts: &str) -> CheckedDictionary {
    let (checked, diagnostics) = run(&dictionary(name, parts));
    checked.unwrap_or_else(|| panic!("{parts}: {diagnostics:#?}"))
}

/// The text that a diagnostic points at.
fn marked(diagnostic: &Diagnostic) -> String {
    let rest =
        diagnostic.snippet.iter().flat_map(|line| line.chars()).skip(diagnostic.column.unwrap() as usize - 1);
    rest.take(diagnostic.length.unwrap_or(0) as usize).collect()
}

#[test]
fn a_damaged_dictionary_never_panics_and_every_diagnostic_has_a_position() {
    let whole: Vec<char> = dictionary("t", plans::RICH).chars().collect();
    let signs: Vec<char> = "{}[]:,'\"`\\\n\t -#&*!|>%$é0".chars().collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..400 {
        let mut text = whole.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len() - 8);
            match random.u8(..3) {
                0 => drop(text.drain(at..at + random.usize(1..8))),
                1 => text.insert(at, signs[random.usize(..signs.len())]),
                _ => text[at] = random.alphanumeric(),
            }
        }
        let text = String::from_iter(text);
        let (checked, diagnostics) = run(&text);
        assert_eq!(checked.is_none(), diagnostics.iter().any(Diagnostic::is_error), "{text}");
        assert!(
            diagnostics.iter().all(|found| found.line.is_some() && found.help.is_some()),
            "{diagnostics:#?}"
        );
        assert!(checked.is_none_or(|checked| !checked.plan.steps().is_empty()));
    }
}
