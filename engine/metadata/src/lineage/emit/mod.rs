//! Emits OpenLineage events from background threads, so that a load never waits for a receiver.
//!
//! The [`Emitter`] sends a message when a run starts or ends. One thread turns the messages into events, and each
//! receiver has an `Outlet` with its own queue and delivery thread.

mod config;
mod outlet;
mod parent;
mod transport;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::Flow;
use ingestia_project::project::{Project, Table};
use parking_lot::Mutex;
use serde_json::Value;

use self::config::{StandardConfig, Transport};
use self::outlet::{DeliveryStats, Outlet};
use super::Reach;
use super::builder::Builder;
use super::events::{Job, Parent, RunEnd, RunStart};

/// Enough stack to trace any query that is within the limits.
const STACK_BYTES: usize = 16 << 20;

/// The callback of the `console` transport. It receives each event as one line of JSON.
type Console = Arc<dyn Fn(&str) + Send + Sync>;

/// Sends OpenLineage events for the runs that have this emitter as their `Options::lineage`.
///
/// A failure here never stops or slows a run. [`finish`](Self::finish) returns the failures as warnings.
pub struct Emitter {
    /// `None` if no table has a receiver, and after `finish`.
    channels: Mutex<Option<Channels>>,
    warnings: Arc<Mutex<Vec<Diagnostic>>>,
    delivery_stats: Vec<Arc<DeliveryStats>>,
    /// How long `finish` waits for pending events.
    flush_timeout: Duration,
}

/// The channels to the background threads.
struct Channels {
    messages: Sender<Message>,
    /// Every thread holds a sender of this channel and never sends, so it disconnects when the last thread exits.
    threads_alive: Receiver<()>,
}

enum Message {
    Started { table: Table, source: Option<String>, start: RunStart },
    Ended { run: String, end: RunEnd },
}

impl Emitter {
    /// Reads the `OPENLINEAGE_*` variables, `openlineage.yml` and the project file's `lineage`. If they name
    /// no receiver, the emitter does nothing. `console` gets the events of the `console` transport.
    pub fn open(project: &Project, console: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        let mut warnings = Vec::new();
        let standard = StandardConfig::read(&config::variables(), &mut warnings);
        let mut transports = Vec::<Transport>::new();
        let mut routes = HashMap::new();
        for table in project.tables() {
            let (namespace, own) = standard.for_project(table.lake().settings(), &mut warnings);
            let mut place = |transport: Transport| {
                transports.iter().position(|known| *known == transport).unwrap_or_else(|| {
                    transports.push(transport);
                    transports.len() - 1
                })
            };
            routes.insert(
                table.name(),
                Route { namespace, outlets: own.into_iter().map(&mut place).collect() },
            );
        }
        let flush_timeout = 2 * transports.iter().map(Transport::timeout).max().unwrap_or_default();
        let (channels, delivery_stats) = Default::default();
        let mut emitter =
            Self { channels, warnings: Arc::new(Mutex::new(warnings)), delivery_stats, flush_timeout };
        if !transports.is_empty()
            && let Err(error) = emitter.start(project, transports, routes, Arc::new(console))
        {
            emitter.warnings.lock().push(unsent(format!("no thread could be started: {error}")));
        }
        Arc::new(emitter)
    }

    fn start(
        &mut self,
        project: &Project,
        transports: Vec<Transport>,
        routes: HashMap<String, Route>,
        console: Console,
    ) -> std::io::Result<()> {
        let (messages, inbox) = mpsc::channel();
        let (alive, threads_alive) = mpsc::channel();
        let open = |transport| Outlet::open(transport, Arc::clone(&console), alive.clone());
        let outlets = transports.into_iter().map(open).collect::<std::io::Result<Vec<_>>>()?;
        self.delivery_stats = outlets.iter().map(Outlet::stats).collect();
        let parent = parent::read(&config::variables(), &mut self.warnings.lock());
        let tables = project.tables().to_vec();
        let warnings = Arc::clone(&self.warnings);
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let builder = Builder::new(&tables, Reach::Databases);
            let mut writer =
                EventWriter { builder, routes, outlets, parent, running: HashMap::new(), warnings };
            inbox.into_iter().for_each(|message| writer.handle(message));
            drop(alive);
        })?;
        *self.channels.get_mut() = Some(Channels { messages, threads_alive });
        Ok(())
    }

    #[doc(hidden)]
    pub fn has_receiver(&self) -> bool {
        self.channels.lock().is_some()
    }

    /// Reports the start of a run. `source` is a path that replaces the declared source.
    #[doc(hidden)]
    pub fn started(&self, table: &Table, source: Option<String>, start: RunStart) {
        self.notify(Message::Started { table: table.clone(), source, start });
    }

    #[doc(hidden)]
    pub fn ended(&self, run: &str, end: RunEnd) {
        self.notify(Message::Ended { run: run.to_owned(), end });
    }

    fn notify(&self, message: Message) {
        if let Some(channels) = &*self.channels.lock() {
            _ = channels.messages.send(message);
        }
    }

    /// Waits for pending events, for at most twice the longest transport timeout, and returns the warnings. Later runs
    /// emit nothing.
    pub async fn finish(&self) -> Vec<Diagnostic> {
        let channels = self.channels.lock().take();
        let mut is_late = false;
        if let Some(Channels { messages, threads_alive }) = channels {
            drop(messages);
            let flush_timeout = self.flush_timeout;
            let waited = tokio::task::spawn_blocking(move || threads_alive.recv_timeout(flush_timeout)).await;
            is_late = matches!(waited, Ok(Err(mpsc::RecvTimeoutError::Timeout)));
        }
        let lost: Vec<_> =
            self.delivery_stats.iter().filter_map(|stats| stats.close(self.flush_timeout)).collect();
        let mut warnings = std::mem::take(&mut *self.warnings.lock());
        if is_late && lost.is_empty() {
            warnings.push(unsent("a source's database was too slow to describe its tables".to_owned()));
        }
        warnings.extend(lost);
        warnings
    }
}

impl fmt::Debug for Emitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}

fn unsent(why: String) -> Diagnostic {
    Diagnostic::warning(Code::LineageNotSent, format!("some lineage events were not sent: {why}"))
}

/// Where one table's events go.
struct Route {
    namespace: String,
    outlets: Vec<usize>,
}

/// Turns run messages into events, and queues them on the outlets.
struct EventWriter {
    builder: Builder,
    routes: HashMap<String, Route>,
    outlets: Vec<Outlet>,
    parent: Option<Parent>,
    running: HashMap<String, (Flow, RunStart)>,
    warnings: Arc<Mutex<Vec<Diagnostic>>>,
}

impl EventWriter {
    fn handle(&mut self, message: Message) {
        match message {
            // Without a location the run cannot begin, and its table has no dataset name.
            Message::Started { table, .. } if table.location().is_err() => {}
            Message::Started { table, source, start } => {
                let flow = self.builder.flow(&table, source.as_deref());
                let start = RunStart { parent: self.parent.clone(), ..start };
                self.send(&flow, &start, |job| vec![job.started(&start)]);
                self.running.insert(start.id.clone(), (flow, start));
            }
            Message::Ended { run, end } => {
                let Some((flow, start)) = self.running.remove(&run) else { return };
                self.send(&flow, &start, |job| job.ended(&start, &end));
                if end.has_committed() && flow.sql.is_some() && start.operation.is_none() {
                    self.warnings.lock().extend(flow.warnings());
                }
            }
        }
    }

    fn send(&self, flow: &Flow, start: &RunStart, events: impl FnOnce(Job) -> Vec<Value>) {
        let Some(route) = self.routes.get(&flow.plan.table.to_string()) else { return };
        for event in events(Job::of(&self.builder.graph, flow, &route.namespace, start)) {
            let line: Arc<str> = event.to_string().into();
            route.outlets.iter().for_each(|&at| self.outlets[at].send(Arc::clone(&line)));
        }
    }
}
