//! Markdown that fits a pull-request comment or a job's summary.

use super::conclusion::{Tone, own_message, times, wants};
use super::detail::{Detail, render_within};
use super::markup::{self, COMMENT_BYTES};
use super::model::{Report, Subject, TableReport, errors_first};
use super::trend::Trend;
use crate::diagnostic::Diagnostic;
use crate::outcome::{CommonValue, RuleResult, Status};
use crate::report::describe::values;
use crate::words::{clipped, counted, number, place, share};

const LEVELS: [Detail; 6] = [
    Detail::new(300, 100, 20, 5, 20),
    Detail::new(300, 100, 5, 3, 10),
    Detail::new(300, 20, 1, 3, 3),
    Detail::new(100, 5, 0, 0, 1),
    Detail::new(20, 1, 0, 0, 1),
    Detail::new(1, 1, 0, 0, 1),
];
const MAX_TEXT_CHARS: usize = 300;

struct Page<'a> {
    report: &'a Report,
    detail: Detail,
    with_diagnostics: bool,
    text: String,
}

impl Report {
    pub fn markdown(&self) -> String {
        self.page(COMMENT_BYTES, true)
    }

    /// Renders at most `room` bytes without the diagnostics, for a comment that lists them separately.
    pub fn comment(&self, room: usize) -> String {
        self.page(room, false)
    }

    fn page(&self, room: usize, with_diagnostics: bool) -> String {
        render_within(room, &LEVELS, |detail| {
            Page { report: self, detail, with_diagnostics, text: String::new() }.all()
        })
    }
}

impl Page<'_> {
    fn all(mut self) -> String {
        let report = self.report;
        let tables = self.detail.tables(self.report);
        let is_single = report.tables.len() == 1;
        if !is_single {
            let verdict = report.verdict();
            self.paragraph(&format!("## {} {}\n\n{}", mark(verdict.tone), verdict.title, verdict.text));
            let row = |table: &&TableReport| {
                let verdict = table.verdict(report.subject);
                let failed = table.failed_rules().len() as u64;
                let title = format!("{} {}", mark(verdict.tone), verdict.title);
                [code(&table.outcome.table), title, number(table.outcome.rows.read), number(failed)].to_vec()
            };
            self.table("Table | Verdict | Rows read | Failed rules", "-|-|-:|-:", tables.iter().map(row));
            self.more(report.tables.len() - tables.len(), "table");
        }
        self.diagnostics(&errors_first(&report.diagnostics));
        for table in tables {
            if is_single || table.verdict(report.subject).tone < Tone::Good || !table.problems().is_empty() {
                self.section(table, if is_single { "##" } else { "###" });
            }
        }
        if report.tables.iter().any(|table| !table.failed_rules().is_empty()) {
            self.paragraph(&format!("Counts are exact, and rows are samples. {}", report.rest().join(" ")));
        }
        format!("{}\n", self.text.trim_end())
    }

    fn section(&mut self, table: &TableReport, level: &str) {
        let verdict = table.verdict(self.report.subject);
        self.paragraph(&format!(
            "{level} {} {}: {}",
            mark(verdict.tone),
            code(&table.outcome.table),
            verdict.title
        ));
        let run = table
            .outcome
            .run_id
            .iter()
            .filter(|_| !table.outcome.dry_run)
            .map(|id| format!(" Run {}.", code(id)));
        self.paragraph(&format!("{}{}", verdict.text, run.collect::<String>()));
        self.diagnostics(&table.problems());
        let row_outcomes = table.row_outcomes(self.report.subject).into_iter();
        let row_outcomes = row_outcomes.map(|outcome| {
            vec![outcome.name.to_owned(), number(outcome.rows), share(outcome.rows, table.outcome.rows.read)]
        });
        let removed = (table.outcome.rows.removed > 0).then(|| {
            vec!["stored rows removed".to_owned(), number(table.outcome.rows.removed), String::new()]
        });
        self.table("Rows | Count | Share", "-|-:|-:", row_outcomes.chain(removed));

        let failed = table.failed_rules();
        let row = |rule: &&RuleResult| {
            vec![
                code(&rule.name),
                rule.severity.to_string(),
                table.failures_in_words(rule),
                text(&wants(rule)),
            ]
        };
        self.table(
            "Rule | Severity | Failed | Asks that",
            "-|-|-:|-",
            failed.iter().take(self.detail.rules).map(row),
        );
        self.more(failed.len().saturating_sub(self.detail.rules), "failed rule");
        failed.iter().take(self.detail.explained).for_each(|rule| self.evidence(table, rule));
        self.files(table);
        if table.outcome.status == Status::Applied
            && table.outcome.version != Some(0)
            && self.report.subject == Subject::Load
        {
            self.list(
                table.outcome.changes.iter().map(|change| text(&change.description)).collect(),
                "change",
            );
        }
    }

    fn evidence(&mut self, table: &TableReport, rule: &RuleResult) {
        let name = markup::html(&clipped(&rule.name, MAX_TEXT_CHARS));
        self.paragraph(&format!("<details><summary>What failed <code>{name}</code></summary>"));
        self.paragraph(&text(rule.description.as_deref().unwrap_or_default()));
        let common = |common: &CommonValue| {
            let shown = common.values.values().map(|value| value.as_deref().map_or("NULL".to_owned(), code));
            format!("{} × {}", shown.collect::<Vec<_>>().join(" "), times(common))
        };
        let commonest: Vec<_> = rule.commonest.iter().take(self.detail.samples).map(common).collect();
        if !commonest.is_empty() {
            self.paragraph(&format!("Commonest: {}.", commonest.join(", ")));
        }
        let has_messages = rule.samples.iter().any(|sample| own_message(rule, sample).is_some());
        let samples = rule.samples.iter().take(self.detail.samples).map(|sample| {
            let shown = Some(values(sample)).filter(|values| !values.is_empty()).map(|values| code(&values));
            let cells = [code(&place(&sample.file, sample.line)), shown.unwrap_or_default()];
            cells.into_iter().chain(has_messages.then(|| prose(&sample.message))).collect()
        });
        if has_messages {
            self.table("Where | Values | Why", "-|-|-", samples)
        } else {
            self.table("Where | Values", "-|-", samples)
        }
        Trend::of(table, rule).into_iter().for_each(|trend| self.paragraph(&trend.in_words()));
        self.paragraph("</details>");
    }

    /// Lists the files with failures, if the run read more than one file.
    fn files(&mut self, table: &TableReport) {
        let mut failing = table.worst_files();
        failing.retain(|file| file.failed > 0 && table.outcome.files.len() > 1);
        let rows = failing.iter().take(self.detail.listed).map(|file| {
            vec![code(&file.file), number(file.rows), number(file.failed), share(file.failed, file.rows)]
        });
        self.table("File | Rows | Failed | Share", "-|-:|-:|-:", rows);
        self.more(failing.len().saturating_sub(self.detail.listed), "file");
    }

    fn diagnostics(&mut self, diagnostics: &[&Diagnostic]) {
        let item = |diagnostic: &&Diagnostic| {
            let at = diagnostic.file.iter().map(|file| format!(" {}:", code(&place(file, diagnostic.line))));
            let help = diagnostic.help.iter().map(|help| format!("<br>{}", prose(help)));
            let level = if diagnostic.is_error() { "Error" } else { "Warning" };
            format!(
                "**{level}**{} {}{}",
                at.collect::<String>(),
                prose(&diagnostic.message),
                help.collect::<String>()
            )
        };
        if self.with_diagnostics {
            self.list(diagnostics.iter().map(item).collect(), "message");
        }
    }

    fn list(&mut self, items: Vec<String>, noun: &str) {
        let lines: Vec<_> = items.iter().take(self.detail.listed).map(|item| format!("- {item}")).collect();
        self.paragraph(&lines.join("\n"));
        self.more(items.len() - lines.len(), noun);
    }

    fn table(&mut self, head: &str, alignment: &str, rows: impl Iterator<Item = Vec<String>>) {
        let rows: String = rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
        if !rows.is_empty() {
            self.paragraph(&format!("| {head} |\n|{}|{rows}", alignment.replace('-', "---")));
        }
    }

    fn more(&mut self, hidden: usize, noun: &str) {
        if hidden > 0 {
            self.paragraph(&format!("… and {}.", counted(hidden as u64, &format!("more {noun}"))));
        }
    }

    fn paragraph(&mut self, lines: &str) {
        if !lines.is_empty() {
            self.text.extend([lines.trim_end(), "\n\n"]);
        }
    }
}

fn mark(tone: Tone) -> &'static str {
    match tone {
        Tone::Bad => "❌",
        Tone::Warn => "⚠️",
        Tone::Good => "✅",
        Tone::Quiet => "➖",
    }
}

fn text(raw: &str) -> String {
    markup::text(&clipped(raw, MAX_TEXT_CHARS))
}

fn code(raw: &str) -> String {
    markup::code(&clipped(raw, MAX_TEXT_CHARS))
}

fn prose(raw: &str) -> String {
    markup::prose(&clipped(raw, 3 * MAX_TEXT_CHARS))
}
