//! Parses and prints the address of a scheduler.

use std::fmt;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use url::Url;

pub(super) const SCHEDULER_PORT: u16 = 50050;

/// The host and port of a scheduler.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    /// An IPv6 address includes its brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Parses a scheduler's URL. Every accepted scheme means TLS. The error never quotes the text, which may contain a
    /// password.
    pub fn parse(written: &str) -> Result<Self> {
        let refuse = |message: &str, help: &str| {
            Error::usage(Diagnostic::error(Code::InvalidCluster, message).with_help(help))
        };
        let (scheme, rest) = written.trim().split_once("://").unwrap_or(("http", written.trim()));
        // With the scheme `http`, the parser would drop port 80 as the default. `df` is the scheme of Ballista's own
        // clients.
        let url = Url::parse(&format!("df://{rest}")).ok().filter(|url| {
            let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
            is_bare
                && matches!(url.path(), "" | "/")
                && ["https", "http", "df"].contains(&&*scheme.to_ascii_lowercase())
        });
        match url.as_ref().and_then(|url| Some((url.host_str()?, url.port()))) {
            Some((host, port)) if !host.is_empty() => {
                Ok(Self { host: host.to_owned(), port: port.unwrap_or(SCHEDULER_PORT) })
            }
            _ => Err(refuse(
                "this is no scheduler's URL",
                "write it as `https://host:50050`, with no user, path or parameter",
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}", self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_read_and_no_other_is_quoted() {
        for (written, read) in [
            ("http://a.example:1/", "https://a.example:1"),
            ("HTTPS://a:443", "https://a:443"),
            ("df://a:80", "https://a:80"),
            (" localhost ", "https://localhost:50050"),
            ("[::1]:7", "https://[::1]:7"),
        ] {
            assert_eq!(Address::parse(written).unwrap().to_string(), read);
        }
        for written in ["", "http://", "http://u:hunter2@a", "a/hunter2", "a?hunter2", "s3://a", "a:99999"] {
            assert!(!Address::parse(written).unwrap_err().to_string().contains("hunter2"), "{written}");
        }
    }
}
