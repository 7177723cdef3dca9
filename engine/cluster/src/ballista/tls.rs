//! Mutual TLS: both ends of a connection present the cluster's certificate, and trust no other.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

/// The name in the certificate. Clients verify it instead of the host name, so one file works on every machine.
pub(super) const NAME: &str = "ingestia-cluster";

/// How long either end waits for the other's part of the handshake.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The client and server configs. This type does not implement `Debug`, because it holds the private key.
#[derive(Clone)]
pub(super) struct Tls {
    client: ClientTlsConfig,
    server: Arc<ServerConfig>,
}

impl Tls {
    /// Returns `None` unless the PEM text has a certificate and its private key.
    pub fn new(pem: &[u8]) -> Option<Self> {
        let certificate = CertificateDer::from_pem_slice(pem).ok()?;
        let key = PrivateKeyDer::from_pem_slice(pem).ok()?;
        // Other libraries link a second crypto provider, so rustls cannot choose a default.
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).ok()?;
        let members =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok()?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .ok()?
            .with_client_cert_verifier(members)
            .with_single_cert(vec![certificate], key)
            .ok()?;
        server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // No client resumes a session, so tickets are useless.
        server.send_tls13_tickets = 0;
        let client = ClientTlsConfig::new()
            .domain_name(NAME)
            .ca_certificate(Certificate::from_pem(pem))
            .identity(Identity::from_pem(pem, pem))
            .timeout(HANDSHAKE_TIMEOUT);
        Some(Self { client, server: Arc::new(server) })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.server.clone().into()
    }

    /// `authority` is a host and a port.
    pub fn endpoint(&self, authority: &str) -> Result<Endpoint, tonic::transport::Error> {
        Endpoint::from_shared(format!("https://{authority}"))?.tls_config(self.client.clone())
    }

    /// Returns a hook that rebuilds each of Ballista's endpoints with TLS. Ballista creates them with `http://`, for
    /// which tonic silently ignores the TLS config.
    pub fn endpoint_override(
        &self,
        tune: impl Fn(Endpoint) -> Endpoint + Send + Sync + 'static,
    ) -> EndpointOverrideFn {
        let tls = self.clone();
        Arc::new(move |plain| {
            let authority = plain.uri().authority().ok_or("an executor has no address")?;
            Ok(tune(tls.endpoint(authority.as_str())?))
        })
    }
}

/// Finds the TLS error among an error's sources.
pub(super) fn find_tls_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref())
}
