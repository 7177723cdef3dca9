//! A plan, for someone who has to approve it.

use anstyle::Style;
use ingestia::{ChangeClass, Level, PendingFile, Preview};

use super::text::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, inert, paint, size};
use super::{changes, headline, listed, tally};

/// What `apply` would do to a table.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Create,
    Load,
    Change,
    Migrate,
    Stop,
    Nothing,
    /// An offline plan knows no stored table.
    Unknown,
}

impl Action {
    const ALL: [Self; 7] =
        [Self::Create, Self::Load, Self::Change, Self::Migrate, Self::Stop, Self::Nothing, Self::Unknown];

    fn of(preview: &Preview) -> Self {
        let Some(files) = &preview.pending_files else { return Self::Unknown };
        match preview.changes.iter().map(|change| change.class).max() {
            Some(ChangeClass::Refused) => Self::Stop,
            Some(ChangeClass::Rewrite) => Self::Migrate,
            _ if preview.diagnostics.iter().any(|diagnostic| diagnostic.level == Level::Error) => Self::Stop,
            _ if preview.version.is_none() => Self::Create,
            Some(_) => Self::Change,
            None if files.is_empty() => Self::Nothing,
            None => Self::Load,
        }
    }

    /// Its colour, its mark, and its words in a table's line and in the total.
    fn look(self) -> (Style, &'static str, &'static str, &'static str) {
        match self {
            Self::Create => (GREEN, "+", "will be created", "to create"),
            Self::Load => (CYAN, "~", "will be loaded", "to load"),
            Self::Change => (YELLOW, "~", "will be changed", "to change"),
            Self::Migrate => (YELLOW, "±", "must be rewritten, with --migrate", "to migrate"),
            Self::Stop => (RED, "✗", "cannot be applied", "that cannot be applied"),
            Self::Nothing => (DIM, "=", "is up to date", "up to date"),
            Self::Unknown => (CYAN, "•", "as declared", "declared"),
        }
    }
}

pub fn table(preview: &Preview, explain: Option<&str>, verbose: bool) -> String {
    let (style, mark, verdict, _) = Action::of(preview).look();
    let version = preview.version.map(|version| format!("version {version}"));
    let details: Vec<_> = version.into_iter().chain([format!("plan {}", preview.fingerprint)]).collect();
    let mut text = headline(style, mark, &preview.table, verdict, &details);
    text += &section("Steps", &steps(&preview.steps));
    if preview.version.is_some() {
        text += &section("Changes to the stored table", &changes(&preview.changes, true));
    }
    if let Some(files) = &preview.pending_files {
        let bytes = files.iter().map(|file| file.bytes).sum();
        let title = format!("Pending: {}, {}", counted(files.len() as u64, "file"), size(bytes));
        text += &section(&title, &listed(files.iter().map(pending), verbose));
    }
    if let Some(explain) = explain {
        let lines: String = explain.lines().map(|line| format!("    {}\n", inert(line))).collect();
        text += &section("DataFusion plan", &lines);
    }
    text + "\n"
}

/// The last line of `plan`. `failed` tables could not be planned.
pub fn total(previews: &[Preview], failed: usize) -> String {
    let counts = Action::ALL.map(|action| {
        let (style, _, _, label) = action.look();
        (previews.iter().filter(|preview| Action::of(preview) == action).count(), style, label)
    });
    format!("{} {}.\n", paint(BOLD, "Plan:"), tally(counts.into_iter().chain([(failed, RED, "failed")])))
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n  {}\n{body}", paint(BOLD, title)) }
}

fn steps(steps: &[(String, Vec<String>)]) -> String {
    let width = steps.iter().map(|(verb, _)| verb.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for (verb, lines) in steps {
        for (n, line) in lines.iter().enumerate() {
            let verb = format!("{:<width$}", if n == 0 { verb } else { "" });
            text += &format!("    {}  {}\n", paint(CYAN, verb), inert(line));
        }
    }
    text
}

fn pending(file: &PendingFile) -> String {
    let (mark, note) = if file.changed { (paint(YELLOW, "~"), ", changed") } else { (paint(GREEN, "+"), "") };
    format!("{mark} {}  {}", inert(&file.file), paint(DIM, format!("{}{note}", size(file.bytes))))
}
