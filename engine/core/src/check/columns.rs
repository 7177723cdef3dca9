//! Checks a dictionary's columns: their names, types and roles.

use std::collections::HashMap;

use super::expr_error;
use super::names;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, Dictionary, text, texts};
use crate::document::{Cursor, Place};
use crate::expr::Scope;
use crate::pattern::Pattern;
use crate::plan::{Column, Partition, SourceName, Value};
use crate::suggest::{code, hint};
use crate::text::fold;
use crate::types::DataType;

const MAX_COLUMNS: usize = 10_000;

/// A table's columns. Invalid ones are included, so that rules can still refer to them.
pub(super) struct Columns<'a> {
    pub all: Vec<DeclaredColumn<'a>>,
    /// The expression scope, with every column under its declared type.
    pub scope: Scope,
    by_name: HashMap<String, usize>,
    /// False if some column's name could not be read. Unknown names are then not reported, as they may mean that
    /// column.
    complete: bool,
}

/// A column as declared, with its plan and its position in the file.
pub(super) struct DeclaredColumn<'a> {
    pub planned: Column,
    pub at: Cursor<'a>,
    /// `None` if the type is invalid; `planned` then has a placeholder type.
    pub data_type: Option<DataType>,
    pub key: bool,
    pub transform: Option<&'a str>,
    says_nullable: bool,
}

impl<'a> Columns<'a> {
    pub fn declare(written: &'a Dictionary, at: Cursor<'a>, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let complete = written.columns.is_some();
        let mut columns = Self { all: Vec::new(), scope: Scope::new(), by_name: HashMap::new(), complete };
        for (key, at) in at.entries() {
            if columns.all.len() == MAX_COLUMNS {
                let diagnostic =
                    at.name().error(Code::Limit, format!("a table has at most {MAX_COLUMNS} columns"));
                diagnostics.push(diagnostic.with_help("split the table"));
                columns.complete = false;
                break;
            }
            let column = written.columns.as_ref().and_then(|columns| columns.get(key));
            columns.add(DeclaredColumn::new(key, column, at, diagnostics), diagnostics);
        }
        columns.check_source_names(diagnostics);
        columns.check_old_names(diagnostics);
        for second in columns.all.iter().filter(|column| column.planned.version).skip(1) {
            let diagnostic =
                second.at.get("delta_column").name().error(Code::InvalidColumn, "a second `delta_column`");
            diagnostics
                .push(diagnostic.with_help("a row has one version; combine several with `transform_expr`"));
        }
        columns
    }

    fn add(&mut self, column: DeclaredColumn<'a>, diagnostics: &mut Vec<Diagnostic>) {
        let name = &column.planned.name;
        let index = self.all.len();
        let first = *self.by_name.entry(fold(name)).or_insert(index);
        if let Some(first) = self.all.get(first) {
            let message = format!("the column {} clashes with {}", code(name), code(&first.planned.name));
            let diagnostic = column.name_place().error(Code::DuplicateColumn, message);
            diagnostics.push(
                diagnostic
                    .with_help("names must differ by more than letter case; set another `target_column`"),
            );
        }
        self.complete &= !column.at.get("target_column").is_invalid();
        self.scope.add(name, index, column.data_type.clone());
        self.all.push(column);
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        self.by_name.get(&fold(name)).copied()
    }

    /// Resolves a column name that a rule or constraint uses at `place`, and reports it if it is unknown.
    pub fn find(&self, name: &str, place: &Place, diagnostics: &mut Vec<Diagnostic>) -> Option<usize> {
        let found = self.index(name);
        if found.is_none() && self.complete {
            let help = match self.all.iter().find(|column| fold(&column.planned.source.name) == fold(name)) {
                Some(column) => {
                    format!("that is its name in the source; here it is {}", code(&column.planned.name))
                }
                None => hint(name, self.all.iter().map(|column| column.planned.name.as_str())),
            };
            diagnostics.push(
                place.error(Code::UnknownColumn, format!("unknown column {}", code(name))).with_help(help),
            );
        }
        found
    }

    /// Rejects an alias that is also another column's source name, which would silently feed one source column to both.
    fn check_source_names(&self, diagnostics: &mut Vec<Diagnostic>) {
        let read =
            self.all.iter().filter(|column| column.transform.is_none()).map(|column| &column.planned.source);
        let mut owners: HashMap<_, _> = read.map(|source| (fold(&source.name), &source.name)).collect();
        for column in &self.all {
            let source = &column.planned.source;
            for (index, alias) in source.aliases.iter().enumerate() {
                let owner = *owners.entry(fold(alias)).or_insert(&source.name);
                if *owner != source.name {
                    let message = format!("{} already means the source column {}", code(alias), code(owner));
                    let diagnostic =
                        column.at.get("aliases").item(index).error(Code::DuplicateColumn, message);
                    diagnostics.push(
                        diagnostic
                            .with_help("remove the alias; to store a value twice, use `transform_expr`"),
                    );
                }
            }
        }
    }

    fn check_old_names(&self, diagnostics: &mut Vec<Diagnostic>) {
        let mut renamed = HashMap::new();
        for (index, column) in self.all.iter().enumerate() {
            let Some(old) = &column.planned.renamed_from else { continue };
            let other = self.index(old).filter(|other| *other != index).or(renamed.insert(fold(old), index));
            let (problem, help) = match other {
                _ if *old == column.planned.name => {
                    ("is this column's name".to_owned(), "give the name that it had before")
                }
                _ if old.starts_with('_') => {
                    ("is a reserved name".to_owned(), "give the name that it had before")
                }
                Some(other) => (
                    format!("is claimed by the column {} too", code(&self.all[other].planned.name)),
                    "migrate in two steps: first free the name, then use it again",
                ),
                None => continue,
            };
            let diagnostic =
                column.at.get("renamed_from").error(Code::InvalidColumn, format!("{} {problem}", code(old)));
            diagnostics.push(diagnostic.with_help(help));
        }
    }

    /// Makes the key and version columns non-nullable. Call it after the constraints, which may declare the key.
    pub fn apply_key(&mut self, key: &[usize], diagnostics: &mut Vec<Diagnostic>) {
        for (index, column) in self.all.iter_mut().enumerate() {
            let never_null = key.contains(&index) || column.planned.version;
            let name = code(&column.planned.name);
            if never_null && column.says_nullable {
                let role = if column.planned.version { "the `delta_column`" } else { "part of the key" };
                let diagnostic = column
                    .at
                    .get("nullable")
                    .error(Code::InvalidColumn, format!("{name} is {role}, so it is never NULL"));
                diagnostics.push(diagnostic.with_help("remove `nullable: true`"));
            }
            column.planned.nullable &= !never_null;
            if !column.planned.nullable && column.planned.source.optional && column.transform.is_none() {
                let message =
                    format!("{name} cannot be NULL, so every row of a file that lacks it is invalid");
                let diagnostic = column.at.get("optional").name().warning(Code::NoEffect, message);
                diagnostics
                    .push(diagnostic.with_help("remove `optional`, or give a default with `transform_expr`"));
            }
        }
    }

    pub fn planned(&self) -> Vec<Column> {
        self.all.iter().map(|column| column.planned.clone()).collect()
    }
}

impl<'a> DeclaredColumn<'a> {
    fn new(
        key: &str,
        written: Option<&'a dictionary::Column>,
        at: Cursor<'a>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let transform = written.and_then(|column| column.transform_expr.as_deref());
        let defaults = dictionary::Column::default();
        let written = written.unwrap_or(&defaults);
        let data_type = written.data_type.as_ref().and_then(|name| {
            name.parse::<DataType>()
                .map_err(|error| diagnostics.push(expr_error(at.get("data_type"), Code::InvalidType, error)))
                .ok()
        });
        let set = |flag: Option<bool>| flag == Some(true);
        let planned = Column {
            name: text(&written.target_column).unwrap_or_else(|| key.to_owned()),
            data_type: data_type.clone().unwrap_or(DataType::String),
            nullable: written.nullable.unwrap_or(true),
            source: SourceName {
                name: key.to_owned(),
                aliases: texts(&written.aliases),
                optional: set(written.optional),
            },
            value: Value::Read,
            format: text(&written.format),
            partition: written
                .partition
                .as_ref()
                .and_then(|how| partition(how, at.get("partition"), diagnostics)),
            z_order: set(written.z_order),
            version: set(written.delta_column),
            sensitive: set(written.sensitive),
            declassified: written.sensitive == Some(false),
            description: text(&written.description),
            tags: texts(&written.tags),
            renamed_from: text(&written.renamed_from),
        };
        let column = Self {
            planned,
            at,
            data_type,
            key: set(written.key),
            transform,
            says_nullable: set(written.nullable),
        };
        diagnostics.extend(column.name_error());
        if let Some(data_type) = &column.data_type {
            diagnostics.extend(column.type_diagnostics(data_type));
        }
        column
    }

    fn name_place(&self) -> Place {
        let target = self.at.get("target_column");
        if target.is_given() { target.place() } else { self.at.name() }
    }

    fn name_error(&self) -> Option<Diagnostic> {
        let name = &self.planned.name;
        let message = format!("the column name {} {}", code(name), names::column_problem(name)?);
        let diagnostic = self.name_place().error(Code::InvalidName, message);
        Some(
            diagnostic
                .with_help(format!("store it under another, as with `target_column: {}`", names::tidy(name))),
        )
    }

    /// Reports the options that do not fit the column's type.
    fn type_diagnostics(&self, data_type: &DataType) -> Vec<Diagnostic> {
        let column = &self.planned;
        let unordered = data_type.is_nested() || matches!(data_type, DataType::Boolean | DataType::Binary);
        let flatten = "take a plain value out of it with `transform_expr`, in a column of its own";
        let roles = [
            ("z_order", (column.z_order && data_type.is_nested()).then_some(flatten)),
            ("delta_column", (column.version && unordered).then_some("a version is a number, date, timestamp or string")),
            ("format", (column.format.is_some() && !holds_time(data_type)).then_some(
                "it is the pattern of a date or timestamp; for numbers see `source.decimal`, for text a rule of type `format`",
            )),
            ("partition", column.partition.and_then(|how| partition_help(how, data_type))),
        ];
        let refuse = |(key, help): (&str, Option<&str>)| {
            let written = self.at.get(key).scalar().map_or("", |(_, text)| text);
            let message =
                format!("{} does not fit a column of type {data_type}", code(&format!("{key}: {written}")));
            help.map(|help| self.at.get(key).error(Code::InvalidColumn, message).with_help(help))
        };
        let mut diagnostics: Vec<_> = roles.into_iter().filter_map(refuse).collect();
        diagnostics.extend(names::unstorable_field(data_type).map(|(field, problem)| {
            let diagnostic = self
                .at
                .get("data_type")
                .error(Code::InvalidName, format!("the field name {} {problem}", code(field)));
            diagnostic
                .with_help("Delta cannot store it; read the field as a column of its own, with a dotted key")
        }));
        diagnostics.extend(self.pattern_error().filter(|_| holds_time(data_type)));
        if column.z_order && column.partition == Some(Partition::Value) {
            let diagnostic = self
                .at
                .get("z_order")
                .name()
                .warning(Code::NoEffect, "each file holds one value of this column");
            diagnostics.push(diagnostic.with_help("remove `z_order`, as `partition: true` does its work"));
        }
        diagnostics
    }

    fn pattern_error(&self) -> Option<Diagnostic> {
        let error = Pattern::strict(self.planned.format.as_ref()?).err()?;
        let help =
            error.help.unwrap_or_else(|| "write a Java pattern, such as `dd/MM/yyyy HH:mm:ss`".to_owned());
        Some(self.at.get("format").error(Code::InvalidFormat, error.message).with_help(help))
    }
}

fn partition(written: &str, at: Cursor, diagnostics: &mut Vec<Diagnostic>) -> Option<Partition> {
    Some(match written.to_ascii_lowercase().as_str() {
        "false" => return None,
        "true" => Partition::Value,
        "year" => Partition::Year,
        "month" => Partition::Month,
        "day" => Partition::Day,
        "hour" => Partition::Hour,
        bucket => {
            let count = bucket.trim_matches(|c: char| !c.is_ascii_digit()).parse::<i32>().unwrap_or(0);
            if count == 0 {
                let diagnostic = at.error(
                    Code::InvalidValue,
                    format!("the number of buckets must be from 1 to {}", i32::MAX),
                );
                diagnostics.push(
                    diagnostic.with_help("each bucket is a folder, so a few dozen is usual: `bucket(16)`"),
                );
            }
            Partition::Bucket(count.unsigned_abs())
        }
    })
}

/// Returns help text if the type cannot be partitioned this way.
fn partition_help(how: Partition, data_type: &DataType) -> Option<&'static str> {
    use DataType::{Binary, Boolean, Date, Decimal, Double, Float, Timestamp, TimestampNtz};
    match (how, data_type) {
        (_, nested) if nested.is_nested() => Some("partition by a column of a plain type"),
        (Partition::Value, Timestamp | TimestampNtz) => {
            Some("every instant would get a folder; use `year`, `month`, `day` or `hour`")
        }
        (Partition::Value, Decimal { .. } | Binary) => Some("use `bucket(N)`"),
        (_, Float | Double) => {
            Some("partition by another column, or by one that `transform_expr` rounds to an int")
        }
        (Partition::Value, _) | (_, Timestamp | TimestampNtz) => None,
        (_, Boolean) => Some("use `partition: true`"),
        (Partition::Hour, Date) => Some("a date has no hours; use `day`"),
        (Partition::Bucket(_), _) | (_, Date) => None,
        _ => Some("that is for dates and timestamps; use `true` or `bucket(N)`"),
    }
}

fn holds_time(data_type: &DataType) -> bool {
    match data_type {
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz => true,
        DataType::Array(item) => holds_time(item),
        DataType::Map(key, value) => holds_time(key) || holds_time(value),
        DataType::Struct(fields) => fields.iter().any(|(_, field)| holds_time(field)),
        _ => false,
    }
}
