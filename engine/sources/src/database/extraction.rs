//! Reads a database's table or query as one file, from one snapshot.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field as ArrowField, Fields};
use ingestia_common::cancel::Stop;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_common::io_runtime::{Outlet, Relay};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Extract;
use ingestia_project::connection::Connection;

use super::blocking::FAREWELL;
use super::start::{Sighting, Start};
use super::{DatabaseSession, Field, Order, Reading, Select, connect_for, unconverted};
use crate::reader::{Decode, Layout, Opened, Reader, Request};
use crate::split::{BatchSource, Content};

const MOST_SNAPSHOTS: usize = 10;

/// One run's reading of a database. Nothing connects until it is opened.
pub struct Extraction {
    identity: String,
    connection: Connection,
    extract: Extract,
    /// None if the table keeps no watermark.
    start: Option<Start>,
    /// Whether the table has a `sensitive` column.
    is_sensitive: bool,
    /// Set as it opens, if the table keeps a watermark.
    pub sighting: OnceLock<Sighting>,
}

enum Message {
    Opened(Box<Opened>),
    Part(Decode),
}

struct Parts {
    /// None once it is dropped.
    messages: Option<Relay<Message>>,
    cancel: Stop,
    /// Disconnected once the session is closed.
    closed: Receiver<()>,
}

impl BatchSource for Extraction {
    fn open(self: Arc<Self>, request: &Request, stop: &Stop) -> Result<(Opened, Content)> {
        Ok((self.start_reading(request, stop)?, Content::unhashed()))
    }
}

impl Extraction {
    pub fn new(
        identity: String,
        connection: Connection,
        extract: Extract,
        start: Option<Start>,
        is_sensitive: bool,
    ) -> Self {
        Self { identity, connection, extract, start, is_sensitive, sighting: OnceLock::new() }
    }

    pub fn identity(&self) -> String {
        self.identity.clone()
    }

    fn start_reading(self: &Arc<Self>, request: &Request, stop: &Stop) -> Result<Opened> {
        let (own, request, cancel) = (self.clone(), request.clone(), Stop::default());
        let (mut connection, (is_open, closed)) = (self.connection.clone(), channel());
        connection.stop = cancel.clone();
        let messages = Relay::start(stop, move |outlet| {
            let (mut session, select) = connect_for(&connection, &own.extract)?;
            let read = own.read(session.as_mut(), &select, &request, outlet);
            session.close(read.is_err());
            drop(is_open);
            read
        })?;
        let mut parts = Parts { messages: Some(messages), cancel, closed };
        match parts.message()? {
            Some(Message::Opened(opened)) => Ok(Opened { reader: Box::new(parts), ..*opened }),
            _ => Err(Error::internal("a database sent rows before their columns")),
        }
    }

    /// Looks at the database just before the snapshot, and again whenever DDL has come in between.
    fn settled(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        request: &Request,
    ) -> Result<(Vec<Field>, Layout, Option<Sighting>)> {
        for _ in 0..MOST_SNAPSHOTS {
            let fields = session.fields(select)?;
            let all = Layout::new(&arrow_fields(fields.iter()), request)?;
            let sight = |start: &Start| {
                let field = start.source_name().and_then(|name| all.column_of(name));
                let order = field.map_or(Order::Unknown, |at| fields[at].order);
                Result::<_>::Ok(Sighting {
                    clock: session.clock()?,
                    open_transactions: session.open_transactions(order)?,
                    fields: all.used.iter().map(|&at| fields[at].name.clone()).collect(),
                    order,
                })
            };
            let sighting = self.start.as_ref().map(sight).transpose()?;
            if session.take_snapshot(select, &fields)? {
                return Ok((fields, all, sighting));
            }
        }
        Err(self.connection.altered())
    }

    fn read(
        &self,
        session: &mut dyn DatabaseSession,
        select: &Select,
        request: &Request,
        outlet: &Outlet<Message>,
    ) -> Result<()> {
        let (fields, all, sighting) = self.settled(session, select, request)?;
        // Columns that nothing uses stay in the database.
        let layout = Arc::new(Layout::new(&arrow_fields(all.used.iter().map(|&at| &fields[at])), request)?);
        let warnings = Vec::from_iter(session.lacks_tls().then(|| self.connection.unencrypted()));
        let mut opened = Opened { extra: all.extra(), form: layout.form(), warnings, ..Opened::empty() };
        let mut since = None;
        if let Some((start, sighting)) = self.start.as_ref().zip(sighting) {
            let field = start.source_name().and_then(|name| all.column_of(name));
            since = field.zip(start.least(&sighting));
            opened
                .warnings
                .extend(field.filter(|_| !start.can_use(sighting.order)).map(|at| read_whole(&fields[at])));
            _ = self.sighting.set(sighting);
        }
        outlet.send(Message::Opened(Box::new(opened)))?;
        let reading = Reading {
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
        self.messages.as_mut().map_or(Ok(None), Relay::next)
    }
}

/// The process may be about to end, and the server would then go on with the query.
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
