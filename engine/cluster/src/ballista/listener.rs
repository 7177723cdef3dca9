//! A port that hands on only the connections of those who hold the cluster's credentials.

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

use super::credentials::WHERE_FROM;
use super::tls::{HANDSHAKE, Tls};

/// The first byte of every TLS handshake.
const HANDSHAKE_RECORD: u8 = 0x16;

/// After a failure to accept, as when the process has no file descriptor left.
const PAUSE: Duration = Duration::from_millis(50);

type Admitted = (TlsStream<TcpStream>, SocketAddr);

pub(super) struct TlsListener {
    port: TcpListener,
    acceptor: TlsAcceptor,
    /// Each has a task of its own, so one that stalls holds up no other.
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
                came = self.port.accept() => match came {
                    Ok((stream, peer)) => _ = self.handshakes.spawn(admit(self.acceptor.clone(), stream, peer)),
                    Err(_) => tokio::time::sleep(PAUSE).await,
                },
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(admitted)) = ended {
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
            turn_away(stream).await?;
            return Err(io::Error::other("it does not speak TLS"));
        }
        acceptor.accept(stream).await
    };
    let ended = tokio::time::timeout(HANDSHAKE, handshake).await.unwrap_or_else(|late| Err(late.into()));
    let stream = ended.inspect_err(|cause| tracing::info!(%peer, %cause, "a client is refused")).ok()?;
    Some((stream, peer))
}

/// A person with `curl` or a browser would otherwise see only a broken connection.
async fn turn_away(mut stream: TcpStream) -> io::Result<()> {
    let text = format!("This port takes only TLS with a client certificate: {WHERE_FROM}.\n");
    let head = "HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-type: text/plain";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{text}", text.len()).as_bytes()).await?;
    stream.shutdown().await?;
    // Closing on an unread request would reset the connection, and lose the answer.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

pub(super) fn cannot_listen(address: SocketAddr, error: &io::Error, flag: &str) -> Error {
    let fault = Diagnostic::error(Code::CannotListen, format!("cannot listen on {address}: {error}"));
    Error::environment(fault.with_help(format!("end the process that has it, or give another with {flag}")))
}
