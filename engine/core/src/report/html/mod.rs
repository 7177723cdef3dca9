//! Renders a report as one self-contained HTML page. Its Content Security Policy blocks every other resource and
//! script.

mod rule;
mod view;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use sha2::{Digest, Sha256};

use super::detail::{Detail, render_within};
use super::model::Report;

/// The stylesheet of every page that Ingestia generates.
pub const STYLESHEET: &str = include_str!("base.css");
const SCRIPT: &str = include_str!("report.js");
const TEMPLATES: [(&str, &str); 4] = [
    ("page.html", include_str!("page.html")),
    ("table.html", include_str!("table.html")),
    ("rule.html", include_str!("rule.html")),
    ("parts.html", include_str!("parts.html")),
];

const MAX_BYTES: usize = 1_900_000;
const LEVELS: [Detail; 7] = [
    Detail::new(1000, 4000, 100, 10, 1000),
    Detail::new(1000, 4000, 30, 5, 200),
    Detail::new(1000, 2000, 10, 3, 50),
    Detail::new(1000, 100, 3, 3, 10),
    Detail::new(200, 20, 1, 1, 3),
    Detail::new(20, 10, 0, 0, 3),
    Detail::new(1, 10, 0, 0, 3),
];

impl Report {
    pub fn html(&self) -> String {
        let templates = templates(&TEMPLATES);
        // A checkout with CRLF must not break the hashes: a browser hashes the text with LF.
        let style = [STYLESHEET, include_str!("report.css")].concat().replace('\r', "");
        let script = SCRIPT.replace('\r', "");
        let policy = format!(
            "default-src 'none'; style-src '{}'; script-src '{}'; img-src data:; base-uri 'none'; form-action 'none'",
            hash(&style),
            hash(&script)
        );
        let [policy, style, script] = [policy, style, script].map(Value::from_safe_string);
        render_within(MAX_BYTES, &LEVELS, |detail| {
            let report = Value::from(Serde(view::report(self, detail)));
            let values = context! { report, policy => policy.clone(), style => style.clone(), script => script.clone() };
            let page = templates.get_template("page.html").and_then(|page| page.render(values));
            page.expect("the view has all that the templates use")
        })
    }
}

pub(super) fn templates(sources: &[(&'static str, &str)]) -> Environment<'static> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    for &(name, source) in sources {
        // Indentation would be a third of a large page.
        let source = source.lines().map(str::trim).collect::<Vec<_>>().join("\n").replace("%}\n", "%}");
        templates.add_template_owned(name, source).expect("a valid template");
    }
    templates
}

fn hash(text: &str) -> String {
    format!("sha256-{}", STANDARD.encode(Sha256::digest(text)))
}
