//! Checks Delta table properties, and normalizes their values to a form that every reader accepts.

use std::collections::BTreeMap;

use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::Table;
use crate::document::Cursor;
use crate::suggest::{closest, code, list};

/// The values that a table property accepts.
#[derive(Clone, Copy)]
enum PropertyKind {
    Flag,
    /// A flag that turns on a Delta feature which Ingestia does not write.
    Off(&'static str),
    /// The only accepted value, and the unsupported feature that any other value turns on.
    Only(&'static str, &'static str),
    AtLeast(i32),
    Bytes,
    Interval,
    OneOf(&'static [&'static str]),
    Text,
    Columns,
    /// The property cannot be set. Holds the help text.
    Forbidden(&'static str),
}

const COUNT: PropertyKind = PropertyKind::AtLeast(1);
const PROTOCOL: PropertyKind =
    PropertyKind::Forbidden("Ingestia writes the lowest protocol that the table needs; remove it");
const KNOWN: &[(&str, PropertyKind)] = &[
    ("delta.appendOnly", PropertyKind::Flag),
    ("delta.autoOptimize.autoCompact", PropertyKind::Flag),
    ("delta.autoOptimize.optimizeWrite", PropertyKind::Flag),
    ("delta.checkpoint.writeStatsAsJson", PropertyKind::Flag),
    ("delta.checkpoint.writeStatsAsStruct", PropertyKind::Flag),
    ("delta.checkpointInterval", COUNT),
    ("delta.checkpointPolicy", PropertyKind::Only("classic", "v2 checkpoints")),
    ("delta.checkpointRetentionDuration", PropertyKind::Interval),
    ("delta.columnMapping.mode", PropertyKind::Only("none", "column mapping")),
    ("delta.compatibility.symlinkFormatManifest.enabled", PropertyKind::Off("symlink manifests")),
    ("delta.dataSkippingNumIndexedCols", PropertyKind::AtLeast(-1)),
    ("delta.dataSkippingStatsColumns", PropertyKind::Columns),
    ("delta.deletedFileRetentionDuration", PropertyKind::Interval),
    ("delta.enableChangeDataFeed", PropertyKind::Flag),
    ("delta.enableDeletionVectors", PropertyKind::Flag),
    ("delta.enableExpiredLogCleanup", PropertyKind::Flag),
    ("delta.enableIcebergCompatV1", PropertyKind::Off("Iceberg compatibility")),
    ("delta.enableIcebergCompatV2", PropertyKind::Off("Iceberg compatibility")),
    ("delta.enableInCommitTimestamps", PropertyKind::Off("in-commit timestamps")),
    ("delta.enableRowTracking", PropertyKind::Off("row tracking")),
    ("delta.enableTypeWidening", PropertyKind::Off("type widening")),
    ("delta.isolationLevel", PropertyKind::OneOf(&["Serializable", "WriteSerializable"])),
    ("delta.logRetentionDuration", PropertyKind::Interval),
    ("delta.minReaderVersion", PROTOCOL),
    ("delta.minWriterVersion", PROTOCOL),
    ("delta.randomPrefixLength", COUNT),
    ("delta.randomizeFilePrefixes", PropertyKind::Flag),
    (
        "delta.setTransactionRetentionDuration",
        PropertyKind::Forbidden("it could expire the record of what is loaded; remove it"),
    ),
    ("delta.targetFileSize", PropertyKind::Bytes),
    ("delta.tuneFileSizesForRewrites", PropertyKind::Flag),
    ("delta.universalFormat.enabledFormats", PropertyKind::Only("", "metadata for Iceberg or Hudi")),
];
const RESERVED: &[(&str, PropertyKind)] = &[
    ("delta.constraints.", PropertyKind::Forbidden("declare a constraint of type `check` instead")),
    ("delta.feature.", PROTOCOL),
    (
        "ingestia.",
        PropertyKind::Forbidden("names that start with `ingestia.` are Ingestia's own; choose another"),
    ),
];

pub(super) fn check(
    table: &Table,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    for (name, value) in table.table_properties.iter().flatten() {
        match property_kind(name, at.get(name)).and_then(|kind| normalize(name, value, kind, at.get(name))) {
            Ok(value) => _ = properties.insert(name.clone(), value),
            Err(diagnostic) => diagnostics.push(*diagnostic),
        }
    }
    properties
}

fn property_kind(name: &str, at: Cursor) -> Result<PropertyKind, Box<Diagnostic>> {
    let lower = name.to_ascii_lowercase();
    let reserved = || RESERVED.iter().find(|(prefix, _)| lower.starts_with(prefix));
    if let Some((_, kind)) = KNOWN.iter().find(|(known, _)| *known == name).or_else(reserved) {
        return Ok(*kind);
    }
    if !lower.starts_with("delta.") {
        return Ok(PropertyKind::Text);
    }
    let help = match closest(&name["delta.".len()..], KNOWN.iter().map(|(known, _)| &known["delta.".len()..]))
    {
        Some(meant) => format!("did you mean `delta.{meant}`?"),
        None => "a property of your own needs a name that does not start with `delta.`".to_owned(),
    };
    Err(at
        .name()
        .error(Code::InvalidProperty, format!("unknown Delta property {}", code(name)))
        .with_help(help)
        .into())
}

fn normalize(name: &str, value: &str, kind: PropertyKind, at: Cursor) -> Result<String, Box<Diagnostic>> {
    let name = code(name);
    let lower = value.trim().to_ascii_lowercase();
    let (normalized, expected) = match kind {
        PropertyKind::Text => return Ok(value.to_owned()),
        PropertyKind::Columns => return Ok(columns(value)),
        PropertyKind::Forbidden(help) => {
            return Err(at
                .name()
                .error(Code::InvalidProperty, format!("{name} cannot be set"))
                .with_help(help)
                .into());
        }
        PropertyKind::Off(feature) => return require_disabled(&name, lower, "false", feature, at),
        PropertyKind::Only(off, feature) => return require_disabled(&name, lower, off, feature, at),
        PropertyKind::Flag => {
            (lower.parse::<bool>().ok().map(|flag| flag.to_string()), "`true` or `false`".to_owned())
        }
        PropertyKind::AtLeast(least) => (
            lower.parse::<i32>().ok().filter(|number| *number >= least).map(|number| number.to_string()),
            format!("a whole number of at least {least}"),
        ),
        PropertyKind::Bytes => {
            (bytes(&lower).map(|size| size.to_string()), "a size, such as `134217728` or `128mb`".to_owned())
        }
        PropertyKind::Interval => {
            (interval(&lower), "a length of time, such as `interval 30 days`".to_owned())
        }
        PropertyKind::OneOf(choices) => (
            choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(&lower))
                .map(|choice| (*choice).to_owned()),
            list(choices.iter().copied().map(code), "or"),
        ),
    };
    let diagnostic = || at.error(Code::InvalidProperty, format!("{name} cannot be {}", code(value)));
    normalized.ok_or_else(|| diagnostic().with_help(format!("expected {expected}")).into())
}

/// Quotes the names in a column list. Spark parses the list as SQL, and fails every query of the table if it cannot.
fn columns(list: &str) -> String {
    let quoted = |name: &str| {
        let is_plain = name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if is_plain || name.contains('`') { name.to_owned() } else { format!("`{}`", name.trim()) }
    };
    Vec::from_iter(list.split(',').map(quoted)).join(",")
}

fn require_disabled(
    name: &str,
    value: String,
    off: &str,
    feature: &str,
    at: Cursor,
) -> Result<String, Box<Diagnostic>> {
    if value == off {
        return Ok(value);
    }
    let diagnostic =
        at.error(Code::InvalidProperty, format!("{name} asks for {feature}, which Ingestia cannot write"));
    Err(diagnostic.with_help("remove the property").into())
}

/// Parses a lower-case size such as `128mb` into bytes.
pub fn bytes(text: &str) -> Option<i64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<i64>().ok()?.checked_mul(1 << power).filter(|size| *size > 0)
}

/// Normalizes a duration. Spark accepts `7 days`, but delta-rs only `interval 7 days`.
fn interval(text: &str) -> Option<String> {
    let words: Vec<_> = text.strip_prefix("interval ").unwrap_or(text).split_whitespace().collect();
    let [count, unit] = words[..] else { return None };
    let known = ["millisecond", "second", "minute", "hour", "day", "week"]
        .contains(&unit.strip_suffix('s').unwrap_or(unit));
    count.parse::<u32>().ok().filter(|_| known).map(|count| format!("interval {count} {unit}"))
}
