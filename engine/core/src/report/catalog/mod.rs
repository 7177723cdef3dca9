//! The static catalog: pages that work from disk, load only their own files, and hold no row's value.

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

/// Every file of a catalog has this near its start, so that a later one knows what it may replace.
pub const CATALOG_MARK: &str = "Ingestia catalog";
/// The folder of the tables' pages.
pub const TABLE_PAGES: &str = "tables";
/// How many runs a table's page tells of.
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

pub struct Catalog {
    /// The project's name.
    pub title: String,
    pub version: &'static str,
    pub graph: Graph,
    /// One for each of the graph's flows.
    pub tables: Vec<CatalogTable>,
}

/// What the graph does not tell of a table.
pub struct CatalogTable {
    /// Its dictionary's path in the project.
    pub dictionary: String,
    pub location: Option<String>,
    /// Oldest first. None if the lake was not read.
    pub runs: Option<Vec<CatalogRun>>,
}

pub struct CatalogRun {
    pub started: DateTime<Utc>,
    pub operation: String,
    pub status: Status,
    pub version: Option<u64>,
    pub rows: Rows,
    /// How often each rule that it tried has failed.
    pub failed: IndexMap<String, u64>,
    pub undone: bool,
}

/// A catalog, with what all its pages need.
struct Site<'a> {
    catalog: &'a Catalog,
    links: Links<'a>,
    /// Each declared table's place among the flows, and the path of its page.
    pages: HashMap<&'a Id, (usize, String)>,
}

impl Catalog {
    /// Each file's path and text. The same catalog gives the same bytes.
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

    /// The datasets that give a table its rows, or take them from it.
    fn neighbours(&self, table: &'a Id, direction: Direction) -> Vec<&'a Id> {
        let links = self.links.walk(&[Node::Dataset(table)], direction, 1).into_iter();
        links.filter(|link| !link.is_reference).filter_map(|link| link.ends(direction).1.dataset()).collect()
    }
}

fn value(view: impl Serialize) -> Value {
    Value::from(Serde(view))
}

/// A path that needs no escaping in a URL, and is another on any file system for each table.
fn path_of(table: &str, taken: &mut HashSet<String>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let mut name: String = table.chars().take(120).map(|c| if is_plain(c) { c } else { '_' }).collect();
    if name != table || !taken.insert(name.to_lowercase()) {
        name.push('-');
        name.push_str(&crate::hash::short(table)[..12]);
    }
    format!("{TABLE_PAGES}/{name}.html")
}
