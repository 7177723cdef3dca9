//! `vacuum` keeps a live file, whatever form of path the log uses for it.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Creates another tool's table, whose log adds one file. Its folder contains `files` and `litter.parquet`.
fn foreign_table(sandbox: &Sandbox, mut add: Value, files: &[&str]) {
    sandbox.define("t", &json!({"columns": {"id": {"data_type": "bigint"}}}));
    let field = json!({"name": "id", "type": "long", "nullable": true, "metadata": {}});
    let metadata = json!({
        "id": "theirs", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [],
        "schemaString": json!({"type": "struct", "fields": [field]}).to_string(), "configuration": {},
    });
    let features = ["deletionVectors"];
    let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
    (add["partitionValues"], add["dataChange"]) = (json!({}), json!(true));
    (add["size"], add["modificationTime"]) = (json!(1), json!(1));
    let actions = [json!({"protocol": protocol}), json!({"metaData": metadata}), json!({"add": add})];
    let entry = String::from_iter(actions.map(|action| format!("{action}\n")));
    sandbox.write(format!("lake/main/s/t/_delta_log/{:020}.json", 0), entry);
    for file in files.iter().chain(&["litter.parquet"]) {
        sandbox.write(format!("lake/main/s/t/{file}"), "x");
    }
    symlink(sandbox.path("lake"), sandbox.path("link")).unwrap();
}

fn vacuum(sandbox: &Sandbox) -> Value {
    sandbox.json(&["vacuum", "d", "--retain", "0s", "--force"], 0)["tables"][0]["files_removed"].take()
}

#[test]
fn a_data_file_stays() {
    for route in [
        "file:ROOT/lake/main/s/t/p=1/a%20b.parquet",
        "file://ROOT/link/main/s/t/p=1/a%20b.parquet",
        "file://localhostROOT/lake/main/s/t/p=1/a%20b.parquet",
        "ROOT/lake/main/s/t/p=1/a%20b.parquet",
        "file:/another/mount/t/p=1/a%20b.parquet",
        "dbfs:/mnt/lake/main/s/t/p=1/a%20b.parquet",
        "./p=1/a%20b.parquet",
        "../t/p=1/../p=1//a%20b.parquet",
        "p%3D1%2Fa%2520b.parquet",
    ] {
        let sandbox = Sandbox::new();
        let path = route.replace("ROOT/", &sandbox.path("").display().to_string());
        foreign_table(&sandbox, json!({"path": path}), &["p=1/a b.parquet"]);
        assert_eq!(vacuum(&sandbox), json!(["litter.parquet"]), "{route}");
    }
}

#[test]
fn the_target_of_a_link_stays() {
    let sandbox = Sandbox::new();
    foreign_table(&sandbox, json!({"path": "alias.parquet"}), &["real.parquet"]);
    symlink("real.parquet", sandbox.table_path("t").join("alias.parquet")).unwrap();
    assert_eq!(vacuum(&sandbox), json!(["litter.parquet"]));
    assert!(fs::read(sandbox.table_path("t").join("alias.parquet")).is_ok());
}

#[test]
fn a_deletion_vector_with_an_absolute_path_stays() {
    let sandbox = Sandbox::new();
    let url = format!("file:{}", sandbox.path("link/main/s/t/deletion_vector_1.bin").display());
    let vector =
        json!({"storageType": "p", "pathOrInlineDv": url, "offset": 1, "sizeInBytes": 34, "cardinality": 1});
    let files = ["a.parquet", "deletion_vector_1.bin"];
    foreign_table(&sandbox, json!({"path": "a.parquet", "deletionVector": vector}), &files);
    assert_eq!(vacuum(&sandbox), json!(["litter.parquet"]));
}

#[test]
fn a_namesake_of_a_plainly_named_file_goes() {
    let sandbox = Sandbox::new();
    foreign_table(&sandbox, json!({"path": "p=1/a.parquet"}), &["p=1/a.parquet", "p=2/a.parquet"]);
    assert_eq!(vacuum(&sandbox), json!(["litter.parquet", "p=2/a.parquet"]));
}
