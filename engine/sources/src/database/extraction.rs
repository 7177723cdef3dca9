//! Reads a database table or query from one snapshot, as a single source file.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field as ArrowField, Fields};
use ingestia_common::cancel::Stop;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::{PrefetchSender, Prefetcher};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Extract;
use ingestia_project::connection::Connection;

use super::blocking::CLOSE_TIMEOUT;
use super::start::{DatabaseState, IncrementStart};
use super::{DatabaseSession, Field, Order, ReadRequest, Select, connect_for, unconverted};
use crate::reader::{Decode, Layout, OpenFile, ReadOptions, Reader};
use crate::split::{BatchSource, Content};

const MAX_SNAPSHOT_ATTEMPTS: usize = 10;

/// One run's read of a database. It does not connect until it is opened.
pub struct Extraction {
    identity: String,
    connection: Connection,
    extract: Extract,
    /// None if the table keeps no watermark.
    start: Option<IncrementStart>,
    /// Whether the table has a `sensitive` column.
    is_sensitive: bool,
    /// Set when the extraction is opened, if the table keeps a watermark.
    pub database_state: OnceLock<DatabaseState>,
}

enum Message {
    Opened(Box<OpenFile>),
    Part(Decode),
}

/// Receives the parts that the session's thread reads.
struct ExtractionReader {
    /// None once the reader is being dropped.
    messages: Option<Prefetcher<Message>>,
    cancel: Stop,
    /// Disconnected once the session is closed.
    closed: Receiver<()>,
}

impl BatchSource for Extraction {
    fn open(self: Arc<Self>, read_options: &ReadOptions, stop: &Stop) -> Result<(OpenFile, Content)> {
        Ok((self.start_reading(read_options, stop)?, Content::unhashed()))
    }
}

impl Extraction {
    pub fn new(
        identity: String,
        connection: Connection,
        extract: Extract,
        start: Option<IncrementStart>,
        is_sensitive: bool,
    ) -> Self {
        Self { identity, connection, extract, start, is_sensitive, database_state: OnceLock::new() }
    }

    pub fn identity(&self) -> String {
        self.identity.clone()
    }

    fn start_reading(self: &Arc<Self>, read_options: &ReadOptions, stop: &Stop) -> Result<OpenFile> {
        let extraction = self.clone();
        let read_options = read_options.clone();
        let cancel = Stop::default();
        let mut connection = self.connection.clone();
        let (is_open, closed) = channel();
        connection.stop = cancel.clone();
        let messages = Prefetcher::start(stop, move |sender| {
            let (mut session, select) = connect_for(&connection, &extraction.extract)?;
            let read = extraction.read(session.as_mut(), &select, &read_options, sender);
            session.close(read.is_err());
            drop(is_open);
            read
        })?;
        let mut parts = ExtractionReader { messages: Some(messages), cancel, closed };
        match parts.message()? {
            Some(Message::Opened(open_file)) => Ok(OpenFile { reader: Box::new(parts), ..*open_file }),
            _ => Err(Error::internal("a database sent rows before their columns")),
        }
    }

    /// Reads the schema and the database's state, and then takes the snapshot. Retries if DDL came in between.
    fn open_snapshot(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        read_options: &ReadOptions,
    ) -> Result<(Vec<Field>, Layout, Option<DatabaseState>)> {
        for _ in 0..MAX_SNAPSHOT_ATTEMPTS {
            let fields = session.fields(select)?;
            let full_layout = Layout::new(&arrow_fields(fields.iter()), read_options)?;
            let observe_state = |start: &IncrementStart| {
                let field = start.source_name().and_then(|name| full_layout.column_of(name));
                let order = field.map_or(Order::Unknown, |at| fields[at].order);
                Result::<_>::Ok(DatabaseState {
                    clock: session.clock()?,
                    open_transactions: session.open_transactions(order)?,
                    fields: full_layout.used.iter().map(|&at| fields[at].name.clone()).collect(),
                    order,
                })
            };
            let database_state = self.start.as_ref().map(observe_state).transpose()?;
            if session.take_snapshot(select, &fields)? {
                return Ok((fields, full_layout, database_state));
            }
        }
        Err(self.connection.altered())
    }

    fn read(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        read_options: &ReadOptions,
        sender: &PrefetchSender<Message>,
    ) -> Result<()> {
        let (fields, full_layout, database_state) = self.open_snapshot(session, select, read_options)?;
        // Unused columns are not fetched.
        let layout = Arc::new(Layout::new(
            &arrow_fields(full_layout.used.iter().map(|&at| &fields[at])),
            read_options,
        )?);
        let warnings = Vec::from_iter(session.lacks_tls().then(|| self.connection.unencrypted()));
        let mut open_file = OpenFile {
            extra: full_layout.extra(),
            format_info: layout.format_info(),
            warnings,
            ..OpenFile::empty()
        };
        let mut since = None;
        if let Some((start, database_state)) = self.start.as_ref().zip(database_state) {
            let field = start.source_name().and_then(|name| full_layout.column_of(name));
            since = field.zip(start.lower_bound(&database_state));
            open_file.warnings.extend(
                field
                    .filter(|_| !start.can_use(database_state.order))
                    .map(|at| full_read_warning(&fields[at])),
            );
            _ = self.database_state.set(database_state);
        }
        sender.send(Message::Opened(Box::new(open_file)))?;
        let request = ReadRequest {
            select,
            fields: &fields,
            projected: &full_layout.used,
            since,
            block_bytes: 3 * read_options.part_size / 2,
        };
        let mut rows_read = 0;
        let read = session.read(&request, &mut |block| {
            let layout = layout.clone();
            let before = rows_read;
            rows_read += block.rows as u64;
            sender.send(Message::Part(Box::new(move || {
                unconverted::rows(layout, (block.decode)()?, before, block.rows)
            })))
        });
        let may_quote = self.is_sensitive && matches!(self.extract, Extract::Query(_));
        read.map_err(|error| if may_quote { self.connection.without_values(error) } else { error })
    }
}

fn arrow_fields<'a>(fields: impl Iterator<Item = &'a Field>) -> Fields {
    fields.map(|field| ArrowField::new(&field.name, to_arrow(&field.data_type), true)).collect()
}

fn full_read_warning(field: &Field) -> Diagnostic {
    let message = format!(
        "the database does not sort `{}` as its declared type is sorted, so each run reads all rows",
        field.name
    );
    Diagnostic::warning(Code::FullRead, message).with_help("cast it to that type in `source.query`")
}

impl ExtractionReader {
    fn message(&mut self) -> Result<Option<Message>> {
        self.messages.as_mut().map_or(Ok(None), Prefetcher::recv)
    }
}

/// Cancels the query and waits for the session to close. Otherwise the process could exit while the server still runs
/// the query.
impl Drop for ExtractionReader {
    fn drop(&mut self) {
        self.cancel.request();
        self.messages = None;
        _ = self.closed.recv_timeout(CLOSE_TIMEOUT);
    }
}

impl Reader for ExtractionReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        match self.message()? {
            Some(Message::Part(decode)) => Ok(Some(decode)),
            Some(Message::Opened(_)) => Err(Error::internal("a database sent its columns twice")),
            None => Ok(None),
        }
    }
}
