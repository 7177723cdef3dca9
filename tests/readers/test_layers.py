"""A reader ends with the rows that its table holds, whatever delta-rs has done to that table."""

import copy
import json

import pyarrow as pa
import pytest
from deltalake import write_deltalake

COLUMNS = {"k": ("int", {"key": True}), "v": "string"}


def reader_of(project, mode):
    """The table `main.s.r`, which reads the project's."""
    reader = copy.copy(project)
    reader.name, reader.table = "r", project.table.with_name("r")
    source = {"table": "main.s.t"} | ({"on_changed_file": "replace"} if mode == "append" else {})
    columns = {"k": {"data_type": "int", "key": True}, "v": {"data_type": "string"}}
    body = {"table": {"schema": "s", "write_mode": mode}, "source": source, "columns": columns}
    (project.root / "r.json").write_text(json.dumps({"data_dictionary": {"r": body}}))
    return reader


def append_theirs(project, key):
    write_deltalake(
        project.table, pa.table({"k": pa.array([key], pa.int32()), "v": ["theirs"]}), mode="append"
    )


@pytest.mark.parametrize("reader_mode", ["append", "merge", "overwrite"])
def test_a_reader_follows_their_appends_updates_deletes_and_upkeep(project, reader_mode):
    project.define(COLUMNS)
    project.load("k,v\n1,a\n2,a\n")
    reader = reader_of(project, reader_mode)
    for work in (
        lambda: append_theirs(project, 8),
        lambda: project.load("k,v\n3,b\n4,b\n"),
        lambda: project.delta().update({"v": "'changed'"}, predicate="k = 1"),
        lambda: append_theirs(project, 9),
        lambda: project.delta().optimize.compact(),
        lambda: project.delta().delete("k IN (3, 8)"),
        lambda: project.delta().vacuum(0, dry_run=False, enforce_retention_duration=False),
        lambda: project.delta().delete("k < 3"),
    ):
        work()
        reader.run("apply")
        assert reader.delta_rs("k, v") == project.delta_rs("k, v")
        assert reader.run("apply")["tables"][0]["status"] == "unchanged"
    assert reader.delta_rs("k") == [(4,), (9,)]


def test_a_merge_follows_their_delete_in_a_merged_table(project):
    project.define(COLUMNS, "merge")
    project.load("k,v\n1,a\n2,a\n")
    reader = reader_of(project, "merge")
    reader.run("apply")
    project.delta().delete("k = 1")
    reader.run("apply")
    assert reader.delta_rs("k") == [(2,)]


def test_a_migration_changes_no_batch_for_a_reader_that_compares_checksums(project):
    project.define(COLUMNS)
    project.load("k,v\n1,a\n")
    reader = reader_of(project, "append")
    reader.run("apply")
    project.define(COLUMNS | {"k": ("bigint", {"key": True})})
    project.run("apply", "--migrate")
    reader.run("apply")
    project.delta().alter.set_table_description("theirs")
    assert reader.run("apply")["tables"][0]["status"] == "unchanged"
    project.delta().update({"v": "'changed'"})
    reader.run("apply")
    assert reader.delta_rs("k, v") == [(1, "changed")]
