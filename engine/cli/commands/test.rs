//! `ingestia test`: runs each dictionary's own tests, and shows how a failing one differs.

use std::path::{Path, PathBuf};
use std::time::Instant;

use ingestia::{OutputFile, TestResult};
use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render::test::{self, Junit};

/// The arguments of `ingestia test`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Also write the results as JUnit, to a file that ends in .xml
    #[arg(long, value_name = "FILE", value_parser = junit_path)]
    report: Option<PathBuf>,
}

fn junit_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_xml = Path::new(text).extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml"));
    is_xml.then(|| text.into()).ok_or("a report of tests is JUnit, so its name ends in .xml")
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let report = args.report.as_deref().map(|path| OutputFile::new("report", path)).transpose()?;
    let mut junit = Junit::new();
    let result = test(args, common, console, &mut junit).await;
    if let Err(failure) = &result {
        junit.add_error("dictionaries", &failure.diagnostics);
    }
    if let Some(Err(error)) = report.map(|file| file.write(&junit.text())) {
        console.fail(error.into());
    }
    result
}

async fn test(args: &Args, common: &Common, console: &mut Console, junit: &mut Junit) -> Result<(), Failure> {
    let started = Instant::now();
    let project = args.paths.load(common, console)?;
    let mut all = Vec::new();
    let mut ran_all = true;
    for table in project.tables() {
        match ingestia::test(table, &common.options()).await {
            Ok(results) => {
                print_results(&table.name(), &results, common, console);
                junit.add(&table.name(), &results);
                all.extend(results);
            }
            Err(error) => {
                ran_all = false;
                junit.add_error(&table.name(), error.diagnostics());
                console.fail_table(&table.name(), error);
            }
        }
    }
    if ran_all {
        console.note(&test::total(&all, started.elapsed()));
    }
    Ok(())
}

fn print_results(table: &str, results: &[TestResult], common: &Common, console: &mut Console) {
    let passed = results.iter().all(|result| result.passed);
    let status = match passed {
        _ if results.is_empty() => "untested",
        true => "passed",
        false => "failed",
    };
    console.table(&json!({"table": table, "status": status, "tests": results}));
    let summary = test::summary(table, results, !common.quiet);
    if passed {
        console.note(&summary);
    } else {
        console.print(&summary);
        console.raise(Exit::Rejected);
    }
}
