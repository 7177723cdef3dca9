//! Signals, full disks, changing files, damaged records, and lakes that earlier versions wrote.

mod backups;
mod changing;
mod format;
mod format_full;
mod records;
#[cfg(unix)]
mod routes;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod space;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A merge table `t` that quarantines the value `bad`, with one file loaded.
fn loaded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed());
    sandbox.write("in/t/1.csv", "k,v\n1,a\n2,bad\n");
    sandbox.json(&["apply", "d"], 0);
    sandbox
}

fn keyed() -> Value {
    json!({
        "table": {"write_mode": "merge"},
        "columns": {"k": {"data_type": "int", "key": true}, "v": {"data_type": "string"}},
        "quality_rules": {"r": {"type": "expression", "expr": "v <> 'bad'", "severity": "QUARANTINE"}},
    })
}

/// CSV that does not compress.
fn noise(rows: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..rows).map(|k| format!("{},{:064x}\n", k + 10, random.u128(..)));
    std::iter::once("k,v\n".to_owned()).chain(rows).collect()
}

#[test]
fn a_quarantine_that_is_not_made_yet_has_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed());
    sandbox.write("in/t/1.csv", "k,v\n1,a\n");
    let sql = "SELECT _row, _violations FROM s.t_quarantine WHERE _status = 'open'";
    sandbox.run(&["query", sql]).exits(2).says("no table");
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.json(&["query", sql], 0)["rows"], json!([]));
    assert_eq!(
        sandbox.json(&["query", "SELECT count(*) AS n FROM T_Quarantine"], 0)["rows"],
        json!([{"n": 0}])
    );

    sandbox.define(
        "counts",
        &json!({
            "table": {"write_mode": "overwrite"},
            "source": {"path": null, "query": "SELECT count(*) AS n FROM s.t_quarantine"},
            "columns": {"n": {"data_type": "bigint"}},
        }),
    );
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.select("counts", "n"), ["0"]);
    sandbox.write("in/t/2.csv", "k,v\n2,bad\n");
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.select("counts", "n"), ["1"]);
}
