//! Google Cloud Storage. The library itself finds the file of `gcloud auth application-default login`.

use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::gcp::GoogleConfigKey::{
    ApplicationCredentials, BaseUrl, ServiceAccount, ServiceAccountKey,
};

use super::connection::Connector;
use super::options::{Connected, Options, is_plain, layered, retries};

pub(super) fn connect(url: &str, options: &Options) -> Connected {
    let layers = [Options::of_environment("GOOGLE_").keyed(), options.keyed()];
    let config = layered(layers, &[ServiceAccount, ServiceAccountKey, ApplicationCredentials]);
    let host = config.get(&BaseUrl).cloned().unwrap_or_else(|| "storage.googleapis.com".to_owned());
    let client = object_store::ClientOptions::new().with_allow_http(is_plain(config.get(&BaseUrl)));
    let builder = GoogleCloudStorageBuilder::new().with_url(url).with_client_options(client);
    let builder = config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    Ok((Box::new(builder.with_retry(retries()).with_http_connector(Connector).build()?), host))
}
