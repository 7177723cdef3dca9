//! `get_json_object`: parses Spark's JSON paths and selects values with them.

mod document;

use self::document::Json;
use crate::call::{RowResult, Stop};
use crate::prepared::{Constants, Kernel, PreparedArgument};

#[derive(PartialEq)]
enum Selector {
    Key(String),
    Index(usize),
    /// `[*]`
    Every,
}

/// How a selected value is written, which depends on the wildcards before it.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Bare,
    Quoted,
    Flattened,
}

pub(super) fn kernel(constants: Constants<'_>) -> Kernel {
    let path = PreparedArgument::new(constants, 1, |text| path(text).ok_or(Stop::Null));
    Box::new(move |call| {
        let mut path = path.cache();
        call.map2(|json: &str, written| -> RowResult<String> {
            let path = path.get(written)?;
            let mut out = Vec::new();
            let found = select(&Json::parse(json)?, path, Style::Bare, &mut out);
            found.then(|| out.join(" ")).ok_or(Stop::Null)
        })
    })
}

/// Parses a path. Returns `None` if it is malformed or, like `$.*`, never selects anything.
fn path(text: &str) -> Option<Vec<Selector>> {
    let mut rest = text.strip_prefix('$')?;
    let mut selectors = Vec::new();
    while !rest.is_empty() {
        let selector;
        (selector, rest) = if let Some(after) = rest.strip_prefix('.') {
            let (key, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            (key_selector(key)?, after)
        } else if let Some(after) = rest.strip_prefix("['") {
            let (key, after) = after.split_once("']").filter(|(key, _)| !key.contains('\''))?;
            (key_selector(key)?, after)
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (if index == "*" { Selector::Every } else { Selector::Index(index.parse().ok()?) }, after)
        };
        selectors.push(selector);
    }
    Some(selectors)
}

fn key_selector(key: &str) -> Option<Selector> {
    (!key.is_empty() && key != "*").then(|| Selector::Key(key.trim_start().to_owned()))
}

/// Appends the values that the path selects, and returns whether there were any.
fn select(json: &Json<'_>, path: &[Selector], style: Style, out: &mut Vec<String>) -> bool {
    match (json, path) {
        (Json::Text(text), []) if style == Style::Bare => out.push(text.to_string()),
        (Json::Array(items), []) if style == Style::Flattened => {
            return select_each(items, path, style, out) > 0;
        }
        (_, []) => out.push(json.to_string()),
        (Json::Object(members), [Selector::Key(key), rest @ ..]) => {
            let mut named =
                members.iter().filter(|(name, value)| name == key && *value != Json::Word("null"));
            return named.any(|(_, value)| select(value, rest, style, out));
        }
        (Json::Array(items), [Selector::Index(index), rest @ ..]) => {
            let style = if rest.first() == Some(&Selector::Every) { Style::Quoted } else { style };
            return items.get(*index).is_some_and(|item| select(item, rest, style, out));
        }
        (Json::Array(items), [Selector::Every, rest @ ..]) => return select_every(items, rest, style, out),
        _ => return false,
    }
    true
}

fn select_each(items: &[Json<'_>], path: &[Selector], style: Style, out: &mut Vec<String>) -> usize {
    items.iter().filter(|item| select(item, path, style, out)).count()
}

fn select_every(items: &[Json<'_>], path: &[Selector], style: Style, out: &mut Vec<String>) -> bool {
    let (path, inner, always_array) = match path {
        [Selector::Every, rest @ ..] => (rest, Style::Flattened, true),
        _ if style == Style::Flattened => (path, style, false),
        _ => (path, Style::Quoted, style == Style::Quoted),
    };
    let mut selected = Vec::new();
    let count = select_each(items, path, inner, &mut selected);
    if always_array || count > 1 {
        out.push(format!("[{}]", selected.join(",")));
    } else if count == 1 {
        out.push(selected.join(","));
    }
    count > 0
}
