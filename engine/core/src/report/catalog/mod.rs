//! Renders the static HTML catalog. Its pages work from disk, load only the catalog's own files, and contain no row
//! values.

mod data;
mod page;
mod quality;

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::html::{STYLESHEET, templates};
use crate::lineage::{Direction, Graph, Id, Links, Node};
use crate::outcome::{Rows, Status};

/// A marker near the start of every catalog file, by which a later catalog recognises the files that it may replace.
pub const CATALOG_MARK: &str = "Ingestia catalog";
/// The folder of the tables' pages.
pub const TABLE_PAGES: &str = "tables";
/// How many runs a table's page shows.
pub const RECENT_RUNS: usize = 10;

const TEMPLATES: [(&str, &str); 4] = [
    ("frame.html", include_str!("frame.html")),
    ("index.html", include_str!("index.html")),
    ("lineage.html", include_str!("lineage.html")),
    ("table.html", include_str!("table.html")),
];
const SCRIPTS: [&str; 4] = [
    include_str!("common.js"),
    include_str!("search.js"),
    include_str!("layout.js"),
    include_str!("graph.js"),
];

/// The input of the static catalog: the lineage graph and the details of each table.
pub struct Catalog {
    /// The project's name.
    pub title: String,
    pub version: &'static str,
    pub graph: Graph,
    /// One for each of the graph's flows.
    pub tables: Vec<CatalogTable>,
}

/// The details of a table that are not in the graph.
pub struct CatalogTable {
    /// Its dictionary's path in the project.
    pub dictionary: String,
    pub location: Option<String>,
    /// Oldest first. None if the lake was not read.
    pub runs: Option<Vec<CatalogRun>>,
}

/// The counts of one past run, as the catalog shows them.
pub struct CatalogRun {
    pub started: DateTime<Utc>,
    pub operation: String,
    pub status: Status,
    pub version: Option<u64>,
    pub rows: Rows,
    /// The number of failures of each rule that the run checked.
    pub failed: IndexMap<String, u64>,
    pub undone: bool,
}

/// A catalog, with the indexes that its pages share.
struct Site<'a> {
    catalog: &'a Catalog,
    links: Links<'a>,
    /// Each declared table's index among the flows, and the path of its page.
    pages: HashMap<&'a Id, (usize, String)>,
}

impl Catalog {
    /// Renders each file's path and text. The output is deterministic.
    pub fn files(&self) -> Vec<(String, String)> {
        let mut taken = HashSet::new();
        let flows = self.graph.flows.iter().enumerate();
        let pages =
            flows.map(|(at, flow)| (&flow.output, (at, path_of(&flow.plan.table.to_string(), &mut taken))));
        let site = Site { catalog: self, links: Links::of(&self.graph), pages: pages.collect() };
        let templates = templates(&TEMPLATES);
        let render = |template: &str, root: &str, page: Value| {
            let values = context! { root, page, mark => CATALOG_MARK, project => &self.title, version => self.version };
            let text = templates.get_template(template).and_then(|template| template.render(values));
            text.expect("the views have all that the templates use").trim_start().to_owned()
        };
        let asset = |name: &str, text: String| (name.to_owned(), format!("/* {CATALOG_MARK} */\n{text}"));
        let mut files = vec![
            asset("catalog.css", [STYLESHEET, include_str!("catalog.css")].concat()),
            asset("catalog.js", format!("\"use strict\";\n{}", SCRIPTS.concat())),
            asset("data.js", format!("const CATALOG = {};\n", site.data())),
        ];
        for (at, flow) in self.graph.flows.iter().enumerate() {
            files.push((
                site.pages[&flow.output].1.clone(),
                render("table.html", "../", value(site.table(at))),
            ));
        }
        files.push(("lineage.html".to_owned(), render("lineage.html", "", value(()))));
        files.push(("index.html".to_owned(), render("index.html", "", value(site.index()))));
        files
    }
}

impl<'a> Site<'a> {
    fn page_of(&self, id: &Id) -> Option<&str> {
        self.pages.get(id).map(|(_, path)| path.as_str())
    }

    /// Returns the datasets directly upstream or downstream of a table, ignoring foreign keys.
    fn neighbours(&self, table: &'a Id, direction: Direction) -> Vec<&'a Id> {
        let links = self.links.walk(&[Node::Dataset(table)], direction, 1).into_iter();
        links.filter(|link| !link.is_reference).filter_map(|link| link.ends(direction).1.dataset()).collect()
    }
}

fn value(view: impl Serialize) -> Value {
    Value::from(Serde(view))
}

/// Returns a page path that needs no URL escaping, and is unique even on a case-insensitive file system.
fn path_of(table: &str, taken: &mut HashSet<String>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let mut name: String = table.chars().take(120).map(|c| if is_plain(c) { c } else { '_' }).collect();
    if name != table || !taken.insert(name.to_lowercase()) {
        name.push('-');
        name.push_str(&crate::hash::short(table)[..12]);
    }
    format!("{TABLE_PAGES}/{name}.html")
}
