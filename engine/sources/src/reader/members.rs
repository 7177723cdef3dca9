//! A row of the quarantine as names and values.

use std::collections::HashMap;
use std::fmt;

use ingestia_core::text::{Kind, json};

use super::json_text;

/// The members of a `_row` object: each name with its verbatim JSON value. Names may repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Members(pub Vec<(String, String)>);

impl Members {
    /// The name of the only member for a line of JSON that could not be parsed.
    pub const LINE: &str = "_line";

    /// None if the text is not a JSON object.
    pub fn parse(object: &str) -> Option<Self> {
        let mut members = Vec::new();
        let read = json::members(object, |key, value| {
            let value = match value.kind {
                Kind::Null => "null".to_owned(),
                Kind::Text | Kind::Escaped => format!("\"{}\"", value.text),
                _ => value.text.to_owned(),
            };
            members.push((json::key(key).into_owned(), value));
        });
        read.ok().map(|()| Self(members))
    }

    /// Parses a row. Text that is not a JSON object becomes the single member [`Self::LINE`].
    pub fn of(row: &str) -> Self {
        Self::parse(row).unwrap_or_else(|| Self(vec![(Self::LINE.to_owned(), json_text(Some(row)))]))
    }

    pub fn renamed(mut self, names: &HashMap<String, String>) -> Self {
        for (name, _) in &mut self.0 {
            if let Some(new) = names.get(name) {
                name.clone_from(new);
            }
        }
        self
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (at, (name, value)) in self.0.iter().enumerate() {
            write!(f, "{}{}:{value}", if at == 0 { "" } else { "," }, json_text(Some(name)))?;
        }
        f.write_str("}")
    }
}
