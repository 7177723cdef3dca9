//! Renders a plan for review. This module holds the wording that the `text` and `markdown` renderers share.

mod markdown;
mod text;

use anstyle::Style;
use ingestia::{Action, AffectedColumn, AffectedConsumer, PendingFile, Preview};

pub use self::markdown::markdown;
pub use self::text::{saved, table, total};
use super::text::{CYAN, DIM, GREEN, RED, YELLOW, counted, size};

/// The flags that control how much of a plan is shown.
#[derive(Clone, Copy)]
pub struct RenderOptions {
    pub explain: bool,
    pub verbose: bool,
}

/// The order of actions in the summary line.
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

/// How a planned action is displayed.
struct ActionStyle {
    style: Style,
    mark: &'static str,
    /// The text after a table's name.
    status_text: &'static str,
    /// The text after a count of tables.
    summary: &'static str,
}

fn action_style(preview: &Preview) -> ActionStyle {
    let (style, mark, status_text, summary) = match preview.action {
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
    ActionStyle { style, mark, status_text, summary }
}

/// Returns the number of tables with each action, and the action's style and label.
fn counts(previews: &[Preview], failed: usize) -> Vec<(usize, Style, &'static str)> {
    let counts = ACTIONS.into_iter().filter_map(|action| {
        let matching = || previews.iter().filter(move |preview| preview.action == action);
        let ActionStyle { style, summary, .. } = action_style(matching().next()?);
        Some((matching().count(), style, summary))
    });
    counts.chain((failed > 0).then_some((failed, RED, "failed"))).collect()
}

/// Whether to list the load steps. They are shown under `--verbose`, and for a table with no earlier state to compare
/// with.
fn shows_steps(preview: &Preview, options: RenderOptions) -> bool {
    let is_new = preview.pending_files.is_some() && preview.version.is_none();
    options.verbose || is_new || matches!(preview.action, Action::Create | Action::Unknown)
}

/// Returns the changes to list. A new table's first change, "create the table", is skipped, because the headline and
/// the steps already say so.
fn changes(preview: &Preview) -> &[ingestia::Change] {
    let is_new =
        preview.action == Action::Create || (preview.pending_files.is_some() && preview.version.is_none());
    preview.changes.get(usize::from(is_new)..).unwrap_or_default()
}

fn pending(preview: &Preview) -> &[PendingFile] {
    preview.pending_files.as_deref().unwrap_or_default()
}

/// Describes the number and size of files, as in "2 files, 3 kB".
fn count_and_size(files: &[PendingFile]) -> String {
    let count = counted(files.len() as u64, "file");
    match files.iter().map(|file| file.bytes).sum() {
        0 => count,
        bytes => format!("{count}, {}", size(bytes)),
    }
}

fn file_details(file: &PendingFile) -> String {
    let note = match (file.replaces, file.changed) {
        (true, _) if file.withdrawn => Some("withdrawn upstream, so its rows go"),
        (true, _) => Some("changed, and replaces its earlier rows"),
        (false, true) => Some("changed"),
        (false, false) => None,
    };
    let parts = (file.bytes > 0).then(|| size(file.bytes)).into_iter().chain(note.map(str::to_owned));
    parts.collect::<Vec<_>>().join(", ")
}

/// Returns the upstream and downstream tables as titled groups, or nothing if the table has no work to do.
fn neighbours(preview: &Preview) -> impl Iterator<Item = (&'static str, &[String])> {
    let waits = if preview.action == Action::Blocked { "Blocked by" } else { "Runs after" };
    let groups = [(waits, &preview.waits_for[..]), ("Downstream", &preview.downstream[..])];
    groups.into_iter().filter(|(_, tables)| !tables.is_empty() && preview.action != Action::Nothing)
}

/// Returns the columns and consumers that a table's changes affect, as titled groups. Each entry is a name and a short
/// description.
fn affected(preview: &Preview, options: RenderOptions) -> [(&'static str, Vec<(String, String)>); 4] {
    let column = |AffectedColumn { table, column, through, .. }: &AffectedColumn| match column {
        Some(column) => (format!("{table}.{column}"), format!("from {}", through.join(", "))),
        None => (table.clone(), format!("all rows, by way of {}", through.join(", "))),
    };
    let consumer = |AffectedConsumer { name, kind, owner, .. }: &AffectedConsumer| {
        (name.clone(), owner.as_ref().map_or(kind.clone(), |owner| format!("{kind} of {owner}")))
    };
    // The steps already list the inherited marks.
    let is_redundant = shows_steps(preview, options) || preview.action == Action::Nothing;
    let marks = preview.inherited_marks.iter().filter(|_| !is_redundant);
    let keys = preview.inherited_keys.iter().filter(|_| preview.action != Action::Nothing);
    let in_section = |section: &str| {
        let own = Vec::from_iter(keys.clone().filter_map(|key| key.strip_prefix(section)?.strip_prefix('.')));
        (!own.is_empty()).then(|| (section.to_owned(), own.join(", ")))
    };
    let by_section = ["table", "source"].into_iter().filter_map(in_section).collect();
    [
        (
            "Sensitive by inheritance",
            marks.map(|mark| (mark.column.clone(), format!("from {}", mark.from))).collect(),
        ),
        ("From the project's defaults", by_section),
        ("Affected columns", preview.affected_columns.iter().map(column).collect()),
        ("Affected consumers", preview.affected_consumers.iter().map(consumer).collect()),
    ]
}
