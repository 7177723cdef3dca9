use serde_json::json;

use super::TestTable;

fn versioned(write_mode: &str) -> TestTable {
    TestTable::new(json!({
        "table": {"schema": "s", "write_mode": write_mode},
        "columns": {
            "k": {"data_type": "int", "key": true},
            "v": {"data_type": "int", "delta_column": true},
            "x": {"data_type": "string"},
        },
    }))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_greatest_version_wins_and_every_row_is_accounted_for() {
    let table = versioned("merge");
    table.load(&["k,v,x\n1,5,a\n2,5,b\n3,5,c\n"]).await.unwrap();
    let rows = table.load(&["k,v,x\n1,6,new\n2,4,old\n3,5,c\n4,1,d\n"]).await.unwrap().rows;
    assert_eq!((rows.updated, rows.superseded, rows.unchanged, rows.inserted), (1, 1, 1, 1));
    assert_eq!(table.rows().await, ["1,6,new", "2,5,b", "3,5,c", "4,1,d"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_equal_versions_the_later_file_wins() {
    let table = versioned("merge");
    table.load(&["k,v,x\n1,5,first\n", "k,v,x\n1,5,second\n"]).await.unwrap();
    assert_eq!(table.rows().await, ["1,5,second"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn scd2_keeps_a_late_version_as_history() {
    let table = versioned("scd2");
    table.load(&["k,v,x\n1,5,now\n"]).await.unwrap();
    table.load(&["k,v,x\n1,3,then\n"]).await.unwrap();
    assert_eq!(table.rows().await, ["1,3,then", "1,5,now"]);
}
