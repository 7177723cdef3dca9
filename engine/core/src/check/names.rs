//! Naming rules for catalogs, schemas, tables, columns and rules.

use crate::diagnostic::{Code, Diagnostic};
use crate::document::Place;
use crate::paths::is_reserved_folder;
use crate::suggest::code;
use crate::text::fold;
use crate::types::DataType;

/// File systems allow 255 bytes, and `_quarantine` or `_partition_` has to fit as well.
const LONGEST: usize = 200;

/// Returns a valid name that is as close to `name` as possible: `Order No.` gives `order_no`.
pub fn tidy(name: &str) -> String {
    let spelt = name.replace('%', " pct ").replace('#', " no ").to_lowercase();
    let words: Vec<_> = spelt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let tidy = words.join("_");
    let tidy = tidy[..tidy.floor_char_boundary(LONGEST / 2)].trim_end_matches('_');
    if tidy.is_empty() { "unnamed".to_owned() } else { tidy.to_owned() }
}

fn problem(name: &str, refused: &str) -> Option<String> {
    if name.is_empty() {
        return Some("is empty".to_owned());
    }
    if name.len() > LONGEST {
        return Some(format!("is longer than {LONGEST} bytes"));
    }
    Some(match name.chars().find(|c| c.is_whitespace() || c.is_control() || refused.contains(*c))? {
        ' ' => "holds a space".to_owned(),
        other => format!("holds {}", code(&other.to_string())),
    })
}

/// Why Delta cannot store a column or field of this name.
fn unstorable(name: &str) -> Option<String> {
    problem(name, ",;{}()=")
}

/// The first field of a struct, at any depth, whose name Delta cannot store, and why.
pub(crate) fn unstorable_field(data_type: &DataType) -> Option<(&str, String)> {
    match data_type {
        DataType::Array(item) => unstorable_field(item),
        DataType::Map(key, value) => unstorable_field(key).or_else(|| unstorable_field(value)),
        DataType::Struct(fields) => fields.iter().find_map(|(name, field)| {
            unstorable(name).map(|problem| (name.as_str(), problem)).or_else(|| unstorable_field(field))
        }),
        _ => None,
    }
}

/// Why a column cannot have this name.
pub fn column_problem(name: &str) -> Option<String> {
    let reserved = || "starts with `_`, which is reserved for the columns that Ingestia adds".to_owned();
    name.starts_with('_').then(reserved).or_else(|| unstorable(name))
}

/// Why a catalog, schema or table cannot have this name. Each is a folder, and a part of a dotted name.
pub fn folder_problem(name: &str) -> Option<String> {
    let reserved = || "is a folder name reserved inside tables".to_owned();
    is_reserved_folder(name).then(reserved).or_else(|| problem(name, "./\\:*?\"<>|`"))
}

pub(super) fn folder(what: &str, name: &str, place: &Place) -> Option<Diagnostic> {
    let diagnostic =
        place.error(Code::InvalidName, format!("the {what} name {} {}", code(name), folder_problem(name)?));
    Some(diagnostic.with_help(format!("it names a folder of the lake; try {}", code(&tidy(name)))))
}

/// Checks a rule's name. Reports and the quarantine list it together with the built-in checks, so it must not clash
/// with those.
pub(super) fn rule(name: &str, is_primary_key: bool, place: &Place) -> Option<Diagnostic> {
    let folded = fold(name);
    let built_in = folded == "malformed"
        || folded == crate::plan::FILTER_CHECK
        || (folded == "key" && !is_primary_key)
        || ["type:", "not_null:"].iter().any(|prefix| folded.starts_with(prefix));
    let problem = if built_in {
        "belongs to a built-in check"
    } else if name.trim().is_empty() {
        "is empty"
    } else if name.contains(char::is_control) {
        "holds a control character"
    } else {
        return None;
    };
    let diagnostic = place.error(Code::InvalidName, format!("the name {} {problem}", code(name)));
    Some(diagnostic.with_help(format!("choose another, such as {}", code(&format!("{}_rule", tidy(name))))))
}
