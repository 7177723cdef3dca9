//! Both ends of the shuffle over TLS: an executor's port, and its settings for fetching from the others.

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

use super::MESSAGE_BYTES;
use super::listener::TlsListener;
use super::tls::Tls;

/// By itself, Ballista would wait for ever to fetch from a machine that has lost its power.
const SILENCE: Duration = Duration::from_secs(10);

/// Ballista's own service, on a port that is open already and does not block.
pub(super) fn server(port: std::net::TcpListener, tls: Tls) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |work_dir, _, mut shutdown, config| {
        let (port, tls) = (port.try_clone(), tls.clone());
        tokio::spawn(async move {
            let listener = TlsListener::new(TcpListener::from_std(port?)?, &tls);
            let admitted = futures::stream::unfold(listener, |mut listener| async move {
                Some((std::io::Result::Ok(listener.accept().await.0), listener))
            });
            let service = FlightServiceServer::new(BallistaFlightService::new(work_dir))
                .max_decoding_message_size(MESSAGE_BYTES as usize)
                .max_encoding_message_size(MESSAGE_BYTES as usize);
            let server = create_grpc_server(&config).add_service(service);
            Ok(server.serve_with_incoming_shutdown(admitted, shutdown.recv()).await?)
        })
    })
}

/// Ballista's own switch for TLS is a setting that any job can overrule, so this does without it.
pub(super) fn client(tls: &Tls) -> ConfigProducer {
    let usual = GrpcClientConfig::default();
    let endpoints = tls.replacing(move |endpoint| {
        endpoint
            .initial_connection_window_size(usual.initial_connection_window_size)
            .initial_stream_window_size(usual.initial_stream_window_size)
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(SILENCE / 5)
            .keep_alive_timeout(SILENCE)
    });
    Arc::new(move || {
        default_config_producer().with_ballista_override_create_grpc_client_endpoint(endpoints.clone())
    })
}
