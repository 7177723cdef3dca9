//! Reads the parent run, such as an orchestrator's task, from environment variables.

use ingestia_core::diagnostic::Diagnostic;
use serde_json::Value;

use super::config::{Variables, ignored};
use crate::lineage::events::{Parent, RunRef};

const CONTEXT: &str = "OPENLINEAGE_CONTEXT";

pub(super) fn read(variables: &Variables, warnings: &mut Vec<Diagnostic>) -> Option<Parent> {
    if let Some(context) = variables.get(CONTEXT) {
        let context = serde_json::from_str::<Value>(context).unwrap_or_default();
        let parent = &context["parent"];
        match in_json(parent) {
            Some(run) => return Some(Parent { root: in_json(&parent["root"]).unwrap_or(run.clone()), run }),
            None if context.is_object() && parent.is_null() => {}
            None => {
                warnings.push(ignored(CONTEXT, "it is not JSON with `parent.run.runId` and `parent.job`"))
            }
        }
    }
    let mut named = |name: &str| {
        let run = in_text(variables.get(name)?);
        warnings.extend(run.is_none().then(|| ignored(name, "it is not `namespace/job/UUID`")));
        run
    };
    let run = named("OPENLINEAGE_PARENT_ID")?;
    Some(Parent { root: named("OPENLINEAGE_ROOT_PARENT_ID").unwrap_or(run.clone()), run })
}

fn in_json(run: &Value) -> Option<RunRef> {
    checked(run["job"]["namespace"].as_str()?, run["job"]["name"].as_str()?, run["run"]["runId"].as_str()?)
}

/// Parses `namespace/job/UUID`. It splits from the right, because a namespace may contain slashes, as `airflow://prod`
/// does.
fn in_text(text: &str) -> Option<RunRef> {
    let (rest, id) = text.trim().rsplit_once('/')?;
    let (namespace, job) = rest.rsplit_once('/')?;
    checked(namespace, job, id)
}

fn checked(namespace: &str, job: &str, id: &str) -> Option<RunRef> {
    let id = uuid::Uuid::parse_str(id).ok().filter(|_| !namespace.is_empty() && !job.is_empty())?;
    Some(RunRef { namespace: namespace.to_owned(), job: job.to_owned(), id: id.to_string() })
}
