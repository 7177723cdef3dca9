//! A command's output. Text is printed as it is produced; a JSON object or a Markdown comment is completed at the end.

use std::io::{self, Write};

use ingestia::{Diagnostic, Level};
use ingestia_core::diagnostic::Code;
use serde::Serialize;
use serde_json::Value;

use crate::exit::{Exit, Failure};
use crate::render::{self, Comment};

const FORMAT_VERSION: u32 = 1;

/// The output format, set by `--format`.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

/// Prints results and diagnostics in the chosen format, and tracks the exit status.
pub struct Console {
    mode: Mode,
    quiet: bool,
    exit: Exit,
    /// The first failed write to standard output. Nothing more is written after it.
    write_error: Option<io::Error>,
}

enum Mode {
    Text,
    Json(JsonObject),
    Markdown(Comment),
}

/// The state of the JSON object being written. `diagnostics` and `tables` are written last, so that they can include a
/// late failure.
#[derive(Default)]
struct JsonObject {
    opened: bool,
    /// The closing delimiter of the field that is being streamed.
    closing_delimiter: &'static str,
    diagnostics: Vec<Diagnostic>,
    tables: Vec<Value>,
}

impl Console {
    pub fn new(format: Format, quiet: bool) -> Self {
        let mode = match format {
            Format::Text => Mode::Text,
            Format::Json => Mode::Json(JsonObject::default()),
            Format::Markdown => Mode::Markdown(Comment::new()),
        };
        Self { mode, quiet, exit: Exit::Done, write_error: None }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.mode, Mode::Json(_))
    }

    pub fn is_markdown(&self) -> bool {
        matches!(self.mode, Mode::Markdown(_))
    }

    /// Whether standard output still has a reader.
    pub fn is_open(&self) -> bool {
        self.write_error.is_none()
    }

    /// Prints a result as text. In Markdown the text goes in a code block, unless the command renders its own Markdown.
    pub fn print(&mut self, text: &str) {
        match &mut self.mode {
            Mode::Text => self.write(text),
            Mode::Json(_) => {}
            Mode::Markdown(comment) => comment.add_text(text),
        }
    }

    /// Prints a result if the format is Markdown. `render` receives the number of bytes that still fit.
    pub fn markdown(&mut self, render: impl FnOnce(usize) -> String) {
        if let Mode::Markdown(comment) = &mut self.mode {
            comment.add_markdown(&render(comment.room()));
        }
    }

    /// Prints an informational message, which `--quiet` suppresses.
    pub fn note(&mut self, text: &str) {
        if !self.quiet {
            self.print(text);
        }
    }

    /// Prints a document that is already a JSON object. With `--format json` it replaces the usual object.
    pub fn document(&mut self, json: &str) {
        if self.is_json() {
            self.mode = Mode::Text;
        }
        self.print(json);
    }

    /// Adds an entry to the JSON object's `tables`.
    pub fn table(&mut self, entry: &impl Serialize) {
        if let Mode::Json(object) = &mut self.mode {
            match serde_json::to_value(entry) {
                Ok(entry) => object.tables.push(entry),
                Err(error) => self.fail(Failure::internal(error)),
            }
        }
    }

    /// Adds a field to the JSON object.
    pub fn field(&mut self, name: &str, value: &Value) {
        self.open_field(name, &value.to_string(), "");
    }

    /// Starts a field of the JSON object that is an array, which `items` then fills.
    pub fn array(&mut self, name: &str) {
        self.open_field(name, "[", "]");
    }

    /// Writes JSON text into the open array.
    pub fn items(&mut self, json: &str) {
        self.write(&render::text::inert_json(json));
    }

    pub fn diagnose(&mut self, diagnostics: &[Diagnostic]) {
        if let Mode::Json(object) = &mut self.mode {
            return object.diagnostics.extend_from_slice(diagnostics);
        }
        for diagnostic in
            diagnostics.iter().filter(|diagnostic| !self.quiet || diagnostic.level == Level::Error)
        {
            // A failed write to standard error cannot be reported anywhere.
            let _ = writeln!(anstream::stderr(), "{}\n", render::diagnostic(diagnostic));
            if let Mode::Markdown(comment) = &mut self.mode {
                comment.add_diagnostic(diagnostic);
            }
        }
    }

    /// Raises the exit status to `exit`, unless it is already more severe.
    pub fn raise(&mut self, exit: Exit) {
        self.exit = self.exit.max(exit);
    }

    pub fn fail(&mut self, failure: Failure) {
        self.diagnose(&failure.diagnostics);
        self.raise(failure.exit);
    }

    /// Reports an error that stopped one table. The command continues with the other tables.
    pub fn fail_table(&mut self, table: &str, error: ingestia::Error) {
        let mut failure = Failure::from(error);
        for diagnostic in &mut failure.diagnostics {
            diagnostic.table.get_or_insert_with(|| table.to_owned());
        }
        let status = if failure.exit == Exit::Rejected { "rejected" } else { "failed" };
        self.table(&serde_json::json!({"table": table, "status": status}));
        self.print(&render::stopped(table, status));
        self.fail(failure);
    }

    /// Completes the output and returns the exit status. A broken pipe, as from `head`, is not a failure; a full disk
    /// is.
    pub fn finish(mut self) -> Exit {
        if let Mode::Json(object) = &mut self.mode {
            let diagnostics = serde_json::json!(object.diagnostics);
            let tables = Value::Array(std::mem::take(&mut object.tables));
            self.field("diagnostics", &diagnostics);
            self.field("tables", &tables);
            self.write("}\n");
        }
        if let Mode::Markdown(comment) = std::mem::replace(&mut self.mode, Mode::Text) {
            self.write(&comment.finish());
        }
        if let Some(error) = self.write_error.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            self.fail(Failure::new(
                Exit::Environment,
                Code::Output,
                format!("cannot write the output: {error}"),
            ));
        }
        self.exit
    }

    fn open_field(&mut self, name: &str, start: &str, end: &'static str) {
        let Mode::Json(object) = &mut self.mode else { return };
        let before = if std::mem::replace(&mut object.opened, true) {
            object.closing_delimiter.to_owned()
        } else {
            format!("{{\"format_version\":{FORMAT_VERSION}")
        };
        object.closing_delimiter = end;
        self.items(&format!("{before},\"{name}\":{start}"));
    }

    /// `anstream` strips the colours in a pipe and under `NO_COLOR`.
    fn write(&mut self, text: &str) {
        if self.is_open() {
            let mut out = anstream::stdout().lock();
            self.write_error = out.write_all(text.as_bytes()).and_then(|()| out.flush()).err();
        }
    }
}
