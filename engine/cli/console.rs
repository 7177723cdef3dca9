//! The one way out of the process: text as it comes, or one JSON object at the end.

use std::io::{self, Write};

use ingestia::{Diagnostic, Level};
use serde::Serialize;
use serde_json::Value;

use crate::args::Format;
use crate::exit::{Exit, Failure};
use crate::render;

const FORMAT_VERSION: u32 = 1;

pub struct Console {
    mode: Mode,
    exit: Exit,
    /// The first failed write to standard output. Nothing more is written after it.
    broken: Option<io::Error>,
}

enum Mode {
    Text { quiet: bool },
    Json(Object),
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
            Format::Text => Mode::Text { quiet },
            Format::Json => Mode::Json(Object::default()),
        };
        Self { mode, exit: Exit::Done, broken: None }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.mode, Mode::Json(_))
    }

    /// Whether standard output still has a reader.
    pub fn is_open(&self) -> bool {
        self.broken.is_none()
    }

    /// Prints a result, in the text format only.
    pub fn print(&mut self, text: &str) {
        if !self.is_json() {
            self.write(text);
        }
    }

    /// Prints good news, which `--quiet` leaves out.
    pub fn note(&mut self, text: &str) {
        if matches!(self.mode, Mode::Text { quiet: false }) {
            self.write(text);
        }
    }

    /// Prints a document that is a JSON object already, and so stands for itself in either format.
    pub fn document(&mut self, json: &str) {
        self.mode = Mode::Text { quiet: true };
        self.write(json);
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
        match &mut self.mode {
            Mode::Json(object) => object.diagnostics.extend_from_slice(diagnostics),
            Mode::Text { quiet } => {
                for diagnostic in diagnostics.iter().filter(|d| !*quiet || d.level == Level::Error) {
                    // With standard error closed there is nobody left to tell.
                    let _ = writeln!(anstream::stderr(), "{}\n", render::diagnostic(diagnostic));
                }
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
        if let Some(error) = self.broken.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            self.mode = Mode::Text { quiet: true };
            self.fail(Failure::new(Exit::Environment, "output", format!("cannot write the output: {error}")));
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
