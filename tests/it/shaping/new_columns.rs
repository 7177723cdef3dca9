//! `source.on_new_column` and `source.ignore_columns`.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn warnings(sandbox: &Sandbox) -> Value {
    sandbox.json(&["apply", "d"], 0)["diagnostics"].take()
}

#[test]
fn a_column_that_is_not_ignored_warns_or_fails() {
    let sandbox = Sandbox::new();
    let source = json!({"on_new_column": "fail", "ignore_columns": ["TMP_*", "price [eur]"]});
    sandbox.define("t", &json!({"source": source, "columns": {"k": {"data_type": "int"}}}));
    sandbox.write("in/t/1.csv", "k,tmp_a,Price [EUR]\n1,a,2\n");
    assert_eq!(warnings(&sandbox), json!([]));
    sandbox.write("in/t/2.csv", "k,tmp_a,lat\n2,a,3\n");
    sandbox.run(&["apply", "d"]).exits(1).says("1 column that the dictionary does not use: `lat`");
    sandbox.define("t", &json!({"source": {"on_new_column": "warn"}}));
    assert_eq!(warnings(&sandbox)[0]["code"], "undeclared_column");
    assert_eq!(sandbox.select("t", "k"), ["1", "2"]);
}

#[test]
fn a_reader_of_a_table_leaves_columns_out_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.define("raw", &json!({"columns": {"k": {"data_type": "int"}, "v": {"data_type": "int"}}}));
    let source = json!({"path": null, "table": "main.s.raw"});
    sandbox.define("t", &json!({"source": source, "columns": {"k": {"data_type": "int"}}}));
    sandbox.write("in/raw/1.csv", "k,v\n1,2\n");
    assert_eq!(warnings(&sandbox), json!([]));
    assert_eq!(sandbox.select("t", "k"), ["1"]);
}
