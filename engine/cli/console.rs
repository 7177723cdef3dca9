//! The one way out of the process: text as it comes, or one JSON object or Markdown comment at the end.

use std::io::{self, Write};

use ingestia::{Diagnostic, Level};
use ingestia_core::diagnostic::Code;
use serde::Serialize;
use serde_json::Value;

use crate::args::Format;
use crate::exit::{Exit, Failure};
use crate::render::{self, Comment};

const FORMAT_VERSION: u32 = 1;

pub struct Console {
    mode: Mode,
    quiet: bool,
    exit: Exit,
    /// The first failed write to standard output. Nothing more is written after it.
    broken: Option<io::Error>,
}

enum Mode {
    Text,
    Json(Object),
    Markdown(Comment),
}

/// The JSON object. Its last fields are written last, so that they can tell of a late failure.
#[derive(Default)]
struct Object {
    opened: bool,
    /// What ends the field that is being streamed.
    unclosed: &'static str,
    diagnostics: Vec<Diagnostic>,
    tables: Vec<Value>,
}

impl Console {
    pub fn new(format: Format, quiet: bool) -> Self {
        let mode = match format {
            Format::Text => Mode::Text,
            Format::Json => Mode::Json(Object::default()),
            Format::Markdown => Mode::Markdown(Comment::new()),
        };
        Self { mode, quiet, exit: Exit::Done, broken: None }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.mode, Mode::Json(_))
    }

    pub fn is_markdown(&self) -> bool {
        matches!(self.mode, Mode::Markdown(_))
    }

    /// Whether standard output still has a reader.
    pub fn is_open(&self) -> bool {
        self.broken.is_none()
    }

    /// Prints a result as text. In Markdown it stands in a fence, unless the command has Markdown of its own.
    pub fn print(&mut self, text: &str) {
        match &mut self.mode {
            Mode::Text => self.write(text),
            Mode::Json(_) => {}
            Mode::Markdown(comment) => comment.add_text(text),
        }
    }

    /// Prints a result in Markdown, if that is the format. `render` is told how many bytes are left.
    pub fn markdown(&mut self, render: impl FnOnce(usize) -> String) {
        if let Mode::Markdown(comment) = &mut self.mode {
            comment.add_markdown(&render(comment.room()));
        }
    }

    /// Prints good news, which `--quiet` leaves out.
    pub fn note(&mut self, text: &str) {
        if !self.quiet {
            self.print(text);
        }
    }

    /// Prints a document that is a JSON object already, and so stands for itself in that format.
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
        for diagnostic in diagnostics.iter().filter(|told| !self.quiet || told.level == Level::Error) {
            // With standard error closed there is nobody left to tell.
            let _ = writeln!(anstream::stderr(), "{}\n", render::diagnostic(diagnostic));
            if let Mode::Markdown(comment) = &mut self.mode {
                comment.add_diagnostic(diagnostic);
            }
        }
    }

    /// Makes the exit status at least this bad.
    pub fn raise(&mut self, exit: Exit) {
        self.exit = self.exit.max(exit);
    }

    pub fn fail(&mut self, failure: Failure) {
        self.diagnose(&failure.diagnostics);
        self.raise(failure.exit);
    }

    /// Tells of an error that stopped one table, while the command goes on with the others.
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

    /// Ends the output. A reader that left early, such as `head`, is no failure; a full disk is.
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
        if let Some(error) = self.broken.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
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
        let before = match std::mem::replace(&mut object.opened, true) {
            true => object.unclosed.to_owned(),
            false => format!("{{\"format_version\":{FORMAT_VERSION}"),
        };
        object.unclosed = end;
        self.items(&format!("{before},\"{name}\":{start}"));
    }

    /// `anstream` drops the colours where they are not wanted: in a pipe, or under `NO_COLOR`.
    fn write(&mut self, text: &str) {
        if self.is_open() {
            let mut out = anstream::stdout().lock();
            self.broken = out.write_all(text.as_bytes()).and_then(|()| out.flush()).err();
        }
    }
}
