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

use super::blocking::FAREWELL;
use super::start::{DatabaseState, IncrementStart};
use super::{DatabaseSession, Field, Order, ReadRequest, Select, connect_for, unconverted};
use crate::reader::{Decode, Layout, OpenFile, ReadOptions, Reader};
use crate::split::{BatchSource, Content};

const MOST_SNAPSHOTS: usize = 10;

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
struct Parts {
    /// None once the reader is being dropped.
    messages: Option<Prefetcher<Message>>,
    cancel: Stop,
    /// Disconnected once the session is closed.
    closed: Receiver<()>,
}

impl BatchSource for Extraction {
    fn open(self: Arc<Self>, request: &ReadOptions, stop: &Stop) -> Result<(OpenFile, Content)> {
        Ok((self.start_reading(request, stop)?, Content::unhashed()))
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

    fn start_reading(self: &Arc<Self>, request: &ReadOptions, stop: &Stop) -> Result<OpenFile> {
        let (own, request, cancel) = (self.clone(), request.clone(), Stop::default());
        let (mut connection, (is_open, closed)) = (self.connection.clone(), channel());
        connection.stop = cancel.clone();
        let messages = Prefetcher::start(stop, move |outlet| {
            let (mut session, select) = connect_for(&connection, &own.extract)?;
            let read = own.read(session.as_mut(), &select, &request, outlet);
            session.close(read.is_err());
            drop(is_open);
            read
        })?;
        let mut parts = Parts { messages: Some(messages), cancel, closed };
        match parts.message()? {
            Some(Message::Opened(opened)) => Ok(OpenFile { reader: Box::new(parts), ..*opened }),
            _ => Err(Error::internal("a database sent rows before their columns")),
        }
    }

    /// Reads the schema and the database's state, and then takes the snapshot. Retries if DDL came in between.
    fn settled(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        request: &ReadOptions,
    ) -> Result<(Vec<Field>, Layout, Option<DatabaseState>)> {
        for _ in 0..MOST_SNAPSHOTS {
            let fields = session.fields(select)?;
            let all = Layout::new(&arrow_fields(fields.iter()), request)?;
            let sight = |start: &IncrementStart| {
                let field = start.source_name().and_then(|name| all.column_of(name));
                let order = field.map_or(Order::Unknown, |at| fields[at].order);
                Result::<_>::Ok(DatabaseState {
                    clock: session.clock()?,
                    open_transactions: session.open_transactions(order)?,
                    fields: all.used.iter().map(|&at| fields[at].name.clone()).collect(),
                    order,
                })
            };
            let database_state = self.start.as_ref().map(sight).transpose()?;
            if session.take_snapshot(select, &fields)? {
                return Ok((fields, all, database_state));
            }
        }
        Err(self.connection.altered())
    }

    fn read(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        request: &ReadOptions,
        outlet: &PrefetchSender<Message>,
    ) -> Result<()> {
        let (fields, all, database_state) = self.settled(session, select, request)?;
        // Unused columns are not fetched.
        let layout = Arc::new(Layout::new(&arrow_fields(all.used.iter().map(|&at| &fields[at])), request)?);
        let warnings = Vec::from_iter(session.lacks_tls().then(|| self.connection.unencrypted()));
        let mut opened = OpenFile { extra: all.extra(), form: layout.form(), warnings, ..OpenFile::empty() };
        let mut since = None;
        if let Some((start, database_state)) = self.start.as_ref().zip(database_state) {
            let field = start.source_name().and_then(|name| all.column_of(name));
            since = field.zip(start.least(&database_state));
            opened.warnings.extend(
                field.filter(|_| !start.can_use(database_state.order)).map(|at| read_whole(&fields[at])),
            );
            _ = self.database_state.set(database_state);
        }
        outlet.send(Message::Opened(Box::new(opened)))?;
        let reading = ReadRequest {
            select,
            fields: &fields,
            wanted: &all.used,
            since,
            block_bytes: 3 * request.part_size / 2,
        };
        let mut rows_read = 0;
        let read = session.read(&reading, &mut |block| {
            let (layout, before) = (layout.clone(), rows_read);
            rows_read += block.rows as u64;
            outlet.send(Message::Part(Box::new(move || {
                unconverted::rows(layout, (block.decode)()?, before, block.rows)
            })))
        });
        let may_quote = self.is_sensitive && matches!(self.extract, Extract::Query(_));
        read.map_err(|error| if may_quote { self.connection.without_values(error) } else { error })
    }
}

fn arrow_fields<'a>(fields: impl Iterator<Item = &'a Field>) -> Fields {
    fields.map(|field| ArrowField::new(&field.name, to_arrow(&field.held), true)).collect()
}

fn read_whole(field: &Field) -> Diagnostic {
    let message = format!(
        "the database does not sort `{}` as its declared type is sorted, so each run reads all rows",
        field.name
    );
    Diagnostic::warning(Code::FullRead, message).with_help("cast it to that type in `source.query`")
}

impl Parts {
    fn message(&mut self) -> Result<Option<Message>> {
        self.messages.as_mut().map_or(Ok(None), Prefetcher::next)
    }
}

/// Cancels the query and waits for the session to close. Otherwise the process could exit while the server still runs
/// the query.
impl Drop for Parts {
    fn drop(&mut self) {
        self.cancel.request();
        self.messages = None;
        _ = self.closed.recv_timeout(FAREWELL);
    }
}

impl Reader for Parts {
    fn next(&mut self) -> Result<Option<Decode>> {
        match self.message()? {
            Some(Message::Part(decode)) => Ok(Some(decode)),
            Some(Message::Opened(_)) => Err(Error::internal("a database sent its columns twice")),
            None => Ok(None),
        }
    }
}
