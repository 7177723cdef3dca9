//! Both ends of the shuffle over TLS: an executor's Flight server, and its client settings for fetching from other
//! executors.

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::serve::Listener;
use ballista_core::ConfigProducer;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::{GrpcClientConfig, create_grpc_server, default_config_producer};
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::flight_service::BallistaFlightService;
use tokio::net::TcpListener;

use super::MAX_GRPC_MESSAGE_BYTES;
use super::listener::TlsListener;
use super::tls::Tls;

/// Without this timeout, Ballista would wait forever on a fetch from a machine that has lost power.
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves Ballista's Flight service on a listener that is already bound and non-blocking.
pub(super) fn server(port: std::net::TcpListener, tls: Tls) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |work_dir, _, mut shutdown, config| {
        let port = port.try_clone();
        let tls = tls.clone();
        tokio::spawn(async move {
            let listener = TlsListener::new(TcpListener::from_std(port?)?, &tls);
            let admitted = futures::stream::unfold(listener, |mut listener| async move {
                Some((std::io::Result::Ok(listener.accept().await.0), listener))
            });
            let service = FlightServiceServer::new(BallistaFlightService::new(work_dir))
                .max_decoding_message_size(MAX_GRPC_MESSAGE_BYTES as usize)
                .max_encoding_message_size(MAX_GRPC_MESSAGE_BYTES as usize);
            let server = create_grpc_server(&config).add_service(service);
            Ok(server.serve_with_incoming_shutdown(admitted, shutdown.recv()).await?)
        })
    })
}

/// Returns the session config for shuffle reads. It does not rely on Ballista's TLS setting, which any job can
/// override.
pub(super) fn client(tls: &Tls) -> ConfigProducer {
    let usual = GrpcClientConfig::default();
    let endpoints = tls.endpoint_override(move |endpoint| {
        endpoint
            .initial_connection_window_size(usual.initial_connection_window_size)
            .initial_stream_window_size(usual.initial_stream_window_size)
            .connect_timeout(FETCH_TIMEOUT)
            .http2_keep_alive_interval(FETCH_TIMEOUT / 5)
            .keep_alive_timeout(FETCH_TIMEOUT)
    });
    Arc::new(move || {
        default_config_producer().with_ballista_override_create_grpc_client_endpoint(endpoints.clone())
    })
}
