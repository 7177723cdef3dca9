//! The store options that may be sent to another machine, which supplies its own credentials.

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_core::dictionary::{Secret, StorageOptions};
use ingestia_core::paths::{expand, service};
use ingestia_core::redact;
use serde::{Deserialize, Serialize};

use super::Bucket;
use super::options::variable;

/// The suffixes of the options that say where a store is and how to talk to it. Any other option may be a secret.
const PLAIN: &str = "region endpoint endpoint_url endpoint_url_s3 base_url account_name container_name bucket \
                     bucket_name emulator allow_http allow_invalid_certificates virtual_hosted_style_request \
                     skip_signature conditional_put copy_if_not_exists request_payer unsigned_payload \
                     checksum_algorithm s3_express disable_tagging server_side_encryption sse_kms_key_id \
                     sse_bucket_key_enabled timeout";

/// The endpoint options that locate a source of credentials. Each machine has its own, so their values are not sent.
const OF_CREDENTIALS: [&str; 4] = ["metadata_endpoint", "msi_endpoint", "identity_endpoint", "_sts"];

/// A bucket's options in serializable form, without any secret.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OptionsSpec {
    /// The options that are not secret, with their values.
    plain: Vec<(String, String)>,
    /// The other options, each with the name of the environment variable that holds its value. They only work together,
    /// so the list is empty if any of them has a literal value.
    by_variable: Vec<(String, String)>,
}

impl OptionsSpec {
    pub fn of(bucket: &Bucket) -> Result<Self> {
        Self::of_written(&bucket.0.options, variable)
    }

    fn of_written(written: &[StorageOptions], read: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let effective: IndexMap<_, _> = written.iter().flatten().collect();
        let mut plain = Vec::new();
        let mut others = Vec::new();
        for (name, Secret(value)) in effective {
            match is_plain(name).then(|| expand(value, &read)).transpose()? {
                Some(value) if redact::url(&value) == value => plain.push((name.clone(), value)),
                _ => others.push(variable_in(value).map(|variable| (name.clone(), variable.to_owned()))),
            }
        }
        Ok(Self { plain, by_variable: others.into_iter().collect::<Option<_>>().unwrap_or_default() })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.by_variable.iter().map(|(_, variable)| variable.as_str())
    }

    /// Builds the bucket on this machine. If one of the variables is not set here, credentials are looked up as if none
    /// were named.
    pub fn bucket(&self, url: &str) -> Result<Bucket> {
        let plain = self.plain.iter().map(|(name, value)| (name.clone(), Secret(value.replace("${", "$${"))));
        let has_all = self.by_variable.iter().all(|(_, name)| variable(name).is_some());
        let others = self.by_variable.iter().filter(|_| has_all);
        let others = others.map(|(name, variable)| (name.clone(), Secret(format!("${{{variable}}}"))));
        Ok(Bucket::new(service(url)?, url.to_owned(), vec![plain.chain(others).collect()]))
    }
}

fn is_plain(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    PLAIN.split_whitespace().any(|end| name.ends_with(end))
        && !OF_CREDENTIALS.iter().any(|part| name.contains(part))
}

/// The name in `${NAME}`, if that is all of the text.
fn variable_in(written: &str) -> Option<&str> {
    let name = written.strip_prefix("${")?.strip_suffix('}')?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(options: &[(&str, &str)]) -> String {
        let written = options.iter().map(|(name, value)| ((*name).to_owned(), Secret((*value).to_owned())));
        let sent = OptionsSpec::of_written(&[written.collect()], |name| Some(format!("value-of-{name}")));
        serde_json::to_string(&sent.unwrap()).unwrap()
    }

    #[test]
    fn only_plain_values_and_the_names_of_variables_are_sent() {
        let by_name = sent(&[("aws_region", "${REGION}"), ("aws_secret_access_key", "${KEY}")]);
        assert_eq!(
            by_name,
            r#"{"plain":[["aws_region","value-of-REGION"]],"by_variable":[["aws_secret_access_key","KEY"]]}"#
        );
        for secret in [
            ("aws_secret_access_key", "hunter2"),
            ("aws_session_token", "hunter${TWO}"),
            ("azure_storage_connection_string", "AccountKey=hunter2"),
            ("aws_endpoint_url", "https://user:hunter2@host"),
            ("azure_storage_endpoint", "https://host/?sig=hunter2"),
            ("google_service_account_key", "hunter2"),
            ("proxy_url", "http://user:hunter2@host"),
        ] {
            assert_eq!(sent(&[("aws_access_key_id", "${ID}"), secret]), r#"{"plain":[],"by_variable":[]}"#);
        }
    }
}
