//! Only clients with the credentials can connect, and all traffic is encrypted.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{assert_no_work, project};
use crate::support::{Cluster, Output, Sandbox, Server};

const STATUS: &str = "GET /status HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";

/// The shortest HTTP/2 conversation: the preface, an empty SETTINGS frame and a GOAWAY frame. A server answers with its
/// settings.
const GREETING: &str =
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// Shorter than the timeout of a TLS handshake.
const QUICKLY: Duration = Duration::from_secs(8);

fn connect(address: &str) -> TcpStream {
    let line = TcpStream::connect(address).unwrap();
    line.set_read_timeout(Some(QUICKLY)).unwrap();
    line
}

/// Connects as a client that trusts the cluster, and presents the certificate in the file `shown`.
pub(super) fn over_tls(address: &str, shown: Option<&Path>) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(Cluster::credentials()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match shown {
        Some(file) => {
            let certificate = CertificateDer::from_pem_file(file).unwrap();
            config
                .with_client_auth_cert(vec![certificate], PrivateKeyDer::from_pem_file(file).unwrap())
                .unwrap()
        }
        None => config.with_no_client_auth(),
    };
    let session = ClientConnection::new(config.into(), "ingestia-cluster".try_into().unwrap()).unwrap();
    StreamOwned::new(session, connect(address))
}

/// Sends a request, and returns the response and the error that ended it, if any.
pub(super) fn exchange(mut line: impl Read + Write, request: &str) -> (String, Option<std::io::Error>) {
    let mut answer = Vec::new();
    let ended = line.write_all(request.as_bytes()).and_then(|()| line.read_to_end(&mut answer));
    (String::from_utf8_lossy(&answer).into_owned(), ended.err())
}

/// Starts a scheduler that creates `other.pem`.
fn make_other_credentials(sandbox: &Sandbox) {
    let words = ["cluster", "scheduler", "--listen", "127.0.0.1:0", "--credentials", "other.pem"];
    Server::start(sandbox.command(&words), sandbox.path("other.log")).wait_for(" schedules at ");
}

#[test]
fn no_port_gives_anything_to_a_client_without_the_credentials() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::start(&[]));
    make_other_credentials(&sandbox);
    for address in [cluster.address(), &cluster.executors[0].address()] {
        let (greeted, _) = exchange(over_tls(address, Some(&Cluster::credentials())), GREETING);
        assert_eq!(greeted.as_bytes().get(3), Some(&4), "a member gets the settings of {address}");
        for request in [STATUS, GREETING] {
            let (answer, failure) = exchange(connect(address), request);
            assert!(answer.starts_with("HTTP/1.1 403") && answer.contains("--credentials"), "{answer}");
            assert!(failure.is_none() && !answer.contains("executors"), "{failure:?}");
            for shown in [None, Some(&*sandbox.path("other.pem"))] {
                let (answer, failure) = exchange(over_tls(address, shown), request);
                let failure = failure.unwrap();
                assert!(
                    answer.is_empty() && failure.kind() != std::io::ErrorKind::WouldBlock,
                    "{answer}{failure}"
                );
            }
        }
    }
    cluster.executors[0].wait_for("peer sent no certificates");
    cluster.executors[0].wait_for("invalid peer certificate");
    let (answer, _) = exchange(over_tls(cluster.address(), Some(&Cluster::credentials())), STATUS);
    assert!(answer.contains(&cluster.executors[0].address()), "{answer}");
}

#[test]
fn a_driver_or_an_executor_with_other_credentials_is_told_where_they_come_from() {
    let (sandbox, cluster) = (project(), Cluster::start(&[]));
    make_other_credentials(&sandbox);
    sandbox.write("broken.pem", &fs::read(Cluster::credentials()).unwrap()[..400]);
    for role in [["apply", "d", "--cluster"], ["cluster", "executor", "--scheduler"]] {
        for (file, exit, words) in [
            ("other.pem", 3, "has other credentials than those in other.pem"),
            ("typo.pem", 3, "in typo.pem are not there"),
            ("broken.pem", 2, "are not a certificate with its private key"),
        ] {
            let started = Instant::now();
            let output = sandbox.run(&[&role[..], &[&cluster.url, "--credentials", file]].concat());
            output.exits(exit).says(words).says("the scheduler makes the cluster's credentials");
            assert!(started.elapsed() < 2 * QUICKLY && !sandbox.path("typo.pem").exists());
        }
    }
    assert_no_work(&cluster, &sandbox);
    assert_eq!(cluster.scheduler.log().matches("has joined").count(), 2);
}

#[cfg(unix)]
#[test]
fn a_copy_of_the_file_admits_under_any_host_name_unless_others_can_read_it() {
    use std::os::unix::fs::PermissionsExt;
    let (sandbox, cluster) = (project(), Cluster::start(&[]));
    fs::copy(Cluster::credentials(), sandbox.path("copy.pem")).unwrap();
    let url = cluster.url.replace("https://127.0.0.1", "http://localhost");
    let run = |words: &[&str], mode| {
        fs::set_permissions(sandbox.path("copy.pem"), fs::Permissions::from_mode(mode)).unwrap();
        let mut command = sandbox.command(words);
        Output::of(command.args(["--credentials", "copy.pem"]).env("XDG_CONFIG_HOME", sandbox.path("none")))
    };
    run(&["apply", "d", "--cluster", &url], 0o640).exits(2).says("chmod 600");
    run(&["cluster", "executor", "--scheduler", &url], 0o604).exits(2).says("chmod 600");
    run(&["cluster", "scheduler", "--listen", "127.0.0.1:0"], 0o644).exits(2).says("chmod 600");
    run(&["apply", "d", "--cluster", &url], 0o400).exits(0).says("on the cluster");
    assert!(!sandbox.path("none").exists());
}

#[cfg(unix)]
#[test]
fn a_new_users_cluster_starts_all_at_once_with_no_flag() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = project();
    let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().to_string();
    let command = |words: &[&str]| {
        let mut command = sandbox.command(words);
        command
            .env_remove("XDG_CONFIG_HOME")
            .env("HOME", sandbox.path("home"))
            .env("TMPDIR", sandbox.path(""));
        command
    };
    let apply = || Output::of(&mut command(&["apply", "d", "--cluster", &format!("http://{address}")]));
    apply().exits(3).says("no_cluster_credentials");
    let executor = ["cluster", "executor", "--threads", "1", "--scheduler", &address];
    let executors = ["a.log", "b.log"].map(|log| Server::start(command(&executor), sandbox.path(log)));
    let _scheduler =
        Server::start(command(&["cluster", "scheduler", "--listen", &address]), sandbox.path("s.log"));
    executors.iter().for_each(|executor| _ = executor.wait_for(" has joined "));
    apply().exits(0).says("on the cluster");
    let folder = sandbox.path("home/.config/ingestia");
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder), mode(&folder.join("cluster.pem"))), (0o700, 0o600));
    assert_eq!(folder.read_dir().unwrap().count(), 1);
}

#[test]
fn handshakes_that_stall_hold_up_nobody_and_are_ended() {
    let (sandbox, cluster) = (project(), Cluster::start(&[]));
    let addresses = [cluster.address().to_owned(), cluster.executors[0].address()];
    let mut stalled = Vec::new();
    for address in &addresses {
        for start in [&[][..], &[0x16, 3, 1]] {
            stalled.push(connect(address));
            stalled.last().unwrap().write_all(start).unwrap();
        }
        assert!(!exchange(over_tls(address, Some(&Cluster::credentials())), GREETING).0.is_empty());
    }
    sandbox.run(&["apply", "d", "--cluster", &cluster.url]).exits(0);
    for mut line in stalled {
        line.set_read_timeout(Some(4 * QUICKLY)).unwrap();
        assert_eq!(line.read(&mut [0]).unwrap(), 0);
    }
}

/// The captured bytes of each direction of each connection.
type Captured = Arc<Mutex<Vec<Vec<u8>>>>;

fn tap(listener: TcpListener, target: String, captured: Captured) {
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        let (captured, mut piece) = (captured.clone(), [0; 1 << 14]);
        std::thread::spawn(move || {
            let mut own = None;
            while let Ok(length @ 1..) = from.read(&mut piece) {
                let mut all = captured.lock().unwrap();
                let own = *own.get_or_insert_with(|| {
                    all.push(Vec::new());
                    all.len() - 1
                });
                all[own].extend(&piece[..length]);
                drop(all);
                _ = to.write_all(&piece[..length]);
            }
            _ = to.shutdown(std::net::Shutdown::Write);
        });
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&target) else { return };
            relay(client.try_clone().unwrap(), server.try_clone().unwrap());
            relay(server, client);
        }
    });
}

/// The executors advertise a second loopback address, which only Linux has by default. The capturing proxies listen
/// there.
#[cfg(target_os = "linux")]
#[test]
fn the_shuffle_is_encrypted() {
    let (sandbox, mut cluster, captured) = (project(), Cluster::empty(), Captured::default());
    for at in 0..2 {
        cluster.join(|command| _ = command.args(["--advertise", "127.0.0.3"]));
        let advertised = cluster.executors[at].address();
        tap(TcpListener::bind(&advertised).unwrap(), advertised.replace(".3:", ".1:"), captured.clone());
    }
    sandbox
        .write("in/t/1.csv", String::from_iter((0..100_000).map(|k| format!("{k}\n"))).replacen('0', "k", 1));
    sandbox.run(&[&["apply", "d"], &cluster.flags("4")[..]].concat()).exits(0);
    let captured = captured.lock().unwrap();
    assert!(captured.iter().map(Vec::len).sum::<usize>() > 100_000, "the keys did not pass the taps");
    for bytes in captured.iter() {
        assert!(
            bytes.starts_with(&[0x16, 3]),
            "{:?}",
            String::from_utf8_lossy(&bytes[..bytes.len().min(30)])
        );
        assert!(!bytes.windows(7).any(|word| word == b"attempt"), "the name of a shuffled column shows");
    }
}
