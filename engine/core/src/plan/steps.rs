//! Describes a plan in plain words.

use super::{
    Check, Column, Database, Extract, Mark, OverwriteScope, Partition, Plan, Source, Test, Value, WriteMode,
};
use crate::redact;
use crate::suggest::list;

impl Plan {
    /// Returns each step's verb, with one line for each action. Steps with no action are omitted.
    pub fn steps(&self) -> Vec<(String, Vec<String>)> {
        let (keys, rules): (Vec<_>, Vec<_>) = self.checks.iter().partition(|check| {
            matches!(check.test, Test::PrimaryKey { .. } | Test::Unique { .. } | Test::ForeignKey { .. })
        });
        let invalid = format!(
            "a malformed row, a value that does not fit, or a forbidden NULL ({})",
            self.on_invalid_row
        );
        let marks = self.marks();
        let columns = |computed: bool| {
            let selected = (self.columns.iter().zip(&marks))
                .filter(move |(column, _)| matches!(column.value, Value::Computed(_)) == computed);
            selected.map(describe).collect()
        };
        let named = |check: &Check| format!("{}: {}", check.name, self.demand(check));
        let steps = [
            ("read", self.reading()),
            (
                "filter",
                Vec::from_iter(
                    self.filter.iter().map(|filter| format!("only the rows where {}", filter.ast)),
                ),
            ),
            ("convert", columns(false)),
            ("compute", columns(true)),
            ("check", [invalid].into_iter().chain(rules.into_iter().map(named)).collect()),
            ("keys", keys.into_iter().map(named).collect()),
            ("partition", self.layout()),
            ("write", self.writing()),
        ];
        steps
            .into_iter()
            .filter(|(_, lines)| !lines.is_empty())
            .map(|(verb, lines)| (verb.to_owned(), lines))
            .collect()
    }

    fn reading(&self) -> Vec<String> {
        let source = &self.source;
        let which = match self.write_mode {
            WriteMode::Append => "the new files",
            WriteMode::Overwrite => "all files",
            WriteMode::Merge | WriteMode::Scd2 => "the new and changed files",
        };
        let origin =
            if source.is_tabular() { self.origin() } else { format!("{which} of {}", self.origin()) };
        let since = source.database.as_ref().zip(self.watermark_column()).map(|(database, column)| {
            let lookback = database.lookback.or(super::Lookback::usual(&self.columns[column].data_type));
            let lookback = lookback.map(|lookback| format!(" less {lookback}")).unwrap_or_default();
            format!(
                "only the rows whose {} is NULL, or at least the watermark{lookback}",
                self.columns[column].name
            )
        });
        [origin].into_iter().chain(since).chain(self.read_options()).collect()
    }

    /// Where the rows come from.
    pub fn origin(&self) -> String {
        let query = |sql: &str| format!("the query {}", sql.split_whitespace().collect::<Vec<_>>().join(" "));
        match &self.source {
            Source { path: Some(path), .. } => redact::url(path),
            Source { table: Some(table), .. } => format!("the table {table}"),
            Source { query: Some(own), .. } => query(&own.sql),
            Source { database: Some(Database { connection, extract, .. }), .. } => match extract {
                Extract::Table(table) => format!("the table {table} of {connection}"),
                Extract::Query(sql) => format!("{} on {connection}", query(sql)),
            },
            _ => "the path that --source gives".to_owned(),
        }
    }

    /// Each read option that is set, as `key: value`.
    pub fn read_options(&self) -> Vec<String> {
        self.source.declared_options().into_iter().map(|(key, value)| format!("{key}: {value}")).collect()
    }

    fn names(&self, columns: &[usize]) -> String {
        columns.iter().map(|index| self.columns[*index].name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Describes a check: its requirement, its `where` and its severity.
    pub fn demand(&self, check: &Check) -> String {
        let demand = match &check.test {
            Test::Rule { wants, .. } | Test::Whole { wants, .. } => wants.clone(),
            Test::Constraint { expr } => format!("{expr} must be true, for stored rows too"),
            Test::PrimaryKey { columns } => format!("({}) is the primary key", self.names(columns)),
            Test::Unique { columns } => format!("({}) must be unique", self.names(columns)),
            Test::ForeignKey { columns, table, referenced } => {
                format!("({}) must be in {table} ({})", self.names(columns), referenced.join(", "))
            }
            Test::Structure => "the source must have no column that is undeclared and unused".to_owned(),
        };
        let filter = check.filter.as_ref().map(|filter| format!(", where {filter}")).unwrap_or_default();
        let limit =
            check.max_failures.map(|limit| format!(", at most {limit} in a file")).unwrap_or_default();
        format!("{demand}{filter} ({}{limit})", check.severity)
    }

    fn layout(&self) -> Vec<String> {
        let partition_field = |column: &Column| {
            let how = match column.partition? {
                Partition::Bucket(count) => format!("one of {count} buckets"),
                other => format!("the {other}"),
            };
            Some(format!("{} = {how} of {}", column.helper_name(), column.name))
        };
        let clustered: Vec<_> =
            self.columns.iter().filter(|column| column.z_order).map(|column| &column.name).collect();
        let z_order =
            (!clustered.is_empty()).then(|| format!("cluster the files on {}", list(clustered, "and")));
        self.columns.iter().filter_map(partition_field).chain(z_order).collect()
    }

    fn writing(&self) -> Vec<String> {
        let table = &self.table;
        let key = self.names(self.key());
        let mode = match (self.write_mode, self.overwrite_scope) {
            (WriteMode::Append, _) => format!("append to {table}"),
            (WriteMode::Overwrite, OverwriteScope::Table) => format!("overwrite {table}"),
            (WriteMode::Overwrite, OverwriteScope::Partitions) => {
                format!("overwrite the partitions of {table} that get rows")
            }
            (WriteMode::Merge, _) => format!("merge into {table} on ({key})"),
            (WriteMode::Scd2, _) => format!("keep every version in {table}, by ({key})"),
        };
        let version = self.version_column().filter(|_| self.write_mode.upserts());
        let when = |flag: bool, line: &str| flag.then(|| line.to_owned());
        let details = [
            version.map(|index| {
                format!("the row with the greatest {} is the current one", self.columns[index].name)
            }),
            self.delete_when.as_ref().map(|formula| format!("delete a key when {}", formula.ast)),
            when(self.delete_missing, "delete the keys that a file lacks"),
            when(self.keeps_missing, "keep the keys that the source no longer has"),
            self.snapshot_time.as_ref().map(|time| format!("a snapshot's time is {}", time.formula.ast)),
            self.max_removed.map(|limit| format!("remove at most {limit} of the stored rows")),
            when(self.allow_empty, "a source with no rows may empty the table"),
            when(self.merge_schema, "add new nullable columns to the stored table"),
            when(
                self.control_columns,
                "add _batch_id, _ingestion_id, _ingestion_dt, _source_file and _source_line",
            ),
        ];
        let properties = self.properties.iter().map(|(name, value)| format!("set {name} = {value}"));
        [mode].into_iter().chain(details.into_iter().flatten()).chain(properties).collect()
    }
}

fn describe((column, mark): (&Column, &Option<Mark>)) -> String {
    let source = &column.source;
    let not_null = if column.nullable { "" } else { " not null" };
    let origin = match &column.value {
        Value::Computed(formula) => format!(" = {}", formula.ast),
        Value::Read if source.name == column.name && source.aliases.is_empty() => String::new(),
        Value::Read => format!(" from {}", list(source.all().map(|name| format!("{name:?}")), "or")),
    };
    let notes = [
        column.format.as_ref().map(|pattern| format!(", written as {pattern}")),
        source.optional.then(|| ", NULL if the source lacks it".to_owned()),
        column.renamed_from.as_ref().map(|old| format!(", formerly {old}")),
        mark.as_ref().map(|mark| match mark {
            Mark::Declared => ", sensitive".to_owned(),
            Mark::From(origin) => format!(", sensitive as {origin} is"),
        }),
    ];
    format!(
        "{}: {}{not_null}{origin}{}",
        column.name,
        column.data_type,
        String::from_iter(notes.into_iter().flatten())
    )
}
