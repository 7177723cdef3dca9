//! TLS settings and certificate verification, with the semantics of PostgreSQL's `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// An `sslmode`, ordered from weakest to strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    /// Parses an `sslmode`. MySQL's names are accepted too.
    pub fn of(text: &str) -> Option<Self> {
        Some(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => return None,
        })
    }
}

/// The TLS settings of a database connection.
#[derive(Debug, Clone)]
pub struct Tls {
    pub mode: Mode,
    /// The file of root certificates. `None` means the system's.
    root: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Giving root certificates implies verification, so it raises `mode` unless that is `Disable`.
    pub fn new(mode: Mode, root: Option<PathBuf>, identity: Option<(PathBuf, PathBuf)>) -> Self {
        let least = match &root {
            Some(_) if mode == Mode::Disable => Mode::Disable,
            Some(root) if root.ends_with("system") => Mode::VerifyFull,
            Some(_) => Mode::VerifyCa,
            None => mode,
        };
        Self { mode: mode.max(least), root: root.filter(|root| !root.ends_with("system")), identity }
    }

    /// Returns the root certificates to verify the server against.
    pub fn roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.root {
            _ if self.mode < Mode::VerifyCa => Ok(Vec::new()),
            Some(file) => certificates(file),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }

    /// Builds the rustls configuration. `is_used` is set once a server has presented its certificate.
    pub fn config(&self, is_used: Arc<AtomicBool>) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let own = self.roots()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(own.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { mode: self.mode, roots, own, algorithms, is_used };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let private = PrivateKeyDer::from_pem_file(key).map_err(|_| unreadable(key))?;
        builder.with_client_auth_cert(certificates(chain)?, private).map_err(|_| unreadable(key))
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok().filter(|all| !all.is_empty()).ok_or_else(|| unreadable(file))
}

fn unreadable(file: &Path) -> Error {
    let diagnostic = Diagnostic::error(
        Code::DatabaseTls,
        format!("{} cannot be read as a certificate or key", file.display()),
    );
    Error::environment(
        diagnostic.with_help("`sslrootcert`, `sslcert` and `sslkey` name unencrypted PEM files"),
    )
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    /// The trusted certificates themselves, since a self-signed server presents one of them directly.
    own: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    is_used: Arc<AtomicBool>,
}

type VerifyResult<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> VerifyResult<ServerCertVerified> {
        self.is_used.store(true, Relaxed);
        if self.mode >= Mode::VerifyCa && !self.own.contains(server) {
            let server = ParsedCertificate::try_from(server)?;
            verify_server_cert_signed_by_trust_anchor(&server, &self.roots, chain, now, self.algorithms.all)?;
        }
        if self.mode == Mode::VerifyFull {
            verify_server_name(&ParsedCertificate::try_from(server)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> VerifyResult<HandshakeSignatureValid> {
        self.unless_unchecked(verify_tls12_signature(message, server, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> VerifyResult<HandshakeSignatureValid> {
        self.unless_unchecked(verify_tls13_signature(message, server, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// If certificates are not verified, also accepts one in an old format that cannot be parsed.
    fn unless_unchecked(
        &self,
        result: VerifyResult<HandshakeSignatureValid>,
    ) -> VerifyResult<HandshakeSignatureValid> {
        match result {
            Err(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(_)))
                if self.mode < Mode::VerifyCa =>
            {
                Ok(HandshakeSignatureValid::assertion())
            }
            result => result,
        }
    }
}
