//! Which output goes to which stream, and what happens when a stream is a terminal, is closed or fails.

use super::project;
use crate::support::Output;

const ESCAPE: char = '\u{1b}';

#[test]
fn quiet_prints_only_problems_and_verbose_keeps_json_valid() {
    let sandbox = project("1,a\n0,b\n");
    assert_eq!(sandbox.run(&["apply", "d", "-q", "--dry-run"]).exits(0).text(), "");
    sandbox.run(&["apply", "d", "-q", "--dry-run", "--strict"]).exits(4).says("positive");
    assert_eq!(sandbox.json(&["apply", "d", "-vv"], 0)["tables"][0]["rows"]["read"], 2);
    assert_eq!(sandbox.json(&["apply", "d", "-q"], 0)["tables"][0]["status"], "unchanged");
}

#[test]
fn verbose_logs_each_step_and_then_each_node() {
    let steps = project("1,a\n").run(&["apply", "d", "-v"]).exits(0);
    let steps = steps.says(":open:").says(":prepare:").says(":commit{version=0}").says("time.busy=");
    assert!(!steps.text().contains("CheckedScanExec"));
    project("1,a\n").run(&["apply", "d", "-vv"]).exits(0).says("CheckedScanExec");
    assert!(!project("1,a\n").run(&["apply", "d"]).exits(0).text().contains("time.busy="));
}

#[test]
fn colour_is_for_terminals_and_obeys_no_color() {
    let sandbox = project("1,a\n");
    let coloured = |env: &[(&str, &str)]| {
        Output::of(sandbox.command(&["validate", "d"]).envs(env.iter().copied())).stdout.contains(ESCAPE)
    };
    assert!(!coloured(&[]));
    assert!(coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let nasty = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}";
    let sandbox = project(&format!("1,{nasty}\n{nasty},b\n"));
    sandbox.write(format!("in/t/{nasty}.csv"), format!("n,s,{nasty}\n0,c,d\n"));
    sandbox.write("bad.yaml", "data_dictionary: {t: {\"\\e]0;title\\a\": 1}} # \u{202e}\n");
    for format in ["text", "json", "markdown"] {
        for words in [
            &["plan", "d"][..],
            &["apply", "d", "-vv", "--lake", format],
            &["history", "d", "--lake", format],
            &["query", "SELECT * FROM s.t", "--lake", format],
            &["query", nasty],
            &["validate", "bad.yaml"],
        ] {
            // With colours forced, nothing filters the output on its way.
            let text =
                Output::of(sandbox.command(words).args(["--format", format]).env("CLICOLOR_FORCE", "1"))
                    .text();
            let raw = ["\u{1b}]", "\u{7}", "\u{9b}", "\u{202e}"].iter().any(|mark| text.contains(mark));
            assert!(!text.is_empty() && !raw, "{words:?}: {text:?}");
        }
    }
}

#[test]
fn a_closed_pipe_stops_a_query_but_not_a_load() {
    let sandbox = project("1,a\n");
    let endless = "SELECT * FROM generate_series(1, 1000000000000)";
    for words in [
        &["apply", "d"][..],
        &["schema"],
        &["--help"],
        &["query", endless],
        &["query", endless, "--format=json"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Output::of(sandbox.command(words).stdout(writer)).exits(0).stderr, "");
    }
    assert_eq!(sandbox.select("t", "n"), ["1"]);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_is_a_failure() {
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    Output::of(project("").command(&["schema"]).stdout(full)).exits(3).says("cannot write the output");
}
