//! Runs the cases in `fixtures/cases/`, which `fixtures/README.md` describes. Each is a test in `local`, and
//! another in `cluster`.

mod expected;
mod step;

use std::{fs, panic, thread};

use serde::Deserialize;

use self::step::Step;
use crate::support::{Sandbox, repository};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    steps: Vec<Step>,
}

macro_rules! cases {
    ($($name:ident),+) => {
        mod local {
            $(#[test]
            fn $name() {
                super::run(stringify!($name), |step, sandbox| step.run(sandbox, &[]));
            })+
        }

        #[cfg(feature = "cluster")]
        mod cluster {
            $(#[test]
            fn $name() {
                super::run_on_cluster(stringify!($name));
            })+
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

/// Runs a case on a cluster. Each `apply` must also report the same as a local dry run.
#[cfg(feature = "cluster")]
fn run_on_cluster(name: &str) {
    use std::sync::{Arc, Weak};

    use crate::support::Cluster;
    // Tests that overlap share one cluster, and the last to end stops it.
    static SHARED: parking_lot::Mutex<Weak<Cluster>> = parking_lot::Mutex::new(Weak::new());
    let usual = {
        let mut shared = SHARED.lock();
        let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Cluster::start(&[])));
        *shared = Arc::downgrade(&cluster);
        cluster
    };
    run(name, |step, sandbox| {
        let env: Vec<_> = step.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let own = (!env.is_empty()).then(|| Cluster::start(&env));
        step.run(sandbox, &own.as_ref().unwrap_or(&usual).flags("3"));
    });
}

fn run(name: &str, run_step: impl Fn(&Step, &Sandbox) + Sync) {
    let (folder, sandbox) = (repository("fixtures/cases").join(name), Sandbox::new());
    sandbox.copy(&folder, ".");
    let text = fs::read_to_string(folder.join("case.yaml")).unwrap();
    let options = serde_saphyr::options! { strict_booleans: true };
    let Case { steps } = serde_saphyr::from_str_with_options(&text, options).unwrap();
    assert!(!steps.is_empty(), "the case has no steps");
    for (step, number) in steps.iter().zip(1..) {
        // A panic's message names its thread, and so the step.
        let thread = thread::Builder::new().name(format!("{name}, step {number}")).stack_size(16 << 20);
        thread::scope(|scope| thread.spawn_scoped(scope, || run_step(step, &sandbox)).unwrap().join())
            .unwrap_or_else(|panic| panic::resume_unwind(panic));
    }
}
