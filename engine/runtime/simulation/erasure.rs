//! Fails an erasure at each storage call in turn, and then retries it. The result must equal that of an erasure without
//! faults.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use ingestia_project::project::Project;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use super::fault_injector::{CallKind, FaultInjector, InjectedFault};
use super::site::{Command, TestProject, read};
use crate::ops::erase::EraseOptions;
use crate::options::Options;

/// A marker in every value that belongs to the erased person.
const CANARY: &str = "quill";

/// Builds four tables: people, orders that refer to them, a downstream table of the people, and totals of that table.
fn project(rng: &mut fastrand::Rng) -> (TestProject, Project) {
    let site = TestProject::new();
    let text = json!({"data_type": "string"});
    let number = json!({"data_type": "int"});
    let key = json!({"data_type": "int", "key": true});
    let version = json!({"data_type": "int", "delta_column": true});
    let has_vectors = rng.clone().bool().to_string();
    let settings = |mode: &str| {
        let feed = json!({"delta.enableChangeDataFeed": "true", "delta.enableDeletionVectors": has_vectors});
        json!({"schema": "s", "write_mode": mode, "on_invalid_row": "QUARANTINE", "table_properties": feed})
    };
    let people = *rng.choice(&["merge", "scd2"]).unwrap();
    let reader = *rng.choice(&["merge", "scd2", "overwrite"]).unwrap();
    let known = json!({"type": "foreign_key", "columns": ["buyer"], "reference": {"table": "people", "columns": ["id"]}});
    let tables = site.declare(json!({
        "people": {
            "table": settings(people),
            "source": {"path": "in/people"},
            "columns": {"id": key, "name": {"data_type": "string", "partition": rng.bool()}, "at": version},
            "quality_rules": {"r": {"type": "expression", "expr": "at > 1", "severity": "WARN"}},
        },
        "orders": {
            "table": settings("append"),
            "source": {"path": "in/orders"},
            "columns": {"buyer": number, "note": text},
            "constraints": {"known": known},
        },
        "names": {
            "table": settings(reader),
            "source": {"query": format!("SELECT id + 100 AS k, upper(name) AS name, at FROM s.people {}",
                if people == "scd2" { "WHERE _is_current" } else { "" })},
            "columns": {"k": key, "name": text, "at": if reader == "overwrite" { &number } else { &version }},
        },
        "totals": {
            "table": settings("overwrite"),
            "source": {"query": "SELECT count(*) AS people, max(name) AS last FROM s.names"},
            "columns": {"people": number, "last": text},
        },
    }));
    for (file, people) in
        ["1,quill a,1\n2,other,1\n", "1,quill b,2\n1,quill b,soon\n3,another,x\n"].iter().enumerate()
    {
        for (table, text) in [
            ("people", format!("id,name,at\n{people}")),
            ("orders", "buyer,note\n1,quill\n2,x\n".to_owned() + &"2,y\n".repeat(file)),
        ] {
            std::fs::create_dir_all(site.path(&format!("in/{table}"))).unwrap();
            std::fs::write(site.path(&format!("in/{table}/{file}.csv")), text).unwrap();
        }
        for table in &tables {
            let result = site.run(table, &Command::Apply, &Arc::default());
            assert!(result.is_done(), "{result:?}");
        }
    }
    let project = site.project();
    (site, project)
}

/// Runs the erasure. Returns `Ok` if it reports that it is complete.
fn erase(site: &TestProject, project: &Project, injector: &Arc<FaultInjector>) -> Result<(), String> {
    let matches = vec![("name".to_owned(), "quill b".to_owned())];
    let request =
        EraseOptions { table: "people".to_owned(), matches, skips_sources: true, ..EraseOptions::default() };
    let as_of = Some(chrono::DateTime::UNIX_EPOCH);
    let options = Options {
        storage: Some(site.storage(injector)),
        threads: Some(NonZeroUsize::MIN),
        as_of,
        ..Options::default()
    };
    let receipts = site
        .enter(crate::ops::erase::erase(project, &request, &options))
        .map_err(|error| error.to_string())?;
    receipts
        .iter()
        .find(|receipt| receipt.error.is_some())
        .map_or(Ok(()), |failed| Err(format!("{failed:?}")))
}

fn objects_with_canary(site: &TestProject) -> Vec<String> {
    let holding = site.objects().into_iter().filter(|(path, bytes)| {
        let mut text = format!("{path} {}", String::from_utf8_lossy(bytes));
        if let Ok(file) = ParquetRecordBatchReaderBuilder::try_new(bytes.clone()) {
            let batches: Vec<_> = file.build().unwrap().map(Result::unwrap).collect();
            text += &arrow::util::pretty::pretty_format_batches(&batches).unwrap().to_string();
        }
        text.to_lowercase().contains(CANARY)
    });
    holding.map(|(path, _)| path.to_string()).collect()
}

/// Returns the rows of each table and its quarantine, without the control columns.
fn rows(site: &TestProject, project: &Project) -> Vec<Vec<BTreeMap<String, String>>> {
    let both = async |store: ingestia_table::delta::TableStore| {
        [read(&store).await, read(&store.quarantine().unwrap()).await]
    };
    let contents = project.tables().iter().flat_map(|table| site.visit(table, both));
    let mut all: Vec<_> = contents.map(|content| content.rows).collect();
    all.iter_mut().flatten().for_each(|row| row.retain(|name, _| !name.starts_with('_') || name == "_row"));
    all.iter_mut().for_each(|rows| rows.sort());
    all
}

#[test]
fn an_erasure_completes_after_a_failure_at_any_call() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    for seed in (number("SEED", 0)..).take(number("SEEDS", 1) as usize) {
        let (start, project) = project(&mut fastrand::Rng::with_seed(seed));
        let undisturbed_lake = start.fork();
        let injector = Arc::<FaultInjector>::default();
        assert!(!objects_with_canary(&start).is_empty());
        erase(&undisturbed_lake, &project, &injector).unwrap();
        assert_eq!(objects_with_canary(&undisturbed_lake), [""; 0]);
        let expected = rows(&undisturbed_lake, &project);
        let calls = injector.calls.lock().clone();
        // Most calls read the log. `EVERY_READ=1` fails each of them too, which takes some minutes.
        let every_read = number("EVERY_READ", 25) as usize;
        let faults = calls.iter().enumerate().flat_map(|(at, (kind, _))| match kind {
            CallKind::Write | CallKind::Delete => {
                vec![(at, InjectedFault::Crash { after: true }), (at, InjectedFault::Error { after: false })]
            }
            _ => {
                Vec::from_iter((at % every_read == 0).then_some((at, InjectedFault::Error { after: false })))
            }
        });
        let faults = Mutex::new(faults);
        let stages = Mutex::new(HashSet::new());
        let next = || faults.lock().next();
        let survive = || {
            while let Some(fault) = next() {
                let site = start.fork();
                let injector = Arc::new(FaultInjector { fault: Some(fault), ..FaultInjector::default() });
                let result = erase(&site, &project, &injector);
                let case = format!("seed {seed}, {fault:?} at {:?}: {result:?}", injector.faulted_call());
                // If nothing changed after the fault, the lake is in an intermediate state of the undisturbed run.
                // Each such state is retried only once.
                let changes = injector.changes.lock().clone();
                if result.is_err() {
                    if changes.last() <= Some(&fault.0) && !stages.lock().insert(changes.len()) {
                        continue;
                    }
                    erase(&site, &project, &Arc::default())
                        .unwrap_or_else(|error| panic!("{case}, then {error}"));
                }
                assert_eq!(objects_with_canary(&site), [""; 0], "{case}");
                assert_eq!(rows(&site, &project), expected, "{case}");
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(survive)));
        eprintln!("seed {seed}: {} calls, {} stages", calls.len(), stages.lock().len());
    }
}
