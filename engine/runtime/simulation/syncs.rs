//! Tests the order in which a run on the real disk names and syncs its files, which determines what survives a power
//! failure.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use ingestia_core::outcome::Status;
use parking_lot::Mutex;
use serde_json::json;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::test_lake::TestLake;
use crate::options::Options;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Named,
    Synced,
}

static STEPS: Mutex<Vec<(Step, PathBuf)>> = Mutex::new(Vec::new());

/// Collects the trace events of the local store, whose threads see only the global subscriber.
struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, path: &dyn Debug| {
            let step = if field.name() == "synced" { Step::Synced } else { Step::Named };
            STEPS.lock().push((step, format!("{path:?}").into()));
        });
    }
}

/// Whether the file's content, its name and all its parent folders survive a power failure after these steps.
fn is_safe(steps: &[(Step, PathBuf)], file: &Path) -> bool {
    let last = |step: Step, path: &Path| steps.iter().rposition(|(done, to)| *done == step && to == path);
    let is_entered =
        |path: &Path| last(Step::Named, path) <= path.parent().and_then(|up| last(Step::Synced, up));
    last(Step::Synced, file).is_some()
        && last(Step::Named, file).is_some()
        && file.ancestors().all(is_entered)
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn data_then_record_then_log_entry_then_folder() {
    let local_store = Targets::new().with_target("ingestia_storage::local", Level::TRACE);
    tracing_subscriber::registry().with(Recorder).with(local_store).init();
    let test_lake = TestLake::new(json!({"write_mode": "append"}), json!({"key": true, "partition": true}));
    test_lake.write(0, 1, "1,a\n2,a\n3,bad\n");
    assert_eq!(
        crate::ops::apply::ingest(test_lake.table(), &Options::default()).await.status,
        Status::Applied
    );

    let table = PathBuf::from(test_lake.table().location().unwrap().to_string());
    let lake = table.ancestors().nth(3).unwrap();
    let mut steps = STEPS.lock().clone();
    steps.retain(|(_, path)| path.starts_with(lake) || lake.starts_with(path));
    let files = walkdir::WalkDir::new(lake).into_iter().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = files.filter(|path| path.is_file()).collect();
    let stages = ["/part-", "/_ingestia/runs/", "/t/_delta_log/", "/t_quarantine/_delta_log/"]
        .map(|mark| files.iter().filter(|file| file.to_str().unwrap().contains(mark)).collect::<Vec<_>>());
    assert_eq!(stages.each_ref().map(Vec::len), [3, 1, 1, 1]);

    for (earlier, next) in stages.iter().zip(&stages[1..]) {
        let named = steps.iter().position(|step| *step == (Step::Named, next[0].clone())).unwrap();
        assert!(earlier.iter().all(|file| is_safe(&steps[..named], file)), "{earlier:?}: {steps:#?}");
        assert!(steps[..named].contains(&(Step::Synced, next[0].clone())), "a name came before its content");
    }
    assert!(files.iter().all(|file| is_safe(&steps, file)), "{steps:#?}");
}
