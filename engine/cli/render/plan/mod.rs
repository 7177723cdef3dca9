//! A plan, for someone who has to approve it: the words that its text and its Markdown share.

mod markdown;
mod text;

use anstyle::Style;
use ingestia::{Action, AffectedColumn, AffectedConsumer, PendingFile, Preview};

pub use self::markdown::markdown;
pub use self::text::{saved, table, total};
use super::text::{CYAN, DIM, GREEN, RED, YELLOW, counted, size};

/// How much of a plan was asked for.
#[derive(Clone, Copy)]
pub struct Shown {
    pub explain: bool,
    pub verbose: bool,
}

/// The order of the summary.
const ACTIONS: [Action; 10] = [
    Action::Create,
    Action::Change,
    Action::Migrate,
    Action::Rebuild,
    Action::Load,
    Action::Remove,
    Action::Stop,
    Action::Blocked,
    Action::Nothing,
    Action::Unknown,
];

struct Look {
    style: Style,
    mark: &'static str,
    /// After the table's name.
    verdict: &'static str,
    /// After a count of tables.
    summary: &'static str,
}

fn look(preview: &Preview) -> Look {
    let (style, mark, verdict, summary) = match preview.action {
        Action::Create => (GREEN, "+", "will be created", "to create"),
        Action::Load => (CYAN, "~", "will be loaded", "to load"),
        Action::Change => (YELLOW, "~", "will be changed", "to change"),
        Action::Migrate => (YELLOW, "±", "must be rewritten, with --migrate", "to migrate"),
        Action::Rebuild => (YELLOW, "±", "will be rebuilt", "to rebuild"),
        Action::Remove => (RED, "-", "is no longer declared", "no longer declared"),
        Action::Stop => (RED, "✗", "cannot be applied", "that cannot be applied"),
        Action::Blocked => (YELLOW, "-", "is blocked", "blocked"),
        Action::Nothing if preview.pending_files.is_some() => (DIM, "=", "is up to date", "up to date"),
        Action::Nothing => (DIM, "=", "is unchanged", "unchanged"),
        _ => (CYAN, "•", "as declared", "declared"),
    };
    Look { style, mark, verdict, summary }
}

/// How many tables have each action, and its words.
fn counts(previews: &[Preview], failed: usize) -> Vec<(usize, Style, &'static str)> {
    let counts = ACTIONS.into_iter().filter_map(|action| {
        let alike = || previews.iter().filter(move |preview| preview.action == action);
        let Look { style, summary, .. } = look(alike().next()?);
        Some((alike().count(), style, summary))
    });
    counts.chain((failed > 0).then_some((failed, RED, "failed"))).collect()
}

/// The steps are the news of a table that has nothing to be compared with.
fn shows_steps(preview: &Preview, shown: Shown) -> bool {
    let is_new = preview.pending_files.is_some() && preview.version.is_none();
    shown.verbose || is_new || matches!(preview.action, Action::Create | Action::Unknown)
}

/// The verdict and the steps tell of a new table, so "create the table" need not.
fn changes(preview: &Preview) -> &[ingestia::Change] {
    let is_new =
        preview.action == Action::Create || (preview.pending_files.is_some() && preview.version.is_none());
    preview.changes.get(usize::from(is_new)..).unwrap_or_default()
}

fn pending(preview: &Preview) -> &[PendingFile] {
    preview.pending_files.as_deref().unwrap_or_default()
}

/// "2 files, 3 kB".
fn amount(files: &[PendingFile]) -> String {
    let count = counted(files.len() as u64, "file");
    match files.iter().map(|file| file.bytes).sum() {
        0 => count,
        bytes => format!("{count}, {}", size(bytes)),
    }
}

fn about(file: &PendingFile) -> String {
    let news = match (file.replaces, file.changed) {
        (true, _) if file.withdrawn => Some("withdrawn upstream, so its rows go"),
        (true, _) => Some("changed, and replaces its earlier rows"),
        (false, true) => Some("changed"),
        (false, false) => None,
    };
    let parts = (file.bytes > 0).then(|| size(file.bytes)).into_iter().chain(news.map(str::to_owned));
    parts.collect::<Vec<_>>().join(", ")
}

/// The tables around one that has news, each group with its title.
fn neighbours(preview: &Preview) -> impl Iterator<Item = (&'static str, &[String])> {
    let waits = if preview.action == Action::Blocked { "Blocked by" } else { "Runs after" };
    let groups = [(waits, &preview.waits_for[..]), ("Downstream", &preview.downstream[..])];
    groups.into_iter().filter(|(_, tables)| !tables.is_empty() && preview.action != Action::Nothing)
}

/// What a table's changes reach, each group with its title. An entry is a name and a few words about it.
fn affected(preview: &Preview, shown: Shown) -> [(&'static str, Vec<(String, String)>); 3] {
    let column = |AffectedColumn { table, column, through, .. }: &AffectedColumn| match column {
        Some(column) => (format!("{table}.{column}"), format!("from {}", through.join(", "))),
        None => (table.clone(), format!("all rows, by way of {}", through.join(", "))),
    };
    let consumer = |AffectedConsumer { name, kind, owner, .. }: &AffectedConsumer| {
        (name.clone(), owner.as_ref().map_or(kind.clone(), |owner| format!("{kind} of {owner}")))
    };
    // The steps tell of these too.
    let is_told = shows_steps(preview, shown) || preview.action == Action::Nothing;
    let marks = preview.inherited_marks.iter().filter(|_| !is_told);
    [
        (
            "Sensitive by inheritance",
            marks.map(|mark| (mark.column.clone(), format!("from {}", mark.from))).collect(),
        ),
        ("Affected columns", preview.affected_columns.iter().map(column).collect()),
        ("Affected consumers", preview.affected_consumers.iter().map(consumer).collect()),
    ]
}
