//! Mutual TLS: both ends of a link show the cluster's certificate, and trust no other.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

/// The name in the certificate. Clients ask for it in place of a host's, so one file serves any machine.
pub(super) const NAME: &str = "ingestia-cluster";

/// How long either end waits for the other's part of the handshake.
pub(super) const HANDSHAKE: Duration = Duration::from_secs(10);

/// It has no `Debug`, since it holds the private key.
#[derive(Clone)]
pub(super) struct Tls {
    client: ClientTlsConfig,
    server: Arc<ServerConfig>,
}

impl Tls {
    /// None unless the text has a certificate and its private key.
    pub fn new(pem: &[u8]) -> Option<Self> {
        let (certificate, key) =
            (CertificateDer::from_pem_slice(pem).ok()?, PrivateKeyDer::from_pem_slice(pem).ok()?);
        // Other libraries link a second provider, so rustls would not choose by itself.
        let (provider, mut roots) =
            (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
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
        // No client keeps its session from one connection to the next.
        server.send_tls13_tickets = 0;
        let client = ClientTlsConfig::new()
            .domain_name(NAME)
            .ca_certificate(Certificate::from_pem(pem))
            .identity(Identity::from_pem(pem, pem))
            .timeout(HANDSHAKE);
        Some(Self { client, server: Arc::new(server) })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.server.clone().into()
    }

    /// `authority` is a host and a port.
    pub fn endpoint(&self, authority: &str) -> Result<Endpoint, tonic::transport::Error> {
        Endpoint::from_shared(format!("https://{authority}"))?.tls_config(self.client.clone())
    }

    /// Ballista makes its endpoints with `http://`, on which tonic ignores TLS in silence. So each is made anew.
    pub fn replacing(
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

/// The fault of TLS among an error's causes.
pub(super) fn fault_in<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref())
}
