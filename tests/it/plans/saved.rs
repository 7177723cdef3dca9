//! `plan --out` and `apply --plan`.

use std::fs::{self, File};
use std::sync::Arc;

use ingestia::{ErrorKind, LoadOptions, Options, Project, SavedPlan, Status};
use serde_json::{Value, json};

use super::{define_reader, each, loaded, project, refers_to, rule};
use crate::support::{Output, Sandbox};

fn save(sandbox: &Sandbox, flags: &[&str]) {
    sandbox.json(&[&["plan", "d", "--out", "plan.json"], flags].concat(), 0);
}

fn apply(sandbox: &Sandbox, flags: &[&str]) -> Output {
    sandbox.run(&[&["apply", "d", "--plan", "plan.json"], flags].concat())
}

/// `t` is loaded and has a file pending. `a` runs before it, and is new.
fn planned() -> Sandbox {
    let sandbox = project("1,a\n");
    sandbox.write("d/shared.yaml", "integrity_dictionary: {constraints: {}}");
    sandbox.define("t", &json!({"table": {"integrity": "shared.yaml"}}));
    sandbox.json(&["apply", "d"], 0);
    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    sandbox.define("a", &json!({"columns": {"k": {"data_type": "int"}}}));
    sandbox.write("in/a/1.csv", "k\n1\n");
    save(&sandbox, &[]);
    sandbox
}

fn edit_behind_the_time_stamp(sandbox: &Sandbox) {
    let modified = fs::metadata(sandbox.path("in/t/2.csv")).unwrap().modified().unwrap();
    sandbox.write("in/t/2.csv", "k,v\n2,c\n");
    File::options().write(true).open(sandbox.path("in/t/2.csv")).unwrap().set_modified(modified).unwrap();
}

#[test]
fn whatever_moved_is_named_and_no_table_is_written() {
    type Move = fn(&Sandbox);
    let moves: [(Move, &str); 10] = [
        (|sandbox| sandbox.define("t", &rule("k > 0")), "the dictionary of main.s.t"),
        (
            |sandbox| {
                sandbox.write("d/shared.yaml", "integrity_dictionary: {constraints: {c: {type: structure}}}")
            },
            "integrity dictionary",
        ),
        (|sandbox| _ = sandbox.json(&["apply", "d/t.yaml"], 0), "from version 0 to 1"),
        (|sandbox| fs::remove_dir_all(sandbox.path("lake")).unwrap(), "no longer exists"),
        (|sandbox| sandbox.write("in/t/3.csv", "k,v\n3,c\n"), "new files to load: `in/t/3.csv`"),
        (|sandbox| fs::remove_dir_all(sandbox.path("in/t")).unwrap(), "no longer pending: `in/t/2.csv`"),
        (edit_behind_the_time_stamp, "content changed: `in/t/2.csv`"),
        (|sandbox| sandbox.write("in/t/1.csv", "k,v\n1,other\n"), "in/t/1.csv"),
        (|sandbox| define_reader(sandbox, "u", "t"), "does not have `main.s.u`"),
        (|sandbox| fs::remove_file(sandbox.path("d/a.yaml")).unwrap(), "do not hold `main.s.a`"),
    ];
    for (make, named) in moves {
        let sandbox = planned();
        make(&sandbox);
        let lake = sandbox.lake();
        apply(&sandbox, &[]).exits(2).says("stale_plan").says(named).says("plan --out");
        assert!(sandbox.lake() == lake, "{named}");
    }
}

#[test]
fn a_plan_applies_once_also_in_a_fresh_checkout() {
    let (sandbox, fresh) = (planned(), Sandbox::new());
    fresh.copy(&sandbox.path(""), "");
    apply(&fresh, &["--dry-run"]).exits(0);
    apply(&fresh, &[]).exits(0);
    assert_eq!(fresh.select("t", "k"), ["1", "2"]);
    apply(&fresh, &[]).exits(2).says("has been created since");
    // Apply from the other checkout, to the lake that the plan was made for.
    apply(&fresh, &["--lake", sandbox.path("lake").to_str().unwrap()]).exits(0);
    assert_eq!(sandbox.select("t", "k"), ["1", "2"]);
}

#[test]
fn the_flags_must_be_those_of_the_plan() {
    let sandbox = project("1,a\n");
    sandbox.write("other.csv", "k,v\n1,a\n");
    save(&sandbox, &[]);
    apply(&sandbox, &["--lake", "another"]).exits(2).says("another lake");
    apply(&sandbox, &["--source", "other.csv"]).exits(2).says("without --source");
    apply(&sandbox, &["--rebuild"]).exits(2).says("without --rebuild");
    save(&sandbox, &["--source", "other.csv"]);
    apply(&sandbox, &[]).exits(2).says("with --source");
    apply(&sandbox, &["--source", "in/t"]).exits(2).says("another --source");
    assert!(sandbox.lake().is_empty());
    apply(&sandbox, &["--source", "./other.csv"]).exits(0);
    sandbox.run(&["plan", "d", "--source", "-", "--out", "piped.json"]).exits(2).says("stream");
    assert!(!sandbox.path("piped.json").exists());
}

#[test]
fn a_migration_still_needs_consent_and_then_nothing_commits_without_it() {
    let sandbox = planned();
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "bigint"}}}));
    save(&sandbox, &[]);
    apply(&sandbox, &[]).exits(2).says("--migrate");
    assert_eq!(sandbox.version("a"), None);
    apply(&sandbox, &["--migrate"]).exits(0);
}

#[test]
fn a_planned_rebuild_verifies_all_its_files() {
    let sandbox = loaded("1,a\n");
    save(&sandbox, &["--rebuild"]);
    apply(&sandbox, &[]).exits(2).says("with --rebuild");
    sandbox.write("in/t/1.csv", "k,v\n1,b\n");
    apply(&sandbox, &["--rebuild"]).exits(2).says("in/t/1.csv");
    save(&sandbox, &["--rebuild"]);
    apply(&sandbox, &["--rebuild"]).exits(0);
    assert_eq!(sandbox.select("t", "v"), ["b"]);
}

#[test]
fn tables_that_the_same_apply_feeds_are_not_stale() {
    let sandbox = project("1,a\n");
    define_reader(&sandbox, "u", "t");
    let overwrite = |source: Value| json!({"table": {"write_mode": "overwrite"}, "source": source, "columns": {"k": {"data_type": "int"}}});
    sandbox.define("q", &overwrite(json!({"path": null, "query": "SELECT k FROM S.U"})));
    sandbox.define("o", &overwrite(json!({})));
    sandbox.define("o", &refers_to("t"));
    sandbox.write("in/o/1.csv", "k\n1\n");
    for round in 2..4 {
        sandbox.write(format!("in/t/{round}.csv"), format!("k,v\n{round},b\n"));
        save(&sandbox, &[]);
        let json = apply(&sandbox, &["--format", "json"]).exits(0).json();
        assert_eq!(each(&json["tables"], "status"), json!(vec!["applied"; 4]));
    }
    assert_eq!(sandbox.select("q", "k"), ["1", "2", "3"]);
}

#[test]
fn a_table_that_is_only_read_may_not_move() {
    let sandbox = loaded("1,a\n");
    define_reader(&sandbox, "u", "t");
    sandbox.json(&["plan", "d/u.yaml", "--out", "plan.json"], 0);
    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    sandbox.json(&["apply", "d/t.yaml"], 0);
    sandbox
        .run(&["apply", "d/u.yaml", "--plan", "plan.json"])
        .exits(2)
        .says("main.s.t, which main.s.u reads");
}

/// The lake or the source changes after the plan was verified, between two tables of the same apply.
#[tokio::test(flavor = "multi_thread")]
async fn each_run_checks_again_what_it_really_opened() {
    type Move = fn(&Sandbox);
    let feed_twice: Move = |sandbox| {
        sandbox.write("in/a/2.csv", "k\n2\n");
        sandbox.json(&["apply", "d/a.yaml"], 0);
    };
    let race: Move = |sandbox| _ = sandbox.json(&["apply", "d/t.yaml"], 0);
    for (make, stale) in [(edit_behind_the_time_stamp as Move, 1), (race, 1), (feed_twice, 2)] {
        let sandbox = planned();
        define_reader(&sandbox, "u", "a");
        save(&sandbox, &[]);
        let mut load = LoadOptions::default();
        load.lake = Some(sandbox.path("lake").display().to_string());
        let project = Project::load(&[sandbox.path("d")], &load).unwrap();
        let (saved, mut options) = (SavedPlan::read(&sandbox.path("plan.json")).unwrap(), Options::default());
        saved.verify(&project, &options).await.unwrap();
        options.reviewed = Some(Arc::new(saved));
        options.jobs = Some(std::num::NonZeroUsize::MIN);
        let outcomes = ingestia::apply(&project, &options, |outcome| {
            if outcome.table == "main.s.a" {
                make(&sandbox);
            }
        });
        for (at, outcome) in outcomes.await.iter().enumerate() {
            let expected =
                if at == stale { (Status::Failed, Some(ErrorKind::Usage)) } else { (Status::Applied, None) };
            assert_eq!((outcome.status, outcome.error), expected, "{outcome:?}");
        }
    }
}

#[test]
fn a_plan_file_may_be_reformatted_but_not_edited() {
    let sandbox = planned();
    let text = fs::read_to_string(sandbox.path("plan.json")).unwrap();
    let shown = sandbox.json(&["plan", "d"], 0).to_string();
    for (content, named) in [
        (&text[..text.len() / 2], "damaged"),
        ("", "damaged"),
        ("[1]", "no saved plan"),
        (&shown, "no saved plan"),
        (&"[".repeat(100_000), "damaged"),
        (&text.replace("2.csv", "3.csv"), "checksum"),
        (&text.replace("\"format_version\": 1", "\"format_version\": 2"), "newer"),
    ] {
        sandbox.write("plan.json", content);
        apply(&sandbox, &[]).exits(2).says(named).says("plan.json");
    }
    sandbox.run(&["apply", "d", "--plan", "absent.json"]).exits(2).says("absent.json");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    sandbox.write("plan.json", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    apply(&sandbox, &[]).exits(0);
}

#[test]
fn out_replaces_nothing_that_a_run_reads_and_needs_a_lake() {
    let sandbox = loaded("1,a\n");
    sandbox.write("d/shared.json", r#"{"integrity_dictionary": {}}"#);
    let lake = sandbox.lake();
    for (path, why) in [
        ("d/t.yaml", "a dictionary"),
        ("d/shared.json", "a dictionary"),
        ("in/t/1.csv", "main.s.t would read it as a source"),
        ("lake/main/s/t/_delta_log/00000000000000000001.json", "inside a table"),
        ("in", "not a plain file"),
        ("missing/plan.json", "its folder does not exist"),
    ] {
        sandbox.run(&["plan", "d", "--out", path]).exits(2).says("cannot write the plan").says(why);
    }
    assert!(sandbox.lake() == lake);
    sandbox.run(&["plan", "d"]).exits(0).says("is up to date");
    sandbox.run(&["plan", "d", "--out", "plan.json", "--offline"]).exits(2);
}
