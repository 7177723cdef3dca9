//! Finds the team or user that a dictionary names as a table's owner.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_core::diagnostic::{Code, Diagnostic};
use serde_json::{Value, json};

use super::api::Api;
use crate::publish::entity::{EntityResult, quoted, text};
use crate::publish::subject::PublishInput;

/// References to teams and users, by the name in the dictionaries.
pub(super) type Owners = BTreeMap<String, Value>;

/// Looks up every declared owner. Users and teams are never created, so an unknown owner causes a warning.
pub(super) async fn find(
    api: &Api,
    input: &PublishInput,
    warnings: &mut Vec<Diagnostic>,
) -> EntityResult<Owners> {
    let mut owners = Owners::new();
    for owner in BTreeSet::from_iter(input.tables().filter_map(|table| table.flow.plan.about.owner.as_ref()))
    {
        let why = match reference(api, owner).await {
            Ok(Some(found)) => {
                owners.insert(owner.clone(), found);
                continue;
            }
            Ok(None) => "the catalog has no user, and no team of type Group, with that name".to_owned(),
            Err(failure) if failure.cause.as_ref().is_some_and(|error| error.is_transient()) => {
                return Err(failure);
            }
            Err(failure) => failure.message,
        };
        let warning =
            Diagnostic::warning(Code::UnknownOwner, format!("the owner `{owner}` is left out: {why}"));
        warnings.push(warning.with_help("add the team or user to OpenMetadata, and publish again"));
    }
    Ok(owners)
}

async fn reference(api: &Api, owner: &str) -> EntityResult<Option<Value>> {
    let is_live = |found: &Value| found["deleted"] != true;
    // A user's name is the local part of their email address.
    let (user, is_address) = owner.split_once('@').map_or((owner, false), |(user, _)| (user, true));
    if !is_address
        && let Some(team) = api.named("teams", &quoted(owner), "").await?
        && is_live(&team)
        && team["teamType"] == "Group"
    {
        return Ok(Some(json!({"id": team["id"], "type": "team"})));
    }
    let user = api.named("users", &quoted(&user.to_lowercase()), "").await?.filter(is_live);
    let user = user.filter(|user| !is_address || text(&user["email"]).eq_ignore_ascii_case(owner));
    Ok(user.map(|user| json!({"id": user["id"], "type": "user"})))
}
