//! Connects to S3 and compatible stores, with credentials from the places where AWS's own tools look.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use ingestia_common::error::Error;
use ingestia_core::diagnostic::{Code, Diagnostic};
use object_store::CredentialProvider;
use object_store::aws::AmazonS3ConfigKey::*;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use serde::Deserialize;
use tokio::process::Command;

use super::connection::Connector;
use super::errors::{unsupported, wrap};
use super::options::{AWS_PROFILE, Connected, Options, is_plain, layered, retries, variable};

const CREDENTIALS: [Key; 4] = [AccessKeyId, SecretAccessKey, Token, WebIdentityTokenFile];

/// The timeout of a credential process, which may wait for someone to sign in.
const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn connect(url: &str, options: &Options) -> Connected {
    let named = options.get(AWS_PROFILE).map(str::to_owned).or_else(|| variable("AWS_PROFILE"));
    let profile = profile(named.as_deref())?;
    let mut environment = Options::of_environment("AWS_").keyed();
    // A profile that the project names takes precedence over keys in the environment.
    environment.retain(|key, _| options.get(AWS_PROFILE).is_none() || !CREDENTIALS.contains(key));
    let mut config =
        layered([profile.keyed(), environment, options.keyed()].map(normalize_aliases), &CREDENTIALS);
    if options.keyed::<Key>().contains_key(&RoleArn) && !config.contains_key(&WebIdentityTokenFile) {
        let help = "give `role_arn` and `source_profile` in a profile of ~/.aws/config, and name that in `aws_profile`";
        return Err(unsupported("`aws_role_arn` is taken only with `aws_web_identity_token_file`", help));
    }
    let mut builder = AmazonS3Builder::new().with_url(url).with_allow_http(is_plain(config.get(&Endpoint)));
    let has_own =
        [AccessKeyId, WebIdentityTokenFile, SkipSignature].iter().any(|key| config.contains_key(key));
    let in_container = [ContainerCredentialsRelativeUri, ContainerCredentialsFullUri]
        .iter()
        .any(|key| config.contains_key(key));
    let environment_has_keys = options.get(AWS_PROFILE).is_none() && variable("AWS_ACCESS_KEY_ID").is_some();
    let is_outranked = environment_has_keys || options.keyed::<Key>().contains_key(&AccessKeyId);
    match CredentialProcess::of(&profile, named.as_deref().unwrap_or("default")).filter(|_| !is_outranked) {
        Some(program) => {
            config.retain(|key, _| !CREDENTIALS.contains(key));
            builder = builder.with_credentials(Arc::new(program));
        }
        None if has_own || in_container => {}
        // `object_store` ignores this variable, and would query the instance metadata service.
        None if variable("AWS_EC2_METADATA_DISABLED")
            .is_some_and(|value| value.eq_ignore_ascii_case("true")) =>
        {
            return Err(no_credentials(&format!("there are no credentials for {url}")));
        }
        None => {}
    }
    let region = config.get(&Region).map_or("us-east-1", String::as_str);
    let host = config.get(&Endpoint).cloned().unwrap_or_else(|| format!("s3.{region}.amazonaws.com"));
    let builder = config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    Ok((Box::new(builder.with_retry(retries()).with_http_connector(Connector).build()?), host))
}

/// Normalises the aliases of the region and the endpoint to one key each, so that a later layer always wins.
fn normalize_aliases(mut layer: HashMap<Key, String>) -> HashMap<Key, String> {
    if let Some(region) = layer.remove(&DefaultRegion) {
        layer.entry(Region).or_insert(region);
    }
    if let Some(endpoint) = layer.remove(&S3Endpoint) {
        layer.insert(Endpoint, endpoint);
    }
    layer
}

/// A profile's settings in `~/.aws/config` and `~/.aws/credentials`.
fn profile(named: Option<&str>) -> object_store::Result<Options> {
    let name = named.unwrap_or("default");
    let files = [
        ("AWS_CONFIG_FILE", "config", vec![name.to_owned(), format!("profile {name}")]),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", vec![name.to_owned()]),
    ];
    let mut options = Options::default();
    let mut is_found = false;
    for (path_variable, usual, sections) in files {
        let path = variable(path_variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(usual)));
        let Some((text, path)) = path.and_then(|path| Some((std::fs::read_to_string(&path).ok()?, path)))
        else {
            continue;
        };
        let plain =
            ini::ParseOption { enabled_quote: false, enabled_escape: false, ..ini::ParseOption::default() };
        let file =
            ini::Ini::load_from_str_opt(text.trim_start_matches('\u{feff}'), plain).map_err(|error| {
                no_credentials(&format!("line {} of {} cannot be read", error.line, path.display()))
            })?;
        for section in sections.iter().filter_map(|section| file.section(Some(section))) {
            options.0.extend(section.iter().map(|(key, value)| (key.to_ascii_lowercase(), value.to_owned())));
            is_found = true;
        }
    }
    if !is_found && name != "default" {
        return Err(no_credentials(&format!(
            "the AWS profile `{name}` is in neither ~/.aws/config nor ~/.aws/credentials"
        )));
    }
    Ok(options)
}

fn no_credentials(message: &str) -> object_store::Error {
    let help = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; a public bucket needs AWS_SKIP_SIGNATURE=true";
    wrap(Error::environment(Diagnostic::error(Code::NoCredentials, message).with_help(help)))
}

/// A command that prints credentials: the profile's `credential_process`, or the AWS CLI for SSO and roles.
struct CredentialProcess {
    words: Vec<String>,
    profile: String,
    last: tokio::sync::Mutex<Option<ProcessCredentials>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProcessCredentials {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

impl CredentialProcess {
    fn of(profile: &Options, name: &str) -> Option<Self> {
        let needs_aws =
            ["sso_session", "sso_start_url", "source_profile", "credential_source", "login_session"];
        let words = match profile.get("credential_process") {
            _ if needs_aws.iter().any(|key| profile.get(key).is_some()) => {
                vec!["aws", "configure", "export-credentials", "--format", "process", "--profile", name]
            }
            Some(line) if cfg!(windows) => vec!["cmd", "/C", line],
            Some(line) => vec!["sh", "-c", line],
            None => return None,
        };
        let words = words.into_iter().map(str::to_owned).collect();
        Some(Self { words, profile: name.to_owned(), last: tokio::sync::Mutex::default() })
    }

    /// Runs the command. Its output is never quoted in an error, because any of it may be a secret.
    async fn run(&self) -> object_store::Result<ProcessCredentials> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROCESS_TIMEOUT, command.output()).await.ok().and_then(Result::ok);
        let credentials = output
            .filter(|output| output.status.success())
            .and_then(|output| serde_json::from_slice(&output.stdout).ok());
        credentials.ok_or_else(|| {
            let message = format!("the AWS profile `{}` gave no credentials", self.profile);
            let help = "run its `credential_process` by hand; for SSO or a role, install the `aws` command and sign in";
            wrap(Error::environment(Diagnostic::error(Code::NoCredentials, message).with_help(help)))
        })
    }
}

impl std::fmt::Debug for CredentialProcess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the AWS profile {}", self.profile)
    }
}

#[async_trait]
impl CredentialProvider for CredentialProcess {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let lasts = |credentials: &ProcessCredentials| {
            credentials.expiration.is_none_or(|end| end > Utc::now() + TimeDelta::minutes(2))
        };
        let credentials = match last.take().filter(lasts) {
            Some(credentials) => last.insert(credentials),
            None => last.insert(self.run().await?),
        };
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id.clone(),
            secret_key: credentials.secret_access_key.clone(),
            token: credentials.session_token.clone(),
        }))
    }
}
