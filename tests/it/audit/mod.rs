//! Rules on a whole run, `check`, `test`, and the secrecy of sensitive values in all of them.

mod check;
mod sensitive;
mod test;
mod whole;

use serde_json::{Map, Value};

/// The failure count of each rule of the first table, leaving out rules that never failed.
fn failed(output: &Value) -> Value {
    let rules = output["tables"][0]["rules"].as_array().unwrap().iter().filter(|rule| rule["failed"] != 0);
    Map::from_iter(rules.map(|rule| (rule["name"].as_str().unwrap().to_owned(), rule["failed"].clone())))
        .into()
}

/// The first sample of one of the first table's rules.
fn sample<'a>(output: &'a Value, rule: &str) -> &'a Value {
    let mut rules = output["tables"][0]["rules"].as_array().unwrap().iter();
    &rules.find(|known| known["name"] == rule).unwrap()["samples"][0]
}
