//! The example in `dictionaries/`. Its counts were worked out from the data with another tool.

use serde_json::{Value, json};

use crate::support::{Sandbox, repository};

fn tables(json: &Value) -> impl Iterator<Item = &Value> {
    json["tables"].as_array().unwrap().iter()
}

fn example() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["dictionaries", "fixtures/nycflights13"] {
        sandbox.copy(&repository(folder), folder);
    }
    sandbox.write("ingestia.yaml", std::fs::read(repository("ingestia.yaml")).unwrap());
    sandbox
}

#[test]
fn the_example_loads_every_layer_and_then_has_nothing_to_do() {
    let sandbox = example();
    assert_eq!(sandbox.json(&["plan", "dictionaries"], 0)["diagnostics"], json!([]));
    let first = sandbox.json(&["apply", "dictionaries"], 0);
    assert_eq!(first["diagnostics"], json!([]));
    assert!(tables(&first).all(|table| table["status"] == "applied"), "{first}");
    assert_loaded(&sandbox);

    let lake = sandbox.lake();
    let second = sandbox.json(&["apply", "dictionaries"], 0);
    assert!(tables(&second).all(|table| table["status"] == "unchanged"), "{second}");
    assert!(sandbox.lake() == lake);
}

#[test]
fn a_flights_file_that_was_rejected_above_the_raw_layer_loads_once_it_is_corrected() {
    let (sandbox, file) = (example(), "fixtures/nycflights13/flights/2013-02-08.csv");
    let sound = std::fs::read_to_string(sandbox.path(file)).unwrap();
    sandbox.write(file, sound.replacen(",EWR,", ",BOS,", 1));
    sandbox.run(&["apply", "dictionaries"]).exits(1).says("from_new_york");
    assert_eq!(sandbox.select("main.raw.flight_files", "count(*)"), ["3375"]);

    sandbox.write(file, sound);
    sandbox.json(&["apply", "dictionaries"], 0);
    assert_loaded(&sandbox);
}

fn assert_loaded(sandbox: &Sandbox) {
    for (table, columns, expected) in [
        ("main.raw.flight_files", "count(*)", "3375"),
        ("main.operations.flights", "count(*), count(DISTINCT _partition_flight_date)", "3293 | 4"),
        ("main.operations.flights_quarantine", "count(*), min(_violations[1])", "82 | known_destination"),
        ("main.operations.departure_board", "count(*), min(revision)", "145 | 2"),
        ("main.operations.plane_routes", "count(*), count(*) FILTER (WHERE _is_current)", "2416 | 1293"),
        ("main.reports.daily_departures", "count(*), sum(cancelled)", "12 | 877"),
    ] {
        assert_eq!(sandbox.select(table, columns), [expected], "{table}");
    }
}
