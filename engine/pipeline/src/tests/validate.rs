use ingestia_common::error::ErrorKind;
use serde_json::json;

use super::TestTable;

fn with_rule(severity: &str) -> TestTable {
    TestTable::new(json!({
        "table": {"schema": "s", "write_mode": "append"},
        "columns": {"k": {"data_type": "int", "key": true}, "n": {"data_type": "int"}},
        "quality_rules": {"positive": {"type": "expression", "expr": "n > 0", "severity": severity}},
        "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "SKIP"}},
    }))
}

const ONE_BAD_ROW: &str = "k,n\n1,1\n2,-1\n";

#[tokio::test(flavor = "multi_thread")]
async fn the_severity_decides_where_a_failing_row_goes() {
    for (severity, expected) in [("WARN", (2, 0, 0)), ("QUARANTINE", (1, 1, 0)), ("SKIP", (1, 0, 1))] {
        let rows = with_rule(severity).load(&[ONE_BAD_ROW]).await.unwrap().rows;
        assert_eq!((rows.inserted, rows.quarantined, rows.skipped), expected, "{severity}");
    }
    assert_eq!(with_rule("ERROR").load(&[ONE_BAD_ROW]).await.unwrap_err().kind(), ErrorKind::Rejected);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stored_row_keeps_its_key_and_else_the_first_valid_one() {
    let table = with_rule("QUARANTINE");
    table.load(&["k,n\n1,1\n"]).await.unwrap();
    let rows = table.load(&["k,n\n1,2\n2,-1\n2,3\n2,4\n"]).await.unwrap().rows;
    assert_eq!((rows.inserted, rows.quarantined, rows.skipped), (1, 1, 2));
    assert_eq!(table.rows().await, ["1,1", "2,3"]);
}
