//! Reads a database's table or query as one file, from one snapshot.

mod strays;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field as ArrowField, Fields};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::Extract;

use super::batches::Layout;
use super::reader::{Decode, Opened, Reader, Request};
use crate::arrow_types::to_arrow;
use crate::database::{Clock, Connection, Field, Order, Reading};
use crate::increment::Start;
use crate::net::{Outlet, Relay};
use crate::{Error, Result, Stop};

/// One run's reading of a database. Nothing connects until it is opened.
pub(crate) struct Extraction {
    identity: String,
    connection: Connection,
    extract: Extract,
    /// None if the table keeps no watermark.
    start: Option<Start>,
    /// Whether the table has a `sensitive` column.
    is_sensitive: bool,
    /// Once it is open: the database's time, and how that sorts the version's field.
    pub clock: OnceLock<(Clock, Order)>,
}

enum Message {
    Opened(Box<Opened>),
    Part(Decode),
}

struct Parts(Relay<Message>);

impl Extraction {
    pub fn new(
        identity: String,
        connection: Connection,
        extract: Extract,
        start: Option<Start>,
        is_sensitive: bool,
    ) -> Self {
        Self { identity, connection, extract, start, is_sensitive, clock: OnceLock::new() }
    }

    pub fn identity(&self) -> String {
        self.identity.clone()
    }

    pub(super) fn open(self: &Arc<Self>, request: &Request, stop: &Stop) -> Result<Opened> {
        let (own, request) = (self.clone(), request.clone());
        let mut messages = Relay::start(stop, move |outlet| own.read(&request, outlet))?;
        match messages.next()? {
            Some(Message::Opened(opened)) => Ok(Opened { reader: Box::new(Parts(messages)), ..*opened }),
            _ => Err(Error::internal("a database sent rows before their columns")),
        }
    }

    fn read(&self, request: &Request, outlet: &Outlet<Message>) -> Result<()> {
        let (mut session, select) = self.connection.open_for(&self.extract)?;
        let fields = session.fields(&select)?;
        let all = Layout::new(&arrow_fields(fields.iter()), request)?;
        // Columns that nothing uses stay in the database.
        let layout = Arc::new(Layout::new(&arrow_fields(all.used.iter().map(|&at| &fields[at])), request)?);
        let mut opened =
            Opened { extra: all.extra(), form: layout.form(), warnings: Vec::new(), ..Opened::empty() };
        let mut since = None;
        if let Some(start) = &self.start {
            let field = start.source_name().and_then(|name| all.column_of(name));
            let order = field.map_or(Order::Unknown, |at| fields[at].order);
            _ = self.clock.set((session.clock()?, order));
            since = field.zip(start.least(order));
            opened.warnings.extend(field.filter(|_| !start.can_use(order)).map(|at| read_whole(&fields[at])));
        }
        outlet.send(Message::Opened(Box::new(opened)))?;
        let reading = Reading {
            select: &select,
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
                strays::rows(layout, (block.decode)()?, before, block.rows)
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
    Diagnostic::warning("full_read", message).with_help("cast it to that type in `source.query`")
}

impl Reader for Parts {
    fn next(&mut self) -> Result<Option<Decode>> {
        match self.0.next()? {
            Some(Message::Part(decode)) => Ok(Some(decode)),
            Some(Message::Opened(_)) => Err(Error::internal("a database sent its columns twice")),
            None => Ok(None),
        }
    }
}
