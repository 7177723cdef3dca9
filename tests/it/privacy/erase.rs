//! `erase` on one table, and on the tables that refer to it.

use serde_json::json;

use super::{apply, columns, erase, files_containing, foreign_key, mode, rule};
use crate::support::Sandbox;

const NAME: &str = "Quillfeather";

fn people(write_mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let own = match write_mode {
        "merge" | "scd2" => {
            ["id: int key", "name: string partition", "mail: string sensitive", "at: int delta_column"]
        }
        _ => ["id: int", "name: string partition", "mail: string sensitive", "at: int"],
    };
    let properties = json!({"delta.enableChangeDataFeed": "true", "delta.checkpointInterval": "2"});
    let settings =
        json!({"write_mode": write_mode, "on_invalid_row": "QUARANTINE", "table_properties": properties});
    sandbox.define(
        "t",
        &json!({"table": settings, "columns": columns(&own), "quality_rules": rule("at > 5", "WARN")}),
    );
    for (file, rows) in [
        "1,Quillfeather,old@quill.example,1\n2,Other,o@x.example,1\n",
        "1,Quillfeather,now@quill.example,2\n1,Quillfeather,now@quill.example,soon\n1,Quillfeather\n3,Third,t@x.example,never\n",
        "2,Other,o@x.example,3\n",
    ]
    .iter()
    .enumerate()
    {
        sandbox.write(format!("in/t/{file}.csv"), format!("id,name,mail,at\n{rows}"));
        apply(&sandbox);
    }
    sandbox
}

#[test]
fn no_trace_is_left_in_any_write_mode_and_no_load_brings_one_back() {
    for write_mode in ["append", "overwrite", "merge", "scd2"] {
        let sandbox = people(write_mode);
        sandbox.run(&["quarantine", "discard", "d", "--rule", "type:at", "--file", "in/t/1.csv"]).exits(0);
        let others = |rows: Vec<String>| Vec::from_iter(rows.into_iter().filter(|row| !row.contains(NAME)));
        let (before, kept) = (sandbox.lake(), others(sandbox.select("t", "name, at")));
        let preview = sandbox.json(&["erase", "d", "--table", "t", "--match", "id=1"], 2);
        assert!(sandbox.lake() == before);
        let mut receipt = sandbox.json(&["erase", "d", "--table", "s.t", "--match", "id=1", "--yes"], 0);
        assert_eq!(receipt["tables"][0]["source_files"], json!(["in/t/0.csv", "in/t/1.csv"]));
        assert_eq!(receipt["tables"][0]["quarantined_rows"], 2);
        receipt["tables"][0]["dry_run"] = true.into();
        assert_eq!(preview["tables"], receipt["tables"]);
        assert_eq!(files_containing(&sandbox, "quill"), [""; 0], "{write_mode}");
        assert_eq!(sandbox.select("t", "name, at"), kept);
        assert_eq!(sandbox.select("t_quarantine", "_source_line"), ["5"]);

        sandbox.write("in/t/4.csv", "id,name,mail,at\n001,Quillfeather,,9\n1,Quillfeather,,,\n4,New,,9\n");
        let loaded = &sandbox.json(&["apply", "d"], 0)["tables"][0];
        assert!(
            loaded["rows"]["skipped"].as_u64() >= Some(2) && !loaded.to_string().contains(NAME),
            "{loaded}"
        );
        sandbox.run(&["revert", "d", "--run", loaded["run_id"].as_str().unwrap()]).exits(0);
        assert_eq!(sandbox.select("t", "name, at"), kept);
        sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
        assert_eq!(files_containing(&sandbox, "quill"), [""; 0], "{write_mode}");
    }
}

#[test]
fn a_match_on_the_present_row_takes_the_keys_whole_history() {
    let sandbox = people("scd2");
    let output =
        erase(&sandbox, "t", "mail=now@quill.example").says("later loads skip these values of id").text();
    assert!(!output.contains("quill"), "{output}");
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);

    // The key has another address by now, and may be another person's.
    let sandbox = people("scd2");
    erase(&sandbox, "t", "mail=old@quill.example");
    assert_eq!(files_containing(&sandbox, "old@quill"), [""; 0]);
    assert_eq!(sandbox.select("t", "id, at"), ["1 | 2", "2 | 1", "2 | 3"]);
}

#[test]
fn a_value_that_matches_nothing_is_remembered_and_costs_no_version() {
    let sandbox = people("merge");
    let log = |sandbox: &Sandbox| sandbox.path("lake/main/s/t/_delta_log/00000000000000000000.json").exists();
    erase(&sandbox, "t", "id=7").says("Nothing matched");
    assert!(log(&sandbox));
    sandbox.write("in/t/4.csv", "id,name,mail,at\n7,Seventh,,9\n");
    assert_eq!(sandbox.json(&["apply", "d", "--strict"], 0)["tables"][0]["rows"]["skipped"], 1);

    sandbox.remove("lake");
    erase(&sandbox, "t", "id=1").says("Nothing matched").says("in/t/0.csv");
    apply(&sandbox);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn rows_that_are_in_old_files_or_a_rejected_run_alone_go_too() {
    let sandbox = people("overwrite");
    sandbox.define("t", &json!({"quality_rules": rule("at > 2", "ERROR")}));
    sandbox.run(&["apply", "d"]).exits(1);
    ["in/t/0.csv", "in/t/1.csv"].iter().for_each(|file| sandbox.remove(file));
    apply(&sandbox);
    let receipt = &sandbox.json(&["erase", "d", "--table", "t", "--match", "id=1", "--yes"], 0)["tables"][0];
    assert_eq!((&receipt["erased_rows"], &receipt["source_files"]), (&json!(0), &json!([])));
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn several_columns_must_all_match_and_a_repeated_one_either_way() {
    let sandbox = people("append");
    sandbox
        .run(&["erase", "d", "--table", "t", "--yes", "--match", "at=1", "id=1", "--match", "at=3", "id=3"])
        .exits(0);
    assert_eq!(sandbox.select("t", "id, at"), ["1 | 2", "2 | 1", "2 | 3"]);
}

#[test]
fn a_bad_request_changes_nothing_and_quotes_no_value() {
    let sandbox = people("append");
    let before = sandbox.lake();
    for (table, matched, said) in [
        ("t", NAME, "COLUMN=VALUE"),
        ("t", "Quillfeather=1", "one of `id`"),
        ("t", "id=Quillfeather", "is no int"),
        ("t", "name=", "is empty"),
        ("tt", "name=Quillfeather", "no dictionary declares"),
    ] {
        let output =
            sandbox.run(&["erase", "d", "--table", table, "--match", matched, "--yes"]).exits(2).says(said);
        assert!(!output.text().contains(NAME));
    }
    sandbox.run(&["erase", "d", "--table", "t", "--yes"]).exits(2);
    sandbox.define("t", &json!({"columns": {"id": {"data_type": "string"}}}));
    sandbox.run(&["erase", "d", "--table", "t", "--match", "id=1", "--yes"]).exits(2).says("needs_apply");
    assert!(sandbox.lake() == before);
}

#[test]
fn an_erasure_is_no_run_to_revert_and_outlives_a_rename_but_not_a_drop() {
    let sandbox = people("append");
    erase(&sandbox, "t", "id=1");
    let runs = sandbox.json(&["history", "d"], 0)["tables"][0]["runs"].as_array().unwrap().clone();
    assert_eq!(runs[3]["operation"], "erase");
    sandbox
        .run(&["revert", "d", "--run", runs[3]["run_id"].as_str().unwrap()])
        .exits(2)
        .says("has erased rows");
    sandbox.run(&["revert", "d", "--run", runs[0]["run_id"].as_str().unwrap()]).exits(0);
    assert_eq!(sandbox.select("t", "id, at"), ["2 | 3"]);

    sandbox.define(
        "t",
        &json!({"columns": {"id": {"target_column": "k", "renamed_from": "id", "data_type": "bigint"}}}),
    );
    sandbox.run(&["apply", "d", "--migrate"]).exits(0);
    sandbox.define("t", &json!({"columns": {"id": {"renamed_from": null}}}));
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    sandbox.define("t", &json!({"columns": {"id": null}}));
    let refusal = &sandbox.json(&["apply", "d", "--rebuild"], 2)["diagnostics"][0];
    assert_eq!(refusal["code"], "erased_column");
    std::fs::remove_file(refusal["file"].as_str().unwrap()).unwrap();
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
}

#[test]
fn a_broken_line_is_known_by_its_text_also_in_a_snapshot() {
    let sandbox = Sandbox::new();
    let settings = json!({"on_invalid_row": "QUARANTINE"});
    sandbox.define("t", &json!({"table": settings, "columns": columns(&["id: int", "mail: string"])}));
    sandbox.write(
        "in/t/1.jsonl",
        "{\"id\": 1, \"mail\": \"a@quill.example\n{\"id\": 2, \"mail\": \"b\n{\"id\": 3, \"mail\": null}\n",
    );
    sandbox.write("in/t/2.csv", "id,mail\n1,shifted,a@quill.example\n4,x\n");
    let settings = json!({"write_mode": "merge", "delete_missing": true});
    sandbox.define("u", &json!({"table": settings, "columns": columns(&["id: int key", "mail: string"])}));
    sandbox.write("in/u/1.csv", "id,mail\n1,a@quill.example\n4,x\n5,y\n");
    apply(&sandbox);
    ["t", "u"].iter().for_each(|table| _ = erase(&sandbox, table, "mail=a@quill.example"));
    assert_eq!(sandbox.select("t_quarantine", "_source_line"), ["2"]);
    sandbox.write("in/u/2.csv", "id,mail\n1,shifted,a@quill.example\n4,z\n");
    apply(&sandbox);
    assert_eq!(sandbox.select("u", "id, mail"), ["4 | z"]);
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn rows_that_refer_to_the_erased_ones_go_at_any_depth() {
    let sandbox = Sandbox::new();
    let own = columns(&["id: int key", "mail: string", "boss: int"]);
    sandbox.define(
        "people",
        &json!({"table": mode("merge"), "columns": own, "constraints": foreign_key("boss", "people", "id")}),
    );
    let own = columns(&["no: int key", "buyer: int", "note: string"]);
    sandbox.define("orders", &json!({"columns": own, "constraints": foreign_key("buyer", "people", "id")}));
    let own = columns(&["no: int", "gift: string"]);
    sandbox.define("lines", &json!({"columns": own, "constraints": foreign_key("no", "orders", "no")}));
    sandbox.write("in/people/1.csv", "id,mail,boss\n1,a@quill.example,\n2,b@x.example,1\n");
    sandbox.write("in/orders/1.csv", "no,buyer,note\n10,1,quill\n20,2,x\n30,9,ninth\n");
    sandbox.write("in/lines/1.csv", "no,gift\n10,for quill\n20,y\n");
    apply(&sandbox);
    let words = ["erase", "d/people.yaml", "--table", "people", "--match", "mail=a@quill.example", "--yes"];
    let before = sandbox.lake();
    sandbox.run(&words).exits(2).says("1 other row whose `boss` refers").says("--cascade");
    assert!(sandbox.lake() == before);
    sandbox.write("in/people/2.csv", "id,mail,boss\n2,b@x.example,\n");
    apply(&sandbox);
    sandbox.run(&words).exits(0).says("in/lines/1.csv");
    assert_eq!(
        [sandbox.select("people", "id"), sandbox.select("orders", "no"), sandbox.select("lines", "no")],
        [["2"], ["20"], ["20"]]
    );
    // The order refers to a person who was never loaded.
    erase(&sandbox, "people", "id=9");
    assert_eq!(files_containing(&sandbox, "ninth"), [""; 0]);
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn a_closed_key_goes_by_its_last_version() {
    let sandbox = Sandbox::new();
    let settings = json!({"write_mode": "scd2", "delete_missing": true});
    sandbox.define("t", &json!({"table": settings, "columns": columns(&["id: int key", "mail: string", "at: int delta_column"])}));
    for (file, rows) in
        ["1,home,1\n2,home,1\n3,c,1\n", "1,home,1\n2,moved,2\n3,c,1\n", "3,c,3\n"].iter().enumerate()
    {
        sandbox.write(format!("in/t/{file}.csv"), format!("id,mail,at\n{rows}"));
        apply(&sandbox);
    }
    erase(&sandbox, "t", "mail=home");
    assert_eq!(sandbox.select("t", "id, mail"), ["2 | moved", "3 | c", "3 | c"]);
}

#[test]
fn a_quarantined_row_is_found_under_an_old_name_in_another_shape_and_by_its_line() {
    let sandbox = Sandbox::new();
    let mut own = columns(&["id: int", "name: string", "who.mail: string sensitive"]);
    own["who.mail"]["target_column"] = "mail".into();
    sandbox.define("t", &json!({"table": {"on_invalid_row": "QUARANTINE"}, "columns": own}));
    let line =
        |id: &str, name: &str, who: &str| format!("{{\"id\": {id}, \"name\": \"{name}\", \"who\": {who}}}\n");
    let (hers, his) = ("{\"mail\": \"a@quill.example\"}", "{\"mail\": \"b\"}");
    sandbox
        .write("in/t/1.jsonl", line("\"x\"", NAME, hers) + &line("\"y\"", "Bo", his) + &line("1", "Bo", his));
    apply(&sandbox);
    sandbox.run(&["quarantine", "discard", "d"]).exits(0);
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    let shapes = line("2", NAME, &format!("[{hers}]")) + &line("3", NAME, "\"a@quill.example\"");
    sandbox.write("in/t/2.jsonl", shapes + &line("4", "Bo", his) + &line("\"z\"", "Dawnwhistle", his));
    apply(&sandbox);
    erase(&sandbox, "t", "mail=a@quill.example");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("t_quarantine", "_source_line"), ["2", "4"]);

    sandbox.remove("in/t");
    sandbox.define(
        "t",
        &json!({"columns": {"name": null, "called": {"data_type": "string", "renamed_from": "name"}}}),
    );
    sandbox.run(&["apply", "d", "--migrate"]).exits(0);
    erase(&sandbox, "t", "called=Dawnwhistle");
    assert_eq!(files_containing(&sandbox, "dawnwhistle"), [""; 0]);
    erase(&sandbox, "t", "mail=c").says("closed quarantine rows");
}

#[test]
fn another_tools_predicate_leaves_the_log() {
    let sandbox = people("append");
    let information = json!({"timestamp": 1, "operation": "DELETE", "operationParameters": {"predicate": "name = 'Zebedee'"}});
    sandbox.write(
        format!("lake/main/s/t/_delta_log/{:020}.json", 3),
        json!({"commitInfo": information}).to_string(),
    );
    erase(&sandbox, "t", "name=Zebedee");
    assert_eq!(files_containing(&sandbox, "zebedee"), [""; 0]);
}

#[test]
fn a_cascade_takes_the_rows_of_the_same_table_that_refer_to_the_erased_ones() {
    let sandbox = Sandbox::new();
    sandbox.define("people", &json!({"columns": columns(&["id: int key"])}));
    let mut constraints = foreign_key("author", "people", "id");
    constraints["reply"] = foreign_key("parent", "posts", "no")["known"].clone();
    let own = columns(&["no: string key", "author: int", "parent: string"]);
    sandbox.define("posts", &json!({"columns": own, "constraints": constraints}));
    sandbox.write("in/people/1.csv", "id\n1\n2\n");
    sandbox.write("in/posts/1.csv", "no,author,parent\nroot,2,\nquill,1,root\nreply,2,quill\nlast,2,reply\n");
    apply(&sandbox);
    let words = ["erase", "d", "--table", "people", "--match", "id=1", "--yes"];
    sandbox.run(&words).exits(2).says("main.s.posts has 1 other row");
    assert_eq!(sandbox.select("people", "id"), ["1", "2"]);
    sandbox.run(&[&words[..], &["--cascade"]].concat()).exits(0);
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(sandbox.select("posts", "no"), ["root"]);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn the_files_of_a_first_load_that_crashed_are_erased() {
    for write_mode in ["append", "overwrite", "merge"] {
        let sandbox = Sandbox::new();
        let settings = json!({"write_mode": write_mode, "on_invalid_row": "QUARANTINE"});
        sandbox.define(
            "t",
            &json!({"table": settings, "columns": columns(&["id: int key", "name: string", "at: int"])}),
        );
        sandbox.write("in/t/1.csv", "id,name,at\n1,Quillfeather,1\n1,Quillfeather,soon\n2,Other,1\n");
        apply(&sandbox);
        sandbox.remove("lake/main/s/t/_delta_log");
        sandbox.remove("lake/main/s/t_quarantine/_delta_log");
        erase(&sandbox, "t", "id=1");
        assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
        apply(&sandbox);
        assert_eq!(sandbox.select("t", "name"), ["Other"]);
    }
}

#[test]
fn a_colleagues_delete_still_counts_and_their_quarantined_row_needs_consent() {
    let sandbox = Sandbox::new();
    let settings = json!({"write_mode": "merge", "delete_when": "op = 'D'", "on_invalid_row": "QUARANTINE"});
    let own = columns(&["id: int key", "boss: int", "at: int delta_column"]);
    sandbox.define(
        "t",
        &json!({"table": settings, "columns": own, "constraints": foreign_key("boss", "t", "id")}),
    );
    for (file, rows) in ["9,,1,U\n1,9,1,U\n2,9,1,U", "2,1,2,U\n3,1,soon,U", "2,1,3,D"].iter().enumerate() {
        sandbox.write(format!("in/t/{file}.csv"), format!("id,boss,at,op\n{rows}\n"));
        apply(&sandbox);
    }
    sandbox
        .run(&["erase", "d", "--table", "t", "--match", "id=1", "--yes"])
        .exits(2)
        .says("1 quarantined row");
    sandbox.run(&["quarantine", "discard", "d/t.yaml"]).exits(0);
    erase(&sandbox, "t", "id=1");
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    assert_eq!(sandbox.select("t", "id"), ["9"]);
}
