//! Transport configuration, from OpenLineage's environment variables and config file, or else from the project file's
//! `lineage`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::{self, Lineage};
use ingestia_core::document::Document;
use ingestia_core::paths::expand;
use ingestia_core::suggest::code;
use ingestia_project::settings::Settings;
use serde_json::{Value, json};

use crate::lineage::events::NAMESPACE;

const ENDPOINT: &str = "api/v1/lineage";
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;
/// The prefix of variables that set config keys: `OPENLINEAGE__TRANSPORT__URL` is the file's `transport.url`.
const NESTED: &str = "OPENLINEAGE__";

/// The `OPENLINEAGE_*` environment variables that are not empty.
pub(super) type Variables = BTreeMap<String, String>;

pub(super) fn variables() -> Variables {
    let all =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, value)| name.starts_with("OPENLINEAGE_") && !value.trim().is_empty()).collect()
}

#[derive(Clone, PartialEq)]
pub(super) enum Transport {
    Http(Http),
    File { path: PathBuf, append: bool },
    Console,
}

#[derive(Clone, PartialEq)]
pub(super) struct Http {
    pub url: String,
    pub endpoint: String,
    pub timeout: Duration,
    pub verify: bool,
    pub gzip: bool,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub parameters: Vec<(String, String)>,
}

impl Transport {
    pub fn timeout(&self) -> Duration {
        if let Self::Http(http) = self { http.timeout } else { TIMEOUT }
    }
}

/// Shows only a server's origin, because the rest of its URL may contain a secret.
impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(http) => match url::Url::parse(http.url.trim()).map(|url| url.origin()) {
                Ok(origin) if origin.is_tuple() => f.write_str(&origin.ascii_serialization()),
                _ => f.write_str("the receiver"),
            },
            Self::File { path, .. } => path.display().fmt(f),
            Self::Console => f.write_str("the console"),
        }
    }
}

/// The configuration from OpenLineage's standard variables and file.
pub(super) struct StandardConfig {
    variables: Variables,
    /// `None` if no transport is configured, in which case the project file decides.
    transports: Option<Vec<Transport>>,
}

impl StandardConfig {
    pub fn read(variables: &Variables, warnings: &mut Vec<Diagnostic>) -> Self {
        let mut standard = Self { variables: variables.clone(), transports: Some(Vec::new()) };
        if variables
            .get("OPENLINEAGE_DISABLED")
            .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
        {
            return standard;
        }
        let mut config = nested(variables);
        merge(&mut config, file(variables, warnings));
        let mut written = config["transport"].take();
        if let Some(url) = variables.get("OPENLINEAGE_URL").filter(|_| written["type"].is_null()) {
            let mut simple =
                json!({"type": "http", "url": url, "endpoint": variables.get("OPENLINEAGE_ENDPOINT")});
            simple["auth"] = json!({"apiKey": variables.get("OPENLINEAGE_API_KEY")});
            merge(&mut simple, std::mem::take(&mut written));
            written = simple;
        }
        standard.transports = (!written.is_null()).then(|| transports(&written, Path::new(""), warnings));
        standard
    }

    /// Returns the job namespace and the transports for the tables of one project.
    pub fn for_project(
        &self,
        settings: &Settings,
        warnings: &mut Vec<Diagnostic>,
    ) -> (String, Vec<Transport>) {
        let own = settings.lineage.as_ref();
        let mut found = Vec::new();
        let transports = self.transports.clone().unwrap_or_else(|| {
            let written = own.map(|own| self.in_standard_form(own)).transpose();
            let written = written.map_err(|why| found.push(ignored("the project file's `lineage`", &why)));
            written
                .ok()
                .flatten()
                .map_or(Vec::new(), |written| transports(&written, &settings.folder, &mut found))
        });
        let namespace = own.and_then(|own| own.namespace.as_deref()).filter(|_| !transports.is_empty());
        let namespace = self.variables.get("OPENLINEAGE_NAMESPACE").cloned().or_else(|| {
            expanded(namespace?).map_err(|why| found.push(ignored("`lineage.namespace`", &why))).ok()
        });
        found.retain(|warning| !warnings.contains(warning));
        warnings.extend(found);
        (namespace.unwrap_or(NAMESPACE.to_owned()), transports)
    }

    fn in_standard_form(&self, own: &Lineage) -> Result<Value, String> {
        let read = |text: Option<&str>| text.map(expanded).transpose();
        let mut all = Vec::new();
        if let Some(url) = read(own.url.as_ref().map(|url| url.0.as_str()))? {
            let key = read(own.api_key.as_ref().map(|key| key.0.as_str()))?;
            let headers = own.headers.iter().flatten().map(|(name, value)| Ok((name, expanded(&value.0)?)));
            all.push(json!({
                "type": "http",
                "url": url,
                "endpoint": read(own.endpoint.as_deref())?,
                "timeout": own.timeout,
                "verify": own.verify,
                "compression": own.gzip.filter(|gzip| *gzip).map(|_| "gzip"),
                "auth": {"apiKey": key.as_ref().or(self.variables.get("OPENLINEAGE_API_KEY"))},
                "custom_headers": headers.collect::<Result<BTreeMap<_, _>, String>>()?,
            }));
        }
        all.extend(
            read(own.file.as_deref())?
                .map(|path| json!({"type": "file", "log_file_path": path, "append": true})),
        );
        Ok(json!({"type": "composite", "transports": all}))
    }
}

pub(super) fn ignored(what: &str, why: &str) -> Diagnostic {
    Diagnostic::warning(Code::LineageSetting, format!("lineage events go without {what}: {why}"))
        .with_help("no table is affected; fix the setting, or remove it")
}

fn expanded(written: &str) -> Result<String, String> {
    expand(written, |name| std::env::var(name).ok()).map_err(|cause| cause.message)
}

/// Converts the `OPENLINEAGE__*` variables to the structure of the config file.
fn nested(variables: &Variables) -> Value {
    let mut config = json!({});
    for (name, text) in variables {
        let Some(path) = name.strip_prefix(NESTED) else { continue };
        let value =
            serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array());
        let keys = path.rsplit("__").map(str::to_lowercase);
        merge(
            &mut config,
            keys.fold(value.unwrap_or_else(|| text.as_str().into()), |value, key| json!({key: value})),
        );
    }
    config
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Reads the config file. A syntax error is reported by line number only, because the line may contain an API key.
fn file(variables: &Variables, warnings: &mut Vec<Diagnostic>) -> Value {
    let home = std::env::home_dir().map(|home| home.join(".openlineage/openlineage.yml"));
    let usual = || [PathBuf::from("openlineage.yml")].into_iter().chain(home).find(|path| path.is_file());
    let Some(path) = variables.get("OPENLINEAGE_CONFIG").map(PathBuf::from).or_else(usual) else {
        return Value::Null;
    };
    let name = path.display().to_string();
    let bytes = if path.is_file() {
        std::fs::read(&path).map_err(|error| error.to_string())
    } else {
        Err("it is no file".to_owned())
    };
    let broken = |cause: Box<Diagnostic>| format!("it is not YAML, at line {}", cause.line.unwrap_or(1));
    let document = bytes.and_then(|bytes| Document::parse(&name, &bytes).map_err(broken));
    let config = document.map(|document| dictionary::untyped(&document)).and_then(|config| match config {
        Value::Object(_) | Value::Null => Ok(config),
        _ => Err("it is not a mapping with the key `transport`".to_owned()),
    });
    config.map_err(|why| warnings.push(ignored(&code(&name), &why))).unwrap_or_default()
}

/// Parses one transport, or each part of a composite. A file transport's path is relative to `folder`.
fn transports(written: &Value, folder: &Path, warnings: &mut Vec<Diagnostic>) -> Vec<Transport> {
    let needed = |key: &str| text(&written[key]).ok_or_else(|| format!("it lacks `{key}`"));
    let transport = needed("type").and_then(|kind| match kind.to_lowercase().as_str() {
        "http" | "async_http" => Ok(vec![Transport::Http(http(written, needed("url")?)?)]),
        "file" => {
            let append = flag(&written["append"]).unwrap_or(false);
            Ok(vec![Transport::File { path: folder.join(needed("log_file_path")?), append }])
        }
        "console" => Ok(vec![Transport::Console]),
        "noop" => Ok(Vec::new()),
        "composite" => {
            let listed = written["transports"].as_array();
            let named = written["transports"].as_object();
            let parts =
                listed.into_iter().flatten().chain(named.into_iter().flat_map(|named| named.values()));
            Ok(parts.flat_map(|part| transports(part, folder, warnings)).collect())
        }
        _ => Err(format!("its type is {}, and not `http`, `file`, `console` or `composite`", code(&kind))),
    });
    transport.map_err(|why| warnings.push(ignored("a transport", &why))).unwrap_or_default()
}

fn http(written: &Value, url: String) -> Result<Http, String> {
    let seconds = |text: String| {
        text.trim().parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= MAX_TIMEOUT_SECONDS)
    };
    // The Java and Python clients name some settings differently, and keys from variables are in lower case.
    let setting = |name: &str| {
        Some(&written[name]).filter(|value| !value.is_null()).unwrap_or(&written[name.to_lowercase()])
    };
    let pairs = |name: &str| {
        let all = setting(name).as_object().into_iter().flatten();
        all.filter_map(|(name, value)| Some((name.clone(), text(value)?)))
    };
    let millis = text(setting("timeoutInMillis")).map(|millis| format!("{}e-3", millis.trim()));
    let timeout = text(&written["timeout"])
        .or(millis)
        .map(|text| seconds(text).ok_or("its `timeout` is not a number of seconds up to 3600"));
    let auth = &written["auth"];
    if text(&auth["type"]).is_some_and(|kind| kind != "api_key") {
        return Err("its `auth.type` is not `api_key`".to_owned());
    }
    Ok(Http {
        url,
        endpoint: text(&written["endpoint"]).unwrap_or(ENDPOINT.to_owned()),
        timeout: timeout.transpose()?.map_or(TIMEOUT, Duration::from_secs_f64),
        verify: flag(&written["verify"]).unwrap_or(true),
        gzip: text(&written["compression"]).is_some_and(|kind| kind.eq_ignore_ascii_case("gzip")),
        api_key: ["api_key", "apikey", "apiKey"].into_iter().find_map(|key| text(&auth[key])),
        headers: pairs("headers").chain(pairs("custom_headers")).collect(),
        parameters: pairs("urlParams").chain(pairs("url_params")).collect(),
    })
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn flag(value: &Value) -> Option<bool> {
    text(value)?.trim().to_lowercase().parse().ok()
}
