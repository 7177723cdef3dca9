//! S3 and its look-alikes, with credentials from where AWS's own tools find them.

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
use super::faults::{unsupported, wrap};
use super::options::{AWS_PROFILE, Connected, Options, is_plain, layered, retries, variable};

const CREDENTIALS: [Key; 4] = [AccessKeyId, SecretAccessKey, Token, WebIdentityTokenFile];

/// A program may wait for someone to sign in.
const PROGRAM_TIME: Duration = Duration::from_secs(60);

pub(super) fn connect(url: &str, options: &Options) -> Connected {
    let named = options.get(AWS_PROFILE).map(str::to_owned).or_else(|| variable("AWS_PROFILE"));
    let profile = profile(named.as_deref())?;
    let mut environment = Options::of_environment("AWS_").keyed();
    // The project's own choice of profile comes before the keys of the shell.
    environment.retain(|key, _| options.get(AWS_PROFILE).is_none() || !CREDENTIALS.contains(key));
    let mut config = layered([profile.keyed(), environment, options.keyed()].map(settled), &CREDENTIALS);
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
    match Program::of(&profile, named.as_deref().unwrap_or("default")).filter(|_| !is_outranked) {
        Some(program) => {
            config.retain(|key, _| !CREDENTIALS.contains(key));
            builder = builder.with_credentials(Arc::new(program));
        }
        None if has_own || in_container => {}
        // The library would ask the instance's metadata service whatever this variable says.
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

/// One key for the region and one for the endpoint, so that a later layer's always wins.
fn settled(mut layer: HashMap<Key, String>) -> HashMap<Key, String> {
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
    let (mut options, mut is_found) = (Options::default(), false);
    for (place, usual, sections) in files {
        let path = variable(place)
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

/// A program that prints credentials: the profile's own, or for SSO and roles AWS's command line.
struct Program {
    words: Vec<String>,
    profile: String,
    last: tokio::sync::Mutex<Option<Printed>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

impl Program {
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

    /// Nothing that it prints is quoted, as any of it may be a key.
    async fn run(&self) -> object_store::Result<Printed> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROGRAM_TIME, command.output()).await.ok().and_then(Result::ok);
        let printed = output
            .filter(|output| output.status.success())
            .and_then(|output| serde_json::from_slice(&output.stdout).ok());
        printed.ok_or_else(|| {
            let message = format!("the AWS profile `{}` gave no credentials", self.profile);
            let help = "run its `credential_process` by hand; for SSO or a role, install the `aws` command and sign in";
            wrap(Error::environment(Diagnostic::error(Code::NoCredentials, message).with_help(help)))
        })
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the AWS profile {}", self.profile)
    }
}

#[async_trait]
impl CredentialProvider for Program {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let lasts =
            |printed: &Printed| printed.expiration.is_none_or(|end| end > Utc::now() + TimeDelta::minutes(2));
        let printed = match last.take().filter(lasts) {
            Some(printed) => last.insert(printed),
            None => last.insert(self.run().await?),
        };
        Ok(Arc::new(AwsCredential {
            key_id: printed.access_key_id.clone(),
            secret_key: printed.secret_access_key.clone(),
            token: printed.session_token.clone(),
        }))
    }
}
