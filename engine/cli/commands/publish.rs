//! `ingestia publish`: brings an external catalog up to date.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser as Text;
use ingestia::{
    DataHubOptions, Destination, EdgeOptions, OpenMetadataOptions, PublishOptions, Server, Unconfirmed,
};
use serde_json::json;

use crate::args::{Common, Paths};
use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::render::publish::{self as render, Group};
use crate::units;

/// The arguments of `ingestia publish`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Target {
    /// Send tables, constraints, lineage, test cases and their results to OpenMetadata
    #[command(after_help = "Environment:
  OPENMETADATA_HOST       The server, without --url (or OPENMETADATA_SERVER_URL)
  OPENMETADATA_JWT_TOKEN  A bot's token (or OPENMETADATA_API_KEY)")]
    Openmetadata(OpenMetadata),
    /// Send datasets, lineage, assertions and their results to DataHub, or write them to a file
    #[command(after_help = "Environment:
  DATAHUB_GMS_URL    The metadata service, without --url or --out
  DATAHUB_GMS_TOKEN  An access token")]
    Datahub(DataHub),
    /// Send lineage to an edge API, as edges or as OpenLineage events
    #[command(after_help = "Environment:
  INGESTIA_EDGES_URL    The server, without --url
  INGESTIA_EDGES_TOKEN  A bearer token")]
    Edges(Edges),
}

/// The flags of every target.
#[derive(clap::Args)]
struct SharedFlags {
    #[command(flatten)]
    paths: Paths,
    /// The catalog's server. Its token comes from the environment
    #[arg(long, value_parser = Text::new())]
    url: Option<String>,
    /// List what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Soft-delete what was published from these paths and is no longer declared
    #[arg(long)]
    prune: bool,
    /// Do not query source databases for their tables and columns
    #[arg(long, conflicts_with = "prune")]
    offline: bool,
    /// A name for this project, where several share one lake and one catalog
    #[arg(long, value_name = "NAME", value_parser = Text::new())]
    scope: Option<String>,
    /// How long one request may take
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct ResultFlags {
    /// Send the results of each table's last N runs
    #[arg(long, value_name = "N", default_value_t = PublishOptions::default().runs)]
    runs: usize,
}

#[derive(clap::Args)]
struct OpenMetadata {
    #[command(flatten)]
    shared: SharedFlags,
    #[command(flatten)]
    results: ResultFlags,
    /// The database service that holds the lake's tables
    #[arg(long, value_name = "NAME", default_value_t = OpenMetadataOptions::default().service, value_parser = Text::new())]
    service: String,
    /// The service that has a source, such as postgres://db:5432=shop. May be given several times
    #[arg(long, value_name = "NAMESPACE=NAME", value_parser = parse_pair)]
    source_service: Vec<(String, String)>,
    /// Replace the descriptions and owners that people have set in the catalog
    #[arg(long)]
    overwrite_edits: bool,
}

#[derive(clap::Args)]
struct DataHub {
    #[command(flatten)]
    shared: SharedFlags,
    #[command(flatten)]
    results: ResultFlags,
    /// Write the proposals to a file for `datahub ingest`, and call no server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "timeout"])]
    out: Option<PathBuf>,
    /// The environment in each dataset's URN
    #[arg(long, value_name = "NAME", default_value_t = DataHubOptions::default().env)]
    env: String,
    /// The platform instance of the lake's tables
    #[arg(long, value_name = "NAME", value_parser = Text::new())]
    platform_instance: Option<String>,
    /// The platform instance of a source, such as postgres://db:5432=eu. May be given several times
    #[arg(long, value_name = "NAMESPACE=NAME", value_parser = parse_pair)]
    source_instance: Vec<(String, String)>,
}

#[derive(clap::Args)]
struct Edges {
    #[command(flatten)]
    shared: SharedFlags,
    /// The tenant's id
    #[arg(long, value_name = "UUID", env = "INGESTIA_EDGES_TENANT")]
    tenant: String,
    /// The number of edges or events in one request [default: 100 edges, or 1 event]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// The id that the catalog already has for a table or consumer. May be given several times
    #[arg(long, value_name = "NAME=UUID", value_parser = parse_pair)]
    entity_id: Vec<(String, String)>,
    /// Check each published edge on the server, and send the missing ones again
    #[arg(long)]
    recheck: bool,
    /// What to do with an edge or event whose earlier request got no response
    #[arg(long, value_name = "HOW", value_enum, default_value_t)]
    unconfirmed: OnUnconfirmed,
    /// Use the OpenLineage routes, with one event for each table
    #[arg(long, conflicts_with_all = ["prune", "recheck", "entity_id"])]
    openlineage: bool,
    /// The events' job namespace [default: $OPENLINEAGE_NAMESPACE, or ingestia]
    #[arg(long, value_name = "NAME", requires = "openlineage", value_parser = Text::new())]
    namespace: Option<String>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum OnUnconfirmed {
    #[default]
    Hold,
    Resend,
    Accept,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let (name, shared, results, destination) = match &args.target {
        Target::Openmetadata(to) => ("openmetadata", &to.shared, Some(&to.results), to.destination()?),
        Target::Datahub(to) => ("datahub", &to.shared, Some(&to.results), to.destination()?),
        Target::Edges(to) => ("edges", &to.shared, None, to.destination()?),
    };
    let project = shared.paths.load(common, console)?;
    let started = Instant::now();
    let publication = ingestia::publish(&project, &destination, &shared.options(results)).await?;
    let groups = Group::all(&project, &publication);
    for group in &groups {
        let text = group.text(shared.dry_run, common.verbose > 0);
        if group.has_failed() {
            console.print(&text)
        } else {
            console.note(&text)
        }
        group.json().iter().for_each(|table| console.table(table));
    }
    console.diagnose(&publication.diagnostics);
    if publication.diagnostics.iter().any(ingestia::Diagnostic::is_error) {
        console.raise(Exit::Environment);
    }
    console.note(&render::total(&publication, shared.dry_run, started.elapsed()));
    let summary = json!({
        "target": name,
        "destination": publication.destination,
        "memory": publication.memory,
        "dry_run": shared.dry_run,
        "counts": render::counts(&publication),
        "shared": Vec::from_iter(publication.entities.iter().filter(|entity| entity.table.is_none())),
    });
    console.field("publication", &summary);
    Ok(())
}

impl SharedFlags {
    fn options(&self, results: Option<&ResultFlags>) -> PublishOptions {
        let mut options = PublishOptions::default();
        options.dry_run = self.dry_run;
        options.prune = self.prune;
        options.offline = self.offline;
        options.scope = self.scope.clone();
        options.stop = crate::signals::stop();
        options.runs = results.map_or(options.runs, |results| results.runs);
        options
    }

    fn server(&self, urls: &[&str], tokens: &[&str]) -> Result<Server, Failure> {
        let missing =
            || Failure::usage("no server is given").with_help(&format!("add --url, or set {}", urls[0]));
        let mut server = Server::new(self.url.clone().or_else(|| first_env_var(urls)).ok_or_else(missing)?);
        server.token = first_env_var(tokens);
        server.timeout = self.timeout;
        Ok(server)
    }
}

impl OpenMetadata {
    fn destination(&self) -> Result<Destination, Failure> {
        let urls = ["OPENMETADATA_HOST", "OPENMETADATA_SERVER_URL"];
        let server = self.shared.server(&urls, &["OPENMETADATA_JWT_TOKEN", "OPENMETADATA_API_KEY"])?;
        let mut options = OpenMetadataOptions::default();
        options.service = self.service.clone();
        options.overwrite_edits = self.overwrite_edits;
        options.source_services = BTreeMap::from_iter(self.source_service.clone());
        Ok(Destination::OpenMetadata(server, options))
    }
}

impl DataHub {
    fn destination(&self) -> Result<Destination, Failure> {
        let mut options = DataHubOptions::default();
        options.env = self.env.clone();
        options.platform_instance = self.platform_instance.clone();
        options.source_instances = BTreeMap::from_iter(self.source_instance.clone());
        Ok(match &self.out {
            Some(file) => Destination::DataHubFile(file.clone(), options),
            None => Destination::DataHub(
                self.shared.server(&["DATAHUB_GMS_URL"], &["DATAHUB_GMS_TOKEN"])?,
                options,
            ),
        })
    }
}

impl Edges {
    fn destination(&self) -> Result<Destination, Failure> {
        let server = self.shared.server(&["INGESTIA_EDGES_URL"], &["INGESTIA_EDGES_TOKEN"])?;
        let namespace = self.namespace.clone().or_else(|| first_env_var(&["OPENLINEAGE_NAMESPACE"]));
        let mut options = EdgeOptions::default();
        options.tenant = self.tenant.clone();
        options.batch_size = self.batch_size;
        options.recheck = self.recheck;
        options.openlineage = self.openlineage;
        options.namespace = namespace;
        options.entity_ids = BTreeMap::from_iter(self.entity_id.clone());
        options.unconfirmed = match self.unconfirmed {
            OnUnconfirmed::Hold => Unconfirmed::Hold,
            OnUnconfirmed::Resend => Unconfirmed::Resend,
            OnUnconfirmed::Accept => Unconfirmed::Accept,
        };
        Ok(Destination::Edges(server, options))
    }
}

/// Returns the value of the first of these environment variables that is set and not blank.
fn first_env_var(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.rsplit_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "expected a name, `=` and a value".to_owned())
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = units::parse_span(text).ok().filter(|span| (1..=3600).contains(&span.as_secs()));
    timeout.ok_or_else(|| "expected a span from 1s to 1h".to_owned())
}
