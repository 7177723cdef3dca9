//! Connects to Google Cloud Storage. `object_store` itself finds the file of `gcloud auth application-default login`.

use std::collections::HashMap;
use std::path::PathBuf;

use object_store::gcp::GoogleConfigKey::{
    ApplicationCredentials, BaseUrl, ServiceAccount, ServiceAccountKey,
};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};

use super::connection::Connector;
use super::errors::unsupported;
use super::options::{Connected, Options, is_plain, layered, retries};

pub(super) fn connect(url: &str, options: &Options) -> Connected {
    let layers = [Options::of_environment("GOOGLE_").keyed(), options.keyed()];
    let config = layered(layers, &[ServiceAccount, ServiceAccountKey, ApplicationCredentials]);
    if let Some(kind) = unusable_credentials(&config) {
        let help = "name a service account's key in GOOGLE_APPLICATION_CREDENTIALS, or sign in with \
                    `gcloud auth application-default login` and no impersonation";
        return Err(unsupported(&format!("Google's credentials of the type `{kind}` cannot be used"), help));
    }
    let host = config.get(&BaseUrl).cloned().unwrap_or_else(|| "storage.googleapis.com".to_owned());
    let client = object_store::ClientOptions::new().with_allow_http(is_plain(config.get(&BaseUrl)));
    let builder = GoogleCloudStorageBuilder::new().with_url(url).with_client_options(client);
    let builder = config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    Ok((Box::new(builder.with_retry(retries()).with_http_connector(Connector).build()?), host))
}

/// Returns the type of the active credentials file, if `object_store` does not support that type.
fn unusable_credentials(config: &HashMap<GoogleConfigKey, String>) -> Option<&'static str> {
    let usual = || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    let named = config.get(&ServiceAccount).or(config.get(&ApplicationCredentials)).map(PathBuf::from);
    let file = named.or_else(|| usual().filter(|_| !config.contains_key(&ServiceAccountKey)))?;
    let credentials: serde_json::Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let kinds = ["external_account", "external_account_authorized_user", "impersonated_service_account"];
    kinds.into_iter().find(|kind| credentials["type"] == *kind)
}
