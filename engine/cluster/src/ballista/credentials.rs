//! The credentials file that makes a process a member of a cluster: one private key and its self-signed certificate.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::tls::{NAME, Tls};

/// The help text for a client that has no credentials, or those of another cluster.
pub(super) const CREDENTIALS_HELP: &str = "the scheduler makes the cluster's credentials at its first start, by default in \
    ~/.config/ingestia/cluster.pem; copy that file to this machine, and name it with --credentials FILE";

/// A credentials file is smaller than a kilobyte, so there is no need to read more than this.
const MAX_FILE_BYTES: u64 = 64 << 10;

/// The path of a credentials file, which may not exist yet.
pub(super) struct CredentialsFile(PathBuf);

impl CredentialsFile {
    /// Returns the named file, or else the default one in the user's config folder.
    pub fn at(named: Option<&Path>) -> Result<Self> {
        let usual = || {
            let set = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|set| set.is_absolute());
            let folder = set.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
            Some(folder.join("ingestia").join("cluster.pem"))
        };
        named.map(Path::to_owned).or_else(usual).map(Self).ok_or_else(|| {
            let diagnostic = Diagnostic::error(
                Code::NoClusterCredentials,
                "this user has no folder for the cluster's credentials",
            );
            Error::usage(diagnostic.with_help("set HOME or XDG_CONFIG_HOME, or give --credentials FILE"))
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Creates the file atomically. If several processes start at once, one file wins, and none sees a partial file.
    pub fn create_if_missing(&self) -> Result<()> {
        if self.0.exists() {
            return Ok(());
        }
        match self.create(&generate().map_err(Error::internal)?) {
            Err(error) if !self.0.exists() => Err(Error::environment(self.diagnostic(
                Code::NoClusterCredentials,
                &format!("cannot be made: {error}"),
                "name a file in a folder that this user may write, with --credentials FILE",
            ))),
            _ => Ok(()),
        }
    }

    fn create(&self, pem: &str) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let folder = path.parent().unwrap_or(&path);
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        // A temporary file is created with mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(pem.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path).map(drop).map_err(|failed| failed.error)
    }

    pub fn read(&self) -> Result<Tls> {
        let invalid = |what: &str, help: &str| {
            Error::usage(self.diagnostic(Code::InvalidClusterCredentials, what, help))
        };
        let unreadable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => Error::environment(self.diagnostic(
                Code::NoClusterCredentials,
                "are not there",
                CREDENTIALS_HELP,
            )),
            _ => {
                invalid(&format!("cannot be read: {error}"), "give --credentials a file that this user owns")
            }
        };
        let file = File::open(&self.0).map_err(unreadable)?;
        let mut pem = Vec::new();
        (&file).take(MAX_FILE_BYTES).read_to_end(&mut pem).map_err(unreadable)?;
        // The parser's error is dropped because it could quote the key.
        let tls = Tls::new(&pem)
            .ok_or_else(|| invalid("are not a certificate with its private key", CREDENTIALS_HELP))?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata().map_err(unreadable)?) & 0o077 != 0 {
            let help = "run `chmod 600` on the file; if others may have read it, delete it everywhere and start \
                        the scheduler again, which makes a new one";
            return Err(invalid("are open to other users", help));
        }
        Ok(tls)
    }

    fn diagnostic(&self, code: Code, what: &str, help: &str) -> Diagnostic {
        Diagnostic::error(code, format!("the cluster's credentials in {} {what}", self.0.display()))
            .with_help(help)
    }
}

/// Generates a key and a certificate as PEM. The certificate is valid from 1975 to 4096, so clocks do not matter.
fn generate() -> Result<String, rcgen::Error> {
    let key = rcgen::KeyPair::generate()?;
    let mut fields = rcgen::CertificateParams::new([NAME.to_owned()])?;
    fields.distinguished_name.push(rcgen::DnType::CommonName, NAME);
    Ok(fields.self_signed(&key)?.pem() + &key.serialize_pem())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_creators_all_read_the_same_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = CredentialsFile(folder.path().join("a/b.pem"));
        let start = std::sync::Barrier::new(8);
        let make = || {
            start.wait();
            file.create_if_missing().unwrap();
            file.read().unwrap();
            std::fs::read(file.path()).unwrap()
        };
        let read =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(make)).map(|made| made.join().unwrap()));
        assert!(read.iter().all(|pem| *pem == read[0]));
        assert_eq!(folder.path().join("a").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_key_that_is_not_the_certificates_is_refused() {
        let [own, other] = [(); 2].map(|()| generate().unwrap());
        let key_at = |pem: &str| pem.find("-----BEGIN PRIVATE").unwrap();
        let (certificate, key) = own.split_at(key_at(&own));
        assert!(Tls::new(own.as_bytes()).is_some());
        for pem in ["", certificate, key, &[certificate, &other[key_at(&other)..]].concat()] {
            assert!(Tls::new(pem.as_bytes()).is_none());
        }
    }
}
