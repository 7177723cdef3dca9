//! Runs the cases in `fixtures/cases/`, which `fixtures/README.md` describes.

mod expected;
mod step;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde::Deserialize;

use self::step::Step;
use crate::support::{Sandbox, repository};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    steps: Vec<Step>,
}

#[test]
fn every_case_holds() {
    run_cases(&|step, sandbox| step.run(sandbox, &[]));
}

/// Each `apply` must also tell what a dry run on this machine does.
#[cfg(feature = "cluster")]
#[test]
fn every_case_holds_on_a_cluster() {
    use crate::support::Cluster;
    let usual = Cluster::start(&[]);
    run_cases(&|step, sandbox| {
        let env: Vec<_> = step.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let own = (!env.is_empty()).then(|| Cluster::start(&env));
        step.run(sandbox, &own.as_ref().unwrap_or(&usual).flags("3"));
    });
}

type Runner<'a> = &'a (dyn Fn(&Step, &Sandbox) + Sync);

fn run_cases(run: Runner) {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let is_wanted = |folder: &PathBuf| wanted.split(',').any(|word| name(folder).contains(word));
    let folders = fs::read_dir(repository("fixtures/cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = folders.filter(is_wanted).collect();
    folders.sort();
    assert!(!folders.is_empty(), "no case has {wanted:?} in its name");

    let next = AtomicUsize::new(0);
    let work = || -> Vec<_> {
        let taken = std::iter::from_fn(|| folders.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.filter(|folder| !holds(folder, run)).map(|folder| name(folder)).collect()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(
        failed.is_empty(),
        "{} of {} cases failed: CASE={}",
        failed.len(),
        folders.len(),
        failed.join(",")
    );
}

fn name(folder: &Path) -> String {
    folder.file_name().unwrap().to_string_lossy().into_owned()
}

fn holds(folder: &Path, run: Runner) -> bool {
    let sandbox = Sandbox::new();
    sandbox.copy(folder, ".");
    let text = fs::read_to_string(folder.join("case.yaml")).unwrap_or_default();
    let options = serde_saphyr::options! { strict_booleans: true };
    match serde_saphyr::from_str_with_options::<Case>(&text, options) {
        Ok(Case { steps }) if !steps.is_empty() => (steps.iter().zip(1..)).all(|(step, n)| {
            // A panic's message names its thread, and so the case and the step.
            let thread =
                thread::Builder::new().name(format!("{}, step {n}", name(folder))).stack_size(16 << 20);
            thread::scope(|scope| thread.spawn_scoped(scope, || run(step, &sandbox)).unwrap().join().is_ok())
        }),
        other => {
            eprintln!(
                "{}/case.yaml has no steps to run: {:?}",
                name(folder),
                other.err().map(|e| e.to_string())
            );
            false
        }
    }
}
