//! A scheduler and its executors, as real processes on loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use super::Sandbox;

/// A running cluster, which stops when it is dropped.
pub struct Cluster {
    pub url: String,
    pub scheduler: Server,
    pub executors: Vec<Server>,
    /// The working folder and temporary folder of the processes. It is separate from the project under test.
    pub home: Sandbox,
}

/// A scheduler or executor process, which is killed when it is dropped.
pub struct Server {
    pub process: Child,
    log: PathBuf,
}

impl Cluster {
    /// Starts a cluster with two single-threaded executors, which have these variables and allow jobs to read them.
    pub fn start(env: &[(&str, &str)]) -> Self {
        let mut cluster = Self::empty();
        let allowed = || env.iter().flat_map(|(name, _)| ["--allow-env", name]);
        (0..2).for_each(|_| cluster.join(|command| _ = command.envs(env.iter().copied()).args(allowed())));
        cluster
    }

    pub fn empty() -> Self {
        let home = Sandbox::new();
        let words = ["cluster", "scheduler", "--listen", "127.0.0.1:0", "--executor-timeout", "8s"];
        let scheduler = Server::start(home.command(&words), home.path("scheduler.log"));
        let url = scheduler.wait_for(" schedules at ").rsplit(' ').next().unwrap().to_owned();
        Self { url, scheduler, executors: Vec::new(), home }
    }

    pub fn join(&mut self, shape: impl FnOnce(&mut Command)) {
        let mut command =
            self.home.command(&["cluster", "executor", "--scheduler", &self.url, "--threads", "1", "-v"]);
        shape(command.env("TMPDIR", self.home.path("")));
        let executor = Server::start(command, self.home.path(format!("{}.log", self.executors.len())));
        executor.wait_for(" has joined ");
        self.executors.push(executor);
    }

    /// The scheduler's host and port.
    pub fn address(&self) -> &str {
        &self.url["https://".len()..]
    }

    /// The credentials file that every sandbox uses by default.
    pub fn credentials() -> PathBuf {
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("ingestia/cluster.pem")
    }

    /// The flags that make `apply` run on this cluster with this many tasks.
    pub fn flags<'a>(&'a self, tasks: &'a str) -> [&'a str; 4] {
        ["--cluster", &self.url, "--tasks", tasks]
    }
}

impl Server {
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        Self { process: command.stderr(File::create(&log).unwrap()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for the first complete log line that contains `words`, and returns it.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        let started = Instant::now();
        loop {
            let log = self.log();
            if let Some(line) =
                log.split_inclusive('\n').find(|line| line.contains(words) && line.ends_with('\n'))
            {
                return line.trim_end().to_owned();
            }
            assert!(started.elapsed() < Duration::from_secs(60), "{words:?} is not in:\n{log}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// An executor's host and port, as it advertises them.
    pub fn address(&self) -> String {
        self.wait_for(" has joined ").split(' ').nth(2).unwrap().to_owned()
    }

    pub fn kill(&mut self) {
        // The process may have exited already.
        _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
