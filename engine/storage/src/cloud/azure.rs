//! Connects to Azure Blob Storage and ADLS, with credentials from the places where Azure's own tools look.

use std::collections::HashMap;
use std::path::PathBuf;

use object_store::azure::AzureConfigKey::*;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::connection::Connector;
use super::options::{CONNECTION_STRING, Connected, Options, is_plain, layered, retries, variable};

const CREDENTIALS: [Key; 6] = [AccessKey, SasKey, Token, ClientSecret, FederatedTokenFile, UseAzureCli];

pub(super) fn connect(url: &str, options: &Options) -> Connected {
    let mut config = config(options);
    let has_identity = [SkipSignature, UseEmulator, MsiEndpoint, ClientId]
        .iter()
        .chain(&CREDENTIALS)
        .any(|key| config.contains_key(key));
    if !has_identity && is_signed_in() {
        config.insert(UseAzureCli, "true".to_owned());
    }
    let in_url = url.split_once('@').map(|(_, host)| host.replace(".dfs.", ".blob."));
    let usual = || format!("{}.blob.core.windows.net", config.get(&AccountName).map_or("*", String::as_str));
    let host = config.get(&Endpoint).cloned().or(in_url).unwrap_or_else(usual);
    let builder = MicrosoftAzureBuilder::new().with_url(url).with_allow_http(is_plain(config.get(&Endpoint)));
    let builder = config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    Ok((Box::new(builder.with_retry(retries()).with_http_connector(Connector).build()?), host))
}

pub(super) fn account(options: &Options) -> Option<String> {
    config(options).remove(&AccountName)
}

fn config(options: &Options) -> HashMap<Key, String> {
    let environment = Options::of_environment("AZURE_");
    // The variables that the Azure CLI and Azure's hosted services use.
    let aliases = [
        (AccountName, "AZURE_STORAGE_ACCOUNT"),
        (AccessKey, "AZURE_STORAGE_KEY"),
        (MsiEndpoint, "IDENTITY_ENDPOINT"),
    ];
    let aliases = aliases.into_iter().filter_map(|(key, name)| Some((key, variable(name)?)));
    let from_environment = connection_string(&environment).chain(aliases).chain(environment.keyed());
    layered(
        [from_environment.collect(), connection_string(options).chain(options.keyed()).collect()],
        &CREDENTIALS,
    )
}

fn connection_string(options: &Options) -> impl Iterator<Item = (Key, String)> {
    let settings = options.get(CONNECTION_STRING).unwrap_or_default().split(';');
    let settings: HashMap<_, _> = settings
        .filter_map(|setting| setting.trim().split_once('='))
        .map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned()))
        .collect();
    let setting = |name: &str| settings.get(name).cloned();
    // The endpoint suffix identifies a cloud other than the public one.
    let endpoint = setting("blobendpoint").or_else(|| {
        let suffix = setting("endpointsuffix").filter(|suffix| suffix != "core.windows.net")?;
        let scheme = setting("defaultendpointsprotocol").unwrap_or("https".to_owned());
        Some(format!("{scheme}://{}.blob.{suffix}", setting("accountname")?))
    });
    let keys = [
        (AccountName, setting("accountname")),
        (AccessKey, setting("accountkey")),
        (SasKey, setting("sharedaccesssignature")),
        (UseEmulator, setting("usedevelopmentstorage")),
        (Endpoint, endpoint),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

/// Whether `az login` has been run.
fn is_signed_in() -> bool {
    let folder = variable("AZURE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".azure")));
    let profile = folder.and_then(|folder| std::fs::read_to_string(folder.join("azureProfile.json")).ok());
    profile.is_some_and(|profile| profile.contains("tenantId"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_names_its_own_cloud() {
        let endpoint = |suffix: &str| {
            let written = format!("DefaultEndpointsProtocol=https;AccountName=acct;EndpointSuffix={suffix}");
            HashMap::<_, _>::from_iter(connection_string(&Options(vec![(
                CONNECTION_STRING.to_owned(),
                written,
            )])))
            .remove(&Endpoint)
        };
        assert_eq!(endpoint("core.usgovcloudapi.net").unwrap(), "https://acct.blob.core.usgovcloudapi.net");
        assert_eq!(endpoint("core.windows.net"), None);
    }
}
