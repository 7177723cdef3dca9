//! What each kind of report says, however the run ended.

use quick_xml::events::Event;
use regex::Regex;
use serde_json::{Value, json};

use super::{ENDINGS, expression, project, read, read_json, report, rule};
use crate::support::Sandbox;

const MIXED: &str = "1,a\n2,long\n3,long\n4,wide\nx,b\n5,c,d\n6,e\n";

/// Each test case's name, and the element that says how it ended.
fn cases(xml: &str) -> Vec<String> {
    let (mut reader, mut cases) = (quick_xml::Reader::from_str(xml), Vec::<String>::new());
    loop {
        let element = match reader.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => element,
            Event::Eof => return cases,
            _ => continue,
        };
        match element.name().as_ref() {
            "testcase" => cases.push(element.try_get_attribute("name").unwrap().unwrap().value.to_string()),
            end @ ("failure" | "error" | "skipped") => *cases.last_mut().unwrap() += &format!(" {end}"),
            _ => {}
        }
    }
}

/// Each result as `rule level location < related locations`.
fn results(sarif: &Value) -> Vec<String> {
    let places = |locations: &Value| {
        let place = |location: &Value| {
            let at = &location["physicalLocation"];
            format!("{}:{}", at["artifactLocation"]["uri"].as_str().unwrap(), at["region"]["startLine"])
        };
        locations.as_array().unwrap().iter().map(place).collect::<Vec<_>>().join(" ")
    };
    let run = &sarif["runs"][0];
    let result = |result: &Value| {
        let described = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert_eq!(described["id"], result["ruleId"]);
        let [id, level] = ["ruleId", "level"].map(|field| result[field].as_str().unwrap());
        format!("{id} {level} {} < {}", places(&result["locations"]), places(&result["relatedLocations"]))
    };
    run["results"].as_array().unwrap().iter().map(result).collect()
}

#[test]
fn markdown_tells_the_run() {
    let sandbox = project(MIXED);
    sandbox.write("in/2.csv", "Order No,v\n7,long\n");
    let printed = report(&sandbox, &["apply", "d", "--format", "markdown"], "r", &["md"], 0);
    let written = read(&sandbox, "r.md");
    assert!(printed.contains(&written), "{printed}");
    insta::assert_snapshot!(Regex::new("[0-9a-f-]{36}").unwrap().replace(&written, "ID"));
}

#[test]
fn json_is_what_the_command_prints() {
    let sandbox = project(MIXED);
    let printed = sandbox.json(&["apply", "d", "--report", "r.json"], 0);
    assert_eq!(read_json(&sandbox, "r.json"), printed);
    let short = rule(&printed, "short");
    assert_eq!(short["description"], "Codes are short.");
    assert_eq!(short["commonest"][0], json!({"values": {"v": "long"}, "count": 2, "exact": true}));
    assert_eq!(
        (&short["distinct"], &short["samples"][0]["row"]),
        (&json!(2), &json!({"k": "2", "v": "long"}))
    );
    assert_eq!(rule(&printed, "type:k")["samples"][0]["row"], json!({"k": "x", "v": "b"}));
    assert_eq!(rule(&printed, "malformed")["samples"][0]["row"]["Order No"], "5");
    let file = &printed["tables"][0]["files"][0];
    assert_eq!([&file["rows"], &file["failed"], &file["quarantined"], &file["rules"]["short"]], [7, 6, 5, 3]);
}

#[test]
fn junit_has_a_case_for_each_rule() {
    let sandbox = project("1,long\n4,a\n");
    report(&sandbox, &["apply", "d", "--dry-run"], "r", &["xml", "html"], 0);
    assert_eq!(cases(&read(&sandbox, "r.xml")), ["short failure", "small", "positive", "key"]);
    assert!(read(&sandbox, "r.xml").contains("1 row (50.0%) failed: k &lt; 4"));
    assert!(read(&sandbox, "r.html").contains("Would be applied, with 1 row set aside"));
    assert!(sandbox.lake().is_empty());
}

#[test]
fn sarif_points_at_the_rule_and_the_row_from_the_repository_s_root() {
    let sandbox = project("1,long\nx,a\n");
    sandbox.write("in/a b#1.csv", "Order No,v\n0,c\n2,c\n");
    let shared =
        "integrity_dictionary:\n  constraints:\n    once: {type: unique, columns: [v], severity: WARN}\n";
    sandbox.write("shared.yaml", shared);
    sandbox
        .write("d/t.yaml", super::DICTIONARY.replace("schema: s,", "schema: s, integrity: ../shared.yaml,"));
    sandbox.write("in/c.csv", "Order No,v\n3,c\n");
    sandbox.write(".git/HEAD", "");
    let mut command = sandbox.command(&["apply", "t.yaml", "--report", "../r.sarif"]);
    crate::support::Output::of(command.current_dir(sandbox.path("d"))).exits(1);
    let expected = [
        "positive error d/t.yaml:11 < in/a%20b%231.csv:2",
        "short warning d/t.yaml:9 < in/1.csv:2",
        "type:k warning d/t.yaml:6 < in/1.csv:3",
        "once warning shared.yaml:3 < in/c.csv:2",
    ];
    assert_eq!(results(&read_json(&sandbox, "r.sarif")), expected);
}

#[test]
fn a_file_that_cannot_be_read_passes_no_rule() {
    for (content, code, line) in
        [("v\na\n", "missing_column", 1), ("Order No,v\n1,a\n2,\"b\n", "unclosed_quote", 3)]
    {
        let sandbox = project("");
        sandbox.write("in/1.csv", content);
        report(&sandbox, &["apply", "d"], "r", &ENDINGS, 1);
        let expected = ["short skipped", "small skipped", "positive skipped", "key skipped", "(run) failure"];
        assert_eq!(cases(&read(&sandbox, "r.xml")), expected);
        assert_eq!(
            results(&read_json(&sandbox, "r.sarif")),
            [format!("{code} error in/1.csv:{line} < d/t.yaml:2")]
        );
        let page = read(&sandbox, "r.html");
        assert!(page.contains("It stopped early") && !page.contains("Rules that passed"));
        assert!(read(&sandbox, "r.md").contains("**Error** `in/1.csv"));
    }
}

#[test]
fn a_rule_on_the_whole_run_counts_no_rows() {
    let sandbox = project("1,a\n");
    sandbox.write(
        "d/t.yaml",
        format!("{}      few: {{type: row_count, params: {{min: 3}}}}\n", super::DICTIONARY),
    );
    let printed = report(&sandbox, &["apply", "d"], "r", &ENDINGS, 1);
    for text in ["html", "md", "xml", "sarif"].map(|ending| read(&sandbox, &format!("r.{ending}"))) {
        assert!(text.contains("all rows together") && text.contains("but it is 1"), "{text}");
    }
    let output = read_json(&sandbox, "r.json");
    assert!(printed.contains("all rows together") && rule(&output, "few")["unit"] == "run");
    assert_eq!(output["tables"][0]["files"][0]["failed"], 0);
}

#[test]
fn a_bad_dictionary_is_reported_too() {
    let sandbox = project("1,a\n");
    sandbox.write("d/t.yaml", super::DICTIONARY.replace("k > 0", "kk > 0"));
    report(&sandbox, &["apply", "d"], "r", &[&ENDINGS[..], &["jsonl"]].concat(), 2);
    assert_eq!(cases(&read(&sandbox, "r.xml")), ["(start) error"]);
    assert_eq!(results(&read_json(&sandbox, "r.sarif")), ["unknown_column error d/t.yaml:11 < "]);
    assert!(read(&sandbox, "r.html").contains("Nothing ran") && read(&sandbox, "r.md").contains("`kk`"));
    assert_eq!(read(&sandbox, "r.jsonl"), "");
}

#[test]
fn one_report_holds_tables_that_ended_in_every_way() {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int"}});
    for name in ["a_same", "b_new", "c_bad", "e_lost"] {
        sandbox
            .define(name, &json!({"columns": columns, "quality_rules": {"r": expression("k > 0", "ERROR")}}));
    }
    sandbox
        .define("d_after", &json!({"columns": columns, "source": {"path": null, "table": "main.s.c_bad"}}));
    for (name, value) in [("a_same", 1), ("b_new", 1), ("c_bad", 0)] {
        sandbox.write(format!("in/{name}/1.csv"), format!("k\n{value}\n"));
    }
    sandbox.run(&["apply", "d/a_same.yaml"]).exits(0);
    report(&sandbox, &["apply", "d"], "r", &ENDINGS, 3);
    let mut ends = cases(&read(&sandbox, "r.xml"));
    ends.sort();
    assert_eq!(ends, ["(run)", "(run) error", "(run) skipped", "r", "r failure"]);
    for page in [read(&sandbox, "r.html"), read(&sandbox, "r.md")] {
        for words in ["3 of 5 tables did not load", "Unchanged", "Applied", "Rejected", "Blocked", "Failed"] {
            assert!(page.contains(words), "{words}");
        }
    }
    assert_eq!(read_json(&sandbox, "r.sarif")["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn values_and_names_stay_text() {
    let sandbox = Sandbox::new();
    let mut short = expression("length(v) < 3", "ERROR");
    short["description"] = json!("<u>x</u> [a](b) @all");
    sandbox
        .define("t", &json!({"columns": {"v": {"data_type": "string"}}, "quality_rules": {"<s>|r": short}}));
    sandbox.write("in/t/<u>|`.csv", "v\n<u>a</u>\na|b]]>\u{7}\u{ffff}\u{202e}\n\"``\n# x\"\n<u>a</u>\n");
    let printed = report(&sandbox, &["apply", "d"], "r", &ENDINGS, 1);
    for text in ["html", "md", "xml"].map(|ending| read(&sandbox, &format!("r.{ending}"))) {
        assert!(!text.contains("<u>") && !text.contains("<s>") && text.contains("&lt;u&gt;a"), "{text}");
        assert!(!format!("{text}{printed}").contains(['\u{7}', '\u{ffff}', '\u{202e}']), "{text}");
    }
    assert_eq!(cases(&read(&sandbox, "r.xml")), ["&lt;s&gt;|r failure"]);
    let markdown = read(&sandbox, "r.md");
    let rows = markdown.lines().filter(|line| line.starts_with("| <code>in/t/"));
    assert_eq!(Vec::from_iter(rows.map(|row| row.replace(r"\|", "").matches('|').count())), [3; 4]);
    assert!(!markdown.contains("@all") && !markdown.contains("\n# x"));
}
