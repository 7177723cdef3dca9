//! Builds the tree from the YAML parser's events, with limits on size and depth. JSON is parsed as a subset of YAML.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Content, Entry, File, Node, ScalarKind, syntax};
use crate::diagnostic::{Code, Diagnostic};
use crate::suggest::code;

const MAX_DEPTH: usize = 32;
/// The maximum number of values in a file once its aliases are expanded. Long text counts as several.
const MAX_VALUES: usize = 500_000;

type ParseResult<T> = Result<T, Box<Diagnostic>>;

/// Returns the root of the file's single document, and the errors that did not stop the parser.
pub(super) fn tree(file: &Arc<File>) -> ParseResult<(Node, Vec<Diagnostic>)> {
    let events = Parser::new_from_str(&file.text);
    let mut builder =
        Builder { file, events, anchors: HashMap::new(), values: 0, end: 0, diagnostics: Vec::new() };
    let mut root = Node::new(0..0, Content::Scalar(ScalarKind::Null, String::new()));
    while let Some(node) = builder.node(0)? {
        if root.is_null() {
            root = node;
        } else if !node.is_null() {
            let diagnostic = file.place(node.span).error(Code::Syntax, "a second YAML document starts here");
            return Err(diagnostic.with_help("put each table in a file of its own").into());
        }
    }
    Ok((root, builder.diagnostics))
}

struct Builder<'a> {
    file: &'a Arc<File>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    values: usize,
    /// The end offset of the last scalar, alias or closing bracket.
    end: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Builder<'_> {
    /// The next value, or None at the end of the enclosing list, mapping or file.
    fn node(&mut self, depth: usize) -> ParseResult<Option<Node>> {
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| syntax::explain(self.file, &error))?;
            let span = span.byte_range().unwrap_or_default();
            self.check_limits(1, depth, &span)?;
            self.end = self.end.max(end_of(&event, &self.file.text, &span));
            let as_text = self.tagged_as_text(event.tag(), &span);
            let anchor = event.anchor_id();
            let content = match event {
                Event::Scalar { value, style, .. } => {
                    let plain = matches!(style, ScalarStyle::Plain { .. }) && !as_text;
                    let kind = if plain { ScalarKind::of(&value) } else { ScalarKind::Text };
                    Content::Scalar(kind, if span.is_empty() && plain { String::new() } else { value.into() })
                }
                Event::SequenceStart { .. } => self.list(depth + 1)?,
                Event::MappingStart { .. } => self.map(depth + 1)?,
                Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth, span).map(Some),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => break,
                _ => continue,
            };
            let node = Node::new(span, content);
            if let Some(anchor) = anchor {
                self.check_limits(size(&node).0, depth, &node.span)?;
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> ParseResult<Content> {
        let items = std::iter::from_fn(|| self.node(depth).transpose());
        items.collect::<ParseResult<_>>().map(Content::List)
    }

    fn map(&mut self, depth: usize) -> ParseResult<Content> {
        let mut entries = IndexMap::<String, Entry>::new();
        let mut inherited = Vec::new();
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else { break };
            let place = self.file.place(key.span.clone());
            let Content::Scalar(_, name) = key.content else {
                let diagnostic = place.error(Code::Syntax, "a key must be text, not a list or mapping");
                return Err(diagnostic.with_help("put text that starts with `{` or `[` in quotes").into());
            };
            let written = self.file.text.get(key.span.clone()).unwrap_or_default();
            // YAML reads a no-break space, or a comment in JSON, as the start of a key.
            if written.starts_with(char::is_whitespace)
                || written.starts_with("//")
                || written.starts_with("/*")
            {
                let diagnostic =
                    place.error(Code::Syntax, "this key starts like a comment, or with an unusual space");
                let quote = || diagnostic.with_help("remove that, or put the key in quotes");
                return Err(syntax::likely_cause(self.file).unwrap_or_else(quote).into());
            }
            if written == "<<" {
                inherited.push(value);
            } else if let Some(first) = entries.get(&name) {
                let line = self.file.line_at(first.key.start).0 + 1;
                let diagnostic = place.error(Code::DuplicateKey, format!("{} is given twice", code(&name)));
                self.diagnostics
                    .push(diagnostic.with_help(format!("remove or rename this one, or that on line {line}")));
            } else {
                entries.insert(name, Entry { key: key.span, value, end: self.end, file: None });
            }
        }
        // Inherited entries come first, as in PyYAML, since the order of columns is the table's.
        let mut all = IndexMap::new();
        inherited.into_iter().for_each(|parent| self.inherit(parent, &mut all));
        all.extend(entries);
        Ok(Content::Map(all))
    }

    /// Adds the entries of a merge key (`<<`). If several mappings have a key, the first wins.
    fn inherit(&mut self, parent: Node, into: &mut IndexMap<String, Entry>) {
        match parent.content {
            Content::Map(entries) => {
                for (name, entry) in entries {
                    into.entry(name).or_insert(entry);
                }
            }
            Content::List(parents) => parents.into_iter().for_each(|parent| self.inherit(parent, into)),
            Content::Scalar(..) => {
                let diagnostic = self.file.place(parent.span).error(Code::Syntax, "`<<` takes a mapping");
                self.diagnostics
                    .push(diagnostic.with_help("write `<<: *name`, where `&name` marks a mapping"));
            }
        }
    }

    fn alias(&mut self, anchor: usize, depth: usize, span: Range<usize>) -> ParseResult<Node> {
        let Some((values, height)) = self.anchors.get(&anchor).map(size) else {
            let diagnostic =
                self.file.place(span).error(Code::Syntax, "this alias is inside the value that it names");
            return Err(diagnostic.with_help("write the value out").into());
        };
        self.check_limits(values, depth + height, &span)?;
        Ok(self.anchors[&anchor].clone())
    }

    fn check_limits(&mut self, values: usize, depth: usize, span: &Range<usize>) -> ParseResult<()> {
        self.values += values;
        let message = if depth > MAX_DEPTH {
            format!("the file is nested more than {MAX_DEPTH} levels deep")
        } else if self.values > MAX_VALUES {
            format!("the file has more than {MAX_VALUES} values, with its aliases expanded")
        } else {
            return Ok(());
        };
        let diagnostic = self.file.place(span.clone()).error(Code::Limit, message);
        Err(diagnostic.with_help("no dictionary needs that; check that this is the right file").into())
    }

    fn tagged_as_text(&mut self, tag: Option<&Tag>, span: &Range<usize>) -> bool {
        let Some(tag) = tag else { return false };
        if tag.core_suffix().is_none() {
            let message = format!("the YAML tag {} means nothing here", code(&tag.original()));
            let diagnostic = self.file.place(span.clone()).error(Code::Syntax, message);
            self.diagnostics.push(diagnostic.with_help("put text that starts with `!` in quotes"));
        }
        tag.core_suffix() == Some("str")
    }
}

/// Returns where an event's text ends, or 0 if it has none. The parser's spans may include trailing spaces and a
/// comment.
fn end_of(event: &Event, text: &str, span: &Range<usize>) -> usize {
    let written = text.get(span.clone()).unwrap_or_default();
    let length = match (event, written.bytes().next()) {
        (
            Event::Scalar {
                style: ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. }, ..
            },
            Some(quote),
        ) => {
            let mut rest = written.bytes().enumerate().skip(1).peekable();
            loop {
                match rest.next() {
                    Some((_, b'\\')) if quote == b'"' => _ = rest.next(),
                    Some((_, b'\''))
                        if quote == b'\'' && rest.next_if(|(_, next)| *next == quote).is_some() => {}
                    Some((at, byte)) if byte == quote => break at + 1,
                    Some(_) => {}
                    None => break written.len(),
                }
            }
        }
        (Event::Scalar { .. } | Event::Alias { .. }, Some(_)) => written.trim_end().len(),
        (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, Some(b']' | b'}')) => 1,
        _ => return 0,
    };
    span.start + length
}

/// Returns how many values a node counts as, and its height.
fn size(node: &Node) -> (usize, usize) {
    let add = |(values, height): (usize, usize), (more, below): (usize, usize)| {
        (values + more, height.max(below + 1))
    };
    match &node.content {
        Content::Scalar(_, text) => (1 + text.len() / 64, 0),
        Content::List(items) => items.iter().map(size).fold((1, 0), add),
        Content::Map(entries) => {
            let keys: usize = entries.keys().map(|key| 1 + key.len() / 64).sum();
            entries.values().map(|entry| size(&entry.value)).fold((1 + keys, 0), add)
        }
    }
}
