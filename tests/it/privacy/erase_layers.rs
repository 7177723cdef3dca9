//! `erase` in the downstream tables of the named table.

use serde_json::{Value, json};

use super::{apply, columns, erase, files_containing, foreign_key, mode, query, rule, table};
use crate::support::Sandbox;

const HEADER: &str = "buyer,name,product,amount,at";

fn orders() -> Sandbox {
    let sandbox = Sandbox::new();
    let own = columns(&["buyer: int", "name: string", "product: string", "amount: int", "at: int"]);
    sandbox.define("raw", &json!({"columns": own}));
    sandbox
}

fn reader(sandbox: &Sandbox, name: &str, write_mode: &str, source: Value, own: &[&str]) {
    sandbox.define(name, &json!({"table": mode(write_mode), "source": source, "columns": columns(own)}));
}

fn load(sandbox: &Sandbox) {
    for (file, rows) in
        ["2,Other,pen,5,1\n1,Quillfeather,pen,7,2\n", "1,Quillfeather,ink,1,3\n3,Abel,cup,2,4\n"]
            .iter()
            .enumerate()
    {
        sandbox.write(format!("in/raw/{file}.csv"), format!("{HEADER}\n{rows}"));
        apply(sandbox);
    }
}

fn recomputed(receipt: &Value) -> Vec<&str> {
    let tables = receipt["tables"].as_array().unwrap().iter().filter(|table| table["recomputed"] == true);
    tables.map(|table| &table["table"].as_str().unwrap()["main.s.".len()..]).collect()
}

#[test]
fn readers_end_as_if_the_rows_had_never_come_and_only_those_that_must_are_loaded_again() {
    let sandbox = orders();
    reader(&sandbox, "copy", "append", table("raw"), &["buyer: bigint", "name: string"]);
    reader(&sandbox, "copy_of_copy", "append", table("copy"), &["buyer: bigint", "name: string"]);
    reader(
        &sandbox,
        "buyers",
        "scd2",
        table("raw"),
        &["buyer: int key", "name: string", "at: int delta_column"],
    );
    reader(&sandbox, "names", "append", table("raw"), &["name: string"]);
    reader(&sandbox, "last_sale", "merge", table("raw"), &["product: string key", "name: string"]);
    let totals = query("SELECT product, sum(amount) AS total, max(name) AS best FROM s.raw GROUP BY product");
    reader(&sandbox, "totals", "overwrite", totals, &["product: string", "total: int", "best: string"]);
    reader(&sandbox, "held", "append", table("raw"), &["buyer: int", "amount: int"]);
    sandbox.define("last_sale", &json!({"columns": columns(&["at: int delta_column"])}));
    sandbox.define("held", &json!({"quality_rules": rule("amount < 5", "QUARANTINE")}));
    load(&sandbox);
    let receipt = sandbox.json(&["erase", "d", "--table", "raw", "--match", "buyer=1", "--yes"], 0);
    assert_eq!(recomputed(&receipt), ["last_sale", "names", "totals"]);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("last_sale", "product, name"), ["cup | Abel", "pen | Other"]);
    assert_eq!(sandbox.select("totals", "product, total, best"), ["cup | 2 | Abel", "pen | 5 | Other"]);
    for table in ["copy", "copy_of_copy", "buyers", "names"] {
        assert_eq!(sandbox.select(table, "name"), ["Abel", "Other"]);
    }
    assert!(apply(&sandbox)["tables"].as_array().unwrap().iter().all(|table| table["status"] == "unchanged"));
    sandbox.write("in/raw/2.csv", format!("{HEADER}\n1,Quillfeather,ink,1,5\n4,Dana,ink,1,6\n"));
    apply(&sandbox);
    assert_eq!(sandbox.select("last_sale", "name"), ["Abel", "Dana", "Other"]);
}

#[test]
fn history_that_no_source_has_loses_the_versions_with_the_persons_values() {
    let sandbox = orders();
    let all = "(SELECT max(at) FROM s.raw) AS at FROM s.raw GROUP BY product";
    let sums = query(&format!("SELECT product, sum(amount) AS total, {all}"));
    reader(&sandbox, "sums", "scd2", sums, &["product: string key", "total: int", "at: int delta_column"]);
    let best = query(&format!("SELECT product, max(name) AS best, {all}"));
    reader(&sandbox, "best", "scd2", best, &["product: string key", "best: string", "at: int delta_column"]);
    load(&sandbox);
    erase(&sandbox, "raw", "buyer=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("sums", "product, total, at"), ["cup | 2 | 4", "pen | 5 | 4"]);
    assert_eq!(sandbox.select("best", "product, best, at"), ["cup | Abel | 4", "pen | Other | 4"]);
}

#[test]
fn what_refers_to_the_person_goes_and_what_refers_to_their_product_stays() {
    let sandbox = orders();
    reader(&sandbox, "products", "merge", table("raw"), &["product: string key"]);
    sandbox.define("stock", &json!({"columns": columns(&["product: string"]), "constraints": foreign_key("product", "products", "product")}));
    reader(&sandbox, "buyers", "merge", table("raw"), &["buyer: int key", "name: string"]);
    sandbox.define("buyers", &json!({"columns": {"name": {"transform_expr": "upper(name)"}}}));
    sandbox.define(
        "visits",
        &json!({"columns": columns(&["buyer: int"]), "constraints": foreign_key("buyer", "buyers", "buyer")}),
    );
    sandbox.write("in/raw/0.csv", format!("{HEADER}\n1,Quillfeather,ink,1,3\n3,Abel,cup,2,4\n"));
    sandbox.write("in/stock/1.csv", "product\nink\ncup\n");
    sandbox.write("in/visits/1.csv", "buyer\n1\n3\n");
    apply(&sandbox);
    erase(&sandbox, "raw", "name=Quillfeather");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("visits", "buyer"), ["3"]);
    assert_eq!(sandbox.select("stock", "product"), ["cup", "ink"]);
}

#[test]
fn a_reader_that_cannot_be_reloaded_stops_the_erasure_until_it_is_fixed() {
    let sandbox = orders();
    reader(&sandbox, "names", "overwrite", query("SELECT name FROM s.raw"), &["name: string"]);
    load(&sandbox);
    sandbox.define("names", &json!({"quality_rules": rule("name <> 'Abel'", "ERROR")}));
    let words = ["erase", "d", "--table", "raw", "--match", "buyer=1", "--yes"];
    sandbox.run(&words).exits(1).says("the erasure has stopped at main.s.names");
    sandbox.define("names", &json!({"quality_rules": null}));
    sandbox.run(&words).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert!(sandbox.lake().keys().all(|path| !path.to_string_lossy().contains("/erasing/")));
}

#[test]
fn a_reader_in_another_project_follows_at_its_next_run() {
    let sandbox = orders();
    reader(&sandbox, "far", "merge", table("raw"), &["buyer: int key", "name: string"]);
    load(&sandbox);
    sandbox.rename("d/far.yaml", "other/far.yaml");
    sandbox.write("other/ingestia.yaml", "lake: ../lake\n");
    erase(&sandbox, "raw", "buyer=1");
    assert_eq!(sandbox.select("far", "buyer"), ["1", "2", "3"]);
    sandbox.run(&["apply", "other"]).exits(0);
    assert_eq!(sandbox.select("far", "buyer"), ["2", "3"]);
    sandbox.run(&["erase", "other", "--table", "far", "--match", "buyer=1", "--yes"]).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn a_rank_that_shifts_costs_nobody_else_a_row_or_a_version() {
    let sandbox = orders();
    let ranked =
        query("SELECT buyer + 0 AS id, product, at, rank() OVER (ORDER BY amount DESC) AS place FROM s.raw");
    let own = ["id: int", "product: string", "at: int", "place: int"];
    reader(&sandbox, "ranked", "overwrite", ranked, &own);
    reader(
        &sandbox,
        "past",
        "scd2",
        table("ranked"),
        &["id: int key", "product: string", "at: int delta_column"],
    );
    let board =
        query("SELECT rank() OVER (ORDER BY amount DESC) AS place, name, max(at) OVER () AS at FROM s.raw");
    reader(&sandbox, "board", "scd2", board, &["place: int key", "name: string", "at: int delta_column"]);
    let latest = query("SELECT DISTINCT ON (buyer) buyer, name FROM s.raw ORDER BY buyer, at DESC");
    reader(&sandbox, "latest", "overwrite", latest, &["buyer: int", "name: string"]);
    load(&sandbox);
    sandbox.write("in/raw/2.csv", format!("{HEADER}\n2,Other,cup,3,5\n"));
    apply(&sandbox);
    erase(&sandbox, "raw", "buyer=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("past", "id, product"), ["2 | cup", "2 | pen", "3 | cup"]);
    assert!(sandbox.select("board", "place, name, at").contains(&"2 | Other | 2".to_owned()));
    assert_eq!(sandbox.select("latest", "name"), ["Abel", "Other"]);
}

#[test]
fn a_colleague_loses_only_the_version_that_names_the_person_and_keeps_their_orders() {
    let sandbox = Sandbox::new();
    let own = columns(&["id: int key", "name: string", "boss: int", "at: int delta_column"]);
    sandbox.define("staff", &json!({"table": mode("merge"), "columns": own}));
    let joined = query("SELECT e.id, m.name AS boss, e.at FROM s.staff e JOIN s.staff m ON m.id = e.boss");
    reader(&sandbox, "led", "merge", joined, &["id: int key", "boss: string", "at: int delta_column"]);
    let joined =
        query("SELECT e.id, m.name AS boss, e.at FROM s.staff e LEFT JOIN s.staff m ON m.id = e.boss");
    reader(&sandbox, "past", "scd2", joined, &["id: int key", "boss: string", "at: int delta_column"]);
    let known = foreign_key("who", "led", "id");
    sandbox.define("orders", &json!({"columns": columns(&["who: int"]), "constraints": known}));
    sandbox.write("in/orders/1.csv", "who\n2\n");
    for (file, rows) in ["1,Quillfeather,3,1\n2,Bo,3,1\n3,Cy,3,1\n", "2,Bo,1,2\n"].iter().enumerate() {
        sandbox.write(format!("in/staff/{file}.csv"), format!("id,name,boss,at\n{rows}"));
        apply(&sandbox);
    }
    erase(&sandbox, "staff", "id=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("orders", "who"), ["2"]);
    assert_eq!(sandbox.select("past", "id, boss, at"), ["2 | Cy | 1", "2 | NULL | 2", "3 | Cy | 1"]);
}

#[test]
fn a_person_who_has_left_the_table_is_found_in_its_readers() {
    for is_vacuumed in [false, true] {
        let sandbox = Sandbox::new();
        let own = ["id: int key", "mail: string", "at: int delta_column"];
        sandbox.define(
            "now",
            &json!({"table": mode("overwrite"), "columns": columns(&["id: int", "mail: string", "at: int"])}),
        );
        reader(&sandbox, "past", "scd2", table("now"), &own);
        reader(&sandbox, "by_path", "merge", json!({"path": "../lake/main/s/now"}), &own);
        sandbox.define("past", &json!({"columns": {"mail": {"transform_expr": "upper(mail)"}}}));
        for rows in ["1,old@quill.example,1\n2,b,1\n", "1,new@quill.example,2\n2,b,1\n", "2,b,3\n"] {
            sandbox.write("in/now/1.csv", format!("id,mail,at\n{rows}"));
            sandbox.run(&["apply", "d/now.yaml"]).exits(0);
            apply(&sandbox);
        }
        if is_vacuumed {
            sandbox.run(&["vacuum", "d/now.yaml", "--retain", "0s", "--force"]).exits(0);
        }
        erase(&sandbox, "now", "mail=new@quill.example");
        assert_eq!(sandbox.select("past", "id, at"), ["2 | 1", "2 | 3"]);
        assert_eq!(sandbox.select("by_path", "id"), ["2"]);
        assert_eq!(files_containing(&sandbox, "new@quill"), [""; 0]);
    }
}

#[test]
fn a_key_that_comes_back_from_rows_which_did_not_match_is_reported() {
    let sandbox = orders();
    reader(
        &sandbox,
        "buyers",
        "merge",
        table("raw"),
        &["buyer: int key", "product: string", "at: int delta_column"],
    );
    load(&sandbox);
    erase(&sandbox, "raw", "product=ink").says("may_remain").says("erase by `buyer` too");
    assert_eq!(sandbox.select("buyers", "buyer, product"), ["1 | pen", "2 | pen", "3 | cup"]);
}

#[test]
fn a_value_of_the_person_that_was_overtaken_leaves_the_history() {
    let sandbox = orders();
    let select = |what| query(&format!("SELECT product, {what}, max(at) AS at FROM s.raw GROUP BY product"));
    let own = |column| ["product: string key", column, "at: int delta_column"];
    reader(&sandbox, "names", "scd2", select("max(name) AS best"), &own("best: string"));
    sandbox.define("raw", &json!({"columns": {"amount": {"sensitive": true}}}));
    reader(&sandbox, "peaks", "scd2", select("max(amount) AS peak"), &own("peak: int"));
    reader(&sandbox, "spent", "scd2", select("sum(amount) AS total"), &own("total: int"));
    load(&sandbox);
    sandbox.write("in/raw/2.csv", format!("{HEADER}\n4,Zed,pen,9,5\n4,Zed,cup,3,5\n"));
    apply(&sandbox);
    sandbox.write("in/raw/3.csv", format!("{HEADER}\n1,Quillfeather,pen,1,8\n"));
    apply(&sandbox);
    erase(&sandbox, "raw", "buyer=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("names", "product, best"), ["cup | Abel", "cup | Zed", "pen | Zed"]);
    let peaks = sandbox.select("peaks", "product, peak, _is_current");
    assert_eq!(peaks, ["cup | 2 | false", "cup | 3 | true", "pen | 9 | true"]);
    assert_eq!(sandbox.select("spent", "product, total"), ["cup | 2", "cup | 5", "pen | 14"]);
}

fn deliver(sandbox: &Sandbox, file: &str, header: &str, rows: &str) {
    sandbox.write(format!("in/{file}.csv"), format!("{header}\n{}\n", rows.replace(' ', "\n")));
    apply(sandbox);
}

#[test]
fn a_name_leaves_the_history_of_a_key_that_no_longer_joins_the_person() {
    let sandbox = Sandbox::new();
    let own = columns(&["id: int key", "name: string", "team: string", "boss: int", "at: int delta_column"]);
    sandbox.define("e", &json!({"table": mode("merge"), "columns": own}));
    let joined = query("SELECT e.id, m.name AS boss, e.at FROM s.e e JOIN s.e m ON m.id = e.boss");
    reader(&sandbox, "org", "scd2", joined, &["id: int key", "boss: string", "at: int delta_column"]);
    let grouped = query(
        "SELECT team, string_agg(name, '+') AS names, (SELECT max(at) FROM s.e) AS at FROM s.e GROUP BY team",
    );
    reader(
        &sandbox,
        "teams",
        "scd2",
        grouped,
        &["team: string key", "names: string", "at: int delta_column"],
    );
    deliver(&sandbox, "e/1", "id,name,team,boss,at", "1,Quill,A,3,1 2,Bob,A,1,1 3,Cy,B,3,1");
    deliver(&sandbox, "e/2", "id,name,team,boss,at", "1,Quill,B,3,2 2,Bob,A,3,2");
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    // The vacuum could have hidden an earlier name of the person.
    let words = ["erase", "d", "--table", "e", "--match", "id=1", "--yes", "--keep-unlinked"];
    sandbox.run(&words[..7]).exits(2).says("unlinked_history");
    sandbox.run(&words).exits(0);
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
    assert_eq!(sandbox.select("org", "id, boss, _is_current"), ["2 | Cy | true", "3 | Cy | true"]);
    assert_eq!(sandbox.select("teams", "team, names"), ["A | Bob", "B | Cy"]);
}

#[test]
fn a_total_of_a_past_delivery_is_not_taken_for_the_persons_own() {
    let sandbox = Sandbox::new();
    sandbox.define(
        "now",
        &json!({"table": mode("overwrite"), "columns": columns(&["day: int", "buyer: int", "amount: int"])}),
    );
    reader(
        &sandbox,
        "daily",
        "merge",
        query("SELECT day, sum(amount) AS total FROM s.now GROUP BY day"),
        &["day: int key", "total: int"],
    );
    sandbox.define("daily", &json!({"table": {"delete_missing": false}}));
    deliver(&sandbox, "now/1", "day,buyer,amount", "1,1,5 1,2,100");
    deliver(&sandbox, "now/1", "day,buyer,amount", "2,1,7 2,3,8");
    erase(&sandbox, "now", "buyer=1");
    assert_eq!(sandbox.select("daily", "day, total"), ["1 | 105", "2 | 8"]);
}

#[test]
fn a_value_in_another_letter_case_is_somebody_elses_while_the_source_gives_it() {
    let sandbox = Sandbox::new();
    sandbox.define(
        "c",
        &json!({"table": mode("merge"), "columns": columns(&["id: string key", "name: string"])}),
    );
    reader(&sandbox, "copy", "merge", table("c"), &["id: string key", "name: string"]);
    reader(
        &sandbox,
        "low",
        "merge",
        query("SELECT name, lower(id) AS id FROM s.c"),
        &["name: string key", "id: string"],
    );
    deliver(&sandbox, "c/1", "id,name", "aBcDeF,Quill abcdef,Bob");
    erase(&sandbox, "c", "id=aBcDeF");
    erase(&sandbox, "c", "id=aBcDeF").says("Nothing matched");
    assert_eq!([sandbox.select("copy", "name"), sandbox.select("low", "name")], [["Bob"], ["Bob"]]);
}

#[test]
fn an_aggregate_that_a_deletion_vector_hides_is_erased() {
    for overtakes in [true, false] {
        let sandbox = orders();
        let top = query(
            "SELECT product, first_value(name ORDER BY amount DESC) AS best FROM s.raw GROUP BY product",
        );
        let own = json!({"product": {"data_type": "string", "key": true}, "best": {"data_type": "string"}});
        let table =
            json!({"write_mode": "merge", "table_properties": {"delta.enableDeletionVectors": "true"}});
        sandbox.define("top", &json!({"table": table, "source": top, "columns": own}));
        let others = String::from_iter((2..20).map(|buyer| format!("{buyer},Other,p{},1,1\n", buyer % 9)));
        sandbox.write("in/raw/0.csv", format!("{HEADER}\n{others}1,Quillfeather,p3,7,2\n"));
        apply(&sandbox);
        if overtakes {
            sandbox.write("in/raw/1.csv", format!("{HEADER}\n30,Abel,p3,9,3\n"));
            apply(&sandbox);
        }
        erase(&sandbox, "raw", "buyer=1").exits(0);
        assert_eq!(files_containing(&sandbox, "Quillfeather"), [""; 0]);
        assert_eq!(sandbox.select("top", "count(*)"), ["9"]);
    }
}

const SENSITIVE_NAME: &str = "name: string sensitive";

/// Loads `names`, a list of names by team, and takes one person out of `staff` until no file of it has them.
fn forgotten_person(name: &str, names: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let own = columns(&["id: int key", "team: int", name, "at: int delta_column"]);
    sandbox.define("raw", &json!({"columns": columns(&["id: int", "team: int", "name: string", "at: int"])}));
    let staff = json!({"write_mode": "merge", "delete_when": "team < 0"});
    sandbox.define("staff", &json!({"table": staff, "source": table("raw"), "columns": own}));
    let grouped = query(
        "SELECT team, string_agg(name, '+' ORDER BY name) AS names, \
         10 - count(*) AS at FROM s.staff GROUP BY team",
    );
    let own = columns(&["team: int key", "names: string", "at: int delta_column"]);
    sandbox.define("names", &json!({"table": names, "source": grouped, "columns": own}));
    let others = String::from_iter((10..40).map(|id| format!(" {id},{},P{id},1", id % 10)));
    deliver(&sandbox, "raw/1", "id,team,name,at", &format!("1,3,Quill,1{others}"));
    deliver(&sandbox, "raw/2", "id,team,name,at", "1,-1,Quill,2");
    sandbox.run(&["vacuum", "d/staff.yaml", "--retain", "0s", "--force"]).exits(0);
    sandbox
}

#[test]
fn an_old_aggregate_of_a_person_whom_the_upstream_table_has_forgotten_is_erased() {
    for vectors in ["false", "true"] {
        let properties = json!({"delta.enableDeletionVectors": vectors});
        let sandbox =
            forgotten_person(SENSITIVE_NAME, &json!({"write_mode": "merge", "table_properties": properties}));
        erase(&sandbox, "staff", "id=1");
        let left = files_containing(&sandbox, "quill");
        assert!(left.iter().all(|path| path.contains("/raw/")), "{left:?}");
        assert_eq!(sandbox.select("names", "count(*)"), ["10"]);
    }
    let sandbox = forgotten_person(SENSITIVE_NAME, &mode("merge"));
    erase(&sandbox, "raw", "id=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn history_that_nothing_links_to_the_person_needs_a_decision() {
    [SENSITIVE_NAME, "name: string"].into_iter().for_each(check_unlinked_history);
}

fn check_unlinked_history(name: &str) {
    let sandbox = forgotten_person(name, &mode("scd2"));
    let words = ["erase", "d", "--table", "staff", "--match", "id=1", "id=10", "--yes"];
    let before = sandbox.lake();
    for words in [&words[..], &words[..7]] {
        sandbox
            .run(words)
            .exits(2)
            .says("unlinked_history")
            .says("--table main.s.names")
            .says("--keep-unlinked");
    }
    assert_eq!(sandbox.lake(), before);
    erase(&sandbox, "names", "names=P13+P23+P33+Quill");
    sandbox.run(&[&words[..], &["--keep-unlinked"]].concat()).exits(0);
    assert!(files_containing(&sandbox, "quill").iter().all(|path| path.contains("/raw/")));
    assert_eq!(sandbox.select("names", "count(DISTINCT team)"), ["10"]);
    let again = sandbox.json(&words, 0);
    assert_eq!(recomputed(&again), [""; 0]);
}

#[test]
fn a_forgotten_address_names_the_key_that_finds_the_rows_which_refer_to_it() {
    let sandbox = Sandbox::new();
    let staff = json!({"write_mode": "merge", "delete_when": "mail = 'gone'"});
    sandbox.define("staff", &json!({"table": staff, "columns": columns(&["id: int key", "mail: string"])}));
    let visits = columns(&["id: int", "note: string"]);
    sandbox.define("visits", &json!({"columns": visits, "constraints": foreign_key("id", "staff", "id")}));
    sandbox.write("in/visits/1.csv", "id,note\n1,Quill\n");
    deliver(&sandbox, "staff/1", "id,mail", "1,a@b.example 2,c@d.example");
    deliver(&sandbox, "staff/2", "id,mail", "1,gone");
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    let words =
        ["erase", "d", "--table", "staff", "--match", "mail=a@b.example", "mail=c@d.example", "--yes"];
    sandbox.run(&words).exits(0).says("erase by `id` too");
    erase(&sandbox, "staff", "id=1");
    assert_eq!(files_containing(&sandbox, "quill"), [""; 0]);
}

#[test]
fn a_value_that_a_table_has_never_had_costs_its_readers_no_version() {
    let sandbox = orders();
    let totals = query("SELECT product, sum(amount) AS total FROM s.raw GROUP BY product");
    reader(&sandbox, "totals", "merge", totals, &["product: string key", "total: int"]);
    load(&sandbox);
    sandbox.run(&["optimize", "d/raw.yaml"]).exits(0);
    sandbox.run(&["vacuum", "d/raw.yaml", "--retain", "0s", "--force"]).exits(0);
    let receipt = sandbox.json(&["erase", "d", "--table", "raw", "--match", "buyer=9", "--yes"], 0);
    assert!(receipt["tables"].as_array().unwrap().iter().all(|table| table["files_deleted"] == 0));
}
