//! Tests of finding dictionaries and locating tables. `INGESTIA_LAKE` is tested through the binary.

use std::fs;
use std::path::PathBuf;

use ingestia_common::error::{ErrorKind, Result};
use ingestia_core::plan::TableRef;

use super::lake::Lake;
use super::table::Table;
use super::{LoadOptions, Project};

struct Folder {
    root: PathBuf,
    _kept: tempfile::TempDir,
}

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let kept = tempfile::tempdir().unwrap();
        let root = kept.path().canonicalize().unwrap().join("check[out]");
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        Self { root, _kept: kept }
    }

    fn load(&self, paths: &[&str], options: &LoadOptions) -> Result<Project> {
        Project::load(&Vec::from_iter(paths.iter().map(|path| self.root.join(path))), options)
    }

    fn below(&self, path: Result<ingestia_storage::location::Location>) -> String {
        let path = path.map(|location| PathBuf::from(location.to_string()));
        path.unwrap().strip_prefix(&self.root).unwrap().to_string_lossy().replace('\\', "/")
    }
}

fn dictionary(name: &str, settings: &str, path: &str) -> String {
    let table = format!(r#""table": {{{settings} "schema": "s", "write_mode": "append"}}"#);
    let rest = format!(r#""source": {{"path": "{path}"}}, "columns": {{"a": {{"data_type": "int"}}}}"#);
    format!(r#"{{"data_dictionary": {{"{name}": {{{table}, {rest}}}}}}}"#)
}

fn plain(name: &str) -> String {
    dictionary(name, "", "in")
}

fn profile(name: &str) -> LoadOptions {
    LoadOptions { profile: Some(name.to_owned()), lake: None }
}

fn named(name: &str) -> TableRef {
    TableRef::from_parts(&["s", name]).unwrap()
}

const PROJECT: &str = "
profiles:
  whole: {lake: one}
  split: {lake: two, containers: {raw: landing}}
  unset: {lake: '${INGESTIA_NEVER_SET}/lake'}
  cloud: {lake: 's3://key:hunter2@bucket'}
";

#[test]
fn only_data_dictionaries_in_a_folder_are_tables_and_each_counts_once() {
    let folder = Folder::new(&[
        ("ingestia.yaml", ""),
        ("z/deep/a.YML", &plain("a")),
        ("b.json", &plain("b")),
        ("shared.yaml", "integrity_dictionary: {}"),
        ("data.json", r#"[{"a": 1}"#),
        ("compose.yaml", "services: {}"),
        (".git/c.yaml", &plain("c")),
        ("lake/main/s/t/_delta_log/0.json", "{"),
        ("lake/main/s/t/d.yaml", &plain("d")),
    ]);
    let project = folder.load(&["", "z/../b.json"], &LoadOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(project.tables().iter().map(Table::name)), ["main.s.a", "main.s.b"]);
    assert!(matches!(project.warnings(), [only] if only.to_string().contains("compose.yaml: passed over")));
}

#[test]
fn every_bad_file_is_reported_in_one_error_and_a_shared_one_once() {
    let sharing = |name| dictionary(name, r#""integrity": "shared.yaml","#, "in");
    let folder = Folder::new(&[
        ("d/a.yaml", &sharing("a")),
        ("d/b.yaml", &sharing("b")),
        ("d/c.json", &plain("c").replace("data_dictionary", "data_dictionery")),
        ("d/e.yaml", &dictionary("e", r#""integrity": "gone.yaml","#, "in")),
        ("d/shared.yaml", "integrity_dictionary: {constraints: {c: {type: unique}}}"),
        ("empty/notes.txt", ""),
    ]);
    let error = folder.load(&["d", "empty", "d/a.yml"], &LoadOptions::default()).unwrap_err();
    let codes: Vec<_> = error.diagnostics().iter().map(|diagnostic| diagnostic.code.as_str()).collect();
    assert_eq!(codes, ["missing_key", "unknown_key", "not_found", "not_found", "not_found"], "{error}");
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().ends_with("a.yaml`?"), "{error}");
}

#[test]
fn a_query_runs_after_the_tables_that_it_reads() {
    let query = |sql: &str| dictionary("a", "", sql).replace("path", "query");
    let folder = Folder::new(&[
        ("b.yaml", &plain("b")),
        ("good.yaml", &query("WITH c AS (SELECT * FROM S.b) SELECT a FROM c, generate_series(1, 2)")),
        ("bare.yaml", &query("SELECT a FROM b")),
        ("explain.yaml", &query("EXPLAIN SELECT 1")),
        ("broken.yaml", &query("SELECT a FROM s.b WHERE")),
    ]);
    let load = |name| folder.load(&[name, "b.yaml"], &LoadOptions::default());
    assert_eq!(
        Vec::from_iter(load("good.yaml").unwrap().tables().iter().map(Table::name)),
        ["main.s.b", "main.s.a"]
    );
    for (name, words) in
        [("bare.yaml", "without its schema"), ("explain.yaml", "a SELECT"), ("broken.yaml", "bad SQL")]
    {
        let message = load(name).unwrap_err().to_string();
        assert!(message.contains(&format!("{name}:1:")) && message.contains(words), "{message}");
    }
}

#[test]
fn the_first_lake_that_is_given_replaces_every_later_root() {
    let raw = dictionary("r", r#""container": "raw", "location": "x/y","#, "in");
    let folder = Folder::new(&[("ingestia.yaml", PROJECT), ("d/r.yaml", &raw), ("d/t.yaml", &plain("t"))]);
    let locations = |options: &LoadOptions| {
        let project = folder.load(&["d"], options).unwrap();
        Vec::from_iter(project.tables().iter().map(|table| folder.below(table.location())))
    };
    assert_eq!(locations(&profile("whole")), ["one/x/y", "one/main/s/t"]);
    assert_eq!(locations(&profile("split")), ["landing/x/y", "two/main/s/t"]);
    let url = url::Url::from_file_path(folder.root.join("my lake")).unwrap().to_string();
    assert_eq!(
        locations(&LoadOptions { lake: Some(url), ..profile("split") }),
        ["my lake/x/y", "my lake/main/s/t"]
    );
    assert!(folder.load(&["d"], &profile("splt")).unwrap_err().to_string().contains("did you mean `split`"));
}

#[test]
fn a_path_that_cannot_be_resolved_fails_only_when_it_is_used() {
    let unset = dictionary("t", "", "${INGESTIA_NEVER_SET}/*.csv");
    let folder = Folder::new(&[("ingestia.yaml", PROJECT), ("t.yaml", &unset)]);
    let table = |name| folder.load(&["t.yaml"], &profile(name)).unwrap().tables()[0].clone();
    assert_eq!(table("whole").source_location().unwrap_err().diagnostics()[0].line, Some(1));
    assert!(table("unset").location().unwrap_err().to_string().contains("INGESTIA_NEVER_SET is not set"));
    let cloud = table("cloud").location().unwrap_err().to_string();
    assert!(cloud.contains("no credentials") && !cloud.contains("hunter2"), "{cloud}");
}

#[test]
fn sources_are_relative_to_the_dictionary_and_identities_to_the_project() {
    let text = dictionary("t", "", r"..\\in/./*.csv");
    let folder = Folder::new(&[("p/ingestia.yaml", "{}"), ("p/d/t.yaml", &text), ("alone/t.yaml", &text)]);
    for (path, source, base) in [("p/d/t.yaml", "p/in/*.csv", "p"), ("alone/t.yaml", "in/*.csv", "alone")] {
        let table = folder.load(&[path], &LoadOptions::default()).unwrap().tables()[0].clone();
        assert_eq!(folder.below(table.source_location().map(Option::unwrap)), source);
        assert_eq!(table.base(), folder.root.join(base));
    }
}

#[test]
fn a_table_is_found_where_its_own_dictionary_puts_it() {
    let invalid = dictionary("r", r#""container": "raw", "location": "x/y/z", "oops": 1,"#, "in");
    let folder = Folder::new(&[
        ("ingestia.yaml", PROJECT),
        ("raw/r.yaml", &invalid),
        ("other/ingestia.yaml", ""),
        ("other/r.yaml", &plain("r")),
        ("d/t.yaml", &plain("t")),
        ("landing/x/y/z/_delta_log/0.json", ""),
        ("landing/x/y/z_quarantine/_delta_log/0.json", ""),
        ("landing/main/s/theirs/_delta_log/0.json", ""),
    ]);
    let table = folder.load(&["d"], &profile("split")).unwrap().tables()[0].clone();
    let found = ["r", "r_quarantine", "theirs", "none"].map(|name| folder.below(table.locate(&named(name))));
    assert_eq!(
        found,
        ["landing/x/y/z", "landing/x/y/z_quarantine", "landing/main/s/theirs", "two/main/s/none"]
    );
    let stored = Lake::open(&folder.root.join("d"), &profile("split")).unwrap().tables().unwrap();
    assert_eq!(Vec::from_iter(stored.iter().map(|(table, _)| &table.name)), ["r", "r_quarantine", "theirs"]);
}
