//! Table properties: those of Delta that can be set, and the one spelling that every reader takes.

use std::collections::BTreeMap;

use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::Table;
use crate::document::At;
use crate::suggest::{closest, code, list};

#[derive(Clone, Copy)]
enum Takes {
    Flag,
    /// A flag that turns on a Delta feature which Ingestia does not write.
    Off(&'static str),
    /// A choice of which the others turn on such a feature.
    Only(&'static str, &'static str),
    AtLeast(i32),
    Bytes,
    Interval,
    OneOf(&'static [&'static str]),
    Text,
    Columns,
    Nothing(&'static str),
}

const COUNT: Takes = Takes::AtLeast(1);
const PROTOCOL: Takes = Takes::Nothing("Ingestia writes the lowest protocol that the table needs; remove it");
const KNOWN: &[(&str, Takes)] = &[
    ("delta.appendOnly", Takes::Flag),
    ("delta.autoOptimize.autoCompact", Takes::Flag),
    ("delta.autoOptimize.optimizeWrite", Takes::Flag),
    ("delta.checkpoint.writeStatsAsJson", Takes::Flag),
    ("delta.checkpoint.writeStatsAsStruct", Takes::Flag),
    ("delta.checkpointInterval", COUNT),
    ("delta.checkpointPolicy", Takes::Only("classic", "v2 checkpoints")),
    ("delta.checkpointRetentionDuration", Takes::Interval),
    ("delta.columnMapping.mode", Takes::Only("none", "column mapping")),
    ("delta.compatibility.symlinkFormatManifest.enabled", Takes::Off("symlink manifests")),
    ("delta.dataSkippingNumIndexedCols", Takes::AtLeast(-1)),
    ("delta.dataSkippingStatsColumns", Takes::Columns),
    ("delta.deletedFileRetentionDuration", Takes::Interval),
    ("delta.enableChangeDataFeed", Takes::Flag),
    ("delta.enableDeletionVectors", Takes::Off("deletion vectors")),
    ("delta.enableExpiredLogCleanup", Takes::Flag),
    ("delta.enableIcebergCompatV1", Takes::Off("Iceberg compatibility")),
    ("delta.enableIcebergCompatV2", Takes::Off("Iceberg compatibility")),
    ("delta.enableInCommitTimestamps", Takes::Off("in-commit timestamps")),
    ("delta.enableRowTracking", Takes::Off("row tracking")),
    ("delta.enableTypeWidening", Takes::Off("type widening")),
    ("delta.isolationLevel", Takes::OneOf(&["Serializable", "WriteSerializable"])),
    ("delta.logRetentionDuration", Takes::Interval),
    ("delta.minReaderVersion", PROTOCOL),
    ("delta.minWriterVersion", PROTOCOL),
    ("delta.randomPrefixLength", COUNT),
    ("delta.randomizeFilePrefixes", Takes::Flag),
    (
        "delta.setTransactionRetentionDuration",
        Takes::Nothing("it could expire the record of what is loaded; remove it"),
    ),
    ("delta.targetFileSize", Takes::Bytes),
    ("delta.tuneFileSizesForRewrites", Takes::Flag),
    ("delta.universalFormat.enabledFormats", Takes::Only("", "metadata for Iceberg or Hudi")),
];
const RESERVED: &[(&str, Takes)] = &[
    ("delta.constraints.", Takes::Nothing("declare a constraint of type `check` instead")),
    ("delta.feature.", PROTOCOL),
    ("ingestia.", Takes::Nothing("names that start with `ingestia.` are Ingestia's own; choose another")),
];

pub(super) fn check(table: &Table, at: At, faults: &mut Vec<Diagnostic>) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    for (name, value) in table.table_properties.iter().flatten() {
        match takes(name, at.get(name)).and_then(|takes| spell(name, value, takes, at.get(name))) {
            Ok(value) => _ = properties.insert(name.clone(), value),
            Err(fault) => faults.push(*fault),
        }
    }
    properties
}

fn takes(name: &str, at: At) -> Result<Takes, Box<Diagnostic>> {
    let lower = name.to_ascii_lowercase();
    let reserved = || RESERVED.iter().find(|(prefix, _)| lower.starts_with(prefix));
    if let Some((_, takes)) = KNOWN.iter().find(|(known, _)| *known == name).or_else(reserved) {
        return Ok(*takes);
    }
    if !lower.starts_with("delta.") {
        return Ok(Takes::Text);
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

fn spell(name: &str, value: &str, takes: Takes, at: At) -> Result<String, Box<Diagnostic>> {
    let (name, lower) = (code(name), value.trim().to_ascii_lowercase());
    let (spelt, wanted) = match takes {
        Takes::Text => return Ok(value.to_owned()),
        Takes::Columns => return Ok(columns(value)),
        Takes::Nothing(help) => {
            return Err(at
                .name()
                .error(Code::InvalidProperty, format!("{name} cannot be set"))
                .with_help(help)
                .into());
        }
        Takes::Off(feature) => return spell_off(&name, lower, "false", feature, at),
        Takes::Only(off, feature) => return spell_off(&name, lower, off, feature, at),
        Takes::Flag => {
            (lower.parse::<bool>().ok().map(|flag| flag.to_string()), "`true` or `false`".to_owned())
        }
        Takes::AtLeast(least) => (
            lower.parse::<i32>().ok().filter(|number| *number >= least).map(|number| number.to_string()),
            format!("a whole number of at least {least}"),
        ),
        Takes::Bytes => {
            (bytes(&lower).map(|size| size.to_string()), "a size, such as `134217728` or `128mb`".to_owned())
        }
        Takes::Interval => (interval(&lower), "a length of time, such as `interval 30 days`".to_owned()),
        Takes::OneOf(choices) => (
            choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(&lower))
                .map(|choice| (*choice).to_owned()),
            list(choices.iter().copied().map(code), "or"),
        ),
    };
    let fault = || at.error(Code::InvalidProperty, format!("{name} cannot be {}", code(value)));
    spelt.ok_or_else(|| fault().with_help(format!("expected {wanted}")).into())
}

/// Spark parses the list as SQL, and fails on each query of the table if it cannot.
fn columns(list: &str) -> String {
    let quoted = |name: &str| {
        let is_plain = name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if is_plain || name.contains('`') { name.to_owned() } else { format!("`{}`", name.trim()) }
    };
    Vec::from_iter(list.split(',').map(quoted)).join(",")
}

fn spell_off(name: &str, value: String, off: &str, feature: &str, at: At) -> Result<String, Box<Diagnostic>> {
    if value == off {
        return Ok(value);
    }
    let fault =
        at.error(Code::InvalidProperty, format!("{name} asks for {feature}, which Ingestia cannot write"));
    Err(fault.with_help("remove the property").into())
}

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

/// Spark takes `7 days`, but delta-rs only `interval 7 days`.
fn interval(text: &str) -> Option<String> {
    let words: Vec<_> = text.strip_prefix("interval ").unwrap_or(text).split_whitespace().collect();
    let [count, unit] = words[..] else { return None };
    let known = ["millisecond", "second", "minute", "hour", "day", "week"]
        .contains(&unit.strip_suffix('s').unwrap_or(unit));
    count.parse::<u32>().ok().filter(|_| known).map(|count| format!("interval {count} {unit}"))
}
