//! A TCP listener that accepts only clients that have the cluster's credentials.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ingestia_common::error::Error;
use ingestia_core::diagnostic::{Code, Diagnostic};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::credentials::CREDENTIALS_HELP;
use super::tls::{HANDSHAKE_TIMEOUT, Tls};

/// The first byte of every TLS handshake.
const HANDSHAKE_RECORD: u8 = 0x16;

/// The pause after `accept` fails, for example because the process has run out of file descriptors.
const PAUSE: Duration = Duration::from_millis(50);

type Admitted = (TlsStream<TcpStream>, SocketAddr);

/// Yields the connections that complete a mutual TLS handshake.
pub(super) struct TlsListener {
    port: TcpListener,
    acceptor: TlsAcceptor,
    /// Each handshake has its own Tokio task, so a stalled one does not block the others.
    handshakes: JoinSet<Option<Admitted>>,
}

impl TlsListener {
    pub fn new(port: TcpListener, tls: &Tls) -> Self {
        Self { port, acceptor: tls.acceptor(), handshakes: JoinSet::new() }
    }
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Admitted {
        loop {
            tokio::select! {
                accepted = self.port.accept() => match accepted {
                    Ok((stream, peer)) => _ = self.handshakes.spawn(admit(self.acceptor.clone(), stream, peer)),
                    Err(_) => tokio::time::sleep(PAUSE).await,
                },
                Some(handshake_result) = self.handshakes.join_next() => {
                    if let Ok(Some(admitted)) = handshake_result {
                        return admitted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.port.local_addr()
    }
}

async fn admit(acceptor: TlsAcceptor, stream: TcpStream, peer: SocketAddr) -> Option<Admitted> {
    let handshake = async {
        stream.set_nodelay(true)?;
        let mut first = [0];
        if stream.peek(&mut first).await? == 1 && first != [HANDSHAKE_RECORD] {
            reject_plaintext(stream).await?;
            return Err(io::Error::other("it does not speak TLS"));
        }
        acceptor.accept(stream).await
    };
    let handshake_result =
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or_else(|late| Err(late.into()));
    let stream =
        handshake_result.inspect_err(|cause| tracing::info!(%peer, %cause, "a client is refused")).ok()?;
    Some((stream, peer))
}

/// Answers a plain HTTP request with an explanation. A person with `curl` or a browser would otherwise see only a
/// broken connection.
async fn reject_plaintext(mut stream: TcpStream) -> io::Result<()> {
    let text = format!("This port takes only TLS with a client certificate: {CREDENTIALS_HELP}.\n");
    let head = "HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-type: text/plain";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{text}", text.len()).as_bytes()).await?;
    stream.shutdown().await?;
    // Closing the socket with the request unread would reset the connection and lose the response.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

pub(super) fn cannot_listen(address: SocketAddr, error: &io::Error, flag: &str) -> Error {
    let diagnostic = Diagnostic::error(Code::CannotListen, format!("cannot listen on {address}: {error}"));
    Error::environment(
        diagnostic.with_help(format!("end the process that has it, or give another with {flag}")),
    )
}
