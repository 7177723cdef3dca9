//! What a cluster refuses, and that it does so before any work.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;
use tonic::transport::{Identity, ServerTlsConfig};

use super::access::{exchange, over_tls};
use super::{assert_no_work, project};
use crate::support::{Cluster, Output};

/// Starts a server with the cluster's credentials that answers every request with `body`.
fn answering(body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, pem) =
        (listener.local_addr().unwrap().to_string(), std::fs::read(Cluster::credentials()).unwrap());
    listener.set_nonblocking(true).unwrap();
    let serve = async move {
        let incoming =
            tonic::transport::server::TcpIncoming::from(tokio::net::TcpListener::from_std(listener).unwrap());
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(&pem, &pem));
        let mut server = tonic::transport::Server::builder().tls_config(tls).unwrap();
        server
            .add_routes(axum::Router::new().fallback(async move || body).into())
            .serve_with_incoming(incoming)
            .await
    };
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve));
    url
}

fn answering_in_plain_text() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut line in listener.incoming().flatten() {
            _ = line.read(&mut [0; 4096]);
            _ = line.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
    });
    url
}

#[test]
fn another_version_or_another_server_is_refused() {
    let cluster = Cluster::empty();
    let (sandbox, other) = (project(), answering(r#"{"ingestia": "0.0.1+00000000"}"#));
    sandbox
        .run(&["apply", "d", "--cluster", &other])
        .exits(3)
        .says("is Ingestia 0.0.1+00000000, and this is");
    sandbox.run(&["cluster", "executor", "--scheduler", &other]).exits(3).says("other_version");
    sandbox.run(&["apply", "d", "--cluster", &answering("<html>")]).exits(3).says("not_a_scheduler");
    sandbox.run(&["apply", "d", "--cluster", &answering_in_plain_text()]).exits(3).says("does not speak TLS");
    assert!(sandbox.lake().is_empty());

    let request = "POST /ballista.protobuf.SchedulerGrpc/RegisterExecutor HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\
                   user-agent: ingestia/0.0.1+00000000 tonic\r\ncontent-type: application/grpc\r\n\r\n";
    let (answer, _) = exchange(over_tls(cluster.address(), Some(&Cluster::credentials())), request);
    assert!(answer.contains("takes%20only%20Ingestia"), "{answer}");
}

#[test]
fn a_cluster_that_is_not_there_is_never_replaced_by_this_machine() {
    let (sandbox, mut cluster) = (project(), Cluster::empty());
    sandbox.run(&["apply", "d", "--cluster", &cluster.url]).exits(3).says("has no executor");
    sandbox.run(&["cluster", "scheduler", "--listen", cluster.address()]).exits(3).says("cannot listen on");
    cluster.scheduler.kill();
    sandbox.run(&["apply", "d", "--cluster", &cluster.url]).exits(3).says("does not answer");
    let output = sandbox.run(&["apply", "d", "--cluster", "http://me:hunter2@localhost"]).exits(2);
    assert!(!output.text().contains("hunter2"));
    sandbox.run(&["apply", "d", "--credentials", "a.pem"]).exits(2).says("--cluster");
    sandbox.run(&["apply", "d", "--tasks", "2"]).exits(2).says("--cluster");
    assert!(sandbox.lake().is_empty());
}

#[test]
fn what_only_this_machine_can_read_is_refused_by_name() {
    let (sandbox, cluster) = (project(), Cluster::start(&[]));
    sandbox
        .run(&["apply", "d", "--cluster", &cluster.url, "--source", "-"])
        .exits(2)
        .says("standard input cannot");
    assert_no_work(&cluster, &sandbox);
    sandbox.define(
        "u",
        &json!({"source": {"path": null, "table": "main.s.t"}, "columns": {"k": {"data_type": "int"}}}),
    );
    let dry = sandbox.run(&["apply", "d", "--cluster", &cluster.url, "--dry-run"]);
    dry.exits(2).says("a dry run on a cluster cannot read main.s.t");
    assert!(sandbox.lake().is_empty());
}

/// `/proc/self/cwd` is a different folder in each process, like a path on machines that do not share a file system.
#[cfg(target_os = "linux")]
#[test]
fn a_path_that_one_executor_cannot_see_is_refused() {
    let (sandbox, mut cluster) = (project(), Cluster::empty());
    cluster.join(|command| _ = command.current_dir(sandbox.path("")));
    cluster.join(|_| {});
    let stranger = cluster.executors[1].address();
    for flag in [["--lake", "/proc/self/cwd/lake"], ["--source", "/proc/self/cwd/in/t/1.csv"]] {
        let output = sandbox.run(&[&["apply", "d", "--cluster", &cluster.url], &flag[..]].concat());
        output.exits(3).says("not_shared").says(&format!("on the executor {stranger}: {}", flag[1]));
        assert_no_work(&cluster, &sandbox);
    }
}

#[test]
fn an_executor_that_cannot_be_reached_is_named() {
    let (sandbox, mut cluster) = (project(), Cluster::empty());
    cluster.join(|command| _ = command.args(["--advertise", "127.0.0.2"]));
    sandbox
        .run(&["apply", "d", "--cluster", &cluster.url])
        .exits(3)
        .says("the executor 127.0.0.2:")
        .says("--advertise");
    assert_no_work(&cluster, &sandbox);
}

#[test]
fn a_secret_is_each_executors_own_and_must_be_the_same() {
    let (sandbox, mut cluster) = (project(), Cluster::start(&[("SALT", "pepper")]));
    let column = json!({"data_type": "string", "transform_expr": "sha2(concat(secret('SALT'), k), 256)"});
    sandbox.define("t", &json!({"columns": {"h": column}}));
    let apply =
        |url: &str, salt| Output::of(sandbox.command(&["apply", "d", "--cluster", url]).env("SALT", salt));
    apply(&cluster.url, "paprika").exits(2).says("the secret `SALT` has another value");
    cluster.join(|command| _ = command.args(["--allow-env", "SALT"]));
    apply(&cluster.url, "pepper").exits(2).says("on the executor").says("the secret `SALT` is not set");
    assert_no_work(&cluster, &sandbox);
    cluster.executors.pop();
    cluster.scheduler.wait_for("has left");
    apply(&cluster.url, "pepper").exits(0);
}
