//! Where events are sent, and how a failing receiver affects a load. tests/lineage tests against live servers.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::{each, lines, run_with, shop};

const PEOPLE: [&str; 2] = ["apply", "d/people.yaml"];

#[test]
fn the_standard_settings_come_before_the_projects() {
    let sandbox = shop();
    let count = |file: &str| lines(&fs::read_to_string(sandbox.path(file)).unwrap_or_default()).len();
    sandbox.write(
        "ingestia.yaml",
        "lineage: {file: out/own.jsonl, namespace: '${TEAM}'}\nprofiles: {quiet: {lineage: {}}}\n",
    );
    let team = ("TEAM", "sales");
    run_with(&sandbox, &PEOPLE, &[team]).exits(0);
    let own = lines(&fs::read_to_string(sandbox.path("out/own.jsonl")).unwrap());
    assert_eq!((own.len(), &own[0]["job"]["namespace"]), (4, &json!("sales")));

    run_with(&sandbox, &PEOPLE, &[team, ("OPENLINEAGE_DISABLED", "TRUE")]).exits(0);
    run_with(&sandbox, &[&PEOPLE[..], &["--profile", "quiet"]].concat(), &[]).exits(0);
    let file = |name| format!("transport:\n  type: file\n  log_file_path: {name}\n  append: true\n");
    sandbox.write("home/.openlineage/openlineage.yml", file("home.jsonl"));
    run_with(&sandbox, &PEOPLE, &[team]).exits(0);
    sandbox.write("given.yml", format!("\u{feff}{}", file("given.jsonl").replace('\n', "\r\n")));
    run_with(&sandbox, &PEOPLE, &[team, ("OPENLINEAGE_CONFIG", "given.yml")]).exits(0);
    assert_eq!(["out/own.jsonl", "home.jsonl", "given.jsonl"].map(count), [4, 2, 2]);
}

#[test]
fn without_append_each_event_is_a_file() {
    let sandbox = shop();
    let variables =
        [("OPENLINEAGE__TRANSPORT__TYPE", "file"), ("OPENLINEAGE__TRANSPORT__LOG_FILE_PATH", "out/event")];
    run_with(&sandbox, &PEOPLE, &variables).exits(0);
    let mut files: Vec<_> =
        fs::read_dir(sandbox.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let events = files.iter().flat_map(|file| lines(&fs::read_to_string(file).unwrap())).collect();
    assert_eq!(each(&events, "eventType"), ["START", "COMPLETE", "START", "COMPLETE"]);
}

#[test]
fn a_bad_setting_is_one_warning_that_quotes_no_secret() {
    let sandbox = shop();
    sandbox.write("broken.yml", "transport: {auth: {apiKey: hunter2\n");
    sandbox
        .write("ingestia.yaml", "profiles: {unset: {lineage: {url: '${NO_SUCH_URL}', api_key: hunter2}}}\n");
    let path = ("OPENLINEAGE__TRANSPORT__LOG_FILE_PATH", "ingestia.yaml/events");
    for (variables, profile, words) in [
        (&[("OPENLINEAGE_CONFIG", "broken.yml")][..], &[][..], "it is not YAML"),
        (&[("OPENLINEAGE_CONFIG", "gone.yml")], &[], "it is no file"),
        (&[("OPENLINEAGE__TRANSPORT__TYPE", "kafka")], &[], "its type is `kafka`"),
        (&[("OPENLINEAGE__TRANSPORT__TYPE", "http")], &[], "it lacks `url`"),
        (&[("OPENLINEAGE_URL", "me:hunter2@nowhere")], &[], "its URL cannot be used"),
        (&[("OPENLINEAGE__TRANSPORT__TYPE", "file"), path], &[], "did not reach ingestia.yaml/events"),
        (&[], &["--profile", "unset"], "NO_SUCH_URL is not set"),
    ] {
        let args = [&["apply", "d", "--format", "json"], profile].concat();
        let output = run_with(&sandbox, &args, variables).exits(0).says(words);
        assert_eq!(each(&output.json()["diagnostics"], "level"), ["warning"], "{words}");
        assert!(!output.text().contains("hunter2"), "{words}");
    }
}

#[test]
fn a_receiver_that_never_answers_is_tried_once_for_all_tables() {
    let (sandbox, listener) = (shop(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://me:hunter2@{}/?key=hunter2", listener.local_addr().unwrap());
    sandbox.write("ingestia.yaml", format!("lineage: {{url: '{url}', timeout: 0.5, file: kept.jsonl}}\n"));
    let output =
        run_with(&sandbox, &["apply", "d"], &[]).exits(0).says("10 of 10 lineage events did not reach");
    assert!(!output.text().contains("hunter2"));
    assert_eq!(sandbox.select("totals", "city, revenue"), ["Oslo | 6"]);
    assert_eq!(lines(&fs::read_to_string(sandbox.path("kept.jsonl")).unwrap()).len(), 10);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}
