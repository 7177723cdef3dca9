//! The file that makes a process a member of a cluster: one private key, and a certificate that it has signed itself.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::tls::{NAME, Tls};

/// For a client that has none, or those of another cluster.
pub(super) const WHERE_FROM: &str = "the scheduler makes the cluster's credentials at its first start, by default in \
    ~/.config/ingestia/cluster.pem; copy that file to this machine, and name it with --credentials FILE";

/// The file has less than a kilobyte, so a larger one is something else.
const MOST_BYTES: u64 = 64 << 10;

pub(super) struct CredentialsFile(PathBuf);

impl CredentialsFile {
    /// The one that is named, or else the user's own.
    pub fn at(named: Option<&Path>) -> Result<Self> {
        let usual = || {
            let set = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|set| set.is_absolute());
            let folder = set.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
            Some(folder.join("ingestia").join("cluster.pem"))
        };
        named.map(Path::to_owned).or_else(usual).map(Self).ok_or_else(|| {
            let fault = Diagnostic::error(
                Code::NoClusterCredentials,
                "this user has no folder for the cluster's credentials",
            );
            Error::usage(fault.with_help("set HOME or XDG_CONFIG_HOME, or give --credentials FILE"))
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Of several processes that start at once, one's file stands, and none sees half of it.
    pub fn make_if_missing(&self) -> Result<()> {
        if self.0.exists() {
            return Ok(());
        }
        match self.create(&generate().map_err(Error::internal)?) {
            Err(error) if !self.0.exists() => Err(Error::environment(self.fault(
                Code::NoClusterCredentials,
                &format!("cannot be made: {error}"),
                "name a file in a folder that this user may write, with --credentials FILE",
            ))),
            _ => Ok(()),
        }
    }

    fn create(&self, pem: &str) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let (folder, mut builder) = (path.parent().unwrap_or(&path), DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        // A temporary file has the mode 0600 from its start.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(pem.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path).map(drop).map_err(|failed| failed.error)
    }

    pub fn read(&self) -> Result<Tls> {
        let invalid =
            |what: &str, help: &str| Error::usage(self.fault(Code::InvalidClusterCredentials, what, help));
        let unreadable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => {
                Error::environment(self.fault(Code::NoClusterCredentials, "are not there", WHERE_FROM))
            }
            _ => {
                invalid(&format!("cannot be read: {error}"), "give --credentials a file that this user owns")
            }
        };
        let (file, mut pem) = (File::open(&self.0).map_err(unreadable)?, Vec::new());
        (&file).take(MOST_BYTES).read_to_end(&mut pem).map_err(unreadable)?;
        // The parser's own words could quote the key.
        let tls = Tls::new(&pem)
            .ok_or_else(|| invalid("are not a certificate with its private key", WHERE_FROM))?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata().map_err(unreadable)?) & 0o077 != 0 {
            let help = "run `chmod 600` on the file; if others may have read it, delete it everywhere and start \
                        the scheduler again, which makes a new one";
            return Err(invalid("are open to other users", help));
        }
        Ok(tls)
    }

    fn fault(&self, code: Code, what: &str, help: &str) -> Diagnostic {
        Diagnostic::error(code, format!("the cluster's credentials in {} {what}", self.0.display()))
            .with_help(help)
    }
}

/// It is valid from 1975 to 4096, so no machine's clock matters.
fn generate() -> Result<String, rcgen::Error> {
    let (key, mut fields) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::new([NAME.to_owned()])?);
    fields.distinguished_name.push(rcgen::DnType::CommonName, NAME);
    Ok(fields.self_signed(&key)?.pem() + &key.serialize_pem())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_make_the_file_at_once_all_read_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let (file, start) = (CredentialsFile(folder.path().join("a/b.pem")), std::sync::Barrier::new(8));
        let make = || {
            start.wait();
            file.make_if_missing().unwrap();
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
