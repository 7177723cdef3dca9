//! What `publish` did, table by table.

use std::collections::BTreeMap;
use std::time::Duration;

use anstyle::Style;
use indexmap::IndexMap;
use ingestia::{EntityAction as Action, Project, Publication, Published};
use serde_json::{Value, json};

use super::text::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, inert, number, paint};
use super::{headline, join_counts, listed};

const ACTIONS: [(Action, Style, &str); 7] = [
    (Action::Created, GREEN, "created"),
    (Action::Updated, CYAN, "updated"),
    (Action::Deleted, CYAN, "deleted"),
    (Action::Unchanged, DIM, "unchanged"),
    (Action::Stale, YELLOW, "stale"),
    (Action::Blocked, YELLOW, "blocked"),
    (Action::Failed, RED, "failed"),
];

/// The entities of one table, or those that the tables share.
pub struct Group<'a> {
    table: Option<String>,
    entities: Vec<&'a Published>,
}

impl<'a> Group<'a> {
    /// Groups the entities: shared ones first, then the declared tables in order, then tables that are no longer
    /// declared.
    pub fn all(project: &Project, publication: &'a Publication) -> Vec<Self> {
        let names = [None].into_iter().chain(project.tables().iter().map(|table| Some(table.name())));
        let mut groups: IndexMap<_, _> = names.map(|name| (name, Vec::new())).collect();
        for entity in &publication.entities {
            groups.entry(entity.table.clone()).or_default().push(entity);
        }
        let groups = groups.into_iter().map(|(table, entities)| Self { table, entities });
        groups.filter(|group| group.table.is_some() || !group.entities.is_empty()).collect()
    }

    fn has(&self, action: Action) -> bool {
        self.entities.iter().any(|entity| entity.action == action)
    }

    pub fn has_failed(&self) -> bool {
        self.has(Action::Failed) || self.has(Action::Blocked)
    }

    fn status_style(&self) -> (Style, &'static str, &'static str) {
        let is_all = |actions: &[Action]| self.entities.iter().all(|entity| actions.contains(&entity.action));
        match () {
            () if self.has(Action::Failed) => (RED, "✗", "failed"),
            () if self.has(Action::Blocked) => (YELLOW, "-", "blocked"),
            () if is_all(&[Action::Unchanged]) => (DIM, "=", "unchanged"),
            () if is_all(&[Action::Unchanged, Action::Stale]) => (YELLOW, "!", "stale"),
            () if is_all(&[Action::Deleted, Action::Stale]) => (GREEN, "✓", "pruned"),
            () => (GREEN, "✓", "published"),
        }
    }

    pub fn json(&self) -> Option<Value> {
        Some(
            json!({"table": self.table.as_ref()?, "status": self.status_style().2, "entities": self.entities}),
        )
    }

    pub fn text(&self, dry_run: bool, verbose: bool) -> String {
        let (style, mark, word) = self.status_style();
        let status_text = if dry_run && mark == "✓" { format!("would be {word}") } else { word.to_owned() };
        let name = self.table.as_deref().unwrap_or("(shared)");
        let details = ACTIONS.iter().filter_map(|(action, ..)| self.detail(*action, dry_run));
        // Successful writes are only counted. Deleted, stale and failed entities are listed by name.
        let mut shown = self.entities.clone();
        shown.retain(|entity| match entity.action {
            Action::Unchanged => false,
            Action::Created | Action::Updated => dry_run || verbose,
            Action::Blocked => verbose,
            _ => true,
        });
        shown.sort_by_key(|entity| matches!(entity.action, Action::Created | Action::Updated));
        headline(style, mark, name, &status_text, &Vec::from_iter(details))
            + &listed(shown.into_iter().map(|entity| line(entity, dry_run)), verbose)
    }

    /// Counts the entities with one action by kind, as in "1 table, 2 edges created". Unchanged entities get one total.
    fn detail(&self, action: Action, dry_run: bool) -> Option<String> {
        let mut kinds = BTreeMap::new();
        for entity in self.entities.iter().filter(|entity| entity.action == action) {
            *kinds.entry(entity.kind).or_insert(0) += 1;
        }
        let counts = kinds.iter().map(|(kind, &count)| counted(count, &kind.to_string()));
        match kinds.values().sum() {
            0 => None,
            _ if action != Action::Unchanged => {
                Some(format!("{} {}", Vec::from_iter(counts).join(", "), action_label(action, dry_run)))
            }
            all => Some(format!("{} up to date", number(all))),
        }
    }
}

fn action_label(action: Action, dry_run: bool) -> String {
    match action {
        Action::Created if dry_run => "to create".to_owned(),
        Action::Updated if dry_run => "to update".to_owned(),
        Action::Deleted if dry_run => "to delete".to_owned(),
        other => other.to_string(),
    }
}

fn line(entity: &Published, dry_run: bool) -> String {
    let style = ACTIONS.iter().find(|(action, ..)| *action == entity.action).map_or(DIM, |entry| entry.1);
    let action = action_label(entity.action, dry_run);
    // The reason for a failure is already in its diagnostic.
    let reason = entity.reason.as_ref().filter(|_| entity.action != Action::Failed);
    let reason = reason.map_or(String::new(), |reason| paint(DIM, format!("  {}", inert(reason))));
    format!(
        "{} {} {}{reason}",
        paint(style, format!("{action:<9}")),
        paint(DIM, entity.kind),
        inert(&entity.name)
    )
}

fn count(publication: &Publication, action: Action) -> usize {
    publication.entities.iter().filter(|entity| entity.action == action).count()
}

pub fn counts(publication: &Publication) -> Value {
    ACTIONS.iter().map(|(action, _, word)| (*word, count(publication, *action))).collect()
}

/// Renders the last line of `publish`.
pub fn total(publication: &Publication, dry_run: bool, elapsed: Duration) -> String {
    let counts = join_counts(ACTIONS.map(|(action, style, word)| (count(publication, action), style, word)));
    let counts = if counts.is_empty() { "nothing to publish".to_owned() } else { counts };
    let title = format!("{}{}:", if dry_run { "Dry run for " } else { "" }, inert(&publication.destination));
    let mut line = format!("{} {counts} in {:.1} s.", paint(BOLD, title), elapsed.as_secs_f64());
    if dry_run {
        line += " Nothing was written.";
    }
    if publication.entities.iter().any(|entity| entity.action == Action::Stale && entity.reason.is_none()) {
        line += " --prune removes what is stale.";
    }
    line + "\n"
}
