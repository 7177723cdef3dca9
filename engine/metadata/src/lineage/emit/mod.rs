//! Sends each run's events from threads of its own, so that no load waits for a receiver.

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

use self::config::{Standard, Transport};
use self::outlet::{Ledger, Outlet};
use super::Reach;
use super::builder::Builder;
use super::events::{End, Job, Parent, Start};

/// As much as a query within its limits can need.
const STACK_BYTES: usize = 16 << 20;

/// Gets each event of the `console` transport, as one line of JSON.
type Console = Arc<dyn Fn(&str) + Send + Sync>;

/// Tells OpenLineage receivers of the runs whose [`Options::lineage`](crate::Options::lineage) it is.
///
/// Nothing that goes wrong here stops or slows a run. [`finish`](Self::finish) gives it as warnings.
pub struct Emitter {
    /// None when no table has a receiver, and after the end.
    line: Mutex<Option<Line>>,
    warnings: Arc<Mutex<Vec<Diagnostic>>>,
    ledgers: Vec<Arc<Ledger>>,
    /// How long the end waits for events that are still on their way.
    patience: Duration,
}

struct Line {
    news: Sender<News>,
    /// Every thread holds a sender of this, and sends nothing. So it closes when the last has ended.
    working: Receiver<()>,
}

enum News {
    Started { table: Table, source: Option<String>, start: Start },
    Ended { run: String, end: End },
}

impl Emitter {
    /// Reads the `OPENLINEAGE_*` variables, `openlineage.yml` and the project file's `lineage`. If they name
    /// no receiver, the emitter does nothing. `console` gets the events of the `console` transport.
    pub fn open(project: &Project, console: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        let mut warnings = Vec::new();
        let standard = Standard::read(&config::variables(), &mut warnings);
        let (mut transports, mut routes) = (Vec::<Transport>::new(), HashMap::new());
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
        let patience = 2 * transports.iter().map(Transport::timeout).max().unwrap_or_default();
        let (line, ledgers) = Default::default();
        let mut emitter = Self { line, warnings: Arc::new(Mutex::new(warnings)), ledgers, patience };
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
        let ((news, inbox), (alive, working)) = (mpsc::channel(), mpsc::channel());
        let open = |transport| Outlet::open(transport, Arc::clone(&console), alive.clone());
        let outlets = transports.into_iter().map(open).collect::<std::io::Result<Vec<_>>>()?;
        self.ledgers = outlets.iter().map(Outlet::run_log).collect();
        let parent = parent::read(&config::variables(), &mut self.warnings.lock());
        let (tables, warnings) = (project.tables().to_vec(), Arc::clone(&self.warnings));
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let builder = Builder::new(&tables, Reach::Databases);
            let mut writer = Writer { builder, routes, outlets, parent, running: HashMap::new(), warnings };
            inbox.into_iter().for_each(|news| writer.take(news));
            drop(alive);
        })?;
        *self.line.get_mut() = Some(Line { news, working });
        Ok(())
    }

    /// `source` is a path in place of the declared source.
    #[doc(hidden)]
    pub fn started(&self, table: &Table, source: Option<String>, start: Start) {
        self.tell(News::Started { table: table.clone(), source, start });
    }

    #[doc(hidden)]
    pub fn ended(&self, run: &str, end: End) {
        self.tell(News::Ended { run: run.to_owned(), end });
    }

    fn tell(&self, news: News) {
        if let Some(line) = &*self.line.lock() {
            _ = line.news.send(news);
        }
    }

    /// Waits for the events that are still on their way, for at most twice the transport's timeout, and
    /// gives the warnings. Later runs send nothing.
    pub async fn finish(&self) -> Vec<Diagnostic> {
        let line = self.line.lock().take();
        let mut is_late = false;
        if let Some(Line { news, working }) = line {
            drop(news);
            let patience = self.patience;
            let waited = tokio::task::spawn_blocking(move || working.recv_timeout(patience)).await;
            is_late = matches!(waited, Ok(Err(mpsc::RecvTimeoutError::Timeout)));
        }
        let lost: Vec<_> = self.ledgers.iter().filter_map(|run_log| run_log.close(self.patience)).collect();
        let mut warnings = std::mem::take(&mut *self.warnings.lock());
        if is_late && lost.is_empty() {
            warnings.push(unsent("a source's database was too slow to tell its tables".to_owned()));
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

/// Turns news into events.
struct Writer {
    builder: Builder,
    routes: HashMap<String, Route>,
    outlets: Vec<Outlet>,
    parent: Option<Parent>,
    running: HashMap<String, (Flow, Start)>,
    warnings: Arc<Mutex<Vec<Diagnostic>>>,
}

impl Writer {
    fn take(&mut self, news: News) {
        match news {
            // With no folder the run cannot begin, and its table has no name to tell.
            News::Started { table, .. } if table.location().is_err() => {}
            News::Started { table, source, start } => {
                let flow = self.builder.flow(&table, source.as_deref());
                let start = Start { parent: self.parent.clone(), ..start };
                self.send(&flow, &start, |job| vec![job.started(&start)]);
                self.running.insert(start.id.clone(), (flow, start));
            }
            News::Ended { run, end } => {
                let Some((flow, start)) = self.running.remove(&run) else { return };
                self.send(&flow, &start, |job| job.ended(&start, &end));
                if end.has_landed() && flow.sql.is_some() && start.operation.is_none() {
                    self.warnings.lock().extend(flow.warnings());
                }
            }
        }
    }

    fn send(&self, flow: &Flow, start: &Start, events: impl FnOnce(Job) -> Vec<Value>) {
        let Some(route) = self.routes.get(&flow.plan.table.to_string()) else { return };
        for event in events(Job::of(&self.builder.graph, flow, &route.namespace, start)) {
            let line: Arc<str> = event.to_string().into();
            route.outlets.iter().for_each(|&at| self.outlets[at].send(Arc::clone(&line)));
        }
    }
}
