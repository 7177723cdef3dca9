//! A table's past runs, one to a line.

use ingestia::{Level, Run, RunSummary, Status};

use super::run::{counts, status_style};
use super::text::{BOLD, DIM, RED, YELLOW, counted, inert, number, paint};

pub fn history(table: &str, runs: &[Run]) -> String {
    let total = if runs.is_empty() { "no runs yet".to_owned() } else { counted(runs.len() as u64, "run") };
    let lines: String = runs.iter().map(entry).collect();
    format!("{}  {}\n{lines}\n", paint(BOLD, inert(table)), paint(DIM, total))
}

fn entry(Run { summary: run, undone, .. }: &Run) -> String {
    let (style, mark, word) = status_style(run.status);
    let version = run.version.map(|version| format!(" · version {version}")).unwrap_or_default();
    let undone = if *undone { paint(YELLOW, "  reverted since") } else { String::new() };
    let mut text = format!(
        "  {} {}  {}  {}{undone}\n",
        paint(style, mark),
        run.started.format("%Y-%m-%d %H:%M:%SZ"),
        paint(style, format!("{word:<8}")),
        paint(DIM, format!("{}{version} · run {}", inert(&run.operation), inert(&run.run_id))),
    );
    let changes = run
        .changes
        .iter()
        .filter(|_| run.status == Status::Applied)
        .map(|change| inert(&change.description).into_owned());
    let errors = run.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error);
    let errors = errors.map(|diagnostic| paint(RED, inert(&diagnostic.message)));
    for line in revert_summary(run)
        .or_else(|| rows(run))
        .into_iter()
        .chain(failed_rules(run))
        .chain(changes)
        .chain(errors)
    {
        text += &format!("      {line}\n");
    }
    text
}

fn revert_summary(run: &RunSummary) -> Option<String> {
    let reverted = run.reverted.as_ref()?;
    let others =
        [(reverted.restored, "restored"), (reverted.left, "left")].into_iter().filter(|(n, _)| *n > 0);
    let others: String = others.map(|(count, name)| format!(", {} {name}", number(count))).collect();
    Some(format!("undid run {}: {} removed{others}", inert(&reverted.run_id), number(run.rows.removed)))
}

fn rows(run: &RunSummary) -> Option<String> {
    let from = match run.files.as_slice() {
        [] => {
            return (run.rows.removed > 0).then(|| format!("{} removed", counted(run.rows.removed, "row")));
        }
        [only] => inert(&only.file).into_owned(),
        files => counted(files.len() as u64, "file"),
    };
    let removed = (run.rows.removed > 0).then_some((run.rows.removed, DIM, "removed"));
    let row_outcomes = counts(&run.rows).chain(removed).filter(|_| run.status == Status::Applied);
    let row_outcomes: Vec<_> =
        row_outcomes.map(|(count, _, name)| format!("{} {name}", number(count))).collect();
    let colon = if row_outcomes.is_empty() { "" } else { ": " };
    Some(format!("{} from {from}{colon}{}", counted(run.rows.read, "row"), row_outcomes.join(", ")))
}

fn failed_rules(run: &RunSummary) -> Option<String> {
    let failed = run.rules.iter().filter(|rule| rule.failed > 0);
    let names: Vec<_> =
        failed.map(|rule| format!("{} ({})", inert(&rule.name), number(rule.failed))).collect();
    (!names.is_empty()).then(|| format!("{} {}", paint(YELLOW, "failed:"), names.join(", ")))
}
