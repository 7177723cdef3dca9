"""delta-rs's RESTORE is noticed, and its other work is not mistaken for one."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

COLUMNS = {"k": "int", "v": "string"}
NO_LOG_KEPT = {"delta.logRetentionDuration": "interval 0 seconds"}


def load_twice(project, **table):
    project.define(COLUMNS, on_invalid_row="QUARANTINE", **table)
    project.load("k,v\n1,a\n2,a\nx,a\n")
    between = datetime.now(UTC)
    project.load("k,v\n3,b\n4,b\ny,b\n")
    return between


def append_theirs(project):
    write_deltalake(project.table, pa.table({"k": pa.array([9], pa.int32()), "v": ["theirs"]}), mode="append")


def clean_log(project):
    """One more commit, and then no entry before it."""
    project.delta().alter.set_table_description("tidied")
    table = project.delta()
    table.create_checkpoint()
    table.cleanup_metadata()
    assert len(list(project.table.glob("_delta_log/*.json"))) == 1


def stops_until_rebuilt(project):
    (fault,) = project.load("k,v\n5,c\n", exits=2)["diagnostics"]
    assert fault["code"] == "restored" and "--rebuild" in fault["help"]
    project.run("apply", "--rebuild")
    assert project.run("apply")["tables"][0]["status"] == "unchanged"
    assert project.delta_rs("k") == [(1,), (2,), (3,), (4,), (5,)]
    assert project.clickhouse("_source_file", table=project.quarantine) == [("in/001.csv",), ("in/002.csv",)]


@pytest.mark.parametrize("by_time", [False, True])
def test_a_restore_is_noticed_behind_later_commits(project, by_time):
    between = load_twice(project)
    project.delta().restore(between if by_time else 0)
    project.delta().delete("k = 1")
    project.delta().create_checkpoint()
    stops_until_rebuilt(project)


@pytest.mark.parametrize("control_columns", [False, True])
def test_a_restore_is_noticed_after_log_clean_up(project, control_columns):
    load_twice(project, table_properties=NO_LOG_KEPT, enable_control_columns=control_columns)
    project.delta().restore(0)
    if control_columns:
        project.delta().delete("k = 1")
    clean_log(project)
    stops_until_rebuilt(project)


def test_a_restore_of_the_quarantine_is_noticed(project):
    load_twice(project)
    DeltaTable(project.quarantine).restore(0)
    stops_until_rebuilt(project)


@pytest.mark.parametrize("control_columns", [False, True])
def test_their_other_work_is_no_restore(project, control_columns):
    load_twice(project, table_properties=NO_LOG_KEPT, enable_control_columns=control_columns)
    expiry = {"delta.setTransactionRetentionDuration": "interval 0 seconds"}
    for work in (
        lambda: project.delta().alter.set_table_properties(expiry),
        lambda: project.delta().delete("k = 3"),
        lambda: project.delta().update({"v": "'changed'"}, predicate="k = 1"),
        lambda: control_columns or append_theirs(project),
        lambda: project.delta().optimize.compact(),
        lambda: DeltaTable(project.quarantine).optimize.compact(),
        lambda: project.delta().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True),
        lambda: clean_log(project),
    ):
        work()
        assert project.run("apply")["tables"][0]["status"] == "unchanged"
    assert project.load("k,v\n5,c\n")["tables"][0]["rows"]["read"] == 1


def test_the_ledger_outlives_a_checkpoint_that_drops_its_marker(project):
    """Under `delta.setTransactionRetentionDuration`, a writer may leave markers out of a checkpoint."""
    load_twice(project, table_properties=NO_LOG_KEPT)
    project.delta().optimize.compact()
    clean_log(project)
    (checkpoint,) = project.table.glob("_delta_log/*.checkpoint.parquet")
    actions = pq.read_table(checkpoint)
    pq.write_table(actions.filter(actions["txn"].is_null()), checkpoint)
    (project.table / "_delta_log/_last_checkpoint").unlink()
    assert project.delta().transaction_version("ingestia") is None

    project.run("vacuum", "--retain", "0h", "--force")
    assert project.load("k,v\n5,c\n")["tables"][0]["rows"]["read"] == 1
    assert project.delta_rs("k") == [(1,), (2,), (3,), (4,), (5,)]
    assert len(project.run("history")["tables"][0]["runs"]) == 3
