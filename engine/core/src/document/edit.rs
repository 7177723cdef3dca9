//! Edits single keys of a YAML file, and preserves all other text.

use std::ops::Range;

use super::{Content, Document, Entry, Node, ScalarKind};
use crate::diagnostic::{Code, Diagnostic};
use crate::suggest::code;

type EditResult = Result<(), Box<Diagnostic>>;

/// A format-preserving YAML editor. Values are one line of YAML text, as [`scalar`] and [`sequence`] produce. A path is
/// the list of keys that leads to a value.
#[derive(Debug)]
pub(crate) struct Editor {
    name: String,
    pub document: Document,
}

impl Editor {
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Box<Diagnostic>> {
        Ok(Self { name: name.to_owned(), document: Document::parse(name, bytes)? })
    }

    /// Returns the current text, with LF line endings.
    pub fn text(&self) -> &str {
        &self.document.file.text
    }

    fn node(&self, path: &[&str]) -> Option<&Node> {
        if path.is_empty() { Some(&self.document.root) } else { Some(&self.entry(path)?.value) }
    }

    fn entry(&self, path: &[&str]) -> Option<&Entry> {
        let (key, above) = path.split_last()?;
        let Content::Map(entries) = &self.node(above)?.content else { return None };
        entries.get(*key)
    }

    pub fn keys(&self, path: &[&str]) -> Vec<String> {
        match self.node(path).map(|node| &node.content) {
            Some(Content::Map(entries)) => entries.keys().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// Returns the scalars of the list at `path`.
    pub fn items(&self, path: &[&str]) -> Vec<String> {
        let list = path.iter().fold(self.document.root(), |at, key| at.get(key));
        list.items().into_iter().flatten().filter_map(|item| Some(item.scalar()?.1.to_owned())).collect()
    }

    /// Returns the value at `path` in a canonical form that does not depend on how the file writes it.
    pub fn value(&self, path: &[&str]) -> Option<String> {
        self.node(path).filter(|node| !node.is_null()).map(canonical)
    }

    /// Sets the value at `path`, creating any missing parent mapping. `None` removes the key.
    pub fn set(&mut self, path: &[&str], value: Option<&str>) -> EditResult {
        let Some((key, above)) = path.split_last() else { return Ok(()) };
        match (self.entry(path), value) {
            (None, None) => return Ok(()),
            (Some(_), _) if !self.is_own(path) => return Err(self.cannot_edit(path)),
            (Some(entry), Some(value)) => {
                self.splice(entry.key.end..self.end(entry), &format!(": {value}"), path)?
            }
            (Some(entry), None) => self.splice(self.extent(entry, above), "", path)?,
            (None, Some(value)) => self.add(above, &format!("{}: {value}", scalar(key)), path)?,
        }
        // Read the value back, so that an edit that YAML parses differently is reported as an error.
        if self.value(path).as_deref() == value { Ok(()) } else { Err(self.cannot_edit(path)) }
    }

    /// Adds or removes a comment line above a key. Adds nothing in JSON, or when the key does not start its line.
    pub fn set_comment(&mut self, path: &[&str], comment: &str, is_wanted: bool) -> EditResult {
        let Some(start) = self.entry(path).map(|entry| entry.key.start) else { return Ok(()) };
        let (line, indent) = self.line_of(start);
        match self.comment(path, comment) {
            Some(found) if !is_wanted => self.splice(found, "", path),
            None if is_wanted && line + indent == start && !self.is_flow(&[]) => {
                self.splice(line..line, &format!("{:indent$}# {comment}\n", ""), path)
            }
            _ => Ok(()),
        }
    }

    /// Finds this comment among the comment lines directly above a key, and returns the byte range of its line.
    pub fn comment(&self, path: &[&str], comment: &str) -> Option<Range<usize>> {
        let mut end = self.line_of(self.entry(path)?.key.start).0;
        for line in self.text()[..end].split_inclusive('\n').rev() {
            if line.trim().strip_prefix('#')?.trim() == comment {
                return Some(end - line.len()..end);
            }
            end -= line.len();
        }
        None
    }

    fn add(&mut self, to: &[&str], entry: &str, path: &[&str]) -> EditResult {
        if let Some((key, above)) = to.split_last().filter(|_| self.entry(to).is_none()) {
            self.add(above, &format!("{}:", scalar(key)), path)?;
        }
        let Some(node) = self.node(to).filter(|_| self.is_own(to)) else {
            return Err(self.cannot_edit(path));
        };
        let line_end = |at: usize| at + self.text()[at..].find('\n').unwrap_or(self.text().len() - at);
        let last = if let Content::Map(entries) = &node.content {
            entries.values().max_by_key(|entry| entry.key.start)
        } else {
            None
        };
        let (at, text) = match (last, self.entry(to)) {
            (Some(last), _) if self.is_flow(to) => (self.end(last), format!(", {entry}")),
            (Some(last), _) => {
                (line_end(self.end(last)), format!("\n{:1$}{entry}", "", self.line_of(last.key.start).1))
            }
            (None, _) if self.is_flow(to) => (node.span.start + 1, entry.to_owned()),
            (None, Some(empty)) if self.is_flow(&to[..to.len() - 1]) => {
                (self.end(empty), format!(" {{{entry}}}"))
            }
            (None, Some(empty)) => {
                (line_end(empty.key.end), format!("\n{:1$}{entry}", "", self.line_of(empty.key.start).1 + 2))
            }
            (None, None) => return Err(self.cannot_edit(path)),
        };
        self.splice(at..at, &text, path)
    }

    /// Returns the range to delete for an entry. It includes an adjacent comma, or the entry's lines if nothing else is
    /// on them.
    fn extent(&self, entry: &Entry, within: &[&str]) -> Range<usize> {
        let text = self.text();
        let start = entry.key.start;
        let end = self.end(entry);
        let before = text[..start].trim_end_matches(' ');
        let after = text[end..].trim_start_matches(' ');
        match (before.strip_suffix(','), after.strip_prefix(',')) {
            (_, Some(rest)) if self.is_flow(within) => start..text.len() - rest.trim_start_matches(' ').len(),
            (Some(rest), _) if self.is_flow(within) => rest.len()..end,
            _ if before.ends_with('\n') && after.starts_with('\n') => {
                before.len()..text.len() - after.len() + 1
            }
            _ => start..text.len() - after.len(),
        }
    }

    /// Returns where an entry ends. A key without a value ends at its colon.
    fn end(&self, entry: &Entry) -> usize {
        let colon = self.text()[entry.key.end..].find(':').map_or(0, |at| entry.key.end + at + 1);
        entry.end.max(colon)
    }

    /// Whether the entry is written at `path` itself, rather than reached through an alias.
    fn is_own(&self, path: &[&str]) -> bool {
        let starts: Vec<_> =
            (1..=path.len()).filter_map(|depth| Some(self.entry(&path[..depth])?.key.start)).collect();
        let is_alias = |entry: &Entry| {
            matches!(entry.value.content, Content::Map(_)) && entry.value.span.start < entry.key.start
        };
        starts.is_sorted() && !self.entry(path).is_some_and(is_alias)
    }

    fn is_flow(&self, path: &[&str]) -> bool {
        self.node(path).is_some_and(|node| {
            matches!(node.content, Content::Map(_)) && self.text()[node.span.start..].starts_with('{')
        })
    }

    /// Returns the start offset and the indentation of the line that contains `at`.
    fn line_of(&self, at: usize) -> (usize, usize) {
        let start = self.text()[..at].rfind('\n').map_or(0, |end| end + 1);
        (start, self.text()[start..].bytes().take_while(|&byte| byte == b' ').count())
    }

    fn splice(&mut self, range: Range<usize>, with: &str, path: &[&str]) -> EditResult {
        let mut text = self.text().to_owned();
        text.replace_range(range, with);
        self.document = Document::parse(&self.name, text.as_bytes()).map_err(|_| self.cannot_edit(path))?;
        Ok(())
    }

    fn cannot_edit(&self, path: &[&str]) -> Box<Diagnostic> {
        let message = format!(
            "{} cannot be changed as this file spells it",
            code(&path[path.len().min(2)..].join("."))
        );
        Diagnostic::error(Code::CannotPatch, message)
            .in_file(&self.name)
            .with_help("write it out without aliases, or change it by hand")
            .into()
    }
}

fn canonical(node: &Node) -> String {
    match &node.content {
        Content::Scalar(ScalarKind::Text, text) => scalar(text),
        Content::Scalar(ScalarKind::Boolean, text) => text.to_lowercase(),
        Content::Scalar(_, text) => text.clone(),
        Content::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(canonical)).join(", ")),
        Content::Map(entries) => {
            let entries =
                entries.iter().map(|(key, entry)| format!("{}: {}", scalar(key), canonical(&entry.value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
    }
}

pub(crate) fn sequence<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", items.into_iter().map(scalar).collect::<Vec<_>>().join(", "))
}

/// Formats text as a YAML scalar. It is quoted unless YAML 1.1 would also read it as a plain string.
pub(crate) fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-./ ".contains(c))
        && !text.ends_with(' ')
        && ScalarKind::of(text) == ScalarKind::Text
        && !["y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\t' | '\n' => c.escape_default().to_string(),
        _ if c.is_control() || (c.is_whitespace() && c != ' ') || c == '\u{feff}' => {
            format!("\\u{:04x}", c as u32)
        }
        _ => c.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
# Mine.
flow: {a: 'it''s', b: \"x\\\"\" , c: [1, 2]}  # one
block:
    a: plain  # two
    b: |
      two
      lines

    c:
      - 1
empty: {}
none:  # three
last: {a: 1}";

    #[test]
    fn an_edit_changes_one_key_and_keeps_every_comment() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut editor = Editor::new("f", FILE.as_bytes()).unwrap();
            let paths = ["flow", "block", "empty", "none", "last", "new"]
                .map(|map| ["a", "b", "c", "d e"].map(|key| [map, key]))
                .concat();
            let mut model: Vec<_> = paths.iter().map(|path| editor.value(path)).collect();
            for _ in 0..12 {
                let at = random.usize(..paths.len());
                model[at] = random
                    .choice([None, Some("int"), Some("\"a, #b\""), Some("{t: [x, z]}")])
                    .unwrap()
                    .map(str::to_owned);
                let done = editor.set(&paths[at], model[at].as_deref());
                assert!(done.is_ok(), "seed {seed}, {:?}:\n{}", paths[at], editor.text());
                assert_eq!(Vec::from_iter(paths.iter().map(|path| editor.value(path))), model, "seed {seed}");
            }
            assert!(
                ["# Mine.", "# one", "# two", "# three"]
                    .iter()
                    .all(|comment| editor.text().contains(comment)),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn a_comment_comes_and_goes_and_an_alias_is_left_alone() {
        let text = "a: &shared {b: 1}\nc:\n  # Mine.\n  d: *shared\n";
        let mut editor = Editor::new("f", text.as_bytes()).unwrap();
        (0..2).for_each(|_| editor.set_comment(&["c", "d"], "Gone.", true).unwrap());
        assert_eq!(editor.text(), text.replace("  d:", "  # Gone.\n  d:"));
        editor.set_comment(&["c", "d"], "Gone.", false).unwrap();
        assert!(
            editor.set(&["c", "d", "b"], Some("2")).is_err()
                && editor.set(&["c", "d", "e"], Some("2")).is_err()
        );
        assert_eq!(editor.text(), text);
    }
}
