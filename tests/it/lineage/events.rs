//! The content of a run's OpenLineage events.

use serde_json::{Value, json};

use super::{each, event, events_of, lines, real, run_with, shop};
use crate::support::Sandbox;

fn assertions(events: &[Value], table: &str) -> Vec<(String, bool)> {
    let tested = &event(events, "COMPLETE", &format!("{table}.quality"))["inputs"][0];
    let all = tested["inputFacets"]["dataQualityAssertions"]["assertions"].as_array().unwrap();
    all.iter().map(|one| (one["name"].as_str().unwrap().to_owned(), one["success"] == true)).collect()
}

#[test]
fn one_jobs_output_is_the_next_ones_input() {
    let sandbox = shop();
    let events = events_of(&sandbox, &["apply", "d"], 0);
    let [people, orders, totals] = ["people", "orders", "totals"].map(|job| event(&events, "COMPLETE", job));
    assert_eq!(each(&orders["inputs"], "name"), [real(&sandbox, "in/orders")]);
    assert_eq!(
        each(&totals["inputs"], "name"),
        [orders, people].map(|job| job["outputs"][0]["name"].as_str().unwrap())
    );
    let run = &sandbox.json(&["history", "d/orders.yaml"], 0)["tables"][0]["runs"][0]["run_id"];
    assert_eq!([&orders["run"]["runId"], &event(&events, "START", "orders")["run"]["runId"]], [run; 2]);

    let (table, quarantine) = (&orders["outputs"][0], &orders["outputs"][1]);
    let written = &table["outputFacets"]["outputStatistics"];
    assert!(
        written["rowCount"] == 1 && written["fileCount"] == 1 && written["size"].as_u64() > Some(0),
        "{written}"
    );
    assert_eq!(orders["inputs"][0]["inputFacets"]["inputStatistics"]["rowCount"], 2);
    assert_eq!(quarantine["name"], real(&sandbox, "lake/main/s/orders_quarantine"));
    assert_eq!(table["facets"]["version"]["datasetVersion"], "0");
    assert_eq!(table["facets"]["lifecycleStateChange"]["lifecycleStateChange"], "CREATE");
    assert_eq!(each(&table["facets"]["ownership"]["owners"], "name"), ["sales"]);
    assert_eq!(
        each(&totals["outputs"][0]["facets"]["columnLineage"]["dataset"], "field"),
        ["who", "city", "id"]
    );
    assert_eq!(assertions(&events, "orders"), [("some".to_owned(), false), ("known".to_owned(), true)]);
    assert_eq!(&event(&events, "START", "orders.quality")["run"]["facets"]["parent"]["run"]["runId"], run);

    // When one table is applied alone, its upstream comes from dictionaries that the command did not name.
    let alone = events_of(&sandbox, &["apply", "d/totals.yaml"], 0);
    assert_eq!(each(&alone.clone().into(), "eventType"), ["START", "COMPLETE"]);
    assert_eq!(alone[1]["inputs"], totals["inputs"]);
    assert_eq!(alone[1]["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"], 0);
}

#[test]
fn only_real_runs_send_events() {
    let sandbox = shop();
    for args in [&["apply", "d", "--dry-run"][..], &["plan", "d"], &["test", "d"], &["lineage", "d"]] {
        let output = run_with(&sandbox, args, &[("OPENLINEAGE__TRANSPORT__TYPE", "console")]);
        assert_eq!(lines(&output.stderr), [] as [Value; 0], "{args:?}");
    }
}

#[test]
fn a_rejected_run_fails_and_those_that_it_blocks_send_nothing() {
    let sandbox = shop();
    sandbox.write("in/people/1.csv", "id,city\nnumber-one,Oslo\n");
    let events = events_of(&sandbox, &["apply", "d"], 1);
    let failed = event(&events, "FAIL", "people");
    assert_eq!(
        failed["run"]["facets"]["errorMessage"]["message"],
        "the run was rejected: `type:id` failed 1 time"
    );
    assert!(failed["outputs"][0].get("outputFacets").is_none());
    assert!(assertions(&events, "people").contains(&("type:id".to_owned(), false)));
    assert_eq!(events.len(), 4);
}

#[test]
fn a_source_flag_and_each_repair_report_what_they_really_read() {
    let sandbox = shop();
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.write("late.csv", "id,city\n2,Bern\n");
    let events = events_of(&sandbox, &["apply", "d/people.yaml", "--source", "d/../late.csv"], 0);
    assert_eq!(each(&events[0]["inputs"], "name"), [real(&sandbox, "late.csv")]);
    let events = events_of(
        &sandbox,
        &["revert", "d/people.yaml", "--run", events[0]["run"]["runId"].as_str().unwrap()],
        0,
    );
    assert_eq!(event(&events, "COMPLETE", "people.revert")["inputs"], json!([]));

    sandbox.define("orders", &json!({"quality_rules": null}));
    let events = events_of(&sandbox, &["quarantine", "replay", "d/orders.yaml"], 0);
    let replayed = event(&events, "COMPLETE", "orders.replay");
    assert_eq!(each(&replayed["inputs"], "name"), [real(&sandbox, "lake/main/s/orders_quarantine")]);
    assert_eq!(replayed["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"], 1);
}

#[test]
fn the_parent_run_comes_from_either_variable() {
    const ID: &str = "019ca71e-0000-7000-8000-000000000001";
    let sandbox = shop();
    let named = |job| json!({"run": {"runId": ID}, "job": {"namespace": "airflow://prod", "name": job}});
    let context =
        json!({"parent": {"run": {"runId": ID}, "job": named("dag.task")["job"], "root": named("dag")}})
            .to_string();
    let [parent, root] = ["dag.task", "dag"].map(|job| format!("airflow://prod/{job}/{ID}"));
    let run = |variables: &[(&str, &str)]| {
        let console = [("OPENLINEAGE__TRANSPORT__TYPE", "console"), ("OPENLINEAGE_NAMESPACE", "lake")];
        run_with(&sandbox, &["apply", "d/people.yaml"], &[&console, variables].concat()).exits(0)
    };
    for variables in [
        [("OPENLINEAGE_CONTEXT", context.as_str()), ("OPENLINEAGE_PARENT_ID", "ignored")],
        [("OPENLINEAGE_PARENT_ID", &parent), ("OPENLINEAGE_ROOT_PARENT_ID", &root)],
    ] {
        for event in lines(&run(&variables).stderr) {
            let (parent, is_load) =
                (&event["run"]["facets"]["parent"], event["job"]["name"] == "main.s.people");
            assert_eq!(parent["job"]["name"], if is_load { "dag.task" } else { "main.s.people" });
            assert_eq!((&parent["root"], &event["job"]["namespace"]), (&named("dag"), &json!("lake")));
        }
    }
    let output = run(&[("OPENLINEAGE_PARENT_ID", "a/b/not-a-uuid")]).says("OPENLINEAGE_PARENT_ID");
    assert!(lines(&output.stderr)[0]["run"]["facets"].get("parent").is_none());
}

/// A project with a sensitive column whose values appear in a rule, a transform and a downstream query. One row is
/// rejected.
pub fn sensitive_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({
        "columns": {
            "ssn": {"data_type": "string", "sensitive": true},
            "vip": {"data_type": "boolean", "sensitive": false, "transform_expr": "ssn = 'hidden-1'"},
        },
        "quality_rules": {"listed": {"type": "in_list", "params": {"column": "ssn", "values": ["hidden-2", "hidden-3"]}}},
    }));
    sandbox.define("u", &json!({
        "table": {"write_mode": "overwrite"},
        "source": {"path": null, "query": "select ssn <> 'hidden-4' other from s.t where ssn <> 'hidden-5' -- hidden-6"},
        "columns": {"other": {"data_type": "boolean"}},
    }));
    sandbox.write("in/t/1.csv", "ssn\nhidden-2\n");
    sandbox
}

#[test]
fn no_sensitive_value_is_sent_or_shown() {
    let sandbox = sensitive_project();
    let mut events = events_of(&sandbox, &["apply", "d"], 0);
    sandbox.write("in/t/2.csv", "ssn\nhidden-7\n");
    events.extend(events_of(&sandbox, &["apply", "d"], 1));
    for output in [Value::from(events), sandbox.json(&["lineage", "d"], 0)].map(|json| json.to_string()) {
        assert!(
            output.contains("ssn = '***'")
                && output.contains("where ssn <> '***'")
                && !output.contains("hidden-"),
            "{output}"
        );
    }
}

#[test]
fn a_sensitive_column_that_is_not_stored_gives_nothing_away() {
    let sandbox = super::shop();
    sandbox.define("people", &json!({"columns": {"city": {"sensitive": true}}}));
    for (rest, exit) in
        [(", city = 'Oslo' as home from s.people", 0), (" from s.people where cast(city as int) > 0", 1)]
    {
        let query = format!("select 'a' as place, id as revenue{rest}");
        let columns = json!({"city": null, "place": {"data_type": "string"}});
        sandbox.define(
            "totals",
            &json!({"source": {"query": query}, "columns": columns, "table": {"merge_schema": true}}),
        );
        let output =
            super::run_with(&sandbox, &["apply", "d"], &[("OPENLINEAGE__TRANSPORT__TYPE", "console")])
                .exits(exit);
        assert!(output.stderr.contains("'***'") && !output.stderr.contains("Oslo"), "{}", output.stderr);
    }
}
