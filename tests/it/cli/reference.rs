//! The pages of the manual that are generated from the program. `INGESTIA_BLESS=1` regenerates them.

use ingestia_core::diagnostic::Code;

use crate::support::{Sandbox, repository};

fn assert_current(page: &str, text: &str) {
    let path = repository(page);
    if std::env::var_os("INGESTIA_BLESS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "run the tests with INGESTIA_BLESS=1");
}

/// The help of a command, followed by that of each of its subcommands.
fn help(sandbox: &Sandbox, command: &[&str], page: &mut String) {
    let output = sandbox
        .command(&[command, &["--help"]].concat())
        .env("COLUMNS", "110")
        .env_remove("INGESTIA_LAKE")
        .output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    // The flags that all commands take are listed once, at the top.
    let own = if command.is_empty() { &text } else { text.split("\nCommon options:").next().unwrap() };
    let lines: Vec<_> = own.trim_end().lines().map(str::trim_end).collect();
    *page += &format!(
        "\n## {}\n\n```text\n{}\n```\n",
        [&["ingestia"], command].concat().join(" "),
        lines.join("\n")
    );
    let listed =
        text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        help(sandbox, &[command, &[name]].concat(), page);
    }
}

#[test]
fn the_page_of_commands_is_current() {
    let mut page = "# Command-line reference\n\nThis page is generated from `--help`. [Commands](commands.md) describes what each \
                    command does, and its exit statuses.\n"
        .to_owned();
    help(&Sandbox::new(), &[], &mut page);
    assert_current("docs/reference/cli.md", &page);
}

#[test]
fn the_page_of_diagnostic_codes_is_current() {
    let mut page = "# Diagnostic codes\n\nEvery error and warning has a code, which is the `code` field in [JSON output](json-output.md). \
                    Codes are stable,\nso a script may branch on them; messages may change. This page is generated from the \
                    program.\n\n| Code | Meaning |\n|---|---|\n"
        .to_owned();
    page.extend(Code::ALL.iter().map(|(code, meaning)| format!("| `{}` | {meaning} |\n", code.as_str())));
    assert_current("docs/reference/diagnostics.md", &page);
}
