//! Validates a document against a JSON Schema, and words each violation for the author of a dictionary.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::{Content, Cursor, Document, Node, ScalarKind};
use crate::diagnostic::{Code, Diagnostic};
use crate::suggest::{closest, code, hint, list};

/// Validation stops after this many errors, since the file is then probably not a dictionary at all.
const MAX_ERRORS: usize = 500;

/// A compiled JSON Schema. It has no `$ref`, `anyOf` or `oneOf`, so each violation has one clear cause.
pub(crate) struct CompiledSchema {
    schema: Value,
    validator: Validator,
}

/// A schema violation: the key path of the invalid value, and its diagnostic.
type Violation = (Vec<String>, Diagnostic);

impl CompiledSchema {
    pub fn new(schema: Value) -> Self {
        let validator = jsonschema::validator_for(&schema).expect("our own schemas are valid");
        Self { schema, validator }
    }

    /// Reports the schema violations, and marks the offending nodes as invalid.
    pub(super) fn conform(&self, document: &mut Document, diagnostics: &mut Vec<Diagnostic>) {
        let json = to_json(&document.root);
        let mut unusable = Vec::new();
        let mut violations: Vec<Violation> = Vec::new();
        for error in self.validator.iter_errors(&json) {
            if violations.len() >= MAX_ERRORS {
                unusable.push(Vec::new());
                break;
            }
            let found = ErrorContext::new(self, document, &error);
            match error.kind() {
                Kind::AdditionalProperties { unexpected } => {
                    for key in unexpected.iter().take(MAX_ERRORS) {
                        violations.push(found.unknown_key(key));
                        unusable.push(found.path_to(key));
                    }
                }
                Kind::Required { property } => {
                    diagnostics.extend(found.missing_key(property.as_str().unwrap_or("")))
                }
                // A value of the wrong type often fails `enum` as well. Report it once.
                _ if violations.last().is_some_and(|(path, _)| *path == found.path) => {}
                _ => violations.push((found.path.clone(), found.bad_value())),
            }
        }
        for (path, diagnostic) in violations {
            unusable.push(path);
            diagnostics.push(diagnostic);
        }
        unusable.iter().for_each(|path| mark(&mut document.root, path));
    }
}

/// The value and the subschema that one validation error refers to.
struct ErrorContext<'a> {
    path: Vec<String>,
    at: Cursor<'a>,
    in_list: bool,
    schema: &'a Value,
}

impl<'a> ErrorContext<'a> {
    fn new(compiled: &'a CompiledSchema, document: &'a Document, error: &ValidationError) -> Self {
        let mut found =
            Self { path: Vec::new(), at: document.root(), in_list: false, schema: &compiled.schema };
        for step in error.instance_path().as_str().split('/').skip(1) {
            let step = step.replace("~1", "/").replace("~0", "~");
            found.in_list = found.at.items().is_some();
            if found.in_list {
                found.at = found.at.item(step.parse().unwrap_or(0));
                found.schema = &found.schema["items"];
            } else {
                found.at = found.at.get(&step);
                found.schema =
                    found.schema["properties"].get(&step).unwrap_or(&found.schema["additionalProperties"]);
                found.path.push(step);
            }
        }
        found
    }

    fn subject(&self) -> String {
        match (self.path.last(), self.in_list) {
            (None, _) => "the file".to_owned(),
            (Some(key), false) => code(key),
            (Some(key), true) => format!("an item of {}", code(key)),
        }
    }

    fn path_to(&self, key: &str) -> Vec<String> {
        self.path.iter().cloned().chain([key.to_owned()]).collect()
    }

    fn known_keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str())
    }

    fn unknown_key(&self, key: &str) -> Violation {
        let at = self.at.get(key);
        if let Some((before, cut)) = self.value_cut_before(key) {
            let diagnostic =
                cut.error(Code::Syntax, format!("the value of {} ends at its first comma", code(before)));
            return (
                self.path_to(before),
                diagnostic.with_help("inside `{ }`, put a value that holds a comma in quotes"),
            );
        }
        let diagnostic =
            at.name().error(Code::UnknownKey, format!("unknown key {} in {}", code(key), self.subject()));
        let help = match self.section_of(key) {
            Some(home) => format!("it belongs under `{home}`; check the indentation"),
            None if key.contains(':') => "put a space after the colon".to_owned(),
            None => hint(key, self.known_keys()),
        };
        (self.path_to(key), diagnostic.with_help(help))
    }

    /// Detects a value that an unquoted comma cut short, and returns its entry. YAML reads `{data_type: decimal(9,2)}`
    /// as two keys, the second being `2)` with no value.
    fn value_cut_before(&self, key: &str) -> Option<(&'a str, Cursor<'a>)> {
        let bare = |at: Cursor| at.scalar() == Some((ScalarKind::Null, ""));
        let before =
            self.at.entries().take_while(|(name, _)| *name != key).filter(|(_, at)| !bare(*at)).last()?;
        let (_, text) = before.1.scalar()?;
        let open = text.matches(['(', '<']).count() > text.matches([')', '>']).count();
        (bare(self.at.get(key)) && (open || key.contains(' '))).then_some(before)
    }

    /// Returns the child section that accepts `key`, which suggests wrong indentation.
    fn section_of(&self, key: &str) -> Option<&'a str> {
        self.known_keys().find(|home| self.schema["properties"][home]["properties"].get(key).is_some())
    }

    fn missing_key(&self, key: &str) -> Option<Diagnostic> {
        let misspelt = |(name, _): (&str, Cursor)| closest(name, self.known_keys()) == Some(key);
        if self.at.entries().any(misspelt) {
            return None;
        }
        let diagnostic =
            self.at.name().error(Code::MissingKey, format!("{} lacks the key `{key}`", self.subject()));
        let property = &self.schema["properties"][key];
        Some(diagnostic.with_help(match choices(property).as_slice() {
            [] => {
                format!("add it ({})", first_sentence(property["description"].as_str().unwrap_or_default()))
            }
            choices => format!("add it, with the value {}", list(choices.iter().copied().map(code), "or")),
        }))
    }

    fn bad_value(&self) -> Diagnostic {
        let subject = self.subject();
        let choices = choices(self.schema);
        let expected = expected(self.schema);
        let diagnostic = |message: String| self.at.error(Code::InvalidValue, message);
        let Some((kind, text)) = self.at.scalar() else {
            let empty =
                self.at.entries().next().is_none() && self.at.items().into_iter().flatten().next().is_none();
            let is = if self.at.items().is_some() { "a list" } else { "a mapping" };
            return if empty && expected.starts_with(is) {
                diagnostic(format!("{subject} is empty")).with_help("give it at least one entry")
            } else {
                diagnostic(format!("{subject} must be {expected}, not {is}")).with_help(self.example(""))
            };
        };
        if kind == ScalarKind::Null && self.path.is_empty() {
            return diagnostic("the file is empty".to_owned()).with_help(self.example(text));
        }
        if kind == ScalarKind::Null {
            let help = if text.is_empty() {
                format!("give it {expected}")
            } else {
                "put it in quotes if it is text".into()
            };
            return diagnostic(format!("{subject} has no value")).with_help(help);
        }
        if !choices.is_empty() {
            return diagnostic(format!("{subject} cannot be {}", code(text))).with_help(hint(text, choices));
        }
        match self.schema["patternErrorMessage"].as_str() {
            Some(help) => diagnostic(format!("{subject} cannot be {}", code(text))).with_help(help),
            // A misplaced value is not repeated: it could be a credential.
            None => diagnostic(format!("{subject} must be {expected}")).with_help(self.example(text)),
        }
    }

    /// Returns help text on how to write a value of the expected type in place of `text`.
    fn example(&self, text: &str) -> String {
        let required = self.schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let keys: Vec<_> = required.map(|key| format!("{key}: …")).collect();
        match types(self.schema).first().copied() {
            Some("boolean") => {
                "write `true` or `false`, without quotes; `yes`, `no`, `on` and `off` are text".into()
            }
            Some("array") => "write the items in brackets, as `[a, b]`".to_owned(),
            Some("object") if keys.is_empty() => "write `key: value` lines, indented below it".to_owned(),
            Some("object") => format!("write it as `{{{}}}`", keys.join(", ")),
            Some("integer") if text.parse::<u32>().is_ok() => "write it without quotes".to_owned(),
            Some("integer") => "write it in digits".to_owned(),
            _ => "put it in quotes if it is text".to_owned(),
        }
    }
}

/// Returns the first sentence of a description, formatted for use inside another sentence.
fn first_sentence(description: &str) -> String {
    let mut letters = description.split(". ").next().unwrap_or_default().trim_end_matches('.').chars();
    letters.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(letters).collect()
}

fn choices(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn types(schema: &Value) -> Vec<&str> {
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    types.iter().filter_map(Value::as_str).filter(|name| *name != "null").collect()
}

fn expected(schema: &Value) -> String {
    let choices = choices(schema);
    if !choices.is_empty() {
        return list(choices.into_iter().map(code), "or");
    }
    match types(schema).first().copied() {
        Some("object") => "a mapping of keys to values".to_owned(),
        Some("array") => "a list".to_owned(),
        Some("boolean") => "true or false".to_owned(),
        Some("integer") => format!("a whole number from 0 to {}", schema["maximum"]),
        _ => "text".to_owned(),
    }
}

fn to_json(node: &Node) -> Value {
    match &node.content {
        Content::Scalar(ScalarKind::Null, _) => Value::Null,
        Content::Scalar(ScalarKind::Boolean, text) => text.eq_ignore_ascii_case("true").into(),
        // The schema needs only a number's kind and size. Its exact text stays in the tree.
        Content::Scalar(ScalarKind::Number, text) => match text.parse::<i64>() {
            Ok(integer) => integer.into(),
            Err(_) => text.parse().unwrap_or(f64::MAX).clamp(f64::MIN, f64::MAX).into(),
        },
        Content::Scalar(ScalarKind::Text, text) => text.as_str().into(),
        Content::List(items) => items.iter().map(to_json).collect(),
        Content::Map(entries) => entries.iter().map(|(name, entry)| (name, to_json(&entry.value))).collect(),
    }
}

/// Marks the node at `path` as invalid. An invalid item invalidates its whole list, because dropping only that item
/// would shift the indexes of the others.
fn mark(node: &mut Node, path: &[String]) {
    match (&mut node.content, path) {
        (Content::Map(entries), [key, rest @ ..]) => {
            entries.get_mut(key).into_iter().for_each(|entry| mark(&mut entry.value, rest));
        }
        _ => node.invalid = true,
    }
}
