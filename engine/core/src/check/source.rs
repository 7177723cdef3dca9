//! Checks the `source` section: where the rows come from, and the read options.

use super::{CheckContext, database, names, ok_or_report};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, Dictionary, OneOrMore, Text, text, texts};
use crate::document::{Cursor, ScalarKind};
use crate::expr::regex::JavaRegex;
use crate::paths;
use crate::plan::{Format, Query, Sheets, Source, TableRef, Trailer};
use crate::suggest::{closest, code};

/// The options that only some formats have.
const OPTIONS: &[(&[&str], &[Format])] = &[
    (&["delimiter", "quote", "escape", "comment"], &[Format::Csv, Format::Tsv]),
    (&["skip_rows", "skip_footer", "trailer"], &[Format::Csv, Format::Tsv, Format::Excel]),
    (&["header"], &[Format::Csv, Format::Tsv, Format::Excel, Format::Json, Format::Jsonl]),
    (&["encoding"], &[Format::Csv, Format::Tsv, Format::Json, Format::Jsonl]),
    (&["sheet"], &[Format::Excel]),
    (&["records"], &[Format::Json, Format::Jsonl]),
    (
        &["format", "exclude"],
        &[
            Format::Csv,
            Format::Tsv,
            Format::Json,
            Format::Jsonl,
            Format::Parquet,
            Format::Excel,
            Format::Delta,
        ],
    ),
];

pub(super) fn check(
    dictionary: &Dictionary,
    own: &TableRef,
    at: Cursor,
    context: &dyn CheckContext,
    diagnostics: &mut Vec<Diagnostic>,
) -> Source {
    let Some(written) = &dictionary.source else { return Source::default() };
    let mut source = OptionParser { written, at, diagnostics }.read();
    let mut origins =
        at.entries().filter(|(key, at)| ["path", "table", "query"].contains(key) && at.is_given());
    if let (Some((first, _)), Some((second, at))) = (origins.next(), origins.next()) {
        let diagnostic =
            at.name().error(Code::InvalidSource, format!("the source has both `{first}` and `{second}`"));
        diagnostics.push(diagnostic.with_help("keep one of `path`, `table` and `query`"));
    }
    if let Some(path) = &written.path {
        ok_or_report(paths::check(path).and_then(|()| paths::service(path)), at.get("path"), diagnostics);
    }
    source.database = database::check(written, at, diagnostics);
    if !at.get("database").is_given() {
        source.table = written
            .table
            .as_ref()
            .and_then(|name| ok_or_report(lake_table(name), at.get("table"), diagnostics));
        source.query = written.query.as_ref().and_then(|sql| {
            let refuse = |found: Vec<_>| {
                diagnostics
                    .extend(found.into_iter().map(|diagnostic| at.get("query").place().locate(diagnostic)))
            };
            let tables = context.tables_read(sql).map_err(refuse).ok()?;
            Some(Query { sql: sql.trim().to_owned(), tables })
        });
    }
    if source.tables().any(|table| table.matches(own)) {
        let at = at.get(if source.table.is_some() { "table" } else { "query" });
        diagnostics
            .push(at.error(Code::Cycle, "the table is its own source").with_help("read another table"));
    }
    diagnostics.extend(unused_options(&source, at));
    source
}

fn lake_table(name: &str) -> Result<TableRef, Box<Diagnostic>> {
    let parts: Vec<_> = name.trim().split('.').collect();
    let table = TableRef::from_parts(&parts)
        .filter(|_| parts.iter().all(|part| names::folder_problem(part).is_none()));
    let diagnostic =
        || Diagnostic::error(Code::InvalidSource, format!("{} is not a table's full name", code(name)));
    table.ok_or_else(|| {
        diagnostic().with_help("write `catalog.schema.name`, such as `main.raw_sales.orders`").into()
    })
}

fn unused_options(source: &Source, at: Cursor) -> Vec<Diagnostic> {
    let unused = |formats: &[Format]| {
        source.is_tabular() || source.format.is_some_and(|format| !formats.contains(&format))
    };
    let keys = OPTIONS.iter().filter(|(_, formats)| unused(formats)).flat_map(|(keys, _)| *keys);
    let kind = match source.database {
        Some(_) => "a database",
        None if source.is_tabular() => "a source in the lake",
        None => "this format",
    };
    let warn =
        |key: &&str| at.get(key).name().warning(Code::NoEffect, format!("`{key}` has no effect on {kind}"));
    let keys = keys
        .chain(["on_changed_file", "on_duplicate_file"].iter().filter(|_| source.database.is_some()))
        .chain(["order"].iter().filter(|_| source.database.is_some() || source.query.is_some()));
    keys.filter(|key| at.get(key).is_given()).map(|key| warn(key).with_help("remove it")).collect()
}

struct OptionParser<'a> {
    written: &'a dictionary::Source,
    at: Cursor<'a>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl OptionParser<'_> {
    fn read(mut self) -> Source {
        let written = self.written;
        let is_plain = |c: &char| c.is_ascii() && !c.is_ascii_alphanumeric() && !matches!(c, '\n' | '\r');
        let one_line =
            |text: &str| (!text.is_empty() && !text.contains(['\n', '\r'])).then(|| text.to_owned());
        let source = Source {
            path: text(&written.path),
            exclude: self.globs("exclude", &written.exclude),
            on_new_column: written.on_new_column,
            ignore_columns: self.globs("ignore_columns", &written.ignore_columns),
            format: written.format,
            delimiter: self.option(
                "delimiter",
                &written.delimiter,
                r#"one or more characters, such as `";"`, `"|"` or `"\t"`"#,
                |text| one_line(if text == r"\t" || text.eq_ignore_ascii_case("tab") { "\t" } else { text }),
            ),
            quote: self.option(
                "quote",
                &written.quote,
                r#"one ASCII symbol, or `""` for no quoting"#,
                |text| (text.is_empty() || single(text).filter(is_plain).is_some()).then(|| text.to_owned()),
            ),
            escape: self.option("escape", &written.escape, r"one ASCII symbol, such as `\`", |text| {
                single(text).filter(is_plain)
            }),
            comment: self.option(
                "comment",
                &written.comment,
                r##"the text that starts a comment, such as `"#"`"##,
                one_line,
            ),
            header: written.header,
            skip_rows: written.skip_rows.unwrap_or(0).into(),
            skip_footer: written.skip_footer.unwrap_or(0).into(),
            trailer: self.trailer(),
            encoding: self.option(
                "encoding",
                &written.encoding,
                "a name such as `utf-8`, `utf-16le` or `windows-1252`",
                |label| crate::text::encoding(label).map(|_| label.to_owned()),
            ),
            null_values: texts(&written.null_values),
            decimal: self.option("decimal", &written.decimal, r#"`"."` or `","`"#, |text| {
                single(text).filter(|c| matches!(c, '.' | ','))
            }),
            thousands: self.option(
                "thousands",
                &written.thousands,
                r#"one symbol, such as `","`, `"."` or `" "`"#,
                |text| {
                    single(text)
                        .filter(|c| !c.is_alphanumeric() && !c.is_control() && !matches!(c, '+' | '-'))
                },
            ),
            timezone: self.timezone(),
            sheet: self.sheets(),
            records: self.option(
                "records",
                &written.records,
                "keys joined by dots, such as `page.items`",
                one_line,
            ),
            on_changed_file: written.on_changed_file.unwrap_or_default(),
            on_duplicate_file: written.on_duplicate_file.unwrap_or_default(),
            order: written.order,
            ..Source::default()
        };
        if self.at.get("comment").scalar() == Some((ScalarKind::Null, "")) {
            let diagnostic = self.at.get("comment").error(Code::InvalidValue, "`comment` has no value");
            self.diagnostics.push(diagnostic.with_help(r##"`#` starts a comment in YAML too; write `"#"`"##));
        }
        self.check_clashes(&source);
        source
    }

    fn option<T>(
        &mut self,
        key: &str,
        value: &Option<Text>,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = value.as_ref()?;
        let read = read(value);
        if read.is_none() {
            let diagnostic =
                self.at.get(key).error(Code::InvalidValue, format!("`{key}` cannot be {}", code(value)));
            self.diagnostics.push(diagnostic.with_help(format!("expected {expected}")));
        }
        read
    }

    fn timezone(&mut self) -> Option<String> {
        let name = self.written.timezone.as_ref()?;
        if crate::pattern::Zone::parse(name).is_some() {
            return Some(name.0.clone());
        }
        let help = match closest(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "expected a name such as `Europe/Madrid`, or an offset such as `+02:00`".to_owned(),
        };
        let diagnostic =
            self.at.get("timezone").error(Code::InvalidValue, format!("unknown time zone {}", code(name)));
        self.diagnostics.push(diagnostic.with_help(help));
        None
    }

    fn trailer(&mut self) -> Option<Trailer> {
        let written = self.written.trailer.as_ref()?;
        let at = self.at.get("trailer");
        let pattern = text(&written.pattern)?;
        let mut refuse = |key, message: String, help| {
            self.diagnostics.push(at.get(key).error(Code::InvalidValue, message).with_help(help));
        };
        let regex = JavaRegex::new(&pattern)
            .map_err(|why| {
                refuse("match", format!("the pattern is not valid: {why}"), "write it as Java does")
            })
            .ok()?;
        let rows = written.rows.as_ref().and_then(|name| regex.group(name));
        if let (Some(name), None) = (&written.rows, rows) {
            refuse(
                "rows",
                format!("the pattern has no group {}", code(name)),
                "put the count in brackets, and give their number",
            );
        }
        Some(Trailer { pattern, rows })
    }

    fn sheets(&mut self) -> Option<Sheets> {
        let names = match self.written.sheet.as_ref()? {
            OneOrMore::One(name) if !Sheets::is_glob(name) => return Some(Sheets::One(name.clone())),
            OneOrMore::One(glob) => vec![glob.clone()],
            OneOrMore::More(names) => names.clone(),
        };
        names
            .iter()
            .filter(|name| Sheets::is_glob(name))
            .for_each(|glob| self.check_glob(glob, self.at.get("sheet")));
        Some(Sheets::Several(names))
    }

    fn globs(&mut self, key: &str, written: &Option<Vec<Text>>) -> Vec<String> {
        let globs = texts(written);
        for (index, glob) in globs.iter().enumerate() {
            self.check_glob(glob, self.at.get(key).item(index));
        }
        globs
    }

    fn check_glob(&mut self, glob: &str, at: Cursor) {
        if let Err(error) = globset::Glob::new(glob) {
            let diagnostic =
                at.error(Code::InvalidValue, format!("{} is not a glob: {}", code(glob), error.kind()));
            self.diagnostics.push(diagnostic.with_help("write `[[]` for a `[` that is part of a name"));
        }
    }

    /// Reports options whose characters clash, such as a delimiter that contains the quote.
    fn check_clashes(&mut self, source: &Source) {
        let quote = source.quote.as_deref().map_or(Some('"'), single);
        let in_delimiter = |mark: Option<char>| {
            mark.zip(source.delimiter.as_ref()).is_some_and(|(mark, text)| text.contains(mark))
        };
        for (key, other, clash) in [
            ("delimiter", "the quote", in_delimiter(quote)),
            ("escape", "the delimiter", in_delimiter(source.escape)),
            (
                "comment",
                "the quote",
                quote.zip(source.comment.as_ref()).is_some_and(|(quote, text)| text.starts_with(quote)),
            ),
            (
                "thousands",
                "the decimal mark",
                source.thousands.is_some() && source.thousands == source.decimal,
            ),
        ] {
            if clash {
                let diagnostic =
                    self.at.get(key).error(Code::InvalidValue, format!("`{key}` clashes with {other}"));
                self.diagnostics.push(diagnostic.with_help("give each a character of its own"));
            }
        }
    }
}

fn single(text: &str) -> Option<char> {
    text.parse().ok()
}
